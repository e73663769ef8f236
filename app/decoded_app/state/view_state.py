"""Everything that one visitor has chosen, as the parameters that the controls are built from."""

import hashlib
from collections.abc import Callable
from math import inf
from typing import Any

import param

from decoded_app.dataset import Dataset
from decoded_app.state.pages import EXPLORE, PAGES
from decoded_app.state.snapshot import (
    CHI2_LIMITS,
    LONGEST_NAME,
    MOST_COLOUR_RANGES,
    MOST_PARTS,
    Part,
    Snapshot,
    model_label,
    require_room,
    suggested_names,
)
from decoded_app.state.uploads import Upload
from decoded_app.state.view_spec import (
    COLOUR_MAPS,
    MIXTURE,
    MOST_VIEWS,
    ViewSpec,
    Window,
    next_view,
    opening_planes,
)
from nmf_core.columns import ANOMALIES, CARRIED, PROCESSES, depends_on_model, describe
from nmf_core.errors import InputError
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS, MAX_GROUPS, MIN_GROUPS
from nmf_core.selection import FORMULA, InGroup, Selection
from nmf_core.store import Model, Store

# Saved views hold these keys, so they never change. Their labels may.
ONE_CHANNEL, DIFFERENCE, DOMINANT = "channel", "difference", "dominant"
BLEND, DENSITY, COLUMN = "blend", "density", "column"
BOX, LASSO, PAN, ZOOM = "box", "lasso", "pan", "zoom"

_COLOUR_MODES = {
    "One channel": ONE_CHANNEL, "Difference of two": DIFFERENCE, "Dominant channel": DOMINANT,
    "Blend of all": BLEND, "Density": DENSITY, "Any column": COLUMN,
}  # fmt: skip
_DERIVED = "Derived"
_TOPICS = (
    _DERIVED, "Channels", "Fit", "Position and velocity", "Orbit", "Star", "[X/Fe]", "[X/H]",
    ANOMALIES, PROCESSES, "Residuals", "Model", "Errors", "Astrometry", CARRIED,
)  # fmt: skip
_FREE_TEXT_OPTIONS = {"search"}
_LONGEST_KEY = 200


