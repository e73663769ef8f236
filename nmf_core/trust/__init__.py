"""Refits, and checks of how far a model's channels can be trusted."""

from nmf_core.trust.recipe import Recipe, recipe_settings, recipe_toml
from nmf_core.trust.refitting import Refit, refit, training_rows

__all__ = ["Recipe", "Refit", "recipe_settings", "recipe_toml", "refit", "training_rows"]
