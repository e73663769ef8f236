"""Fitting two amplitudes to each star, and the process vectors to all stars.

The loss is the sum of Q^2 ln(1 + chi^2 / Q^2) over the measurements, whose reweighting is
w Q^2 / (Q^2 + w r^2). As for the channels, the amplitudes are solved for each trial of the vectors
and eliminated from the Gauss-Newton matrix, so a few passes converge.

Shapes: log_q (knots, K, 2); values, weights (stars, K); amplitudes (stars, 2). A gap has weight 0.
"""

from dataclasses import dataclass

import numpy as np

from nmf_core.arrays import Floats, Mask
from nmf_core.compiled import kernel
from nmf_core.parallel import ProgressReporter, chunks, thread_map

LOG_ZERO = -60.0
"""Stands for ln 0."""

_DEX = 1 / np.log(10)
_STARS_PER_TASK = 4096
_MAX_AMPLITUDE_STEPS = 60
_AMPLITUDE_TOLERANCE = 1e-5
_LARGEST_DOUBT = 0.15
"""A star without Mg or Fe keeps its amplitudes if their errors are below this share of the sum."""
_MAX_PASSES = 200
_SMOOTHNESS = 4.0
"""A prior of 0.5 on the step in ln q between knots, which settles those that few stars reach."""
_PULL = 0.04
"""A prior of 5 on ln q itself, which keeps a vanishing q finite."""


@kernel
def _interpolate(log_q: Floats, knots: Floats, mg_h: float, q: Floats) -> tuple[int, float]:
    """Fill `q`, (K, 2). Return the knot below `mg_h`, and the share of the knot above."""
    knot = min(max(int(np.searchsorted(knots, mg_h)) - 1, 0), len(knots) - 2)
    share = min(max((mg_h - knots[knot]) / (knots[knot + 1] - knots[knot]), 0.0), 1.0)
    for j in range(len(q)):
        for p in range(2):
            q[j, p] = np.exp((1 - share) * log_q[knot, j, p] + share * log_q[knot + 1, j, p])
    return knot, share


@kernel
def _amplitude_step(
    q: Floats, values: Floats, weights: Floats, softness: float, cc: float, ia: float
) -> tuple[float, float, float]:
    """Take one reweighted Gauss-Newton step. Return both amplitudes and their summed variance."""
    h00 = h01 = h11 = g0 = g1 = 0.0
    for j in range(len(values)):
        if weights[j] > 0:
            amount = cc * q[j, 0] + ia * q[j, 1]
            miss, slope = values[j] - _DEX * np.log(amount), _DEX / amount
            weight = weights[j] / (1 + weights[j] * miss * miss * softness)
            d0, d1 = slope * q[j, 0], slope * q[j, 1]
            h00, h01, h11 = h00 + weight * d0 * d0, h01 + weight * d0 * d1, h11 + weight * d1 * d1
            g0, g1 = g0 + weight * d0 * miss, g1 + weight * d1 * miss
    h11 += 1e-9 * h00
    determinant = h00 * h11 - h01 * h01
    step = max((h00 * g1 - h01 * g0) / determinant, -ia)
    return max(cc + (g0 - h01 * step) / h00, cc / 4), ia + step, (h00 + h11) / determinant


@kernel
def fit_amplitudes(
    log_q: Floats,
    knots: Floats,
    mg_h: Floats,
    values: Floats,
    weights: Floats,
    softness: float,
    amplitudes: Floats,
) -> Mask:
    """Improve `amplitudes` in place until they converge, and mark those that are well constrained.

    `softness` is 1 / Q^2. Where `mg_h` is NaN, the model's own [Mg/H] places the star among the
    knots. A star whose amplitudes are NaN is skipped.
    """
    q, constrained = np.empty(log_q.shape[1:]), np.zeros(len(values), np.bool_)
    for star in range(len(values)):
        cc, ia = amplitudes[star]
        if np.isnan(cc):
            continue
        lacks_mg = np.isnan(mg_h[star])
        for step in range(_MAX_AMPLITUDE_STEPS):
            if lacks_mg or not step:
                _interpolate(log_q, knots, np.log10(cc) if lacks_mg else mg_h[star], q)
            new_cc, new_ia, variance = _amplitude_step(
                q, values[star], weights[star], softness, cc, ia
            )
            change = abs(new_cc - cc) + abs(new_ia - ia)
            # Late steps are shortened, since a star that places itself can swing across a knot.
            length = 1.0 if step < _MAX_AMPLITUDE_STEPS // 3 else 0.5
            cc, ia = cc + length * (new_cc - cc), ia + length * (new_ia - ia)
            if change < _AMPLITUDE_TOLERANCE * (cc + ia):
                break
        amplitudes[star, 0], amplitudes[star, 1] = cc, ia
        constrained[star] = variance < (_LARGEST_DOUBT * (cc + ia)) ** 2
    return constrained


