"""The styles, layouts and light browser components that the pages are built from."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import quote

import panel as pn
import param
from bokeh.themes import Theme
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from panel.custom import Child, JSComponent
from panel.reactive import Reactive

from decoded_app.charts.chart import SUBSCRIPT
from decoded_app.charts.colours import FONT, MUTED, RULE, ColourBar
from decoded_app.state.saved_view import LARGEST_FILE
from decoded_app.state.view_state import menu_key
from nmf_core.errors import InputError

STATIC = Path(__file__).parent / "static"
ICON = "data:image/svg+xml," + quote(
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 9 9">'
    '<path d="M0 2h2v7H0" fill="#D55E00"/>'
    '<path d="M3 4h2v5H3" fill="#E9B000"/><path d="M6 0h2v9H6" fill="#0072B2"/></svg>'
)
SIDEBAR: dict[str, Any] = {
    "width": 256,
    "sizing_mode": "stretch_height",
    "styles": {"padding": "8px 12px", "overflow-y": "auto", "border-right": f"1px solid {RULE}"},
}

BOKEH = Theme(
    json={
        "attrs": {
            "Plot": {"outline_line_color": RULE, "lod_threshold": None},
            "Axis": {
                "axis_line_color": RULE,
                "major_tick_line_color": MUTED,
                "minor_tick_line_color": None,
                "major_tick_in": 0,
                "major_tick_out": 4,
                "major_label_standoff": 3,
                "major_label_text_font": FONT,
                "major_label_text_color": MUTED,
            },
        }
    }
)


class OwnStyles(Reactive):
    _own_styles: ClassVar[list[str]] = []

    def _process_param_change(self, params: dict[str, Any]) -> dict[str, Any]:
        properties = super()._process_param_change(params)
        if "stylesheets" in properties:
            properties["stylesheets"] = list(self._own_styles)
        return properties


class ColumnLayout(OwnStyles, pn.Column):
    pass


class RowLayout(OwnStyles, pn.Row):
    pass


class GridLayout(OwnStyles, pn.GridBox):
    pass


def stack(*items: Any) -> ColumnLayout:
    return ColumnLayout(*items, sizing_mode="stretch_width")


TEMPLATES = Environment(loader=FileSystemLoader(STATIC), autoescape=True, undefined=StrictUndefined)
TEMPLATES.filters["thousands"] = "{:,}".format
TEMPLATES.filters["menu_key"] = menu_key
TEMPLATES.filters["typeset"] = lambda text: Markup("").join(
    Markup("<sub>{}</sub>").format(part) if place % 2 else part
    for place, part in enumerate(SUBSCRIPT.split(text))
)
_STYLES = [(STATIC / "dashboard.css").read_text(encoding="utf-8")]
_GRADIENT_STOPS = 24
_LONGEST_TRANSFER = 2 * LARGEST_FILE
"""Characters in the pieces of one message. The largest view fits, encoded."""

Action = Callable[[dict[str, Any]], object]


def sentence(error: InputError) -> str:
    """The library words its errors for the command line, without a capital or a full stop."""
    text = str(error)
    first = text.split(" ", 1)[0]
    text = text[0].upper() + text[1:] if first.isalpha() and first.islower() else text
    return text if "\n" in text or text.endswith((".", "?")) else f"{text}."


def read_scripts(*file_names: str) -> str:
    """Join static JavaScript files into one module."""
    return "".join((STATIC / name).read_text(encoding="utf-8") for name in file_names)


def bar_data(bar: ColourBar) -> dict[str, Any]:
    """For colour_ramp.js. A short palette is one of categories, which do not blend."""
    palette, step = bar.palette, len(bar.palette) // _GRADIENT_STOPS
    if step:
        stops = [*palette[::step], palette[-1]]
    else:
        stops = [f"{c} 0 {(n + 1) / len(palette):.1%}" for n, c in enumerate(palette)]
    return {
        "title": bar.title,
        "stops": ",".join(stops),
        "ticks": [[(place - bar.low) / (bar.high - bar.low), text] for place, text in bar.ticks],
    }


@dataclass
class _Transfer:
    """A long message, which sending.js has cut into pieces."""

    number: int = 0
    pieces: dict[int, str] = field(default_factory=dict)
    characters: int = 0

    def add(self, message: dict[str, Any]) -> Any:
        """Take one piece, and return the whole message if this completes it."""
        self.characters += len(message["piece"])
        if self.characters > _LONGEST_TRANSFER:  # the page refuses such input before sending it
            self.pieces.clear()
            return None
        self.pieces[message["place"]] = message["piece"]
        if len(self.pieces) < message["pieces"]:
            return None
        pieces, self.pieces = self.pieces, {}
        return json.loads("".join(pieces[place] for place in sorted(pieces)))


class Component(OwnStyles, JSComponent):
    """Passes the messages of its script to `on_action`."""

    _own_styles = _STYLES

    def __init__(self, on_action: Action | None = None, **params: Any) -> None:
        super().__init__(margin=0, **params)
        self._on_action = on_action
        self._incoming = _Transfer()

    @classmethod
    def _patch_datamodel_ref(cls, props: Any, ref: str, *_: Any, **__: Any) -> None:
        """Panel 1.9 would search all the children at each change, though they tag themselves."""
        if f"__ref:{ref}" not in props.tags:
            props.tags.append(f"__ref:{ref}")

    def _update_model(self, events: Any, msg: Any, root: Any, model: Any, *others: Any) -> None:
        """Plain values go straight to the model; Panel's way costs a millisecond for each."""
        if any(name in JSComponent.param or name in model.children for name in (*events, *msg)):
            super()._update_model(events, msg, root, model, *others)
        else:
            self._set_on_model(msg, root, model.data)

    def _handle_msg(self, data: Any) -> None:
        if isinstance(data, dict) and "piece" in data:
            if data["transfer"] != self._incoming.number:
                self._incoming = _Transfer(data["transfer"])
            if (data := self._incoming.add(data)) is None:
                return
        if self._on_action:
            self._on_action(data)


class Template(Component):
    """A Jinja template, escaped. An element with `data-action` reports its clicks and edits."""

    markup = param.String()
    _esm = read_scripts("morph.js", "sending.js", "template.js")

    def __init__(self, file_name: str, on_action: Action | None = None, **params: Any) -> None:
        super().__init__(on_action, **params)
        self._template = TEMPLATES.get_template(file_name)

    def fill(self, **context: Any) -> None:
        """Render the template with these values."""
        self.markup = self._template.render(**context)

    def reset_fields(self) -> None:
        """Drop whatever the visitor has typed or ticked, for what the markup says."""
        self._send_msg("all")

    def reset_sent_fields(self) -> None:
        """The same for the text that has been sent, and not for what has been typed since."""
        self._send_msg("sent")


class AxisFrame(Component):
    """A plot that takes brushes, and whose axis labels are the menus that change its axes."""

    plot = Child()
    axes = param.Dict(doc="For x and y: name, label and log")
    choices = param.String("{}", doc="As JSON, which travels faster: by topic, labels by column")
    drag = param.String(doc="What a drag does")
    pictures = param.Integer(0, doc="How many have been drawn")
    caption = param.String()
    bar = param.Dict(doc="The colour bar")
    notice = param.String(doc="Shown over the plot when it has no stars")
    _esm = read_scripts("typeset.js", "colour_ramp.js", "axis_frame.js")
