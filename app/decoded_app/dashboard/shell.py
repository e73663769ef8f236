"""The frame of the dashboard: the header, the sidebar and the page that is open."""

from dataclasses import dataclass
from typing import Any

import panel as pn
from bokeh.document import Document

from decoded_app.dashboard.components import (
    BOKEH_THEME,
    ICON,
    ColumnLayout,
    RowLayout,
    read_scripts,
)
from decoded_app.dashboard.explore_page import ExplorePage
from decoded_app.dashboard.figure_page import FigurePage
from decoded_app.dashboard.guide_page import GuidePage
from decoded_app.dashboard.session import Publish, Session
from decoded_app.dashboard.sharing import TopcatButton, ViewSharing
from decoded_app.dashboard.sidebar import Sidebar
from decoded_app.dataset import Dataset
from decoded_app.state.pages import EXPLORE, GUIDE, SECTIONS, section_of
from decoded_app.state.snapshot import opening_k
from decoded_app.state.view_state import ViewState

TITLE = "Decoded abundances"

_OpenPage = ExplorePage | FigurePage | GuidePage
_PAGE_CLASSES: dict[str, type[_OpenPage]] = {EXPLORE: ExplorePage, GUIDE: GuidePage}


@dataclass(frozen=True)
class Account:
    """Who is logged in, and the address that logs them out."""

    name: str
    logout_url: str


class Shell:
    """One visitor's dashboard. A page is built when it is first opened, and then kept.

    Only a visitor who `is_local`, at the server's own machine, can reach its TOPCAT.
    `publish` gives each download an address.
    """

    def __init__(
        self,
        dataset: Dataset,
        account: Account | None = None,
        is_local: bool = False,
        publish: Publish | None = None,
    ) -> None:
        self._account = account
        state = self._state = ViewState(dataset)
        state.k = opening_k(dataset.store)
        document = pn.state.curdoc or Document()
        document.theme, document.title = BOKEH_THEME, TITLE
        document.config.update(reconnect_session=False, notify_connection_status=False)
        session = self._session = Session(state, document, publish)
        sharing = ViewSharing(session)
        for token in pn.state.session_args.get("view", [])[:1]:
            sharing.open_link(token.decode(errors="replace"))
        sharing.start_updating_address()

        self._pages: dict[type, _OpenPage] = {}
        self._last_pages: dict[str, str] = {}
        """The page last opened in each section, by the section's label."""
        self._header = session.template("header.html", self._on_tab, css="header.css")
        self._main = ColumnLayout(
            session.banner(), css_classes=["main"], sizing_mode="stretch_both"
        )
        topcat = [TopcatButton(session).layout] if is_local else []
        sidebar = Sidebar(session, *topcat, sharing.layout, has_guide=True)
        self._open_page()
        state.watch(self._open_page, lambda snapshot: snapshot.page)
        body = RowLayout(sidebar.layout, self._main, sizing_mode="stretch_both")
        body.css = (read_scripts("frame.css"),)
        self.page = session.root(self._header, body, sizing_mode="stretch_both")

    def _on_tab(self, message: dict[str, Any]) -> None:
        section = SECTIONS[message["section"]]
        if self._state.page in section.pages:  # the open section's tab leads to its first page
            del self._last_pages[section.label]
        self._state.page = self._last_pages.setdefault(section.label, next(iter(section.pages)))

    def _open_page(self) -> None:
        state = self._state
        kind, section = _PAGE_CLASSES.get(state.page, FigurePage), section_of(state.page)
        self._last_pages[section.label] = state.page
        with pn.io.hold(self._session.document):
            self._header.fill(
                title=TITLE,
                logo=ICON,
                sections=SECTIONS,
                chosen=section,
                synthetic=state.store.manifest.synthetic,
                account=self._account,
            )
            if kind not in self._pages:
                page = self._pages[kind] = kind(self._session)
                self._main.append(page.layout)
            for page in self._pages.values():
                page.layout.visible = isinstance(page, kind)
