"""The form of the page Your stars: the uploaded tables, and how each is read and put on scale."""

from base64 import b64decode
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from decoded_app.charts.colours import UPLOAD_COLOURS
from decoded_app.dashboard.session import Session
from decoded_app.state.upload_columns import (
    Changes,
    column_roles,
    entered_value,
    in_page_words,
    open_questions,
    role_changes,
    role_label,
    role_menu,
)
from decoded_app.state.uploads import (
    LARGEST_UPLOAD,
    LONGEST_UPLOAD_NAME,
    MOST_UPLOADED_ROWS,
    MOST_UPLOADS,
    Upload,
    placed_among,
    too_large,
)
from nmf_core.catalog import SampleSettings
from nmf_core.errors import InputError

_OFFSETS = {"common": "Stars in common", "population": "A matched population", "none": "Nothing"}
_MOST_LISTED = 40
"""Of a table with more columns, those that are not used are listed only on request."""


class UploadForm:
    """Lists the visitor's tables, and shows the reading of the open one for correction.

    `download` takes a file's stem, its format's suffix, and a function that makes the table.
    """

    def __init__(
        self,
        session: Session,
        formats: Mapping[str, str],
        download: Callable[[str, str, Callable[[], pd.DataFrame]], None],
    ) -> None:
        self._state, self._messenger = session.state, session.messenger
        self._formats, self._download = formats, download
        self._open = -1
        """The colour of the table that is open, which stays with it through every change."""
        self._tab, self._edited, self._lists_all = "columns", -1, False
        self.layout = session.template("upload.html", self._on_action, css="upload.css")
        self._state.watch(self._draw, lambda snapshot: snapshot.uploads)
        self._draw()

    def _find(self, colour: int) -> Upload | None:
        return next((each for each in self._state.uploads if each.colour == colour), None)

    def _draw(self) -> None:
        uploads = self._state.uploads
        upload = self._find(self._open) or next(iter(uploads), None)
        self.layout.fill(
            uploads=uploads,
            upload=upload,
            colours=UPLOAD_COLOURS,
            limits={"bytes": LARGEST_UPLOAD, "stars": MOST_UPLOADED_ROWS, "tables": MOST_UPLOADS},
            **(self._details(upload) if upload else {}),
        )

    def _details(self, upload: Upload) -> dict[str, Any]:
        if upload.reading is None:
            return {}
        review = upload.reading.review
        columns = column_roles(review, upload.settings)
        plain = partial(in_page_words, file_name=upload.file_name)
        questions = open_questions(review)
        return {
            "formats": self._formats,
            "tab": self._tab,
            "plain": plain,
            "questions": questions,
            "columns": columns,
            "edited": self._edited,
            "is_wide": len(columns) > _MOST_LISTED,
            "lists_all": self._lists_all,
            "roles": role_menu(self._state.store.elements, columns),
            "constants": {
                f"columns.{role}.value": (role_label(role), choice.value)
                for role, choice in upload.settings.columns.items()
                if choice.value
            },
            "has_logeps": any(column.role.endswith("_logeps") for column in columns),
            "offset_sources": _OFFSETS,
            "is_corrected": upload.settings != SampleSettings(),
        }

    def _on_action(self, message: dict[str, Any]) -> None:
        state, action, value = self._state, message["action"], message["value"]
        if action == "upload":
            self._add(value, message.get("content"))
            return
        upload = self._find(int(message["table"]))
        if upload is None or upload.reading is None:
            return
        match action:
            case "open":
                self._show(upload)
            case "tab":
                self._tab = value
            case "edit":
                self._edited = -1 if self._edited == int(value) else int(value)
            case "list all":
                self._lists_all = not self._lists_all
            case "hide":
                self._put(replace(upload, hidden=not upload.hidden), upload)
            case "rename":
                self._put(replace(upload, label=value.strip()), upload)
                self.layout.reset_sent_fields()
            case "remove":
                state.set_uploads(tuple(each for each in state.uploads if each is not upload))
            case "export":
                projected = partial(upload.projected, state.store, state.model)
                self._download("projected", message["format"], lambda: projected().stars)
            case "offsets" if value in _OFFSETS:
                self._read(replace(upload, offsets=value), upload)
            case "reset":
                self._read(replace(upload, settings=SampleSettings()), upload)
            case _:
                settings = upload.settings.updated(_corrections(upload, message))
                self._read(replace(upload, settings=settings), upload)
        self._draw()

    def _show(self, upload: Upload) -> None:
        self._open, self._edited, self._lists_all = upload.colour, -1, False

    def _add(self, file_name: str, content: str | None) -> None:
        if content is None:
            raise InputError(too_large(file_name))
        upload = Upload(file_name[-LONGEST_UPLOAD_NAME:], b64decode(content))
        placed_among(self._state.uploads, upload)  # refuses what it can before the slow reading
        self._read(upload, None)

    def _put(self, new: Upload, old: Upload | None) -> None:
        self._state.set_uploads(placed_among(self._state.uploads, new, old))

    def _read(self, changed: Upload, old: Upload | None) -> None:
        """Read a new table, or one whose reading is corrected, and then put it in the list."""
        state = self._state
        read = partial(changed.read, state.store, state.model)

        def finish(new: Upload) -> None:
            if old is None:
                self._put(new, None)
                self._show(state.uploads[-1])
                self._tab = "columns"
            elif new.refusal and new.offsets != old.offsets and not old.refusal:
                raise InputError(new.refusal)
            # It may have been renamed, hidden or removed meanwhile.
            elif now := self._find(old.colour):
                self._put(replace(new, label=now.label, hidden=now.hidden), now)
            state.notice = ""
            self._draw()

        self._messenger.run(f"Reading {changed.name}", lambda _: read(), finish)


def _corrections(upload: Upload, message: dict[str, Any]) -> Changes:
    """Return the changes to an upload's settings that a message of the form asks for."""
    assert upload.reading
    review = upload.reading.review
    match message["action"]:
        case "role":
            column = column_roles(review, upload.settings)[int(message["place"])]
            return role_changes(column, message["role"], message.get("unit", column.unit).strip())
        case "answer":
            asked = (q for q in open_questions(review) if q.cause == message["cause"])
            return next((q.answers.get(message["value"], {}) for q in asked), {})
    setting = message["setting"]
    return {setting: entered_value(setting, message.get("text", message["value"]))}
