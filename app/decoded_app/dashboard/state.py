"""Everything that one visitor has chosen."""

from dataclasses import replace
from math import inf

import param
from pydantic import BaseModel

from decoded_app.dashboard.planes import Axis, Plane, opening_planes
from decoded_app.dataset import Dataset
from decoded_app.figures.figure import AnyColumn, Figure
from decoded_app.figures.pages import FIGURES, PAGES
from decoded_app.figures.stars import Choices, column_label
from nmf_core.columns import fraction_columns
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS, FEWEST_GROUPS, MOST_GROUPS
from nmf_core.selection import AllOf, ColumnRef, Selection

ONE_CHANNEL, DIFFERENCE, DOMINANT = "One channel", "Difference of two", "Dominant channel"
BLEND, DENSITY, COLUMN = "Blend of all", "Density", "Any column"
BOX, LASSO, PAN, ZOOM = "Box", "Lasso", "Pan", "Zoom"
LONGEST_NAME = 24
EXPLORE = "Explore"
QUESTIONS = {EXPLORE: "Where are the channels?"} | {name: p.question for name, p in PAGES.items()}


class Part(BaseModel, frozen=True):
    """One of the conditions that make up the selection."""

    selection: Selection
    label: str
    slot: str | tuple[ColumnRef, ColumnRef]
    """A new part replaces the one in its slot. A brush's slot is the columns it was drawn on."""


class ViewState(param.Parameterized):
    page = param.Selector(objects=list(QUESTIONS))
    figures = param.Dict({}, doc="By page, the key of the figure last chosen there")
    options = param.Dict({}, doc="The figures' options that have been changed, by name")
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
    parts = param.Parameter((), doc="The Parts, which intersect")
    renamed = param.Dict({}, doc="The visitor's own names, by M and channel")
    reset_zoom = param.Event()

    def __init__(self, dataset: Dataset) -> None:
        store = dataset.store
        super().__init__(n_channels=store.default_channels, planes=opening_planes(store))
        self.dataset, self.store = dataset, store
        if "fe_h" in store.column_names():
            self.colour_column = "fe_h"

    @property
    def chi2_max(self) -> float:
        return float(self.chi2_limit) if self.use_chi2_cut else inf

    @property
    def selection(self) -> AllOf | None:
        return AllOf(parts=tuple(part.selection for part in self.parts)) if self.parts else None

    @property
    def choices(self) -> Choices:
        names = tuple(self.channel_names.values())
        return Choices(
            self.n_channels, self.k, self.chi2_limit, self.chi2_max, self.selection, names
        )

    @property
    def figure(self) -> Figure | None:
        """The one that is shown, on a page of figures."""
        if self.page not in PAGES:
            return None
        return FIGURES[self.figures.get(self.page, PAGES[self.page].figures[0].key)]

    @property
    def channel_names(self) -> dict[str, str]:
        suggested = self._suggested_names(self.n_channels)
        return {f: self.renamed.get((self.n_channels, f), name) for f, name in suggested.items()}

    def label(self, name: str) -> str:
        return column_label(name, tuple(self.channel_names.values()))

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
            options=self.options
            | {
                option.name: follow(column)
                for figure in FIGURES.values()
                for option in figure.options
                if isinstance(option, AnyColumn) and (column := self.options.get(option.name))
            },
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

    def set_k(self, k: int) -> None:
        """On the Explore page, k would otherwise seem to do nothing."""
        self.param.update(k=k, show_groups=self.show_groups or self.page == EXPLORE)

    def set_option(self, name: str, value: object) -> None:
        self.options = self.options | {name: value}

    def show_figure(self, key: str) -> None:
        for name, page in PAGES.items():
            if any(figure.key == key for figure in page.figures):
                self.param.update(page=name, figures=self.figures | {name: key})

    def add_part(self, part: Part) -> None:
        self.parts = (*(old for old in self.parts if old.slot != part.slot), part)

    def remove_part(self, place: int) -> None:
        self.parts = (*self.parts[:place], *self.parts[place + 1 :])

    def rename(self, channel: str, name: str) -> None:
        """An empty name brings the suggested one back."""
        name = name.strip()[:LONGEST_NAME] or self._suggested_names(self.n_channels)[channel]
        self.renamed = self.renamed | {(self.n_channels, channel): name}

    def _suggested_names(self, n_channels: int) -> dict[str, str]:
        return dict(zip(fraction_columns(n_channels), self.store.names(n_channels), strict=True))
