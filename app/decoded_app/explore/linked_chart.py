"""A linked view as a figure for a paper."""

import re
from dataclasses import dataclass, replace
from textwrap import shorten

import numpy as np
import pandas as pd

from decoded_app.charts.chart import (
    AxisSpec,
    Band,
    Chart,
    Count,
    Line,
    Map,
    Mark,
    Plot,
    Points,
    star_count,
)
from decoded_app.charts.layers import fading_note
from decoded_app.explore import curves
from decoded_app.explore.gestures import OUTSIDE, describe_part
from decoded_app.explore.painting import Painter, Picture, group_medians
from decoded_app.explore.panels import StarDots
from decoded_app.explore.projections import mixture_side, sky_position
from decoded_app.explore.scene import Scene
from decoded_app.explore.viewport import Subplot, ViewRequest
from decoded_app.figures.common_plots import cell_size
from decoded_app.state.snapshot import Snapshot, model_label
from decoded_app.state.view_spec import CORNER, SKY, SKY_COLUMNS
from nmf_core.analysis import Axis, BinnedMap
from nmf_core.arrays import Floats, Integers
from nmf_core.errors import InputError

_SIZE = (330, 300)
"""In pixels: the same on any screen, so that a script draws the same figure."""
_SIZES = {SKY: (500, 240), CORNER: (660, 600)}
_BLANK = Plot(AxisSpec("", hidden=True), AxisSpec("", hidden=True), ())
_LONGEST_SELECTION = 400


@dataclass(frozen=True)
class LinkedChart:
    """One linked view, captured on the event loop so that it can be drawn off it."""

    snapshot: Snapshot
    view: ViewRequest

    @classmethod
    def of(
        cls, snapshot: Snapshot, index: int, size: tuple[int, int] | None = None
    ) -> "LinkedChart":
        """Capture the view with this index, from 0, with its cells at a size in pixels."""
        if not 0 <= index < len(snapshot.planes):
            raise InputError(f"The linked views are numbered from 1 to {len(snapshot.planes)}.")
        size = size or _SIZES.get(snapshot.planes[index].kind, _SIZE)
        return cls(snapshot, ViewRequest.of(snapshot, index, size))

    def draw(self) -> Chart:
        """Paint the view within the limits that it has been zoomed to."""
        snapshot, scene = self.snapshot, Scene.of(self.snapshot)
        picture = Painter(scene).paint(self.view.viewport(scene), None)
        if picture.notice:
            raise InputError(picture.notice)
        plots, tables = panel_plots(picture), _tables(picture)
        if snapshot.show_groups:
            _add_group_medians(picture, snapshot.k, plots, tables)
        columns = len(self.view.columns) if self.view.spec.kind == CORNER else 1
        if columns > 1:
            # One colour bar, where it takes no room from the other panels.
            bars = [None] * (len(plots) - 1) + [plots[1].scale]
            drawn = (replace(plot, scale=bar) for plot, bar in zip(plots, bars, strict=True))
            sides = range(columns)
            plots = [next(drawn) if column <= row else _BLANK for row in sides for column in sides]
        notes = [stars_text(snapshot), *picture.key, picture.note, *explanations(picture)]
        notes = list(filter(None, notes))
        caption = f"{self.view.title}, for {star_count(picture.in_view)} in view."
        chart = Chart(caption, plots, tables, columns, notes, footnote=" ".join(notes))
        return marked(chart, snapshot)


def marked(chart: Chart, snapshot: Snapshot) -> Chart:
    """Return a chart that says so if its stars are synthetic, or their channels are in doubt."""
    store = snapshot.store
    chart = replace(chart, synthetic=store.manifest.synthetic)
    return chart.with_doubt(store.summary(snapshot.model).doubt)


def panel_plots(picture: Picture, name_stars: bool = False) -> list[Plot]:
    """Return a plot for each of a view's panels, in the columns' own values."""
    first, *others = (_plot(picture, index, name_stars) for index in range(len(picture.panels)))
    # A chart's legend lists its labelled marks.
    keys: list[Mark] = [
        Points([], [], entry.colour, entry.label)
        if entry.style == "dot"
        else Line([], [], entry.colour, entry.label, entry.style == "dashed")
        for entry in picture.legend
    ]
    return [replace(first, marks=[*first.marks, *keys]), *others]


