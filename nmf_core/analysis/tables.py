"""Small steps that many estimators' tables share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats
from nmf_core.errors import InputError


def stacked(tables: Mapping[Any, pd.DataFrame], key: str = "name") -> pd.DataFrame:
    """One long table, whose first column says which of `tables` a row came from."""
    if not tables:
        raise InputError("There are no columns to analyse.")
    long = pd.concat(tables.values(), ignore_index=True)
    long.insert(0, key, np.repeat(list(tables), [len(table) for table in tables.values()]))
    return long


def sorted_quantiles(ordered: Floats, levels: Sequence[float]) -> list[float]:
    """`np.quantile` of sorted values. NumPy sorts several times faster than it finds quantiles."""
    places = np.asarray(levels) * (len(ordered) - 1)
    below, above = ordered[np.floor(places).astype(int)], ordered[np.ceil(places).astype(int)]
    return list(map(float, below + (above - below) * (places % 1)))


def median(values: Floats) -> float:
    return sorted_quantiles(np.sort(values), [0.5])[0]
