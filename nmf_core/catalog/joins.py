"""Adding further columns to the selected stars: joined files, and columns that are carried."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nmf_core.catalog.catalog_file import CatalogFile
from nmf_core.catalog.column_sources import CARRIED_PREFIX, ColumnSource, carried_name
from nmf_core.catalog.cuts import plan_limits
from nmf_core.catalog.diagnostics import CarriedColumn, JoinResult, Note, Notes
from nmf_core.catalog.kinematics import STORED_AS
from nmf_core.catalog.quantities import (
    CORRELATIONS,
    IDS,
    PARALLAX_CHECKS,
    QUANTITIES,
    SURVEY_IDS,
    UVW_WITH_ERRORS,
    VALUE_OF,
    best_rows,
)
from nmf_core.columns import ELEMENTS
from nmf_core.errors import Advice, AdvisedError, InputError, did_you_mean
from nmf_core.io.format_detection import file_errors
from nmf_core.parallel import Progress

# A spectrum's id goes before a star's: it cannot pair a star with another observation's row.
_KEYS = ("galah_id", "sdss_id", "apogee_id", "gaia_id")


class JoinPlan:
    """The join of one file, planned from its header so that a mistake shows before a long read."""

    def __init__(self, file: CatalogFile, present: Collection[str]) -> None:
        """`present` names the columns that the stars will have by then."""
        self.file = file
        self._limits = plan_limits(file)
        sources = file.sources
        # An error stays with its own file's value.
        self._already_present = [
            name
            for name in sources
            if (value := VALUE_OF.get(name, name)) in QUANTITIES and value in present
        ]
        needed = {"snr", *self._limits, *(VALUE_OF.get(name) for name in self._limits)}
        for name in {"flag_bad", *self._already_present} - needed:
            sources.pop(name, None)
        self.added = [
            name
            for name in sources
            if name in QUANTITIES
            or name in VALUE_OF
            or name in SURVEY_IDS
            or CARRIED_PREFIX in name
            if name not in present and name not in self._already_present
        ]
        self._keys = _shared_ids({"star_id", *present}, file)
        file.raise_ambiguities()

    def add_to(
        self, stars: pd.DataFrame, catalog_ids: pd.DataFrame, progress: Progress, notes: Notes
    ) -> JoinResult:
        """Read the file and add its columns to `stars`, in place.

        The index of `stars` holds their positions in `catalog_ids`, the ids of the main file.
        """
        other = self.file.read(progress)
        with file_errors(self.file.path):
            key = _best_key(stars, other, self._keys)
        added = [name for name in self.added if name in other]
        values = [name for name in added if name not in IDS]
        row_for_row = key in catalog_ids and catalog_ids[key].equals(other[key])
        remarks = self._apply_limits(other, key)

        if row_for_row:
            # One row for each of the catalogue's spectra: take that of the spectrum that was kept.
            source = np.where(other[key].notna().to_numpy()[stars.index], stars.index, -1)
            chosen = "the row in the same place as the catalogue's, since both list the same ids"
        else:
            source = _rows_by_id(stars[key], other, key, values)
            chosen = f"the {'row of highest S/N' if 'snr' in other else 'first row'} with values"
        if conflicts := _conflicts(stars[key], other, key, values or added):
            remarks.append(
                f"repeated rows disagree for {conflicts:,} of the stars; each of them got {chosen}"
            )
        for name in added:
            stars[name] = other[name].array.take(source, allow_fill=True)

        name = self.file.path.name
        notes += self.file.notes + [Note(f"{name}: {r}.") for r in remarks + self._unused(added)]
        stored = (
            STORED_AS.get(column, column).removeprefix(CARRIED_PREFIX)
            for column in added
            if column.removeprefix("e_") not in PARALLAX_CHECKS
        )
        matched = int((source >= 0).sum())
        return JoinResult(file=name, key=key, matched=matched, columns=list(dict.fromkeys(stored)))

    def _apply_limits(self, other: pd.DataFrame, key: str) -> list[str]:
        """A row that fails loses its id, and so matches no star."""
        remarks = []
        for name, column in self._limits.items():
            limit = self.file.settings.limits[name]
            passes = limit.passes(other.reindex(columns=[column])[column].to_numpy())
            other[key] = other[key].where(passes)
            remarks.append(f"{(~passes).sum():,} rows fail {limit.describe(name)} and went unused")
        return remarks

    def _unused(self, added: Sequence[str]) -> list[str]:
        remarks = []
        if self._already_present:
            names = ", ".join(self._already_present)
            remarks.append(f"a join never overwrites, so its {names} went unused")
        if any(self.file.mapping.element_columns(element) for element in ELEMENTS):
            remarks.append("its abundances went unused: they come from the main catalogue only")
        if not added:
            remarks.append("it added no column")
        return remarks


def _shared_ids(present: Collection[str], file: CatalogFile) -> list[str]:
    if "star_id" in file.settings.columns and "star_id" in file.sources:
        return ["star_id"]
    # Two files' own star_id columns may be unrelated numberings, so they are the last resort.
    for names in (_KEYS, ["star_id"]):
        if shared := [name for name in names if name in present and name in file.sources]:
            return shared
    ours = ", ".join(name for name in SURVEY_IDS if name in present) or "no survey's id"
    theirs = ", ".join(name for name in IDS if name in file.sources) or f"none: {file.header}"
    raise AdvisedError(
        f"{file.path.name}: no star id to join on: the catalogue has {ours}, and this file has "
        f"{theirs}",
        Advice(
            command='For another id, set star_id = "its column" under both [columns] and '
            f"[{file.section}columns] in a --config file."
        ),
    )


def _best_key(stars: pd.DataFrame, other: pd.DataFrame, keys: Sequence[str]) -> str:
    matches = {key: int((_positions(stars[key], other[key]) >= 0).sum()) for key in keys}
    key = max(keys, key=matches.__getitem__)
    if not matches[key]:
        ours, theirs = (next(iter(rows[key].dropna()), "") for rows in (stars, other))
        raise InputError(
            f"none of the {len(stars):,} selected stars is in it, going by {' or '.join(keys)}; "
            f"their {key} looks like {ours!r}, the file's like {theirs!r}"
        )
    return key


def _positions(ids: pd.Series, among: pd.Series) -> NDArray[np.intp]:
    """Where each id first occurs in `among`; -1 if nowhere. Missing ids never match."""
    found = pc.index_in(pa.array(ids), value_set=pa.array(among), skip_nulls=True)
    return np.asarray(found.fill_null(-1), dtype=np.intp)


def _rows_by_id(
    ids: pd.Series, other: pd.DataFrame, key: str, values: Sequence[str]
) -> NDArray[np.intp]:
    """Each star's row in `other`, or -1. A row with values is preferred to an empty one."""
    filled = best_rows(other, key, np.flatnonzero(other[list(values)].notna().any(axis=1)))
    preference = np.concatenate([filled, np.arange(len(other))])
    found = _positions(ids, other[key].take(preference))
    return np.where(found >= 0, preference[found], -1)


