"""A chart as HoloViews elements. This module is slow to import, so it is loaded on first use."""

from collections.abc import Sequence
from typing import Any

import holoviews as hv
import holoviews.plotting.bokeh  # registers the options below, and writes nothing to a notebook
import numpy as np
import pandas as pd
from bokeh import models

from decoded_app.charts.chart import SYNTHETIC_MARK, AxisSpec, Chart, Limits, Plot, Text
from decoded_app.charts.colours import INK, ColourBar
from decoded_app.charts.layers import Dots, Image, Layers, Stroke, equal_spans, flatten
from nmf_core.arrays import Integers
from nmf_core.grouping import NO_GROUP

KEY = "key"
"""The column that names a point's or a line's star or group, alike in every plot of a chart."""

_TOOLS = ["pan", "wheel_zoom", "box_zoom", "save", "reset"]
_NUMBER = "{%.4g}"


def holoviews_chart(chart: Chart) -> Any:
    """Return an Overlay for a chart of one plot, and otherwise a Layout of them."""
    chart.require_plots()
    grid = chart.grid(aspect=1.4, most_columns=3)
    size, overlays = frame_size(len(grid[0])), []
    unlisted = {entry.label for entry in chart.legend}
    for cell in (cell for row in grid for cell in row):
        if cell.plot.is_blank:
            overlays.append(hv.Empty())
            continue
        labels = unlisted & {getattr(mark, "label", "") for mark in cell.plot.marks}
        unlisted -= labels
        lines = [SYNTHETIC_MARK * chart.synthetic, cell.plot.title, str(cell.plot.count or "")]
        lines += ["Channels in doubt"] * bool(chart.warning)
        title = "\n".join(filter(None, [*lines, cell.plot.note.replace("\n", "; ")]))
        overlay = plot_overlay(cell.plot, cell.bar, size, title)
        overlays.append(overlay.opts(show_legend=bool(labels), backend="bokeh"))
    if len(overlays) == 1:
        return overlays[0]
    return hv.Layout(overlays).cols(len(grid[0])).opts(shared_axes=False, backend="bokeh")


def frame_size(columns: int) -> tuple[int, int]:
    """Return the pixels within the axes of each plot, for a row of this many."""
    width = int(np.clip(1060 / columns - 110, 150, 620))
    return width, min(int(0.85 * width), 420)


def plot_overlay(plot: Plot, bar: ColourBar | None, size: tuple[int, int], title: str = "") -> Any:
    """Return one plot's marks, with its axes and hover text but no legend."""
    layers = flatten(plot)
    limits = equal_spans([layers.x, layers.y], size) if plot.square else [layers.x, layers.y]
    drawing = _Drawing(plot)
    # The carrier of the colour bar also gives a plot without marks its axes.
    elements = [*drawing.elements(layers), drawing.colour_bar(bar)]
    options = {
        "frame_width": size[0],
        "frame_height": size[1],
        # HoloViews treats a title as a format string.
        "title": plain_text(title).replace("{", "{{").replace("}", "}}"),
        "fontsize": {"title": "9pt", "legend": "8pt"},
        "active_tools": ["pan", "wheel_zoom"],
        **_axis_options("x", plot.x, limits[0], size[0]),
        **_axis_options("y", plot.y, limits[1], size[1]),
    }
    # On the elements, since an overlay's own options are lost when more is laid over it.
    overlay = hv.Overlay([element.opts(backend="bokeh", **options) for element in elements])
    return overlay.opts(backend="bokeh", show_legend=False, legend_position="right", hooks=[_tidy])


def plain_text(text: str) -> str:
    """Break the pairs of signs between which Bokeh would typeset mathematics."""
    return text.replace("$", "$\u200b").replace("\\", "\\\u200b")


