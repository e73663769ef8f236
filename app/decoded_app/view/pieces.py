"""The parts of a selection, and named subsets."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import BaseModel, Field

from nmf_core.selection import ColumnRef, Selection
from nmf_core.selection.size import Size

LONGEST_NAME = 24
MOST_PARTS = 30
MOST_SUBSETS = 20
MOST_DERIVED = 20
_CUT = Size(terms=3, depth=2, characters=100)

Name = Annotated[str, Field(min_length=1, max_length=LONGEST_NAME)]


class Part(BaseModel, frozen=True):
    """One of the conditions that make up the selection."""

    selection: Selection
    label: str
    slot: str | tuple[ColumnRef, ColumnRef] | None = None
    """A new part replaces the one in its slot. A brush's slot is the columns it was drawn on."""


class Subset(BaseModel, frozen=True):
    name: Name
    selection: Selection
    overlaid: bool = False


def require_room(selections: Iterable[Selection]) -> None:
    """An InputError unless all of them and the chi^2 cut fit in one expression, as exports need."""
    together = Size.joining([Size(0, 0), *(selection.size() for selection in selections)])
    Size.joining([together, _CUT]).check("The selection")
