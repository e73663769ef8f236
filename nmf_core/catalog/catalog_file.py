"""One catalogue file, read into our columns and units."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from nmf_core.arrays import Floats
from nmf_core.catalog.column_mapping import ColumnMapping
from nmf_core.catalog.column_names import ColumnIndex
from nmf_core.catalog.column_sources import (
    ColumnSource,
    carried_values,
    check_customary_unit,
    error_values,
    in_our_unit,
    is_sexagesimal,
    kind_of_pair,
    possible_values,
)
from nmf_core.catalog.diagnostics import (
    ColumnOrigin,
    Note,
    Notes,
    Reading,
    ambiguity_error,
    settings_advice,
    toml_string,
)
from nmf_core.catalog.long_tables import LongTableReader, is_long, without_long_columns
from nmf_core.catalog.quantities import (
    NUMERIC_IDS,
    OPTIONAL,
    VALUE_OF,
    are_degrees,
    dtype_of,
    refuse_rounded,
    without_fill,
    without_sentinels,
)
from nmf_core.catalog.sample_settings import FileSettings
from nmf_core.errors import Advice, Ambiguity, ColumnError, InputError
from nmf_core.io.format_detection import file_errors, open_table
from nmf_core.io.memory_table import CatalogSource
from nmf_core.io.table_reader import (
    NO_LIMIT,
    FileColumn,
    SizeLimit,
    parse_bit_masks,
    parse_ids,
    parse_names,
    without_limits,
)
from nmf_core.parallel import Progress

_TEXT_KINDS = ("id", "name", "carried")
_ANGLES = {"ra": "h:m:s", "dec": "d:m:s"}
_PREVIEW_ROWS = 100_000
_ERRORS_IN_MAS = (0.005, 0.5)
"""Gaia's typical errors, which show that small parallaxes or proper motions are in mas."""


