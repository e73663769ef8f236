"""Errors of the patterns, from resampling the stars and from the bias of the shift."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats, Integers
from nmf_core.channels.coefficients import Basis, ScreenedStars, draw_shuffle_seed, project
from nmf_core.channels.descent import Objective, descend
from nmf_core.channels.least_squares import BLOCKS_PER_TASK, LANES, Blocks
from nmf_core.channels.measurements import Measurements, is_measured
from nmf_core.channels.naming import match_channels
from nmf_core.channels.solvers import tighten
from nmf_core.display import readable
from nmf_core.errors import InputError
from nmf_core.parallel import Progress, ProgressReporter, chunks, silent, thread_map
from nmf_core.store import Model, Store
from nmf_core.trust.subsamples import Rows, require_count, rows_to_fit

_SUBSAMPLE_STARS = 4096
"""The number drawn uniformly. The most influential stars are kept in addition."""

_SUBSAMPLES = 12
"""One subsample's curvature alone would scale the errors by up to a quarter."""
_NEAR_A_FACE = 200
_NEAR_A_CORNER = 20
_LARGEST_GRADIENTS = 100
_CALIBRATION_STEPS = 30
_PRECISION = 0.01
"""A resample stops within this share of one average star's chi^2 of its minimum."""
_TIE_PRECISION = 1e-6
_STARS_TO_PIN_A_FACE = 2
"""For each channel. The tie-break is slow, and hardly moves a face that holds this many."""

_STARS_TO_REGENERATE = 16_384
_MAX_NOISE_PAIRS = 4
_BIAS_MARGIN = 4 / 3
"""Stars regenerated from biased patterns show only about three quarters of a planted bias."""


@readable
@dataclass(frozen=True, eq=False)
class PatternBands:
    """Error bands of the patterns. Each table has rows f1..fM and a column for each element.

    Attributes
    ----------
    stars, resamples : int
        How many of each were used.
    scheme : {"plain", "condensed"}
        Whether each resample was fitted on all its stars, or on a weighted subsample.
    patterns : DataFrame
        The minimum on these stars that is nearest the model's patterns.
    low, high : DataFrame
        `patterns` minus and plus `error`, widened on the side that undoes `bias`; not below 0.
    error : DataFrame
        The standard deviation of the resamples.
    bias : DataFrame
        How far noise in each star's lowest element moves the patterns, through the shift.
    draws : ndarray, (resamples, M, elements)
        The patterns of each resample.
    caveat : str or None
        Why the bands understate the uncertainty, where they are known to.
    """

    stars: int
    resamples: int
    scheme: Literal["plain", "condensed"]
    patterns: pd.DataFrame
    low: pd.DataFrame
    high: pd.DataFrame
    error: pd.DataFrame
    bias: pd.DataFrame
    draws: Floats
    caveat: str | None


def pattern_bands(
    store: Store,
    model: Model | None = None,
    rows: Rows = None,
    *,
    resamples: int = 100,
    plain: bool = False,
    seed: int = 0,
    progress: Progress = silent,
) -> PatternBands:
    """Compute bands that hold one bootstrap error of the patterns and the shift's bias.

    Each resample starts from the model's patterns, so the bands do not see other minima.

    Parameters
    ----------
    store : Store
        The stars and their models.
    model : int or str, optional
        The M of a stored model or the key of a refit.
    rows : array of int or bool, optional
        Row numbers or a mask; by default the model's training stars.
    resamples : int
        At least 10.
    plain : bool
        Fit every resample on all its stars. Otherwise large samples take a faster scheme.
    seed : int
        The seed of the random draws.
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    PatternBands
        The bands, and the resamples behind them.
    """
    require_count(10, resamples=resamples)
    require_count(0, seed=seed)
    reporter = ProgressReporter(progress)
    reporter.start("Resampling the stars", resamples)
    table = store.patterns(model)
    chosen = store.measurements(model, rows_to_fit(store, model, rows, "a bootstrap"))
    shuffled = _shuffled(chosen, len(table), seed)
    global_offset = store.summary(model).global_offset
    blocks, n_stars = shuffled.blocks(global_offset), len(shuffled.rows)
    centre, tied = nearest_minimum(
        blocks, np.array(table, order="C"), reporter, tolerance=1e-9, precision=1e-9
    )
    whole = _PlainResampler(blocks, n_stars, centre, reporter)
    plain = plain or n_stars < 4 * _SUBSAMPLE_STARS
    resampler = whole if plain else _CondensedResampler(whole, np.random.default_rng(seed))
    bias = np.zeros_like(centre)
    if global_offset is None:
        bias = _shift_bias(
            chosen.take(shuffled.rows[:_STARS_TO_REGENERATE]), centre, reporter, seed
        )

    def resample(number: int) -> Floats:
        patterns = resampler.draw(np.random.default_rng([seed, number + 1]))
        reporter.update(1)
        return patterns

    draws = np.array(thread_map(resample, range(resamples)))
    # Not percentiles: a resample lacks some extreme stars, so its cone leans inward, and where
    # those stars set the patterns the percentiles miss the truth too often.
    spread = draws.std(axis=0, ddof=1)
    low = np.maximum(centre - spread - np.maximum(_BIAS_MARGIN * bias, 0), 0)
    high = centre + spread - np.minimum(_BIAS_MARGIN * bias, 0)

    def labelled(values: Floats) -> pd.DataFrame:
        return pd.DataFrame(values, table.index, table.columns)

    return PatternBands(
        stars=n_stars,
        resamples=resamples,
        scheme="plain" if plain else "condensed",
        patterns=labelled(centre),
        low=labelled(low),
        high=labelled(high),
        error=labelled(spread),
        bias=labelled(bias),
        draws=draws,
        caveat=_caveat(store, model, tied),
    )


