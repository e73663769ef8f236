"""The frame of the dashboard: header, sidebar and the page that is open."""

from typing import Any

import panel as pn
import panel_material_ui as pmui
from bokeh.document import Document

from decoded_app.dashboard import fields, theme
from decoded_app.dashboard.analysis.controls import FigureControls
from decoded_app.dashboard.analysis.page import AnalysisPage
from decoded_app.dashboard.components import Template
from decoded_app.dashboard.counts import Counts
from decoded_app.dashboard.downloads import Downloads
from decoded_app.dashboard.explore.controls import ExploreControls
from decoded_app.dashboard.explore.page import ExplorePage
from decoded_app.dashboard.sidebar import ModelControls
from decoded_app.dashboard.state import EXPLORE, QUESTIONS, ViewState
from decoded_app.dashboard.visit import Visit
from decoded_app.dataset import Dataset

TITLE = "Decoded abundances"


class Shell:
    """One visitor's dashboard. A page is built when it is first opened, and then kept."""

    def __init__(self, dataset: Dataset) -> None:
        state = self._state = ViewState(dataset)
        document = pn.state.curdoc or Document()
        document.theme = theme.BOKEH
        downloads = Downloads(document, dataset.store.manifest.synthetic)
        self._visit = Visit(state, document, Counts(state), downloads)
        self._built: dict[str, tuple[Any, Any]] = {}
        self._main, self._controls = pn.Column(sizing_mode="stretch_both"), fields.stack()
        self._header = Template("header.html", self._turn, sizing_mode="stretch_width", height=42)
        source = Template("source.html", sizing_mode="stretch_width")
        source.fill(manifest=dataset.store.manifest)
        sidebar = fields.stack(
            self._visit.counts.layout, ModelControls(self._state).layout, self._controls, source
        )
        sidebar.margin = (8, 12)
        self._open()
        self._state.param.watch(self._open, "page")
        self.page = pmui.Page(
            title=TITLE,
            header=[self._header, downloads],
            sidebar=[sidebar],
            main=[self._main],
            **theme.PAGE,
        )

    def _turn(self, message: dict[str, Any]) -> None:
        self._state.page = message["page"]

    def _open(self, *_: object) -> None:
        state = self._state
        kind = EXPLORE if state.page == EXPLORE else "figures"
        with pn.io.hold(self._visit.document):
            synthetic = state.store.manifest.synthetic
            self._header.fill(pages=QUESTIONS, chosen=state.page, synthetic=synthetic)
            if kind not in self._built:
                self._built[kind] = page, controls = self._build(kind)
                self._main.append(page)
                self._controls.append(controls)
            for name, layouts in self._built.items():
                for layout in layouts:
                    layout.visible = name == kind

    def _build(self, kind: str) -> tuple[Any, Any]:
        if kind == EXPLORE:
            controls = ExploreControls(self._state)
            return ExplorePage(self._visit, controls.group_note).layout, controls.layout
        return AnalysisPage(self._visit).layout, FigureControls(self._state).layout
