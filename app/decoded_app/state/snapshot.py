"""A visitor's choices as immutable values, which can be compared, saved and read by threads."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from math import inf, isfinite
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, FiniteFloat, InstanceOf, ValidationInfo, field_validator

from decoded_app.dataset import Dataset
from decoded_app.state.uploads import Upload
from decoded_app.state.view_spec import MOST_VIEWS, ViewSpec, Window
from nmf_core.columns import describe
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS, MAX_GROUPS, MIN_GROUPS
from nmf_core.selection import FORMULA, AllOf, ColumnRef, Selection
from nmf_core.selection.syntax import Size, model_references
from nmf_core.store import Model, Store

LONGEST_NAME = 24
MOST_PARTS = 30
MOST_SUBSETS = 20
MOST_DERIVED = 20
MOST_COLOUR_RANGES = 20
CHI2_LIMITS = (0.01, 1e6)
_LONGEST_LABEL = 60
_STARS_PER_GROUP = 30
_ROUND_GROUP_COUNTS = (MIN_GROUPS, 5, 10, 20, 50, 100, 200, 500, 1000, DEFAULT_GROUPS)
_MODELS_SUFFIX = re.compile(r" at (M=[0-9]+|R[0-9]+)(( and |, )(M=[0-9]+|R[0-9]+|k=[0-9,]+))*$")
_CUT = Size(terms=3, depth=2, characters=100)

Name = Annotated[str, Field(min_length=1, max_length=LONGEST_NAME)]


class Part(BaseModel, frozen=True):
    """One of the conditions that make up the selection."""

    selection: Selection
    label: str
    """Shortened if long, and completed with the M and k that the selection was made at."""
    slot: str | tuple[ColumnRef, ColumnRef] | None = None
    """A new part replaces the one in its slot. A brush's slot is the columns it was drawn on."""

    @field_validator("label")
    @classmethod
    def _complete_label(cls, label: str, info: ValidationInfo) -> str:
        selection = info.data.get("selection")
        return _label_with_models(label, selection) if selection else label

    @property
    def key(self) -> str:
        """An id for the part in the browser, whose list may lag behind the selection."""
        return hashlib.sha256(ascii((self.label, self.selection.text())).encode()).hexdigest()[:12]


class Subset(BaseModel, frozen=True):
    """A selection that the visitor has named."""

    name: Name
    selection: Selection
    overlaid: bool = False
    colour: Annotated[int, Field(ge=0)] = 0
    """A place in the palette, which it keeps whatever happens to other subsets."""

    @cached_property
    def models(self) -> str:
        """The models that its stars were chosen at, such as "M=4"; empty if none matters."""
        return ", ".join(map(model_label, model_references(self.selection.text())[0]))

    def apart_from(self, others: Iterable["Subset"]) -> Self:
        """Return the subset with its own colour or, if another has that, the first free one."""
        taken = {other.colour for other in others}
        colour = next(each for each in (self.colour, *range(len(taken) + 1)) if each not in taken)
        return self.model_copy(update={"colour": colour})


class Layout(BaseModel, frozen=True):
    """The choices of what to look at and how to draw it, which change no star's numbers."""

    page: str = "explore"
    figures: Mapping[str, str] = {}
    options: Mapping[str, int | FiniteFloat | str] = {}
    planes: Annotated[tuple[ViewSpec, ...], Field(min_length=1, max_length=MOST_VIEWS)]
    zooms: Mapping[int, Window] = {}
    maximised: int | None = None
    show_groups: bool = False
    colour_mode: str = "channel"
    colour_channel: str = "f1"
    colour_minus: str = "f1"
    colour_column: str = "fe_h"
    colour_map: str = "auto"
    colour_ranges: Annotated[
        Mapping[str, tuple[FiniteFloat, FiniteFloat]], Field(max_length=MOST_COLOUR_RANGES)
    ] = {}
    drag: str = "box"


class Choices(Layout, frozen=True):
    """The fields that a snapshot and a saved view share. `ViewState` documents each."""

    model: Model
    use_chi2_cut: bool = True
    chi2_limit: Annotated[float, Field(ge=CHI2_LIMITS[0], le=CHI2_LIMITS[1])] = DEFAULT_CHI2_MAX
    k: Annotated[int, Field(ge=MIN_GROUPS, le=MAX_GROUPS)] = DEFAULT_GROUPS
    parts: Annotated[tuple[Part, ...], Field(max_length=MOST_PARTS)] = ()
    subsets: Annotated[tuple[Subset, ...], Field(max_length=MOST_SUBSETS)] = ()
    derived: Annotated[Mapping[Name, str], Field(max_length=MOST_DERIVED)] = {}
    renamed: tuple[tuple[Model, str, Name], ...] = ()

    def shared_fields(self) -> dict[str, Any]:
        """Return the fields of this base class, by name."""
        return {name: getattr(self, name) for name in Choices.model_fields}