class _Drawing:
    """Makes the elements of one plot."""

    def __init__(self, plot: Plot) -> None:
        self._plot = plot
        x, y = plain_text(plot.x.label) or "x", plain_text(plot.y.label) or "y"
        # HoloViews tells dimensions apart by their labels.
        self._axes = [hv.Dimension("x", label=x), hv.Dimension("y", label=y + " " * (x == y))]
        self._value = [(plot.scale.bar.title or "value", f"@value{_NUMBER}")] if plot.scale else []

    def elements(self, layers: Layers) -> list[Any]:
        """Return the layers' elements, from back to front."""
        elements = self._image(layers.image) if layers.image else []
        if layers.patches:
            shapes = [{"x": p.x, "y": p.y, "colour": _hex(p.rgba)[0]} for p in layers.patches]
            patches = hv.Polygons(shapes, self._axes, "colour")
            elements.append(_styled(patches, color="colour", line_alpha=0, show_legend=False))
        elements += self._lines([stroke for stroke in layers.strokes if not stroke.dashed])
        elements += [self._points(dots) for dots in layers.dots if len(dots.x)]
        elements += self._lines([stroke for stroke in layers.strokes if stroke.dashed])
        return elements + [self._text(text) for text in layers.texts]

    def colour_bar(self, bar: ColourBar | None) -> Any:
        """Return an element that shows nothing but the colour bar, if there is one."""
        empty = hv.Points([(np.nan, np.nan, bar.low if bar else 0)], self._axes, "value")
        if bar is None:
            return _styled(empty, show_legend=False)
        details = {
            "ticker": models.FixedTicker(ticks=[place for place, _ in bar.ticks]),
            "major_label_overrides": {place: plain_text(text) for place, text in bar.ticks},
            "width": 10,
        }
        scale: dict[str, Any] = {
            "color": "value",
            "cmap": list(bar.palette),
            "clim": (bar.low, bar.high),
        }
        scale["clabel"] = plain_text(bar.title)
        return _styled(empty, colorbar=True, colorbar_opts=details, show_legend=False, **scale)

    def _image(self, image: Image) -> list[Any]:
        """Return the cells' colours, and over them their numbers, unseen, for the hover."""
        cells = image.map.cells
        (left, right), (bottom, top) = (axis.edges[[0, -1]] for axis in (cells.x, cells.y))
        frame = {"kdims": self._axes, "bounds": (left, bottom, right, top)}
        numbers = np.dstack([cells.values, cells.counts]).astype(np.float32)[::-1]
        tips = self._position("$")
        if not np.array_equal(np.nan_to_num(cells.values), cells.counts):
            tips += [(label, f"@image{_NUMBER}") for label, _ in self._value]
        return [
            _styled(hv.RGB(image.rgba[::-1], vdims=list("RGBA"), **frame)),
            _styled(
                hv.Image(numbers, vdims=["value", "stars"], **frame),
                [*tips, (image.map.unit, "@stars{0,0}")],
                alpha=0,
            ),
        ]

    def _lines(self, strokes: Sequence[Stroke]) -> list[Any]:
        def style(stroke: Stroke) -> dict[str, Any]:
            return {"line_width": stroke.width, "line_dash": "dashed" if stroke.dashed else "solid"}

        x, y = self._axes
        tracks = [s for s in strokes if s.group != NO_GROUP or np.isfinite(s.value)]
        others = [s for s in strokes if s.group == NO_GROUP and not np.isfinite(s.value)]
        elements = [
            _styled(
                hv.Curve((s.x, s.y, [s.tip] * len(s.x)), x, [y, "name"], label=plain_text(s.tip)),
                [("", "@name")] * bool(s.tip) + self._position("$snap_"),
                color=_hex(s.rgba)[0],
                **style(s),
            )
            for s in others
        ]
        if tracks:
            paths = [
                {"x": s.x, "y": s.y, "colour": _hex(s.rgba)[0], "value": s.value, "name": s.tip}
                | {KEY: s.tip}
                for s in tracks
            ]
            lines = hv.Contours(paths, self._axes, ["colour", "value", "name", KEY])
            tips = [("", "@name"), *self._position("$snap_"), *self._value]
            looks = {"color": "colour", "show_legend": False, "nonselection_alpha": 0.05}
            elements.append(_styled(lines, tips, **looks, **style(tracks[0])))
        return elements

    def _points(self, dots: Dots) -> Any:
        columns = {"x": dots.x, "y": dots.y, "value": dots.value, "colour": _hex(dots.rgba)}
        table = pd.DataFrame(columns | {"name": dots.tip})
        label = ""
        if dots.stars is not None:
            table[KEY], table["name"] = list(dots.stars), list(dots.stars.values())
        elif (dots.group != NO_GROUP).any():
            table[KEY] = dots.tip
        if (dots.group == NO_GROUP).all():
            label = dots.tip[0]
        points = hv.Points(table, self._axes, list(table)[2:], label=plain_text(label))
        tips = [("", "@name")] * any(table["name"]) + self._position("@")
        tips += self._value * bool(np.isfinite(dots.value).any())
        return _styled(points, tips, color="colour", size=float(dots.size[0]), line_alpha=0)

    def _text(self, text: Text) -> Any:
        element = hv.Text(text.x, text.y, f" {text.text} ", 8, text.align, kdims=self._axes)
        return _styled(element, text_color=INK)

    def _position(self, field: str) -> list[tuple[str, str]]:
        specs = {"x": self._plot.x, "y": self._plot.y}
        return [(s.label, f"{field}{side}{_NUMBER}") for side, s in specs.items() if not s.names]


def _styled(element: Any, tooltips: Sequence[tuple[str, str]] = (), **options: Any) -> Any:
    numbers = {text.removesuffix(_NUMBER): "printf" for _, text in tooltips if _NUMBER in text}
    hover = {"tooltips": list(tooltips), "formatters": numbers, "visible": False, "limit": 1}
    tools = [models.HoverTool(**hover)] if tooltips else []
    return element.opts(backend="bokeh", tools=tools, default_tools=_TOOLS, **options)


def _tidy(drawn: Any, _: Any) -> None:
    """Suit Bokeh's defaults to small plots."""
    plot = drawn.state
    plot.sizing_mode = None  # HoloViews says "fixed", which Bokeh warns of for a given frame
    plot.axis.axis_label_text_font_style = "normal"
    for axis in plot.axis:
        if type(axis.ticker) is models.BasicTicker:
            axis.ticker.update(desired_num_ticks=max(3, plot.frame_width // 90), num_minor_ticks=0)


def _axis_options(side: str, spec: AxisSpec, limits: Limits, pixels: int) -> dict[str, Any]:
    options = {f"{side}lim": limits, f"{side}label": plain_text(spec.label), f"log{side}": spec.log}
    if spec.hidden:
        options |= {f"{side}axis": None, "show_frame": False}
    elif spec.names:
        options[f"{side}ticks"] = list(enumerate(map(plain_text, spec.names)))
        crowded = side == "x" and 7 * len(spec.names) * max(map(len, spec.names)) > pixels
        options["xrotation"] = 90 * crowded
    return options


def _hex(rgba: Integers) -> list[str]:
    """Write (..., 4) bytes as colours such as "#1d2733ff"."""
    return [f"#{colour.tobytes().hex()}" for colour in np.asarray(rgba, np.uint8).reshape(-1, 4)]
