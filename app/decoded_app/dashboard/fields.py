"""Widgets in the dashboard's style."""

import re
from collections.abc import Callable
from typing import Any

import panel as pn
import panel_material_ui as pmui

from decoded_app.dashboard.components import Template

FIELD: dict[str, Any] = {"size": "small", "sizing_mode": "stretch_width", "margin": (7, 0)}
BUTTONS = {
    **FIELD,
    "margin": (2, 0),
    "sx": {
        "& .MuiToggleButtonGroup-root": {"flexWrap": "wrap"},
        "& .MuiToggleButton-root": {"py": 0.4, "px": 0},
    },
}


class NumberField:
    """Says why it refuses an entry. Material's own number input lets any value through."""

    def __init__(
        self, label: str, low: float, high: float, whole: bool, change: Callable[[Any], object]
    ) -> None:
        self._low, self._high, self._whole, self._change = low, high, whole, change
        self._value: float | None = None
        self.widget = prompt(pmui.TextInput(label=label, **FIELD))
        self.widget.param.watch(self._read, "value")

    def show(self, value: float) -> None:
        if value != self._value:
            self._value = value
            self.widget.value = f"{value:.10g}"

    def _read(self, event: Any) -> None:
        text = event.new.strip().replace("−", "-")
        if self._whole and re.fullmatch(r"[0-9]{1,3}(,[0-9]{3})+", text):
            text = text.replace(",", "")
        try:
            value = int(text) if self._whole else float(text)
        except ValueError:
            value = float("nan")
        valid = self._low <= value <= self._high
        kind = "A whole number" if self._whole else "A number"
        complaint = f"{kind} from {self._low:,.10g} to {self._high:,.10g}; still {self._value:g}"
        self.widget.param.update(error_state=not valid, helper_text="" if valid else complaint)
        if valid and value != self._value:
            self._value = value
            self._change(value)


def prompt(widget: Any) -> Any:
    """Panel would otherwise sit on each change for 50 ms."""
    widget._debounce = 0
    return widget


def note(text: str = "", top: int = 0) -> Template:
    made = Template("note.html", sizing_mode="stretch_width")
    made.fill(text=text, warning="")
    made.margin = (top, 0, 0, 0)
    return made


def switch(label: str) -> pmui.Switch:
    return pmui.Switch(label=label, size="small", width=88, margin=(12, 0, 0, 0))


def row(*items: Any, top: int = 0) -> pn.Row:
    return pn.Row(*items, sizing_mode="stretch_width", margin=(top, 0, 0, 0), styles={"gap": "6px"})


def stack(*items: Any) -> pn.Column:
    return pn.Column(*items, sizing_mode="stretch_width")
