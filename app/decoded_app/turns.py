"""Long work takes turns, so that it cannot use up the memory or crowd out brushes."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition

from nmf_core.progress import Progress

_SECONDS_BETWEEN_LOOKS = 0.1


class Turns:
    """Room for `most` pieces of work at once, on `stars` stars in all. One alone always fits."""

    def __init__(self, most: int, stars: int) -> None:
        self._most, self._stars = most, stars
        self._running: list[int] = []
        self._changed = Condition()

    @contextmanager
    def take(self, stars: int, progress: Progress) -> Iterator[None]:
        """The wait is reported, and so can be cancelled."""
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
            if entered := self._changed.wait_for(has_room, _SECONDS_BETWEEN_LOOKS):
                self._running.append(stars)
        return entered
