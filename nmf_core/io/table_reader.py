"""What every file format's reader shares: columns, batches, size limits and cell parsing."""

import io
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip
from numpy.typing import NDArray

from nmf_core.errors import ColumnError, InputError

_MISSING = ("", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n", "?")
_MISSING_IN_PRINT = ("-", "--", "---", "----", "–", "—", "...", "…", "\\nodata")
_DOTS = (". . .", "....", "⋯", "···", "\\ldots", "\\dots", "\\cdots")
_ASTERISKS = tuple("*" * width for width in range(1, 13))
MISSING_WORDS = frozenset(_MISSING + _MISSING_IN_PRINT + _DOTS + _ASTERISKS)
"""In lower case."""

_PADDING = ' \t\xa0\u200b"\0'
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_LIMIT = r"^[\s\"$]*([<>≤≥≲≳]=?|\\[lg](eq?|t))[\s$]*[-+−–]?[.,]?\d|\.\d+:+\s*$"
"""A limit, or a value that a colon marks as doubtful."""
LOST_DIGITS = "export the ids again as integers or text, or remove the column"
_HINTS = {
    r"[-+\d.]*,[-+\d,.eE]+": "write numbers with a decimal point and no commas",
    r"[<>≤≥].*": "a limit is not a measurement, so leave the cell blank",
    r"[-+]?\d+[: h]\d+[: m][\d.]+s?": 'a sexagesimal angle takes the unit "h:m:s" or "d:m:s"',
    r".*(±|\+/-).*": "give the error a column of its own",
    r".*\d\s*\(.+\)": "give what is in parentheses a column of its own",
    r".*\ufffd.*": "save the file as UTF-8",
}

BATCH_BYTES = 1 << 25
"""How much of a file is held at a time."""

_LIMITED_BATCH_BYTES = 1 << 20
START_BYTES = 1 << 16
"""How much of a file is looked at to recognise its format."""


class TableTooLargeError(InputError):
    """A table is beyond the `SizeLimit` that it was read with."""


@dataclass(frozen=True)
class SizeLimit:
    """The largest table to read. A larger one is refused before it fills the memory.

    Parameters
    ----------
    rows : int
        The most rows in a file, repeated stars included.
    unpacked_bytes : int
        The most bytes that a file, or the cells read from it, may take once decompressed.
    columns : int
        The most columns in a file, used or not.
    """

    rows: int
    unpacked_bytes: int
    columns: int = 2000

    def check(self, *, rows: int = 0, unpacked_bytes: int = 0, columns: int = 0) -> None:
        """Raise `TableTooLargeError` if any of these counts is beyond the limit."""
        if rows > self.rows:
            raise TableTooLargeError(f"it has more than {self.rows:,} rows")
        if columns > self.columns:
            raise TableTooLargeError(f"it has more than {self.columns:,} columns")
        if unpacked_bytes > self.unpacked_bytes:
            size = f"{self.unpacked_bytes / 1e6:g} MB"
            raise TableTooLargeError(f"it holds more than {size} once unpacked")

    def check_file(self, path: Path, *, is_text: bool) -> None:
        """Measure the file's content in small blocks, and stop as soon as it is too large."""
        size = lines = 0
        with open_unpacked(path) as (content, _):
            while block := content.read(_LIMITED_BATCH_BYTES):
                size += len(block)
                if is_text:
                    lines += block.count(b"\n") + block.count(b"\r") - block.count(b"\r\n")
                # Blank lines and a header that describes each column are not rows.
                self.check(rows=lines // 2 - 5 * self.columns, unpacked_bytes=size)


NO_LIMIT = SizeLimit(sys.maxsize, sys.maxsize, sys.maxsize)


@dataclass(frozen=True)
class FileColumn:
    """A column as the file describes it."""

    position: int
    name: str
    unit: str = ""


HeaderTest = Callable[[Sequence[FileColumn]], bool]
"""Says whether a table with these columns is the one that is looked for."""


@dataclass(frozen=True)
class RowBatch:
    """Consecutive rows of the fields asked for."""

    columns: list[pa.Array]
    fraction_read: float


class TableReader(ABC):
    """Reads the table in a file. Constructing a reader reads the header only."""

    def __init__(self, path: Path, limit: SizeLimit = NO_LIMIT) -> None:
        self.path, self.limit = path, limit
        self._batch_bytes = BATCH_BYTES if limit == NO_LIMIT else _LIMITED_BATCH_BYTES
        self.fields: list[FileColumn] = []
        # These two are complete only once the batches have been read.
        self.synthetic = False
        self.notes: list[str] = []

    def choose_table(self, is_wanted: HeaderTest) -> None:  # noqa: B027
        """Move to the file's first table that is wanted, if it has several and one of them is."""

    def batches(self, fields: Sequence[FileColumn]) -> Iterator[RowBatch]:
        """Yield every row of `fields`, which may repeat, with null where the file marks a gap."""
        # astropy may keep a column's mask beside it, and arbitrary numbers under the mask.
        masks = {f.name.removesuffix(".mask"): f for f in self.fields if f.name.endswith(".mask")}
        positions = {field.position for field in fields}
        positions |= {masks[field.name].position for field in fields if field.name in masks}
        stored = [self.fields[position] for position in sorted(positions)]
        rows = size = 0
        for batch in self._read(stored):
            rows += max(map(len, batch.columns), default=0)
            size += sum(column.nbytes for column in batch.columns)
            self.limit.check(rows=rows, unpacked_bytes=size)
            found = dict(zip(sorted(positions), batch.columns, strict=True))
            columns = []
            for field in fields:
                column = found[field.position]
                if mask := masks.get(field.name):
                    hidden = parse_flags(found[mask.position], mask.name, if_missing=True)
                    column = pc.if_else(hidden, None, column)
                columns.append(column)
            yield RowBatch(columns, batch.fraction_read)

    def whole(self, fields: Sequence[FileColumn], rows: int = sys.maxsize) -> list[pa.Array]:
        """Return each of `fields` as one array, of its first `rows` cells at most."""
        batches, count = [], 0
        for batch in self.batches(fields):
            batches.append(batch.columns)
            if (count := count + len(batch.columns[0])) >= rows:
                break
        if not count:
            raise InputError("the table has no rows")
        return [pa.concat_arrays(parts)[:rows] for parts in zip(*batches, strict=True)]

    @abstractmethod
    def _read(self, fields: Sequence[FileColumn]) -> Iterator[RowBatch]:
        """`fields` are distinct and in the file's order."""

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _note_other_tables(self, before: int, after: int) -> None:
        if before or after:
            which = f"number {before + 1}" if before else "the first"
            self._note(f"only {which} of its {before + 1 + after} tables with rows was read")

    def _note_unended(self, last_line: str) -> None:
        if not last_line.endswith("\n"):
            self._note("the last row has no line end; if the file was cut short, so was that row")


@contextmanager
def open_unpacked(path: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Open a file's content, gunzipped if need be, and the file, whose position is progress."""
    with path.open("rb") as file:
        if file.peek(2).startswith(b"\x1f\x8b"):
            with igzip.GzipFile(fileobj=file) as content:
                yield cast(IO[bytes], content), file
        else:
            yield file, file


@contextmanager
def open_text(path: Path) -> Iterator[tuple[IO[str], IO[bytes]]]:
    """Open a file as `open_unpacked` does, but as text. Bytes that are not UTF-8 are replaced."""
    with (
        open_unpacked(path) as (content, file),
        io.TextIOWrapper(content, "utf-8-sig", errors="replace") as text,
    ):
        yield text, file


@dataclass(frozen=True)
class AstropyHeader:
    """The units and the delimiter that astropy declares in ECSV, FITS and Parquet files."""

    units: dict[str, str]
    """Of every column, in order; empty where there is none."""
    delimiter: str


def parse_astropy_header(lines: Sequence[str]) -> AstropyHeader:
    """Parse the YAML in which astropy describes a table's columns."""
    from astropy.table import meta  # astropy is slow to import

    try:
        header = meta.get_header_from_yaml(lines)
        units = {str(c["name"]): str(c.get("unit") or "") for c in header["datatype"]}
    except (meta.YamlParseError, AttributeError, KeyError, TypeError) as error:
        raise InputError("the header that holds its units is truncated or damaged") from error
    return AstropyHeader(units, header.get("delimiter", " "))


def parse_numbers(cells: pa.Array, column: str) -> NDArray[np.floating]:
    """Return cells as numbers, with NaN where missing. `column` names them in errors."""
    if not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
        cells = _parsed(_text(cells, column), column)
    elif pa.types.is_integer(cells.type):
        cells = cells.cast(pa.float64(), safe=False)
    return cells.to_numpy(zero_copy_only=False)


def without_limits(cells: pa.Array) -> tuple[pa.Array, int]:
    """Return the cells with null in place of <0.3 and the doubtful 0.3:, and their number."""
    if not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
        return cells, 0
    is_limit = pc.match_substring_regex(cells, _LIMIT)
    return pc.if_else(is_limit, None, cells), is_limit.true_count


def parse_flags(cells: pa.Array, column: str, *, if_missing: bool) -> NDArray[np.bool_]:
    """Return whether each logical value or bit mask is set."""
    if pa.types.is_boolean(cells.type):
        cells = cells.cast(pa.int8())
    elif not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
        cells = pc.replace_substring_regex(_text(cells, column), "(?i)^(t|true|y|yes)$", "1")
        cells = pc.replace_substring_regex(cells, "(?i)^(f|false|n|no)$", "0")
    values = parse_numbers(cells, column)
    return np.where(np.isnan(values), if_missing, values != 0)


def parse_bit_masks(cells: pa.Array, column: str) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Return each cell's bits, and whether it is blank. A blank cell has no bit set."""
    if not pa.types.is_floating(cells.type):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # floats lose the low bits
            exact = cells.cast(pa.int64())
            return exact.fill_null(0).to_numpy(), np.asarray(exact.is_null())
    values = parse_numbers(cells, column)
    return np.nan_to_num(values, posinf=0, neginf=0).astype(np.int64), np.isnan(values)


def parse_ids(cells: pa.Array, column: str, *, numeric: bool) -> pa.Array:
    """Return ids as text, digit for digit, with null where blank or not positive.

    With `numeric`, an id that is not a whole number is an error.
    """
    if pa.types.is_floating(cells.type):
        cells = _exact_integers(cells, column)
    if pa.types.is_integer(cells.type):
        positive = pc.greater(cells, pa.scalar(0, cells.type))
        return pc.if_else(positive, cells, None).cast(pa.large_string())

    text = parse_names(cells, column)
    text = pc.if_else(pc.match_substring_regex(text, r"^(-\d+|0+)(\.\d*)?$"), None, text)
    if value := first_match(text, r"^(\d([.,]\d+[eE]\+?|[eE]\+)\d+|\d{16,}\.0*)$"):
        raise ColumnError(column, f"holds {value!r}, an id that was rounded; {LOST_DIGITS}")
    # pandas writes 123.0 for an integer column that has blanks.
    text = pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1")
    if not numeric:
        return text
    if value := _first(text, pc.invert(pc.ascii_is_decimal(text))):
        raise ColumnError(column, f"holds {value[:40]!r}, which is not a whole number")
    return pc.ascii_ltrim(text, "0")


def parse_names(cells: pa.Array, column: str) -> pa.Array:
    """Return stars' names as they would be typed, with null where blank."""
    text = pc.replace_substring(_text(cells, column), "\xa0", " ")
    if pc.starts_with(text, "b'").true_count:  # as pandas writes a FITS table's byte strings
        text = _text(pc.replace_substring_regex(text, r"^b'(.*)'$", r"\1"), column)
    if value := _first(text, pc.match_substring(text, "\ufffd")):
        raise ColumnError(column, f"holds {value[:40]!r}; save the file as UTF-8")
    return text


def without_null(text: pa.Array, null: str | None) -> pa.Array:
    """Return trimmed text, with null where a cell is the header's value for none."""
    text = pc.utf8_trim_whitespace(text)
    if not null:
        return text
    is_null = pc.equal(text, null.strip())
    if "." in null and re.match(_NUMBER, null.strip()):  # 9.99 may be printed as 9.990
        values = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, "nan")
        is_null = pc.or_(is_null, pc.equal(values.cast(pa.float64()), float(null)))
    return pc.if_else(is_null, None, text)


def first_match(text: pa.Array, pattern: str) -> str | None:
    """Return the first cell that matches a regular expression, if any does."""
    return _first(text, pc.match_substring_regex(text, pattern))


def trimmed_text(column: pa.Array, name: str) -> pa.Array:
    """Return trimmed text, with null where blank. Words such as "NA" are kept."""
    try:
        text = pc.utf8_trim(column.cast(pa.large_string()), " \t\0")
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
        raise ColumnError(name, "holds neither a number nor text for each star") from error
    return pc.if_else(pc.equal(text, ""), None, text)


def _parsed(text: pa.Array, column: str) -> pa.Array:
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.float64())
    # Typeset minus signs, a spreadsheet's apostrophe before a sign, and Fortran's exponents.
    plain = pc.replace_substring_regex(text, r"[−–]|\$-\$", "-")
    plain = pc.replace_substring_regex(plain, "^'", "")
    plain = pc.replace_substring_regex(plain, r"([\d.])[dD]([+-]?\d+)$", r"\1e\2")
    if value := _first(text, pc.invert(pc.match_substring_regex(plain, _NUMBER))):
        hints = (f"; {hint}" for pattern, hint in _HINTS.items() if re.fullmatch(pattern, value))
        raise ColumnError(column, f"holds {value[:40]!r}, which is not a number{next(hints, '')}")
    return plain.cast(pa.float64())


def _exact_integers(cells: pa.Array, column: str) -> pa.Array:
    values = cells.to_numpy(zero_copy_only=False)
    given = values > 0
    exact = (values < 2.0 ** (np.finfo(values.dtype).nmant + 1)) & (values == np.floor(values))
    if (inexact := values[given & ~exact]).size:
        raise ColumnError(
            column,
            f"holds ids as floating-point numbers, such as {inexact[0]}, "
            f"which lose digits; {LOST_DIGITS}",
        )
    return pa.array(np.where(given, values, 0).astype(np.int64))


def _text(cells: pa.Array, column: str) -> pa.Array:
    """Trimmed, and null where the cell spells out that it is missing."""
    try:
        text = pc.utf8_trim(cells.cast(pa.large_string()), _PADDING)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
        raise ColumnError(
            column, f"holds {cells.type}, not one number or name for each star"
        ) from error
    return pc.if_else(
        pc.is_in(pc.ascii_lower(text), pa.array(MISSING_WORDS, pa.string())), None, text
    )


def _first(text: pa.Array, where: pa.Array) -> str | None:
    found = text.filter(where)
    return found[0].as_py() if len(found) else None
