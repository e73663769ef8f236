"""One file, read into our columns and units."""

from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from nmf_core.arrays import Floats
from nmf_core.catalog import cells, measurements, spoilt_ids
from nmf_core.catalog.carried import carried_values
from nmf_core.catalog.choices import FileSettings
from nmf_core.catalog.doubts import Doubt, quoted, unclear, unit_doubt
from nmf_core.catalog.formats import blaming, open_table
from nmf_core.catalog.header import Header
from nmf_core.catalog.layout import Layout
from nmf_core.catalog.placeholders import without_sentinels
from nmf_core.catalog.quantities import NUMERIC_IDS, dtype_of
from nmf_core.catalog.results import ColumnOrigin, Reading
from nmf_core.catalog.sources import Source, is_sexagesimal
from nmf_core.catalog.table import NO_LIMIT, Field, SizeLimit
from nmf_core.errors import InputError
from nmf_core.progress import Progress

_TEXT_KINDS = ("id", "carried")


class CatalogFile:
    """Opening reads the header only, so that most mistakes show before a long read."""

    def __init__(
        self,
        path: Path,
        settings: FileSettings,
        *,
        joined: bool = False,
        size_limit: SizeLimit | None = None,
    ) -> None:
        self.path, self.settings = path, settings
        self.section = f"joined.{quoted(path.name)}." if joined else ""
        """What precedes the name of a table of this file's settings."""
        with blaming(path):
            self._table = open_table(path, size_limit or NO_LIMIT)
            self.header = Header(self._table.fields)
            self.layout = Layout(self.header, settings)
            self.sources = self.layout.star_columns()
            """What will be read. Callers add to it and take from it."""
        self._marked_rows = False
        self._impossible: dict[str, int] = {}
        self._limits: Counter[str] = Counter()
        self._notes: list[str] = []

    @property
    def synthetic(self) -> bool:
        return self._table.synthetic or self._marked_rows

    @property
    def notes(self) -> list[str]:
        notes = self._table.notes + self._notes
        for source in self.sources.values():
            if source.rivals:
                rivals = " or ".join(source.rivals)
                notes.append(f"column {source.fields[0].name} was used, not {rivals}")
        for what, lost in (
            ("placeholders and impossible values", self._impossible),
            ("limits and values marked as doubtful", self._limits),
        ):
            if counts := [f"{name} {count:,}" for name, count in lost.items() if count]:
                notes.append(f"{what} made missing: {', '.join(counts)}")
        return [f"{self.path.name}: {note}." for note in notes]

    @property
    def reading(self) -> Reading:
        origins = {
            name: ColumnOrigin(source=str(source), unit=source.unit, unit_from=source.basis)
            for name, source in self.sources.items()
            if source.kind not in ("carried", "raw") and name != "synthetic"
        }
        titles = [profile.title for profile in self.layout.profiles]
        return Reading(file=self.path.name, survey=" with ".join(titles) or None, columns=origins)

    def require_clear(self, further: Iterable[Doubt] = ()) -> None:
        """Stop with every doubt at once, so that one edit of the settings settles them."""
        if doubts := [*(s.doubt for s in self.sources.values() if s.doubt), *further]:
            with blaming(self.path):
                raise unclear(doubts, self.section)

    def read(self, progress: Progress) -> pd.DataFrame:
        """Every row of `sources`, under our names. Abundances are not yet screened."""
        stage = f"Reading {self.path.name}"
        progress(stage, 0, 100)
        with blaming(self.path):
            parts = self._gather(lambda share: progress(stage, min(99, int(100 * share)), 100))
            columns: dict[str, Any] = {}
            doubts: list[Doubt] = []
            for name, source in list(self.sources.items()):
                if source.is_error:
                    self._add_errors(columns, name, parts.pop(name))
                else:
                    columns[name] = self._values(source, parts.pop(name), doubts)
        self.require_clear(doubts)
        self._void_limits(columns)
        progress(stage, 100, 100)
        self._marked_rows = bool(np.any(columns.pop("synthetic", False)))
        return pd.DataFrame(columns, copy=False)

    def _gather(self, report: Callable[[float], None]) -> dict[str, list[Any]]:
        """For each source, the whole of each of its fields."""
        wanted = [(name, field) for name, s in self.sources.items() for field in s.fields]
        # Buffers grow in place; joining a list of batches would hold every column twice.
        held: list[Any] = [
            [] if self.sources[name].kind in _TEXT_KINDS else bytearray() for name, _ in wanted
        ]
        rows = 0
        for batch in self._table.batches([field for _, field in wanted]):
            for (name, field), column, store in zip(wanted, batch.columns, held, strict=True):
                source = self.sources[name]
                if source.kind == "id":
                    store.append(cells.ids(column, field.name, numeric=name in NUMERIC_IDS))
                elif source.kind == "carried":
                    store.append(column)
                else:
                    store.extend(self._decoded(source, field, column).tobytes())
            rows += len(batch.columns[0])
            report(batch.fraction_read)
        if not rows:
            raise InputError("the table has no rows")
        parts: dict[str, list[Any]] = {name: [] for name in self.sources}
        for (name, _), store in zip(wanted, held, strict=True):
            source = self.sources[name]
            dtype = np.bool_ if source.is_boolean else dtype_of(source.setting)
            is_text = source.kind in _TEXT_KINDS
            parts[name].append(pa.chunked_array(store) if is_text else np.frombuffer(store, dtype))
        return parts

    def _decoded(self, source: Source, field: Field, column: pa.Array) -> NDArray[np.generic]:
        # A limit on an error or on the S/N goes with a good measurement, so there it stops the run.
        if source.kind == "number" and not source.is_error and source.setting != "snr":
            column, count = cells.without_limits(column)
            self._limits[field.name] += count
        try:
            return source.decode(field, column)
        except InputError:
            if source.kind == "flag":
                cause = f"column {field.name} holds signs or words, not flags that are 0 if good"
                line = f"{_as_signs(source)}  # if blank means good; or {source.setting} = false"
                raise unclear([Doubt(cause, line)], self.section) from None
            if source.setting not in ("ra", "dec") or source.basis == "settings":
                raise
            angles = {"ra": "h:m:s", "dec": "d:m:s"}
            if not is_sexagesimal(column, field.name):
                raise
            doubts = [
                unit_doubt(name, self.sources[name].fields, "is not in decimal degrees", unit)
                for name, unit in angles.items()
                if name in self.sources and self.sources[name].unit != unit
            ]
            raise unclear(doubts, self.section) from None

    def _values(self, source: Source, parts: list[Any], doubts: list[Doubt]) -> Any:
        raw, name = parts[0], source.fields[0].name
        if source.kind == "flag" and raw.all():
            self._notes.append(
                f"column {name} is never 0, so it voids every value; if a blank in it means good, "
                f"set {_as_signs(source)} under [columns]"
            )
        if source.is_boolean:
            return np.logical_or.reduce(parts)
        if source.kind == "id":
            spoilt_ids.refuse_rounded(raw, name)
            return pd.Series(spoilt_ids.without_fill(raw, source.setting), dtype="str")
        if source.kind == "carried":
            return carried_values(raw.combine_chunks(), name)
        if source.kind == "raw":
            return without_sentinels(raw, positive_too=False)
        values = measurements.in_our_unit(source, raw)
        if doubt := measurements.doubt_about_unit(source, values):
            doubts.append(doubt)
        values = measurements.possible_values(source, values)
        self._count_impossible(source, raw, values)
        return values

    def _add_errors(self, columns: dict[str, Any], name: str, parts: list[Any]) -> None:
        source, values = self.sources[name], columns[name.removeprefix("e_")]
        if measurements.are_bounds(source, parts, values):
            sides = " and ".join(field.name for field in source.fields)
            self._notes.append(
                f"{sides} were not used: they lie either side of the values, like bounds rather "
                "than errors"
            )
            del self.sources[name]
            return
        columns[name] = measurements.errors(source, parts, values)
        if len(parts) == 1:
            self._count_impossible(source, parts[0], columns[name])

    def _void_limits(self, columns: dict[str, Any]) -> None:
        for sign, source in self.sources.items():
            name = sign.removesuffix("_limit")
            if source.kind != "sign" or name not in columns:
                continue
            voided = columns[sign] & ~np.isnan(columns[name])
            self._limits[self.sources[name].fields[0].name] += int(voided.sum())
            for column in {name, f"e_{name}"} & set(columns):
                columns[column] = np.where(voided, np.nan, columns[column])

    def _count_impossible(self, source: Source, raw: Floats, values: Floats) -> None:
        lost = np.count_nonzero(np.isnan(values)) - np.count_nonzero(np.isnan(raw))
        self._impossible[source.fields[0].name] = int(lost)


def _as_signs(flag: Source) -> str:
    """The setting that reads a column of flags as one in which blank means good."""
    return f"{flag.setting.removesuffix('_flags')}_limit = {quoted(flag.fields[0].name)}"
