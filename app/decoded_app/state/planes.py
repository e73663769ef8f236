"""The pairs of columns that the views show, and the part of each that is in sight."""

from dataclasses import dataclass
from itertools import combinations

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
    """The column on one axis of a linked view."""

    name: str
    log: bool = False

    @classmethod
    def usual(cls, name: str) -> "ViewAxis":
        """Return a column on the scale that suits it."""
        return cls(name, describe(name).log)


@dataclass(frozen=True)
class ViewAxes:
    """The plane that a linked view shows."""

    x: ViewAxis
    y: ViewAxis

    @property
    def is_face_on(self) -> bool:
        """Whether this is the disc seen from above, which is drawn to one scale."""
        return {self.x, self.y} == {ViewAxis("x"), ViewAxis("y")}


@dataclass(frozen=True)
class Window:
    """The limits of a linked view as drawn, so in log10 on a logarithmic axis."""

    x: tuple[float, float]
    y: tuple[float, float]

    def __post_init__(self) -> None:
        if not all(-_FARTHEST < low < high < _FARTHEST for low, high in (self.x, self.y)):
            raise ValueError("a window's limits must be finite and rise")


def preset_planes(store: Store, preset: str, model: Model) -> tuple[ViewAxes, ...]:
    """Return the six planes of a preset, with others in place of those that the store lacks."""
    names = store.column_names(model)
    spare = combinations([*store.channels(model), *(n for n in names if "_h" in n)], 2)
    wanted = [*(_GALAXY if preset == GALAXY else []), *_CHEMISTRY, *spare]
    pairs = [pair for pair in dict.fromkeys(wanted) if set(pair) <= set(names)]
    return tuple(ViewAxes(ViewAxis.usual(x), ViewAxis.usual(y)) for x, y in pairs[:N_VIEWS])


def opening_planes(store: Store) -> tuple[ViewAxes, ...]:
    """Return the Galaxy's planes or, if few stars have orbits, chemistry and two orbital planes."""
    galaxy, chemistry = (
        preset_planes(store, p, store.default_channels) for p in (GALAXY, CHEMISTRY)
    )
    with_orbits = store.manifest.orbits.get("ok", 0)
    if with_orbits >= _FEW_ORBITS * len(store):
        return galaxy
    orbital = [plane for plane in galaxy if plane.x.name in ("R", "L_z")] if with_orbits else []
    return (*chemistry[: N_VIEWS - len(orbital)], *orbital)
