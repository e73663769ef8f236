"""The description of a linked view, and the sets of views that a store opens on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from math import inf, log10
from typing import Literal

from nmf_core.columns import describe
from nmf_core.errors import InputError
from nmf_core.store import Model, Store

Kind = Literal["map", "points", "histogram", "medians", "sky", "corner", "mixture"]
Frame = Literal["galactic", "equatorial"]

# Saved views hold these keys, so they never change. Their labels may.
MAP: Kind = "map"
POINTS: Kind = "points"
HISTOGRAM: Kind = "histogram"
MEDIANS: Kind = "medians"
SKY: Kind = "sky"
CORNER: Kind = "corner"
MIXTURE: Kind = "mixture"
KINDS = {
    MAP: "Map", POINTS: "Points", HISTOGRAM: "Histogram", MEDIANS: "Running medians",
    SKY: "Sky", CORNER: "Corner plot", MIXTURE: "Mixtures",
}  # fmt: skip
FRAMES: dict[Frame, str] = {"galactic": "Galactic", "equatorial": "Equatorial"}
SKY_COLUMNS = {"galactic": ("gal_l", "gal_b"), "equatorial": ("ra", "dec")}
COLOUR_MAPS = {
    "Automatic": "auto", "Viridis": "viridis", "Plasma": "plasma", "Cividis": "cividis",
    "Turbo": "turbo", "Blue to red": "coolwarm",
}  # fmt: skip

MOST_VIEWS = 12
MOST_CORNER_COLUMNS = 5
GALAXY, CHEMISTRY = "Galaxy and orbits", "Chemistry"

_PRESET_VIEWS = 6
_GALAXY = [("R", "z"), ("fe_h", "mg_fe"), ("z", "v_z"), ("J_R", "J_z"), ("L_z", "J_z"), ("x", "y")]
# No fraction is on an axis: the views open coloured by one, which would only repeat the axis.
_CHEMISTRY = [
    ("fe_h", "mg_fe"), ("al_fe", "mn_fe"), ("age", "mg_fe"), ("fe_h", "ce_fe"),
    ("fe_h", "chi2_red"), ("ra", "dec"), ("teff", "logg"),
]  # fmt: skip
_FARTHEST = 1e300
_FEW_ORBITS = 0.1
_HIGHEST_PLAUSIBLE = {"age": 16.0}
"""Larger values are errors of measurement: the Universe is 13.8 Gyr old."""


@dataclass(frozen=True)
class ViewAxis:
    """The column on one axis of a linked view.

    Attributes
    ----------
    name : str
        A column's name, or ``=`` followed by an expression.
    log : bool
        Whether the axis is logarithmic.
    bin : float or None
        The size of a bin in the column's unit, or in dex on a logarithmic axis. By default it
        suits the number of stars.
    limits : tuple of float or None
        The values at the ends of the axis when it is not zoomed. By default they hold nearly all
        stars.
    """

    name: str
    log: bool = False
    bin: float | None = None
    limits: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.bin is not None and not 0 < self.bin < inf:
            raise InputError("The size of a bin must be above 0.")
        if self.limits and self.log and min(self.limits) <= 0:
            raise InputError("A logarithmic axis needs limits above 0.")
        if drawn := self.drawn_limits:
            Window(drawn, drawn)  # which checks them

    @property
    def drawn_limits(self) -> tuple[float, float] | None:
        """The `limits` as drawn, so in log10 on a logarithmic axis."""
        if self.limits and self.log:
            return log10(self.limits[0]), log10(self.limits[1])
        return self.limits

    @classmethod
    def usual(cls, name: str) -> "ViewAxis":
        """Return a column on the scale that suits it."""
        return cls(name, describe(name).log)


@dataclass(frozen=True)
class ViewSpec:
    """What one linked view shows.

    Attributes
    ----------
    x, y : ViewAxis
        The columns. A kind that does not use one keeps it, for a return to another kind. Of `y`,
        a histogram uses only `log`, for its counts. `x.bin` is also the size of a sky map's
        cells, in degrees, and of the mixtures' cells, as a share of the polygon's side.
    kind : str
        "map", "points", "histogram", "medians", "sky", "corner" or "mixture".
    more : tuple of ViewAxis
        A corner plot's columns after `x` and `y`; up to three.
    frame : str
        A sky map's coordinates: "galactic" or "equatorial".
    """

    x: ViewAxis
    y: ViewAxis
    kind: Kind = MAP
    more: tuple[ViewAxis, ...] = ()
    frame: Frame = "galactic"

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"The kinds of view are {', '.join(KINDS)}.")
        if self.frame not in FRAMES:
            raise InputError(f"A sky map's frame is {' or '.join(FRAMES)}.")
        if len(self.axes) > MOST_CORNER_COLUMNS:
            raise InputError(f"A corner plot has up to {MOST_CORNER_COLUMNS} columns.")

    @classmethod
    def of(cls, x: str, y: str, kind: Kind = MAP) -> "ViewSpec":
        """Return a view of two columns, each on the scale that suits it."""
        return cls(ViewAxis.usual(x), ViewAxis.usual(y), kind)

    @property
    def axes(self) -> tuple[ViewAxis, ...]:
        """Every column that it holds, whether or not its kind uses them."""
        return self.x, self.y, *self.more

    @property
    def column_names(self) -> tuple[str, ...]:
        """The columns that a store needs to show it."""
        return *(axis.name for axis in self.axes), *SKY_COLUMNS[self.frame] * (self.kind == SKY)

    @property
    def sides(self) -> str:
        """Which of "x" and "y" are columns that the visitor chooses."""
        return {HISTOGRAM: "x", SKY: "", MIXTURE: ""}.get(self.kind, "xy")

    @property
    def is_square(self) -> bool:
        """Whether a unit is as long in x as in y, as for the disc seen from above."""
        face_on = {self.x.name, self.y.name} == {"x", "y"} and not (self.x.log or self.y.log)
        return self.kind in (SKY, MIXTURE) or (face_on and self.kind in (MAP, POINTS))

    @property
    def can_zoom(self) -> bool:
        """Whether it has limits of its own. Those of a corner plot belong to its columns."""
        return self.kind != CORNER

    def as_kind(self, kind: Kind, store: Store, model: Model) -> "ViewSpec":
        """Return the view as another kind, with the settings that this kind starts on."""
        if kind == self.kind:
            return self
        names = store.column_names(model)
        x, y = (ViewAxis(axis.name, axis.log) for axis in (self.x, self.y))
        if HISTOGRAM in (kind, self.kind):
            y = ViewAxis(y.name) if kind == HISTOGRAM else ViewAxis.usual(y.name)
        more = self.more
        if kind == CORNER and not more:
            spare = (n for n in ("fe_h", "mg_fe", "al_fe", *store.channels(model)) if n in names)
            more = tuple(ViewAxis(name) for name in spare if name not in (x.name, y.name))[:1]
        frames = [frame for frame in (self.frame, *FRAMES) if SKY_COLUMNS[frame][0] in names]
        return ViewSpec(x, y, kind, more, frames[0] if frames else self.frame)

    def with_columns(self, rename: Callable[[str], str]) -> "ViewSpec":
        """Return the view with each column's name passed through a function.

        An axis that gets another column loses its limits.
        """
        x, y, *more = (
            axis if (name := rename(axis.name)) == axis.name else ViewAxis(name, axis.log, axis.bin)
            for axis in self.axes
        )
        return replace(self, x=x, y=y, more=tuple(more))

    def keeps_zoom_of(self, other: "ViewSpec") -> bool:
        """Return whether limits that were set on the other view mean the same on this one."""

        def coordinates(spec: ViewSpec) -> object:
            kind = MAP if spec.kind in (POINTS, MEDIANS) else spec.kind
            return kind, spec.frame, [(axis.name, axis.log) for axis in (spec.x, spec.y)]

        return coordinates(self) == coordinates(other)


@dataclass(frozen=True)
class Window:
    """The limits of a linked view as drawn, so in log10 on a logarithmic axis."""

    x: tuple[float, float]
    y: tuple[float, float]

    def __post_init__(self) -> None:
        if not all(-_FARTHEST < low < high < _FARTHEST for low, high in (self.x, self.y)):
            raise InputError("A view's limits must be finite and rise.")


def plausible_limits(axis: ViewAxis, limits: tuple[float, float]) -> tuple[float, float]:
    """Cut default limits, as drawn, where a column's tail of errors passes what is plausible."""
    highest = _HIGHEST_PLAUSIBLE.get(axis.name, inf)
    highest = log10(highest) if axis.log else highest
    return (limits[0], highest) if limits[0] < highest < limits[1] else limits


