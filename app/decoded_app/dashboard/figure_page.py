"""The pages of figures: one grid of plots, which shows the chosen figure."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import panel as pn
import param
from panel.custom import Child, Children

from decoded_app.charts.bokeh_plot import LivePlot, PreparedPlot
from decoded_app.charts.chart import Chart, GridCell, Zooms
from decoded_app.charts.chart_files import FORMATS
from decoded_app.dashboard.components import (
    ColumnLayout,
    Component,
    Template,
    bar_data,
    read_scripts,
)
from decoded_app.dashboard.page_tools import figure_sidebar
from decoded_app.dashboard.session import Session, StarCounts
from decoded_app.dashboard.table_panel import TablePanel
from decoded_app.dashboard.tasks import LatestTaskRunner
from decoded_app.figures.figure import Figure
from decoded_app.figures.gallery import PAGE_FIGURES, current_figure, paper_numbers
from decoded_app.state.actions import open_tour
from decoded_app.state.downloads import python_script
from decoded_app.state.snapshot import Snapshot
from nmf_core.errors import InputError
from nmf_core.parallel import Progress, silent

_FAILED = "This view could not be drawn. The server's log says why."
_BLANK = {"cells": [], "columns": 1, "legend": [], "message": "", "listed": False}


@dataclass(frozen=True)
class PreparedChart:
    """A chart in the form that `ChartGrid` sends. It is made off the event loop."""

    drawings: list[PreparedPlot]
    content: dict[str, Any]

    @classmethod
    def of(cls, chart: Chart) -> "PreparedChart":
        """Lay a chart out, and convert its plots' data."""
        grid = chart.grid(aspect=2, most_columns=6)
        content = _BLANK | {
            "cells": [_cell_labels(cell) for row in grid for cell in row],
            "columns": len(grid[0]) if grid else 1,
            "legend": [asdict(key) for key in chart.legend],
            "listed": chart.table_view is not None,
        }
        return cls([PreparedPlot.of(plot) for plot in chart.plots], content)

    @classmethod
    def blank(cls, message: str) -> "PreparedChart":
        """Return a message in place of a chart."""
        return cls([], _BLANK | {"message": message})


class ChartGrid(Component):
    """Shows a chart. Its plots are reused, as making one costs far more than filling it."""

    plots = Children()
    content = param.Dict(_BLANK, doc="The labels, the legend and any message")
    listing = Child(doc="The table beside the plots")
    progress = param.String()
    busy = param.Boolean(True, doc="Whether what is shown is out of date")
    script = read_scripts("typeset.js", "colour_ramp.js", "bokeh_compat.js", "chart_grid.js")

    def __init__(self, on_ready: Callable[[], None], on_group: Callable[[int], None]) -> None:
        super().__init__(self._note_ready, sizing_mode="stretch_both")
        self._on_ready, self._on_group = on_ready, on_group
        self.is_ready = False
        """False while the browser is building the grid, when it would miss changes to plots."""
        self._live_plots: list[LivePlot] = []
        self._n_drawn = 0

    @property
    def zooms(self) -> Zooms:
        """The limits of the plots in sight that the visitor has zoomed or moved."""
        plots = enumerate(self._live_plots[: self._n_drawn], 1)
        return {number: zoom for number, plot in plots if (zoom := plot.zoom)}

    def draw(self, chart: PreparedChart) -> None:
        """Show a chart, adding plots if it needs more."""
        new = [LivePlot(self._on_group) for _ in chart.drawings[len(self._live_plots) :]]
        self._live_plots += new
        self._n_drawn = len(chart.drawings)
        self.is_ready = self.is_ready and not new
        for plot, drawing in zip(self._live_plots, chart.drawings, strict=False):
            plot.draw(drawing, ticks=max(3, min(6, 8 - chart.content["columns"])))
        panes = [pn.pane.Bokeh(plot.plot, sizing_mode="stretch_both", margin=0) for plot in new]
        more = {"plots": [*self.plots, *panes]} if panes else {}
        self.param.update(content=chart.content, **more)

    def _note_ready(self, _: object) -> None:
        if not self.is_ready:
            self.is_ready = True
            self._on_ready()


def _cell_labels(cell: GridCell) -> dict[str, Any]:
    plot, bar = cell.plot, cell.bar and bar_data(cell.bar)
    labels = {"title": plot.title, "count": str(plot.count or ""), "note": plot.note}
    return labels | {"x": cell.x_label, "y": cell.y_label, "bar": bar}


