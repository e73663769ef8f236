"""Delimited text. Cells stay text here, so that ids keep every digit."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nmf_core.catalog import cells
from nmf_core.catalog.csv_header import (
    BLANK,
    COMMA_NUMBER,
    COMMENT,
    DELIMITERS,
    POINT_NUMBER,
    SPACES,
    CsvHeader,
    find_header,
    single_spaced,
)
from nmf_core.catalog.table import NO_LIMIT, Batch, Field, SizeLimit, Table, decoded
from nmf_core.errors import InputError

_SUMMARY = re.compile(r'(?i)[\s",;|]*((grand )?totals?|sum|mean|median|average)[\s",;:|]')
_WORDS_IN_A_CELL = 3
"""Allowed for when a line is measured before its separator is known."""
_FOOTER_ROWS = 8
"""A mean is often followed by a scatter, whose label could be a star's name."""


class CsvTable(Table):
    def __init__(self, path: Path, limit: SizeLimit = NO_LIMIT) -> None:
        super().__init__(path, limit)
        with decoded(path) as (text, _):
            self._header = self._find_header(self._header_lines(text))
        self.fields = self._header.fields
        self.notes += self._header.notes

    def _header_lines(self, text: IO[str]) -> Iterator[str]:
        """Yield the lines, refusing too wide a one before it is split in every possible way."""
        while line := text.readline(self._batch_bytes):
            if self.limit != NO_LIMIT:
                separators = max(map(line.count, DELIMITERS))
                self.limit.check(columns=separators + 1)
                self.limit.check(columns=len(line.split()) // _WORDS_IN_A_CELL)
            yield line

    def _find_header(self, lines: Iterator[str]) -> CsvHeader:
        return find_header(lines)

    def _read(self, fields: Sequence[Field]) -> Iterator[Batch]:
        size = self.path.stat().st_size
        with decoded(self.path) as (text, file):
            rows, held = [], 0
            for row in self._rows(islice(text, self._header.lines, None)):
                rows.append(row)
                held += len(row)
                if held >= self._batch_bytes:
                    yield Batch(self._columns(rows, fields), file.tell() / size)
                    rows, held = [], 0
        if rows:
            yield Batch(self._columns(rows, fields), 1)

    def _rows(self, lines: Iterator[str]) -> Iterator[str]:
        """One line for each row, without its line end."""
        comments, spaced = 0, self._header.delimiter == SPACES
        last = deque(["\n"], _FOOTER_ROWS)
        for line in lines:
            if COMMENT.match(line):
                comments += 1
            elif not BLANK.match(line):
                last.append(line)
                if line.count('"') % 2:
                    yield self._rejoined(line, lines)
                else:
                    yield single_spaced(line) if spaced else line.removesuffix("\n")
        if summary := next(filter(None, map(_SUMMARY.match, last)), None):
            raise InputError(
                f"a row at its end, {summary[1]!r}, is not a star; remove it and any like it"
            )
        self._note_unended(last[-1])
        if comments:
            self._note(f"lines below the header skipped as # comments: {comments:,}")

    def _rejoined(self, line: str, lines: Iterator[str]) -> str:
        """The row that starts at `line`, whose quoted cell may go on in the next lines."""
        delimiter = self._header.delimiter
        unclosed = InputError(f"a quote is never closed in the row that starts {line[:40]!r}")
        reader = csv.reader(
            chain([line], lines), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        try:
            row = next(reader)
        except csv.Error as error:
            raise unclosed from error
        # Two stray quotes would make one cell of all the rows between them.
        if any("\n" in cell and cell.count(delimiter) >= len(self.fields) - 1 for cell in row):
            raise unclosed
        joined = io.StringIO()
        writer = csv.writer(joined, delimiter=delimiter, lineterminator="", quoting=csv.QUOTE_ALL)
        writer.writerow(cell.replace("\n", " ") for cell in row)
        return joined.getvalue()

    def _columns(self, rows: list[str], fields: Sequence[Field]) -> list[pa.Array]:
        ragged: list[pyarrow.csv.InvalidRow] = []

        def refuse(row: pyarrow.csv.InvalidRow) -> str:
            ragged.append(row)
            return "skip"

        content = "\n".join([*rows, ""]).encode()
        wanted = [str(field.position) for field in fields]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                column_names=[str(field.position) for field in self.fields],
                block_size=len(content) + 1,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(delimiter=self._header.delimiter, invalid_row_handler=refuse),
            pyarrow.csv.ConvertOptions(
                include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())
            ),
        )
        if ragged:
            raise InputError(
                f"the header has {len(self.fields)} columns, but the row that starts "
                f"{ragged[0].text[:40]!r} has {ragged[0].actual_columns}; the file may be "
                "truncated, a cell may hold an unquoted separator, or a remark may lack its #"
            )
        if table.num_rows != len(rows):
            raise InputError("a quote is never closed")
        columns = [column.combine_chunks() for column in table.columns]
        if self._header.decimal_comma:
            return [_with_points(c, field) for c, field in zip(columns, fields, strict=True)]
        return columns


def _with_points(text: pa.Array, field: Field) -> pa.Array:
    if value := cells.first_match(text, POINT_NUMBER):
        raise InputError(
            f"column {field.name} holds {value.strip()!r} among numbers with decimal commas, so "
            "its point may mark thousands; use one decimal mark and none for thousands"
        )
    is_number = pc.match_substring_regex(text, COMMA_NUMBER)
    return pc.if_else(is_number, pc.replace_substring(text, ",", "."), text)
