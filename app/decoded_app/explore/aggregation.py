"""Summing stars into cells with Datashader, afresh or from the stars that entered or left."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from math import ceil, floor, log2
from threading import Lock

import numpy as np
import pandas as pd

from decoded_app.startup import rare_collections
from decoded_app.state.view_spec import Window
from nmf_core.arrays import Floats, Integers, Mask

_EDGE_TOLERANCE = 2e-7
"""Of the largest edge. A catalogue's 0.7 belongs above that edge, though its float32 is less."""
_MOST_ROUNDING = 4e-6
"""Of a typical value, to make sums exact."""
# A float64 has 53 bits. They hold a cell's count above its total, and so one pass gives both,
# if it has under 2**14 stars with values of up to 2**24 steps.
_PACKED_STARS, _PACKED_STEPS, _ONE_STAR = 16_000, 2.0**24, 2.0**39
_FEW_STARS = 100_000
"""Widening so few weights to float64 costs less than compiling a second kernel."""
_COMPILING = Lock()


@dataclass(frozen=True)
class CellGrid:
    """Equal cells that fill a window."""

    window: Window
    columns: int
    rows: int
    is_aligned: bool = False
    """Whether the edges are multiples of a round size, and so reach beyond the view's limits."""

    @property
    def cell(self) -> tuple[float, float]:
        """The width and the height of a cell."""
        (left, right), (bottom, top) = self.window.x, self.window.y
        return (right - left) / self.columns, (top - bottom) / self.rows

    @property
    def edges(self) -> tuple[Floats, Floats]:
        """The edges of the columns and of the rows."""
        window = self.window
        return np.linspace(*window.x, self.columns + 1), np.linspace(*window.y, self.rows + 1)

    def cells(self, x: Floats, y: Floats) -> tuple[Integers, Integers]:
        """Return the row and the column of each star, for stars that are in the window."""

        def index(values: Floats, limits: tuple[float, float], count: int) -> Integers:
            share = (np.asarray(values, np.float64) - limits[0]) / (limits[1] - limits[0])
            return np.clip(share * count, 0, count - 1).astype(np.intp)

        return index(y, self.window.y, self.rows), index(x, self.window.x, self.columns)


def aligned_cells(limits: tuple[float, float], size: float) -> tuple[tuple[float, float], int]:
    """Return the ends and the number of the cells that cover limits, with edges at k * size."""
    first, last = floor(limits[0] / size), floor(limits[1] / size) + 1
    return (first * size, last * size), last - first


def edge_tolerance(edges: Floats, size: float) -> float:
    """Return how far below a round edge a value may lie and still count as on it."""
    return min(_EDGE_TOLERANCE * float(np.abs(edges).max()), 0.01 * size)


def in_window(window: Window, x: Floats, y: Floats) -> Mask:
    """Mark the stars within a window's limits, compared in double precision as Datashader does."""
    (left, right), (bottom, top) = np.array([window.x, window.y], np.float64)
    return np.asarray((x >= left) & (x <= right) & (y >= bottom) & (y <= top))


@dataclass(frozen=True, eq=False)
class CellSums:
    """The number of stars in each cell, and the sums of some of their values."""

    counts: Integers
    """Shape (rows, columns)."""
    totals: Floats
    """Shape (values, rows, columns)."""
    known: Floats
    """The number of stars in each total, which leaves out those that lack the value."""

    def __add__(self, other: "CellSums") -> "CellSums":
        return CellSums(
            self.counts + other.counts, self.totals + other.totals, self.known + other.known
        )

    @cached_property
    def means(self) -> Floats:
        """Each value's mean in each cell; NaN where no star has it."""
        empty = np.full_like(self.totals, np.nan)
        return np.divide(self.totals, self.known, out=empty, where=self.known > 0)


