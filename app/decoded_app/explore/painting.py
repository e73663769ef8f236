"""Painting a linked view: its maps, points, curves and overlays, in the view's coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Lock

import numpy as np

from decoded_app.charts.chart import Band, LegendEntry, Line, Mark, Points, star_count
from decoded_app.charts.colours import MUTED, Scale
from decoded_app.dataset import Dataset, logarithm
from decoded_app.explore import curves
from decoded_app.explore.aggregation import CellSums, SignedStars, in_window
from decoded_app.explore.curves import Overlay, RunningPercentiles
from decoded_app.explore.panels import (
    BACKGROUND_COLOUR,
    SELECTED_COLOUR,
    PanelBackground,
    PanelPicture,
    StarDots,
    is_dwarfed,
)
from decoded_app.explore.scene import Scene, cached_by_dataset
from decoded_app.explore.viewport import Subplot, Viewport
from decoded_app.state.view_spec import MEDIANS, POINTS, SKY, ViewAxis, Window
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.limits import MIN_GROUP_SIZE
from nmf_core.parallel import thread_map
from nmf_core.store import Model

_MOST_POINTS, _MOST_POINTS_IF_ASKED = 1000, 5000
_UNCOLOURED = (255, 255, 255, 255)
_MANY_OFF_AXES = 0.01


@dataclass(frozen=True, eq=False)
class Raster:
    """Coloured cells that fill a window, as (rows, columns, 4) bytes with row 0 at the bottom."""

    rgba: Integers
    window: Window


@dataclass(frozen=True, eq=False)
class Background:
    """What a view keeps while its selection changes."""

    key: tuple[Viewport, Dataset, Model, float]
    panels: list[PanelBackground]

    @cached_property
    def underlay(self) -> Raster | None:
        """The grey map of all stars."""
        return _raster(self.key[0], [panel.grey for panel in self.panels])

    @cached_property
    def faded(self) -> StarDots | None:
        """All stars as grey points, where they are few."""
        return _dots(self.key[0], [panel.grey for panel in self.panels])


@dataclass(frozen=True, eq=False)
class Picture:
    """One painted view, in drawn coordinates. Its layers are listed from back to front.

    `underlay`, `faded`, `overlays` and `guides` are the same objects as in the previous picture
    for as long as they are unchanged.
    """

    scene: Scene
    viewport: Viewport
    background: Background
    panels: list[PanelPicture]
    panel_overlays: list[list[Overlay]]
    underlay: Raster | None
    faded: StarDots | None
    image: Raster | None
    points: StarDots | None
    curves: list[Mark]
    overlays: list[Mark]
    scale: Scale | None

    @property
    def guides(self) -> list[Mark]:
        """A graticule, the corners of the mixtures, or a corner plot's frames."""
        return self.background.key[0].guides

    @property
    def in_view(self) -> int:
        """The selected stars within the limits; for a corner plot, in its fullest panel."""
        return max(panel.in_view for panel in self.panels)

    @property
    def has_sampled_rings(self) -> bool:
        """Whether a sample of some subset is ringed, for which the map is drawn fainter."""
        return any(each.is_sampled for overlays in self.panel_overlays for each in overlays)

    @property
    def legend(self) -> list[LegendEntry]:
        """What each colour of line or ring stands for."""
        entries = []
        if self.scene.selection and any(panel.curves for panel in self.panels):
            whole = LegendEntry("all", BACKGROUND_COLOUR, "line")
            if self.viewport.spec.kind == MEDIANS:
                whole = LegendEntry("median of all", MUTED, "dashed")
            entries = [LegendEntry("selected", SELECTED_COLOUR, "line"), whole]
        for overlays in zip(*self.panel_overlays, strict=True):
            rings = any(isinstance(mark, Points) for each in overlays for mark in each.marks)
            source = overlays[0].source
            entries.append(LegendEntry(source.name, source.colour, "dot" if rings else "line"))
        return entries

    @property
    def key(self) -> list[str]:
        """What the bands and the contours mean, as short sentences."""
        notes = []
        if self.viewport.spec.kind == MEDIANS:
            fewest = f"bins of {curves.FEWEST_PER_BIN}+ stars"
            notes.append(f"Median, 16–84% and 5–95%, in {fewest}.")
        pairs = zip(self.background.panels, self.panels, strict=True)
        if any(is_dwarfed(behind, panel.sums.counts) for behind, panel in pairs):
            notes.append("Dashed histogram: the selection, scaled to the peak of all stars.")
        if any(each.has_contours for overlays in self.panel_overlays for each in overlays):
            notes.append("Contours hold {:.0%} and {:.0%} (dashed).".format(*curves.ENCLOSED))
        if self.has_sampled_rings:
            notes.append(f"The sky marks {curves.SKY_RINGS} random stars of each large subset.")
        return notes

    @cached_property
    def note(self) -> str:
        """The stars that are not drawn, as short sentences; empty if they are very few."""
        scene, notes = self.scene, []
        if len(self.panels) == 1 and self.in_view:
            known = _count_known(scene, self.viewport.subplots[0])
            if (off := known - self.in_view) > _MANY_OFF_AXES * known:
                notes.append(f"{star_count(off)} off the axes.")
        by_source = zip(*self.panel_overlays, strict=True)
        least_seen = [min(overlays, key=lambda each: each.in_view) for overlays in by_source]
        absent = [each for each in least_seen if each.source.is_upload and not each.known]
        if len(absent) > 1:  # a sentence for each would cover the view
            notes.append(f"{len(absent)} of your tables have no values.")
            least_seen = [each for each in least_seen if each.known or not each.source.is_upload]
        for worst in least_seen:
            off, lacking = worst.known - worst.in_view, worst.stars - worst.known
            is_upload = worst.source.is_upload
            parts = [f"{off:,} off the axes"] * (
                off > _MANY_OFF_AXES * worst.known * (not is_upload)
            )
            parts += [f"{lacking:,} without values"] * bool(
                lacking and (is_upload or not worst.known)
            )
            if not worst.stars:
                notes.append(f"{worst.source.name}: no star passes the cut.")
            elif parts:
                # The sidebar counts a subset's stars, and most may lack this view's values.
                total = f"of {worst.stars:,}, " * is_upload
                notes.append(f"{worst.source.name}: {total}{' and '.join(parts)}.")
        return " ".join(notes)

    @cached_property
    def notice(self) -> str:
        """Why no selected star is in view; empty if one is."""
        scene, subplot = self.scene, self.viewport.subplots[0]
        if self.in_view:
            return ""
        if not scene.chosen.any():
            return scene.dataset.why_none(scene.model, scene.selection)
        subject = "selected star" if scene.selection else "star"
        if _count_known(scene, subplot):
            return f"No {subject} is in this window."
        x, y = (replace(axis, log=False) for axis in subplot.columns)
        if _count_known(scene, replace(subplot, x=x, y=y)):
            return "A logarithmic axis needs positive values."
        if self.viewport.spec.kind == SKY:
            return f"No {subject} has these coordinates."
        return f"No {subject} has {'both of these values' if subplot.y else 'this value'}."


