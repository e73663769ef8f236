"""A chart on the page: its findings, its plots in a grid that fits the room, and its table."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from math import ceil, log
from typing import Any

import panel as pn
import param
from panel.custom import Child, Children

from decoded_app.charts.bokeh_plot import LivePlot, PreparedPlot
from decoded_app.charts.chart import Chart, GridCell, Zooms, star_count
from decoded_app.charts.colours import INK, on_dark
from decoded_app.charts.layers import dark_plot
from decoded_app.dashboard.components import Component, bar_data, read_scripts, read_styles

# Sizes are in pixels, and those of a plot include its axes, labels and colour bar.
_PHONE = 480
_NARROWEST, _NARROWEST_WITH_BAR, _PER_NAME = 145, 175, 22
_LOWEST, _LABELS = 104, 42
"""The least height of a plot, and that of its title and of its label in x."""
_PLOTS_IN_A_TURN = 4
_BLANK = {"cells": [], "columns": 1, "legend": [], "findings": [], "message": "", "listed": False}


@dataclass(frozen=True)
class PreparedChart:
    """A chart in the colours of a theme, with its data ready to send. It is made off the loop."""

    chart: Chart | None
    drawings: list[PreparedPlot]
    content: dict[str, Any]

    @classmethod
    def of(cls, chart: Chart, dark: bool = False) -> "PreparedChart":
        """Convert a chart's plots, for a light page or a dark one."""
        if dark:
            chart = replace(
                chart,
                plots=list(map(dark_plot, chart.plots)),
                findings=[
                    replace(f, colour=f.colour and on_dark(f.colour)) for f in chart.findings
                ],
            )
        content = _BLANK | {
            "legend": list(map(asdict, chart.legend)),
            "findings": list(map(asdict, chart.findings)),
            "listed": chart.table_view is not None,
            "rows": len(chart.table_view or ()),
        }
        ink = on_dark(INK) if dark else INK
        return cls(chart, [PreparedPlot.of(plot, ink) for plot in chart.plots], content)

    @classmethod
    def blank(cls, message: str) -> "PreparedChart":
        """Return a message in place of a chart."""
        return cls(None, [], _BLANK | {"message": message})


def fit_grid(chart: Chart, width: float, height: float) -> dict[str, Any]:
    """Arrange a chart's plots in a room of this size, which they may exceed in height only.

    A row that is too wide is cut into blocks, which keep their columns and lie below one another.

    Returns
    -------
    dict
        `cells` has each plot's row, column and labels, `columns` their number, `widest` the
        greatest width of a plot, and `heights` its least and greatest height.
    """
    plots = chart.plots
    names = max(len(plot.x.names) for plot in plots)
    is_strip = names > 8 or any(plot.y.names for plot in plots)
    narrowest = _NARROWEST_WITH_BAR if any(plot.scale for plot in plots) else _NARROWEST
    most = max(1, int(width / max(narrowest, _PER_NAME * names))) if width > _PHONE else 1

    def cost(columns: int) -> float:
        rows = ceil(len(plots) / columns)
        shape = (width / columns) / max(height / rows, 150) / (2.6 if is_strip else 1.3)
        scrolls = width > _PHONE and rows * (_LOWEST + _LABELS) > height
        return abs(log(shape)) + 0.15 * (columns * rows - len(plots)) + 0.6 * scrolls

    wanted = chart.columns or min(range(1, min(most, len(plots)) + 1), key=cost)
    columns = ceil(wanted / ceil(wanted / most))
    cells: list[dict[str, Any]] = [{}] * len(plots)
    top = 0
    for first in range(0, wanted, columns):
        block = [n for n in range(len(plots)) if first <= n % wanted < first + columns]
        across = min(columns, wanted - first)
        rows = replace(chart, plots=[plots[n] for n in block], columns=across).grid(1, across)
        placed = ((r, c, cell) for r, row in enumerate(rows, top) for c, cell in enumerate(row))
        for number, (row, column, cell) in zip(block, placed, strict=True):
            cells[number] = {"row": row, "column": column, **_cell_labels(cell)}
        top += len(rows)

    flattest = 8 if is_strip else 2.1
    lowest = min(max(width / columns / flattest / 1.4, _LOWEST), 150)
    if any(finding.heading for finding in chart.findings):  # the cards make it scroll anyway
        lowest = 230
    fitting = max(height / top - _LABELS, lowest)
    widest = min(width / columns, max(0.85 * flattest * fitting, 380))
    tallest = max(widest / (1.6 if is_strip else 1), lowest)
    heights = round(lowest), round(tallest)
    return {"cells": cells, "columns": columns, "widest": round(widest), "heights": heights}


