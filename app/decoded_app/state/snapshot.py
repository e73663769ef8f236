"""An immutable copy of a visitor's choices, which worker threads can read."""

import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from math import isfinite
from typing import Annotated

from pydantic import BaseModel, Field, ValidationInfo, field_validator

from decoded_app.state.uploads import Upload
from nmf_core.columns import describe, fraction_columns
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS
from nmf_core.selection import FORMULA, ColumnRef, Selection
from nmf_core.selection.syntax import Size, model_references
from nmf_core.store import Model, Store


@dataclass(frozen=True)
class Snapshot:
    model: Model
    k: int
    chi2_limit: float
    """Where a fit counts as a failure, whether or not the cut is on."""
    chi2_max: float
    selection: Selection | None
    names: tuple[str, ...]
    """Of the channels."""
    subsets: tuple[tuple[str, Selection], ...] = ()
    derived: tuple[tuple[str, str], ...] = ()
    """Each derived column's name and expression."""
    upload: Upload | None = None
    trusted_orbits: Selection | None = None
    """If given, other stars count as having no position or orbit, but keep their chemistry."""

    @classmethod
    def of(
        cls,
        store: Store,
        model: Model | None = None,
        k: int = DEFAULT_GROUPS,
        chi2_max: float = DEFAULT_CHI2_MAX,
        selection: Selection | None = None,
    ) -> "Snapshot":
        limit = chi2_max if isfinite(chi2_max) else DEFAULT_CHI2_MAX
        return cls(store.resolve(model), k, limit, chi2_max, selection, tuple(store.names(model)))

    @property
    def formulas(self) -> list[tuple[str, str]]:
        """Each derived column as an axis names it, and its label."""
        return [(FORMULA + text, name) for name, text in self.derived]

    def symbol(self, name: str) -> str:
        """A column's label without its unit."""
        return dict(self.formulas).get(name) or describe(name).label.removeprefix(FORMULA)

    def labeller(self, store: Store) -> Callable[[str], str]:
        """Gives a column's label and unit, or a fraction's label and its channel's name."""
        channels = zip(fraction_columns(len(self.names)), self.names, strict=True)
        own = {channel: f"{channel} ({name})" for channel, name in channels} | dict(self.formulas)
        return lambda name: own.get(name) or store.describe(name).title.removeprefix(FORMULA)


def model_label(model: Model) -> str:
    return f"M={model}" if isinstance(model, int) else model


LONGEST_NAME = 24
MOST_PARTS = 30
MOST_SUBSETS = 20
MOST_DERIVED = 20
_LONGEST_LABEL = 60
_MODELS_SUFFIX = re.compile(r" at (M=[0-9]+|R[0-9]+)(( and |, )(M=[0-9]+|R[0-9]+|k=[0-9,]+))*$")
_CUT = Size(terms=3, depth=2, characters=100)

Name = Annotated[str, Field(min_length=1, max_length=LONGEST_NAME)]


class Part(BaseModel, frozen=True):
    """One of the conditions that make up the selection."""

    selection: Selection
    label: str
    """Is shortened, and completed with the M and k that the selection was made at."""
    slot: str | tuple[ColumnRef, ColumnRef] | None = None
    """A new part replaces the one in its slot. A brush's slot is the columns it was drawn on."""

    @field_validator("label")
    @classmethod
    def _complete_label(cls, label: str, info: ValidationInfo) -> str:
        selection = info.data.get("selection")
        return label_with_models(label, selection) if selection else label

    @property
    def key(self) -> str:
        """Identifies the part in the browser, whose list may lag behind the selection."""
        return hashlib.sha256(ascii((self.label, self.selection.text())).encode()).hexdigest()[:12]


class Subset(BaseModel, frozen=True):
    """A selection that the visitor has named."""

    name: Name
    selection: Selection
    overlaid: bool = False

    @cached_property
    def models(self) -> str:
        """The models that its stars were chosen at, such as "M=4"; empty if none matters."""
        return ", ".join(map(model_label, model_references(self.selection.text())[0]))


def label_with_models(label: str, selection: Selection) -> str:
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


def require_room(selections: Iterable[Selection]) -> None:
    """Raise an InputError unless these and the chi^2 cut fit one expression, as exports need."""
    together = Size.joining([Size(0, 0), *(selection.size() for selection in selections)])
    Size.joining([together, _CUT]).check("The selection")
