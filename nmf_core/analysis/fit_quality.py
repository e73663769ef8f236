"""The distribution of reduced chi^2, and the stars that the channels fit or fail."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nmf_core.analysis.binning import AUTOMATIC, Bins, counts, kernel_density, line_bin_count
from nmf_core.analysis.inputs import (
    Table,
    all_finite,
    check_lengths,
    columns_by_element,
    complete_cases,
    float_columns,
    median,
    require_positive,
    require_stars,
    sorted_quantiles,
    stack_tables,
)
from nmf_core.analysis.maps import MIN_STARS_PER_CELL, BinnedMap, Plane
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.channels.measurements import ERROR_FLOOR
from nmf_core.display import readable
from nmf_core.errors import InputError
from nmf_core.limits import DEFAULT_CHI2_MAX
from nmf_core.parallel import thread_map

BANDWIDTH = 0.15
_THRESHOLDS = (2.0, 3.0, 5.0)
_MIN_STARS_FOR_MODE = 30

ONE_SIGMA = 0.6827
MIN_STARS_FOR_SHARE = 30
"""The fewest stars or groups from which a figure or the report quotes a percentage."""

METAL_POOR = -0.6
METAL_RICH = 0.3


@readable
@dataclass(frozen=True)
class Chi2Summary:
    """A summary of the distribution of reduced χ².

    Attributes
    ----------
    stars : int
        The number of fitted stars.
    mode : float or None
        None for under 30 stars, or where the density only rises towards 0.
    median : float
        The median.
    below : dict
        For each threshold, the share of the stars below it.
    """

    stars: int
    mode: float | None
    median: float
    below: dict[float, float]

    def row(self) -> dict[str, float]:
        """Flatten the summary into a row of a table.

        Returns
        -------
        dict
            `stars`, `mode` (NaN if there is none), `median`, and `below_2` and so on for the
            thresholds.
        """
        mode = np.nan if self.mode is None else self.mode
        shares = {f"below_{limit:g}": share for limit, share in self.below.items()}
        return {"stars": self.stars, "mode": mode, "median": self.median, **shares}


def chi2_summary(
    chi2_red: ArrayLike, *, thresholds: Sequence[float] = _THRESHOLDS, bandwidth: float = BANDWIDTH
) -> Chi2Summary:
    """Find the mode and median of reduced χ², and the shares of stars below thresholds.

    Parameters
    ----------
    chi2_red : array_like, shape (stars,)
        Each star's reduced χ².
    thresholds : sequence of float, optional
        The values of reduced χ² below which stars are counted.
    bandwidth : float, optional
        The width of the Gaussian kernel in ln χ², from which the mode is found.

    Returns
    -------
    Chi2Summary
        The summary, over the stars that have a value.
    """
    require_positive(bandwidth=bandwidth)
    ordered = np.sort(complete_cases(chi2_red)[0])
    require_stars(len(ordered), 1, "the χ² distribution")
    below = {limit: int(np.searchsorted(ordered, limit)) / len(ordered) for limit in thresholds}
    (median,) = sorted_quantiles(ordered, [0.5])
    return Chi2Summary(len(ordered), _mode(ordered, bandwidth), median, below)


def chi2_by_channels(
    chi2_red: Mapping[int, ArrayLike],
    n_elements: int,
    *,
    thresholds: Sequence[float] = _THRESHOLDS,
    bandwidth: float = BANDWIDTH,
) -> pd.DataFrame:
    """Summarise reduced χ² for each number of channels.

    Parameters
    ----------
    chi2_red : mapping of int to array_like
        For each M, every star's reduced χ².
    n_elements : int
        The number of fitted elements.
    thresholds : sequence of float, optional
        The values of reduced χ² below which stars are counted.
    bandwidth : float, optional
        The width of the Gaussian kernel in ln χ², from which the mode is found.

    Returns
    -------
    DataFrame
        A row for each M at which some star is fitted: `n_channels`, the entries of
        `Chi2Summary.row`, and `perfect_mode`, the mode of a perfect fit with `n_elements` - M
        degrees of freedom.
    """
    rows = []
    for n_channels, column in sorted(chi2_red.items()):
        (fitted,) = complete_cases(column)
        if len(fitted):
            found = chi2_summary(fitted, thresholds=thresholds, bandwidth=bandwidth)
            freedom = max(n_elements - n_channels, 2)
            perfect = (freedom - 2) / freedom
            rows.append({"n_channels": n_channels, **found.row(), "perfect_mode": perfect})
    require_stars(len(rows), 1, "the χ² distribution")
    return pd.DataFrame(rows)


def fit_rate(
    x: ArrayLike,
    chi2_red: ArrayLike,
    *,
    thresholds: Sequence[float] = (3.0, DEFAULT_CHI2_MAX),
    bins: Bins = AUTOMATIC,
    level: float = ONE_SIGMA,
) -> pd.DataFrame:
    """Find the share of stars that are fitted better than each threshold, in bins of one quantity.

    Parameters
    ----------
    x : array_like, shape (stars,)
        The horizontal coordinate.
    chi2_red : array_like, shape (stars,)
        Each star's reduced χ².
    thresholds : sequence of float, optional
        The values of reduced χ² below which stars are counted.
    bins : Bins, optional
        The bins of `x`. By default they are chosen from the stars.
    level : float, optional
        The probability that an interval covers.

    Returns
    -------
    DataFrame
        A row for each threshold and each bin that has stars: `threshold`, the bin's edges `low` and
        `high`, its centre `x`, `stars`, `count`, `rate` (count / stars), and the ends of its Wilson
        interval, `rate_low` and `rate_high`.
    """
    values, chi2 = complete_cases(x, chi2_red)
    tables = _rates(values, {limit: chi2 < limit for limit in thresholds}, bins, level)
    return stack_tables(tables, "threshold")


def failure_rate(
    x: ArrayLike,
    chi2_red: ArrayLike,
    *,
    chi2_max: float = DEFAULT_CHI2_MAX,
    bins: Bins = AUTOMATIC,
    level: float = ONE_SIGMA,
) -> pd.DataFrame:
    """Find the share of stars that fail the χ² cut, in bins of one quantity.

    Parameters
    ----------
    x : array_like, shape (stars,)
        The horizontal coordinate.
    chi2_red : array_like, shape (stars,)
        Each star's reduced χ².
    chi2_max : float, optional
        A star fails at this reduced χ² and above.
    bins : Bins, optional
        The bins of `x`. By default they are chosen from the stars.
    level : float, optional
        The probability that an interval covers.

    Returns
    -------
    DataFrame
        A row for each bin that has stars, with the bin's edges `low` and `high`, its centre `x`,
        `stars`, `count`, `rate` (count / stars), and the ends of its Wilson interval, `rate_low`
        and `rate_high`.
    """
    values, chi2 = complete_cases(x, chi2_red)
    return _rates(values, {chi2_max: chi2 >= chi2_max}, bins, level)[chi2_max]


@readable
@dataclass(frozen=True)
class FailureMap:
    """Where the stars that fail the χ² cut lie in angular momentum and eccentricity.

    Attributes
    ----------
    density : BinnedMap
        The number of fitted stars, with `L_z` as x and eccentricity as y.
    rate : BinnedMap
        The share of them that fail.
    by_L_z, by_ecc : DataFrame
        The `failure_rate` along each axis.
    regions : DataFrame
        The columns of `tail_failures`, for those of "all", "low L_z" and "low L_z, eccentric" that
        have stars.
    failed_rows : ndarray of int
        The indices of the failing stars.
    """

    density: BinnedMap
    rate: BinnedMap
    by_L_z: pd.DataFrame
    by_ecc: pd.DataFrame
    regions: pd.DataFrame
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
    least: int = MIN_STARS_PER_CELL,
    level: float = ONE_SIGMA,
) -> FailureMap:
    """Find the failure rate across the plane of angular momentum and eccentricity.

    Parameters
    ----------
    L_z : array_like, shape (stars,)
        Angular momentum in kpc km/s.
    ecc : array_like, shape (stars,)
        Eccentricity.
    chi2_red : array_like, shape (stars,)
        Each star's reduced χ².
    chi2_max : float, optional
        A star fails at this reduced χ² and above.
    low_L_z : float, optional
        Angular momenta below this count as low, in kpc km/s.
    high_ecc : float, optional
        Orbits above this eccentricity count as eccentric.
    x_bins : Bins, optional
        The horizontal bins. By default they are chosen from the stars.
    y_bins : Bins, optional
        The vertical bins. By default they are chosen from the stars.
    least : int, optional
        The fewest stars that give a cell a value.
    level : float, optional
        The probability that an interval covers.

    Returns
    -------
    FailureMap
        The rates in each cell, along each axis and in three regions.
    """
    columns = float_columns(L_z, ecc, chi2_red)
    rows = np.flatnonzero(all_finite(*columns))
    require_stars(len(rows), 1, "a map of failures")
    momentum, eccentricity, chi2 = (column[rows] for column in columns)
    failed, low_momentum = chi2 >= chi2_max, momentum < low_L_z
    if momentum.min() < momentum.max():
        # The rare retrograde stars are what this map is for, so none is trimmed from that end.
        top = x_bins.over(momentum, 1).edges[-1]
        x_bins = x_bins.within(float(momentum.min()), float(top))
    y_bins = y_bins.within(0.0, 1.0)
    plane = Plane(momentum, eccentricity, x_bins, y_bins)
    regions = {
        "all": np.ones_like(low_momentum),
        "low L_z": low_momentum,
        "low L_z, eccentric": low_momentum & (eccentricity > high_ecc),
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
    """Find the failure rates of metal-poor stars, metal-rich stars and those between.

    Parameters
    ----------
    fe_h : array_like, shape (stars,)
        [Fe/H] in dex.
    chi2_red : array_like, shape (stars,)
        Each star's reduced χ².
    chi2_max : float, optional
        A star fails at this reduced χ² and above.
    metal_poor : float, optional
        Stars below this [Fe/H] are metal-poor.
    metal_rich : float, optional
        Stars above this [Fe/H] are metal-rich.
    level : float, optional
        The probability that an interval covers.

    Returns
    -------
    DataFrame
        A row for each range that has stars: `name` ("metal-poor", "between" or "metal-rich"),
        `stars`, `count`, `rate` (count / stars), and the ends of its Wilson interval, `rate_low`
        and `rate_high`.
    """
    metallicity, chi2 = complete_cases(fe_h, chi2_red)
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
    """Find how much each element adds to χ² in good fits, and in failures at either end of [Fe/H].

    Parameters
    ----------
    residuals : table, shape (stars, elements)
        Measured minus generated [X/H] in dex, keyed by element.
    sigma : table, shape (stars, elements)
        The errors of [X/H] in dex, keyed by element.
    fe_h : array_like, shape (stars,)
        [Fe/H] in dex.
    chi2_red : array_like, shape (stars,)
        Each star's reduced χ².
    chi2_good : float, optional
        A star is well fitted below this reduced χ².
    chi2_max : float, optional
        A star fails at this reduced χ² and above.
    metal_poor : float, optional
        Stars below this [Fe/H] are metal-poor.
    metal_rich : float, optional
        Stars above this [Fe/H] are metal-rich.
    error_floor : float, optional
        Smaller errors are raised to this, in dex, as in the fit.

    Returns
    -------
    DataFrame
        A row for each subset and element that has stars: `name` ("well fitted", "metal-poor
        failures" or "metal-rich failures"), `element`, `stars`, and the `median` of (residual /
        σ)².
    """
    metallicity, chi2 = float_columns(fe_h, chi2_red)
    failed = chi2 >= chi2_max
    subsets = {
        "well fitted": np.flatnonzero(chi2 < chi2_good),
        "metal-poor failures": np.flatnonzero(failed & (metallicity < metal_poor)),
        "metal-rich failures": np.flatnonzero(failed & (metallicity > metal_rich)),
    }

    def medians(columns: list[Any]) -> dict[str, tuple[int, float]]:
        residual, errors = float_columns(*columns)
        check_lengths(residual, chi2)
        errors[errors <= 0] = np.nan
        residual /= np.maximum(errors, error_floor, out=errors)
        squares = np.square(residual, out=residual)
        del errors
        usable = all_finite(squares)
        members = ((name, squares[rows[usable[rows]]]) for name, rows in subsets.items())
        return {name: (len(found), median(found)) for name, found in members if len(found)}

    elements = columns_by_element(residuals, sigma)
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


def example_stars(
    fe_h: ArrayLike, chi2_red: ArrayLike, *, count: int = 8, chi2_max: float = 2.0, seed: int = 0
) -> pd.DataFrame:
    """Draw one well-fitted star from each of several equal ranges of [Fe/H].

    Parameters
    ----------
    fe_h : array_like, shape (stars,)
        [Fe/H] in dex.
    chi2_red : array_like, shape (stars,)
        Each star's reduced χ².
    count : int, optional
        The number of ranges. One without a well-fitted star gives no row.
    chi2_max : float, optional
        Stars are drawn from below this reduced χ².
    seed : int, optional
        The seed of the random choices.

    Returns
    -------
    DataFrame
        A row for each star, the most metal-poor first: `row` (its index in the inputs), `fe_h` and
        `chi2_red`.
    """
    metallicity, chi2 = float_columns(fe_h, chi2_red)
    rows = np.flatnonzero(all_finite(metallicity) & (chi2 < chi2_max))
    if not len(rows):
        raise InputError(f"No star has [Fe/H] and a reduced χ² below {chi2_max:g}.")
    index = Bins(count).over(metallicity[rows], count).index(metallicity[rows])
    rng = np.random.default_rng(seed)
    ranges = (rows[index == place] for place in range(count))
    chosen = [rng.choice(members) for members in ranges if len(members)]
    return pd.DataFrame({"row": chosen, "fe_h": metallicity[chosen], "chi2_red": chi2[chosen]})


def star_abundances(
    rows: ArrayLike, measured: Table, generated: Table, sigma: Table
) -> pd.DataFrame:
    """Tabulate the measured and generated abundances of a few stars.

    Parameters
    ----------
    rows : array_like of int
        The stars' indices in the tables.
    measured : table, shape (stars, elements)
        Measured [X/H] in dex, keyed by element.
    generated : table, shape (stars, elements)
        The [X/H] that the channels generate, in dex.
    sigma : table, shape (stars, elements)
        The errors of [X/H] in dex, keyed by element.

    Returns
    -------
    DataFrame
        A row for each element and star: `element`, `row`, and `measured`, `generated` and `sigma`
        in dex.
    """
    places = np.asarray(rows, np.int64)
    tables = {}
    for element, columns in columns_by_element(measured, generated, sigma).items():
        values, model, errors = float_columns(
            *(np.asanyarray(column)[places] for column in columns)
        )
        tables[element] = pd.DataFrame(
            {"row": places, "measured": values, "generated": model, "sigma": errors}
        )
    return stack_tables(tables, "element")


def subset_rates(subsets: Mapping[str, Mask], hits: Mask, level: float) -> pd.DataFrame:
    """Return the rate of `hits` in each subset that has stars, in the table of `tail_failures`."""
    stars = np.array([np.count_nonzero(members) for members in subsets.values()])
    count = np.array([np.count_nonzero(members & hits) for members in subsets.values()])
    return _with_rates(pd.DataFrame({"name": list(subsets)}), stars, count, level)


def _mode(ordered: Floats, bandwidth: float) -> float | None:
    logs = np.log(ordered[ordered > 0])
    if len(logs) < _MIN_STARS_FOR_MODE:
        return None
    # Dividing by chi^2 turns any lone star near 0 into a spike, so the lowest few are no peak.
    low, tail, high = sorted_quantiles(logs, [max(0.01, 3 / len(logs)), 0.05, 0.99])
    grid, density = kernel_density(logs, bandwidth, low - 2 * bandwidth**2, high + bandwidth)
    peak = int(np.argmax(density * np.exp(-grid)))
    mode = grid[peak] + bandwidth**2
    return float(np.exp(mode)) if peak > 0 and mode > tail else None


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
    """Add rates to the rows that have stars, with Wilson's interval, which is valid at 0 and 1."""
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
