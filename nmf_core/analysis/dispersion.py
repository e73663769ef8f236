"""Scatter with the measurement errors taken out."""

from typing import Any, Literal

import numpy as np

from nmf_core.analysis.bins import moments
from nmf_core.arrays import Floats, Integers
from nmf_core.errors import InputError

UNRESOLVED = "unresolved"
Noise = Literal["mean_square", "squared_mean"]
"""The variance that errors explain: mean(sigma^2), or the papers' mean(sigma)^2."""


def noise_variance(index: Integers, errors: Floats, n_bins: int, noise: Noise) -> Floats:
    if noise == "mean_square":
        return moments(index, errors**2, n_bins).mean
    if noise == "squared_mean":
        return moments(index, errors, n_bins).mean ** 2
    raise InputError(f"The noise must be 'mean_square' or 'squared_mean', not {noise!r}.")


def dispersion_columns(variance: Floats, noise: Floats) -> dict[str, Any]:
    """Columns scatter, noise, excess_variance, resolved, and intrinsic: a number or UNRESOLVED."""
    excess = variance - noise
    resolved = excess > 0
    intrinsic = np.full(len(excess), UNRESOLVED, object)
    intrinsic[resolved] = np.sqrt(excess[resolved])
    return {
        "scatter": np.sqrt(variance),
        "noise": np.sqrt(noise),
        "excess_variance": excess,
        "resolved": resolved,
        "intrinsic": intrinsic,
    }
