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
from nmf_core.display import readable
from nmf_core.errors import InputError

OUTSIDE = -1
_TRIMMED_SHARE = 0.001

_KERNEL_RADIUS = 4  # in standard deviations
_STEPS_PER_BANDWIDTH = 30


@dataclass(frozen=True)
class Bins:
    """Equal bins on a linear or logarithmic axis.

    What is left as None is chosen from the stars. An open end leaves out the outermost star in a
    thousand, so that outliers do not set the scale.

    Parameters
    ----------
    count : int, optional
        The number of bins.
    low, high : float, optional
        The ends of the axis.
    log : bool, optional
        Whether the bins are equal in the logarithm.
    """

    count: int | None = None
    low: float | None = None
    high: float | None = None
    log: bool = False

    def over(self, values: Floats, default_count: int) -> "Axis":
        """Choose the edges of the bins for some values.

        Parameters
        ----------
        values : ndarray, shape (stars,)
            The values that set any open end.
        default_count : int
            The number of bins if `count` is None.

        Returns
        -------
        Axis
            The bins with their edges.
        """
        count = default_count if self.count is None else self.count
        require_positive(count=count)
        low, high = self.low, self.high
        if low is None or high is None:
            usable = values[values > 0] if self.log else values[np.isfinite(values)]
            require_stars(len(usable), 1, "a logarithmic axis" if self.log else "this view")
            tail = int(_TRIMMED_SHARE * len(usable))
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
        """Close any open end at the given limits.

        Parameters
        ----------
        low : float
            The lower end, if it is open.
        high : float
            The upper end, if it is open.

        Returns
        -------
        Bins
            A copy with both ends set.
        """
        return replace(
            self,
            low=low if self.low is None else self.low,
            high=high if self.high is None else self.high,
        )


AUTOMATIC = Bins()


@readable
@dataclass(frozen=True)
class Axis:
    """Bins with known edges. Each holds its lower edge, and the last its upper edge too.

    Attributes
    ----------
    edges : ndarray, shape (bins + 1,)
        The rising edges.
    log : bool
        Whether the bins are equal in the logarithm.
    """

    edges: Floats
    log: bool = False

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def centres(self) -> Floats:
        """The middle of each bin, on the axis's own scale."""
        lows, highs = self.edges[:-1], self.edges[1:]
        return np.sqrt(lows * highs) if self.log else (lows + highs) / 2

    @property
    def bins(self) -> Bins:
        """The `Bins` that put other stars on this axis."""
        return Bins(len(self), float(self.edges[0]), float(self.edges[-1]), self.log)

    def index(self, values: Floats) -> Integers:
        """Find each value's bin.

        Parameters
        ----------
        values : ndarray, shape (stars,)
            Positions on the axis.

        Returns
        -------
        ndarray of int, shape (stars,)
            The bin, counted from 0, or -1 for a value that is outside or missing.
        """
        return _even_index(values, self.edges, self.log)

    def table(self) -> pd.DataFrame:
        """Tabulate the bins.

        Returns
        -------
        DataFrame
            A row for each bin, with the bin's edges `low` and `high`, its centre `x`.
        """
        return pd.DataFrame({"low": self.edges[:-1], "high": self.edges[1:], "x": self.centres})


def histogram(x: ArrayLike, *, bins: Bins = AUTOMATIC) -> pd.DataFrame:
    """Count the stars in bins of one quantity.

    Parameters
    ----------
    x : array_like, shape (stars,)
        The values. Those beyond the bins are not counted.
    bins : Bins, optional
        The bins of `x`. By default they are chosen from the stars.

    Returns
    -------
    DataFrame
        A row for each bin, with the bin's edges `low` and `high`, its centre `x`, and `stars`.
    """
    (values,) = complete_cases(x)
    require_stars(len(values), 1, "a histogram")
    axis = bins.over(values, line_bin_count(len(values)))
    return axis.table().assign(stars=counts(axis.index(values), len(axis)))


def median_errors(sigma: Table) -> pd.DataFrame:
    """Summarise each element's measurement errors.

    Parameters
    ----------
    sigma : table, shape (stars, elements)
        The errors of [X/H] in dex, keyed by element.

    Returns
    -------
    DataFrame
        A row for each element with a positive error: `element`, `stars`, `median`, and the 16th and
        84th percentiles `low` and `high`, in dex.
    """
    rows = []
    for element, (column,) in columns_by_element(sigma).items():
        (errors,) = complete_cases(column)
        if len(errors := np.sort(errors[errors > 0])):
            rows.append((element, len(errors), *sorted_quantiles(errors, [0.5, 0.16, 0.84])))
    require_stars(len(rows), 1, "median errors")
    return pd.DataFrame(rows, columns=["element", "stars", "median", "low", "high"])


