"""Stars from another catalogue, fitted with the channels of a store."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.catalog import (
    Reading,
    Requirements,
    SampleSettings,
    SizeLimit,
    StarSample,
    select_stars,
)
from nmf_core.catalog.elements import ALWAYS_READ
from nmf_core.channels.coefficients import project
from nmf_core.channels.fraction_errors import total_errors
from nmf_core.channels.gaps import GapEstimator, Gaps, fit_statuses, missing_sets
from nmf_core.channels.measurements import Measurements
from nmf_core.channels.support import caveat_sentences
from nmf_core.columns import abundance_column, describe, error_column, fraction_columns
from nmf_core.display import Summary, counted, readable
from nmf_core.errors import Audience
from nmf_core.export import by_topic, provenance
from nmf_core.io.memory_table import Catalog, catalog_sources
from nmf_core.offsets import AbundanceScale, OffsetSource, measure_scale
from nmf_core.orbits import Status
from nmf_core.store import Model, Store
from nmf_core.store.manifest import InputFile
from nmf_core.store.models import FittedModel, StarColumns, fit_table

_MAX_MISSING_SETS = 5
_STARS_PER_SET = 1000

_FIT_STATUS = "fit_status"
_CUTS = ("cuts", "cut_bad_stars", "limits", "max_missing")
"""The settings that a projection ignores."""


@readable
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
    scale : AbundanceScale
        Each element's offset from the store's scale, with its error, and what was subtracted.
    """

    stars: pd.DataFrame
    notes: list[str]
    cost: pd.DataFrame
    scale: AbundanceScale

    def _summary(self) -> Summary:
        stars, record = self.stars, self.stars.attrs
        shown = ["star_id", *fraction_columns(record["M"]), "chi2_red", _FIT_STATUS]
        facts = {"with a fit": int(stars["chi2"].count()), "notes": self.notes}
        title = f"{counted(len(stars), record['synthetic'])} on {record['M']} channels"
        return Summary(title, facts | {"stars": stars[shown]}, caveat_sentences(record["caveats"]))


def project_catalog(
    store: Store,
    catalog: Catalog,
    n_channels: Model | None = None,
    *,
    joins: Sequence[Catalog] = (),
    settings: SampleSettings | None = None,
    offsets: OffsetSource = "common",
    size_limit: SizeLimit | None = None,
    require_fit: bool = True,
    audience: Audience = "python-project",
) -> Projected:
    """Fit each star of any table that `precompute` reads, without its quality cuts.

    Parameters
    ----------
    store : Store
        Gives the patterns, the error floor and the frame.
    catalog : path, astropy Table or DataFrame
        The stars.
    n_channels : int or str, optional
        The M of a stored model, or the key of a refit.
    joins : sequence of paths or tables
        Tables with more columns, matched by id or, with a `match_radius`, by position.
    settings : Settings, optional
        How to read the files. Its zero points and elements' floors replace the store's.
    offsets : {"common", "population", "none"}
        How to put the abundances on the store's scale: by the stars that it has too, by its stars
        of like parameters, which erases real differences as well, or not at all.
    size_limit : SizeLimit, optional
        A larger file is refused while it is read.
    require_fit : bool
        Whether a table that lacks columns which the model needs is an error. Otherwise its stars
        are returned with NaN fractions, and the reason in `fit_status`.
    audience : {"python-project", "project", "upload"}
        Where the notes and errors are shown, which decides the advice that they give.

    Returns
    -------
    Projected
        The stars with their fit, notes on it, and the cost of their missing elements.
    """
    n_channels = store.resolve(n_channels)
    model, files = store.fitted(n_channels), catalog_sources(catalog, joins)
    elements, trends = model.elements, model.summary.corrections.parameters
    fixed = settings.zero_points if settings else {}
    settings = _projection_settings(store.manifest.settings, settings)
    needs = Requirements(store.elements)
    if require_fit:
        needs = Requirements(elements, model.recipe.n_channels, trends)
    sample = select_stars(
        files[0],
        joins=files[1:],
        settings=settings,
        needs=needs,
        size_limit=size_limit,
        audience=audience,
    )

    wanted = [name(x) for x in elements for name in (abundance_column, error_column)]
    absent = [] if require_fit else [name for name in trends if name not in sample.stars]
    scale = measure_scale(store, sample.stars, offsets, radius=settings.match_radius, fixed=fixed)
    shifts = {abundance_column(x): value for x, value in scale.subtracted.items()}
    stars = sample.stars.assign(
        **{name: sample.stars[name] - value for name, value in shifts.items()},
        **{name: np.float32("nan") for name in [*wanted, *absent] if name not in sample.stars},
    )
    measured = StarColumns(stars)
    abundances, sigma = measured.measurements(elements).read()
    # Iron and magnesium are read even where the settings leave them out of the fit.
    abundances[:, ~np.isin(elements, sample.elements)] = np.nan
    missing = np.isnan(abundances)
    if absent:
        abundances[:] = np.nan
    fits, cost = _fit(model, measured, Measurements.of(abundances, sigma, elements))
    if absent:
        fits[_FIT_STATUS] = np.full(len(stars), f"no {' or '.join(absent)} for the model's trends")
    columns: dict[str, Any] = {name: stars[name] for name in stars.columns}
    columns |= fits | _orbits(stars.drop(columns=list(sample.carried), errors="ignore"), store)
    if synthetic := sample.synthetic or store.manifest.synthetic:
        columns["synthetic"] = np.ones(len(stars), np.bool_)
    record = _scale_columns(scale, len(stars))
    for name in columns.keys() & record.keys():
        columns[f"cat_{name}"] = columns.pop(name)
    table = by_topic(columns).assign(**record)

    units = {name: describe(name).unit for name in columns}
    units |= {name: carried.unit for name, carried in sample.carried.items() if name in columns}
    units |= {f"{name}_offset": "dex" for name in shifts}
    meanings = {f"{n}_offset": f"Subtracted from the table's own {n}" for n in shifts}
    meanings["scale_status"] = "Whether the abundances were put on the store's scale, and how"
    table.attrs = provenance(store, n_channels) | {
        "synthetic": synthetic,
        "projected": {
            "inputs": [InputFile.of(file).model_dump() for file in files],
            "settings": settings.model_dump(mode="json"),
            "scale": scale.record(),
        },
        "units": {name: unit for name, unit in units.items() if unit},
        "meanings": meanings,
    }
    notes = _reading_notes(sample) + _missing_notes(elements, missing)
    notes += fraction_notes(table, store.channels(n_channels))
    notes += _status_notes(table.get("orbit_status"), "an orbit")
    notes.append(scale.describe())
    if not absent:
        notes += _model_notes(store, n_channels, sample, sigma[~missing])
    return Projected(table, notes, cost, scale)


