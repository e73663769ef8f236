"""What every reader of a file format shares: columns, batches of rows, and limits on size."""

import io
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip

from nmf_core.errors import InputError
from nmf_core.io.cell_parsing import parse_flags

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

    @abstractmethod
    def _read(self, fields: Sequence[FileColumn]) -> Iterator[RowBatch]:
        """`fields` are distinct and in the file's order."""

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _note_other_tables(self, count: int) -> None:
        if count:
            self._note(f"only the first of its {count + 1} tables with rows was read")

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
