"""One linked view: it turns gestures into changes of state, and draws the pictures it is given."""

from collections.abc import Callable
from dataclasses import replace
from math import isfinite, log10
from typing import Any

import numpy as np
import panel as pn
from bokeh import events

from decoded_app.dashboard.canvas import Columns
from decoded_app.dashboard.components import AxisFrame, bar_data
from decoded_app.dashboard.explore.brushes import brush, outline
from decoded_app.dashboard.explore.figure import ViewFigure
from decoded_app.dashboard.explore.picture import Picture, data_limits
from decoded_app.figures.choices import Choices
from decoded_app.view.columns import column_choices, menu_key
from decoded_app.view.planes import Axis, Plane, Window
from decoded_app.view.state import ViewState
from nmf_core.errors import InputError

_LIKELY_SIZE = (240, 210)
"""Of the plot's frame, in pixels, until the browser has said."""
_MOST_STRETCH, _MOST_DISTORTION = 0.15, 0.04
_LONGEST_LABEL = 200


class LinkedView:
    def __init__(self, place: int, state: ViewState, on_resize: Callable[[], None]) -> None:
        self._place, self._state, self._on_resize = place, state, on_resize
        self._plot = ViewFigure()
        self._measured = list(_LIKELY_SIZE)
        self._drawn_axes: object = None
        self._drawn_window: Window | None = None
        self._medians: Columns = {}
        self._median_choices = state.choices
        self._axis_labels = ["", ""]
        self.picture: Picture | None = None
        self.layout = AxisFrame(
            self._act,
            plot=pn.pane.Bokeh(self._plot.plot, sizing_mode="stretch_both", margin=0),
            sizing_mode="stretch_both",
            css_classes=[f"view{place}"],
        )
        self._plot.plot.on_event(events.RangesUpdate, self._move)
        for side in ("inner_width", "inner_height"):
            self._plot.plot.on_change(side, self._resize)
        self._follow_drag()
        state.param.watch(self._follow_drag, "drag")

    @property
    def size(self) -> tuple[int, int]:
        """To paint at. An image can be stretched a little, but the face-on disc must stay round."""
        if self.picture:
            drawn = self.picture.viewport.width, self.picture.viewport.height
            width, height = np.divide(self._measured, drawn)
            if abs(width - 1) < _MOST_STRETCH and abs(height / width - 1) < _MOST_DISTORTION:
                return drawn
        return self._measured[0], self._measured[1]

    def draw(self, picture: Picture | None, choices: str) -> None:
        """Without a new picture, only the labels and the brush's outline are brought up to date."""
        state, self.picture = self._state, picture or self.picture
        assert self.picture is not None
        viewport, in_view = self.picture.viewport, self.picture.in_view
        plane = viewport.plane
        # After a gesture the browser has this window already; setting it could undo the next.
        if (self._drawn_axes, self._drawn_window) != (self._axes(plane), viewport.window):
            self._drawn_axes, self._drawn_window = self._axes(plane), viewport.window
            self._plot.set_axes(plane, data_limits(viewport))
        if picture:
            self._plot.set_stars(picture.image, picture.points, 5.5 if in_view < 200 else 4)
            self._plot.set_overlays(picture.overlays)
        own = [part for part in state.parts if part.slot == state.references(plane)]
        self._plot.set_outline(outline(own[0].selection) if own else ())
        self._axis_labels = [state.label(axis.name)[:_LONGEST_LABEL] for axis in (plane.x, plane.y)]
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
            bar=bar_data(self.picture.scale.bar),
            notice=self.picture.notice,
        )

    def draw_medians(self, markers: Columns, choices: Choices) -> None:
        """Show the medians of the groups that were found with these choices."""
        self._medians, self._median_choices = markers, choices
        self._plot.set_medians(markers)

    @property
    def _plane(self) -> Plane:
        plane: Plane = self._state.planes[self._place]
        return plane

    def _axes(self, plane: Plane) -> object:
        return plane, self._state.references(plane)

    def _is_current(self) -> bool:
        """False while the browser still shows axes that the state has left behind."""
        return self._drawn_axes == self._axes(self._plane)

    def _follow_drag(self, *_: object) -> None:
        self._plot.set_drag(self._state.drag)
        self.layout.drag = self._state.drag

    def _act(self, message: dict[str, Any]) -> None:
        state, action = self._state, message["action"]
        try:
            if action == "axis":
                self._change_axis(message)
            elif action == "hover" and self.picture:
                self._prepare_hover(self.picture)
            elif action == "home":
                state.set_zoom(self._place, None)
            elif action == "pick" and self._is_current():
                self._pick(*message["corners"])
            elif self._is_current() and (
                part := brush(state, self._plane, action, message["corners"])
            ):
                state.add_part(part)
        except InputError as error:
            state.notice = str(error)

    def _prepare_hover(self, picture: Picture) -> None:
        x, y = self._axis_labels
        self._plot.set_labels(x, y, picture.scene.colouring.labels)
        self._plot.set_cell_values(picture.image)

    def _change_axis(self, message: dict[str, Any]) -> None:
        state, side = self._state, message["side"]
        if "log" in message:
            axis = replace(getattr(self._plane, side), log=bool(message["log"]))
        else:
            names = (name for labels in column_choices(state).values() for name in labels)
            name = next((n for n in names if menu_key(n) == message["name"]), message["name"])
            state.dataset.check_column(name, state.model)
            axis = Axis.usual(name)
        state.set_plane(self._place, replace(self._plane, **{side: axis}))

    def _pick(self, first: list[float], second: list[float]) -> None:
        """The group's median, or else the star, nearest the middle of a small box."""
        assert self.picture is not None

        def nearest(columns: Columns, name: str) -> int | None:
            if not len(columns.get("x", ())):
                return None
            x, y = (
                (columns[side] - a) / (b - a) - 0.5
                for side, a, b in zip("xy", first, second, strict=True)
            )
            distances = np.where(columns.get("faded", False), np.inf, np.hypot(x, y))
            return int(columns[name][distances.argmin()]) if distances.min() <= 0.5 else None

        if (group := nearest(self._medians, "group")) is not None:
            self._state.select_group(group, self._median_choices)
        elif (row := nearest(self.picture.points, "row")) is not None:
            self._state.show_star(row)

    def _move(self, event: Any) -> None:
        x = _as_drawn(event.x0, event.x1, self._plane.x.log)
        y = _as_drawn(event.y0, event.y1, self._plane.y.log)
        if x and y and self._is_current():
            self._drawn_window = Window(x, y)
            self._state.set_zoom(self._place, self._drawn_window)

    def _resize(self, attr: str, old: int, new: int) -> None:
        if new <= 0:  # another page is open
            return
        self._measured[attr == "inner_height"] = new
        self._on_resize()


def _as_drawn(start: float, end: float, log: bool) -> tuple[float, float] | None:
    if not (isfinite(end - start) and start < end) or (log and start <= 0):
        return None
    return (log10(start), log10(end)) if log else (float(start), float(end))
