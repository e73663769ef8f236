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
from decoded_app.state import view_state as modes
from decoded_app.state.planes import ViewAxes, ViewAxis, Window
from decoded_app.state.snapshot import Part
from decoded_app.state.uploads import Upload
from decoded_app.state.view_state import BOX, ViewState
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.columns import describe
from nmf_core.selection import AllOf, Polygon, Range, Selection
from nmf_core.store import Model

_MIDPOINT = "#3d4047"
_BLEND_CONTRAST = 3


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
    def of(cls, state: modes.ViewState) -> "Colouring":
        mode, channel = state.colour_mode, state.colour_channel
        every_channel = tuple(state.store.channels(state.model))
        columns, title = {
            modes.ONE_CHANNEL: ((channel,), f"mean {state.snapshot.label(channel)}"),
            modes.DIFFERENCE: (
                (channel, state.colour_minus),
                f"mean {channel} − {state.colour_minus}",
            ),
            modes.DOMINANT: (every_channel, "largest mean fraction"),
            modes.BLEND: (every_channel, "fractions over their means"),
            modes.DENSITY: ((), "stars per cell"),
            modes.COLUMN: (
                (state.colour_column,),
                f"mean {state.snapshot.label(state.colour_column)}",
            ),
        }[mode]
        labels = (
            [" − ".join(columns)]
            if mode == modes.DIFFERENCE
            else map(state.snapshot.symbol, columns)
        )
        return cls(mode, state.model, columns, title, tuple(labels))

    def values(self, column: Callable[[str], Floats]) -> list[Floats]:
        arrays = [column(name) for name in self.columns]
        return [arrays[0] - arrays[1]] if self.mode == modes.DIFFERENCE else arrays

    def scale(self, dataset: Dataset) -> Scale | None:
        """Set by all stars, so that a colour keeps its meaning under any cut or selection.

        None for density, whose scale depends on the view.
        """
        if self.mode == modes.DENSITY:
            return None
        colours = channel_colours(dataset.store.names(self.model))
        if self.mode in (modes.DOMINANT, modes.BLEND):
            return self._by_channel(colours, dataset.mean_fractions(self.model, np.inf, None))
        if self.mode == modes.DIFFERENCE:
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

        ticks = tuple((place + 0.5, name) for place, name in enumerate(self.columns))
        bar = ColourBar(self.title, tuple(colours), 0, len(colours), ticks)
        return Scale(bar, dominant if self.mode == modes.DOMINANT else blend)


@dataclass(frozen=True)
class Viewport:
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
    def of(cls, state: ViewState) -> "Scene":
        coloured = zip(state.subsets, cycle(SUBSET_COLOURS))
        overlays = tuple((s.name, colour, s.selection) for s, colour in coloured if s.overlaid)
        model = state.dataset, state.model, state.snapshot.chi2_max
        return cls(*model, state.snapshot.selection, Colouring.of(state), overlays, state.upload)

    def column(self, name: str, log: bool = False) -> Floats:
        return self.dataset.values(name, self.model, log)

    def coordinates(self, plane: ViewAxes) -> tuple[Floats, Floats]:
        """As drawn, for all stars of the store."""
        return self.column(plane.x.name, plane.x.log), self.column(plane.y.name, plane.y.log)

    def mask(self, selection: Selection | None) -> Mask:
        """Those of its stars that pass the cut."""
        return self.dataset.mask(self.model, self.chi2_max, selection)


@dataclass(frozen=True)
class ViewRequest:
    """A viewport before its limits are known: finding them may mean working out a column."""

    plane: ViewAxes
    zoom: Window | None
    size: tuple[int, int]

    @classmethod
    def of(cls, state: ViewState, place: int, size: tuple[int, int]) -> "ViewRequest":
        return cls(state.planes[place], state.zooms.get(place), size)

    def viewport(self, scene: Scene) -> Viewport:
        window = self.zoom or home_window(scene.dataset, self.plane, scene.model, self.size)
        return Viewport(self.plane, window, *self.size)


_MOST_VERTICES = 300
_LINE_WIDTH = 1e-4
"""Of a lasso, as a share of its extent: far below a pixel."""


def brush(
    state: ViewState, plane: ViewAxes, kind: str, corners: Sequence[Sequence[float]]
) -> Part | None:
    """Turn the corners of a box or a lasso into a part of the selection; None if it is a line."""
    x, y = state.snapshot.references(plane)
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
    label = ", ".join(state.snapshot.symbol(column.name) for column in (x, y))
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


def home_window(dataset: Dataset, plane: ViewAxes, model: Model, size: tuple[int, int]) -> Window:
    """The limits before any zoom, in a frame of this many pixels."""
    limits = [_limits(dataset, axis, model) for axis in (plane.x, plane.y)]
    return Window(*(equal_spans(limits, size) if plane.is_face_on else limits))


def _limits(dataset: Dataset, axis: ViewAxis, model: Model) -> tuple[float, float]:
    """Nearly all the stars, without letting a few wild values squash the rest."""
    values = dataset.sample(axis.name, model, axis.log)
    if not len(values):
        return 0.0, 1.0
    places = np.rint(np.array([0.0005, 0.05, 0.95, 0.9995]) * (len(values) - 1)).astype(int)
    least, low, high, most = values[places].tolist()
    if high > low:
        least, most = max(least, low - 2 * (high - low)), min(most, high + 2 * (high - low))
    margin = 0.05 * (most - least) or 0.5
    return least - margin, most + margin
