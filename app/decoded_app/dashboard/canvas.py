"""A Bokeh plot whose models are made once; after that only their data and limits change."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from bokeh import models

from nmf_core.arrays import Integers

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
      const unit = 10 ** Math.floor(Math.log10((end - start) / 3))
      return [0.1, 0.5, 0.9].map((at) => unit * Math.round((start + at * (end - start)) / unit))
    }
    const stride = Math.ceil(decades / 7), first = stride * Math.floor(Math.log10(start) / stride)
    const steps = decades > 2.5 ? [1] : decades > 1.5 ? [1, 3] : [1, 2, 5]
    for (let power = first; power <= Math.log10(end); power += stride) {
      ticks.push(...steps.map((step) => step * 10 ** power))
    }
    return ticks.filter((tick) => start <= tick && tick <= end)
"""
_FOUR_DIGITS = "return Number.isFinite(value) ? String(Number(value.toPrecision(4))) : 'none'"


class Canvas:
    """`bokeh.plotting` would add three unused glyphs to each layer, and take twice as long."""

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
        columns = {name: name for name in IMAGE_COLUMNS}
        return self.add_layer("map", models.ImageRGBA(**columns), *columns)

    def add_hover(self, layer: Any, only: Mapping[str, str] | None = None, **options: Any) -> Any:
        """`only` holds, by field, a JavaScript condition on its `value`."""
        filters: dict[str, Any] = {
            field: models.CustomJS(code=f"export default (args, tool, {{value}}) => {condition}")
            for field, condition in (only or {}).items()
        }
        hover = models.HoverTool(renderers=[layer], filters=filters, tooltips=None, **options)
        self.plot.add_tools(hover)
        return hover

    def set_tooltips(self, hover: Any, rows: Sequence[tuple[str, str]]) -> None:
        """A field that ends in {n} is shown to four digits."""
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


def _ticker(log: bool, categories: int) -> Any:
    if categories:
        return models.FixedTicker(ticks=list(range(categories)))
    return models.CustomJSTicker(major_code=_LOG_TICKS) if log else models.BasicTicker()


def fill(layer: Any, columns: Columns) -> None:
    """Replace a layer's data; an empty layer that stays empty costs no message."""
    source = layer.data_source
    if any(len(column) for column in columns.values()):
        source.data = columns
    elif any(len(column) for column in source.data.values()):
        source.data = {name: [] for name in source.data}


def packed(rgba: Integers) -> Integers:
    """(n, 4) bytes as Bokeh's glyphs take colours: 0xRRGGBBAA."""
    return rgba.view(">u4").ravel().astype(np.uint32)


def unpacked(colours: Integers) -> Integers:
    return colours.astype(">u4").view(np.uint8).reshape(-1, 4)


def image_columns(rgba: Integers, x: Sequence[float], y: Sequence[float], **cells: Any) -> Columns:
    """An image between the ends of `x` and of `y`, and arrays of its shape to hover over."""
    columns = {"x": x[0], "y": y[0], "dw": x[-1] - x[0], "dh": y[-1] - y[0], **cells}
    columns["image"] = rgba.view(np.uint32)[..., 0]
    return {name: [value] for name, value in columns.items()}
