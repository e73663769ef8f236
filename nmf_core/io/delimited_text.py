"""Reading CSV, ECSV and other delimited text. Cells stay text, so that ids keep every digit."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nmf_core.errors import ColumnError, InputError
from nmf_core.io.table_reader import (
    MISSING_WORDS,
    NO_LIMIT,
    FileColumn,
    RowBatch,
    SizeLimit,
    TableReader,
    first_match,
    open_text,
    parse_astropy_header,
)

_SPACES = " "
"""As a delimiter, any run of white space."""
_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 200

# Rules under a header and rows of empty cells count as blank.
_BLANK = re.compile(rf'[-=+\s"{_DELIMITERS}]*$')
# A spreadsheet's #N/A or #REF! in the first column is a cell, not a comment.
COMMENT = re.compile(r'[\s"]*#(?!N/A|[A-Z/0]+[!?])')
_POINT_NUMBER = r"^\s*[-+−]?\d*\.\d+([eE][+-]?\d+)?\s*$"
_COMMA_NUMBER = r"^\s*[-+−]?\d*,\d+([eE][+-]?\d+)?\s*$"
_PLUS_MINUS = r"\s*(?:±|\+/-|\$?\\pm\$?)\s*"
_NUMBER = re.compile(rf"'?[-+−]?[.,]?\d[\d.,]*([eEdD][+-]?\d+)?(?P<error>{_PLUS_MINUS}[\d.,]+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_CELL_AMONG_SPACES = re.compile(r'"(?:[^"]|"")*"(?!\S)|\S+')

_SUMMARY = re.compile(r'(?i)[\s",;|]*((grand )?totals?|sum|mean|median|average)[\s",;:|]')
_WORDS_IN_A_CELL = 3
"""Allowed for when a line is measured before its separator is known."""
_FOOTER_ROWS = 8
"""A mean is often followed by a scatter, whose label could be a star's name."""


@dataclass(frozen=True)
class _CsvHeader:
    """The columns of a delimited file, and how its rows are written."""

    fields: list[FileColumn]
    delimiter: str
    lines: int
    """How many lines precede the rows."""
    decimal_comma: bool = False
    notes: Sequence[str] = ()
    with_errors: Sequence[FileColumn] = ()
    """The columns whose cells are written as 0.3 ± 0.1."""


@dataclass(frozen=True)
class _SampleRow:
    line: int
    commented: bool
    delimiter: str
    cells: list[str]
    numbers: int

    @property
    def names(self) -> set[str]:
        return {cell for cell in self.cells if _is_word(cell)}


def _single_spaced(line: str) -> str:
    """Return a line with one space between its cells, leaving quoted cells as they are."""
    return _SPACES.join(_CELL_AMONG_SPACES.findall(line) if '"' in line else line.split())


def _split_line(line: str, delimiter: str) -> list[str]:
    """Split one line into its trimmed cells."""
    line = _single_spaced(line) if delimiter == _SPACES else line
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _find_header(text: Iterable[str]) -> _CsvHeader:
    """Find the header: the line with the most names above rows of numbers that are as wide."""
    sample, rules = _sample(text)
    if all(COMMENT.match(line) for line in sample.values()):
        raise InputError("the file holds only blank lines and comments")
    readings = {delimiter: _rows(sample, delimiter) for delimiter in _DELIMITERS + _SPACES}
    header = (
        _best_header(readings, _DELIMITERS, commented=False)
        or _best_header(readings, _DELIMITERS, commented=True)
        or _best_header(readings, _SPACES, commented=False)
        or _best_header(readings, _SPACES, commented=True)
        or _widest_first_line(readings)
    )
    notes = []
    if titles := sum(not r.commented and r.line < header.line for r in readings[_SPACES]):
        notes.append(f"line {header.line} was read as the header; title lines above: {titles}")
    below = [row for row in readings[header.delimiter] if row.line > header.line]
    rows = [row for row in below if not row.commented and len(row.cells) == len(header.cells)]
    last, units = header.line, [""] * len(header.cells)
    if below and below[0].commented <= header.commented and _gives_units(below[0], rows):
        last = below[0].line
        units = _units(below[0].cells, ruled=last + 1 in rules)
        notes.append(f"line {last} was read as the columns' units")
    if decimal_comma := _evidence(rows, _COMMA_NUMBER) > _evidence(rows, _POINT_NUMBER):
        notes.append("its commas were read as decimal marks")
    fields = [FileColumn(i, name, units[i]) for i, name in enumerate(header.cells)]
    with_errors = [
        field
        for field in fields
        if f"e_{field.name}" not in header.cells
        and any((n := _NUMBER.fullmatch(row.cells[field.position])) and n["error"] for row in rows)
    ]
    return _CsvHeader(fields, header.delimiter, last, decimal_comma, notes, with_errors)


