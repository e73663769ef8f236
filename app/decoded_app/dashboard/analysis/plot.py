"""One plot of a chart in the browser."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from bokeh import events, models

from decoded_app.charts.chart import Limits, Plot
from decoded_app.charts.layers import Layers, Stroke, flatten
from decoded_app.colours import INK
from decoded_app.dashboard import theme
from decoded_app.dashboard.canvas import Canvas, Columns, fill, image_columns, packed
from decoded_app.view.planes import equal_spans
from nmf_core.arrays import Floats, Integers
from nmf_core.grouping import NO_GROUP

_SLICES = """
    const { start, stop } = this.data
    for (let i = 0; i < start.length; i++) yield all.data[side].slice(start[i], stop[i])
"""
_REACH = 8
"""Of a click, in pixels."""


@dataclass(frozen=True)
class Drawing:
    """A plot with its data ready to send. Made off the event loop."""

    plot: Plot
    layers: Layers
    data: dict[str, Columns]

    @classmethod
    def of(cls, plot: Plot) -> "Drawing":
        layers = flatten(plot)
        vertices, lines = _joined([stroke for stroke in layers.strokes if not stroke.dashed])
        data = {
            "map": _image(layers),
            "patches": _lines(layers.patches),
            "vertices": vertices,
            "lines": lines,
            "points": _dots(layers),
            "dashes": _strokes([stroke for stroke in layers.strokes if stroke.dashed]),
            "texts": {k: [getattr(text, k) for text in layers.texts] for k in ("x", "y", "text")},
        }
        return cls(plot, layers, data)


class LivePlot(Canvas):
    def __init__(self, on_group: Callable[[int], None]) -> None:
        super().__init__(min_border=5, min_border_left=38, min_border_right=10)
        self._on_group = on_group
        self._drawing: Drawing | None = None
        self._home: list[Limits] = []
        self._size, self._ticks, self._draws = [0, 0], 5, 0
        lines = {"xs": "xs", "ys": "ys", "line_color": "colour", "line_width": "width"}
        self._vertices = models.ColumnDataSource({"x": [], "y": []})
        slices = {
            f"{side}s": {
                "expr": models.CustomJSExpr(
                    code=_SLICES, args={"all": self._vertices, "side": side}
                )
            }
            for side in "xy"
        }
        dots = {"x": "x", "y": "y", "size": "size", "fill_color": "colour"}
        patch = models.Patches(xs="xs", ys="ys", fill_color="colour", line_color=None)
        font = {"text_font": {"value": theme.FONT}, "text_font_size": "11px", "text_color": INK}
        text = models.Text(x="x", y="y", text="text", x_offset=4, text_baseline="middle", **font)
        self._layers = {"map": self.add_image()} | {
            name: self.add_layer(name, glyph, *columns)
            for name, glyph, columns in (
                ("patches", patch, ("xs", "ys", "colour")),
                (
                    "lines",
                    models.MultiLine(**(lines | slices)),
                    ("start", "stop", "colour", "width"),
                ),
                ("points", models.Scatter(line_color=None, **dots), dots.values()),
                ("dashes", models.MultiLine(line_dash=[5, 4], **lines), lines.values()),
                ("texts", text, ("x", "y", "text")),
            )
        }
        nearest: dict[str, Any] = {"limit": 1, "sort_by": "distance"}
        self._hovers = {
            "map": self.add_hover(self._layers["map"], {"@value": "Number.isFinite(value)"}),
            "lines": self.add_hover(self._layers["lines"], {"@tip": "value !== ''"}, limit=1),
            "points": self.add_hover(self._layers["points"], attachment="above", **nearest),
        }
        wheel = models.WheelZoomTool()
        self.plot.add_tools(models.PanTool(), wheel)
        self.plot.toolbar.active_scroll = wheel
        self.plot.on_event(events.Tap, self._pick)
        self.plot.on_event(events.DoubleTap, lambda _: self._go_home())
        for side in ("inner_width", "inner_height"):
            self.plot.on_change(side, self._resize)

    def draw(self, drawing: Drawing, ticks: int) -> None:
        self._ticks = ticks
        self._drawing, plot = drawing, drawing.plot
        self._go_home()
        self._draws += 1
        data, lines = drawing.data, drawing.data["lines"]
        if len(lines["start"]):
            self._vertices.data = data["vertices"]
            # Bokeh would not notice new vertices in lines that are otherwise as before.
            data = data | {
                "lines": lines | {"draw": np.full(len(lines["start"]), self._draws, np.int32)}
            }
        for name, layer in self._layers.items():
            fill(layer, data[name])
        value = [(plot.scale.bar.title or "value", "@value{n}")] if plot.scale else []

        def position(field: str) -> list[tuple[str, str]]:
            rulers = {"x": plot.x, "y": plot.y}
            return [(r.label, f"{field}{side}{{n}}") for side, r in rulers.items() if not r.names]

        if image := drawing.layers.image:
            counts = (image.map.unit, "@stars{0,0}")
            self.set_tooltips(self._hovers["map"], [*position("$"), *value, counts])
        self.set_tooltips(self._hovers["lines"], [("", "@tip"), *position("$snap_"), *value])
        self.set_tooltips(self._hovers["points"], [("", "@tip"), *position("@"), *value])

    @property
    def zoom(self) -> tuple[Limits, Limits] | None:
        """The limits in x and y that the visitor has moved to; None if they are the plot's own."""
        x, y = ((float(r.start), float(r.end)) for r in (self.plot.x_range, self.plot.y_range))
        return None if [x, y] == self._home else (x, y)

    def _go_home(self) -> None:
        if self._drawing is None:
            return
        plot, limits = self._drawing.plot, [self._drawing.layers.x, self._drawing.layers.y]
        if plot.square and all(self._size):
            limits = equal_spans(limits, self._size)
        self._home = limits
        for side, ruler, ends in zip("xy", (plot.x, plot.y), limits, strict=True):
            self.set_axis(side, ends, ruler.log, ruler.names, self._ticks if side == "x" else 5)

    def _resize(self, attr: str, old: int, new: int) -> None:
        self._size[attr == "inner_height"] = new
        if self._drawing and self._drawing.plot.square and self.zoom is None:
            self._go_home()

    def _pick(self, event: Any) -> None:
        """Choose the group whose point or path is nearest to the click."""
        if self._drawing is None:
            return
        layers = self._drawing.layers
        marks = [(dots.x, dots.y, dots.group) for dots in layers.dots]
        marks += [_along(stroke) for stroke in layers.strokes if stroke.group != NO_GROUP]
        if not marks:
            return
        x, y, groups = (np.concatenate(column) for column in zip(*marks, strict=True))
        distances = np.hypot(self._pixels("x", x, event.x), self._pixels("y", y, event.y))
        near = np.flatnonzero((distances <= _REACH) & (groups != NO_GROUP))
        if len(near):
            self._on_group(int(groups[near[distances[near].argmin()]]))

    def _pixels(self, side: str, values: Floats, origin: float) -> Floats:
        assert self._drawing is not None
        shown = getattr(self.plot, f"{side}_range")
        places = np.r_[shown.start, shown.end, origin, values]
        if getattr(self._drawing.plot, side).log:
            places = np.log(np.where(places > 0, places, np.nan))
        share = (places[3:] - places[2]) / (places[1] - places[0])
        return np.asarray(share * self._size[side == "y"])


