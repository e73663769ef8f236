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
        state, place = self._state, int(message.get("place", 0))
        if "place" in message and place >= len(state.subsets):  # a second click on a stale list
            return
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
            case "use":
                selecting.use_subset(state, state.subsets[place], message["how"])
            case "overlay":
                selecting.toggle_overlay(state, state.subsets[place])
            case "forget":
                state.subsets = (*state.subsets[:place], *state.subsets[place + 1 :])
            case "undefine":
                state.derived = {n: t for n, t in state.derived.items() if n != message["name"]}
