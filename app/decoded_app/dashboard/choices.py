"""The columns on offer, by topic."""

from decoded_app.dashboard.state import ViewState
from nmf_core.columns import describe

_TOPICS = (
    "Channels", "Fit", "Position and velocity", "Orbit", "Star", "[X/Fe]", "[X/H]", "Residuals",
    "Model", "Errors", "Astrometry", "Catalogue",
)  # fmt: skip


def column_choices(state: ViewState) -> dict[str, list[list[str]]]:
    """Pairs of a name and a label, for each topic that the store has."""
    choices: dict[str, list[list[str]]] = {topic: [] for topic in _TOPICS}
    names = state.channel_names
    for name in state.store.column_names(state.n_channels):
        column = describe(name)
        choices[column.topic].append([name, state.label(name) if name in names else column.title])
    return {topic: columns for topic, columns in choices.items() if columns}


def column_groups(state: ViewState) -> dict[str, dict[str, str]]:
    """The same, as a Select takes them."""
    choices = column_choices(state).items()
    return {topic: {label: name for name, label in columns} for topic, columns in choices}
