"""Keeping the view in the address bar, and saving and opening it as a file."""

from base64 import b64decode
from contextlib import suppress
from typing import Any

from decoded_app.dashboard.components import Template
from decoded_app.dashboard.visit import Visit
from decoded_app.view.restoring import Restored, restore, save
from decoded_app.view.saved import LARGEST_FILE, SavedView
from decoded_app.view.state import ViewState
from nmf_core.errors import InputError

_PAUSE = 200
"""In milliseconds. The address waits, so that it never holds up a repaint."""


class Sharing:
    def __init__(self, visit: Visit) -> None:
        self._visit, self._state = visit, visit.state
        self._pending, self._left_out = False, tuple[str, ...]()
        self._kept: dict[str, Any] = {}
        self.layout = Template("source.html", self._act, sizing_mode="stretch_width")
        self.layout.fill(manifest=self._state.store.manifest, limit=LARGEST_FILE)

    def open_link(self, token: str) -> None:
        """At once, unless that may hold up other visitors."""
        try:
            saved = SavedView.from_token(token)
        except InputError as error:
            self._state.notice = f"{error} This is the opening view."
            return
        if saved.left_out:
            self._visit.messenger.recall(lambda kept: self._complete(saved, kept))
        elif saved.may_be_slow:
            self._open(saved)
        else:
            self._apply(restore(saved, self._state.stored))

    def _complete(self, link: SavedView, kept: bytes | None) -> None:
        """After a reload, the tab still has what its own link had no room for."""
        if kept:
            with suppress(InputError):
                missing = link.missing(SavedView.from_file(kept))
                link = link.model_copy(update=missing | {"left_out": ()})
        self._open(link)

    def keep_address(self) -> None:
        names = [name for name in ViewState.param if name not in ("name", "notice")]
        self._state.param.watch(self._note_change, names)

    def _note_change(self, *_: object) -> None:
        if not self._pending:
            self._pending = True
            self._visit.document.add_timeout_callback(self._write_address, _PAUSE)

    def _write_address(self) -> None:
        self._pending = False
        whole = save(self._state)
        view = whole.for_link()
        if (missing := view.missing(whole)) != self._kept:
            self._kept = missing
            self._visit.messenger.keep(whole.model_dump_json().encode() if missing else b"")
        self._visit.messenger.token = view.token()
        if set(view.left_out) - set(self._left_out):
            lacking = " and ".join(view.left_out)
            self._state.notice = f"A link has no room for {lacking}: to share all, use Save view."
        self._left_out = view.left_out

    def _act(self, message: dict[str, Any]) -> None:
        if message["action"] == "save":
            self._visit.messenger.send("view.json", save(self._state).to_file)
            return
        name = message["value"]
        try:
            if "content" not in message:
                raise InputError(f"{name} is over {LARGEST_FILE // 10**6} MB, so it is no view.")
            self._open(SavedView.from_file(b64decode(message["content"]), name))
        except InputError as error:
            self._state.notice = str(error)

    def _open(self, saved: SavedView) -> None:
        stored = self._state.stored
        self._visit.messenger.run(
            "Opening the view", lambda progress: restore(saved, stored, progress), self._apply
        )

    def _apply(self, restored: Restored) -> None:
        self._state.param.update(
            **restored.values,
            views_opened=self._state.views_opened + 1,
            notice=" ".join(restored.problems),
        )
