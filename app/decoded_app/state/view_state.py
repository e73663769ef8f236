"""Everything that one visitor has chosen."""

import hashlib
from dataclasses import replace
from math import inf

import param

from decoded_app.dataset import Dataset
from decoded_app.figures.figure import Figure
from decoded_app.figures.gallery import COLUMN_OPTIONS, FIGURES, PAGES
from decoded_app.state.planes import ViewAxes, ViewAxis, Window, opening_planes
from decoded_app.state.snapshot import (
    LONGEST_NAME,
    MOST_PARTS,
    Part,
    Snapshot,
    model_label,
    require_room,
)
from nmf_core.columns import CARRIED, depends_on_model, describe
from nmf_core.errors import InputError
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS, MAX_GROUPS, MIN_GROUPS
from nmf_core.selection import FORMULA, AllOf, ColumnRef, InGroup, Selection
from nmf_core.store import Model, Store

ONE_CHANNEL, DIFFERENCE, DOMINANT = "One channel", "Difference of two", "Dominant channel"
BLEND, DENSITY, COLUMN = "Blend of all", "Density", "Any column"
BOX, LASSO, PAN, ZOOM = "Box", "Lasso", "Pan", "Zoom"
EXPLORE = "Explore"
QUESTIONS = {EXPLORE: "Where are the channels?"} | {name: p.question for name, p in PAGES.items()}


class ViewState(param.Parameterized):
    page: "param.Selector[str]" = param.Selector(objects=list(QUESTIONS))
    figures = param.Dict({}, doc="By page, the key of the figure last chosen there")
    options = param.Dict({}, doc="The figures' options that have been changed, by name")
    dataset = param.Parameter(doc="The store, with the visitor's refits")
    model = param.Parameter(doc="An M, or the name of a refit")
    use_chi2_cut = param.Boolean(True)
    chi2_limit = param.Number(DEFAULT_CHI2_MAX, bounds=(0, None), inclusive_bounds=(False, True))
    k = param.Integer(DEFAULT_GROUPS, bounds=(MIN_GROUPS, MAX_GROUPS))
    show_groups = param.Boolean(False)
    colour_mode: "param.Selector[str]" = param.Selector(
        objects=[ONE_CHANNEL, DIFFERENCE, DOMINANT, BLEND, DENSITY, COLUMN]
    )
    colour_channel = param.String("f1")
    colour_minus = param.String("f1")
    colour_column = param.String("chi2_red")
    drag: "param.Selector[str]" = param.Selector(objects=[BOX, LASSO, PAN, ZOOM])
    planes = param.Parameter((), doc="A Plane for each view")
    parts = param.Parameter((), doc="The Parts, which intersect")
    renamed = param.Dict({}, doc="The visitor's own names, by M and channel")
    zooms = param.Dict({}, doc="By view, the Window that it has been zoomed to")
    subsets = param.Parameter(())
    derived = param.Dict({}, doc="The expression of each derived column, by its name")
    upload = param.Parameter(None)
    views_opened = param.Integer(0, doc="How many links and view files have replaced the state")
    notice = param.String(doc="Shown in a banner until it is dismissed")

    def __init__(self, stored: Dataset) -> None:
        store = stored.store
        super().__init__(dataset=stored, model=store.default_channels, planes=opening_planes(store))
        self.stored = stored
        if "fe_h" in store.column_names():
            self.colour_column = "fe_h"

    @property
    def store(self) -> Store:
        store: Store = self.dataset.store
        return store

    @property
    def chi2_max(self) -> float:
        return float(self.chi2_limit) if self.use_chi2_cut else inf

    @property
    def selection(self) -> AllOf | None:
        return AllOf(parts=tuple(part.selection for part in self.parts)) if self.parts else None

    @property
    def choices(self) -> Snapshot:
        return Snapshot(
            self.model,
            self.k,
            self.chi2_limit,
            self.chi2_max,
            self.selection,
            tuple(self.channel_names.values()),
            tuple((subset.name, subset.selection) for subset in self.subsets),
            tuple(self.derived.items()),
            self.upload,
        )

    @property
    def figure(self) -> Figure | None:
        """The one that is shown, on a page of figures."""
        if self.page not in PAGES:
            return None
        return FIGURES[self.figures.get(self.page, PAGES[self.page].figures[0].key)]

    @property
    def channel_names(self) -> dict[str, str]:
        suggested = self._suggested_names(self.model)
        return {f: self.renamed.get((self.model, f), name) for f, name in suggested.items()}

    def label(self, name: str) -> str:
        return self.choices.labeller(self.store)(name)

    def references(self, plane: ViewAxes) -> tuple[ColumnRef, ColumnRef]:
        x, y = (ColumnRef.at(axis.name, self.model) for axis in (plane.x, plane.y))
        return x, y

    def set_model(self, model: Model) -> None:
        """Change M. Colours and axes stay with the channel of the same name, where there is one."""
        before, after = (self._suggested_names(m) for m in (self.model, model))
        moved = {old: new for old in before for new in after if before[old] == after[new]}
        for old in before:
            unclaimed = [new for new in after if new not in moved.values()]
            moved.setdefault(old, old if old in unclaimed else (unclaimed or list(after))[0])
        moved |= {f"e_{old}": f"e_{new}" for old, new in moved.items()}
        available = self.dataset.column_names(model)

        def follow(name: str) -> str:
            return moved.get(
                name, name if name in available or not depends_on_model(name) else "chi2_red"
            )

        def follow_axis(axis: ViewAxis) -> ViewAxis:
            return replace(axis, name=follow(axis.name))

        pair = follow(self.colour_channel), follow(self.colour_minus)
        self.param.update(
            model=model,
            **self._colour_pair(self.colour_mode, model, *pair),
            colour_column=follow(self.colour_column),
            options=self.options
            | {
                name: follow(column)
                for name in COLUMN_OPTIONS
                if (column := self.options.get(name))
            },
            zooms={
                view: self.zooms[view]
                for view, plane in enumerate(self.planes)
                if view in self.zooms and not any(r.n_channels for r in self.references(plane))
            },
            planes=tuple(ViewAxes(follow_axis(p.x), follow_axis(p.y)) for p in self.planes),
        )

    def set_colour_mode(self, mode: str) -> None:
        pair = self._colour_pair(mode, self.model, self.colour_channel, self.colour_minus)
        self.param.update(colour_mode=mode, **pair)

    def set_plane(self, view: int, plane: ViewAxes) -> None:
        zooms = {other: window for other, window in self.zooms.items() if other != view}
        self.param.update(
            planes=(*self.planes[:view], plane, *self.planes[view + 1 :]), zooms=zooms
        )

    def set_zoom(self, view: int, window: Window | None) -> None:
        self.zooms = {place: w for place, w in (self.zooms | {view: window}).items() if w}

    def set_k(self, k: int) -> None:
        """On the Explore page, k would otherwise seem to do nothing."""
        self.param.update(k=k, show_groups=self.show_groups or self.page == EXPLORE)

    def set_option(self, name: str, value: object) -> None:
        self.options = self.options | {name: value}

    def show_figure(self, key: str) -> None:
        for name, page in PAGES.items():
            if any(figure.key == key for figure in page.figures):
                self.param.update(page=name, figures=self.figures | {name: key})

    def show_star(self, row: int) -> None:
        self.set_option("star", row)
        self.show_figure("star")

    def select_group(self, group: int, drawn: Snapshot) -> None:
        members = InGroup(group=group, n_channels=drawn.model, k=drawn.k, chi2_max=drawn.chi2_max)
        label = f"Group {group} of {drawn.k:,} at {model_label(drawn.model)}"
        self.add_part(Part(selection=members, label=label, slot="group"))

    def add_part(self, part: Part) -> None:
        kept = [
            old for old in self.parts if old != part and (not old.slot or old.slot != part.slot)
        ]
        if len(kept) >= MOST_PARTS:
            raise InputError(f"A selection has up to {MOST_PARTS} parts; remove one first.")
        require_room(each.selection for each in (*kept, part))
        self.parts = (*kept, part)

    def select_only(self, selection: Selection, label: str) -> None:
        require_room([selection])
        self.parts = (Part(selection=selection, label=label),)

    def remove_part(self, key: str) -> None:
        """Drop the part with this `Part.key`, if it is still there."""
        self.parts = tuple(part for part in self.parts if part.key != key)

    def rename(self, channel: str, name: str) -> None:
        """An empty name brings the suggested one back."""
        name = name.strip()[:LONGEST_NAME] or self._suggested_names(self.model)[channel]
        self.renamed = self.renamed | {(self.model, channel): name}

    def _colour_pair(self, mode: str, model: Model, channel: str, minus: str) -> dict[str, str]:
        """A channel less itself shows nothing, so Paper II's pair takes its place."""
        if mode == DIFFERENCE and channel == minus:
            names = self._suggested_names(model)
            delayed = [f for f, name in names.items() if name == "SN Ia"] or list(names)
            channel, minus = delayed[-1], "f1"
        return {"colour_channel": channel, "colour_minus": minus}

    def _suggested_names(self, model: Model) -> dict[str, str]:
        return dict(zip(self.store.channels(model), self.store.names(model), strict=True))


