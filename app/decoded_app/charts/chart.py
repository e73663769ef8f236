"""A chart as plain data: its plots, their marks, its caption and its tables."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from math import ceil, inf, log
from typing import Any

import pandas as pd

from decoded_app.charts.colours import INK, MUTED, ColourBar, Scale
from decoded_app.charts.table_view import TableView
from nmf_core.analysis import BinnedMap
from nmf_core.arrays import Integers
from nmf_core.errors import InputError

Numbers = Any
"""Anything that NumPy makes a one-dimensional array of."""
Limits = tuple[float, float]
Zooms = Mapping[int, tuple[Limits, Limits]]
"""The limits in x and in y of some plots, which are numbered from 1 in reading order."""

SUBSCRIPT = re.compile(r"(?<=\b[^\W\d_])_([A-Za-zφαδ]+)(?![A-Za-z0-9_])")
"""Matches what follows the underscore in a label such as J_z."""
SYNTHETIC_MARK = "Synthetic data: no star is real"
_EMPTY_CELL_COST = 0.4


@dataclass(frozen=True)
class Line:
    """A line through points, which NaN breaks."""

    x: Numbers
    y: Numbers
    colour: str = INK
    label: str = ""
    dashed: bool = False
    width: float = 1.8


@dataclass(frozen=True)
class Band:
    """A shaded area between two curves."""

    x: Numbers
    low: Numbers
    high: Numbers
    colour: str = INK
    alpha: float = 0.22


@dataclass(frozen=True)
class Bars:
    """Vertical bars at whole-numbered positions."""

    x: Numbers
    low: Numbers
    high: Numbers
    colour: str = INK
    label: str = ""


@dataclass(frozen=True)
class Points:
    """Dots, with or without error bars."""

    x: Numbers
    y: Numbers
    colour: str = INK
    label: str = ""
    size: float = 5
    interval: tuple[Numbers, Numbers] | None = None
    """The ends of error bars in y."""
    values: Numbers | None = None
    """Coloured by the plot's scale, in place of `colour`."""
    groups: Numbers | None = None
    """The group that each point stands for."""
    rgba: Integers | None = None
    """Each point's own colour."""
    stars: Mapping[int, str] | None = None
    """The id of each point's star, by its row in the store, which links plots in an HTML file."""


@dataclass(frozen=True)
class Tracks:
    """A line for each group, coloured by the plot's scale."""

    xs: Sequence[Numbers]
    ys: Sequence[Numbers]
    values: Numbers
    groups: Numbers | None


@dataclass(frozen=True)
class Map:
    """Cells coloured by the plot's scale."""

    cells: BinnedMap
    unit: str = "stars"
    """What the cells' counts are counts of."""
    rgba: Integers | None = None
    """Each cell's own colour, in place of the scale's."""
    fade: bool = False
    """Whether cells with few stars are paler, as suits a map of means."""


@dataclass(frozen=True)
class Rule:
    """A dashed line across the plot, at an x or at a y."""

    x: float | None = None
    y: float | None = None
    label: str = ""
    colour: str = MUTED


@dataclass(frozen=True)
class Text:
    """A text, level with its position."""

    x: float
    y: float
    text: str
    align: str = "left"
    """Which part of it is at the position: "left", "center" or "right"."""


Mark = Line | Band | Bars | Points | Tracks | Map | Rule | Text


@dataclass(frozen=True)
class AxisSpec:
    """An axis of a plot. A limit that is None is taken from the marks."""

    label: str
    log: bool = False
    low: float | None = None
    high: float | None = None
    names: tuple[str, ...] = ()
    """Of the places 0, 1, 2 and so on, for an axis of categories."""
    hidden: bool = False
    """Whether it has only its label, and no line or ticks, as on a projection of the sky."""


@dataclass(frozen=True)
class Count:
    """The stars that one plot is drawn from, and how they are binned."""

    stars: tuple[int, ...]
    """One number, or one for each series where the series have different stars."""
    bins: str = ""
    """As in "800 per bin"."""
    columns: tuple[str, ...] = ()
    """Those in which a star needs a value to be drawn."""
    groups: int | None = None
    unlike_rest: bool = False
    """Whether the stars that have these columns differ from those that lack them."""

    @classmethod
    def of(
        cls,
        stars: int | Iterable[int],
        bins: str = "",
        columns: Iterable[str] = (),
        groups: int | None = None,
    ) -> "Count":
        """Make a count from one number of stars, or from one for each series."""
        numbers = stars if isinstance(stars, Iterable) else [stars]
        return cls(tuple(sorted({int(n) for n in numbers})), bins, tuple(columns), groups)

    def __str__(self) -> str:
        text = star_range(self.stars)
        if self.groups is not None:
            text += f" in {self.groups:,} group{'s' * (self.groups != 1)}"
        text += ", unlike the rest" * self.unlike_rest
        return f"{text}; {self.bins}" if self.bins else text


