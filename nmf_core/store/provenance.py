"""What every table that leaves a store has in common: the order of columns, and its origin."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import pandas as pd

from nmf_core.columns import CARRIED, describe
from nmf_core.errors import InputError
from nmf_core.store import Model, Store

_TOPICS = (
    "Identity", "Channels", "Fit", "[X/H]", "Errors", "[X/Fe]", "Model", "Residuals", "Star",
    "Position and velocity", "Orbit", "Astrometry", CARRIED, "Origin",
)  # fmt: skip


def by_topic(columns: Mapping[str, Any]) -> pd.DataFrame:
    """Make a table of `columns`, ordered by their topics."""
    names = sorted(columns, key=lambda name: _TOPICS.index(describe(name).topic))
    return pd.DataFrame({name: columns[name] for name in names})


def meaning(table: pd.DataFrame, name: str) -> str:
    """Return the description of a column, for a file's header."""
    return str(table.attrs.get("meanings", {}).get(name, describe(name).meaning))


def provenance(store: Store, model: Model, names: Sequence[str] | None = None) -> dict[str, Any]:
    """Return a table's `attrs`, except its units. `names` replace the suggested channel names."""
    summary, suggested = store.summary(model), store.names(model)
    if names is not None and len(names) != len(suggested):
        raise InputError(f"there are {len(suggested)} channels, but {len(names)} names")
    return {
        "origin": f"decoded-abundances {version('decoded-abundances')}",
        "synthetic": store.manifest.synthetic,
        "inputs": [file.model_dump() for file in store.manifest.inputs],
        "settings": store.manifest.settings.model_dump(mode="json"),
        "M": len(suggested),
        "refit": store.options(model).model_dump(mode="json") if isinstance(model, str) else None,
        "names": suggested if names is None else list(names),
        "doubt": summary.doubt,
        "caveats": summary.caveats,
        "support": summary.support.model_dump() if summary.support else None,
        "trends_removed": summary.corrections.describe_trends(store.stars),
        "patterns": store.patterns(model).to_dict("list"),
    }
