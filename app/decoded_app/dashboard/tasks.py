"""Running work off the event loop, and drawing only the newest result."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context
from functools import cache, partial
from threading import Event
from typing import Any, Generic, Literal, TypeVar

import panel as pn
from bokeh.document import Document

from decoded_app.dataset import task_progress
from decoded_app.panel_compat import defer_graph_update
from nmf_core.parallel import Progress

Request = TypeVar("Request")
Result = TypeVar("Result")

# These threads only coordinate: the kernels run on `nmf_core.parallel`'s pool.
_POOL = ThreadPoolExecutor(64, thread_name_prefix="decoded-visitor")
_LOG = logging.getLogger(__name__)
_SECONDS_BETWEEN_REPORTS = 0.3
_STOPPING = Event()
_LOW_PRIORITY_PAUSE_SECONDS = 1.0
_last_request = 0.0
"""When any visitor last asked for a view."""
_urgent: dict[int, float] = {}
"""Until when other work gives way to each urgent result that is awaited, by its runner's id."""
_MOST_SECONDS_TO_GIVE_WAY = 0.6
_POLL_SECONDS = 0.004
_POLLS_BETWEEN_TURNS = 4


class Cancelled(BaseException):
    """Raised inside work that nobody waits for any more."""


def cancel_all() -> None:
    """Cancel every visitor's work, since Python waits for the pool's threads before it exits."""
    _STOPPING.set()


def low_priority(progress: Progress) -> Progress:
    """Wrap `progress` so that the work pauses while any visitor is asking for views."""

    def report(stage: str, done: int, total: int) -> None:
        progress(stage, done, total)
        while time.monotonic() < _last_request + _LOW_PRIORITY_PAUSE_SECONDS:
            time.sleep(0.1)
            progress(stage, done, total)

    return report


async def take_turn() -> None:
    """Wait to do something long on the event loop, such as building a page or a figure's plots.

    A brush needs several rounds of the loop, and would wait in each for all such work. So this
    work goes one piece at a time, and between brushes.
    """
    async with _turn(asyncio.get_running_loop()):
        for _ in range(_POLLS_BETWEEN_TURNS):  # the last turn's work runs, and then any messages
            await asyncio.sleep(_POLL_SECONDS)
        deadline = time.monotonic() + _MOST_SECONDS_TO_GIVE_WAY
        while time.monotonic() < min(deadline, max(_urgent.values(), default=0)):
            await asyncio.sleep(_POLL_SECONDS)


@cache
def _turn(_: asyncio.AbstractEventLoop) -> asyncio.Lock:
    return asyncio.Lock()


