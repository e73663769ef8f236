"""What the mouse means in a linked view: a brush's stars and ranges, and what it points at."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from math import floor, log10

import numpy as np
import shapely

from decoded_app.explore.aggregation import in_window
from decoded_app.explore.curves import PERCENTILES
from decoded_app.explore.painting import GroupDots, Picture
from decoded_app.explore.projections import (
    mixture_formulas,
    mixture_ranges,
    sky_formulas,
    sky_position,
    sky_ranges,
)
from decoded_app.explore.viewport import Subplot, Viewport
from decoded_app.state.snapshot import Part, Snapshot, model_label
from decoded_app.state.view_spec import FRAMES, SKY, SKY_COLUMNS
from decoded_app.state.view_state import BOX
from nmf_core.arrays import Floats
from nmf_core.selection import FORMULA, AllOf, ColumnRef, Complement, Polygon, Range, Selection

Rows = list[tuple[str, str]]
Ranges = list[tuple[ColumnRef, tuple[float, float]]]

OUTSIDE = "Outside"
_MOST_VERTICES = 100
_MOST_DRAWN_VERTICES = 600
# In pixels.
_LASSO_TOLERANCE = 0.75
_ROUNDING = 0.5
_LINE_WIDTH = 0.02
_CLICK_RADIUS = 7


@dataclass(frozen=True)
class Outline:
    """A brush as it is drawn in a view."""

    part: Part
    is_box: bool
    corners: list[tuple[float, float]]


def brush(
    snapshot: Snapshot, viewport: Viewport, kind: str, corners: Sequence[Sequence[float]]
) -> Part | None:
    """Turn a box or a lasso in drawn coordinates into a part of the selection.

    The shape is simplified here, by less than a pixel, and never again: a link holds the very
    shape that selected the stars. Returns None if it has no area, or is in no panel.
    """
    drawn = np.array(corners, float).reshape(-1, 2)
    drawn = drawn[:: 1 + len(drawn) // _MOST_DRAWN_VERTICES]
    if len(drawn) < 2 or not np.isfinite(drawn).all():
        return None
    index = viewport.subplot_at(*(drawn.min(axis=0) + drawn.max(axis=0)) / 2)
    if index is None:
        return None
    subplot, pixel = viewport.subplots[index], viewport.pixel
    if len(viewport.subplots) > 1:
        drawn = drawn.clip(*np.transpose([subplot.place.x, subplot.place.y]))
    if kind != BOX and subplot.y:
        drawn = _simplified(_outer_boundary(drawn / pixel)) * pixel
    sides = subplot.from_view(*drawn.T)
    steps = np.diff(subplot.from_view(*np.outer(pixel, [0, _ROUNDING]))).ravel().tolist()
    xs, ys = map(_rounded, sides, steps, (axis.log for axis in subplot.columns))
    x, y = _references(snapshot, subplot)
    across, up = (Range(column=c, low=min(v), high=max(v)) for c, v in ((x, xs), (y, ys)))
    if not np.isfinite([*xs, *ys] if subplot.y else xs).all() or across.low == across.high:
        return None
    vertices = tuple(vertex for vertex, _ in groupby(zip(xs, ys, strict=True)))
    shape: Selection
    if subplot.y is None:
        shape = across
    elif up.low == up.high or (kind != BOX and len(set(vertices)) < 3):
        return None
    elif kind == BOX:
        shape = AllOf(parts=(across, up))
    else:
        shape = Polygon(x=x, y=y, vertices=vertices, log_x=subplot.x.log, log_y=subplot.y.log)
    symbols = dict.fromkeys(snapshot.symbol(column.name) for column in (x, y))
    label = viewport.title if subplot.axes[0].hidden else ", ".join(symbols)
    return Part(selection=shape, label=label, slot=(x, y))


def outlines(snapshot: Snapshot, viewport: Viewport) -> list[Outline]:
    """Return the brushes that were drawn on a view's columns, in its coordinates."""
    found = []
    for subplot in viewport.subplots:
        slot = _references(snapshot, subplot)
        for part in (part for part in snapshot.parts if part.slot == slot):
            if corners := _corners(part.selection, subplot):
                found.append(Outline(part, not isinstance(part.selection, Polygon), corners))
    return found


