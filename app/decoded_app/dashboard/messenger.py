"""A visitor's one long job, with its progress; files to download; the address bar.

Files travel over the page's own connection, so no address exposes them.
"""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import param
from bokeh.document import Document

from decoded_app.dashboard.components import Component, script, sentence
from decoded_app.dashboard.newest import Job
from decoded_app.view.state import ViewState
from nmf_core.errors import InputError
from nmf_core.progress import Progress

Result = TypeVar("Result")

_LOG = logging.getLogger(__name__)


class Messenger(Component):
    status = param.String(doc="Shown at the foot of the window, with a button to cancel")
    token = param.String(doc="The view, for the address bar")
    recalling = param.Boolean(False, doc="Whether the tab is asked for the view that it kept")
    _esm = script("typeset.js", "keeping.js", "messenger.js")

    def __init__(self, document: Document, state: ViewState) -> None:
        super().__init__(self._act)
        self._document, self._state = document, state
        self._job: Job | None = None
        self.running = ""
        """The title of the job that is under way."""
        self._recalled: Callable[[bytes | None], None] | None = None

    def run(
        self, title: str, work: Callable[[Progress], Result], finish: Callable[[Result], object]
    ) -> None:
        """`work` runs off the event loop. Whatever goes wrong is told to the visitor."""
        if self._job:
            self._state.notice = "Wait for the job at the foot of the window, or cancel it."
            return

        def done(outcome: Future[Result]) -> None:
            cancelled, self._job, self.status = job.cancelled, None, ""
            self.running = ""
            try:
                if not cancelled:
                    finish(outcome.result())
            except InputError as error:
                self._state.notice = sentence(error)
            except Exception:
                _LOG.exception("%s failed", title)
                self._state.notice = f"{title} failed. The server's log says why."

        self.running, self.status = title, f"{title}…"
        job = self._job = Job(self._document, lambda text: setattr(self, "status", text))
        job.start(work, done)

    def send(self, file_name: str, make: Callable[[], bytes]) -> None:
        name = ("synthetic_" if self._state.store.manifest.synthetic else "") + file_name
        self.run(
            f"Writing {name}",
            lambda _: make(),
            lambda content: self._send_msg({"name": name, "content": content}),
        )

    def keep(self, view: bytes) -> None:
        """Have the tab keep a whole view beside its link."""
        self._send_msg({"keep": view})

    def recall(self, then: Callable[[bytes | None], None]) -> None:
        self.recalling, self._recalled = True, then

    def _act(self, message: dict[str, Any]) -> None:
        if message["action"] == "recalled" and (then := self._recalled):
            self._recalled = None
            then(message["content"].encode() if message.get("content") else None)
        elif message["action"] == "cancel" and self._job:
            self._job.cancelled, self.status = True, "Cancelling…"
