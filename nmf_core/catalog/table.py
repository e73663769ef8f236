"""What a reader of one file format provides."""

import gzip
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import pyarrow as pa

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

    @abstractmethod
    def batches(self, fields: Sequence[Field]) -> Iterator[Batch]: ...


@contextmanager
def unpacked(path: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """The file's content, gunzipped if need be, and the file itself, whose position is progress."""
    with path.open("rb") as file:
        if file.peek(2).startswith(b"\x1f\x8b"):
            with gzip.GzipFile(fileobj=file) as content:
                yield cast(IO[bytes], content), file
        else:
            yield file, file
