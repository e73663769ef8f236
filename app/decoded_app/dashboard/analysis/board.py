"""A chart on the page: its plots in a grid, with labels, colour bars and a legend in HTML."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import panel as pn
import param
from panel.custom import Child, Children

from decoded_app.charts.chart import Cell, Chart, Zooms
from decoded_app.dashboard.analysis.plot import Drawing, LivePlot
from decoded_app.dashboard.components import Component, bar_data, script

_BLANK = {"cells": [], "columns": 1, "legend": [], "message": "", "listed": False}


class ChartGrid(Component):
    plots = Children()
    content = param.Dict(_BLANK)
    listing = Child()
    progress = param.String()
    busy = param.Boolean(True, doc="Whether what is shown has been overtaken")
    _esm = script("typeset.js", "colour_ramp.js", "chart_grid.js")


@dataclass(frozen=True)
class Sheet:
    """A chart made ready for the board, off the event loop."""

    drawings: list[Drawing]
    content: dict[str, Any]

    @classmethod
    def of(cls, chart: Chart) -> "Sheet":
        grid = chart.grid(aspect=2, most_columns=6)
        content = _BLANK | {
            "cells": [_labels(cell) for row in grid for cell in row],
            "columns": len(grid[0]) if grid else 1,
            "legend": [asdict(key) for key in chart.legend],
            "listed": chart.listing is not None,
        }
        return cls([Drawing.of(plot) for plot in chart.plots], content)

    @classmethod
    def blank(cls, message: str) -> "Sheet":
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

    def draw(self, sheet: Sheet) -> None:
        new = [LivePlot(self._on_group) for _ in sheet.drawings[len(self._plots) :]]
        self._plots += new
        self._drawn = len(sheet.drawings)
        self.ready = self.ready and not new
        for plot, drawing in zip(self._plots, sheet.drawings, strict=False):
            plot.draw(drawing, ticks=max(3, min(6, 8 - sheet.content["columns"])))
        panes = [pn.pane.Bokeh(plot.plot, sizing_mode="stretch_both", margin=0) for plot in new]
        more = {"plots": [*self.layout.plots, *panes]} if panes else {}
        self.layout.param.update(content=sheet.content, **more)


def _labels(cell: Cell) -> dict[str, Any]:
    labels = {
        "title": cell.plot.title,
        "count": str(cell.plot.count or ""),
        "note": cell.plot.note,
        "x": cell.x_label,
        "y": cell.y_label,
    }
    return labels | {"bar": cell.bar and bar_data(cell.bar)}