class Painter:
    """Paints any view of one scene. Safe to call from several threads."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._whole, self._chosen = scene, scene.mask(None), scene.chosen
        self._signed: dict[tuple[int, int, bool], tuple[SignedStars, Mask | None]] = {}
        self._near: dict[int, tuple[bool, Mask]] = {}
        self._lock = Lock()

    def paint(self, viewport: Viewport, previous: Picture | None) -> Picture:
        """Paint one view. Given its previous picture, only what has changed is worked out."""
        scene, kind = self._scene, viewport.spec.kind
        key = (viewport, scene.dataset, scene.model, scene.chi2_max)
        previous = previous if previous and previous.background.key == key else None
        coordinates = (
            [(panel.x, panel.y) for panel in previous.background.panels]
            if previous
            else [self._coordinates(subplot) for subplot in viewport.subplots]
        )
        sums = self._sums(viewport, coordinates, previous)
        background = previous.background if previous else self._background(key, coordinates, sums)
        maps = [index for index, subplot in enumerate(viewport.subplots) if subplot.y]
        scale = None
        if maps and kind != MEDIANS:
            most = max(int(background.panels[index].counts.max()) for index in maps)
            scale = scene.colouring.scale(scene.dataset, most)
        as_points = sum(int(sums[index].counts.sum()) for index in maps) <= _most_points(viewport)
        panels = [
            PanelPicture.of(scene, behind, own, scale, as_points, fades=kind != POINTS)
            for behind, own in zip(background.panels, sums, strict=True)
        ]
        if previous and previous.scene.overlays == scene.overlays:
            by_panel, overlays = previous.panel_overlays, previous.overlays
        else:
            by_panel = [self._overlays(behind, kind == SKY) for behind in background.panels]
            overlays = _marks(viewport, [[m for o in own for m in o.marks] for own in by_panel])
        stars, has_grey = [panel.stars for panel in panels], scene.selection or kind == MEDIANS
        return Picture(
            scene,
            viewport,
            background,
            panels,
            by_panel,
            underlay=background.underlay if has_grey else None,
            faded=background.faded if has_grey else None,
            image=_raster(viewport, stars),
            points=_dots(viewport, stars),
            curves=_marks(viewport, [panel.curves for panel in panels]),
            overlays=overlays,
            scale=scale,
        )

    def _coordinates(self, subplot: Subplot) -> tuple[Floats, Floats]:
        x, y = (self._scene.column(axis.name, axis.log) for axis in subplot.columns)
        return x, y

    def _stars(self, now: Mask, before: Mask | None, with_values: bool) -> SignedStars:
        """Return the stars to sum, which the views that come from one picture's stars share."""
        scene, key = self._scene, (id(now), id(before), with_values)
        with self._lock:
            if key not in self._signed:  # holding `before` keeps its id its own
                values = (scene.values, scene.steps) if with_values else ()
                self._signed[key] = SignedStars(now, before, *values), before
            return self._signed[key][0]

    def _sums(
        self, viewport: Viewport, coordinates: list[tuple[Floats, Floats]], previous: Picture | None
    ) -> list[CellSums]:
        """Sum the selected stars, or only those that entered or left if they are fewer."""
        scene, before = self._scene, None
        if previous and _summed(previous.scene) == _summed(scene) and all(scene.steps):
            before = previous.scene.chosen if self._is_near(previous.scene.chosen) else None
        found = []
        for index, (subplot, (x, y)) in enumerate(zip(viewport.subplots, coordinates, strict=True)):
            with_values = bool(subplot.y) and viewport.spec.kind != MEDIANS
            stars = self._stars(self._chosen, before, with_values)
            if previous and before is not None:
                fullest = int(previous.background.panels[index].counts.max())
                found.append(previous.panels[index].sums + stars.sums(subplot.grid, x, y, fullest))
            else:
                found.append(stars.sums(subplot.grid, x, y))
        return found

    def _is_near(self, before: Mask) -> bool:
        """Return whether fewer stars have entered or left since then than are selected."""
        if id(before) not in self._near:  # holding `before` keeps its id its own
            changed = np.count_nonzero(self._chosen ^ before)
            self._near[id(before)] = bool(changed < np.count_nonzero(self._chosen)), before
        return self._near[id(before)][0]

    def _background(
        self,
        key: tuple[Viewport, Dataset, Model, float],
        coordinates: list[tuple[Floats, Floats]],
        sums: list[CellSums],
    ) -> Background:
        viewport, scene = key[0], self._scene
        if scene.selection:
            whole = self._stars(self._whole, None, False)
            sums = [
                whole.sums(s.grid, *xy)
                for s, xy in zip(viewport.subplots, coordinates, strict=True)
            ]
        triples = list(zip(viewport.subplots, coordinates, sums, strict=True))
        stars = sum(int(own.counts.sum()) for subplot, _, own in triples if subplot.y)
        percentiles = None
        if viewport.spec.kind == MEDIANS:
            percentiles = RunningPercentiles.of_view(scene, viewport.subplots[0], viewport.width)
        is_sparse = stars <= _most_points(viewport)
        panels = [
            PanelBackground(subplot, x, y, self._whole, own.counts, percentiles, is_sparse)
            for subplot, (x, y), own in triples
        ]
        return Background(key, panels)

    def _overlays(self, behind: PanelBackground, on_sky: bool) -> list[Overlay]:
        scene, edges = self._scene, behind.percentiles.edges if behind.percentiles else None
        return [Overlay.of(scene, each, behind.subplot, edges, on_sky) for each in scene.overlays]


