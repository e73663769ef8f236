"""Drawing a chart with Matplotlib. This module is slow to import, so it is loaded on first use."""

import io
import re
import textwrap
import threading
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
import PIL.Image
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullFormatter

from decoded_app.charts.chart import SUBSCRIPT, AxisSpec, Chart, GridCell, LegendEntry, Limits, Plot
from decoded_app.charts.colours import MUTED, ColourBar, rgb_table
from decoded_app.charts.layers import Image, Layers, flatten

_COLUMN_WIDTH, _PAGE_WIDTH = 3.6, 7.2  # a journal's text widths, in inches
_POINTS_PER_PIXEL = 0.6
_SCREEN_DPI = 135
_MOST_LINES = 40
"""More than this are drawn as one collection, which is quicker and is harder to restyle."""
_CELLS = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
_BACKING = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1}
_STYLE: dict[Any, Any] = {
    "font.family": "STIXGeneral",
    "mathtext.fontset": "stix",
    "font.size": 9,
    "axes.titlesize": "medium",
    "axes.titlepad": 3,
    "axes.linewidth": 0.6,
    "xtick.labelsize": "small",
    "ytick.labelsize": "small",
    "xtick.direction": "in",
    "ytick.direction": "in",
    "xtick.top": True,
    "ytick.right": True,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}
# Matplotlib's settings and its math parser are global.
_LOCK = threading.RLock()


class ChartFigure(Figure):
    """A Matplotlib figure that keeps its style, and that a notebook shows without pyplot.

    Matplotlib reads some settings, such as the kind of font in a PDF, only when it draws.
    """

    style: Mapping[Any, Any] = _STYLE

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        """Write the figure, as `matplotlib.figure.Figure.savefig` does."""
        with _styled(self.style):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png", dpi=_SCREEN_DPI)
        return file.getvalue()


class _ChartAxes(Axes):
    """Axes on which a new title keeps the figure's style, and stays above the count of stars."""

    title_pad: float | None = None

    def set_title(self, *args: Any, **kwargs: Any) -> Any:
        with _styled(getattr(self.figure, "style", {})):
            return super().set_title(*args, **{"pad": self.title_pad, **kwargs})


def matplotlib_chart(chart: Chart, style: Mapping[str, Any] | None = None) -> ChartFigure:
    """Draw a chart at a journal's width. `style` holds rcParams that replace the usual ones."""
    chart.require_plots()
    settings = _STYLE | dict(style or {})
    with _styled(settings):
        figure = _figure(chart)
    figure.style = settings
    return figure


@contextmanager
def _styled(settings: Mapping[Any, Any]) -> Iterator[None]:
    with _LOCK, mpl.rc_context(dict(settings)):
        yield


def _points(size: float) -> float:
    """Scale a size that suits 9-point text to the font in use."""
    return float(size * mpl.rcParams["font.size"] / 9)


def _letters(per_inch: float, inches: float) -> int:
    """Return how many letters fit a line, given how many fit an inch in 9-point text."""
    return max(1, int(per_inch * inches * 9 / _points(9)))


def render(chart: Chart, image_formats: Sequence[str]) -> dict[str, bytes]:
    """Return the content of the chart's picture in each format, such as PDF, SVG or PNG.

    "webp" is a preview, at half the size of the PNG.
    """
    figure, files = matplotlib_chart(chart), {}
    canvas = FigureCanvasAgg(figure)
    # savefig would draw everything once more for each file, only to lay it out.
    with _styled(figure.style):
        figure.set_dpi(mpl.rcParams["savefig.dpi"])
        _lay_out_once(figure)
        if {"png", "webp"} & set(image_formats):
            canvas.draw()
            pixels = PIL.Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    for image_format in image_formats:
        file = io.BytesIO()
        if image_format == "png":
            pixels.save(file, "png", dpi=(figure.dpi, figure.dpi), compress_type=zlib.Z_RLE)
        elif image_format == "webp":
            pixels.reduce(2).save(file, "webp", method=2)  # twice as quick as the default
        else:
            figure.savefig(file, format=image_format)
        files[image_format] = file.getvalue()
    return files


def _lay_out_once(figure: Any) -> None:
    """Place the plots for good, in a figure that nobody will change."""
    plots = [plot for axes in figure.axes for plot in (axes, *axes.child_axes)]
    for axis in (axis for plot in plots for axis in (plot.xaxis, plot.yaxis)):
        if not axis.get_label_text():  # or each drawing would measure the ticks to place it
            axis.set_label_coords(0.5, 0.5)
    if layout := figure.get_layout_engine():
        layout.execute(figure)
    figure.set_layout_engine(None)


