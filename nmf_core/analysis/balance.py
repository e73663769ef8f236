"""The balance between prompt and delayed enrichment, and where it tips."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nmf_core.analysis.inputs import Table, aligned, named
from nmf_core.analysis.trends import SMOOTHING, STARS_PER_BIN, mean_trend
from nmf_core.arrays import Floats, Integers
from nmf_core.channels.naming import AGB, CORE_COLLAPSE, EARLY, LATE, TYPE_IA
from nmf_core.errors import InputError

_PROMPT, _DELAYED = (EARLY, LATE, CORE_COLLAPSE), (TYPE_IA, AGB)


@dataclass(frozen=True)
class Crossover:
    x: float | None
    """The crossing that best divides the stars by which kind leads; None if there is none."""
    crossings: tuple[float, ...]
    trend: pd.DataFrame
    """`mean_trend` of "prompt", "delayed" and their "difference"."""
    low: float | None = None
    high: float | None = None
    """The 68% interval of `x`: where the two means are within one error of each other."""


def peak_scaled(fractions: Table, patterns: ArrayLike) -> dict[str, Floats]:
    """Return the fractions that the same fit has when each pattern peaks at 1.

    The scale of a pattern is a convention: it changes no fit, but it changes every fraction.

    Parameters
    ----------
    fractions : table of shape (stars, M)
        The fractions of `patterns`.
    patterns : array of shape (M, elements)

    Returns
    -------
    dict of arrays of shape (stars,)
        By channel. They sum to 1.
    """
    columns, peaks = named(fractions), np.nanmax(np.asarray(patterns, np.float64), axis=1)
    if len(columns) != len(peaks):
        raise InputError(f"There are {len(peaks)} patterns for {len(columns)} channels.")
    amounts = np.array(aligned(*columns.values())) * peaks[:, None]
    amounts /= amounts.sum(axis=0)
    return dict(zip(columns, amounts, strict=True))


def prompt_names(names: Sequence[str]) -> list[str]:
    """Return those of the channels' names that stand for SN II."""
    return [name for name in names if name in _PROMPT]


def delayed_names(names: Sequence[str]) -> list[str]:
    """Return those of the channels' names that stand for SN Ia or AGB stars."""
    return [name for name in names if name in _DELAYED]


def contrast_names(names: Sequence[str]) -> tuple[str, str]:
    """Return the names of the two channels that `channel_contrast` takes the difference of."""
    return TYPE_IA, CORE_COLLAPSE if CORE_COLLAPSE in names and EARLY not in names else EARLY


def prompt_and_delayed(fractions: Table, names: Sequence[str]) -> tuple[Floats, Floats]:
    """Each star's summed SN II fractions, and its summed SN Ia and AGB fractions."""
    return _sum(fractions, names, *_PROMPT), _sum(fractions, names, *_DELAYED)


def channel_contrast(fractions: Table, names: Sequence[str]) -> Floats:
    """The SN Ia fraction less the early (or only) SN II fraction: the papers' f3 - f1."""
    delayed, prompt = contrast_names(names)
    return _sum(fractions, names, delayed) - _sum(fractions, names, prompt)


def crossover(
    x: ArrayLike,
    prompt: ArrayLike,
    delayed: ArrayLike,
    *,
    per_bin: int = STARS_PER_BIN,
    smooth: float = SMOOTHING,
    significance: float = 3.5,
) -> Crossover:
    """Where the smoothed means cross, each leading on its side by `significance` errors."""
    early, late = aligned(prompt, delayed)
    columns = {"prompt": early, "delayed": late, "difference": early - late}
    trend = mean_trend(x, columns, per_bin=per_bin, smooth=smooth)
    lead = trend[trend["name"] == "difference"]
    place, gap, error, stars = lead[["x_smooth", "smooth", "smooth_error", "stars"]].to_numpy().T
    balance = np.cumsum(np.sign(gap) * stars)

    def zeros(curve: Floats, left: int, right: int) -> tuple[Integers, Floats]:
        at = left + np.flatnonzero(np.diff(curve[left : right + 1] > 0))
        return at, place[at] + (place[at + 1] - place[at]) * curve[at] / (curve[at] - curve[at + 1])

    merits, intervals = {}, {}
    for left, right in pairwise(np.flatnonzero(np.abs(gap) > significance * error).tolist()):
        if gap[left] * gap[right] < 0:
            at, zero = (found[len(found) // 2] for found in zeros(gap, left, right))
            merits[float(zero)] = abs(2 * balance[at] - balance[-1])
            ends = np.r_[
                zero, zeros(gap - error, left, right)[1], zeros(gap + error, left, right)[1]
            ]
            intervals[float(zero)] = float(ends.min()), float(ends.max())
    if not merits:
        return Crossover(None, (), trend)
    best = max(merits, key=merits.__getitem__)
    return Crossover(best, tuple(merits), trend, *intervals[best])


def _sum(fractions: Table, names: Sequence[str], *wanted: str) -> Floats:
    columns = named(fractions).values()
    if len(columns) != len(names):
        raise InputError(f"There are {len(names)} names for {len(columns)} channels.")
    chosen = [column for name, column in zip(names, columns, strict=True) if name in wanted]
    if not chosen:
        raise InputError(f"No channel of this model is named {' or '.join(wanted)}.")
    return np.asarray(np.sum(aligned(*chosen), axis=0))
