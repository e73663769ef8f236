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
    check_lengths,
    float_column,
    float_columns,
    named_columns,
    require_positive,
)
from nmf_core.analysis.maps import BinnedMap, count_map
from nmf_core.analysis.recovery import Noise, dispersion_columns, noise_variance
from nmf_core.arrays import Floats, Integers
from nmf_core.errors import InputError
from nmf_core.grouping import NO_GROUP, Groups
from nmf_core.limits import MAX_GROUPS, MIN_GROUP_SIZE


class Members:
    """Stars that have every one of `columns`, in groups with at least `least` such stars."""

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
        """NaN where fewer than `least` members have a value."""
        inside = self.index != NO_GROUP
        return {
            name: self._sorted.medians(self._column(values), inside, self.least)
            for name, values in named_columns(table).items()
        }

    def means(self, table: Table | None) -> dict[str, Floats]:
        """NaN where fewer than `least` members have a value."""
        means = {}
        for name, values in named_columns(table).items():
            found = moments(self.index, self._column(values), len(self))
            means[name] = np.where(found.stars >= self.least, found.mean, np.nan)
        return means

    @cached_property
    def _sorted(self) -> Groups:
        return Groups(self.index)

    def _column(self, values: Any) -> Floats:
        column = float_column(values)
        check_lengths(column, self.index)
        return column


@dataclass(frozen=True)
class MonoAge:
    share: float
    """Of groups whose age spread is unresolved. Truly mono-age groups give about a half."""
    median_dispersion: float | None
    """Of the other groups, in Gyr."""
    groups: pd.DataFrame
    """`group_dispersions` of the ages."""


def group_medians(
    labels: ArrayLike,
    coordinates: Table,
    carried: Table | None = None,
    *,
    least: int = MIN_GROUP_SIZE,
) -> pd.DataFrame:
    """Columns group, stars, and the median of each column over members with every coordinate.

    A `carried` column, such as a colour, costs no member or group: its median may be NaN.
    """
    columns = named_columns(coordinates)
    members = Members(labels, list(columns.values()), least)
    # A coordinate may be carried as well, but no other column may take its name.
    others = {
        name: column
        for name, column in named_columns(carried).items()
        if name not in columns or not _same(column, columns[name])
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
    """The intrinsic dispersion of `values` in each group, beside its mean age.

    Columns group, stars, age, the mean of each `carried` column, scatter, noise, excess_variance,
    resolved, intrinsic.
    """
    sigma = float_column(errors)
    sigma[sigma < 0] = np.nan
    members = Members(labels, [values, sigma, age_window(age, age_limits).age], max(least, 2))
    column, sigma, ages = members.columns
    variance = moments(members.index, column, len(members)).variance
    explained = noise_variance(members.index, sigma, len(members), noise)
    others = {k: v for k, v in named_columns(carried).items() if k != "age" or not _same(v, age)}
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
    """The share of groups whose ages scatter by no more than their errors."""
    groups = group_dispersions(
        labels, age, e_age, age, noise=noise, least=least, age_limits=age_limits
    )
    resolved = groups["intrinsic"][groups["resolved"]].to_numpy(np.float64)
    median = float(np.median(resolved)) if len(resolved) else None
    return MonoAge(1 - len(resolved) / len(groups), median, groups)


def _same(first: ArrayLike, second: ArrayLike) -> bool:
    return np.array_equal(float_column(first), float_column(second), equal_nan=True)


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
    least: int = MIN_GROUP_SIZE,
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
    least: int = MIN_GROUP_SIZE,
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
