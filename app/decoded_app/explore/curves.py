"""What a linked view draws as lines: histograms, running medians, and contours of subsets."""

from dataclasses import dataclass, replace

import numpy as np
from contourpy import contour_generator
from scipy.ndimage import gaussian_filter

from decoded_app.charts.chart import Band, Line, Mark, Points
from decoded_app.dataset import logarithm
from decoded_app.explore.aggregation import CellGrid, count_cells, edge_tolerance, in_window
from decoded_app.explore.scene import OverlaySource, Scene
from decoded_app.explore.viewport import Subplot, bins_over, round_bin
from decoded_app.state.view_spec import Window
from nmf_core.arrays import Floats, Integers, Mask

PERCENTILES = (5, 16, 50, 84, 95)
FEWEST_PER_BIN = 10
"""For a median. The 5th and 95th percentiles need twice as many."""
ENCLOSED = (0.5, 0.9)
"""The shares of a subset's stars that its solid and its dashed contour hold."""
MOST_RINGS = 500
SKY_RINGS = 200
"""Surveys point at separate fields, so contours on the sky would be a scribble."""
_CONTOUR_CELLS = 96
_MEDIAN_BINS = 24


def histogram(
    subplot: Subplot, counts: Floats | Integers, colour: str, alpha: float = 0, dashed: bool = False
) -> list[Mark]:
    """Return a histogram's outline, over a filling if that has an opacity."""
    floor, edges = subplot.window.y[0], subplot.grid.edges[0]
    heights = np.ravel(counts).astype(float)
    if subplot.axes[1].log:
        floor = min(floor, -1)
        heights = np.nan_to_num(logarithm(heights), nan=floor)
    else:
        floor = 0
    x, y = np.repeat(edges, 2), np.r_[floor, np.repeat(heights, 2), floor]
    filling: list[Mark] = [Band(x, np.full(len(x), floor), y, colour, alpha)] if alpha else []
    return [*filling, Line(x, y, colour, dashed=dashed, width=1 if alpha or dashed else 1.6)]


