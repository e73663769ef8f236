"""How two subsets differ, column by column, optionally at equal [Fe/H] and [Mg/Fe]."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nmf_core.analysis.inputs import (
    all_finite,
    check_lengths,
    float_column,
    float_view,
    require_positive,
)
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.compiled import kernel
from nmf_core.display import readable
from nmf_core.errors import InputError
from nmf_core.parallel import thread_map

_SPARE_CONTROLS = 3
"""The controls that a cell needs beyond its plane's coefficients, to measure the scatter."""

MATCHING_CELL = {"fe_h": 0.05, "mg_fe": 0.025}
"""The default widths of the cells in which `compare_subsets` matches stars, in dex."""
_MIN_STARS = 3

_MEASURES = (
    "stars_first", "stars_second", "mean_first", "mean_second",
    "difference", "difference_error", "effect", "effect_error",
)  # fmt: skip
_MAX_LEVERAGE = 3.0
"""A cell's plane is not used where it has this many times the variance of a single control."""
_ROUNDING = 1e-6
"""The smallest error, as a share of the spread, since columns are stored in single precision."""


@readable
@dataclass(frozen=True)
class SubsetComparison:
    """How two subsets of stars differ.

    Attributes
    ----------
    table : DataFrame
        A row for each column, the largest effect in size first: `name`, `stars_first`,
        `stars_second`, `mean_first`, `mean_second`, `difference` (first - second),
        `difference_error`, `effect` (the difference over the r.m.s. of the two standard deviations)
        and `effect_error`. Values are NaN where too few stars have the column.
    first, second : int
        The number of stars used from each subset.
    shared : int
        Stars in both subsets. They count in the first only.
    unmatched : int
        Stars of the first subset that were left out because they have too few controls.
    """

    table: pd.DataFrame
    first: int
    second: int
    shared: int
    unmatched: int


def compare_subsets(
    columns: Mapping[str, Floats],
    first: Mask,
    second: Mask,
    *,
    match: Mapping[str, Floats] | None = None,
    cell: Mapping[str, float] | None = None,
) -> SubsetComparison:
    """Compare the means of columns in two subsets, optionally at equal values of other columns.

    Parameters
    ----------
    columns : mapping of str to ndarray, shape (stars,)
        The columns to compare.
    first : ndarray of bool, shape (stars,)
        The first subset.
    second : ndarray of bool, shape (stars,)
        The second subset, which supplies the controls.
    match : mapping of str to ndarray, shape (stars,), optional
        Columns to hold equal, such as "fe_h" and "mg_fe". In each cell of these, a plane is fitted
        to the second subset and evaluated at the stars of the first.
    cell : mapping of str to float, optional
        The cells' width in each matched column. `MATCHING_CELL` holds the defaults.

    Returns
    -------
    SubsetComparison
        The means, their differences and the standard errors.
    """
    if not columns:
        raise InputError("There are no columns to compare.")
    first, second = _mask(first), _mask(second)
    arrays, positions = list(map(float_view, columns.values())), _positions(match or {}, cell or {})
    check_lengths(first, second, *arrays, *positions)
    n_first, shared = int(first.sum()), int((first & second).sum())
    second = second & ~first
    _require_stars(n_first, "The first subset has")
    _require_stars(
        int(second.sum()), f"The second subset has{', outside the first,' * (shared > 0)}"
    )

    cells = _MatchingCells(first, second, positions)
    all_stars = _MatchedColumn(cells.sums(np.zeros(len(first), np.float32))[0], cells.min_controls)
    if all_stars.n_first < _MIN_STARS:
        raise InputError(
            f"The subsets hardly overlap in {' and '.join(match or ())}: only {all_stars.n_first} "
            f"of the first's {n_first:,} stars can be given a control."
        )
    sums = thread_map(cells.sums, arrays)
    rows = [_MatchedColumn(each, cells.min_controls).measures(zero) for each, zero in sums]
    table = pd.DataFrame(rows, columns=list(_MEASURES))
    table.insert(0, "name", list(columns))
    table = table.sort_values("effect", key=abs, ascending=False, kind="stable", ignore_index=True)
    return SubsetComparison(
        table, all_stars.n_first, all_stars.n_second, shared, n_first - all_stars.n_first
    )


