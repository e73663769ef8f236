"""The age at which a quantity changes fastest, and how far age errors move it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from nmf_core.analysis.ages import AGE_LIMITS, age_window
from nmf_core.analysis.inputs import aligned, complete, known, require_positive, require_stars
from nmf_core.analysis.rates import ONE_SIGMA
from nmf_core.analysis.slopes import LocalLines, product
from nmf_core.analysis.trends import HEIGHT_EDGES, height_bins
from nmf_core.arrays import Floats
from nmf_core.errors import InputError

_LEAST_STARS = 100
_BLOCKS = 128
_PLANTED_DRAWS = 50_000
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class TransitionSettings:
    bandwidth: float = 1.0
    """Of the Gaussian kernel, in Gyr."""
    percentiles: tuple[float, float] = (5.0, 95.0)
    age_limits: tuple[float, float] = AGE_LIMITS
    resamples: int = 200
    level: float = ONE_SIGMA
    significance: float = 3.0
    """Bootstrap errors by which the steepest slope must exceed that at both ends."""
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(bandwidth=self.bandwidth)
        if self.resamples < 20 or not 0 < self.level < 1:
            raise InputError("The bootstrap needs 20 or more resamples and a level within (0, 1).")
        if not 0 <= self.percentiles[0] < self.percentiles[1] <= 100:
            raise InputError("The percentiles must rise, and lie between 0 and 100.")


DEFAULT_TRANSITION = TransitionSettings()


@dataclass(frozen=True)
class Transition:
    curve: pd.DataFrame
    """Columns age, mean, slope, slope_error."""
    stars: int
    left_out: int
    """Stars with a value whose age lies outside the limits."""
    age: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None
    """Why there is no transition age, as a sentence."""
    bias: float | None = None
    """How far the age errors move a step planted at `age`; None without errors or if it is lost."""


def transition_age(
    age: ArrayLike,
    values: ArrayLike,
    e_age: ArrayLike | None = None,
    *,
    settings: TransitionSettings = DEFAULT_TRANSITION,
) -> Transition:
    """The steepest local-linear slope of `values` against age, with a bootstrap interval."""
    ages, column = aligned(age, values)
    window = age_window(np.where(known(column), ages, np.nan), settings.age_limits)
    require_stars(window.kept, _LEAST_STARS, "a transition age")
    ages, column = complete(window.age, column)
    lines = LocalLines(ages, settings.bandwidth, settings.percentiles)
    # Resampling random blocks of stars is a bootstrap whose cost does not grow with the sample.
    stars, totals = (
        lines.sums(summed, _BLOCKS, settings.seed) for summed in (None, column - column[0])
    )
    rng = np.random.default_rng([settings.seed, 1])
    draws = rng.multinomial(_BLOCKS, np.full(_BLOCKS, 1 / _BLOCKS), settings.resamples)
    weights = np.vstack([np.ones(_BLOCKS), draws])
    means, slopes = lines.fit(product(weights, stars), product(weights, totals))
    slope, resampled = slopes[0], slopes[1:]
    curve = pd.DataFrame(
        {
            "age": lines.grid,
            "mean": means[0] + column[0],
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
    """Plant a step at each age, scatter the ages by their own errors, and find the step again.

    Columns planted, found, bias; the last two are NaN where the step is lost. The catalogued ages
    stand in for the true ones, and the errors are log-normal with width e_age / age.
    """
    true, errors = _with_errors(age, e_age, settings)
    require_stars(len(true), _LEAST_STARS, "the bias from age errors")
    # The slope's peak is broad, so random draws would move it by as much as the bias. Stars taken
    # evenly by age, with deviates from the golden-ratio sequence, leave far less noise.
    draws = np.arange(_PLANTED_DRAWS)
    rows = np.argsort(true)[draws * len(true) // _PLANTED_DRAWS]
    true, widths = true[rows], np.minimum(errors[rows] / true[rows], 10)
    noise = ndtri((draws + 0.5) * _GOLDEN % 1)
    seen, true = complete(age_window(true * np.exp(widths * noise), settings.age_limits).age, true)
    require_stars(len(seen), _LEAST_STARS, "the bias from age errors")
    lines = LocalLines(seen, settings.bandwidth, settings.percentiles)
    stars, steps = lines.sums(None), np.array(planted, np.float64)
    found = np.full(len(steps), np.nan)
    for row, step in enumerate(steps):
        older = true > step
        if older.any() and not older.all():
            (peak,) = lines.peaks(lines.fit(stars, lines.sums(older.astype(np.float64)))[1])
            found[row] = peak if lines.grid[0] < peak < lines.grid[-1] else np.nan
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
    """`transition_age` in each bin of |z|.

    Columns z_low, z_high, stars, age, low, high, bias, reason. Where the age is NaN, the reason
    says why; elsewhere it is empty.
    """
    ages, column, height, *errors = aligned(age, values, z, *([] if e_age is None else [e_age]))
    usable = known(age_window(ages, settings.age_limits).age, column, height)
    require_stars(int(np.count_nonzero(usable)), _LEAST_STARS, "a transition age")
    rows = []
    for low, high, inside in height_bins(height, edges):
        members = np.flatnonzero(inside & usable)
        layer = (each[members] for each in (ages, column, *errors))
        numbers: list[float | None] = [None] * 4
        reason: str | None = f"The bin has fewer than {_LEAST_STARS} stars."
        if len(members) >= _LEAST_STARS:
            found = transition_age(*layer, settings=settings)
            numbers, reason = [found.age, found.low, found.high, found.bias], found.reason
        rows.append((low, high, len(members), *np.array(numbers, np.float64), reason or ""))
    names = ["z_low", "z_high", "stars", "age", "low", "high", "bias", "reason"]
    return pd.DataFrame(rows, columns=names)


def _bias_at(
    step: float, age: Floats, e_age: ArrayLike, settings: TransitionSettings
) -> float | None:
    true, errors = _with_errors(age, e_age, settings)
    if len(true) < _LEAST_STARS:
        return None
    bias = float(transition_bias(true, errors, planted=[step], settings=settings)["bias"].iloc[0])
    return None if np.isnan(bias) else bias


def _with_errors(
    age: ArrayLike, e_age: ArrayLike, settings: TransitionSettings
) -> tuple[Floats, Floats]:
    ages, errors = complete(age_window(age, settings.age_limits).age, e_age)
    usable = (ages > 0) & (errors >= 0)
    return ages[usable], errors[usable]
