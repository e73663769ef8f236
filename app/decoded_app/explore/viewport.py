"""Where a linked view draws its columns: its limits, its panels, its axes and its cells."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, floor, inf, log10, sqrt

import numpy as np
from matplotlib.ticker import MaxNLocator

from decoded_app.charts.chart import AxisSpec, Line, Mark, Text
from decoded_app.charts.colours import MUTED
from decoded_app.charts.layers import equal_spans
from decoded_app.dataset import Dataset
from decoded_app.explore import projections
from decoded_app.explore.aggregation import CellGrid, aligned_cells, count_cells, in_window
from decoded_app.explore.scene import Scene, cached_by_dataset
from decoded_app.state.snapshot import Snapshot
from decoded_app.state.view_spec import (
    CORNER,
    FRAMES,
    HISTOGRAM,
    MEDIANS,
    MIXTURE,
    POINTS,
    SKY,
    SKY_COLUMNS,
    ViewAxis,
    ViewSpec,
    Window,
    plausible_limits,
)
from nmf_core.arrays import Floats
from nmf_core.store import Model

Limits = tuple[float, float]

_STARS_PER_CELL = 5
_SMALLEST_CELL, _LARGEST_CELL = 2.0, 5.0
"""In pixels."""
_MOST_CELLS = 60_000
"""Unless the visitor sets their size. It bounds the bytes of a view that fills the screen."""
_FEWEST_CELLS = 20
_CORNER_BINS = 30
_ROOM_FOR_UNITS = 110
"""The pixels that a corner plot's panel needs to name a column with its unit."""
_LEAST_LOG_COUNT = -0.3
_LONGEST_LABEL = 200


