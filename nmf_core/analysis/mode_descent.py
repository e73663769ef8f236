"""Fitting damped radial modes to binned means, from given starts down to a local minimum.

A mode is exp(-a (R - R[0])) cos(b R), and a set of D modes is an array (D, 2) of damping rates a
and wavenumbers b. The amplitudes are solved for each trial. Steps are taken in b^2, because the
slope in b vanishes at b = 0, where many best fits lie.

The descent is compiled because `scipy.optimize.least_squares` takes over 25 times as long.
"""

from typing import NamedTuple

import numpy as np

from nmf_core import simd
from nmf_core.arrays import Floats, Integers
from nmf_core.compiled import kernel
from nmf_core.simd import WIDTH

_SETTLED = 1e-5


class Profiles(NamedTuple):
    """Binned means, in rows of whole `simd` vectors.

    After the bins come D columns for the prior, each of which measures one amplitude as 0. The
    rest have no weight.
    """

    radii: Floats
    """(columns,)"""
    means: Floats
    """(channels, columns)"""
    weights: Floats
    """(channels, columns): the inverse errors."""
    places: Integers
    """(bins,): how many widths each bin lies beyond the first."""
    width: float

    @classmethod
    def of(
        cls, radii: Floats, width: float, means: Floats, weights: Floats, prior: Floats
    ) -> "Profiles":
        """Pad the bins of a regular grid, which may have gaps. `prior` holds D weights."""
        n_bins, n_modes = len(radii), len(prior)
        rows = np.zeros((3, len(means), simd.padded(n_bins + n_modes)))
        rows[0, :, :n_bins], rows[1, :, :n_bins], rows[2, :, :n_bins] = radii, means, weights
        rows[2, :, n_bins : n_bins + n_modes] = prior
        places = np.rint((radii - radii[0]) / width).astype(np.uintp)
        return cls(rows[0, 0], rows[1], rows[2], places, width)


class _Fit(NamedTuple):
    """One set of modes, with the best amplitudes for each channel."""

    waves: Floats
    """(3, D, columns): each mode, and its slopes in a and in b^2."""
    rows: Floats
    """(channels, 3 D + 1, columns): an orthonormal basis of the weighted modes, the residuals,
    and room for the weighted slopes."""
    amplitudes: Floats
    """(channels, D)"""
    triangle: Floats
    """(D, D + 1): scratch for a channel's overlaps with its basis."""
    grid: Floats
    """(2, widths): scratch for a complex wave on the grid without gaps."""


@kernel
def descend(starts: Floats, data: Profiles, limits: Floats, steps: int) -> tuple[Floats, Floats]:
    """Improve each of the (starts, D, 2) sets of modes; return them and their chi^2.

    `limits` is the largest (a, b).
    """
    n_modes = starts.shape[1]
    size, fit = 2 * n_modes, _new_fit(data, n_modes)
    found, chi2 = starts.copy(), np.empty(len(starts))
    step, trial, padded = np.empty(size), np.empty((n_modes, 2)), simd.padded(size + 1)
    normal = simd.aligned_zeros((size, padded), np.float64)
    reduced = simd.aligned_zeros((size, padded), np.float64)
    overlaps = simd.aligned_zeros((n_modes, padded), np.float64)
    for start in range(len(starts)):
        modes, best, damping = found[start], np.inf, 1e-2
        step[:] = 0
        _move(modes, step, limits, trial)
        for steps_left in range(steps, -1, -1):
            loss = _evaluate(trial, data, fit)
            if loss < best:
                settled = best - loss < _SETTLED * loss and damping < 1e-2
                best, damping = loss, max(damping / 5, 1e-12)
                for mode in range(n_modes):
                    modes[mode, 0], modes[mode, 1] = trial[mode, 0], trial[mode, 1]
                if settled or not steps_left:
                    break
                _linearise(data, fit, overlaps, normal)
                _hold_at_limits(modes, limits, normal)
            else:
                damping *= 8
                if damping > 1e5:
                    break
            _solve(normal, damping, reduced, step)
            _move(modes, step, limits, trial)
        chi2[start] = best
    return found, chi2


