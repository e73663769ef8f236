"""Among patterns that fit equally well, take the tightest cone around the stars."""

from functools import partial

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.channels.blocks import unpack
from nmf_core.channels.descent import Minimum, descend, unit_sum
from nmf_core.channels.matching import match_channels
from nmf_core.channels.search import TIE
from nmf_core.channels.sweep import Derivatives, Objective

_PENALTY_WEIGHTS = (1e4 * TIE, 1e2 * TIE, TIE)


def tighten(objective: Objective, best: Minimum, precision: float = 1e-9) -> Minimum | None:
    """Return the tightest patterns that fit as well as `best`, or None if there are none.

    The descent restarts from the most extreme stars, with a weak penalty on leaving them. The
    fitted stars f P are the same for all tied patterns, so the result does not depend on which
    of them `best` is. `precision` is the squared distance in the patterns at which to stop.
    """
    anchors = _extreme_stars(objective.solve(best.patterns), best.patterns)
    if anchors is None:
        return None
    anchors = anchors[match_channels(best.patterns, anchors)]

    def penalised(strength: float, patterns: Floats) -> Derivatives:
        loss, gradient, curvature = objective(patterns)
        difference = (patterns - anchors).ravel()
        return Derivatives(
            loss + strength * float(difference @ difference),
            gradient + strength * difference,
            curvature + strength * np.eye(len(difference)),
        )

    # Under a weak penalty a single star can stall the descent, so it is weakened in stages.
    patterns = anchors
    for weight in _PENALTY_WEIGHTS:
        evaluate = partial(penalised, weight * best.loss)
        tolerance = precision * weight
        patterns, _, converged = descend(evaluate, patterns, tolerance=tolerance, damping=1e-6)
    loss = objective(patterns).loss
    return Minimum(patterns, loss, converged) if loss < best.loss * (1 + TIE) else None


def _extreme_stars(blocked_coefficients: Floats, patterns: Floats) -> Floats | None:
    """Successive projection on the unit-sum rows of f P. None if they span too few directions."""
    coefficients = unpack(blocked_coefficients)
    fractions = unit_sum(coefficients[coefficients.any(axis=1)])
    # M coordinates in which distances are those between the K-element rows.
    remainder = fractions @ np.linalg.qr(patterns.T).R.T
    chosen = []
    for _ in patterns:
        lengths = np.einsum("ij,ij->i", remainder, remainder)
        star = int(lengths.argmax())
        if lengths[star] < 1e-8:
            return None
        chosen.append(star)
        remainder -= np.outer(remainder @ remainder[star] / lengths[star], remainder[star])
    return fractions[chosen] @ patterns
