"""Between the corners of a drag and a part of the selection."""

from collections.abc import Sequence
from itertools import groupby
from math import floor, log10

import numpy as np
import shapely

from decoded_app.state.planes import ViewAxes
from decoded_app.state.snapshot import Part
from decoded_app.state.view_state import BOX, ViewState
from nmf_core.selection import AllOf, Polygon, Range, Selection

_MOST_VERTICES = 300
_LINE_WIDTH = 1e-4
"""Of a lasso, as a share of its extent: far below a pixel."""


def brush(
    state: ViewState, plane: ViewAxes, kind: str, corners: Sequence[Sequence[float]]
) -> Part | None:
    """Turn the corners of a box or a lasso into a part of the selection; None if it is a line."""
    x, y = state.references(plane)
    corners = corners[:: 1 + len(corners) // _MOST_VERTICES]
    if kind != BOX:
        corners = _outer_boundary(corners, (plane.x.log, plane.y.log))
    across, up = zip(*corners, strict=True)
    xs, ys = _rounded(across, plane.x.log), _rounded(up, plane.y.log)
    vertices = tuple(vertex for vertex, _ in groupby(zip(xs, ys, strict=True)))
    shape: Selection
    if len(set(vertices)) < 3:
        return None
    if kind == BOX:
        sides = ((x, xs), (y, ys))
        shape = AllOf(parts=tuple(Range(column=c, low=min(v), high=max(v)) for c, v in sides))
    else:
        shape = Polygon(x=x, y=y, vertices=vertices, log_x=plane.x.log, log_y=plane.y.log)
    label = ", ".join(state.choices.symbol(column.name) for column in (x, y))
    return Part(selection=shape, label=label, slot=(x, y))


def outline(selection: Selection) -> Sequence[tuple[float, float]]:
    """Return the corners to draw for a brush."""
    match selection:
        case Polygon():
            return selection.vertices
        case AllOf(parts=(Range() as x, Range() as y)):
            return (x.low, y.low), (x.high, y.low), (x.high, y.high), (x.low, y.high)
    return ()


def _outer_boundary(
    corners: Sequence[Sequence[float]], logs: tuple[bool, bool]
) -> Sequence[Sequence[float]]:
    """Return the outline of all that a lasso encloses.

    A polygon that crosses itself leaves out what it circles twice, as an overshoot does.
    """
    drawn, is_log = np.array(corners, float), np.array(logs)
    drawn[:, is_log] = np.log10(drawn[:, is_log])
    origin, extent = drawn.min(axis=0), np.ptp(drawn, axis=0)
    if len(drawn) < 4 or not extent.all():
        return corners
    scaled = (drawn - origin) / extent
    if shapely.LinearRing(scaled).is_simple:
        return corners
    edges = shapely.linestrings(np.stack([scaled, np.roll(scaled, -1, axis=0)], axis=1))
    # With some width the edges make one shape, even for a figure of eight.
    stroke = shapely.union_all(shapely.buffer(edges, _LINE_WIDTH, quad_segs=1))
    boundary = shapely.get_exterior_ring(stroke).simplify(2 * _LINE_WIDTH)
    drawn = shapely.get_coordinates(boundary)[:-1] * extent + origin
    drawn[:, is_log] = 10 ** drawn[:, is_log]
    return [(x, y) for x, y in drawn.tolist()]


def _rounded(values: Sequence[float], log: bool) -> list[float]:
    """To well under a pixel, so that links stay short and expressions can be read."""
    low, high = min(values), max(values)
    step = (min(high / low - 1, 1) if log else high - low) or 1
    return [round(v, 3 - floor(log10(step * v if log else step))) for v in values]
