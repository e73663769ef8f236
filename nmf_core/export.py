"""A store's stars and patterns as tables, and as files that say where they came from."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats
from nmf_core.columns import describe, is_ours
from nmf_core.errors import InputError
from nmf_core.grouping import NO_GROUP
from nmf_core.io.files import check_outside_stores, sha256
from nmf_core.io.writers import write_csv, write_table, writer_for
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS
from nmf_core.selection import FORMULA, Scope, Selection, Source, column_values, compile_expression
from nmf_core.store import Model, Store
from nmf_core.store.provenance import by_topic, provenance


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
    if store.has_gaps(model) or np.isnan(store.column("chi2", model)).any():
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
        from nmf_core.trust.star_errors import fraction_errors

        spreads = fraction_errors(store, model, rows)
        for name in spreads.columns:
            table.insert(list(table).index("chi2"), name, spreads[name].to_numpy())
    for name, formula in formulas.items():
        _append(table, name, chosen(column_values(source, FORMULA + formula, model)))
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


def _append(table: pd.DataFrame, name: str, values: Floats) -> None:
    if not name.strip():
        raise InputError("a derived column needs a name")
    # FITS ignores letter case.
    if is_ours(name) or name.lower() in map(str.lower, table.columns):
        raise InputError(f"a derived column cannot be called {name}, which is a column already")
    table[name] = values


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
) -> pd.DataFrame:
    """Write `star_table` in the format that the path's ending names, and return it."""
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
    )
    write_table(table, path)
    return table


def check_output(store: Store, path: Path, inputs: Sequence[Path] = ()) -> None:
    """Refuse an unknown format, a path in any store, this store's catalogues and `inputs`."""
    writer_for(path)
    check_outside_stores(path)
    if not path.is_file():
        return
    if any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is one of the inputs; choose another name")
    size = path.stat().st_size
    if any(file.bytes == size and file.sha256 == sha256(path) for file in store.manifest.inputs):
        raise InputError(f"{path} is a catalogue that the store was made from; choose another name")


__all__ = ["check_output", "export", "pattern_table", "star_table", "write_csv", "write_table"]
