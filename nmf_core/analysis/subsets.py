"""How two subsets differ, column by column, optionally at equal [Fe/H] and [Mg/Fe]."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nmf_core.analysis.inputs import all_finite, check_lengths, float_column, require_positive
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.compiled import kernel
from nmf_core.errors import InputError
from nmf_core.parallel import thread_map

SPARE_CONTROLS = 3
"""Beyond one for each coefficient of a cell's plane, so that the scatter about it is known."""


class Cells:
    """The cells that hold a star of the first subset and enough of the second.

    `positions` are in cell widths. Without any, all stars share one cell.
    """

    def __init__(self, first: Mask, second: Mask, positions: Sequence[Floats]) -> None:
        rows = np.flatnonzero((first | second) & (all_finite(*positions) if positions else True))
        places = np.array([each[rows] for each in positions]).reshape(len(positions), len(rows))
        is_control = second[rows]
        self.least_controls = len(places) + 1 + SPARE_CONTROLS if positions else 2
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
        """Sums of v vᵀ over the stars with a value, for v = (1, position..., y, y²), and y's zero.

        The sums are (cells, 2, terms, terms): the first subset's, then the second's.
        """
        return _sum_products(values.take(self._rows), self._offsets, self._starts)

    def _assign(self, places: Floats, is_control: Mask) -> Integers:
        """Stars in cells with too few controls try again, in cells twice as wide. -1 for none."""
        cell = np.full(len(is_control), -1)
        waiting = np.arange(len(cell))
        for width in (1, 2):
            labels = np.zeros(len(waiting), np.intp)
            for place in places:
                steps, distinct = pd.factorize(np.floor(place[waiting] / width))
                labels = pd.factorize(labels * len(distinct) + steps)[0]
            controls = np.bincount(labels, is_control[waiting])
            wanted = np.bincount(labels) > controls
            full = controls >= self.least_controls
            numbers = np.where(full & wanted, cell.max(initial=-1) + np.cumsum(full & wanted), -1)
            cell[waiting] = numbers[labels]
            waiting = waiting[~(full & wanted)[labels]]
        return cell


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


MATCHING_CELL = {"fe_h": 0.05, "mg_fe": 0.025}
"""The default widths, in dex."""
LEAST_STARS = 3

_MEASURES = (
    "stars_first", "stars_second", "mean_first", "mean_second",
    "difference", "difference_error", "effect", "effect_error",
)  # fmt: skip
_MOST_LEVERAGE = 3.0
"""A cell's plane is not used where it has this many times the variance of a single control."""
_ROUNDING = 1e-6
"""Of the spread. Columns are stored in single precision, so no smaller difference is real."""


@dataclass(frozen=True)
class SubsetComparison:
    table: pd.DataFrame
    """A row for each column, largest |effect| first; NaN where too few stars have a value.

    `difference` is first - second, and `effect` is that over the r.m.s. of the two spreads.
    """
    first: int
    second: int
    """The stars used. A column that some of them lack has its own counts in the table."""
    shared: int
    """Stars in both subsets. They count in the first only."""
    unmatched: int
    """Stars of the first that are left out for want of controls."""


def compare_subsets(
    columns: Mapping[str, Floats],
    first: Mask,
    second: Mask,
    *,
    match: Mapping[str, Floats] | None = None,
    cell: Mapping[str, float] | None = None,
) -> SubsetComparison:
    """The means of each column in two subsets, and their difference with its standard error.

    With `match`, the second mean is that of a control with the first's values of those columns: in
    each cell a plane is fitted to the second subset and read at the stars of the first. `cell`
    gives the cells' widths by column.
    """
    if not columns:
        raise InputError("There are no columns to compare.")
    first, second = _mask(first), _mask(second)
    arrays, positions = list(map(_numbers, columns.values())), _positions(match or {}, cell or {})
    check_lengths(first, second, *arrays, *positions)
    n_first, shared = int(first.sum()), int((first & second).sum())
    second = second & ~first
    _require_stars(n_first, "The first subset has")
    _require_stars(
        int(second.sum()), f"The second subset has{', outside the first,' * (shared > 0)}"
    )

    cells = Cells(first, second, positions)
    everyone = _Matched(cells.sums(np.zeros(len(first), np.float32))[0], cells.least_controls)
    if everyone.n_first < LEAST_STARS:
        raise InputError(
            f"The subsets hardly overlap in {' and '.join(match or ())}: only {everyone.n_first} "
            f"of the first's {n_first:,} stars can be given a control."
        )
    sums = thread_map(cells.sums, arrays)
    rows = [_Matched(each, cells.least_controls).measures(zero) for each, zero in sums]
    table = pd.DataFrame(rows, columns=list(_MEASURES))
    table.insert(0, "name", list(columns))
    table = table.sort_values("effect", key=abs, ascending=False, kind="stable", ignore_index=True)
    return SubsetComparison(
        table, everyone.n_first, everyone.n_second, shared, n_first - everyone.n_first
    )


class _Matched:
    """One column's y and y² in the first subset, and as the controls' planes predict them there."""

    def __init__(self, sums: Floats, least_controls: int) -> None:
        sums = sums[(sums[:, 0, 0, 0] > 0) & (sums[:, 1, 0, 0] >= least_controls)]
        size = sums.shape[-1] - 2
        # The ridge only matters along a direction in which all controls have the same position.
        inverse = np.linalg.inv(sums[:, 1, :size, :size] + np.diag([0] + [1e-9] * (size - 1)))
        leverage = np.einsum("cab,cab->c", inverse, sums[:, 0, :size, :size])
        near = leverage <= _MOST_LEVERAGE * sums[:, 0, 0, 0]
        self._first, self._second = sums[near, 0], sums[near, 1]
        self._inverse, self._leverage, self._size = inverse[near], leverage[near], size
        self.n_first = int(self._first[:, 0, 0].sum())
        self.n_second = int(self._second[:, 0, 0].sum())

    def measures(self, zero: float) -> tuple[float, ...]:
        """In the order of `_MEASURES`."""
        counts = self.n_first, self.n_second
        if min(counts) < LEAST_STARS:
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


def _positions(match: Mapping[str, Floats], cell: Mapping[str, float]) -> list[Floats]:
    widths = {**MATCHING_CELL, **cell}
    if unknown := [name for name in match if name not in widths]:
        raise InputError(f"Matching in {unknown[0]} needs the width of its cells.")
    if unused := [name for name in cell if name not in match]:
        raise InputError(f"A cell width is given for {unused[0]}, which is not matched.")
    require_positive(**widths)
    return [float_column(values) / widths[name] for name, values in match.items()]


def _numbers(values: Floats) -> Floats:
    """Stored columns are not copied."""
    plain = type(values) is np.ndarray and values.ndim == 1 and values.dtype in ("f4", "f8")
    return values if plain else float_column(values)


def _mask(subset: Mask) -> Mask:
    mask = np.asarray(subset)
    if mask.dtype != np.bool_ or mask.ndim != 1:
        raise InputError("A subset is given as true or false for each star.")
    return mask


def _require_stars(count: int, subject: str) -> None:
    if count < LEAST_STARS:
        stars = {0: "no stars", 1: "only 1 star"}.get(count, f"only {count} stars")
        raise InputError(f"{subject} {stars}, and a comparison needs {LEAST_STARS}.")
