"""The linked views' pictures as they travel to the browser, where view_plot.js reads them.

A frame is one message for all views, and holds only what has changed since the last. Each colour
is an index into a palette, which the websocket's compression shrinks to about a byte or less.
"""

import json
from collections.abc import Iterable, Sequence
from math import inf, isfinite
from typing import Any

import numpy as np
import pandas as pd

from decoded_app.charts.chart import Band, Line, Mark, Points, Text
from decoded_app.charts.colours import FAINT, INK, MUTED, RULE
from decoded_app.explore.aggregation import in_window
from decoded_app.explore.painting import GroupDots, Picture, Raster, StarDots
from decoded_app.state.view_spec import Window
from nmf_core.arrays import Integers

Layers = dict[str, Any]

_FARTHEST_DOT = 2**16 - 1
_THEMED = {INK: "--ink", MUTED: "--muted", FAINT: "--faint", RULE: "--rule"}
_MARK_GROUPS = ("guides", "curves", "overlays")
_DOT_SIZES = ((200, 5.5), (1000, 4), (inf, 2.5))
"""In pixels, for up to so many dots."""


def changed_layers(picture: Picture, previous: Picture | None) -> Layers:
    """Return the layers of a picture that the previous one does not share with it."""

    def changed(names: Iterable[str]) -> dict[str, Any]:
        layers = {name: getattr(picture, name) for name in names}
        if previous is None or previous.viewport != picture.viewport:
            return layers
        return {n: new for n, new in layers.items() if not _is_same(getattr(previous, n), new)}

    window, layers = picture.viewport.window, Layers()
    for name, raster in changed(("underlay", "image")).items():
        layers[name] = raster and _image_layer(raster.rgba, raster.window)
    for name, dots in changed(("faded", "points")).items():
        size = next(size for most, size in _DOT_SIZES if not dots or len(dots.x) <= most)
        layers[name] = dot_layer(dots, window, size)
    for group, marks in changed(_MARK_GROUPS).items():
        if marks or (previous and getattr(previous, group)):
            layers |= {f"{group} {kind}": found for kind, found in _mark_layers(marks).items()}
    return layers


def dot_layer(dots: StarDots | None, window: Window, size: float) -> Layers | None:
    """Return the layer of the dots that lie in a window, placed to far better than a pixel."""
    if dots is None:
        return None
    sides = (dots.x, window.x), (dots.y, window.y)
    across, up = ((values.astype(float) - low) / (high - low) for values, (low, high) in sides)
    seen = (np.abs(across - 0.5) <= 0.5001) & (np.abs(up - 0.5) <= 0.5001)
    if not seen.any():
        return None
    across, up = (
        np.rint(_FARTHEST_DOT * s[seen].clip(0, 1)).astype(np.uint16) for s in (across, up)
    )
    colours = _indexed(dots.rgba[seen].view(">u4").astype(np.uint32))  # as 0xRRGGBBAA
    return {
        "across": across,
        "up": up,
        "colours": colours,
        "size": size,
        "x": window.x,
        "y": window.y,
    }


def axes_and_texts(picture: Picture) -> dict[str, Any]:
    """Return what the browser writes around and over a picture, and what gestures it allows."""
    viewport = picture.viewport
    request, limits = viewport.request, (viewport.window.x, viewport.window.y)
    axes = {
        side: {"start": start, "end": end, "log": axis.log, "hidden": axis.hidden}
        | ({"ticks": list(ticks.items())} if ticks is not None else {})
        for side, axis, (start, end), ticks in zip(
            "xy", viewport.axes, limits, viewport.ticks or (None, None), strict=True
        )
    }
    allowed = {
        "onlyX": len(request.columns) == 1,
        "canZoom": request.spec.can_zoom,
        "isSquare": request.is_square,
    }
    marks = (mark for group in _MARK_GROUPS for mark in getattr(picture, group))
    return {
        "axes": axes | allowed,
        "texts": [vars(mark) for mark in marks if isinstance(mark, Text)],
        "title": viewport.title,
        "caption": f"{picture.in_view:,} in view",
        "legend": [vars(entry) for entry in picture.legend[: -len(picture.scene.overlays) or None]],
        "note": picture.note,
        "notice": picture.notice,
    }


def ring_marks(
    picture: Picture, star: object, medians: GroupDots | None, group: int | None
) -> list[dict[str, Any]]:
    """Return the rings around the star that is open, and the median of the group that is chosen."""
    places = []
    if isinstance(star, int) and 0 <= star < len(picture.scene.dataset):
        for panel in picture.background.panels:
            x, y = panel.x[star], panel.y[star]
            if panel.subplot.y and in_window(panel.subplot.window, x, y):
                places.append(("star", *panel.subplot.to_view(x, y)))
    if medians:
        places += [
            ("group", medians.x[n], medians.y[n]) for n in np.flatnonzero(medians.rows == group)
        ]
    return [
        {"kind": kind, "x": float(x), "y": float(y)} for kind, x, y in places if isfinite(x + y)
    ]


def pack(frame: dict[str, Any]) -> dict[str, Any]:
    """Return a frame as JSON and one buffer, as Bokeh would send each array in two messages."""
    arrays = bytearray()

    def refer(array: Any) -> Any:
        if isinstance(array, np.generic):
            return array.item()
        arrays.extend(bytes(-len(arrays) % 4))  # typed arrays must be aligned
        offset = len(arrays)
        arrays.extend(array.tobytes())
        return {"dtype": array.dtype.name, "offset": offset, "length": array.size}

    return {"json": json.dumps(frame, default=refer, ensure_ascii=False), "arrays": bytes(arrays)}


def _is_same(old: object, new: object) -> bool:
    """Compare by value too, as the release of a drag paints its last step again."""
    if isinstance(old, Raster | StarDots) and type(old) is type(new) and old is not new:
        pairs = zip(vars(old).values(), vars(new).values(), strict=True)
        return all(np.array_equal(*pair) for pair in pairs)
    return old is new


def _indexed(colours: Integers) -> Layers:
    index, palette = pd.factorize(colours.ravel())
    return {"palette": palette, "index": index.astype(np.min_scalar_type(len(palette) - 1))}


def _image_layer(rgba: Integers, window: Window) -> Layers:
    colours = _indexed(np.ascontiguousarray(rgba).view(np.uint32))
    return {"colours": colours, "shape": rgba.shape[:2], "x": window.x, "y": window.y}


def _mark_layers(marks: Sequence[Mark]) -> dict[str, list[Layers]]:
    layers: dict[str, list[Layers]] = {"bands": [], "lines": [], "dashes": [], "rings": []}

    def add(layer: str, x: Any, y: Any, colour: str, **style: float) -> None:
        places = {"x": np.asarray(x, np.float32), "y": np.asarray(y, np.float32)}
        layers[layer].append(places | {"colour": _THEMED.get(colour, colour)} | style)

    for mark in marks:
        match mark:
            case Line():
                add(
                    "dashes" if mark.dashed else "lines",
                    mark.x,
                    mark.y,
                    mark.colour,
                    width=mark.width,
                )
            case Points():
                add("rings", mark.x, mark.y, mark.colour, size=mark.size)
            case Band():
                x, low, high = np.asarray([mark.x, mark.low, mark.high], float)
                for run in np.ma.clump_unmasked(np.ma.masked_invalid(x + low + high)):
                    outline = np.r_[x[run], x[run][::-1]], np.r_[low[run], high[run][::-1]]
                    add("bands", *outline, mark.colour, alpha=mark.alpha)
    return layers
