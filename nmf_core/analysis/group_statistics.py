"""The groups' medians, dispersions and paths, and the null test of the paths."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nmf_core.analysis.binning import AUTOMATIC, Bins, Smoother, counts, map_bin_count, moments
from nmf_core.analysis.inputs import (
    AGE_LIMITS,
    Table,
    age_window,
    all_finite,
    column_like,
    float_column,
    float_columns,
    named_columns,
    require_positive,
)
from nmf_core.analysis.maps import BinnedMap, count_map
from nmf_core.analysis.recovery import Noise, dispersion_columns, noise_variance
from nmf_core.arrays import Floats, Integers
from nmf_core.display import readable
from nmf_core.errors import InputError
from nmf_core.grouping import NO_GROUP, Groups
from nmf_core.limits import MAX_GROUPS, MIN_GROUP_SIZE

STARS_PER_POINT = 5
PATH_SMOOTHING = 2.5


@readable
@dataclass(frozen=True)
class MonoAge:
    """How many groups have no measurable spread in age.

    Attributes
    ----------
    share : float
        The share of groups whose spread is unresolved. Truly mono-age groups give about a half.
    median_dispersion : float or None
        The median intrinsic spread of the other groups, in Gyr.
    groups : DataFrame
        The `group_dispersions` of the ages.
    """

    share: float
    median_dispersion: float | None
    groups: pd.DataFrame


def group_medians(
    labels: ArrayLike,
    coordinates: Table,
    carried: Table | None = None,
    *,
    least: int = MIN_GROUP_SIZE,
) -> pd.DataFrame:
    """Find each group's median position.

    Parameters
    ----------
    labels : array_like, shape (stars,)
        Each star's group, counted from 0, or a negative number for none.
    coordinates : table, shape (stars, columns)
        The position. Only members that have every coordinate are used.
    carried : table, shape (stars, columns), optional
        Further columns to summarise, such as a colour. A gap in one removes no star or group; its
        summary is NaN where fewer than `least` members have a value.
    least : int, optional
        The fewest usable members with which a group is kept.

    Returns
    -------
    DataFrame
        A row for each group: `group`, `stars`, and the median of each coordinate and each carried
        column under its own name.
    """
    columns = named_columns(coordinates)
    members = GroupMembers(labels, list(columns.values()), least)
    # A coordinate may be carried as well, but no other column may take its name.
    others = {
        name: column
        for name, column in named_columns(carried).items()
        if name not in columns or not _equal_columns(column, columns[name])
    }
    return members.table(members.medians(columns), members.medians(others))


def group_dispersions(
    labels: ArrayLike,
    values: ArrayLike,
    errors: ArrayLike,
    age: ArrayLike,
    carried: Table | None = None,
    *,
    noise: Noise = "mean_square",
    least: int = MIN_GROUP_SIZE,
    age_limits: tuple[float, float] = AGE_LIMITS,
) -> pd.DataFrame:
    """Find the intrinsic dispersion of a quantity in each group, beside the group's mean age.

    Parameters
    ----------
    labels : array_like, shape (stars,)
        Each star's group, counted from 0, or a negative number for none.
    values : array_like, shape (stars,)
        The quantity.
    errors : array_like, shape (stars,)
        Its errors, in the same unit.
    age : array_like, shape (stars,)
        Age in Gyr.
    carried : table, shape (stars, columns), optional
        Further columns to summarise, such as a colour. A gap in one removes no star or group; its
        summary is NaN where fewer than `least` members have a value.
    noise : {"mean_square", "squared_mean"}, optional
        The variance that the errors explain: mean(σ²), or the papers' mean(σ)².
    least : int, optional
        The fewest usable members with which a group is kept.
    age_limits : tuple of float, optional
        Only stars with low < age <= high are used, in Gyr.

    Returns
    -------
    DataFrame
        A row for each group: `group`, `stars`, the means of `age` and of each carried column,
        `scatter` (the sample standard deviation), `noise` (the part that the errors explain),
        `excess_variance` (scatter² - noise²), `resolved` and `intrinsic` (the root of the excess,
        or the text "unresolved"). Any positive excess counts as resolved.
    """
    sigma = float_column(errors)
    sigma[sigma < 0] = np.nan
    members = GroupMembers(labels, [values, sigma, age_window(age, age_limits).age], max(least, 2))
    column, sigma, ages = members.columns
    variance = moments(members.index, column, len(members)).variance
    explained = noise_variance(members.index, sigma, len(members), noise)
    others = {
        k: v for k, v in named_columns(carried).items() if k != "age" or not _equal_columns(v, age)
    }
    return members.table(
        members.means({"age": ages}), members.means(others), dispersion_columns(variance, explained)
    )


def mono_age(
    labels: ArrayLike,
    age: ArrayLike,
    e_age: ArrayLike,
    *,
    noise: Noise = "mean_square",
    least: int = MIN_GROUP_SIZE,
    age_limits: tuple[float, float] = AGE_LIMITS,
) -> MonoAge:
    """Find the share of groups whose ages scatter by no more than their errors.

    Parameters
    ----------
    labels : array_like, shape (stars,)
        Each star's group, counted from 0, or a negative number for none.
    age : array_like, shape (stars,)
        Age in Gyr.
    e_age : array_like, shape (stars,)
        The error of the age, in Gyr.
    noise : {"mean_square", "squared_mean"}, optional
        The variance that the errors explain: mean(σ²), or the papers' mean(σ)².
    least : int, optional
        The fewest usable members with which a group is kept.
    age_limits : tuple of float, optional
        Only stars with low < age <= high are used, in Gyr.

    Returns
    -------
    MonoAge
        The share, and each group's dispersion.
    """
    groups = group_dispersions(
        labels, age, e_age, age, noise=noise, least=least, age_limits=age_limits
    )
    resolved = groups["intrinsic"][groups["resolved"]].to_numpy(np.float64)
    median = float(np.median(resolved)) if len(resolved) else None
    return MonoAge(1 - len(resolved) / len(groups), median, groups)


@readable
@dataclass(frozen=True)
class Paths:
    """Each group's smoothed path through a plane.

    Attributes
    ----------
    points : DataFrame
        Columns `group`, `x` and `y`, sorted by group and then by x.
    groups : DataFrame
        A row for each path: `group`, `stars`, `points`, the `slope` of a line through it (NaN if it
        has no extent in x), and the median of each carried column.
    """

    points: pd.DataFrame
    groups: pd.DataFrame

    def lines(self) -> tuple[list[Floats], list[Floats]]:
        """Split the points into one line for each path.

        Returns
        -------
        xs, ys : list of ndarray
            The coordinates of each path, in the order of `groups`.
        """
        ends = np.cumsum(self.groups["points"].to_numpy())[:-1]
        xs, ys = (np.split(self.points[name].to_numpy(), ends) for name in "xy")
        return xs, ys


@readable
@dataclass(frozen=True)
class PathTest:
    """The groups' paths beside those of the same stars with shuffled labels.

    Attributes
    ----------
    paths, null : Paths
        The paths of the real and of the shuffled groups.
    map, null_map : BinnedMap
        Their points on one grid, with each column summing to 1. The counts are of points, not
        stars.
    ridge : DataFrame
        A row for each column of the maps: `x`, and the `mean`, `scatter`, `null_mean` and
        `null_scatter` of the points' y.
    spread, null_spread : float or None
        The root mean square of the points' y about their column's mean; None if no column has two
        points.
    """

    paths: Paths
    null: Paths
    map: BinnedMap
    null_map: BinnedMap
    ridge: pd.DataFrame
    spread: float | None
    null_spread: float | None


def group_paths(
    labels: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    carried: Table | None = None,
    *,
    per_point: int = STARS_PER_POINT,
    smooth: float = PATH_SMOOTHING,
    least: int = MIN_GROUP_SIZE,
) -> Paths:
    """Trace each group's path through a plane.

    Members are ordered by x and averaged a few at a time. Both x and y are then smoothed.

    Parameters
    ----------
    labels : array_like, shape (stars,)
        Each star's group, counted from 0, or a negative number for none.
    x : array_like, shape (stars,)
        The horizontal coordinate.
    y : array_like, shape (stars,)
        The vertical coordinate.
    carried : table, shape (stars, columns), optional
        Further columns to summarise, such as a colour. A gap in one removes no star or group; its
        summary is NaN where fewer than `least` members have a value.
    per_point : int, optional
        The stars that are averaged into one point of a path.
    smooth : float, optional
        The width of the Gaussian smoothing, in points.
    least : int, optional
        The fewest usable members with which a group is kept.

    Returns
    -------
    Paths
        The points of each path, and its slope.
    """
    members = GroupMembers(labels, [x, y], least)
    return _trace_paths(members, _rows_by_x(members), carried, per_point, smooth)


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
    least: int = MIN_GROUP_SIZE,
    x_bins: Bins = AUTOMATIC,
    y_bins: Bins = AUTOMATIC,
    seed: int = 0,
) -> PathTest:
    """Trace the groups' paths, and those of the same stars with their labels shuffled.

    Parameters
    ----------
    labels : array_like, shape (stars,)
        Each star's group, counted from 0, or a negative number for none.
    x : array_like, shape (stars,)
        The horizontal coordinate.
    y : array_like, shape (stars,)
        The vertical coordinate.
    carried : table, shape (stars, columns), optional
        Further columns to summarise, such as a colour. A gap in one removes no star or group; its
        summary is NaN where fewer than `least` members have a value.
    within_age : array_like, shape (stars,), optional
        Ages in Gyr. If they are given, labels are shuffled only within bins of age, and stars
        without a usable age are left out of both sets of paths.
    age_bin : float, optional
        The width of those bins, in Gyr.
    age_limits : tuple of float, optional
        Only stars with low < age <= high are used, in Gyr.
    per_point : int, optional
        The stars that are averaged into one point of a path.
    smooth : float, optional
        The width of the Gaussian smoothing, in points.
    least : int, optional
        The fewest usable members with which a group is kept.
    x_bins : Bins, optional
        The horizontal bins. By default they are chosen from the stars.
    y_bins : Bins, optional
        The vertical bins. By default they are chosen from the stars.
    seed : int, optional
        The seed of the random choices.

    Returns
    -------
    PathTest
        Both sets of paths, with their maps and spreads.
    """
    require_positive(age_bin=age_bin)
    ages = [] if within_age is None else [age_window(within_age, age_limits).age]
    members = GroupMembers(labels, [x, y, *ages], least)
    order = _rows_by_x(members)
    shuffled = np.random.default_rng(seed).permutation(order)
    sources, targets = shuffled, order
    if ages:
        strata = np.zeros(len(members.index), np.int16)
        strata[order] = pd.factorize(np.floor(ages[0][order] / age_bin))[0]
        sources, targets = (
            rows[np.argsort(strata[rows], kind="stable")] for rows in (shuffled, order)
        )
    permuted = np.full(len(members.index), NO_GROUP)
    permuted[targets] = members.groups[members.index[sources]]
    paths, null = (
        _trace_paths(each, order, carried, per_point, smooth)
        for each in (members, GroupMembers(permuted, members.columns[:2], least))
    )

    both = pd.concat([paths.points, null.points])
    count = map_bin_count(len(paths.points))
    x_axis, y_axis = (
        x_bins.over(both["x"].to_numpy(), count),
        y_bins.over(both["y"].to_numpy(), count),
    )
    maps, spreads, ridge = [], [], {"x": x_axis.centres}
    for prefix, each in (("", paths), ("null_", null)):
        xs, ys = (each.points[name].to_numpy(copy=True) for name in "xy")
        maps.append(count_map(xs, ys, x_bins=x_axis.bins, y_bins=y_axis.bins).column_normalised())
        columns = moments(x_axis.index(xs), ys, len(x_axis))
        ridge |= {f"{prefix}mean": columns.mean, f"{prefix}scatter": np.sqrt(columns.variance)}
        freedom = np.maximum(columns.stars - 1, 0)
        squares = np.nansum(columns.variance * freedom)
        spreads.append(float(np.sqrt(squares / freedom.sum())) if freedom.any() else None)
    return PathTest(paths, null, maps[0], maps[1], pd.DataFrame(ridge), spreads[0], spreads[1])


class GroupMembers:
    """The stars that have all of `columns`, in the groups that have `least` such stars."""

    def __init__(self, labels: Any, columns: list[Any], least: int) -> None:
        numbers, *self.columns = float_columns(labels, *columns)
        usable = all_finite(numbers, *self.columns) & (numbers >= 0)
        if not usable.any():
            raise InputError("No star has both a group and the values that this view needs.")
        if numbers[usable].max() >= MAX_GROUPS:
            raise InputError(f"Groups must be numbered from 0 to {MAX_GROUPS - 1:,}.")
        given = np.where(usable, numbers, NO_GROUP).astype(np.int64)
        sizes = counts(given, int(given.max()) + 1)
        self.least = max(least, 1)
        self.groups: Integers = np.flatnonzero(sizes >= self.least)
        if not len(self.groups):
            raise InputError(
                f"No group has {least} of these stars with the values needed: "
                "select more stars or lower k."
            )
        self.sizes: Integers = sizes[self.groups]
        places = np.full(len(sizes) + 1, NO_GROUP)
        places[self.groups] = np.arange(len(self.groups))
        self.index: Integers = places[given]
        """Each star's place in `groups`, or NO_GROUP."""

    def __len__(self) -> int:
        return len(self.groups)

    def table(self, *parts: Mapping[str, Any]) -> pd.DataFrame:
        """Return the columns group and stars, then those of `parts`. No name may repeat."""
        columns: dict[str, Any] = {"group": self.groups, "stars": self.sizes}
        for part in parts:
            if taken := [name for name in part if name in columns]:
                raise InputError(f"Two columns would be called {taken[0]}: rename one.")
            columns |= part
        return pd.DataFrame(columns)

    def medians(self, table: Table | None) -> dict[str, Floats]:
        """Return each column's median by group; NaN where under `least` members have a value."""
        inside = self.index != NO_GROUP
        return {
            name: self._sorted.medians(column_like(values, self.index), inside, self.least)
            for name, values in named_columns(table).items()
        }

    def means(self, table: Table | None) -> dict[str, Floats]:
        """Return each column's mean by group; NaN where under `least` members have a value."""
        means = {}
        for name, values in named_columns(table).items():
            found = moments(self.index, column_like(values, self.index), len(self))
            means[name] = np.where(found.stars >= self.least, found.mean, np.nan)
        return means

    @cached_property
    def _sorted(self) -> Groups:
        return Groups(self.index)


def _equal_columns(first: ArrayLike, second: ArrayLike) -> bool:
    return np.array_equal(float_column(first), float_column(second), equal_nan=True)


def _rows_by_x(members: GroupMembers) -> Integers:
    rows = np.flatnonzero(members.index != NO_GROUP)
    return rows[np.argsort(members.columns[0][rows], kind="stable")]


def _trace_paths(
    members: GroupMembers, by_x: Integers, carried: Table | None, per_point: int, smooth: float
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
    x_moments = moments(runs, x, len(members))
    products = np.bincount(runs, (x - x_moments.mean[runs]) * y)
    extended = x_moments.variance > (1e-9 * x_moments.mean) ** 2
    slope = products / np.where(extended, x_moments.variance * (lengths - 1), np.nan)
    groups = members.table({"points": lengths, "slope": slope}, members.medians(carried))
    return Paths(pd.DataFrame({"group": members.groups[runs], "x": x, "y": y}), groups)
