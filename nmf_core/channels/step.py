"""The linear algebra of one damped step in the patterns."""

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.compiled import kernel

_ROUNDS = 8


@kernel
def bounded_step(
    position: Floats, gradient: Floats, curvature: Floats, damping: float
) -> tuple[Floats, float]:
    """Minimise the damped quadratic model subject to `position + step >= 0`.

    Returns the step and the fall in loss that the undamped model predicts: NaN if the
    matrix could not be factorised.
    """
    size = len(position)
    mean_diagonal = _mean_diagonal(curvature)
    held = np.empty(size, np.bool_)
    for i in range(size):
        held[i] = position[i] == 0 and gradient[i] > 0
    step, free = np.empty(size), np.empty(size, np.int64)
    system = np.empty((size + 1, size))
    for _ in range(_ROUNDS):
        n_free = 0
        for i in range(size):
            step[i] = -position[i] if held[i] else 0.0
            if not held[i]:
                free[n_free] = i
                n_free += 1
        for a in range(n_free):
            i = free[a]
            for b in range(a + 1):
                system[a, b] = curvature[i, free[b]]
            system[a, a] += damping * (curvature[i, i] + 0.01 * mean_diagonal)
            system[n_free, a] = -gradient[i] - _dot(curvature[i], step, size)
        _solve_in_place(system, n_free)
        for a in range(n_free):
            step[free[a]] = system[n_free, a]
        settled = True
        for i in range(size):
            if held[i]:
                change = gradient[i] + _dot(curvature[i], step, size) < 0
            else:
                change = position[i] + step[i] < 0
            held[i] ^= change
            settled &= not change
        if settled:
            break
    for i in range(size):
        if position[i] + step[i] < 0:
            step[i] = -position[i]
    fall = 0.0
    for i in range(size):
        fall -= step[i] * (2 * gradient[i] + _dot(curvature[i], step, size))
    return step, fall


@kernel
def penalise_rescaling(curvature: Floats, n_channels: int) -> None:
    """Add a penalty on changes to a pattern's sum, since the loss does not depend on it."""
    n_elements = len(curvature) // n_channels
    penalty = _mean_diagonal(curvature)
    for i in range(len(curvature)):
        first = i - i % n_elements
        for j in range(first, first + n_elements):
            curvature[i, j] += penalty


@kernel
def bfgs_update(curvature: Floats, moves: Floats, changes: Floats) -> None:
    """Update `curvature` so that it predicts the gradient's `changes` over past `moves`."""
    size = len(curvature)
    expected = np.empty(size)
    for pair in range(len(moves)):
        move, change = moves[pair], changes[pair]
        for i in range(size):
            expected[i] = _dot(curvature[i], move, size)
        modelled, seen = _dot(move, expected, size), _dot(move, change, size)
        if modelled > 0 and seen > 0.01 * modelled:
            for i in range(size):
                gain, loss = change[i] / seen, expected[i] / modelled
                for j in range(size):
                    curvature[i, j] += gain * change[j] - loss * expected[j]


@kernel
def _solve_in_place(system: Floats, size: int) -> None:
    """Cholesky on the lower triangle. Row `size` holds the right-hand side, then the solution."""
    for j in range(size):
        pivot = np.sqrt(system[j, j] - _dot(system[j], system[j], j))
        system[j, j] = pivot
        for i in range(j + 1, size + 1):
            system[i, j] = (system[i, j] - _dot(system[i], system[j], j)) / pivot
    for j in range(size - 1, -1, -1):
        value = system[size, j] / system[j, j]
        system[size, j] = value
        for i in range(j):
            system[size, i] -= value * system[j, i]


@kernel
def _mean_diagonal(matrix: Floats) -> float:
    total = 0.0
    for i in range(len(matrix)):
        total += matrix[i, i]
    return total / len(matrix)


@kernel
def _dot(first: Floats, second: Floats, length: int) -> float:
    total = 0.0
    for i in range(length):
        total += first[i] * second[i]
    return total