def fraction_notes(table: pd.DataFrame, channels: Sequence[str]) -> list[str]:
    """Say how many stars have no fit and why, and how many fractions are withheld."""
    fitted = table["chi2"].notna()
    notes = _status_notes(table["fit_status"][~fitted], "fractions")
    withheld = table.loc[fitted, list(channels)].isna()
    if count := withheld.any(axis=1).sum():
        each = ", ".join(f"{name} of {n:,}" for name, n in withheld.sum().items() if n)
        notes.append(
            f"Stars whose elements cannot constrain every fraction: {count:,}. Withheld: {each}. "
            "Channels that are fitted without the missing elements can place these stars."
        )
    return notes


def _projection_settings(stored: SampleSettings, given: SampleSettings | None) -> SampleSettings:
    """Combine `given`, which says how to read the files, with the store's corrections."""
    given = given or SampleSettings()
    reading = {
        name: getattr(given, name) for name in SampleSettings.model_fields if name not in _CUTS
    }
    reading["zero_points"] = stored.zero_points | given.zero_points
    reading["error_floors"] = stored.error_floors | given.error_floors
    return SampleSettings(**reading, cuts="none")


def _fit(
    model: FittedModel, measured: StarColumns, given: Measurements
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Return the columns that follow from the fit, and the cost of missing elements."""
    stars, basis, channels = measured.stars, model.basis, list(model.patterns.index)
    corrected = model.summary.corrections.apply(given, stars)
    fits = fit_table(project(corrected, basis))
    fitted = fits["chi2"].notna().to_numpy()
    estimator = GapEstimator(basis, model.reference.extended(corrected))
    gaps = estimator.assess(corrected)
    fractions = np.where(gaps.unconstrained, np.float32("nan"), fits[channels].to_numpy())
    errors = total_errors(corrected, fractions, gaps, basis)
    statuses = fit_statuses(corrected, gaps.missing, gaps.unconstrained, fitted)

    # The model's [X/H] of the measured elements holds whether or not a fraction is withheld.
    projected = replace(model, columns=measured, fits=fits, training=None)
    columns: dict[str, Any] = {
        f"e_{name}": values for name, values in zip(channels, errors.T, strict=True)
    }
    columns[_FIT_STATUS] = statuses.astype(str)
    columns |= {x: projected.column(x) for x in projected.column_names if x not in stars}
    columns |= zip(channels, fractions.T, strict=True)
    for element, lacking in zip(given.elements or (), gaps.missing.T, strict=True):
        for kind in ("model", "resid"):
            columns[f"{abundance_column(element)}_{kind}"][lacking] = np.nan
    return columns, _missing_cost(corrected, gaps, fitted, estimator)


def _missing_cost(
    stars: Measurements, gaps: Gaps, fitted: Mask, estimator: GapEstimator
) -> pd.DataFrame:
    """Tabulate how far the fractions of these stars move when they borrow what they lack.

    There is a row for each of the commonest sets of missing elements. The columns are `missing`,
    `stars`, the median and 84th percentile of each fraction's absolute change (`f1_median`,
    `f1_p84`, ...), and `withheld`, the number of stars that lose a fraction.
    """
    channels, elements = fraction_columns(gaps.errors.shape[1]), np.array(stars.elements)
    rows = np.flatnonzero(fitted & gaps.missing.any(axis=1))
    sets, labels, counts = missing_sets(gaps.missing[rows])

    def cost(lost: Mask, own: Integers) -> list[object]:
        _, moves = estimator.moves(*stars.read(own[:: 1 + len(own) // _STARS_PER_SET]))
        levels = np.percentile(np.abs(moves), [50, 84], axis=(0, 1)).T.ravel()
        withheld = gaps.unconstrained[own].any(axis=1).sum()
        return [", ".join(elements[lost]), len(own), *levels, withheld]

    commonest = np.argsort(-counts, kind="stable")[:_MAX_MISSING_SETS]
    measures = [f"{channel}_{level}" for channel in channels for level in ("median", "p84")]
    return pd.DataFrame(
        [cost(sets[label], rows[labels == label]) for label in commonest],
        columns=["missing", "stars", *measures, "withheld"],
    )


def _scale_columns(scale: AbundanceScale, n_stars: int) -> dict[str, Any]:
    """Record the scale in columns, which unlike `attrs` reach a CSV file."""
    columns: dict[str, Any] = {"scale_status": pd.array([scale.status] * n_stars, "str")}
    for element, value in scale.subtracted.items():
        columns[f"{abundance_column(element)}_offset"] = np.full(n_stars, value, np.float32)
    return columns


def _orbits(stars: pd.DataFrame, store: Store) -> dict[str, Any]:
    """Compute orbits as the store did, or only Galactic coordinates if there is no distance."""
    if not {"ra", "dec"} <= set(stars.columns):
        return {}
    orbits = store.orbit_model.orbits(stars)
    if "distance" not in stars:
        orbits = orbits[["gal_l", "gal_b"]]
    return {name: orbits[name] for name in orbits.columns}


def _reading_notes(sample: StarSample) -> list[str]:
    """Say how the files were read, with the advice that their audience can act on."""
    notes = [_columns_taken(reading) for reading in sample.readings]
    notes += [
        f"{join.matched:,} of the {len(sample.stars):,} stars are in {join.file}, by {join.key}."
        for join in sample.joins
    ]
    if repeats := sample.cuts[-1].removed:
        notes.append(f"Rows left out as repeats of a star that is kept: {repeats:,}.")
    return notes + [
        note.text(sample.audience) for note in sample.remarks if not note.precompute_only
    ]


def _columns_taken(reading: Reading) -> str:
    """Say which of a file's columns were used, leaving out errors, flags and most abundances."""
    taken = []
    for name, origin in reading.columns.items():
        column = describe(name)
        shown = column.topic != "[X/H]" or name[:-2].capitalize() in ALWAYS_READ
        aside = name.startswith("e_") or name.endswith("_limit") or "flag" in name
        if shown and origin.source != name and not aside:
            unit = f" ({origin.unit})" if origin.unit not in ("", "dex") else ""
            taken.append(f"{name} from {origin.source}{unit}")
    survey = f", recognised as {reading.survey}" if reading.survey else ""
    return f"{reading.file}{survey}: {'; '.join(taken) or 'its columns were taken as named'}."


