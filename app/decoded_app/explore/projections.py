"""The sky and the mixtures as planes: their coordinates as expressions, and their guide lines.

A brush on either is then an ordinary box or polygon on two derived columns.
"""

from collections.abc import Sequence
from math import copysign, pi, sin

import numpy as np
import shapely
from numpy.typing import ArrayLike

from decoded_app.charts.chart import Line, Mark, Text
from decoded_app.charts.colours import FAINT, INK, MUTED
from decoded_app.explore.aggregation import in_window
from decoded_app.state.view_spec import SKY_COLUMNS, Frame, Window
from nmf_core.arrays import Floats
from nmf_core.selection import FORMULA
from nmf_core.selection.syntax import column_text
from nmf_core.store import Model

_POLE = 81.0285
"""The pole's height, at which a unit of area is a square degree: 180 sqrt(2) / pi."""
SKY_WINDOW = Window((-2.36 * _POLE, 2.06 * _POLE), (-1.06 * _POLE, 1.06 * _POLE))
"""With room on the left for the latitudes."""
_CENTRES = {"galactic": 0, "equatorial": 180}
_GRATICULE_STEPS = (60, 30, 15, 10, 5, 2, 1, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01)
_MOST_INLINE_NAMES = 4


def sky_formulas(frame: Frame) -> tuple[str, str]:
    """Return x and y of Hammer's equal-area projection, with longitude rising to the left."""
    longitude, latitude = SKY_COLUMNS[frame]
    half = f"radians(({longitude} + {180 - _CENTRES[frame]}) % 360 / 2 - 90)"
    cosine = f"cos(radians({latitude}))"
    root = f"sqrt(1 + {cosine} * cos({half}))"
    return (
        f"{FORMULA}{-2 * _POLE} * {cosine} * sin({half}) / {root}",
        f"{FORMULA}{_POLE} * sin(radians({latitude})) / {root}",
    )


