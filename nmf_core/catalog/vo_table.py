"""VOTables. Their text cells stay text: astropy would clip long ids and read some blanks as 0."""

import base64
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from nmf_core.catalog import cells
from nmf_core.catalog.table import NO_LIMIT, Batch, Field, SizeLimit, Table, unpacked
from nmf_core.errors import InputError

BATCH_ROWS = 10_000

_ITEM_BYTES = {"bit": 1 / 8, "short": 2, "unicodeChar": 2, "int": 4, "float": 4, "long": 8}
_ITEM_BYTES |= {"double": 8, "floatComplex": 8, "doubleComplex": 16}

_Event = tuple[bool, str, "dict[str, str] | str", tuple[int, int]]
"""Whether a tag opens, its name, its attributes if so and else its text, and its place."""


@dataclass
class _Outline:
    """One TABLE element."""

    number: int
    columns: list[dict[str, str]] = field(default_factory=list)
    """Each FIELD's attributes, and its null."""
    binary: bool = False
    has_rows: bool = False
    promised_rows: str | None = None


class VoTable(Table):
    """The file's first table that has rows. Opening walks the whole file, to check its links."""

    def __init__(self, path: Path, limit: SizeLimit = NO_LIMIT) -> None:
        super().__init__(path, limit)
        with _events(path) as (events, _):
            tables = [table for table in self._outlines(events) if table.has_rows]
        if not tables:
            raise InputError("the VOTable has no table with rows")
        self._outline = tables[0]
        self._note_other_tables(len(tables) - 1)
        self.fields = [
            Field(position, column.get("name") or column.get("ID", ""), column.get("unit", ""))
            for position, column in enumerate(self._outline.columns)
        ]

    def _outlines(self, events: Iterator[_Event]) -> list[_Outline]:
        tables: list[_Outline] = []
        column: dict[str, str] = {}
        rows = cells_in_row = columns = 0
        has_null_flags = False
        for opens, tag, data, _ in events:
            if tag == "TD":
                cells_in_row += opens
                continue
            rows += opens and tag == "TR"
            columns += opens and tag in ("FIELD", "TABLE")
            self.limit.check(rows=rows, columns=max(columns - 1, cells_in_row))
            cells_in_row = 0
            if tag.startswith("BINARY"):
                has_null_flags = tag == "BINARY2"
            if isinstance(data, str):
                if tag == "FIELD":
                    column = {}
                elif tables and (tag == "TR" or (tag == "STREAM" and data.strip())):
                    tables[-1].has_rows = True
                    tables[-1].binary = tag == "STREAM"
                    if tag == "STREAM" and self.limit != NO_LIMIT:
                        self._check_stream(tables[-1], base64.b64decode(data), has_null_flags)
            elif tag == "TABLE":
                tables.append(_Outline(len(tables), promised_rows=data.get("nrows")))
            elif tag == "FIELD" and tables:
                tables[-1].columns.append(column := dict(data))
            elif tag == "VALUES" and "null" in data:
                column["null"] = data["null"]
            elif tag == "STREAM" and "href" in data:
                # astropy would follow the link.
                raise InputError(
                    "the VOTable's rows are in another file, and links are not followed; "
                    "give that file, or save the table with its rows inside"
                )
            elif tag == "INFO" and data.get("name") == "QUERY_STATUS":
                if data.get("value") == "ERROR":
                    raise InputError("the VOTable reports that its query failed")
                if data.get("value") == "OVERFLOW":
                    self._note("the archive cut this result short at its limit on rows")
        return tables

    def _check_stream(self, table: _Outline, stream: bytes, has_null_flags: bool) -> None:
        """Count a binary table's rows and bytes, since astropy decodes all of it at once."""
        layout, declared = [], 0
        for column in table.columns:
            item, shape = (
                _ITEM_BYTES.get(column.get("datatype", ""), 1),
                column.get("arraysize", ""),
            )
            *inner, last = shape.split("x")
            item *= math.prod(map(int, inner))
            size = math.ceil(item * int(re.sub(r"\D", "", last) or 1))
            layout.append((item, None if last.endswith("*") else size))
            declared += size
        rows = position = 0
        while position < len(stream):
            start, rows = position, rows + 1
            position += has_null_flags * math.ceil(len(layout) / 8)
            for item, fixed in layout:
                if fixed is None:  # the cell starts with its length
                    position += 4 + math.ceil(
                        item * int.from_bytes(stream[position : position + 4])
                    )
                else:
                    position += fixed
            position = max(position, start + 1)
            self.limit.check(rows=rows, unpacked_bytes=rows * declared)
        promised = int(table.promised_rows or 0)
        self.limit.check(rows=promised, unpacked_bytes=promised * declared)

    def _read(self, fields: Sequence[Field]) -> Iterator[Batch]:
        count, promised = 0, self._outline.promised_rows
        for batch in self._binary(fields) if self._outline.binary else self._text(fields):
            count += len(batch.columns[0])
            yield batch
        if promised and promised.isdecimal() and int(promised) != count:
            raise InputError(f"truncated or edited: it has {count:,} rows, not {int(promised):,}")

    def _text(self, fields: Sequence[Field]) -> Iterator[Batch]:
        size, rows = self.path.stat().st_size, []
        with _events(self.path) as (events, file):
            for row in self._rows(events):
                rows.append([row[f.position] for f in fields])
                if len(rows) == BATCH_ROWS:
                    yield Batch(self._columns(rows, fields), file.tell() / size)
                    rows = []
        if rows:
            yield Batch(self._columns(rows, fields), 1)

    def _rows(self, events: Iterator[_Event]) -> Iterator[list[str]]:
        tables_ended, row = 0, []
        for _, tag, data, (line, _) in events:
            if not isinstance(data, str):
                continue
            if tag == "TABLE":
                tables_ended += 1
            elif tables_ended > self._outline.number:
                return
            elif tag == "TD":
                row.append(data)
            elif tag == "TR":
                if len(row) != len(self.fields):
                    raise InputError(
                        f"the VOTable has {len(self.fields)} columns, but the row at line {line} "
                        f"has {len(row)}"
                    )
                yield row
                row = []

    def _columns(self, rows: list[list[str]], fields: Sequence[Field]) -> list[pa.Array]:
        return [
            cells.without_null(pa.array(text), self._outline.columns[f.position].get("null"))
            for f, text in zip(fields, zip(*rows, strict=True), strict=True)
        ]

    def _binary(self, fields: Sequence[Field]) -> Iterator[Batch]:
        from astropy.io import votable  # astropy is slow to import

        with _parsing(), unpacked(self.path) as (content, _):
            document = votable.parse(
                content.read, table_number=self._outline.number, verify="ignore"
            )
        rows = document.get_table_by_index(self._outline.number).array
        if not len(rows):
            raise InputError("truncated: its binary stream ends within the first row")
        columns = []
        for f in fields:
            values = rows[rows.dtype.names[f.position]]
            values = values.squeeze(axis=1) if values.shape[1:] == (1,) else values
            if values.ndim > 1 or isinstance(values.data[0], np.ndarray):
                raise InputError(f"column {f.name} holds arrays, not one value for each star")
            columns.append(pa.array(values.data.copy(), mask=np.ma.getmaskarray(values).copy()))
        yield Batch(columns, 1)


@contextmanager
def _events(path: Path) -> Iterator[tuple[Iterator[_Event], IO[bytes]]]:
    from astropy.utils.xml.iterparser import get_xml_iterator  # astropy is slow to import

    with _parsing(), unpacked(path) as (content, file), get_xml_iterator(content.read) as events:
        yield events, file


@contextmanager
def _parsing() -> Iterator[None]:
    from astropy.io.votable.exceptions import VOWarning  # astropy is slow to import

    try:
        yield
    except InputError:
        raise
    except (ValueError, VOWarning) as error:
        detail = " ".join(str(error).split())
        raise InputError(f"the VOTable is truncated or damaged ({detail})") from error
