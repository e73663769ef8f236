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
    column_like,
    columns_by_element,
    float_columns,
    named_columns,
    require_stars,
)
from nmf_core.arrays import Floats, Integers
from nmf_core.compiled import kernel
from nmf_core.display import readable
from nmf_core.errors import InputError

MIN_STARS_PER_CELL = 3


@readable
@dataclass(frozen=True)
class BinnedMap:
    """One value for each cell of a rectangular grid.

    Attributes
    ----------
    x, y : Axis
        The horizontal and the vertical bins.
    values : ndarray, shape (y bins, x bins)
        The lowest y comes first. A cell with too few stars is NaN.
    counts : ndarray of int, shape (y bins, x bins)
        The stars with a value in each cell.
    """

    x: Axis
    y: Axis
    values: Floats
    counts: Integers

    @property
    def stars(self) -> int:
        """The number of stars in the cells that have a value."""
        return int(self.counts[np.isfinite(self.values)].sum())

    def table(self) -> pd.DataFrame:
        """Tabulate the cells that have a value.

        Returns
        -------
        DataFrame
            A row for each such cell, with its centre `x` and `y`, `stars` and `value`.
        """
        rows, columns = np.nonzero(np.isfinite(self.values))
        centres = {"x": self.x.centres[columns], "y": self.y.centres[rows]}
        return pd.DataFrame(
            {**centres, "stars": self.counts[rows, columns], "value": self.values[rows, columns]}
        )

    def column_normalised(self) -> "BinnedMap":
        """Divide the counts by the total of their column.

        Returns
        -------
        BinnedMap
            Each cell's share of the stars at its x.
        """
        totals = self.counts.sum(axis=0)
        return replace(self, values=self.counts / np.where(totals > 0, totals, np.nan))


class Plane:
    """Stars that are placed in cells once, for any number of maps.

    Parameters
    ----------
    x : array_like, shape (stars,)
        The horizontal coordinate.
    y : array_like, shape (stars,)
        The vertical coordinate.
    x_bins : Bins, optional
        The horizontal bins. By default they are chosen from the stars.
    y_bins : Bins, optional
        The vertical bins. By default they are chosen from the stars.
    """

    def __init__(
        self, x: ArrayLike, y: ArrayLike, x_bins: Bins = AUTOMATIC, y_bins: Bins = AUTOMATIC
    ) -> None:
        xs, ys = float_columns(x, y)
        placed = all_finite(xs, ys)
        stars = int(np.count_nonzero(placed))
        require_stars(stars, 1, "a map")
        default_count = map_bin_count(stars)
        rows = slice(None) if stars == len(placed) else placed
        self.x = x_bins.over(xs[rows], default_count)
        self.y = y_bins.over(ys[rows], default_count)
        self._cells = _cells(self.x.index(xs), self.y.index(ys), len(self.x))
        self._size = len(self.x) * len(self.y)

    def count(self) -> BinnedMap:
        """Count the stars in each cell.

        Returns
        -------
        BinnedMap
            The counts, with NaN in empty cells.
        """
        stars = counts(self._cells, self._size)
        return self._map(stars.astype(np.float64), stars, 1)

    def mean(self, values: Any, least: int = MIN_STARS_PER_CELL) -> BinnedMap:
        """Average a quantity in each cell.

        Parameters
        ----------
        values : array_like, shape (stars,)
            The quantity to summarise.
        least : int, optional
            The fewest stars that give a cell a value.

        Returns
        -------
        BinnedMap
            The means.
        """
        found = moments(self._cells, column_like(values, self._cells), self._size)
        return self._map(found.mean, found.stars, least)

    def median(self, values: Any, least: int = MIN_STARS_PER_CELL) -> BinnedMap:
        """Find a quantity's median in each cell.

        Parameters
        ----------
        values : array_like, shape (stars,)
            The quantity to summarise.
        least : int, optional
            The fewest stars that give a cell a value.

        Returns
        -------
        BinnedMap
            The medians.
        """
        cells = pd.Categorical.from_codes(self._cells, pd.RangeIndex(self._size))
        grouped = pd.Series(column_like(values, self._cells)).groupby(
            pd.Series(cells), observed=False
        )
        return self._map(grouped.median().to_numpy(), grouped.count().to_numpy(), least)

    def _map(self, values: Floats, stars: Integers, least: int) -> BinnedMap:
        shape = len(self.y), len(self.x)
        shown = np.where(stars >= least, values, np.nan)
        return BinnedMap(self.x, self.y, shown.reshape(shape), stars.reshape(shape))