def nearest_minimum(
    blocks: Blocks, start: Floats, reporter: ProgressReporter, tolerance: float, precision: float
) -> tuple[Floats, bool]:
    """Descend to the nearest minimum. Return it in the order of `start`, and whether it is tied.

    Ties are broken as in a full fit, to `precision`.
    """
    objective = Objective(blocks, len(start), reporter)
    best = descend(objective, start, tolerance=tolerance, damping=1e-5)
    on_face = objective.fewest_on_a_face()
    if on_face < _STARS_TO_PIN_A_FACE * len(start):
        best = tighten(objective, best, precision) or best
    return best.patterns[match_channels(start, best.patterns)], on_face < len(start)


@dataclass(frozen=True)
class _PlainResampler:
    """Draws as many stars as there are. One that is drawn twice gets twice the weight."""

    blocks: Blocks
    n_stars: int
    centre: Floats
    reporter: ProgressReporter

    def draw(self, rng: np.random.Generator) -> Floats:
        """Return the patterns of one resample."""
        return self.fit(self.blocks, np.bincount(rng.integers(self.n_stars, size=self.n_stars)))

    def fit(self, blocks: Blocks, repeats: Floats | Integers) -> Floats:
        """Return the patterns of `blocks` with each star counted `repeats` times."""
        drawn = np.flatnonzero(repeats)
        resample = blocks.take(*np.divmod(drawn, LANES))
        factors = np.zeros(len(resample) * LANES)
        factors[: len(drawn)] = repeats[drawn]
        resample.weights[...] *= factors.reshape(-1, 1, LANES)
        tolerance = _PRECISION / self.n_stars
        return nearest_minimum(resample, self.centre, self.reporter, tolerance, _TIE_PRECISION)[0]


class _CondensedResampler:
    """Fits a weighted subsample whose gradient at the centre is that of a resample of all stars.

    How far a resample moves the patterns is set by that gradient and by the curvature. The
    gradient comes from all stars, by resampling the shuffled blocks. The subsample gives only the
    curvature, and each resample picks one of several. Stars that can move the patterns on their own
    are all kept, and resampled one by one.
    """

    def __init__(self, plain: _PlainResampler, rng: np.random.Generator) -> None:
        self._plain = plain
        blocks, centre = plain.blocks, plain.centre
        coefficients = Objective(blocks, len(centre), plain.reporter).solve(centre)

        # A star's gradient is the outer product of its coefficients and its weighted residuals.
        def map_residuals(work: Callable[[Floats, Floats], Floats]) -> Floats:
            def piece(part: slice) -> Floats:
                own, stars = coefficients[part], blocks[part]
                return work(own, stars.weights * (centre.T @ own - stars.values))

            return np.concatenate(thread_map(piece, chunks(len(blocks), BLOCKS_PER_TASK)))

        gradient_size = map_residuals(
            lambda own, residuals: (residuals**2).sum(axis=1) * (own**2).sum(axis=1)
        )
        chances = _inclusion_probabilities(coefficients, gradient_size.ravel()[: plain.n_stars])
        self._subsamples = []
        for _ in range(_SUBSAMPLES):
            plain.reporter.update()
            self._subsamples.append(_Subsample(blocks, coefficients, centre, chances, rng))
        certain, lanes = np.divmod(np.flatnonzero(chances == 1), LANES)
        coefficients[certain, :, lanes] = 0
        gradients = map_residuals(lambda own, residuals: own @ residuals.transpose(0, 2, 1))
        self._block_gradients = gradients.reshape(len(blocks), -1)

    def draw(self, rng: np.random.Generator) -> Floats:
        """Return the patterns of one resample."""
        n_blocks = len(self._block_gradients)
        subsample = self._subsamples[rng.integers(_SUBSAMPLES)]
        repeats = subsample.calibrated(
            self._block_gradients[rng.integers(n_blocks, size=n_blocks)].sum(0)
        )
        if repeats is None:
            return self._plain.draw(rng)
        repeats[subsample.certain] = rng.poisson(size=np.count_nonzero(subsample.certain))
        return self._plain.fit(subsample.blocks, repeats)


