"""Long work takes turns, so that it cannot use up the memory or crowd out brushes."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import BoundedSemaphore

from nmf_core.progress import Progress

_SECONDS_BETWEEN_LOOKS = 0.1


class Turns:
    def __init__(self, at_once: int) -> None:
        self._places = BoundedSemaphore(at_once)

    @contextmanager
    def take(self, progress: Progress) -> Iterator[None]:
        """The wait is reported, and so can be cancelled."""
        while not self._places.acquire(timeout=_SECONDS_BETWEEN_LOOKS):
            progress("Waiting for other work to finish", 0, 1)
        try:
            yield
        finally:
            self._places.release()
