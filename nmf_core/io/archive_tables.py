"""Reading what archives and journals serve: VOTables, and fixed-width tables with a description."""

import base64
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from string import digits
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nmf_core.errors import ColumnError, InputError
from nmf_core.io.table_reader import (
    NO_LIMIT,
    START_BYTES,
    FileColumn,
    HeaderTest,
    RowBatch,
    SizeLimit,
    TableReader,
    first_match,
    open_text,
    open_unpacked,
    parse_numbers,
    without_null,
)

_BATCH_ROWS = 10_000

_ITEM_BYTES = {"bit": 1 / 8, "short": 2, "unicodeChar": 2, "int": 4, "float": 4, "long": 8}
_ITEM_BYTES |= {"double": 8, "floatComplex": 8, "doubleComplex": 16}

_Event = tuple[bool, str, "dict[str, str] | str", tuple[int, int]]
"""Whether a tag opens, its name, its attributes if so and else its text, and its place."""

_DESCRIPTION = r"(?im)(^|\r)Byte-by-byte Description"
_HEADER_BYTES = 1 << 20
_RULE = re.compile(r"(-{6,}|={7,})\s*$")
_SEXAGESIMAL = {"RAdeg": ("RAh", "RAm", "RAs"), "DEdeg": ("DEd", "DEm", "DEs", "DE-")}


@dataclass
class _TableOutline:
    """One TABLE element."""

    number: int
    columns: list[dict[str, str]] = field(default_factory=list)
    """Each FIELD's attributes, and its null."""
    binary: bool = False
    has_rows: bool = False
    promised_rows: str | None = None

    @property
    def fields(self) -> list[FileColumn]:
        return [
            FileColumn(position, column.get("name") or column.get("ID", ""), column.get("unit", ""))
            for position, column in enumerate(self.columns)
        ]


class VoTableReader(TableReader):
    """Reads one of a VOTable's tables that have rows. Opening walks the file, to check its links.

    Text cells stay text, because astropy would clip long ids and read some blanks as 0.
    """

    def __init__(self, path: Path, limit: SizeLimit = NO_LIMIT) -> None:
        super().__init__(path, limit)
        with _events(path) as (events, _):
            tables = [table for table in self._outlines(events) if table.has_rows]
        if not tables:
            raise InputError("the VOTable has no table with rows")
        self._tables, self._outline, self.fields = tables, tables[0], tables[0].fields

    def choose_table(self, is_wanted: HeaderTest) -> None:
        """Choose among the tables that were found when the file was opened."""
        before = next((n for n, table in enumerate(self._tables) if is_wanted(table.fields)), 0)
        self._outline, self.fields = self._tables[before], self._tables[before].fields
        self._note_other_tables(before, len(self._tables) - before - 1)

    def _outlines(self, events: Iterator[_Event]) -> list[_TableOutline]:
        tables: list[_TableOutline] = []
        column: dict[str, str] = {}
        rows = cells_in_row = columns = 0
        has_null_flags = False
        for opens, tag, data, _ in events:
            cells_in_row += opens and tag == "TD"
            if tag == "TD" and cells_in_row <= self.limit.columns:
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
                tables.append(_TableOutline(len(tables), promised_rows=data.get("nrows")))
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

    def _check_stream(self, table: _TableOutline, stream: bytes, has_null_flags: bool) -> None:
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

    def _read(self, fields: Sequence[FileColumn]) -> Iterator[RowBatch]:
        count, promised = 0, self._outline.promised_rows
        for batch in self._binary(fields) if self._outline.binary else self._text(fields):
            count += len(batch.columns[0])
            yield batch
        if promised and promised.isdecimal() and int(promised) != count:
            raise InputError(f"truncated or edited: it has {count:,} rows, not {int(promised):,}")

    def _text(self, fields: Sequence[FileColumn]) -> Iterator[RowBatch]:
        size, rows = self.path.stat().st_size, []
        with _events(self.path) as (events, file):
            for row in self._rows(events):
                rows.append([row[f.position] for f in fields])
                if len(rows) == _BATCH_ROWS:
                    yield RowBatch(self._columns(rows, fields), file.tell() / size)
                    rows = []
        if rows:
            yield RowBatch(self._columns(rows, fields), 1)

    def _rows(self, events: Iterator[_Event]) -> Iterator[list[str]]:
        tables_ended, row = 0, []
        for _, tag, data, (line, _) in events:
            if not isinstance(data, str):
                continue
            if tag == "TABLE":
                tables_ended += 1
            elif tables_ended > self._outline.number:
                return
            elif tables_ended < self._outline.number:
                continue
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

    def _columns(self, rows: list[list[str]], fields: Sequence[FileColumn]) -> list[pa.Array]:
        return [
            without_null(pa.array(text), self._outline.columns[f.position].get("null"))
            for f, text in zip(fields, zip(*rows, strict=True), strict=True)
        ]

    def _binary(self, fields: Sequence[FileColumn]) -> Iterator[RowBatch]:
        from astropy.io import votable  # astropy is slow to import

        with _parsing(), open_unpacked(self.path) as (content, _):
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
                raise ColumnError(f.name, "holds arrays, not one value for each star")
            columns.append(pa.array(values.data.copy(), mask=np.ma.getmaskarray(values).copy()))
        yield RowBatch(columns, 1)


