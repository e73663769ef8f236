"""Errors of the patterns: their scatter between resamples of the stars, and the shift's bias."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats
from nmf_core.channels.measurements import Measurements
from nmf_core.channels.screening import is_measured
from nmf_core.channels.stars import Stars, draw_salt, project
from nmf_core.errors import InputError
from nmf_core.parallel import thread_map
from nmf_core.progress import Progress, Pulse, silent
from nmf_core.store import Model, Store
from nmf_core.trust.resampling import SUBSAMPLE_STARS, CondensedResampler, PlainResampler, settle
from nmf_core.trust.sample import Rows, learning_rows, require_count

_STARS_TO_REGENERATE = 16_384
_MOST_NOISE_PAIRS = 4
_BIAS_MARGIN = 4 / 3
"""Stars regenerated from biased patterns show only about three quarters of a planted bias."""


@dataclass(frozen=True, eq=False)
class PatternBands:
    """Error bands of the patterns. Each table has rows f1..fM and a column for each element."""

    stars: int
    resamples: int
    scheme: Literal["plain", "condensed"]
    patterns: pd.DataFrame
    """The minimum on these stars that is nearest the model's patterns."""
    low: pd.DataFrame
    high: pd.DataFrame
    """`patterns` less and plus `error`, widened on the side that undoes `bias`; not below 0."""
    error: pd.DataFrame
    """The standard deviation of the resamples."""
    bias: pd.DataFrame
    """How far noise in each star's lowest element moves the patterns, through the shift."""
    draws: Floats
    """(resamples, M, elements)."""
    caveat: str | None
    """A sentence on why the bands understate the uncertainty, where they are known to."""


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
    model : int or str, optional
        The M of a stored model or the key of a refit.
    rows : array of int or bool, optional
        Row numbers or a mask; by default the model's training stars.
    resamples : int
        At least 10.
    plain : bool
        Fit every resample on all its stars. Otherwise large samples take a faster scheme.
    seed : int
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    PatternBands
    """
    require_count(10, resamples=resamples)
    require_count(0, seed=seed)
    pulse = Pulse(progress)
    pulse.start("Resampling the stars", resamples)
    table = store.patterns(model)
    chosen = store.measurements(model).take(learning_rows(store, model, rows, "a bootstrap"))
    shuffled = _shuffled(chosen, len(table), seed)
    global_offset = store.summary(model).global_offset
    blocks, n_stars = shuffled.blocks(global_offset), len(shuffled.rows)
    centre, tied = settle(blocks, np.array(table, order="C"), pulse, tolerance=1e-9, precision=1e-9)
    whole = PlainResampler(blocks, n_stars, centre, pulse)
    plain = plain or n_stars < 4 * SUBSAMPLE_STARS
    resampler = whole if plain else CondensedResampler(whole, np.random.default_rng(seed))
    bias = np.zeros_like(centre)
    if global_offset is None:
        bias = _shift_bias(chosen.take(shuffled.rows[:_STARS_TO_REGENERATE]), centre, pulse, seed)

    def resample(number: int) -> Floats:
        patterns = resampler.draw(np.random.default_rng([seed, number + 1]))
        pulse.beat(1)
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


def _shuffled(chosen: Measurements, n_channels: int, seed: int) -> Stars:
    stars = Stars(chosen, n_channels, 0.0, draw_salt(np.random.default_rng(seed)))
    if absent := np.array(chosen.elements)[~stars.elements_in_use].tolist():
        raise InputError(f"None of these stars has {', '.join(absent)}, which the model needs.")
    return stars


def _shift_bias(stars: Measurements, patterns: Floats, pulse: Pulse, seed: int) -> Floats:
    """Refit stars regenerated from the patterns with and without noise, and take the difference.

    The patterns themselves are no baseline: they already hold the bias, which the shift of the
    regenerated stars removes and their noise then puts back.
    """
    abundances, sigma = stars.read(slice(None))
    fit = project(Measurements.of(abundances, sigma), patterns, None, 0.0)
    exact = np.einsum("sm,mk->sk", fit.coefficients, patterns) + fit.offset[:, None]
    exact[~is_measured(abundances, sigma)] = np.nan

    def refit(draw: tuple[int, int]) -> Floats:
        pair, sign = draw
        noise = sign * sigma * np.random.default_rng([seed, 0, pair + 1]).normal(size=sigma.shape)
        blocks = Stars(Measurements.of(exact + noise, sigma), len(patterns), 0.0).blocks(None)
        return settle(blocks, patterns, pulse, tolerance=1e-6, precision=1e-6)[0]

    # Noise is drawn in pairs of opposite sign, whose chance effects cancel while the bias stays.
    n_pairs = min(_STARS_TO_REGENERATE // len(stars), _MOST_NOISE_PAIRS)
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