@dataclass(frozen=True)
class Plot:
    """One panel of a chart."""

    x: AxisSpec
    y: AxisSpec
    marks: Sequence[Mark]
    title: str = ""
    note: str = ""
    """A few numbers, written in the top left corner."""
    scale: Scale | None = None
    square: bool = False
    """Whether a unit is as long in x as in y."""
    count: Count | None = None
    """Written above the plot."""

    @property
    def is_blank(self) -> bool:
        """Whether it only keeps a place in the grid empty, as in a corner plot's upper half."""
        return not self.marks and self.x.hidden and self.y.hidden


@dataclass(frozen=True)
class LegendEntry:
    """An entry in the legend."""

    label: str
    colour: str
    style: str
    """"line", "dashed" or "dot"."""


@dataclass(frozen=True)
class Finding:
    """What a chart shows, in words: a lead sentence or, with a heading, a card."""

    text: str
    heading: str = ""
    grade: str = ""
    """A word for a card's badge, such as "robust", "qualified" or "fragile"."""
    colour: str = ""
    """Of the card's edge."""

    def __str__(self) -> str:
        grade = f", {self.grade}" if self.grade else ""
        return f"{self.heading}{grade}: {self.text}" if self.heading else self.text


@dataclass(frozen=True)
class GridCell:
    """A plot in the grid, without the labels and the colour bar that a neighbour shows."""

    plot: Plot
    x_label: str
    y_label: str
    bar: ColourBar | None