@kernel
def _normal_equations(
    log_q: Floats,
    knots: Floats,
    mg_h: Floats,
    values: Floats,
    weights: Floats,
    softness: float,
    amplitudes: Floats,
) -> tuple[float, Floats, Floats]:
    """Return the loss, half its descent direction (knots, 2K), and the Gauss-Newton blocks.

    The blocks are (knots - 1, 3, 2K, 2K): an interval's lower knot with itself, with the upper
    knot, and the upper knot with itself. Only their lower triangles are complete.
    """
    size = 2 * values.shape[1]
    descent, blocks = np.zeros((len(knots), size)), np.zeros((len(knots) - 1, 3, size, size))
    q, coupling, loss = np.empty(log_q.shape[1:]), np.empty((2, size)), 0.0
    for star in range(len(values)):
        knot, upper = _interpolate(log_q, knots, mg_h[star], q)
        shares = (1 - upper) ** 2, upper * (1 - upper), upper**2
        cc, ia = amplitudes[star]
        block, h00, h01, h11 = blocks[knot], 0.0, 0.0, 0.0
        for j in range(len(q)):
            amount = cc * q[j, 0] + ia * q[j, 1]
            miss, slope = values[star, j] - _DEX * np.log(amount), _DEX / amount
            square = weights[star, j] * miss * miss * softness
            loss += np.log1p(square) / softness
            weight = weights[star, j] / (1 + square)
            d0, d1 = slope * q[j, 0], slope * q[j, 1]
            h00, h01, h11 = h00 + weight * d0 * d0, h01 + weight * d0 * d1, h11 + weight * d1 * d1
            slopes = cc * d0, ia * d1
            for p in range(2):
                i, pull = 2 * j + p, weight * slopes[p]
                descent[knot, i] += (1 - upper) * pull * miss
                descent[knot + 1, i] += upper * pull * miss
                coupling[0, i], coupling[1, i] = pull * d0, pull * d1
                for b in range(3):
                    for r in range(p + 1):
                        block[b, i, 2 * j + r] += shares[b] * pull * slopes[r]
        # Eliminate the amplitudes, by the Cholesky factor of their own matrix.
        rest = h11 - h01 * h01 / h00
        first, second = 1 / np.sqrt(h00), 1 / np.sqrt(rest) if ia > 0 and rest > 1e-9 * h00 else 0
        for i in range(size):
            coupling[1, i] = (coupling[1, i] - h01 / h00 * coupling[0, i]) * second
            coupling[0, i] *= first
        for i in range(size):
            u, v = coupling[0, i], coupling[1, i]
            for k in range(i + 1):
                product = u * coupling[0, k] + v * coupling[1, k]
                for b in range(3):
                    block[b, i, k] -= shares[b] * product
    return loss, descent, blocks


@dataclass(frozen=True)
class VectorFit:
    """Process vectors with the amplitudes that go with them, and the loss without the priors."""

    log_q: Floats
    amplitudes: Floats
    loss: float = np.inf
    passes: int = 0
    converged: bool = False


def fit_vectors(
    start: VectorFit,
    free: Mask,
    knots: Floats,
    stars: tuple[Floats, Floats, Floats],
    softness: float,
    tolerance: float,
    reporter: ProgressReporter,
) -> VectorFit:
    """Minimise the loss over the vectors of the `free` elements, with damped Gauss-Newton steps.

    `stars` holds [Mg/H], the values and the weights. The fit ends when a step changes the loss by
    less than the share `tolerance`.
    """
    varied = np.broadcast_to(free[:, None], start.log_q.shape).ravel()
    steps = np.diff(np.eye(len(knots)), axis=0)
    smooth = _SMOOTHNESS * steps.T @ steps + _PULL / len(knots) * np.eye(len(knots))
    prior = np.kron(smooth, np.eye(2 * int(free.sum())))

    def evaluate(log_q: Floats, earlier: Floats) -> tuple[VectorFit, float, Floats, Floats]:
        reporter.update()
        amplitudes = earlier.copy()

        def work(rows: slice) -> tuple[float, Floats, Floats]:
            mg_h, values, weights = (array[rows] for array in stars)
            arguments = log_q, knots, mg_h, values, weights, softness, amplitudes[rows]
            fit_amplitudes(*arguments)
            return _normal_equations(*arguments)

        parts = thread_map(work, chunks(len(amplitudes), _STARS_PER_TASK))
        loss, descent, blocks = (np.sum(part, axis=0) for part in zip(*parts, strict=True))
        own = log_q.ravel()[varied]
        return (
            VectorFit(log_q, amplitudes, float(loss)),
            float(loss + own @ prior @ own),
            descent.ravel()[varied] - prior @ own,
            _assemble(blocks)[np.ix_(varied, varied)] + prior,
        )

    fit, objective, descent, matrix = evaluate(start.log_q, start.amplitudes)
    damping, converged, passes = 1e-6, not varied.any(), 1
    while not converged and passes < _MAX_PASSES:
        # The gradient is also the curvature that Gauss-Newton lacks as a q nears 0.
        damped = matrix + np.diag(damping * np.diag(matrix) + np.abs(descent))
        log_q = fit.log_q.copy()
        log_q.reshape(-1)[varied] += np.clip(np.linalg.solve(damped, descent), -2, 2)
        trial, passes = evaluate(log_q, fit.amplitudes), passes + 1
        converged = abs(objective - trial[1]) < tolerance * objective
        if trial[1] < objective:
            (fit, objective, descent, matrix), damping = trial, damping / 10
        else:
            damping = max(10 * damping, 1e-3)
    return VectorFit(fit.log_q, fit.amplitudes, fit.loss, passes, converged)


def _assemble(blocks: Floats) -> Floats:
    """Build the whole symmetric matrix from the blocks of `_normal_equations`."""
    blocks = np.tril(blocks) + np.tril(blocks, -1).swapaxes(-1, -2)
    count, size = len(blocks) + 1, blocks.shape[-1]
    matrix = np.zeros((count, size, count, size))
    for knot, (lower, mixed, upper) in enumerate(blocks):
        matrix[knot, :, knot] += lower
        matrix[knot + 1, :, knot + 1] += upper
        matrix[knot, :, knot + 1] = matrix[knot + 1, :, knot] = mixed
    return matrix.reshape(count * size, -1)
