"""The Explore page in a notebook's cell, with no server of its own.

Each output is an iframe with a Bokeh document, whose changes travel over the kernel's connection.
The frame keeps the page's styles, keys and version of Bokeh apart from the notebook's.
"""

import asyncio
import json
from collections.abc import Callable
from functools import cache, partial
from threading import Thread
from typing import Any

import anywidget
from bokeh.core.json_encoder import serialize_json
from bokeh.resources import Resources
from panel.io.model import diff
from panel.io.resources import DIST_DIR

from decoded_app.dashboard.components import (
    BOKEH_THEME,
    TEMPLATES,
    ColumnLayout,
    RowLayout,
    read_scripts,
)
from decoded_app.dashboard.explore_page import ExplorePage
from decoded_app.dashboard.session import Session
from decoded_app.dashboard.sidebar import Sidebar
from decoded_app.dashboard.tasks import EmbeddedDocument
from decoded_app.explore.aggregation import warm_up
from decoded_app.panel_compat import release_root
from decoded_app.state.view_state import ViewState

_MOST_FRAMES = 4
"""Of one view. A tab that is closed may not say so, and its frames would be painted for ever."""
_SHOWN_ELSEWHERE = "These views are shown in later outputs. Run this cell to bring them back here."


class InlineViews(anywidget.AnyWidget):
    """A widget that shows a state's linked views wherever it is displayed.

    Make it in a cell. All of its work is then done on the loop that runs the cells, so that a brush
    never changes the state while the user's code reads it.
    """

    _esm = read_scripts("inline_views.js")

    def __init__(self, state: ViewState) -> None:
        super().__init__()
        self._state, self._loop = state, asyncio.get_running_loop()
        self._frames: dict[str, _Frame] = {}
        # JupyterLab may deliver a widget's messages on another thread.
        self.on_msg(lambda _, message, __: self._loop.call_soon_threadsafe(self._receive, message))
        # While the browser loads its scripts.
        Thread(target=warm_up, args=[len(state.store)], daemon=True).start()

    def _receive(self, message: dict[str, Any]) -> None:
        key = message["frame"]
        match message["action"]:
            case "open":
                if len(self._frames) >= _MOST_FRAMES:
                    self._close(next(iter(self._frames)))
                try:
                    self._frames[key] = _Frame(self._state, self._loop, partial(self._send_to, key))
                except Exception as error:
                    self._send_to(key, closed=f"The linked views could not be drawn: {error!r}")
                    raise
            case "patch" if key in self._frames:
                self._frames[key].apply(json.loads(message["patch"]))
            case "close" if key in self._frames:
                self._close(key)

    def _close(self, key: str) -> None:
        self._frames.pop(key).close()
        self._send_to(key, closed=_SHOWN_ELSEWHERE)

    def _send_to(self, key: str, **content: object) -> None:
        self.send({"frame": key, **content})


class _Frame:
    """One iframe's page and document."""

    def __init__(
        self,
        state: ViewState,
        loop: asyncio.AbstractEventLoop,
        send: Callable[..., None],
    ) -> None:
        self._state, self._send = state, send
        self._events: list[Any] = []
        document = self._document = EmbeddedDocument(loop)
        document.theme = BOKEH_THEME
        earlier = _watchers(state)
        self._page = _page(Session(state, document))
        self._watchers = [w for key, w in _watchers(state).items() if key not in earlier]
        self._root = self._page.get_root(document)
        document.add_root(self._root)
        head = TEMPLATES.get_template("theme.html").render()
        content = serialize_json(document.to_json(deferred=False))
        send(head=head, scripts=_scripts(), document=content)
        document.on_change(self._collect)

    def apply(self, patch: Any) -> None:
        """Make the changes that the browser has sent."""
        self._document.apply_json_patch(patch, setter=self)

    def close(self) -> None:
        """Stop following the state, which outlives the frame."""
        self._document.is_open = False
        for watcher in self._watchers:
            self._state.param.unwatch(watcher)
        release_root(self._page, self._root)

    def _collect(self, event: Any) -> None:
        if event.setter is not self:
            if not self._events:
                self._document.add_next_tick_callback(self._flush)
            self._events.append(event)

    def _flush(self) -> None:
        events, self._events = self._events, []
        if message := diff(self._document, binary=False, events=events):
            self._send(patch=serialize_json(message.content))


def _page(session: Session) -> ColumnLayout:
    """Put the dashboard's sidebar beside its Explore page."""
    state = session.state
    heading = session.template("inline_heading.html", lambda _: None, css="inline_heading.css")
    heading.fill(manifest=state.store.manifest)
    parts = session.banner(), ExplorePage(session).layout
    main = ColumnLayout(*parts, css_classes=["main"], sizing_mode="stretch_both")
    body = RowLayout(Sidebar(session).layout, main, sizing_mode="stretch_both")
    body.css = (read_scripts("frame.css"),)
    return session.root(heading, body, sizing_mode="stretch_both")


def _watchers(state: ViewState) -> dict[int, Any]:
    by_parameter = state.param.watchers.values()
    return {id(w): w for kinds in by_parameter for w in kinds.get("value", ())}


@cache
def _scripts() -> list[str]:
    """Return Bokeh's and Panel's scripts, which are sent to each frame and not saved with it."""
    bundles: Any = ["bokeh", "bokeh-widgets", "bokeh-tables"]
    files = [*DIST_DIR.glob("bundled/reactiveesm/*/dist/*.js"), DIST_DIR / "panel.min.js"]
    bokeh = Resources("inline", components=bundles, log_level="warn").js_raw
    return [*bokeh, *(file.read_text(encoding="utf-8") for file in files)]
