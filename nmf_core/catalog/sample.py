"""The steps from files to a sample, in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from nmf_core.catalog.catalog_file import CatalogFile
from nmf_core.catalog.cuts import LIMITS, CutSet, apply_cuts
from nmf_core.catalog.distance import STORED_AS, add_distances
from nmf_core.catalog.elements import (
    ALWAYS_READ,
    find_elements,
    measured_elements,
    parse_elements,
    require_errors,
    screen,
)
from nmf_core.catalog.formats import blaming
from nmf_core.catalog.identity import star_ids
from nmf_core.catalog.joins import join
from nmf_core.catalog.quantities import IDS, QUANTITIES, SURVEY_IDS, VALUE_OF
from nmf_core.catalog.results import CutResult, JoinResult
from nmf_core.columns import ELEMENTS, abundance_column, error_column
from nmf_core.errors import InputError
from nmf_core.progress import Progress, silent


@dataclass(frozen=True)
class Sample:
    stars: pd.DataFrame
    """One row a star, in the file's order, with the names and units of `nmf_core.columns`."""
    elements: tuple[str, ...]
    """The elements to fit, by atomic number."""
    rows: int
    """Rows in the main file."""
    cuts: list[CutResult]
    """In the order applied; the removal of duplicates comes last."""
    joins: list[JoinResult]
    notes: list[str]
    """Sentences for the user on what was absent, screened or chosen."""
    synthetic: bool
    """Whether any input is marked as synthetic."""


def select_stars(
    catalog: Path,
    *,
    joins: Sequence[Path] = (),
    cuts: CutSet = "paper2",
    elements: Sequence[str] | None = None,
    progress: Progress = silent,
) -> Sample:
    """Read a catalogue, screen and cut it, keep one row a star and add the joined files' columns.

    Raises InputError, with a one-line cause, for anything wrong with the files or arguments.
    """
    if cuts not in LIMITS:
        raise InputError(f"unknown cuts {cuts!r}; choose from {', '.join(LIMITS)}")
    asked = None if elements is None else parse_elements(elements)
    main, *others = files = [CatalogFile(Path(path)) for path in (catalog, *joins)]
    notes: list[str] = []

    with blaming(main.path):
        used = find_elements(main, asked, notes)
        fields = main.layout.match(_with_reference_elements(used))
        require_errors(fields, used)
    rows = main.read(fields, progress)
    notes += main.notes
    rows["star_id"] = star_ids(rows)
    screen(rows, notes)
    with blaming(main.path):
        used = measured_elements(rows, used, notes)
        kept, cut_results = apply_cuts(rows, LIMITS[cuts], used, notes)

    catalog_ids = rows.filter(IDS)
    # Column by column, so that a large catalogue is never held twice.
    stars = pd.DataFrame(
        {name: rows.pop(name).array.take(kept) for name in rows.columns}, index=kept, copy=False
    )
    with blaming(main.path):
        used = measured_elements(stars, used, notes)
    notes += _cautions(stars)
    for error, value in VALUE_OF.items():
        if error in stars and value not in stars:
            del stars[error]  # or it would pass for the error of a joined value
    join_results = [join(stars, catalog_ids, file, progress, notes) for file in others]
    add_distances(stars, notes)

    return Sample(
        stars=stars[_stored_columns(stars, used)].reset_index(drop=True),
        elements=tuple(used),
        rows=len(catalog_ids),
        cuts=cut_results,
        joins=join_results,
        notes=notes,
        synthetic=any(file.synthetic for file in files),
    )


def _with_reference_elements(used: Sequence[str]) -> list[str]:
    return [element for element in ELEMENTS if element in used or element in ALWAYS_READ]


def _stored_columns(stars: pd.DataFrame, used: Sequence[str]) -> list[str]:
    names = list(IDS)
    for element in _with_reference_elements(used):
        if abundance_column(element) in stars:
            names += [abundance_column(element), error_column(element)]
    for name, quantity in QUANTITIES.items():
        names += [name, *quantity.errors]
    return [name for name in names if name in stars and name not in STORED_AS]


def _cautions(stars: pd.DataFrame) -> list[str]:
    """Doubtful stars that the selection lets through."""
    cautions = []
    if "flag_bad" in stars and (bad := stars["flag_bad"].sum()):
        cautions.append(
            f"flag_bad is set for {bad:,} of the selected stars; the papers do not cut on it."
        )
    if nameless := stars["star_id"].isna().sum():
        cautions.append(f"Rows without an id, each kept as a star of its own: {nameless:,}.")
    for name in SURVEY_IDS:
        if name in stars and (repeats := stars[name].dropna().duplicated().sum()):
            cautions.append(
                f"Stars that repeat another's {name} under a different star_id, and so may be "
                f"counted twice: {repeats:,}."
            )
    return cautions