class EmbeddedDocument(Document):
    """A document without a server, as in a notebook, whose callbacks run on an asyncio loop.

    It holds no events back, since whoever carries them to the browser sends them a tick at a time.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self._loop, self.is_open = loop, True

    def add_next_tick_callback(self, callback: Callable[[], object]) -> Any:
        """Run `callback` on the loop soon. Any thread may ask."""
        return self.add_timeout_callback(callback, 0)

    def add_timeout_callback(self, callback: Callable[[], object], milliseconds: float) -> Any:
        """Run `callback` on the loop later, unless the document has been closed by then."""

        def run() -> None:
            if self.is_open:
                callback()

        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._loop.call_later, milliseconds / 1000, run)

    def hold(self, policy: Any = "combine") -> None:
        """Do nothing."""


def _is_open(document: Document) -> bool:
    if isinstance(document, EmbeddedDocument):
        return document.is_open
    return document.session_context is not None


class BackgroundTask:
    """One piece of work. Its callbacks run on the event loop, unless the visitor has left.

    If it `gives_way`, it finishes in a turn of its own (`take_turn`).
    """

    def __init__(
        self, document: Document, report: Callable[[str], object] | None, gives_way: bool = False
    ) -> None:
        self._doc, self._report, self._gives_way = document, report, gives_way
        self._reported, self._done = time.monotonic(), False
        self.cancelled = False

    def start(
        self, work: Callable[[Progress], Result], finish: Callable[[Future[Result]], None]
    ) -> None:
        """Run `work` on a thread, and then pass its outcome to `finish`."""

        def on_done(outcome: Future[Result]) -> None:
            self._done = True
            self.on_loop(partial(finish, outcome), self._gives_way)

        def run() -> Result:
            task_progress.set(self._progress)
            try:
                return work(self._progress)
            except Cancelled as cancelled:
                # Its frames hold the work's arrays, in a cycle that would last until a collection.
                raise cancelled.with_traceback(None) from None

        _POOL.submit(Context().run, run).add_done_callback(on_done)

    def _progress(self, stage: str, done: int, total: int) -> None:
        if self.cancelled or _STOPPING.is_set() or not _is_open(self._doc):
            raise Cancelled
        if time.monotonic() - self._reported > _SECONDS_BETWEEN_REPORTS:
            self._reported = time.monotonic()
            self.on_loop(partial(self._report_if_running, f"{stage}: {done / max(total, 1):.0%}"))

    def _report_if_running(self, text: str) -> None:
        if self._report and not self._done and not self.cancelled:
            self._report(text)

    def on_loop(self, callback: Callable[[], None], in_turn: bool = False) -> None:
        """Run `callback` on the event loop soon. Any thread may ask."""

        async def schedule() -> None:
            if in_turn:
                await take_turn()
            if self._doc.session_context is not None:
                # Panel drops changes that are made while the browser is still building the page.
                self._doc.add_next_tick_callback(lambda: pn.state.onload(callback))

        if isinstance(self._doc, EmbeddedDocument):
            self._doc.add_next_tick_callback(callback)
        elif (context := self._doc.session_context) is not None:
            # From a worker thread, the callback could be lost among events that Panel is holding.
            context.server_context.application_context.io_loop.add_callback(schedule)


class LatestTaskRunner(Generic[Request, Result]):
    """Runs one `compute` at a time, and draws its result only if the state is still the same.

    A result whose request no longer equals `get_request()` is computed again, so `draw` may read
    the state. `get_request`, `draw`, `fail` and `report` run on the event loop, and `fail` can read
    `sys.exception()`. A slow `draw` should have the `priority` "low", which makes it wait for
    every visitor's "urgent" results. `prepare` can take on part of its work in small pieces: it is
    called with the result, in one turn after another, until it returns True.
    """

    def __init__(
        self,
        document: Document,
        get_request: Callable[[], Request],
        compute: Callable[[Request, Progress], Result],
        draw: Callable[[Result], None],
        fail: Callable[[], None],
        report: Callable[[str], object] | None = None,
        priority: Literal["urgent", "normal", "low"] = "normal",
        prepare: Callable[[Result], bool] = lambda _: True,
    ) -> None:
        self._doc, self._report, self._priority, self._prepare = document, report, priority, prepare
        self._get_request, self._compute, self._draw, self._fail = get_request, compute, draw, fail
        self._task: BackgroundTask | None = None

    @property
    def is_busy(self) -> bool:
        """Whether a result has been asked for and not yet drawn."""
        return self._task is not None

    def request(self) -> None:
        """Ask for a new result, and cancel the one that is under way."""
        global _last_request
        _last_request = time.monotonic()
        if self._priority == "urgent":
            for key in [key for key, until in _urgent.items() if until < _last_request]:
                del _urgent[key]  # of a visitor who left before the answer
            _urgent[id(self)] = _last_request + _MOST_SECONDS_TO_GIVE_WAY
        if self._task:
            self._task.cancelled = True
            return
        self._task = BackgroundTask(self._doc, self._report)
        # A tick later, so that the changes of one action make one request.
        self._doc.add_next_tick_callback(self._start)

    def _start(self) -> None:
        self._task = BackgroundTask(self._doc, self._report, self._priority == "low")
        request = self._get_request()
        self._task.start(partial(self._compute, request), partial(self._finish, request))

    def _finish(self, request: Request, outcome: Future[Result]) -> None:
        if (self._task and self._task.cancelled) or request != self._get_request():
            self._start()
            return
        if self._task and not outcome.exception() and not self._prepare(outcome.result()):
            self._task.on_loop(partial(self._finish, request, outcome), in_turn=True)
            return
        self._task = None
        _urgent.pop(id(self), None)
        with pn.io.hold(self._doc), defer_graph_update(self._doc):
            try:
                self._draw(outcome.result())
            except MemoryError:
                _LOG.error("A view ran out of memory")
                self._fail()
            except Exception:
                _LOG.exception("A view could not be drawn")
                self._fail()
