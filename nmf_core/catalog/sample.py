"""The steps from files to a sample, in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from nmf_core.catalog import advice
from nmf_core.catalog import elements as abundances
from nmf_core.catalog.carried import PREFIX
from nmf_core.catalog.catalog_file import CatalogFile
from nmf_core.catalog.choices import CutSet, FileSettings, SampleSettings
from nmf_core.catalog.cuts import LIMITS, Cuts
from nmf_core.catalog.distance import STORED_AS, add_distances, fill_velocities
from nmf_core.catalog.extras import carried_columns, plan_carried, plan_limits
from nmf_core.catalog.formats import blaming
from nmf_core.catalog.identity import star_ids
from nmf_core.catalog.joins import Join
from nmf_core.catalog.quantities import DISTANCES, IDS, QUANTITIES
from nmf_core.catalog.results import CarriedColumn, CutResult, JoinResult, Reading
from nmf_core.catalog.table import SizeLimit
from nmf_core.columns import SYMBOLS, abundance_column, error_column
from nmf_core.errors import InputError
from nmf_core.progress import Progress, silent
from nmf_core.spelling import did_you_mean


@dataclass(frozen=True)
class Sample:
    stars: pd.DataFrame
    """One row a star, in the file's order, with the names and units of `nmf_core.columns`."""
    elements: tuple[str, ...]
    """The elements to fit, by atomic number."""
    rows: int
    """Rows in the main file."""
    readings: list[Reading]
    """The main file's, then the joined files'."""
    carried: dict[str, CarriedColumn]
    cuts: list[CutResult]
    """In the order applied; the removal of duplicates comes last."""
    joins: list[JoinResult]
    notes: list[str]
    """Sentences for the user on what was absent, screened or chosen."""
    warnings: list[str]
    """Sentences on what cost most of the stars."""
    synthetic: bool
    """Whether any input is marked as synthetic."""


def select_stars(
    catalog: Path,
    *,
    joins: Sequence[Path] = (),
    settings: SampleSettings | None = None,
    cuts: CutSet | None = None,
    elements: Sequence[str] | None = None,
    size_limit: SizeLimit | None = None,
    progress: Progress = silent,
) -> Sample:
    """Read a catalogue, screen and cut it, keep one row a star and add the joined files' columns.

    `cuts` and `elements` replace those of `settings`. Raises InputError, with the cause, for
    anything wrong with the files or arguments.
    """
    settings = _completed(settings or SampleSettings(), cuts, elements)
    main, *others = files = _open(
        Path(catalog), [Path(path) for path in joins], settings, size_limit
    )
    notes: list[str] = []

    with blaming(main.path):
        used = abundances.plan_elements(main, settings.elements, notes)
    main.require_clear(abundances.missing_errors(main, used))
    limit_columns = plan_limits(main)
    plan_carried(files, notes)
    plans: list[Join] = []
    for file in others:
        plans.append(Join(file, [*main.sources, *(n for plan in plans for n in plan.added)]))

    rows = main.read(progress)
    notes += main.notes
    rows["star_id"] = star_ids(rows)
    abundances.screen(rows, main.sources, settings.zero_points, notes)
    with blaming(main.path):
        used = abundances.measured_elements(rows, used, notes)
        cutter = Cuts(rows, settings, notes)
        cutter.on_stars(limit_columns, _cuts_bad_stars(settings, main))
        cutter.on_elements(used)
        kept = cutter.best_rows()
        catalog_ids = rows.filter(IDS)
        # Column by column, so that a large catalogue is never held twice.
        stars = pd.DataFrame(
            {name: rows.pop(name).array.take(kept) for name in rows.columns}, index=kept, copy=False
        )
        used = abundances.measured_elements(stars, used, notes)
    notes += advice.doubtful_stars(stars, main)
    abundances.raise_errors(stars, settings.error_floors, notes)

    join_results = [plan.add_to(stars, catalog_ids, progress, notes) for plan in plans]
    notes += advice.joined_too_late(cutter.results, join_results)
    if "parallax" in stars and (shift := settings.zero_points.get("parallax")):
        stars["parallax"] -= shift
        notes.append(f"A zero point of {shift:g} mas was subtracted from the parallaxes.")
    add_distances(stars, _distance_order(settings, files), notes)
    fill_velocities(stars, notes)
    notes += advice.missing_for_orbits(stars, main)

    return Sample(
        stars=_stored(stars, used),
        elements=tuple(used),
        rows=len(catalog_ids),
        readings=[file.reading for file in files],
        carried=carried_columns(files, stars),
        cuts=cutter.results,
        joins=join_results,
        notes=notes,
        warnings=cutter.warnings,
        synthetic=any(file.synthetic for file in files),
    )


def _completed(
    settings: SampleSettings, cuts: CutSet | None, elements: Sequence[str] | None
) -> SampleSettings:
    cuts = cuts or settings.cuts
    if cuts not in LIMITS:
        raise InputError(f"unknown cuts {cuts!r}; choose from {', '.join(LIMITS)}")
    elements = settings.elements if elements is None else elements
    symbols = None if elements is None else tuple(abundances.parse_elements(elements))
    return settings.model_copy(update={"cuts": cuts, "elements": symbols})


def _open(
    catalog: Path, joins: Sequence[Path], settings: SampleSettings, size_limit: SizeLimit | None
) -> list[CatalogFile]:
    names = [path.name for path in joins]
    for name in settings.joined:
        if name not in names:
            hint = did_you_mean(name, names)
            raise InputError(f"the settings describe {name}, which was not given to --join{hint}")
    return [CatalogFile(catalog, settings, size_limit=size_limit)] + [
        CatalogFile(
            path, settings.joined.get(path.name, FileSettings()), joined=True, size_limit=size_limit
        )
        for path in joins
    ]


def _cuts_bad_stars(settings: SampleSettings, main: CatalogFile) -> bool:
    if settings.cut_bad_stars is not None:
        return settings.cut_bad_stars
    survey = main.layout.survey
    return settings.cuts != "none" and survey is not None and survey.cuts_bad_stars


def _distance_order(settings: SampleSettings, files: Sequence[CatalogFile]) -> Sequence[str]:
    """A distance that the user has named is the one that they want."""
    named = {name for file in files for name in file.settings.columns if name in DISTANCES}
    return settings.distances or [*sorted(DISTANCES, key=lambda n: n not in named), "parallax"]


def _stored(stars: pd.DataFrame, used: Sequence[str]) -> pd.DataFrame:
    names = list(IDS)
    for element in SYMBOLS:
        if element in used or element in abundances.ALWAYS_READ:
            names += [abundance_column(element), error_column(element)]
    for name in QUANTITIES:
        if STORED_AS.get(name, name) == name:
            names += [name, f"e_{name}"]
    names += [name for name in stars.columns if name.startswith(PREFIX)]
    stored = stars[[name for name in names if name in stars]].reset_index(drop=True)
    return stored.rename(columns=lambda name: name.removeprefix(PREFIX))
