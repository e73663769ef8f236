"""Fitting one bootstrap resample: on all stars, or on a stand-in that costs far less."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.channels.blocks import LANES, Blocks
from nmf_core.channels.descent import descend
from nmf_core.channels.matching import match_channels
from nmf_core.channels.sweep import Objective, Slope
from nmf_core.channels.tiebreak import tighten
from nmf_core.parallel import chunks, thread_map
from nmf_core.progress import Pulse

_STAND_IN_BLOCKS = 64
_PRECISION = 0.01
"""A resample stops within this share of one average star's chi^2 of its minimum."""


def settle(blocks: Blocks, start: Floats, pulse: Pulse, tolerance: float) -> Floats:
    """The nearest minimum, with ties broken as in a full fit and the channels in their order."""
    objective = Objective(blocks, len(start), pulse)
    best = descend(objective, start, tolerance=tolerance, damping=1e-5)
    objective.solve(best.patterns)
    if objective.is_loosely_held():
        best = tighten(objective, best) or best
    return best.patterns[match_channels(start, best.patterns)]


@dataclass(frozen=True)
class PlainResampler:
    """Draws as many stars as there are. One that is drawn twice gets twice the weight."""

    blocks: Blocks
    n_stars: int
    centre: Floats
    pulse: Pulse

    def draw(self, rng: np.random.Generator) -> Floats:
        counts = np.bincount(rng.integers(self.n_stars, size=self.n_stars))
        drawn = np.flatnonzero(counts)
        resample = self.blocks.take(*np.divmod(drawn, LANES))
        repeats = np.zeros(len(resample) * LANES)
        repeats[: len(drawn)] = counts[drawn]
        resample.weights[:] *= repeats.reshape(-1, 1, LANES)
        return settle(resample, self.centre, self.pulse, _PRECISION / self.n_stars)


@dataclass(frozen=True)
class TiltedResampler:
    """Minimises the loss of a subsample, tilted so that its gradient is that of the resample.

    How far a resample moves the patterns is set by its gradient at `centre` and by the curvature.
    The gradient comes from all stars, outliers included, by resampling the shuffled blocks. The
    subsample lends only its curvature, which varies little between samples.
    """

    stand_in: Blocks
    scale: float
    """All stars over those of the stand-in."""
    gradients: Floats
    """Of each block at `centre`, (blocks, M, elements)."""
    n_stars: int
    centre: Floats
    pulse: Pulse

    @classmethod
    def if_sound(
        cls, blocks: Blocks, n_stars: int, centre: Floats, pulse: Pulse
    ) -> "TiltedResampler | None":
        """None where a subsample would save little, or has too few stars to hold every face."""
        size = _STAND_IN_BLOCKS
        while 2 * size <= len(blocks):
            objective = Objective(blocks[:size], len(centre), pulse)
            objective.solve(centre)
            if not objective.is_loosely_held():
                of_part = partial(_block_gradients, blocks, centre, pulse)
                gradients = np.concatenate(thread_map(of_part, chunks(len(blocks), 32)))
                scale = n_stars / (size * LANES)
                return cls(blocks[:size], scale, gradients, n_stars, centre, pulse)
            size *= 2
        return None

    def draw(self, rng: np.random.Generator) -> Floats:
        n_blocks = len(self.gradients)
        wanted = self.gradients[rng.integers(n_blocks, size=n_blocks)].sum(axis=0)
        tilt = wanted / self.scale - self.gradients[: len(self.stand_in)].sum(axis=0)
        objective = Objective(self.stand_in, len(self.centre), self.pulse)

        def tilted(patterns: Floats) -> Slope:
            loss, gradient, curvature = objective(patterns)
            # Steps are rescaled to unit sum, which takes this part of the tilt away.
            across = tilt - np.sum(tilt * patterns, axis=1, keepdims=True)
            rise = 2 * float(np.sum(tilt * (patterns - self.centre)))
            return Slope(loss + rise, gradient + across.ravel(), curvature)

        return descend(
            tilted, self.centre, tolerance=_PRECISION / self.n_stars, damping=1e-5
        ).patterns


def _block_gradients(blocks: Blocks, patterns: Floats, pulse: Pulse, part: slice) -> Floats:
    own = blocks[part]
    coefficients = Objective(own, len(patterns), pulse).solve(patterns)
    pulls = own.weights * (patterns.T @ coefficients - own.values)
    return np.asarray(coefficients @ pulls.transpose(0, 2, 1))
