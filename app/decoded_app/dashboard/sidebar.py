"""The sidebar that every page shares: star counts, selection tools, M, the cut and k."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from decoded_app.charts.colours import SUBSET_COLOURS
from decoded_app.dashboard.components import Template, stack
from decoded_app.dashboard.controls import (
    Buttons,
    Controls,
    Field,
    NumberField,
    Rows,
    Switch,
    plain,
)
from decoded_app.dataset import Dataset
from decoded_app.state import actions as selecting
from decoded_app.state.actions import History
from decoded_app.state.saved_view import CHI2_LIMITS
from decoded_app.state.snapshot import LONGEST_NAME
from decoded_app.state.view_state import EXPLORE, ViewState
from nmf_core.channels.support import caveat_sentences
from nmf_core.errors import InputError
from nmf_core.limits import FEWEST_GROUPS, MOST_GROUPS
from nmf_core.selection import Selection
from nmf_core.store import Model


@dataclass(frozen=True)
class Totals:
    passing: int
    selected: int
    before_cut: int
    """The selected stars, whether or not they pass."""

    @classmethod
    def of(
        cls, dataset: Dataset, model: Model, chi2_max: float, selection: Selection | None
    ) -> "Totals":
        choices = (chi2_max, None), (chi2_max, selection), (np.inf, selection)
        masks = (dataset.mask(model, *each) for each in choices)
        return cls(*(int(np.count_nonzero(mask)) for mask in masks))


class Counts:
    def __init__(self, state: ViewState) -> None:
        self._state = state
        self.layout = Template("counts.html", self._act, sizing_mode="stretch_width", min_height=66)

    def draw(self, totals: Totals) -> None:
        state = self._state
        self.layout.fill(failed=False, cut=state.use_chi2_cut, totals=totals, parts=state.parts)

    def fail(self) -> None:
        self.layout.fill(failed=True)

    def _act(self, message: dict[str, Any]) -> None:
        self._state.remove_part(message["part"])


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


_FOLLOWED = ["model", "dataset", "chi2_limit", "use_chi2_cut", "k", "show_groups", "page"]


def model_controls(state: ViewState) -> Controls:
    """Build the sidebar's controls for M, the chi^2 cut and k."""
    return Controls(state, _rows, _FOLLOWED)


def _rows(state: ViewState) -> Rows:
    def cut_at(limit: float) -> None:
        state.param.update(chi2_limit=limit, use_chi2_cut=True)

    def switch(label: str, name: str) -> Field:
        return Switch(label, getattr(state, name), partial(setattr, state, name))

    models = plain(state.dataset.models)
    limit = NumberField("Reduced χ² below", state.chi2_limit, cut_at, *CHI2_LIMITS, whole=False)
    k = NumberField("Groups, k", state.k, state.set_k, FEWEST_GROUPS, MOST_GROUPS, whole=True)
    return [
        [Buttons("Number of channels, M", state.model, state.set_model, models)],
        _caveats(state),
        [limit, switch("Cut", "use_chi2_cut")],
        [k, switch("Medians", "show_groups")] if state.page == EXPLORE else [k],
    ]


def _caveats(state: ViewState) -> str:
    model = state.store.summary(state.model)
    tie = ["Other patterns fit as well; these are the tightest."] if model.tie_broken else []
    return " ".join([*caveat_sentences(model.caveats), *tie])
