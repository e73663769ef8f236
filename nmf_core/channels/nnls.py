"""Exact weighted non-negative least squares for a block of stars at once.

Every innermost loop runs over the stars, so it compiles to vector instructions.
Shapes: patterns (M, K); values, weights (K, LANES); coefficients, free (M, LANES).
"""

import numpy as np

from nmf_core.arrays import Floats, Mask
from nmf_core.channels.blocks import LANES
from nmf_core.channels.products import block_matmul, packed_index, pair_products
from nmf_core.compiled import kernel

_FULL_EXCHANGES = 6
_MAX_ROUNDS = 2000


@kernel
def solve_block(
    patterns: Floats, values: Floats, weights: Floats, free: Mask, coefficients: Floats
) -> Floats:
    """Fill `coefficients` by block principal pivoting, starting from and updating `free`.

    Returns the Cholesky factors of the free channels, (M, M, LANES), with inverted diagonals.
    """
    n_channels = len(patterns)
    weighted = np.empty_like(values)
    for k in range(len(values)):
        for s in range(LANES):
            weighted[k, s] = weights[k, s] * values[k, s]
    gram = block_matmul(pair_products(patterns), weights)
    target = block_matmul(patterns, weighted)
    factor = np.empty((n_channels, n_channels, LANES))
    slack = np.empty(LANES)
    for attempt in range(_MAX_ROUNDS):
        _factorise(gram, free, factor)
        _substitute(factor, target, coefficients)
        # Exchanging all violators at once can cycle; one at a time (Murty's rule) cannot.
        all_at_once = attempt < _FULL_EXCHANGES
        exchanged = np.zeros(LANES, np.bool_)
        for m in range(n_channels):
            for s in range(LANES):
                slack[s] = target[m, s]
            for n in range(n_channels):
                pair = packed_index(m, n)
                for s in range(LANES):
                    slack[s] -= gram[pair, s] * coefficients[n, s]
            for s in range(LANES):
                negative = free[m, s] & (coefficients[m, s] < 0)
                wanted = ~free[m, s] & (slack[s] > 1e-11 * abs(target[m, s]))
                exchange = (negative | wanted) & (all_at_once | ~exchanged[s])
                free[m, s] ^= exchange
                exchanged[s] |= exchange
        exchanges = 0
        for s in range(LANES):
            exchanges += exchanged[s]
        if exchanges == 0:
            return factor
    # Only rounding, with nearly dependent patterns, gets here.
    for m in range(n_channels):
        for s in range(LANES):
            coefficients[m, s] = max(coefficients[m, s], 0.0)
    return factor


@kernel
def _factorise(gram: Floats, free: Mask, factor: Floats) -> None:
    """A channel that is held at zero, or depends on earlier ones, gets a column of zeros."""
    n_channels = len(factor)
    total = np.empty(LANES)
    for n in range(n_channels):
        for m in range(n, n_channels):
            pair = packed_index(m, n)
            for s in range(LANES):
                total[s] = gram[pair, s]
            for j in range(n):
                for s in range(LANES):
                    total[s] -= factor[m, j, s] * factor[n, j, s]
            if m == n:
                for s in range(LANES):
                    usable = free[n, s] & (total[s] > 1e-13 * gram[pair, s])
                    factor[n, n, s] = 1 / np.sqrt(total[s]) if usable else 0.0
            else:
                for s in range(LANES):
                    factor[m, n, s] = total[s] * factor[n, n, s]


@kernel
def forward_substitute(factor: Floats, vector: Floats) -> None:
    """Replace `vector`, (M, LANES), by L^-1 times itself."""
    total = np.empty(LANES)
    for m in range(len(factor)):
        for s in range(LANES):
            total[s] = vector[m, s]
        for n in range(m):
            for s in range(LANES):
                total[s] -= factor[m, n, s] * vector[n, s]
        for s in range(LANES):
            vector[m, s] = total[s] * factor[m, m, s]


@kernel
def _substitute(factor: Floats, target: Floats, solution: Floats) -> None:
    n_channels = len(factor)
    total = np.empty(LANES)
    for m in range(n_channels):
        for s in range(LANES):
            solution[m, s] = target[m, s]
    forward_substitute(factor, solution)
    for m in range(n_channels - 1, -1, -1):
        for s in range(LANES):
            total[s] = solution[m, s]
        for n in range(m + 1, n_channels):
            for s in range(LANES):
                total[s] -= factor[n, m, s] * solution[n, s]
        for s in range(LANES):
            solution[m, s] = total[s] * factor[m, m, s]
