"""The balance between prompt and delayed enrichment, and where it tips."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nmf_core.analysis.inputs import Table, aligned, named
from nmf_core.analysis.trends import SMOOTHING, STARS_PER_BIN, mean_trend
from nmf_core.arrays import Floats
from nmf_core.channels.naming import AGB, CORE_COLLAPSE, EARLY, LATE, TYPE_IA
from nmf_core.errors import InputError


@dataclass(frozen=True)
class Crossover:
    x: float | None
    """The crossing that best divides the stars by which kind leads; None if there is none."""
    crossings: tuple[float, ...]
    trend: pd.DataFrame
    """`mean_trend` of "prompt", "delayed" and their "difference"."""


def prompt_and_delayed(fractions: Table, names: Sequence[str]) -> tuple[Floats, Floats]:
    """Each star's summed SN II fractions, and its summed SN Ia and AGB fractions."""
    return _sum(fractions, names, EARLY, LATE, CORE_COLLAPSE), _sum(fractions, names, TYPE_IA, AGB)


def channel_contrast(fractions: Table, names: Sequence[str]) -> Floats:
    """The SN Ia fraction less the early (or only) SN II fraction: the papers' f3 - f1."""
    prompt = (EARLY,) if EARLY in names else (CORE_COLLAPSE, EARLY)
    return _sum(fractions, names, TYPE_IA) - _sum(fractions, names, *prompt)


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
    merits = {}
    for left, right in pairwise(np.flatnonzero(np.abs(gap) > significance * error)):
        if gap[left] * gap[right] < 0:
            flips = left + np.flatnonzero(np.diff(gap[left : right + 1] > 0))
            at = flips[len(flips) // 2]
            zero = place[at] + (place[at + 1] - place[at]) * gap[at] / (gap[at] - gap[at + 1])
            merits[float(zero)] = abs(2 * balance[at] - balance[-1])
    return Crossover(max(merits, key=merits.__getitem__, default=None), tuple(merits), trend)


def _sum(fractions: Table, names: Sequence[str], *wanted: str) -> Floats:
    columns = named(fractions).values()
    if len(columns) != len(names):
        raise InputError(f"There are {len(names)} names for {len(columns)} channels.")
    chosen = [column for name, column in zip(names, columns, strict=True) if name in wanted]
    if not chosen:
        raise InputError(f"No channel of this model is named {' or '.join(wanted)}.")
    return np.asarray(np.sum(aligned(*chosen), axis=0))
