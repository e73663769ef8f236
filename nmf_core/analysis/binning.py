"""Bins, histograms and smoothing along one axis."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.ndimage import correlate1d, gaussian_filter1d

from nmf_core.analysis.inputs import (
    Table,
    columns_by_element,
    complete_cases,
    named_columns,
    require_positive,
    require_stars,
    sorted_quantiles,
    stack_tables,
)
from nmf_core.arrays import Floats, Integers
from nmf_core.compiled import kernel
from nmf_core.errors import InputError

OUTSIDE = -1
_TAIL = 0.001


@dataclass(frozen=True)
class Bins:
    """Equal bins on a linear or logarithmic axis. What is left as None is chosen from the stars."""

    count: int | None = None
    low: float | None = None
    high: float | None = None
    log: bool = False

    def over(self, values: Floats, default_count: int) -> "Axis":
        """Open ends leave out the outermost star in a thousand, so that strays set no scale."""
        count = default_count if self.count is None else self.count
        require_positive(count=count)
        low, high = self.low, self.high
        if low is None or high is None:
            usable = values[values > 0] if self.log else values[np.isfinite(values)]
            require_stars(len(usable), 1, "a logarithmic axis" if self.log else "this view")
            tail = int(_TAIL * len(usable))
            usable.sort()
            first, last = float(usable[tail]), float(usable[-1 - tail])
            if first == last:
                margin = abs(first) / 2 or 0.5
                first, last = first - margin, last + margin
            low, high = first if low is None else low, last if high is None else high
        if not (0 if self.log else -np.inf) < low < high < np.inf:
            raise InputError(f"No bins fit between {low:g} and {high:g} on this axis.")
        return Axis((np.geomspace if self.log else np.linspace)(low, high, count + 1), self.log)

    def within(self, low: float, high: float) -> "Bins":
        """The same bins, with any open end closed at these limits."""
        return replace(
            self,
            low=low if self.low is None else self.low,
            high=high if self.high is None else self.high,
        )


AUTOMATIC = Bins()


@dataclass(frozen=True)
class Axis:
    """Bins with their edges settled. Each holds its lower edge, and the last its upper one too."""

    edges: Floats
    log: bool = False

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def centres(self) -> Floats:
        lows, highs = self.edges[:-1], self.edges[1:]
        return np.sqrt(lows * highs) if self.log else (lows + highs) / 2

    @property
    def bins(self) -> Bins:
        """For putting other stars on this axis."""
        return Bins(len(self), float(self.edges[0]), float(self.edges[-1]), self.log)

    def index(self, values: Floats) -> Integers:
        """Each value's bin, or OUTSIDE."""
        return _even_index(values, self.edges, self.log)

    def table(self) -> pd.DataFrame:
        return pd.DataFrame({"low": self.edges[:-1], "high": self.edges[1:], "x": self.centres})


class Moments(NamedTuple):
    """For each bin. The mean is NaN without a star, and the sample variance without two."""

    stars: Integers
    mean: Floats
    variance: Floats

    @property
    def error(self) -> Floats:
        """Of the mean."""
        return np.sqrt(self.variance / np.maximum(self.stars, 1))


def moments(index: Integers, values: Floats, n_bins: int) -> Moments:
    """Over the stars that are in a bin and have a value."""
    return Moments(*_moments(index, values, n_bins))


def counts(index: Integers, n_bins: int) -> Integers:
    return np.bincount(index + 1, minlength=n_bins + 1)[1:]


