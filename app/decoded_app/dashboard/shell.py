"""The frame of the dashboard: header, sidebar and page."""

import panel as pn
import panel_material_ui as pmui
from bokeh.document import Document

from decoded_app.dashboard import theme
from decoded_app.dashboard.components import Template
from decoded_app.dashboard.dataset import Dataset
from decoded_app.dashboard.explore.page import ExplorePage
from decoded_app.dashboard.sidebar import Sidebar
from decoded_app.dashboard.state import ViewState

TITLE = "Decoded abundances"


def build_page(dataset: Dataset) -> pmui.Page:
    state = ViewState(dataset.store)
    document = pn.state.curdoc or Document()
    document.theme = theme.BOKEH
    explore = ExplorePage(dataset, state, document)
    sidebar = Sidebar(state, explore.counts, explore.group_note)
    header = Template("header.html", sizing_mode="stretch_width", height=24)
    header.fill(manifest=dataset.store.manifest)
    header.margin = (0, 20)
    return pmui.Page(
        title=TITLE,
        header=[header],
        sidebar=[sidebar.layout],
        main=explore.layout,
        sidebar_width=256,
        sidebar_resizable=False,
        theme="default",
        theme_toggle=False,
        theme_config=theme.MATERIAL,
        busy_indicator=None,
        sx={"& .MuiToolbar-root": {"minHeight": 42}, "& .MuiAppBar-root": {"boxShadow": "none"}},
    )
