"""From a catalogue to its stars' fractions, with the store's patterns held fixed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats, Mask
from nmf_core.catalog import Sample, SampleSettings
from nmf_core.catalog.carried import PREFIX
from nmf_core.channels.stars import SPARE_ELEMENTS
from nmf_core.columns import abundance_column, describe, error_column
from nmf_core.files import sha256
from nmf_core.orbits import Status, compute_orbits
from nmf_core.orbits.astrometry import COORDINATES, ERRORS
from nmf_core.projection.cost import missing_cost
from nmf_core.projection.reading import projection_settings, read_stars, reading_notes
from nmf_core.provenance import by_topic, provenance
from nmf_core.store import Store

FIT_STATUS = "fit_status"
_OK, _TOO_FEW, _NO_SPREAD = "ok", "too few elements", "all abundances equal"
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
    n_channels: int | None = None,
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

    abundances, sigma = (
        stars.reindex(columns=[name(x) for x in elements]).to_numpy(np.float64, copy=True)
        for name in (abundance_column, error_column)
    )
    # Iron and magnesium are read even where the settings leave them out of the fit.
    abundances[:, ~np.isin(elements, sample.elements)] = np.nan
    missing = np.isnan(abundances)
    columns: dict[str, Any] = {name: stars[name] for name in stars.columns}
    columns |= _fit(store, n_channels, abundances, sigma) | _ratios(stars) | _orbits(stars, store)
    if synthetic := sample.synthetic or store.manifest.synthetic:
        columns["synthetic"] = np.ones(len(stars), np.bool_)
    table = by_topic(columns)
    fitted = table["chi2"].notna().to_numpy()
    status = np.select([fitted, (~missing).sum(axis=1) < needed], [_OK, _TOO_FEW], _NO_SPREAD)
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
    notes = reading_notes(sample) + _missing_notes(table, elements, missing, needed)
    notes += _comparability_notes(store, sample, sigma[~missing], n_channels)
    return Projected(table, notes, missing_cost(store, n_channels, missing[fitted]))


def _fit(store: Store, n_channels: int, abundances: Floats, sigma: Floats) -> dict[str, Floats]:
    patterns = store.patterns(n_channels)
    fit = store.model(n_channels).project(abundances, sigma=sigma)
    columns = dict(zip(patterns.index, fit.fractions.T, strict=True))
    columns |= {"chi2": fit.chi2, "chi2_red": fit.chi2_red}
    columns |= {"amplitude": fit.coefficients.sum(axis=1), "offset": fit.offset}
    generated = fit.coefficients @ patterns.to_numpy() + fit.offset[:, None]
    for place, name in enumerate(map(abundance_column, patterns.columns)):
        columns[f"{name}_model"] = generated[:, place]
        columns[f"{name}_resid"] = abundances[:, place] - generated[:, place]
    return {name: values.astype(np.float32) for name, values in columns.items()}


def _ratios(stars: pd.DataFrame) -> dict[str, Any]:
    return {
        name.removesuffix("_h") + "_fe": stars[name] - stars["fe_h"]
        for name in stars.columns
        if describe(name).topic == "[X/H]" and name != "fe_h" and "fe_h" in stars
    }


def _orbits(stars: pd.DataFrame, store: Store) -> dict[str, Any]:
    """None without positions in space, which spares importing galpy."""
    if not {"ra", "dec", "distance"} <= set(stars.columns):
        return {}
    astrometry, settings = stars.reindex(columns=[*COORDINATES, *ERRORS]), store.manifest.settings
    orbits = compute_orbits(astrometry, method=settings.orbits, frame=settings.frame)
    orbits = orbits.astype(dict.fromkeys(orbits.select_dtypes("float64"), np.float32))
    return {name: orbits[name] for name in orbits.columns}


def _missing_notes(
    table: pd.DataFrame, elements: Sequence[str], missing: Mask, needed: int
) -> list[str]:
    counts = dict(zip(elements, missing.sum(axis=0), strict=True))
    notes = []
    if absent := [x for x in elements if counts[x] == len(table)]:
        notes.append(f"Of the store's {len(elements)} elements, no star has {', '.join(absent)}.")
    if some := [f"{x} {counts[x]:,}" for x in elements if 0 < counts[x] < len(table)]:
        notes.append(f"Stars that lack an element: {', '.join(some)}.")
    if too_few := (table[FIT_STATUS] == _TOO_FEW).sum():
        notes.append(f"Stars without fractions, having fewer than {needed} elements: {too_few:,}.")
    if flat := (table[FIT_STATUS] == _NO_SPREAD).sum():
        notes.append(f"Stars without fractions, their abundances being all equal: {flat:,}.")
    if "orbit_status" in table:
        statuses = table["orbit_status"].value_counts().drop(Status.OK)
        if lacking := [f"{status} {count:,}" for status, count in statuses.items() if count]:
            notes.append(f"Stars without an orbit: {'; '.join(lacking)}.")
    return notes


def _comparability_notes(store: Store, sample: Sample, sigma: Floats, n_channels: int) -> list[str]:
    notes, floor = [], store.model(n_channels).error_floor
    if floored := np.count_nonzero(sigma < floor):
        notes.append(f"Errors that count as the store's floor of {floor:g} dex: {floored:,}.")
    ours = next((reading.survey for reading in store.manifest.readings), None)
    theirs = sample.readings[0].survey
    if theirs is None or theirs != ours:
        notes.append(
            "If these abundances come from another analysis than the store's, offsets between the "
            "two scales move the fractions and raise χ²; zero_points in the settings remove them."
        )
    if store.manifest.synthetic and not sample.synthetic:
        notes.append("The store's channels are synthetic, so these fractions mean nothing real.")
    return notes
