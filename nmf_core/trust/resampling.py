"""Fitting one bootstrap resample: on all stars, or on a few thousand that stand in for them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nmf_core.arrays import Floats, Integers
from nmf_core.channels.blocks import BLOCKS_PER_TASK, LANES, Blocks
from nmf_core.channels.descent import descend
from nmf_core.channels.matching import match_channels
from nmf_core.channels.sweep import Objective
from nmf_core.channels.tiebreak import tighten
from nmf_core.parallel import chunks, thread_map
from nmf_core.progress import Pulse

SUBSAMPLE_STARS = 4096
"""Drawn evenly. The stars that matter more than others come on top."""

_SUBSAMPLES = 12
"""One subsample's curvature alone would scale the errors by up to a quarter."""
_NEAR_A_FACE = 200
_NEAR_A_CORNER = 20
_STRONGEST_PULLS = 100
_CALIBRATION_STEPS = 30
_PRECISION = 0.01
"""A resample stops within this share of one average star's chi^2 of its minimum."""
_TIE_PRECISION = 1e-6
_STARS_TO_PIN_A_FACE = 2
"""For each channel. The tie-break is slow, and hardly moves a face that holds this many."""


def settle(
    blocks: Blocks, start: Floats, pulse: Pulse, tolerance: float, precision: float
) -> tuple[Floats, bool]:
    """Descend to the nearest minimum. Return it in the order of `start`, and whether it is tied.

    Ties are broken as in a full fit, to `precision`.
    """
    objective = Objective(blocks, len(start), pulse)
    best = descend(objective, start, tolerance=tolerance, damping=1e-5)
    holding = objective.fewest_on_a_face()
    if holding < _STARS_TO_PIN_A_FACE * len(start):
        best = tighten(objective, best, precision) or best
    return best.patterns[match_channels(start, best.patterns)], holding < len(start)


@dataclass(frozen=True)
class PlainResampler:
    """Draws as many stars as there are. One that is drawn twice gets twice the weight."""

    blocks: Blocks
    n_stars: int
    centre: Floats
    pulse: Pulse

    def draw(self, rng: np.random.Generator) -> Floats:
        """Return the patterns of one resample."""
        return self.fit(self.blocks, np.bincount(rng.integers(self.n_stars, size=self.n_stars)))

    def fit(self, blocks: Blocks, repeats: Floats | Integers) -> Floats:
        """Return the patterns of `blocks` with each star counted `repeats` times."""
        drawn = np.flatnonzero(repeats)
        resample = blocks.take(*np.divmod(drawn, LANES))
        factors = np.zeros(len(resample) * LANES)
        factors[: len(drawn)] = repeats[drawn]
        resample.weights[...] *= factors.reshape(-1, 1, LANES)
        tolerance = _PRECISION / self.n_stars
        return settle(resample, self.centre, self.pulse, tolerance, _TIE_PRECISION)[0]


