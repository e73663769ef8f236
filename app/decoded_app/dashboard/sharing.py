"""Sharing a view: the link in the address bar, and view files."""

from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from decoded_app.dashboard.components import Template
from decoded_app.dashboard.session import Session
from decoded_app.state.saved_view import LARGEST_FILE, Restored, SavedView, restore, save
from decoded_app.state.topcat import Topcat
from nmf_core.errors import InputError

_ADDRESS_DELAY_MS = 200
"""The address waits, so that it never holds up a repaint."""
_OPENING = "Opening the view"
_UPLOAD_WITHHELD = (
    "This view was made with an uploaded table, which it does not include. "
    "To see those stars, upload the table on the Your stars page."
)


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
        self.layout = Template("saved_view.html", self._on_action, css="sidebar.css").bind(
            session.state, lambda snapshot: fixed | {"uploads": snapshot.uploads}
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
        self._session.messenger.start_browser_history()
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
            values = values | {"uploads": state.uploads}
            notices = notices if state.uploads else [*notices, _UPLOAD_WITHHELD]
        state.param.update(**values, views_opened=state.views_opened + 1, notice=" ".join(notices))


class TopcatButton:
    """The button that sends the selection to TOPCAT, whose subsets then come back by themselves."""

    def __init__(self, session: Session) -> None:
        self._session, self._state, document = session, session.state, session.document
        topcat = self._topcat = Topcat(lambda: document.add_next_tick_callback(self._receive))
        document.on_session_destroyed(lambda context: topcat.close())
        self.layout = session.template("topcat.html", self._send)
        self.layout.fill(sent=0)

    def _send(self, _: dict[str, Any]) -> None:
        snapshot, self._state.notice = self._state.snapshot, ""
        self._session.messenger.run(
            "Sending to TOPCAT",
            lambda _: self._topcat.send(snapshot),
            lambda sent: self.layout.fill(sent=sent),
        )

    def _receive(self) -> None:
        try:
            self._topcat.keep_subsets(self._state)
        except InputError as error:
            self._topcat.discard_subsets()
            self._state.notice = f"TOPCAT's subset was not kept. {error.sentence()}"


def _complete_link(link: SavedView, stored: bytes) -> SavedView:
    """Add what the link leaves out, which its own tab still has after a reload."""
    with suppress(InputError):
        missing = link.missing(SavedView.from_file(stored))
        return link.model_copy(update=missing | {"left_out": (), "upload_withheld": False})
    return link
