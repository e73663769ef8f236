"""The search for the best damped radial modes among many local minima.

A set of D modes is an array (D, 2), as in `mode_descent`. The search keeps the best few sets for
every D, and tries each new one with a mode added, split, dropped or replaced.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.ndimage import maximum_filter

from nmf_core.analysis.mode_descent import Profiles, best_amplitudes, descend
from nmf_core.arrays import Floats, Mask
from nmf_core.parallel import ProgressReporter

# At the Nyquist limit a mode vanishes at every bin centre, and is free to swing between them.
_SHARE_OF_NYQUIST = 0.9
# Without a prior there is often no minimum: modes merge while their amplitudes grow and cancel.
_AMPLITUDE_PRIOR = 20
"""The width of the Gaussian prior on an amplitude, in units of the largest mean."""
_SCANNED_DAMPINGS = np.array([0, 0.04, 0.15, 0.4, 1])
_FEWEST_PEAKS = 4
_PAIR_SPACING = 0.02
_SPLIT_SCATTER = 0.1
_MOST_REDRAWN = 5
_ROUNDS = 3
_STARTS_PER_KEPT_SET = 5
_SHORT_TRIAL, _LONG_TRIAL, _FULL_DESCENT = 5, 7, 30
_LAST_DESCENT = 150
_SAME_CHI2, _SAME_WAVENUMBERS = 1e-3, 0.2


@dataclass(frozen=True)
class ModeProblem:
    """Binned means that are to be fitted with one set of modes."""

    radii: Floats
    width: float
    means: Floats
    """The mean fractions, with shape (channels, bins)."""
    weights: Floats
    """The inverse errors of the means."""

    @cached_property
    def limits(self) -> Floats:
        """The largest a, an e-fold in a bin, and the largest b."""
        return np.array([1, _SHARE_OF_NYQUIST * np.pi]) / self.width

    def improve(self, starts: Floats, steps: int = _FULL_DESCENT) -> tuple[Floats, Floats]:
        """Descend from (starts, D, 2); return the distinct results and their chi^2, best first."""
        data = self._with_prior(starts.shape[1])
        return _distinct(*descend(np.ascontiguousarray(starts), data, self.limits, steps))

    def best_of(self, starts: Floats) -> Floats:
        """Return the lowest minimum that any of the (starts, D, 2) leads to."""
        return np.asarray(self.improve(starts, _LAST_DESCENT)[0][0])

    def amplitudes(self, modes: Floats) -> Floats:
        """Return the amplitudes (channels, D) of exp(-a (R - radii[0])) cos(b R)."""
        return best_amplitudes(modes, self._with_prior(len(modes)))

    def best_additions(self, sets: Floats, pair: bool = False) -> Floats:
        """Extend each of the (sets, D, 2) by each of the few modes that would help it most.

        With `pair`, add two modes of nearly one wavenumber, which act as a wave of any phase.
        """
        grid, candidates = self._scan
        basis = np.linalg.qr(self._weighted_waves(sets).mT)[0]
        target = (self.means * self.weights)[..., None]
        residuals = target - basis @ (basis.mT @ target)
        gains: Floats = np.zeros((len(sets), len(grid)))
        for waves in candidates[: 1 + pair]:
            overlaps = waves @ basis
            novelty = np.maximum(1 - np.einsum("...d,...d", overlaps, overlaps), 1e-9)
            gains += ((waves @ residuals)[..., 0] ** 2 / novelty).sum(axis=1)
        gains = gains.reshape(len(sets), len(_SCANNED_DAMPINGS), -1)
        cross = np.array([[[0, 1, 0], [1, 1, 1], [0, 1, 0]]])
        gains *= gains == maximum_filter(gains, footprint=cross)
        count = _FEWEST_PEAKS + sets.shape[1]  # the more modes, the more rivals for the next
        peaks = np.argsort(-gains.reshape(len(sets), -1), axis=1)[:, :count]
        added = grid[peaks.ravel(), : 1 + pair]
        return np.concatenate([sets.repeat(count, axis=0), added], axis=1)

    @cached_property
    def _scan(self) -> tuple[Floats, Floats]:
        """A grid of pairs of modes, and their orthonormal waves (2, channels, pairs, bins)."""
        wavenumbers = np.linspace(0, 1, 2 * len(self.radii))
        grid = np.stack(np.meshgrid(_SCANNED_DAMPINGS, wavenumbers, indexing="ij"), axis=-1)
        grid = grid.reshape(-1, 1, 2) * self.limits + np.array([[0, 0], [0, _PAIR_SPACING]])
        waves = np.linalg.qr(self._weighted_waves(grid).mT)[0]
        return grid, np.ascontiguousarray(waves.transpose(3, 1, 0, 2))

    def _weighted_waves(self, modes: Floats) -> Floats:
        """Evaluate modes (..., D, 2) at the bins, over the errors: (..., channels, D, bins)."""
        a, b = modes[..., None, :, :1], modes[..., None, :, 1:]
        waves = np.exp(-a * (self.radii - self.radii[0])) * np.cos(b * self.radii)
        return np.asarray(waves * self.weights[:, None])

    @cached_property
    def _with_prior(self) -> Callable[[int], Profiles]:
        """Gives the data for so many modes, with the prior on their amplitudes."""
        weight = 1 / (_AMPLITUDE_PRIOR * np.abs(self.means).max())
        data = self.radii, self.width, self.means, self.weights
        return cache(lambda n_modes: Profiles.of(*data, np.full(n_modes, weight)))


def search_modes(
    problem: ModeProblem,
    most_modes: int,
    starts: int,
    rng: np.random.Generator,
    reporter: ProgressReporter,
) -> list[Floats]:
    """Return the best set of modes for each D from 1 to `most_modes`."""
    # One D more than is wanted, because dropping a mode reaches minima that adding one does not.
    pools = _Pools(problem, most_modes + 1, max(starts // _STARTS_PER_KEPT_SET, 2))
    draws = -(-starts // (_ROUNDS + 1))
    pools.offer(problem.best_additions(np.empty((1, 0, 2))), _SHORT_TRIAL)
    for round_number in range(_ROUNDS):
        for n_modes in range(1, most_modes + 2):
            if round_number == 0:
                # Most of a profile's power is in slow, gently damped modes.
                shares = rng.random((draws, n_modes, 2)) ** np.array([3, 2])
                pools.offer(shares * problem.limits, _SHORT_TRIAL)
            span = float(np.ptp(problem.radii))
            pools.offer(_redraw_slow_modes(pools.sets[n_modes], draws, span, rng), _LONG_TRIAL)
            while len(sets := pools.unexplored(n_modes)):
                reporter.update()
                _explore(pools, sets, rng)
            reporter.update(round_number == 0 and n_modes > 1)
    best = [pools.sets[1][0]]
    for n_modes in range(2, most_modes + 1):  # so that a larger D never fits worse
        grown = problem.best_additions(best[-1][None])
        best.append(problem.best_of(np.concatenate([pools.sets[n_modes], grown])))
    return best


class _Pools:
    """The best distinct sets of modes found so far, for each D."""

    def __init__(self, problem: ModeProblem, most_modes: int, size: int) -> None:
        self.problem, self.most_modes, self.size = problem, most_modes, size
        counts = range(1, most_modes + 1)
        self.sets: dict[int, Floats] = {n: np.empty((0, n, 2)) for n in counts}
        self._chi2: dict[int, Floats] = {n: np.empty(0) for n in counts}
        self._explored: dict[int, Floats] = {n: np.empty((0, 2)) for n in counts}

    def offer(self, starts: Floats, trial_steps: int) -> None:
        """Take a few steps from every start, and follow the most promising to their minima."""
        n_modes = starts.shape[1]
        sets, chi2 = self.problem.improve(starts, trial_steps)
        known = _are_copies(_signatures(sets, chi2), self._signatures(n_modes)).any(axis=1)
        sets, chi2 = self.problem.improve(sets[~known][: self.size // 2])
        sets, chi2 = _distinct(
            np.concatenate([sets, self.sets[n_modes]]), np.concatenate([chi2, self._chi2[n_modes]])
        )
        self.sets[n_modes], self._chi2[n_modes] = sets[: self.size], chi2[: self.size]

    def unexplored(self, n_modes: int) -> Floats:
        """Return the sets that no earlier call has returned."""
        signatures, explored = self._signatures(n_modes), self._explored[n_modes]
        new = ~_are_copies(signatures, explored).any(axis=1)
        self._explored[n_modes] = np.concatenate([explored, signatures[new]])
        return self.sets[n_modes][new]

    def _signatures(self, n_modes: int) -> Floats:
        return _signatures(self.sets[n_modes], self._chi2[n_modes])


def _explore(pools: _Pools, sets: Floats, rng: np.random.Generator) -> None:
    problem, n_modes = pools.problem, sets.shape[1]
    if n_modes < pools.most_modes:
        pools.offer(problem.best_additions(sets), _SHORT_TRIAL)
        pools.offer(_split_modes(sets, 1, rng), _LONG_TRIAL)
    if n_modes + 1 < pools.most_modes:
        pools.offer(_split_modes(sets[: pools.size // 2], 2, rng), _LONG_TRIAL)
        pools.offer(problem.best_additions(sets, pair=True), _SHORT_TRIAL)
    if n_modes > 4:
        pools.offer(_merge_neighbours(sets[: pools.size // 2], rng), _LONG_TRIAL)
    if n_modes > 1:
        fewer = np.concatenate([np.delete(sets, mode, axis=1) for mode in range(n_modes)])
        fewer = problem.improve(fewer, 1)[0][: 2 * pools.size]
        pools.offer(fewer, _SHORT_TRIAL)
        pools.offer(problem.best_additions(fewer), _SHORT_TRIAL)


def _merge_neighbours(sets: Floats, rng: np.random.Generator) -> Floats:
    """Gather each run of two or three modes of neighbouring wavenumbers near their mean."""
    ordered = np.take_along_axis(sets, np.argsort(sets[..., 1:], axis=1), axis=1)
    merged = []
    for length in (2, 3):
        for first in range(sets.shape[1] - length + 1):
            merged.append(ordered.copy())
            run = merged[-1][:, first : first + length]
            centre = run.mean(axis=1, keepdims=True)
            run[:] = np.abs(rng.normal(centre, _SPLIT_SCATTER, run.shape))
    return np.concatenate(merged)


def _split_modes(sets: Floats, copies: int, rng: np.random.Generator) -> Floats:
    """Extend each set by near copies of each of its modes in turn."""
    added = sets.reshape(-1, 1, 2).repeat(copies, axis=1)
    added = np.abs(rng.normal(added, _SPLIT_SCATTER))
    return np.concatenate([sets.repeat(sets.shape[1], axis=0), added], axis=1)


def _redraw_slow_modes(sets: Floats, draws: int, span: float, rng: np.random.Generator) -> Floats:
    """Replace the slowest few modes, which trade off against one another, with random ones."""
    chosen, n_modes = sets[rng.integers(len(sets), size=draws)], sets.shape[1]
    chosen = np.take_along_axis(chosen, np.argsort(chosen[..., 1:], axis=1), axis=1)
    counts = rng.integers(min(n_modes, _MOST_REDRAWN), size=(draws, 1, 1)) + 1
    # Up to six e-folds and two cycles across the profile.
    slow = rng.random(chosen.shape) * rng.random((draws, 1, 1)) * np.array([6, 12]) / span
    return np.where(np.arange(n_modes)[:, None] < counts, slow, chosen)


def _distinct(sets: Floats, chi2: Floats) -> tuple[Floats, Floats]:
    """Sort by chi^2, and drop each set that is a copy of a better one."""
    order = np.argsort(chi2, kind="stable")
    signatures = _signatures(sets[order], chi2[order])
    kept = order[~np.tril(_are_copies(signatures, signatures), -1).any(axis=1)]
    return sets[kept], chi2[kept]


def _signatures(sets: Floats, chi2: Floats) -> Floats:
    """Return two numbers for each set, scaled so that those of copies differ by less than 1."""
    scaled = np.log(chi2 + 1) / _SAME_CHI2, sets[..., 1].sum(axis=1) / _SAME_WAVENUMBERS
    return np.array(scaled).T


def _are_copies(first: Floats, second: Floats) -> Mask:
    close = np.abs(first[:, None] - second) < 1
    return np.asarray(close[..., 0] & close[..., 1])
