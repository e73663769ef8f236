"""Changes to a visitor's selection, subsets, derived columns and refits."""

import ast
import re
import unicodedata
from collections.abc import Mapping
from difflib import get_close_matches
from itertools import chain, count
from keyword import iskeyword
from typing import Any, Literal

from param.parameterized import batch_call_watchers
from pydantic import ValidationError

from decoded_app.state.saved_view import MOST_REFITS
from decoded_app.state.snapshot import (
    LONGEST_NAME,
    MOST_DERIVED,
    MOST_SUBSETS,
    Part,
    Snapshot,
    Subset,
    require_room,
)
from decoded_app.state.view_state import ViewState
from nmf_core.columns import is_ours
from nmf_core.errors import InputError
from nmf_core.selection import (
    FORMULA,
    AnyOf,
    Complement,
    IdList,
    Scope,
    Selection,
    Source,
    compile_expression,
    find_ids,
    split_ids,
    where,
)
from nmf_core.selection.expression import RESERVED
from nmf_core.selection.ids import qualified_id
from nmf_core.selection.operators import CONSTANTS, FUNCTIONS
from nmf_core.selection.syntax import set_text
from nmf_core.store import FittedModel
from nmf_core.trust import Recipe

Combination = Literal["only", "and", "or", "without"]

_DEFINITION = re.compile(r"\s*([A-Za-z_][A-Za-z0-9_]*)\s*=(?!=)")


def subsets_by_alias(snapshot: Snapshot) -> dict[str, Subset]:
    """Return the subsets by their names in filters, such as thick_disc for "thick disc".

    One that would mean something else, as for both "R > 8" and "R < 8", gets a number.
    """
    taken = {*snapshot.dataset.column_names(snapshot.model), *snapshot.derived, *RESERVED}
    found = {each.name: each for each in snapshot.subsets if each.name == _alias(each.name)}
    for subset in snapshot.subsets:
        if found.get(subset.name) is not subset:
            alias = _alias(subset.name)
            numbered = chain([alias], (f"{alias}_{number}" for number in count(2)))
            found[next(name for name in numbered if name not in taken | set(found))] = subset
    return found


def _alias(name: str) -> str:
    """Turn a name into one word, as Python's parser would read it."""
    word = "_".join(re.findall(r"\w+", unicodedata.normalize("NFKC", name)))
    return word if word.isidentifier() else f"_{word}"


def _in_scope(state: ViewState, text: str) -> tuple[str, Scope]:
    """Return a filter with the words of subsets' names joined, and what its names mean."""
    subsets = subsets_by_alias(state.snapshot)
    for alias, subset in sorted(subsets.items(), key=lambda item: -len(item[1].name)):
        words = subset.name.split()
        # Only words that would be a mistake side by side: "not poor" already means something.
        if len(words) > 1 and "_".join(words).isidentifier() and not any(map(iskeyword, words)):
            spaced = r"(?<![\w.'\"])" + r"\s+".join(words) + r"(?![\w.'\"])"
            text = re.sub(spaced, alias, text)
    sets = {alias: set_text(subset.selection.text()) for alias, subset in subsets.items()}
    chi2_max = state.snapshot.chi2_max
    return text, Scope(state.dataset, state.model, state.k, chi2_max, sets | state.derived)


def enter(state: ViewState, text: str) -> None:
    """Add a filter or, given "name = expression", define or correct a column."""
    if definition := _DEFINITION.match(text):
        # Blanks in place of the name, so that a mistake keeps its place.
        define(state, definition[1], " " * definition.end() + text[definition.end() :])
    else:
        state.add_part(Part(selection=where(*_in_scope(state, text)), label=text.strip()))


