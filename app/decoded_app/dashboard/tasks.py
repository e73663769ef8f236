"""Work off the event loop, of which only the newest request is drawn."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import Event
from typing import Generic, TypeVar
from unittest.mock import patch

import panel as pn
from bokeh.document import Document

from nmf_core.parallel import Progress

Request = TypeVar("Request")
Result = TypeVar("Result")

# These threads only coordinate: the kernels run on `nmf_core.parallel`'s pool.
_POOL = ThreadPoolExecutor(64, thread_name_prefix="decoded-visitor")
_LOG = logging.getLogger(__name__)
_SECONDS_BETWEEN_REPORTS = 0.3
_STOPPING = Event()
_SECONDS_OF_PRECEDENCE = 1.0
_last_request = 0.0
"""When any visitor last asked for a view."""


class Cancelled(BaseException):
    """Raised inside work that nobody waits for any more."""


def cancel_all() -> None:
    """Python waits for the pool's threads before it exits."""
    _STOPPING.set()


def low_priority(progress: Progress) -> Progress:
    """For work that nobody is waiting for: it pauses while views are being asked for."""

    def report(stage: str, done: int, total: int) -> None:
        progress(stage, done, total)
        while time.monotonic() < _last_request + _SECONDS_OF_PRECEDENCE:
            time.sleep(0.1)
            progress(stage, done, total)

    return report


class BackgroundTask:
    """One piece of work. Its callbacks run on the event loop, unless the visitor has left."""

    def __init__(self, document: Document, report: Callable[[str], object] | None) -> None:
        self._document, self._report = document, report
        self._reported, self._done = time.monotonic(), False
        self.cancelled = False

    def start(
        self, work: Callable[[Progress], Result], finish: Callable[[Future[Result]], None]
    ) -> None:
        def hand_back(outcome: Future[Result]) -> None:
            self._done = True
            self._on_loop(partial(finish, outcome))

        def run() -> Result:
            try:
                return work(self._progress)
            except Cancelled as cancelled:
                # Its frames hold the work's arrays, in a cycle that would last until a collection.
                raise cancelled.with_traceback(None) from None

        _POOL.submit(run).add_done_callback(hand_back)

    def _progress(self, stage: str, done: int, total: int) -> None:
        if self.cancelled or _STOPPING.is_set() or self._document.session_context is None:
            raise Cancelled
        if time.monotonic() - self._reported > _SECONDS_BETWEEN_REPORTS:
            self._reported = time.monotonic()
            self._on_loop(partial(self._tell, f"{stage}: {done / max(total, 1):.0%}"))

    def _tell(self, text: str) -> None:
        if self._report and not self._done and not self.cancelled:
            self._report(text)

    def _on_loop(self, callback: Callable[[], None]) -> None:
        def schedule() -> None:
            if self._document.session_context is not None:
                # Panel drops changes that are made while the browser is still building the page.
                self._document.add_next_tick_callback(lambda: pn.state.onload(callback))

        # From a worker thread, the callback could be lost among events that Panel is holding.
        if (context := self._document.session_context) is not None:
            context.server_context.application_context.io_loop.add_callback(schedule)


class LatestTaskRunner(Generic[Request, Result]):
    """Runs one `compute` at a time, and draws its result only if the state is still the same.

    A result whose request no longer equals `snapshot()` is computed again, so `draw` may read
    the state. `snapshot`, `draw`, `fail` and `report` run on the event loop.
    """

    def __init__(
        self,
        document: Document,
        snapshot: Callable[[], Request],
        compute: Callable[[Request, Progress], Result],
        draw: Callable[[Result], None],
        fail: Callable[[], None],
        report: Callable[[str], object] | None = None,
    ) -> None:
        self._document, self._report = document, report
        self._snapshot, self._compute, self._draw, self._fail = snapshot, compute, draw, fail
        self._job: BackgroundTask | None = None

    @property
    def is_busy(self) -> bool:
        """Whether a result has been asked for and not yet drawn."""
        return self._job is not None

    def request(self, *_: object) -> None:
        """Ask for a new result, and cancel the one that is under way."""
        global _last_request
        _last_request = time.monotonic()
        if self._job:
            self._job.cancelled = True
            return
        self._job = BackgroundTask(self._document, self._report)
        # A tick later, so that the changes of one action make one request.
        self._document.add_next_tick_callback(self._start)

    def _start(self) -> None:
        self._job = BackgroundTask(self._document, self._report)
        request = self._snapshot()
        self._job.start(partial(self._compute, request), partial(self._finish, request))

    def _finish(self, request: Request, outcome: Future[Result]) -> None:
        if (self._job and self._job.cancelled) or request != self._snapshot():
            self._start()
            return
        self._job = None
        with pn.io.hold(self._document), _defer_graph_update(self._document):
            try:
                self._draw(outcome.result())
            except Exception:
                _LOG.exception("A view could not be drawn")
                self._fail()


@contextmanager
def _defer_graph_update(document: Document) -> Iterator[None]:
    """Bokeh walks the whole page for each new scale or ticker, which can add up to seconds.

    Its own `freeze` walks once even if there was none, which would slow every brush.
    """
    wanted: list[None] = []
    try:
        with patch.object(document.models, "invalidate", lambda: wanted.append(None)):
            yield
    finally:
        if wanted:
            document.models.invalidate()
