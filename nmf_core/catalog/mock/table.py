"""The plain table that the synthetic catalogue's modules pass around."""

from typing import Any

from numpy.typing import NDArray

Columns = dict[str, NDArray[Any]]
"""Arrays of equal length by name, one entry to a star or to a spectrum."""


def take(columns: Columns, rows: NDArray[Any] | slice) -> Columns:
    return {name: values[rows] for name, values in columns.items()}
