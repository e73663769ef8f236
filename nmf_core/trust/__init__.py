"""Refits, and checks of how far a model's channels can be trusted."""

from nmf_core.trust.astrometric import OrbitErrors, orbit_errors
from nmf_core.trust.bootstrap import PatternBands, pattern_bands
from nmf_core.trust.choosing import ChannelChoice, choose_channels
from nmf_core.trust.comparison import Comparison, compare_models
from nmf_core.trust.monte_carlo import fraction_errors
from nmf_core.trust.omission import Omissions, leave_out_elements
from nmf_core.trust.recipe import Recipe, recipe_settings, recipe_toml
from nmf_core.trust.refitting import Refit, refit, training_rows
from nmf_core.trust.splitting import Splitting, channel_splitting
from nmf_core.trust.systematics import ParameterTrends, PlaneShare, parameter_trends, plane_share
from nmf_core.trust.transfer import Transfer, split_half, train_and_test

__all__ = [
    "ChannelChoice",
    "Comparison",
    "Omissions",
    "OrbitErrors",
    "ParameterTrends",
    "PatternBands",
    "PlaneShare",
    "Recipe",
    "Refit",
    "Splitting",
    "Transfer",
    "channel_splitting",
    "choose_channels",
    "compare_models",
    "fraction_errors",
    "leave_out_elements",
    "orbit_errors",
    "parameter_trends",
    "pattern_bands",
    "plane_share",
    "recipe_settings",
    "recipe_toml",
    "refit",
    "split_half",
    "train_and_test",
    "training_rows",
]
