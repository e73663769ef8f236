"""A store's stars and patterns as tables, and as files that say where they came from."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats, Integers
from nmf_core.columns import ANOMALIES, CARRIED, PROCESSES, describe, is_on_demand, is_ours
from nmf_core.errors import InputError
from nmf_core.grouping import NO_GROUP, Groups
from nmf_core.io.files import check_outside_stores, sha256
from nmf_core.io.writers import write_csv, write_table, writer_for
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS
from nmf_core.selection import FORMULA, Scope, Selection, Source, column_values, compile_expression
from nmf_core.store import Model, Store

__all__ = ["check_output", "export", "pattern_table", "star_table", "write_csv", "write_table"]

_TOPICS = (
    "Identity", "Channels", "Fit", "[X/H]", "Errors", "[X/Fe]", "Model", "Residuals", ANOMALIES,
    PROCESSES, "Star", "Position and velocity", "Orbit", "Astrometry", CARRIED, "Origin",
)  # fmt: skip
_STAND_IN_ROWS = 200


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
    columns: Sequence[str] | None = None,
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
    columns : sequence of str, optional
        The columns to give after `star_id`, in this order: any of the store's, a derived one, or
        an expression such as ``f2[3]``. The word "default" stands for the usual columns, which
        include those that the selection reads.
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
    rows = None if selection is None else np.flatnonzero(selection.mask(source))
    stars = _ExportedColumns(store, source, model, rows, k, chi2_max)
    wanted, formulas = stars.chosen(selection, derived, errors, columns)
    table = pd.DataFrame(
        {
            name: stars.values(FORMULA + formulas[name] if name in formulas else name)
            for name in wanted
        }
    )
    units = {n: unit for n in wanted if n not in formulas and (unit := store.describe(n).unit)}
    table.attrs = attrs | {
        "k": stars.groups.count if "group" in wanted else k,
        "chi2_max": chi2_max if np.isfinite(chi2_max) else None,
        "selection": None if selection is None else selection.text(),
        "derived": formulas,
        "units": units,
        "meanings": formulas,
    }
    return table


def stand_in_table(
    store: Store,
    model: Model,
    *,
    selection: Selection | None,
    derived: Mapping[str, str] | None,
    errors: bool,
    columns: Sequence[str] | None,
) -> pd.DataFrame:
    """Return a few rows with the columns of `star_table`, for estimating a file's size.

    Nothing is clustered or fitted, so the values are not those of the columns.
    """
    rows = np.arange(0, len(store), max(1, len(store) // _STAND_IN_ROWS))
    stars = _ExportedColumns(store, store, model, rows, DEFAULT_GROUPS, DEFAULT_CHI2_MAX)
    wanted, _ = stars.chosen(selection, derived, errors, columns)
    table = pd.DataFrame({name: stars.stand_in(name) for name in wanted})
    table.attrs.update(provenance(store, model))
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
    columns: Sequence[str] | None = None,
    source: Source | None = None,
) -> pd.DataFrame:
    """Write `star_table` to a file, as ``decoded export`` does.

    Parameters
    ----------
    store : Store
        The stars and their models.
    path : str or Path
        Its ending chooses the format: .parquet, .csv, .fits, .ecsv or .vot.
    n_channels, k, chi2_max, selection, names, derived, errors, columns, source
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
        columns=columns,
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
    return pd.DataFrame({name: columns[name] for name in sorted(columns, key=_topic_order)})


def _topic_order(name: str) -> int:
    return _TOPICS.index(describe(name).topic)


