"""What a reader of one file format provides."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip

from nmf_core.catalog import cells

BATCH_BYTES = 1 << 25
"""How much of a file is held at a time."""


@dataclass(frozen=True)
class Field:
    """A column as the file describes it."""

    position: int
    name: str
    unit: str = ""


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of the fields asked for."""

    columns: list[pa.Array]
    fraction_read: float


class Table(ABC):
    """A table in a file. Constructing it reads the header only."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.fields: list[Field] = []
        # These two are complete only once the batches have been read.
        self.synthetic = False
        self.notes: list[str] = []

    def batches(self, fields: Sequence[Field]) -> Iterator[Batch]:
        """Every row of `fields`, which may repeat, with null where the file marks a gap."""
        # astropy may keep a column's mask beside it, and arbitrary numbers under the mask.
        masks = {f.name.removesuffix(".mask"): f for f in self.fields if f.name.endswith(".mask")}
        positions = {field.position for field in fields}
        positions |= {masks[field.name].position for field in fields if field.name in masks}
        stored = [self.fields[position] for position in sorted(positions)]
        for batch in self._read(stored):
            found = dict(zip(sorted(positions), batch.columns, strict=True))
            columns = []
            for field in fields:
                column = found[field.position]
                if mask := masks.get(field.name):
                    hidden = cells.flags(found[mask.position], mask.name, if_missing=True)
                    column = pc.if_else(hidden, None, column)
                columns.append(column)
            yield Batch(columns, batch.fraction_read)

    @abstractmethod
    def _read(self, fields: Sequence[Field]) -> Iterator[Batch]:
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
def unpacked(path: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """The file's content, gunzipped if need be, and the file itself, whose position is progress."""
    with path.open("rb") as file:
        if file.peek(2).startswith(b"\x1f\x8b"):
            with igzip.GzipFile(fileobj=file) as content:
                yield cast(IO[bytes], content), file
        else:
            yield file, file


@contextmanager
def decoded(path: Path) -> Iterator[tuple[IO[str], IO[bytes]]]:
    """As `unpacked`, but text. Bytes that are not UTF-8 matter only in the cells that are used."""
    with (
        unpacked(path) as (content, file),
        io.TextIOWrapper(content, "utf-8-sig", errors="replace") as text,
    ):
        yield text, file