def preset_planes(store: Store, preset: str, model: Model) -> tuple[ViewSpec, ...]:
    """Return the six views of a preset, with others in place of those that the store lacks."""
    return _available_views(store, preset, model)[:_PRESET_VIEWS]


def opening_planes(store: Store) -> tuple[ViewSpec, ...]:
    """Return the Galaxy's views or, if few stars have orbits, chemistry and two orbital planes."""
    galaxy, chemistry = (
        preset_planes(store, p, store.default_channels) for p in (GALAXY, CHEMISTRY)
    )
    with_orbits = store.manifest.orbits.get("ok", 0)
    if with_orbits >= _FEW_ORBITS * len(store):
        return galaxy
    orbital = [plane for plane in galaxy if plane.x.name in ("R", "L_z")] if with_orbits else []
    return (*chemistry[: _PRESET_VIEWS - len(orbital)], *orbital)


def next_view(store: Store, model: Model, shown: tuple[ViewSpec, ...]) -> ViewSpec:
    """Return a view to add, which is not among those shown if there is such a one."""
    views = _available_views(store, CHEMISTRY, model)
    return next((view for view in views if view not in shown), views[0])


def _available_views(store: Store, preset: str, model: Model) -> tuple[ViewSpec, ...]:
    names = store.column_names(model)
    abundances = [name for name in names if describe(name).topic == "[X/H]"]
    ratios = [("fe_h", name) for name in names if describe(name).topic == "[X/Fe]"]
    spare = combinations([*abundances, *store.channels(model)], 2)
    wanted = [*(_GALAXY if preset == GALAXY else []), *_CHEMISTRY, *ratios, *spare]
    pairs = [pair for pair in dict.fromkeys(wanted) if set(pair) <= set(names)]
    return tuple(
        ViewSpec.of(*pair).as_kind(SKY if pair == ("ra", "dec") else MAP, store, model)
        for pair in pairs[: MOST_VIEWS + 1]
    )
