"""Exact weighted non-negative least squares, for a block of stars at once.

The kernels solve one `simd` vector of stars at a time, in the precision of the patterns. BLAS is
slower at these sizes, and starts threads of its own.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nmf_core import simd
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.channels.measurements import Measurements, is_measured
from nmf_core.compiled import kernel
from nmf_core.parallel import chunks, thread_map
from nmf_core.simd import Vectors

LANES = 128
"""Stars in a block."""
BLOCKS_PER_TASK = 32
_LEFT_OUT = -1

FULL_EXCHANGES = 6
MAX_ROUNDS = 2000
_MAX_SINGLE_ROUNDS = 40
"""In single precision, rounding can keep a star from settling."""


class Workspace(NamedTuple):
    """One vector of stars and their solution, for K elements and M channels."""

    values: Vectors
    """(K,)"""
    weights: Vectors
    """(K,)"""
    free: Vectors
    """(M,): the channels whose coefficients may be above 0."""
    coefficients: Vectors
    """(M,)"""
    factor: Vectors
    """(M, M): the Cholesky factor of the free channels, with its diagonal inverted."""
    gram: Vectors
    """(M, M): the lower triangle of the normal equations."""
    target: Vectors
    """(M,): their right-hand side."""


@dataclass(frozen=True)
class Blocks:
    """Shifted abundances and their weights, each (blocks, elements, LANES).

    Missing values and the padding of the last block have value and weight 0.
    """

    values: Floats
    weights: Floats

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, part: slice) -> "Blocks":
        return Blocks(self.values[part], self.weights[part])

    def take(self, blocks: Integers, lanes: Integers) -> "Blocks":
        """Return the stars at these block and lane indices, packed into new blocks."""
        return Blocks(_take(self.values, blocks, lanes), _take(self.weights, blocks, lanes))


def pack(stars: Measurements, offsets: Floats, floor: float, rows: Integers) -> Blocks:
    """Shift and weight the stars in `rows`, and pack them into blocks in that order."""
    shape = (-(-len(rows) // LANES), stars.shape[1], LANES)
    blocks = Blocks(np.zeros(shape), np.zeros(shape))
    places = np.full(len(stars), _LEFT_OUT)
    places[rows] = np.arange(len(rows))
    # Each star first goes to its block as one row, which avoids a cache miss for each element.
    values, weights = (each.reshape(-1, shape[1]) for each in (blocks.values, blocks.weights))

    def fill(part: slice, abundances: Floats, sigma: Floats) -> None:
        measured = is_measured(abundances, sigma)
        _fill(abundances, sigma, measured, offsets[part], floor, places[part], values, weights)

    def transpose(part: slice) -> None:
        for array in (blocks.values[part], blocks.weights[part]):
            array[...] = array.reshape(len(array), LANES, -1).transpose(0, 2, 1).copy()

    stars.map(fill)
    thread_map(transpose, chunks(len(blocks), BLOCKS_PER_TASK))
    return blocks


def unpack(blocked: Floats) -> Floats:
    """Turn (blocks, columns, LANES) back into (stars, columns), padding included."""
    return blocked.transpose(0, 2, 1).reshape(-1, blocked.shape[1])


@kernel
def new_workspace(patterns: Floats) -> Workspace:
    """Return a workspace of the size and precision of the patterns, (M, K)."""
    (m, k), dtype = patterns.shape, patterns.dtype
    return Workspace(
        values=simd.zeros((k,), dtype),
        weights=simd.zeros((k,), dtype),
        free=simd.zeros((m,), np.bool_),
        coefficients=simd.zeros((m,), dtype),
        factor=simd.zeros((m, m), dtype),
        gram=simd.zeros((m, m), dtype),
        target=simd.zeros((m,), dtype),
    )


@kernel
def solve_stars(patterns: Floats, products: Floats, stars: Workspace) -> None:
    """Fill in the coefficients by block principal pivoting, starting from and updating `free`.

    `products` is `pair_products(patterns)`.
    """
    _normal_equations(patterns, products, stars)
    n_channels, is_double = len(patterns), patterns.itemsize == 8
    for attempt in range(MAX_ROUNDS if is_double else _MAX_SINGLE_ROUNDS):
        _factorise(stars, n_channels, 1e-13 if is_double else 2e-6)
        _substitute(stars, n_channels)
        # Exchanging all violators at once can cycle; one at a time (Murty's rule) cannot.
        if not _exchange(stars, n_channels, attempt < FULL_EXCHANGES, 1e-11 if is_double else 2e-6):
            return
    # Only rounding, with nearly dependent patterns, gets here.
    for m in range(n_channels):
        stars.coefficients[m] = simd.where(stars.coefficients[m] > 0, stars.coefficients[m], 0)


@kernel
def extremes(abundances: Floats, measured: Mask) -> tuple[Floats, Floats, Integers]:
    """Return each star's lowest and highest measured value, and its number of measurements."""
    n_stars = len(abundances)
    lowest, highest = np.empty(n_stars), np.empty(n_stars)
    counts = np.empty(n_stars, np.int64)
    for row in range(n_stars):
        low, high, count = np.inf, -np.inf, 0
        for k in range(abundances.shape[1]):
            if measured[row, k]:
                value = abundances[row, k]
                low = value if value < low else low
                high = value if value > high else high
                count += 1
        lowest[row], highest[row], counts[row] = low, high, count
    return lowest, highest, counts