def describe_part(part: Part, snapshot: Snapshot) -> list[str]:
    """Describe a part of the selection: by its ranges if it was drawn, and else by its label."""
    # An inverted brush has no slot, and its label is in brackets.
    if not isinstance(part.slot, tuple) and not part.label.startswith(("(", "not (")):
        return [part.label]
    if isinstance(part.selection, Complement):
        lines = _shape_lines(part.selection.part, snapshot)
        return [OUTSIDE, *lines] if lines else [part.label]
    lines = _shape_lines(part.selection, snapshot)
    if lines and lines[0].endswith((" within", " of")):
        lines[0] = lines[0].capitalize()
    return lines or [part.label]


def _shape_lines(shape: Selection, snapshot: Snapshot) -> list[str]:
    """Write the ranges of boxes and lassos; none if a piece is neither, or cannot be named."""
    match shape:
        case Range():
            ranges, projected = [(shape.column, (shape.low, shape.high))], []
        case AllOf(parts=(Range() as x, Range() as y)):
            ranges = [(side.column, (side.low, side.high)) for side in (x, y)]
            box = np.array([[x.low, x.high, x.high, x.low], [y.low, y.low, y.high, y.high]])
            projected = _projected_ranges(x.column, y.column, box.T, snapshot)
        case Polygon():
            sides = zip((shape.x, shape.y), zip(*shape.vertices, strict=True), strict=True)
            ranges = [(column, (min(values), max(values))) for column, values in sides]
            projected = _projected_ranges(shape.x, shape.y, np.array(shape.vertices), snapshot)
        case AllOf():
            pieces = [_shape_lines(piece, snapshot) for piece in shape.parts]
            return ["the overlap of", *chain(*pieces)] if all(pieces) else []
        case _:
            return []
    ranges = projected or ranges
    if any(c.name.startswith(FORMULA) and c.name not in snapshot.formulas for c, _ in ranges):
        return []
    heading = (
        ["a lasso within"] if isinstance(shape, Polygon) else ["a box within"] * bool(projected)
    )
    return [*heading, *(_range_line(column, *ends, snapshot) for column, ends in ranges)]


def _projected_ranges(x: ColumnRef, y: ColumnRef, outline: Floats, snapshot: Snapshot) -> Ranges:
    """Return the coordinates or the fractions inside a shape on the sky or on the mixtures."""
    for frame in FRAMES:
        if (x.name, y.name) == sky_formulas(frame):
            columns = [ColumnRef(name=name) for name in SKY_COLUMNS[frame]]
            return list(zip(columns, sky_ranges(frame, outline), strict=False))
    for model in snapshot.dataset.models if x.name.startswith(FORMULA) else ():
        channels = snapshot.store.channels(model)
        if len(channels) > 2 and (x.name, y.name) == mixture_formulas(channels, model):
            columns = [ColumnRef.at(channel, model) for channel in channels]
            return list(zip(columns, mixture_ranges(len(channels), outline), strict=False))
    return []


def _range_line(column: ColumnRef, low: float, high: float, snapshot: Snapshot) -> str:
    unit = "" if column.name in snapshot.formulas else snapshot.store.describe(column.name).unit
    model = "" if column.n_channels is None else f"at {model_label(column.n_channels)}"
    symbol, (first, last) = snapshot.symbol(column.name), _rounded_ends(low, high)
    wraps = low > high and column.name in (longitude for longitude, _ in SKY_COLUMNS.values())
    ends = f"{symbol} ≥ {first} or ≤ {last}" if wraps else f"{first} ≤ {symbol} ≤ {last}"
    return " ".join(word for word in (ends, unit, model) if word not in ("", "dex"))


def _rounded_ends(low: float, high: float) -> list[str]:
    """Write two limits to three digits, or to more if they lie close together."""
    closeness = max(abs(low), abs(high)) / (high - low) if high > low else 1
    digits = 3 + (floor(log10(closeness)) if closeness > 1 else 0)
    return [f"{float(f'{end:.{digits}g}'):z.12g}".replace("-", "−") for end in (low, high)]


