"""From a catalogue to its stars' fractions, with the store's patterns held fixed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nmf_core.catalog import SampleSettings, SizeLimit
from nmf_core.channels.gaps import fit_statuses
from nmf_core.channels.measurements import Measurements
from nmf_core.channels.model import ChannelModel
from nmf_core.channels.stars import SPARE_ELEMENTS, project
from nmf_core.channels.uncertainty import total_errors
from nmf_core.columns import abundance_column, describe, error_column
from nmf_core.errors import Audience
from nmf_core.files import sha256
from nmf_core.projection.cost import missing_cost
from nmf_core.projection.notes import fraction_notes, missing_notes, scale_notes, status_notes
from nmf_core.projection.reading import projection_settings, read_stars, reading_notes
from nmf_core.provenance import by_topic, provenance
from nmf_core.store import Model, Store
from nmf_core.store.models import FittedModel, fit_table
from nmf_core.store.stars import measurements, star_columns

FIT_STATUS = "fit_status"


@dataclass(frozen=True)
class Projected:
    """The stars of a catalogue on a store's channels.

    Attributes
    ----------
    stars : DataFrame
        An export's columns, with the fractions' errors, the residuals and `fit_status`.
        Provenance is in `attrs`.
    notes : list of str
        What was read, left out and withheld.
    cost : DataFrame
        How far each common set of missing elements moves these stars' fractions. Empty if no
        fitted star lacks an element.
    """

    stars: pd.DataFrame
    notes: list[str]
    cost: pd.DataFrame


def project_catalog(
    store: Store,
    catalog: str | Path,
    n_channels: Model | None = None,
    *,
    joins: Sequence[str | Path] = (),
    settings: SampleSettings | None = None,
    size_limit: SizeLimit | None = None,
    require_fit: bool = True,
    audience: Audience = "project",
) -> Projected:
    """Fit each star of any table that `precompute` reads, without its quality cuts.

    Parameters
    ----------
    store : Store
        Gives the patterns, the error floor and the frame.
    catalog : path
    n_channels : int or str, optional
        The M of a stored model, or the key of a refit.
    joins : sequence of paths
        Files with more columns, matched by id.
    settings : Settings, optional
        How to read the files. Its zero points and elements' floors replace the store's.
    size_limit : SizeLimit, optional
        A larger file is refused while it is read.
    require_fit : bool
        Whether a table that lacks columns which the model needs is an error. Otherwise its stars
        are returned with NaN fractions, and the reason in `fit_status`.
    audience : {"project", "upload"}
        Where the notes and errors are shown, which decides the advice that they give.

    Returns
    -------
    Projected
    """
    n_channels = store.resolve(n_channels)
    model, files = store.model(n_channels), [Path(path) for path in (catalog, *joins)]
    elements = list(store.patterns(n_channels).columns)
    settings = projection_settings(store.manifest.settings, settings)
    needed = model.n_channels + SPARE_ELEMENTS
    to_read, fewest = (elements, needed) if require_fit else (store.elements, 1)
    sample = read_stars(files[0], files[1:], settings, to_read, fewest, size_limit, audience)

    wanted = [name(x) for x in elements for name in (abundance_column, error_column)]
    absent = (
        [] if require_fit else [x for x in model.corrections_.parameters if x not in sample.stars]
    )
    stars = sample.stars.assign(
        **{name: np.float32("nan") for name in [*wanted, *absent] if name not in sample.stars}
    )
    abundances, sigma = measurements(stars, elements).read(slice(None))
    # Iron and magnesium are read even where the settings leave them out of the fit.
    abundances[:, ~np.isin(elements, sample.elements)] = np.nan
    missing = np.isnan(abundances)
    if absent:
        abundances[:] = np.nan
    given = Measurements.of(abundances, sigma, tuple(elements))
    fits, cost = _fit(store, n_channels, model, stars, given)
    if absent:
        fits[FIT_STATUS] = np.full(len(stars), f"no {' or '.join(absent)} for the model's trends")
    columns: dict[str, Any] = {name: stars[name] for name in stars.columns}
    columns |= fits | _orbits(stars.drop(columns=list(sample.carried), errors="ignore"), store)
    if synthetic := sample.synthetic or store.manifest.synthetic:
        columns["synthetic"] = np.ones(len(stars), np.bool_)
    table = by_topic(columns)

    units = {name: describe(name).unit for name in columns}
    units |= {name: carried.unit for name, carried in sample.carried.items() if name in columns}
    table.attrs = provenance(store, n_channels) | {
        "synthetic": synthetic,
        "projected": {
            "inputs": [
                {"name": f.name, "bytes": f.stat().st_size, "sha256": sha256(f)} for f in files
            ],
            "settings": settings.model_dump(mode="json"),
        },
        "units": {name: unit for name, unit in units.items() if unit},
        "meanings": {},
    }
    notes = reading_notes(sample, audience) + missing_notes(elements, missing)
    notes += fraction_notes(table, store.channels(n_channels))
    notes += status_notes(table.get("orbit_status"), "an orbit")
    if not absent:
        notes += scale_notes(store, n_channels, sample, sigma[~missing])
    return Projected(table, notes, cost)


def _fit(
    store: Store, key: Model, model: ChannelModel, stars: pd.DataFrame, given: Measurements
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Return the columns that follow from the fit, and the cost of missing elements."""
    corrected, channels = model.corrections_.apply(given, stars), store.channels(key)
    basis = model.patterns_, model.global_offset_, model.error_floor
    fits = fit_table(project(corrected, *basis))
    fitted = fits["chi2"].notna().to_numpy()
    estimator = model.gap_estimator(corrected)
    gaps = estimator.assess(corrected)
    fractions = np.where(gaps.unconstrained, np.float32("nan"), fits[channels].to_numpy())
    errors = total_errors(corrected, fractions, gaps, *basis)
    statuses = fit_statuses(corrected, gaps.missing, gaps.unconstrained, fitted)

    # The model's [X/H] of the measured elements holds whether or not a fraction is withheld.
    fitted_model = FittedModel(store.summary(key), fits, store.patterns(key).reset_index())
    getters = fitted_model.columns(stars, star_columns(stars))
    columns: dict[str, Any] = {
        f"e_{name}": values for name, values in zip(channels, errors.T, strict=True)
    }
    columns[FIT_STATUS] = statuses.astype(str)
    columns |= {name: get() for name, get in getters.items() if name not in stars}
    columns |= zip(channels, fractions.T, strict=True)
    for element, lacking in zip(given.elements or (), gaps.missing.T, strict=True):
        for kind in ("model", "resid"):
            columns[f"{abundance_column(element)}_{kind}"][lacking] = np.nan
    return columns, missing_cost(corrected, gaps, fitted, estimator)


def _orbits(stars: pd.DataFrame, store: Store) -> dict[str, Any]:
    """Computed as the store's own were. Without distances, only the Galactic coordinates."""
    if not {"ra", "dec"} <= set(stars.columns):
        return {}
    orbits = store.orbit_model.orbits(stars)
    if "distance" not in stars:
        orbits = orbits[["gal_l", "gal_b"]]
    return {name: orbits[name] for name in orbits.columns}
