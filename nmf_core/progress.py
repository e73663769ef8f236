"""How long-running work reports its progress."""

from collections.abc import Callable
from threading import Lock
from time import monotonic

Progress = Callable[[str, int, int], None]
"""Called with the stage's name, the units done and the units in all."""

_INTERVAL = 0.05
"""Seconds between reports."""


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""


class ProgressReporter:
    """Passes the progress of work on several threads to one callback, one call at a time.

    An exception from the callback cancels the work: every later beat raises it again.
    """

    def __init__(self, progress: Progress = silent) -> None:
        self._progress = progress
        self._lock = Lock()
        self._stage, self._done, self._total = "", 0, 1
        self._due = 0.0
        self._cancelled: BaseException | None = None

    def start(self, stage: str, total: int = 1) -> None:
        with self._lock:
            self._stage, self._done, self._total, self._due = stage, 0, total, 0.0
        self.update()

    def update(self, done: int = 0) -> None:
        """Count `done` more units. Cheap, so call it wherever the work can stop."""
        with self._lock:
            self._done += done
            if self._cancelled:
                raise self._cancelled
            if monotonic() >= self._due or (done and self._done == self._total):
                try:
                    self._progress(self._stage, self._done, self._total)
                except BaseException as error:
                    self._cancelled = error
                    raise
                self._due = monotonic() + _INTERVAL

    def within(self, stage: str, done: int, total: int) -> None:
        """The `Progress` for a part of this work, whose own stages are not shown."""
        self.update()
