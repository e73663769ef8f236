"""Samples with known answers, and the fit written the obvious way."""

from itertools import permutations

import numpy as np
from scipy.optimize import nnls

from nmf_core.columns import ELEMENTS

SYMBOLS = list(ELEMENTS[:10])


def planted_patterns(rng, n_channels, n_elements=10):
    """Element m belongs to pattern m alone, and the last element to none."""
    patterns = rng.uniform(0.1, 1, (n_channels, n_elements))
    patterns[:, :n_channels] = np.eye(n_channels)
    patterns[:, -1] = 0
    return patterns / patterns.sum(axis=1, keepdims=True)


def observe(rng, fractions, patterns, noise):
    """[X/H] and errors. The last element is exact and lowest, so the shift finds the offset."""
    shifted = rng.uniform(1.5, 3, (len(fractions), 1)) * fractions @ patterns
    sigma = rng.uniform(0.01, 0.03, shifted.shape)
    shifted[:, :-1] = np.abs(shifted + noise * sigma * rng.normal(size=sigma.shape))[:, :-1]
    return shifted + rng.uniform(-1, 0, (len(fractions), 1)), sigma


def planted(n_stars=600, n_channels=3, noise=1.0, missing=0.0, seed=0):
    """[X/H], errors, patterns and fractions. Five stars are pure in each channel."""
    rng = np.random.default_rng(seed)
    patterns = planted_patterns(rng, n_channels)
    fractions = rng.dirichlet(np.full(n_channels, 0.4), n_stars)
    pure = np.tile(np.eye(n_channels), (5, 1))[:n_stars]
    fractions[: len(pure)] = pure
    abundances, sigma = observe(rng, fractions, patterns, noise)
    abundances[:, :-1][rng.random(abundances[:, :-1].shape) < missing] = np.nan
    return abundances, sigma, patterns, fractions


def shifted(abundances, offset=None):
    if offset is None:
        offset = np.nanmin(abundances, axis=1, keepdims=True)
    return abundances - offset + 1e-6


def solve_each(values, sigma, patterns):
    """Each star's coefficients and chi^2, from SciPy."""
    coefficients, chi2 = [], []
    for star, errors in zip(values, sigma, strict=True):
        known = np.isfinite(star)
        solution, norm = nnls((patterns / errors).T[known], (star / errors)[known])
        coefficients.append(solution)
        chi2.append(norm**2)
    return np.array(coefficients), np.array(chi2)


def order_like(reference, patterns):
    orders = map(list, permutations(range(len(patterns))))
    return min(orders, key=lambda order: np.abs(patterns[order] - reference).sum())
