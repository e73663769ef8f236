"""Gaussian smoothing along sequences of bins, and kernel density estimates."""

import numpy as np
from scipy.ndimage import correlate1d, gaussian_filter1d

from nmf_core.arrays import Floats, Integers
from nmf_core.errors import InputError

_REACH = 4
_STEPS_PER_BANDWIDTH = 30


class Smoother:
    """A Gaussian of `width` bins, cut and renormalised at the ends of each run of bins.

    `runs` numbers each bin's run, in rising order. Nothing leaks from one run to the next.
    """

    def __init__(self, runs: Integers, width: float) -> None:
        if not 0 <= width < np.inf:
            raise InputError(f"The smoothing width must be 0 or more, not {width}.")
        radius = min(int(_REACH * width + 0.5), int(np.bincount(runs).max()))
        self._weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / (width or 1)) ** 2)
        self._places = np.arange(len(runs)) + radius * runs
        self._norm = self._sum(np.ones(len(runs)), self._weights)

    def values(self, values: Floats) -> Floats:
        return self._sum(values, self._weights) / self._norm

    def errors(self, errors: Floats) -> Floats:
        """Of the smoothed values, given independent errors of the bins."""
        return np.sqrt(self._sum(errors**2, self._weights**2)) / self._norm

    def _sum(self, values: Floats, weights: Floats) -> Floats:
        spaced = np.zeros(self._places[-1] + 1)
        spaced[self._places] = values
        return np.asarray(correlate1d(spaced, weights, mode="constant")[self._places])


def kernel_density(
    values: Floats, bandwidth: float, low: float, high: float
) -> tuple[Floats, Floats]:
    """A fine grid from `low` to `high`, and the stars per unit there under a Gaussian kernel."""
    step, margin = bandwidth / _STEPS_PER_BANDWIDTH, _REACH * _STEPS_PER_BANDWIDTH
    size = int((high - low) / step) + 1
    places = np.rint((values - low) / step) + margin
    places = places[(places >= 0) & (places < size + 2 * margin)].astype(np.int64)
    stars = np.bincount(places, minlength=size + 2 * margin) / step
    density = gaussian_filter1d(stars, _STEPS_PER_BANDWIDTH, mode="constant", truncate=_REACH)
    return low + step * np.arange(size), density[margin:-margin]
