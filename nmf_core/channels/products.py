"""Small matrix products whose long side is a block of stars.

At these sizes BLAS is slower, and starts threads of its own.
"""

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.channels.blocks import LANES
from nmf_core.compiled import kernel


@kernel
def block_matmul(mixtures: Floats, rows: Floats) -> Floats:
    """Return `mixtures @ rows`, for rows of LANES stars."""
    mixed = np.zeros((len(mixtures), LANES))
    last = len(rows) - 1
    for i in range(len(mixtures)):
        # Four rows to a loop, as storing the sums is what takes the time.
        for k in range(0, len(rows), 4):
            k1, k2, k3 = min(k + 1, last), min(k + 2, last), min(k + 3, last)
            a = mixtures[i, k]
            b = mixtures[i, k1] * (k1 > k)
            c = mixtures[i, k2] * (k2 > k1)
            d = mixtures[i, k3] * (k3 > k2)
            for s in range(LANES):
                mixed[i, s] += a * rows[k, s] + b * rows[k1, s] + c * rows[k2, s] + d * rows[k3, s]
    return mixed


@kernel
def add_inner_products(left: Floats, right: Floats, sums: Floats) -> None:
    """Add `left @ right.T` to `sums`, for rows of LANES stars."""
    for i in range(len(left)):
        for j in range(len(right)):
            total = 0.0
            for s in range(LANES):
                total += left[i, s] * right[j, s]
            sums[i, j] += total


@kernel
def packed_index(first: int, second: int) -> int:
    """Return the index of an entry of a symmetric matrix stored as its lower triangle."""
    row, column = max(first, second), min(first, second)
    return row * (row + 1) // 2 + column


@kernel
def pair_products(rows: Floats) -> Floats:
    """Return the product of each pair of rows, in `packed_index` order."""
    products = np.empty((packed_index(len(rows), 0), rows.shape[1]))
    for m in range(len(rows)):
        for n in range(m + 1):
            pair = packed_index(m, n)
            for s in range(rows.shape[1]):
                products[pair, s] = rows[m, s] * rows[n, s]
    return products
