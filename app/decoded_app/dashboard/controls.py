"""A block of fields. Each writes to the state, and shows what the state then holds."""

from collections.abc import Callable, Sequence
from typing import Any

from decoded_app.dashboard.components import Template
from decoded_app.dashboard.fields import Field
from decoded_app.view.state import ViewState
from nmf_core.errors import InputError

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
