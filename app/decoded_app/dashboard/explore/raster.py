"""Counts and means on a grid of cells: Datashader's result, without copying the chosen stars."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from decoded_app.view.planes import Window
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.compiled import kernel

_BATCH = 1024
_SPARE_CELLS = 16
"""For the stars that are left out. With one, each addition would wait for the last."""


@dataclass(frozen=True)
class Grid:
    window: Window
    columns: int
    rows: int

    def cells(self, x: Floats, y: Floats) -> tuple[Integers, Integers]:
        """The row and the column of stars that are in the window."""

        def place(values: Floats, limits: tuple[float, float], count: int) -> Integers:
            share = (values.astype(np.float64) - limits[0]) / (limits[1] - limits[0])
            return np.clip(share * count, 0, count - 1).astype(np.intp)

        return place(y, self.window.y, self.rows), place(x, self.window.x, self.columns)


def in_window(window: Window, x: Floats, y: Floats) -> Mask:
    (left, right), (bottom, top) = np.array([window.x, window.y])
    return np.asarray((x >= left) & (x <= right) & (y >= bottom) & (y <= top))


def aggregate(
    grid: Grid, x: Floats, y: Floats, among: Mask, values: Floats | None = None
) -> tuple[Integers, Floats]:
    """Stars per cell, (rows, columns), and the means of `values`, (values, rows, columns).

    `x`, `y` and `values`, (values, stars), are float32. A mean is NaN where no star has a value.
    """
    values = np.empty((0, len(x)), np.float32) if values is None else values
    shape, size = (grid.rows, grid.columns), grid.rows * grid.columns
    counts = np.zeros(size + _SPARE_CELLS, np.int32)
    totals = np.zeros((len(values), len(counts), 2))
    limits = np.array([*grid.window.x, *grid.window.y], np.float64)
    x, y, among, values = map(_read_only, (x, y, among, values))
    _accumulate(x, y, among, values, limits, shape, counts, totals)
    with np.errstate(invalid="ignore"):
        means = (totals[:, :size, 0] / totals[:, :size, 1]).astype(np.float32)
    return counts[:size].reshape(shape), means.reshape(-1, *shape)


def _read_only(array: Any) -> Any:
    """So that one compiled kernel serves all."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@kernel
def _accumulate(
    x: Floats,
    y: Floats,
    among: Mask,
    values: Floats,
    limits: Floats,
    shape: tuple[int, int],
    counts: Integers,
    totals: Floats,
) -> None:
    """Without branches, which a selection of scattered stars would mispredict."""
    (rows, columns), (left, right, bottom, top) = shape, limits
    across, up = columns / (right - left), rows / (top - bottom)
    cells = np.empty(_BATCH, np.uint32)
    for first in range(0, len(x), _BATCH):
        xs, ys, chosen = x[first:][:_BATCH], y[first:][:_BATCH], among[first:][:_BATCH]
        for i in range(len(xs)):
            used = (
                chosen[i] & (xs[i] >= left) & (xs[i] <= right) & (ys[i] >= bottom) & (ys[i] <= top)
            )
            row = np.int32(min((ys[i] - bottom) * up if used else 0.0, rows - 1.0))
            column = np.int32(min((xs[i] - left) * across if used else 0.0, columns - 1.0))
            cells[i] = row * columns + column if used else rows * columns + (i & (_SPARE_CELLS - 1))
        for i in range(len(xs)):
            counts[cells[i]] += 1
        for place in range(len(values)):
            own, total = values[place, first:][:_BATCH], totals[place]
            for i in range(len(own)):
                known = abs(own[i]) < np.inf
                total[cells[i], 0] += own[i] if known else 0.0
                total[cells[i], 1] += known