def _figure(chart: Chart) -> ChartFigure:
    grid = chart.grid(aspect=1.4, most_columns=4)
    columns, legend = len(grid[0]), chart.legend
    named = max(len("".join(cell.plot.x.names)) for cell in grid[0])
    panoramic = columns == 1 and _is_panoramic(grid[0][0].plot)
    wide = columns > 1 or named > 12 or grid[0][0].plot.y.names or panoramic
    width = max(_PAGE_WIDTH if wide else _COLUMN_WIDTH, 1.6 * columns)
    per_row = max(1, _letters(15, width) // (8 + max((len(e.label) for e in legend), default=0)))
    height = len(grid) * np.clip(0.8 * width / columns, 1.55, 3.4 if panoramic else 2.9)
    warnings = [
        line for text in chart.warnings for line in textwrap.wrap(text, _letters(16, width))
    ]
    legend_rows = -(-len(legend) // per_row)
    height += 0.18 * (legend_rows + len(warnings)) + 0.14 * len(grid)
    footnote = textwrap.wrap(chart.footnote, _letters(22, width))
    foot = len(footnote) * _points(9) / 72 + 0.06 * bool(footnote)
    height += foot
    # The layout makes room for a legend itself only if that lies at the figure's edge.
    bottom = (foot + (_points(13) * legend_rows + 4) / 72 * bool(footnote and legend)) / height
    layout = ConstrainedLayoutEngine(rect=(0, bottom, 1, 1 - bottom))
    figure = ChartFigure((width, height), layout=layout)
    if footnote:
        small: dict[str, Any] = {
            "ha": "center",
            "va": "bottom",
            "fontsize": _points(6.5),
            "color": MUTED,
        }
        figure.text(0.5, 0.04 / height, _typeset("\n".join(footnote)), **small)
    places = figure.add_gridspec(len(grid), columns)
    for row, cells in enumerate(grid):
        for column, cell in enumerate(cells):
            axes = figure.add_subplot(places[row, column], axes_class=_ChartAxes)
            _draw_cell(axes, cell, width / columns)
    if legend:
        labels = [_typeset(entry.label) for entry in legend]
        options: dict[str, Any] = {"ncols": per_row, "frameon": False, "fontsize": _points(8)}
        options["bbox_to_anchor"] = (0.5, foot / height) if footnote else None
        figure.legend(map(_legend_handle, legend), labels, loc="outside lower center", **options)
    if warnings:
        text = _typeset("\n".join(warnings))
        figure.suptitle(text, color="#8a4b00", fontsize=_points(8), fontweight="bold")
    return figure


def _is_panoramic(plot: Plot) -> bool:
    """Return whether a plot to one scale is much wider than high, as a map of the sky is."""
    if not plot.square:
        return False
    layers = flatten(plot)
    return bool(np.ptp(layers.x) > 1.6 * np.ptp(layers.y))


def _draw_cell(axes: Any, cell: GridCell, inches: float) -> None:
    if cell.plot.is_blank:
        axes.set_axis_off()
        return
    plot, layers = cell.plot, flatten(cell.plot)
    axes.spines[:].set_in_layout(False)  # measuring one works out all its ticks again
    _draw_layers(axes, layers, plot)
    _set_axis(axes, "x", plot.x, layers.x, cell.x_label, ticks=3 if inches < 2 else 6)
    _set_axis(axes, "y", plot.y, layers.y, cell.y_label, ticks=6)
    if plot.x.names and inches < 0.2 * len(plot.x.names):
        axes.tick_params("x", labelrotation=90, labelsize=_points(6.5))
    if plot.square:
        axes.set_aspect("equal")
    count = _count_lines(str(plot.count or ""), _letters(23, inches) - 6 * bool(plot.scale))
    axes.title_pad = 4 + _points(7) * len(count)
    axes.set_title(_typeset(textwrap.fill(plot.title, _letters(17, inches))), y=1)  # not searched
    above = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": "center"}
    for rise, line in enumerate(reversed(count)):
        axes.annotate(
            _typeset(line),
            (0.5, 1),
            (0, 3 + _points(7) * rise),
            fontsize=_points(6),
            color=MUTED,
            **above,
        )
    if plot.note:
        options = {"va": "top", "fontsize": _points(6.5), "bbox": _BACKING, "in_layout": False}
        note = _typeset(re.sub(r"(?<!\S)-(?=\d)", "−", plot.note))
        axes.text(0.04, 0.96, note, transform=axes.transAxes, zorder=6, **options)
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


def _draw_layers(axes: Any, layers: Layers, plot: Plot) -> None:
    if layers.image:
        _draw_image(axes, layers.image, is_linear=not (plot.x.log or plot.y.log))
    outlines = [np.column_stack([patch.x, patch.y]) for patch in layers.patches]
    fills = [patch.rgba / 255 for patch in layers.patches]
    axes.add_collection(PolyCollection(outlines, facecolors=fills, linewidths=0))
    for dashed, depth in ((False, 2), (True, 4)):
        strokes = [stroke for stroke in layers.strokes if stroke.dashed == dashed]
        if len(strokes) <= _MOST_LINES:
            for x, y, rgba, width, _, label, *_ in strokes:
                looks = {
                    "color": rgba / 255,
                    "linewidth": _POINTS_PER_PIXEL * width,
                    "zorder": depth,
                }
                axes.plot(x, y, "--" if dashed else "-", label=_typeset(label), **looks)
        else:
            lines = LineCollection(
                [np.column_stack([stroke.x, stroke.y]) for stroke in strokes],
                colors=[stroke.rgba / 255 for stroke in strokes],
                linewidths=[_POINTS_PER_PIXEL * stroke.width for stroke in strokes],
                linestyles="--" if dashed else "-",
                zorder=depth,
            )
            axes.add_collection(lines)
    for dots in layers.dots:
        areas, colours = (
            _one_if_alike((_POINTS_PER_PIXEL * dots.size) ** 2),
            _one_if_alike(dots.rgba),
        )
        axes.scatter(dots.x, dots.y, areas, colours / 255, linewidths=0, zorder=3)
    for text in layers.texts:
        # Unlike plain text, an annotation is left out where a zoom leaves out its place.
        looks = {"ha": text.align, "va": "center", "fontsize": "small"}
        # A projection's coordinates are written over its stars.
        backing = _BACKING | {"pad": 0} if plot.x.hidden and text.align == "center" else None
        axes.annotate(f" {_typeset(text.text)} ", (text.x, text.y), bbox=backing, **looks)


def _one_if_alike(rows: Any) -> Any:
    """Keep only the first of equal rows, so that a PDF defines a dot once and not for each star."""
    return rows[:1] if (rows == rows[:1]).all() else rows


def _draw_image(axes: Any, image: Image, is_linear: bool) -> None:
    x, y = image.map.cells.x.edges, image.map.cells.y.edges
    if is_linear and all(np.allclose(np.diff(e), e[1] - e[0], atol=0) for e in (x, y)):
        # Opaque, as a PDF viewer would blend the black of transparent pixels into their neighbours.
        *face, has_face = axes.get_facecolor()
        opacity, ground = image.rgba[..., 3:] / 255, 255 * np.array(face if has_face else 1)
        pixels = np.full_like(image.rgba, 255, np.uint8)
        pixels[..., :3] = np.rint(opacity * image.rgba[..., :3] + (1 - opacity) * ground)
        axes.imshow(pixels, extent=(x[0], x[-1], y[0], y[-1]), **_CELLS)
    else:  # slower, as a PDF then needs a blank raster of the whole page
        axes.pcolormesh(x, y, image.rgba, rasterized=True)


def _set_axis(axes: Any, side: str, spec: AxisSpec, limits: Limits, label: str, ticks: int) -> None:
    axes.set(**{f"{side}scale": "log" if spec.log else "linear"})
    axes.set(**{f"{side}lim": limits, f"{side}label": _typeset(label)})
    axis = getattr(axes, f"{side}axis")
    if spec.hidden:
        axis.set_ticks([])
        axes.spines[["top", "bottom"] if side == "x" else ["left", "right"]].set_visible(False)
        return
    if spec.names:
        # A tick beyond the limits would widen them.
        places = [place for place in range(len(spec.names)) if limits[0] <= place <= limits[1]]
        axis.set_ticks(places, [_typeset(spec.names[place]) for place in places])
        return
    plain = FuncFormatter(lambda value, _: f"{round(value, 10):zg}".replace("-", "−"))
    axis.set_major_formatter(plain)
    if spec.log:
        narrow = limits[1] < 100 * limits[0]  # which may hold only one power of ten
        axis.get_major_locator().set_params(subs=(1, 2, 5) if narrow else (1,))
        axis.set_minor_formatter(plain if limits[1] < 2.5 * limits[0] else NullFormatter())
    else:
        axis.get_major_locator().set_params(nbins=ticks, steps=[1, 2, 5, 10])


def _draw_bar(axes: Any, bar: ColourBar) -> None:
    drawn = axes.inset_axes((1.03, 0, 0.04, 1))
    drawn.spines[:].set_in_layout(False)
    drawn.xaxis.set_visible(False)
    drawn.yaxis.set(ticks_position="right", label_position="right")
    drawn.tick_params(labelsize=_points(6.5), pad=1.5, length=2, labelleft=False, labelright=True)
    drawn.set_yticks([place for place, _ in bar.ticks], [text for _, text in bar.ticks])
    drawn.set_ylabel(_typeset(bar.title), fontsize="small", labelpad=2)
    colours = rgb_table(bar.palette).astype(np.uint8)[:, None]
    drawn.imshow(colours, extent=(0, 1, bar.low, bar.high), **_CELLS)
    drawn.set_ylim(bar.low, bar.high)


def _legend_handle(entry: LegendEntry) -> Line2D:
    if entry.style == "dot":
        return Line2D([], [], color=entry.colour, linestyle="", marker="o", markersize=3)
    return Line2D([], [], color=entry.colour, linestyle="--" if entry.style == "dashed" else "-")


def _typeset(label: str) -> str:
    """Set subscripts as in J_z, and escape what Matplotlib would read as mathematics."""
    plain = label.replace("\\", "∖").replace("$", r"\$")
    return SUBSCRIPT.sub(r"$_\\mathrm{\1}$", plain)
