"""Bokeh plots whose models are made once, so that only their data change."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from bokeh import events, models

from decoded_app.charts.chart import Limits, Plot
from decoded_app.charts.colours import FONT, INK
from decoded_app.charts.layers import Layers, Stroke, equal_spans, flatten
from nmf_core.arrays import Floats, Integers
from nmf_core.grouping import NO_GROUP

Columns = dict[str, Any]
IMAGE_COLUMNS = ("image", "x", "y", "dw", "dh")

_TICKS = """
    if (names.length) return names[tick] ?? ""
    const size = Math.abs(tick), step = Math.abs(ticks[1] - ticks[0]) || size
    const text = size >= 1e4 && step >= 1e3 ? `${tick / 1e3}k`
      : size > 0 && size < 1e-3 ? tick.toExponential().replace(/(\\.\\d{3})\\d+/, "$1")
      : String(Number(tick.toPrecision(10)))
    return text.replaceAll("-", "−")
"""
# Bokeh's own log ticker spaces its ticks linearly over fewer than two decades.
_LOG_TICKS = """
    const { start, end } = cb_data, decades = Math.log10(end / start), ticks = []
    if (!(decades > 0 && decades < Infinity)) return []
    if (decades < 0.7) {
      const unit = 10 ** Math.floor(Math.log10((end - start) / 4))
      const step = unit * [1, 2, 5, 10].find((size) => (end - start) / (size * unit) < 5)
      for (let n = Math.ceil(start / step); n * step <= end; n++) ticks.push(n * step)
      return ticks
    }
    const stride = Math.ceil(decades / 7), first = stride * Math.floor(Math.log10(start) / stride)
    const steps = decades > 2.5 ? [1] : decades > 1.5 ? [1, 3] : [1, 2, 5]
    for (let power = first; power <= Math.log10(end); power += stride) {
      ticks.push(...steps.map((step) => step * 10 ** power))
    }
    return ticks.filter((tick) => start <= tick && tick <= end)
"""
_FOUR_DIGITS = "return Number.isFinite(value) ? String(Number(value.toPrecision(4))) : 'none'"
_SLICES = """
    const { start, stop } = this.data
    for (let i = 0; i < start.length; i++) yield all.data[side].slice(start[i], stop[i])
