"""One linked view in the browser: its layers, tools and gestures."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import isfinite, log10
from typing import Any

import numpy as np
import panel as pn
from bokeh import events, models

from decoded_app.charts.bokeh_plot import (
    Canvas,
    Columns,
    fill,
    image_columns,
    pack_rgba,
)
from decoded_app.charts.colours import INK
from decoded_app.dashboard.components import AxisFrame, bar_data
from decoded_app.explore.gestures import brush, nearest_group, nearest_star, outlines
from decoded_app.explore.painting import GroupDots, Picture, StarDots
from decoded_app.state.snapshot import Snapshot
from decoded_app.state.view_spec import ViewAxis, ViewSpec, Window
from decoded_app.state.view_state import PAN, ZOOM, ViewState, column_choices, menu_key
from nmf_core.errors import InputError

# Fixed borders: a frame that moved with its tick labels would have to be aggregated again.
_BORDERS = {
    "min_border_left": 44,
    "min_border_right": 54,
    "min_border_top": 17,
    "min_border_bottom": 24,
}
_LIKELY_SIZE = (240, 210)
"""Of the plot's frame, in pixels, until the browser has said."""
_MOST_STRETCH, _MOST_DISTORTION = 0.15, 0.04
"""Of a picture that is reused after a resize. The face-on disc must stay round."""
_LONGEST_LABEL = 200


class LinkedView:
    """One of the Explore page's views. It draws pictures, and turns gestures into state changes."""

    def __init__(self, index: int, state: ViewState, on_resize: Callable[[], None]) -> None:
        self._index, self._state, self._on_resize = index, state, on_resize
        self._plot = _ViewCanvas()
        self._measured = list(_LIKELY_SIZE)
        self._drawn_axes: object = None
        self._drawn_window: Window | None = None
        self._medians: GroupDots | None = None
        self._medians_snapshot = state.snapshot
        self._axis_labels = ["", ""]
        self.picture: Picture | None = None
        self.layout = AxisFrame(
            self._on_action,
            plot=pn.pane.Bokeh(self._plot.plot, sizing_mode="stretch_both", margin=0),
            sizing_mode="stretch_both",
            css_classes=[f"view{index}"],
        )
        self._plot.plot.on_event(events.RangesUpdate, self._on_range_change)
        for side in ("inner_width", "inner_height"):
            self._plot.plot.on_change(side, self._on_size_change)
        self._set_drag()
        state.watch(self._set_drag, lambda snapshot: snapshot.drag)

    @property
    def size(self) -> tuple[int, int]:
        """The size to paint at, in pixels: the last picture's, if that can be stretched to fit."""
        if self.picture:
            drawn = self.picture.viewport.width, self.picture.viewport.height
            width, height = np.divide(self._measured, drawn)
            if abs(width - 1) < _MOST_STRETCH and abs(height / width - 1) < _MOST_DISTORTION:
                return drawn
        return self._measured[0], self._measured[1]

    def draw(self, picture: Picture | None, choices: str) -> None:
        """Show a new picture or, given None, update only the labels and the brush's outline."""
        snapshot, self.picture = self._state.snapshot, picture or self.picture
        assert self.picture is not None
        viewport, in_view = self.picture.viewport, self.picture.in_view
        plane = viewport.spec
        # After a gesture the browser has this window already; setting it could undo the next.
        if (self._drawn_axes, self._drawn_window) != (self._axes(plane), viewport.window):
            self._drawn_axes, self._drawn_window = self._axes(plane), viewport.window
            self._plot.set_axes(plane, viewport.window)
        if picture:
            self._plot.set_stars(picture)
        own = outlines(snapshot, viewport)
        self._plot.set_outline(own[0].corners if own else ())
        self._axis_labels = [
            snapshot.label(axis.name)[:_LONGEST_LABEL] for axis in (plane.x, plane.y)
        ]
        self.layout.param.update(
            axes={
                side: {"name": menu_key(axis.name), "label": label, "log": axis.log}
                for side, axis, label in zip(
                    "xy", (plane.x, plane.y), self._axis_labels, strict=True
                )
            },
            choices=choices,
            pictures=self.layout.pictures + bool(picture),
            caption=f"{in_view:,} in view",
            bar=bar_data(self.picture.scale.bar) if self.picture.scale else {},
            notice=self.picture.notice,
        )

    def draw_medians(self, markers: GroupDots | None, snapshot: Snapshot) -> None:
        """Show the medians of the groups that were found for a snapshot."""
        self._medians, self._medians_snapshot = markers, snapshot
        self._plot.set_medians(_columns(markers))

    @property
    def _plane(self) -> ViewSpec:
        plane: ViewSpec = self._state.planes[self._index]
        return plane

    def _axes(self, plane: ViewSpec) -> object:
        return plane, self._state.snapshot.references(plane)

    def _is_current(self) -> bool:
        """Return whether the browser shows the axes that the state has."""
        return self._drawn_axes == self._axes(self._plane)

    def _set_drag(self) -> None:
        self._plot.set_drag(self._state.drag)
        self.layout.drag = self._state.drag

    def _on_action(self, message: dict[str, Any]) -> None:
        state, action = self._state, message["action"]
        try:
            if action == "axis":
                self._change_axis(message)
            elif action == "hover" or not self.picture:
                return
            elif action == "home":
                state.set_zoom(self._index, None)
            elif action == "pick" and self._is_current():
                self._pick(*message["corners"])
            elif self._is_current() and (
                part := brush(state.snapshot, self.picture.viewport, action, message["corners"])
            ):
                state.add_part(part)
        except InputError as error:
            state.notice = str(error)

    def _change_axis(self, message: dict[str, Any]) -> None:
        state, side = self._state, message["side"]
        if "log" in message:
            axis = replace(getattr(self._plane, side), log=bool(message["log"]))
        else:
            names = (name for labels in column_choices(state.snapshot).values() for name in labels)
            name = next((n for n in names if menu_key(n) == message["name"]), message["name"])
            state.dataset.check_column(name, state.model)
            axis = ViewAxis.usual(name)
        state.set_plane(self._index, replace(self._plane, **{side: axis}))

    def _pick(self, first: list[float], second: list[float]) -> None:
        """Select the group, or else open the star, that is nearest the middle of a small box."""
        assert self.picture is not None

        x, y = np.mean([first, second], axis=0)
        if (group := nearest_group(self.picture, self._medians, x, y)) is not None:
            self._state.select_group(group, self._medians_snapshot)
        elif (row := nearest_star(self.picture, x, y)) is not None:
            self._state.show_star(row)

    def _on_range_change(self, event: Any) -> None:
        x = _drawn_limits(event.x0, event.x1, False)
        y = _drawn_limits(event.y0, event.y1, False)
        if x and y and self._is_current():
            self._drawn_window = Window(x, y)
            self._state.set_zoom(self._index, self._drawn_window)

    def _on_size_change(self, attr: str, old: int, new: int) -> None:
        if new <= 0:  # another page is open
            return
        self._measured[attr == "inner_height"] = new
        self._on_resize()