@kernel
def shuffle_keys(abundances: Floats, measured: Mask, salt: int) -> Integers:
    """Hash each star's values. Sorting by the hash gives one shuffle whatever the input order."""
    keys = np.empty(len(abundances), np.uint64)
    bits = abundances.view(np.uint64)
    for row in range(len(abundances)):
        key = np.uint64(salt)
        for k in range(abundances.shape[1]):
            if measured[row, k]:
                key ^= bits[row, k]
            key = (key ^ (key >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        keys[row] = key
    return keys


@kernel
def add_inner_products(left: Floats, right: Floats, length: int, sums: Floats) -> None:
    """Add `left @ right.T`, over the first `length` columns, to `sums`."""
    last_left, last_right = len(left) - 1, len(right) - 1
    # Two rows by four to a loop, as loading the rows is what takes the time.
    for i in range(0, len(left), 2):
        i1 = min(i + 1, last_left)
        for j in range(0, len(right), 4):
            j1, j2, j3 = min(j + 1, last_right), min(j + 2, last_right), min(j + 3, last_right)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = left.dtype.type(0)
            for s in range(length):
                a, b = left[i, s], left[i1, s]
                r0, r1, r2, r3 = right[j, s], right[j1, s], right[j2, s], right[j3, s]
                a0, a1, a2, a3 = a0 + a * r0, a1 + a * r1, a2 + a * r2, a3 + a * r3
                b0, b1, b2, b3 = b0 + b * r0, b1 + b * r1, b2 + b * r2, b3 + b * r3
            totals = (a0, a1, a2, a3), (b0, b1, b2, b3)
            for p in range(i1 - i + 1):
                for q in range(j3 - j + 1):
                    sums[i + p, j + q] += totals[p][q]


@kernel
def packed_index(first: int, second: int) -> int:
    """Return the index of an entry of a symmetric matrix stored as its lower triangle."""
    row, column = max(first, second), min(first, second)
    return row * (row + 1) // 2 + column


@kernel
def pair_products(rows: Floats) -> Floats:
    """Return the product of each pair of rows, in `packed_index` order."""
    products = np.empty((packed_index(len(rows), 0), rows.shape[1]), rows.dtype)
    for m in range(len(rows)):
        for n in range(m + 1):
            pair = packed_index(m, n)
            for s in range(rows.shape[1]):
                products[pair, s] = rows[m, s] * rows[n, s]
    return products


@kernel
def _take(blocked: Floats, blocks: Integers, lanes: Integers) -> Floats:
    taken = np.zeros((-(-len(lanes) // LANES), blocked.shape[1], LANES))
    for star in range(len(lanes)):
        for k in range(blocked.shape[1]):
            taken[star // LANES, k, star % LANES] = blocked[blocks[star], k, lanes[star]]
    return taken


@kernel
def _fill(
    abundances: Floats,
    sigma: Floats,
    measured: Mask,
    offsets: Floats,
    floor: float,
    places: Integers,
    values: Floats,
    weights: Floats,
) -> None:
    for row, place in enumerate(places):
        for k in range(abundances.shape[1]):
            if place != _LEFT_OUT and measured[row, k]:
                values[place, k] = abundances[row, k] - offsets[row]
                weights[place, k] = 1 / max(sigma[row, k], floor) ** 2


@kernel
def _normal_equations(patterns: Floats, products: Floats, stars: Workspace) -> None:
    n_channels, n_elements = patterns.shape
    for m in range(n_channels):
        target = diagonal = simd.zero(stars.weights)
        for k in range(n_elements):
            weighted = patterns[m, k] * stars.weights[k]
            target += weighted * stars.values[k]
            diagonal += weighted * patterns[m, k]
        stars.target[m], stars.gram[m, m] = target, diagonal
        # Two sums to a loop share each load of the weights.
        for n in range(0, m, 2):
            other = min(n + 1, m - 1)
            first = second = simd.zero(stars.weights)
            for k in range(n_elements):
                first += products[packed_index(m, n), k] * stars.weights[k]
                second += products[packed_index(m, other), k] * stars.weights[k]
            stars.gram[m, n], stars.gram[m, other] = first, second


@kernel
def _factorise(stars: Workspace, n_channels: int, rounding: float) -> None:
    """Fill the Cholesky factor, with a zero column for each fixed or dependent channel."""
    gram, factor = stars.gram, stars.factor
    for n in range(n_channels):
        total = gram[n, n]
        for j in range(n):
            total -= factor[n, j] * factor[n, j]
        is_usable = stars.free[n] & (total > rounding * gram[n, n])
        factor[n, n] = inverse = simd.where(is_usable, 1 / simd.sqrt(total), 0)
        for m in range(n + 1, n_channels):
            total = gram[m, n]
            for j in range(n):
                total -= factor[m, j] * factor[n, j]
            factor[m, n] = total * inverse


@kernel
def _substitute(stars: Workspace, n_channels: int) -> None:
    factor, solution = stars.factor, stars.coefficients
    for m in range(n_channels):
        total = stars.target[m]
        for n in range(m):
            total -= factor[m, n] * solution[n]
        solution[m] = total * factor[m, m]
    for m in range(n_channels - 1, -1, -1):
        total = solution[m]
        for n in range(n_channels - 1, m, -1):
            total -= factor[n, m] * solution[n]
        solution[m] = total * factor[m, m]


@kernel
def _exchange(stars: Workspace, n_channels: int, all_at_once: bool, rounding: float) -> bool:
    """Free or fix each channel that is on the wrong side, and return whether there was any."""
    free, coefficients, exchanged = stars.free, stars.coefficients, simd.zero(stars.free)
    for m in range(n_channels):
        slack = stars.target[m]
        for n in range(n_channels):
            slack -= stars.gram[max(m, n), min(m, n)] * coefficients[n]
        is_wanted = slack > rounding * abs(stars.target[m])
        exchange = simd.where(free[m], coefficients[m] < 0, is_wanted) & (~exchanged | all_at_once)
        free[m] ^= exchange
        exchanged |= exchange
    return bool(simd.any_lane(exchanged))