def _summed(scene: Scene) -> tuple[str, tuple[str, ...]]:
    return scene.colouring.mode, scene.colouring.columns


def _most_points(viewport: Viewport) -> int:
    return _MOST_POINTS_IF_ASKED if viewport.spec.kind == POINTS else _MOST_POINTS


def _count_known(scene: Scene, subplot: Subplot) -> int:
    """Count the selected stars that have a panel's values."""
    x, y = (ViewAxis(axis.name, axis.log) for axis in subplot.columns)
    known = _known_bits(scene.dataset, scene.model, x, y)
    return int(np.bitwise_count(known & np.packbits(scene.chosen)).sum())


@cached_by_dataset
def _known_bits(dataset: Dataset, model: Model, x: ViewAxis, y: ViewAxis) -> Integers:
    across, up = (np.isfinite(dataset.values(axis.name, model, axis.log)) for axis in (x, y))
    return np.packbits(across & up)


def _raster(viewport: Viewport, layers: Sequence[Integers | StarDots | None]) -> Raster | None:
    """Join the panels' cells into one image."""
    pairs = zip(viewport.subplots, layers, strict=True)
    maps = [(subplot, cells) for subplot, cells in pairs if isinstance(cells, np.ndarray)]
    if not maps or len(viewport.subplots) == 1:
        return Raster(maps[0][1], maps[0][0].grid.window) if maps else None
    (rows, columns, _), count = maps[0][1].shape, len(viewport.spec.axes) - 1
    if any(subplot.grid.is_aligned for subplot, _ in maps):  # the panels' cells differ
        rows, columns = viewport.height // (count + 1), viewport.width // (count + 1)
    pixels = np.zeros((count, rows, count, columns, 4), np.uint8)
    across, up = ((np.arange(side) + 0.5) / side for side in (columns, rows))
    for subplot, cells in maps:
        left, bottom = int(subplot.place.x[0]), int(subplot.place.y[0])
        under = subplot.grid.cells(*subplot.from_view(left + across, bottom + up))
        pixels[bottom, :, left] = cells[np.ix_(*under)]
    return Raster(pixels.reshape(count * rows, count * columns, 4), Window((0, count), (0, count)))