def find_pasted_ids(source: Source, text: str) -> tuple[Part | None, list[str]]:
    """Return the selection of these stars, if there are any, and the ids that the store lacks."""
    ids = split_ids(text)
    if not ids:
        raise InputError("Paste Gaia DR3, SDSS or APOGEE ids first.")
    _, unknown = find_ids(source, ids)
    found = len(ids) - len(unknown)
    label = f"{found:,} pasted id{'s' * (found > 1)}"
    part = Part(selection=IdList(ids=ids), label=label) if found else None
    return part, list(map(qualified_id, unknown))


def invert(state: ViewState) -> None:
    """Select all the stars that are not selected."""
    match state.parts:
        case ():
            raise InputError("Nothing is selected, so there is nothing to invert.")
        case (Part(selection=Complement(part=inner), label=label),) if label.startswith("not "):
            state.select_only(inner, label.removeprefix("not "))
        case _:
            state.select_only(_complement(_current(state)), f"not ({_labels(state)})")


def save_subset(state: ViewState, name: str, stars: Selection | None = None) -> None:
    """Keep the selection, or else some other `stars`, under a name."""
    name = " ".join(name.split())
    _check_name(state, name)
    if len(state.subsets) >= MOST_SUBSETS:
        raise InputError(f"There can be {MOST_SUBSETS} subsets; remove one first.")
    if stars is None and not state.parts:
        raise InputError("Select some stars first.")
    subset = Subset(name=name, selection=stars or _current(state)).apart_from(state.subsets)
    state.subsets = (*state.subsets, subset)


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


def define(state: ViewState, name: str, text: str) -> None:
    """Define a derived column, or correct the one that has this name."""
    columns = state.store.column_names()
    if is_ours(name) or name in columns:
        raise InputError(f"{name} is a column already. To compare it with something, write ==.")
    if name not in state.derived:
        _check_name(state, name)
        if len(state.derived) >= MOST_DERIVED:
            raise InputError(f"There can be {MOST_DERIVED} derived columns; remove one first.")
    term = compile_expression(*_in_scope(state, text))
    names = {node.id for node in ast.walk(term.node) if isinstance(node, ast.Name)}
    if names <= {*FUNCTIONS, *CONSTANTS}:
        meant = next(iter(get_close_matches(name.lower(), columns, 1)), "fe_h")
        raise InputError(
            f"This would define a column {name} that is the same for every star. "
            f"To select stars, write a comparison, such as {meant} < {term.text[:20]}."
        )
    before = state.derived.get(name, term.text)
    changes = _after_correction(state, name, before, term.text) if before != term.text else {}
    state.param.update(derived=state.derived | {name: term.text}, **changes)


def _after_correction(state: ViewState, name: str, before: str, after: str) -> dict[str, Any]:
    """Move axes and colours to a column's new formula. Selections keep their stars, and say so."""

    def follow(column: Any) -> Any:
        return FORMULA + after if column == FORMULA + before else column

    def relabel(part: Part) -> Part:
        if before not in part.selection.text():
            return part
        label = re.sub(rf"\b{re.escape(name)}\b", lambda _: f"({before[:100]})", part.label)
        return Part(selection=part.selection, label=label, slot=part.slot)

    planes = tuple(plane.with_columns(follow) for plane in state.planes)
    return {
        "parts": tuple(map(relabel, state.parts)),
        "planes": planes,
        "zooms": {n: window for n, window in state.zooms.items() if planes[n] == state.planes[n]},
        "colour_column": follow(state.colour_column),
        "options": {
            option: "\n".join(map(follow, value.split("\n"))) if isinstance(value, str) else value
            for option, value in state.options.items()
        },
    }


def _check_name(state: ViewState, name: str) -> None:
    """Names stand for their stars in expressions and become columns of exports."""
    if not 0 < len(name) <= LONGEST_NAME:
        raise InputError(f"A name has 1 to {LONGEST_NAME} characters.")
    subsets = [*(subset.name for subset in state.subsets), *subsets_by_alias(state.snapshot)]
    taken = [*state.derived, *subsets, *state.store.stars.columns]
    if name.lower() in map(str.lower, taken) or name in RESERVED or is_ours(name):
        raise InputError(f"The name {name} is taken.")


