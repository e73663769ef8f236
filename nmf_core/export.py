"""A store's stars and patterns as tables, and as files that say where they came from."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats
from nmf_core.columns import CARRIED, describe, is_ours
from nmf_core.errors import InputError
from nmf_core.grouping import NO_GROUP
from nmf_core.io.files import check_outside_stores, sha256
from nmf_core.io.writers import write_csv, write_table, writer_for
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS
from nmf_core.selection import FORMULA, Scope, Selection, Source, column_values, compile_expression
from nmf_core.store import Model, Store

__all__ = ["check_output", "export", "pattern_table", "star_table", "write_csv", "write_table"]

_TOPICS = (
    "Identity", "Channels", "Fit", "[X/H]", "Errors", "[X/Fe]", "Model", "Residuals", "Star",
    "Position and velocity", "Orbit", "Astrometry", CARRIED, "Origin",
)  # fmt: skip


def star_table(
    store: Store,
    n_channels: Model | None = None,
    k: int = DEFAULT_GROUPS,
    chi2_max: float = DEFAULT_CHI2_MAX,
    *,
    selection: Selection | None = None,
    names: Sequence[str] | None = None,
    derived: Mapping[str, str] | None = None,
    errors: bool = False,
    source: Source | None = None,
) -> pd.DataFrame:
    """Return the selected stars with their fit, group and orbit, as an export holds them.

    Parameters
    ----------
    store : Store
        The stars and their models.
    n_channels : int or str, optional
        The M of a stored model, or the key of a refit.
    k : int
        The number of groups.
    chi2_max : float
        Stars below this reduced chi^2 get a group. The cut removes no row.
    selection : Selection, optional
        By default, all stars.
    names : sequence of str, optional
        The channels' names, in place of the suggested ones.
    derived : mapping, optional
        Further columns, as expressions by name.
    errors : bool
        Whether to add the fractions' errors, e_f1..e_fM.
    source : Source, optional
        A cache of this store's columns and groups.

    Returns
    -------
    DataFrame
        With `fit_status` if any star of the store lacks an element or a fit. Units and provenance
        are in `attrs`.
    """
    model, source = store.resolve(n_channels), store if source is None else source
    attrs = provenance(store, model, names)
    scope = Scope(source, model, k, chi2_max)
    formulas = {
        name: compile_expression(text.removeprefix(FORMULA), scope).text
        for name, text in (derived or {}).items()
    }
    rows = None if selection is None else np.flatnonzero(selection.mask(source))
    stars = store.stars if rows is None else store.stars.take(rows).reset_index(drop=True)

    def chosen(values: Any) -> Any:
        return values if rows is None else values[rows]

    columns: dict[str, Any] = {name: stars[name] for name in stars.columns}
    columns |= {
        name: chosen(store.column(name, model))
        for name in store.column_names(model)
        if name not in stars and name != "abs_z" and describe(name).topic != "Residuals"
    }
    if store.fitted(model).has_gaps or np.isnan(store.column("chi2", model)).any():
        if "fit_status" in columns:  # carried into a store of release 0.1.0
            columns["cat_fit_status"] = columns.pop("fit_status")
        columns["fit_status"] = pd.array(store.fit_status(model, rows), "str")
    groups = source.groups(model, k, chi2_max)
    labels = chosen(groups.labels)
    columns["group"] = pd.arrays.IntegerArray(labels, labels == NO_GROUP)
    for name in ("age", "e_age"):
        columns.setdefault(name, np.full(len(stars), np.nan, np.float32))
    if store.manifest.synthetic:
        columns["synthetic"] = np.ones(len(stars), np.bool_)
    table = by_topic(columns)
    units = {name: unit for name in table.columns if (unit := store.describe(name).unit)}

    if errors:
        spreads = store.fitted(model).fraction_errors(chosen(np.arange(len(store))))
        for name, values in zip(store.channels(model), spreads.T, strict=True):
            table.insert(list(table).index("chi2"), f"e_{name}", values)
    for name, formula in formulas.items():
        _add_derived(table, name, chosen(column_values(source, FORMULA + formula, model)))
    table.attrs = attrs | {
        "k": groups.count,
        "chi2_max": chi2_max if np.isfinite(chi2_max) else None,
        "selection": None if selection is None else selection.text(),
        "derived": formulas,
        "units": units,
        "meanings": formulas,
    }
    return table


def pattern_table(
    store: Store, n_channels: Model | None = None, names: Sequence[str] | None = None
) -> pd.DataFrame:
    """Return a row for each channel: its column (f1..fM), its name and each element's share.

    Parameters
    ----------
    store : Store
        The stars and their models.
    n_channels : int or str, optional
        The M of a stored model, or the key of a refit.
    names : sequence of str, optional
        The channels' names, in place of the suggested ones.

    Returns
    -------
    DataFrame
        Each row's shares sum to 1. Provenance is in `attrs`.
    """
    model = store.resolve(n_channels)
    patterns, attrs = store.patterns(model), provenance(store, model, names)
    table = patterns.reset_index()
    table.insert(1, "name", attrs["names"])
    if store.manifest.synthetic:
        table["synthetic"] = True
    meanings = {x: f"Share of {x} in the pattern, which sums to 1" for x in patterns.columns}
    meanings |= {"channel": "The column of this channel's fractions", "name": "The channel's name"}
    table.attrs = attrs | {"rows": "patterns", "units": {}, "meanings": meanings}
    return table


def export(
    store: Store,
    path: str | Path,
    n_channels: Model | None = None,
    k: int = DEFAULT_GROUPS,
    chi2_max: float = DEFAULT_CHI2_MAX,
    *,
    selection: Selection | None = None,
    names: Sequence[str] | None = None,
    derived: Mapping[str, str] | None = None,
    errors: bool = False,
    source: Source | None = None,
) -> pd.DataFrame:
    """Write `star_table` to a file, as ``decoded export`` does.

    Parameters
    ----------
    store : Store
        The stars and their models.
    path : str or Path
        Its ending chooses the format: .parquet, .csv, .fits or .ecsv.
    n_channels, k, chi2_max, selection, names, derived, errors, source
        As for `star_table`.

    Returns
    -------
    DataFrame
        The table that was written.
    """
    check_output(store, Path(path))
    table = star_table(
        store,
        n_channels,
        k,
        chi2_max,
        selection=selection,
        names=names,
        derived=derived,
        errors=errors,
        source=source,
    )
    write_table(table, path)
    return table


def check_output(store: Store, path: Path, inputs: Sequence[Path] = ()) -> None:
    """Raise an InputError if a table cannot be written to `path`, or would destroy an input.

    Parameters
    ----------
    store : Store
        The catalogues that it was made from are protected, as are the files of any store.
    path : Path
        The file to be written.
    inputs : sequence of Path
        Further files to protect.
    """
    writer_for(path)
    check_outside_stores(path)
    if not path.is_file():
        return
    if any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is one of the inputs; choose another name")
    size = path.stat().st_size
    if any(file.bytes == size and file.sha256 == sha256(path) for file in store.manifest.inputs):
        raise InputError(f"{path} is a catalogue that the store was made from; choose another name")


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
        "refit": store.recipe(model).model_dump(mode="json") if isinstance(model, str) else None,
        "names": suggested if names is None else list(names),
        "doubt": summary.doubt,
        "caveats": summary.caveats,
        "support": summary.support.model_dump(mode="json") if summary.support else None,
        "trends_removed": summary.corrections.describe_trends(store.stars),
        "patterns": store.patterns(model).to_dict("list"),
    }


def by_topic(columns: Mapping[str, Any]) -> pd.DataFrame:
    """Make a table of `columns`, ordered by their topics."""
    names = sorted(columns, key=lambda name: _TOPICS.index(describe(name).topic))
    return pd.DataFrame({name: columns[name] for name in names})


def _add_derived(table: pd.DataFrame, name: str, values: Floats) -> None:
    if not name.strip():
        raise InputError("a derived column needs a name")
    # FITS ignores letter case.
    if is_ours(name) or name.lower() in map(str.lower, table.columns):
        raise InputError(f"a derived column cannot be called {name}, which is a column already")
    table[name] = values
