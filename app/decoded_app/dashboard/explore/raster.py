"""Counts and means on a grid of cells, by Datashader."""

from collections.abc import Sequence
from dataclasses import dataclass

import datashader as ds
import numpy as np
import pandas as pd

from decoded_app.view.planes import Window
from nmf_core.arrays import Floats, Integers, Mask

# Datashader compiles anew for each set of column names, so only these three are ever used.
_BATCHES = {
    size: ds.summary(
        stars=ds.count(),
        **({"known": ds.count("v0")} if size else {}),
        **{f"v{place}": ds.sum(f"v{place}") for place in range(size)},
    )
    for size in (0, 1, 4)
}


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
    grid: Grid, x: Floats, y: Floats, values: Sequence[Floats]
) -> tuple[Integers, Floats]:
    """Stars per cell, (rows, columns), and the mean of each of `values`, (values, rows, columns).

    All arrays are float32. Several `values` must be missing for the same stars, as fractions are.
    """
    canvas = ds.Canvas(grid.columns, grid.rows, grid.window.x, grid.window.y)
    size = len(values) if len(values) < 2 else 4
    means = np.empty((len(values), grid.rows, grid.columns), np.float32)
    for first in range(0, max(len(values), 1), 4):
        batch = values[first : first + size]
        named = {f"v{place}": batch[place % len(batch)] for place in range(size)}
        stars = pd.DataFrame({"x": x, "y": y, **named}, copy=False)
        cells = canvas.points(stars, "x", "y", _BATCHES[size]).variables
        for place in range(len(batch)):
            means[first + place] = cells[f"v{place}"].data / np.maximum(cells["known"].data, 1)
    return cells["stars"].data, means
