"""Changes to a visitor's selection, subsets, derived columns and refits."""

import ast
import re
import unicodedata
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from keyword import iskeyword
from typing import Any, Literal, NamedTuple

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
from decoded_app.state.view_spec import ViewSpec
from decoded_app.state.view_state import COLUMN, EXPLORE, ViewState
from nmf_core.columns import is_ours
from nmf_core.errors import InputError
from nmf_core.selection import (
    FORMULA,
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
from nmf_core.selection.operators import CONSTANTS, FUNCTIONS
from nmf_core.selection.syntax import set_text
from nmf_core.store import FittedModel
from nmf_core.trust import Recipe

Combination = Literal["only", "and", "or", "without"]

_DEFINITION = re.compile(r"\s*([A-Za-z_][A-Za-z0-9_]*)\s*=(?!=)")


def subsets_by_alias(snapshot: Snapshot) -> dict[str, Subset]:
    """Return the subsets by their names in filters, such as thick_disc for "thick disc".

    An older view may hold a name whose alias means something else, which it then keeps meaning.
    """
    taken = {*snapshot.dataset.column_names(snapshot.model), *snapshot.derived, *RESERVED}
    aliases = {_alias(subset.name): subset for subset in snapshot.subsets}
    exact = {subset.name: subset for subset in snapshot.subsets if subset.name.isidentifier()}
    return {name: subset for name, subset in aliases.items() if name not in taken} | exact


def _alias(name: str) -> str:
    """Turn a name into one word, as Python's parser would read it."""
    word = "_".join(re.findall(r"\w+", unicodedata.normalize("NFKC", name)))
    return word if word.isidentifier() else f"_{word}"


def _in_scope(state: ViewState, text: str) -> tuple[str, Scope]:
    """Return a filter with the words of subsets' names joined, and what its names mean."""
    subsets = subsets_by_alias(state.snapshot)
    for alias, subset in sorted(subsets.items(), key=lambda item: -len(item[0])):
        words = subset.name.split()
        # Only words that would be a mistake side by side: "not poor" already means something.
        if len(words) > 1 and alias == "_".join(words) and not any(map(iskeyword, words)):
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
    subset = Subset(name=name, selection=_current(state)).apart_from(state.subsets)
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
    alias = _alias(name)
    taken = [*state.derived, *(_alias(s.name) for s in state.subsets), *state.store.stars.columns]
    if {name.lower(), alias.lower()} & set(map(str.lower, taken)) or alias in RESERVED:
        raise InputError(f"The name {name} is taken.")
    if is_ours(alias):
        raise InputError(f"The name {name} is taken by the column {alias}.")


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


@dataclass(frozen=True)
class Tour:
    """A ready-made view: a question, its filter, and the planes and colour that answer it."""

    about: str
    where: str
    planes: tuple[tuple[str, str], ...]
    colour: str
    cut: bool = True


TOURS = {
    "The α valley": Tour(
        "The few stars between the two α sequences: do their fractions jump, or join the two?",
        "abs(mg_fe - (0.12 - 0.13 * min(fe_h, 0))) < 0.025",
        (("fe_h", "mg_fe"), ("mg_fe", "f1"), ("age", "mg_fe"), ("R", "z")),
        "f1",
    ),
    "Accreted stars": Tour(
        "Metal-poor stars with little Al, as dwarf galaxies make them, with the χ² cut lifted: "
        "do the disc's channels fit them?",
        "fe_h < -0.6 and al_fe < 0",
        (("fe_h", "al_fe"), ("fe_h", "chi2_red"), ("L_z", "energy"), ("L_z", "ecc")),
        "chi2_red",
        cut=False,
    ),
    "The outer disc": Tour(
        "Stars beyond 11 kpc: which channels gain outward, and does the disc flare?",
        "R > 11 and abs(z) < 3",
        (("R", "z"), ("x", "y"), ("R", "fe_h"), ("R", "f1"), ("fe_h", "mg_fe")),
        "fe_h",
    ),
}


def open_tour(state: ViewState, name: str) -> None:
    """Open one of `TOURS` on the Explore page."""
    tour = TOURS[name]
    try:
        selection = where(tour.where, Scope(state.dataset, state.model))
        state.dataset.check_column(tour.colour, state.model)
    except InputError as error:
        raise InputError(f"This store lacks a column for that view. {error}") from None
    available = set(state.store.column_names(state.model))
    wanted = [ViewSpec.of(x, y) for x, y in tour.planes]
    usable = [p for p in (*wanted, *state.planes) if {p.x.name, p.y.name} <= available]
    planes = (*dict.fromkeys(usable), *state.planes)[: max(len(state.planes), len(wanted))]
    state.param.update(
        page=EXPLORE,
        parts=(Part(selection=selection, label=name),),
        use_chi2_cut=tour.cut,
        colour_mode=COLUMN,
        colour_column=tour.colour,
        planes=planes,
        zooms={},
        maximised=None,
    )


_MOST_STEPS = 100


class History:
    """Undo and redo of the selection, the subsets and the derived columns.

    Undo never removes a subset that came with an opened view.
    """

    def __init__(self, state: ViewState) -> None:
        self._state = state
        self._past: deque[_Step] = deque(maxlen=_MOST_STEPS)
        self._future: deque[_Step] = deque(maxlen=_MOST_STEPS)
        self._present, self._refits = _Step.of(state.snapshot), state.store.refits
        self._views_opened = state.views_opened
        state.param.watch(self._record, [*_Step._fields, "dataset", "views_opened"])

    def undo(self) -> None:
        """Go back one change, if there is one."""
        self._move(self._past, self._future)

    def redo(self) -> None:
        """Make the last undone change again."""
        self._move(self._future, self._past)

    def _record(self, *_: object) -> None:
        state, before, now = self._state, self._present, _Step.of(self._state.snapshot)
        if state.views_opened != self._views_opened:
            self._forget()
            if any(before):
                self._past.append(before.merged_with(now))
        elif now != before:
            self._past.append(before)
            self._future.clear()
        if any(state.store.refits.get(key) is not refit for key, refit in self._refits.items()):
            self._forget()  # earlier selections may depend on a refit that is gone
        self._present, self._refits = now, state.store.refits
        self._views_opened = state.views_opened

    def _forget(self) -> None:
        self._past.clear()
        self._future.clear()

    def _move(self, source: "deque[_Step]", target: "deque[_Step]") -> None:
        if source:
            target.append(self._present)
            self._present = source.pop()
            self._state.param.update(**self._present._asdict())


class _Step(NamedTuple):
    """The fields of a snapshot that undo restores."""

    parts: tuple[Part, ...]
    subsets: tuple[Subset, ...]
    derived: Mapping[str, str]

    @classmethod
    def of(cls, snapshot: Snapshot) -> "_Step":
        return cls(*(getattr(snapshot, name) for name in cls._fields))

    def merged_with(self, opened: "_Step") -> "_Step":
        """Return this step with the subsets and columns of the view that replaced it."""
        taken = {name.lower() for name in (*opened.derived, *(s.name for s in opened.subsets))}
        subsets = [subset for subset in self.subsets if subset.name.lower() not in taken]
        derived = [item for item in self.derived.items() if item[0].lower() not in taken]
        return _Step(
            self.parts,
            (*opened.subsets, *subsets)[:MOST_SUBSETS],
            dict([*opened.derived.items(), *derived][:MOST_DERIVED]),
        )
