"""Exact weighted non-negative least squares, for a block of stars at once.

Every innermost loop runs over the stars, so it compiles to vector instructions. BLAS is slower at
these sizes, and starts threads of its own.

Shapes: patterns (M, K); values, weights (K, LANES); coefficients, free (M, LANES). The kernels work
in the precision of their arrays, so their constants are cast to it.
"""

from dataclasses import dataclass

import numpy as np

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.channels.measurements import Measurements, is_measured
from nmf_core.compiled import kernel
from nmf_core.parallel import chunks, thread_map

LANES = 128
"""Stars in a block."""
BLOCKS_PER_TASK = 32
_LEFT_OUT = -1

FULL_EXCHANGES = 6
MAX_ROUNDS = 2000
_MAX_SINGLE_ROUNDS = 40
"""In single precision, rounding can keep a star from settling."""
_FEW_LANES = 32
"""With no more stars than this left to settle, copying them out costs less than another round."""

_Problems = tuple[Floats, Floats, Mask]
"""The Gram matrices, their right-hand sides, and which channels are free."""
_Solutions = tuple[Floats, Floats]
"""The Cholesky factors and the coefficients."""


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
        shape = (-(-len(lanes) // LANES), self.values.shape[1], LANES)
        taken = Blocks(np.zeros(shape), np.zeros(shape))
        new_blocks, new_lanes = np.divmod(np.arange(len(lanes)), LANES)
        taken.values[new_blocks, :, new_lanes] = self.values[blocks, :, lanes]
        taken.weights[new_blocks, :, new_lanes] = self.weights[blocks, :, lanes]
        return taken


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
    factor = np.empty((n_channels, n_channels, LANES), values.dtype)
    problems, solutions = (gram, target, free), (factor, coefficients)
    exchanged, unsettled, count = np.empty(LANES, np.bool_), np.empty(LANES, np.intp), LANES
    for attempt in range(MAX_ROUNDS if values.itemsize == 8 else _MAX_SINGLE_ROUNDS):
        # Exchanging all violators at once can cycle; one at a time (Murty's rule) cannot.
        all_at_once = attempt < FULL_EXCHANGES
        if count > _FEW_LANES:
            _exchange(problems, solutions, all_at_once, exchanged)
        else:
            _exchange_among(problems, solutions, all_at_once, exchanged, unsettled[:count])
        count = 0
        for s in range(LANES):
            unsettled[count] = s
            count += exchanged[s]
        if count == 0:
            return factor
    # Only rounding, with nearly dependent patterns, gets here.
    for m in range(n_channels):
        for s in range(LANES):
            coefficients[m, s] = max(coefficients[m, s], 0.0)
    return factor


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
def block_matmul(mixtures: Floats, rows: Floats) -> Floats:
    """Return `mixtures @ rows`, for rows of LANES stars."""
    mixed = np.zeros((len(mixtures), LANES), rows.dtype)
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
    last_left, last_right = len(left) - 1, len(right) - 1
    # Two rows by four to a loop, as loading the rows is what takes the time.
    for i in range(0, len(left), 2):
        i1 = min(i + 1, last_left)
        for j in range(0, len(right), 4):
            j1, j2, j3 = min(j + 1, last_right), min(j + 2, last_right), min(j + 3, last_right)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = left.dtype.type(0)
            for s in range(LANES):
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
def forward_substitute(factor: Floats, vector: Floats) -> None:
    """Replace `vector`, (M, stars), by L^-1 times itself."""
    total, lanes = np.empty(LANES, vector.dtype), vector.shape[1]
    for m in range(len(factor)):
        for s in range(lanes):
            total[s] = vector[m, s]
        for n in range(m):
            for s in range(lanes):
                total[s] -= factor[m, n, s] * vector[n, s]
        for s in range(lanes):
            vector[m, s] = total[s] * factor[m, m, s]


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
def _exchange(
    problems: _Problems, solutions: _Solutions, all_at_once: bool, exchanged: Mask
) -> None:
    """Solve each star, and free or fix each channel that is on the wrong side."""
    (gram, target, free), (factor, coefficients) = problems, solutions
    _factorise(gram, free, factor)
    _substitute(factor, target, coefficients)
    slack, lanes = np.empty(LANES, gram.dtype), len(exchanged)
    rounding = gram.dtype.type(1e-11 if gram.itemsize == 8 else 2e-6)
    exchanged[:] = False
    for m in range(len(target)):
        for s in range(lanes):
            slack[s] = target[m, s]
        for n in range(len(target)):
            pair = packed_index(m, n)
            for s in range(lanes):
                slack[s] -= gram[pair, s] * coefficients[n, s]
        for s in range(lanes):
            negative = free[m, s] & (coefficients[m, s] < 0)
            wanted = ~free[m, s] & (slack[s] > rounding * abs(target[m, s]))
            exchange = (negative | wanted) & (all_at_once | ~exchanged[s])
            free[m, s] ^= exchange
            exchanged[s] |= exchange


@kernel
def _exchange_among(
    problems: _Problems, solutions: _Solutions, all_at_once: bool, exchanged: Mask, stars: Integers
) -> None:
    """Run `_exchange` on a copy of only these stars, since the others have settled."""
    (gram, target, free), (factor, coefficients) = problems, solutions
    n_channels, lanes, dtype = len(target), len(stars), gram.dtype
    own_gram, own_target = np.empty((len(gram), lanes), dtype), np.empty((n_channels, lanes), dtype)
    own_free, own_exchanged = np.empty((n_channels, lanes), np.bool_), np.empty(lanes, np.bool_)
    own_factor, solved = np.empty((n_channels, n_channels, lanes), dtype), np.empty_like(own_target)
    for place in range(lanes):
        s = np.uintp(stars[place])
        for pair in range(len(gram)):
            own_gram[pair, place] = gram[pair, s]
        for m in range(n_channels):
            own_target[m, place], own_free[m, place] = target[m, s], free[m, s]
    own = own_gram, own_target, own_free
    _exchange(own, (own_factor, solved), all_at_once, own_exchanged)
    for place in range(lanes):
        s = np.uintp(stars[place])
        exchanged[s] = own_exchanged[place]
        for m in range(n_channels):
            coefficients[m, s], free[m, s] = solved[m, place], own_free[m, place]
            for n in range(m + 1):
                factor[m, n, s] = own_factor[m, n, place]


@kernel
def _factorise(gram: Floats, free: Mask, factor: Floats) -> None:
    """Fill the Cholesky `factor`, with a zero column for each fixed or dependent channel."""
    n_channels, _, lanes = factor.shape
    total, zero, one = np.empty(LANES, gram.dtype), gram.dtype.type(0), gram.dtype.type(1)
    rounding = gram.dtype.type(1e-13 if gram.itemsize == 8 else 2e-6)
    for n in range(n_channels):
        for m in range(n, n_channels):
            pair = packed_index(m, n)
            for s in range(lanes):
                total[s] = gram[pair, s]
            for j in range(n):
                for s in range(lanes):
                    total[s] -= factor[m, j, s] * factor[n, j, s]
            if m == n:
                for s in range(lanes):
                    usable = free[n, s] & (total[s] > rounding * gram[pair, s])
                    factor[n, n, s] = one / np.sqrt(total[s]) if usable else zero
            else:
                for s in range(lanes):
                    factor[m, n, s] = total[s] * factor[n, n, s]


@kernel
def _substitute(factor: Floats, target: Floats, solution: Floats) -> None:
    n_channels, _, lanes = factor.shape
    total = np.empty(LANES, factor.dtype)
    for m in range(n_channels):
        for s in range(lanes):
            solution[m, s] = target[m, s]
    forward_substitute(factor, solution)
    for m in range(n_channels - 1, -1, -1):
        for s in range(lanes):
            total[s] = solution[m, s]
        for n in range(m + 1, n_channels):
            for s in range(lanes):
                total[s] -= factor[n, m, s] * solution[n, s]
        for s in range(lanes):
            solution[m, s] = total[s] * factor[m, m, s]
