"""Everything that one visitor has chosen."""

from dataclasses import dataclass, replace
from math import inf

import param

from decoded_app.dashboard.planes import Axis, Plane, opening_planes
from nmf_core.columns import describe, fraction_columns
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS, FEWEST_GROUPS, MOST_GROUPS
from nmf_core.selection import AllOf, ColumnRef, Polygon, Range
from nmf_core.store import Store

ONE_CHANNEL, DIFFERENCE, DOMINANT = "One channel", "Difference of two", "Dominant channel"
BLEND, DENSITY, COLUMN = "Blend of all", "Density", "Any column"
BOX, LASSO, PAN, ZOOM = "Box", "Lasso", "Pan", "Zoom"
LONGEST_NAME = 24


@dataclass(frozen=True)
class Brush:
    """A box or a lasso, and the columns that it was drawn on."""

    x: ColumnRef
    y: ColumnRef
    shape: AllOf | Polygon

    @property
    def corners(self) -> tuple[tuple[float, float], ...]:
        if isinstance(self.shape, Polygon):
            return self.shape.vertices
        x, y = (part for part in self.shape.parts if isinstance(part, Range))
        return (x.low, y.low), (x.high, y.low), (x.high, y.high), (x.low, y.high)


class ViewState(param.Parameterized):
    n_channels = param.Integer(4)
    use_chi2_cut = param.Boolean(True)
    chi2_limit = param.Number(DEFAULT_CHI2_MAX, bounds=(0, None), inclusive_bounds=(False, True))
    k = param.Integer(DEFAULT_GROUPS, bounds=(FEWEST_GROUPS, MOST_GROUPS))
    show_groups = param.Boolean(False)
    colour_mode = param.Selector(
        objects=[ONE_CHANNEL, DIFFERENCE, DOMINANT, BLEND, DENSITY, COLUMN]
    )
    colour_channel = param.String("f1")
    colour_minus = param.String("f1")
    colour_column = param.String("chi2_red")
    drag = param.Selector(objects=[BOX, LASSO, PAN, ZOOM])
    planes = param.Parameter((), doc="A Plane for each view")
    brushes = param.Parameter((), doc="At most one Brush for each pair of columns")
    renamed = param.Dict({}, doc="The visitor's own names, by M and channel")
    reset_zoom = param.Event()

    def __init__(self, store: Store) -> None:
        super().__init__(n_channels=store.default_channels, planes=opening_planes(store))
        self.store = store
        if "fe_h" in store.column_names():
            self.colour_column = "fe_h"

    @property
    def chi2_max(self) -> float:
        return float(self.chi2_limit) if self.use_chi2_cut else inf

    @property
    def selection(self) -> AllOf | None:
        """Brushes intersect."""
        return AllOf(parts=tuple(brush.shape for brush in self.brushes)) if self.brushes else None

    @property
    def channel_names(self) -> dict[str, str]:
        suggested = self._suggested_names(self.n_channels)
        return {f: self.renamed.get((self.n_channels, f), name) for f, name in suggested.items()}

    def label(self, name: str) -> str:
        """A column's label and unit, or a fraction's label and its channel's name."""
        names = self.channel_names
        return f"{name} ({names[name]})" if name in names else describe(name).title

    def references(self, plane: Plane) -> tuple[ColumnRef, ColumnRef]:
        x, y = (ColumnRef.at(axis.name, self.n_channels) for axis in (plane.x, plane.y))
        return x, y

    def set_channels(self, n_channels: int) -> None:
        """Change M. Colours and axes stay with the channel of the same name, where there is one."""
        before, after = (self._suggested_names(m) for m in (self.n_channels, n_channels))
        moved = {old: new for old in before for new in after if before[old] == after[new]}
        for old in before:
            unclaimed = [new for new in after if new not in moved.values()]
            moved.setdefault(old, old if old in unclaimed else (unclaimed or list(after))[0])
        available = self.store.column_names(n_channels)

        def follow(name: str) -> str:
            return moved.get(name, name if name in available else "chi2_red")

        def follow_axis(axis: Axis) -> Axis:
            return replace(axis, name=follow(axis.name))

        self.param.update(
            n_channels=n_channels,
            colour_channel=follow(self.colour_channel),
            colour_minus=follow(self.colour_minus),
            colour_column=follow(self.colour_column),
            planes=tuple(Plane(follow_axis(p.x), follow_axis(p.y)) for p in self.planes),
        )

    def set_colour_mode(self, mode: str) -> None:
        """A channel less itself shows nothing, so a difference opens on Paper II's pair."""
        changes = {"colour_mode": mode}
        if mode == DIFFERENCE and self.colour_channel == self.colour_minus:
            names = self._suggested_names(self.n_channels)
            delayed = [f for f, name in names.items() if name == "SN Ia"] or list(names)
            changes |= {"colour_channel": delayed[-1], "colour_minus": "f1"}
        self.param.update(**changes)

    def set_plane(self, view: int, plane: Plane) -> None:
        self.planes = (*self.planes[:view], plane, *self.planes[view + 1 :])

    def add_brush(self, brush: Brush) -> None:
        others = (old for old in self.brushes if (old.x, old.y) != (brush.x, brush.y))
        self.brushes = (*others, brush)

    def remove_brush(self, place: int) -> None:
        self.brushes = (*self.brushes[:place], *self.brushes[place + 1 :])

    def rename(self, channel: str, name: str) -> None:
        """An empty name brings the suggested one back."""
        name = name.strip()[:LONGEST_NAME] or self._suggested_names(self.n_channels)[channel]
        self.renamed = self.renamed | {(self.n_channels, channel): name}

    def _suggested_names(self, n_channels: int) -> dict[str, str]:
        return dict(zip(fraction_columns(n_channels), self.store.names(n_channels), strict=True))