@dataclass(frozen=True, eq=False)
class RunningPercentiles:
    """Exact percentiles of y in bins of x. The stars are sorted once, for any selection of them."""

    edges: Floats
    rows: Integers
    """The stars that have a bin and a y, by bin and then by y."""
    starts: Integers
    """Where each bin begins in `rows`, and the last one ends."""
    y: Floats

    @classmethod
    def of(cls, edges: Floats, x: Floats, y: Floats) -> "RunningPercentiles":
        """Sort the stars into the bins between these edges."""
        lowered = edges - edge_tolerance(edges, edges[1] - edges[0])
        rows = np.flatnonzero((x >= lowered[0]) & (x < lowered[-1]) & np.isfinite(y)).astype(
            np.int32
        )
        rows = rows[np.argsort(y[rows])]
        bins = (np.searchsorted(lowered, x[rows], "right") - 1).astype(np.int16)
        starts = np.r_[0, np.cumsum(np.bincount(bins, minlength=len(edges) - 1))]
        return cls(edges, rows[np.argsort(bins, kind="stable")], starts, y)

    @classmethod
    def of_view(cls, scene: Scene, subplot: Subplot, width: int) -> "RunningPercentiles":
        """Sort the store's stars into a view's bins.

        The y is not the logarithm, which would drop the lowest stars and raise each percentile.
        """
        (x, y), limits = subplot.columns, subplot.window.x
        size = x.bin or round_bin(scene, x, limits, _MEDIAN_BINS)
        ends, count = bins_over(limits, size, width // 2)
        edges = np.array([float(f"{edge:.12g}") for edge in np.linspace(*ends, count + 1)])
        return cls.of(edges, scene.column(x.name, x.log), scene.column(y.name))

    def among(self, stars: Mask) -> tuple[Integers, Floats]:
        """Return each bin's number of these stars, and its `PERCENTILES`: NaN if too few."""
        kept = np.flatnonzero(stars[self.rows])
        starts = np.searchsorted(kept, self.starts)
        counts = np.diff(starts)
        found = np.full((len(PERCENTILES), len(counts)), np.nan)
        full = counts >= FEWEST_PER_BIN
        places = starts[:-1][full] + np.outer(PERCENTILES, counts[full] - 1) / 100
        below, above = (
            self.y[self.rows[kept[end(places).astype(int)]]].astype(float)
            for end in (np.floor, np.ceil)
        )
        found[:, full] = below + (above - below) * (places % 1)
        found[[0, -1]] = np.where(counts >= 2 * FEWEST_PER_BIN, found[[0, -1]], np.nan)
        return counts, found


def median_curves(
    subplot: Subplot, edges: Floats, percentiles: Floats, colour: str, bands: int
) -> list[Mark]:
    """Return a running median over its inner band, or both. They break at bins with few stars."""
    drawn = logarithm(percentiles) if subplot.axes[1].log else percentiles
    marks: list[Mark] = []
    for low, high, alpha in [(1, 3, 0.28), (0, 4, 0.16)][:bands]:
        # A band that reaches 0 runs off the bottom of a logarithmic axis.
        lows = np.where(np.isnan(percentiles[low]), np.nan, np.nan_to_num(drawn[low], nan=-38))
        marks += [
            Band(x, y[0], y[1], colour, alpha)
            for x, y in _runs(edges, np.array([lows, drawn[high]]))
        ]
    return [*marks, *(Line(x, y[0], colour, width=2) for x, y in _runs(edges, drawn[2:3]))]


def _runs(edges: Floats, curves: Floats) -> list[tuple[Floats, Floats]]:
    """Split curves where a bin has no value. A bin on its own is drawn across its width."""
    bins, centres = np.flatnonzero(np.isfinite(curves).all(axis=0)), (edges[1:] + edges[:-1]) / 2
    runs = np.split(bins, np.flatnonzero(np.diff(bins) > 1) + 1) if len(bins) else []
    return [
        (centres[run], curves[:, run])
        if len(run) > 1
        else (edges[run[0] :][:2], curves[:, [run[0]] * 2])
        for run in runs
    ]


def contours(x: Floats, y: Floats, colour: str) -> list[Mark]:
    """Return the lines that hold the `ENCLOSED` shares of some stars, whatever a view's limits."""
    step = 1 + len(x) // 50_000
    ends = np.percentile([x[::step], y[::step]], [0.5, 99.5], axis=1).T.astype(float)
    margins = np.maximum(0.2 * np.ptp(ends, axis=1), 1e-5 * np.abs(ends).max(axis=1) + 1e-9)
    across, up = (ends + np.outer(margins, [-1, 1])).tolist()
    grid = CellGrid(Window(tuple(across), tuple(up)), _CONTOUR_CELLS, _CONTOUR_CELLS)
    counts = count_cells(grid, x, y, np.ones(len(x), np.bool_))
    # Smoothed by about Scott's rule, which widens the kernel for fewer stars.
    density = gaussian_filter(counts.astype(float), max(1, 8 * len(x) ** (-1 / 6)))
    order = np.argsort(-density, axis=None)
    places = np.searchsorted(np.cumsum(counts.ravel()[order]), np.multiply(ENCLOSED, len(x)))
    levels = 0.999 * density.ravel()[order[np.minimum(places, len(order) - 1)]]
    columns, rows = ((edges[1:] + edges[:-1]) / 2 for edges in grid.edges)
    generator = contour_generator(columns, rows, density, line_type="Separate")
    marks: list[Mark] = []
    for level, dashed in zip(levels, (False, True), strict=True):
        lines = [np.vstack([np.asarray(line), [np.nan] * 2]) for line in generator.lines(level)]
        if lines:
            x_path, y_path = np.concatenate(lines).T
            marks.append(Line(x_path, y_path, colour, dashed=dashed, width=1.5))
    return marks


@dataclass(frozen=True, eq=False)
class Overlay:
    """A subset or an uploaded table in one panel, in the columns' values as drawn."""

    source: OverlaySource
    marks: list[Mark]
    stars: int
    known: int
    """The stars that have the panel's values."""
    in_view: int
    has_contours: bool = False
    is_sampled: bool = False
    """Whether the rings are only some of the stars in view."""

    @classmethod
    def of(
        cls,
        scene: Scene,
        source: OverlaySource,
        subplot: Subplot,
        edges: Floats | None,
        on_sky: bool,
    ) -> "Overlay":
        """Draw the stars as a histogram, as medians between `edges`, or as rings or contours."""
        x, y = (scene.overlay_column(source, axis) for axis in subplot.columns)
        known, seen = np.isfinite(x) & np.isfinite(y), in_window(subplot.bounds, x, y)
        counts = len(x), int(np.count_nonzero(known)), int(np.count_nonzero(seen))
        few, colour = counts[1] <= MOST_RINGS, source.colour
        if subplot.y is None:
            return cls(
                source, histogram(subplot, count_cells(subplot.grid, x, y, known), colour), *counts
            )
        if on_sky and not few:
            rows = np.flatnonzero(seen)
            rows = np.random.default_rng(0).choice(rows, min(len(rows), SKY_RINGS), replace=False)
            rings = Points(x[rows], y[rows], colour, size=4)
            return cls(source, [rings], *counts, is_sampled=len(rows) < counts[2])
        marks: list[Mark] = [Points(x[seen], y[seen], colour, size=4)] if few else []
        if edges is not None:
            linear = scene.overlay_column(source, replace(subplot.y, log=False))
            _, found = RunningPercentiles.of(edges, x, linear).among(np.ones(len(x), np.bool_))
            return cls(source, marks + median_curves(subplot, edges, found, colour, 1), *counts)
        return cls(source, marks if few else contours(x[known], y[known], colour), *counts, not few)