@kernel
def best_amplitudes(modes: Floats, data: Profiles) -> Floats:
    """Return the amplitudes (channels, D) of one set of modes, as `descend` finds them."""
    fit = _new_fit(data, len(modes))
    _evaluate(modes, data, fit)
    return fit.amplitudes


@kernel
def _new_fit(data: Profiles, n_modes: int) -> _Fit:
    n_channels, n_columns = data.means.shape
    waves = simd.aligned_zeros((3, n_modes, n_columns), np.float64)
    for mode in range(n_modes):
        waves[0, mode, len(data.places) + mode] = 1
    return _Fit(
        waves,
        rows=simd.aligned_zeros((n_channels, 3 * n_modes + 1, n_columns), np.float64),
        amplitudes=np.empty((n_channels, n_modes)),
        triangle=np.empty((n_modes, n_modes + 1)),
        grid=np.empty((2, 2 * int(data.places[-1]) + 2)),
    )


@kernel
def _move(modes: Floats, step: Floats, limits: Floats, out: Floats) -> None:
    for mode in range(len(modes)):
        out[mode, 0] = min(max(modes[mode, 0] + step[2 * mode], 0.0), limits[0])
        squared = max(modes[mode, 1] ** 2 + step[2 * mode + 1], 0.0)
        out[mode, 1] = min(np.sqrt(squared), limits[1])


@kernel
def _evaluate(modes: Floats, data: Profiles, fit: _Fit) -> float:
    """Fill in `fit` for these modes, and return chi^2."""
    for mode in range(len(modes)):
        _fill_wave(modes[mode, 0], max(modes[mode, 1], 1e-12), data, fit, mode)
    loss = 0.0
    for channel in range(len(data.means)):
        loss += _fit_channel(data, fit, channel)
    return loss


@kernel
def _fill_wave(a: float, b: float, data: Profiles, fit: _Fit, mode: int) -> None:
    """Fill in one mode and its slopes, by complex multiplication that doubles the bins reached."""
    grid, waves, radii = fit.grid, fit.waves, data.radii
    turn, known = np.exp(complex(-a * data.width, b * data.width)), np.uintp(1)
    grid[0, 0], grid[1, 0] = np.cos(b * radii[0]), np.sin(b * radii[0])
    while known <= data.places[-1]:
        for i in range(known):
            value = complex(grid[0, i], grid[1, i]) * turn
            grid[0, known + i], grid[1, known + i] = value.real, value.imag
        turn, known = turn * turn, known + known
    half_inverse = 0.5 / b
    for i, place in enumerate(data.places):
        waves[0, mode, i] = grid[0, place]
        waves[1, mode, i] = (radii[0] - radii[i]) * grid[0, place]
        waves[2, mode, i] = -radii[i] * half_inverse * grid[1, place]


@kernel
def _fit_channel(data: Profiles, fit: _Fit, channel: int) -> float:
    """Solve one channel's weighted least squares by modified Gram-Schmidt, and return chi^2."""
    rows, triangle, amplitudes = fit.rows, fit.triangle, fit.amplitudes
    n_modes, columns = len(triangle), range(0, len(data.radii), WIDTH)
    for first in columns:
        weights, own = simd.vectors(data.weights, first)[channel], simd.vectors(rows, first)
        for mode in range(n_modes):
            own[channel, mode] = weights * simd.vectors(fit.waves, first)[0, mode]
        own[channel, n_modes] = weights * simd.vectors(data.means, first)[channel]
    for mode in range(n_modes):
        for later in range(mode, n_modes + 1):
            triangle[mode, later] = _dot(rows, channel, mode, later)
        inverse = triangle[mode, mode] = 1 / triangle[mode, mode]
        for first in columns:
            own = simd.vectors(rows, first)
            direction = own[channel, mode]
            for later in range(mode + 1, n_modes + 1):
                own[channel, later] -= triangle[mode, later] * inverse * direction
            own[channel, mode] = np.sqrt(inverse) * direction
    for mode in range(n_modes - 1, -1, -1):
        total = triangle[mode, n_modes]
        for later in range(mode + 1, n_modes):
            total -= triangle[mode, later] * amplitudes[channel, later]
        amplitudes[channel, mode] = total * triangle[mode, mode]
    return _dot(rows, channel, n_modes, n_modes)


