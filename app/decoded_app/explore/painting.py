"""Aggregating stars into the maps, points, overlays and medians of a linked view."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from contourpy import contour_generator
from scipy.ndimage import gaussian_filter

from decoded_app.charts.bokeh_plot import Columns, image_columns, pack_rgba
from decoded_app.charts.colours import (
    MAX_POINTS,
    UPLOAD_COLOUR,
    Scale,
    background_greys,
    density_scale,
)
from decoded_app.dataset import Dataset, logarithm
from decoded_app.explore.scene import Scene, Viewport
from decoded_app.state.snapshot import ViewAxes, Window
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.compiled import kernel
from nmf_core.limits import MIN_GROUP_SIZE
from nmf_core.parallel import thread_map
from nmf_core.store import Model

_BATCH = 1024
_SPARE_CELLS = 16
"""For the stars that are left out. With one, each addition would wait for the last."""
_MOST_RINGS = 500
_CONTOUR_CELLS = 48
_ENCLOSED = (0.5, 0.9)
"""The shares of a subset's stars in view that its contours hold."""
_STARS_PER_CELL = 5
_SMALLEST_CELL, _LARGEST_CELL = 2.0, 5.0
_FADED_POINT = (205, 210, 217, 255)
_UNCOLOURED = (255, 255, 255, 255)


@dataclass(frozen=True)
class CellGrid:
    """The cells that a window is divided into."""

    window: Window
    columns: int
    rows: int

    def cells(self, x: Floats, y: Floats) -> tuple[Integers, Integers]:
        """Return the row and the column of each star, for stars that are in the window."""

        def index(values: Floats, limits: tuple[float, float], count: int) -> Integers:
            share = (values.astype(np.float64) - limits[0]) / (limits[1] - limits[0])
            return np.clip(share * count, 0, count - 1).astype(np.intp)

        return index(y, self.window.y, self.rows), index(x, self.window.x, self.columns)


@dataclass(frozen=True)
class Overlay:
    """A subset or an upload over a view, in the columns' own values. NaN separates contours."""

    name: str
    colour: str
    x: Floats
    y: Floats
    is_contour: bool


@dataclass(frozen=True)
class Background:
    """All the stars that pass the cut in a view, whatever the selection and the colouring."""

    key: tuple[Viewport, Dataset, Model, float]
    grid: CellGrid
    counts: Integers

    @cached_property
    def pixels(self) -> Integers:
        """The grey map that is drawn under a selection."""
        return background_greys(self.counts)


@dataclass(frozen=True)
class Picture:
    """One painted view: a map of cells or, where there are few stars, points."""

    scene: Scene
    viewport: Viewport
    background: Background
    scale: Scale
    image: Columns
    points: Columns
    in_view: int
    notice: str
    overlays: list[Overlay]


@dataclass(frozen=True)
class Medians:
    """The markers of the groups' medians in each view."""

    k: int
    count: int
    """The groups that there are: k, unless there are fewer stars."""
    markers: list[Columns]


