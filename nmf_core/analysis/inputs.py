"""Checking the estimators' inputs, and assembling their tables."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nmf_core.arrays import Floats, Mask
from nmf_core.display import readable
from nmf_core.errors import InputError

Table = pd.DataFrame | Mapping[str, ArrayLike] | ArrayLike
"""Named columns. Those of a (stars, M) array are called f1..fM, and a lone array is "value"."""

AGE_LIMITS = (0.0, 14.0)


def element_table(
    column: Callable[[str], Floats], elements: Iterable[str], name: str = "{}_h"
) -> dict[str, Floats]:
    """Collect one kind of column for each element.

    Parameters
    ----------
    column : callable
        Returns a column by its name, as `Store.column` does.
    elements : iterable of str
        The elements' symbols.
    name : str, optional
        The columns' name, with braces for the lower-case symbol, such as "e_{}_h" or "{}_h_model".

    Returns
    -------
    dict of ndarray, shape (stars,)
        The columns, keyed by symbol.
    """
    return {element: column(name.format(element.lower())) for element in elements}


@readable
@dataclass(frozen=True)
class AgeWindow:
    """The ages that lie within limits, and the number of stars that this leaves out.

    Attributes
    ----------
    age : ndarray, shape (stars,)
        Age in Gyr; NaN outside the limits.
    kept : int
        Stars within the limits.
    left_out : int
        Stars whose age lies outside them.
    missing : int
        Stars without an age.
    """

    age: Floats
    kept: int
    left_out: int
    missing: int


def age_window(age: ArrayLike, limits: tuple[float, float] = AGE_LIMITS) -> AgeWindow:
    """Hide the ages that lie outside limits.

    Parameters
    ----------
    age : array_like, shape (stars,)
        Age in Gyr.
    limits : tuple of float, optional
        Ages with low < age <= high are kept, in Gyr.

    Returns
    -------
    AgeWindow
        The remaining ages, and the counts of stars kept and left out.
    """
    values = float_column(age)
    inside = (values > limits[0]) & (values <= limits[1])
    kept, missing = int(np.count_nonzero(inside)), int(np.count_nonzero(np.isnan(values)))
    values[~inside] = np.nan
    return AgeWindow(values, kept, len(values) - kept - missing, missing)


def float_column(values: Any) -> Floats:
    """Return a float64 copy in which every missing, masked or infinite value is NaN."""
    try:
        if isinstance(values, pd.Series):
            values = values.to_numpy(na_value=np.nan)
        elif np.ma.isMaskedArray(values):
            values = np.ma.filled(values.astype(np.float64), np.nan)
        column = np.array(values, np.float64)
    except (TypeError, ValueError):
        raise InputError("A column holds something other than numbers.") from None
    if column.ndim != 1:
        raise InputError(f"A column needs one value for each star, not the shape {column.shape}.")
    column[np.isinf(column)] = np.nan
    return column


def float_view(values: Any) -> Floats:
    """Return a float column uncopied, which saves a gigabyte on three million stars' elements."""
    plain = type(values) is np.ndarray and values.ndim == 1 and values.dtype in ("f4", "f8")
    return values if plain else float_column(values)


def column_like(values: Any, other: Sized) -> Floats:
    """Return the `float_column` of `values`, which must be as long as `other`."""
    column = float_column(values)
    check_lengths(column, other)
    return column


def float_columns(*columns: Any) -> list[Floats]:
    """Return the `float_column` of each column. They must be equally long."""
    converted = [float_column(column) for column in columns]
    check_lengths(*converted)
    return converted


def complete_cases(*columns: Any) -> list[Floats]:
    """Return float copies of the columns, cut to the stars that have a value in all of them."""
    converted = float_columns(*columns)
    present = all_finite(*converted)
    return converted if present.all() else [column[present] for column in converted]


def all_finite(*columns: Floats) -> Mask:
    """Return a mask of the stars that have a value in every column."""
    present = np.isfinite(columns[0])
    for column in columns[1:]:
        present &= np.isfinite(column)
    return present


def named_columns(table: Table | None, prefix: str = "f") -> dict[str, Any]:
    """Return a table's columns by name, without copying them."""
    if table is None:
        return {}
    if isinstance(table, pd.DataFrame | Mapping):
        return {str(name): column for name, column in table.items()}
    if (array := np.asanyarray(table)).ndim == 2:
        return {f"{prefix}{number}": column for number, column in enumerate(array.T, 1)}
    return {"value": table}


def columns_by_element(*tables: Table) -> dict[str, list[Any]]:
    """Return, for each element of the first table, its column in every table."""
    columns = [named_columns(table, "element ") for table in tables]
    if not columns[0]:
        raise InputError("There are no elements to analyse.")
    if lacking := [name for name in columns[0] if any(name not in table for table in columns)]:
        raise InputError(f"Not every table has a column for {', '.join(lacking)}.")
    return {name: [table[name] for table in columns] for name in columns[0]}


def check_lengths(*columns: Sized) -> None:
    """Raise an InputError unless the columns are equally long."""
    if len(lengths := sorted({len(column) for column in columns})) > 1:
        raise InputError(f"The columns differ in length, from {lengths[0]:,} to {lengths[-1]:,}.")


def require_stars(count: int, least: int, purpose: str) -> None:
    """Raise an InputError that names `purpose` if `count` is below `least`."""
    if count == 0:
        raise InputError(f"No star has the values needed for {purpose}.")
    if count < least:
        have = "1 star has" if count == 1 else f"{count:,} stars have"
        raise InputError(f"Only {have} the values for {purpose}, which needs {least:,}.")


def require_positive(**settings: float) -> None:
    """Raise an InputError unless every setting is finite and above 0."""
    for name, value in settings.items():
        if not 0 < value < np.inf:
            raise InputError(f"The setting {name} must be above 0, not {value}.")


def stack_tables(tables: Mapping[Any, pd.DataFrame], key: str = "name") -> pd.DataFrame:
    """Concatenate tables, with a first column `key` that says which one a row came from."""
    if not tables:
        raise InputError("There are no columns to analyse.")
    long = pd.concat(tables.values(), ignore_index=True)
    long.insert(0, key, np.repeat(list(tables), [len(table) for table in tables.values()]))
    return long


def sorted_quantiles(ordered: Floats, levels: Sequence[float]) -> list[float]:
    """Return the quantiles of sorted values. Sorting is several times faster than `np.quantile`."""
    places = np.asarray(levels) * (len(ordered) - 1)
    below, above = ordered[np.floor(places).astype(int)], ordered[np.ceil(places).astype(int)]
    return list(map(float, below + (above - below) * (places % 1)))


def median(values: Floats) -> float:
    """Return the median of finite values."""
    return sorted_quantiles(np.sort(values), [0.5])[0]
