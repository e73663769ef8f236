"""Refits, and checks of how far a model's channels can be trusted."""

from nmf_core.settings import Recipe
from nmf_core.store.refits import recipe_settings, recipe_toml, refit
from nmf_core.trust.bands import PatternBands, pattern_bands
from nmf_core.trust.budget import ErrorBudget, error_budget
from nmf_core.trust.comparison import ModelComparison, Splitting, channel_splitting, compare_models
from nmf_core.trust.cross_validation import (
    ChannelChoice,
    Omissions,
    Transfer,
    choose_channels,
    leave_out_elements,
    split_half,
    train_and_test,
)
from nmf_core.trust.star_errors import OrbitErrors, fraction_errors, orbit_errors
from nmf_core.trust.systematics import ParameterTrends, PlaneShare, parameter_trends, plane_share
from nmf_core.trust.verdict import Verdict, judge_channels

__all__ = [
    "ChannelChoice",
    "ErrorBudget",
    "ModelComparison",
    "Omissions",
    "OrbitErrors",
    "ParameterTrends",
    "PatternBands",
    "PlaneShare",
    "Recipe",
    "Splitting",
    "Transfer",
    "Verdict",
    "channel_splitting",
    "choose_channels",
    "compare_models",
    "error_budget",
    "fraction_errors",
    "judge_channels",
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
]
