"""Warming the server up, and checking that it can draw the dashboard."""

import logging
import time
from contextlib import suppress
from importlib import import_module

import numpy as np
from bokeh.document import Document
from panel.io.state import set_curdoc
from tornado.web import RequestHandler

from decoded_app.dashboard.shell import Shell
from decoded_app.dataset import Dataset
from decoded_app.explore.painting import Painter
from decoded_app.explore.scene import Scene, ViewRequest
from decoded_app.figures.pages import FIGURES
from decoded_app.figures.stars import Stars
from decoded_app.server.compat import release_root
from decoded_app.state.snapshot import Snapshot
from decoded_app.state.view_state import ViewState
from nmf_core import ChannelModel
from nmf_core.errors import InputError
from nmf_core.grouping import group_stars

_LOG = logging.getLogger(__name__)
_SECONDS_VALID = 20
"""The address needs no login, so it must not be a way to keep the server busy."""


def render(dataset: Dataset) -> None:
    """Build, paint and serialise the opening page, as for a visitor."""
    state, document = ViewState(dataset), Document()
    scene = Scene.of(state)  # the page's own pictures come from a cache
    Painter(scene).paint(ViewRequest.of(state, 0, (100, 100)).viewport(scene), None)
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


_STARS = 4000
# Between them, these run every kernel of the figures.
_FIGURES = (
    "generated_abundances", "fraction_maps", "chi2_by_circularity", "transition", "radial_modes",
    "fraction_errors", "star",
)  # fmt: skip


def warm_up(dataset: Dataset) -> None:
    store, values = dataset.store, np.linspace(0, 1, 64, dtype=np.float32)
    values.flags.writeable = False
    group_stars(np.column_stack([values, values]), 2).medians(values, values >= 0)
    mixtures = np.random.default_rng(0).random((200, 2)) @ np.eye(2, 6)
    ChannelModel(1).fit(mixtures, sigma=np.full_like(mixtures, 0.1))

    rows = np.arange(0, len(store), max(1, len(store) // _STARS))
    stars = Stars(dataset, Snapshot.of(store), rows, allow_draft=True)
    for figure in map(FIGURES.__getitem__, _FIGURES):
        with suppress(InputError):  # then no visitor can have it either
            figure.draw(stars, **figure.values({"star": 0}))
    import_module("decoded_app.charts.matplotlib_figure")
    import_module("nmf_core.projection")
    if dataset.has_quick_bands(store.default_channels):
        dataset.bands(store.default_channels)
    render(dataset)
