"""What the linked views show, how their stars are coloured, and what a drag selects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, groupby
from math import floor, log10

import numpy as np
import shapely
from bokeh.palettes import Viridis256, interp_palette

from decoded_app.charts.colours import (
    SUBSET_COLOURS,
    ColourBar,
    Scale,
    central_range,
    channel_colours,
    palette_scale,
    rgb_table,
)
from decoded_app.charts.layers import equal_spans
from decoded_app.dataset import Dataset
from decoded_app.state.snapshot import Part, Snapshot, ViewAxes, ViewAxis, Window
from decoded_app.state.uploads import Upload
from decoded_app.state.view_state import (
    BLEND,
    BOX,
    COLUMN,
    DENSITY,
    DIFFERENCE,
    DOMINANT,
    ONE_CHANNEL,
)
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.columns import describe
from nmf_core.selection import AllOf, Polygon, Range, Selection
from nmf_core.store import Model

_MIDPOINT = "#3d4047"
_BLEND_CONTRAST = 3
_MOST_VERTICES = 300
_LINE_WIDTH = 1e-4
"""Of a lasso, as a share of its extent: far below a pixel."""


@dataclass(frozen=True)
class Colouring:
    """A choice of colouring, with only the settings that it depends on."""

    mode: str
    model: Model
    columns: tuple[str, ...]
    title: str
    labels: tuple[str, ...]
    """What each of `values` is."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Colouring":
        """Return the colouring that a visitor has chosen."""
        mode, channel = snapshot.colour_mode, snapshot.colour_channel
        every_channel = tuple(snapshot.store.channels(snapshot.model))
        columns, title = {
            ONE_CHANNEL: ((channel,), f"mean {snapshot.label(channel)}"),
            DIFFERENCE: (
                (channel, snapshot.colour_minus),
                f"mean {channel} − {snapshot.colour_minus}",
            ),
            DOMINANT: (every_channel, "largest mean fraction"),
            BLEND: (every_channel, "fractions over their means"),
            DENSITY: ((), "stars per cell"),
            COLUMN: (
                (snapshot.colour_column,),
                f"mean {snapshot.label(snapshot.colour_column)}",
            ),
        }[mode]
        labels = [" − ".join(columns)] if mode == DIFFERENCE else map(snapshot.symbol, columns)
        return cls(mode, snapshot.model, columns, title, tuple(labels))

    def values(self, column: Callable[[str], Floats]) -> list[Floats]:
        """Return the arrays that the colours show, given a function that reads a column."""
        arrays = [column(name) for name in self.columns]
        return [arrays[0] - arrays[1]] if self.mode == DIFFERENCE else arrays

    def scale(self, dataset: Dataset) -> Scale | None:
        """Return the colour scale; None for density, whose scale depends on the view.

        It is set by all stars, so that a colour keeps its meaning under any cut or selection.
        """
        if self.mode == DENSITY:
            return None
        colours = channel_colours(dataset.store.names(self.model))
        if self.mode in (DOMINANT, BLEND):
            return self._by_channel(colours, dataset.mean_fractions(self.model, np.inf, None))
        if self.mode == DIFFERENCE:
            step = max(1, len(dataset.store) // 20_000)
            (difference,) = self.values(lambda name: dataset.values(name, self.model)[::step])
            reach = central_range(np.sort(np.abs(difference[np.isfinite(difference)])))[1]
            plus, minus = (colours[int(name[1:]) - 1] for name in self.columns)
            return palette_scale(
                self.title, interp_palette([minus, _MIDPOINT, plus], 255), -reach, reach
            )
        column = describe(self.columns[0])
        low, high = central_range(dataset.sample(column.name, self.model, column.log))
        return palette_scale(self.title, Viridis256, low, high, column.log)

    def _by_channel(self, colours: Sequence[str], means: Floats) -> Scale:
        table = rgb_table(colours)

        def dominant(fractions: Floats) -> Integers:
            return table[fractions.argmax(axis=0)]

        def blend(fractions: Floats) -> Integers:
            # Mixed as they are, the fractions of nearly all stars give the same brown.
            weights = (fractions / np.maximum(means, 0.01)[:, None]) ** _BLEND_CONTRAST
            return np.einsum("mn,mc->nc", weights / weights.sum(axis=0), table).astype(np.uint8)

        ticks = tuple((index + 0.5, name) for index, name in enumerate(self.columns))
        bar = ColourBar(self.title, tuple(colours), 0, len(colours), ticks)
        return Scale(bar, dominant if self.mode == DOMINANT else blend)


@dataclass(frozen=True)
class Viewport:
    """A view's axes, its limits and its size in pixels."""

    plane: ViewAxes
    window: Window
    width: int
    height: int


@dataclass(frozen=True)
class Scene:
    """What all six views have in common."""

    dataset: Dataset
    model: Model
    chi2_max: float
    selection: Selection | None
    colouring: Colouring
    overlays: tuple[tuple[str, str, Selection], ...]
    """Each one's name, colour and stars."""
    upload: Upload | None

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Scene":
        """Return the scene of a visitor's choices."""
        coloured = zip(snapshot.subsets, cycle(SUBSET_COLOURS))
        overlays = tuple((s.name, colour, s.selection) for s, colour in coloured if s.overlaid)
        model = snapshot.dataset, snapshot.model, snapshot.chi2_max
        return cls(*model, snapshot.selection, Colouring.of(snapshot), overlays, snapshot.upload)

    def column(self, name: str, log: bool = False) -> Floats:
        """Return a column, or its log10, for all stars of the store."""
        return self.dataset.values(name, self.model, log)

    def coordinates(self, plane: ViewAxes) -> tuple[Floats, Floats]:
        """Return every star's x and y as drawn: the log10 on a logarithmic axis."""
        return self.column(plane.x.name, plane.x.log), self.column(plane.y.name, plane.y.log)

    def mask(self, selection: Selection | None) -> Mask:
        """Return which stars are in a selection and pass the cut."""
        return self.dataset.mask(self.model, self.chi2_max, selection)


@dataclass(frozen=True)
class ViewRequest:
    """A viewport before its limits are known: finding them may mean working out a column."""

    plane: ViewAxes
    zoom: Window | None
    size: tuple[int, int]

    @classmethod
    def of(cls, snapshot: Snapshot, index: int, size: tuple[int, int]) -> "ViewRequest":
        """Return the request for one of a visitor's views, at a size in pixels."""
        return cls(snapshot.planes[index], snapshot.zooms.get(index), size)

    def viewport(self, scene: Scene) -> Viewport:
        """Return the viewport, with the default limits unless the view is zoomed."""
        window = self.zoom or _default_window(scene.dataset, self.plane, scene.model, self.size)
        return Viewport(self.plane, window, *self.size)


def brush(
    snapshot: Snapshot, plane: ViewAxes, kind: str, corners: Sequence[Sequence[float]]
) -> Part | None:
    """Turn the corners of a box or a lasso into a part of the selection; None if it is a line."""
    x, y = snapshot.references(plane)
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
    label = ", ".join(snapshot.symbol(column.name) for column in (x, y))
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
    """Round to well under a pixel, so that links stay short and expressions can be read."""
    low, high = min(values), max(values)
    step = (min(high / low - 1, 1) if log else high - low) or 1
    return [round(v, 3 - floor(log10(step * v if log else step))) for v in values]


def _default_window(
    dataset: Dataset, plane: ViewAxes, model: Model, size: tuple[int, int]
) -> Window:
    """Return the limits before any zoom, in a frame of this many pixels."""
    limits = [_default_limits(dataset, axis, model) for axis in (plane.x, plane.y)]
    return Window(*(equal_spans(limits, size) if plane.is_face_on else limits))


def _default_limits(dataset: Dataset, axis: ViewAxis, model: Model) -> tuple[float, float]:
    """Return limits that hold nearly all stars, so that a few outliers do not squash the rest."""
    values = dataset.sample(axis.name, model, axis.log)
    if not len(values):
        return 0.0, 1.0
    places = np.rint(np.array([0.0005, 0.05, 0.95, 0.9995]) * (len(values) - 1)).astype(int)
    least, low, high, most = values[places].tolist()
    if high > low:
        least, most = max(least, low - 2 * (high - low)), min(most, high + 2 * (high - low))
    margin = 0.05 * (most - least) or 0.5
    return least - margin, most + margin
