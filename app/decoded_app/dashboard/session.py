"""What one visitor's pages share: the star counts, long jobs, downloads and saved views.

Files travel over the page's own connection, so no address exposes them.
"""

import logging
from base64 import b64decode
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import param
from bokeh.document import Document

from decoded_app.charts.chart import Chart
from decoded_app.charts.chart_files import FORMATS, chart_files
from decoded_app.dashboard.column_picker import ColumnPicker
from decoded_app.dashboard.components import Action, ColumnLayout, Component, Template, read_scripts
from decoded_app.dashboard.tasks import BackgroundTask
from decoded_app.explore.scene import Scene
from decoded_app.state.saved_view import LARGEST_FILE, Restored, SavedView, restore, save
from decoded_app.state.snapshot import Snapshot
from decoded_app.state.view_state import ViewState
from nmf_core.errors import InputError
from nmf_core.parallel import Progress

Result = TypeVar("Result")
_LOG = logging.getLogger(__name__)
_CHUNK_BYTES = 4_000_000
"""Bokeh's limit for a message is 20 MiB."""
_NOT_STORED = (
    "This browser would not store what the link leaves out, so a reload would lose it: "
    "use Save view."
)
_ADDRESS_DELAY_MS = 200
"""The address waits, so that it never holds up a repaint."""
_OPENING = "Opening the view"
_UPLOAD_WITHHELD = (
    "This view was made with an uploaded table, which it does not include. "
    "To see those stars, upload the table on the Your stars page."
)


class Session:
    """One visitor's state and document, with the components that all of their pages use."""

    def __init__(self, state: ViewState, document: Document) -> None:
        self.state, self.document = state, document
        self.counts, self.messenger = CountsView(state), Messenger(document, state)

    def root(self, *parts: Any, **params: Any) -> ColumnLayout:
        """Return the outermost layout: `parts`, with the messenger and the column picker."""
        return ColumnLayout(*parts, self.messenger, ColumnPicker(self.state), **params)

    def template(self, file_name: str, on_action: Action, **params: Any) -> Template:
        """Return a template that shows in the banner any InputError that `on_action` raises."""

        def run_action(message: dict[str, Any]) -> None:
            try:
                on_action(message)
            except InputError as error:
                self.state.notice = error.sentence()

        return Template(file_name, run_action, **params)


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
    """The top of the sidebar: the counts, and the parts of the selection."""

    def __init__(self, state: ViewState) -> None:
        self._state = state
        self.layout = Template("counts.html", self._on_action, min_height=66)

    def draw(self, counts: StarCounts) -> None:
        """Show counts that were made for the current state."""
        state = self._state
        self.layout.fill(failed=False, cut=state.use_chi2_cut, counts=counts, parts=state.parts)

    def fail(self) -> None:
        """Say, in place of the counts, that the views could not be drawn."""
        self.layout.fill(failed=True)

    def _on_action(self, message: dict[str, Any]) -> None:
        self._state.remove_part(message["part"])


class Messenger(Component):
    """Runs the visitor's one long job, and carries files and the address to and from the tab."""

    status = param.String(doc="Shown at the foot of the window, with a button to cancel")
    running = param.String(doc="The title of the job that is under way")
    address = param.Dict({}, doc="The link's token, and the revision of the view stored with it")
    needs_stored_view = param.Boolean(False, doc="Whether the tab must send its stored view")
    ready = param.Boolean(False, doc="Whether the tab listens, and has sent any stored view")
    dark = param.Boolean(False, doc="Whether the tab shows the dark theme")
    script = read_scripts(
        "typeset.js", "bokeh_compat.js", "chunked_messages.js", "view_storage.js", "messenger.js"
    )

    def __init__(self, document: Document, state: ViewState) -> None:
        super().__init__(self._on_action)
        self._doc, self._state = document, state
        self._job: BackgroundTask | None = None
        self._on_stored_view: Callable[[bytes], None] | None = None
        self._revision = 0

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
            except Exception:
                _LOG.exception("%s failed", title)
                self._state.notice = f"{title} failed. The server's log says why."
            self.running = ""

        self.running, self.status = title, f"{title}…"
        job = self._job = BackgroundTask(self._doc, lambda text: setattr(self, "status", text))
        job.start(work, done)

    def download(self, file_name: str, make: Callable[[], bytes]) -> None:
        """Make a file off the event loop, and have the browser download it."""
        name = ("synthetic_" if self._state.store.manifest.synthetic else "") + file_name
        self.run(f"Writing {name}", lambda _: make(), partial(self._send_chunks, name=name))

    def download_chart(self, stem: str, suffix: str, draw: Callable[[], Chart]) -> None:
        """Draw a chart off the event loop, and have the browser download it in a format."""
        synthetic = self._state.store.manifest.synthetic

        def make() -> bytes:
            return chart_files(draw(), [suffix], synthetic)[suffix]

        if suffix in FORMATS:
            self.download(f"{stem}.{suffix}", make)

    def set_address(self, token: str, stored: bytes | None = None) -> None:
        """Show a link in the address bar. `stored` replaces the view stored with it in the tab."""
        if stored is not None:
            self._revision += 1
            self._send_chunks(stored, revision=self._revision)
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
            case "not stored":
                self._state.notice = _NOT_STORED
            case "cancel" if self._job:
                self._job.cancelled, self.status = True, "Cancelling…"