def _conflicts(ids: pd.Series, other: pd.DataFrame, key: str, columns: Sequence[str]) -> int:
    """How many stars have repeated rows that are not all alike."""
    repeats = other.loc[other[key].duplicated(keep=False), [key, *columns]]
    versions = repeats.drop_duplicates()[key]
    return int((_positions(ids, versions[versions.duplicated()]) >= 0).sum())


def plan_carried(files: Sequence[CatalogFile], notes: Notes) -> None:
    """Have the files read the columns to carry. The first file that has a column gives it."""
    main, *others = files
    wanted = [(_first_with(name, files, notes), name) for name in main.settings.carry]
    wanted += [(file, name) for file in others for name in file.settings.carry]
    has_velocities = any(file.settings.velocities for file in files)
    taken = list(UVW_WITH_ERRORS) if has_velocities else []
    taken += [name for name in CORRELATIONS if any(name in file.sources for file in files)]
    for file, name in wanted:
        with file_errors(file.path):
            field = file.header.named(name, "carry")
        if field.name in CORRELATIONS and field.name in file.sources:
            continue  # it is stored under this name anyway
        if not any(s.kind == "carried" and s.fields == (field,) for s in file.sources.values()):
            taken.append(carried_name(field.name.strip(), taken))
            file.sources[CARRIED_PREFIX + taken[-1]] = ColumnSource(
                "", "carried", (field,), field.unit
            )


def _first_with(name: str, files: Sequence[CatalogFile], notes: Notes) -> CatalogFile:
    having = [file for file in files if file.header.matching(name)]
    if not having:
        hint = did_you_mean(name, (field.name for file in files for field in file.header.fields))
        raise InputError(f"no file has a column {name!r} to carry{hint}")
    if len(having) > 1:
        others = " or ".join(file.path.name for file in having[1:])
        notes.add(f"{name} is carried from {having[0].path.name}, not from {others}.")
    return having[0]


def carried_columns(files: Sequence[CatalogFile], stars: pd.DataFrame) -> dict[str, CarriedColumn]:
    """Return the record of each carried column, by its name in the store."""
    return {
        name.removeprefix(CARRIED_PREFIX): CarriedColumn(
            file=file.path.name,
            source=source.fields[0].name,
            unit=source.unit,
            numeric=stars[name].dtype != "str",
        )
        for file in files
        for name, source in file.sources.items()
        if source.kind == "carried"
    }