class ViewState(param.Parameterized):
    """One visitor's choices. Change one by assigning a new value, never in place.

    Parameters
    ----------
    stored : Dataset
        The store that is shown, without any refits.
    """

    model = param.Parameter(label="Number of channels, M", doc="An M, or the key of a refit")
    use_chi2_cut = param.Boolean(True, label="Cut", doc="Whether poorly fitted stars are hidden")
    chi2_limit = param.Number(
        DEFAULT_CHI2_MAX,
        bounds=(0, None),
        inclusive_bounds=(False, True),
        softbounds=CHI2_LIMITS,
        label="Reduced χ² below",
        doc="The reduced χ² from which a fit counts as a failure, whether or not the cut is on",
    )
    k = param.Integer(
        DEFAULT_GROUPS,
        bounds=(MIN_GROUPS, MAX_GROUPS),
        label="Groups, k",
        doc="The number of groups of stars with similar fractions",
    )
    parts = param.Parameter((), doc="The Parts whose intersection is the selection")
    subsets = param.Parameter((), doc="The Subsets that the visitor has named")
    derived = param.Dict({}, doc="The expression of each derived column, by its name")
    renamed = param.Parameter((), doc="The model, column and new name of each renamed channel")

    page: "param.Selector[str]" = param.Selector(
        objects={page.label: key for key, page in PAGES.items()},
        label="Page",
        doc="The page that is open",
    )
    figures = param.Dict({}, doc="The key of the figure last chosen on each page")
    options = param.Dict({}, doc="The figures' options that have been changed, by name")
    planes = param.Parameter((), doc="The ViewSpec of each linked view")
    zooms = param.Dict({}, doc="The Window of each linked view that is zoomed, by its index")
    maximised = param.Parameter(None, doc="The index of the linked view that is shown alone")
    show_groups = param.Boolean(False, label="Medians", doc="Whether the groups' medians are drawn")
    colour_mode: "param.Selector[str]" = param.Selector(
        objects=_COLOUR_MODES, label="Colour by", doc="What the linked views' colours show"
    )
    colour_channel = param.String("f1", label="Channel", doc="The fraction that is shown")
    colour_minus = param.String("f1", label="Minus", doc="The fraction that is subtracted")
    colour_column = param.String("chi2_red", label="Column", doc="The column that is shown")
    colour_map: "param.Selector[str]" = param.Selector(
        objects=COLOUR_MAPS, label="Colour map", doc="The palette of the linked views"
    )
    colour_ranges = param.Dict({}, doc="The ends of the colour bar, by what the colours measure")
    drag: "param.Selector[str]" = param.Selector(
        objects={"Box": BOX, "Lasso": LASSO, "Pan": PAN, "Zoom": ZOOM},
        label="Dragging (double-click resets a zoom)",
        doc="What dragging the mouse does in a linked view",
    )

    dataset = param.Parameter(doc="The Dataset, with the visitor's refits")
    uploads = param.Parameter((), doc="The visitor's own tables, each as an Upload")
    views_opened = param.Integer(0, doc="How many links and view files have replaced the state")
    notice = param.String(doc="Text that is shown in a banner until it is dismissed")

    def __init__(self, stored: Dataset) -> None:
        store = stored.store
        super().__init__(dataset=stored, model=store.default_channels, planes=opening_planes(store))
        self.stored = stored
        self._snapshot: Snapshot | None = None
        self._followed: dict[object, tuple[tuple[str, ...], Model, tuple[str, ...]]] = {}
        """By control: the columns that `set_model` gave it, and the model and columns chosen."""
        if "fe_h" in store.column_names():
            self.colour_column = "fe_h"

    @property
    def store(self) -> Store:
        """The store, with the visitor's refits."""
        store: Store = self.dataset.store
        return store

    @property
    def snapshot(self) -> Snapshot:
        """An immutable copy of the choices, which is the same object until one changes."""
        values, last = {name: getattr(self, name) for name in IN_SNAPSHOT}, self._snapshot
        if last is None or any(getattr(last, name) is not value for name, value in values.items()):
            last = self._snapshot = Snapshot.model_construct(**values)
        return last

    def watch(
        self, callback: Callable[[], object], select: Callable[[Snapshot], object] = lambda s: s
    ) -> None:
        """Call `callback` whenever what `select` takes from the snapshot has changed."""
        last = select(self.snapshot)

        def compare(*_: object) -> None:
            nonlocal last
            previous, last = last, select(self.snapshot)
            if last != previous:
                callback()

        self.param.watch(compare, IN_SNAPSHOT)

    def menu(self, name: str) -> dict[str, dict[Any, str]]:
        """Return the labels of a parameter's possible values, by heading and then by value."""
        match name:
            case "model":
                return {"": {model: str(model) for model in self.dataset.models}}
            case "colour_channel" | "colour_minus":
                snapshot = self.snapshot
                return {"": {f: snapshot.label(f) for f in snapshot.channel_names}}
            case "colour_column":
                return column_choices(self.snapshot)
        return {"": {key: label for label, key in self.param[name].get_range().items()}}

    def choose(self, name: str, value: Any) -> None:
        """Set a parameter as its control does, along with those that must follow it."""
        match name:
            case "model":
                self.set_model(value)
            case "chi2_limit":
                self.param.update(chi2_limit=value, use_chi2_cut=True)
            case "k":  # without the medians, k would seem to do nothing on the Explore page
                self.param.update(k=value, show_groups=self.show_groups or self.page == EXPLORE)
            case "colour_mode":
                pair = self._colour_pair(value, self.model, self.colour_channel, self.colour_minus)
                self.param.update(colour_mode=value, **pair)
            case _:
                setattr(self, name, value)

    def set_model(self, model: Model) -> None:
        """Change M. Colours and axes stay with the channel of the same name, where there is one.

        Those that have none take another channel, until a model that has theirs is chosen again.
        """
        snapshot, columns = self.snapshot, self.dataset.column_names(self.model)

        def follow(control: object, *names: str) -> tuple[str, ...]:
            shown, origin, chosen = self._followed.get(control, ((), self.model, names))
            if shown != names or origin not in self.dataset.models:
                origin, chosen = self.model, names
            shown = _matching_columns(self.dataset, origin, model, chosen)
            self._followed[control] = shown, origin, chosen
            return shown

        def follow_plane(view: int, plane: ViewSpec) -> ViewSpec:
            names = iter(follow(view, *(axis.name for axis in plane.axes)))
            return plane.with_columns(lambda _: next(names))

        options = {
            name: "\n".join(dict.fromkeys(follow(name, *value.split("\n"))))
            for name, value in self.options.items()
            if isinstance(value, str)
            and name not in _FREE_TEXT_OPTIONS
            and set(value.split("\n")).intersection(columns)
        }
        pair = *follow("channel", self.colour_channel), *follow("minus", self.colour_minus)
        self.param.update(
            model=model,
            **self._colour_pair(self.colour_mode, model, *pair),
            colour_column=follow("column", self.colour_column)[0],
            options=self.options | options,
            zooms={
                view: window
                for view, window in self.zooms.items()
                if self.planes[view].kind != MIXTURE
                and not any(column.n_channels for column in snapshot.references(self.planes[view]))
            },
            planes=tuple(follow_plane(*each) for each in enumerate(self.planes)),
        )

    def set_plane(self, view: int, plane: ViewSpec) -> None:
        """Change a linked view. Its zoom is reset if that changes its coordinates."""
        self._check_view(plane)
        kept = plane.keeps_zoom_of(self.planes[view])
        self.param.update(
            planes=(*self.planes[:view], plane, *self.planes[view + 1 :]),
            zooms={other: window for other, window in self.zooms.items() if kept or other != view},
        )

    def set_planes(self, planes: tuple[ViewSpec, ...]) -> None:
        """Replace all the linked views."""
        if not 0 < len(planes) <= MOST_VIEWS:
            raise InputError(f"There can be 1 to {MOST_VIEWS} linked views.")
        for plane in planes:
            self._check_view(plane)
        self.param.update(planes=tuple(planes), zooms={}, maximised=None)

    def add_view(self, plane: ViewSpec | None = None) -> None:
        """Add a linked view after the others: by default, a plane that is not shown yet."""
        if len(self.planes) >= MOST_VIEWS:
            raise InputError(f"There can be {MOST_VIEWS} linked views; remove one first.")
        plane = plane or next_view(self.store, self.model, self.planes)
        self._check_view(plane)
        self.param.update(planes=(*self.planes, plane), maximised=None)

    def remove_view(self, view: int) -> None:
        """Remove a linked view. A brush that was drawn in it stays in the selection."""
        if len(self.planes) == 1:
            raise InputError("The last linked view cannot be removed.")
        self.param.update(
            planes=(*self.planes[:view], *self.planes[view + 1 :]),
            zooms={n - (n > view): window for n, window in self.zooms.items() if n != view},
            maximised=None,
        )

    def set_colour_range(self, limits: tuple[float, float] | None) -> None:
        """Set the ends of the colour bar for what the colours show now; None resets them."""
        key = self.snapshot.colour_key
        ranges = [(other, ends) for other, ends in self.colour_ranges.items() if other != key]
        if limits is not None:
            if not -inf < limits[0] < limits[1] < inf:
                raise InputError("The colour range must be finite and rise.")
            ranges.append((key, (float(limits[0]), float(limits[1]))))
        self.colour_ranges = dict(ranges[-MOST_COLOUR_RANGES:])

    def set_zoom(self, view: int, window: Window | None) -> None:
        """Zoom a linked view or, given None, reset it."""
        self.zooms = {place: w for place, w in (self.zooms | {view: window}).items() if w}

    def set_option(self, name: str, value: object) -> None:
        """Set one of the figures' options."""
        self.options = self.options | {name: value}

    def set_uploads(self, uploads: tuple[Upload, ...]) -> None:
        """Replace the visitor's tables, and close the uploaded star, whose row may have moved."""
        options = {name: value for name, value in self.options.items() if name != "own_star"}
        self.param.update(uploads=uploads, options=options)

    def show_figure(self, page: str, figure: str) -> None:
        """Open a page at one of its figures, both given by their keys."""
        self.param.update(page=page, figures=self.figures | {page: figure})

    def show_star(self, row: int) -> None:
        """Open the figure of the star in this row of the store."""
        self.set_option("star", row)
        self.show_figure("stars", "star")

    def select_group(self, group: int, drawn: Snapshot) -> None:
        """Select one of the groups that were drawn for a snapshot."""
        members = InGroup(group=group, n_channels=drawn.model, k=drawn.k, chi2_max=drawn.chi2_max)
        label = f"Group {group} of {drawn.k:,} at {model_label(drawn.model)}"
        self.add_part(Part(selection=members, label=label, slot="group"))

    def add_part(self, part: Part) -> None:
        """Narrow the selection by a part, which replaces any other in its slot."""
        kept = [
            old for old in self.parts if old != part and (not old.slot or old.slot != part.slot)
        ]
        if len(kept) >= MOST_PARTS:
            raise InputError(f"A selection has up to {MOST_PARTS} parts; remove one first.")
        require_room(each.selection for each in (*kept, part))
        self.parts = (*kept, part)

    def select_only(self, selection: Selection, label: str) -> None:
        """Replace the whole selection."""
        require_room([selection])
        self.parts = (Part(selection=selection, label=label),)

    def remove_part(self, key: str) -> None:
        """Drop the part with this `Part.key`, if it is still there."""
        self.parts = tuple(part for part in self.parts if part.key != key)

    def rename(self, channel: str, name: str) -> None:
        """Rename a channel of the model. An empty name brings the suggested one back."""
        name = name.strip()[:LONGEST_NAME] or suggested_names(self.store, self.model)[channel]
        others = (entry for entry in self.renamed if entry[:2] != (self.model, channel))
        self.renamed = (*others, (self.model, channel, name))

    def _check_view(self, plane: ViewSpec) -> None:
        for name in plane.column_names:
            self.dataset.check_column(name, self.model)

    def _colour_pair(self, mode: str, model: Model, channel: str, minus: str) -> dict[str, str]:
        """Return the two channels, or Paper II's pair in place of a channel minus itself."""
        if mode == DIFFERENCE and channel == minus:
            names = suggested_names(self.store, model)
            delayed = [f for f, name in names.items() if name == "SN Ia"] or list(names)
            channel, minus = delayed[-1], "f1"
        return {"colour_channel": channel, "colour_minus": minus}


