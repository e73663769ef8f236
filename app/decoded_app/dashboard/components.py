"""Light browser components. Panel's own panes lay out the whole page again when they change."""

from collections.abc import Callable
from typing import Any, ClassVar

import param
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from panel.custom import Child, JSComponent

from decoded_app.charts.chart import SUBSCRIPT
from decoded_app.dashboard.theme import STATIC
from nmf_core.errors import InputError

TEMPLATES = Environment(loader=FileSystemLoader(STATIC), autoescape=True, undefined=StrictUndefined)
TEMPLATES.filters["thousands"] = "{:,}".format
TEMPLATES.filters["typeset"] = lambda text: Markup("").join(
    Markup("<sub>{}</sub>").format(part) if place % 2 else part
    for place, part in enumerate(SUBSCRIPT.split(text))
)
_STYLES = [(STATIC / "dashboard.css").read_text(encoding="utf-8")]

Action = Callable[[dict[str, Any]], object]


def sentence(error: InputError) -> str:
    """The library words its errors for the command line, without a capital or a full stop."""
    text = str(error)
    first = text.split(" ", 1)[0]
    text = text[0].upper() + text[1:] if first.isalpha() and first.islower() else text
    return text if "\n" in text or text.endswith((".", "?")) else f"{text}."


def script(*file_names: str) -> str:
    return "".join((STATIC / name).read_text(encoding="utf-8") for name in file_names)


class Component(JSComponent):
    """Passes the messages of its script to `on_action`."""

    _stylesheets: ClassVar[list[Any]] = _STYLES

    def __init__(self, on_action: Action | None = None, **params: Any) -> None:
        super().__init__(margin=0, **params)
        self._on_action = on_action

    def _handle_msg(self, data: Any) -> None:
        if self._on_action:
            self._on_action(data)


class Template(Component):
    """A Jinja template, escaped. An element with `data-action` reports its clicks and edits."""

    markup = param.String()
    _esm = script("template.js")

    def __init__(self, file_name: str, on_action: Action | None = None, **params: Any) -> None:
        super().__init__(on_action, **params)
        self._template = TEMPLATES.get_template(file_name)

    def fill(self, **context: Any) -> None:
        self.markup = self._template.render(**context)

    def reset_forms(self) -> None:
        self._send_msg("reset")


class AxisFrame(Component):
    """A plot that takes brushes, and whose axis labels are the menus that change its axes."""

    plot = Child()
    axes = param.Dict(doc="For x and y: name, label and log")
    choices = param.Dict(doc="By topic, pairs of a column's name and label")
    drag = param.String(doc="What a drag does")
    caption = param.String()
    legend = param.String(doc="The title of the colour bar")
    notice = param.String(doc="Shown over the plot when it has no stars")
    _esm = script("typeset.js", "axis_frame.js")