class CatalogFile:
    """One input file or table in memory, and which of its columns are to be read as ours.

    Opening it reads the header only, so that most mistakes show before a long read.
    """

    def __init__(
        self,
        path: CatalogSource,
        settings: FileSettings,
        *,
        joined: bool = False,
        size_limit: SizeLimit | None = None,
    ) -> None:
        self.path, self.settings = path, settings
        self.section = f"joined.{toml_string(path.name)}." if joined else ""
        """What precedes the name of a table of this file's settings."""
        with file_errors(path):
            is_wanted = bool if joined else partial(_has_abundances, settings=settings)
            self._table = open_table(path, size_limit or NO_LIMIT, is_wanted)
            self.header = ColumnIndex(self._table.fields)
            self.long_table: LongTableReader | None = None
            """What turns the rows into stars, if the table has one for each star and element."""
            if not joined and is_long(self.header, settings):
                self._table = self.long_table = LongTableReader(self._table, settings)
                self.header = ColumnIndex(self._table.fields)
            self.mapping = ColumnMapping(self.header, without_long_columns(settings), joined)
            self.sources = self.mapping.star_columns()
            """What will be read. Callers add to it and take from it."""
        self._marked_rows = False
        self._previews: dict[FileColumn, pa.Array] = {}
        self._impossible: dict[str, int] = {}
        self._limits: Counter[str] = Counter()
        self._notes = Notes()
        self.flag_masks: dict[str, NDArray[np.integer]] = {}
        """The bits that are set in each column of flags, where the survey says what they mean."""

    @property
    def synthetic(self) -> bool:
        """Whether the header or a row marks the file as synthetic. Known once it is read."""
        return self._table.synthetic or self._marked_rows

    @property
    def notes(self) -> list[Note]:
        """What the user should know of how the file was read."""
        notes = Notes([*map(Note, self._table.notes), *self._notes])
        for source in self.sources.values():
            if source.alternatives:
                notes.add(
                    f"column {source.fields[0].name} was used, "
                    f"not {' or '.join(source.alternatives)}"
                )
        for what, lost in (
            ("placeholders and impossible values", self._impossible),
            ("limits and values marked as doubtful", self._limits),
        ):
            if counts := [f"{name} {count:,}" for name, count in lost.items() if count]:
                notes.add(f"{what} made missing: {', '.join(counts)}")
        return [replace(note, cause=f"{self.path.name}: {note.cause}.") for note in notes]

    @property
    def reading(self) -> Reading:
        """The record of which column was taken for what."""
        origins = {
            name: ColumnOrigin(source=str(source), unit=source.unit, unit_from=source.basis)
            for name, source in self.sources.items()
            if source.kind not in ("carried", "raw") and name != "synthetic"
        }
        titles = [profile.title for profile in self.mapping.profiles]
        return Reading(file=self.path.name, survey=" with ".join(titles) or None, columns=origins)

    def require(self, names: Iterable[str]) -> None:
        """Have a fault in any of these columns stop the run, since the job needs them."""
        for name in names:
            for needed in {name, VALUE_OF.get(name, name)} & self.sources.keys():
                if needed.removeprefix("e_") not in OPTIONAL:
                    self.sources[needed] = replace(self.sources[needed], optional=False)

    def preview(self, fields: Sequence[FileColumn]) -> list[pa.Array]:
        """Return the first rows of some columns. One that cannot be read is empty or null."""
        wanted, unreadable = [f for f in dict.fromkeys(fields) if f not in self._previews], []
        while wanted:
            try:
                self._previews |= zip(wanted, self._table.whole(wanted, _PREVIEW_ROWS), strict=True)
                break
            except ColumnError as error:
                faulty = [field for field in wanted if field.name == error.column] or wanted
                unreadable += faulty
                wanted = [field for field in wanted if field not in faulty]
        rows = max(map(len, self._previews.values()), default=0)
        self._previews |= dict.fromkeys(unreadable, pa.nulls(rows, pa.float64()))
        return [self._previews[field] for field in fields]

    def raise_ambiguities(self, further: Sequence[Ambiguity] = (), precompute: str = "") -> None:
        """Raise one error for all unclear columns, and drop the optional ones among them.

        `further` adds questions, and `precompute` is advice on them for that command alone.
        """
        for name, source in list(self.sources.items()):
            if source.optional and source.ambiguity and name in self.sources:
                self._do_without(name, source.ambiguity.cause, [source.ambiguity])
        if ambiguities := [*(s.ambiguity for s in self.sources.values() if s.ambiguity), *further]:
            with file_errors(self.path):
                raise ambiguity_error(ambiguities, self.section, precompute if further else "")

    def _do_without(self, name: str, cause: str, questions: Sequence[Ambiguity] = ()) -> None:
        advice = settings_advice(questions, self.section)
        self._notes.warn(f"{cause}, so it was not used" if questions else cause, advice)
        for column in (name, f"e_{name}", f"{name}_limit"):
            self.sources.pop(column, None)

    def read(self, progress: Progress) -> pd.DataFrame:
        """Read every row of `sources` under our names. Abundances are not yet screened."""
        stage = f"Reading {self.path.name}"
        progress(stage, 0, 100)
        with file_errors(self.path):
            parts = self._gather_possible(
                lambda share: progress(stage, min(99, int(100 * share)), 100)
            )
            columns: dict[str, Any] = {}
            ambiguities: list[Ambiguity] = []
            for name, source in list(self.sources.items()):
                if source.is_error:
                    self._add_errors(columns, name, parts.pop(name), ambiguities)
                else:
                    columns[name] = self._values(name, parts.pop(name))
            self._clear_doubts(columns)
        self.raise_ambiguities(ambiguities)
        columns = {name: values for name, values in columns.items() if name in self.sources}
        self._void_limits(columns)
        progress(stage, 100, 100)
        self._marked_rows = bool(np.any(columns.pop("synthetic", False)))
        return pd.DataFrame(columns, copy=False)

    def _gather_possible(self, report: Callable[[float], None]) -> dict[str, list[Any]]:
        """Gather every source, leaving out the optional ones that cannot be read."""
        while True:
            try:
                return self._gather(report)
            except ColumnError as error:
                if not self._recover(error):
                    raise
                self._limits.clear()

    def _recover(self, error: ColumnError) -> bool:
        """Read a faulty column in another way or not at all, and return whether that is allowed."""
        faulty = {
            n: s for n, s in self.sources.items() if error.column in (f.name for f in s.fields)
        }
        for name in faulty.keys() & _ANGLES.keys():
            source = faulty[name]
            is_assumed = source.basis == "customary" and source.unit != _ANGLES[name]
            if is_assumed and is_sexagesimal(self.preview(source.fields)[0], error.column):
                self.sources[name] = replace(source, unit=_ANGLES[name])
                return True
        if not faulty or not all(source.optional for source in faulty.values()):
            return False
        for name in faulty:
            self._do_without(name, f"{name} went unused, because {error.args[0]}")
        return True

    def _gather(self, report: Callable[[float], None]) -> dict[str, list[Any]]:
        """For each source, the whole of each of its fields."""
        wanted = [(name, field) for name, s in self.sources.items() for field in s.fields]
        # Buffers grow in place; joining a list of batches would hold every column twice.
        held: list[Any] = [
            [] if self.sources[name].kind in _TEXT_KINDS else bytearray() for name, _ in wanted
        ]
        rows = 0
        has_meanings = self.mapping.survey and self.mapping.survey.flag_meanings
        masks: dict[str, list[NDArray[np.integer]]] = {
            name: [] for name, s in self.sources.items() if has_meanings and s.kind == "flag"
        }
        for batch in self._table.batches([field for _, field in wanted]):
            for (name, field), column, store in zip(wanted, batch.columns, held, strict=True):
                source = self.sources[name]
                if source.kind == "id":
                    store.append(parse_ids(column, field.name, numeric=name in NUMERIC_IDS))
                elif source.kind == "name":
                    store.append(parse_names(column, field.name))
                elif source.kind == "carried":
                    store.append(column)
                else:
                    store.extend(self._decoded(source, field, column).tobytes())
                if name in masks:
                    masks[name].append(_compact_bits(source, column))
            rows += len(batch.columns[0])
            report(batch.fraction_read)
        if not rows:
            raise InputError("the table has no rows")
        self.flag_masks = {name: np.concatenate(found) for name, found in masks.items()}
        parts: dict[str, list[Any]] = {name: [] for name in self.sources}
        for (name, _), store in zip(wanted, held, strict=True):
            source = self.sources[name]
            dtype = np.bool_ if source.is_boolean else dtype_of(source.setting)
            is_text = source.kind in _TEXT_KINDS
            parts[name].append(pa.chunked_array(store) if is_text else np.frombuffer(store, dtype))
            if source.kind == "id":
                refuse_rounded(parts[name][0], source.fields[0].name)
        return parts

    def _decoded(
        self, source: ColumnSource, field: FileColumn, column: pa.Array
    ) -> NDArray[np.generic]:
        # A limit on an error or on the S/N goes with a good measurement, so there it stops the run.
        if source.kind == "number" and not source.is_error and source.setting != "snr":
            column, count = without_limits(column)
            self._limits[field.name] += count
        try:
            return source.decode(field, column)
        except InputError:
            if source.kind == "flag":
                cause = f"column {field.name} holds signs or words, not flags that are 0 if good"
                line = f"{_as_signs(source)}  # if blank means good; or {source.setting} = false"
                limit = f"columns.{source.setting.removesuffix('_flags')}_limit.column"
                question = Ambiguity(
                    cause,
                    line,
                    "If a blank means good, say so under Columns.",
                    limit,
                    {"Blank means good": {limit: field.name}},
                )
                raise ambiguity_error([question], self.section) from None
            raise

    def _values(self, ours: str, parts: list[Any]) -> Any:
        source = self.sources[ours]
        raw, name = parts[0], source.fields[0].name
        if source.kind == "flag" and raw.all():
            cure = f"If a blank in it means good, set {_as_signs(source)} under [columns]."
            self._notes.add(
                f"column {name} is never 0, so it voids every value", Advice(command=cure)
            )
        if source.is_boolean:
            return np.logical_or.reduce(parts)
        if source.kind == "id":
            ids = without_fill(raw, source.setting)
            self._impossible[name] = ids.null_count - raw.null_count
            return pd.Series(ids, dtype="str")
        if source.kind == "name":
            return pd.Series(raw, dtype="str")
        if source.kind == "carried":
            return carried_values(raw.combine_chunks(), name)
        if source.kind == "raw":
            return without_sentinels(raw, positive_too=False)
        values = in_our_unit(source, raw)
        if ambiguity := check_customary_unit(source, values):
            self.sources[ours] = replace(source, ambiguity=ambiguity)
        values = possible_values(source, values)
        self._count_impossible(source, raw, values)
        return values

    def _add_errors(
        self, columns: dict[str, Any], name: str, parts: list[Any], ambiguities: list[Ambiguity]
    ) -> None:
        source, values = self.sources[name], columns[name.removeprefix("e_")]
        if len(parts) == 2:
            is_renamed = source.fields[1].name.endswith("_lc")
            if is_renamed and np.sum(parts[0] > parts[1]) > np.sum(parts[0] < parts[1]):
                parts.reverse()
                source = self.sources[name] = replace(source, fields=source.fields[::-1])
            kind = kind_of_pair(source, parts, values)
            choice = self.settings.columns.get(source.setting)
            if kind is None and choice and choice.named:
                self._notes.warn(
                    f"{_pair_ambiguity(source).cause}, but was read as the settings say"
                )
            elif kind is None:
                if name in VALUE_OF:
                    self._do_without(name, _pair_ambiguity(source).cause, [_pair_ambiguity(source)])
                else:  # the fit cannot do without an abundance's error
                    ambiguities.append(_pair_ambiguity(source))
                return
            elif kind != source.kind:
                source = self.sources[name] = replace(source, kind=kind)
                sides = " and ".join(field.name for field in source.fields)
                self._notes.add(f"{sides} were read as errors, since their values are no bounds")
        columns[name] = error_values(source, parts, values)
        if len(parts) == 1:
            self._count_impossible(source, parts[0], columns[name])

    def _clear_doubts(self, columns: dict[str, Any]) -> None:
        """Keep the customary unit where other columns show that the values only look unusual."""
        clear = []
        if {"ra", "dec"} <= columns.keys() and any(self.sources[n].ambiguity for n in _ANGLES):
            in_radians = any(self.sources[name].unit.startswith("rad") for name in _ANGLES)
            if not in_radians and are_degrees(columns["ra"], columns["dec"]):
                clear += list(_ANGLES)
        for name in ("parallax", "pmra", "pmdec"):
            doubt = self.sources[name].ambiguity if f"e_{name}" in columns else None
            is_small = doubt and any(unit.startswith("arcsec") for unit in doubt.answers)
            low, high = _ERRORS_IN_MAS
            if is_small and low < pd.Series(columns[f"e_{name}"]).median() < high:
                clear.append(name)
        for name in clear:
            self.sources[name] = replace(self.sources[name], ambiguity=None)

    def _void_limits(self, columns: dict[str, Any]) -> None:
        for sign, source in self.sources.items():
            name = sign.removesuffix("_limit")
            if source.kind != "sign" or name not in columns:
                continue
            voided = columns[sign] & ~np.isnan(columns[name])
            self._limits[self.sources[name].fields[0].name] += int(voided.sum())
            for column in {name, f"e_{name}"} & set(columns):
                columns[column] = np.where(voided, np.nan, columns[column])

    def _count_impossible(self, source: ColumnSource, raw: Floats, values: Floats) -> None:
        lost = np.count_nonzero(np.isnan(values)) - np.count_nonzero(np.isnan(raw))
        self._impossible[source.fields[0].name] = int(lost)


