"""Between the rows of a caller's catalogue and the stars that its cuts have left."""

import re
import weakref
from typing import Any

import numpy as np
import pandas as pd

from nmf_core.arrays import Integers, Mask
from nmf_core.columns import abundance_column
from nmf_core.errors import InputError
from nmf_core.io.memory_table import MemoryTable, catalog_sources
from nmf_core.store.memory_store import MemoryStore

_WITNESSES = 3
"""How many columns are watched for a change of the rows. Editing one is no such change."""


class CatalogRows:
    """Where each star of a store in memory lies in the catalogue that it was made from."""

    def __init__(self, catalog: Any, store: MemoryStore) -> None:
        self._positions, self._count = store.positions, store.manifest.rows
        is_frame = isinstance(catalog, pd.DataFrame)
        self._labels: pd.Index[Any] | None = catalog.index if is_frame else None
        (source,) = catalog_sources(catalog)
        self._table = weakref.ref(catalog) if isinstance(source, MemoryTable) else lambda: None
        origins = store.manifest.readings[0].columns
        wanted = (origins.get(abundance_column(x)) for x in store.elements)
        # An [X/H] may be made from two columns, as in "MG_FE + FE_H", or be "A(Mg) - 7.60".
        self._sources = {
            n for origin in wanted if origin for n in re.split(" [+-] ", origin.source)
        }
        self._witnesses = self._columns()

    def __len__(self) -> int:
        return self._count

    def labels(self, stars: Integers) -> "pd.Index[Any]":
        """Return a DataFrame's own index at these stars, or else their row numbers."""
        rows = self._positions[stars]
        return pd.Index(rows) if self._labels is None else self._labels[rows]

    def spread(self, stars: Mask) -> Mask:
        """Turn a mask of the stars into one of the catalogue's rows."""
        self._check_unchanged()
        rows = np.zeros(self._count, np.bool_)
        rows[self._positions[stars]] = True
        return rows

    def gather(self, mask: Any) -> tuple[Mask, int]:
        """Turn a mask of the rows into one of the stars. Also count the rows that are no star."""
        self._check_unchanged()
        rows = as_mask(self._in_order(mask), self._count, "rows of the catalogue")
        stars = rows[self._positions]
        return stars, int(rows.sum() - stars.sum())

    def _in_order(self, mask: Any) -> Any:
        """Put a Series in the order of the DataFrame's index, as pandas would."""
        labels = self._labels
        if labels is None or not isinstance(mask, pd.Series) or mask.index.equals(labels):
            return mask
        if not (mask.index.is_unique and labels.isin(mask.index).all()):
            raise InputError("The mask's index is not that of the table that is explored.")
        return mask.reindex(labels)

    def _columns(self) -> dict[str, Any]:
        """Return the table's columns of abundances as they are now."""
        if (table := self._table()) is None:
            return {}
        now = MemoryTable(table, "")
        fields = [field for field in now.fields if field.name in self._sources][:_WITNESSES]
        return {field.name: now.cells(field).to_pandas() for field in fields}

    def _check_unchanged(self) -> None:
        """Refuse a table that has been sorted in place, whose rows a mask would mix up."""
        if (table := self._table()) is None:
            return
        now = self._columns()
        same = [now[name].equals(then) for name, then in self._witnesses.items() if name in now]
        if len(table) != self._count or (same and not any(same)):
            raise InputError(
                "The table has been sorted, or its rows have been changed, since it was given to "
                "explore, so a mask would mark the wrong rows. Explore it again."
            )


def as_mask(given: Any, length: int, what: str) -> Mask:
    """Return true or false for each of `length` things. A masked or missing value is false."""
    if isinstance(given, pd.Series | pd.api.extensions.ExtensionArray) and given.dtype == "boolean":
        given = given.fillna(False).to_numpy(np.bool_)
    mask = np.asarray(given)
    if mask.dtype != np.bool_ or mask.shape != (length,):
        raise InputError(
            f"A mask is true or false for each of the {length:,} {what}; this has shape "
            f"{mask.shape} and holds {mask.dtype}."
        )
    hidden = False if isinstance(given, pd.Series) else getattr(given, "mask", False)
    return mask & ~np.asarray(hidden, np.bool_)
