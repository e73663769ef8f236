"""The ages that age analyses use."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from nmf_core.analysis.inputs import floats
from nmf_core.arrays import Floats

AGE_LIMITS = (0.0, 14.0)


@dataclass(frozen=True)
class AgeWindow:
    age: Floats
    """Every star's age; NaN outside the window."""
    kept: int
    left_out: int
    """Stars whose age lies outside the window."""
    missing: int
    """Stars without an age."""


def age_window(age: ArrayLike, limits: tuple[float, float] = AGE_LIMITS) -> AgeWindow:
    """Keep low < age <= high, in Gyr."""
    values = floats(age)
    inside = (values > limits[0]) & (values <= limits[1])
    kept, missing = int(np.count_nonzero(inside)), int(np.count_nonzero(np.isnan(values)))
    values[~inside] = np.nan
    return AgeWindow(values, kept, len(values) - kept - missing, missing)