def _has_abundances(fields: Sequence[FileColumn], settings: FileSettings) -> bool:
    """Whether a table is one of stars' abundances, and not of clusters or of their atmospheres."""
    header = ColumnIndex(fields)
    elements = {x.element for x in header.abundances.values() if x.scale or len(x.element) == 2}
    named = [name for choice in settings.columns.values() for name in choice.named]
    if named:
        return all(header.matching(name) for name in named) and (
            len(named) > 1 or len(elements) > 1
        )
    return len(elements) > 1 or is_long(header, settings)


def _as_signs(flag: ColumnSource) -> str:
    """The setting that reads a column of flags as one in which blank means good."""
    return f"{flag.setting.removesuffix('_flags')}_limit = {toml_string(flag.fields[0].name)}"


def _pair_ambiguity(source: ColumnSource) -> Ambiguity:
    """Ask whether two columns are bounds or errors."""
    names = [field.name for field in source.fields]
    looks = "like bounds rather than errors" if source.kind == "mean_of" else "unlike bounds"
    return Ambiguity(
        f"the pair {' and '.join(names)} looks {looks}, going by its values",
        f"{source.setting} = {{ ? = [{', '.join(map(toml_string, names))}] }}"
        "  # between, for bounds; mean_of, for errors",
        "Say which they are under Columns.",
        f"columns.{source.setting}.column",
        {
            "Bounds": {f"columns.{source.setting}.between": names},
            "Errors": {f"columns.{source.setting}.mean_of": names},
        },
    )


def _compact_bits(source: ColumnSource, column: pa.Array) -> NDArray[np.integer]:
    """Return the set bits that count, in the smallest type that holds them."""
    try:
        masks = np.maximum(parse_bit_masks(column, source.setting)[0], 0)
    except InputError:  # words, such as true and false
        return np.zeros(len(column), np.uint8)
    masks = masks if source.bits is None else masks & source.bits
    return masks.astype(np.min_scalar_type(masks.max(initial=0)))