def _along(stroke: Stroke) -> tuple[Floats, Floats, Integers]:
    """Points on the path, close enough together for a click between two vertices to find it."""
    vertices = np.arange(len(stroke.x))
    steps = np.linspace(0, vertices[-1], max(200, 2 * len(vertices)))
    x, y = (np.interp(steps, vertices, values) for values in (stroke.x, stroke.y))
    return x, y, np.full(len(steps), stroke.group)


def _image(layers: Layers) -> Columns:
    if layers.image is None:
        return {}
    cells = layers.image.map.cells
    hovered = {"value": cells.values.astype(np.float32), "stars": cells.counts.astype(np.int32)}
    x, y = cells.x.edges.tolist(), cells.y.edges.tolist()
    return image_columns(layers.image.rgba, x, y, **hovered)


def _lines(shapes: Any) -> Columns:
    colours = np.array([shape.rgba for shape in shapes], np.uint8).reshape(-1, 4)
    return {
        "xs": [shape.x for shape in shapes],
        "ys": [shape.y for shape in shapes],
        "colour": packed(colours),
    }


def _strokes(strokes: list[Stroke]) -> Columns:
    numbers = {k: np.array([getattr(s, k) for s in strokes], float) for k in ("width", "value")}
    return _lines(strokes) | numbers | {"tip": [stroke.tip for stroke in strokes]}


def _joined(strokes: list[Stroke]) -> tuple[Columns, Columns]:
    """All vertices in two arrays: Bokeh would send each of 1,500 paths in messages of its own."""
    lines = _strokes(strokes)
    lengths = np.array([len(x) for x in lines["xs"]], np.int32)
    stop = np.cumsum(lengths, dtype=np.int32)
    vertices = {side: np.concatenate([[], *lines.pop(f"{side}s")]) for side in "xy"}
    return vertices, lines | {"start": stop - lengths, "stop": stop}


def _dots(layers: Layers) -> Columns:
    if not layers.dots:
        return {}
    columns = {
        name: np.concatenate([getattr(dots, name) for dots in layers.dots])
        for name in ("x", "y", "size", "value", "rgba")
    }
    colours = packed(columns.pop("rgba"))
    return columns | {"colour": colours, "tip": [tip for dots in layers.dots for tip in dots.tip]}
