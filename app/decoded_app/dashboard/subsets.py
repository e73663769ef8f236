"""The sidebar's tools for the selection: typed filters, undo, named subsets, derived columns."""

from typing import Any

from decoded_app.colours import SUBSET_COLOURS
from decoded_app.dashboard.components import Template
from decoded_app.dashboard.layouts import stack
from decoded_app.view import selecting
from decoded_app.view.history import History
from decoded_app.view.pieces import LONGEST_NAME
from decoded_app.view.state import ViewState
from nmf_core.errors import InputError


class SelectionTools:
    """The filter box, its buttons, and the lists of subsets and derived columns."""

    def __init__(self, state: ViewState) -> None:
        self._state, self.history = state, History(state)
        self._form = Template("selecting.html", self._act, sizing_mode="stretch_width")
        self._form.fill(longest_name=LONGEST_NAME)
        self._list = Template("subsets.html", self._act, sizing_mode="stretch_width")
        self.layout = stack(self._form, self._list)
        self._show()
        state.param.watch(lambda *_: self._show(), ["parts", "subsets", "derived"])

    def _show(self, mistake: str = "") -> None:
        state = self._state
        self._list.fill(
            mistake=mistake, subsets=state.subsets, derived=state.derived, colours=SUBSET_COLOURS
        )

    def _act(self, message: dict[str, Any]) -> None:
        try:
            self._apply(message)
        except InputError as error:
            self._show(str(error))
        else:
            self._show()
            if "text" in message:
                self._form.reset_sent_fields()

    def _apply(self, message: dict[str, Any]) -> None:
        state = self._state
        # By name: the list that was clicked may be out of date, and the subset gone.
        subset = next((s for s in state.subsets if s.name == message.get("subset")), None)
        match message["action"]:
            case "enter":
                selecting.enter(state, message["text"])
            case "name":
                selecting.save_subset(state, message["text"])
            case "clear":
                state.parts = ()
            case "invert":
                selecting.invert(state)
            case "undo":
                self.history.undo()
            case "redo":
                self.history.redo()
            case "use" if subset:
                selecting.use_subset(state, subset, message["how"])
            case "overlay" if subset:
                selecting.toggle_overlay(state, subset)
            case "forget":
                state.subsets = tuple(other for other in state.subsets if other is not subset)
            case "undefine":
                state.derived = {n: t for n, t in state.derived.items() if n != message["name"]}
