"""Kernels that condition a Gaussian on each star's own elements and errors.

A star's covariance is the intrinsic one plus its own noise, so each star needs its own inverse.
A gap is a deviation of 0 with the noise `HIDDEN`. Stars lie along the last axis, and every
innermost loop runs over them, so that it compiles to vector instructions.
"""

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.compiled import kernel

HIDDEN = 1e3
"""A variance, in dex^2, so large that the value tells nothing."""
_LANES = 64


@kernel
def _invert(covariance: Floats, noise: Floats, inverse: Floats) -> None:
    """Fill `inverse`, (K, K, lanes), by sweeping the lower triangle of each star's covariance."""
    size, lanes = noise.shape
    column, scaled = np.empty((size, lanes)), np.empty((size, lanes))
    for i in range(size):
        for j in range(i):
            inverse[i, j] = covariance[i, j]
        for s in range(lanes):
            inverse[i, i, s] = covariance[i, i] + noise[i, s]
    pivot = np.empty(lanes)
    for k in range(size):
        for s in range(lanes):
            pivot[s] = 1 / inverse[k, k, s]
        for i in range(size):
            entries = inverse[max(i, k), min(i, k)]
            for s in range(lanes):
                column[i, s] = entries[s]
                scaled[i, s] = entries[s] * pivot[s]
        for i in range(size):
            for j in range(i + 1):
                entries = inverse[i, j]
                if i == k and j == k:
                    for s in range(lanes):
                        entries[s] = -pivot[s]
                elif i == k or j == k:
                    for s in range(lanes):
                        entries[s] = scaled[i + j - k, s]
                else:
                    for s in range(lanes):
                        entries[s] -= column[i, s] * scaled[j, s]
    for i in range(size):
        for j in range(i + 1):
            for s in range(lanes):
                inverse[i, j, s] = -inverse[i, j, s]
        for j in range(i):
            for s in range(lanes):
                inverse[j, i, s] = inverse[i, j, s]


@kernel
def _solve_block(
    covariance: Floats, deviations: Floats, noise: Floats, inverse: Floats
) -> tuple[Floats, Floats]:
    """Fill `inverse`. Return its product with the deviations, and their Mahalanobis distance^2."""
    _invert(covariance, noise, inverse)
    size, lanes = noise.shape
    pulls, distance = np.zeros((size, lanes)), np.zeros(lanes)
    for i in range(size):
        for j in range(size):
            for s in range(lanes):
                pulls[i, s] += inverse[i, j, s] * deviations[j, s]
        for s in range(lanes):
            distance[s] += pulls[i, s] * deviations[i, s]
    return pulls, distance


@kernel
def _block(array: Floats, first: int, padding: float) -> Floats:
    block = np.full((len(array), _LANES), padding)
    for i in range(len(array)):
        part = array[i, first : first + _LANES]
        for s in range(len(part)):
            block[i, s] = part[s]
    return block


@kernel
def likelihood_terms(
    covariance: Floats, deviations: Floats, noise: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return what a step toward the most likely mean and covariance needs.

    With C a star's covariance and d its deviations: C^-1 d and the diagonal of C^-1, both
    (K, stars); d C^-1 d, (stars,); and the sum of C^-1 over the stars.
    """
    size, count = noise.shape
    pulls, diagonal = np.empty((size, count)), np.empty((size, count))
    distances, total = np.empty(count), np.zeros((size, size))
    inverse = np.empty((size, size, _LANES))
    for first in range(0, count, _LANES):
        own, distance = _solve_block(
            covariance, _block(deviations, first, 0.0), _block(noise, first, HIDDEN), inverse
        )
        used = min(_LANES, count - first)
        for i in range(size):
            for s in range(used):
                pulls[i, first + s], diagonal[i, first + s] = own[i, s], inverse[i, i, s]
                distances[first + s] = distance[s]
            for j in range(size):
                total[i, j] += inverse[i, j, :used].sum()
    return pulls, diagonal, distances, total


@kernel
def leave_each_out(
    covariance: Floats,
    coefficients: Floats,
    limits: Floats,
    deviations: Floats,
    noise: Floats,
    ratios: Floats,
) -> Floats:
    """Predict each element from the star's others.

    The others give the Gaussian's best guess of all the star's true abundances. Their mean is the
    star's level, and their offsets from it are its ratios. The prediction is the guess, plus a
    polynomial in the level and the ratios, each held within its `limits`.

    Parameters
    ----------
    covariance : array, (K, K)
    coefficients : array, (K, K + 1, 3)
        For each predicted element: of each ratio r, times (1, level, r); then of 1, level, level^2.
    limits : array, (K + 1, 2)
        Of each ratio, then of the level.
    deviations, noise : array, (K, stars)
    ratios : array, (K, K, stars) or empty
        Is filled with the ratios that each element is predicted from.

    Returns
    -------
    array, (4, K, stars)
        The predicted deviation, its variance, the level, and the others' Mahalanobis distance^2.
    """
    size, count = noise.shape
    results = np.empty((4, size, count))
    inverse, guess = np.empty((size, size, _LANES)), np.empty((size, _LANES))
    miss, level, held, value = np.empty((4, _LANES))
    for first in range(0, count, _LANES):
        own, own_noise = _block(deviations, first, 0.0), _block(noise, first, HIDDEN)
        pulls, distance = _solve_block(covariance, own, own_noise, inverse)
        used = min(_LANES, count - first)
        for j in range(size):
            for s in range(_LANES):
                miss[s], level[s] = pulls[j, s] / inverse[j, j, s], 0.0
            for k in range(size):
                for s in range(_LANES):
                    pull = pulls[k, s] - inverse[j, k, s] * miss[s]
                    guess[k, s] = own[k, s] - (miss[s] if k == j else own_noise[k, s] * pull)
                    level[s] += guess[k, s] * (1 / size)
            low, high = limits[size]
            a, b, c = coefficients[j, size]
            for s in range(_LANES):
                held[s] = min(max(level[s], low), high)
                value[s] = guess[j, s] + a + held[s] * (b + c * held[s])
            for k in range(size):
                low, high = limits[k]
                a, b, c = coefficients[j, k]
                for s in range(_LANES):
                    ratio = min(max(guess[k, s] - level[s], low), high)
                    value[s] += ratio * (a + b * held[s] + c * ratio)
                    guess[k, s] = ratio
                if ratios.size:
                    for s in range(used):
                        ratios[j, k, first + s] = guess[k, s]
            for s in range(used):
                results[0, j, first + s] = value[s]
                results[1, j, first + s] = 1 / inverse[j, j, s] - own_noise[j, s]
                results[2, j, first + s] = level[s]
                results[3, j, first + s] = distance[s] - pulls[j, s] * miss[s]
    return results
