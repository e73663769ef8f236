"""Which stars the channels fail to generate, and in which elements."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nmf_core.analysis.bins import AUTOMATIC, Bins
from nmf_core.analysis.inputs import (
    Table,
    aligned,
    by_element,
    check_lengths,
    complete,
    known,
    require_stars,
)
from nmf_core.analysis.maps import LEAST_IN_CELL, BinnedMap, Plane
from nmf_core.analysis.rates import ONE_SIGMA, failure_rate, subset_rates
from nmf_core.analysis.tables import median
from nmf_core.arrays import Integers
from nmf_core.channels.screening import ERROR_FLOOR
from nmf_core.errors import InputError
from nmf_core.limits import DEFAULT_CHI2_MAX
from nmf_core.parallel import thread_map

METAL_POOR = -0.6
METAL_RICH = 0.3


@dataclass(frozen=True)
class FailureMap:
    density: BinnedMap
    """Fitted stars, with L_z as x and eccentricity as y."""
    rate: BinnedMap
    """The share of them that fail."""
    by_L_z: pd.DataFrame
    by_ecc: pd.DataFrame
    """Both as `failure_rate` gives them."""
    regions: pd.DataFrame
    """Failure rates named "all", "low L_z" and "low L_z, eccentric", where those have stars."""
    failed_rows: Integers


def failure_map(
    L_z: ArrayLike,
    ecc: ArrayLike,
    chi2_red: ArrayLike,
    *,
    chi2_max: float = DEFAULT_CHI2_MAX,
    low_L_z: float = 1000.0,
    high_ecc: float = 0.5,
    x_bins: Bins = AUTOMATIC,
    y_bins: Bins = AUTOMATIC,
    least: int = LEAST_IN_CELL,
    level: float = ONE_SIGMA,
) -> FailureMap:
    columns = aligned(L_z, ecc, chi2_red)
    rows = np.flatnonzero(known(*columns))
    require_stars(len(rows), 1, "a map of failures")
    momentum, eccentricity, chi2 = (column[rows] for column in columns)
    failed, slow = chi2 >= chi2_max, momentum < low_L_z
    if momentum.min() < momentum.max():
        # The rare retrograde stars are what this map is for, so none is trimmed from that end.
        top = x_bins.over(momentum, 1).edges[-1]
        x_bins = x_bins.within(float(momentum.min()), float(top))
    y_bins = y_bins.within(0.0, 1.0)
    plane = Plane(momentum, eccentricity, x_bins, y_bins)
    regions = {
        "all": np.ones_like(slow),
        "low L_z": slow,
        "low L_z, eccentric": slow & (eccentricity > high_ecc),
    }
    return FailureMap(
        plane.count(),
        plane.mean(failed, least),
        failure_rate(momentum, chi2, chi2_max=chi2_max, bins=x_bins, level=level),
        failure_rate(eccentricity, chi2, chi2_max=chi2_max, bins=y_bins, level=level),
        subset_rates(regions, failed, level),
        rows[failed],
    )


def tail_failures(
    fe_h: ArrayLike,
    chi2_red: ArrayLike,
    *,
    chi2_max: float = DEFAULT_CHI2_MAX,
    metal_poor: float = METAL_POOR,
    metal_rich: float = METAL_RICH,
    level: float = ONE_SIGMA,
) -> pd.DataFrame:
    """Failure rates named "metal-poor", "between" and "metal-rich", where those have stars."""
    metallicity, chi2 = complete(fe_h, chi2_red)
    require_stars(len(chi2), 1, "a failure rate")
    poor, rich = metallicity < metal_poor, metallicity > metal_rich
    ranges = {"metal-poor": poor, "between": ~poor & ~rich, "metal-rich": rich}
    return subset_rates(ranges, chi2 >= chi2_max, level)


def tail_element_chi2(
    residuals: Table,
    sigma: Table,
    fe_h: ArrayLike,
    chi2_red: ArrayLike,
    *,
    chi2_good: float = 3.0,
    chi2_max: float = DEFAULT_CHI2_MAX,
    metal_poor: float = METAL_POOR,
    metal_rich: float = METAL_RICH,
    error_floor: float = ERROR_FLOOR,
) -> pd.DataFrame:
    """The median (residual / sigma)^2 of each element: columns name, element, stars, median.

    The names are "well fitted", "metal-poor failures" and "metal-rich failures", where those
    have stars.
    """
    metallicity, chi2 = aligned(fe_h, chi2_red)
    failed = chi2 >= chi2_max
    subsets = {
        "well fitted": np.flatnonzero(chi2 < chi2_good),
        "metal-poor failures": np.flatnonzero(failed & (metallicity < metal_poor)),
        "metal-rich failures": np.flatnonzero(failed & (metallicity > metal_rich)),
    }

    def medians(columns: list[Any]) -> dict[str, tuple[int, float]]:
        residual, errors = aligned(*columns)
        check_lengths(residual, chi2)
        errors[errors <= 0] = np.nan
        residual /= np.maximum(errors, error_floor, out=errors)
        squares = np.square(residual, out=residual)
        del errors
        usable = known(squares)
        members = ((name, squares[rows[usable[rows]]]) for name, rows in subsets.items())
        return {name: (len(found), median(found)) for name, found in members if len(found)}

    elements = by_element(residuals, sigma)
    found = dict(zip(elements, thread_map(medians, elements.values()), strict=True))
    rows = [
        (name, element, *found[element][name])
        for name in subsets
        for element in elements
        if name in found[element]
    ]
    if not rows:
        raise InputError("No star is well fitted, and none fails in either tail of [Fe/H].")
    return pd.DataFrame(rows, columns=["name", "element", "stars", "median"])