def _references(snapshot: Snapshot, subplot: Subplot) -> tuple[ColumnRef, ColumnRef]:
    x, y = (ColumnRef.at(axis.name, snapshot.model) for axis in subplot.columns)
    return x, y


def _corners(selection: Selection, subplot: Subplot) -> list[tuple[float, float]]:
    match selection:
        case Polygon() if subplot.y:
            values = np.transpose(selection.vertices)
        case AllOf(parts=(Range() as x, Range() as y)) if subplot.y:
            values = np.array([[x.low, x.high, x.high, x.low], [y.low, y.low, y.high, y.high]])
        case Range() as x if not subplot.y:
            values = np.array([[x.low, x.high, x.high, x.low], [1.0] * 4])
        case _:
            return []
    ends = subplot.window.x, subplot.window.y
    across, up = (
        np.log10(side, out=np.full(len(side), low - (high - low)), where=side > 0)
        if axis.log
        else side
        for side, axis, (low, high) in zip(values, subplot.columns, ends, strict=True)
    )
    up = up if subplot.y else np.repeat(subplot.window.y, 2).astype(float)
    return [(x, y) for x, y in np.transpose(subplot.to_view(across, up)).tolist()]


def _outer_boundary(pixels: Floats) -> Floats:
    """Return the outline of all that a lasso encloses.

    A polygon that crosses itself leaves out what it circles twice, as an overshoot does.
    """
    if len(pixels) < 4 or not np.ptp(pixels, axis=0).all() or shapely.LinearRing(pixels).is_simple:
        return pixels
    edges = shapely.linestrings(np.stack([pixels, np.roll(pixels, -1, axis=0)], axis=1))
    # With some width the edges make one shape, even for a figure of eight.
    stroke = shapely.union_all(shapely.buffer(edges, _LINE_WIDTH, quad_segs=1))
    return np.asarray(shapely.get_coordinates(shapely.get_exterior_ring(stroke))[:-1])


def _simplified(pixels: Floats) -> Floats:
    """Drop the vertices that move a lasso by under a pixel, or by more if too many are left."""
    line, tolerance = shapely.LineString([*pixels, pixels[0]]), _LASSO_TOLERANCE
    while (
        len(kept := shapely.get_coordinates(line.simplify(tolerance, preserve_topology=False)))
        > _MOST_VERTICES
    ):
        tolerance *= 1.3
    return np.asarray(kept[:-1])


def _rounded(drawn: Floats, step: float, log: bool) -> list[float]:
    """Return the columns' values to a part of a pixel, which keeps links and expressions short."""
    if not log:
        return [round(value, -floor(log10(step))) + 0 for value in drawn.tolist()]
    values = (10 ** drawn.clip(-38, 38)).tolist()
    return [round(value, -floor(log10(value * min(2 * step, 0.1)))) for value in values]


def nearest_star(picture: Picture, x: float, y: float) -> int | None:
    """Return the row of the selected star nearest a click, if one is within a few pixels."""
    index = picture.viewport.subplot_at(x, y)
    if index is None or not (panel := picture.background.panels[index]).subplot.y:
        return None
    reach = _CLICK_RADIUS * picture.viewport.pixel
    across, _ = panel.subplot.from_view(*(np.array([[x], [y]]) + np.outer(reach, [-1, 1])))
    rows = np.flatnonzero(picture.scene.chosen & (panel.x >= across[0]) & (panel.x <= across[1]))
    rows = rows[in_window(panel.subplot.window, panel.x[rows], panel.y[rows])]
    nearest = _nearest(picture, *panel.subplot.to_view(panel.x[rows], panel.y[rows]), x, y)
    return None if nearest is None else int(rows[nearest])


def nearest_group(picture: Picture, markers: GroupDots | None, x: float, y: float) -> int | None:
    """Return the group whose median is nearest a click, if one is within a few pixels."""
    nearest = _nearest(picture, markers.x, markers.y, x, y) if markers else None
    return None if markers is None or nearest is None else int(markers.rows[nearest])


def _nearest(picture: Picture, xs: Floats, ys: Floats, x: float, y: float) -> int | None:
    width, height = picture.viewport.pixel
    distances = np.nan_to_num(np.hypot((xs - x) / width, (ys - y) / height), nan=np.inf)
    return int(distances.argmin()) if (distances <= _CLICK_RADIUS).any() else None