_DERIVED = "Derived"
_TOPICS = (
    _DERIVED, "Channels", "Fit", "Position and velocity", "Orbit", "Star", "[X/Fe]", "[X/H]",
    "Residuals", "Model", "Errors", "Astrometry", CARRIED,
)  # fmt: skip
_LONGEST_KEY = 200


def menu_key(value: object) -> str:
    """Return the text that stands for a value in a menu.

    A derived column is named by its formula, which can hold megabytes of ids.
    """
    text = str(value)
    return text if len(text) <= _LONGEST_KEY else hashlib.sha256(ascii(text).encode()).hexdigest()


def column_choices(state: ViewState) -> dict[str, dict[str, str]]:
    """Labels by name, for each topic that the store has."""
    choices: dict[str, dict[str, str]] = {topic: {} for topic in _TOPICS}
    label = state.choices.labeller(state.store)
    for name in state.dataset.column_names(state.model):
        choices[describe(name).topic][name] = label(name)
    # A derived column that has been removed stays on offer while it is in use.
    in_use = [state.colour_column, *(a.name for p in state.planes for a in (p.x, p.y))]
    in_use += [value for value in state.options.values() if isinstance(value, str)]
    derived = [name for name, _ in state.choices.formulas]
    derived += [name for name in in_use if name.startswith(FORMULA)]
    choices[_DERIVED] = {name: label(name)[:_LONGEST_KEY] for name in derived}
    return {topic: columns for topic, columns in choices.items() if columns}
