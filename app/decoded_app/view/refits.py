"""A visitor's refits: reading the form's recipe, adding one, and discarding those not in use."""

import re
from collections.abc import Mapping
from typing import Any

from param.parameterized import batch_call_watchers
from pydantic import ValidationError

from decoded_app.view.saved import MOST_REFITS
from decoded_app.view.state import ViewState
from nmf_core.errors import InputError
from nmf_core.trust import Recipe, Refit

_ZERO_POINT = re.compile(r"([A-Za-z]{1,2})\s*[=:]?\s*([-+−]?[0-9]*\.?[0-9]+)")
_PLAIN_FIELDS = ("n_channels", "error_floor", "added_error", "shift", "solver", "seed")


def read_recipe(state: ViewState, form: Mapping[str, Any]) -> Recipe:
    if len(state.store.refits) >= MOST_REFITS:
        raise InputError(f"There can be {MOST_REFITS} refits; discard those not in use first.")
    pairs = [
        _ZERO_POINT.fullmatch(p.strip()) for p in re.split("[,;]", form["zero_points"]) if p.strip()
    ]
    if not all(pairs):
        raise InputError("Write zero points as in: Mg 0.02, Fe -0.01")
    fields = {name: form[name] for name in _PLAIN_FIELDS} | {
        "selection": state.selection,
        "elements": form.get("elements[]", ()),
        "detrend": form.get("detrend[]", ()),
        "zero_points": {p[1].capitalize(): p[2].replace("−", "-") for p in pairs if p},
    }
    try:
        return Recipe.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{str(problem['loc'][0]).replace('_', ' ')}: {problem['msg']}") from None


def add_refit(state: ViewState, refit: Refit) -> None:
    """It becomes the model of every page, compared with the one that it follows."""
    key = next(f"R{n}" for n in range(1, MOST_REFITS + 2) if f"R{n}" not in state.store.refits)
    with batch_call_watchers(state):
        state.dataset = state.dataset.with_refit(key, refit)
        state.set_option("other_model", state.model)
        state.set_model(key)


def discard_unused(state: ViewState, running: Recipe | None = None) -> None:
    """Drop the refits that nothing rests on. `running` is the recipe of one that is under way."""
    refits = state.store.refits
    texts = [repr(state.model), *map(repr, state.options.values()), *state.derived.values()]
    texts += [piece.selection.text() for piece in (*state.parts, *state.subsets)]
    texts += [state.colour_column, *(axis.name for p in state.planes for axis in (p.x, p.y))]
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
    renamed = {at: name for at, name in state.renamed.items() if at[0] in dataset.models}
    state.param.update(dataset=dataset, renamed=renamed)