class Snapshot(Choices, frozen=True, arbitrary_types_allowed=True):
    """A visitor's choices at one moment, with the data that they apply to."""

    dataset: Dataset
    uploads: tuple[InstanceOf[Upload], ...] = ()
    trusted_orbits: Selection | None = None
    """If given, other stars count as having no position or orbit, but keep their chemistry."""

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        model: Model | None = None,
        k: int = DEFAULT_GROUPS,
        chi2_max: float = DEFAULT_CHI2_MAX,
    ) -> Self:
        """Return the snapshot of a whole dataset, for figures that are drawn without a visitor."""
        return cls.model_construct(
            dataset=dataset,
            model=dataset.resolve(model),
            k=k,
            use_chi2_cut=isfinite(chi2_max),
            chi2_limit=chi2_max if isfinite(chi2_max) else DEFAULT_CHI2_MAX,
            planes=(),
        )

    @property
    def store(self) -> Store:
        """The store, with the visitor's refits."""
        return self.dataset.store

    @property
    def chi2_max(self) -> float:
        """The reduced chi^2 below which a star is shown; infinite if the cut is off."""
        return float(self.chi2_limit) if self.use_chi2_cut else inf

    @property
    def shown_uploads(self) -> tuple[Upload, ...]:
        """The visitor's tables that are neither hidden nor refused."""
        return tuple(upload for upload in self.uploads if upload.is_shown)

    @cached_property
    def selection(self) -> AllOf | None:
        """The intersection of the parts; None if nothing is selected."""
        return AllOf(parts=tuple(part.selection for part in self.parts)) if self.parts else None

    @cached_property
    def channel_names(self) -> Mapping[str, str]:
        """The name of each channel by its column: the visitor's, or else the suggested one."""
        own = {channel: name for model, channel, name in self.renamed if model == self.model}
        suggested = suggested_names(self.store, self.model)
        return {channel: own.get(channel, name) for channel, name in suggested.items()}

    @cached_property
    def formulas(self) -> Mapping[str, str]:
        """The visitor's name for each derived column, by the formula that axes know it by."""
        return {FORMULA + text: name for name, text in self.derived.items()}

    def symbol(self, name: str) -> str:
        """Return a column's label without its unit."""
        return self.formulas.get(name) or describe(name).label.removeprefix(FORMULA)

    def label(self, name: str) -> str:
        """Return a column's label with its unit, or a fraction's with its channel's name."""
        if name in self.channel_names:
            return f"{name} ({self.channel_names[name]})"
        return self.formulas.get(name) or self.store.describe(name).title.removeprefix(FORMULA)

    def references(self, plane: ViewSpec) -> tuple[ColumnRef, ColumnRef]:
        """Return a plane's two columns, tied to the model where they depend on it."""
        return ColumnRef.at(plane.x.name, self.model), ColumnRef.at(plane.y.name, self.model)

    @property
    def colour_key(self) -> str:
        """What the linked views' colours measure, so that a range is kept for that alone."""
        names = {
            "channel": [self.colour_channel],
            "difference": [self.colour_channel, self.colour_minus],
            "column": [self.colour_column],
        }.get(self.colour_mode, ())
        return (
            " - ".join(ColumnRef.at(name, self.model).text() for name in names) or self.colour_mode
        )

    @property
    def colour_range(self) -> tuple[float, float] | None:
        """The values at the ends of the linked views' colour bar, if the visitor has set them."""
        return self.colour_ranges.get(self.colour_key)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        fields = {name: getattr(self, name) for name in Snapshot.model_fields}
        return self.model_construct(**fields | changes)

    def without_layout(self) -> Self:
        """Return a copy with a blank layout, which leaves what a figure's stars depend on."""
        return self.replace(**dict(Layout.model_construct(planes=())))


def opening_k(store: Store) -> int:
    """Return a round number of groups that leaves each enough stars for its medians.

    Most figures of groups need orbits, so only the stars with one count, unless they are too few
    for ten groups.
    """
    with_orbits = store.manifest.orbits.get("ok", 0)
    stars = with_orbits if with_orbits >= 10 * _STARS_PER_GROUP else len(store)
    enough = (k for k in _ROUND_GROUP_COUNTS if k * _STARS_PER_GROUP <= stars)
    return max(enough, default=MIN_GROUPS)


def suggested_names(store: Store, model: Model) -> dict[str, str]:
    """Return the name that the store suggests for each channel, by its column."""
    return dict(zip(store.channels(model), store.names(model), strict=True))


def model_label(model: Model) -> str:
    """Return "M=4" for a stored model, or a refit's key."""
    return f"M={model}" if isinstance(model, int) else model


def require_room(selections: Iterable[Selection]) -> None:
    """Raise an InputError unless these and the chi^2 cut fit one expression, as exports need."""
    together = Size.joining([Size(0, 0), *(selection.size() for selection in selections)])
    Size.joining([together, _CUT]).check("The selection")


def _label_with_models(label: str, selection: Selection) -> str:
    """Shorten a label, and add the models and the k of the selection unless it names them.

    `f3` is another channel at another M, while a selection keeps the M that it was made at.
    """
    suffix = _MODELS_SUFFIX.search(label[-200:])
    text = label.removesuffix(suffix[0]) if suffix else label
    if len(text) > _LONGEST_LABEL:
        label = text = f"{text[: _LONGEST_LABEL - 1]}…"
    models, group_counts = model_references(selection.text())
    names, counts = [model_label(model) for model in models], [f"{k:,}" for k in group_counts]
    mentioned = re.findall(r"(?:\bat|\band|\bof|k=) ?(M=[0-9]+|\w+(?:,[0-9]{3})?)", label)
    if set(mentioned) >= {*names, *counts}:
        return label
    return f"{text} at {' and '.join(names)}" + "".join(f", k={k}" for k in counts)
