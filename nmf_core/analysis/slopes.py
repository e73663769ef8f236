"""Local-linear slopes against age, from sums in narrow bins."""

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.compiled import kernel

_GRID_POINTS = 81


class LocalLines:
    """Lines fitted under a Gaussian kernel to bins at `centres`, on a grid from `low` to `high`."""

    def __init__(self, centres: Floats, bandwidth: float, low: float, high: float) -> None:
        self.grid: Floats = np.linspace(low, high, _GRID_POINTS)
        offsets = centres[:, None] - self.grid
        weights = np.exp(-0.5 * np.minimum((offsets / bandwidth) ** 2, 200))
        self._kernels = weights, weights * offsets, weights * offsets**2
        self._least_spread = (bandwidth / 100) ** 2

    def fit(self, stars: Floats, totals: Floats) -> tuple[Floats, Floats]:
        """The lines' values and slopes, for each row of the bins' counts and summed values.

        Where all nearby stars have one age, the slope is 0.
        """
        weight, first, second = (product(stars, terms) for terms in self._kernels)
        weight = np.maximum(weight, np.finfo(float).tiny)
        mean, cross = (product(totals, terms) / weight for terms in self._kernels[:2])
        centre = first / weight
        spread = second / weight - centre**2
        slope = (cross - centre * mean) / np.where(spread > self._least_spread, spread, np.inf)
        return mean - slope * centre, slope

    def peaks(self, curves: Floats) -> Floats:
        """The age at which each row is highest, refined by a parabola unless it is at an end."""
        top = np.argmax(curves, axis=1)
        inner = np.clip(top, 1, len(self.grid) - 2)
        before, at, after = (curves[np.arange(len(top)), inner + step] for step in (-1, 0, 1))
        bend = 2 * at - before - after
        shift = (after - before) / np.where((top == inner) & (bend > 0), 2 * bend, np.inf)
        return np.asarray(self.grid[top] + shift * (self.grid[1] - self.grid[0]))


@kernel
def product(left: Floats, right: Floats) -> Floats:
    """`left @ right`. BLAS would start threads, which stall for long on a busy machine."""
    result = np.zeros((len(left), right.shape[1]))
    for row in range(len(left)):
        for inner in range(len(right)):
            factor = left[row, inner]
            if factor != 0:
                for column in range(right.shape[1]):
                    result[row, column] += factor * right[inner, column]
    return result
