"""Limits on the work that runs at once, and returning freed memory to the system."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition

import pyarrow as pa

from nmf_core.parallel import Progress

_POLL_SECONDS = 0.1


class Limiter:
    """Admits up to `most` tasks at once, on `stars` stars in all. One task alone always fits."""

    def __init__(self, most: int, stars: int) -> None:
        self._most, self._stars = most, stars
        self._running: list[int] = []
        self._changed = Condition()

    @contextmanager
    def reserve(self, stars: int, progress: Progress) -> Iterator[None]:
        """Wait for room for a task, and hold it. The wait is reported, so it can be cancelled."""
        while not self._enter(stars):
            progress("Waiting for other work to finish", 0, 1)
        try:
            yield
        finally:
            with self._changed:
                self._running.remove(stars)
                self._changed.notify_all()

    def _enter(self, stars: int) -> bool:
        def has_room() -> bool:
            running = self._running
            return not running or (
                len(running) < self._most and sum(running) + stars <= self._stars
            )

        with self._changed:
            if entered := self._changed.wait_for(has_room, _POLL_SECONDS):
                self._running.append(stars)
        return entered


_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_ARENA_MAX = -8


def share_one_heap() -> None:
    """Make all threads share one glibc heap, or each would keep its peak memory."""
    if _GLIBC:
        _GLIBC.mallopt(_ARENA_MAX, 1)


def return_free_memory() -> None:
    """Hand the memory that Arrow and glibc have freed back to the system."""
    pa.default_memory_pool().release_unused()
    if _GLIBC:
        _GLIBC.malloc_trim(0)
