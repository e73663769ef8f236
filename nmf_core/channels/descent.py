"""Variable projection: damped Gauss-Newton steps in the patterns, down to a local minimum."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nmf_core import simd
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.channels.least_squares import (
    BLOCKS_PER_TASK,
    LANES,
    Blocks,
    Workspace,
    add_inner_products,
    new_workspace,
    packed_index,
    pair_products,
    solve_stars,
)
from nmf_core.compiled import kernel
from nmf_core.parallel import ProgressReporter, chunks, thread_map
from nmf_core.simd import WIDTH, Vector, Vectors

_SAMPLE_BLOCKS = 32
"""The stars are shuffled, so this many leading blocks give a fair Gauss-Newton matrix."""
_CURVATURE_BATCH = 2 * LANES
_MIN_STARS_PER_FACE = 50
_MAX_REUSES = 6
_REUSE_DISTANCE = 0.02
_MIN_SINGLE_LOSS = 5e-4
"""A loss below this share of the signal, as under the global shift, needs double precision."""

_MAX_ACTIVE_SET_ROUNDS = 8

_MAX_STEPS = 600
_MIN_DAMPING = 1e-11
_BFGS_MEMORY = 6
_BFGS_THRESHOLD = 3e-4


class LossDerivatives(NamedTuple):
    """The loss, half its gradient (M K,), and its Gauss-Newton matrix (M K, M K)."""

    loss: float
    gradient: Floats
    curvature: Floats


class Minimum(NamedTuple):
    """The patterns at which a descent ended, their loss, and whether it converged."""

    patterns: Floats
    loss: float
    converged: bool


def descend(
    evaluate: Callable[[Floats], LossDerivatives],
    patterns: Floats,
    *,
    tolerance: float,
    damping: float,
) -> Minimum:
    """Minimise the loss from the starting `patterns` by Levenberg-Marquardt steps.

    `evaluate` gives the loss and its derivatives, and `damping` is that of the first step. The
    descent stops when a step is predicted to lower the loss by under `tolerance` times the loss.
    """
    current = evaluate(patterns)
    _penalise_rescaling(current.curvature, len(patterns))
    # Gauss-Newton alone converges slowly where the residuals are as large as a weak channel.
    moves: deque[Floats] = deque(maxlen=_BFGS_MEMORY)
    changes: deque[Floats] = deque(maxlen=_BFGS_MEMORY)
    tried_undamped = False
    for _ in range(_MAX_STEPS):
        step, predicted = bounded_step(
            patterns.ravel(), current.gradient, current.curvature, damping
        )
        if abs(predicted) <= tolerance * current.loss:
            if tried_undamped:
                return Minimum(patterns, current.loss, converged=True)
            # Damping can hide a long, shallow slope.
            damping, tried_undamped = _MIN_DAMPING, True
            continue
        trial: Floats = patterns + step.reshape(patterns.shape)
        if not (predicted > 0 and trial.any(axis=1).all()):
            damping *= 10
            continue
        trial = unit_sum(trial)
        proposed = evaluate(trial)
        decrease = current.loss - proposed.loss
        if not decrease > 0:
            damping = max(damping * 8, np.sqrt(damping * 1e-3))
            continue
        _penalise_rescaling(proposed.curvature, len(patterns))
        if decrease < _BFGS_THRESHOLD * current.loss:
            moves.append((trial - patterns).ravel())
            changes.append(proposed.gradient - current.gradient)
            _bfgs_update(proposed.curvature, np.array(moves), np.array(changes))
        tried_undamped &= decrease < 30 * tolerance * current.loss
        damping = max(damping * max(0.1, 1 - (2 * decrease / predicted - 1) ** 3), _MIN_DAMPING)
        patterns, current = trial, proposed
    return Minimum(patterns, current.loss, converged=False)


class Objective:
    """The loss as a function of the patterns. Each star's solution warm-starts its next one.

    A `rough` objective works in single precision, which is quicker, and its loss is good to about
    1e-7. A Gauss-Newton matrix that is rough, or from a sample, serves several nearby patterns.
    """

    def __init__(
        self,
        blocks: Blocks,
        n_channels: int,
        reporter: ProgressReporter | None = None,
        rough: bool = False,
    ) -> None:
        self.blocks = blocks
        self._reporter = reporter
        precision = np.float32 if rough else np.float64
        self.coefficients: Floats = np.empty((len(blocks), n_channels, LANES), precision)
        self.chi2 = np.empty((len(blocks), LANES))
        self._free = np.ones(self.coefficients.shape, np.bool_)
        # Tolerances are relative, so a perfect fit needs a loss that stays above rounding.
        self._signal = float(np.sum(blocks.weights[0] * blocks.values[0] ** 2) * len(blocks))
        is_estimate = rough or len(blocks) > _SAMPLE_BLOCKS
        self._reuses, self._reuses_left = _MAX_REUSES if is_estimate else 0, 0
        self._packed: Floats = np.empty(0)
        self._packed_at: Floats = np.empty(0)

    def __call__(self, patterns: Floats) -> LossDerivatives:
        if self._reuses_left and np.abs(patterns - self._packed_at).max() < _REUSE_DISTANCE:
            self._reuses_left -= 1
            loss, gradient, _ = self._sweep(patterns, curvature_blocks=0)
        else:
            loss, gradient, self._packed = self._sweep(patterns, _SAMPLE_BLOCKS)
            if len(self.blocks) > _SAMPLE_BLOCKS:
                self._packed = self._extrapolate(patterns, self._packed)
            self._packed_at, self._reuses_left = patterns, self._reuses
        if self.coefficients.itemsize < 8 and not loss > _MIN_SINGLE_LOSS * self._signal:
            self.coefficients, self._reuses_left = np.empty(self.coefficients.shape), 0
            return self(patterns)
        return LossDerivatives(
            loss + 1e-8 * self._signal, gradient.ravel(), _expand(self._packed, *patterns.shape)
        )

    def solve(self, patterns: Floats) -> Floats:
        """Return the best coefficients for these patterns, (blocks, M, LANES)."""
        self._sweep(patterns, curvature_blocks=0)
        return self.coefficients

    def has_underconstrained_face(self) -> bool:
        """Return whether few stars lie on some face of the patterns' cone, so that it may move."""
        return self.fewest_on_a_face() < _MIN_STARS_PER_FACE

    def fewest_on_a_face(self) -> int:
        """Return the smallest number of stars that have a coefficient of 0 in any one channel."""
        return int(_count_stars_per_face(self.coefficients).min())

    def _extrapolate(self, patterns: Floats, sampled: Floats) -> Floats:
        """Scale the sample's matrix up to all stars.

        A sample misjudges a face that few of its stars lie on, so those faces' stars all count.
        """
        scale = len(self.blocks) / _SAMPLE_BLOCKS
        loose = _count_stars_per_face(self.coefficients[:_SAMPLE_BLOCKS]) < _MIN_STARS_PER_FACE
        if not loose.any():
            return scale * sampled
        on_a_face = np.logical_or.reduce(
            [self.coefficients[:, m] == 0 for m in np.flatnonzero(loose)]
        )
        blocks, lanes = np.divmod(np.flatnonzero(on_a_face), LANES)
        in_sample = blocks < _SAMPLE_BLOCKS
        others = sampled - self._curvature_of(patterns, blocks[in_sample], lanes[in_sample])
        return scale * others + self._curvature_of(patterns, blocks, lanes)

    def _curvature_of(self, patterns: Floats, blocks: Integers, lanes: Integers) -> Floats | float:
        if not len(lanes):
            return 0.0
        stars = self.blocks.take(blocks, lanes)
        objective = Objective(stars, len(patterns), rough=self.coefficients.itemsize < 8)
        return objective._sweep(patterns, len(stars))[2]

    def _sweep(self, patterns: Floats, curvature_blocks: int) -> tuple[float, Floats, Floats]:
        values, weights = self.blocks.values, self.blocks.weights
        patterns = patterns.astype(self.coefficients.dtype, copy=False)
        if self._reporter:
            self._reporter.update()

        def sweep(part: slice) -> tuple[float, Floats, Floats]:
            solution = self._free[part], self.coefficients[part], self.chi2[part]
            wanted = curvature_blocks - part.start
            return _sweep(patterns, values[part], weights[part], *solution, wanted)

        if len(values) <= BLOCKS_PER_TASK:
            return sweep(slice(0, len(values)))
        parts = chunks(len(values), max(BLOCKS_PER_TASK, len(values) // 16))
        losses, gradients, packed = zip(*thread_map(sweep, parts), strict=True)
        return sum(losses), np.sum(gradients, axis=0), np.sum(packed, axis=0)


def unit_sum(rows: Floats) -> Floats:
    """Rescale each row to sum to 1."""
    return rows / rows.sum(axis=1, keepdims=True)


@kernel
def bounded_step(
    position: Floats, gradient: Floats, curvature: Floats, damping: float
) -> tuple[Floats, float]:
    """Minimise the damped quadratic model subject to `position + step >= 0`.

    Returns the step and the fall in loss that the undamped model predicts: NaN if the
    matrix could not be factorised.
    """
    size = len(position)
    mean_diagonal = _mean_diagonal(curvature)
    held = np.empty(size, np.bool_)
    for i in range(size):
        held[i] = position[i] == 0 and gradient[i] > 0
    step, free = np.empty(size), np.empty(size, np.uintp)
    system = simd.aligned_zeros((size, simd.padded(size + 1)), np.float64)
    for _ in range(_MAX_ACTIVE_SET_ROUNDS):
        n_free = 0
        for i in range(size):
            step[i] = -position[i] if held[i] else 0.0
            if not held[i]:
                free[n_free] = i
                n_free += 1
        for a in range(n_free):
            i = free[a]
            for b in range(a - a % WIDTH, n_free):
                system[a, b] = curvature[i, free[b]]
            system[a, a] += damping * (curvature[i, i] + 0.01 * mean_diagonal)
            system[a, n_free] = -gradient[i] - _dot(curvature[i], step, size)
        _solve_in_place(system, n_free)
        for a in range(n_free):
            step[free[a]] = system[a, n_free]
        settled = True
        for i in range(size):
            if held[i]:
                change = gradient[i] + _dot(curvature[i], step, size) < 0
            else:
                change = position[i] + step[i] < 0
            held[i] ^= change
            settled &= not change
        if settled:
            break
    for i in range(size):
        if position[i] + step[i] < 0:
            step[i] = -position[i]
    fall = 0.0
    for i in range(size):
        fall -= step[i] * (2 * gradient[i] + _dot(curvature[i], step, size))
    return step, fall


@kernel
def _count_stars_per_face(coefficients: Floats) -> Integers:
    """Count, for each channel, the stars whose coefficient is 0. Padding has no other."""
    counts, is_star = np.zeros(coefficients.shape[1], np.int64), np.empty(LANES, np.bool_)
    for block in coefficients:
        is_star[:] = False
        for m in range(len(counts)):
            for s in range(LANES):
                is_star[s] |= block[m, s] != 0
        for m in range(len(counts)):
            count = 0
            for s in range(LANES):
                count += is_star[s] & (block[m, s] == 0)
            counts[m] += count
    return counts


@kernel
def _sweep(
    patterns: Floats,
    values: Floats,
    weights: Floats,
    free: Mask,
    coefficients: Floats,
    chi2: Floats,
    curvature_blocks: int,
) -> tuple[float, Floats, Floats]:
    (n_channels, n_elements), dtype = patterns.shape, patterns.dtype
    stars, products = new_workspace(patterns), pair_products(patterns)
    pulls = simd.aligned_zeros((n_channels, n_elements, WIDTH), dtype)
    packed = np.zeros((packed_index(n_elements, 0), packed_index(n_channels, 0)))
    q = simd.aligned_zeros((packed.shape[0], _CURVATURE_BATCH), dtype)
    pairs = simd.aligned_zeros((packed.shape[1], _CURVATURE_BATCH), dtype)
    absorbed = simd.zeros((n_elements, n_channels), dtype)
    curvature_stars = min(curvature_blocks, len(values)) * LANES
    for first in range(0, len(values) * LANES, WIDTH):
        block, lane = divmod(first, LANES)
        for k in range(n_elements):
            stars.values[k] = simd.vectors(values, lane)[block, k]
            stars.weights[k] = simd.vectors(weights, lane)[block, k]
        for m in range(n_channels):
            stars.free[m] = simd.vectors(free, lane)[block, m]
        solve_stars(patterns, products, stars)
        for m in range(n_channels):
            simd.vectors(free, lane)[block, m] = stars.free[m]
            simd.vectors(coefficients, lane)[block, m] = stars.coefficients[m]
        simd.vectors(chi2, lane)[block] = _add_gradient(patterns, stars, simd.vectors(pulls, 0))
        if first < curvature_stars:
            place = first % _CURVATURE_BATCH
            _fill_curvature(
                patterns, stars, absorbed, simd.vectors(q, place), simd.vectors(pairs, place)
            )
            if place + WIDTH == _CURVATURE_BATCH or first + WIDTH == curvature_stars:
                add_inner_products(q, pairs, place + WIDTH, packed)
    return _sum(chi2.ravel()), pulls.astype(np.float64).sum(axis=2), packed


@kernel
def _add_gradient(patterns: Floats, stars: Workspace, gradient: Vectors) -> Vector:
    """Add half the gradient of the solved stars' chi^2 to `gradient`, and return that chi^2."""
    n_channels, n_elements = patterns.shape
    chi2 = simd.zero(stars.values)
    for k in range(n_elements):
        excess = 0 - stars.values[k]
        for m in range(n_channels):
            excess += patterns[m, k] * stars.coefficients[m]
        pull = stars.weights[k] * excess
        chi2 += pull * excess
        for m in range(n_channels):
            gradient[m, k] += pull * stars.coefficients[m]
    return chi2


@kernel
def _fill_curvature(
    patterns: Floats, stars: Workspace, absorbed: Vectors, q: Vectors, pairs: Vectors
) -> None:
    """Fill in the factors of f f^T (x) Q, where Q is W less what the free channels absorb.

    Both factors are symmetric, so `q` and `pairs` hold their lower triangles only.
    """
    n_channels, n_elements = patterns.shape
    for m in range(n_channels):
        for n in range(m + 1):
            pairs[packed_index(m, n)] = stars.coefficients[m] * stars.coefficients[n]
        for k in range(n_elements):
            total = patterns[m, k] * stars.weights[k]
            for n in range(m):
                total -= stars.factor[m, n] * absorbed[k, n]
            absorbed[k, m] = total * stars.factor[m, m]
    for k in range(n_elements):
        for j in range(0, k + 1, 2):
            other = min(j + 1, k)
            first = second = simd.zero(q)
            for m in range(n_channels):
                first -= absorbed[k, m] * absorbed[j, m]
                second -= absorbed[k, m] * absorbed[other, m]
            q[packed_index(k, j)], q[packed_index(k, other)] = first, second
        q[packed_index(k, k)] += stars.weights[k]


@kernel
def _sum(values: Floats) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@kernel
def _expand(packed: Floats, n_channels: int, n_elements: int) -> Floats:
    matrix = np.empty((n_channels, n_elements, n_channels, n_elements))
    square = np.empty((n_elements, n_elements))
    for m in range(n_channels):
        for n in range(m + 1):
            for k in range(n_elements):
                for j in range(k + 1):
                    square[k, j] = square[j, k] = packed[packed_index(k, j), packed_index(m, n)]
            for k in range(n_elements):
                for j in range(n_elements):
                    matrix[m, k, n, j] = matrix[n, k, m, j] = square[k, j]
    return matrix.reshape(n_channels * n_elements, -1)


@kernel
def _penalise_rescaling(curvature: Floats, n_channels: int) -> None:
    """Add a penalty on changes to a pattern's sum, since the loss does not depend on it."""
    n_elements = len(curvature) // n_channels
    penalty = _mean_diagonal(curvature)
    for i in range(len(curvature)):
        first = i - i % n_elements
        for j in range(first, first + n_elements):
            curvature[i, j] += penalty


@kernel
def _bfgs_update(curvature: Floats, moves: Floats, changes: Floats) -> None:
    """Update `curvature` so that it predicts the gradient's `changes` over past `moves`."""
    size = len(curvature)
    expected = np.empty(size)
    for pair in range(len(moves)):
        move, change = moves[pair], changes[pair]
        for i in range(size):
            expected[i] = _dot(curvature[i], move, size)
        modelled, seen = _dot(move, expected, size), _dot(move, change, size)
        # Rounding can leave the matrix indefinite. An update that then made a diagonal entry
        # negative would defeat any damping.
        is_definite = modelled > 0
        for i in range(size):
            is_definite &= expected[i] ** 2 <= modelled * curvature[i, i]
        if is_definite and seen > 0.01 * modelled:
            for i in range(size):
                gain, loss = change[i] / seen, expected[i] / modelled
                for j in range(size):
                    curvature[i, j] += gain * change[j] - loss * expected[j]


@kernel
def _solve_in_place(system: Floats, size: int) -> None:
    """Solve by Cholesky in the upper triangle. Column `size` turns into the solution."""
    for i in range(size):
        start = i - i % WIDTH
        for first in range(start, size + 1, WIDTH):
            rows = simd.vectors(system, first)
            total = rows[i]
            for j in range(i):
                total -= system[j, i] * rows[j]
            rows[i] = total
        inverse = 1 / np.sqrt(system[i, i])
        for first in range(start, size + 1, WIDTH):
            simd.vectors(system, first)[i] *= inverse
    solution = np.empty(size)
    for i in range(size - 1, -1, -1):
        known = _dot(system[i, i + 1 :], solution[i + 1 :], size - i - 1)
        system[i, size] = solution[i] = (system[i, size] - known) / system[i, i]


@kernel
def _mean_diagonal(matrix: Floats) -> float:
    total = 0.0
    for i in range(len(matrix)):
        total += matrix[i, i]
    return total / len(matrix)


@kernel
def _dot(first: Floats, second: Floats, length: int) -> float:
    total = 0.0
    for i in range(length):
        total += first[i] * second[i]
    return total
