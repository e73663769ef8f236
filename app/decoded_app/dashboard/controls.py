"""Form fields that are built from `param` parameters, and show and change their values."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import param

from decoded_app.dashboard.components import Template
from decoded_app.state.view_state import ViewState, menu_key
from nmf_core.errors import InputError

_LONGEST_TEXT = 1000


@dataclass(frozen=True)
class Field:
    """A parameter, which gives the label, the type and the bounds, with its current value."""

    parameter: Any
    value: Any
    menu: Mapping[str, Mapping[Any, str]] | None = None
    """The labels of the possible values, by heading and then by value."""
    as_buttons: bool = False
    """Whether the menu is shown as a row of buttons."""

    @classmethod
    def of(cls, state: ViewState, name: str, as_buttons: bool = False) -> "Field":
        """Return the field of one of the state's parameters."""
        parameter = state.param[name]
        has_menu = not isinstance(parameter, param.Number | param.Boolean)
        return cls(
            parameter, getattr(state, name), state.menu(name) if has_menu else None, as_buttons
        )

    @property
    def kind(self) -> str:
        """How controls.html draws the field."""
        if self.menu is not None and "Channels" in self.menu:  # the topics of `column_choices`
            return "column"
        if self.menu is not None:
            return "buttons" if self.as_buttons else "menu"
        return "switch" if isinstance(self.parameter, param.Boolean) else "text"

    @property
    def text(self) -> str:
        """The value as a text box or a closed menu shows it."""
        for labels in (self.menu or {}).values():
            if self.value in labels:
                return labels[self.value]
        return f"{self.value:.10g}" if isinstance(self.parameter, param.Number) else str(self.value)

    def parse(self, text: str) -> Any:
        """Turn what was entered into a value of the parameter, or raise an InputError."""
        if self.menu is not None:
            values = {menu_key(value): value for group in self.menu.values() for value in group}
            if text not in values:
                raise InputError("That is no longer on offer.")
            return values[text]
        if isinstance(self.parameter, param.Boolean):
            return text == "true"
        if isinstance(self.parameter, param.Number):
            return self._parse_number(text.strip().replace("−", "-"))
        if len(text) > _LONGEST_TEXT:
            raise InputError(f"Up to {_LONGEST_TEXT:,} characters")
        return text

    def _parse_number(self, text: str) -> float:
        whole = isinstance(self.parameter, param.Integer)
        if whole and re.fullmatch(r"[0-9]{1,3}(,[0-9]{3})+", text):
            text = text.replace(",", "")
        try:
            value = int(text) if whole else float(text)
        except ValueError:
            value = float("nan")
        low, high = self.parameter.get_soft_bounds()
        if not low <= value <= high:
            kind = "A whole number" if whole else "A number"
            raise InputError(f"{kind} from {low:,.10g} to {high:,.10g}; still {self.value:g}")
        return value


Rows = Sequence[Sequence[Field] | str]
"""Each row holds fields side by side, or a warning."""


class Controls:
    """The fields that `rows` gives for the state. `set_value` takes a name and what was entered.

    The rows lie one above another or, if `inline` is set, side by side as in a toolbar.
    """

    def __init__(
        self,
        state: ViewState,
        rows: Callable[[ViewState], Rows],
        set_value: Callable[[str, Any], object],
        inline: bool = False,
    ) -> None:
        self._inline = inline
        self._state, self._rows, self._set_value = state, rows, set_value
        self._errors: dict[str, str] = {}
        """Why an entry was refused, by the parameter's name."""
        self.layout = Template("controls.html", self._on_action)
        self._draw()
        state.watch(self._on_change, lambda snapshot: (snapshot.page, rows(state)))

    def _on_change(self) -> None:
        if self._errors:
            self._errors.clear()
            self.layout.reset_fields()
        self._draw()

    def _draw(self) -> None:
        self.layout.fill(rows=self._rows(self._state), errors=self._errors, inline=self._inline)

    def _on_action(self, message: dict[str, Any]) -> None:
        name = message["name"]
        rows = (row for row in self._rows(self._state) if not isinstance(row, str))
        for field in (field for row in rows for field in row if field.parameter.name == name):
            self._errors.pop(name, None)
            try:
                self._set_value(name, field.parse(message["value"]))
            except InputError as error:
                self._errors[name] = str(error)
        self._draw()