@dataclass(frozen=True)
class Subplot:
    """A view's one panel, or one of a corner plot's. It is a histogram if it has no `y`."""

    x: ViewAxis
    y: ViewAxis | None
    window: Window
    """In the columns' values as drawn. A histogram's y is its counts."""
    place: Window
    """Where the window lies in the view's coordinates."""
    grid: CellGrid
    axes: tuple[AxisSpec, AxisSpec]

    @property
    def columns(self) -> tuple[ViewAxis, ViewAxis]:
        """The columns that put a star in a cell. A histogram is one row, of x against x."""
        return self.x, self.y or self.x

    @property
    def bounds(self) -> Window:
        """The limits that those columns have for a star in view."""
        return self.window if self.y else Window(self.window.x, self.window.x)

    def to_view(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Turn the columns' values as drawn into the view's coordinates."""
        return _moved(x, y, self.window, self.place)

    def from_view(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Turn the view's coordinates into the columns' values as drawn."""
        return _moved(x, y, self.place, self.window)


@dataclass(frozen=True)
class Viewport:
    """A view with its limits, at a size in pixels."""

    request: "ViewRequest"
    window: Window
    subplots: tuple[Subplot, ...]

    @property
    def spec(self) -> ViewSpec:
        """What the view shows."""
        return self.request.spec

    @property
    def title(self) -> str:
        """What the view shows, in words."""
        return self.request.title

    @property
    def width(self) -> int:
        """The frame's width in pixels."""
        return self.request.size[0]

    @property
    def height(self) -> int:
        """The frame's height in pixels."""
        return self.request.size[1]

    @property
    def pixel(self) -> Floats:
        """The width and the height of a pixel, in the view's coordinates."""
        return np.asarray(np.ptp([self.window.x, self.window.y], axis=1) / self.request.size)

    @property
    def axes(self) -> tuple[AxisSpec, AxisSpec]:
        """The label and the scale of each axis."""
        return (AxisSpec(""), AxisSpec("")) if self.spec.kind == CORNER else self.subplots[0].axes

    @cached_property
    def ticks(self) -> tuple[dict[float, str], dict[float, str]] | None:
        """A corner plot's ticks on each axis, by their places; None for any other view."""
        if self.spec.kind != CORNER:
            return None
        x: dict[float, str] = {}
        y: dict[float, str] = {}
        most = max(1, self.width // len(self.spec.axes) // 45)
        for subplot in self.subplots:
            x |= _ticks(subplot.window.x, subplot.place.x, subplot.x.log, most)
            if subplot.y:
                y |= _ticks(subplot.window.y, subplot.place.y, subplot.y.log, most + 1)
        return x, y

    @cached_property
    def guides(self) -> list[Mark]:
        """The lines and texts that belong to the view's coordinates, such as a graticule."""
        if self.spec.kind == SKY:
            return projections.graticule(self.spec.frame, self.window)
        if self.request.corners:
            return projections.mixture_guides(self.request.corners)
        marks: list[Mark] = []
        for subplot in self.subplots if self.spec.kind == CORNER else ():
            (left, right), (bottom, top) = subplot.place.x, subplot.place.y
            sides = [left, right, right, left, left], [bottom, bottom, top, top, bottom]
            marks.append(Line(*sides, MUTED, width=1))
            if not subplot.y:
                roomy = self.width >= _ROOM_FOR_UNITS * len(self.spec.axes)
                label = subplot.axes[0].label if roomy else subplot.axes[0].label.split(" (")[0]
                marks.append(Text(left + 0.5, top - 0.11, label, "center"))
        return marks

    def subplot_at(self, x: float, y: float) -> int | None:
        """Return the index of the panel at a place; None in a corner plot's empty half."""
        if len(self.subplots) == 1:
            return 0
        inside = (in_window(each.place, np.array(x), np.array(y)) for each in self.subplots)
        return next((index for index, holds in enumerate(inside) if holds), None)


@dataclass(frozen=True)
class ViewRequest:
    """A viewport before its limits are known: finding them may mean working out a column."""

    spec: ViewSpec
    zoom: Window | None
    size: tuple[int, int]
    columns: tuple[ViewAxis, ...]
    """Those that are drawn. The sky and the mixtures have derived columns."""
    labels: tuple[str, ...]
    title: str
    corners: tuple[str, ...] = ()
    """The names of the mixtures' corners."""

    @classmethod
    def of(cls, snapshot: Snapshot, index: int, size: tuple[int, int]) -> "ViewRequest":
        """Return the request for one of a visitor's views, at a size in pixels."""
        spec, channels = snapshot.planes[index], list(snapshot.channel_names)
        zoom = snapshot.zooms.get(index) if spec.can_zoom else None
        size = max(size[0], 20), max(size[1], 20)
        if spec.kind == SKY:
            columns = tuple(
                ViewAxis(f, bin=spec.x.bin) for f in projections.sky_formulas(spec.frame)
            )
            labels = tuple(map(snapshot.label, SKY_COLUMNS[spec.frame]))
            return cls(spec, zoom, size, columns, labels, f"{FRAMES[spec.frame]} sky")
        if spec.kind == MIXTURE and len(channels) > 2:
            cell = spec.x.bin and spec.x.bin * projections.mixture_side(len(channels))
            formulas = projections.mixture_formulas(channels, snapshot.model)
            columns = tuple(ViewAxis(formula, bin=cell) for formula in formulas)
            names = tuple(map(snapshot.label, channels))
            return cls(spec, zoom, size, columns, ("", ""), "Mixtures of the channels", names)
        # The mixtures of two channels lie on a line.
        line = ViewAxis(channels[-1], bin=spec.x.bin)
        only = {MIXTURE: (line,), HISTOGRAM: (spec.x,), CORNER: spec.axes}
        columns = only.get(spec.kind, (spec.x, spec.y))
        labels = tuple(snapshot.label(axis.name)[:_LONGEST_LABEL] for axis in columns)
        symbols = [snapshot.symbol(axis.name)[:_LONGEST_LABEL] for axis in columns]
        title = f"{symbols[-1]} against {symbols[0]}"
        if spec.kind == CORNER or len(columns) == 1:
            title = (
                f"{'Corner plot' if spec.kind == CORNER else 'Histogram'} of {', '.join(symbols)}"
            )
        return cls(
            spec, zoom, size, columns, labels, f"Median {title}" if spec.kind == MEDIANS else title
        )

    @property
    def is_square(self) -> bool:
        """Whether a unit is as long in x as in y."""
        return self.spec.is_square and len(self.columns) == 2

    def viewport(self, scene: Scene) -> Viewport:
        """Return the viewport, with the default limits unless the view is zoomed."""
        if self.spec.kind == CORNER:
            return self._corner(scene)
        if len(self.columns) == 1:
            subplot = self._histogram(scene)
        else:
            (x, y), window = self.columns, self.zoom or self._default_window(scene)
            hidden = self.spec.kind in (SKY, MIXTURE)
            if hidden and self.zoom:  # no ticks would show that another frame stretches it
                window = Window(*equal_spans([window.x, window.y], self.size))
            across, up = (
                AxisSpec(label, axis.log, hidden=hidden)
                for label, axis in zip(self.labels, self.columns, strict=True)
            )
            subplot = Subplot(x, y, window, window, self._grid(scene, window), (across, up))
        return Viewport(self, subplot.window, (subplot,))

    def _default_window(self, scene: Scene) -> Window:
        if self.spec.kind == SKY:
            window = projections.SKY_WINDOW
        elif self.corners:
            window = projections.mixture_window(len(self.corners))
        else:
            window = Window(*(_default_limits(scene, axis) for axis in self.columns))
        return Window(*equal_spans([window.x, window.y], self.size)) if self.is_square else window

    def _grid(self, scene: Scene, window: Window) -> CellGrid:
        """Choose cells that grow as the stars in view thin out, unless their size is set."""
        area, cell = self.size[0] * self.size[1], _SMALLEST_CELL
        if self.spec.kind != POINTS:
            step = max(1, len(scene.dataset) // 20_000)
            x, y = (scene.column(axis.name, axis.log)[::step] for axis in self.columns)
            stars = max(1, step * int(np.count_nonzero(in_window(window, x, y))))
            cell = min(sqrt(_STARS_PER_CELL * area / stars), _LARGEST_CELL)
            cell = max(cell, _SMALLEST_CELL, sqrt(area / _MOST_CELLS))
        (across, columns), (up, rows) = (
            bins_over(limits, axis.bin, side)
            if axis.bin and self.spec.kind != MEDIANS
            else (limits, max(2, round(min(side / cell, self._most_cells(scene, axis, limits)))))
            for axis, limits, side in zip(
                self.columns, (window.x, window.y), self.size, strict=True
            )
        )
        return CellGrid(Window(across, up), columns, rows, Window(across, up) != window)

    def _most_cells(self, scene: Scene, axis: ViewAxis, limits: Limits) -> float:
        """Return how many cells fit between limits without empty stripes between rounded values."""
        step = 0 if self.spec.kind == POINTS else _rounding_step(_sample(scene, axis, limits))
        return max(_FEWEST_CELLS, floor((limits[1] - limits[0]) / step)) if step else inf

    def _histogram(self, scene: Scene) -> Subplot:
        (x,), log = self.columns, self.spec.kind == HISTOGRAM and self.spec.y.log
        limits = self.zoom.x if self.zoom else _default_limits(scene, x)
        size = x.bin or round_bin(scene, x, limits, most=self.size[0] // 4)
        ends, count = bins_over(limits, size, self.size[0])
        grid = CellGrid(Window(ends, ends), count, 1, True)
        peak = _peak(scene.dataset, scene.model, scene.chi2_max, x, grid)
        heights = (_LEAST_LOG_COUNT, 1.08 * log10(2 * peak)) if log else (0, 1.1 * peak)
        window = self.zoom or Window(limits, heights)
        counts = AxisSpec(f"Stars per bin of {grid.cell[0]:.3g}{' dex' * x.log}", log)
        return Subplot(x, None, window, window, grid, (AxisSpec(self.labels[0], x.log), counts))

    def _corner(self, scene: Scene) -> Viewport:
        count, subplots = len(self.columns), []
        limits = [_default_limits(scene, axis) for axis in self.columns]
        axes = [AxisSpec(t, axis.log) for t, axis in zip(self.labels, self.columns, strict=True)]
        cells = [max(2, round(side / count / 2.5)) for side in self.size]
        cells = [
            min(side, round(sqrt(len(scene.dataset) / _STARS_PER_CELL)) + 8, 70) for side in cells
        ]

        def bins(index: int, side: int, usual: int) -> tuple[Limits, int]:
            size, most = self.columns[index].bin, max(2, self.size[side] // count)
            return bins_over(limits[index], size, most) if size else (limits[index], usual)

        for row, y in enumerate(self.columns):
            for column, x in enumerate(self.columns[: row + 1]):
                place = Window((column, column + 1), (count - row - 1, count - row))
                window = Window(limits[column], limits[row])
                pair = axes[column], axes[row]
                (across, columns), (up, rows) = bins(column, 0, cells[0]), bins(row, 1, cells[1])
                grid = CellGrid(Window(across, up), columns, rows, bool(x.bin or y.bin))
                subplot = Subplot(x, y, window, place, grid, pair)
                if row == column:
                    across, columns = bins(column, 0, _CORNER_BINS)
                    grid = CellGrid(Window(across, across), columns, 1, bool(x.bin))
                    peak = _peak(scene.dataset, scene.model, scene.chi2_max, x, grid)
                    window, pair = Window(window.x, (0, 1.3 * peak)), (pair[0], AxisSpec("Stars"))
                    subplot = replace(subplot, y=None, window=window, grid=grid, axes=pair)
                subplots.append(subplot)
        return Viewport(self, Window((0, count), (0, count)), tuple(subplots))


def bins_over(limits: Limits, size: float, most: int) -> tuple[Limits, int]:
    """Return the ends and the number of bins of a size, or of a multiple if they are too many."""
    span = limits[1] - limits[0]
    size = min(max(size, span / most * 1e-9), span * 1e3)
    return aligned_cells(limits, size * ceil(span / size / most))


def round_bin(scene: Scene, axis: ViewAxis, limits: Limits, most: int) -> float:
    """Return a round size for the bins of a column, which suits the stars between limits."""
    sample, span = _sample(scene, axis, limits), limits[1] - limits[0]
    size = 0.7 * span / max(6, min(sqrt(len(sample)), most))
    step = float(f"{_rounding_step(sample):.3g}")
    least = max(size, min(step, span / _FEWEST_CELLS))
    unit = 10.0 ** floor(log10(least))
    size = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least)
    if step and np.mean(abs((sample / step + 0.5) % 1 - 0.5) < 0.05) > 0.9:
        # Bins that held unequal numbers of evenly rounded values would show false peaks.
        return step * max(1, round(size / step))
    return size


def _sample(scene: Scene, axis: ViewAxis, limits: Limits) -> Floats:
    """Return a sorted sample of a column's values between limits."""
    sample = scene.dataset.sample(axis.name, scene.model, axis.log)
    return sample[slice(*np.searchsorted(sample, np.clip(limits, -1e38, 1e38).astype(np.float32)))]


def _rounding_step(ordered: Floats) -> float:
    """Return the widest usual gap between the values of a catalogue that rounds them, or else 0."""
    values, repeats = np.unique(ordered, return_counts=True)
    if len(values) < 3 or len(ordered) < 4 * len(values):
        return 0.0
    common = np.minimum(repeats[1:], repeats[:-1]) >= 4
    return float(np.quantile(np.diff(values)[common], 0.99)) if common.any() else 0.0


@cached_by_dataset
def _peak(dataset: Dataset, model: Model, chi2_max: float, x: ViewAxis, grid: CellGrid) -> int:
    values = dataset.values(x.name, model, x.log)
    return max(1, int(count_cells(grid, values, values, dataset.mask(model, chi2_max, None)).max()))


def _default_limits(scene: Scene, axis: ViewAxis) -> Limits:
    """Return an axis's own limits, or those of nearly all stars of the store and each upload."""
    if own := axis.drawn_limits:
        return own
    samples = [scene.dataset.sample(axis.name, scene.model, axis.log)]
    if axis.name == "chi2_red":
        samples = [samples[0][samples[0] < (log10(scene.chi2_max) if axis.log else scene.chi2_max)]]
    uploaded = (scene.overlay_column(s, axis) for s in scene.overlays if s.is_upload)
    samples += [np.sort(values[np.isfinite(values)]) for values in uploaded]
    ranges = [plausible_limits(axis, _without_outliers(each)) for each in samples if len(each)]
    if not ranges:
        return 0.0, 1.0
    least, most = float(np.min(ranges)), float(np.max(ranges))
    margin = 0.05 * (most - least) or max(0.5, 0.01 * abs(most))
    return least - margin, most + margin


def _without_outliers(ordered: Floats) -> Limits:
    """Return the range of sorted values, less the few that would squash the rest."""
    places = np.rint(np.array([0.0005, 0.05, 0.95, 0.9995]) * (len(ordered) - 1)).astype(int)
    least, low, high, most = ordered[places].tolist()
    if high > low:
        least, most = max(least, low - 2 * (high - low)), min(most, high + 2 * (high - low))
    return least, most


def _moved(x: Floats, y: Floats, old: Window, new: Window) -> tuple[Floats, Floats]:
    def move(values: Floats, old: Limits, new: Limits) -> Floats:
        return new[0] + (np.asarray(values) - old[0]) * ((new[1] - new[0]) / (old[1] - old[0]))

    return (x, y) if old == new else (move(x, old.x, new.x), move(y, old.y, new.y))


def _ticks(limits: Limits, place: Limits, log: bool, most: int) -> dict[float, str]:
    """Return round values inside a panel, by their places, clear of its neighbours' ticks."""
    values = np.asarray(
        MaxNLocator(most + 2, steps=[1, 2, 5, 10], integer=log).tick_values(*limits)
    )
    shares = (values - limits[0]) / (limits[1] - limits[0])
    kept = np.flatnonzero((shares > 0.12) & (shares < 0.88))
    kept = kept[:: ceil(len(kept) / most) or 1]
    shown = [float(f"{10**v:.2g}") if log else round(v, 10) + 0 for v in values[kept].tolist()]
    texts = (f"{v / 1000:g}k" if abs(v) >= 10_000 else f"{v:g}" for v in shown)
    places = (place[0] + shares[kept]).tolist()
    return {at: text.replace("-", "−") for at, text in zip(places, texts, strict=True)}
