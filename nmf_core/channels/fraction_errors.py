"""Errors of each star's fractions: from its abundances' errors, and from what it lacks."""

from functools import cache

import numpy as np

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.channels.coefficients import EPSILON, Basis
from nmf_core.channels.gaps import Gaps
from nmf_core.channels.least_squares import FULL_EXCHANGES, MAX_ROUNDS
from nmf_core.channels.measurements import Measurements, is_measured
from nmf_core.compiled import kernel
from nmf_core.errors import InputError
from nmf_core.parallel import ProgressReporter, chunks, thread_map

_DRAWS = 128
_TABLES = 61
_STARS_PER_TASK = 2048
_CACHED_SETS = 127
_MAX_CHANNELS = 63
"""A set of channels must fit the bits of one integer."""
_ABSENT = 1e30
"""Stands for a missing value. It is never the lowest, and a weight of 0 removes it."""
_RIDGE = 1e-12
"""Keeps the Gram matrix invertible where a star's elements cannot tell two patterns apart."""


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
    if len(patterns) > _MAX_CHANNELS:
        raise InputError(f"the fractions' errors need a model of at most {_MAX_CHANNELS} channels")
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
    return np.asarray(np.sqrt(_DRAWS) * left @ right, np.float32)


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
    """Return each fraction's spread over the star's draws.

    The draws share their weights, so one matrix gives all their unconstrained fits, and only those
    with a negative coefficient need more. `global_offset` is NaN under the per-star shift.
    """
    n_channels, n_elements = patterns.shape
    spreads = np.empty((len(abundances), n_channels))
    weights, weighted = np.empty(n_elements), np.empty_like(patterns)
    covariance, gains = np.empty((n_channels, n_channels)), np.zeros((n_channels, n_elements + 3))
    values = np.full((n_elements + 3, _DRAWS), _ABSENT, np.float32)
    offsets = np.full(_DRAWS, global_offset, np.float32)
    coefficients = np.empty((n_channels, _DRAWS), np.float32)
    scratch = np.empty(_DRAWS, np.float32)
    tableaus = np.empty((_CACHED_SETS, n_channels, n_channels))
    for star in range(len(abundances)):
        table = tables[star]
        for k in range(n_elements):
            weights[k] = 1 / sigma[star, k] ** 2 if measured[star, k] else 0.0
            mean = np.float32(abundances[star, k] if measured[star, k] else _ABSENT)
            error = np.float32(sigma[star, k] if measured[star, k] else 0)
            for s in range(_DRAWS):
                values[k, s] = mean + error * deviates[table, k, s]
        if np.isnan(global_offset):
            _shift_by_lowest(values, offsets)
        for m in range(n_channels):
            for k in range(n_elements):
                weighted[m, k], gains[m, k] = weights[k] * patterns[m, k], 0.0
        _invert_gram(weighted, patterns, covariance)
        for m in range(n_channels):
            for n in range(n_channels):
                entry = covariance[m, n]
                for k in range(n_elements):
                    gains[m, k] += entry * weighted[n, k]
        _fit_unconstrained(gains, values, offsets, coefficients)
        _hold_one_channel(coefficients, covariance, scratch)
        if _count_negative(coefficients):
            _make_non_negative(coefficients, covariance, tableaus)
        _spread_of_fractions(coefficients, spreads[star], scratch)
    return spreads