IN_SNAPSHOT = [name for name in Snapshot.model_fields if name in ViewState.param]


def _matching_columns(
    dataset: Dataset, origin: Model, model: Model, names: tuple[str, ...]
) -> tuple[str, ...]:
    """Return the columns at `model` that best stand for these at `origin`.

    Different channels stay different for as long as the model has enough of them.
    """
    before, after = (suggested_names(dataset.store, m) for m in (origin, model))
    namesakes = {old: new for old in before for new in after if before[old] == after[new]}
    namesakes |= {old: old for old in before if before[old] == after.get(old)}
    wanted = [name.removeprefix("e_") for name in names if name.removeprefix("e_") in before]
    moved: dict[str, str] = {}
    for old in sorted(dict.fromkeys(wanted), key=lambda channel: channel not in namesakes):
        unclaimed = [new for new in after if new not in namesakes.values()]
        ranked = [namesakes.get(old), old if old in unclaimed else None, *unclaimed, *after]
        moved[old] = next((new for new in ranked if new and new not in moved.values()), "f1")
    moved |= {f"e_{old}": f"e_{new}" for old, new in moved.items()}
    available = dataset.column_names(model)
    return tuple(
        moved.get(name, name if name in available or not depends_on_model(name) else "chi2_red")
        for name in names
    )