def _dots(viewport: Viewport, layers: Sequence[Integers | StarDots | None]) -> StarDots | None:
    """Join the panels' points."""
    parts = [
        (*subplot.to_view(dots.x, dots.y), dots.rgba, dots.rows)
        for subplot, dots in zip(viewport.subplots, layers, strict=True)
        if isinstance(dots, StarDots)
    ]
    return StarDots(*map(np.concatenate, zip(*parts, strict=True))) if parts else None


def _marks(viewport: Viewport, by_panel: Sequence[Sequence[Mark]]) -> list[Mark]:
    """Join the panels' marks. Those of a corner plot stop at their panel's edges."""
    if len(viewport.subplots) == 1:
        return list(by_panel[0])
    placed: list[Mark] = []
    for subplot, marks in zip(viewport.subplots, by_panel, strict=True):
        for mark in marks:
            if subplot.y is None and isinstance(mark, Band | Line):
                mark = replace(mark, x=np.clip(mark.x, *subplot.window.x))
            if isinstance(mark, Band):
                (x, low), (_, high) = (subplot.to_view(mark.x, y) for y in (mark.low, mark.high))
                placed.append(replace(mark, x=x, low=low, high=high))
            elif isinstance(mark, Line | Points):
                y = mark.y if subplot.y else np.minimum(mark.y, subplot.window.y[1])
                inside = in_window(subplot.window, mark.x, y)
                x, y = subplot.to_view(np.where(inside, mark.x, np.nan), y)
                placed.append(replace(mark, x=x, y=y))
    return placed


@dataclass(frozen=True, eq=False)
class GroupDots(StarDots):
    """The medians of the groups in one view."""

    stars: Integers
    """The selected stars of each group that have the view's values."""
    values: Floats
    """The medians of what colours the stars, with shape (values, groups)."""


@dataclass(frozen=True)
class Medians:
    """The markers of the groups' medians in each view."""

    k: int
    count: int
    """The groups that there are: k, unless there are fewer stars."""
    markers: list[GroupDots | None]
    """None for a kind of view that has no place for them."""


def group_medians(scene: Scene, k: int, viewports: Sequence[Viewport]) -> Medians:
    """Find k groups, and the medians of their selected stars in each view."""
    groups = scene.dataset.groups(scene.model, k, scene.chi2_max)
    values, scale = scene.values(slice(None)), scene.colouring.scale(scene.dataset)

    def markers(viewport: Viewport) -> GroupDots | None:
        subplot = viewport.subplots[0]  # which in a corner plot is a histogram
        if subplot.y is None or viewport.spec.kind in (SKY, MEDIANS):
            return None
        x, y = (scene.column(axis.name) for axis in subplot.columns)
        members = scene.chosen & np.isfinite(x) & np.isfinite(y)
        sizes = groups.sizes(members)
        drawn = np.flatnonzero(sizes >= MIN_GROUP_SIZE)
        x, y, *medians = (groups.medians(column, members)[drawn] for column in (x, y, *values))
        x, y = (logarithm(v) if a.log else v for v, a in zip((x, y), subplot.columns, strict=True))
        shown = np.reshape(medians, (len(values), len(drawn)))
        colours = scale.rgba(shown) if values else np.full((len(drawn), 4), _UNCOLOURED, np.uint8)
        return GroupDots(x, y, colours, drawn, sizes[drawn], shown)

    return Medians(k, groups.count, thread_map(markers, viewports))