class _MatchingCells:
    """The cells that hold a star of the first subset and enough of the second.

    `positions` are in cell widths. Without any, all stars share one cell.
    """

    def __init__(self, first: Mask, second: Mask, positions: Sequence[Floats]) -> None:
        rows = np.flatnonzero((first | second) & (all_finite(*positions) if positions else True))
        places = np.array([each[rows] for each in positions]).reshape(len(positions), len(rows))
        is_control = second[rows]
        self.min_controls = len(places) + 1 + _SPARE_CONTROLS if positions else 2
        cell = self._assign(places, is_control)
        kept = np.flatnonzero(cell >= 0)
        slots = 2 * cell[kept] + is_control[kept]
        # NumPy sorts small integers in linear time.
        small = slots.astype(np.min_scalar_type(slots.max(initial=0)))
        order = kept[np.argsort(small, kind="stable")]
        self._rows = rows[order]
        self._starts = np.append(0, np.cumsum(np.bincount(slots)))
        places = places.take(order, axis=1)
        centres = places.take(self._starts[1::2], axis=1)
        self._offsets = places - np.repeat(centres, np.diff(self._starts[::2]), axis=1)

    def sums(self, values: Floats) -> tuple[Floats, float]:
        """Return the sums of v vᵀ, for v = (1, position..., y, y²), and the origin of y.

        The sums run over the stars with a value, and have shape (cells, 2, terms, terms): the first
        subset's, then the second's.
        """
        return _sum_products(values.take(self._rows), self._offsets, self._starts)

    def _assign(self, places: Floats, is_control: Mask) -> Integers:
        """Return each star's cell, or -1. Cells with too few controls are tried twice as wide."""
        cell = np.full(len(is_control), -1)
        waiting = np.arange(len(cell))
        for width in (1, 2):
            labels = np.zeros(len(waiting), np.intp)
            for place in places:
                steps, distinct = pd.factorize(np.floor(place[waiting] / width))
                labels = pd.factorize(labels * len(distinct) + steps)[0]
            controls = np.bincount(labels, is_control[waiting])
            wanted = np.bincount(labels) > controls
            full = controls >= self.min_controls
            numbers = np.where(full & wanted, cell.max(initial=-1) + np.cumsum(full & wanted), -1)
            cell[waiting] = numbers[labels]
            waiting = waiting[~(full & wanted)[labels]]
        return cell


