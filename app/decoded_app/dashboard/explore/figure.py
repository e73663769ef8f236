"""The Bokeh models of one view. They are made once; after that only their data change."""

from collections.abc import Sequence
from typing import Any

from bokeh import models
from bokeh.plotting import figure

from decoded_app.dashboard import theme
from decoded_app.dashboard.explore.colouring import ColourBar
from decoded_app.dashboard.explore.picture import Columns
from decoded_app.dashboard.planes import Plane, Window
from decoded_app.dashboard.state import PAN, ZOOM

_FOUR_DIGITS = "return Number.isFinite(value) ? String(Number(value.toPrecision(4))) : 'none'"
# Fixed borders: a frame that moved with its tick labels would have to be aggregated again.
_BORDERS = {
    "min_border_left": 44,
    "min_border_right": 52,
    "min_border_top": 17,
    "min_border_bottom": 24,
}


class ViewFigure:
    def __init__(self, name: str) -> None:
        self.figure: Any = figure(
            name=name,
            x_range=(0, 1),
            y_range=(0, 1),
            tools="",
            toolbar_location=None,
            sizing_mode="stretch_both",
            **_BORDERS,
        )
        plot = self.figure
        self._image = plot.image_rgba(source=_source("image", "x", "y", "dw", "dh"), name="map")
        self._points = plot.scatter(
            source=_source("x", "y", "colour"), fill_color="colour", line_color=None, name="points"
        )
        self._medians = plot.scatter(
            source=_source("x", "y", "colour"),
            fill_color="colour",
            line_color=theme.INK,
            line_width=0.6,
            size=5.5,
            name="medians",
        )
        self._outline = plot.patch(
            source=_source("x", "y"),
            fill_color=None,
            line_color=theme.INK,
            line_width=1.3,
            name="brush",
        )
        self._bar = models.ColorBar(
            color_mapper=models.LinearColorMapper(palette=["#ffffff"]), ticker=models.FixedTicker()
        )
        plot.add_layout(self._bar, "right")
        self._add_tools()
        self._logs: tuple[bool, bool] | None = None
        self._shown_bar: ColourBar | None = None

    def _add_tools(self) -> None:
        self._drags = {PAN: models.PanTool(), ZOOM: models.BoxZoomTool()}
        digits = models.CustomJSHover(code=_FOUR_DIGITS)
        self._digits = digits
        filled = models.CustomJS(code="export default (args, tool, {value}) => value > 0")
        solid = models.CustomJS(code="export default (args, tool, {value}) => !value")
        self._hovers = {
            "cell": models.HoverTool(renderers=[self._image], filters={"@stars": filled}),
            "star": models.HoverTool(renderers=[self._points], filters={"@faded": solid}, limit=2),
            "group": models.HoverTool(renderers=[self._medians], limit=1, attachment="above"),
        }
        wheel = models.WheelZoomTool()
        self.figure.add_tools(*self._drags.values(), *self._hovers.values(), wheel)
        self.figure.toolbar.active_scroll = wheel

    def set_drag(self, drag: str) -> None:
        self.figure.toolbar.active_drag = self._drags.get(drag)

    def set_axes(self, plane: Plane, limits: Window) -> None:
        plot, logs = self.figure, (plane.x.log, plane.y.log)
        for side, log, (start, end) in zip("xy", logs, (limits.x, limits.y), strict=True):
            getattr(plot, f"{side}_range").update(start=start, end=end)
            if self._logs is None or self._logs["xy".index(side)] != log:
                setattr(plot, f"{side}_scale", models.LogScale() if log else models.LinearScale())
                getattr(plot, f"{side}axis")[0].update(**_ticks(log))
        self._logs = logs

    def set_tooltips(self, x: str, y: str, values: Sequence[str]) -> None:
        def rows(prefix: str) -> list[tuple[str, str]]:
            return [(prefix + label, f"@v{place}{{n}}") for place, label in enumerate(values)]

        position = [(x, "@x{n}"), (y, "@y{n}")]
        tooltips = {
            "cell": [(x, "$x{n}"), (y, "$y{n}"), ("stars in cell", "@stars{0,0}"), *rows("mean ")],
            "star": [("star", "@star"), *position, *rows("")],
            "group": [("group", "@group"), ("stars", "@stars{0,0}"), *position, *rows("median ")],
        }
        numbers = ["@x", "@y", "$x", "$y", *(f"@v{place}" for place in range(len(values)))]
        for kind, hover in self._hovers.items():
            hover.update(tooltips=tooltips[kind], formatters=dict.fromkeys(numbers, self._digits))

    def set_bar(self, bar: ColourBar) -> None:
        if bar == self._shown_bar:
            return
        self._shown_bar = bar
        self._bar.color_mapper.update(palette=list(bar.palette), low=bar.low, high=bar.high)
        self._bar.ticker.ticks = [place for place, _ in bar.ticks]
        self._bar.major_label_overrides = dict(bar.ticks)

    def set_stars(self, image: Columns, points: Columns, point_size: float) -> None:
        self._image.data_source.data = image
        _fill(self._points, points)
        self._points.glyph.size = point_size

    def set_medians(self, markers: Columns) -> None:
        """The stars step back while medians are drawn over them."""
        _fill(self._medians, markers)
        alpha = 0.3 if len(markers.get("x", ())) else 1.0
        self._image.glyph.global_alpha = self._points.glyph.fill_alpha = alpha

    def set_outline(self, corners: Sequence[tuple[float, float]]) -> None:
        _fill(self._outline, {"x": [x for x, _ in corners], "y": [y for _, y in corners]})


def _source(*names: str) -> models.ColumnDataSource:
    return models.ColumnDataSource({name: [] for name in names})


def _fill(renderer: Any, columns: Columns) -> None:
    source = renderer.data_source
    if len(columns.get("x", ())):
        source.data = columns
    elif len(source.data["x"]):
        source.data = {name: [] for name in source.data}


def _ticks(log: bool) -> dict[str, Any]:
    ticker = models.LogTicker if log else models.BasicTicker
    code = """
        const size = Math.abs(tick), step = Math.abs(ticks[1] - ticks[0]) || size
        const text = size >= 1e4 && step >= 1e3 ? `${tick / 1e3}k`
          : size > 0 && size < 1e-3 ? tick.toExponential().replace(/(\\.\\d{3})\\d+/, "$1")
          : String(Number(tick.toPrecision(10)))
        return text.replaceAll("-", "−")
    """
    return {
        "ticker": ticker(desired_num_ticks=5),
        "formatter": models.CustomJSTickFormatter(code=code),
    }
