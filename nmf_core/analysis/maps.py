"""Counts, means and medians in the cells of a plane."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nmf_core.analysis.binning import AUTOMATIC, OUTSIDE, Axis, Bins, counts, map_bin_count, moments
from nmf_core.analysis.inputs import (
    Table,
    all_finite,
    check_lengths,
    columns_by_element,
    float_column,
    float_columns,
    named_columns,
    require_stars,
)
from nmf_core.arrays import Floats, Integers
from nmf_core.compiled import kernel
from nmf_core.errors import InputError

MIN_STARS_PER_CELL = 3


@dataclass(frozen=True)
class BinnedMap:
    x: Axis
    y: Axis
    values: Floats
    """(y bins, x bins), lowest y first; NaN where a cell has too few stars."""
    counts: Integers
    """The stars with a value in each cell."""

    @property
    def stars(self) -> int:
        """In the cells that have a value."""
        return int(self.counts[np.isfinite(self.values)].sum())

    def table(self) -> pd.DataFrame:
        """Columns x, y, stars, value, for the cells that have a value."""
        rows, columns = np.nonzero(np.isfinite(self.values))
        centres = {"x": self.x.centres[columns], "y": self.y.centres[rows]}
        return pd.DataFrame(
            {**centres, "stars": self.counts[rows, columns], "value": self.values[rows, columns]}
        )

    def column_normalised(self) -> "BinnedMap":
        """Each cell's share of the stars at its x."""
        totals = self.counts.sum(axis=0)
        return replace(self, values=self.counts / np.where(totals > 0, totals, np.nan))


class Plane:
    """Stars placed in cells once, for any number of maps."""

    def __init__(
        self, x: ArrayLike, y: ArrayLike, x_bins: Bins = AUTOMATIC, y_bins: Bins = AUTOMATIC
    ) -> None:
        across, up = float_columns(x, y)
        placed = all_finite(across, up)
        stars = int(np.count_nonzero(placed))
        require_stars(stars, 1, "a map")
        default_count = map_bin_count(stars)
        rows = slice(None) if stars == len(placed) else placed
        self.x = x_bins.over(across[rows], default_count)
        self.y = y_bins.over(up[rows], default_count)
        self._cells = _cells(self.x.index(across), self.y.index(up), len(self.x))
        self._size = len(self.x) * len(self.y)

    def count(self) -> BinnedMap:
        stars = counts(self._cells, self._size)
        return self._map(stars.astype(np.float64), stars, 1)

    def mean(self, values: Any, least: int = MIN_STARS_PER_CELL) -> BinnedMap:
        found = moments(self._cells, self._column(values), self._size)
        return self._map(found.mean, found.stars, least)

    def median(self, values: Any, least: int = MIN_STARS_PER_CELL) -> BinnedMap:
        cells = pd.Categorical.from_codes(self._cells, pd.RangeIndex(self._size))
        grouped = pd.Series(self._column(values)).groupby(pd.Series(cells), observed=False)
        return self._map(grouped.median().to_numpy(), grouped.count().to_numpy(), least)

    def _column(self, values: Any) -> Floats:
        column = float_column(values)
        check_lengths(column, self._cells)
        return column

    def _map(self, values: Floats, stars: Integers, least: int) -> BinnedMap:
        shape = len(self.y), len(self.x)
        shown = np.where(stars >= least, values, np.nan)
        return BinnedMap(self.x, self.y, shown.reshape(shape), stars.reshape(shape))


def count_map(
    x: ArrayLike, y: ArrayLike, *, x_bins: Bins = AUTOMATIC, y_bins: Bins = AUTOMATIC
) -> BinnedMap:
    return Plane(x, y, x_bins, y_bins).count()


def mean_maps(
    x: ArrayLike,
    y: ArrayLike,
    values: Table,
    *,
    x_bins: Bins = AUTOMATIC,
    y_bins: Bins = AUTOMATIC,
    least: int = MIN_STARS_PER_CELL,
) -> dict[str, BinnedMap]:
    """A map of each column's mean, on one grid. The mean of a true/false column is a fraction."""
    plane = Plane(x, y, x_bins, y_bins)
    maps = {name: plane.mean(column, least) for name, column in named_columns(values).items()}
    require_filled(maps, least)
    return maps


def require_filled(maps: dict[str, BinnedMap], least: int) -> None:
    if not any(found.stars for found in maps.values()):
        raise InputError(f"No cell of the map holds {least} or more stars with a value.")


@kernel
def _cells(columns: Integers, rows: Integers, width: int) -> Integers:
    """Overwrites `rows`."""
    for star, column in enumerate(columns):
        rows[star] = OUTSIDE if OUTSIDE in (column, rows[star]) else rows[star] * width + column
    return rows


@dataclass(frozen=True)
class ResidualMaps:
    residuals: dict[str, BinnedMap]
    """Each element's mean of measured - model."""
    context: dict[str, BinnedMap]
    """Medians of the other columns, on the same grid."""


def residual_maps(
    x: ArrayLike,
    y: ArrayLike,
    residuals: Table,
    context: Table | None = None,
    *,
    x_bins: Bins = AUTOMATIC,
    y_bins: Bins = AUTOMATIC,
    least: int = MIN_STARS_PER_CELL,
) -> ResidualMaps:
    """`residuals` is measured - model by element; `context` holds T_eff, log g and the like."""
    plane = Plane(x, y, x_bins, y_bins)
    means = {
        name: plane.mean(column, least) for name, (column,) in columns_by_element(residuals).items()
    }
    require_filled(means, least)
    medians = {name: plane.median(column, least) for name, column in named_columns(context).items()}
    return ResidualMaps(means, medians)