def _cell_labels(cell: GridCell) -> dict[str, Any]:
    plot, bar = cell.plot, cell.bar and bar_data(cell.bar)
    count = str(plot.count or "")  # "1 star" would only repeat a single star's caption
    labels = {
        "title": plot.title,
        "count": "" if count == star_count(1) else count,
        "note": plot.note,
    }
    return labels | {"x": cell.x_label, "y": cell.y_label, "bar": bar}


class ChartGrid(Component):
    """Shows a chart. Its plots are reused, as making one costs far more than filling it.

    `on_ready` is called when the browser can take another chart, `on_group` with the group that
    is clicked or None, and `on_zoom` when the visitor has zoomed a plot or reset it.
    """

    plots = Children()
    content = param.Dict(_BLANK, doc="The findings, the labels, the legend and any message")
    listing = Child(doc="The table beside the plots")
    progress = param.String()
    busy = param.Boolean(True, doc="Whether what is shown is out of date")
    stale = param.Boolean(False, doc="Whether it is another figure than the one asked for")
    script = read_scripts("typeset.js", "colour_ramp.js", "bokeh_compat.js", "chart_grid.js")
    css = read_styles("chart_grid.css")

    def __init__(
        self,
        on_ready: Callable[[], None],
        on_group: Callable[[int | None], None],
        on_zoom: Callable[[], None],
    ) -> None:
        super().__init__(self._on_message, sizing_mode="stretch_both")
        self._on_ready, self._on_group, self._on_zoom = on_ready, on_group, on_zoom
        self.is_ready = False
        """False while the browser is building the grid, when it would miss changes to plots."""
        self._live_plots: list[LivePlot] = []
        self._spare_plots: list[LivePlot] = []
        """Made, but not yet on the page."""
        self._shown = PreparedChart.blank("")
        self._sizes = {"alone": (1080.0, 520.0), "beside": (700.0, 520.0)}
        """The room for the plots, without a table and with one."""

    @property
    def _drawn(self) -> list[LivePlot]:
        return self._live_plots[: len(self._shown.drawings)]

    @property
    def zooms(self) -> Zooms:
        """The limits of the plots in sight that the visitor has zoomed or moved."""
        return {number: zoom for number, plot in enumerate(self._drawn, 1) if (zoom := plot.zoom)}

    def set_zooms(self, zooms: Zooms) -> None:
        """Zoom some plots, and reset the others."""
        for number, plot in enumerate(self._drawn, 1):
            plot.set_zoom(zooms.get(number))

    def mark_group(self, group: int | None) -> None:
        """Outline a group in every plot that has it, or none."""
        for plot in self._drawn:
            plot.mark_group(group)

    def make_plots_for(self, chart: PreparedChart) -> bool:
        """Make a few of the plots that `draw` would have to. Return whether none was lacking."""
        lacking = len(chart.drawings) - len(self._live_plots) - len(self._spare_plots)
        for _ in range(min(lacking, _PLOTS_IN_A_TURN)):
            self._spare_plots.append(plot := self._new_plot())
            plot.plot.references()  # makes the models that are defaults, as sending it would
        return lacking <= 0

    def _new_plot(self) -> LivePlot:
        return LivePlot(self._on_group, self._on_zoom)

    def draw(self, chart: PreparedChart) -> None:
        """Show a chart, adding plots if it needs more."""
        missing, spare = chart.drawings[len(self._live_plots) :], self._spare_plots
        new = [spare.pop() if spare else self._new_plot() for _ in missing]
        self._live_plots += new
        self._shown = chart
        self.is_ready = self.is_ready and not new
        for plot, drawing in zip(self._drawn, chart.drawings, strict=True):
            plot.draw(drawing)
        panes = [pn.pane.Bokeh(plot.plot, sizing_mode="stretch_both", margin=0) for plot in new]
        more = {"plots": [*self.plots, *panes]} if panes else {}
        self.param.update(content=self._content(), **more)

    def _content(self) -> dict[str, Any]:
        chart, content = self._shown.chart, self._shown.content
        if chart is None or not chart.plots:
            return content
        return content | fit_grid(chart, *self._sizes["beside" if content["listed"] else "alone"])

    def _on_message(self, message: dict[str, Any]) -> None:
        for name in self._sizes:
            width, height = (min(max(float(side), 100), 10_000) for side in message[name])
            self._sizes[name] = width, height
        self.content = self._content()
        # The previous grid, which has fewer plots, reports its size until it is replaced.
        if not self.is_ready and message["plots"] == len(self._live_plots):
            self.is_ready = True
            self._on_ready()
