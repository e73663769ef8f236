"""Errors of orbits, from redrawing each star's astrometry within its errors."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri

from nmf_core.arrays import Floats, Integers
from nmf_core.errors import InputError
from nmf_core.orbits.astrometry import COORDINATES, MAX_DISTANCE, UVW, column, screen
from nmf_core.orbits.batches import Job, Runner
from nmf_core.orbits.compute import OrbitModel
from nmf_core.orbits.conventions import ERROR_COLUMNS, QUANTITIES, Status
from nmf_core.parallel import chunks

DRAWS = 100
ERRORS_JOB = "errors"
"""Begins the names of the saved chunks of errors."""

_ORBITS_PER_CHUNK = 65_536
_ONE_SIGMA = (15.865, 84.135)
# Powers of the root of x^5 = x + 1, whose multiples fill four dimensions evenly.
_STRIDES = 1.1673039783 ** -np.arange(1.0, 5.0)
# With fewer draws than this giving an orbit, one end of a 68% interval may be among the rest.
_MIN_SOLVED_SHARE = 0.84


def input_errors(stars: pd.DataFrame, rows: Integers) -> pd.DataFrame:
    """Return the errors of the four redrawn inputs of each of these stars.

    The columns are distance, pmra, pmdec, v_rad, U, V and W. An unknown error is NaN, and that of
    an input which the star's orbit does not use is 0.
    """
    by_uvw = screen(stars, rows)[1][6] > 0 if "U" in stars else np.zeros(len(rows), np.bool_)
    errors = {}
    for name in COORDINATES[2:] + UVW:
        error = column(stars, f"e_{name}", rows)
        unused = False if name == "distance" else by_uvw != (name in UVW)
        errors[name] = np.where(unused, 0, np.where((error >= 0) & (error < np.inf), error, np.nan))
    return pd.DataFrame(errors)


def rows_with_errors(stars: pd.DataFrame) -> tuple[Integers, list[str]]:
    """Return the rows that can be given orbit errors, and a note on the others.

    It needs only the astrometry, and raises an InputError if there is no such row.
    """
    located, complete = np.zeros((2, len(stars)), np.bool_)
    lacking = pd.Series(dtype=float)
    for part in chunks(len(stars), _ORBITS_PER_CHUNK):
        status, coordinates = screen(stars, part)
        located[part] = np.isfinite(coordinates[2])
        rows = part.start + np.flatnonzero(located[part])
        unknown = input_errors(stars, rows).isna()
        # A star without a motion needs only the error of its distance.
        unknown.iloc[status[located[part]] != Status.OK.code, 1:] = False
        complete[rows] = ~unknown.any(axis=1)
        lacking = lacking.add(unknown.sum(), fill_value=0)
    counts = ", ".join(f"e_{name} ({int(count):,})" for name, count in lacking.items() if count)
    if not complete.any():
        reason = f"every star lacks one of {counts}" if counts else "no star has a distance"
        raise InputError(f"Orbit errors cannot be computed, because {reason}.")
    note = f"No orbit errors for {(located & ~complete).sum():,} stars, which lack {counts}."
    return np.flatnonzero(complete), [note] if counts else []


def error_columns(
    stars: pd.DataFrame, model: OrbitModel, runner: Runner
) -> tuple[pd.DataFrame, list[str]]:
    """Compute an error for every orbital quantity of every star.

    Parameters
    ----------
    stars : DataFrame
        Astrometry with its errors, and the orbits that `model` gives.
    model : OrbitModel
    runner : Runner

    Returns
    -------
    errors : DataFrame
        `ERROR_COLUMNS` in float32: half the width of each 68% interval. A star that lacks the error
        of one of its inputs has none, as they would be too small.
    notes : list of str
        How many stars that is so for.
    """
    rows, notes = rows_with_errors(stars)
    table = np.full((len(QUANTITIES), len(stars)), np.nan, np.float32)
    for done, (low, high) in orbit_intervals(stars, rows, model, runner):
        table[:, done] = (high - low) / 2
    for errors, name in zip(table, QUANTITIES, strict=True):
        errors[stars[name].isna().to_numpy()] = np.nan
    columns = dict(zip(ERROR_COLUMNS, table, strict=True))
    return pd.DataFrame(columns, index=stars.index, copy=False), notes


def orbit_intervals(
    stars: pd.DataFrame,
    rows: Integers,
    model: OrbitModel,
    runner: Runner,
    *,
    draws: int = DRAWS,
    seed: int = 0,
    orbits_per_chunk: int | None = None,
) -> Iterator[tuple[Integers, Floats]]:
    """Yield chunks of `rows`, each with its 16th and 84th percentiles, (2, quantities, stars).

    Distances are drawn log-normally and the rest normally, with Gaia's correlations where `stars`
    has them. An unknown error counts as zero. A star's draws depend only on its row and `seed`.
    """
    compute = partial(_intervals, model=model, draws=draws, seed=seed)
    job = Job(ERRORS_JOB, "Orbit errors", compute, f"{model.key} {draws} {seed}")
    size = max(1, (orbits_per_chunk or _ORBITS_PER_CHUNK) // draws)
    parts = [rows[part] for part in chunks(len(rows), size)]
    for done, found in runner.run(job, parts, partial(_inputs, stars)):
        yield done, found.reshape(2, len(QUANTITIES), -1)


def _inputs(stars: pd.DataFrame, rows: Integers) -> Floats:
    """(15, stars): 7 coordinates, 4 errors, 3 correlations and the row."""
    coordinates = screen(stars, rows)[1]
    errors = input_errors(stars, rows).fillna(0).to_numpy().T
    names = ("parallax_pmra_corr", "parallax_pmdec_corr", "pmra_pmdec_corr")
    correlations = np.array([column(stars, name, rows) for name in names])
    correlations[~(np.abs(correlations) <= 1) | (coordinates[6] > 0)] = 0
    # A distance falls as its parallax rises. Where their relative errors differ, other data or
    # other noise went into the distance, and it shares only that part of the parallax's error.
    with np.errstate(divide="ignore", invalid="ignore"):
        of_parallax = column(stars, "e_parallax", rows) / np.abs(column(stars, "parallax", rows))
        ratio = errors[0] / coordinates[2] / of_parallax
        correlations[:2] *= -np.nan_to_num(np.minimum(ratio, 1 / ratio), nan=1).clip(0, 1)
    return np.array([*coordinates, errors[0], *(errors[1:4] + errors[4:]), *correlations, rows])


def _intervals(inputs: Floats, model: OrbitModel, draws: int, seed: int) -> Floats:
    """(2 * quantities, stars)."""
    coordinates, errors, correlations, (rows,) = np.split(inputs, [7, 11, 14])
    noise = np.stack([_deviates(seed, int(row), draws) for row in rows], axis=1)
    steps = errors[..., None] * _correlate(noise, *correlations[..., None])
    drawn = np.repeat(coordinates[..., None], draws, axis=2)
    drawn[2] = np.minimum(drawn[2] * np.exp(steps[0] / drawn[2]), MAX_DISTANCE)
    drawn[3:6] += steps[1:]
    found = model.solve(drawn.reshape(len(drawn), -1))[:-1].reshape(len(QUANTITIES), -1, draws)
    solved = np.isfinite(found).mean(axis=2) >= _MIN_SOLVED_SHARE
    ends = np.full((2, *solved.shape), np.nan)
    ends[:, solved] = _percentiles(found[solved])
    return ends.reshape(-1, len(rows))


def _correlate(noise: Floats, r01: Floats, r02: Floats, r12: Floats) -> Floats:
    """Mix the first three of four independent deviates by their Cholesky factor.

    Correlations that contradict each other, as rounded ones can, are clipped.
    """
    own1, own2 = np.sqrt(1 - r01**2), np.sqrt(1 - r02**2)
    shared = np.clip((r12 - r01 * r02) / np.maximum(own1 * own2, 1e-12), -1, 1)
    rest = shared * noise[1] + np.sqrt(1 - shared**2) * noise[2]
    mixed = r01 * noise[0] + own1 * noise[1], r02 * noise[0] + own2 * rest
    return np.array([noise[0], *mixed, noise[3]])


def _percentiles(found: Floats) -> Floats:
    """Hazen's `np.nanpercentile` of each row, which NumPy does in a Python loop."""
    ordered = np.sort(found, axis=1)
    places = np.outer(_ONE_SIGMA, np.isfinite(found).sum(axis=1)) / 100 - 0.5
    below = np.floor(places).astype(int)
    lower, upper = (ordered[np.arange(len(found)), place] for place in (below, below + 1))
    return np.asarray(lower + (upper - lower) * (places - below))


def _deviates(seed: int, row: int, draws: int) -> Floats:
    """Evenly spaced quantiles, evenly paired, which leave less noise than independent draws."""
    starts = np.random.default_rng([seed, row]).random((len(_STRIDES), 1))
    points = (starts + np.outer(_STRIDES, np.arange(draws))) % 1
    return np.asarray(ndtri((points.argsort().argsort() + 0.5) / draws))