class _MatchedColumn:
    """One column's y and y² in the first subset, and as the controls' planes predict them there."""

    def __init__(self, sums: Floats, min_controls: int) -> None:
        sums = sums[(sums[:, 0, 0, 0] > 0) & (sums[:, 1, 0, 0] >= min_controls)]
        size = sums.shape[-1] - 2
        # The ridge only matters along a direction in which all controls have the same position.
        inverse = np.linalg.inv(sums[:, 1, :size, :size] + np.diag([0] + [1e-9] * (size - 1)))
        leverage = np.einsum("cab,cab->c", inverse, sums[:, 0, :size, :size])
        near = leverage <= _MAX_LEVERAGE * sums[:, 0, 0, 0]
        self._first, self._second = sums[near, 0], sums[near, 1]
        self._inverse, self._leverage, self._size = inverse[near], leverage[near], size
        self.n_first = int(self._first[:, 0, 0].sum())
        self.n_second = int(self._second[:, 0, 0].sum())

    def measures(self, zero: float) -> tuple[float, ...]:
        """Return one row of the comparison, in the order of `_MEASURES`."""
        counts = self.n_first, self.n_second
        if min(counts) < _MIN_STARS:
            return *counts, *[np.nan] * (len(_MEASURES) - len(counts))
        size = self._size
        planes = self._inverse @ self._second[:, :size, size:]
        mean, square = self._first[:, 0, size:].sum(axis=0) / self.n_first
        control, control_square = (
            np.einsum("ca,cay->y", self._first[:, 0, :size], planes) / self.n_first
        )
        variances = np.maximum([square - mean**2, control_square - control**2], 0)
        spread = np.sqrt(np.mean(variances * counts / np.subtract(counts, 1)))
        difference, y = mean - control, np.array([1.0, 0.0])
        error = max(self._error(planes, y, y), _ROUNDING * spread)
        means = zero + mean, zero + control
        if spread == 0:
            return *counts, *means, difference, error, np.nan, np.nan
        # The delta method: a star moves the effect through its subset's mean and variance.
        effect = difference / spread
        pull = effect / (4 * spread**2)
        effect_error = self._error(
            planes,
            y / spread - pull * np.array([-2 * mean, 1]),
            y / spread + pull * np.array([-2 * control, 1]),
        )
        return *counts, *means, difference, error, effect, max(effect_error, _ROUNDING)

    def _error(self, planes: Floats, of_first: Floats, of_second: Floats) -> float:
        """The standard error of the mean of d = of_first · (y, y²) - of_second · (its prediction).

        The scatter of d would do if the stars were independent. Those of one cell share the
        error of its plane, and that covariance is added.
        """
        size, n = self._size, self.n_first
        plane = planes @ of_second
        weights = np.column_stack([-plane, np.broadcast_to(of_first, (len(plane), 2))])
        products = np.einsum("cab,cb->ca", self._first, weights)
        scatter = (products * weights).sum() - products[:, 0].sum() ** 2 / n

        squares = self._second[:, size:] @ np.append(np.zeros(size), of_second) @ of_second
        squares -= ((self._second[:, :size, size:] @ of_second) * plane).sum(axis=1)
        noise = np.maximum(squares, 0) / (self._second[:, 0, 0] - size)
        totals = self._first[:, 0, :size]
        reuse = np.einsum("ca,cab,cb->c", totals, self._inverse, totals)
        variance = (scatter + noise @ (reuse - self._leverage)) / (n * (n - 1))
        return float(np.sqrt(max(variance, noise @ reuse / n**2)))


@kernel
def _sum_products(values: Any, offsets: Any, starts: Any) -> tuple[Floats, float]:
    # Powers of values far from zero would cancel.
    zero = 0.0
    for value in values:
        if np.isfinite(value):
            zero = float(value)
            break
    n_terms, batch = len(offsets) + 3, 256
    sums = np.zeros((len(starts) // 2, 2, n_terms, n_terms))
    terms = np.empty((n_terms, batch))
    for slot in range(len(starts) - 1):
        total = sums[slot // 2, slot % 2]
        for start in range(starts[slot], starts[slot + 1], batch):
            count = min(batch, starts[slot + 1] - start)
            part = values[start : start + count]
            for i in range(count):
                present = abs(part[i]) < np.inf
                y = part[i] - zero if present else 0.0
                terms[0, i], terms[n_terms - 2, i], terms[n_terms - 1, i] = present, y, y * y
            for axis in range(len(offsets)):
                along = offsets[axis, start : start + count]
                for i in range(count):
                    terms[axis + 1, i] = terms[0, i] * along[i]
            for a in range(n_terms):
                for b in range(a + 1):
                    product = 0.0
                    for i in range(count):
                        product += terms[a, i] * terms[b, i]
                    total[a, b] += product
                    total[b, a] = total[a, b]
    return sums, zero


def _positions(match: Mapping[str, Floats], cell: Mapping[str, float]) -> list[Floats]:
    widths = {**MATCHING_CELL, **cell}
    if unknown := [name for name in match if name not in widths]:
        raise InputError(f"Matching in {unknown[0]} needs the width of its cells.")
    if unused := [name for name in cell if name not in match]:
        raise InputError(f"A cell width is given for {unused[0]}, which is not matched.")
    require_positive(**widths)
    return [float_column(values) / widths[name] for name, values in match.items()]


def _mask(subset: Mask) -> Mask:
    mask = np.asarray(subset)
    if mask.dtype != np.bool_ or mask.ndim != 1:
        raise InputError("A subset is given as true or false for each star.")
    return mask


def _require_stars(count: int, subject: str) -> None:
    if count < _MIN_STARS:
        stars = {0: "no stars", 1: "only 1 star"}.get(count, f"only {count} stars")
        raise InputError(f"{subject} {stars}, and a comparison needs {_MIN_STARS}.")
