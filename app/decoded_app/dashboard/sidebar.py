"""The sidebar, which holds what every section follows: M, the cut, the selection and subsets."""

from typing import Any

import numpy as np

from decoded_app.charts.colours import SUBSET_COLOURS
from decoded_app.dashboard.components import ColumnLayout, Template, read_scripts
from decoded_app.dashboard.controls import Controls, Field, Rows
from decoded_app.dashboard.session import Session
from decoded_app.dashboard.tasks import LatestTaskRunner
from decoded_app.dataset import Dataset
from decoded_app.explore.gestures import describe_part
from decoded_app.state import actions
from decoded_app.state.examples import tour_of
from decoded_app.state.pages import GUIDE
from decoded_app.state.snapshot import LONGEST_NAME, Snapshot
from decoded_app.state.view_state import ViewState
from nmf_core.channels.support import caveat_sentences
from nmf_core.errors import InputError
from nmf_core.parallel import Progress
from nmf_core.selection import Selection
from nmf_core.store import Model

_CountRequest = tuple[Dataset, Model, float, dict[str, Selection]]


class Sidebar:
    """The counts, above the controls. On a phone the controls fold away behind a button.

    Parameters
    ----------
    session : Session
        The visitor's session.
    *foot
        Components that go at the foot.
    has_guide : bool
        Whether there is a Guide, to which a newcomer is then invited.
    """

    def __init__(self, session: Session, *foot: Any, has_guide: bool = False) -> None:
        state = session.state
        model = Controls(state, model_fields, state.choose).layout
        parts = model, _SelectionTools(session, has_guide).layout, *foot
        tools = ColumnLayout(*parts, css_classes=["sidebar-tools"], sizing_mode="stretch_both")
        self.layout = ColumnLayout(
            session.counts.layout, tools, css_classes=["sidebar"], sizing_mode="stretch_both"
        )
        self.layout.css = tools.css = (read_scripts("frame.css"),)


def model_fields(state: ViewState) -> Rows:
    """Return the fields that every page follows: M with its caveats, and the chi^2 cut."""
    summary = state.store.summary(state.model)
    tie = ["Other patterns fit as well; these are the tightest."] if summary.tie_broken else []
    return [
        [Field.of(state, "model", as_buttons=True)],
        " ".join([*caveat_sentences(summary.caveats), *tie]),
        [Field.of(state, "chi2_limit"), Field.of(state, "use_chi2_cut")],
    ]


class _SelectionTools:
    """The filter box, the parts of the selection, the subsets and the derived columns."""

    def __init__(self, session: Session, has_guide: bool) -> None:
        self._state, self._history, self._has_guide = session.state, session.history, has_guide
        self._errors: dict[str, str] = {}
        """Why the last entry was refused, by its action."""
        self._counts: dict[str, int] = {}
        self._counter = LatestTaskRunner(
            session.document, self._count_request, _count_subsets, self._show_counts, self._draw
        )
        self.layout = Template(
            "selection.html", self._on_action, css="sidebar.css", css_classes=["selection"]
        )
        self._recount()
        self._state.watch(self._recount, lambda _: self._count_request())
        self._state.watch(self._on_change, self._context)

    def _context(self, snapshot: Snapshot) -> dict[str, Any]:
        return {
            "parts": snapshot.parts,
            "subsets": snapshot.subsets,
            "derived": snapshot.derived,
            "can_undo": self._history.can_undo,
            "can_redo": self._history.can_redo,
            "offers_guide": self._has_guide and snapshot.page != GUIDE,
        }

    def _on_change(self) -> None:
        self._errors.clear()
        self._draw()

    def _draw(self) -> None:
        snapshot = self._state.snapshot
        self.layout.fill(
            **self._context(snapshot),
            chips=[describe_part(part, snapshot) for part in snapshot.parts],
            filter_names={s.name: name for name, s in actions.subsets_by_alias(snapshot).items()},
            tour=tour_of(snapshot),
            counts=self._counts,
            errors=self._errors,
            colours=SUBSET_COLOURS,
            longest_name=LONGEST_NAME,
        )

    def _count_request(self) -> _CountRequest:
        now = self._state.snapshot
        return now.dataset, now.model, now.chi2_max, {s.name: s.selection for s in now.subsets}

    def _recount(self) -> None:
        self._show_counts({})
        if self._state.subsets:
            self._counter.request()

    def _show_counts(self, counts: dict[str, int]) -> None:
        self._counts = counts
        self._draw()

    def _on_action(self, message: dict[str, Any]) -> None:
        self._errors.clear()
        try:
            self._apply(message)
        except InputError as error:
            self._errors[message["action"]] = str(error)
        self._draw()
        if not self._errors and message["action"] in ("enter", "name", "redefine"):
            self.layout.reset_sent_fields()

    def _apply(self, message: dict[str, Any]) -> None:
        state = self._state
        # By name: the list that was clicked may be out of date, and the subset gone.
        subset = next((s for s in state.subsets if s.name == message.get("subset")), None)
        match message["action"]:
            case "enter":
                actions.enter(state, message["text"])
            case "name":
                actions.save_subset(state, message["text"])
            case "remove part":
                state.remove_part(message["part"])
            case "clear":
                state.parts = ()
            case "invert":
                actions.invert(state)
            case "undo":
                self._history.undo()
            case "redo":
                self._history.redo()
            case "use" if subset:
                actions.use_subset(state, subset, message["how"])
            case "overlay" if subset:
                actions.toggle_overlay(state, subset)
            case "remove subset":
                state.subsets = tuple(other for other in state.subsets if other is not subset)
            case "redefine":
                actions.define(state, message["name"], message["value"])
            case "remove column":
                state.derived = {n: t for n, t in state.derived.items() if n != message["name"]}
            case "guide":
                state.page = GUIDE


def _count_subsets(request: _CountRequest, _: Progress) -> dict[str, int]:
    """Count each subset's stars that pass the cut, which are those that selecting it shows."""
    dataset, model, chi2_max, subsets = request
    masks = ((name, dataset.mask(model, chi2_max, each)) for name, each in subsets.items())
    return {name: int(np.count_nonzero(mask)) for name, mask in masks}
