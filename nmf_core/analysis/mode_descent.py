"""Levenberg-Marquardt on the damped modes' a and b, with their amplitudes eliminated.

Modes are exp(-a (R - R[0])) cos(b R), held as rows (a, b). Bins lie on a regular grid, with gaps.
Steps are taken in b^2, because the slope in b vanishes at b = 0, where many best fits lie.
The last D "bins" hold the prior: each measures one amplitude as 0.
"""

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.compiled import kernel

_SETTLED = 1e-5


@kernel
def descend(
    starts: Floats, radii: Floats, width: float, means: Floats, weights: Floats,
    limits: Floats, steps: int,
) -> tuple[Floats, Floats]:  # fmt: skip
    """Improve each of the (starts, D, 2) sets of modes; return them and their chi^2.

    `means` and `weights` (1 / error) are (channels, bins). `limits` is the largest (a, b).
    """
    n_modes, n_bins, n_channels = starts.shape[1], len(radii), len(means)
    size = 2 * n_modes
    found, chi2 = starts.copy(), np.empty(len(starts))
    waves, basis = np.empty((2, n_modes, n_bins)), np.empty((n_channels, n_modes, n_bins))
    amplitudes, residuals = np.empty((n_channels, n_modes)), np.empty((n_channels, n_bins))
    triangle, jacobian = np.empty((n_modes, n_modes)), np.empty((size, n_bins))
    normal, factor = np.empty((size, size)), np.empty((size, size))
    pull, step, trial = np.empty(size), np.empty(size), np.empty((n_modes, 2))
    for start in range(len(starts)):
        modes, best, damping = found[start], np.inf, 1e-2
        _move(modes, np.zeros(size), limits, trial)
        for _ in range(steps + 1):
            _waves(trial, radii, width, waves)
            loss = _fit(waves[0], means, weights, basis, triangle, amplitudes, residuals)
            if loss < best:
                settled = best - loss < _SETTLED * loss and damping < 1e-2
                best, damping = loss, max(damping / 5, 1e-12)
                _move(trial, np.zeros(size), limits, modes)
                if settled:
                    break
                _linearise(
                    waves, radii, weights, basis, amplitudes, residuals, jacobian, normal, pull
                )
                _hold_at_limits(modes, limits, normal, pull)
            else:
                damping *= 8
                if damping > 1e5:
                    break
            _solve(normal, pull, damping, factor, step)
            _move(modes, step, limits, trial)
        chi2[start] = best
    return found, chi2


@kernel
def best_amplitudes(
    modes: Floats, radii: Floats, width: float, means: Floats, weights: Floats
) -> Floats:
    """(channels, D), as `descend` finds them."""
    n_modes, (n_channels, n_bins) = len(modes), means.shape
    waves, basis = np.empty((2, n_modes, n_bins)), np.empty((n_channels, n_modes, n_bins))
    amplitudes, triangle = np.empty((n_channels, n_modes)), np.empty((n_modes, n_modes))
    _waves(modes, radii, width, waves)
    _fit(waves[0], means, weights, basis, triangle, amplitudes, np.empty((n_channels, n_bins)))
    return amplitudes


@kernel
def _move(modes: Floats, step: Floats, limits: Floats, out: Floats) -> None:
    for mode in range(len(modes)):
        out[mode, 0] = min(max(modes[mode, 0] + step[2 * mode], 0.0), limits[0])
        squared = max(modes[mode, 1] ** 2 + step[2 * mode + 1], 0.0)
        out[mode, 1] = min(np.sqrt(squared), limits[1])


@kernel
def _waves(modes: Floats, radii: Floats, width: float, out: Floats) -> None:
    """Each mode, and exp(...) sin(b R) / 2b, by complex multiplication from bin to bin."""
    n_bins = len(radii) - len(modes)
    for mode in range(len(modes)):
        a, b = modes[mode, 0], max(modes[mode, 1], 1e-12)
        turn = np.exp(complex(-a * width, b * width))
        value, reached = np.exp(complex(0.0, b * radii[0])), radii[0]
        out[:, mode, n_bins:] = 0.0
        out[0, mode, n_bins + mode] = 1.0
        for place in range(n_bins):
            while reached < radii[place] - width / 2:
                value *= turn
                reached += width
            out[0, mode, place], out[1, mode, place] = value.real, value.imag * (0.5 / b)