@dataclass
class _ExportedColumns:
    """Every column that an export of some rows can hold. Each is computed only if it is wanted."""

    store: Store
    source: Source
    model: Model
    rows: Integers | None
    k: int
    chi2_max: float

    @cached_property
    def groups(self) -> Groups:
        return self.source.groups(self.model, self.k, self.chi2_max)

    @cached_property
    def names(self) -> list[str]:
        return [*self._stored, *self.store.column_names(self.model), "fit_status", *self._errors]

    def usual(self, selection: Selection | None, errors: bool) -> list[str]:
        """Return the names of the default columns, in order."""
        store, model = self.store, self.model
        read = _columns_read(selection, model)
        names = list(self._stored.columns)
        names += [name for name in store.column_names(model) if name in read or _is_usual(name)]
        if self._has_failures:
            names.append("fit_status")
        names += ["group", "age", "e_age"] + ["synthetic"] * store.manifest.synthetic
        names = sorted(dict.fromkeys(names), key=_topic_order)
        place = names.index("chi2")
        return names[:place] + self._errors * errors + names[place:]

    def chosen(
        self,
        selection: Selection | None,
        derived: Mapping[str, str] | None,
        errors: bool,
        columns: Sequence[str] | None,
    ) -> tuple[list[str], dict[str, str]]:
        """Return the names of a table's columns, and the formulas of the derived ones."""
        scope = Scope(self.source, self.model, self.k, self.chi2_max)
        formulas = {
            name: compile_expression(text.removeprefix(FORMULA), scope).text
            for name, text in (derived or {}).items()
        }
        wanted = usual = self.usual(selection, errors)
        for name in formulas:
            _check_derived_name(name, usual)
            usual.append(name)
        if columns is not None:
            wanted = _chosen_names(columns, usual, errors, self.store, self.model)
        available = {*usual, *self.names}
        formulas |= {n: compile_expression(n, scope).text for n in wanted if n not in available}
        return wanted, {name: formula for name, formula in formulas.items() if name in wanted}

    def stand_in(self, name: str) -> Any:
        """Return values that take the room of a column's, without computing any."""
        if name in self._stored or name in ("fit_status", "synthetic", "age", "e_age"):
            return self.values(name)
        return self._first_fraction

    def values(self, name: str) -> Any:
        """Return a column, or an expression after "=", for the chosen rows."""
        store, rows = self.store, self.rows
        if name in self._stored:
            column = self._stored[name]
            return column if rows is None else column.array.take(rows)
        if name == "fit_status":
            return pd.array(store.fit_status(self.model, rows), "str")
        if name in self._errors:
            return self._fraction_errors[:, self._errors.index(name)]
        if name == "group":
            labels = self.groups.labels
            values: Any = pd.arrays.IntegerArray(labels, labels == NO_GROUP)
        elif name == "synthetic":
            values = np.ones(len(store), np.bool_)
        elif name in ("age", "e_age"):
            values = np.full(len(store), np.nan, np.float32)
        elif name.startswith(FORMULA):
            values = column_values(self.source, name, self.model)
        else:  # not from the source, whose cache an export would flush
            values = store.column(name, self.model)
        return values if rows is None else values[rows]

    @cached_property
    def _stored(self) -> pd.DataFrame:
        # A store of release 0.1.0 may have carried a column of this name.
        renamed = {"fit_status": "cat_fit_status"} if self._has_failures else {}
        return self.store.stars.rename(columns=renamed)

    @cached_property
    def _first_fraction(self) -> Any:
        return self.values("f1")

    @cached_property
    def _has_failures(self) -> bool:
        fitted = self.store.fitted(self.model)
        return fitted.has_gaps or bool(np.isnan(fitted.column("chi2")).any())

    @cached_property
    def _errors(self) -> list[str]:
        return [f"e_{name}" for name in self.store.channels(self.model)]

    @cached_property
    def _fraction_errors(self) -> Floats:
        rows = np.arange(len(self.store)) if self.rows is None else self.rows
        return self.store.fitted(self.model).fraction_errors(rows)


def _is_usual(name: str) -> bool:
    return name != "abs_z" and describe(name).topic != "Residuals" and not is_on_demand(name)


def _columns_read(selection: Selection | None, model: Model) -> set[str]:
    """Return the words of a selection that may be columns of this model."""
    words = re.findall(r"(\w+)(?:\[([^\]]*)\])?", selection.text() if selection else "")
    return {word for word, key in words if key in ("", repr(model))}


def _chosen_names(
    columns: Sequence[str], usual: Sequence[str], errors: bool, store: Store, model: Model
) -> list[str]:
    """Write out "default", and add the id, any wanted errors and the mark of synthetic stars."""
    if isinstance(columns, str) or not len(columns):
        raise InputError("columns must be a list of one or more names, such as ['fe_h', 'f1']")
    names = ["star_id"]
    for name in columns:
        names += usual if name == "default" else [name]
    names += [f"e_{name}" for name in store.channels(model)] * errors
    return list(dict.fromkeys(names + ["synthetic"] * store.manifest.synthetic))


def _check_derived_name(name: str, taken: Collection[str]) -> None:
    if not name.strip():
        raise InputError("a derived column needs a name")
    # FITS ignores letter case.
    if is_ours(name) or name.lower() in map(str.lower, taken):
        raise InputError(f"a derived column cannot be called {name}, which is a column already")