def _missing_notes(elements: Sequence[str], missing: Mask) -> list[str]:
    """Say which of the model's elements no star has, and how many stars lack each other one."""
    counts = dict(zip(elements, missing.sum(axis=0), strict=True))
    notes = []
    if absent := [x for x in elements if counts[x] == len(missing)]:
        notes.append(f"Of the model's {len(elements)} elements, no star has {', '.join(absent)}.")
    if some := [f"{x} {counts[x]:,}" for x in elements if 0 < counts[x] < len(missing)]:
        notes.append(f"Stars that lack an element: {', '.join(some)}.")
    return notes


def _status_notes(statuses: "pd.Series[str] | None", lack: str) -> list[str]:
    """Count the reasons for which stars lack something, such as "an orbit"."""
    counts = {} if statuses is None else statuses.value_counts().to_dict()
    reasons = [f"{why} ({count:,})" for why, count in counts.items() if count and why != Status.OK]
    return [f"Stars without {lack}: {'; '.join(reasons)}."] if reasons else []


def _model_notes(store: Store, model: Model, sample: StarSample, sigma: Floats) -> list[str]:
    """Say what the model does to the abundances and their errors."""
    notes = []
    floor, corrections = store.recipe(model).error_floor, store.summary(model).corrections
    if corrections.added_error:
        notes.append(f"The model adds {corrections.added_error:g} dex to each error in quadrature.")
    if floored := np.count_nonzero(np.hypot(sigma, corrections.added_error) < floor):
        notes.append(f"Errors that count as the model's floor of {floor:g} dex: {floored:,}.")
    if corrections.zero_points:
        notes.append(f"The model takes zero points off {', '.join(corrections.zero_points)}.")
    notes += [f"In the fit: {trend}." for trend in corrections.describe_trends(sample.stars)]
    if store.manifest.synthetic and not sample.synthetic:
        notes.append("The store's channels are synthetic, so these fractions mean nothing real.")
    return notes
