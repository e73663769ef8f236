"""The controls around one linked view: its kind, columns, limits, bins and downloads."""

from dataclasses import replace
from math import isfinite, log10
from typing import Any

from decoded_app.charts.chart_files import FORMATS
from decoded_app.charts.colours import ColourBar
from decoded_app.dashboard.components import TEMPLATES, bar_data
from decoded_app.dashboard.session import Session
from decoded_app.explore.linked_chart import LinkedChart
from decoded_app.explore.viewport import Viewport
from decoded_app.figures.script import python_script
from decoded_app.state.snapshot import Snapshot
from decoded_app.state.view_spec import (
    FRAMES,
    HISTOGRAM,
    KINDS,
    MAP,
    MEDIANS,
    MOST_CORNER_COLUMNS,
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
_BINNED_SIDES = {MAP: "xy", HISTOGRAM: "x", MEDIANS: "x", SKY: "x"}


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
        case "settings":
            window = _typed_window(viewport, message)
            x, y = (replace(getattr(spec, s), bin=typed_number(message, f"{s}_bin")) for s in "xy")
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


def _settings(viewport: Viewport, is_zoomed: bool) -> list[dict[str, Any]]:
    """Describe each axis's boxes: their name, label, value and what an empty one means."""
    spec, sides = viewport.spec, []
    for side, axis in zip("xy", viewport.axes, strict=True):
        fields = []
        if spec.can_zoom and not axis.hidden:
            limits = (f"{10**v if axis.log else v:.6g}" for v in getattr(viewport.window, side))
            for end, label, text in zip(("low", "high"), ("From", "To"), limits, strict=True):
                fields.append((f"{side}_{end}", label, text * is_zoomed, f"{float(text):.3g}"))
        if side in _BINNED_SIDES.get(spec.kind, ""):
            size = getattr(spec, side).bin
            fields.append((f"{side}_bin", "Bin size", f"{size:.10g}" if size else "", "auto"))
        label = "Cells, in degrees" if spec.kind == SKY else axis.label or f"{side} axis"
        sides.append({"name": f"{side} axis", "label": label[:_LONGEST_LABEL], "fields": fields})
    return sides


def _typed_window(viewport: Viewport, form: dict[str, Any]) -> Window | None:
    """Return the typed limits, with those shown for empty boxes; None if all are empty."""
    typed = {s: [typed_number(form, f"{s}_{end}") for end in ("low", "high")] for s in "xy"}
    if all(value is None for ends in typed.values() for value in ends):
        return None
    limits = []
    for (side, ends), axis in zip(typed.items(), viewport.axes, strict=True):
        if axis.log and any(value is not None and value <= 0 for value in ends):
            raise InputError("A logarithmic axis needs limits above 0.")
        low, high = (
            shown if value is None else log10(value) if axis.log else value
            for value, shown in zip(ends, getattr(viewport.window, side), strict=True)
        )
        limits.append((low, high))
    return Window(*limits)