class ViewSharing:
    """The address bar, and the buttons that save and open a view.

    An upload goes only into the visitor's own browser, and into a file that is asked for with it.
    """

    def __init__(self, session: Session) -> None:
        self._session, self._state = session, session.state
        self._outdated = self._scheduled = False
        self._left_out = tuple[str, ...]()
        self._stored: dict[str, Any] = {}
        fixed = {"manifest": session.state.store.manifest, "limit": LARGEST_FILE}
        self.layout = Template("saved_view.html", self._on_action).bind(
            session.state, lambda snapshot: fixed | {"upload": snapshot.upload}
        )

    def open_link(self, token: str) -> None:
        """Open a link's view: at once, unless that may hold up other visitors."""
        try:
            link = SavedView.from_token(token)
        except InputError as error:
            self._state.notice = f"{error} This is the opening view."
            return
        if link.left_out or link.upload_withheld:
            self._session.messenger.request_stored_view(
                lambda stored: self._open(lambda: _complete_link(link, stored))
            )
        elif link.may_be_slow:
            self._open(lambda: link)
        else:
            self._apply(restore(link, self._state.stored))

    def start_updating_address(self) -> None:
        """From here on, write every change of the state to the address bar."""
        self._state.watch(self._note_change)
        self._session.messenger.param.watch(self._schedule, ["ready", "running"])

    def _note_change(self) -> None:
        self._outdated = True
        self._schedule()

    def _schedule(self, *_: object) -> None:
        if self._outdated and not self._scheduled:
            self._scheduled = True
            self._session.document.add_timeout_callback(self._write_address, _ADDRESS_DELAY_MS)

    def _write_address(self) -> None:
        self._scheduled, messenger = False, self._session.messenger
        if not messenger.ready or messenger.running == _OPENING:
            return  # the address may hold the only copy of the view that is being opened
        self._outdated = False
        whole = save(self._state, with_upload=True)
        link, stored = whole.for_link(), None
        lacking = " and ".join(link.left_out)
        if set(link.left_out) - set(self._left_out):
            self._add_notice(f"A link has no room for {lacking}: to share all, use Save view.")
        self._left_out = link.left_out
        if (missing := link.missing(whole)) != self._stored:
            self._stored = missing
            try:
                stored = whole.to_file() if missing else b""
            except InputError as error:
                stored = b""
                self._add_notice(f"{error} Until then, a reload loses {lacking}.")
        messenger.set_address(link.token(), stored)

    def _add_notice(self, text: str) -> None:
        """Add to the banner, whose text may be a warning about the view just opened."""
        if text not in self._state.notice:
            self._state.notice = f"{self._state.notice} {text}".lstrip()

    def _on_action(self, message: dict[str, Any]) -> None:
        name = message["value"]
        if message["action"] == "save":
            saved = save(self._state, with_upload="upload" in message)
            if saved.upload_withheld:
                self._add_notice('Your upload is not in this file: see "Save view with my upload".')
            stem = "view_with_upload" if saved.upload else "view"
            self._session.messenger.download(f"{stem}.json", saved.to_file)
        elif "content" in message:
            self._open(lambda: SavedView.from_file(b64decode(message["content"]), name))
        else:
            self._state.notice = f"{name} is over {LARGEST_FILE // 10**6} MB, so it is no view."

    def _open(self, read: Callable[[], SavedView]) -> None:
        stored = self._state.stored
        self._session.messenger.run(
            _OPENING, lambda progress: restore(read(), stored, progress), self._apply
        )

    def _apply(self, restored: Restored) -> None:
        state, values, notices = self._state, restored.values, restored.problems
        if restored.upload_withheld:
            values = values | {"upload": state.upload}
            notices = notices if state.upload else [*notices, _UPLOAD_WITHHELD]
        state.param.update(**values, views_opened=state.views_opened + 1, notice=" ".join(notices))


def _complete_link(link: SavedView, stored: bytes) -> SavedView:
    """Add what the link leaves out, which its own tab still has after a reload."""
    with suppress(InputError):
        missing = link.missing(SavedView.from_file(stored))
        return link.model_copy(update=missing | {"left_out": (), "upload_withheld": False})
    return link
