"""The controls around one linked view: its kind, columns, limits, bins and downloads."""

from dataclasses import dataclass, replace
from math import isfinite
from typing import Any

from decoded_app.charts.chart import AxisSpec
from decoded_app.charts.chart_files import FORMATS
from decoded_app.charts.colours import ColourBar
from decoded_app.dashboard.components import TEMPLATES, bar_data
from decoded_app.dashboard.session import Session
from decoded_app.explore.linked_chart import LinkedChart
from decoded_app.explore.viewport import Limits, Viewport
from decoded_app.figures.script import python_script
from decoded_app.state.snapshot import Snapshot
from decoded_app.state.view_spec import (
    CORNER,
    FRAMES,
    KINDS,
    MAP,
    MOST_CORNER_COLUMNS,
    POINTS,
    SKY,
    ViewAxis,
    ViewSpec,
    Window,
)
from decoded_app.state.view_state import column_named
from nmf_core.errors import InputError

_LONGEST_LABEL = 200
_ABOUT_FORMATS = {
    "pdf": "A figure for a journal",
    "svg": "A figure that can be edited",
    "png": "A picture for a talk",
    "csv": "The numbers that are drawn",
    "html": "A figure that zooms in a browser",
}
_DOWNLOADS = {suffix: (suffix.upper(), _ABOUT_FORMATS.get(suffix, "")) for suffix in FORMATS} | {
    "py": ("Script", "Python that draws this view again")
}


def controls_markup(
    snapshot: Snapshot, index: int, viewport: Viewport, bar: ColourBar | None
) -> str:
    """Render the controls of a view, and its colour bar if it has one of its own."""
    spec, zoom = viewport.spec, snapshot.zooms.get(index)
    return TEMPLATES.get_template("linked_view.html").render(
        index=index,
        spec=spec,
        axes=viewport.axes,
        labels=[snapshot.label(axis.name)[:_LONGEST_LABEL] for axis in spec.axes],
        symbols=[snapshot.symbol(axis.name)[:_LONGEST_LABEL] for axis in spec.axes],
        bar=bar and bar_data(bar),
        settings=[side for side in _settings(viewport, zoom is not None) if side["fields"]],
        is_zoomed=zoom is not None,
        is_maximised=snapshot.maximised == index,
        has_others=len(snapshot.planes) > 1,
        kinds=KINDS,
        frames=FRAMES,
        most_columns=MOST_CORNER_COLUMNS,
        formats=_DOWNLOADS,
    )


def apply_control(
    session: Session, index: int, viewport: Viewport, message: dict[str, Any]
) -> None:
    """Do what one of a view's controls asks for, or raise an InputError."""
    state, value = session.state, message.get("value", "")
    spec: ViewSpec = state.planes[index]
    match message["action"]:
        case "kind":
            state.set_plane(index, spec.as_kind(value, state.store, state.model))
        case "frame":
            state.set_plane(index, replace(spec, frame=value))
        case "column":
            name = value and column_named(state.snapshot, value)
            axis = ViewAxis.usual(name) if name else None
            state.set_plane(index, _with_axis(spec, int(message["place"]), axis))
        case "log":
            old = spec.axes[place := int(message["place"])]
            state.set_plane(index, _with_axis(spec, place, ViewAxis(old.name, not old.log)))
        case "settings" if spec.kind == CORNER:
            x, y, *more = (
                replace(axis, bin=side.typed_bin(message), limits=side.typed_limits(message))
                for axis, side in zip(spec.axes, _FormAxis.all_of(viewport), strict=True)
            )
            state.set_plane(index, replace(spec, x=x, y=y, more=tuple(more)))
        case "settings":
            sides = _FormAxis.all_of(viewport)
            window = _typed_window(sides, message)
            x, y = (replace(getattr(spec, s.key), bin=s.typed_bin(message)) for s in sides)
            state.set_plane(index, replace(spec, x=x, y=y))
            state.set_zoom(index, window)
        case "home":
            state.set_zoom(index, None)
        case "remove":
            state.remove_view(index)
        case "maximise":
            state.maximised = None if state.maximised == index else index
        case "download" if value == "py":
            session.messenger.download("figure.py", python_script(state, index + 1).encode)
        case "download":
            chart = LinkedChart.of(state.snapshot, index, viewport.request.size)
            session.messenger.download_chart(f"view{index + 1}", value, chart.draw)


