"""What one visitor's pages share: the star counts, undo, long jobs and downloads."""

import logging
import re
import sys
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from typing import Any, BinaryIO, TypeVar

import numpy as np
import param
from bokeh.document import Document

from decoded_app.charts.chart import Chart
from decoded_app.charts.chart_files import FORMATS, chart_files
from decoded_app.dashboard.column_picker import ColumnPicker
from decoded_app.dashboard.components import Action, ColumnLayout, Component, Template, read_scripts
from decoded_app.dashboard.tasks import BackgroundTask
from decoded_app.explore.scene import Scene
from decoded_app.state.history import History
from decoded_app.state.pages import PAGES
from decoded_app.state.snapshot import Snapshot
from decoded_app.state.view_state import ViewState
from nmf_core.errors import InputError
from nmf_core.parallel import Progress

Result = TypeVar("Result")
WriteFile = Callable[[BinaryIO, Progress], object]
Publish = Callable[[str, Callable[[BinaryIO], object]], str]
"""Takes a file's name and what writes it, and returns the address that it is fetched from."""

OUT_OF_MEMORY = "There is not enough memory for this. Try fewer stars, or try again later."
_NOT_DRAWN = "The views could not be drawn; the server's log has the cause. Reload the page."
_LOG = logging.getLogger(__name__)
_CHUNK_BYTES = 4_000_000
"""Bokeh's limit for a message is 20 MiB."""
_LONG_VALUE = re.compile(rb'("ids":\[[^\]]{1000,}\]|"content":"[^"]{1000,}")')
"""A list of ids or an upload in a view file, which the tab need not be sent twice."""
_MOST_WAITING = 20
_NOT_STORED = (
    "This browser would not store what the link leaves out, so a reload would lose it: "
    "use Save view."
)


class Session:
    """One visitor's state and document, with the components that all of their pages use.

    Without `publish`, as in a notebook, downloads travel over the page's own connection.
    """

    def __init__(
        self, state: ViewState, document: Document, publish: Publish | None = None
    ) -> None:
        self.state, self.document = state, document
        self.history, self.counts = History(state), CountsView(state)
        self.messenger = Messenger(document, state, self.history, publish)
        self._refusal = ""
        state.param.watch(self._drop_refusal, "page")

    def banner(self) -> Template:
        """Return a banner that shows the state's notice until it is dismissed."""
        state = self.state
        banner = Template("banner.html", lambda _: state.param.update(notice=""))
        banner.fill(text=state.notice)
        state.param.watch(lambda _: banner.fill(text=state.notice), "notice")
        return banner

    def root(self, *parts: Any, **params: Any) -> ColumnLayout:
        """Return the outermost layout: `parts`, with the messenger and the column picker."""
        return ColumnLayout(*parts, self.messenger, ColumnPicker(self.state), **params)

    def template(self, file_name: str, on_action: Action, **params: Any) -> Template:
        """Return a template that shows in the banner any InputError that `on_action` raises."""

        def run_action(message: dict[str, Any]) -> None:
            try:
                on_action(message)
            except InputError as error:
                self.state.notice = self._refusal = error.sentence()

        return Template(file_name, run_action, **params)

    def _drop_refusal(self, _: object) -> None:
        """Clear the banner if it only says why a control of the last page refused."""
        if self.state.notice == self._refusal:
            self.state.notice = ""


@dataclass(frozen=True)
class StarCounts:
    """How many stars pass the cut, and how many of those are selected."""

    passing: int
    selected: int
    before_cut: int
    """The selected stars, whether or not they pass."""

    @classmethod
    def of(cls, shown: Scene | Snapshot) -> "StarCounts":
        """Count the stars for a model, a cut and a selection."""
        cut, selection = shown.chi2_max, shown.selection
        cases = (cut, None), (cut, selection), (np.inf, selection)
        masks = (shown.dataset.mask(shown.model, *case) for case in cases)
        return cls(*(int(np.count_nonzero(mask)) for mask in masks))


