"""How many channels the stars support, and how channels split as M grows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from nmf_core.analysis.fit_quality import chi2_by_channels
from nmf_core.analysis.inputs import require_stars
from nmf_core.arrays import Floats
from nmf_core.channels.coefficients import SPARE_ELEMENTS
from nmf_core.channels.measurements import Measurements, is_measured
from nmf_core.channels.model import ChannelModel
from nmf_core.channels.validation import compare_scores, held_out_squares
from nmf_core.errors import InputError
from nmf_core.limits import DEFAULT_CHANNEL_COUNTS
from nmf_core.parallel import Progress, ProgressReporter, silent, thread_map
from nmf_core.store import Model, Store
from nmf_core.trust.comparison import matched_pairs, restricted, shared_elements
from nmf_core.trust.subsamples import (
    LEAST_TO_FIT,
    STARTS,
    Rows,
    fitted_rows,
    learn,
    learning_rows,
    require_count,
    subsample,
)

_SPARE = SPARE_ELEMENTS + 1
"""A star must still be fitted with one of its elements hidden."""


@dataclass(frozen=True, eq=False)
class ChannelChoice:
    """The held-out error of each number of channels, and which numbers the stars support."""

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
    """Those whose held-out error is within 5% plus two standard errors of the lowest."""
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

    Every M is judged on the same stars, from the same number of starts.

    Parameters
    ----------
    store : Store
    model : int or str, optional
        The M of a stored model or the key of a refit. It gives the elements, corrections and shift.
    rows : array of int or bool, optional
        Row numbers or a mask; by default the model's training stars.
    channel_counts : sequence of int, optional
        By default 2 to 8, as far as half the stars have the elements for.
    most_stars : int
        The size of the random sample that is split in two.
    starts : int
        Random starts of each fit.
    seed : int
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    ChannelChoice
    """
    require_count(2 * LEAST_TO_FIT, most_stars=most_stars)
    require_count(1, starts=starts)
    numbers = learning_rows(store, model, rows, "choosing M", 2 * LEAST_TO_FIT)
    train, test = (
        store.measurements(model, half).loaded()
        for half in np.array_split(subsample(numbers, most_stars, seed), 2)
    )
    counts, test = _testable(channel_counts, test)
    reporter = ProgressReporter(progress)
    reporter.start("Fitting each M", len(counts))

    def judge(n_channels: int) -> tuple[ChannelModel, Floats]:
        fit = learn(store, model, train, reporter, n_channels, starts)
        squares = held_out_squares(fit.patterns_, _fitted_elements(test, fit), reporter)
        reporter.update(1)
        return fit, squares

    # The slowest first, so that the cores finish together.
    fits, misses = zip(*reversed(thread_map(judge, reversed(counts))), strict=True)
    chi2 = {f.n_channels: f.project(test).chi2_red for f in fits}
    table = pd.DataFrame({"n_channels": counts, **compare_scores(np.array(misses))})
    modes = chi2_by_channels(chi2, len(fits[0].patterns_.T))
    table = table.merge(modes[["n_channels", "mode", "perfect_mode", "median"]], how="left")
    table["starts"], table["finds"] = [f.n_starts_ for f in fits], [f.n_finds_ for f in fits]
    table["agreement"] = table["finds"] / table["starts"]
    table["doubt"] = [fit.doubt_ or "" for fit in fits]
    best = counts[int(table["held_out"].argmin())]
    supported = tuple(table["n_channels"][table["supported"]].tolist())
    return ChannelChoice(
        len(train), len(test), len(numbers), table, best, supported,
        _sentence(table, best, supported),
    )  # fmt: skip


def _fitted_elements(stars: Measurements, model: ChannelModel) -> Measurements:
    return stars.of_elements(np.isin(stars.elements or (), model.elements_ or ()))


def _testable(asked: Sequence[int] | None, test: Measurements) -> tuple[list[int], Measurements]:
    measured = np.count_nonzero(is_measured(*test.read()), axis=1)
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
    return counts, test.take(np.flatnonzero(enough))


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


@dataclass(frozen=True, eq=False)
class Splitting:
    """Each model's patterns as mixtures of the next model's."""

    stars: int
    """Those that every model fits."""
    channels: pd.DataFrame
    """Columns model, n_channels, channel, name, mean_fraction."""
    links: pd.DataFrame
    """From each channel of a model to each of the next: model, channel, next_model, next_channel,
    share (of the pattern; a channel's shares sum to 1), flow (share x mean fraction), matched
    (whether the two are a pair in `compare_models`), and misfit: the length of what the mixture
    misses, over that of the pattern."""


def channel_splitting(
    store: Store, models: Sequence[Model] | None = None, rows: Rows = None
) -> Splitting:
    """Write each pattern as a non-negative mixture of the next model's patterns.

    Parameters
    ----------
    store : Store
    models : sequence of int or str, optional
        At least two, in order; by default every stored M.
    rows : array of int or bool, optional
        Row numbers or a mask; by default all stars.

    Returns
    -------
    Splitting
    """
    chain = [store.resolve(m) for m in (store.channel_counts if models is None else models)]
    if len(chain) < 2:
        raise InputError(f"Following the channels needs two models, but there are {len(chain)}.")
    numbers = fitted_rows(store, chain[0], rows)
    for model in chain[1:]:
        numbers = fitted_rows(store, model, numbers)
    require_stars(len(numbers), 1, "following the channels")
    means = {
        (model, channel): float(store.column(channel, model)[numbers].mean(dtype=np.float64))
        for model in chain
        for channel in store.channels(model)
    }
    channels = [
        (model, len(store.channels(model)), channel, name, means[model, channel])
        for model in chain
        for channel, name in zip(store.channels(model), store.names(model), strict=True)
    ]
    links = pd.concat([_links(store, *pair) for pair in pairwise(chain)], ignore_index=True)
    sources = zip(links["model"], links["channel"], strict=True)
    links.insert(5, "flow", links["share"] * np.array([means[source] for source in sources]))
    names = ["model", "n_channels", "channel", "name", "mean_fraction"]
    return Splitting(len(numbers), pd.DataFrame(channels, columns=names), links)


def _links(store: Store, model: Model, following: Model) -> pd.DataFrame:
    elements = shared_elements(store.patterns(model), store.patterns(following))
    parents, children = (
        restricted(store.patterns(m), elements).to_numpy() for m in (model, following)
    )
    pairs = matched_pairs(parents, children)
    links = []
    for i, channel in enumerate(store.channels(model)):
        mixture, missed = nnls(children.T, parents[i])
        shares = mixture / (mixture.sum() or np.nan)
        misfit = missed / (np.linalg.norm(parents[i]) or np.nan)
        links += [
            (model, channel, following, child, shares[j], (i, j) in pairs, misfit)
            for j, child in enumerate(store.channels(following))
        ]
    names = ["model", "channel", "next_model", "next_channel", "share", "matched", "misfit"]
    return pd.DataFrame(links, columns=names)