@dataclass(frozen=True, repr=False)
class Chart:
    """A figure as plain data, which a notebook displays, the page draws, and a file can hold.

    Attributes
    ----------
    caption : str
        One sentence: what is plotted, and from how many stars.
    plots : sequence
        The panels, in reading order. A figure that is only a table has none.
    tables : mapping of str to pandas.DataFrame
        The figure's numbers.
    columns : int or None
        The number of plots in a row. By default, as many as suit the shape of the page.
    notes : sequence of str
        Results, and what was left out.
    table_view : TableView or None
        A table that the dashboard shows with the plots.
    links : mapping of str to str
        Addresses of other sites by their labels, such as a star's page in an archive.
    is_draft : bool
        Whether the chart still lacks a part that takes longer, such as error bands.
    warning : str
        A note that is also printed on picture files, which have no caption.
    synthetic : bool
        Whether the stars are simulated, which every picture then says.
    footnote : str
        Small print under a picture, such as the selection that it shows.
    findings : sequence of Finding
        What the chart shows, which the dashboard writes above the plots.
    """

    caption: str
    plots: Sequence[Plot]
    tables: Mapping[str, pd.DataFrame]
    columns: int | None = None
    notes: Sequence[str] = ()
    table_view: TableView | None = None
    links: Mapping[str, str] = field(default_factory=dict)
    is_draft: bool = False
    warning: str = ""
    synthetic: bool = False
    footnote: str = ""
    findings: Sequence[Finding] = ()

    def __repr__(self) -> str:
        plots = f"{len(self.plots)} plot{'s' * (len(self.plots) != 1)}"
        return f"<Chart with {plots}: {' '.join([self.caption, *self.warnings])}>"

    def _repr_png_(self) -> bytes | None:
        return self._picture

    def _repr_html_(self) -> str:
        return str(_form("chart_html").cell_output(self, self._picture))

    @cached_property
    def _picture(self) -> bytes | None:
        return self.to_matplotlib()._repr_png_() if self.plots else None

    def to_matplotlib(self, style: Mapping[str, Any] | None = None) -> Any:
        """Draw the chart at the width of a journal's column or page, to be restyled and saved.

        Parameters
        ----------
        style : mapping, optional
            Matplotlib's ``rcParams``, such as ``{"font.size": 11}``, in place of the usual ones.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, whose ``axes`` are the plots in reading order.
        """
        return _form("matplotlib_figure").matplotlib_chart(self, style)

    def to_holoviews(self) -> Any:
        """Return the chart as HoloViews elements, styled for Bokeh.

        Returns
        -------
        holoviews.Overlay or holoviews.Layout
            An overlay for one plot, or a layout with an overlay for each. Their dimensions are
            ``x`` and ``y``, in the units of the axes.
        """
        return _form("holoviews_plot").holoviews_chart(self)

    @property
    def warnings(self) -> list[str]:
        """What every picture of the chart must say: that it is synthetic, or in doubt."""
        return [text for text in (SYNTHETIC_MARK * self.synthetic, self.warning) if text]

    def require_plots(self) -> None:
        """Raise an InputError if the chart is only a table."""
        if not self.plots:
            raise InputError("This view is a table, and has no figure to draw.")

    def with_doubt(self, doubt: str | None) -> "Chart":
        """Return the chart with a warning, if there is a doubt about its channels.

        Parameters
        ----------
        doubt : str or None
            Why the channels are in doubt, as a clause.

        Returns
        -------
        Chart
        """
        if not doubt:
            return self
        warning = f"These channels are in doubt: {doubt}."
        return replace(self, notes=[*self.notes, warning], warning=warning)

    def zoomed(self, zooms: Zooms) -> "Chart":
        """Return the chart with other limits for some of its plots.

        Parameters
        ----------
        zooms : mapping
            ``{plot: ((x_low, x_high), (y_low, y_high))}``, in the units of the axes. Plots are
            numbered from 1, in reading order.

        Returns
        -------
        Chart
        """
        plots = list(self.plots)
        for number, (x, y) in zooms.items():
            if number not in range(1, len(plots) + 1):
                raise InputError(f"This figure has {len(plots)} plots, and no plot {number!r}.")
            plot = plots[number - 1]
            plots[number - 1] = replace(plot, x=_limited(plot.x, x), y=_limited(plot.y, y))
        return replace(self, plots=plots)

    @property
    def legend(self) -> list[LegendEntry]:
        """The entries of the legend, one for each labelled style of mark."""
        marks = (mark for plot in self.plots for mark in plot.marks)
        entries = (
            _legend_entry(mark) for mark in marks if isinstance(mark, Line | Bars | Points | Rule)
        )
        return list(dict.fromkeys(entry for entry in entries if entry.label))

    def grid(self, aspect: float, most_columns: int) -> list[list[GridCell]]:
        """Arrange the plots in rows, leaving out labels that a neighbour shows.

        Parameters
        ----------
        aspect : float
            The page's width over its height.
        most_columns : int
            The greatest number of plots in a row, unless the chart sets `columns`.

        Returns
        -------
        list of list of GridCell
        """
        plots = self.plots
        if not plots:
            return []

        def cost(columns: int) -> float:
            rows = ceil(len(plots) / columns)
            empty = columns * rows - len(plots)
            return abs(log(columns / rows / aspect)) + _EMPTY_CELL_COST * empty

        columns = self.columns or min(range(1, most_columns + 1), key=cost)

        def cell(place: int, plot: Plot) -> GridCell:
            below = plots[place + columns : place + columns + 1]
            left = plots[place - 1 : place] if place % columns else []
            right = plots[place + 1 : place + 2] if (place + 1) % columns else []
            return GridCell(
                plot,
                "" if any(other.x.label == plot.x.label for other in below) else plot.x.label,
                "" if any(other.y.label == plot.y.label for other in left) else plot.y.label,
                None if any(_bar(other) == _bar(plot) for other in right) else _bar(plot),
            )

        cells = [cell(place, plot) for place, plot in enumerate(plots)]
        return [cells[first : first + columns] for first in range(0, len(cells), columns)]


def star_count(stars: int) -> str:
    """Write a number of stars, as in "1,200 stars"."""
    return "1 star" if stars == 1 else f"{stars:,} stars"


def star_range(counts: Iterable[int]) -> str:
    """Write the least and the greatest of several numbers of stars."""
    least, *_, most = sorted([*counts] * 2)
    return star_count(most) if least == most else f"{least:,} to {most:,} stars"


def _form(module: str) -> Any:
    """Load a module that draws charts. Each imports this one, and a library that loads slowly."""
    return import_module(f"{__package__}.{module}")


def _limited(spec: AxisSpec, limits: Limits) -> AxisSpec:
    low, high = map(float, limits)
    if not (0 if spec.log else -inf) < low < high < inf:
        kind = "positive" if spec.log else "finite"
        raise InputError(f"An axis's limits must be {kind} and rise, not {low:g} to {high:g}.")
    return replace(spec, low=low, high=high)


def _bar(plot: Plot) -> ColourBar | None:
    return plot.scale.bar if plot.scale else None


def _legend_entry(mark: Line | Bars | Points | Rule) -> LegendEntry:
    if isinstance(mark, Points | Bars):
        return LegendEntry(mark.label, mark.colour, "dot")
    dashed = isinstance(mark, Rule) or mark.dashed
    return LegendEntry(mark.label, mark.colour, "dashed" if dashed else "line")
