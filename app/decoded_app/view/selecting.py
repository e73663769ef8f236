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
    IdList,
    Not,
    Scope,
    Selection,
    compile_expression,
    find_ids,
    split_ids,
    where,
)
from nmf_core.selection.expression import RESERVED

Combination = Literal["only", "and", "or", "without"]

_DEFINITION = re.compile(r"\s*([A-Za-z_][A-Za-z0-9_]*)\s*=(?!=)")
_LONGEST_LABEL = 60


def scope(state: ViewState) -> Scope:
    """Derived columns and subsets can be used by name."""
    subsets = {subset.name: subset.selection.text() for subset in state.subsets}
    return Scope(state.dataset, state.model, state.k, state.chi2_max, subsets | state.derived)


def enter(state: ViewState, text: str) -> None:
    """Add a filter or, given "name = expression", define a column."""
    if definition := _DEFINITION.match(text):
        # Blanks in place of the name, so that a mistake keeps its place.
        _define(state, definition[1], " " * definition.end() + text[definition.end() :])
    else:
        state.add_part(Part(selection=where(text, scope(state)), label=_label(text.strip())))


def select_ids(state: ViewState, text: str) -> list[str]:
    """Select just these stars, and return the ids that the store lacks."""
    ids = split_ids(text)
    if not ids:
        raise InputError("Paste Gaia DR3, SDSS or APOGEE ids first.")
    _, unknown = find_ids(state.dataset, ids)
    if found := len(ids) - len(unknown):
        label = f"{found:,} pasted id{'s' * (found > 1)}"
        state.select_only(IdList(ids=ids), label)
    return unknown


def invert(state: ViewState) -> None:
    match state.parts:
        case ():
            raise InputError("Nothing is selected, so there is nothing to invert.")
        case (Part(selection=Not(part=inner), label=label),):
            state.select_only(inner, _label(label.removeprefix("not ")))
        case _:
            state.select_only(Not(part=_current(state)), _label(f"not ({_labels(state)})"))


def save_subset(state: ViewState, name: str) -> None:
    name = " ".join(name.split())
    _check_name(state, name)
    if len(state.subsets) >= MOST_SUBSETS:
        raise InputError(f"There can be {MOST_SUBSETS} subsets; remove one first.")
    if not state.parts:
        raise InputError("Select some stars first.")
    state.subsets = (*state.subsets, Subset(name=name, selection=_current(state)))


def use_subset(state: ViewState, subset: Subset, how: Combination) -> None:
    own = Part(selection=subset.selection, label=subset.name)
    if how == "without":
        require_room([own.selection])
        state.add_part(Part(selection=Not(part=own.selection), label=f"not {own.label}"))
    elif how == "and":
        state.add_part(own)
    elif how == "or" and state.parts:
        either = AnyOf(parts=(_current(state), own.selection))
        state.select_only(either, _label(f"({_labels(state)}) or {own.label}"))
    else:
        state.select_only(own.selection, own.label)


def toggle_overlay(state: ViewState, subset: Subset) -> None:
    toggled = subset.model_copy(update={"overlaid": not subset.overlaid})
    state.subsets = tuple(toggled if other is subset else other for other in state.subsets)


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


def _label(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"
