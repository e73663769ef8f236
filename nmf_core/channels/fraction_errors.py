"""Errors of each star's fractions: from its abundances' errors, and from what it lacks."""

from functools import cache

import numpy as np

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.channels.coefficients import EPSILON, Basis
from nmf_core.channels.gaps import Gaps
from nmf_core.channels.least_squares import LANES, solve_block
from nmf_core.channels.measurements import Measurements, is_measured
from nmf_core.compiled import kernel
from nmf_core.parallel import ProgressReporter, chunks, thread_map

_DRAWS = LANES
_TABLES = 61
_STARS_PER_TASK = 2048


def total_errors(
    stars: Measurements,
    fractions: Floats,
    gaps: Gaps | None,
    basis: Basis,
    seeds: Integers | None = None,
    reporter: ProgressReporter | None = None,
) -> Floats:
    """Return the errors of `fractions`, (stars, M), which are NaN where the fraction is.

    The standard deviation over redrawn abundances and the error of the `gaps` add in quadrature.
    `seeds` has a number for each star that picks its draws; by default, its position.
    """
    fitted = np.flatnonzero(np.isfinite(fractions).any(axis=1))
    tables = (fitted if seeds is None else seeds[fitted]) % _TABLES
    patterns, global_offset, floor = basis
    deviates = _deviates(patterns.shape[1])
    offset = np.nan if global_offset is None else global_offset
    errors = np.full(fractions.shape, np.nan, np.float32)

    def fill(part: slice) -> None:
        rows = fitted[part]
        abundances, sigma = stars.read(rows)
        measured, sigma = is_measured(abundances, sigma), np.maximum(sigma, floor)
        spreads = _standard_deviations(
            patterns, abundances, sigma, measured, offset, deviates, tables[part]
        )
        if gaps:
            spreads = np.hypot(spreads, gaps.errors[rows])
        errors[rows] = np.where(np.isnan(fractions[rows]), np.nan, spreads)
        if reporter:
            reporter.update(len(rows))

    thread_map(fill, chunks(len(fitted), _STARS_PER_TASK))
    return errors


@cache
def _deviates(n_elements: int) -> Floats:
    """Return tables of normal deviates, (tables, elements, draws), which the stars share.

    Each has exactly zero mean and unit covariance, so a fraction that is linear in the abundances
    gets its exact error, and others have less noise than independent draws would leave.
    """
    draws = np.random.default_rng(0).normal(size=(_TABLES, n_elements, _DRAWS))
    left, _, right = np.linalg.svd(draws - draws.mean(axis=2, keepdims=True), full_matrices=False)
    return np.asarray(np.sqrt(_DRAWS) * left @ right)


@kernel
def _standard_deviations(
    patterns: Floats,
    abundances: Floats,
    sigma: Floats,
    measured: Mask,
    global_offset: float,
    deviates: Floats,
    tables: Integers,
) -> Floats:
    """Return each fraction's spread over the star's draws, which fill one block.

    `global_offset` is NaN under the per-star shift.
    """
    n_channels, n_elements = patterns.shape
    spreads = np.empty((len(abundances), n_channels))
    values, weights = np.empty((n_elements, _DRAWS)), np.empty((n_elements, _DRAWS))
    coefficients, free = np.empty((n_channels, _DRAWS)), np.empty((n_channels, _DRAWS), np.bool_)
    offsets, scales = np.empty(_DRAWS), np.empty(_DRAWS)
    for star in range(len(abundances)):
        noise = deviates[tables[star]]
        offsets[:] = np.inf
        for k in range(n_elements):
            if measured[star, k]:
                mean, error = abundances[star, k], sigma[star, k]
                for s in range(_DRAWS):
                    value = mean + error * noise[k, s]
                    values[k, s] = value
                    lowered = value - EPSILON
                    offsets[s] = lowered if lowered < offsets[s] else offsets[s]
        if not np.isnan(global_offset):
            offsets[:] = global_offset
        for k in range(n_elements):
            if measured[star, k]:
                weight = 1 / sigma[star, k] ** 2
                for s in range(_DRAWS):
                    values[k, s] -= offsets[s]
                    weights[k, s] = weight
            else:
                for s in range(_DRAWS):
                    values[k, s] = weights[k, s] = 0.0
        free[:] = True
        solve_block(patterns, values, weights, free, coefficients)
        scales[:] = 0.0
        for m in range(n_channels):
            for s in range(_DRAWS):
                scales[s] += coefficients[m, s]
        # A draw below a global shift has no fractions, and is left out.
        usable = 0
        for s in range(_DRAWS):
            usable += scales[s] > 0
            scales[s] = 1 / scales[s] if scales[s] > 0 else 0.0
        for m in range(n_channels):
            total = squares = 0.0
            for s in range(_DRAWS):
                fraction = coefficients[m, s] * scales[s]
                total += fraction
                squares += fraction**2
            spreads[star, m] = np.sqrt(abs(squares / usable - (total / usable) ** 2))
    return spreads
