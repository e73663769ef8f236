"""Mean fractions against the energy of vertical motion."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import linregress

from nmf_core.analysis.inputs import Table, aligned
from nmf_core.analysis.trends import SMOOTHING, STARS_PER_BIN, mean_trend
from nmf_core.arrays import Floats
from nmf_core.errors import InputError


@dataclass(frozen=True)
class VerticalTrend:
    trend: pd.DataFrame
    """`mean_trend` against the proxy, with the fitted line's value at x in the column line."""
    fits: pd.DataFrame
    """Columns name, stars, intercept, intercept_error, slope, slope_error (per km/s), and
    chi2_red of the bins about the line."""


def vertical_energy(z: ArrayLike, v_z: ArrayLike, nu_z: ArrayLike) -> Floats:
    """The papers' proxy sqrt(v_z^2 + (nu_z z)^2), in km/s."""
    height, speed, frequency = aligned(z, v_z, nu_z)
    return np.sqrt(speed**2 + (frequency * height) ** 2)


def vertical_trend(
    z: ArrayLike,
    v_z: ArrayLike,
    nu_z: ArrayLike,
    fractions: Table,
    *,
    per_bin: int = STARS_PER_BIN,
    smooth: float = SMOOTHING,
) -> VerticalTrend:
    """Each channel's running mean, and the least-squares line through its unsmoothed bins."""
    trend = mean_trend(vertical_energy(z, v_z, nu_z), fractions, per_bin=per_bin, smooth=smooth)
    fits, lines = [], []
    for name, bins in trend.groupby("name", sort=False):
        x, mean, error = bins[["x", "mean", "error"]].to_numpy().T
        if len(x) < 4:
            raise InputError("A line needs 20 or more stars that differ in vertical energy.")
        line = linregress(x, mean)
        lines.append(line.intercept + line.slope * x)
        pulls = (mean - lines[-1])[error > 0] / error[error > 0]
        fits.append(
            {
                "name": name,
                "stars": int(bins["stars"].sum()),
                "intercept": line.intercept,
                "intercept_error": line.intercept_stderr,
                "slope": line.slope,
                "slope_error": line.stderr,
                "chi2_red": pulls @ pulls / (len(pulls) - 2) if len(pulls) > 2 else np.nan,
            }
        )
    return VerticalTrend(trend.assign(line=np.concatenate(lines)), pd.DataFrame(fits))