def dominant_histograms(x: ArrayLike, fractions: Table, *, bins: Bins = AUTOMATIC) -> pd.DataFrame:
    """Count, for each channel, the stars in which it is the largest, in bins of one quantity.

    Parameters
    ----------
    x : array_like, shape (stars,)
        The horizontal coordinate.
    fractions : table, shape (stars, M)
        Each star's fraction of each channel.
    bins : Bins, optional
        The bins of `x`. By default they are chosen from the stars.

    Returns
    -------
    DataFrame
        A row for each channel and bin, with the channel's `name`, the bin's edges `low` and `high`,
        its centre `x`, and `stars`.
    """
    names = named_columns(fractions)
    values, *shares = complete_cases(x, *names.values())
    require_stars(len(values), 1, "a histogram")
    axis = bins.over(values, line_bin_count(len(values)))
    index, dominant = axis.index(values), _dominant(shares)
    tables = {
        name: axis.table().assign(stars=counts(index[dominant == channel], len(axis)))
        for channel, name in enumerate(names)
    }
    return stack_tables(tables)


def dominant_shares(fractions: Table) -> pd.DataFrame:
    """Find how often each channel is a star's largest.

    Parameters
    ----------
    fractions : table, shape (stars, M)
        Each star's fraction of each channel.

    Returns
    -------
    DataFrame
        A row for each channel: `name`, the `stars` in which it is largest, their `share` of all
        stars, and its `mean_fraction` over all stars.
    """
    names = named_columns(fractions)
    shares = complete_cases(*names.values())
    require_stars(len(shares[0]), 1, "dominant channels")
    stars = counts(_dominant(shares), len(names))
    means = [share.mean() for share in shares]
    return pd.DataFrame(
        {"name": list(names), "stars": stars, "share": stars / stars.sum(), "mean_fraction": means}
    )


class Moments(NamedTuple):
    """Each bin's count, mean (NaN without a star) and sample variance (NaN without two)."""

    stars: Integers
    mean: Floats
    variance: Floats

    @property
    def error(self) -> Floats:
        """The standard error of each mean."""
        return np.sqrt(self.variance / np.maximum(self.stars, 1))


def moments(index: Integers, values: Floats, n_bins: int) -> Moments:
    """Return the moments in each bin, over the stars that have a bin and a value."""
    return Moments(*_moments(index, values, n_bins))


def counts(index: Integers, n_bins: int) -> Integers:
    """Return the number of stars in each bin."""
    return np.bincount(index + 1, minlength=n_bins + 1)[1:]


def equal_count_index(values: Floats, n_bins: int) -> tuple[Integers, int]:
    """Assign bins of equally many stars, and return them and their number.

    Equal values share a bin, so there may be fewer than `n_bins`.
    """
    ordered = np.sort(values)
    lows = np.unique(ordered[np.arange(n_bins) * len(values) // n_bins])
    return _uneven_index(values, lows), len(lows)


def line_bin_count(stars: int) -> int:
    """Return the default number of bins in a histogram of this many stars."""
    return int(np.clip(np.sqrt(stars), 5, 60))


def map_bin_count(stars: int) -> int:
    """Return the default number of bins along each side of a map of this many stars."""
    return int(np.clip(np.sqrt(stars) / 2, 8, 100))


class Smoother:
    """A Gaussian of `width` bins, cut and renormalised at the ends of each run of bins.

    `runs` numbers each bin's run, in rising order. Nothing leaks from one run to the next.
    """

    def __init__(self, runs: Integers, width: float) -> None:
        if not 0 <= width < np.inf:
            raise InputError(f"The smoothing width must be 0 or more, not {width}.")
        radius = min(int(_KERNEL_RADIUS * width + 0.5), int(np.bincount(runs).max()))
        self._weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / (width or 1)) ** 2)
        self._places = np.arange(len(runs)) + radius * runs
        self._norm = self._sum(np.ones(len(runs)), self._weights)

    def values(self, values: Floats) -> Floats:
        """Smooth one value for each bin."""
        return self._sum(values, self._weights) / self._norm

    def errors(self, errors: Floats) -> Floats:
        """Return the errors of the smoothed values, given independent errors of the bins."""
        return np.sqrt(self._sum(errors**2, self._weights**2)) / self._norm

    def _sum(self, values: Floats, weights: Floats) -> Floats:
        spaced = np.zeros(self._places[-1] + 1)
        spaced[self._places] = values
        return np.asarray(correlate1d(spaced, weights, mode="constant")[self._places])


def kernel_density(
    values: Floats, bandwidth: float, low: float, high: float
) -> tuple[Floats, Floats]:
    """Return a fine grid from `low` to `high`, and a Gaussian estimate of stars per unit on it."""
    step, margin = bandwidth / _STEPS_PER_BANDWIDTH, _KERNEL_RADIUS * _STEPS_PER_BANDWIDTH
    size = int((high - low) / step) + 1
    places = np.rint((values - low) / step) + margin
    places = places[(places >= 0) & (places < size + 2 * margin)].astype(np.int64)
    stars = np.bincount(places, minlength=size + 2 * margin) / step
    density = gaussian_filter1d(
        stars, _STEPS_PER_BANDWIDTH, mode="constant", truncate=_KERNEL_RADIUS
    )
    return low + step * np.arange(size), density[margin:-margin]


def _dominant(shares: list[Floats]) -> Integers:
    return np.argmax(np.column_stack(shares), axis=1)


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
    """Find the last of `lows` at or below each value, by a bisection without branches."""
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
