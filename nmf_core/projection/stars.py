"""From a catalogue to its stars' fractions, with the store's patterns held fixed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats
from nmf_core.catalog import SampleSettings
from nmf_core.catalog.carried import PREFIX
from nmf_core.channels.stars import EPSILON, SPARE_ELEMENTS
from nmf_core.columns import abundance_column, describe, error_column
from nmf_core.files import sha256
from nmf_core.orbits import compute_orbits
from nmf_core.orbits.astrometry import COORDINATES, ERRORS
from nmf_core.projection.cost import missing_cost
from nmf_core.projection.notes import missing_notes, scale_notes, status_notes
from nmf_core.projection.reading import projection_settings, read_stars, reading_notes
from nmf_core.provenance import by_topic, provenance
from nmf_core.store import Model, Store
from nmf_core.store.models import FittedModel
from nmf_core.store.stars import measurements, star_columns

FIT_STATUS = "fit_status"
_MEANINGS = {FIT_STATUS: "'ok', or why the star has no fractions"}


@dataclass(frozen=True)
class Projected:
    stars: pd.DataFrame
    """In the export's columns, with the residuals and `fit_status`. Provenance is in `attrs`."""
    notes: list[str]
    cost: pd.DataFrame
    """See `missing_cost`. Empty if no fitted star lacks an element."""


def project_catalog(
    store: Store,
    catalog: str | Path,
    n_channels: Model | None = None,
    *,
    joins: Sequence[str | Path] = (),
    settings: SampleSettings | None = None,
) -> Projected:
    """Fit each star of any table that `precompute` reads, without its quality cuts.

    `settings` say how to read the files. The error floor and the frame are the store's, and so
    are the zero points and the elements' floors that `settings` do not replace.
    """
    n_channels = store.resolve(n_channels)
    patterns, files = store.patterns(n_channels), [Path(path) for path in (catalog, *joins)]
    elements, needed = list(patterns.columns), len(patterns) + SPARE_ELEMENTS
    settings = projection_settings(store.manifest.settings, settings)
    sample = read_stars(files[0], files[1:], settings, elements, needed)
    stars = sample.stars.rename(columns={FIT_STATUS: PREFIX + FIT_STATUS})

    wanted = [name(x) for x in elements for name in (abundance_column, error_column)]
    stars = stars.assign(**{name: np.float32("nan") for name in wanted if name not in stars})
    abundances, sigma = measurements(stars, elements).read(slice(None))
    # Iron and magnesium are read even where the settings leave them out of the fit.
    abundances[:, ~np.isin(elements, sample.elements)] = np.nan
    missing = np.isnan(abundances)
    columns: dict[str, Any] = {name: stars[name] for name in stars.columns}
    columns |= _fit(store, n_channels, stars, abundances, sigma) | _orbits(stars, store)
    if synthetic := sample.synthetic or store.manifest.synthetic:
        columns["synthetic"] = np.ones(len(stars), np.bool_)
    table = by_topic(columns)
    fitted = table["chi2"].notna().to_numpy()
    statuses = {
        "ok": fitted,
        f"fewer than {needed} elements": (~missing).sum(axis=1) < needed,
        "all abundances equal": pd.DataFrame(abundances).std(axis=1).to_numpy() < EPSILON,
    }
    status = np.select(list(statuses.values()), list(statuses), "below the model's global shift")
    table.insert(list(table).index("chi2"), FIT_STATUS, status)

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
        "meanings": _MEANINGS,
    }
    notes = reading_notes(sample) + missing_notes(elements, missing)
    notes += status_notes(table[FIT_STATUS], "fractions")
    notes += status_notes(table.get("orbit_status"), "an orbit")
    notes += scale_notes(store, n_channels, sample, sigma[~missing])
    return Projected(table, notes, missing_cost(store, n_channels, missing[fitted]))


def _fit(
    store: Store, model: Model, stars: pd.DataFrame, abundances: Floats, sigma: Floats
) -> dict[str, Floats]:
    """The columns that follow from the fit, made as the store makes its own."""
    fit = store.model(model).project(abundances, sigma=sigma, parameters=stars)
    amplitude = fit.coefficients.sum(axis=1)
    fits = pd.DataFrame(fit.fractions, columns=store.channels(model))
    fits = fits.assign(chi2=fit.chi2, chi2_red=fit.chi2_red, amplitude=amplitude, offset=fit.offset)
    fits.loc[~(amplitude > 0)] = np.nan
    fitted = FittedModel(
        store.summary(model), fits.astype(np.float32), store.patterns(model).reset_index()
    )
    getters = fitted.columns(stars, star_columns(stars))
    return {name: get() for name, get in getters.items() if name not in stars}


def _orbits(stars: pd.DataFrame, store: Store) -> dict[str, Any]:
    """None without positions in space, which spares importing galpy."""
    if not {"ra", "dec", "distance"} <= set(stars.columns):
        return {}
    astrometry, settings = stars.reindex(columns=[*COORDINATES, *ERRORS]), store.manifest.settings
    orbits = compute_orbits(astrometry, method=settings.orbits, frame=settings.frame)
    orbits = orbits.astype(dict.fromkeys(orbits.select_dtypes("float64"), np.float32))
    return {name: orbits[name] for name in orbits.columns}