def equal_count_index(values: Floats, n_bins: int) -> tuple[Integers, int]:
    """Bins of equally many stars, and their number. Equal values share a bin, so it may be less."""
    ordered = np.sort(values)
    lows = np.unique(ordered[np.arange(n_bins) * len(values) // n_bins])
    return _uneven_index(values, lows), len(lows)


def line_bin_count(stars: int) -> int:
    return int(np.clip(np.sqrt(stars), 5, 60))


def map_bin_count(stars: int) -> int:
    return int(np.clip(np.sqrt(stars) / 2, 8, 100))


@kernel
def _even_index(values: Floats, edges: Floats, log: bool) -> Integers:
    index = np.full(len(values), OUTSIDE, np.int64)
    last, low, high = len(edges) - 2, edges[0], edges[-1]
    scale = (last + 1) / (np.log(high / low) if log else high - low)
    for star, value in enumerate(values):
        if low <= value <= high:
            guess = max(0, min(int(scale * (np.log(value / low) if log else value - low)), last))
            # Rounding can leave the guess one bin off; the edges decide.
            if value < edges[guess]:
                guess -= 1
            elif guess < last and value >= edges[guess + 1]:
                guess += 1
            index[star] = guess
    return index


@kernel
def _uneven_index(values: Floats, lows: Floats) -> Integers:
    """The last of `lows` at or below each value: a bisection without branches to mispredict."""
    index = np.zeros(len(values), np.int64)
    for start in range(0, len(values), 256):
        own, places = values[start : start + 256], index[start : start + 256]
        left = len(lows)
        while left > 1:
            half = left // 2
            for star in range(len(own)):
                places[star] += half * (lows[places[star] + half] <= own[star])
            left -= half
    return index


@kernel
def _moments(index: Integers, values: Floats, n_bins: int) -> tuple[Integers, Floats, Floats]:
    count = np.zeros(n_bins, np.int64)
    origin, total, squares = np.zeros(n_bins), np.zeros(n_bins), np.zeros(n_bins)
    for star, value in enumerate(values):
        place = index[star]
        if place != OUTSIDE and not np.isnan(value):
            # Sums about the bin's first value do not cancel, however large the mean.
            if count[place] == 0:
                origin[place] = value
            step = value - origin[place]
            count[place] += 1
            total[place] += step
            squares[place] += step * step
    mean, variance = np.full(n_bins, np.nan), np.full(n_bins, np.nan)
    for place in range(n_bins):
        if count[place] > 0:
            mean[place] = origin[place] + total[place] / count[place]
        if count[place] > 1:
            spread = squares[place] - total[place] ** 2 / count[place]
            variance[place] = max(spread, 0.0) / (count[place] - 1)
    return count, mean, variance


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


def histogram(x: ArrayLike, *, bins: Bins = AUTOMATIC) -> pd.DataFrame:
    """Columns low, high, x, stars. Stars beyond the bins are not counted."""
    (values,) = complete_cases(x)
    require_stars(len(values), 1, "a histogram")
    axis = bins.over(values, line_bin_count(len(values)))
    return axis.table().assign(stars=counts(axis.index(values), len(axis)))


def median_errors(sigma: Table) -> pd.DataFrame:
    """Columns element, stars, median, low, high (the 16th and 84th percentiles of the errors)."""
    rows = []
    for element, (column,) in columns_by_element(sigma).items():
        (errors,) = complete_cases(column)
        if len(errors := np.sort(errors[errors > 0])):
            rows.append((element, len(errors), *sorted_quantiles(errors, [0.5, 0.16, 0.84])))
    require_stars(len(rows), 1, "median errors")
    return pd.DataFrame(rows, columns=["element", "stars", "median", "low", "high"])


def dominant_histograms(x: ArrayLike, fractions: Table, *, bins: Bins = AUTOMATIC) -> pd.DataFrame:
    """For each channel, the stars in which it is largest: columns name, low, high, x, stars."""
    names = named_columns(fractions)
    values, *shares = complete_cases(x, *names.values())
    require_stars(len(values), 1, "a histogram")
    axis = bins.over(values, line_bin_count(len(values)))
    index, dominant = axis.index(values), _dominant(shares)
    tables = [
        axis.table().assign(stars=counts(index[dominant == channel], len(axis)))
        for channel in range(len(names))
    ]
    return stack_tables(dict(zip(names, tables, strict=True)))


def dominant_shares(fractions: Table) -> pd.DataFrame:
    """Columns name, stars, share (of stars in which the channel is largest), mean_fraction."""
    names = named_columns(fractions)
    shares = complete_cases(*names.values())
    require_stars(len(shares[0]), 1, "dominant channels")
    stars = counts(_dominant(shares), len(names))
    means = [share.mean() for share in shares]
    return pd.DataFrame(
        {"name": list(names), "stars": stars, "share": stars / stars.sum(), "mean_fraction": means}
    )


def _dominant(shares: list[Floats]) -> Integers:
    return np.argmax(np.column_stack(shares), axis=1)