@contextmanager
def _events(path: Path) -> Iterator[tuple[Iterator[_Event], IO[bytes]]]:
    from astropy.utils.xml.iterparser import get_xml_iterator  # astropy is slow to import

    with (
        _parsing(),
        open_unpacked(path) as (content, file),
        get_xml_iterator(content.read) as events,
    ):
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


def has_byte_description(start: bytes) -> bool:
    """Return whether the start of a file describes its columns byte by byte."""
    return bool(re.search(_DESCRIPTION.encode(), start))


def find_readme(path: Path) -> Path | None:
    """Return the ReadMe beside `path`, if it describes that file's bytes."""
    for readme in (path.with_name("ReadMe"), path.with_name("ReadMe.txt")):
        if readme.is_file() and _section(_lines(readme), path):
            return readme
    return None


class FixedWidthReader(TableReader):
    """Reads a journal's machine-readable table, or a VizieR .dat file with its ReadMe.

    astropy parses the description. The cells stay text, as in delimited files.
    """

    def __init__(self, path: Path, limit: SizeLimit = NO_LIMIT) -> None:
        super().__init__(path, limit)
        with open_unpacked(path) as (content, _):
            readme = None if has_byte_description(content.read(START_BYTES)) else find_readme(path)
        if readme:
            lines = _lines(readme)
            self._columns = _described(_section(lines, path))
            self._skipped, self._promised = 0, _records(lines, path)
            self._note(f"its columns were taken from {readme.name}")
        else:
            lines = _lines_to_last_rule(path)
            self._columns = _described(lines)
            self._skipped, self._promised = len(lines), None
        self.fields = [
            FileColumn(i, c.name, _unit(c)) for i, c in enumerate(self._columns.values())
        ]
        for name, parts in _SEXAGESIMAL.items():
            if name not in self._columns and set(parts) <= set(self._columns):
                self.fields.append(FileColumn(len(self.fields), name, "deg"))

    def _read(self, fields: Sequence[FileColumn]) -> Iterator[RowBatch]:
        size, count = self.path.stat().st_size, 0
        with open_text(self.path) as (text, file):
            for _ in range(self._skipped):
                text.readline()
            while lines := text.readlines(self._batch_bytes):
                if filled := [line for line in lines if line.strip()]:
                    count += len(filled)
                    self._note_unended(filled[-1])
                    rows = pc.utf8_rtrim_whitespace(pa.array(filled))
                    self._check_alignment(rows, filled[-1])
                    yield RowBatch([self._cells(rows, f.name) for f in fields], file.tell() / size)
        if self._promised not in (None, count):
            raise InputError(
                f"truncated or edited: it has {count:,} rows; its ReadMe says {self._promised:,}"
            )

    def _check_alignment(self, rows: pa.Array, last: str) -> None:
        """A shifted or shortened row would otherwise give parts of numbers."""
        columns = self._columns.values()
        if not last.endswith("\n") and any(c.start < len(last) < c.end for c in columns):
            raise InputError("truncated: its last row ends within a column")
        if row := first_match(rows, "\t"):
            raise InputError(f"the row that starts {row[:40]!r} has tabs in place of spaces")
        used = {position for column in columns for position in range(column.start, column.end)}
        for column in (column for column in columns if column.raw_type[0] != "A"):
            # Between whole numbers, a dash or a point may only be punctuation, as in a date.
            spilt = pa.array(list(digits if column.raw_type[0] == "I" else digits + "-."))
            for gap in {max(0, column.start - 1), column.end} - used:
                beside = pc.utf8_slice_codeunits(rows, gap, gap + 1)
                if len(shifted := rows.filter(pc.is_in(beside, spilt))):
                    raise InputError(
                        f"the row that starts {shifted[0].as_py()[:40]!r} runs past the bytes "
                        f"described for {column.name}; correct its spacing or the description"
                    )

    def _cells(self, rows: pa.Array, name: str) -> pa.Array:
        if name not in self._columns:
            return self._degrees(rows, name)
        column = self._columns[name]
        text = pc.utf8_slice_codeunits(rows, column.start, column.end)
        return without_null(text, getattr(column, "null", None))

    def _degrees(self, rows: pa.Array, name: str) -> pa.Array:
        whole, minutes, seconds = (
            parse_numbers(self._cells(rows, part), part) for part in _SEXAGESIMAL[name][:3]
        )
        angle = whole + minutes / 60 + seconds / 3600
        if name == "RAdeg":
            return pa.array(15 * angle)
        south = pc.is_in(self._cells(rows, "DE-"), pa.array(["-", "−"]))
        return pa.array(np.where(south, -angle, angle))


