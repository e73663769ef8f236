"""One pass over the stars: the loss and its derivatives in P, with the coefficients eliminated."""

from typing import NamedTuple

import numpy as np

from nmf_core.arrays import Floats, Mask
from nmf_core.channels.blocks import BLOCKS_PER_TASK, LANES, Blocks
from nmf_core.channels.nnls import forward_substitute, solve_block
from nmf_core.channels.products import add_inner_products, mix_rows, pair_products, triangle
from nmf_core.compiled import kernel
from nmf_core.parallel import chunks, thread_map

_SAMPLE_BLOCKS = 64
"""The stars are shuffled, so this many leading blocks give a fair Gauss-Newton matrix,
unless too few of them lie on some face of the cone."""
_STARS_TO_HOLD_A_FACE = 50


class Slope(NamedTuple):
    """The loss, and half its gradient (M K,) and Gauss-Newton matrix (M K, M K)."""

    loss: float
    gradient: Floats
    curvature: Floats


class Objective:
    """The loss on some stars. Each star's solution is kept as the start of its next one."""

    def __init__(self, blocks: Blocks, n_channels: int) -> None:
        self.blocks = blocks
        self.coefficients = np.empty((len(blocks), n_channels, LANES))
        self.chi2 = np.empty((len(blocks), LANES))
        self._free = np.ones(self.coefficients.shape, np.bool_)
        self._curvature_blocks = min(len(blocks), _SAMPLE_BLOCKS)
        # Tolerances are relative, so a perfect fit needs a loss that stays above rounding.
        signal = np.sum(blocks.weights[0] * blocks.values[0] ** 2) * len(blocks)
        self._least_loss = 1e-8 * float(signal)

    def __call__(self, patterns: Floats) -> Slope:
        loss, gradient, packed = self._sweep(patterns, self._curvature_blocks)
        curvature = _expand(packed * (len(self.blocks) / self._curvature_blocks), *patterns.shape)
        sampled = self._curvature_blocks
        if sampled < len(self.blocks) and self.is_loosely_held(sampled):
            self._curvature_blocks = min(4 * sampled, len(self.blocks))
        return Slope(loss + self._least_loss, gradient.ravel(), curvature)

    def solve(self, patterns: Floats) -> Floats:
        """The best coefficients, (blocks, M, LANES)."""
        self._sweep(patterns, curvature_blocks=0)
        return self.coefficients

    def is_loosely_held(self, n_blocks: int | None = None) -> bool:
        """Whether some face of the patterns' cone has few stars on it to keep it from turning."""
        coefficients = self.coefficients[:n_blocks]
        on_face = (coefficients == 0) & coefficients.any(axis=1, keepdims=True)
        return bool(on_face.sum(axis=(0, 2)).min() < _STARS_TO_HOLD_A_FACE)

    def _sweep(self, patterns: Floats, curvature_blocks: int) -> tuple[float, Floats, Floats]:
        values, weights = self.blocks.values, self.blocks.weights

        def sweep(part: slice) -> tuple[float, Floats, Floats]:
            solution = self._free[part], self.coefficients[part], self.chi2[part]
            wanted = curvature_blocks - part.start
            return _sweep(patterns, values[part], weights[part], *solution, wanted)

        if len(values) <= BLOCKS_PER_TASK:
            return sweep(slice(0, len(values)))
        parts = chunks(len(values), max(BLOCKS_PER_TASK, len(values) // 16))
        losses, gradients, packed = zip(*thread_map(sweep, parts), strict=True)
        return sum(losses), np.sum(gradients, axis=0), np.sum(packed, axis=0)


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
    packed = np.zeros((triangle(n_elements, 0), triangle(n_channels, 0)))
    by_element = patterns.T.copy()
    for block in range(len(values)):
        x, w, f = values[block], weights[block], coefficients[block]
        factor = solve_block(patterns, x, w, free[block], f)
        pulls = mix_rows(by_element, f)
        squares = np.zeros(LANES)
        for k in range(n_elements):
            for s in range(LANES):
                excess = pulls[k, s] - x[k, s]
                squares[s] += w[k, s] * excess**2
                pulls[k, s] = w[k, s] * excess
        for s in range(LANES):
            chi2[block, s] = squares[s]
            loss += squares[s]
        add_inner_products(f, pulls, gradient)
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
        add_inner_products(q[: k + 1], pairs, packed[triangle(k, 0) :])


@kernel
def _expand(packed: Floats, n_channels: int, n_elements: int) -> Floats:
    matrix = np.empty((n_channels, n_elements, n_channels, n_elements))
    for m in range(n_channels):
        for k in range(n_elements):
            for n in range(n_channels):
                for j in range(n_elements):
                    matrix[m, k, n, j] = packed[triangle(k, j), triangle(m, n)]
    return matrix.reshape(n_channels * n_elements, -1)
