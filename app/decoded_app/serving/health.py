"""Whether the dashboard can be drawn. A crashed app still answers 200, so this draws it."""

import logging
import time

from bokeh.document import Document
from panel.io.state import set_curdoc
from tornado.web import RequestHandler

from decoded_app.dashboard.explore.picture import Painter
from decoded_app.dashboard.explore.scene import Frame, Scene
from decoded_app.dashboard.shell import Shell
from decoded_app.dataset import Dataset
from decoded_app.serving.compat import release_root
from decoded_app.view.state import ViewState

_LOG = logging.getLogger(__name__)
_SECONDS_VALID = 20
"""The address needs no login, so it must not be a way to keep the server busy."""


def render(dataset: Dataset) -> None:
    """Build, paint and serialise the opening page, as for a visitor."""
    state, document = ViewState(dataset), Document()
    scene = Scene.of(state)  # the page's own pictures come from a cache
    Painter(scene).paint(Frame.of(state, 0, (100, 100)).viewport(scene), None)
    with set_curdoc(document):
        page = Shell(dataset).page
        root = page.get_root(document)
        try:
            document.add_root(root)
            document.to_json()
        finally:
            release_root(page, root)


class Health:
    """The outcome of the latest attempt to draw the dashboard."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._good, self._due = dataset, False, 0.0

    def is_good(self) -> bool:
        """Return whether the dashboard can be drawn, trying again if the last try is old."""
        if time.monotonic() >= self._due:
            try:
                render(self._dataset)
                self._good = True
            except Exception:
                _LOG.exception("The dashboard cannot be drawn")
                self._good = False
            self._due = time.monotonic() + _SECONDS_VALID
        return self._good


class HealthHandler(RequestHandler):
    """Answers 200 while the dashboard can be drawn, and 503 otherwise."""

    def initialize(self, health: Health) -> None:
        self._health = health

    def get(self) -> None:
        good = self._health.is_good()
        self.set_status(200 if good else 503)
        self.write("ok" if good else "the dashboard cannot be drawn")
