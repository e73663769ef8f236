"""Loading and warming up the store, the health check, and each visitor's page."""

import gc
import logging
import sys
import time
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
import panel as pn
from bokeh.document import Document
from panel.io.resources import LOCAL_DIST
from panel.io.state import set_curdoc
from panel.viewable import Viewable
from tornado.ioloop import IOLoop
from tornado.web import RequestHandler
from tornado.websocket import WebSocketClosedError

from decoded_app.dashboard.components import ICON, TEMPLATES
from decoded_app.dashboard.shell import Shell
from decoded_app.dashboard.tasks import take_turn
from decoded_app.dataset import Dataset
from decoded_app.demo import find_store
from decoded_app.explore import aggregation
from decoded_app.explore.painting import Painter
from decoded_app.explore.scene import Scene
from decoded_app.explore.viewport import ViewRequest
from decoded_app.figures.figure_stars import Stars
from decoded_app.figures.gallery import FIGURES
from decoded_app.limiter import return_free_memory, share_one_heap
from decoded_app.panel_compat import (
    before_each_page,
    compress_responses,
    original_request,
    release_root,
    restrict_origins,
    send_every_message,
    send_without_delay,
)
from decoded_app.server.access import allows_origin, is_at_this_machine, refusal
from decoded_app.server.authentication import NOT_SET_UP, account_of, install_authentication
from decoded_app.server.outbox import Outbox, install_downloads
from decoded_app.state.snapshot import Snapshot
from decoded_app.state.view_state import ViewState
from nmf_core import ChannelModel
from nmf_core.errors import InputError
from nmf_core.grouping import group_stars
from nmf_core.limits import DEFAULT_CHI2_MAX
from nmf_core.store import Store, open_store

_LOG = logging.getLogger(__name__)
_HEALTH_CACHE_SECONDS = 20
"""The health check needs no login, so it must not be a way to keep the server busy."""
_WARM_UP_STARS = 4000
# Between them, these run every kernel of the figures.
_WARM_UP_FIGURES = (
    "generated_abundances", "fraction_maps", "chi2_by_circularity", "transition", "radial_modes",
    "fraction_errors", "star",
)  # fmt: skip
_SECONDS_BEFORE_FREEING = 2
_SECONDS_FOR_A_THREAD = 0.001
"""The event loop waits this long for the GIL after each read and write, if any thread is busy."""
_PARTIAL_COLLECTIONS = 1000
"""Between two automatic full ones. Python's own number is 10."""
MOST_PAGES = 100
"""Open at once, in each process."""
_open_pages: set[str] = set()


@cache
def prepare(store: Store | Path | None = None) -> Dataset:
    """Load the store and compile the kernels, once for all visitors and before any fork."""
    share_one_heap()
    if not isinstance(store, Store):
        store = open_store(store or find_store(), mapped=True)
    origin = store.path or store.manifest.inputs[0].name
    print(f"Preparing {len(store):,} stars from {origin}", file=sys.stderr, flush=True)
    dataset = Dataset(store)
    _warm_up(dataset)
    send_every_message()
    send_without_delay()
    compress_responses()
    before_each_page(take_turn)
    sys.setswitchinterval(_SECONDS_FOR_A_THREAD)
    install_authentication()
    install_downloads()
    restrict_origins(allows_origin)
    # Panel collects garbage after each visit, which would stall the others to scan every library.
    gc.collect()
    gc.freeze()
    # Between visits, a full collection would scan every open page and free next to nothing.
    gc.set_threshold(*gc.get_threshold()[:2], _PARTIAL_COLLECTIONS)
    logging.getLogger("asyncio").addFilter(_is_worth_logging)
    return dataset


