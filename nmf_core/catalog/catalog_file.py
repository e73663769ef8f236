"""One file, read into our columns and units."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from nmf_core.catalog import cells
from nmf_core.catalog.formats import blaming, open_table
from nmf_core.catalog.layout import MARKS, Layout
from nmf_core.catalog.quantities import (
    IDS,
    QUANTITIES,
    VALUE_OF,
    dtype_of,
    possible_values,
    unit_factor,
)
from nmf_core.catalog.table import Field
from nmf_core.errors import InputError
from nmf_core.progress import Progress


class CatalogFile:
    """Opening reads the header only, so that most mistakes show before a long read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with blaming(path):
            self._table = open_table(path)
        self.layout = Layout(self._table.fields)
        self._marked_rows = False
        self._impossible: dict[str, int] = {}
        self._notes: list[str] = []

    @property
    def synthetic(self) -> bool:
        return self._table.synthetic or self._marked_rows

    @property
    def notes(self) -> list[str]:
        notes = self._table.notes + self.layout.notes + self._notes
        if counts := [f"{name} {count:,}" for name, count in self._impossible.items() if count]:
            notes.append(f"placeholders and impossible values made missing: {', '.join(counts)}")
        return [f"{self.path.name}: {note}." for note in notes]

    def describe_header(self) -> str:
        """For messages about absent columns, whose cause is often a line above the real header."""
        names = [field.name[:30] for field in self._table.fields]
        listed = ", ".join(map(repr, names[:4])) + (", ..." if len(names) > 4 else "")
        return f"its header reads {listed} (in a CSV file, the first line not starting with #)"

    def read(self, fields: Mapping[str, Field], progress: Progress) -> pd.DataFrame:
        """Every row of `fields`, under our names. Abundances are not yet screened."""
        with blaming(self.path):
            factors = {
                name: unit_factor(name, field)
                for name, field in fields.items()
                if name not in IDS and not _is_flag(name)
            }
            columns = self._gather(fields, progress)
        for name, factor in factors.items():
            if name in QUANTITIES or name in VALUE_OF:
                raw = columns[name]
                columns[name] = values = possible_values(name, raw.to_numpy(), factor)
                self._impossible[fields[name].name] = int((raw.notna() & np.isnan(values)).sum())
        if "synthetic" in columns:
            self._marked_rows = bool(columns.pop("synthetic").any())
        self._merge_age_errors(columns)
        return columns

    def _gather(self, fields: Mapping[str, Field], progress: Progress) -> pd.DataFrame:
        stage = f"Reading {self.path.name}"
        progress(stage, 0, 100)
        ids: dict[str, list[pa.Array]] = {name: [] for name in fields if name in IDS}
        # These grow in place; joining a list of batches would hold every column twice.
        buffers = {name: bytearray() for name in fields if name not in IDS}
        rows = 0
        for batch in self._table.batches(list(fields.values())):
            for (name, field), column in zip(fields.items(), batch.columns, strict=True):
                if name in ids:
                    numeric = name in ("sdss_id", "gaia_id")
                    ids[name].append(cells.ids(column, field.name, numeric=numeric))
                else:
                    buffers[name] += _converted(name, field, column).tobytes()
            rows += len(batch.columns[0])
            progress(stage, min(99, int(100 * batch.fraction_read)), 100)
        if not rows:
            raise InputError("the table has no rows")
        columns: dict[str, pd.Series | NDArray[np.generic]] = {}
        for name, chunks in ids.items():
            text = pa.chunked_array(chunks)
            cells.refuse_zeroed_ids(text, fields[name].name)
            columns[name] = pd.Series(text, dtype="str")
        for name, buffer in buffers.items():
            columns[name] = np.frombuffer(buffer, np.bool_ if _is_flag(name) else dtype_of(name))
        progress(stage, 100, 100)
        return pd.DataFrame(columns, copy=False)

    def _merge_age_errors(self, columns: pd.DataFrame) -> None:
        sides = [columns.pop(name) for name in ("e_p_age", "e_n_age") if name in columns]
        if len(sides) < 2 or "e_age" in columns:
            return
        upper, lower = sides
        # StarFlow's data model does not say that they are offsets, so watch for the alternative.
        age = columns["age"] if "age" in columns else upper * np.nan
        given = age.notna() & upper.notna() & lower.notna()
        bracketed = (lower >= 0) & (lower <= age) & (age <= upper)
        if given.any() and bracketed.sum() > 0.9 * given.sum():
            self._notes.append(
                "e_n_age and e_p_age were not used: they lie either side of the ages, "
                "like bounds rather than errors"
            )
            return
        mean = (upper.abs() + lower.abs()) / 2
        columns["e_age"] = mean.where(mean > 0)
        self._notes.append("e_age is the mean size of e_p_age and e_n_age")


def _is_flag(name: str) -> bool:
    return name in MARKS or name.endswith("_flags")


def _converted(name: str, field: Field, column: pa.Array) -> NDArray[np.generic]:
    if _is_flag(name):
        # An abundance whose flag is unknown cannot be trusted; a blank mark is no mark.
        return cells.flags(column, field.name, if_missing=name not in MARKS)
    with np.errstate(over="ignore"):
        return cells.numbers(column, field.name).astype(dtype_of(name), copy=False)