@kernel
def _shift_by_lowest(values: Floats, offsets: Floats) -> None:
    """Fill `offsets` with each draw's shift, which is just below its lowest value."""
    for s in range(_DRAWS):
        offsets[s] = _ABSENT
    # One element to a loop would compile to masked stores, which are slow on AMD processors.
    for block in range(len(values) // 4):
        k = 4 * block
        for s in range(_DRAWS):
            first, second = min(offsets[s], values[k, s]), min(values[k + 1, s], values[k + 2, s])
            offsets[s] = min(first, min(second, values[k + 3, s]))
    for s in range(_DRAWS):
        offsets[s] -= np.float32(EPSILON)


@kernel
def _fit_unconstrained(
    gains: Floats, values: Floats, offsets: Floats, coefficients: Floats
) -> None:
    """Fill `coefficients` with `gains @ (values - offsets)`.

    Four elements go to a loop, for which `gains` ends in three columns of zeros.
    """
    for m in range(len(gains)):
        for s in range(_DRAWS):
            coefficients[m, s] = 0
        for block in range(len(values) // 4):
            k = 4 * block
            a, b = np.float32(gains[m, k]), np.float32(gains[m, k + 1])
            c, d = np.float32(gains[m, k + 2]), np.float32(gains[m, k + 3])
            total = a + b + c + d
            for s in range(_DRAWS):
                first = a * values[k, s] + b * values[k + 1, s] - total * offsets[s]
                coefficients[m, s] += first + c * values[k + 2, s] + d * values[k + 3, s]


@kernel
def _invert_gram(weighted: Floats, patterns: Floats, covariance: Floats) -> None:
    """Fill `covariance` with the inverse of `weighted @ patterns.T`."""
    trace = 0.0
    for m in range(len(patterns)):
        for n in range(m + 1):
            total = 0.0
            for k in range(patterns.shape[1]):
                total += weighted[m, k] * patterns[n, k]
            covariance[m, n] = covariance[n, m] = total
        trace += covariance[m, m]
    for m in range(len(patterns)):
        covariance[m, m] += _RIDGE * trace
    for m in range(len(patterns)):
        _pivot(covariance, m)


@kernel
def _pivot(matrix: Floats, m: int) -> None:
    """Exchange the roles of x[m] and y[m] in y = `matrix` x. Doing so for every m inverts it."""
    scale = 1 / matrix[m, m]
    for i in range(len(matrix)):
        if i != m:
            ratio = matrix[i, m] * scale
            for j in range(len(matrix)):
                matrix[i, j] -= ratio * matrix[m, j]
            matrix[i, m] = ratio
    for j in range(len(matrix)):
        matrix[m, j] *= -scale
    matrix[m, m] = scale


@kernel
def _hold_one_channel(coefficients: Floats, covariance: Floats, moves: Floats) -> None:
    """Finish the draws that need only one channel held at 0, which are most of those in need.

    Unlike the general case, this runs on vector instructions. `moves` is room to work in.
    """
    zero = np.float32(0)
    for m in range(len(covariance)):
        lowest = zero
        for s in range(_DRAWS):
            moves[s] = min(coefficients[m, s], zero)
            lowest += moves[s]
        if lowest == 0:
            continue
        for n in range(len(covariance)):
            ratio = np.float32(covariance[n, m] / covariance[m, m])
            for s in range(_DRAWS):
                moves[s] *= np.float32(coefficients[n, s] - ratio * moves[s] >= zero)
        for n in range(len(covariance)):
            ratio = np.float32(covariance[n, m] / covariance[m, m])
            for s in range(_DRAWS):
                coefficients[n, s] -= ratio * moves[s]


@kernel
def _count_negative(coefficients: Floats) -> float:
    count = np.float32(0)
    for m in range(len(coefficients)):
        for s in range(_DRAWS):
            count += np.float32(coefficients[m, s] < 0)
    return float(count)


@kernel
def _make_non_negative(coefficients: Floats, covariance: Floats, tableaus: Floats) -> None:
    """Turn unconstrained fits, (M, draws), into non-negative ones by principal pivoting.

    A set of channels that are held at 0 is the bits of an integer. Few sets occur among one star's
    draws, so `tableaus` keeps `covariance` pivoted on each.
    """
    n_channels = len(covariance)
    negative = np.zeros(_DRAWS, np.int64)
    for m in range(n_channels):
        for s in range(_DRAWS):
            negative[s] |= np.int64(coefficients[m, s] < 0) << m
    cached, solution = np.zeros(_CACHED_SETS, np.int64), np.empty(n_channels)
    for s in range(_DRAWS):
        held = negative[s]
        if held == 0:
            continue
        for attempt in range(MAX_ROUNDS):
            slot = held % _CACHED_SETS
            if cached[slot] != held:
                cached[slot] = held
                _pivot_on(covariance, held, tableaus[slot])
            # A free channel gets its coefficient, and a held one its Lagrange multiplier.
            wrong = np.int64(0)
            for m in range(n_channels):
                value = 0.0 if held >> m & 1 else np.float64(coefficients[m, s])
                for n in range(n_channels):
                    if held >> n & 1:
                        value -= tableaus[slot, m, n] * coefficients[n, s]
                solution[m] = value
                wrong |= np.int64(value < 0) << m
            if not wrong:
                break
            held ^= wrong if attempt < FULL_EXCHANGES else wrong & -wrong
        for m in range(n_channels):
            coefficients[m, s] = 0.0 if held >> m & 1 else max(solution[m], 0.0)


@kernel
def _pivot_on(covariance: Floats, held: int, tableau: Floats) -> None:
    for m in range(len(covariance)):
        for n in range(len(covariance)):
            tableau[m, n] = covariance[m, n]
    for m in range(len(covariance)):
        if held >> m & 1:
            _pivot(tableau, m)


@kernel
def _spread_of_fractions(coefficients: Floats, spreads: Floats, scales: Floats) -> None:
    """Fill `spreads` with the standard deviation of each channel's share of the coefficients.

    `scales` is room to work in.
    """
    zero = np.float32(0)
    for s in range(_DRAWS):
        scales[s] = zero
    for m in range(len(coefficients)):
        for s in range(_DRAWS):
            scales[s] += coefficients[m, s]
    # A draw below a global shift has no fractions, and is left out.
    usable = zero
    for s in range(_DRAWS):
        usable += np.float32(scales[s] > 0)
        scales[s] = np.float32(scales[s] > 0) / max(scales[s], np.float32(1e-30))
    for m in range(len(coefficients)):
        total = squares = zero
        for s in range(_DRAWS):
            total += coefficients[m, s] * scales[s]
        mean = total / usable
        for s in range(_DRAWS):
            deviation = (coefficients[m, s] * scales[s] - mean) * np.float32(scales[s] > 0)
            squares += deviation * deviation
        spreads[m] = np.sqrt(squares / usable)
