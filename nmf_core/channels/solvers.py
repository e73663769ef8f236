"""The two ways to find the patterns: ours, and the papers' multiplicative updates."""

from dataclasses import dataclass

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.channels.blocks import Blocks, unpack
from nmf_core.channels.descent import unit_sum
from nmf_core.channels.search import ENOUGH_FINDS, TIE, search
from nmf_core.channels.sweep import Objective
from nmf_core.channels.tiebreak import tighten
from nmf_core.progress import Pulse

_CLOSE_LOSS = 2e-3
"""Minima this close swap places between subsamples, so the search may have lost a lower one."""


@dataclass(frozen=True)
class Solution:
    """The patterns that a solver found, and how reliably it found them."""

    patterns: Floats
    starts: int
    finds: int
    tie_broken: bool = False
    doubt: str | None = None
    """Why another seed may give other channels."""


def variable_projection(
    blocks: Blocks, n_channels: int, n_starts: int | None, rng: np.random.Generator, pulse: Pulse
) -> Solution:
    """Find the best patterns from many starts, break ties, and say if they are undetermined."""
    (winner, *rivals), starts = search(blocks, n_channels, n_starts, rng, pulse)
    best, finds, tied = winner.minimum, winner.finds, False
    objective = Objective(blocks, n_channels, pulse)
    objective.solve(best.patterns)
    doubt = None
    if objective.has_underconstrained_face():
        pulse.start("Finding the tightest cone")
        tied = winner.is_tied
        # A face with under M - 1 stars can rotate, even if all starts stopped at the same place.
        face_is_free = objective.fewest_on_a_face() < n_channels - 1
        if tightest := tighten(objective, best):
            if tightest.loss < best.loss * (1 - TIE):
                finds = 0
            best = tightest
        elif tied:
            doubt = "different patterns fit equally well"
        elif face_is_free:
            doubt = "too few stars lie on the patterns' boundary to fix it"
    if not best.converged:
        doubt = "the fit did not converge"
    elif finds < min(ENOUGH_FINDS, starts):
        doubt = f"only {finds} of {starts} starts found the best fit"
    elif rivals and (gap := rivals[0].minimum.loss / winner.minimum.loss - 1) < _CLOSE_LOSS:
        doubt = f"other patterns fit almost as well (loss higher by {100 * gap:.2g}%)"
    return Solution(best.patterns, starts, finds, tied and doubt is None, doubt)


def multiplicative(
    blocks: Blocks, n_channels: int, n_updates: int, rng: np.random.Generator, pulse: Pulse
) -> Solution:
    """Find patterns with the papers' multiplicative updates, from one random start."""
    values, weights = unpack(blocks.values), unpack(blocks.weights)
    _, patterns = multiplicative_updates(values, weights, n_channels, n_updates, rng, pulse)
    doubt = "the multiplicative solver makes one start and stops short of the minimum"
    return Solution(unit_sum(patterns), starts=1, finds=1, doubt=doubt)


def multiplicative_updates(
    values: Floats,
    weights: Floats,
    n_channels: int,
    n_updates: int,
    rng: np.random.Generator,
    pulse: Pulse | None = None,
) -> tuple[Floats, Floats]:
    """Run equation 8 of Paper I. Return f (stars, M) and P (M, elements), not normalised."""
    tiny = 1e-12
    coefficients = rng.random((len(values), n_channels))
    patterns = rng.random((n_channels, values.shape[1]))
    weighted = weights * values
    fitted = np.empty_like(weighted)
    pulse = pulse or Pulse()
    pulse.start("Multiplicative updates", n_updates)
    for _ in range(n_updates):
        np.multiply(weights, np.matmul(coefficients, patterns, out=fitted), out=fitted)
        patterns *= (coefficients.T @ weighted) / (coefficients.T @ fitted + tiny)
        np.multiply(weights, np.matmul(coefficients, patterns, out=fitted), out=fitted)
        coefficients *= (weighted @ patterns.T) / (fitted @ patterns.T + tiny)
        pulse.beat(1)
    return coefficients, patterns
