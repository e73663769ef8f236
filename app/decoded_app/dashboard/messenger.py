"""What one visitor's pages share: a long job, downloads and the address bar.

Files travel over the page's own connection, so no address exposes them.
"""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

import param
from bokeh.document import Document

from decoded_app.dashboard.components import Action, Component, Template, read_scripts, sentence
from decoded_app.dashboard.sidebar import Counts
from decoded_app.dashboard.tasks import BackgroundTask
from decoded_app.state.view_state import ViewState
from nmf_core.errors import InputError
from nmf_core.progress import Progress

Result = TypeVar("Result")

_LOG = logging.getLogger(__name__)
_PIECE = 4_000_000
"""In bytes. Bokeh's limit for a message is 20 MiB."""
_NOT_KEPT = (
    "This browser would not store what the link leaves out, so a reload would lose it: "
    "use Save view."
)


class Messenger(Component):
    """Carries what is not drawn between the server and the tab."""

    status = param.String(doc="Shown at the foot of the window, with a button to cancel")
    running = param.String(doc="The title of the job that is under way")
    address = param.Dict({}, doc="The link's token, and the revision of what is kept beside it")
    recalling = param.Boolean(False, doc="Whether the tab is asked for the view that it kept")
    ready = param.Boolean(False, doc="Whether the tab listens, and has answered `recalling`")
    _esm = read_scripts("typeset.js", "sending.js", "keeping.js", "messenger.js")

    def __init__(self, document: Document, state: ViewState) -> None:
        super().__init__(self._act)
        self._document, self._state = document, state
        self._job: BackgroundTask | None = None
        self._recalled: Callable[[bytes], None] | None = None
        self._revision = 0

    def run(
        self, title: str, work: Callable[[Progress], Result], finish: Callable[[Result], object]
    ) -> None:
        """`work` runs off the event loop. Whatever goes wrong is told to the visitor."""
        if self._job or self._recalled:
            self._state.notice = "Wait for the job at the foot of the window, or cancel it."
            return

        def done(outcome: Future[Result]) -> None:
            cancelled, self._job, self.status = job.cancelled, None, ""
            try:
                if not cancelled:
                    finish(outcome.result())
            except InputError as error:
                self._state.notice = sentence(error)
            except Exception:
                _LOG.exception("%s failed", title)
                self._state.notice = f"{title} failed. The server's log says why."
            self.running = ""

        self.running, self.status = title, f"{title}…"
        job = self._job = BackgroundTask(self._document, lambda text: setattr(self, "status", text))
        job.start(work, done)

    def send(self, file_name: str, make: Callable[[], bytes]) -> None:
        """Make a file off the event loop, and have the browser download it."""
        name = ("synthetic_" if self._state.store.manifest.synthetic else "") + file_name
        self.run(f"Writing {name}", lambda _: make(), lambda made: self._transfer(made, name=name))

    def set_address(self, token: str, kept: bytes | None = None) -> None:
        """Show a link in the address bar. `kept` replaces the view that the tab keeps beside it."""
        if kept is not None:
            self._revision += 1
            self._transfer(kept, revision=self._revision)
        self.address = {"token": token, "revision": self._revision}

    def recall(self, then: Callable[[bytes], None]) -> None:
        """Ask the tab for the view that it kept, which is empty if there is none."""
        self.recalling, self._recalled, self.status = True, then, "Opening the view…"

    def _transfer(self, content: bytes, **purpose: object) -> None:
        for start in range(0, len(content) or 1, _PIECE):
            end = start + _PIECE
            self._send_msg({**purpose, "piece": content[start:end], "last": end >= len(content)})

    def _act(self, message: dict[str, Any]) -> None:
        match message["action"]:
            case "ready":
                then, self._recalled = self._recalled, None
                if then:
                    then(message["kept"].encode())
                self.ready = True
            case "not kept":
                self._state.notice = _NOT_KEPT
            case "cancel" if self._job:
                self._job.cancelled, self.status = True, "Cancelling…"


@dataclass(frozen=True)
class Visit:
    state: ViewState
    document: Document
    counts: Counts
    messenger: Messenger

    def template(self, file_name: str, act: Action, **params: Any) -> Template:
        """One whose refused actions are explained in the banner."""

        def explained(message: dict[str, Any]) -> None:
            try:
                act(message)
            except InputError as error:
                self.state.notice = sentence(error)

        return Template(file_name, explained, **({"sizing_mode": "stretch_width"} | params))