def exact_step(values: Floats) -> float | None:
    """Return the power of two to round values to, so that their sums are exact in any order.

    Taking a star out of a sum then undoes adding it, to the last bit. The step is None where an
    extreme value would make it so coarse that the means suffered.
    """
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if not len(sizes):
        return 1.0
    typical = np.median(sizes[:: 1 + len(sizes) // 10_000])
    finest = float(sizes.sum(dtype=np.float64)) / 2**52
    for least in (max(float(sizes.max()) / _PACKED_STEPS, finest), finest):
        if (step := 2.0 ** max(ceil(log2(least)), -120)) <= _MOST_ROUNDING * typical:
            return step
    return None


class SignedStars:
    """Stars to add to sums of cells, or to take out of them. One serves any number of views.

    Parameters
    ----------
    now : ndarray of bool
        The stars that the sums are to hold.
    before : ndarray of bool, optional
        The stars that they hold already.
    values : callable, optional
        Gives the float32 arrays to sum, for some rows.
    steps : sequence
        The `exact_step` of each of those arrays.
    """

    def __init__(
        self,
        now: Mask,
        before: Mask | None = None,
        values: Callable[[Integers | slice], Sequence[Floats]] = lambda _: (),
        steps: Sequence[float | None] = (),
    ) -> None:
        changed = now if before is None else now ^ before
        # Taking most of the stars out of the columns costs more than giving the rest no weight.
        few = 2 * np.count_nonzero(changed) < len(changed)
        self._rows = rows = np.flatnonzero(changed) if few else slice(None)
        self._signs = now[rows].astype(np.float32)
        if before is not None:
            self._signs -= before[rows]
        self._weighted = [self._weigh(*pair) for pair in zip(values(rows), steps, strict=True)]
        self._taken: dict[int, tuple[Floats, Floats]] = {}
        self._packed, self._step = None, next(iter(steps), None)
        if self._step:
            first = self._weighted[0][0]
            if max(first.max(initial=0), -first.min(initial=0)) <= _PACKED_STEPS * self._step:
                self._packed = np.multiply(self._signs, _ONE_STAR * self._step, dtype=np.float64)
                self._packed += first

    def sums(self, grid: CellGrid, x: Floats, y: Floats, fullest: int = 0) -> CellSums:
        """Sum the stars into a grid, given float32 coordinates of all stars.

        Where stars are taken out, `fullest` must be the most that any cell can hold.
        """
        x, y = self._take(x), self._take(y)
        counts, *totals = self._count(grid, x, y, min(fullest, len(x)))
        totals += [_sum_weights(grid, x, y, own) for own, _ in self._weighted[len(totals) :]]
        known = [
            counts - _sum_weights(grid, x[lacking], y[lacking], self._signs[lacking])
            for _, lacking in self._weighted
        ]
        shape = (len(totals), *counts.shape)
        return CellSums(
            counts.astype(np.int64), np.reshape(totals, shape), np.reshape(known, shape)
        )

    def _count(self, grid: CellGrid, x: Floats, y: Floats, fullest: int) -> list[Floats]:
        """Return the counts and, if the same pass can give them, the first value's totals."""
        if self._packed is not None and self._step and fullest <= _PACKED_STARS:
            both, star = _sum_weights(grid, x, y, self._packed), _ONE_STAR * self._step
            counts = np.rint(both / star)
            if counts.max() <= _PACKED_STARS:
                return [counts, both - counts * star]
        return [_sum_weights(grid, x, y, self._signs)]

    def _weigh(self, values: Floats, step: float | None) -> tuple[Floats, Integers]:
        """Return the signed values, and the places of the stars that lack one."""
        weighted = values / np.float32(step or 1)
        lacking = np.flatnonzero(~np.isfinite(weighted))
        weighted[lacking] = 0
        if step:
            np.rint(weighted, out=weighted)
            weighted *= step
        weighted *= self._signs
        return weighted, lacking[self._signs[lacking] != 0]

    def _take(self, column: Floats) -> Floats:
        """Return the rows of a column, once for all the views that share it."""
        if id(column) not in self._taken:  # holding the column keeps its id its own
            self._taken[id(column)] = column, np.ascontiguousarray(column[self._rows])
        return self._taken[id(column)][1]


def count_cells(grid: CellGrid, x: Floats, y: Floats, among: Mask) -> Integers:
    """Count some stars in each cell, as an array of shape (rows, columns)."""
    return SignedStars(among).sums(grid, x, y).counts


def warm_up(stars: int) -> None:
    """Import Datashader and compile what so many stars need, which takes seconds the first time."""
    with _COMPILING:
        _compile(np.float64)
        if stars > _FEW_STARS:
            _compile(np.float32)


@cache
def _compile(weight_type: type) -> None:
    grid, column = CellGrid(Window((0, 1), (0, 1)), 2, 2), np.zeros(2, np.float32)
    with rare_collections():
        _aggregate(grid, column, column, column.astype(weight_type))


def _sum_weights(grid: CellGrid, x: Floats, y: Floats, weights: Floats) -> Floats:
    warm_up(len(weights))
    is_few = len(weights) <= _FEW_STARS
    return _aggregate(grid, x, y, np.asarray(weights, np.float64) if is_few else weights)


def _aggregate(grid: CellGrid, x: Floats, y: Floats, weights: Floats) -> Floats:
    """Sum weights in each cell, always by the same names and types: others would compile anew.

    A call for each sum is quicker than one `ds.summary`, whose xarray Dataset takes 3 ms to build.
    """
    import datashader as ds  # slow to import

    if not len(weights):
        return np.zeros((grid.rows, grid.columns))
    limits = np.array([grid.window.x, grid.window.y], np.float64)
    if grid.is_aligned:
        limits -= [[edge_tolerance(*pair)] for pair in zip(limits, grid.cell, strict=True)]
    across, up = limits.tolist()
    canvas = ds.Canvas(grid.columns, grid.rows, tuple(across), tuple(up))
    stars = pd.DataFrame({"x": x, "y": y, "weight": weights}, copy=False)
    cells = canvas.points(stars, "x", "y", ds.sum("weight")).values
    return np.where(np.isnan(cells), 0.0, cells)
