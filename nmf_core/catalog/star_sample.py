"""`select_stars`: the steps from catalogue files to a sample, in order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from nmf_core.arrays import Integers
from nmf_core.catalog.catalog_file import CatalogFile
from nmf_core.catalog.column_sources import CARRIED_PREFIX
from nmf_core.catalog.cuts import (
    PAPER_LIMITS,
    CutRunner,
    active_limits,
    apply_error_floors,
    plan_limits,
)
from nmf_core.catalog.diagnostics import (
    CarriedColumn,
    CutResult,
    JoinResult,
    Note,
    Notes,
    Reading,
    toml_string,
)
from nmf_core.catalog.elements import (
    ALWAYS_READ,
    ElementPlan,
    Requirements,
    measured_elements,
    parse_elements,
)
from nmf_core.catalog.joins import JoinPlan, carried_columns, plan_carried
from nmf_core.catalog.kinematics import (
    STORED_AS,
    add_distances,
    convert_velocities,
    fill_velocities,
    plan_velocities,
)
from nmf_core.catalog.quantities import (
    DISTANCES,
    IDS,
    PARALLAX_CHECKS,
    QUANTITIES,
    SURVEY_IDS,
    UVW,
    flag_column,
    star_ids,
)
from nmf_core.catalog.sample_settings import CutSet, FileSettings, SampleSettings
from nmf_core.columns import SYMBOLS, abundance_column, error_column
from nmf_core.display import Summary, counted, readable
from nmf_core.errors import Advice, AdvisedError, Audience, InputError, did_you_mean
from nmf_core.io.format_detection import file_errors
from nmf_core.io.memory_table import Catalog, CatalogSource, catalog_sources
from nmf_core.io.table_reader import SizeLimit
from nmf_core.parallel import Progress, silent


@readable
@dataclass(frozen=True)
class StarSample:
    """The stars that `select_stars` chose, with a record of how they were chosen.

    Attributes
    ----------
    stars : DataFrame
        One row for each star, in the file's order, with a store's column names and units.
    elements : tuple of str
        The elements to fit, by atomic number.
    rows : int
        The number of rows in the main file.
    positions : ndarray of int, (stars,)
        Each star's row in the main file, counted from 0. Where a star has a row for each element,
        it is the first of them.
    readings : list of Reading
        How the main file was read, then each joined file.
    carried : dict of CarriedColumn
        The origin of each carried column.
    cuts : list of CutResult
        The cuts in the order applied. The removal of duplicates comes last.
    joins : list of JoinResult
        What each joined file added.
    remarks : list of Note
        The notes and warnings, each with its cause and its advice apart.
    synthetic : bool
        Whether any input is marked as synthetic.
    audience : str
        Where `notes` and `warnings` are shown.
    """

    stars: pd.DataFrame
    elements: tuple[str, ...]
    rows: int
    positions: Integers
    readings: list[Reading]
    carried: dict[str, CarriedColumn]
    cuts: list[CutResult]
    joins: list[JoinResult]
    remarks: list[Note]
    synthetic: bool
    audience: Audience = "python"

    def _summary(self) -> Summary:
        facts = {
            "rows removed": {cut.name: cut.removed for cut in self.cuts if cut.removed},
            "elements": " ".join(self.elements),
            "notes": self.notes,
            "stars": self.stars,
        }
        title = f"{counted(len(self.stars), self.synthetic)} from {self.rows:,} rows"
        return Summary(f"{title} of {self.readings[0].file}", facts, self.warnings)

    @property
    def notes(self) -> list[str]:
        """Sentences on what was absent, screened or chosen."""
        return [note.text(self.audience) for note in self.remarks if not note.is_warning]

    @property
    def warnings(self) -> list[str]:
        """Sentences on what cost many stars, or a column that the user would expect."""
        return [note.text(self.audience) for note in self.remarks if note.is_warning]


def select_stars(
    catalog: Catalog,
    *,
    joins: Sequence[Catalog] = (),
    settings: SampleSettings | None = None,
    cuts: CutSet | None = None,
    elements: Sequence[str] | None = None,
    needs: Requirements | None = None,
    size_limit: SizeLimit | None = None,
    audience: Audience = "python",
    progress: Progress = silent,
) -> StarSample:
    """Read a catalogue, screen and cut it, keep one row a star and add the joined files' columns.

    Parameters
    ----------
    catalog : path, astropy Table or DataFrame
        The main table. A file is FITS, Parquet, delimited text, a VOTable, a journal's table, a
        workbook or a NumPy record array.
    joins : sequence of paths or tables
        Further tables, whose columns are added by star id, or by position if the settings give a
        `match_radius`.
    settings : Settings or SampleSettings, optional
        How to read the files, and which stars to keep.
    cuts : {"paper2", "paper1", "none"}, optional
        Replaces the cuts of `settings`.
    elements : sequence of str, optional
        Chemical symbols, which replace the elements of `settings`.
    needs : Requirements, optional
        The elements and columns that the job needs. By default, any of the papers' elements.
    size_limit : SizeLimit, optional
        A larger file is refused while it is read.
    audience : str, optional
        Where errors and notes are shown, so that their advice names what exists there: "python",
        "precompute", "project", "python-project" or "upload".
    progress : callable, optional
        Called with a stage's name, the work done and the total.

    Returns
    -------
    StarSample
        The stars, in the units of `nmf_core.columns`, and what each step did.

    Raises
    ------
    InputError
        For anything wrong with the files or the arguments. It is an `AdvisedError` if settings or
        an option would help, and a `TableTooLargeError` if a file is beyond `size_limit`.
    """
    settings = _completed(settings or SampleSettings(), cuts, elements)
    try:
        files = _open(catalog_sources(catalog, joins), settings, size_limit)
        with file_errors(files[0].path):
            plan = ElementPlan(files[0], settings, needs or Requirements())
        return replace(read_sample(files, plan, settings, progress), audience=audience)
    except AdvisedError as error:
        error.audience = audience
        raise


def read_sample(
    files: Sequence[CatalogFile],
    elements: ElementPlan,
    settings: SampleSettings,
    progress: Progress = silent,
) -> StarSample:
    """Take the steps of `select_stars` on files that are open, the main catalogue first."""
    main, *others = files
    notes = Notes()

    with file_errors(main.path):
        without_errors = elements.check_header(notes)
    with_velocities = plan_velocities(files, notes)
    main.require([*elements.needs.columns, *active_limits(settings), *(IDS if others else ())])
    if any(file.settings.match_radius for file in files) and others:
        main.require(["ra", "dec"])
    main.raise_ambiguities(without_errors, "--elements can leave an element out.")
    limit_columns = plan_limits(main)
    plan_carried(files, notes)
    plans: list[JoinPlan] = []
    for file in others:
        present = [*main.sources, *(name for plan in plans for name in plan.added)]
        plans.append(JoinPlan(file, present, settings.match_radius))

    rows = main.read(progress)
    notes += main.notes
    rows["star_id"] = star_ids(rows)
    with file_errors(main.path):
        elements.check_values(rows)
        elements.screen(rows, notes)
        used = measured_elements(rows, elements.used, notes)
        cutter = CutRunner(rows, settings, notes)
        cutter.on_stars(limit_columns, _cuts_bad_stars(settings, main))
        cutter.on_elements(used)
        if survey := main.mapping.survey:
            masks = {
                x: main.flag_masks[c] for x in used if (c := flag_column(x)) in main.flag_masks
            }
            cutter.count_flag_bits(masks, survey.flag_meanings)
            if survey.note_on_cuts and settings.cuts != "none":
                notes.add(survey.note_on_cuts)
        kept = cutter.best_rows()
        catalog_ids = rows.filter(IDS)
        # Column by column, so that a large catalogue is never held twice.
        stars = pd.DataFrame(
            {name: rows.pop(name).array.take(kept) for name in rows.columns}, index=kept, copy=False
        )
        used = measured_elements(stars, used, notes)
    apply_error_floors(stars, settings.error_floors, notes)

    join_results = [plan.add_to(stars, catalog_ids, progress, notes) for plan in plans]
    _use_names(stars, main, notes)
    _note_doubtful_stars(stars, main, notes)
    _note_late_joins(cutter.results, join_results, notes)
    if "parallax" in stars and (shift := settings.zero_points.get("parallax")):
        stars["parallax"] -= shift
        notes.add(f"A zero point of {shift:g} mas was subtracted from the parallaxes.")
    named = (
        file.sources["distance"].fields[0].name for file in files if "distance" in file.sources
    )
    add_distances(
        stars, _distance_order(settings, files), settings.min_parallax_snr, next(named, ""), notes
    )
    fill_velocities(stars, notes)
    if with_velocities:
        convert_velocities(stars, with_velocities, notes)
        join_results = [_without_unused_velocities(join, stars) for join in join_results]
    _note_missing_for_orbits(stars, main, notes)

    long = main.long_table
    return StarSample(
        stars=_stored(stars, used),
        elements=tuple(used),
        rows=long.long_rows if long else len(catalog_ids),
        positions=long.first_rows[kept] if long else kept,
        readings=[file.reading for file in files],
        carried=carried_columns(files, stars),
        cuts=cutter.results,
        joins=join_results,
        remarks=list(notes),
        synthetic=any(file.synthetic for file in files),
    )


def _completed(
    settings: SampleSettings, cuts: CutSet | None, elements: Sequence[str] | None
) -> SampleSettings:
    cuts = cuts or settings.cuts
    if cuts not in PAPER_LIMITS:
        raise InputError(f"unknown cuts {cuts!r}; choose from {', '.join(PAPER_LIMITS)}")
    elements = settings.elements if elements is None else elements
    symbols = None if elements is None else tuple(parse_elements(elements))
    return settings.model_copy(update={"cuts": cuts, "elements": symbols})


def _open(
    sources: Sequence[CatalogSource], settings: SampleSettings, size_limit: SizeLimit | None
) -> list[CatalogFile]:
    catalog, *joins = sources
    names = [path.name for path in joins]
    for name in settings.joined:
        if name not in names:
            hint = did_you_mean(name, names)
            raise InputError(f"the settings describe {name}, which is not a joined file{hint}")
    return [CatalogFile(catalog, settings, size_limit=size_limit)] + [
        CatalogFile(
            path, settings.joined.get(path.name, FileSettings()), joined=True, size_limit=size_limit
        )
        for path in joins
    ]


def _cuts_bad_stars(settings: SampleSettings, main: CatalogFile) -> bool:
    if settings.cut_bad_stars is not None:
        return settings.cut_bad_stars
    survey = main.mapping.survey
    return settings.cuts != "none" and survey is not None and survey.cuts_bad_stars


def _distance_order(settings: SampleSettings, files: Sequence[CatalogFile]) -> Sequence[str]:
    """A distance that the user has named is the one that they want."""
    named = {name for file in files for name in file.settings.columns if name in DISTANCES}
    return settings.distances or [*sorted(DISTANCES, key=lambda n: n not in named), "parallax"]


def _stored(stars: pd.DataFrame, used: Sequence[str]) -> pd.DataFrame:
    names = list(IDS)
    for element in SYMBOLS:
        if element in used or element in ALWAYS_READ:
            names += [abundance_column(element), error_column(element)]
    for name in QUANTITIES:
        if STORED_AS.get(name, name) == name and name not in PARALLAX_CHECKS:
            names += [name, f"e_{name}"]
    names += [name for name in stars.columns if name.startswith(CARRIED_PREFIX)]
    stored = stars[[name for name in names if name in stars]].reset_index(drop=True)
    return stored.rename(columns=lambda name: name.removeprefix(CARRIED_PREFIX))


def _without_unused_velocities(join: JoinResult, stars: pd.DataFrame) -> JoinResult:
    kept = [name for name in join.columns if name in stars or name.removeprefix("e_") not in UVW]
    return join.model_copy(update={"columns": kept})


def _use_names(stars: pd.DataFrame, main: CatalogFile, notes: Notes) -> None:
    """Make the table's names the stars' ids, once any other id has merged and joined the rows."""
    if "name" not in stars:
        return
    names, column = stars.pop("name"), main.sources["name"].fields[0].name
    # A running number says less than a survey's id.
    names = names.mask(stars["star_id"].notna() & names.str.isdecimal())
    occurrence = names.groupby(names).cumcount() + 1
    if repeats := (occurrence > 1).sum():
        names = names.mask(occurrence > 1, names + "#" + occurrence.astype("Int64").astype("str"))
        notes.add(
            f"Rows that repeat a name in {column} were kept as stars of their own, with #2 and so "
            f"on after the name: {repeats:,}.",
            Advice(
                command=f"To keep one row for each name, set star_id = {toml_string(column)} "
                "under [columns].",
                edit="To keep one row for each name, choose that column as the id under Columns.",
            ),
        )
    stars["star_id"] = names.fillna(stars["star_id"])


def _note_doubtful_stars(stars: pd.DataFrame, main: CatalogFile, notes: Notes) -> None:
    """Count the flagged and the possibly repeated stars that the selection lets through."""
    if "flag_bad" in stars and (bad := stars["flag_bad"].sum()):
        notes.add(
            f"{main.sources['flag_bad']} is set for {bad:,} of the selected stars.",
            Advice(precompute="The setting cut_bad_stars = true removes them."),
        )
    nameless = stars["star_id"].isna().sum()
    if nameless == len(stars):
        notes.add(
            "No star has an id, so repeats cannot be told apart.",
            Advice(
                command='If a column holds one, name it in the settings, as in star_id = "Label" '
                "under [columns].",
                edit="If a column holds one, click it under Columns.",
            ),
        )
    elif nameless:
        notes.add(f"Rows without an id, each kept as a star of its own: {nameless:,}.")
    for name in SURVEY_IDS:
        if name in stars and (repeats := stars[name].dropna().duplicated().sum()):
            notes.add(
                f"Stars that repeat another's {name} under a different star_id, and so may be "
                f"counted twice: {repeats:,}."
            )


def _note_late_joins(cuts: Sequence[CutResult], joins: Sequence[JoinResult], notes: Notes) -> None:
    """Name the joined columns whose cut would seem to have been made, but was skipped."""
    skipped = {cut.missing_column for cut in cuts}
    if late := [name for join in joins for name in join.columns if name in skipped]:
        notes.add(f"The cuts read the main catalogue only, so not the joined {', '.join(late)}.")


def _note_missing_for_orbits(stars: pd.DataFrame, main: CatalogFile, notes: Notes) -> None:
    motions = UVW if "U" in stars else ("pmra", "pmdec", "v_rad")
    if absent := [name for name in ("ra", "dec", "distance", *motions) if name not in stars]:
        companion = main.mapping.survey and "pmra" in absent and main.mapping.survey.motions_in
        cure = (
            f"--join {companion or 'a file that has them'}, or name their columns in the settings"
        )
        notes.add(
            f"No orbits, because there is no column for {', '.join(absent)}.",
            Advice(command=f"To get them, {cure}."),
        )
