"""The parts of a selection, and named subsets."""

import hashlib
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated

from pydantic import BaseModel, Field, ValidationInfo, field_validator

from decoded_app.figures.choices import model_label
from nmf_core.selection import ColumnRef, Selection
from nmf_core.selection.size import Size
from nmf_core.selection.writing import model_references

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