"""
# Bokeh lists hits in the order of the data. This filter passes them all, and notes for each its
# distance from the pointer in pixels, to sort by.
_NOTE_DISTANCE = """export default (args, tool, { vars }) => {
    const { sx, sy, index, glyph_view: glyph } = vars
    const xs = glyph.sxs?.get(index) ?? [], ys = glyph.sys?.get(index) ?? []
    vars.distance = Math.hypot(vars.snap_sx - sx, vars.snap_sy - sy)
    for (let i = 1; i < xs.length; i++) {
      const x = sx - xs[i - 1], y = sy - ys[i - 1], dx = xs[i] - xs[i - 1], dy = ys[i] - ys[i - 1]
      const along = Math.min(Math.max((x * dx + y * dy) / (dx * dx + dy * dy), 0), 1)
      const distance = Math.hypot(x - along * dx, y - along * dy)
      if (distance < vars.distance) vars.distance = distance
    }
    return true
}"""
# In pixels
_CLICK_RADIUS, _LETTER = 8, 6.2
_TICK_SPACING = {"x": 62, "y": 42}
_FEWEST_TICKS = {"x": 3, "y": 4}


class Canvas:
    """An empty Bokeh plot with two axes, to which layers and tooltips are added.

    It is built from models, as `bokeh.plotting` adds three unused glyphs to each layer and takes
    twice as long.
    """

    def __init__(self, **options: Any) -> None:
        self._axes: dict[str, Any] = {
            side: models.LinearAxis(
                formatter=models.CustomJSTickFormatter(code=_TICKS, args={"names": []})
            )
            for side in "xy"
        }
        self.plot: Any = models.Plot(
            x_range=models.Range1d(),
            y_range=models.Range1d(),
            below=[self._axes["x"]],
            left=[self._axes["y"]],
            toolbar_location=None,
            sizing_mode="stretch_both",
            title=None,
            **options,
        )
        self._digits = models.CustomJSHover(code=_FOUR_DIGITS)
        self._kinds: dict[str, tuple[bool, tuple[str, ...]]] = dict.fromkeys("xy", (False, ()))

    def add_layer(self, name: str, glyph: Any, *columns: str) -> Any:
        """Add a renderer for a glyph, with an empty data source that has these columns."""
        renderer = models.GlyphRenderer(
            name=name,
            glyph=glyph,
            data_source=models.ColumnDataSource({column: [] for column in columns}),
            selection_glyph=None,
            nonselection_glyph=None,
            muted_glyph=None,
        )
        self.plot.renderers.append(renderer)
        return renderer

    def add_image(self) -> Any:
        """Add a layer for the data that `image_columns` makes."""
        columns = {name: name for name in IMAGE_COLUMNS}
        return self.add_layer("map", models.ImageRGBA(**columns), *columns)

    def add_hover(
        self,
        layer: Any,
        only: Mapping[str, str] | None = None,
        nearest: bool = False,
        **options: Any,
    ) -> Any:
        """Add a hover tool. `only` holds, by field, a JavaScript condition on its `value`.

        With `nearest`, it describes only the point or line that is nearest to the pointer.
        """
        filters: dict[str, Any] = {
            field: models.CustomJS(code=f"export default (args, tool, {{value}}) => {condition}")
            for field, condition in (only or {}).items()
        }
        if nearest:
            filters["$index"] = models.CustomJS(code=_NOTE_DISTANCE)
            options |= {"limit": 1, "sort_by": "$distance"}
        hover = models.HoverTool(renderers=[layer], filters=filters, tooltips=None, **options)
        self.plot.add_tools(hover)
        return hover

    def set_tooltips(self, hover: Any, rows: Sequence[tuple[str, str]]) -> None:
        """Set a hover tool's rows. A field that ends in {n} is shown to four digits."""
        if hover.tooltips != list(rows):
            numbers = (field.removesuffix("{n}") for _, field in rows if field.endswith("{n}"))
            hover.tooltips = list(rows)
            if missing := set(numbers) - set(hover.formatters):
                hover.formatters = {**hover.formatters, **dict.fromkeys(missing, self._digits)}

    def set_axis(
        self,
        side: str,
        limits: tuple[float, float],
        log: bool,
        names: tuple[str, ...] = (),
        ticks: int = 5,
    ) -> None:
        """Set the limits, scale and ticks of the axis on side "x" or "y"."""
        getattr(self.plot, f"{side}_range").update(start=limits[0], end=limits[1])
        axis, kind = self._axes[side], (log, names)
        if kind != self._kinds[side]:
            if log != self._kinds[side][0]:
                scale = models.LogScale() if log else models.LinearScale()
                setattr(self.plot, f"{side}_scale", scale)
            self._kinds[side] = kind
            axis.formatter.args = {"names": list(names)}
            axis.ticker = _ticker(log, len(names))
        if not log and not names:
            axis.ticker.desired_num_ticks = ticks
            axis.tags = [ticks]  # Bokeh redraws an axis that changes, but not one whose ticker does


@dataclass(frozen=True)
class PreparedPlot:
    """A plot with its data ready to send, which can be made off the event loop."""

    plot: Plot
    layers: Layers
    data: dict[str, Columns]
    ink: str
    """The colour of texts, and of a marked group's outline."""

    @classmethod
    def of(cls, plot: Plot, ink: str = INK) -> "PreparedPlot":
        """Turn a plot's marks into the columns of each Bokeh layer."""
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
        return cls(plot, layers, data, ink)


