"""The store and each visitor's page. `panel serve app` and `decoded serve` both come here."""

import gc
import logging
import sys
from functools import cache
from pathlib import Path

import panel as pn
from panel.io.resources import LOCAL_DIST
from panel.viewable import Viewable
from tornado.websocket import WebSocketClosedError

from decoded_app.dashboard.components import ICON, TEMPLATES
from decoded_app.dashboard.shell import Shell
from decoded_app.dataset import Dataset
from decoded_app.demo import find_store
from decoded_app.limiter import share_one_heap
from decoded_app.server.access import allows_origin, refusal
from decoded_app.server.authentication import NOT_SET_UP, account_of, install_authentication
from decoded_app.server.compat import original_request, restrict_origins, send_every_message
from decoded_app.server.health import warm_up
from nmf_core.errors import InputError
from nmf_core.store import open_store

MOST_PAGES = 100
"""Open at once, in each process."""

_LOG = logging.getLogger(__name__)
_open_pages: set[str] = set()


@cache
def prepare(path: Path | None = None) -> Dataset:
    """Load the store and compile the kernels, once for all visitors and before any fork."""
    share_one_heap()
    store = open_store(path or find_store(), mapped=True)
    print(f"Preparing {len(store):,} stars from {store.path}", file=sys.stderr, flush=True)
    dataset = Dataset(store)
    warm_up(dataset)
    send_every_message()
    install_authentication()
    restrict_origins(allows_origin)
    # Panel collects garbage after each visit, which would stall the others to scan every library.
    gc.collect()
    gc.freeze()
    logging.getLogger("asyncio").addFilter(_is_news)
    return dataset


def _is_news(record: logging.LogRecord) -> bool:
    """Panel logs a traceback whenever a visitor leaves while it is sending."""
    return not (record.exc_info and isinstance(record.exc_info[1], WebSocketClosedError))


def visit(dataset: Dataset | None = None) -> Viewable:
    """One visitor's page, or the reason why they get none."""
    context = pn.state.curdoc and pn.state.curdoc.session_context
    assert pn.state.curdoc and context
    # Else a page that a worker first meets on the websocket takes its styles from Panel's CDN.
    local = "/".join(filter(None, (pn.state.rel_path, LOCAL_DIST)))
    pn.state.curdoc.template_variables.update(dist_url=local, app_favicon=ICON)
    request = original_request(context)
    account = account_of(request)
    try:
        reason = refusal(request, account.name if account else None)
    except InputError as error:
        _LOG.error("decoded: error: %s", error)
        reason = NOT_SET_UP
    if not reason and len(_open_pages) >= MOST_PAGES:
        reason = f"This server has {MOST_PAGES} pages open, its limit. Try again in a minute."
    if reason:
        template = TEMPLATES.get_template("turned_away.html")
        return pn.pane.HTML(template.render(reason=reason, account=account))
    page: Viewable = Shell(dataset or prepare(), account).page
    _open_pages.add(context.id)
    pn.state.on_session_destroyed(lambda closed: _open_pages.discard(closed.id))
    return page
