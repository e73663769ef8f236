"""Files for the visitor. They travel over the page's own connection, so no address exposes them."""

import logging
from collections.abc import Callable
from concurrent.futures import Future

import param
from bokeh.document import Document

from decoded_app.dashboard.components import Component, script
from decoded_app.dashboard.newest import in_background
from nmf_core.errors import InputError

_LOG = logging.getLogger(__name__)


class Downloads(Component):
    status = param.String(doc="Shown at the foot of the window until it is clicked")
    _esm = script("typeset.js", "downloads.js")

    def __init__(self, document: Document, synthetic: bool) -> None:
        super().__init__()
        self._document, self._prefix = document, "synthetic_" if synthetic else ""
        self._working = False

    def send(self, file_name: str, make: Callable[[], bytes]) -> None:
        """`make` runs off the event loop, and for one file at a time."""
        if self._working:
            return
        name, self._working = self._prefix + file_name, True
        self.status = f"Writing {name}…"

        def finish(content: Future[bytes]) -> None:
            self._working = False
            try:
                self._send_msg({"name": name, "content": content.result()})
                self.status = ""
            except InputError as error:
                self.status = str(error)
            except Exception:
                _LOG.exception("A file could not be written")
                self.status = f"{name} could not be written. The server's log says why."

        in_background(self._document, make, finish)
