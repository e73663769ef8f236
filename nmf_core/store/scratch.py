"""Columns in a nameless temporary file, mapped into memory.

Forked processes share its pages, the system can drop those that are not in use, and nothing that
happens to the store's own files reaches them.
"""

import mmap
import pickle
from collections.abc import Iterable
from tempfile import TemporaryFile, gettempdir
from typing import BinaryIO, TypeVar

from nmf_core.errors import InputError

Column = TypeVar("Column")

_ALIGNMENT = 64


class Scratch:
    def __init__(self) -> None:
        self._pages: mmap.mmap | None = None

    def keep(self, columns: Iterable[Column]) -> list[Column]:
        """The same columns, read-only, over the file. Only one at a time is in memory."""
        try:
            with TemporaryFile() as file:
                written = [_write(column, file) for column in columns]
                file.flush()
                self._pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except OSError as error:
            raise InputError(
                f"a working copy of the store cannot be kept in {gettempdir()} ({error.strerror}); "
                "set TMPDIR to a folder with room for it"
            ) from None
        pages = memoryview(self._pages)
        return [pickle.loads(rest, buffers=[pages[s] for s in spans]) for rest, spans in written]

    def release(self) -> None:
        if self._pages and hasattr(self._pages, "madvise"):  # Windows has none
            self._pages.madvise(mmap.MADV_DONTNEED)


def _write(column: object, file: BinaryIO) -> tuple[bytes, list[slice]]:
    """Pickle parts any kind of column into its large buffers and the rest, which stays here."""
    buffers: list[pickle.PickleBuffer] = []
    rest, spans = pickle.dumps(column, protocol=5, buffer_callback=buffers.append), []
    for buffer in buffers:
        file.write(bytes(_ALIGNMENT - file.tell() % _ALIGNMENT))
        start = file.tell()
        spans.append(slice(start, start + file.write(buffer.raw())))
    return rest, spans