@dataclass(frozen=True)
class _Request:
    """Everything that a figure depends on."""

    figure: Figure
    snapshot: Snapshot
    options: dict[str, Any]

    @classmethod
    def of(cls, snapshot: Snapshot) -> "_Request | None":
        """Return the request for the open figure, or None on the Explore page."""
        if (figure := current_figure(snapshot.page, snapshot.figures)) is None:
            return None
        return cls(figure, snapshot.without_layout(), figure.values(snapshot.options))


@dataclass(frozen=True)
class _Result:
    request: _Request
    counts: StarCounts
    chart: Chart | None
    prepared: PreparedChart


class FigurePage:
    """Every page of figures: the menu, the chosen figure, its caption and its sidebar."""

    def __init__(self, session: Session) -> None:
        self._session, self._state = session, session.state
        self._shown: _Result | None = None
        self._grid = ChartGrid(self._redraw, self._select_group)
        self._menu = session.template("figure_menu.html", self._on_action)
        self._table = TablePanel(session, self._on_action)
        self._caption = Template("caption.html")
        self._grid.listing = self._table.layout
        parts = self._menu, self._grid, self._caption
        self.layout = ColumnLayout(*parts, sizing_mode="stretch_both", margin=(8, 12, 4, 12))
        report = partial(setattr, self._grid, "progress")
        self._runner = LatestTaskRunner(
            session.document, self._request, self._compute, self._draw, self._fail, report
        )
        self._state.watch(self._on_change, _Request.of)
        self._on_change()
        self.sidebar = figure_sidebar(session)

    def _request(self) -> _Request | None:
        return _Request.of(self._state.snapshot)

    def _on_change(self) -> None:
        if self._state.page in PAGE_FIGURES:
            self._grid.busy = True
            self._fill_menu()
        self._redraw()

    def _redraw(self) -> None:
        if self._grid.is_ready:
            self._runner.request()

    def _fill_menu(self) -> None:
        state, chart = self._state, self._shown and self._shown.chart
        for_tables = ["csv"] if chart and chart.tables else []
        formats = (*FORMATS, "py") if chart and chart.plots else for_tables
        chosen = current_figure(state.page, state.figures)
        self._menu.fill(figures=PAGE_FIGURES[state.page], chosen=chosen, formats=formats)

    def _compute(self, request: _Request | None, progress: Progress) -> _Result | None:
        if request is None:
            return None
        shown = self._shown if self._shown and self._shown.request == request else None
        if shown and not (shown.chart and shown.chart.is_draft):
            return shown
        counts = StarCounts.of(request.snapshot)
        try:
            chart = self._chart(request, progress, draft=shown is None)
        except InputError as error:
            return _Result(request, counts, None, PreparedChart.blank(error.sentence()))
        return _Result(request, counts, chart, PreparedChart.of(chart))

    def _chart(self, request: _Request, progress: Progress = silent, draft: bool = False) -> Chart:
        shown = self._shown
        if shown and shown.chart and not shown.chart.is_draft and shown.request == request:
            return shown.chart
        return request.figure.chart(request.snapshot, request.options, progress, draft)

    def _draw(self, result: _Result | None) -> None:
        if result is None:
            return
        if result is not self._shown:
            self._grid.draw(result.prepared)
        self._grid.param.update(busy=False, progress="")
        self._shown, figure, chart = result, result.request.figure, result.chart
        self._session.counts.draw(result.counts)
        self._table.show(chart and chart.table_view, figure.key)
        self._caption.fill(chart=chart, figure=figure, numbers=paper_numbers(figure))
        self._fill_menu()
        if chart and chart.is_draft:
            self._redraw()

    def _fail(self) -> None:
        self._shown = None
        self._grid.draw(PreparedChart.blank(_FAILED))
        self._grid.param.update(busy=False, progress="")
        self._caption.fill(chart=None)

    def _on_action(self, message: dict[str, Any]) -> None:
        state = self._state
        match message["action"]:
            case "figure":
                state.show_figure(state.page, message["figure"])
            case "download":
                self._download(message["format"])
            case "star":
                state.show_star(int(message["row"]))
            case "tour":
                open_tour(state, message["name"])

    def _download(self, suffix: str) -> None:
        if (request := self._request()) is None:
            return
        messenger, key = self._session.messenger, request.figure.key
        # Until the requested figure is drawn, the plots in sight are another's.
        zooms = self._grid.zooms if self._shown and self._shown.request == request else {}
        if suffix == "py":
            messenger.download("figure.py", python_script(self._state, None, zooms).encode)
        else:
            messenger.download_chart(key, suffix, lambda: self._chart(request).zoomed(zooms))

    def _select_group(self, group: int) -> None:
        if self._shown:
            self._state.select_group(group, self._shown.request.snapshot)
