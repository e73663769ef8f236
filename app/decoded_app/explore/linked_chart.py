"""A linked view as a figure for a paper."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from decoded_app.charts.bokeh_plot import Columns, unpack_rgba
from decoded_app.charts.chart import (
    AxisSpec,
    Chart,
    Count,
    Line,
    Map,
    Mark,
    Plot,
    Points,
    star_count,
)
from decoded_app.explore.painting import Painter, Picture, data_limits, group_medians
from decoded_app.explore.scene import Scene, ViewRequest
from decoded_app.figures.common_plots import cell_size
from decoded_app.state.snapshot import Snapshot
from nmf_core.analysis import Axis, BinnedMap
from nmf_core.errors import InputError

_SIZE = (330, 300)
"""In pixels: the same on any screen, so that a script draws the same figure."""


@dataclass(frozen=True)
class LinkedChart:
    """One linked view, captured on the event loop so that it can be drawn off it."""

    scene: Scene
    view: ViewRequest
    labels: tuple[str, str]
    k: int | None

    @classmethod
    def of(cls, snapshot: Snapshot, index: int) -> "LinkedChart":
        """Capture the view with this index, which counts from 0."""
        if not 0 <= index < len(snapshot.planes):
            raise InputError(f"The linked views are numbered from 1 to {len(snapshot.planes)}.")
        view = ViewRequest.of(snapshot, index, _SIZE)
        labels = snapshot.label(view.plane.x.name), snapshot.label(view.plane.y.name)
        k = snapshot.k if snapshot.show_groups else None
        return cls(Scene.of(snapshot), view, labels, k)

    def draw(self) -> Chart:
        """Paint the view within the limits that it has been zoomed to."""
        viewport = self.view.viewport(self.scene)
        plane, limits = viewport.plane, data_limits(viewport)
        picture = Painter(self.scene).paint(viewport, None)
        if picture.notice:
            raise InputError(picture.notice)
        cells = _cells(picture)
        pixels = picture.image["image"][0][..., None].view(np.uint8).copy()
        marks: list[Mark] = [Map(cells, rgba=pixels)]
        tables = {}
        if picture.points:
            marks.append(_points(picture.points, 3))
        if cells.counts.any():
            shown = cells.table().drop(columns="value")
            tables["cells"] = shown.assign(**self._values(picture.image, cells.counts > 0))
        else:
            solid = picture.points["faded"] == 0
            own = {name: picture.points[name][solid] for name in ("star", "x", "y")}
            tables["stars"] = pd.DataFrame(own | self._values(picture.points, solid))
        if self.scene.selection:
            behind = picture.background.counts
            grey = BinnedMap(cells.x, cells.y, np.where(behind > 0, behind, np.nan), behind)
            tables["cells of all stars"] = grey.table().drop(columns="value")
        if self.k is not None:
            (medians,) = group_medians(self.scene, self.k, (plane,)).markers
            pixels[..., 3] //= 3
            marks.append(_points(medians, 4))
            own = {name: medians[name] for name in ("group", "stars", "x", "y")}
            tables["medians"] = pd.DataFrame(own | self._values(medians, slice(None)))
        for over in picture.overlays:
            kind = Line if over.is_contour else Points
            marks += [kind(over.x, over.y, over.colour, over.name)] if len(over.x) else []
        x, y = (
            AxisSpec(label, axis.log, *ends)
            for label, axis, ends in zip(
                self.labels, (plane.x, plane.y), (limits.x, limits.y), strict=True
            )
        )
        caption = f"{y.label} against {x.label}, for {star_count(picture.in_view)} in view."
        count = Count.of(picture.in_view, cell_size(cells) if cells.counts.any() else "")
        chart = Chart(caption, [Plot(x, y, marks, scale=picture.scale, count=count)], tables)
        return chart.with_doubt(self.scene.dataset.store.summary(self.scene.model).doubt)

    def _values(self, columns: Columns, kept: object) -> Columns:
        arrays = (columns[f"v{index}"] for index in range(len(self.scene.colouring.labels)))
        return {
            label: (array[0] if isinstance(array, list) else array)[kept]
            for label, array in zip(self.scene.colouring.labels, arrays, strict=True)
        }


def _cells(picture: Picture) -> BinnedMap:
    counts, plane, limits = (
        picture.image["stars"][0],
        picture.viewport.plane,
        data_limits(picture.viewport),
    )
    x, y = (
        Axis((np.geomspace if axis.log else np.linspace)(*ends, count + 1), axis.log)
        for axis, ends, count in zip(
            (plane.x, plane.y), (limits.x, limits.y), counts.shape[::-1], strict=True
        )
    )
    return BinnedMap(x, y, np.where(counts > 0, counts, np.nan), counts)


def _points(columns: Columns, size: float) -> Points:
    return Points(columns["x"], columns["y"], size=size, rgba=unpack_rgba(columns["colour"]))
