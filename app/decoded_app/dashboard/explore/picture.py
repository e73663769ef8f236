"""From stars to what one view shows: a shaded map where they are many, points where few."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from decoded_app.colours import MOST_POINTS, Scale, density_scale, faded
from decoded_app.dashboard.canvas import Columns, image_columns, packed
from decoded_app.dashboard.explore.overlays import Overlay, overlays
from decoded_app.dashboard.explore.raster import Grid, aggregate, in_window
from decoded_app.dashboard.explore.scene import Scene, Viewport
from decoded_app.dataset import Dataset
from decoded_app.view.planes import Plane, Window
from nmf_core.arrays import Integers, Mask
from nmf_core.store import Model

_STARS_PER_CELL = 5
_SMALLEST_CELL, _LARGEST_CELL = 2.0, 5.0
_FADED_POINT = (205, 210, 217, 255)


@dataclass(frozen=True)
class Backdrop:
    """The whole sample in a view. A new selection or colouring leaves it as it is."""

    key: tuple[Viewport, Dataset, Model, float]
    grid: Grid
    counts: Integers

    @cached_property
    def pixels(self) -> Integers:
        return faded(self.counts)


@dataclass(frozen=True)
class Picture:
    scene: Scene
    viewport: Viewport
    backdrop: Backdrop
    scale: Scale
    image: Columns
    points: Columns
    in_view: int
    notice: str
    overlays: list[Overlay]


class Painter:
    """Paints any view of one scene. Safe to call from several threads."""

    def __init__(self, scene: Scene) -> None:
        dataset = scene.dataset
        self._dataset, self._scene = dataset, scene
        self._whole, self._chosen = scene.mask(None), scene.mask(scene.selection)
        values = scene.colouring.values(scene.column)
        self._values = values[0][None] if len(values) == 1 else np.stack(values) if values else None
        self._scale = scene.colouring.scale(dataset)

    def paint(self, viewport: Viewport, backdrop: Backdrop | None) -> Picture:
        """`backdrop` is the view's last one, used again if it still holds."""
        scene, (x, y) = self._scene, self._scene.coordinates(viewport.plane)
        key = (viewport, scene.dataset, scene.model, scene.chi2_max)
        backdrop = backdrop if backdrop and backdrop.key == key else None
        grid = backdrop.grid if backdrop else self._grid(viewport)
        counts, means = aggregate(grid, x, y, self._chosen, self._values)
        if backdrop is None:
            whole = aggregate(grid, x, y, self._whole)[0] if scene.selection else counts
            backdrop = Backdrop(key, grid, whole)
        scale = self._scale or density_scale(scene.colouring.title, int(backdrop.counts.max()))

        in_view = int(counts.sum())
        pixels: Integers = np.zeros((*counts.shape, 4), np.uint8)
        points = []
        if scene.selection and backdrop.counts.sum() > MOST_POINTS:
            pixels = backdrop.pixels.copy()
        elif scene.selection:
            points.append(self._points(self._whole, viewport, None, counts, grid))
        if in_view > MOST_POINTS:
            filled = counts > 0
            shaded = means if len(means) else counts[None].astype(np.float32)
            pixels[filled] = scale.rgba(shaded[:, filled])
        else:
            points.append(self._points(self._chosen, viewport, scale, counts, grid))
            counts = np.zeros_like(counts)  # hovering tells of stars then, not of cells
        limits = data_limits(viewport)
        image = image_columns(pixels, limits.x, limits.y, stars=counts, **value_columns(means))
        merged = (
            {name: np.concatenate([p[name] for p in points]) for name in points[0]}
            if points
            else {}
        )
        notice = "" if in_view else self._why_empty(viewport.plane)
        over = overlays(scene, viewport)
        return Picture(scene, viewport, backdrop, scale, image, merged, in_view, notice, over)

    def _grid(self, viewport: Viewport) -> Grid:
        """Cells grow as the stars in view thin out, so that the map stays smooth."""
        step = max(1, len(self._dataset.store) // 20_000)
        x, y = (values[::step] for values in self._scene.coordinates(viewport.plane))
        stars = max(1, step * int(np.count_nonzero(in_window(viewport.window, x, y))))
        cell = np.sqrt(_STARS_PER_CELL * viewport.width * viewport.height / stars)
        cell = float(np.clip(cell, _SMALLEST_CELL, _LARGEST_CELL))
        columns, rows = (max(2, round(side / cell)) for side in (viewport.width, viewport.height))
        return Grid(viewport.window, columns, rows)

    def _points(
        self, stars: Mask, viewport: Viewport, scale: Scale | None, counts: Integers, grid: Grid
    ) -> Columns:
        """Without a scale, the stars are faded."""
        scene, plane = self._scene, viewport.plane
        x, y = scene.coordinates(plane)
        seen = np.flatnonzero(stars & in_window(viewport.window, x, y))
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
            "colour": packed(colours),
            "faded": np.full(len(seen), scale is None, np.uint8),
            "row": seen.astype(np.int32),
            "star": self._dataset.star_ids(seen),
            **value_columns(values),
        }

    def _why_empty(self, plane: Plane) -> str:
        if not self._chosen.any():
            return self._dataset.why_none(self._scene.model, self._scene.selection)
        subject = "selected star" if self._scene.selection else "star"
        x, y = self._scene.coordinates(plane)
        if (self._chosen & np.isfinite(x) & np.isfinite(y)).any():
            return f"No {subject} is in this window."
        linear = Plane(replace(plane.x, log=False), replace(plane.y, log=False))
        x, y = self._scene.coordinates(linear)
        if (self._chosen & np.isfinite(x) & np.isfinite(y)).any():
            return "A logarithmic axis needs positive values."
        return f"No {subject} has both of these values."


def value_columns(values: Any) -> Columns:
    return {f"v{place}": array for place, array in enumerate(values)}


def data_limits(viewport: Viewport) -> Window:
    """The window in the columns' own values."""

    def limits(drawn: tuple[float, float], log: bool) -> tuple[float, float]:
        return (10 ** drawn[0], 10 ** drawn[1]) if log else drawn

    plane, window = viewport.plane, viewport.window
    return Window(limits(window.x, plane.x.log), limits(window.y, plane.y.log))
