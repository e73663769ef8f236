"""The frame of the dashboard: the header, the sidebar and the page that is open."""

from dataclasses import dataclass
from typing import Any

import panel as pn
from bokeh.document import Document

from decoded_app.charts.colours import SUBSET_COLOURS
from decoded_app.dashboard.components import BOKEH_THEME, ColumnLayout, RowLayout, Template, stack
from decoded_app.dashboard.controls import Controls, Field, Rows
from decoded_app.dashboard.explore_page import ExplorePage
from decoded_app.dashboard.figure_page import FigurePage
from decoded_app.dashboard.session import Session, ViewSharing
from decoded_app.dataset import Dataset
from decoded_app.state import actions
from decoded_app.state.pages import PAGES
from decoded_app.state.snapshot import LONGEST_NAME
from decoded_app.state.view_state import EXPLORE, ViewState
from nmf_core.channels.support import caveat_sentences
from nmf_core.errors import InputError

TITLE = "Decoded abundances"
_QUESTIONS = {key: p.question for key, p in PAGES.items()}
_SIDEBAR_STYLES = {
    "padding": "8px 12px",
    "overflow-y": "auto",
    "border-right": "1px solid var(--rule)",
}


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
        document.theme, document.title = BOKEH_THEME, TITLE
        document.config.update(reconnect_session=False, notify_connection_status=False)
        session = self._session = Session(state, document)
        sharing = ViewSharing(session)
        for token in pn.state.session_args.get("view", [])[:1]:
            sharing.open_link(token.decode(errors="replace"))
        sharing.start_updating_address()

        self._pages: dict[type, ExplorePage | FigurePage] = {}
        self._header = session.template(
            "header.html", lambda message: state.param.update(page=message["page"]), height=42
        )
        self._banner = session.template("banner.html", lambda _: state.param.update(notice=""))
        self._main = ColumnLayout(self._banner, sizing_mode="stretch_both")
        self._page_sidebars = stack()
        sidebar = ColumnLayout(
            session.counts.layout,
            _SelectionTools(state).layout,
            Controls(state, model_fields, state.choose).layout,
            self._page_sidebars,
            sharing.layout,
            width=256,
            sizing_mode="stretch_height",
            styles=_SIDEBAR_STYLES,
        )
        self._open_page()
        state.watch(self._open_page, lambda snapshot: snapshot.page)
        self._draw_banner()
        state.param.watch(self._draw_banner, "notice")
        body = RowLayout(sidebar, self._main, sizing_mode="stretch_both")
        self.page = session.root(self._header, body, sizing_mode="stretch_both")

    def _draw_banner(self, *_: object) -> None:
        self._banner.fill(text=self._state.notice)

    def _open_page(self) -> None:
        state = self._state
        kind = ExplorePage if state.page == EXPLORE else FigurePage
        with pn.io.hold(self._session.document):
            self._header.fill(
                title=TITLE,
                pages=state.menu("page")[""],
                questions=_QUESTIONS,
                chosen=state.page,
                synthetic=state.store.manifest.synthetic,
                account=self._account,
            )
            if kind not in self._pages:
                page = self._pages[kind] = kind(self._session)
                self._main.append(page.layout)
                self._page_sidebars.append(getattr(page, "sidebar", stack()))
            for page, sidebar in zip(self._pages.values(), self._page_sidebars, strict=True):
                page.layout.visible = sidebar.visible = isinstance(page, kind)


def model_fields(state: ViewState) -> Rows:
    """Return the fields that every page has: M with its caveats, the chi^2 cut and k."""
    summary = state.store.summary(state.model)
    tie = ["Other patterns fit as well; these are the tightest."] if summary.tie_broken else []
    medians = [Field.of(state, "show_groups")] if state.page == EXPLORE else []
    return [
        [Field.of(state, "model", as_buttons=True)],
        " ".join([*caveat_sentences(summary.caveats), *tie]),
        [Field.of(state, "chi2_limit"), Field.of(state, "use_chi2_cut")],
        [Field.of(state, "k"), *medians],
    ]


class _SelectionTools:
    """The filter box, its buttons, and the lists of subsets and derived columns."""

    def __init__(self, state: ViewState) -> None:
        self._state, self._history = state, actions.History(state)
        self._form = Template("selection_form.html", self._on_action)
        self._form.fill(longest_name=LONGEST_NAME)
        self._list = Template("subsets.html", self._on_action)
        self.layout = stack(self._form, self._list)
        self._draw()
        # A new selection is drawn too, because it takes away the last error.
        state.watch(self._draw, lambda now: (now.subsets, now.derived, now.parts))

    def _draw(self, error: str = "") -> None:
        state = self._state
        self._list.fill(
            error=error, subsets=state.subsets, derived=state.derived, colours=SUBSET_COLOURS
        )

    def _on_action(self, message: dict[str, Any]) -> None:
        try:
            self._apply(message)
        except InputError as error:
            self._draw(str(error))
        else:
            self._draw()
            if "text" in message:
                self._form.reset_sent_fields()

    def _apply(self, message: dict[str, Any]) -> None:
        state = self._state
        # By name: the list that was clicked may be out of date, and the subset gone.
        subset = next((s for s in state.subsets if s.name == message.get("subset")), None)
        match message["action"]:
            case "enter":
                actions.enter(state, message["text"])
            case "name":
                actions.save_subset(state, message["text"])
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
            case "remove column":
                state.derived = {n: t for n, t in state.derived.items() if n != message["name"]}