@kernel
def _fit(
    waves: Floats, means: Floats, weights: Floats, basis: Floats, triangle: Floats,
    amplitudes: Floats, residuals: Floats,
) -> float:  # fmt: skip
    """Weighted linear least squares for each channel, by modified Gram-Schmidt."""
    n_modes, n_bins = waves.shape
    loss = 0.0
    for channel in range(len(means)):
        for place in range(n_bins):
            residuals[channel, place] = means[channel, place] * weights[channel, place]
        for mode in range(n_modes):
            rest, along = 0.0, 0.0
            for place in range(n_bins):
                basis[channel, mode, place] = waves[mode, place] * weights[channel, place]
            for earlier in range(mode):
                overlap = 0.0
                for place in range(n_bins):
                    overlap += basis[channel, mode, place] * basis[channel, earlier, place]
                for place in range(n_bins):
                    basis[channel, mode, place] -= overlap * basis[channel, earlier, place]
                triangle[earlier, mode] = overlap
            for place in range(n_bins):
                rest += basis[channel, mode, place] ** 2
            scale = 1 / np.sqrt(rest)
            for place in range(n_bins):
                basis[channel, mode, place] *= scale
                along += basis[channel, mode, place] * residuals[channel, place]
            for place in range(n_bins):
                residuals[channel, place] -= along * basis[channel, mode, place]
            triangle[mode, mode], amplitudes[channel, mode] = scale, along
        for mode in range(n_modes - 1, -1, -1):
            for later in range(mode + 1, n_modes):
                amplitudes[channel, mode] -= triangle[mode, later] * amplitudes[channel, later]
            amplitudes[channel, mode] *= triangle[mode, mode]
        for place in range(n_bins):
            loss += residuals[channel, place] ** 2
    return loss


@kernel
def _linearise(
    waves: Floats, radii: Floats, weights: Floats, basis: Floats, amplitudes: Floats,
    residuals: Floats, jacobian: Floats, normal: Floats, pull: Floats,
) -> None:  # fmt: skip
    """The Gauss-Newton matrix and right-hand side, with Kaufman's Jacobian."""
    size, n_bins = jacobian.shape
    normal[:] = 0.0
    pull[:] = 0.0
    for channel in range(len(weights)):
        for row in range(size):
            mode, part = row // 2, row % 2
            amplitude, origin = amplitudes[channel, mode], 0.0 if part else radii[0]
            for place in range(n_bins):
                lever = (origin - radii[place]) * weights[channel, place]
                jacobian[row, place] = amplitude * lever * waves[part, mode, place]
            for other in range(size // 2):
                overlap = 0.0
                for place in range(n_bins):
                    overlap += jacobian[row, place] * basis[channel, other, place]
                for place in range(n_bins):
                    jacobian[row, place] -= overlap * basis[channel, other, place]
            total = 0.0
            for place in range(n_bins):
                total += jacobian[row, place] * residuals[channel, place]
            pull[row] += total
            for column in range(row + 1):
                total = 0.0
                for place in range(n_bins):
                    total += jacobian[row, place] * jacobian[column, place]
                normal[row, column] += total


@kernel
def _hold_at_limits(modes: Floats, limits: Floats, normal: Floats, pull: Floats) -> None:
    for row in range(len(pull)):
        value = modes[row // 2, row % 2]
        if (value <= 0 and pull[row] < 0) or (value >= limits[row % 2] and pull[row] > 0):
            pull[row] = 0.0
            for other in range(len(pull)):
                normal[row, other] = normal[other, row] = 0.0


@kernel
def _solve(normal: Floats, pull: Floats, damping: float, factor: Floats, step: Floats) -> None:
    """Cholesky on the damped lower triangle."""
    size, floor = len(pull), 1e-300
    for row in range(size):
        floor = max(floor, 1e-6 * normal[row, row])
    for row in range(size):
        extra = damping * (normal[row, row] + floor)
        for column in range(row + 1):
            total = normal[row, column]
            for inner in range(column):
                total -= factor[row, inner] * factor[column, inner]
            if column < row:
                factor[row, column] = total * factor[column, column]
            else:
                factor[row, row] = 1 / np.sqrt(max(total, 0.0) + extra)
        total = pull[row]
        for inner in range(row):
            total -= factor[row, inner] * step[inner]
        step[row] = total * factor[row, row]
    for row in range(size - 1, -1, -1):
        for later in range(row + 1, size):
            step[row] -= factor[later, row] * step[later]
        step[row] *= factor[row, row]