def _sample(text: Iterable[str]) -> tuple[dict[int, str], set[int]]:
    """The file's first lines by number, and the numbers of the rules among them."""
    sample, rules, rows = {}, set(), 0
    for number, line in enumerate(text, start=1):
        if _BLANK.match(line.lstrip("#")):
            if "-" in line:
                rules.add(number)
        elif len(line) > csv.field_size_limit():
            raise InputError(f"line {number} is too long to be a table's row")
        else:
            sample[number] = line
            rows += not COMMENT.match(line)
        if rows == _SAMPLE_ROWS:
            break
    # Of a long preamble, only the end can be the header.
    return dict(islice(sample.items(), max(0, len(sample) - 2 * _SAMPLE_ROWS), None)), rules


def _rows(sample: dict[int, str], delimiter: str) -> list[_SampleRow]:
    rows = []
    for number, line in sample.items():
        commented = bool(COMMENT.match(line))
        cells = _split_line(line.replace("#", "", 1) if commented else line, delimiter)
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
        rows.append(_SampleRow(number, commented, delimiter, cells, numbers))
    return rows


def _best_header(
    readings: dict[str, list[_SampleRow]], delimiters: str, commented: bool
) -> _SampleRow | None:
    found = [
        (row, support)
        for delimiter in delimiters
        for row, support in _candidates(readings[delimiter])
        if row.commented == commented
    ]
    most = max((support for _, support in found), default=0)

    def merit(candidate: tuple[_SampleRow, int]) -> tuple[int, ...]:
        row, support = candidate
        # A title may have as many cells as a narrow header, but its cells are phrases.
        return len(row.names), sum(" " not in name for name in row.names), support, -row.line

    likely = [(row, support) for row, support in found if 2 * support > most]
    return max(likely, key=merit)[0] if likely else None


def _candidates(rows: list[_SampleRow]) -> Iterator[tuple[_SampleRow, int]]:
    """Each line of names above the data, with the count of numbers that it would head."""
    for index, row in enumerate(rows):
        if not row.commented and row.numbers > max(1, len(row.cells) / 2):
            return
        whole = all(cell.isdecimal() for cell in row.cells if _NUMBER.fullmatch(cell))
        if whole and len(row.names) > max(1, 2 * row.numbers):
            alike = [r for r in rows[index + 1 :] if len(r.cells) == len(row.cells)]
            if support := sum(r.numbers for r in alike if not r.commented):
                yield row, support


def _widest_first_line(readings: dict[str, list[_SampleRow]]) -> _SampleRow:
    """For a table with no rows of numbers to go by, or none as wide as its header."""
    firsts = [next(row for row in readings[d] if not row.commented) for d in _DELIMITERS]
    first = max(firsts, key=lambda row: len(row.cells))
    words = next(row for row in readings[_SPACES] if not row.commented)
    if any(row.numbers > max(1, len(row.names)) for row in (*firsts, words)):
        raise InputError(
            f"line {first.line} holds numbers, and no line above it names as many columns; add a "
            "header, or put the table's ReadMe beside it"
        )
    return first


def _gives_units(row: _SampleRow, rows: list[_SampleRow]) -> bool:
    """Whether it has no numbers, and words above numbers. A first word may name a star."""
    return not row.numbers and any(
        len(later.cells) == len(row.cells)
        and any(
            _is_word(above) and _NUMBER.fullmatch(cell)
            for above, cell in zip(row.cells[1:], later.cells[1:], strict=True)
        )
        for later in rows
    )


def _units(cells: list[str], ruled: bool) -> list[str]:
    # VizieR rules off its units, and means a logarithm by square brackets.
    for brackets in [r"\((.*)\)"] if ruled else [r"\((.*)\)", r"\[(.*)\]"]:
        if all(re.fullmatch(brackets, cell) for cell in cells if _is_word(cell)):
            return [re.sub(f"^{brackets}$", r"\1", cell) for cell in cells]
    return cells


def _is_word(cell: str) -> bool:
    spelt = cell.lower() not in MISSING_WORDS and not _NUMBER.fullmatch(cell)
    return spelt and any(map(str.isalpha, cell))


def _evidence(rows: list[_SampleRow], pattern: str) -> int:
    """The cells in which this mark can only be the decimal one."""
    cells = (cell for row in rows for cell in row.cells)
    return sum(bool(re.match(pattern, c)) and not _MAYBE_THOUSANDS.fullmatch(c) for c in cells)


