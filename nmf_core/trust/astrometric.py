"""Errors of orbits, from redrawing each star's astrometry within its errors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from nmf_core.analysis.inputs import require_stars
from nmf_core.arrays import Floats, Integers
from nmf_core.errors import InputError
from nmf_core.orbits import Status, compute_orbits
from nmf_core.orbits.schema import QUANTITIES
from nmf_core.parallel import chunks
from nmf_core.progress import Progress, silent
from nmf_core.store import Store
from nmf_core.trust.sample import Rows, distinct_rows, require_count, subsample

_REDRAWN = ("distance", "pmra", "pmdec", "v_rad")
_ONE_SIGMA = (15.865, 84.135)
_STRIDES = 1.1673039783 ** -np.arange(1.0, 5.0)
"""Powers of the root of x^5 = x + 1, whose multiples fill four dimensions evenly."""
_ORBITS_PER_STEP = 4000
_LEAST_SOLVED = 0.84
"""With fewer draws than this giving an orbit, one end of a 68% interval may be among the rest."""


@dataclass(frozen=True, eq=False)
class OrbitErrors:
    """`low`, `high` and `error` are indexed by row, with a column for each orbital quantity."""

    stars: int
    available: int
    """The stars with an orbit and an astrometric error, of which `stars` are a random sample."""
    draws: int
    low: pd.DataFrame
    high: pd.DataFrame
    """The 16th and 84th percentiles. NaN where over 16% of the draws have no such value."""
    error: pd.DataFrame
    """Half the distance between them."""
    summary: pd.DataFrame
    """Columns quantity, stars, median_error, error_90 (its 90th percentile)."""
    taken_as_exact: dict[str, int]
    """For each input whose error is unknown, how many of the stars that is so for."""


def orbit_errors(
    store: Store,
    rows: Rows = None,
    *,
    draws: int = 100,
    most_stars: int = 300,
    seed: int = 0,
    progress: Progress = silent,
) -> OrbitErrors:
    """For one star, `rows=[row]`, or a selection. A star's draws do not depend on the others.

    Distances are drawn log-normally and the rest normally, all independently. Orbits are those of
    the Staeckel approximation.
    """
    require_count(10, draws=draws)
    require_count(1, most_stars=most_stars)
    candidates = distinct_rows(store, rows)
    candidates = candidates[(store.stars["orbit_status"] == Status.OK.value).to_numpy()[candidates]]
    require_stars(len(candidates), 1, "an orbit")
    candidates = candidates[(_errors(store, candidates) > 0).any(axis=0)]
    if not len(candidates):
        raise InputError("No star here has an error of its distance, proper motion or velocity.")
    numbers = np.sort(subsample(candidates, most_stars, seed))
    ends = []
    for part in chunks(len(numbers), max(1, _ORBITS_PER_STEP // draws)):
        progress("Redrawing orbits", part.start, len(numbers))
        ends.append(_intervals(store, numbers[part], draws, seed))
    progress("Redrawing orbits", len(numbers), len(numbers))
    index = pd.Index(numbers, name="row")
    low, high = (pd.DataFrame(end, index, list(QUANTITIES)) for end in np.concatenate(ends, axis=1))
    error = (high - low) / 2
    summary = pd.DataFrame(
        {"stars": error.count(), "median_error": error.median(), "error_90": error.quantile(0.9)}
    ).reset_index(names="quantity")
    unknown = zip(_REDRAWN, np.count_nonzero(_errors(store, numbers) == 0, axis=1), strict=True)
    exact = {name: int(count) for name, count in unknown if count}
    return OrbitErrors(len(numbers), len(candidates), draws, low, high, error, summary, exact)


def _errors(store: Store, rows: Integers) -> Floats:
    """(inputs, stars); 0 where unknown."""
    table = store.stars.reindex(columns=[f"e_{name}" for name in _REDRAWN]).iloc[rows]
    return np.asarray(np.fmax(table.to_numpy(np.float64).T, 0))


def _intervals(store: Store, rows: Integers, draws: int, seed: int) -> Floats:
    """(2, stars, quantities)."""
    noise = np.stack([_deviates(seed, int(row), draws) for row in rows], axis=1)
    values = np.array([store.column(name)[rows] for name in _REDRAWN], np.float64)[..., None]
    steps = _errors(store, rows)[..., None] * noise
    drawn = values + steps
    drawn[0] = values[0] * np.exp(steps[0] / values[0])
    ra, dec = (np.repeat(store.column(name)[rows], draws) for name in ("ra", "dec"))
    orbits = compute_orbits(
        ra, dec, *drawn.reshape(len(_REDRAWN), -1), frame=store.manifest.settings.frame
    )
    found = orbits[list(QUANTITIES)].to_numpy().reshape(len(rows), draws, -1).transpose(0, 2, 1)
    solved = np.isfinite(found).mean(axis=2) >= _LEAST_SOLVED
    ends = np.full((2, *solved.shape), np.nan)
    if solved.any():
        ends[:, solved] = _percentiles(found[solved])
    return ends


def _percentiles(found: Floats) -> Floats:
    """Hazen's `np.nanpercentile` of each row, which NumPy does in a Python loop."""
    ordered = np.sort(found, axis=1)
    places = np.outer(_ONE_SIGMA, np.isfinite(found).sum(axis=1)) / 100 - 0.5
    below = np.floor(places).astype(int)
    lower, upper = (ordered[np.arange(len(found)), place] for place in (below, below + 1))
    return np.asarray(lower + (upper - lower) * (places - below))


def _deviates(seed: int, row: int, draws: int) -> Floats:
    """Evenly spaced quantiles, evenly paired, which leave less noise than independent draws."""
    starts = np.random.default_rng([seed, row]).random((len(_REDRAWN), 1))
    points = (starts + np.outer(_STRIDES, np.arange(draws))) % 1
    return np.asarray(ndtri((points.argsort().argsort() + 0.5) / draws))
