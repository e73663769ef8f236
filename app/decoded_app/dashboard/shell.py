"""The frame of the dashboard: header, sidebar and the page that is open."""

from dataclasses import dataclass
from typing import Any

import panel as pn
from bokeh.document import Document

from decoded_app.dashboard import components as theme
from decoded_app.dashboard.components import ColumnLayout, RowLayout, stack
from decoded_app.dashboard.explore_page import ExploreControls, ExplorePage
from decoded_app.dashboard.figure_page import AnalysisPage
from decoded_app.dashboard.messenger import Messenger, Visit
from decoded_app.dashboard.page_tools import FigureControls
from decoded_app.dashboard.sharing import Sharing
from decoded_app.dashboard.sidebar import Counts, SelectionTools, model_controls
from decoded_app.dataset import Dataset
from decoded_app.state.view_state import EXPLORE, QUESTIONS, ViewState

TITLE = "Decoded abundances"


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
        visit = self._visit = Visit(state, document, Counts(state), Messenger(document, state))
        sharing = Sharing(visit)
        for token in pn.state.session_args.get("view", [])[:1]:
            sharing.open_link(token.decode(errors="replace"))
        sharing.keep_address()

        self._built: dict[str, tuple[Any, Any]] = {}
        self._header = visit.template("header.html", self._turn, height=42)
        self._banner = visit.template("notice.html", lambda _: state.param.update(notice=""))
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
                pages=QUESTIONS,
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
        return AnalysisPage(self._visit).layout, FigureControls(self._visit).layout
