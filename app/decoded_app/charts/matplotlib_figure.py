"""Drawing a chart with Matplotlib. This module is slow to import, so it is loaded on first use."""

import io
import textwrap
import threading
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullFormatter

from decoded_app.charts.chart import SUBSCRIPT, AxisSpec, Chart, GridCell, LegendEntry, Limits
from decoded_app.charts.colours import MUTED, ColourBar
from decoded_app.charts.layers import Layers, flatten

SYNTHETIC_MARK = "Synthetic data: no star is real"

_COLUMN_WIDTH, _PAGE_WIDTH = 3.6, 7.2  # a journal's text widths, in inches
_POINTS_PER_PIXEL = 0.6
_STYLE: dict[Any, Any] = {
    "font.family": "STIXGeneral",
    "mathtext.fontset": "stix",
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titlepad": 3,
    "axes.linewidth": 0.6,
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "xtick.top": True,
    "ytick.right": True,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}
# Matplotlib's settings and its math parser are global.
_LOCK = threading.Lock()


def render(chart: Chart, image_formats: Sequence[str], synthetic: bool) -> dict[str, bytes]:
    """Return the content of the chart's picture in each format, such as PDF, SVG or PNG."""
    files = {image_format: io.BytesIO() for image_format in image_formats}
    with _LOCK, mpl.rc_context(_STYLE):
        figure = _figure(chart, synthetic)
        for image_format, file in files.items():
            figure.savefig(file, format=image_format, dpi=135 if image_format == "webp" else 300)
            figure.set_layout_engine(None)  # the layout is most of the cost, and stays the same
    return {image_format: file.getvalue() for image_format, file in files.items()}


