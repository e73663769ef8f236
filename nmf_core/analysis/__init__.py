"""The estimators behind the papers' figures: arrays in, tables out."""

from nmf_core.analysis.ages import AGE_LIMITS, AgeWindow, age_window
from nmf_core.analysis.alpha import AlphaLine, alpha_valley, split_groups
from nmf_core.analysis.azimuthal import DiscResiduals, disc_residuals
from nmf_core.analysis.balance import (
    Crossover,
    channel_contrast,
    crossover,
    peak_scaled,
    prompt_and_delayed,
)
from nmf_core.analysis.bins import Axis, Bins
from nmf_core.analysis.chi2 import Chi2Summary, chi2_by_channels, chi2_summary
from nmf_core.analysis.comparison import MATCHING_CELL, Comparison, compare_subsets
from nmf_core.analysis.dispersion import UNRESOLVED
from nmf_core.analysis.examples import example_stars, star_abundances
from nmf_core.analysis.failures import FailureMap, failure_map, tail_element_chi2, tail_failures
from nmf_core.analysis.group_properties import MonoAge, group_dispersions, group_medians, mono_age
from nmf_core.analysis.histograms import (
    dominant_histograms,
    dominant_shares,
    histogram,
    median_errors,
)
from nmf_core.analysis.inputs import element_table
from nmf_core.analysis.maps import BinnedMap, Plane, count_map, mean_maps
from nmf_core.analysis.paths import Paths, PathTest, group_paths, paths_with_null
from nmf_core.analysis.published import PUBLISHED, Published, published_values
from nmf_core.analysis.radial import RadialModes, radial_modes
from nmf_core.analysis.rates import failure_rate, fit_rate
from nmf_core.analysis.recovery import element_recovery, recovery_maps
from nmf_core.analysis.residuals import ResidualMaps, residual_maps
from nmf_core.analysis.samples import SAMPLES, Condition, Sample, SampleMask
from nmf_core.analysis.transfer import BasisTransfer, low_alpha_basis
from nmf_core.analysis.transition import (
    Transition,
    TransitionSettings,
    transition_age,
    transition_bias,
    transition_by_height,
)
from nmf_core.analysis.trends import HEIGHT_EDGES, mean_trend, trend_by_height
from nmf_core.analysis.vertical import VerticalTrend, vertical_energy, vertical_trend

__all__ = [
    "AGE_LIMITS",
    "HEIGHT_EDGES",
    "MATCHING_CELL",
    "PUBLISHED",
    "SAMPLES",
    "UNRESOLVED",
    "AgeWindow",
    "AlphaLine",
    "Axis",
    "BasisTransfer",
    "BinnedMap",
    "Bins",
    "Chi2Summary",
    "Comparison",
    "Condition",
    "Crossover",
    "DiscResiduals",
    "FailureMap",
    "MonoAge",
    "PathTest",
    "Paths",
    "Plane",
    "Published",
    "RadialModes",
    "ResidualMaps",
    "Sample",
    "SampleMask",
    "Transition",
    "TransitionSettings",
    "VerticalTrend",
    "age_window",
    "alpha_valley",
    "channel_contrast",
    "chi2_by_channels",
    "chi2_summary",
    "compare_subsets",
    "count_map",
    "crossover",
    "disc_residuals",
    "dominant_histograms",
    "dominant_shares",
    "element_recovery",
    "element_table",
    "example_stars",
    "failure_map",
    "failure_rate",
    "fit_rate",
    "group_dispersions",
    "group_medians",
    "group_paths",
    "histogram",
    "low_alpha_basis",
    "mean_maps",
    "mean_trend",
    "median_errors",
    "mono_age",
    "paths_with_null",
    "peak_scaled",
    "prompt_and_delayed",
    "published_values",
    "radial_modes",
    "recovery_maps",
    "residual_maps",
    "split_groups",
    "star_abundances",
    "tail_element_chi2",
    "tail_failures",
    "transition_age",
    "transition_bias",
    "transition_by_height",
    "trend_by_height",
    "vertical_energy",
    "vertical_trend",
]
