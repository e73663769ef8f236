"""Local-linear slopes against age, from sums in narrow bins."""

import numpy as np

from nmf_core.analysis.bins import moments
from nmf_core.analysis.tables import sorted_quantiles
from nmf_core.arrays import Floats
from nmf_core.compiled import kernel

_FINE_BINS = 256
_GRID_POINTS = 81


class LocalLines:
    """Straight lines fitted under a Gaussian kernel, at ages between two percentiles."""

    def __init__(self, age: Floats, bandwidth: float, percentiles: tuple[float, float]) -> None:
        levels = [0, percentiles[0] / 100, percentiles[1] / 100, 1]
        youngest, low, high, oldest = sorted_quantiles(np.sort(age), levels)
        self.grid: Floats = np.linspace(low, high, _GRID_POINTS)
        # Stars beyond the kernel's reach share the end bins, so a stray age costs no resolution.
        first, last = max(youngest, low - 6 * bandwidth), min(oldest, high + 6 * bandwidth)
        scaled = (np.clip(age, first, last) - first) / (last - first or 1)
        self.index = np.minimum((scaled * _FINE_BINS).astype(np.int64), _FINE_BINS - 1)
        centres = np.nan_to_num(moments(self.index, age, _FINE_BINS).mean)
        offsets = centres[:, None] - self.grid
        weights = np.exp(-0.5 * np.minimum((offsets / bandwidth) ** 2, 200))
        self._kernels = weights, weights * offsets, weights * offsets**2
        self._least_spread = (bandwidth / 100) ** 2

    def sums(self, values: Floats | None, blocks: int = 1, seed: int = 0) -> Floats:
        """(blocks, fine bins) sums of `values`, or counts, with the stars dealt out at random."""
        cells = self.index
        if blocks > 1:
            dealt = np.random.default_rng(seed).integers(blocks, size=len(cells))
            cells = cells + _FINE_BINS * dealt
        found = np.bincount(cells, values, blocks * _FINE_BINS)
        return found.reshape(blocks, _FINE_BINS).astype(np.float64)

    def fit(self, stars: Floats, totals: Floats) -> tuple[Floats, Floats]:
        """The lines' values and slopes on the grid, for each row of counts and sums.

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
