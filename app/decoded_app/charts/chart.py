"""A chart: its plots, its caption and the numbers behind it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil, log

import pandas as pd

from decoded_app.charts.listing import Listing
from decoded_app.charts.marks import Bars, Line, Mark, Points, Rule
from decoded_app.colours import ColourBar, Scale

SUBSCRIPT = re.compile(r"(?<=\b[^\W\d_])_([A-Za-zφαδ]+)(?![A-Za-z0-9_])")
"""What follows the underscore in a label such as J_z."""
_GAP_COST = 0.4


@dataclass(frozen=True)
class Ruler:
    """An axis. An end that is None follows the marks."""

    label: str
    log: bool = False
    low: float | None = None
    high: float | None = None
    names: tuple[str, ...] = ()
    """Of the places 0, 1, 2 and so on, for an axis of categories."""


@dataclass(frozen=True)
class Plot:
    x: Ruler
    y: Ruler
    marks: Sequence[Mark]
    title: str = ""
    note: str = ""
    """A few numbers, written in the top left corner."""
    scale: Scale | None = None
    square: bool = False
    """Whether a unit is as long in x as in y."""


@dataclass(frozen=True)
class Key:
    """An entry in the legend."""

    label: str
    colour: str
    style: str
    """"line", "dashed" or "dot"."""


@dataclass(frozen=True)
class Cell:
    """A plot in the grid, without the labels and the colour bar that a neighbour shows."""

    plot: Plot
    x_label: str
    y_label: str
    bar: ColourBar | None


@dataclass(frozen=True)
class Chart:
    caption: str
    """One sentence: what is plotted, and from how many stars."""
    plots: Sequence[Plot]
    tables: Mapping[str, pd.DataFrame]
    columns: int | None = None
    """By default, as many as suit the shape of the page."""
    notes: Sequence[str] = ()
    """Results, and what was left out."""
    numbers: Mapping[str, float | None] = field(default_factory=dict)
    """By their keys in `nmf_core.analysis.PUBLISHED`."""
    listing: Listing | None = None
    links: Mapping[str, str] = field(default_factory=dict)
    is_draft: bool = False
    """Whether it still lacks bands, which take longer."""

    @property
    def legend(self) -> list[Key]:
        marks = (mark for plot in self.plots for mark in plot.marks)
        keys = (_key(mark) for mark in marks if isinstance(mark, Line | Bars | Points | Rule))
        return list(dict.fromkeys(key for key in keys if key.label))

    def grid(self, aspect: float, most_columns: int) -> list[list[Cell]]:
        """Rows of cells, for a page that is `aspect` times as wide as high."""
        plots = self.plots
        if not plots:
            return []

        def misfit(columns: int) -> float:
            rows = ceil(len(plots) / columns)
            return abs(log(columns / rows / aspect)) + _GAP_COST * (columns * rows - len(plots))

        columns = self.columns or min(range(1, most_columns + 1), key=misfit)

        def cell(place: int, plot: Plot) -> Cell:
            below = plots[place + columns : place + columns + 1]
            left = plots[place - 1 : place] if place % columns else []
            right = plots[place + 1 : place + 2] if (place + 1) % columns else []
            return Cell(
                plot,
                "" if any(other.x.label == plot.x.label for other in below) else plot.x.label,
                "" if any(other.y.label == plot.y.label for other in left) else plot.y.label,
                None if any(_bar(other) == _bar(plot) for other in right) else _bar(plot),
            )

        cells = [cell(place, plot) for place, plot in enumerate(plots)]
        return [cells[first : first + columns] for first in range(0, len(cells), columns)]


def _bar(plot: Plot) -> ColourBar | None:
    return plot.scale.bar if plot.scale else None


def _key(mark: Line | Bars | Points | Rule) -> Key:
    if isinstance(mark, Points | Bars):
        return Key(mark.label, mark.colour, "dot")
    dashed = isinstance(mark, Rule) or mark.dashed
    return Key(mark.label, mark.colour, "dashed" if dashed else "line")