class CsvReader(TableReader):
    """Reads delimited text, whose header may lie among titles, comments, units and rules."""

    def __init__(self, path: Path, limit: SizeLimit = NO_LIMIT) -> None:
        super().__init__(path, limit)
        self._read_header()

    def _read_header(self) -> None:
        with self._opened() as (text, _):
            self._header = self._find_header(self._header_lines(text))
        header, self.notes = self._header, list(self._header.notes)
        # The errors in a column's own cells count as a further column.
        self._value_of = dict(enumerate(header.with_errors, len(header.fields)))
        errors = [FileColumn(n, f"e_{f.name}", f.unit) for n, f in self._value_of.items()]
        self.fields = [*header.fields, *errors]

    def _opened(self) -> AbstractContextManager[tuple[IO[str], IO[bytes]]]:
        return open_text(self.path)

    def _header_lines(self, text: IO[str]) -> Iterator[str]:
        """Yield the lines, refusing too wide a one before it is split in every possible way."""
        while line := text.readline(self._batch_bytes):
            if self.limit != NO_LIMIT:
                separators = max(map(line.count, _DELIMITERS))
                self.limit.check(columns=separators + 1)
                self.limit.check(columns=len(line.split()) // _WORDS_IN_A_CELL)
            yield line

    def _find_header(self, lines: Iterator[str]) -> _CsvHeader:
        return _find_header(lines)

    def _read(self, fields: Sequence[FileColumn]) -> Iterator[RowBatch]:
        size = self.path.stat().st_size
        with self._opened() as (text, file):
            rows, held = [], 0
            for row in self._rows(islice(text, self._header.lines, None)):
                rows.append(row)
                held += len(row)
                if held >= self._batch_bytes:
                    yield RowBatch(self._columns(rows, fields), file.tell() / size)
                    rows, held = [], 0
        if rows:
            yield RowBatch(self._columns(rows, fields), 1)

    def _rows(self, lines: Iterator[str]) -> Iterator[str]:
        """One line for each row, without its line end."""
        comments, spaced = 0, self._header.delimiter == _SPACES
        last = deque(["\n"], _FOOTER_ROWS)
        for line in lines:
            if COMMENT.match(line):
                comments += 1
            elif not _BLANK.match(line):
                last.append(line)
                if line.count('"') % 2:
                    yield self._rejoined(line, lines)
                else:
                    yield _single_spaced(line) if spaced else line.removesuffix("\n")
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
        if any(
            "\n" in cell and cell.count(delimiter) >= len(self._header.fields) - 1 for cell in row
        ):
            raise unclosed
        joined = io.StringIO()
        writer = csv.writer(joined, delimiter=delimiter, lineterminator="", quoting=csv.QUOTE_ALL)
        writer.writerow(cell.replace("\n", " ") for cell in row)
        return joined.getvalue()

    def _columns(self, rows: list[str], fields: Sequence[FileColumn]) -> list[pa.Array]:
        ragged: list[pyarrow.csv.InvalidRow] = []

        def refuse(row: pyarrow.csv.InvalidRow) -> str:
            ragged.append(row)
            return "skip"

        content = "\n".join([*rows, ""]).encode()
        written = [str(self._value_of.get(field.position, field).position) for field in fields]
        wanted = list(dict.fromkeys(written))
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                column_names=[str(field.position) for field in self._header.fields],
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
                f"the header has {len(self._header.fields)} columns, but the row that starts "
                f"{ragged[0].text[:40]!r} has {ragged[0].actual_columns}; the file may be "
                "truncated, a cell may hold an unquoted separator, or a remark may lack its #"
            )
        if table.num_rows != len(rows):
            raise InputError("a quote is never closed")
        columns = [table[name].combine_chunks() for name in written]
        for place, field in enumerate(fields):
            if field.position in self._value_of:
                columns[place] = pc.replace_substring_regex(
                    columns[place], f"^(?:.*?{_PLUS_MINUS}(.*)|.*)$", r"\1", max_replacements=1
                )
            elif field.position in (value.position for value in self._header.with_errors):
                columns[place] = pc.replace_substring_regex(columns[place], f"{_PLUS_MINUS}.*", "")
        if self._header.decimal_comma:
            return [_with_points(c, field) for c, field in zip(columns, fields, strict=True)]
        return columns


def _with_points(text: pa.Array, field: FileColumn) -> pa.Array:
    if value := first_match(text, _POINT_NUMBER):
        raise ColumnError(
            field.name,
            f"holds {value.strip()!r} among numbers with decimal commas, so "
            "its point may mark thousands; use one decimal mark and none for thousands",
        )
    is_number = pc.match_substring_regex(text, _COMMA_NUMBER)
    return pc.if_else(is_number, pc.replace_substring(text, ",", "."), text)


class EcsvReader(CsvReader):
    """Reads astropy's ECSV: delimited text under a header that declares the columns."""

    def _find_header(self, lines: Iterator[str]) -> _CsvHeader:
        above = []
        for line in lines:
            above.append(line.strip())
            if above[-1] and not above[-1].startswith("#"):
                break
        else:
            raise InputError("truncated: it ends within its ECSV header")
        yaml = [line[1:] for line in above[:-1] if line[1:] and not line.startswith("##")]
        declared = parse_astropy_header(yaml)
        if declared.delimiter not in (_SPACES, ","):
            raise InputError(f"ECSV allows no delimiter {declared.delimiter!r}")
        if _split_line(above[-1], declared.delimiter) != list(declared.units):
            raise InputError(
                f"line {len(above)} does not name the columns that the ECSV header declares; "
                "the file was edited or is truncated"
            )
        fields = [
            FileColumn(i, name, unit) for i, (name, unit) in enumerate(declared.units.items())
        ]
        return _CsvHeader(fields, declared.delimiter, len(above))
