"""Variable projection: damped Gauss-Newton steps in the patterns, down to a local minimum."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.channels.step import bounded_step, fix_scales, learn_secants
from nmf_core.channels.sweep import Slope

_MOST_STEPS = 600
_LEAST_DAMPING = 1e-11
_SECANTS = 6
_NEARBY = 3e-4


class Minimum(NamedTuple):
    patterns: Floats
    loss: float
    converged: bool


def unit_sum(rows: Floats) -> Floats:
    return rows / rows.sum(axis=1, keepdims=True)


def descend(
    slope_at: Callable[[Floats], Slope], patterns: Floats, *, tolerance: float, damping: float
) -> Minimum:
    """Stop when a step promises to lower the loss by less than `tolerance` times itself."""
    here = slope_at(patterns)
    fix_scales(here.curvature, len(patterns))
    # Gauss-Newton alone converges slowly where the residuals are as large as a weak channel.
    moves: deque[Floats] = deque(maxlen=_SECANTS)
    changes: deque[Floats] = deque(maxlen=_SECANTS)
    tried_undamped = False
    for _ in range(_MOST_STEPS):
        step, promised = bounded_step(patterns.ravel(), here.gradient, here.curvature, damping)
        if abs(promised) <= tolerance * here.loss:
            if tried_undamped:
                return Minimum(patterns, here.loss, converged=True)
            # Damping can hide a long, shallow slope.
            damping, tried_undamped = _LEAST_DAMPING, True
            continue
        trial: Floats = patterns + step.reshape(patterns.shape)
        if not (promised > 0 and trial.any(axis=1).all()):
            damping *= 10
            continue
        trial = unit_sum(trial)
        there = slope_at(trial)
        fall = here.loss - there.loss
        if not fall > 0:
            damping = max(damping * 8, np.sqrt(damping * 1e-3))
            continue
        fix_scales(there.curvature, len(patterns))
        if fall < _NEARBY * here.loss:
            moves.append((trial - patterns).ravel())
            changes.append(there.gradient - here.gradient)
            learn_secants(there.curvature, np.array(moves), np.array(changes))
        tried_undamped &= fall < 30 * tolerance * here.loss
        damping = max(damping * max(0.1, 1 - (2 * fall / promised - 1) ** 3), _LEAST_DAMPING)
        patterns, here = trial, there
    return Minimum(patterns, here.loss, converged=False)