def tooltip(picture: Picture, x: float, y: float, markers: GroupDots | None = None) -> Rows:
    """Describe the group, star, cell or bin at a place, as labels and texts; empty if none."""
    index, labels = picture.viewport.subplot_at(x, y), picture.scene.colouring.labels
    if index is None:
        return []
    behind, panel = picture.background.panels[index], picture.panels[index]
    subplot = behind.subplot
    if markers and (at := _nearest(picture, markers.x, markers.y, x, y)) is not None:
        return [
            ("group", str(markers.rows[at])),
            ("stars", f"{markers.stars[at]:,}"),
            *_position(picture, subplot, markers.x[at], markers.y[at]),
            *_numbers([f"median {label}" for label in labels], markers.values[:, at]),
        ]
    dots = picture.points
    if dots and subplot.y and (at := _nearest(picture, dots.x, dots.y, x, y)) is not None:
        return _star(picture, index, int(dots.rows[at]))
    x, y = map(float, subplot.from_view(np.array(x), np.array(y)))
    if behind.percentiles:
        edges, (counts, found) = (
            behind.percentiles.edges,
            behind.percentiles.among(picture.scene.chosen),
        )
        if not edges[0] <= x < edges[-1]:
            return []
        at = int(np.searchsorted(edges, x, "right")) - 1
        names = ["median" if share == 50 else f"{share}%" for share in PERCENTILES]
        return [
            _bin(subplot, edges, at),
            ("stars", f"{counts[at]:,}"),
            *_numbers(names, found[:, at]),
        ]
    place = np.array(x), np.array(y if subplot.y else x)
    if not in_window(subplot.grid.window, *place):
        return []
    cell = subplot.grid.cells(*place)
    stars = f"{panel.sums.counts[cell]:,}"
    if subplot.y is None:
        among = f" of {behind.counts[cell]:,}" if picture.scene.selection else ""
        return [_bin(subplot, subplot.grid.edges[0], int(cell[1])), ("stars", stars + among)]
    if dots or not panel.sums.counts[cell]:
        return []
    means = _numbers([f"mean {label}" for label in labels], panel.sums.means[:, *cell])
    return [*_position(picture, subplot, x, y), ("stars in cell", stars), *means]


def _star(picture: Picture, index: int, row: int) -> Rows:
    scene, behind, rows = picture.scene, picture.background.panels[index], np.array([row])
    found = _position(picture, behind.subplot, behind.x[row], behind.y[row])
    if corners := picture.viewport.request.corners:
        channels = scene.dataset.store.channels(scene.model)
        found = _numbers(corners, [scene.column(channel)[row] for channel in channels])
    values = _numbers(scene.colouring.labels, [each[0] for each in scene.values(rows)])
    return [("star", str(scene.dataset.star_ids(rows)[0])), *found, *values]


def _position(picture: Picture, subplot: Subplot, x: float, y: float) -> Rows:
    labels = [axis.label for axis in subplot.axes]
    if picture.viewport.spec.kind == SKY:
        angles = sky_position(picture.viewport.spec.frame, np.array(x), np.array(y))
        return [(label, f"{angle:.2f}") for label, angle in zip(labels, angles, strict=True)]
    values = [10**v if axis.log else v for v, axis in zip((x, y), subplot.columns, strict=True)]
    return [] if subplot.axes[0].hidden else _numbers(labels, values)


def _bin(subplot: Subplot, edges: Floats, index: int) -> tuple[str, str]:
    ends = edges[index : index + 2]
    low, high = map(_number, 10**ends if subplot.x.log else ends.round(12))
    return subplot.axes[0].label, f"{low} to {high}"


def _numbers(labels: Sequence[str], values: Sequence[float] | Floats) -> Rows:
    return [(label, _number(value)) for label, value in zip(labels, values, strict=True)]


def _number(value: float) -> str:
    if not np.isfinite(value):
        return "none"
    return f"{value:z{',.0f' if 1e4 <= abs(value) < 1e9 else '.4g'}}".replace("-", "−")
