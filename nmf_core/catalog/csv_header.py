"""Finding the header of delimited text among titles, comments, units and rules."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from nmf_core.catalog.cells import MISSING
from nmf_core.catalog.table import Field
from nmf_core.errors import InputError

SPACES = " "
"""As a delimiter, any run of white space."""
DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 200

# Rules under a header and rows of empty cells count as blank.
BLANK = re.compile(rf'[-=+\s"{DELIMITERS}]*$')
# A spreadsheet's #N/A or #REF! in the first column is a cell, not a comment.
COMMENT = re.compile(r'[\s"]*#(?!N/A|[A-Z/0]+[!?])')
POINT_NUMBER = r"^\s*[-+−]?\d*\.\d+([eE][+-]?\d+)?\s*$"
COMMA_NUMBER = r"^\s*[-+−]?\d*,\d+([eE][+-]?\d+)?\s*$"
_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,]*([eEdD][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_CELL_AMONG_SPACES = re.compile(r'"(?:[^"]|"")*"(?!\S)|\S+')


@dataclass(frozen=True)
class CsvHeader:
    fields: list[Field]
    delimiter: str
    lines: int
    """How many lines precede the rows."""
    decimal_comma: bool = False
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class _Row:
    line: int
    commented: bool
    delimiter: str
    cells: list[str]
    numbers: int

    @property
    def names(self) -> set[str]:
        return {cell for cell in self.cells if _is_word(cell)}


def single_spaced(line: str) -> str:
    return SPACES.join(_CELL_AMONG_SPACES.findall(line) if '"' in line else line.split())


def split(line: str, delimiter: str) -> list[str]:
    line = single_spaced(line) if delimiter == SPACES else line
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def find_header(text: Iterable[str]) -> CsvHeader:
    """The header is the line with the most names above rows of numbers that are as wide."""
    sample, rules = _sample(text)
    if all(COMMENT.match(line) for line in sample.values()):
        raise InputError("the file holds only blank lines and comments")
    readings = {delimiter: _rows(sample, delimiter) for delimiter in DELIMITERS + SPACES}
    header = (
        _best_header(readings, DELIMITERS, commented=False)
        or _best_header(readings, DELIMITERS, commented=True)
        or _best_header(readings, SPACES, commented=False)
        or _best_header(readings, SPACES, commented=True)
        or _widest_first_line(readings)
    )
    notes = []
    if titles := sum(not r.commented and r.line < header.line for r in readings[SPACES]):
        notes.append(f"line {header.line} was read as the header; title lines above: {titles}")
    below = [row for row in readings[header.delimiter] if row.line > header.line]
    rows = [row for row in below if not row.commented and len(row.cells) == len(header.cells)]
    last, units = header.line, [""] * len(header.cells)
    if below and below[0].commented <= header.commented and _gives_units(below[0], rows):
        last = below[0].line
        units = _units(below[0].cells, ruled=last + 1 in rules)
        notes.append(f"line {last} was read as the columns' units")
    if decimal_comma := _evidence(rows, COMMA_NUMBER) > _evidence(rows, POINT_NUMBER):
        notes.append("its commas were read as decimal marks")
    fields = [Field(i, name, units[i]) for i, name in enumerate(header.cells)]
    return CsvHeader(fields, header.delimiter, last, decimal_comma, notes)


def _sample(text: Iterable[str]) -> tuple[dict[int, str], set[int]]:
    """The file's first lines by number, and the numbers of the rules among them."""
    sample, rules, rows = {}, set(), 0
    for number, line in enumerate(text, start=1):
        if BLANK.match(line.lstrip("#")):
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


def _rows(sample: dict[int, str], delimiter: str) -> list[_Row]:
    rows = []
    for number, line in sample.items():
        commented = bool(COMMENT.match(line))
        cells = split(line.replace("#", "", 1) if commented else line, delimiter)
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
        rows.append(_Row(number, commented, delimiter, cells, numbers))
    return rows


def _best_header(readings: dict[str, list[_Row]], delimiters: str, commented: bool) -> _Row | None:
    found = [
        (row, support)
        for delimiter in delimiters
        for row, support in _candidates(readings[delimiter])
        if row.commented == commented
    ]
    most = max((support for _, support in found), default=0)

    def merit(candidate: tuple[_Row, int]) -> tuple[int, ...]:
        row, support = candidate
        # A title may have as many cells as a narrow header, but its cells are phrases.
        return len(row.names), sum(" " not in name for name in row.names), support, -row.line

    likely = [(row, support) for row, support in found if 2 * support > most]
    return max(likely, key=merit)[0] if likely else None


def _candidates(rows: list[_Row]) -> Iterator[tuple[_Row, int]]:
    """Each line of names above the data, with the count of numbers that it would head."""
    for index, row in enumerate(rows):
        if not row.commented and row.numbers > max(1, len(row.cells) / 2):
            return
        whole = all(cell.isdecimal() for cell in row.cells if _NUMBER.fullmatch(cell))
        if whole and len(row.names) > max(1, 2 * row.numbers):
            alike = [r for r in rows[index + 1 :] if len(r.cells) == len(row.cells)]
            if support := sum(r.numbers for r in alike if not r.commented):
                yield row, support


def _widest_first_line(readings: dict[str, list[_Row]]) -> _Row:
    """For a table with no rows of numbers to go by, or none as wide as its header."""
    firsts = [next(row for row in readings[d] if not row.commented) for d in DELIMITERS]
    first = max(firsts, key=lambda row: len(row.cells))
    words = next(row for row in readings[SPACES] if not row.commented)
    if any(row.numbers > max(1, len(row.names)) for row in (*firsts, words)):
        raise InputError(
            f"line {first.line} holds numbers, and no line above it names as many columns; add a "
            "header, or put the table's ReadMe beside it"
        )
    return first


def _gives_units(row: _Row, rows: list[_Row]) -> bool:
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
    spelt = cell.lower() not in MISSING and not _NUMBER.fullmatch(cell)
    return spelt and any(map(str.isalpha, cell))


def _evidence(rows: list[_Row], pattern: str) -> int:
    """The cells in which this mark can only be the decimal one."""
    cells = (cell for row in rows for cell in row.cells)
    return sum(bool(re.match(pattern, c)) and not _MAYBE_THOUSANDS.fullmatch(c) for c in cells)