def stars_text(snapshot: Snapshot) -> str:
    """Say in a sentence which stars are shown: the selection, the model and the cut."""

    def clause(lines: list[str]) -> str:
        if lines[0] == OUTSIDE and lines[1:]:
            return f"outside ({clause(lines[1:])})"
        return re.sub(
            r"(?i)\b(a (lasso|box) within|the overlap of),",
            lambda m: m[1].lower(),
            ", ".join(lines),
        )

    labels = " and ".join(clause(describe_part(part, snapshot)) for part in snapshot.parts)
    chosen = (
        f"Selection: {shorten(labels, _LONGEST_SELECTION, placeholder='…')}"
        if labels
        else "All stars"
    )
    cut = f"reduced χ² < {snapshot.chi2_max:g}" if snapshot.use_chi2_cut else "no χ² cut"
    return f"{chosen}; {model_label(snapshot.model)}; {cut}."


def explanations(picture: Picture) -> list[str]:
    """Return what a reader needs to be told of a view's greys, fading and projection."""
    notes = []
    if picture.underlay or picture.faded:
        notes.append("Grey: all stars.")
    notes += fading_note(panel.solid_from for panel in picture.panels)
    if picture.viewport.spec.kind == SKY:
        notes.append("Hammer projection.")
    if picture.viewport.request.corners:
        notes.append("A star lies at the mean of the corners, weighted by its fractions.")
    return notes


def _plot(picture: Picture, index: int, name_stars: bool) -> Plot:
    panel, behind = picture.panels[index], picture.background.panels[index]
    subplot, grey = behind.subplot, behind.grey if picture.underlay or picture.faded else None
    scale = picture.scale if subplot.y else None
    if scale and isinstance(panel.stars, StarDots):  # which show their own values
        scale = replace(
            scale, bar=replace(scale.bar, title=scale.bar.title.replace("mean ", "", 1))
        )
    marks: list[Mark] = []
    images = [layer for layer in (grey, panel.stars) if isinstance(layer, np.ndarray)]
    cells = _cells(subplot, panel.sums.counts)
    if images:
        rgba = _over(images)
        rgba[..., 3] //= 3 if picture.has_sampled_rings else 1
        marks.append(Map(cells, rgba=rgba))
    drawn: list[Mark] = [_points(grey, 3)] if isinstance(grey, StarDots) else []
    if isinstance(panel.stars, StarDots):
        rows, dots = panel.stars.rows, _points(panel.stars, 3)
        drawn.append(_named(dots, picture.scene, rows, bool(scale)) if name_stars else dots)
    drawn += [*panel.curves, *(m for each in picture.panel_overlays[index] for m in each.marks)]
    drawn += picture.guides if len(picture.panels) == 1 else []
    marks += [_in_values(mark, subplot) for mark in drawn]
    x, y = (
        replace(axis, low=low, high=high)
        for axis, ends in zip(subplot.axes, (subplot.window.x, subplot.window.y), strict=True)
        for low, high in [_values(ends, axis.log).tolist()]
    )
    sized = isinstance(panel.stars, np.ndarray) and len(picture.panels) == 1
    bins = cell_size(cells) if sized and not x.hidden else ""
    if sized and picture.viewport.spec.kind == SKY:
        bins = f"cells of {np.prod(subplot.grid.cell):.2g} deg²"
    elif sized and (corners := picture.viewport.request.corners):
        bins = f"cells {subplot.grid.cell[0] / mixture_side(len(corners)):.2g} of a side wide"
    count = Count.of(panel.in_view, bins)
    return Plot(x, y, marks, scale=scale, square=picture.viewport.request.is_square, count=count)


def _over(images: list[Integers]) -> Integers:
    """Lay translucent images over one another, the first at the back."""
    colour, opacity = np.zeros((*images[0].shape[:2], 3)), np.zeros((*images[0].shape[:2], 1))
    for image in images:
        own = image[..., 3:] / 255
        colour, opacity = image[..., :3] * own + colour * (1 - own), own + opacity * (1 - own)
    return np.dstack([colour / np.maximum(opacity, 1e-9), 255 * opacity]).round().astype(np.uint8)


def _values(drawn: object, log: bool) -> Floats:
    values = np.asarray(drawn, float)
    return 10**values if log else values


def _in_values(mark: Mark, subplot: Subplot) -> Mark:
    """Undo the log10 of a mark's coordinates."""
    across, up = (axis.log for axis in subplot.axes)
    if isinstance(mark, Band):
        low, high = _values(mark.low, up), _values(mark.high, up)
        return replace(mark, x=_values(mark.x, across), low=low, high=high)
    if isinstance(mark, Line | Points):
        return replace(mark, x=_values(mark.x, across), y=_values(mark.y, up))
    return mark