class LivePlot(Canvas):
    """A Bokeh plot that can show any `Plot`.

    A click calls `on_group` with the group under it, or None. `on_zoom` is called when the visitor
    has moved the axes or reset them.
    """

    def __init__(self, on_group: Callable[[int | None], None], on_zoom: Callable[[], None]) -> None:
        super().__init__(min_border=5, min_border_left=38, min_border_right=10)
        self._on_group, self._on_zoom = on_group, on_zoom
        self._shown: PreparedPlot | None = None
        self._unzoomed: list[Limits] = []
        self._size, self._draws = [0, 0], 0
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
        font = {"text_font": {"value": FONT}, "text_font_size": "11px"}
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
        ring = models.Scatter(x="x", y="y", size=16, fill_color=None, line_width=2)
        path = models.MultiLine(xs="xs", ys="ys", line_width=4)
        self._marks = (
            self.add_layer("ring", ring, "x", "y"),
            self.add_layer("path", path, "xs", "ys"),
        )
        self._hovers = {
            "map": self.add_hover(self._layers["map"], {"@value": "Number.isFinite(value)"}),
            "lines": self.add_hover(self._layers["lines"], {"@tip": "value !== ''"}, nearest=True),
            "points": self.add_hover(self._layers["points"], attachment="above", nearest=True),
        }
        wheel = models.WheelZoomTool()
        self.plot.add_tools(models.PanTool(), wheel)
        self.plot.toolbar.active_scroll = wheel
        self.plot.on_event(events.Tap, lambda event: on_group(self._group_at(event)))
        self.plot.on_event(events.DoubleTap, self._on_double_click)
        self.plot.on_event(events.RangesUpdate, lambda _: on_zoom())
        for side in ("inner_width", "inner_height"):
            self.plot.on_change(side, self._resize)
        for axis in self._axes.values():
            axis.major_label_policy = models.NoOverlap(min_distance=2)

    def draw(self, prepared: PreparedPlot) -> None:
        """Show another plot."""
        self._shown, plot = prepared, prepared.plot
        self.set_zoom(None)
        self._layers["texts"].glyph.text_color = prepared.ink
        for layer in self._marks:
            layer.glyph.line_color = prepared.ink
        self._draws += 1
        data, lines = prepared.data, prepared.data["lines"]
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
            specs = {"x": plot.x, "y": plot.y}
            return [(r.label, f"{field}{side}{{n}}") for side, r in specs.items() if not r.names]

        if image := prepared.layers.image:
            counts = (image.map.unit, "@stars{0,0}")
            self.set_tooltips(self._hovers["map"], [*position("$"), *value, counts])
        self.set_tooltips(self._hovers["lines"], [("", "@tip"), *position("$snap_"), *value])
        self.set_tooltips(self._hovers["points"], [("", "@tip"), *position("@"), *value])

    @property
    def zoom(self) -> tuple[Limits, Limits] | None:
        """The limits in x and y that the visitor has moved to; None if they are the plot's own."""
        x, y = ((float(r.start), float(r.end)) for r in (self.plot.x_range, self.plot.y_range))
        return None if [x, y] == self._unzoomed else (x, y)

    def set_zoom(self, zoom: tuple[Limits, Limits] | None) -> None:
        """Move to these limits in x and y, or to the plot's own. The ticks suit the plot's size."""
        if self._shown is None:
            return
        plot, limits = self._shown.plot, [self._shown.layers.x, self._shown.layers.y]
        if plot.square and all(self._size):
            limits = equal_spans(limits, self._size)
        self._unzoomed = limits
        axes = zip("xy", (plot.x, plot.y), zoom or limits, self._size, strict=True)
        for side, spec, ends, pixels in axes:
            ticks = min(max(round((pixels or 200) / _TICK_SPACING[side]), _FEWEST_TICKS[side]), 8)
            self.set_axis(side, ends, spec.log, spec.names, ticks)
        lengths = list(map(len, plot.x.names))
        needed = max((_LETTER * (a + b) / 2 + 4 for a, b in pairwise(lengths)), default=0)
        room = self._size[0] / len(lengths) if lengths and self._size[0] else np.inf
        angle = 0.0 if room >= needed else 0.6 if room > 4 * _LETTER else np.pi / 2
        self._axes["x"].major_label_orientation = angle
        # Two numbers side by side read as one unless there is a clear gap; no name may be dropped.
        self._axes["x"].major_label_policy.min_distance = 2 if lengths else 6

    def mark_group(self, group: int | None) -> None:
        """Outline a group's point and path, or none."""
        if self._shown is None:
            return
        layers = self._shown.layers
        points = [(d.x[n], d.y[n]) for d in layers.dots for n in np.flatnonzero(d.group == group)]
        paths = [stroke for stroke in layers.strokes if stroke.group == group]
        fill(self._marks[0], {"x": [x for x, _ in points], "y": [y for _, y in points]})
        fill(self._marks[1], {"xs": [path.x for path in paths], "ys": [path.y for path in paths]})

    def _resize(self, attr: str, old: int, new: int) -> None:
        self._size[attr == "inner_height"] = new
        self.set_zoom(self.zoom)

    def _on_double_click(self, _: object) -> None:
        self.set_zoom(None)
        self._on_zoom()
        self._on_group(None)  # its first click may have marked one

    def _group_at(self, event: Any) -> int | None:
        """Return the group whose point or path is nearest to a click, if any is near."""
        if self._shown is None:
            return None
        layers = self._shown.layers
        # A point is a segment of no length.
        marks = [(dots.x, dots.x, dots.y, dots.y, dots.group) for dots in layers.dots]
        marks += [
            (s.x[:-1], s.x[1:], s.y[:-1], s.y[1:], np.full(len(s.x[1:]), s.group))
            for s in layers.strokes
        ]
        if not marks:
            return None
        x0, x1, y0, y1, groups = (np.concatenate(column) for column in zip(*marks, strict=True))
        starts, ends = (
            np.array([self._pixels("x", x, event.x), self._pixels("y", y, event.y)])
            for x, y in ((x0, y0), (x1, y1))
        )
        steps = ends - starts
        along = -(starts * steps).sum(axis=0) / np.maximum((steps**2).sum(axis=0), 1e-12)
        distances = np.hypot(*(starts + along.clip(0, 1) * steps))
        near = np.flatnonzero((distances <= _CLICK_RADIUS) & (groups != NO_GROUP))
        return int(groups[near[distances[near].argmin()]]) if len(near) else None

    def _pixels(self, side: str, values: Floats, origin: float) -> Floats:
        assert self._shown is not None
        shown = getattr(self.plot, f"{side}_range")
        places = np.r_[shown.start, shown.end, origin, values]
        if getattr(self._shown.plot, side).log:
            places = np.log(np.where(places > 0, places, np.nan))
        share = (places[3:] - places[2]) / (places[1] - places[0])
        return np.asarray(share * self._size[side == "y"])


