"""Each group's running mean through a plane, and the same after shuffling the groups."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nmf_core.analysis.ages import AGE_LIMITS, age_window
from nmf_core.analysis.bins import AUTOMATIC, Bins, map_bin_count, moments
from nmf_core.analysis.inputs import Table, require_positive
from nmf_core.analysis.maps import BinnedMap, count_map
from nmf_core.analysis.members import Members
from nmf_core.analysis.smoothing import Smoother
from nmf_core.arrays import Floats, Integers
from nmf_core.grouping import NO_GROUP
from nmf_core.limits import LEAST_MEMBERS

STARS_PER_POINT = 5
PATH_SMOOTHING = 2.5


@dataclass(frozen=True)
class Paths:
    points: pd.DataFrame
    """Columns group, x, y, by group and then by x."""
    groups: pd.DataFrame
    """Columns group, stars, points, slope (of the line through the path; NaN if it has no extent
    in x), and the median of each carried column."""

    def lines(self) -> tuple[list[Floats], list[Floats]]:
        """The x and the y of each path, in the order of `groups`."""
        ends = np.cumsum(self.groups["points"].to_numpy())[:-1]
        xs, ys = (np.split(self.points[name].to_numpy(), ends) for name in "xy")
        return xs, ys


@dataclass(frozen=True)
class PathTest:
    paths: Paths
    null: Paths
    map: BinnedMap
    null_map: BinnedMap
    """Path points on one grid, each column summing to 1. Their counts are points, not stars."""
    ridge: pd.DataFrame
    """Columns x, mean, scatter, null_mean, null_scatter: the points' y in each column."""
    spread: float | None
    null_spread: float | None
    """The root mean square of the points' y about their column's mean."""


def group_paths(
    labels: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    carried: Table | None = None,
    *,
    per_point: int = STARS_PER_POINT,
    smooth: float = PATH_SMOOTHING,
    least: int = LEAST_MEMBERS,
) -> Paths:
    """Order each group by x, average `per_point` stars at a time, and smooth both x and y."""
    members = Members(labels, [x, y], least)
    return _trace(members, _by_x(members), carried, per_point, smooth)


def paths_with_null(
    labels: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    carried: Table | None = None,
    *,
    within_age: ArrayLike | None = None,
    age_bin: float = 1.0,
    age_limits: tuple[float, float] = AGE_LIMITS,
    per_point: int = STARS_PER_POINT,
    smooth: float = PATH_SMOOTHING,
    least: int = LEAST_MEMBERS,
    x_bins: Bins = AUTOMATIC,
    y_bins: Bins = AUTOMATIC,
    seed: int = 0,
) -> PathTest:
    """`group_paths`, and those of the same stars with their labels permuted.

    Given ages as `within_age`, labels move only within bins of `age_bin` Gyr, and stars without
    a usable age are left out of both sets of paths.
    """
    require_positive(age_bin=age_bin)
    ages = [] if within_age is None else [age_window(within_age, age_limits).age]
    members = Members(labels, [x, y, *ages], least)
    order = _by_x(members)
    shuffled = np.random.default_rng(seed).permutation(order)
    donors, takers = shuffled, order
    if ages:
        strata = np.zeros(len(members.index), np.int16)
        strata[order] = pd.factorize(np.floor(ages[0][order] / age_bin))[0]
        donors, takers = (
            rows[np.argsort(strata[rows], kind="stable")] for rows in (shuffled, order)
        )
    permuted = np.full(len(members.index), NO_GROUP)
    permuted[takers] = members.groups[members.index[donors]]
    paths, null = (
        _trace(each, order, carried, per_point, smooth)
        for each in (members, Members(permuted, members.columns[:2], least))
    )

    both = pd.concat([paths.points, null.points])
    count = map_bin_count(len(paths.points))
    across, up = x_bins.over(both["x"].to_numpy(), count), y_bins.over(both["y"].to_numpy(), count)
    maps, spreads, ridge = [], [], {"x": across.centres}
    for prefix, each in (("", paths), ("null_", null)):
        xs, ys = (each.points[name].to_numpy(copy=True) for name in "xy")
        maps.append(count_map(xs, ys, x_bins=across.bins, y_bins=up.bins).column_normalised())
        columns = moments(across.index(xs), ys, len(across))
        ridge |= {f"{prefix}mean": columns.mean, f"{prefix}scatter": np.sqrt(columns.variance)}
        freedom = np.maximum(columns.stars - 1, 0)
        squares = np.nansum(columns.variance * freedom)
        spreads.append(float(np.sqrt(squares / freedom.sum())) if freedom.any() else None)
    return PathTest(paths, null, maps[0], maps[1], pd.DataFrame(ridge), spreads[0], spreads[1])


def _by_x(members: Members) -> Integers:
    rows = np.flatnonzero(members.index != NO_GROUP)
    return rows[np.argsort(members.columns[0][rows], kind="stable")]


def _trace(
    members: Members, by_x: Integers, carried: Table | None, per_point: int, smooth: float
) -> Paths:
    require_positive(per_point=per_point)
    order = by_x[np.argsort(members.index[by_x].astype(np.int16), kind="stable")]
    sizes = members.sizes
    lengths = np.maximum(sizes // per_point, 1)
    runs = np.repeat(np.arange(len(members)), lengths)
    # Stars left over are spread along the path, so that no point rests on fewer than the others.
    ranks = np.arange(len(runs)) - (np.cumsum(lengths) - lengths)[runs]
    firsts = (np.cumsum(sizes) - sizes)[runs] + ranks * sizes[runs] // lengths[runs]
    stars = np.diff(firsts, append=len(order))
    smoother = Smoother(runs, smooth)
    x, y = (
        smoother.values(np.add.reduceat(column[order], firsts) / stars)
        for column in members.columns[:2]
    )
    across = moments(runs, x, len(members))
    products = np.bincount(runs, (x - across.mean[runs]) * y)
    extended = across.variance > (1e-9 * across.mean) ** 2
    slope = products / np.where(extended, across.variance * (lengths - 1), np.nan)
    groups = members.table({"points": lengths, "slope": slope}, members.medians(carried))
    return Paths(pd.DataFrame({"group": members.groups[runs], "x": x, "y": y}), groups)
