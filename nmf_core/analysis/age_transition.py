"""The age at which a quantity changes fastest, and how far age errors move it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nmf_core.analysis.binning import Bins, moments
from nmf_core.analysis.fit_quality import ONE_SIGMA
from nmf_core.analysis.inputs import (
    AGE_LIMITS,
    age_window,
    all_finite,
    complete_cases,
    float_columns,
    require_positive,
    require_stars,
    sorted_quantiles,
)
from nmf_core.analysis.mean_trends import HEIGHT_EDGES, height_bins
from nmf_core.arrays import Floats
from nmf_core.compiled import kernel
from nmf_core.display import readable
from nmf_core.errors import InputError

_GRID_POINTS = 81

_LN_AGE_STEP = 0.01
_LN_AGES = -12 + _LN_AGE_STEP * np.arange(2048)
_WIDTH_LIMITS = (_LN_AGE_STEP, 2.0)
_CLASS_RATIO = 1.15

_MIN_STARS = 100
_BOOTSTRAP_BLOCKS = 128
_FINE_BINS = 256


@dataclass(frozen=True)
class TransitionSettings:
    """The settings of the search for a transition age.

    Parameters
    ----------
    bandwidth : float, optional
        The width of the Gaussian kernel, in Gyr.
    percentiles : tuple of float, optional
        The percentiles of age between which the steepest slope is sought.
    age_limits : tuple of float, optional
        Only stars with low < age <= high are used, in Gyr.
    resamples : int, optional
        The number of bootstrap resamples, at least 20.
    level : float, optional
        The probability that the interval covers.
    significance : float, optional
        The number of bootstrap errors by which the steepest slope must exceed those at both ends.
    seed : int, optional
        The seed of the bootstrap.
    """

    bandwidth: float = 1.0
    percentiles: tuple[float, float] = (5.0, 95.0)
    age_limits: tuple[float, float] = AGE_LIMITS
    resamples: int = 200
    level: float = ONE_SIGMA
    significance: float = 3.0
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(bandwidth=self.bandwidth)
        if self.resamples < 20 or not 0 < self.level < 1:
            raise InputError("The bootstrap needs 20 or more resamples and a level within (0, 1).")
        if not 0 <= self.percentiles[0] < self.percentiles[1] <= 100:
            raise InputError("The percentiles must rise, and lie between 0 and 100.")


DEFAULT_TRANSITION = TransitionSettings()


@readable
@dataclass(frozen=True)
class Transition:
    """The age at which a quantity changes fastest.

    Attributes
    ----------
    curve : DataFrame
        The local lines: `age` in Gyr, `mean`, and `slope` and `slope_error` per Gyr.
    stars : int
        The number of stars used.
    left_out : int
        Stars with a value whose age lies outside the limits.
    age : float or None
        The transition age in Gyr; None if there is none.
    low, high : float or None
        Its bootstrap interval, which leaves out the bias from age errors.
    reason : str or None
        Why there is no transition age, as a sentence.
    bias : float or None
        How far the age errors move a step planted at `age`, in Gyr. None if no errors were given or
        the step is not found again.
    """

    curve: pd.DataFrame
    stars: int
    left_out: int
    age: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None
    bias: float | None = None


def transition_age(
    age: ArrayLike,
    values: ArrayLike,
    e_age: ArrayLike | None = None,
    *,
    settings: TransitionSettings = DEFAULT_TRANSITION,
) -> Transition:
    """Find the age of the steepest local-linear slope, with a bootstrap interval.

    Parameters
    ----------
    age : array_like, shape (stars,)
        Age in Gyr.
    values : array_like, shape (stars,)
        The quantity, such as `channel_contrast`.
    e_age : array_like, shape (stars,), optional
        The error of the age in Gyr, from which the bias is estimated.
    settings : TransitionSettings, optional
        The kernel, the range of ages and the bootstrap.

    Returns
    -------
    Transition
        The age, or the reason why there is none. It needs 100 stars.
    """
    ages, column = float_columns(age, values)
    window = age_window(np.where(all_finite(column), ages, np.nan), settings.age_limits)
    require_stars(window.kept, _MIN_STARS, "a transition age")
    ages, column = complete_cases(window.age, column)
    lines, means, slopes = _bootstrap(ages, column, settings)
    slope, resampled = slopes[0], slopes[1:]
    curve = pd.DataFrame(
        {
            "age": lines.grid,
            "mean": means[0],
            "slope": slope,
            "slope_error": resampled.std(axis=0, ddof=1),
        }
    )
    sample = curve, window.kept, window.left_out
    peak = int(np.argmax(np.abs(slope)))
    if peak in (0, len(slope) - 1):
        return Transition(*sample, reason="The trend is steepest at an end of the age range.")
    steepness = slopes * np.sign(slope)
    leads = steepness[:, [peak]] - steepness[:, [0, -1]]
    # A noiseless straight line has no bootstrap scatter, only rounding.
    needed = np.maximum(settings.significance * leads[1:].std(axis=0), 0.01 * abs(slope[peak]))
    if (leads[0] <= needed).any():
        reason = "The trend is nowhere significantly steeper than at the ends of the age range."
        return Transition(*sample, reason=reason)
    peaks = lines.peaks(np.abs(slopes))
    found = float(peaks[0])
    low, high = np.quantile(peaks[1:], [(1 - settings.level) / 2, (1 + settings.level) / 2])
    bias = None if e_age is None else _bias_at(found, window.age, e_age, settings)
    return Transition(*sample, found, float(low), float(high), bias=bias)


def transition_bias(
    age: ArrayLike,
    e_age: ArrayLike,
    *,
    planted: Sequence[float] = (3, 4, 5, 6, 7, 8, 9, 10, 11),
    settings: TransitionSettings = DEFAULT_TRANSITION,
) -> pd.DataFrame:
    """Measure how far age errors move a step, by planting one and finding it again.

    The catalogued ages stand in for the true ones, and the errors are log-normal with width e_age /
    age.

    Parameters
    ----------
    age : array_like, shape (stars,)
        Age in Gyr.
    e_age : array_like, shape (stars,)
        The error of the age, in Gyr.
    planted : sequence of float, optional
        The ages at which a step is planted, in Gyr.
    settings : TransitionSettings, optional
        The kernel, the range of ages and the bootstrap.

    Returns
    -------
    DataFrame
        A row for each step: `planted`, `found` and `bias` (found - planted), in Gyr. The last two
        are NaN where the step is not found again.
    """
    true, errors = _with_errors(age, e_age, settings)
    require_stars(len(true), _MIN_STARS, "the bias from age errors")
    steps = np.array(planted, np.float64)
    ages, expected = _blurred_ages(true, errors, planted)
    seen = all_finite(age_window(ages, settings.age_limits).age)
    ages, stars, older = ages[seen], expected[:1].compress(seen, 1), expected[1:].compress(seen, 1)
    levels = np.array(settings.percentiles) / 100
    low, high = np.interp(levels * stars.sum(), np.cumsum(stars) - stars[0] / 2, ages)
    lines = _LocalLinearFit(ages, settings.bandwidth, low, high)
    found = lines.peaks(lines.fit(stars, older)[1])
    found[(found <= low) | (found >= high) | (steps < true.min()) | (steps >= true.max())] = np.nan
    return pd.DataFrame({"planted": steps, "found": found, "bias": found - steps})


def transition_by_height(
    age: ArrayLike,
    values: ArrayLike,
    z: ArrayLike,
    e_age: ArrayLike | None = None,
    *,
    edges: Sequence[float] = HEIGHT_EDGES,
    settings: TransitionSettings = DEFAULT_TRANSITION,
) -> pd.DataFrame:
    """Find the `transition_age` in each bin of absolute height.

    Parameters
    ----------
    age : array_like, shape (stars,)
        Age in Gyr.
    values : array_like, shape (stars,)
        The quantity, such as `channel_contrast`.
    z : array_like, shape (stars,)
        Height above the plane, in kpc.
    e_age : array_like, shape (stars,), optional
        The error of the age, in Gyr.
    edges : sequence of float, optional
        The rising edges of the bins of absolute height, in kpc.
    settings : TransitionSettings, optional
        The kernel, the range of ages and the bootstrap.

    Returns
    -------
    DataFrame
        A row for each bin: `z_low` and `z_high` in kpc, `stars`, and the `age`, `low`, `high`,
        `bias` and `reason` of its `Transition`. The reason is empty unless the age is NaN.
    """
    ages, column, height, *errors = float_columns(
        age, values, z, *([] if e_age is None else [e_age])
    )
    usable = all_finite(age_window(ages, settings.age_limits).age, column, height)
    require_stars(int(np.count_nonzero(usable)), _MIN_STARS, "a transition age")
    rows = []
    for low, high, inside in height_bins(height, edges):
        members = np.flatnonzero(inside & usable)
        layer = (each[members] for each in (ages, column, *errors))
        numbers: list[float | None] = [None] * 4
        reason: str | None = f"The bin has fewer than {_MIN_STARS} stars."
        if len(members) >= _MIN_STARS:
            found = transition_age(*layer, settings=settings)
            numbers, reason = [found.age, found.low, found.high, found.bias], found.reason
        rows.append((low, high, len(members), *np.array(numbers, np.float64), reason or ""))
    names = ["z_low", "z_high", "stars", "age", "low", "high", "bias", "reason"]
    return pd.DataFrame(rows, columns=names)


class _LocalLinearFit:
    """Lines fitted under a Gaussian kernel to bins at `centres`, on a grid from `low` to `high`."""

    def __init__(self, centres: Floats, bandwidth: float, low: float, high: float) -> None:
        self.grid: Floats = np.linspace(low, high, _GRID_POINTS)
        offsets = centres[:, None] - self.grid
        weights = np.exp(-0.5 * np.minimum((offsets / bandwidth) ** 2, 200))
        self._kernels = weights, weights * offsets, weights * offsets**2
        self._min_spread = (bandwidth / 100) ** 2

    def fit(self, stars: Floats, totals: Floats) -> tuple[Floats, Floats]:
        """Return the lines' values and slopes, for each row of the bins' counts and sums.

        Where all nearby stars have one age, the slope is 0.
        """
        weight, first, second = (_matmul(stars, terms) for terms in self._kernels)
        weight = np.maximum(weight, np.finfo(float).tiny)
        mean, cross = (_matmul(totals, terms) / weight for terms in self._kernels[:2])
        centre = first / weight
        spread = second / weight - centre**2
        slope = (cross - centre * mean) / np.where(spread > self._min_spread, spread, np.inf)
        return mean - slope * centre, slope

    def peaks(self, curves: Floats) -> Floats:
        """Return the age at which each row is highest, refined by a parabola except at an end."""
        top = np.argmax(curves, axis=1)
        inner = np.clip(top, 1, len(self.grid) - 2)
        before, at, after = (curves[np.arange(len(top)), inner + step] for step in (-1, 0, 1))
        bend = 2 * at - before - after
        shift = (after - before) / np.where((top == inner) & (bend > 0), 2 * bend, np.inf)
        return np.asarray(self.grid[top] + shift * (self.grid[1] - self.grid[0]))


def _bootstrap(
    ages: Floats, values: Floats, settings: TransitionSettings
) -> tuple[_LocalLinearFit, Floats, Floats]:
    """Return the local means and slopes of the stars themselves, then of each resample."""
    low, high = sorted_quantiles(np.sort(ages), [level / 100 for level in settings.percentiles])
    # Stars beyond the kernel's reach share the end bins, so a stray age costs no resolution.
    near = np.clip(ages, low - 6 * settings.bandwidth, high + 6 * settings.bandwidth)
    bins = Bins(_FINE_BINS, float(near.min()), float(near.max() + 1e-3))
    index = bins.over(near, _FINE_BINS).index(near)
    centres = np.nan_to_num(moments(index, ages, _FINE_BINS).mean)
    lines = _LocalLinearFit(centres, settings.bandwidth, low, high)
    # Resampling random blocks of stars is a bootstrap whose cost does not grow with the sample.
    rng = np.random.default_rng(settings.seed)
    cells = index + _FINE_BINS * rng.integers(_BOOTSTRAP_BLOCKS, size=len(index))
    draws = rng.multinomial(
        _BOOTSTRAP_BLOCKS, np.full(_BOOTSTRAP_BLOCKS, 1 / _BOOTSTRAP_BLOCKS), settings.resamples
    )
    weights = np.vstack([np.ones(_BOOTSTRAP_BLOCKS), draws])
    sums = (
        np.bincount(cells, terms, _BOOTSTRAP_BLOCKS * _FINE_BINS)
        for terms in (None, values - values[0])
    )
    stars, totals = (
        _matmul(weights, each.reshape(_BOOTSTRAP_BLOCKS, -1).astype(float)) for each in sums
    )
    means, slopes = lines.fit(stars, totals)
    return lines, means + values[0], slopes


def _bias_at(
    step: float, age: Floats, e_age: ArrayLike, settings: TransitionSettings
) -> float | None:
    true, errors = _with_errors(age, e_age, settings)
    if len(true) < _MIN_STARS:
        return None
    bias = float(transition_bias(true, errors, planted=[step], settings=settings)["bias"].iloc[0])
    return None if np.isnan(bias) else bias


def _with_errors(
    age: ArrayLike, e_age: ArrayLike, settings: TransitionSettings
) -> tuple[Floats, Floats]:
    ages, errors = complete_cases(age_window(age, settings.age_limits).age, e_age)
    usable = (ages > 0) & (errors >= 0)
    return ages[usable], errors[usable]


def _blurred_ages(age: Floats, e_age: Floats, steps: Sequence[float]) -> tuple[Floats, Floats]:
    """Return a grid of ages, and the expected stars at each: all, then those above each step.

    Errors are log-normal, of width e_age / age, and stars of similar width are convolved together.
    Random draws would move a slope's broad peak by about as much as the bias that is being
    measured.
    """
    widths = np.clip(e_age / age, *_WIDTH_LIMITS)
    classes = (np.log(widths / _LN_AGE_STEP) / np.log(_CLASS_RATIO)).astype(np.int64)
    n_classes, size = int(classes.max()) + 1, len(_LN_AGES)
    places = np.clip(np.rint((np.log(age) - _LN_AGES[0]) / _LN_AGE_STEP), 0, size - 1).astype(
        np.int64
    )
    cells = classes * size + places
    variances = np.nan_to_num(moments(classes, widths**2, n_classes).mean)
    blur = np.exp(-2 * variances[:, None] * (np.pi * np.fft.rfftfreq(size, _LN_AGE_STEP)) ** 2)
    expected = []
    for step in (0, *steps):
        stars = np.bincount(cells, age > step, n_classes * size).reshape(n_classes, size)
        expected.append(np.fft.irfft((np.fft.rfft(stars) * blur).sum(axis=0)))
    return np.exp(_LN_AGES), np.maximum(expected, 0)


@kernel
def _matmul(left: Floats, right: Floats) -> Floats:
    """Return `left @ right` without BLAS, whose threads stall on a busy machine."""
    result = np.zeros((len(left), right.shape[1]))
    for row in range(len(left)):
        for inner in range(len(right)):
            factor = left[row, inner]
            if factor != 0:
                for column in range(right.shape[1]):
                    result[row, column] += factor * right[inner, column]
    return result