def fill(layer: Any, columns: Columns) -> None:
    """Replace a layer's data; an empty layer that stays empty costs no message."""
    source = layer.data_source
    if any(len(column) for column in columns.values()):
        source.data = columns
    elif any(len(column) for column in source.data.values()):
        source.data = {name: [] for name in source.data}


def pack_rgba(rgba: Integers) -> Integers:
    """Pack (n, 4) bytes into the 0xRRGGBBAA numbers that Bokeh's glyphs take."""
    return rgba.view(">u4").ravel().astype(np.uint32)


def image_columns(rgba: Integers, x: Sequence[float], y: Sequence[float], **cells: Any) -> Columns:
    """Return the data of an image that spans `x` and `y`, with `cells` for its tooltips."""
    columns = {"x": x[0], "y": y[0], "dw": x[-1] - x[0], "dh": y[-1] - y[0], **cells}
    columns["image"] = rgba.view(np.uint32)[..., 0]
    return {name: [value] for name, value in columns.items()}


def _ticker(log: bool, categories: int) -> Any:
    if categories:
        return models.FixedTicker(ticks=list(range(categories)))
    return models.CustomJSTicker(major_code=_LOG_TICKS) if log else models.BasicTicker()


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
        "colour": pack_rgba(colours),
    }


def _strokes(strokes: list[Stroke]) -> Columns:
    numbers = {k: np.array([getattr(s, k) for s in strokes], float) for k in ("width", "value")}
    return _lines(strokes) | numbers | {"tip": [stroke.tip for stroke in strokes]}


def _joined(strokes: list[Stroke]) -> tuple[Columns, Columns]:
    """Join all vertices in two arrays, as Bokeh would send each path in messages of its own."""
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
    colours = pack_rgba(columns.pop("rgba"))
    return columns | {"colour": colours, "tip": [tip for dots in layers.dots for tip in dots.tip]}
