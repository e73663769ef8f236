"""From a catalogue to a store: select, fit each M, compute orbits, write."""

import warnings
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from nmf_core.catalog import Sample, select_stars
from nmf_core.channels.model import ChannelModel, check_channel_count
from nmf_core.columns import abundance_column, error_column, fraction_columns
from nmf_core.errors import InputError
from nmf_core.files import sha256
from nmf_core.limits import DEFAULT_CHANNEL_COUNTS
from nmf_core.orbits import compute_orbits
from nmf_core.orbits.astrometry import COORDINATES
from nmf_core.progress import Progress, silent
from nmf_core.settings import Settings
from nmf_core.store.manifest import (
    STARS_FILE,
    InputFile,
    Manifest,
    ModelSummary,
    fits_file,
    patterns_file,
)
from nmf_core.store.writer import check_target, write_store

_LIBRARIES = ("decoded-abundances", "astropy", "galpy", "numba", "numpy", "pandas", "pyarrow")


def precompute(
    catalog: str | Path,
    target: str | Path,
    *,
    joins: Sequence[str | Path] = (),
    settings: Settings | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Manifest:
    """Build the store `target`. An earlier one stays whole until the new one is complete."""
    settings = settings or Settings()
    files = [Path(path) for path in (catalog, *joins)]
    check_target(Path(target), overwrite)
    sample = select_stars(files[0], joins=files[1:], settings=settings, progress=progress)
    inputs = [InputFile(name=f.name, bytes=f.stat().st_size, sha256=sha256(f)) for f in files]
    notes = list(sample.notes)
    models, tables = _fit_models(sample, settings, notes, progress)
    orbits = _orbits(sample.stars, settings, progress)
    tables[STARS_FILE] = pd.concat([sample.stars, orbits], axis=1)
    statuses = orbits["orbit_status"].value_counts()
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
    progress("Writing the store", 1, 1)
    return manifest


def _fit_models(
    sample: Sample, settings: Settings, notes: list[str], progress: Progress
) -> tuple[dict[int, ModelSummary], dict[str, pd.DataFrame]]:
    counts = sorted(set(settings.channels or DEFAULT_CHANNEL_COUNTS))
    if settings.channels:
        check_channel_count(counts[-1], len(sample.elements))
    abundances, sigma = (
        np.column_stack([sample.stars[name(x)] for x in sample.elements]).astype(np.float64)
        for name in (abundance_column, error_column)
    )
    if floored := np.count_nonzero(sigma < settings.error_floor):
        notes.append(f"Errors raised to the floor of {settings.error_floor} dex: {floored:,}.")
    summaries: dict[int, ModelSummary] = {}
    tables = {}
    for done, n_channels in enumerate(counts):
        progress("Fitting channels", done, len(counts))
        model = ChannelModel(
            n_channels,
            elements=sample.elements,
            error_floor=settings.error_floor,
            random_state=settings.seed,
        )
        try:
            # The manifest records the doubt, and every view of the store shows it.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                fit = model.fit_project(abundances, sigma=sigma)
        except InputError as error:
            if settings.channels or not summaries:
                raise
            notes.append(f"M stops at {max(summaries)}, because {error}.")
            break
        channels = fraction_columns(n_channels)
        stars = dict(zip(channels, fit.fractions.T, strict=True))
        stars |= {"chi2": fit.chi2, "chi2_red": fit.chi2_red}
        stars |= {"amplitude": fit.coefficients.sum(axis=1), "offset": fit.offset}
        tables[fits_file(n_channels)] = pd.DataFrame(stars, dtype=np.float32)
        patterns = pd.DataFrame(model.patterns_, channels, model.elements_)
        tables[patterns_file(n_channels)] = patterns.reset_index(names="channel")
        summaries[n_channels] = ModelSummary(
            loss=model.loss_,
            names=model.names_,
            stars=model.n_stars_,
            starts=model.n_starts_,
            finds=model.n_finds_,
            tie_broken=model.tie_broken_,
            doubt=model.doubt_,
        )
    progress("Fitting channels", len(counts), len(counts))
    return summaries, tables


def _orbits(stars: pd.DataFrame, settings: Settings, progress: Progress) -> pd.DataFrame:
    astrometry = stars.reindex(columns=[*COORDINATES, "e_distance", "e_pmra", "e_pmdec"])
    orbits = compute_orbits(
        astrometry, method=settings.orbits, frame=settings.frame, progress=progress
    )
    return orbits.astype(dict.fromkeys(orbits.select_dtypes("float64"), np.float32))
