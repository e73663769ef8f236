"""The share of stars that fit or fail, with binomial intervals."""

from collections.abc import Mapping, Sequence
from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nmf_core.analysis.bins import AUTOMATIC, Bins, counts, line_bin_count
from nmf_core.analysis.inputs import complete, require_stars
from nmf_core.analysis.tables import stacked
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.errors import InputError
from nmf_core.limits import DEFAULT_CHI2_MAX

ONE_SIGMA = 0.6827
LEAST_FOR_SHARE = 30
"""The fewest stars or groups from which a figure or the report quotes a percentage."""


def fit_rate(
    x: ArrayLike,
    chi2_red: ArrayLike,
    *,
    thresholds: Sequence[float] = (3.0, DEFAULT_CHI2_MAX),
    bins: Bins = AUTOMATIC,
    level: float = ONE_SIGMA,
) -> pd.DataFrame:
    """The share of fitted stars below each threshold, in the bins of x that have any.

    Columns threshold, low, high, x, stars, count, rate, rate_low, rate_high.
    """
    values, chi2 = complete(x, chi2_red)
    tables = _rates(values, {limit: chi2 < limit for limit in thresholds}, bins, level)
    return stacked(tables, "threshold")


def failure_rate(
    x: ArrayLike,
    chi2_red: ArrayLike,
    *,
    chi2_max: float = DEFAULT_CHI2_MAX,
    bins: Bins = AUTOMATIC,
    level: float = ONE_SIGMA,
) -> pd.DataFrame:
    """As `fit_rate`, for the stars that the cut removes, and without the threshold column."""
    values, chi2 = complete(x, chi2_red)
    return _rates(values, {chi2_max: chi2 >= chi2_max}, bins, level)[chi2_max]


def subset_rates(subsets: Mapping[str, Mask], hits: Mask, level: float) -> pd.DataFrame:
    """Columns name, stars, count, rate, rate_low, rate_high, for the subsets that have stars."""
    stars = np.array([np.count_nonzero(members) for members in subsets.values()])
    count = np.array([np.count_nonzero(members & hits) for members in subsets.values()])
    return _with_rates(pd.DataFrame({"name": list(subsets)}), stars, count, level)


def _rates(
    values: Floats, hits: Mapping[float, Mask], bins: Bins, level: float
) -> dict[float, pd.DataFrame]:
    require_stars(len(values), 1, "a fit rate")
    axis = bins.over(values, line_bin_count(len(values) // 4))
    index = axis.index(values)
    stars = counts(index, len(axis))
    return {
        key: _with_rates(axis.table(), stars, counts(index[hit], len(axis)), level)
        for key, hit in hits.items()
    }


def _with_rates(rows: pd.DataFrame, stars: Integers, count: Integers, level: float) -> pd.DataFrame:
    """Wilson's interval, which stays honest at a rate of 0 or 1."""
    if not 0 < level < 1:
        raise InputError(f"The interval's level must lie between 0 and 1, not {level}.")
    filled = stars > 0
    stars, count = stars[filled], count[filled]
    z, rate = NormalDist().inv_cdf((1 + level) / 2), count / stars
    centre = (count + z**2 / 2) / (stars + z**2)
    half = z * np.sqrt(count * (1 - rate) + z**2 / 4) / (stars + z**2)
    low, high = np.clip(centre - half, 0, rate), np.clip(centre + half, rate, 1)
    kept = rows[filled].reset_index(drop=True)
    return kept.assign(stars=stars, count=count, rate=rate, rate_low=low, rate_high=high)
