"""One pass over the stars: the loss and its derivatives in P, with the coefficients eliminated."""

from typing import NamedTuple

import numpy as np

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.channels.blocks import BLOCKS_PER_TASK, LANES, Blocks
from nmf_core.channels.nnls import forward_substitute, solve_block
from nmf_core.channels.products import add_inner_products, block_matmul, packed_index, pair_products
from nmf_core.compiled import kernel
from nmf_core.parallel import chunks, thread_map
from nmf_core.progress import Pulse

_SAMPLE_BLOCKS = 64
"""The stars are shuffled, so this many leading blocks give a fair Gauss-Newton matrix."""
_MIN_STARS_PER_FACE = 50


class Derivatives(NamedTuple):
    """The loss, half its gradient (M K,), and its Gauss-Newton matrix (M K, M K)."""

    loss: float
    gradient: Floats
    curvature: Floats


class Objective:
    """The loss as a function of the patterns. Each star's solution warm-starts its next one."""

    def __init__(self, blocks: Blocks, n_channels: int, pulse: Pulse | None = None) -> None:
        self.blocks = blocks
        self._pulse = pulse
        self.coefficients = np.empty((len(blocks), n_channels, LANES))
        self.chi2 = np.empty((len(blocks), LANES))
        self._free = np.ones(self.coefficients.shape, np.bool_)
        # Tolerances are relative, so a perfect fit needs a loss that stays above rounding.
        signal = np.sum(blocks.weights[0] * blocks.values[0] ** 2) * len(blocks)
        self._loss_floor = 1e-8 * float(signal)

    def __call__(self, patterns: Floats) -> Derivatives:
        loss, gradient, packed = self._sweep(patterns, _SAMPLE_BLOCKS)
        if len(self.blocks) > _SAMPLE_BLOCKS:
            packed = self._extrapolate(patterns, packed)
        return Derivatives(
            loss + self._loss_floor, gradient.ravel(), _expand(packed, *patterns.shape)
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
        blocks, lanes = np.nonzero((self.coefficients[:, loose] == 0).any(axis=1))
        in_sample = blocks < _SAMPLE_BLOCKS
        others = sampled - self._curvature_of(patterns, blocks[in_sample], lanes[in_sample])
        return scale * others + self._curvature_of(patterns, blocks, lanes)

    def _curvature_of(self, patterns: Floats, blocks: Integers, lanes: Integers) -> Floats | float:
        if not len(lanes):
            return 0.0
        stars = self.blocks.take(blocks, lanes)
        return Objective(stars, len(patterns))._sweep(patterns, len(stars))[2]

    def _sweep(self, patterns: Floats, curvature_blocks: int) -> tuple[float, Floats, Floats]:
        values, weights = self.blocks.values, self.blocks.weights
        if self._pulse:
            self._pulse.beat()

        def sweep(part: slice) -> tuple[float, Floats, Floats]:
            solution = self._free[part], self.coefficients[part], self.chi2[part]
            wanted = curvature_blocks - part.start
            return _sweep(patterns, values[part], weights[part], *solution, wanted)

        if len(values) <= BLOCKS_PER_TASK:
            return sweep(slice(0, len(values)))
        parts = chunks(len(values), max(BLOCKS_PER_TASK, len(values) // 16))
        losses, gradients, packed = zip(*thread_map(sweep, parts), strict=True)
        return sum(losses), np.sum(gradients, axis=0), np.sum(packed, axis=0)


def _count_stars_per_face(coefficients: Floats) -> Integers:
    """Count, for each channel, the stars whose coefficient is 0."""
    absent = coefficients == 0
    padding = np.count_nonzero(absent.all(axis=1))
    return np.asarray(absent.sum(axis=(0, 2)) - padding)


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
    n_channels, n_elements = patterns.shape
    loss = 0.0
    gradient = np.zeros((n_channels, n_elements))
    packed = np.zeros((packed_index(n_elements, 0), packed_index(n_channels, 0)))
    by_element = patterns.T.copy()
    for block in range(len(values)):
        x, w, f = values[block], weights[block], coefficients[block]
        factor = solve_block(patterns, x, w, free[block], f)
        residuals = block_matmul(by_element, f)
        squares = np.zeros(LANES)
        for k in range(n_elements):
            for s in range(LANES):
                excess = residuals[k, s] - x[k, s]
                squares[s] += w[k, s] * excess**2
                residuals[k, s] = w[k, s] * excess
        for s in range(LANES):
            chi2[block, s] = squares[s]
            loss += squares[s]
        add_inner_products(f, residuals, gradient)
        if block < curvature_blocks:
            _add_curvature(patterns, w, f, factor, packed)
    return loss, gradient, packed


@kernel
def _add_curvature(patterns: Floats, w: Floats, f: Floats, factor: Floats, packed: Floats) -> None:
    """Add f f^T (x) Q, where Q is W less the part that the star's free channels absorb.

    Both factors are symmetric, so `packed` holds their lower triangles only.
    """
    n_channels, n_elements = patterns.shape
    absorbed = np.empty((n_elements, n_channels, LANES))
    for k in range(n_elements):
        for m in range(n_channels):
            entry = patterns[m, k]
            for s in range(LANES):
                absorbed[k, m, s] = entry * w[k, s]
        forward_substitute(factor, absorbed[k])
    pairs = pair_products(f)
    q = np.empty((n_elements, LANES))
    for k in range(n_elements):
        for j in range(k + 1):
            diagonal = 1.0 if j == k else 0.0
            for s in range(LANES):
                q[j, s] = diagonal * w[k, s]
            for m in range(n_channels):
                for s in range(LANES):
                    q[j, s] -= absorbed[k, m, s] * absorbed[j, m, s]
        add_inner_products(q[: k + 1], pairs, packed[packed_index(k, 0) :])


@kernel
def _expand(packed: Floats, n_channels: int, n_elements: int) -> Floats:
    matrix = np.empty((n_channels, n_elements, n_channels, n_elements))
    for m in range(n_channels):
        for k in range(n_elements):
            for n in range(n_channels):
                for j in range(n_elements):
                    matrix[m, k, n, j] = packed[packed_index(k, j), packed_index(m, n)]
    return matrix.reshape(n_channels * n_elements, -1)