def _current(state: ViewState) -> Selection:
    selection = state.snapshot.selection
    assert selection is not None
    return selection.parts[0] if len(selection.parts) == 1 else selection


def _labels(state: ViewState) -> str:
    return " and ".join(part.label for part in state.parts)


_ZERO_POINT = re.compile(r"([A-Za-z]{1,2})\s*[=:]?\s*([-+−]?[0-9]*\.?[0-9]+)")
_FORM_RULES = {
    "elements": "Tick the elements to fit.",
    "n_channels": "The number of channels must be a whole number from 1 to 20.",
    "seed": "The seed must be a whole number from 0, of up to 18 digits.",
    "error_floor": "The error floor must be a number from 0 to 1 dex.",
    "added_error": "The added error must be a number from 0 to 1 dex.",
    "zero_points": "A zero point needs an element's symbol and a number from −1 to 1 dex.",
}
"""What a `Recipe` asks of each field that is typed in or ticked."""
_PLAIN_FIELDS = ("n_channels", "error_floor", "added_error", "shift", "solver", "seed")


def read_recipe(state: ViewState, form: Mapping[str, Any]) -> Recipe:
    """Turn the refit form into a recipe that is trained on the selection."""
    if len(state.store.refits) >= MOST_REFITS:
        raise InputError(f"There can be {MOST_REFITS} refits; discard those not in use first.")
    pairs = [
        _ZERO_POINT.fullmatch(p.strip()) for p in re.split("[,;]", form["zero_points"]) if p.strip()
    ]
    if not all(pairs):
        raise InputError("Write zero points as in: Mg 0.02, Fe -0.01")
    fields = {name: form[name] for name in _PLAIN_FIELDS} | {
        "selection": state.snapshot.selection,
        "elements": form.get("elements[]", ()),
        "detrend": form.get("detrend[]", ()),
        "zero_points": {p[1].capitalize(): p[2].replace("−", "-") for p in pairs if p},
    }
    try:
        return Recipe.model_validate(fields)
    except ValidationError as error:
        field = str(error.errors()[0]["loc"][0])
        raise InputError(
            _FORM_RULES.get(field, "Reload the page: its form is out of date.")
        ) from None


def add_refit(state: ViewState, refit: FittedModel) -> None:
    """Make a refit the model of every page, and compare it with the previous model."""
    key = next(f"R{n}" for n in range(1, MOST_REFITS + 2) if f"R{n}" not in state.store.refits)
    with batch_call_watchers(state):
        state.dataset = state.dataset.with_refit(key, refit)
        state.set_option("other_model", state.model)
        state.set_model(key)


def discard_unused(state: ViewState, running: Recipe | None = None) -> None:
    """Drop the refits that nothing depends on. `running` is the recipe of one under way."""
    refits = state.store.refits
    texts = [repr(state.model), *map(repr, state.options.values()), *state.derived.values()]
    texts += [piece.selection.text() for piece in (*state.parts, *state.subsets)]
    texts += [state.colour_column, *(axis.name for p in state.planes for axis in p.axes)]
    texts += [running.selection.text()] if running and running.selection else []
    kept = []
    for key in reversed(list(refits)):  # a refit can be trained on an earlier one's fractions
        if any(repr(key) in text for text in texts):
            kept.append(key)
            texts += [selection.text()] if (selection := refits[key].recipe.selection) else []
    if len(kept) == len(refits):
        raise InputError("Every refit is in use: as the model, in a comparison or in a selection.")
    dataset = state.stored
    for key in reversed(kept):
        dataset = dataset.with_refit(key, refits[key])
    renamed = tuple(entry for entry in state.renamed if entry[0] in dataset.models)
    state.param.update(dataset=dataset, renamed=renamed)