def create_page(dataset: Dataset | None = None) -> Viewable:
    """Build one visitor's dashboard, or a page that says why they are refused."""
    context = pn.state.curdoc and pn.state.curdoc.session_context
    assert pn.state.curdoc and context
    # Else a page that a worker first meets on the websocket takes its styles from Panel's CDN.
    local = "/".join(filter(None, (pn.state.rel_path, LOCAL_DIST)))
    pn.state.curdoc.template_variables.update(dist_url=local, app_favicon=ICON)
    pn.state.curdoc.template = TEMPLATES.get_template("page.html")
    request = original_request(context)
    account = account_of(request)
    name = account.name if account else None
    try:
        reason = refusal(request, name)
    except InputError as error:
        _LOG.error("decoded: error: %s", error)
        reason = NOT_SET_UP
    if not reason and len(_open_pages) >= MOST_PAGES:
        reason = f"This server has {MOST_PAGES} pages open, its limit. Try again in a minute."
    if reason:
        template = TEMPLATES.get_template("access_denied.html")
        return pn.pane.HTML(template.render(reason=reason, account=account))
    outbox, loop = Outbox(name), context.server_context.application_context.io_loop
    shell = Shell(dataset or prepare(), account, is_at_this_machine(request), outbox.publish)
    page: Viewable = shell.page
    _open_pages.add(context.id)
    pn.state.on_session_destroyed(lambda closed: _close_page(closed.id, outbox, loop))
    return page


def _close_page(key: str, outbox: Outbox, loop: IOLoop) -> None:
    _open_pages.discard(key)
    outbox.close()
    if not _open_pages:
        loop.add_callback(loop.call_later, _SECONDS_BEFORE_FREEING, _free_closed_pages)


def _free_closed_pages() -> None:
    """Give back the memory of closed pages, unless that would hold up a new visitor."""
    if not _open_pages:
        gc.collect()  # Panel's own collection comes seconds later
        return_free_memory()


class Health:
    """The outcome of the latest attempt to draw the dashboard."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._good, self._due = dataset, False, 0.0

    def is_good(self) -> bool:
        """Return whether the dashboard can be drawn, trying again if the last try is old."""
        if time.monotonic() >= self._due:
            try:
                _render(self._dataset)
                self._good = True
            except Exception:
                _LOG.exception("The dashboard cannot be drawn")
                self._good = False
            self._due = time.monotonic() + _HEALTH_CACHE_SECONDS
        return self._good


class HealthHandler(RequestHandler):
    """Answers 200 while the dashboard can be drawn, and 503 otherwise."""

    def initialize(self, health: Health) -> None:
        """Take the route's argument."""
        self._health = health

    def get(self) -> None:
        """Answer with the state of health."""
        good = self._health.is_good()
        self.set_status(200 if good else 503)
        self.write("ok" if good else "the dashboard cannot be drawn")


def _warm_up(dataset: Dataset) -> None:
    """Compile the kernels and import the libraries that a first visitor would wait for."""
    store, values = dataset.store, np.linspace(0, 1, 64, dtype=np.float32)
    values.flags.writeable = False
    group_stars(np.column_stack([values, values]), 2).medians(values, values >= 0)
    mixtures = np.random.default_rng(0).random((200, 2)) @ np.eye(2, 6)
    ChannelModel(1).fit(mixtures, sigma=np.full_like(mixtures, 0.1))

    rows = np.arange(0, len(store), max(1, len(store) // _WARM_UP_STARS))
    stars = Stars(Snapshot.of(dataset), rows, allow_draft=True)
    for figure in map(FIGURES.__getitem__, _WARM_UP_FIGURES):
        with suppress(InputError):  # then no visitor can have it either
            figure.draw(stars, **figure.values({"star": 0}))
    dataset.mean_fractions(store.default_channels, DEFAULT_CHI2_MAX, None)
    aggregation.warm_up(len(store))
    import_module("decoded_app.charts.matplotlib_figure")
    import_module("nmf_core.projection")
    if dataset.has_quick_bands(store.default_channels):
        dataset.bands(store.default_channels)
    _render(dataset)


def _render(dataset: Dataset) -> None:
    """Build, paint and serialise the opening page, as for a visitor."""
    snapshot, document = ViewState(dataset).snapshot, Document()
    scene = Scene.of(snapshot)  # the page itself paints only for a browser
    Painter(scene).paint(ViewRequest.of(snapshot, 0, (100, 100)).viewport(scene), None)
    with set_curdoc(document):
        page = Shell(dataset).page
        root = page.get_root(document)
        try:
            document.add_root(root)
            document.to_json()
        finally:
            release_root(page, root)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Drop the traceback that Panel logs whenever a visitor leaves while it is sending."""
    return not (record.exc_info and isinstance(record.exc_info[1], WebSocketClosedError))
