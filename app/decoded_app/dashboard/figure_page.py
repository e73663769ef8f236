"""The pages of figures: one grid of plots, which shows the chosen figure."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import panel as pn
import param
from panel.custom import Child, Children

from decoded_app.charts.bokeh_plot import LivePlot, PreparedPlot
from decoded_app.charts.chart import Chart, GridCell, Zooms
from decoded_app.charts.chart_files import FORMATS, chart_files
from decoded_app.dashboard.components import (
    ColumnLayout,
    Component,
    Template,
    bar_data,
    read_scripts,
    sentence,
)
from decoded_app.dashboard.session import Session, Totals
from decoded_app.dashboard.tasks import LatestTaskRunner
from decoded_app.dataset import Dataset
from decoded_app.figures.figure import Figure
from decoded_app.figures.gallery import PAGES, current_figure, paper_numbers
from decoded_app.state.actions import open_tour
from decoded_app.state.downloads import python_script
from decoded_app.state.snapshot import Snapshot
from nmf_core.errors import InputError
from nmf_core.parallel import Progress, silent

_BLANK = {"cells": [], "columns": 1, "legend": [], "message": "", "listed": False}


class ChartGrid(Component):
    plots = Children()
    content = param.Dict(_BLANK)
    listing = Child()
    progress = param.String()
    busy = param.Boolean(True, doc="Whether what is shown has been overtaken")
    script = read_scripts("typeset.js", "colour_ramp.js", "bokeh_compat.js", "chart_grid.js")


@dataclass(frozen=True)
class PreparedChart:
    """A chart made ready for the board, off the event loop."""

    drawings: list[PreparedPlot]
    content: dict[str, Any]

    @classmethod
    def of(cls, chart: Chart) -> "PreparedChart":
        grid = chart.grid(aspect=2, most_columns=6)
        content = _BLANK | {
            "cells": [_labels(cell) for row in grid for cell in row],
            "columns": len(grid[0]) if grid else 1,
            "legend": [asdict(key) for key in chart.legend],
            "listed": chart.table_view is not None,
        }
        return cls([PreparedPlot.of(plot) for plot in chart.plots], content)

    @classmethod
    def blank(cls, message: str) -> "PreparedChart":
        return cls([], _BLANK | {"message": message})


class Board:
    """Plots are kept from one chart to the next: making one costs far more than filling it."""

    def __init__(self, on_ready: Callable[[], None], on_group: Callable[[int], None]) -> None:
        self._on_ready, self._on_group = on_ready, on_group
        self.ready = False
        """The browser misses changes to the plots while it is still building the grid."""
        self._plots: list[LivePlot] = []
        self._drawn = 0
        self.layout = ChartGrid(self._note_ready, sizing_mode="stretch_both")

    def _note_ready(self, _: object) -> None:
        if not self.ready:
            self.ready = True
            self._on_ready()

    @property
    def zooms(self) -> Zooms:
        """The limits of those plots in sight that the visitor has zoomed or moved."""
        plots = enumerate(self._plots[: self._drawn], 1)
        return {number: zoom for number, plot in plots if (zoom := plot.zoom)}

    def report(self, progress: str) -> None:
        self.layout.progress = progress

    def draw(self, sheet: PreparedChart) -> None:
        new = [LivePlot(self._on_group) for _ in sheet.drawings[len(self._plots) :]]
        self._plots += new
        self._drawn = len(sheet.drawings)
        self.ready = self.ready and not new
        for plot, drawing in zip(self._plots, sheet.drawings, strict=False):
            plot.draw(drawing, ticks=max(3, min(6, 8 - sheet.content["columns"])))
        panes = [pn.pane.Bokeh(plot.plot, sizing_mode="stretch_both", margin=0) for plot in new]
        more = {"plots": [*self.layout.plots, *panes]} if panes else {}
        self.layout.param.update(content=sheet.content, **more)


def _labels(cell: GridCell) -> dict[str, Any]:
    labels = {
        "title": cell.plot.title,
        "count": str(cell.plot.count or ""),
        "note": cell.plot.note,
        "x": cell.x_label,
        "y": cell.y_label,
    }
    return labels | {"bar": cell.bar and bar_data(cell.bar)}


_FOLLOWED = [
    "page", "figures", "options", "model", "k", "use_chi2_cut", "chi2_limit", "parts", "renamed",
    "subsets", "derived", "upload", "dataset",
]  # fmt: skip


@dataclass(frozen=True)
class _Request:
    dataset: Dataset
    figure: Figure
    choices: Snapshot
    options: dict[str, Any]


@dataclass(frozen=True)
class _Result:
    request: _Request
    totals: Totals
    chart: Chart | None
    sheet: PreparedChart


class FigurePage:
    def __init__(self, visit: Session) -> None:
        self._visit, self._state = visit, visit.state
        self._shown: _Result | None = None
        self._board = Board(self._ask, self._select_group)
        self._menu = visit.template("figure_menu.html", self._act)
        self._listing = visit.template("table.html", self._act, sizing_mode="stretch_both")
        self._caption = Template("caption.html", sizing_mode="stretch_width")
        self._board.layout.listing = self._listing
        self.layout = ColumnLayout(
            self._menu,
            self._board.layout,
            self._caption,
            sizing_mode="stretch_both",
            margin=(8, 12, 4, 12),
        )
        self._work = LatestTaskRunner(
            visit.document, self._wanted, self._compute, self._draw, self._fail, self._board.report
        )
        self._state.param.watch(self._follow, _FOLLOWED)
        self._follow()

    def _wanted(self) -> _Request | None:
        state = self._state
        figure = current_figure(state.page, state.figures)
        if figure is None:
            return None
        return _Request(state.dataset, figure, state.snapshot, figure.values(state.options))

    def _follow(self, *_: object) -> None:
        if self._state.page in PAGES:
            self._board.layout.busy = True
            self._fill_menu()
        self._ask()

    def _ask(self) -> None:
        if self._board.ready:
            self._work.request()

    def _fill_menu(self) -> None:
        chart = self._shown and self._shown.chart
        formats = (
            (*FORMATS, "py") if chart and chart.plots else ["csv"] if chart and chart.tables else []
        )
        self._menu.fill(
            page=PAGES[self._state.page],
            chosen=current_figure(self._state.page, self._state.figures),
            formats=formats,
        )

    def _compute(self, request: _Request | None, progress: Progress) -> _Result | None:
        if request is None:
            return None
        shown = self._shown if self._shown and self._shown.request == request else None
        if shown and not (shown.chart and shown.chart.is_draft):
            return shown
        choices = request.choices
        totals = Totals.of(request.dataset, choices.model, choices.chi2_max, choices.selection)
        try:
            chart = self._chart(request, progress, allow_draft=shown is None)
        except InputError as error:
            return _Result(request, totals, None, PreparedChart.blank(sentence(error)))
        return _Result(request, totals, chart, PreparedChart.of(chart))

    def _chart(self, request: _Request, progress: Progress, allow_draft: bool = False) -> Chart:
        shown = self._shown
        if shown and shown.chart and not shown.chart.is_draft and shown.request == request:
            return shown.chart
        return request.figure.chart(
            request.dataset, request.choices, request.options, progress, allow_draft
        )

    def _draw(self, result: _Result | None) -> None:
        if result is None:
            return
        if result is not self._shown:
            self._board.draw(result.sheet)
        self._board.layout.param.update(busy=False, progress="")
        self._shown, figure, chart = result, result.request.figure, result.chart
        self._visit.counts.draw(result.totals)
        self._listing.fill(listing=chart and chart.table_view)
        self._caption.fill(chart=chart, figure=figure, numbers=paper_numbers(figure))
        self._fill_menu()
        if chart and chart.is_draft:
            self._ask()

    def _fail(self) -> None:
        self._shown = None
        self._board.draw(
            PreparedChart.blank("This view could not be drawn. The server's log says why.")
        )
        self._board.layout.param.update(busy=False, progress="")
        self._caption.fill(chart=None)

    def _act(self, message: dict[str, Any]) -> None:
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
            case "turn":
                state.set_option("table_page", int(message["page"]))
            case "sort":
                again = state.options.get("sort") == message["name"]
                descending = int(again and not state.options.get("descending"))
                order = {"sort": message["name"], "descending": descending, "table_page": 0}
                state.options = state.options | order

    def _download(self, suffix: str) -> None:
        request, synthetic = self._wanted(), self._state.store.manifest.synthetic
        # Until the wanted figure is drawn, the plots in sight are another's.
        zooms = self._board.zooms if self._shown and self._shown.request == request else {}
        if request and suffix == "py":
            self._visit.messenger.send("figure.py", python_script(self._state, None, zooms).encode)
        elif request and suffix in FORMATS:
            self._visit.messenger.send(
                f"{request.figure.key}.{suffix}",
                lambda: chart_files(
                    self._chart(request, silent).zoomed(zooms), [suffix], synthetic
                )[suffix],
            )

    def _select_group(self, group: int) -> None:
        if self._shown:
            self._state.select_group(group, self._shown.request.choices)