class _Subsample:
    """One subsample, in which each star is kept with its own probability."""

    def __init__(
        self,
        blocks: Blocks,
        coefficients: Floats,
        patterns: Floats,
        chances: Floats,
        rng: np.random.Generator,
    ) -> None:
        kept = np.flatnonzero(rng.random(len(chances)) < chances)
        places = np.divmod(kept, LANES)
        self.blocks = blocks.take(*places)
        self.certain = chances[kept] == 1
        self._base = np.where(self.certain, 0, 1 / chances[kept])
        own, values, weights = (
            array[places[0], :, places[1]]
            for array in (coefficients, blocks.values, blocks.weights)
        )
        residuals = weights * (own @ patterns - values)
        self._gradients = (own[:, :, None] * residuals[:, None]).reshape(len(kept), -1)
        spread = (self._gradients.T * self._base) @ self._gradients
        self._inverse = np.linalg.pinv(spread, rcond=1e-10, hermitian=True)

    def calibrated(self, gradient: Floats) -> Floats | None:
        """Return the non-negative weights nearest its own that give this gradient, or None."""
        multipliers, repeats = np.zeros(len(gradient)), self._base.copy()
        for _ in range(_CALIBRATION_STEPS):
            # Not BLAS, which would start threads of its own.
            missing = gradient - np.einsum("i,ij->j", repeats, self._gradients)
            step = np.einsum("ij,j->i", self._inverse, missing)
            # In units of the gradient's variance between resamples.
            if np.sum(missing * step) < 1e-3:
                return repeats
            multipliers += step
            repeats = self._base * np.maximum(
                1 + np.einsum("ij,j->i", self._gradients, multipliers), 0
            )
        return None


def _inclusion_probabilities(coefficients: Floats, gradient_size: Floats) -> Floats:
    """Return each star's chance to be in a subsample: 1 if extreme, then falling as 1 / rank."""
    n_stars = len(gradient_size)
    totals = np.maximum(coefficients.sum(axis=1), np.finfo(float).tiny)
    even = _SUBSAMPLE_STARS / n_stars
    chances = np.full(n_stars, even)

    def favour(lowest: Floats, certain: int) -> None:
        ordered = np.sort(lowest)[: int(certain / even) + 1]
        stars = np.flatnonzero(lowest < ordered[-1])
        ranks = np.searchsorted(ordered, lowest[stars], side="right")
        chances[stars] = np.maximum(chances[stars], certain / ranks)

    favour(-gradient_size, _LARGEST_GRADIENTS)
    for amounts in coefficients.transpose(1, 0, 2):
        channel = (amounts / totals).ravel()[:n_stars]
        favour(channel, _NEAR_A_FACE)
        favour(-channel, _NEAR_A_CORNER)
    return np.minimum(chances, 1)


def _shuffled(chosen: Measurements, n_channels: int, seed: int) -> ScreenedStars:
    stars = ScreenedStars(chosen, n_channels, 0.0, draw_shuffle_seed(np.random.default_rng(seed)))
    if absent := np.array(chosen.elements)[~stars.elements_in_use].tolist():
        raise InputError(f"None of these stars has {', '.join(absent)}, which the model needs.")
    return stars


def _shift_bias(
    stars: Measurements, patterns: Floats, reporter: ProgressReporter, seed: int
) -> Floats:
    """Refit stars regenerated from the patterns with and without noise, and take the difference.

    The patterns themselves are no baseline: they already hold the bias, which the shift of the
    regenerated stars removes and their noise then puts back.
    """
    abundances, sigma = stars.read()
    fit = project(Measurements.of(abundances, sigma), Basis(patterns))
    exact = np.einsum("sm,mk->sk", fit.coefficients, patterns) + fit.offset[:, None]
    exact[~is_measured(abundances, sigma)] = np.nan

    def refit(draw: tuple[int, int]) -> Floats:
        pair, sign = draw
        noise = sign * sigma * np.random.default_rng([seed, 0, pair + 1]).normal(size=sigma.shape)
        noisy = Measurements.of(exact + noise, sigma)
        blocks = ScreenedStars(noisy, len(patterns), 0.0).blocks(None)
        return nearest_minimum(blocks, patterns, reporter, tolerance=1e-6, precision=1e-6)[0]

    # Noise is drawn in pairs of opposite sign, whose chance effects cancel while the bias stays.
    n_pairs = min(_STARS_TO_REGENERATE // len(stars), _MAX_NOISE_PAIRS)
    draws = [(0, 0), *((pair, sign) for pair in range(n_pairs) for sign in (1, -1))]
    noiseless, *noisy = thread_map(refit, draws)
    return np.asarray(np.mean(noisy, axis=0) - noiseless)


def _caveat(store: Store, model: Model | None, tied: bool) -> str | None:
    summary = store.summary(model)
    if undetermined := summary.caveats.get("not determined"):
        return f"The bands cover one minimum only, and {undetermined}."
    if summary.doubt:
        return f"The bands take M as given, but {summary.doubt}."
    if tied or summary.tie_broken:
        return "The most extreme stars set these patterns, and wider ones would fit as well."
    return None
