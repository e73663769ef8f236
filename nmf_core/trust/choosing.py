"""How many channels the stars support."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nmf_core.analysis.chi2 import chi2_by_channels
from nmf_core.analysis.inputs import require_stars
from nmf_core.arrays import Floats
from nmf_core.channels.model import ChannelModel
from nmf_core.channels.screening import is_measured
from nmf_core.channels.stars import SPARE_ELEMENTS
from nmf_core.errors import InputError
from nmf_core.limits import DEFAULT_CHANNEL_COUNTS
from nmf_core.parallel import thread_map
from nmf_core.progress import Progress, Pulse, silent
from nmf_core.store import Inputs, Model, Store
from nmf_core.trust.sample import (
    LEAST_TO_FIT,
    STARTS,
    Rows,
    learn,
    learning_rows,
    require_count,
    subsample,
)

_LARGEST_SQUARE = 25
_SPARE = SPARE_ELEMENTS + 1
"""A star must still be fitted with one of its elements hidden."""
_NEARLY = 0.05
"""Held-out errors within this share of the lowest are no reason to prefer one M."""


@dataclass(frozen=True, eq=False)
class ChannelChoice:
    train_stars: int
    test_stars: int
    available: int
    """The stars of which those two are a random sample."""
    table: pd.DataFrame
    """A row for each M: n_channels, held_out, held_out_error (its standard error), excess (over
    the lowest), excess_error, supported; mode, perfect_mode and median of the test stars' reduced
    chi^2; starts, finds, agreement (finds / starts), doubt (empty if there is none)."""
    best: int
    """The M of lowest held-out error."""
    supported: tuple[int, ...]
    """Those within 5%, or two standard errors, of it."""
    sentence: str


def choose_channels(
    store: Store,
    model: Model | None = None,
    rows: Rows = None,
    *,
    channel_counts: Sequence[int] | None = None,
    most_stars: int = 8000,
    starts: int = STARTS,
    seed: int = 0,
    progress: Progress = silent,
) -> ChannelChoice:
    """Learn each M on half the stars, and predict each element of the others from their rest.

    `model` gives the elements, corrections and shift. By default M runs from 2 to 8, as far as
    half the stars have the elements for. Every M is judged on the same stars, from as many starts.
    """
    require_count(2 * LEAST_TO_FIT, most_stars=most_stars)
    require_count(1, starts=starts)
    numbers = learning_rows(store, model, rows, "choosing M", 2 * LEAST_TO_FIT)
    train, test = (
        store.inputs(model, half)
        for half in np.array_split(subsample(numbers, most_stars, seed), 2)
    )
    counts, test = _testable(channel_counts, test)
    pulse = Pulse(progress)
    pulse.start("Fitting each M", len(counts))

    def judge(n_channels: int) -> tuple[ChannelModel, Floats]:
        fit = learn(store, model, train.measurements, pulse, n_channels, starts)
        squares = held_out_squares(fit, test, pulse)
        pulse.beat(1)
        return fit, squares

    # The slowest first, so that the cores finish together.
    fits, misses = zip(*reversed(thread_map(judge, reversed(counts))), strict=True)
    chi2 = {f.n_channels: f.project(test.abundances, sigma=test.sigma).chi2_red for f in fits}
    table = pd.DataFrame({"n_channels": counts, **_scores(np.array(misses))})
    modes = chi2_by_channels(chi2, len(fits[0].patterns_.T))
    table = table.merge(modes[["n_channels", "mode", "perfect_mode", "median"]], how="left")
    table["starts"], table["finds"] = [f.n_starts_ for f in fits], [f.n_finds_ for f in fits]
    table["agreement"] = table["finds"] / table["starts"]
    table["doubt"] = [fit.doubt_ or "" for fit in fits]
    best = counts[int(table["held_out"].argmin())]
    supported = tuple(table["n_channels"][table["supported"]].tolist())
    return ChannelChoice(
        len(train.sigma), len(test.sigma), len(numbers), table, best, supported,
        _sentence(table, best, supported),
    )  # fmt: skip


def held_out_squares(model: ChannelModel, stars: Inputs, pulse: Pulse) -> Floats:
    """min(z^2, 25) of each measurement, predicted from a fit and a shift made without it."""
    squares = np.full(stars.abundances.shape, np.nan)
    for pattern, element in zip(model.patterns_.T, model.elements_ or (), strict=True):
        pulse.beat()
        place = stars.elements.index(element)
        others = stars.abundances.copy()
        others[:, place] = np.nan
        fit = model.project(others, sigma=stars.sigma)
        predicted = fit.coefficients @ pattern + fit.offset
        squares[:, place] = ((stars.abundances[:, place] - predicted) / stars.sigma[:, place]) ** 2
    return np.minimum(squares, _LARGEST_SQUARE)


def _testable(asked: Sequence[int] | None, test: Inputs) -> tuple[list[int], Inputs]:
    measured = np.count_nonzero(is_measured(test.abundances, test.sigma), axis=1)
    if asked is None:
        counts = [m for m in DEFAULT_CHANNEL_COUNTS if m + _SPARE <= np.median(measured)]
    else:
        for count in asked:
            require_count(1, M=count)
        counts = sorted(set(asked))
    if len(counts) < 2:
        raise InputError(
            f"Choosing M needs two values of it, and stars with M + {_SPARE} elements for each."
        )
    enough = measured >= counts[-1] + _SPARE
    require_stars(int(enough.sum()), LEAST_TO_FIT // 2, f"testing M = {counts[-1]}")
    return counts, Inputs(test.elements, test.abundances[enough], test.sigma[enough])


def _scores(misses: Floats) -> dict[str, Floats]:
    """From (M, stars, elements). A star's elements err together, so errors count stars."""
    known = np.isfinite(misses).all(axis=0)
    sums, counts = np.where(known, misses, 0).sum(axis=2), known.sum(axis=1)
    means = sums.sum(axis=1) / counts.sum()
    deviations = (sums - means[:, None] * counts) / counts.sum()
    best = means.argmin()
    excess = means - means[best]
    excess_error = np.linalg.norm(deviations - deviations[best], axis=1)
    return {
        "held_out": means,
        "held_out_error": np.linalg.norm(deviations, axis=1),
        "excess": excess,
        "excess_error": excess_error,
        "supported": excess <= np.maximum(2 * excess_error, _NEARLY * means[best]),
    }


def _sentence(table: pd.DataFrame, best: int, supported: Sequence[int]) -> str:
    row = table.set_index("n_channels").loc[best].to_dict()
    text = f"Hidden abundances are predicted best with M = {best}"
    if best == table["n_channels"].max():
        text += ", the largest tried"
    if others := [str(count) for count in supported if count != best]:
        text += f", and nearly as well with M = {' or '.join(others)}"
    text += f"; at M = {best}, {row['finds']} of {row['starts']} starts agree"
    if np.isfinite(row["mode"]):
        text += (
            f" and reduced χ² peaks at {row['mode']:.2f}, "
            f"against {row['perfect_mode']:.2f} for a perfect fit"
        )
    if row["doubt"]:
        text += f", but the channels are not determined: {row['doubt']}"
    return text + "."
