"""A block of controls. Each writes to the state, and shows what the state then holds."""

from collections.abc import Callable, Sequence
from typing import Any

import panel as pn

from decoded_app.dashboard.fields import prompt
from decoded_app.view.state import ViewState


class Controls:
    def __init__(self, state: ViewState) -> None:
        self.state = state
        self._shown: list[Callable[[], object]] = []
        self._refreshing = False

    def show(self, update: Callable[[], object]) -> None:
        """Run `update` whenever the state changes."""
        self._shown.append(update)

    def bind(self, widget: Any, name: str, change: Callable[[Any], object] | None = None) -> Any:
        self.show(lambda: widget.param.update(value=getattr(self.state, name)))
        return self.on_value(widget, change or (lambda value: setattr(self.state, name, value)))

    def on_value(self, widget: Any, change: Callable[[Any], object]) -> Any:
        """Call `change` with what the visitor, rather than the state, puts in the widget."""
        widget.param.watch(lambda event: self._refreshing or change(event.new), "value")
        return prompt(widget)

    def follow(self, names: Sequence[str]) -> None:
        self._refresh()
        self.state.param.watch(self._refresh, list(names))

    def _refresh(self, *_: object) -> None:
        self._refreshing = True
        try:
            with pn.io.hold():
                for update in self._shown:
                    update()
        finally:
            self._refreshing = False
