"""The styles, layouts and light browser components that the pages are built from."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import panel as pn
import param
from bokeh.themes import Theme
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from decoded_app.charts.chart_html import typeset_html
from decoded_app.charts.colours import FONT, ColourBar
from decoded_app.panel_compat import OwnStylesheets, ScriptComponent
from decoded_app.state.saved_view import LARGEST_FILE
from decoded_app.state.snapshot import Snapshot
from decoded_app.state.view_state import ViewState, menu_key

_STATIC = Path(__file__).parent / "static"
ICON = "data:image/svg+xml," + quote(
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 9 9">'
    '<path d="M0 2h2v7H0" fill="#D55E00"/>'
    '<path d="M3 4h2v5H3" fill="#E9B000"/><path d="M6 0h2v9H6" fill="#0072B2"/></svg>'
)
BOKEH_THEME = Theme(
    json={
        "attrs": {
            "Plot": {"lod_threshold": None},
            "Axis": {
                "minor_tick_line_color": None,
                "major_tick_in": 0,
                "major_tick_out": 4,
                "major_label_standoff": 3,
                "major_label_text_font": FONT,
            },
        }
    }
)
"""The colours are not here, as Bokeh takes them from theme.css."""


class ColumnLayout(OwnStylesheets, pn.Column):
    """A column without Panel's stylesheets."""


class RowLayout(OwnStylesheets, pn.Row):
    """A row without Panel's stylesheets."""


def stack(*items: Any) -> ColumnLayout:
    """Put items one above another, at the full width."""
    return ColumnLayout(*items, sizing_mode="stretch_width")


TEMPLATES = Environment(
    loader=FileSystemLoader(_STATIC), autoescape=True, undefined=StrictUndefined
)
TEMPLATES.filters["thousands"] = "{:,}".format
TEMPLATES.filters["menu_key"] = menu_key
TEMPLATES.filters["typeset"] = typeset_html
_HELP: Any = TEMPLATES.get_template("help.html").module
TEMPLATES.globals.update(help=_HELP.help, help_terms=_HELP.TERMS)
_GRADIENT_STOPS = 24
_LONGEST_MESSAGE = 2 * LARGEST_FILE
"""Characters in all the chunks of one message. The largest view fits, encoded."""

Action = Callable[[dict[str, Any]], object]


def read_scripts(*file_names: str) -> str:
    """Join static JavaScript files into one module."""
    return "".join((_STATIC / name).read_text(encoding="utf-8") for name in file_names)


@cache
def read_styles(*file_names: str) -> tuple[str, ...]:
    """Return a component's `css`: the styles that all share, and then these static files."""
    return tuple(read_scripts(name) for name in ("dashboard.css", *file_names))


def bar_data(bar: ColourBar) -> dict[str, Any]:
    """Describe a colour bar for colour_ramp.js. A short palette is categorical, and not blended."""
    palette, step = bar.palette, len(bar.palette) // _GRADIENT_STOPS
    if step:
        stops = [*palette[::step], palette[-1]]
    else:
        stops = [f"{c} 0 {(n + 1) / len(palette):.1%}" for n, c in enumerate(palette)]
    return {
        "title": bar.title,
        "stops": ",".join(stops),
        "ticks": [[(index - bar.low) / (bar.high - bar.low), text] for index, text in bar.ticks],
    }


@dataclass
class _ChunkedMessage:
    """A long message, which chunked_messages.js has cut into chunks."""

    number: int = 0
    chunks: dict[int, str] = field(default_factory=dict)
    characters: int = 0

    def add(self, message: dict[str, Any]) -> Any:
        """Take one chunk, and return the whole message if this completes it."""
        self.characters += len(message["chunk"])
        if self.characters > _LONGEST_MESSAGE:  # the page refuses such input before sending it
            self.chunks.clear()
            return None
        self.chunks[message["index"]] = message["chunk"]
        if len(self.chunks) < message["count"]:
            return None
        chunks, self.chunks = self.chunks, {}
        return json.loads("".join(chunks[index] for index in sorted(chunks)))


class Component(ScriptComponent):
    """A component in the dashboard's style, which passes its script's messages to `on_action`."""

    css = read_styles()

    def __init__(self, on_action: Action | None = None, **params: Any) -> None:
        super().__init__(margin=0, **params)
        self._on_action = on_action
        self._incoming = _ChunkedMessage()

    def receive_message(self, message: Any) -> None:
        """Pass a message to `on_action`, once all of its chunks have arrived."""
        if isinstance(message, dict) and "chunk" in message:
            if message["transfer"] != self._incoming.number:
                self._incoming = _ChunkedMessage(message["transfer"])
            if (message := self._incoming.add(message)) is None:
                return
        if self._on_action:
            self._on_action(message)


class Template(Component):
    """A Jinja template, escaped. An element with `data-action` reports its clicks and edits.

    `css` names a static file with the template's own styles.
    """

    markup = param.String()
    script = read_scripts("morph_dom.js", "chunked_messages.js", "pick_column.js", "template.js")

    def __init__(
        self, file_name: str, on_action: Action | None = None, css: str = "", **params: Any
    ) -> None:
        super().__init__(on_action, **({"sizing_mode": "stretch_width"} | params))
        if css:
            self.css = read_styles(css)
        self._template = TEMPLATES.get_template(file_name)

    def fill(self, **context: Any) -> None:
        """Render the template with these values."""
        self.markup = self._template.render(**context)

    def bind(self, state: ViewState, context: Callable[[Snapshot], dict[str, Any]]) -> Self:
        """Render the template with `context(snapshot)`, now and whenever that changes."""
        self.fill(**context(state.snapshot))
        state.watch(lambda: self.fill(**context(state.snapshot)), context)
        return self

    def reset_fields(self) -> None:
        """Put every field back to its value in the markup."""
        self.send_message("all")

    def reset_sent_fields(self) -> None:
        """Put back only the text fields that have been sent and not typed in since."""
        self.send_message("sent")
