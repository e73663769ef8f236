"""From a catalogue to a store: select, fit each M, compute orbits, write."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

from nmf_core.catalog import select_stars
from nmf_core.channels.model import check_channel_count
from nmf_core.errors import InputError
from nmf_core.files import sha256
from nmf_core.limits import DEFAULT_CHANNEL_COUNTS
from nmf_core.orbits import compute_orbits
from nmf_core.orbits.astrometry import COORDINATES
from nmf_core.orbits.checkpoints import Checkpoints
from nmf_core.orbits.compute import check_scheduler
from nmf_core.progress import Progress, silent
from nmf_core.selection import Expression
from nmf_core.settings import Settings
from nmf_core.store.fitting import Fitter, chosen_elements
from nmf_core.store.manifest import (
    STARS_FILE,
    InputFile,
    Manifest,
    ModelSummary,
    fits_file,
    patterns_file,
)
from nmf_core.store.stars import Unfitted
from nmf_core.store.writer import check_target, write_store

_LIBRARIES = ("decoded-abundances", "astropy", "galpy", "numba", "numpy", "pandas", "pyarrow")


def precompute(
    catalog: str | Path,
    target: str | Path,
    *,
    joins: Sequence[str | Path] = (),
    settings: Settings | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Manifest:
    """Build the store `target`. An earlier one stays whole until the new one is complete.

    Integrated orbits resume from the folder `TARGET.orbits-in-progress`, and run on the Dask
    cluster at the address `scheduler` if there is one.
    """
    settings = settings or Settings()
    files = [Path(path) for path in (catalog, *joins)]
    check_target(Path(target), overwrite)
    unfinished = Path(f"{Path(target).resolve()}.orbits-in-progress")
    # A quick Staeckel run leaves the hours of an interrupted integration alone.
    checkpoints = Checkpoints(unfinished) if settings.orbits == "integrate" else None
    check_scheduler(scheduler, settings.orbits)
    sample = select_stars(files[0], joins=files[1:], settings=settings, progress=progress)
    inputs = [InputFile(name=f.name, bytes=f.stat().st_size, sha256=sha256(f)) for f in files]
    notes = list(sample.notes)
    with_orbits = partial(_with_orbits, sample.stars, settings, unfinished, scheduler, progress)
    # Orbits can take hours, so a fit that will fail goes first, unless it may need them.
    stars = with_orbits() if settings.train_on else sample.stars
    models, tables = _fit_models(stars, sample.elements, settings, notes, progress)
    tables[STARS_FILE] = stars if settings.train_on else with_orbits()
    statuses = tables[STARS_FILE]["orbit_status"].value_counts()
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
        models=models,
        versions={library: version(library) for library in _LIBRARIES},
    )
    progress("Writing the store", 0, 1)
    manifest = write_store(Path(target), manifest, tables, overwrite)
    if checkpoints:
        checkpoints.remove()
    progress("Writing the store", 1, 1)
    return manifest


def _fit_models(
    stars: pd.DataFrame,
    elements: Sequence[str],
    settings: Settings,
    notes: list[str],
    progress: Progress,
) -> tuple[dict[int, ModelSummary], dict[str, pd.DataFrame]]:
    counts = sorted(set(settings.channels or DEFAULT_CHANNEL_COUNTS))
    elements = chosen_elements(elements, settings.fit_elements)
    if settings.channels:
        check_channel_count(counts[-1], len(elements))
    training = None
    if settings.train_on:
        training = Expression(expression=settings.train_on).mask(Unfitted(stars))
        notes.append(f"Patterns are learned on {training.sum():,} stars: {settings.train_on:.200}.")
    fitter = Fitter(stars, elements, settings, settings.fit_zero_points, training)
    notes += [f"In the fit: {trend}." for trend in fitter.corrections.describe_trends(stars)]
    if floored := fitter.count_floored():
        notes.append(f"Errors raised to the floor of {settings.error_floor} dex: {floored:,}.")
    summaries: dict[int, ModelSummary] = {}
    tables = {}
    for done, n_channels in enumerate(counts):
        progress("Fitting channels", done, len(counts))
        try:
            model = fitter.fit(n_channels)
        except InputError as error:
            if settings.channels or not summaries:
                raise
            notes.append(f"M stops at {max(summaries)}, because {error}.")
            break
        summaries[n_channels] = model.summary
        tables[fits_file(n_channels)] = model.fits
        tables[patterns_file(n_channels)] = model.patterns
    progress("Fitting channels", len(counts), len(counts))
    return summaries, tables


def _with_orbits(
    stars: pd.DataFrame,
    settings: Settings,
    checkpoints: Path,
    scheduler: str | None,
    progress: Progress,
) -> pd.DataFrame:
    astrometry = stars.reindex(columns=[*COORDINATES, "e_distance", "e_pmra", "e_pmdec"])
    orbits = compute_orbits(
        astrometry,
        method=settings.orbits,
        frame=settings.frame,
        checkpoints=checkpoints,
        scheduler=scheduler,
        progress=progress,
    )
    orbits = orbits.astype(dict.fromkeys(orbits.select_dtypes("float64"), np.float32))
    return pd.concat([stars, orbits], axis=1)
