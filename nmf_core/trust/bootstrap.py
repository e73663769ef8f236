"""Errors of the patterns, from resampling the stars."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats
from nmf_core.channels.blocks import Blocks
from nmf_core.channels.stars import Stars, draw_salt
from nmf_core.errors import InputError
from nmf_core.parallel import thread_map
from nmf_core.progress import Progress, Pulse, silent
from nmf_core.store import Model, Store
from nmf_core.trust.resampling import STAND_IN_STARS, CondensedResampler, PlainResampler, settle
from nmf_core.trust.sample import Rows, learning_rows, require_count


@dataclass(frozen=True, eq=False)
class PatternBands:
    """The tables have rows f1..fM and a column for each element, like `Store.patterns`."""

    stars: int
    resamples: int
    scheme: Literal["plain", "condensed"]
    patterns: pd.DataFrame
    """The minimum on these stars that is nearest the model's patterns."""
    low: pd.DataFrame
    high: pd.DataFrame
    """`patterns` less and plus `error`, and not below 0."""
    error: pd.DataFrame
    """The standard deviation of the resamples."""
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
    """68% bootstrap bands, by default over the model's training stars.

    Each resample starts from the model's patterns, so the bands do not see other minima. Large
    samples take a faster scheme unless `plain` is set.
    """
    require_count(10, resamples=resamples)
    require_count(0, seed=seed)
    pulse = Pulse(progress)
    pulse.start("Resampling the stars", resamples)
    table = store.patterns(model)
    blocks, n_stars = _shuffled(store, model, rows, seed)
    centre, tied = settle(blocks, np.array(table, order="C"), pulse, tolerance=1e-9, precision=1e-9)
    whole = PlainResampler(blocks, n_stars, centre, pulse)
    plain = plain or n_stars < 4 * STAND_IN_STARS
    resampler = whole if plain else CondensedResampler(whole, np.random.default_rng(seed))

    def resample(number: int) -> Floats:
        patterns = resampler.draw(np.random.default_rng([seed, number + 1]))
        pulse.beat(1)
        return patterns

    draws = np.array(thread_map(resample, range(resamples)))
    # Not percentiles: a resample lacks some extreme stars, so its cone leans inward, and where
    # those stars set the patterns the percentiles miss the truth too often.
    spread = draws.std(axis=0, ddof=1)
    centre_table, low, high, error = (
        pd.DataFrame(values, table.index, table.columns)
        for values in (centre, np.maximum(centre - spread, 0), centre + spread, spread)
    )
    scheme: Literal["plain", "condensed"] = "plain" if plain else "condensed"
    caveat = _caveat(store, model, tied)
    return PatternBands(n_stars, resamples, scheme, centre_table, low, high, error, draws, caveat)


def _shuffled(store: Store, model: Model | None, rows: Rows, seed: int) -> tuple[Blocks, int]:
    chosen = store.measurements(model).take(learning_rows(store, model, rows, "a bootstrap"))
    stars = Stars(chosen, len(store.channels(model)), 0.0, draw_salt(np.random.default_rng(seed)))
    if absent := np.array(chosen.elements)[~stars.elements_in_use].tolist():
        raise InputError(f"None of these stars has {', '.join(absent)}, which the model needs.")
    return stars.blocks(store.summary(model).global_offset), len(stars.rows)


def _caveat(store: Store, model: Model | None, tied: bool) -> str | None:
    summary = store.summary(model)
    if summary.doubt:
        return f"The bands cover one minimum only, and {summary.doubt}."
    if tied or summary.tie_broken:
        return "The most extreme stars set these patterns, and wider ones would fit as well."
    return None
