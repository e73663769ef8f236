"""The columns on offer, by topic."""

import hashlib

from decoded_app.view.state import ViewState
from nmf_core.columns import CARRIED, describe
from nmf_core.selection import FORMULA

_DERIVED = "Derived"
_TOPICS = (
    _DERIVED, "Channels", "Fit", "Position and velocity", "Orbit", "Star", "[X/Fe]", "[X/H]",
    "Residuals", "Model", "Errors", "Astrometry", CARRIED,
)  # fmt: skip
_LONGEST_KEY = 200


def menu_key(value: object) -> str:
    """Return the text that stands for a value in a menu.

    A derived column is named by its formula, which can hold megabytes of ids.
    """
    text = str(value)
    return text if len(text) <= _LONGEST_KEY else hashlib.sha256(ascii(text).encode()).hexdigest()


def column_choices(state: ViewState) -> dict[str, dict[str, str]]:
    """Labels by name, for each topic that the store has."""
    choices: dict[str, dict[str, str]] = {topic: {} for topic in _TOPICS}
    label = state.choices.labeller(state.store)
    for name in state.dataset.column_names(state.model):
        choices[describe(name).topic][name] = label(name)
    # A derived column that has been removed stays on offer while it is in use.
    in_use = [state.colour_column, *(a.name for p in state.planes for a in (p.x, p.y))]
    in_use += [value for value in state.options.values() if isinstance(value, str)]
    derived = [name for name, _ in state.choices.formulas]
    derived += [name for name in in_use if name.startswith(FORMULA)]
    choices[_DERIVED] = {name: label(name)[:_LONGEST_KEY] for name in derived}
    return {topic: columns for topic, columns in choices.items() if columns}