def _points(dots: StarDots, size: float) -> Points:
    return Points(dots.x, dots.y, size=size, rgba=dots.rgba)


def _named(points: Points, scene: Scene, rows: Integers, coloured: bool) -> Points:
    """Give points their stars' ids, and the value that colours them if there is just one."""
    ids, values = scene.dataset.star_ids(rows), scene.values(rows)
    if len(values) == 1 and coloured:
        points = replace(points, values=values[0])
    return replace(points, stars=dict(zip(rows.tolist(), ids, strict=True)))


def _cells(subplot: Subplot, counts: Integers) -> BinnedMap:
    pairs = zip(subplot.grid.edges, subplot.columns, strict=True)
    x, y = (Axis(_values(edges, axis.log), axis.log) for edges, axis in pairs)
    return BinnedMap(x, y, np.where(counts > 0, counts, np.nan), counts)


def _tables(picture: Picture) -> dict[str, pd.DataFrame]:
    """Return the numbers of each panel. A corner plot's are named by their columns."""
    tables: dict[str, pd.DataFrame] = {}
    for index, subplot in enumerate(picture.viewport.subplots):
        columns = ", ".join(dict.fromkeys(axis.name for axis in subplot.columns))
        suffix = f" ({columns})" if len(picture.panels) > 1 else ""
        tables |= {name + suffix: table for name, table in _panel_tables(picture, index).items()}
    return tables


def _panel_tables(picture: Picture, index: int) -> dict[str, pd.DataFrame]:
    scene, panel, behind = picture.scene, picture.panels[index], picture.background.panels[index]
    subplot, labels = behind.subplot, scene.colouring.labels

    def bins(edges: Floats, **columns: object) -> pd.DataFrame:
        edges = _values(edges.round(12), subplot.x.log)
        return pd.DataFrame({"x_low": edges[:-1], "x_high": edges[1:], **columns})

    if behind.percentiles:
        counts, found = behind.percentiles.among(scene.chosen)
        names = ("median" if share == 50 else f"p{share}" for share in curves.PERCENTILES)
        table = bins(behind.percentiles.edges, stars=counts, **dict(zip(names, found, strict=True)))
        return {"medians": table}
    if subplot.y is None:
        counted = {"stars": panel.sums.counts[0], "all stars": behind.counts[0]}
        return {"bins": bins(subplot.grid.edges[0], **counted)}

    def cells(counts: Integers) -> pd.DataFrame:
        table = _cells(subplot, counts).table().drop(columns="value")
        if picture.viewport.spec.kind != SKY:
            return table
        frame, (row, column) = picture.viewport.spec.frame, np.nonzero(counts)
        x, y = ((edges[1:] + edges[:-1]) / 2 for edges in subplot.grid.edges)
        angles = sky_position(frame, x[column], y[row])
        return table.assign(**dict(zip(SKY_COLUMNS[frame], angles, strict=True)))

    if isinstance(panel.stars, StarDots):
        rows = panel.stars.rows
        x, y = (scene.column(axis.name)[rows] for axis in subplot.columns)
        own = {"star": scene.dataset.star_ids(rows), "x": x, "y": y}
        if picture.viewport.spec.kind == SKY:
            own |= {n: scene.column(n)[rows] for n in SKY_COLUMNS[picture.viewport.spec.frame]}
        tables = {"stars": pd.DataFrame(own | dict(zip(labels, scene.values(rows), strict=True)))}
    else:
        means = panel.sums.means[:, panel.sums.counts > 0]
        tables = {"cells": cells(panel.sums.counts).assign(**dict(zip(labels, means, strict=True)))}
    return tables | ({"cells of all stars": cells(behind.counts)} if scene.selection else {})


def _add_group_medians(
    picture: Picture, k: int, plots: list[Plot], tables: dict[str, pd.DataFrame]
) -> None:
    """Draw the groups' medians over a fainter map, if the view has a place for them."""
    (markers,) = group_medians(picture.scene, k, [picture.viewport]).markers
    if markers is None:
        return
    for mark in plots[0].marks:
        if isinstance(mark, Map) and mark.rgba is not None:
            mark.rgba[..., 3] //= 3
    dots = _in_values(_points(markers, 4), picture.viewport.subplots[0])
    assert isinstance(dots, Points)
    plots[0] = replace(plots[0], marks=[*plots[0].marks, dots])
    own = {"group": markers.rows, "stars": markers.stars, "x": dots.x, "y": dots.y}
    values = zip(picture.scene.colouring.labels, markers.values, strict=True)
    tables["medians"] = pd.DataFrame(own | dict(values))