@kernel
def _dot(rows: Floats, channel: int, one: int, other: int) -> float:
    total = simd.zero(simd.vectors(rows, 0))
    for first in range(0, rows.shape[2], WIDTH):
        own = simd.vectors(rows, first)
        total += own[channel, one] * own[channel, other]
    return float(simd.total(total))


@kernel
def _linearise(data: Profiles, fit: _Fit, overlaps: Floats, normal: Floats) -> None:
    """Fill in the upper triangle of the Gauss-Newton matrix, and then the right-hand side.

    Kaufman's Jacobian is the slopes less their part in the basis, whose `overlaps` are therefore
    taken off the slopes' inner products.
    """
    rows, size, n_modes = fit.rows, len(normal), len(overlaps)
    slopes = n_modes + 1
    normal.fill(0)
    for channel in range(len(data.means)):
        for first in range(0, len(data.radii), WIDTH):
            waves, own = simd.vectors(fit.waves, first), simd.vectors(rows, first)
            for mode in range(n_modes):
                scale = fit.amplitudes[channel, mode] * simd.vectors(data.weights, first)[channel]
                own[channel, slopes + 2 * mode] = scale * waves[1, mode]
                own[channel, slopes + 2 * mode + 1] = scale * waves[2, mode]
        for row in range(size):
            for mode in range(n_modes):
                overlaps[mode, row] = _dot(rows, channel, slopes + row, mode)
            for column in range(row, size):
                normal[row, column] += _dot(rows, channel, slopes + row, slopes + column)
            normal[row, size] += _dot(rows, channel, slopes + row, n_modes)
        for first in range(0, size, WIDTH):
            for row in range(size):
                total = simd.vectors(normal, first)[row]
                for mode in range(n_modes):
                    total -= overlaps[mode, row] * simd.vectors(overlaps, first)[mode]
                simd.vectors(normal, first)[row] = total


@kernel
def _hold_at_limits(modes: Floats, limits: Floats, normal: Floats) -> None:
    size = len(normal)
    for row in range(size):
        value, pull = modes[row // 2, row % 2], normal[row, size]
        if (value <= 0 and pull < 0) or (value >= limits[row % 2] and pull > 0):
            normal[row, size] = 0.0
            for other in range(size):
                normal[row, other] = normal[other, row] = 0.0


@kernel
def _solve(normal: Floats, damping: float, reduced: Floats, step: Floats) -> None:
    """Solve the damped normal equations for `step`, by elimination in the upper triangle."""
    size, floor, columns = len(normal), 1e-300, range(0, normal.shape[1], WIDTH)
    for row in range(size):
        floor = max(floor, 1e-6 * normal[row, row])
        for first in columns:
            simd.vectors(reduced, first)[row] = simd.vectors(normal, first)[row]
    for row in range(size):
        extra = damping * (max(normal[row, row], 0.0) + floor)
        inverse = step[row] = 1 / (max(reduced[row, row], 0.0) + extra)
        for first in columns:
            own = simd.vectors(reduced, first)
            pivot = inverse * own[row]
            for later in range(row + 1, size):
                own[later] -= reduced[row, later] * pivot
    for row in range(size - 1, -1, -1):
        step[row] *= reduced[row, size]
        for earlier in range(row):
            reduced[earlier, size] -= reduced[earlier, row] * step[row]