def _figure(chart: Chart, synthetic: bool) -> Figure:
    grid = chart.grid(aspect=1.4, most_columns=4)
    columns, legend = len(grid[0]), chart.legend
    named = max(len("".join(cell.plot.x.names)) for cell in grid[0])
    wide = columns > 1 or named > 12 or grid[0][0].plot.y.names
    width = max(_PAGE_WIDTH if wide else _COLUMN_WIDTH, 1.6 * columns)
    per_row = max(1, int(15 * width / (8 + max((len(entry.label) for entry in legend), default=0))))
    height = len(grid) * np.clip(0.8 * width / columns, 1.55, 2.9)
    warnings = [SYNTHETIC_MARK] * synthetic + textwrap.wrap(chart.warning, int(16 * width))
    height += 0.18 * (-(-len(legend) // per_row) + len(warnings)) + 0.14 * len(grid)
    figure = Figure((width, height), layout="constrained")
    places = figure.add_gridspec(len(grid), columns)
    for row, cells in enumerate(grid):
        for column, cell in enumerate(cells):
            _draw_cell(figure.add_subplot(places[row, column]), cell, width / columns)
    if legend:
        labels = [_typeset(entry.label) for entry in legend]
        options = {"ncols": per_row, "frameon": False, "fontsize": 8}
        figure.legend(map(_legend_handle, legend), labels, loc="outside lower center", **options)
    if warnings:
        text = _typeset("\n".join(warnings))
        figure.suptitle(text, color="#8a4b00", fontsize=8, fontweight="bold")
    return figure


def _draw_cell(axes: Any, cell: GridCell, inches: float) -> None:
    plot, layers = cell.plot, flatten(cell.plot)
    _draw_layers(axes, layers)
    _set_axis(axes, "x", plot.x, layers.x, cell.x_label, ticks=3 if inches < 2 else 6)
    _set_axis(axes, "y", plot.y, layers.y, cell.y_label, ticks=6)
    if plot.x.names and inches < 0.2 * len(plot.x.names):
        axes.tick_params("x", labelrotation=90, labelsize=6.5)
    if plot.square:
        axes.set_aspect("equal")
    count = _count_lines(str(plot.count or ""), int(23 * inches) - 6 * bool(plot.scale))
    axes.set_title(_typeset(textwrap.fill(plot.title, int(17 * inches))), pad=4 + 7 * len(count))
    above = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": "center"}
    for rise, line in enumerate(reversed(count)):
        axes.annotate(_typeset(line), (0.5, 1), (0, 3 + 7 * rise), fontsize=6, color=MUTED, **above)
    if plot.note:
        backing = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1}
        options = {"va": "top", "fontsize": 6.5, "bbox": backing, "in_layout": False}
        axes.text(0.04, 0.96, _typeset(plot.note), transform=axes.transAxes, zorder=6, **options)
    if cell.bar:
        _draw_bar(axes, cell.bar)


def _count_lines(count: str, letters: int) -> list[str]:
    """Break a plot's count into lines, at its semicolons where that is enough."""
    lines: list[str] = []
    for clause in count.replace("; ", ";\n").splitlines():
        if lines and len(lines[-1]) + len(clause) < letters:
            lines[-1] += f" {clause}"
        else:
            lines += textwrap.wrap(clause, letters)
    return lines


def _draw_layers(axes: Any, layers: Layers) -> None:
    if layers.image:
        cells = layers.image.map.cells
        axes.pcolormesh(cells.x.edges, cells.y.edges, layers.image.rgba, rasterized=True)
    outlines = [np.column_stack([patch.x, patch.y]) for patch in layers.patches]
    fills = [patch.rgba / 255 for patch in layers.patches]
    axes.add_collection(PolyCollection(outlines, facecolors=fills, linewidths=0))
    for dashed, depth in ((False, 2), (True, 4)):
        strokes = [stroke for stroke in layers.strokes if stroke.dashed == dashed]
        if strokes:
            lines = LineCollection(
                [np.column_stack([stroke.x, stroke.y]) for stroke in strokes],
                colors=[stroke.rgba / 255 for stroke in strokes],
                linewidths=[_POINTS_PER_PIXEL * stroke.width for stroke in strokes],
                linestyles="--" if dashed else "-",
                zorder=depth,
            )
            axes.add_collection(lines)
    for dots in layers.dots:
        areas = (_POINTS_PER_PIXEL * dots.size) ** 2
        axes.scatter(dots.x, dots.y, areas, dots.rgba / 255, linewidths=0, zorder=3)
    for text in layers.texts:
        # Unlike plain text, an annotation is left out where a zoom leaves out its place.
        axes.annotate(f" {_typeset(text.text)}", (text.x, text.y), va="center", fontsize=7.5)


def _set_axis(axes: Any, side: str, spec: AxisSpec, limits: Limits, label: str, ticks: int) -> None:
    axes.set(**{f"{side}scale": "log" if spec.log else "linear"})
    axes.set(**{f"{side}lim": limits, f"{side}label": _typeset(label)})
    axis = getattr(axes, f"{side}axis")
    if spec.names:
        # A tick beyond the limits would widen them.
        places = [place for place in range(len(spec.names)) if limits[0] <= place <= limits[1]]
        axis.set_ticks(places, [_typeset(spec.names[place]) for place in places])
        return
    plain = FuncFormatter(lambda value, _: f"{round(value, 10):zg}".replace("-", "−"))
    axis.set_major_formatter(plain)
    if spec.log:
        narrow = limits[1] < 30 * limits[0]
        axis.get_major_locator().set_params(subs=(1, 2, 5) if narrow else (1,))
        axis.set_minor_formatter(plain if limits[1] < 2.5 * limits[0] else NullFormatter())
    else:
        axis.get_major_locator().set_params(nbins=ticks, steps=[1, 2, 5, 10])


def _draw_bar(axes: Any, bar: ColourBar) -> None:
    colours = ScalarMappable(Normalize(bar.low, bar.high), ListedColormap(bar.palette))
    drawn = axes.figure.colorbar(colours, cax=axes.inset_axes((1.03, 0, 0.04, 1)))
    drawn.set_ticks([place for place, _ in bar.ticks], labels=[text for _, text in bar.ticks])
    drawn.set_label(_typeset(bar.title), fontsize=7.5, labelpad=2)
    drawn.ax.tick_params(labelsize=6.5, pad=1.5, length=2)


def _legend_handle(entry: LegendEntry) -> Line2D:
    if entry.style == "dot":
        return Line2D([], [], color=entry.colour, linestyle="", marker="o", markersize=3)
    return Line2D([], [], color=entry.colour, linestyle="--" if entry.style == "dashed" else "-")


def _typeset(label: str) -> str:
    """Set subscripts as in J_z, and escape what Matplotlib would read as mathematics."""
    plain = label.replace("\\", "∖").replace("$", r"\$")
    return SUBSCRIPT.sub(r"$_\\mathrm{\1}$", plain)