class Painter:
    """Paints any view of one scene. Safe to call from several threads."""

    def __init__(self, scene: Scene) -> None:
        dataset = scene.dataset
        self._dataset, self._scene = dataset, scene
        self._whole, self._chosen = scene.mask(None), scene.mask(scene.selection)
        values = scene.colouring.values(scene.column)
        self._values = values[0][None] if len(values) == 1 else np.stack(values) if values else None
        self._scale = scene.colouring.scale(dataset)

    def paint(self, viewport: Viewport, background: Background | None) -> Picture:
        """Paint one view. `background` is its last one, which is reused if it still holds."""
        scene, (x, y) = self._scene, self._scene.coordinates(viewport.plane)
        key = (viewport, scene.dataset, scene.model, scene.chi2_max)
        background = background if background and background.key == key else None
        grid = background.grid if background else self._grid(viewport)
        counts, means = aggregate(grid, x, y, self._chosen, self._values)
        if background is None:
            whole = aggregate(grid, x, y, self._whole)[0] if scene.selection else counts
            background = Background(key, grid, whole)
        scale = self._scale or density_scale(scene.colouring.title, int(background.counts.max()))

        in_view = int(counts.sum())
        pixels: Integers = np.zeros((*counts.shape, 4), np.uint8)
        points = []
        if scene.selection and background.counts.sum() > MAX_POINTS:
            pixels = background.pixels.copy()
        elif scene.selection:
            points.append(self._points(self._whole, viewport, None, counts, grid))
        if in_view > MAX_POINTS:
            filled = counts > 0
            shaded = means if len(means) else counts[None].astype(np.float32)
            pixels[filled] = scale.rgba(shaded[:, filled])
        else:
            points.append(self._points(self._chosen, viewport, scale, counts, grid))
            counts = np.zeros_like(counts)  # hovering tells of stars then, not of cells
        limits = data_limits(viewport)
        image = image_columns(pixels, limits.x, limits.y, stars=counts, **_value_columns(means))
        merged = (
            {name: np.concatenate([p[name] for p in points]) for name in points[0]}
            if points
            else {}
        )
        notice = "" if in_view else self._why_empty(viewport.plane)
        over = _overlays(scene, viewport)
        return Picture(scene, viewport, background, scale, image, merged, in_view, notice, over)

    def _grid(self, viewport: Viewport) -> CellGrid:
        """Choose cells that grow as the stars in view thin out, so that the map is smooth."""
        step = max(1, len(self._dataset.store) // 20_000)
        x, y = (values[::step] for values in self._scene.coordinates(viewport.plane))
        stars = max(1, step * int(np.count_nonzero(_in_window(viewport.window, x, y))))
        cell = np.sqrt(_STARS_PER_CELL * viewport.width * viewport.height / stars)
        cell = float(np.clip(cell, _SMALLEST_CELL, _LARGEST_CELL))
        columns, rows = (max(2, round(side / cell)) for side in (viewport.width, viewport.height))
        return CellGrid(viewport.window, columns, rows)

    def _points(
        self, stars: Mask, viewport: Viewport, scale: Scale | None, counts: Integers, grid: CellGrid
    ) -> Columns:
        """Return the columns that draw these stars as points, faded if there is no scale."""
        scene, plane = self._scene, viewport.plane
        x, y = scene.coordinates(plane)
        seen = np.flatnonzero(stars & _in_window(viewport.window, x, y))
        values = scene.colouring.values(lambda name: scene.column(name)[seen])
        if scale is None:
            colours: Integers = np.full((len(seen), 4), _FADED_POINT, np.uint8)
        elif values:
            colours = scale.rgba(np.array(values))
        else:
            colours = scale.rgba(counts[grid.cells(x[seen], y[seen])].astype(np.float32)[None])
        return {
            "x": scene.column(plane.x.name)[seen],
            "y": scene.column(plane.y.name)[seen],
            "colour": pack_rgba(colours),
            "faded": np.full(len(seen), scale is None, np.uint8),
            "row": seen.astype(np.int32),
            "star": self._dataset.star_ids(seen),
            **_value_columns(values),
        }

    def _why_empty(self, plane: ViewAxes) -> str:
        if not self._chosen.any():
            return self._dataset.why_none(self._scene.model, self._scene.selection)
        subject = "selected star" if self._scene.selection else "star"
        x, y = self._scene.coordinates(plane)
        if (self._chosen & np.isfinite(x) & np.isfinite(y)).any():
            return f"No {subject} is in this window."
        linear = ViewAxes(replace(plane.x, log=False), replace(plane.y, log=False))
        x, y = self._scene.coordinates(linear)
        if (self._chosen & np.isfinite(x) & np.isfinite(y)).any():
            return "A logarithmic axis needs positive values."
        return f"No {subject} has both of these values."


def group_medians(scene: Scene, k: int, planes: tuple[ViewAxes, ...]) -> Medians:
    """Find k groups, and the medians of their selected stars in each plane."""
    dataset = scene.dataset
    groups = dataset.groups(scene.model, k, scene.chi2_max)
    selected = scene.mask(scene.selection)
    values = scene.colouring.values(scene.column)
    scale = scene.colouring.scale(dataset)

    def markers(plane: ViewAxes) -> Columns:
        x, y = (scene.column(axis.name) for axis in (plane.x, plane.y))
        members = selected & np.isfinite(x) & np.isfinite(y)
        sizes = groups.sizes(members)
        drawn = np.flatnonzero(sizes >= MIN_GROUP_SIZE)
        medians = [groups.medians(column, members)[drawn] for column in values]
        colours = np.full((len(drawn), 4), _UNCOLOURED, np.uint8)
        return {
            "x": groups.medians(x, members)[drawn],
            "y": groups.medians(y, members)[drawn],
            "colour": pack_rgba(scale.rgba(np.array(medians)) if scale else colours),
            "group": drawn.astype(np.int32),
            "stars": sizes[drawn].astype(np.int32),
            **_value_columns(medians),
        }

    return Medians(k, groups.count, thread_map(markers, planes))


def data_limits(viewport: Viewport) -> Window:
    """Return the window in the columns' own values, undoing any log10."""

    def limits(drawn: tuple[float, float], log: bool) -> tuple[float, float]:
        return (10 ** drawn[0], 10 ** drawn[1]) if log else drawn

    plane, window = viewport.plane, viewport.window
    return Window(limits(window.x, plane.x.log), limits(window.y, plane.y.log))


def aggregate(
    grid: CellGrid, x: Floats, y: Floats, among: Mask, values: Floats | None = None
) -> tuple[Integers, Floats]:
    """Count stars per cell, (rows, columns), and average `values`, (values, rows, columns).

    `x`, `y` and `values`, (values, stars), are float32. A mean is NaN where no star has a value.
    """
    values = np.empty((0, len(x)), np.float32) if values is None else values
    shape, size = (grid.rows, grid.columns), grid.rows * grid.columns
    counts = np.zeros(size + _SPARE_CELLS, np.int32)
    totals = np.zeros((len(values), len(counts), 2))
    limits = np.array([*grid.window.x, *grid.window.y], np.float64)
    x, y, among, values = map(_read_only, (x, y, among, values))
    _accumulate(x, y, among, values, limits, shape, counts, totals)
    with np.errstate(invalid="ignore"):
        means = (totals[:, :size, 0] / totals[:, :size, 1]).astype(np.float32)
    return counts[:size].reshape(shape), means.reshape(-1, *shape)


@kernel
def _accumulate(
    x: Floats,
    y: Floats,
    among: Mask,
    values: Floats,
    limits: Floats,
    shape: tuple[int, int],
    counts: Integers,
    totals: Floats,
) -> None:
    """Add each star to its cell, without branches, which a scattered selection would mispredict."""
    (rows, columns), (left, right, bottom, top) = shape, limits
    across, up = columns / (right - left), rows / (top - bottom)
    cells = np.empty(_BATCH, np.uint32)
    for first in range(0, len(x), _BATCH):
        xs, ys, chosen = x[first:][:_BATCH], y[first:][:_BATCH], among[first:][:_BATCH]
        for i in range(len(xs)):
            used = (
                chosen[i] & (xs[i] >= left) & (xs[i] <= right) & (ys[i] >= bottom) & (ys[i] <= top)
            )
            row = np.int32(min((ys[i] - bottom) * up if used else 0.0, rows - 1.0))
            column = np.int32(min((xs[i] - left) * across if used else 0.0, columns - 1.0))
            cells[i] = row * columns + column if used else rows * columns + (i & (_SPARE_CELLS - 1))
        for i in range(len(xs)):
            counts[cells[i]] += 1
        for index in range(len(values)):
            own, total = values[index, first:][:_BATCH], totals[index]
            for i in range(len(own)):
                known = abs(own[i]) < np.inf
                total[cells[i], 0] += own[i] if known else 0.0
                total[cells[i], 1] += known


def _in_window(window: Window, x: Floats, y: Floats) -> Mask:
    (left, right), (bottom, top) = np.array([window.x, window.y])
    return np.asarray((x >= left) & (x <= right) & (y >= bottom) & (y <= top))


def _read_only(array: Any) -> Any:
    """Return a contiguous read-only view, so that the kernel is compiled only once."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def _overlays(scene: Scene, viewport: Viewport) -> list[Overlay]:
    plane, found = viewport.plane, []
    for name, colour, selection in scene.overlays:
        x, y = scene.coordinates(plane)
        found.append(_overlay(name, colour, x, y, scene.mask(selection), viewport))
    if upload := scene.upload:
        x, y = (upload.column(scene.dataset.store, scene.model, a.name) for a in (plane.x, plane.y))
        x, y = (
            (logarithm(values) if axis.log else values).astype(np.float32)
            for values, axis in ((x, plane.x), (y, plane.y))
        )
        found.append(
            _overlay(upload.name, UPLOAD_COLOUR, x, y, np.ones(len(x), np.bool_), viewport)
        )
    return found


def _overlay(
    name: str, colour: str, x: Floats, y: Floats, among: Mask, viewport: Viewport
) -> Overlay:
    seen = among & _in_window(viewport.window, x, y)
    many = np.count_nonzero(seen) > _MOST_RINGS
    x, y = _contours(viewport, x, y, seen) if many else (x[seen], y[seen])
    x, y = (
        10.0**v if axis.log else v for v, axis in ((x, viewport.plane.x), (y, viewport.plane.y))
    )
    return Overlay(name, colour, x, y, bool(many))


def _contours(viewport: Viewport, x: Floats, y: Floats, among: Mask) -> tuple[Floats, Floats]:
    window = viewport.window
    counts, _ = aggregate(CellGrid(window, _CONTOUR_CELLS, _CONTOUR_CELLS), x, y, among)
    density = gaussian_filter(counts.astype(float), 0.8)
    order = np.argsort(-density, axis=None)
    places = np.searchsorted(np.cumsum(counts.ravel()[order]), np.multiply(_ENCLOSED, counts.sum()))
    across, up = (np.linspace(*ends, 2 * _CONTOUR_CELLS + 1)[1::2] for ends in (window.x, window.y))
    generator = contour_generator(across, up, density, line_type="Separate")
    levels = 0.999 * density.ravel()[order[places]]
    lines = [np.asarray(line) for level in levels for line in generator.lines(level)]
    vertices = np.concatenate(
        [np.vstack([line, [np.nan] * 2]) for line in lines] or [np.empty((0, 2))]
    )
    return vertices[:, 0], vertices[:, 1]


def _value_columns(values: Any) -> Columns:
    return {f"v{index}": array for index, array in enumerate(values)}