def count_map(
    x: ArrayLike, y: ArrayLike, *, x_bins: Bins = AUTOMATIC, y_bins: Bins = AUTOMATIC
) -> BinnedMap:
    """Count the stars in the cells of a plane.

    Parameters
    ----------
    x : array_like, shape (stars,)
        The horizontal coordinate.
    y : array_like, shape (stars,)
        The vertical coordinate.
    x_bins : Bins, optional
        The horizontal bins. By default they are chosen from the stars.
    y_bins : Bins, optional
        The vertical bins. By default they are chosen from the stars.

    Returns
    -------
    BinnedMap
        The counts, with NaN in empty cells.
    """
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
    """Average several columns in the cells of one plane.

    Parameters
    ----------
    x : array_like, shape (stars,)
        The horizontal coordinate.
    y : array_like, shape (stars,)
        The vertical coordinate.
    values : table, shape (stars, columns)
        The columns to average. The mean of a true/false column is a fraction.
    x_bins : Bins, optional
        The horizontal bins. By default they are chosen from the stars.
    y_bins : Bins, optional
        The vertical bins. By default they are chosen from the stars.
    least : int, optional
        The fewest stars that give a cell a value.

    Returns
    -------
    dict of BinnedMap
        The means, keyed by column.
    """
    plane = Plane(x, y, x_bins, y_bins)
    maps = {name: plane.mean(column, least) for name, column in named_columns(values).items()}
    _require_filled(maps, least)
    return maps


@readable
@dataclass(frozen=True)
class ResidualMaps:
    """Maps of the fit's residuals and of quantities that might explain them, on one grid.

    Attributes
    ----------
    residuals : dict of BinnedMap
        Each element's mean of measured minus generated [X/H], in dex.
    context : dict of BinnedMap
        The median of each other column.
    """

    residuals: dict[str, BinnedMap]
    context: dict[str, BinnedMap]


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
    """Map each element's mean residual beside the medians of other columns.

    Parameters
    ----------
    x : array_like, shape (stars,)
        The horizontal coordinate.
    y : array_like, shape (stars,)
        The vertical coordinate.
    residuals : table, shape (stars, elements)
        Measured minus generated [X/H] in dex, keyed by element.
    context : table, shape (stars, columns), optional
        Quantities that might explain the residuals, such as effective temperature.
    x_bins : Bins, optional
        The horizontal bins. By default they are chosen from the stars.
    y_bins : Bins, optional
        The vertical bins. By default they are chosen from the stars.
    least : int, optional
        The fewest stars that give a cell a value.

    Returns
    -------
    ResidualMaps
        The maps, keyed by element and by column.
    """
    plane = Plane(x, y, x_bins, y_bins)
    means = {
        name: plane.mean(column, least) for name, (column,) in columns_by_element(residuals).items()
    }
    _require_filled(means, least)
    medians = {name: plane.median(column, least) for name, column in named_columns(context).items()}
    return ResidualMaps(means, medians)


def _require_filled(maps: dict[str, BinnedMap], least: int) -> None:
    if not any(found.stars for found in maps.values()):
        raise InputError(f"No cell of the map holds {least} or more stars with a value.")


@kernel
def _cells(columns: Integers, rows: Integers, width: int) -> Integers:
    """Combine each star's column and row into the number of its cell, overwriting `rows`."""
    for star, column in enumerate(columns):
        rows[star] = OUTSIDE if OUTSIDE in (column, rows[star]) else rows[star] * width + column
    return rows
