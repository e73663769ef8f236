"""The columns that the settings ask for by name: those to carry, and those to cut on."""

from collections.abc import Sequence

import pandas as pd

from nmf_core.catalog.advice import Notes
from nmf_core.catalog.carried import PREFIX, free_name
from nmf_core.catalog.catalog_file import CatalogFile
from nmf_core.catalog.cuts import EVERY_ELEMENT, LIMITS
from nmf_core.catalog.formats import blaming
from nmf_core.catalog.quantities import UVW
from nmf_core.catalog.results import CarriedColumn
from nmf_core.catalog.sources import Source, Sources
from nmf_core.errors import InputError
from nmf_core.spelling import did_you_mean


def plan_carried(files: Sequence[CatalogFile], notes: Notes) -> None:
    """The main catalogue's list may name any file's columns: the first to have one gives it."""
    main, *others = files
    wanted = [(_first_with(name, files, notes), name) for name in main.settings.carry]
    wanted += [(file, name) for file in others for name in file.settings.carry]
    has_velocities = any(file.settings.velocities for file in files)
    taken = [*UVW, *(f"e_{name}" for name in UVW)] if has_velocities else []
    for file, name in wanted:
        with blaming(file.path):
            field = file.header.named(name, "carry")
        if not any(s.kind == "carried" and s.fields == (field,) for s in file.sources.values()):
            taken.append(free_name(field.name.strip(), taken))
            file.sources[PREFIX + taken[-1]] = Source("", "carried", (field,), field.unit)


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
    return {
        name.removeprefix(PREFIX): CarriedColumn(
            file=file.path.name,
            source=source.fields[0].name,
            unit=source.unit,
            numeric=stars[name].dtype != "str",
        )
        for file in files
        for name, source in file.sources.items()
        if source.kind == "carried"
    }


def plan_limits(file: CatalogFile) -> dict[str, str]:
    """Read what the file's limits need. Returns the column that each of them tests."""
    ours = {name: s for name, s in file.sources.items() if s.kind == "number" or s.is_error}
    papers = () if file.section else tuple(LIMITS["paper2"])
    columns = {}
    with blaming(file.path):
        for key, limit in file.settings.limits.items():
            if key in papers and (key in EVERY_ELEMENT or not limit.cuts):
                continue
            column = key if key in ours else _plan_raw(file, key, ours, papers)
            if limit.cuts:
                columns[key] = column
    return columns


def _plan_raw(file: CatalogFile, key: str, ours: Sources, papers: Sequence[str]) -> str:
    if not file.header.matching(key):
        known = [*(field.name for field in file.header.fields), *ours, *EVERY_ELEMENT]
        raise InputError(
            f"no column {key!r} for [{file.section}limits], which read this file only"
            + did_you_mean(key, known)
        )
    field = file.header.named(key, "limits")
    for name in papers:
        # It would add to the papers' cut, where the user means to replace it.
        if name in ours and ours[name].fields == (field,):
            raise InputError(f"under [limits], write {name} in place of {key}")
    file.sources[f"limit:{key}"] = Source("", "raw", (field,))
    return f"limit:{key}"
