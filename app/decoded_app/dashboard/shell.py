"""The frame of the dashboard: the header, the sidebar and the page that is open."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import panel as pn
from bokeh.document import Document

from decoded_app.charts.colours import SUBSET_COLOURS
from decoded_app.dashboard import components as theme
from decoded_app.dashboard.components import ColumnLayout, RowLayout, Template, stack
from decoded_app.dashboard.controls import (
    Buttons,
    Controls,
    Field,
    NumberField,
    Rows,
    Switch,
    plain,
)
from decoded_app.dashboard.explore_page import ExploreControls, ExplorePage
from decoded_app.dashboard.figure_page import FigurePage
from decoded_app.dashboard.page_tools import FigureControls
from decoded_app.dashboard.session import Counts, Messenger, Session, Sharing
from decoded_app.dataset import Dataset
from decoded_app.figures.gallery import PAGES
from decoded_app.state import actions as selecting
from decoded_app.state.actions import History
from decoded_app.state.snapshot import CHI2_LIMITS, LONGEST_NAME
from decoded_app.state.view_state import EXPLORE, ViewState
from nmf_core.channels.support import caveat_sentences
from nmf_core.errors import InputError
from nmf_core.limits import MAX_GROUPS, MIN_GROUPS


class SelectionTools:
    """The filter box, its buttons, and the lists of subsets and derived columns."""

    def __init__(self, state: ViewState) -> None:
        self._state, self.history = state, History(state)
        self._form = Template("selection_form.html", self._act, sizing_mode="stretch_width")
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
    k = NumberField(
        "Groups, k", state.k, partial(state.choose, "k"), MIN_GROUPS, MAX_GROUPS, whole=True
    )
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


TITLE = "Decoded abundances"
_QUESTIONS = {EXPLORE: "Where are the channels?"} | {key: p.question for key, p in PAGES.items()}


@dataclass(frozen=True)
class Account:
    """Who is logged in, and the address that logs them out."""

    name: str
    logout_url: str


class Shell:
    """One visitor's dashboard. A page is built when it is first opened, and then kept."""

    def __init__(self, dataset: Dataset, account: Account | None = None) -> None:
        self._account = account
        state = self._state = ViewState(dataset)
        document = pn.state.curdoc or Document()
        document.theme, document.title = theme.BOKEH, TITLE
        document.config.update(reconnect_session=False, notify_connection_status=False)
        visit = self._visit = Session(state, document, Counts(state), Messenger(document, state))
        sharing = Sharing(visit)
        for token in pn.state.session_args.get("view", [])[:1]:
            sharing.open_link(token.decode(errors="replace"))
        sharing.keep_address()

        self._built: dict[str, tuple[Any, Any]] = {}
        self._header = visit.template("header.html", self._turn, height=42)
        self._banner = visit.template("banner.html", lambda _: state.param.update(notice=""))
        self._main = ColumnLayout(self._banner, sizing_mode="stretch_both")
        self._controls = stack()
        sidebar = ColumnLayout(
            visit.counts.layout,
            SelectionTools(state).layout,
            model_controls(state).layout,
            self._controls,
            sharing.layout,
            **theme.SIDEBAR,
        )
        for name, show in (("page", self._open), ("notice", self._notify)):
            show()
            state.param.watch(show, name)
        body = RowLayout(sidebar, self._main, sizing_mode="stretch_both")
        self.page = ColumnLayout(self._header, body, visit.messenger, sizing_mode="stretch_both")

    def _turn(self, message: dict[str, Any]) -> None:
        self._state.page = message["page"]

    def _notify(self, *_: object) -> None:
        self._banner.fill(text=self._state.notice)

    def _open(self, *_: object) -> None:
        state = self._state
        kind = EXPLORE if state.page == EXPLORE else "figures"
        with pn.io.hold(self._visit.document):
            synthetic = state.store.manifest.synthetic
            self._header.fill(
                title=TITLE,
                pages=state.menu("page")[""],
                questions=_QUESTIONS,
                chosen=state.page,
                synthetic=synthetic,
                account=self._account,
            )
            if kind not in self._built:
                self._built[kind] = page, controls = self._build(kind)
                self._main.append(page)
                self._controls.append(controls)
            for name, layouts in self._built.items():
                for layout in layouts:
                    layout.visible = name == kind

    def _build(self, kind: str) -> tuple[Any, Any]:
        if kind == EXPLORE:
            controls = ExploreControls(self._visit)
            return ExplorePage(self._visit, controls.group_note).layout, controls.layout
        return FigurePage(self._visit).layout, FigureControls(self._visit).layout
