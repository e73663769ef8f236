"""Work off the event loop, of which only the newest request is drawn."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Generic, TypeVar

import panel as pn
from bokeh.document import Document

Request = TypeVar("Request")
Result = TypeVar("Result")

# These threads only coordinate: the kernels run on `nmf_core.parallel`'s pool.
_POOL = ThreadPoolExecutor(16, thread_name_prefix="decoded-visitor")
_LOG = logging.getLogger(__name__)


def in_background(
    document: Document, work: Callable[[], Result], finish: Callable[[Future[Result]], None]
) -> None:
    """`finish` runs on the event loop, unless the visitor has left."""

    def hand_back(future: Future[Result]) -> None:
        if document.session_context is not None:
            document.add_next_tick_callback(partial(finish, future))

    _POOL.submit(work).add_done_callback(hand_back)


class Newest(Generic[Request, Result]):
    """Runs one `compute` at a time. `snapshot`, `draw` and `fail` run on the event loop."""

    def __init__(
        self,
        document: Document,
        snapshot: Callable[[], Request],
        compute: Callable[[Request], Result],
        draw: Callable[[Result], None],
        fail: Callable[[], None],
    ) -> None:
        self._document = document
        self._snapshot, self._compute, self._draw, self._fail = snapshot, compute, draw, fail
        self._running = self._outdated = False

    def request(self, *_: object) -> None:
        if self._running:
            self._outdated = True
            return
        self._running = True
        # A tick later, so that the changes of one action make one request.
        self._document.add_next_tick_callback(self._start)

    def _start(self) -> None:
        self._outdated = False
        in_background(self._document, partial(self._compute, self._snapshot()), self._finish)

    def _finish(self, future: Future[Result]) -> None:
        if self._outdated:
            self._start()
            return
        self._running = False
        with pn.io.hold(self._document):
            try:
                self._draw(future.result())
            except Exception:
                _LOG.exception("A view could not be drawn")
                self._fail()