def sky_position(frame: Frame, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return the longitude and the latitude of places on the map, in degrees; NaN beyond it."""
    offset, latitude = _from_hammer(x, y)
    return (offset + _CENTRES[frame]) % 360, latitude


def sky_ranges(frame: Frame, outline: Floats) -> list[tuple[float, float]]:
    """Return the ranges of longitude and latitude inside an outline; none if it misses the sky.

    A range of longitude that crosses 0 falls, as from 350 to 20.
    """
    turn = np.linspace(0, 2 * np.pi, 1440, endpoint=False)
    rim = (1 - 1e-12) * _POLE * np.column_stack([2 * np.cos(turn), np.sin(turn)])
    if not len(edge := _edge_of_overlap(outline, rim)):
        return []
    offsets, latitudes = (angles.round(2) for angles in _from_hammer(*edge.T))
    west, east = offsets.min() + _CENTRES[frame], offsets.max() + _CENTRES[frame]
    longitudes = (0, 360) if east - west > 359.9 else (west % 360, east % 360 or 360)
    return [longitudes, (latitudes.min(), latitudes.max())]


def _edge_of_overlap(outline: Floats, rim: Floats) -> Floats:
    """Return close points along the edge of what two outlines both enclose."""
    shape = shapely.make_valid(shapely.Polygon(outline.clip(-1e3, 1e3)))
    overlap = shape & shapely.Polygon(rim)
    if not overlap.area:
        return np.empty((0, 2))
    return np.asarray(shapely.get_coordinates(overlap.segmentize(overlap.length / 2000)))


def graticule(frame: Frame, window: Window) -> list[Mark]:
    """Return the outline of the sky, and labelled meridians and parallels to suit a window."""
    along = np.linspace(-1, 1, 121)
    rim = _to_hammer(np.repeat([180, -180], len(along)), 90 * np.r_[along, -along])
    marks: list[Mark] = [Line(*rim, MUTED, width=1)]
    offsets, latitudes = _from_hammer(
        *np.meshgrid(*(np.linspace(*ends, 61) for ends in (window.x, window.y)))
    )
    if np.isnan(offsets).all():
        return marks
    meridians, offset_range = _round_angles(offsets, 180)
    parallels, latitude_range = _round_angles(latitudes, 90)
    across, up = (np.linspace(*ends, 61) for ends in (offset_range, latitude_range))
    lines = [_to_hammer(offset + 0 * up, up) for offset in meridians]
    lines += [_to_hammer(across, latitude + 0 * across) for latitude in parallels]
    x, y = (np.concatenate([[], *(np.append(line[n], np.nan) for line in lines)]) for n in (0, 1))
    marks.append(Line(x, y, FAINT, width=0.6))

    def labels(
        offsets: ArrayLike, latitudes: ArrayLike, texts: list[str], align: str
    ) -> list[Text]:
        x, y = _to_hammer(*np.broadcast_arrays(offsets, latitudes))
        inner = Window(*(_shrunk(ends, 0.03) for ends in (window.x, window.y)))
        shown = np.flatnonzero(in_window(inner, x, y))
        return [Text(float(x[n]), float(y[n]), texts[n], align) for n in shown]

    longitudes = [f"{round((offset + _CENTRES[frame]) % 360, 2):g}°" for offset in meridians]
    signed = [f"{round(b, 2):+g}°".replace("-", "−") if b else "0°" for b in parallels]
    # Each set goes on the outermost line where most of it is in view, away from the disc's stars.
    rows = [labels(meridians, b, longitudes, "center") for b in parallels if abs(b) < 60]
    rows = rows or [labels(meridians, np.nanmedian(latitudes), longitudes, "center")]
    columns = [labels(offset, parallels, signed, "right") for offset in (180, *meridians[::-1])]
    row, (width, height) = max(rows, key=len), np.ptp([window.x, window.y], axis=1)
    column = [
        label
        for label in max(columns, key=len)
        if all(abs(label.x - o.x) > 0.07 * width or abs(label.y - o.y) > 0.04 * height for o in row)
    ]
    return [*marks, *row, *column]


def _to_hammer(offset: Floats, latitude: Floats) -> tuple[Floats, Floats]:
    half, latitude = np.radians(offset) / 2, np.radians(latitude)
    root = np.sqrt(1 + np.cos(latitude) * np.cos(half))
    return -2 * _POLE * np.cos(latitude) * np.sin(half) / root, _POLE * np.sin(latitude) / root


def _from_hammer(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    across, up = np.clip([x / (-2 * _POLE), y / _POLE], -2, 2)
    inside = 1 - across**2 - up**2
    inside = np.where(inside >= 0, inside, np.nan)
    root = np.sqrt(1 + inside)
    offset = 2 * np.arctan2(across * root, inside)
    return np.degrees(offset), np.degrees(np.arcsin(np.clip(up * root, -1, 1)))


def _round_angles(seen: Floats, limit: float) -> tuple[Floats, tuple[float, float]]:
    """Return a few round angles among those seen, and a range that covers all of those."""
    low, high = float(np.nanmin(seen)), float(np.nanmax(seen))
    step = next((s for s in _GRATICULE_STEPS if high - low >= 3.2 * s), _GRATICULE_STEPS[-1])
    angles = step * np.arange(np.ceil(low / step), np.floor(high / step) + 1)
    return angles[abs(angles) < limit], (max(low - step, -limit), min(high + step, limit))


def _shrunk(ends: tuple[float, float], share: float) -> tuple[float, float]:
    margin = share * (ends[1] - ends[0])
    return ends[0] + margin, ends[1] - margin


def mixture_corners(count: int) -> Floats:
    """Return the place of each pure channel: a regular polygon, clockwise from the lower left."""
    angles = -np.pi / 2 - np.pi / count * (1 + 2 * np.arange(count))
    return np.column_stack([np.cos(angles), np.sin(angles)]).round(4) + 0.0


def mixture_side(count: int) -> float:
    """Return the length of a side of the mixtures' polygon."""
    return 2 * sin(pi / count)


def mixture_ranges(count: int, outline: Floats) -> list[tuple[float, float]]:
    """Return the range that each fraction can have inside an outline, widened to whole per cent."""
    corners = mixture_corners(count)
    if not len(edge := _edge_of_overlap(outline, corners)):
        return []

    def share(corner: int, first: int, second: int) -> Floats:
        """Return how far the edge lies from the line through two corners, towards another."""
        start, end = corners[first % count], corners[second % count]
        normal = (end - start)[::-1] * [1, -1]
        return np.asarray((edge - start) @ normal / ((corners[corner] - start) @ normal))

    ranges = []
    for n in range(count):
        # The other channels' mean lies no nearer than the two neighbours, and within the far sides.
        least = max(share(n, n - 1, n + 1).min(), 0)
        most = np.min([share(n, m, m + 1) for m in range(n + 1, n + count - 1)], axis=0).max()
        ranges.append((np.floor(100 * least + 1e-6) / 100, np.ceil(100 * most - 1e-6) / 100))
    return ranges


def mixture_formulas(channels: Sequence[str], model: Model) -> tuple[str, str]:
    """Return x and y of a star: the mean of the corners, weighted by its fractions."""

    def formula(weights: Floats) -> str:
        pairs = zip(weights.tolist(), channels, strict=True)
        terms = (f"{weight} * {column_text(f, model)}" for weight, f in pairs if weight)
        return FORMULA + " + ".join(terms).replace("+ -", "- ")

    x, y = map(formula, mixture_corners(len(channels)).T)
    return x, y


def mixture_window(count: int) -> Window:
    """Return limits that hold the polygon and the names of its corners."""
    corners = mixture_corners(count)
    (left, bottom), (right, top) = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
    side, above = (0.08, 0.2) if count <= _MOST_INLINE_NAMES else (0.85, 0.4)
    return Window((left - side, right + side), (bottom - above, top + above))


def mixture_guides(names: Sequence[str]) -> list[Mark]:
    """Return the polygon with its named corners, and a triangle's lines at each 20% or spokes."""
    corners, gap = mixture_corners(len(names)), np.full(2, np.nan)
    if len(names) == 3:
        turns = (np.roll(corners, turn, axis=0) for turn in range(3))
        shares = (0.2, 0.4, 0.6, 0.8)
        grid = [
            (s * a + (1 - s) * b, s * a + (1 - s) * c, gap) for a, b, c in turns for s in shares
        ]
    else:
        grid = [(np.zeros(2), corner, gap) for corner in corners]
    lines, rim = np.concatenate(grid).T, np.vstack([corners, corners[0]]).T
    marks: list[Mark] = [
        Line(lines[0], lines[1], FAINT, width=0.6),
        Line(rim[0], rim[1], INK, width=1),
    ]
    for (x, y), name in zip(corners.tolist(), names, strict=True):
        marks += _corner_name(x, y, name, inline=len(names) <= _MOST_INLINE_NAMES)
    return marks


def _corner_name(x: float, y: float, name: str, inline: bool) -> list[Text]:
    """Write a name such as "f3 (SN Ia)" over or under its corner, or in two lines beside it."""
    side = 0 if abs(x) < 0.1 else 1 if x > 0 else -1
    if inline:
        return [Text(x, y + copysign(0.1, y), name, ("right", "center", "left")[1 - side])]
    channel, _, rest = name.removesuffix(")").partition(" (")
    middle = y + copysign(0.2, y) if abs(y) > 0.8 else y
    align = ("right", "center", "left")[1 + side]
    lines = zip((channel, rest), (0.085, -0.085), strict=True)
    return [Text(x + 0.03 * side, middle + rise, line, align) for line, rise in lines]
