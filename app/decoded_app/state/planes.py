"""The pairs of columns that the views show, and the part of each that is in sight."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from decoded_app.charts.layers import equal_spans
from decoded_app.dataset import Dataset
from nmf_core.columns import describe
from nmf_core.store import Model, Store

N_VIEWS = 6
GALAXY, CHEMISTRY = "Galaxy and orbits", "Chemistry"

_GALAXY = [("R", "z"), ("fe_h", "mg_fe"), ("z", "v_z"), ("J_R", "J_z"), ("L_z", "J_z"), ("x", "y")]
_CHEMISTRY = [
    ("fe_h", "mg_fe"), ("f1", "f3"), ("fe_h", "chi2_red"), ("age", "mg_fe"), ("al_fe", "mn_fe"),
    ("fe_h", "ce_fe"), ("f2", "f4"), ("f1", "f2"), ("teff", "logg"), ("ra", "dec"),
]  # fmt: skip
_FARTHEST = 1e300
_FEW_ORBITS = 0.1


@dataclass(frozen=True)
class ViewAxis:
    name: str
    log: bool = False

    @classmethod
    def usual(cls, name: str) -> "ViewAxis":
        return cls(name, describe(name).log)


@dataclass(frozen=True)
class ViewAxes:
    x: ViewAxis
    y: ViewAxis

    @property
    def is_face_on(self) -> bool:
        return {self.x, self.y} == {ViewAxis("x"), ViewAxis("y")}


@dataclass(frozen=True)
class Window:
    """Limits as drawn: the log10 of the values on a logarithmic axis."""

    x: tuple[float, float]
    y: tuple[float, float]

    def __post_init__(self) -> None:
        if not all(-_FARTHEST < low < high < _FARTHEST for low, high in (self.x, self.y)):
            raise ValueError("a window's limits must be finite and rise")


def preset_planes(store: Store, preset: str, model: Model) -> tuple[ViewAxes, ...]:
    """Six planes of a preset. Those that the store lacks give way to ones that it has."""
    names = store.column_names(model)
    spare = combinations([*store.channels(model), *(n for n in names if "_h" in n)], 2)
    wanted = [*(_GALAXY if preset == GALAXY else []), *_CHEMISTRY, *spare]
    pairs = [pair for pair in dict.fromkeys(wanted) if set(pair) <= set(names)]
    return tuple(ViewAxes(ViewAxis.usual(x), ViewAxis.usual(y)) for x, y in pairs[:N_VIEWS])


def opening_planes(store: Store) -> tuple[ViewAxes, ...]:
    """The Galaxy; where few stars have orbits, chemistry, with two planes for those few."""
    galaxy, chemistry = (
        preset_planes(store, p, store.default_channels) for p in (GALAXY, CHEMISTRY)
    )
    with_orbits = store.manifest.orbits.get("ok", 0)
    if with_orbits >= _FEW_ORBITS * len(store):
        return galaxy
    orbital = [plane for plane in galaxy if plane.x.name in ("R", "L_z")] if with_orbits else []
    return (*chemistry[: N_VIEWS - len(orbital)], *orbital)


def home_window(dataset: Dataset, plane: ViewAxes, model: Model, size: tuple[int, int]) -> Window:
    """The limits before any zoom, in a frame of this many pixels."""
    limits = [_limits(dataset, axis, model) for axis in (plane.x, plane.y)]
    return Window(*(equal_spans(limits, size) if plane.is_face_on else limits))


def _limits(dataset: Dataset, axis: ViewAxis, model: Model) -> tuple[float, float]:
    """Nearly all the stars, without letting a few wild values squash the rest."""
    values = dataset.sample(axis.name, model, axis.log)
    if not len(values):
        return 0.0, 1.0
    places = np.rint(np.array([0.0005, 0.05, 0.95, 0.9995]) * (len(values) - 1)).astype(int)
    least, low, high, most = values[places].tolist()
    if high > low:
        least, most = max(least, low - 2 * (high - low)), min(most, high + 2 * (high - low))
    margin = 0.05 * (most - least) or 0.5
    return least - margin, most + margin