def column_choices(snapshot: Snapshot) -> dict[str, dict[str, str]]:
    """Return the label of every column, by topic and then by name."""
    choices: dict[str, dict[str, str]] = {topic: {} for topic in _TOPICS}
    for name in snapshot.dataset.column_names(snapshot.model):
        choices[describe(name).topic][name] = snapshot.label(name)
    # A derived column that has been removed stays on offer while it is in use.
    in_use = [snapshot.colour_column, *(a.name for p in snapshot.planes for a in p.axes)]
    in_use += [value for value in snapshot.options.values() if isinstance(value, str)]
    derived = [*snapshot.formulas, *(name for name in in_use if name.startswith(FORMULA))]
    choices[_DERIVED] = {name: snapshot.label(name)[:_LONGEST_KEY] for name in derived}
    return {topic: columns for topic, columns in choices.items() if columns}


def column_named(snapshot: Snapshot, key: str) -> str:
    """Return the name of the column that a menu's key stands for, or raise an InputError."""
    for labels in column_choices(snapshot).values():
        for name in labels:
            if menu_key(name) == key:
                return name
    raise InputError("That column is no longer on offer.")


def menu_key(value: object) -> str:
    """Return the text that stands for a value in a menu.

    A derived column is named by its formula, which can hold megabytes of ids.
    """
    text = str(value)
    return text if len(text) <= _LONGEST_KEY else hashlib.sha256(ascii(text).encode()).hexdigest()