class CountsView:
    """The top of the sidebar: how many stars are shown, and how many the cut hides."""

    def __init__(self, state: ViewState) -> None:
        self._state = state
        self.layout = Template("counts.html", css="sidebar.css", min_height=70)

    def draw(self, counts: StarCounts, is_dragged: bool = False) -> None:
        """Show counts that were made for the current state, or for a brush that is dragged."""
        state = self._state
        facts = {"cut": state.use_chi2_cut, "has_selection": bool(state.parts) or is_dragged}
        self.layout.fill(failed=False, counts=counts, total=len(state.store), **facts)

    def fail(self) -> None:
        """Say, in place of the counts, that the views could not be drawn, as a runner's `fail`."""
        reason = OUT_OF_MEMORY if isinstance(sys.exception(), MemoryError) else _NOT_DRAWN
        self.layout.fill(failed=reason)


class Messenger(Component):
    """Runs the visitor's one long job, and talks to the tab about its files, address and keys."""

    status = param.String(doc="Shown at the foot of the window, with a button to cancel")
    running = param.String(doc="The title of the job that is under way")
    waiting = param.Integer(0, doc="How many downloads wait for that job")
    address = param.Dict({}, doc="The link's token, and the revision of the view stored with it")
    place = param.Dict({}, doc="The page and figure for the tab's history, and whether to add it")
    needs_stored_view = param.Boolean(False, doc="Whether the tab must send its stored view")
    ready = param.Boolean(False, doc="Whether the tab listens, and has sent any stored view")
    dark = param.Boolean(False, doc="Whether the tab shows the dark theme")
    script = read_scripts(
        "typeset.js", "bokeh_compat.js", "chunked_messages.js", "view_storage.js", "messenger.js"
    )

    def __init__(
        self, document: Document, state: ViewState, history: History, publish: Publish | None
    ) -> None:
        super().__init__(self._on_action)
        self._publish = publish
        self._doc, self._state, self._history = document, state, history
        self._downloads: deque[tuple[str, WriteFile]] = deque()
        """Those that wait for their turn."""
        self._is_going_back, self._views_opened = False, 0
        self._job: BackgroundTask | None = None
        self._on_stored_view: Callable[[bytes], None] | None = None
        self._revision = 0
        self._stored_pieces: dict[bytes, int] = {}
        """The place of each piece of the view that the tab was last sent."""

    def run(
        self, title: str, work: Callable[[Progress], Result], finish: Callable[[Result], object]
    ) -> None:
        """Run `work` off the event loop and then `finish` on it, showing progress and any error."""
        if self._job or self._on_stored_view:
            self._state.notice = "Wait for the job at the foot of the window, or cancel it."
            return

        def done(outcome: Future[Result]) -> None:
            cancelled, self._job, self.status = job.cancelled, None, ""
            try:
                if not cancelled:
                    finish(outcome.result())
            except InputError as error:
                self._state.notice = error.sentence()
            except MemoryError:
                _LOG.error("%s ran out of memory", title)
                self._state.notice = OUT_OF_MEMORY
            except Exception:
                _LOG.exception("%s failed", title)
                self._state.notice = f"{title} failed. The server's log says why."
            self.running = ""
            self._start_next_download()

        self.running, self.status = title, f"{title}…"
        job = self._job = BackgroundTask(self._doc, lambda text: setattr(self, "status", text))
        job.start(work, done)

    def download(self, file_name: str, make: Callable[[], bytes]) -> None:
        """Make a file off the event loop, and have the browser download it.

        It waits for any job that is under way, so `make` must not read the live state.
        """
        self.download_written(file_name, lambda file, _: file.write(make()))

    def download_written(self, file_name: str, write: WriteFile) -> None:
        """Do as `download` does, for a file that is written bit by bit and reports its progress."""
        name = ("synthetic_" if self._state.store.manifest.synthetic else "") + file_name
        if len(self._downloads) >= _MOST_WAITING:
            self._state.notice = f"{_MOST_WAITING} downloads are waiting, so {name} is not made."
            return
        self._downloads.append((name, write))
        self._start_next_download()

    def _start_next_download(self) -> None:
        if self._downloads and not (self._job or self._on_stored_view):
            name, write = self._downloads.popleft()
            self.run(
                f"Writing {name}", partial(self._write, name, write), partial(self._hand_over, name)
            )
        self.waiting = len(self._downloads)

    def _write(self, name: str, write: WriteFile, progress: Progress) -> str | bytes:
        """Return a file's address, or its content if there is no server to fetch it from."""
        if self._publish:
            return self._publish(name, lambda file: write(file, progress))
        write(file := BytesIO(), progress)
        return file.getvalue()

    def _hand_over(self, name: str, file: str | bytes) -> None:
        if isinstance(file, str):
            self.send_message({"name": name, "address": file})
        else:
            self._send_chunks(file, name=name)

    def download_chart(self, stem: str, suffix: str, draw: Callable[[], Chart]) -> None:
        """Draw a chart off the event loop, and have the browser download it in a format."""
        synthetic = self._state.store.manifest.synthetic

        def make() -> bytes:
            return chart_files(draw(), [suffix], synthetic)[suffix]

        if suffix in FORMATS:
            self.download(f"{stem}.{suffix}", make)

    def start_browser_history(self) -> None:
        """From here on, give each page and figure that is opened an entry in the tab's history."""
        self._note_place()
        self._state.watch(self._note_place, lambda now: (now.page, now.figures.get(now.page)))
        self._state.param.watch(self._note_opened_view, "views_opened", precedence=1)
        self._note_opened_view()

    def _note_opened_view(self, *_: object) -> None:
        self._views_opened = self._state.views_opened

    def _note_place(self) -> None:
        state = self._state
        if not self._is_going_back:
            self.place = {
                "page": state.page,
                "figure": state.figures.get(state.page),
                # A slow link opens after the first page, to which Back should not lead.
                "is_new": bool(self.place) and state.views_opened == self._views_opened,
                "number": self.place.get("number", 0) + 1,  # so that a repeated place is sent too
            }

    def _go_to(self, page: str, figure: str | None) -> None:
        """Open the page to which Back or Forward has led. Every other choice stays as it is."""
        figures = {key: each for key, each in self._state.figures.items() if key != page}
        self._is_going_back = True
        try:
            self._state.param.update(
                page=page, figures=figures | ({page: figure} if figure else {})
            )
        finally:
            self._is_going_back = False

    def set_address(self, token: str, stored: bytes | None = None) -> None:
        """Show a link in the address bar. `stored` replaces the view stored with it in the tab."""
        if stored is not None:
            self._revision += 1
            pieces = _LONG_VALUE.split(stored)
            for piece in pieces:
                if piece in self._stored_pieces:
                    self.send_message({"kept": self._stored_pieces[piece]})
                else:
                    self._send_chunks(piece)
            self.send_message({"revision": self._revision})
            self._stored_pieces = {piece: place for place, piece in enumerate(pieces)}
        self.address = {"token": token, "revision": self._revision}

    def request_stored_view(self, then: Callable[[bytes], None]) -> None:
        """Ask the tab for the view that it has stored, which is empty if there is none."""
        self.needs_stored_view, self._on_stored_view, self.status = True, then, "Opening the view…"

    def _send_chunks(self, content: bytes, **purpose: object) -> None:
        for start in range(0, len(content) or 1, _CHUNK_BYTES):
            end = start + _CHUNK_BYTES
            self.send_message({**purpose, "chunk": content[start:end], "last": end >= len(content)})

    def _on_action(self, message: dict[str, Any]) -> None:
        match message["action"]:
            case "ready":
                then, self._on_stored_view = self._on_stored_view, None
                if then:
                    then(message["stored"].encode())
                self.ready = True
                self._start_next_download()
            case "go" if message["page"] in PAGES:
                self._go_to(message["page"], message["figure"])
            case "undo":
                self._history.undo()
            case "redo":
                self._history.redo()
            case "not stored":
                self._state.notice = _NOT_STORED
            case "cancel" if self._job:
                self._job.cancelled, self.status = True, "Cancelling…"
