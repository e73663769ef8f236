"""Adding further columns to the selected stars: joined files, and columns that are carried."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nmf_core.arrays import Floats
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
from nmf_core.catalog.sample_settings import FileSettings
from nmf_core.columns import ELEMENTS
from nmf_core.errors import Advice, AdvisedError, InputError, did_you_mean
from nmf_core.io.format_detection import file_errors
from nmf_core.parallel import Progress, silent
from nmf_core.sky import SkyMatch, match_positions, split_positions

# A spectrum's id goes before a star's: it cannot pair a star with another observation's row.
_KEYS = ("galah_id", "sdss_id", "apogee_id", "gaia_id")
_POSITION = "position"
_COORDINATES = ("ra", "dec")
_WORRYING_SHARE = 0.05
"""If chance could account for this share of the matches, the user is warned."""
_LONGEST_LIST = 20_000_000
"""In bytes. A larger file of positions must be a table."""


class JoinPlan:
    """The join of one file, planned from its header so that a mistake shows before a long read."""

    def __init__(
        self, file: CatalogFile, present: Collection[str], radius: float | None = None
    ) -> None:
        """`present` names the columns that the stars will have by then.

        With a `radius`, in arcsec, a file that shares no survey's id is matched by position.
        """
        self.file, self._radius = file, file.settings.match_radius or radius
        self._keys = _match_keys({"star_id", *present}, file, self._radius)
        self._limits = plan_limits(file)
        sources = file.sources
        # An error stays with its own file's value.
        self._already_present = [
            name
            for name in sources
            if (value := VALUE_OF.get(name, name)) in QUANTITIES and value in present
        ]
        needed = {"snr", *self._limits, *(VALUE_OF.get(name) for name in self._limits)}
        if self._keys == [_POSITION]:
            self._already_present = [n for n in self._already_present if n not in _COORDINATES]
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
        file.raise_ambiguities()

    def add_to(
        self, stars: pd.DataFrame, catalog_ids: pd.DataFrame, progress: Progress, notes: Notes
    ) -> JoinResult:
        """Read the file and add its columns to `stars`, in place.

        The index of `stars` holds their positions in `catalog_ids`, the ids of the main file.
        """
        other = self.file.read(progress)
        match = None
        with file_errors(self.file.path):
            if self._radius and self._keys == [_POSITION]:
                key = _POSITION
                ids, other[key], match = _ids_by_position(stars, other, self._radius)
            else:
                key = _best_key(stars, other, self._keys)
                ids = stars[key]
        added = [name for name in self.added if name in other]
        values = [name for name in added if name not in IDS]
        row_for_row = key in catalog_ids and catalog_ids[key].equals(other[key])
        remarks = self._apply_limits(other, key)

        if row_for_row:
            # One row for each of the catalogue's spectra: take that of the spectrum that was kept.
            source = np.where(other[key].notna().to_numpy()[stars.index], stars.index, -1)
            chosen = "the row in the same place as the catalogue's, since both list the same ids"
        else:
            source = _rows_by_id(ids, other, key, values)
            chosen = f"the {'row of highest S/N' if 'snr' in other else 'first row'} with values"
        if conflicts := _conflicts(ids, other, key, values or added):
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
        result = JoinResult(
            file=name, key=key, matched=matched, columns=list(dict.fromkeys(stored))
        )
        return result if match is None else _with_match(result, match, notes)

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
        if any(x.scale and x.element in ELEMENTS for x in self.file.header.abundances.values()):
            remarks.append("its abundances went unused: they come from the main catalogue only")
        if not added:
            remarks.append("it added no column")
        return remarks


def _match_keys(present: Collection[str], file: CatalogFile, radius: float | None) -> list[str]:
    """Return the ids on which the file may be matched, or else its position alone."""
    if file.settings.match_radius:
        return [_POSITION]
    if "star_id" in file.settings.columns and "star_id" in file.sources:
        return ["star_id"]
    if shared := [name for name in _KEYS if name in present and name in file.sources]:
        return shared
    has_positions = all(name in present and name in file.sources for name in _COORDINATES)
    # Two files' own star_id columns may be unrelated numberings, so they are the last resort.
    if radius or "star_id" in file.sources:
        return [_POSITION if radius else "star_id"]
    by_position = "To match by position, give --match-radius 1 (in arcsec). " * has_positions
    ours = ", ".join(name for name in SURVEY_IDS if name in present) or "no survey's id"
    theirs = ", ".join(name for name in IDS if name in file.sources) or f"none: {file.header}"
    raise AdvisedError(
        f"{file.path.name}: no star id to join on: the catalogue has {ours}, and this file has "
        f"{theirs}",
        Advice(
            command=f'{by_position}For another id, set star_id = "its column" under both '
            f"[columns] and [{file.section}columns] in a --config file."
        ),
    )


def _ids_by_position(
    stars: pd.DataFrame, other: pd.DataFrame, radius: float
) -> tuple[pd.Series, pd.Series, SkyMatch]:
    """Number the file's distinct positions, and give each star the number of its match.

    Rows at exactly one position are then repeats of one star, as rows with one id are.
    """
    for table, owner in ((stars, "the catalogue"), (other, "this file")):
        if not set(_COORDINATES) <= set(table.columns):
            raise InputError(f"a match by position needs ra and dec, which {owner} does not give")
    numbers, places = pd.factorize(other["ra"].to_numpy() + 1j * other["dec"].to_numpy())
    match = match_positions(stars["ra"], stars["dec"], places.real, places.imag, radius)
    if not match.matched.any():
        raise InputError(
            f"none of the {len(stars):,} selected stars is within {radius:g} arcsec of a row of it"
        )
    ours, theirs = (pd.Series(pd.arrays.IntegerArray(n, n < 0)) for n in (match.rows, numbers))
    return ours, theirs, match


def _with_match(result: JoinResult, match: SkyMatch, notes: Notes) -> JoinResult:
    """Record a match by position in the result and the notes."""
    # Only a star whose own row is absent is exposed to a chance match.
    by_chance = (
        np.count_nonzero(~match.matched) * match.chance_rate / max(1 - match.chance_rate, 1e-3)
    )
    if max(by_chance / match.matched.sum(), match.chance_rate) > _WORRYING_SHARE:
        notes.warn(
            f"{result.file}: {match.describe()}, so many matches may be of unrelated stars.",
            Advice(command="A smaller --match-radius lowers that rate."),
        )
    else:
        notes.add(f"{result.file}: {match.describe()}.")
    ambiguous = int(match.ambiguous.sum())
    return result.model_copy(
        update={"radius": match.radius, "ambiguous": ambiguous, "chance_rate": match.chance_rate}
    )


def read_positions(path: Path) -> tuple[Floats, Floats]:
    """Read RA and Dec, in degrees, from a plain list of positions or from any table of stars."""
    with suppress(OSError, UnicodeError, InputError):  # the table's reader says what is wrong
        if path.stat().st_size < _LONGEST_LIST:
            return split_positions(path.read_text("utf-8"))
    file = CatalogFile(path, FileSettings())
    file.sources = {name: file.sources[name] for name in _COORDINATES if name in file.sources}
    file.raise_ambiguities()
    rows = file.read(silent) if len(file.sources) == len(_COORDINATES) else pd.DataFrame()
    if not set(_COORDINATES) <= set(rows.columns):
        raise InputError(
            f"{path.name} must be a table with the columns `ra [deg]` and `dec [deg]`, or hold "
            "nothing but an RA and a Dec on each line"
        )
    return rows["ra"].to_numpy(), rows["dec"].to_numpy()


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
