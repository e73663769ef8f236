"""The array types that the synthetic catalogue's modules pass around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Mask = NDArray[np.bool_]
Columns = dict[str, NDArray[Any]]
"""Arrays of equal length by name, one entry to a star or to a spectrum."""


def take(columns: Columns, rows: NDArray[Any] | slice) -> Columns:
    return {name: values[rows] for name, values in columns.items()}