class CondensedResampler:
    """Fits a weighted subsample whose gradient at the centre is that of a resample of all stars.

    How far a resample moves the patterns is set by that gradient and by the curvature. The
    gradient comes from all stars, by resampling the shuffled blocks. The subsample lends only its
    curvature, and several take turns at it. Stars that can move the patterns on their own
    are all kept, and resampled one by one.
    """

    def __init__(self, plain: PlainResampler, rng: np.random.Generator) -> None:
        self._plain = plain
        blocks, centre = plain.blocks, plain.centre
        coefficients = Objective(blocks, len(centre), plain.pulse).solve(centre)

        # A star's gradient is the outer product of its coefficients and its pulls.
        def over_pulls(work: Callable[[Floats, Floats], Floats]) -> Floats:
            def piece(part: slice) -> Floats:
                own, stars = coefficients[part], blocks[part]
                return work(own, stars.weights * (centre.T @ own - stars.values))

            return np.concatenate(thread_map(piece, chunks(len(blocks), BLOCKS_PER_TASK)))

        strength = over_pulls(lambda own, pulls: (pulls**2).sum(axis=1) * (own**2).sum(axis=1))
        chances = _chances(coefficients, strength.ravel()[: plain.n_stars])
        self._subsamples = []
        for _ in range(_SUBSAMPLES):
            plain.pulse.beat()
            self._subsamples.append(_Subsample(blocks, coefficients, centre, chances, rng))
        certain, lanes = np.divmod(np.flatnonzero(chances == 1), LANES)
        coefficients[certain, :, lanes] = 0
        gradients = over_pulls(lambda own, pulls: own @ pulls.transpose(0, 2, 1))
        self._of_blocks = gradients.reshape(len(blocks), -1)

    def draw(self, rng: np.random.Generator) -> Floats:
        """Return the patterns of one resample."""
        n_blocks = len(self._of_blocks)
        subsample = self._subsamples[rng.integers(_SUBSAMPLES)]
        repeats = subsample.calibrated(
            self._of_blocks[rng.integers(n_blocks, size=n_blocks)].sum(0)
        )
        if repeats is None:
            return self._plain.draw(rng)
        repeats[subsample.certain] = rng.poisson(size=np.count_nonzero(subsample.certain))
        return self._plain.fit(subsample.blocks, repeats)


class _Subsample:
    """One subsample, in which each star is kept with its chance."""

    def __init__(
        self,
        blocks: Blocks,
        coefficients: Floats,
        patterns: Floats,
        chances: Floats,
        rng: np.random.Generator,
    ) -> None:
        kept = np.flatnonzero(rng.random(len(chances)) < chances)
        places = np.divmod(kept, LANES)
        self.blocks = blocks.take(*places)
        self.certain = chances[kept] == 1
        self._base = np.where(self.certain, 0, 1 / chances[kept])
        own, values, weights = (
            array[places[0], :, places[1]]
            for array in (coefficients, blocks.values, blocks.weights)
        )
        pull = weights * (own @ patterns - values)
        self._gradients = (own[:, :, None] * pull[:, None]).reshape(len(kept), -1)
        spread = (self._gradients.T * self._base) @ self._gradients
        self._inverse = np.linalg.pinv(spread, rcond=1e-10, hermitian=True)

    def calibrated(self, gradient: Floats) -> Floats | None:
        """The weights nearest the subsample's own that give this gradient, if any are positive."""
        lean, repeats = np.zeros(len(gradient)), self._base.copy()
        for _ in range(_CALIBRATION_STEPS):
            # Not BLAS, which would start threads of its own.
            missing = gradient - np.einsum("i,ij->j", repeats, self._gradients)
            step = np.einsum("ij,j->i", self._inverse, missing)
            # In units of the gradient's variance between resamples.
            if np.sum(missing * step) < 1e-3:
                return repeats
            lean += step
            repeats = self._base * np.maximum(1 + np.einsum("ij,j->i", self._gradients, lean), 0)
        return None


def _chances(coefficients: Floats, strength: Floats) -> Floats:
    """Each star's chance to be in a subsample: 1 for the most extreme, falling as 1 / rank."""
    n_stars = len(strength)
    totals = np.maximum(coefficients.sum(axis=1), np.finfo(float).tiny)
    even = SUBSAMPLE_STARS / n_stars
    chances = np.full(n_stars, even)

    def favour(lowest: Floats, certain: int) -> None:
        ordered = np.sort(lowest)[: int(certain / even) + 1]
        stars = np.flatnonzero(lowest < ordered[-1])
        ranks = np.searchsorted(ordered, lowest[stars], side="right")
        chances[stars] = np.maximum(chances[stars], certain / ranks)

    favour(-strength, _STRONGEST_PULLS)
    for amounts in coefficients.transpose(1, 0, 2):
        channel = (amounts / totals).ravel()[:n_stars]
        favour(channel, _NEAR_A_FACE)
        favour(-channel, _NEAR_A_CORNER)
    return np.minimum(chances, 1)
