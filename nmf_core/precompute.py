"""From a catalogue to a store: select, fit each M, compute orbits, write."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nmf_core.catalog import Requirements, StarSample, select_stars
from nmf_core.channels.fitting import check_channel_count
from nmf_core.columns import abundance_column
from nmf_core.errors import Audience, InputError
from nmf_core.io.memory_table import Catalog, CatalogSource, MemoryTable, catalog_sources
from nmf_core.limits import DEFAULT_CHANNEL_COUNTS, PAPERS_CHANNEL_COUNT, SPARE_ELEMENTS
from nmf_core.orbits import OrbitModel
from nmf_core.orbits.batches import Checkpoints, Runner, check_scheduler
from nmf_core.orbits.conventions import CUSTOM, DEFAULT_POTENTIAL
from nmf_core.orbits.uncertainties import ERRORS_JOB, error_columns, rows_with_errors
from nmf_core.parallel import Progress, run_together, silent
from nmf_core.settings import Settings
from nmf_core.store.manifest import (
    POTENTIAL_FILE,
    STARS_FILE,
    InputFile,
    Manifest,
    PotentialSummary,
    fits_file,
    patterns_file,
)
from nmf_core.store.memory_store import MemoryStore
from nmf_core.store.models import FittedModel, StarColumns
from nmf_core.store.refits import Fitter, chosen_elements
from nmf_core.store.storage import check_target, write_store

_FITTING = "Fitting channels"
_LIBRARIES = ("decoded-abundances", "astropy", "galpy", "numba", "numpy", "pandas", "pyarrow")


def precompute(
    catalog: Catalog,
    target: str | Path,
    *,
    joins: Sequence[Catalog] = (),
    settings: Settings | None = None,
    potential: Any = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    audience: Audience = "python",
    progress: Progress = silent,
) -> Manifest:
    """Build the store `target`. An earlier one stays whole until the new one is complete.

    Parameters
    ----------
    catalog : path, astropy Table or DataFrame
        A survey's file, or any table of stars.
    target : str or Path
        The folder to write. An interrupted run resumes from `TARGET.orbits-in-progress`.
    joins : sequence of paths or tables
        Tables with more columns for the same stars.
    settings : Settings, optional
        The cuts, the fits and the orbits. By default, those of Paper II.
    potential : galpy potential, optional
        Any static axisymmetric one, in place of a name in `settings`. The store keeps its table.
    overwrite : bool
        Whether to replace an earlier store.
    scheduler : str, optional
        The address of a Dask cluster on which to compute the orbits and their errors.
    audience : {"python", "precompute"}, optional
        Whether advice in errors and notes names arguments or the command's options.
    progress : callable, optional
        Called with the stage's name, the units done and the units in all, from any thread but
        never twice at once. The fits and the orbits run side by side.

    Returns
    -------
    Manifest
        What the store holds and how it was made.
    """
    settings = settings or Settings()
    files = catalog_sources(catalog, joins)
    check_target(Path(target), overwrite)
    unfinished = Path(f"{Path(target).resolve()}.orbits-in-progress")
    long_job = settings.orbits == "integrate" or settings.orbit_errors
    checkpoints = Checkpoints(unfinished) if long_job else None
    check_scheduler(scheduler, long_job=long_job)
    orbit_model, settings = _choose_orbit_model(settings, potential, progress)
    sample = _select(files, settings, audience, progress)
    inputs = [InputFile.of(file) for file in files]
    notes, orbit_notes = list(sample.notes), list[str]()

    def with_orbits(progress: Progress) -> pd.DataFrame:
        runner = Runner(checkpoints, scheduler, progress)
        return _with_orbits(sample, orbit_model, settings, runner, orbit_notes)

    if settings.train_on:  # which may choose stars by their orbits
        stars = with_orbits(progress)
        models = _start_fits(stars, sample.elements, settings, notes, progress)(progress)
    else:
        finish_fits = _start_fits(sample.stars, sample.elements, settings, notes, progress)
        stars, models = run_together(with_orbits, finish_fits, progress)
    notes += orbit_notes
    manifest, tables = _contents(sample, stars, models, inputs, settings, orbit_model, notes)
    progress("Writing the store", 0, 1)
    manifest = write_store(Path(target), manifest, tables, overwrite)
    if checkpoints:
        # A run without orbit errors keeps the checkpoints of an interrupted run with them.
        checkpoints.remove(keep=None if settings.orbit_errors else ERRORS_JOB)
    progress("Writing the store", 1, 1)
    return manifest


def store_in_memory(
    catalog: Catalog,
    *,
    joins: Sequence[Catalog] = (),
    settings: Settings | None = None,
    potential: Any = None,
    audience: Audience = "python",
    progress: Progress = silent,
) -> MemoryStore:
    """Make the store that `precompute` would write, without a file and with one M at first.

    Parameters
    ----------
    catalog, joins, settings, potential, audience, progress
        As for `precompute`.

    Returns
    -------
    Store
        It has the model nearest to M=4, and fits each other M when that is first asked for.
    """
    sources = catalog_sources(catalog, joins)
    orbit_model, settings = _choose_orbit_model(settings or Settings(), potential, progress)
    sample = _select(sources, settings, audience, progress)
    notes = list(sample.notes)
    stars = _with_orbits(sample, orbit_model, settings, Runner(None, None, progress), notes)
    fitter, counts = _prepare_fits(stars, sample.elements, settings, notes)
    while True:
        first = min(counts, key=lambda m: abs(m - PAPERS_CHANNEL_COUNT))
        try:
            models = {first: fitter.fit(first, progress)}
            break
        except InputError as error:
            if settings.channels or first == counts[0]:
                raise
            counts = counts[: counts.index(first)]
            notes.append(f"There is no M={first} or more, because {error}.")
    notes += _withheld_notes(stars, fitter.elements, models)
    inputs = [InputFile.of(source) for source in sources]
    manifest, tables = _contents(sample, stars, models, inputs, settings, orbit_model, notes)
    # Saved views and refits tell stores apart by this.
    identity = MemoryTable(stars, "").fingerprint()[1] + settings.model_dump_json()
    manifest.files[STARS_FILE] = sha256(identity.encode()).hexdigest()
    possible = [m for m in counts if m <= len(fitter.elements) - SPARE_ELEMENTS]
    return MemoryStore(manifest, tables, sample.positions, possible, fitter.fit)


def _select(
    sources: Sequence[CatalogSource], settings: Settings, audience: Audience, progress: Progress
) -> StarSample:
    """Select the stars, and refuse before any long work a table that the job cannot use."""
    largest = max(settings.channels) if settings.channels else min(DEFAULT_CHANNEL_COUNTS)
    needs = Requirements(n_channels=largest, columns=settings.detrend or ())
    sample = select_stars(
        sources[0],
        joins=sources[1:],
        settings=settings,
        needs=needs,
        audience=audience,
        progress=progress,
    )
    if settings.orbit_errors:
        rows_with_errors(_astrometry(sample))
    return sample


def _contents(
    sample: StarSample,
    stars: pd.DataFrame,
    models: Mapping[int, FittedModel],
    inputs: list[InputFile],
    settings: Settings,
    orbit_model: OrbitModel,
    notes: list[str],
) -> tuple[Manifest, dict[str, pd.DataFrame]]:
    """Return a store's manifest, without checksums, and its tables by their files' names."""
    tables = {}
    for n_channels, model in models.items():
        tables[fits_file(n_channels)] = model.fits
        tables[patterns_file(n_channels)] = model.patterns.reset_index()
    tables[STARS_FILE] = stars
    statuses = stars["orbit_status"].value_counts()
    summary = None
    if not isinstance(table := orbit_model.potential, str):
        tables[POTENTIAL_FILE] = pd.DataFrame({"potential": table.values.ravel()})
        summary = PotentialSummary(
            description=table.description, zero_at_infinity=table.zero_at_infinity
        )
    manifest = Manifest(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        synthetic=sample.synthetic,
        inputs=inputs,
        settings=settings,
        rows=sample.rows,
        readings=sample.readings,
        carried=sample.carried,
        cuts=sample.cuts,
        joins=sample.joins,
        notes=notes,
        warnings=sample.warnings,
        stars=len(sample.stars),
        elements=list(sample.elements),
        orbits={str(status): int(count) for status, count in statuses.items() if count},
        potential=summary,
        models={m: model.summary for m, model in models.items()},
        versions={library: version(library) for library in _LIBRARIES},
    )
    return manifest, tables


def _prepare_fits(
    stars: pd.DataFrame, elements: Sequence[str], settings: Settings, notes: list[str]
) -> tuple[Fitter, list[int]]:
    """Return what fits these stars, and the values of M that are asked for."""
    counts = sorted(set(settings.channels or DEFAULT_CHANNEL_COUNTS))
    elements = chosen_elements(elements, settings.fit_elements)
    if settings.channels:
        check_channel_count(counts[-1], len(elements))
    columns, recipe, training = StarColumns(stars), settings.recipe(), None
    if recipe.selection:
        training = recipe.selection.mask(columns)
        notes.append(f"Patterns are learned on {training.sum():,} stars: {settings.train_on:.200}.")
    fitter = Fitter(columns, elements, recipe, training)
    notes += [f"In the fit: {trend}." for trend in fitter.corrections.describe_trends(stars)]
    if floored := fitter.count_floored():
        notes.append(f"Errors raised to the floor of {settings.error_floor} dex: {floored:,}.")
    return fitter, counts


def _start_fits(
    stars: pd.DataFrame,
    elements: Sequence[str],
    settings: Settings,
    notes: list[str],
    progress: Progress,
) -> Callable[[Progress], dict[int, FittedModel]]:
    """Fit the lowest M, so that bad stars are refused early, and return what fits the others."""
    fitter, counts = _prepare_fits(stars, elements, settings, notes)
    models: dict[int, FittedModel] = {}

    def fit(n_channels: int, progress: Progress) -> None:
        models[n_channels] = fitter.fit(
            n_channels, lambda *_: progress(_FITTING, len(models), len(counts))
        )

    def finish(progress: Progress) -> dict[int, FittedModel]:
        for n_channels in counts[1:]:
            try:
                fit(n_channels, progress)
            except InputError as error:
                if settings.channels:
                    raise
                notes.append(f"M stops at {max(models)}, because {error}.")
                break
        notes.extend(_withheld_notes(stars, fitter.elements, models))
        progress(_FITTING, len(counts), len(counts))
        return models

    fit(counts[0], progress)
    return finish


def _withheld_notes(
    stars: pd.DataFrame, elements: Sequence[str], models: Mapping[int, FittedModel]
) -> list[str]:
    """Say how many stars lose their fractions at each M, and which elements they lack most."""
    withheld = {m: x.fits["f1"].isna() & x.fits["chi2"].notna() for m, x in models.items()}
    counts = [f"{lost.sum():,} at M={m}" for m, lost in withheld.items() if lost.any()]
    if not counts:
        return []
    rows = np.logical_or.reduce(list(withheld.values()))
    lacking = pd.Series({x: stars[abundance_column(x)][rows].isna().sum() for x in elements})
    commonest = ", ".join(f"{x} ({n:,})" for x, n in lacking[lacking > 0].nlargest(3).items())
    return [
        f"Stars whose elements cannot constrain their fractions, which are withheld: "
        f"{', '.join(counts)}. They most often lack {commonest}. A fit without those elements "
        "can place them."
    ]


def _choose_orbit_model(
    settings: Settings, potential: Any, progress: Progress
) -> tuple[OrbitModel, Settings]:
    """Return the orbit model, and the settings with its potential's name and its frame."""
    if potential is None:
        potential = settings.potential
    elif settings.potential not in (DEFAULT_POTENTIAL, CUSTOM):
        raise InputError(
            f"The settings name the potential {settings.potential}, and another is passed as "
            "`potential`. Give only one."
        )
    if slow := not (isinstance(potential, str) and potential == DEFAULT_POTENTIAL):
        progress("Preparing the potential", 0, 1)
    model = OrbitModel.create(settings.orbits, potential, settings.frame)
    if slow:
        progress("Preparing the potential", 1, 1)
    name = model.potential if isinstance(model.potential, str) else model.potential.name
    return model, settings.model_copy(update={"potential": name, "frame": model.frame})


def _with_orbits(
    sample: StarSample, model: OrbitModel, settings: Settings, runner: Runner, notes: list[str]
) -> pd.DataFrame:
    astrometry = _astrometry(sample)
    added = [model.orbits(astrometry, runner)]
    if settings.orbit_errors:
        errors, remarks = error_columns(pd.concat([astrometry, *added], axis=1), model, runner)
        added.append(errors)
        notes += remarks
    return pd.concat([sample.stars, *added], axis=1)


def _astrometry(sample: StarSample) -> pd.DataFrame:
    """Leave out carried columns, since a carried U, V or W may be a magnitude."""
    return sample.stars.drop(columns=list(sample.carried))
