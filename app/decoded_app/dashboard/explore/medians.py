"""Each group's median position in each view, among the selected stars."""

from dataclasses import dataclass

import numpy as np

from decoded_app.dashboard.canvas import Columns, packed
from decoded_app.dashboard.explore.picture import value_columns
from decoded_app.dashboard.explore.scene import Scene
from decoded_app.view.planes import Plane
from nmf_core.limits import LEAST_MEMBERS
from nmf_core.parallel import thread_map

_UNCOLOURED = (255, 255, 255, 255)


@dataclass(frozen=True)
class Medians:
    k: int
    count: int
    """The groups that there are: k, unless there are fewer stars."""
    markers: list[Columns]


def group_medians(scene: Scene, k: int, planes: tuple[Plane, ...]) -> Medians:
    dataset = scene.dataset
    groups = dataset.groups(scene.model, k, scene.chi2_max)
    selected = scene.mask(scene.selection)
    values = scene.colouring.values(scene.column)
    scale = scene.colouring.scale(dataset)

    def markers(plane: Plane) -> Columns:
        x, y = (scene.column(axis.name) for axis in (plane.x, plane.y))
        members = selected & np.isfinite(x) & np.isfinite(y)
        sizes = groups.sizes(members)
        drawn = np.flatnonzero(sizes >= LEAST_MEMBERS)
        medians = [groups.medians(column, members)[drawn] for column in values]
        colours = np.full((len(drawn), 4), _UNCOLOURED, np.uint8)
        return {
            "x": groups.medians(x, members)[drawn],
            "y": groups.medians(y, members)[drawn],
            "colour": packed(scale.rgba(np.array(medians)) if scale else colours),
            "group": drawn.astype(np.int32),
            "stars": sizes[drawn].astype(np.int32),
            **value_columns(medians),
        }

    return Medians(k, groups.count, thread_map(markers, planes))
