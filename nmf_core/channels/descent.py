"""Variable projection: damped Gauss-Newton steps in the patterns, down to a local minimum."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.channels.step import bfgs_update, bounded_step, penalise_rescaling
from nmf_core.channels.sweep import Derivatives

_MOST_STEPS = 600
_MIN_DAMPING = 1e-11
_BFGS_MEMORY = 6
_BFGS_THRESHOLD = 3e-4


class Minimum(NamedTuple):
    """The patterns at which a descent ended, their loss, and whether it converged."""

    patterns: Floats
    loss: float
    converged: bool


def unit_sum(rows: Floats) -> Floats:
    """Rescale each row to sum to 1."""
    return rows / rows.sum(axis=1, keepdims=True)


def descend(
    evaluate: Callable[[Floats], Derivatives], patterns: Floats, *, tolerance: float, damping: float
) -> Minimum:
    """Minimise the loss from the starting `patterns` by Levenberg-Marquardt steps.

    `evaluate` gives the loss and its derivatives, and `damping` is that of the first step. The
    descent stops when a step is predicted to lower the loss by under `tolerance` times the loss.
    """
    current = evaluate(patterns)
    penalise_rescaling(current.curvature, len(patterns))
    # Gauss-Newton alone converges slowly where the residuals are as large as a weak channel.
    moves: deque[Floats] = deque(maxlen=_BFGS_MEMORY)
    changes: deque[Floats] = deque(maxlen=_BFGS_MEMORY)
    tried_undamped = False
    for _ in range(_MOST_STEPS):
        step, predicted = bounded_step(
            patterns.ravel(), current.gradient, current.curvature, damping
        )
        if abs(predicted) <= tolerance * current.loss:
            if tried_undamped:
                return Minimum(patterns, current.loss, converged=True)
            # Damping can hide a long, shallow slope.
            damping, tried_undamped = _MIN_DAMPING, True
            continue
        trial: Floats = patterns + step.reshape(patterns.shape)
        if not (predicted > 0 and trial.any(axis=1).all()):
            damping *= 10
            continue
        trial = unit_sum(trial)
        proposed = evaluate(trial)
        decrease = current.loss - proposed.loss
        if not decrease > 0:
            damping = max(damping * 8, np.sqrt(damping * 1e-3))
            continue
        penalise_rescaling(proposed.curvature, len(patterns))
        if decrease < _BFGS_THRESHOLD * current.loss:
            moves.append((trial - patterns).ravel())
            changes.append(proposed.gradient - current.gradient)
            bfgs_update(proposed.curvature, np.array(moves), np.array(changes))
        tried_undamped &= decrease < 30 * tolerance * current.loss
        damping = max(damping * max(0.1, 1 - (2 * decrease / predicted - 1) ** 3), _MIN_DAMPING)
        patterns, current = trial, proposed
    return Minimum(patterns, current.loss, converged=False)
