"""Subsets and uploaded stars over a view: rings where they are few, contours where many."""

from dataclasses import dataclass

import numpy as np
from contourpy import contour_generator
from scipy.ndimage import gaussian_filter

from decoded_app.colours import GUEST_COLOUR
from decoded_app.dashboard.explore.raster import Grid, aggregate, in_window
from decoded_app.dashboard.explore.scene import Scene, Viewport
from decoded_app.dataset import logarithm
from nmf_core.arrays import Floats, Mask

_MOST_RINGS = 500
_CELLS = 48
ENCLOSED = (0.5, 0.9)
"""The shares of a subset's stars in view that its contours hold."""


@dataclass(frozen=True)
class Overlay:
    """In the columns' own values. NaN parts one contour from the next."""

    name: str
    colour: str
    x: Floats
    y: Floats
    is_contour: bool


def overlays(scene: Scene, viewport: Viewport) -> list[Overlay]:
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
        found.append(_overlay(upload.name, GUEST_COLOUR, x, y, np.ones(len(x), np.bool_), viewport))
    return found


def _overlay(
    name: str, colour: str, x: Floats, y: Floats, among: Mask, viewport: Viewport
) -> Overlay:
    seen = among & in_window(viewport.window, x, y)
    many = np.count_nonzero(seen) > _MOST_RINGS
    x, y = _contours(viewport, x, y, seen) if many else (x[seen], y[seen])
    x, y = (
        10.0**v if axis.log else v for v, axis in ((x, viewport.plane.x), (y, viewport.plane.y))
    )
    return Overlay(name, colour, x, y, bool(many))


def _contours(viewport: Viewport, x: Floats, y: Floats, among: Mask) -> tuple[Floats, Floats]:
    window = viewport.window
    counts, _ = aggregate(Grid(window, _CELLS, _CELLS), x, y, among)
    density = gaussian_filter(counts.astype(float), 0.8)
    order = np.argsort(-density, axis=None)
    places = np.searchsorted(np.cumsum(counts.ravel()[order]), np.multiply(ENCLOSED, counts.sum()))
    across, up = (np.linspace(*ends, 2 * _CELLS + 1)[1::2] for ends in (window.x, window.y))
    generator = contour_generator(across, up, density, line_type="Separate")
    levels = 0.999 * density.ravel()[order[places]]
    lines = [np.asarray(line) for level in levels for line in generator.lines(level)]
    vertices = np.concatenate(
        [np.vstack([line, [np.nan] * 2]) for line in lines] or [np.empty((0, 2))]
    )
    return vertices[:, 0], vertices[:, 1]