class _ViewCanvas(Canvas):
    """The Bokeh plot of a linked view, with its layers and tools."""

    def __init__(self) -> None:
        super().__init__(**_BORDERS)
        dots = {"x": "x", "y": "y", "fill_color": "colour"}
        point = models.Scatter(line_color=None, **dots)
        median = models.Scatter(line_color=INK, line_width=0.6, size=5.5, **dots)
        outline = models.Patch(x="x", y="y", fill_color=None, line_color=INK, line_width=1.3)
        self._image = self.add_image()
        self._points = self.add_layer("points", point, *dots.values())
        self._medians = self.add_layer("medians", median, *dots.values())
        self._outline = self.add_layer("brush", outline, "x", "y")
        self._overlays: list[Any] = []
        self._hovers = {
            "cell": self.add_hover(self._image, {"@stars": "value > 0"}),
            "star": self.add_hover(self._points, {"@faded": "!value"}, limit=2),
            "group": self.add_hover(self._medians, limit=1, attachment="above"),
        }
        self._drags = {PAN: models.PanTool(), ZOOM: models.BoxZoomTool()}
        wheel = models.WheelZoomTool()
        self.plot.add_tools(*self._drags.values(), wheel)
        self.plot.toolbar.active_scroll = wheel

    def set_drag(self, drag: str) -> None:
        """Activate Bokeh's pan or zoom tool, or neither: the page draws boxes and lassos itself."""
        self.plot.toolbar.active_drag = self._drags.get(drag)

    def set_axes(self, plane: ViewSpec, limits: Window) -> None:
        """Set the limits and the scales of both axes."""
        self.set_axis("x", limits.x, False)
        self.set_axis("y", limits.y, False)
        self._drags[ZOOM].update(match_aspect=plane.is_square)

    def set_stars(self, picture: Picture) -> None:
        """Draw the map and the points."""
        image = picture.image or picture.underlay
        fill(
            self._image, image_columns(image.rgba, image.window.x, image.window.y) if image else {}
        )
        fill(self._points, _columns(picture.points))

    def set_medians(self, markers: Columns) -> None:
        """Draw the groups' medians, and fade the stars under them."""
        fill(self._medians, markers)
        alpha = 0.3 if len(markers.get("x", ())) else 1.0
        self._image.glyph.global_alpha = self._points.glyph.fill_alpha = alpha

    def set_outline(self, corners: Sequence[tuple[float, float]]) -> None:
        """Draw the outline of this view's brush."""
        fill(self._outline, {"x": [x for x, _ in corners], "y": [y for _, y in corners]})


def _columns(dots: StarDots | None) -> Columns:
    return {"x": dots.x, "y": dots.y, "colour": pack_rgba(dots.rgba)} if dots else {}


def _drawn_limits(start: float, end: float, log: bool) -> tuple[float, float] | None:
    if not (isfinite(end - start) and start < end) or (log and start <= 0):
        return None
    return (log10(start), log10(end)) if log else (float(start), float(end))