def typed_number(form: dict[str, Any], name: str) -> float | None:
    """Return the number in a form's box, or None if the box is empty."""
    text = str(form.get(name, "")).strip()
    try:
        number = float(text.replace("−", "-")) if text else None
    except ValueError:
        number = float("nan")
    if number is not None and not isfinite(number):
        raise InputError(f"“{text[:40]}” is not a number.")
    return number


def _with_axis(spec: ViewSpec, place: int, axis: ViewAxis | None) -> ViewSpec:
    """Replace the column at a place, add one after the last, or remove one of a corner plot's."""
    axes = [*spec.axes[:place], *([axis] if axis else []), *spec.axes[place + 1 :]]
    return replace(spec, x=axes[0], y=axes[1], more=tuple(axes[2:])) if len(axes) > 1 else spec


@dataclass(frozen=True)
class _FormAxis:
    """One axis in the form of a view's limits and bins."""

    key: str
    name: str
    axis: AxisSpec
    drawn: Limits

    @classmethod
    def all_of(cls, viewport: Viewport) -> list["_FormAxis"]:
        """Return a view's x and y, or each column of a corner plot."""
        if viewport.spec.kind == CORNER:
            diagonal = enumerate((each for each in viewport.subplots if not each.y), 1)
            return [cls(f"c{n}", f"column {n}", own.axes[0], own.window.x) for n, own in diagonal]
        pairs = zip("xy", viewport.axes, strict=True)
        return [cls(key, f"{key} axis", axis, getattr(viewport.window, key)) for key, axis in pairs]

    @property
    def shown(self) -> Limits:
        """The limits in the column's own values."""
        low, high = self.drawn
        return (10**low, 10**high) if self.axis.log else (low, high)

    def typed_bin(self, form: dict[str, Any]) -> float | None:
        """Return the typed size of a bin; None if its box is empty."""
        return typed_number(form, f"{self.key}_bin")

    def typed_limits(self, form: dict[str, Any]) -> Limits | None:
        """Return the typed limits, with the one shown for an empty box; None if both are empty."""
        low, high = (typed_number(form, f"{self.key}_{end}") for end in ("low", "high"))
        if low is None and high is None:
            return None
        return self.shown[0] if low is None else low, self.shown[1] if high is None else high


def _settings(viewport: Viewport, is_zoomed: bool) -> list[dict[str, Any]]:
    """Describe each axis's boxes: their name, label, value and what an empty one means."""
    spec, sides = viewport.spec, []
    for side, own in zip(_FormAxis.all_of(viewport), spec.axes, strict=False):
        fields, label = [], side.axis.label
        if side.axis.hidden:
            label = "Cells, in degrees" if spec.kind == SKY else "Cells, as a share of a side"
        else:
            is_set = is_zoomed or own.limits is not None
            for end, text, value in zip(("low", "high"), ("From", "To"), side.shown, strict=True):
                fields.append((f"{side.key}_{end}", text, f"{value:.6g}" * is_set, f"{value:.3g}"))
        if side.key != "y" or spec.kind in (MAP, POINTS):
            size = f"{own.bin:.10g}" if own.bin else ""
            fields.append((f"{side.key}_bin", "Bin size", size, "auto"))
        sides.append({"name": side.name, "label": label[:_LONGEST_LABEL], "fields": fields})
    return sides


def _typed_window(sides: list[_FormAxis], form: dict[str, Any]) -> Window | None:
    """Return the typed limits, with those shown for empty boxes; None if all are empty."""
    typed = [ViewAxis(s.key, s.axis.log, limits=s.typed_limits(form)).drawn_limits for s in sides]
    if not any(typed):
        return None
    return Window(*(own or side.drawn for own, side in zip(typed, sides, strict=True)))
