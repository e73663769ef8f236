"""Reading an astropy Table or a DataFrame as if it were a file."""

import hashlib
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from nmf_core.errors import InputError
from nmf_core.io.table_reader import NO_LIMIT, FileColumn, RowBatch, SizeLimit, TableReader

if TYPE_CHECKING:
    from astropy.table import Table

Catalog = Union[str, Path, pd.DataFrame, "Table", "MemoryTable"]
"""What a user may give as a catalogue: a file's path, or a table in memory."""


class MemoryTable:
    """A caller's table, which is read and never changed. Like a path, it has a `name`.

    Parameters
    ----------
    table : astropy Table or DataFrame
        A DataFrame's named index counts as columns, and ``attrs["units"]`` gives its units.
    name : str
        What messages and provenance call it.
    """

    def __init__(self, table: "pd.DataFrame | Table", name: str) -> None:
        self.name = name
        if isinstance(table, pd.DataFrame):
            meta, columns = table.attrs, _frame_columns(table)
        else:
            columns = _astropy_columns(table)
            meta = table.meta
        self.rows = len(table)
        self.synthetic = any(meta.get(key) is True for key in ("SYNTHETC", "synthetic"))
        self.fields = [FileColumn(i, name, unit) for i, (name, unit, _) in enumerate(columns)]
        self._values = [values for _, _, values in columns]

    def cells(self, field: FileColumn) -> pa.Array:
        """Return a copy of one column, with null where it is masked."""
        values = self._values[field.position]
        try:
            return _arrow_array(values)
        except (pa.ArrowException, OverflowError):  # mixed types, which a file would hold as text
            objects = pd.Series(list(values), dtype=object)
            return pa.array(objects.map(_as_text, na_action="ignore"), pa.string())

    def fingerprint(self) -> tuple[int, str]:
        """Return the size in bytes and the SHA-256 of the columns' names, units and values."""
        digest, size = hashlib.sha256(), 0
        for field in self.fields:
            cells = self.cells(field)
            size += cells.nbytes
            digest.update(repr((field.name, field.unit, str(cells.type))).encode())
            digest.update(pa.record_batch([cells], ["cells"]).serialize())
        return size, digest.hexdigest()

    def to_parquet(self) -> bytes:
        """Return the content of a Parquet file that reads as this table does."""
        columns = [self.cells(field) for field in self.fields]
        schema = pa.schema(
            pa.field(field.name, cells.type, metadata={"unit": field.unit})
            for field, cells in zip(self.fields, columns, strict=True)
        )
        table, file = pa.table(columns, schema=schema), pa.BufferOutputStream()
        if self.synthetic and "synthetic" not in schema.names:
            table = table.append_column("synthetic", pa.repeat(True, self.rows))
        pq.write_table(table, file)
        return bytes(file.getvalue())


CatalogSource = Path | MemoryTable
"""A catalogue as the readers take it."""


def catalog_sources(catalog: Catalog, joins: Sequence[Catalog] = ()) -> list[CatalogSource]:
    """Return a catalogue and then the tables to join to it, each as a path or a `MemoryTable`."""
    if not isinstance(joins, Sequence) or isinstance(joins, str):
        raise InputError("joins takes a list of tables or paths; write joins=[...]")
    names = ["table in memory", *(f"joined table {n + 1}" for n in range(len(joins)))]
    return [_source(given, name) for given, name in zip([catalog, *joins], names, strict=True)]


def _source(given: Catalog, name: str) -> CatalogSource:
    if isinstance(given, str | PathLike):
        return Path(given)
    return given if isinstance(given, MemoryTable) else MemoryTable(given, name)


class MemoryReader(TableReader):
    """Reads a `MemoryTable`, in one batch."""

    def __init__(self, table: MemoryTable, limit: SizeLimit = NO_LIMIT) -> None:
        super().__init__(Path(table.name), limit)
        limit.check(rows=table.rows, columns=len(table.fields))
        self._table, self.fields, self.synthetic = table, table.fields, table.synthetic

    def _read(self, fields: Sequence[FileColumn]) -> Iterator[RowBatch]:
        if self._table.rows:
            yield RowBatch([self._table.cells(field) for field in fields], 1)


def _frame_columns(frame: pd.DataFrame) -> list[tuple[str, str, Any]]:
    """Return each column's name, unit and values."""
    units = frame.attrs.get("units")
    units = units if isinstance(units, dict) else {}
    levels = [
        (name, frame.index.get_level_values(level).to_series())
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    return [(str(n), str(units.get(n) or ""), values) for n, values in [*frame.items(), *levels]]


def _astropy_columns(table: "Table") -> list[tuple[str, str, Any]]:
    """Return each column's name, unit and values."""
    from astropy.table import Table, represent_mixins_as_columns  # astropy is slow to import

    if not isinstance(table, Table):
        raise InputError(
            f"a catalogue is a path, an astropy Table or a DataFrame, not a {type(table).__name__}"
        )
    # As in a file, a Quantity becomes numbers with a unit, and a SkyCoord `c` gives c.ra and c.dec.
    plain = represent_mixins_as_columns(table)
    return [(name, str(plain[name].info.unit or ""), plain[name]) for name in plain.colnames]


def _arrow_array(values: Any) -> pa.Array:
    if isinstance(values, pd.Series) and not isinstance(values.dtype, np.dtype):
        cells = pa.chunked_array(pa.array(values.copy())).combine_chunks()
        return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    data = np.asarray(values)
    data = data.astype(data.dtype.newbyteorder("="), order="C")  # FITS is big-endian
    mask = np.zeros(data.shape, np.bool_)
    if not isinstance(values, pd.Series):
        mask |= np.asarray(getattr(values, "mask", False), np.bool_)
    cells = pa.array(data.ravel(), mask=mask.ravel(), from_pandas=data.dtype == object)
    if len(cells) > len(data):
        return pa.FixedSizeListArray.from_arrays(cells, len(cells) // len(data))
    return cells


def _as_text(value: object) -> str | None:
    if value is np.ma.masked:
        return None
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