def _lines(path: Path) -> list[str]:
    with open_text(path) as (text, _):
        return text.read().splitlines()


def _lines_to_last_rule(path: Path) -> list[str]:
    """The rows follow the rule that closes the description, or its notes."""
    with open_text(path) as (text, _):
        start = text.readlines(_HEADER_BYTES)
    rules = [number for number, line in enumerate(start, start=1) if _RULE.match(line)]
    lines = [line.rstrip() for line in start[: max(rules, default=0)]]
    descriptions = [n for n, line in enumerate(lines) if re.match(_DESCRIPTION, line)]
    if len(descriptions) > 1 or any(line.startswith("(End)") for line in start):
        raise InputError("this is a ReadMe, or several tables in one; give one table's file")
    if not descriptions or sum(rule > descriptions[0] for rule in rules) < 3:
        raise InputError("truncated: it ends within the description of its columns")
    return lines


def _section(readme: list[str], path: Path) -> list[str]:
    """The ReadMe from where it starts to describe this file; empty if it does not."""
    name = path.name.removesuffix(".gz")
    for number, line in enumerate(readme):
        patterns = re.split(r"[,\s]+", line.partition(":")[2])
        if re.match(_DESCRIPTION, line) and any(fnmatch(name, pattern) for pattern in patterns):
            return readme[number:]
    return []


def _records(readme: list[str], path: Path) -> int | None:
    entry = re.compile(rf"{re.escape(path.name.removesuffix('.gz'))}\s+\d+\s+(\d+)\s")
    return next((int(match[1]) for line in readme if (match := entry.match(line))), None)


def _described(lines: list[str]) -> dict[str, Any]:
    from astropy.io.ascii import Cds  # astropy is slow to import

    reader = Cds()
    try:
        with warnings.catch_warnings(action="ignore"):  # about units, which are judged if used
            reader.header.get_cols([line for line in lines if line.strip()])
    except (ValueError, IndexError) as error:
        raise InputError(f"its byte-by-byte description cannot be read ({error})") from error
    columns: dict[str, Any] = {}
    for column in reader.header.cols:
        # The label --- marks filler, and may repeat.
        if columns.setdefault(column.name, column) is not column and column.name != "---":
            raise InputError(f"2 columns are named {column.name}; keep one of them")
    return columns


def _unit(column: Any) -> str:
    return "" if column.unit is None else str(column.unit.to_string("cds"))
