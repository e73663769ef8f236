"""One linked view: it turns gestures into changes of state, and draws the pictures it is given."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import isfinite, log10
from typing import Any

import panel as pn
from bokeh import events

from decoded_app.dashboard.canvas import Columns
from decoded_app.dashboard.components import AxisFrame
from decoded_app.dashboard.explore.figure import ViewFigure
from decoded_app.dashboard.explore.picture import Picture, data_limits
from decoded_app.dashboard.explore.scene import Viewport
from decoded_app.dashboard.planes import Axis, Plane, Window, home_window
from decoded_app.dashboard.state import BOX, Part, ViewState
from decoded_app.dataset import Dataset
from nmf_core.columns import describe
from nmf_core.selection import AllOf, Polygon, Range, Selection

_LIKELY_SIZE = (240, 210)
"""Of the plot's frame, in pixels, until the browser has said."""


class LinkedView:
    def __init__(
        self, place: int, dataset: Dataset, state: ViewState, on_move: Callable[[], None]
    ) -> None:
        self._place, self._dataset, self._state, self._on_move = place, dataset, state, on_move
        self._plot = ViewFigure()
        self._size = _LIKELY_SIZE
        self._zoom: tuple[object, Window] | None = None
        self._drawn_axes: object = None
        self.picture: Picture | None = None
        self.layout = AxisFrame(
            self._act,
            plot=pn.pane.Bokeh(self._plot.plot, sizing_mode="stretch_both", margin=0),
            sizing_mode="stretch_both",
            css_classes=[f"view{place}"],
        )
        figure = self._plot.plot
        figure.on_event(events.RangesUpdate, self._move)
        for side in ("inner_width", "inner_height"):
            figure.on_change(side, self._resize)
        self._follow_drag()
        state.param.watch(self._follow_drag, "drag")

    @property
    def viewport(self) -> Viewport:
        plane = self._state.planes[self._place]
        if self._zoom and self._is_zoomed():
            return Viewport(plane, self._zoom[1], *self._size)
        home = home_window(self._dataset, plane, self._state.n_channels, self._size)
        return Viewport(plane, home, *self._size)

    def go_home(self, *_: object) -> None:
        self._zoom, self._drawn_axes = None, None
        self._on_move()

    def draw(self, picture: Picture | None, choices: dict[str, list[list[str]]]) -> None:
        """Without a new picture, only the labels and the brush's outline are brought up to date."""
        state, self.picture = self._state, picture or self.picture
        assert self.picture is not None
        plane, in_view = self.picture.viewport.plane, self.picture.in_view
        # While zoomed, the browser leads: setting its ranges would undo a gesture in progress.
        if self._drawn_axes != self._axes(plane) or (picture and not self._is_zoomed()):
            self._drawn_axes = self._axes(plane)
            self._zoom = self._zoom if self._is_zoomed() else None
            self._plot.set_axes(plane, data_limits(self.picture.viewport))
        if picture:
            self._plot.set_stars(picture.image, picture.points, 5.5 if in_view < 200 else 4)
            self._plot.set_bar(picture.scale.bar)
            labels = (describe(axis.name).title for axis in (plane.x, plane.y))
            self._plot.set_labels(*labels, picture.scene.colouring.labels)
        own = [part for part in state.parts if part.slot == state.references(plane)]
        self._plot.set_outline(_corners(own[0].selection) if own else ())
        self.layout.param.update(
            axes={
                side: {"name": axis.name, "label": state.label(axis.name), "log": axis.log}
                for side, axis in (("x", plane.x), ("y", plane.y))
            },
            choices=choices,
            caption=f"{in_view:,} in view",
            legend=self.picture.scale.bar.title,
            notice=self.picture.notice,
        )

    def draw_medians(self, markers: Columns) -> None:
        self._plot.set_medians(markers)

    def _axes(self, plane: Plane) -> object:
        return plane, self._state.references(plane)

    def _is_zoomed(self) -> bool:
        """A zoom lasts for as long as the axes mean the same."""
        plane = self._state.planes[self._place]
        return self._zoom is not None and self._zoom[0] == self._axes(plane)

    def _is_current(self) -> bool:
        """False while the browser still shows axes that the state has left behind."""
        return self._drawn_axes == self._axes(self._state.planes[self._place])

    def _follow_drag(self, *_: object) -> None:
        self._plot.set_drag(self._state.drag)
        self.layout.drag = self._state.drag

    def _act(self, message: dict[str, Any]) -> None:
        if message["action"] == "axis":
            self._change_axis(message)
        elif message["action"] == "home":
            self.go_home()
        elif self._is_current():
            self._brush(message["action"], tuple(map(tuple, message["corners"])))

    def _change_axis(self, message: dict[str, Any]) -> None:
        state, side = self._state, message["side"]
        plane = state.planes[self._place]
        if "log" in message:
            axis = replace(getattr(plane, side), log=bool(message["log"]))
        elif message["name"] in state.store.column_names(state.n_channels):
            axis = Axis.usual(message["name"])
        else:
            return
        state.set_plane(self._place, replace(plane, **{side: axis}))

    def _brush(self, kind: str, corners: tuple[tuple[float, float], ...]) -> None:
        plane = self._state.planes[self._place]
        x, y = self._state.references(plane)
        shape: AllOf | Polygon
        if kind == BOX:
            sides = zip((x, y), zip(*corners, strict=True), strict=True)
            ranges = (Range(column=column, low=min(ends), high=max(ends)) for column, ends in sides)
            shape = AllOf(parts=tuple(ranges))
        elif len(set(corners)) >= 3:
            shape = Polygon(x=x, y=y, vertices=corners, log_x=plane.x.log, log_y=plane.y.log)
        else:
            return
        model = x.n_channels or y.n_channels
        label = f"{describe(x.name).label}, {describe(y.name).label}"
        label += f" at M={model}" if model else ""
        self._state.add_part(Part(selection=shape, label=label, slot=(x, y)))

    def _move(self, event: Any) -> None:
        plane = self._state.planes[self._place]
        x = _as_drawn(event.x0, event.x1, plane.x.log)
        y = _as_drawn(event.y0, event.y1, plane.y.log)
        if x and y and self._is_current():
            self._zoom = self._axes(plane), Window(x, y)
            self._on_move()

    def _resize(self, attr: str, old: int, new: int) -> None:
        if new <= 0:  # another page is open
            return
        width, height = self._size
        self._size = (new, height) if attr == "inner_width" else (width, new)
        self._on_move()


def _as_drawn(start: float, end: float, log: bool) -> tuple[float, float] | None:
    if not (isfinite(end - start) and start < end) or (log and start <= 0):
        return None
    return (log10(start), log10(end)) if log else (float(start), float(end))


def _corners(brush: Selection) -> Sequence[tuple[float, float]]:
    match brush:
        case Polygon():
            return brush.vertices
        case AllOf(parts=(Range() as x, Range() as y)):
            return (x.low, y.low), (x.high, y.low), (x.high, y.high), (x.low, y.high)
    return ()
