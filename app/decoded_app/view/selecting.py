"""Ways to change the selection. Each raises an InputError and changes nothing, or succeeds."""

import re
from typing import Literal

from decoded_app.view.pieces import (
    LONGEST_NAME,
    MOST_DERIVED,
    MOST_SUBSETS,
    Part,
    Subset,
    require_room,
)
from decoded_app.view.state import ViewState
from nmf_core.columns import is_ours
from nmf_core.errors import InputError
from nmf_core.selection import (
    AnyOf,
    Complement,
    IdList,
    Scope,
    Selection,
    compile_expression,
    find_ids,
    split_ids,
    where,
)
from nmf_core.selection.expression import RESERVED
from nmf_core.selection.ids import qualified_id
from nmf_core.selection.writing import set_text

Combination = Literal["only", "and", "or", "without"]

_DEFINITION = re.compile(r"\s*([A-Za-z_][A-Za-z0-9_]*)\s*=(?!=)")


def scope(state: ViewState) -> Scope:
    """Return what the names in a filter mean. A subset's name stands for its set of stars."""
    subsets = {subset.name: set_text(subset.selection.text()) for subset in state.subsets}
    return Scope(state.dataset, state.model, state.k, state.chi2_max, subsets | state.derived)


def enter(state: ViewState, text: str) -> None:
    """Add a filter or, given "name = expression", define a column."""
    if definition := _DEFINITION.match(text):
        # Blanks in place of the name, so that a mistake keeps its place.
        _define(state, definition[1], " " * definition.end() + text[definition.end() :])
    else:
        state.add_part(Part(selection=where(text, scope(state)), label=text.strip()))


def select_ids(state: ViewState, text: str) -> list[str]:
    """Select just these stars, and return the ids that the store lacks."""
    ids = split_ids(text)
    if not ids:
        raise InputError("Paste Gaia DR3, SDSS or APOGEE ids first.")
    _, unknown = find_ids(state.dataset, ids)
    if found := len(ids) - len(unknown):
        label = f"{found:,} pasted id{'s' * (found > 1)}"
        state.select_only(IdList(ids=ids), label)
    return list(map(qualified_id, unknown))


def invert(state: ViewState) -> None:
    """Select all the stars that are not selected."""
    match state.parts:
        case ():
            raise InputError("Nothing is selected, so there is nothing to invert.")
        case (Part(selection=Complement(part=inner), label=label),) if label.startswith("not "):
            state.select_only(inner, label.removeprefix("not "))
        case _:
            state.select_only(_complement(_current(state)), f"not ({_labels(state)})")


def save_subset(state: ViewState, name: str) -> None:
    """Keep the selection under a name."""
    name = " ".join(name.split())
    _check_name(state, name)
    if len(state.subsets) >= MOST_SUBSETS:
        raise InputError(f"There can be {MOST_SUBSETS} subsets; remove one first.")
    if not state.parts:
        raise InputError("Select some stars first.")
    state.subsets = (*state.subsets, Subset(name=name, selection=_current(state)))


def use_subset(state: ViewState, subset: Subset, how: Combination) -> None:
    """Select a subset, or take its intersection, union or difference with the selection."""
    own = Part(selection=subset.selection, label=subset.name)
    if how == "without":
        state.add_part(Part(selection=_complement(own.selection), label=f"not {own.label}"))
    elif how == "and":
        state.add_part(own)
    elif how == "or" and state.parts:
        either = AnyOf(parts=(_current(state), own.selection))
        state.select_only(either, f"({_labels(state)}) or {own.label}")
    else:
        state.select_only(own.selection, own.label)


def toggle_overlay(state: ViewState, subset: Subset) -> None:
    """Draw a subset over the linked views, or stop doing so."""
    toggled = subset.model_copy(update={"overlaid": not subset.overlaid})
    state.subsets = tuple(toggled if other is subset else other for other in state.subsets)


def _complement(selection: Selection) -> Selection:
    if isinstance(selection, Complement):
        return selection.part
    require_room([selection])
    return Complement(part=selection)


def _define(state: ViewState, name: str, text: str) -> None:
    if is_ours(name) or name in state.store.column_names():
        raise InputError(f"{name} is a column already. To compare it with something, write ==.")
    _check_name(state, name)
    if len(state.derived) >= MOST_DERIVED:
        raise InputError(f"There can be {MOST_DERIVED} derived columns; remove one first.")
    state.derived = state.derived | {name: compile_expression(text, scope(state)).text}


def _check_name(state: ViewState, name: str) -> None:
    """Names stand for their stars in expressions and become columns of exports."""
    if not 0 < len(name) <= LONGEST_NAME:
        raise InputError(f"A name has 1 to {LONGEST_NAME} characters.")
    taken = [*state.derived, *(s.name for s in state.subsets), *state.store.stars.columns]
    if name.lower() in map(str.lower, taken) or name in RESERVED or is_ours(name):
        raise InputError(f"The name {name} is taken.")


def _current(state: ViewState) -> Selection:
    selection = state.selection
    assert selection is not None
    return selection.parts[0] if len(selection.parts) == 1 else selection


def _labels(state: ViewState) -> str:
    return " and ".join(part.label for part in state.parts)
