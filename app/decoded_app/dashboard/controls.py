"""Blocks of form fields, which write to the state and show what it holds."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from decoded_app.dashboard.components import Template
from decoded_app.state.view_state import ViewState, menu_key
from nmf_core.errors import InputError

_LONGEST_TEXT = 1000


@dataclass(frozen=True)
class Field:
    """Of free text."""

    kind: ClassVar[str] = "text"
    label: str
    value: Any
    change: Callable[[Any], object]

    @property
    def text(self) -> str:
        return str(self.value)

    def read(self, text: str) -> Any:
        """Turn what was entered into the field's value, or raise an InputError."""
        if len(text) > _LONGEST_TEXT:
            raise InputError(f"Up to {_LONGEST_TEXT:,} characters")
        return text


@dataclass(frozen=True)
class NumberField(Field):
    low: float
    high: float
    whole: bool

    @property
    def text(self) -> str:
        return f"{self.value:.10g}"

    def read(self, text: str) -> float:
        text = text.strip().replace("−", "-")
        if self.whole and re.fullmatch(r"[0-9]{1,3}(,[0-9]{3})+", text):
            text = text.replace(",", "")
        try:
            value = int(text) if self.whole else float(text)
        except ValueError:
            value = float("nan")
        if not self.low <= value <= self.high:
            kind = "A whole number" if self.whole else "A number"
            limits = f"from {self.low:,.10g} to {self.high:,.10g}"
            raise InputError(f"{kind} {limits}; still {self.value:g}")
        return value


class Switch(Field):
    kind = "switch"

    def read(self, text: str) -> bool:
        return text == "true"


@dataclass(frozen=True)
class Menu(Field):
    kind = "menu"
    groups: Mapping[str, Mapping[Any, str]]
    """Labels by value, under headings. The empty heading is not shown."""

    def read(self, text: str) -> Any:
        offers = {menu_key(value): value for group in self.groups.values() for value in group}
        if text not in offers:
            raise InputError("That is no longer on offer.")
        return offers[text]


class Buttons(Menu):
    """A menu that is short enough to lie open."""

    kind = "buttons"


def plain(values: Any) -> dict[str, dict[Any, str]]:
    """The `groups` of a menu whose values are their own labels."""
    return {"": {value: str(value) for value in values}}


Rows = Sequence[Sequence[Field] | str]
"""Fields side by side, or a warning."""


class Controls:
    def __init__(
        self, state: ViewState, rows: Callable[[ViewState], Rows], followed: Sequence[str]
    ) -> None:
        self._state, self._rows = state, rows
        self._complaints: dict[str, str] = {}
        """By label, why an entry was refused."""
        self.layout = Template("controls.html", self._act, sizing_mode="stretch_width")
        self._show()
        state.param.watch(self._follow, list(followed))

    def _follow(self, *_: object) -> None:
        if self._complaints:
            self._complaints.clear()
            self.layout.reset_fields()
        self._show()

    def _show(self) -> None:
        self.layout.fill(rows=self._rows(self._state), complaints=self._complaints)

    def _act(self, message: dict[str, Any]) -> None:
        rows = (row for row in self._rows(self._state) if not isinstance(row, str))
        for field in (field for row in rows for field in row if field.label == message["label"]):
            self._complaints.pop(field.label, None)
            try:
                field.change(field.read(message["value"]))
            except InputError as error:
                self._complaints[field.label] = str(error)
        self._show()
