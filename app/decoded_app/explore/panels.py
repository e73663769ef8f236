"""One panel of a linked view: all stars in grey, and the selected ones in colour."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from decoded_app.charts.chart import Line, Mark
from decoded_app.charts.colours import MUTED, NO_VALUE, Scale
from decoded_app.charts.layers import FADING, fading
from decoded_app.explore import curves
from decoded_app.explore.aggregation import CellSums, in_window
from decoded_app.explore.curves import RunningPercentiles
from decoded_app.explore.scene import Scene
from decoded_app.explore.viewport import Subplot
from nmf_core.arrays import Floats, Integers, Mask

SELECTED_COLOUR, BACKGROUND_COLOUR = "#2E86D1", "#8A929D"
"""Of histograms and medians. Both show on a light and on a dark page."""
_SOLID_FROM = 8
"""Fewer stars than in a figure's map, whose cells are larger."""
_GREY = (138, 146, 157)
_GREY_OPACITIES = np.linspace(36, 120, 8).astype(np.uint8)
_DWARFED = 0.15


@dataclass(frozen=True, eq=False)
class StarDots:
    """Single stars, or the medians of groups."""

    x: Floats
    y: Floats
    rgba: Integers
    rows: Integers
    """Each star's row of the store, or each group's number."""


@dataclass(frozen=True, eq=False)
class PanelBackground:
    """All stars that pass the cut in one panel, whatever the selection and the colouring."""

    subplot: Subplot
    x: Floats
    y: Floats
    """Every star's coordinates, held so that a drag never has to work them out again."""
    whole: Mask
    counts: Integers
    percentiles: RunningPercentiles | None
    is_sparse: bool

    @cached_property
    def inside(self) -> Mask:
        """The stars of the store that are in view."""
        return in_window(self.subplot.bounds, self.x, self.y)

    @cached_property
    def grey(self) -> Integers | StarDots | None:
        """The grey cells or points under a selection; None for a histogram."""
        if self.subplot.y is None:
            return None
        if self.is_sparse:
            rows = np.flatnonzero(self.whole & self.inside)
            colours = np.full((len(rows), 4), (*_GREY, 90), np.uint8)
            return StarDots(self.x[rows], self.y[rows], colours, rows)
        pixels, filled = np.zeros((*self.counts.shape, 4), np.uint8), self.counts > 0
        depth = np.log(self.counts[filled]) / np.log(max(int(self.counts.max()), 2))
        pixels[filled, :3] = _GREY
        pixels[filled, 3] = _GREY_OPACITIES[(depth * (len(_GREY_OPACITIES) - 1)).astype(np.intp)]
        return pixels

    @cached_property
    def curves(self) -> list[Mark]:
        """The histogram or the running median of all stars, to draw under a selection's."""
        if self.percentiles:
            edges, (_, found) = self.percentiles.edges, self.percentiles.among(self.whole)
            lines = curves.median_curves(self.subplot, edges, found, MUTED, 0)
            return [replace(line, dashed=True) for line in lines if isinstance(line, Line)]
        if self.subplot.y:
            return []
        return curves.histogram(self.subplot, self.counts, BACKGROUND_COLOUR, 0.25)


@dataclass(frozen=True, eq=False)
class PanelPicture:
    """The selected stars in one panel, in the columns' values as drawn."""

    sums: CellSums
    in_view: int
    stars: Integers | StarDots | None
    """Coloured cells, or points where there are few."""
    curves: list[Mark]
    solid_from: int
    """A cell with fewer stars than this is faded."""

    @classmethod
    def of(
        cls,
        scene: Scene,
        behind: PanelBackground,
        sums: CellSums,
        scale: Scale | None,
        as_points: bool,
        fades: bool,
    ) -> "PanelPicture":
        """Draw the selected stars as a histogram, as medians, as points or as coloured cells."""
        subplot, counts = behind.subplot, sums.counts
        in_view = int(
            np.count_nonzero(scene.chosen & behind.inside)
            if subplot.grid.is_aligned
            else counts.sum()
        )
        lines = [*behind.curves] if scene.selection else []
        if subplot.y is None:
            lines += curves.histogram(subplot, counts, SELECTED_COLOUR, 0.45)
            if is_dwarfed(behind, counts):
                shape = counts * (behind.counts.max() / counts.max())
                lines += curves.histogram(subplot, shape, SELECTED_COLOUR, dashed=True)
            return cls(sums, in_view, None, lines, 1)
        if behind.percentiles:
            per_bin, found = behind.percentiles.among(scene.chosen)
            in_view = int(per_bin.sum())  # a star above or below the view counts in a median too
            edges = behind.percentiles.edges
            lines += curves.median_curves(subplot, edges, found, SELECTED_COLOUR, 2)
        if as_points:
            rows = np.flatnonzero(scene.chosen & behind.inside)
            dots = star_dots(scene, behind, rows, counts, scale)
            return cls(sums, in_view, dots, lines, 1)
        pixels, solid_from = _colour_cells(sums, scale, fades) if scale else (None, 1)
        return cls(sums, in_view, pixels, lines, solid_from)


def star_dots(
    scene: Scene, behind: PanelBackground, rows: Integers, counts: Integers, scale: Scale | None
) -> StarDots:
    """Colour the stars in these rows as points. Their density is that of the cells' `counts`."""
    x, y = behind.x[rows], behind.y[rows]
    if scale is None:
        colour = (*bytes.fromhex(SELECTED_COLOUR[1:]), 90)
        return StarDots(x, y, np.full((len(rows), 4), colour, np.uint8), rows)
    values = scene.values(rows) or [counts[behind.subplot.grid.cells(x, y)].astype(float)]
    return StarDots(x, y, scale.rgba(np.array(values, float)), rows)


def is_dwarfed(behind: PanelBackground, counts: Integers) -> bool:
    """Return whether a selection's histogram is too low beside all stars' to show its shape."""
    is_linear = behind.subplot.y is None and not behind.subplot.axes[1].log
    return is_linear and bool(0 < counts.max() < _DWARFED * behind.counts.max())


def _colour_cells(sums: CellSums, scale: Scale, fades: bool) -> tuple[Integers, int]:
    """Colour the cells, and return the number of stars below which a cell's mean is faded."""
    filled = np.flatnonzero(sums.counts)
    pixels, counts = np.zeros((sums.counts.size, 4), np.uint8), sums.counts.ravel()[filled]
    if not len(sums.totals):
        pixels[filled] = scale.rgba(counts[None].astype(float))
        return pixels.reshape(*sums.counts.shape, 4), 1
    totals, known = (each.reshape(len(each), -1)[:, filled] for each in (sums.totals, sums.known))
    with np.errstate(invalid="ignore"):
        colours = scale.rgba(totals / known)
    stars, solid_from = known.min(axis=0).astype(np.intp), 1
    if fades:
        colours[:, 3], solid_from = fading(stars, _SOLID_FROM)
    colours[stars == 0] = (*NO_VALUE, FADING[0])
    pixels[filled] = colours
    return pixels.reshape(*sums.counts.shape, 4), solid_from
