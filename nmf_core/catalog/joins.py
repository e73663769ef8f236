"""Adding another file's columns to the selected stars."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nmf_core.catalog.catalog_file import CatalogFile
from nmf_core.catalog.distance import STORED_AS
from nmf_core.catalog.formats import blaming
from nmf_core.catalog.identity import best_rows
from nmf_core.catalog.quantities import IDS, QUANTITIES, SURVEY_IDS, VALUE_OF
from nmf_core.catalog.results import JoinResult
from nmf_core.columns import ELEMENTS, abundance_column
from nmf_core.errors import InputError
from nmf_core.progress import Progress


def join(
    stars: pd.DataFrame,
    catalog_ids: pd.DataFrame,
    file: CatalogFile,
    progress: Progress,
    notes: list[str],
) -> JoinResult:
    """Add to `stars`, whose index holds their positions among `catalog_ids`, the main file's."""
    with blaming(file.path):
        fields = file.layout.match(elements=())
        keys = _shared_ids(stars, file)
    other = file.read(fields, progress)
    with blaming(file.path):
        key = _best_key(stars, other, keys)
    added, passed_over = _new_columns(stars, other)
    values = [name for name in added if name not in IDS]

    remarks = []
    if key in catalog_ids and catalog_ids[key].equals(other[key]):
        # One row for each of the catalogue's spectra: take that of the spectrum that was kept.
        source = np.where(stars[key].notna(), stars.index, -1)
        chosen = "the row in the same place as the catalogue's, since both list the same ids"
    else:
        source = _rows_by_id(stars[key], other, key, values)
        chosen = (
            "the row of highest S/N that has values"
            if "snr" in other
            else "the first row with values"
        )
    if conflicts := _conflicts(stars[key], other, key, values or added):
        remarks.append(
            f"repeated rows disagree for {conflicts:,} of the stars; each of them got {chosen}"
        )
    for name in added:
        stars[name] = other[name].array.take(source, allow_fill=True)

    if passed_over:
        remarks.append(f"a join never overwrites, so its {', '.join(passed_over)} went unused")
    if any(abundance_column(element) in file.layout for element in ELEMENTS):
        remarks.append("its abundances went unused, since they come from the main catalogue only")
    if not added:
        remarks.append("it added no column")
    notes += file.notes + [f"{file.path.name}: {remark}." for remark in remarks]
    return JoinResult(
        file=file.path.name,
        key=key,
        matched=int((source >= 0).sum()),
        columns=list(dict.fromkeys(STORED_AS.get(name, name) for name in added)),
    )


def _shared_ids(stars: pd.DataFrame, file: CatalogFile) -> list[str]:
    ours = [name for name in IDS if name in stars and stars[name].notna().any()]
    theirs = [name for name in IDS if name in file.layout]
    shared = [name for name in ours if name in theirs]
    if not shared:
        found = f"has {', '.join(theirs)}" if theirs else f"has none: {file.describe_header()}"
        raise InputError(
            f"no star id to join on: the catalogue has {', '.join(ours) or 'none'}, "
            f"and this file {found}"
        )
    # Two files' own star_id columns may be unrelated numberings, so they are the last resort.
    return [name for name in shared if name in SURVEY_IDS] or shared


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


def _new_columns(stars: pd.DataFrame, other: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The columns to add and those to pass over. An error stays with its own file's value."""
    added = [name for name in SURVEY_IDS if name in other and name not in stars]
    passed_over = []
    for name in other:
        if name in QUANTITIES or name in VALUE_OF:
            value = VALUE_OF.get(name, name)
            if name in stars or (value in stars and value in other):
                passed_over.append(name)
            elif value in stars or value in other:
                added.append(name)
    return added, passed_over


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
