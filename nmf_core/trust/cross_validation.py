"""Checks that fit part of the data: choosing M, training and testing, leaving out elements."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nmf_core.analysis.fit_quality import chi2_by_channels, chi2_summary
from nmf_core.analysis.inputs import require_stars, stack_tables
from nmf_core.arrays import Floats, Integers
from nmf_core.channels.measurements import Measurements, is_measured
from nmf_core.channels.solvers import MIN_FINDS
from nmf_core.channels.validation import compare_scores, held_out_squares
from nmf_core.display import readable
from nmf_core.errors import InputError
from nmf_core.limits import DEFAULT_CHANNEL_COUNTS, SPARE_ELEMENTS
from nmf_core.parallel import Progress, ProgressReporter, silent, thread_map
from nmf_core.store import Model, Store
from nmf_core.trust.comparison import (
    SAME_PATTERN,
    Decomposition,
    ModelComparison,
    compare,
    matched_pairs,
    normalised_over,
)
from nmf_core.trust.subsamples import (
    DEFAULT_STARTS,
    MIN_STARS_TO_FIT,
    STARS_TO_FIT,
    Rows,
    fit_like,
    require_count,
    rows_to_fit,
    subsample,
)

if TYPE_CHECKING:
    from nmf_core.channels.model import ChannelModel

_SPARE_ELEMENTS_TO_TEST = SPARE_ELEMENTS + 1
"""A star must still be fitted with one of its elements hidden."""
_SIDES = ("train", "test")


@readable
@dataclass(frozen=True, eq=False)
class ChannelChoice:
    """The held-out error of each number of channels, and which numbers the stars support.

    Attributes
    ----------
    train_stars, test_stars : int
        The sizes of the two halves.
    available : int
        The number of stars that the halves were drawn from.
    table : DataFrame
        A row for each M: n_channels, held_out, held_out_error (its standard error), excess (over
        the lowest), excess_error, supported; mode, perfect_mode and median of the test stars'
        reduced chi^2; starts, finds, agreement (finds / starts), and doubt (empty if there is
        none).
    best : int
        The M of lowest held-out error.
    supported : tuple of int
        Those whose held-out error is within 5% plus two standard errors of the lowest.
    sentence : str
        The result in words.
    """

    train_stars: int
    test_stars: int
    available: int
    table: pd.DataFrame
    best: int
    supported: tuple[int, ...]
    sentence: str


def choose_channels(
    store: Store,
    model: Model | None = None,
    rows: Rows = None,
    *,
    channel_counts: Sequence[int] | None = None,
    most_stars: int = 8000,
    starts: int = DEFAULT_STARTS,
    seed: int = 0,
    progress: Progress = silent,
) -> ChannelChoice:
    """Learn each M on half the stars, and predict each element of the others from their rest.

    Every M is judged on the same stars, from the same number of starts.

    Parameters
    ----------
    store : Store
        The stars and their models.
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
        The seed of the random draws.
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    ChannelChoice
        The held-out error of each M, and the values of M that the stars support.
    """
    require_count(2 * MIN_STARS_TO_FIT, most_stars=most_stars)
    require_count(1, starts=starts)
    numbers = rows_to_fit(store, model, rows, "choosing M", 2 * MIN_STARS_TO_FIT)
    train, test = (
        store.measurements(model, half).loaded()
        for half in np.array_split(subsample(numbers, most_stars, seed), 2)
    )
    counts, test = _testable(channel_counts, test)
    reporter = ProgressReporter(progress)
    reporter.start("Fitting each M", len(counts))

    def judge(n_channels: int) -> tuple["ChannelModel", Floats]:
        fit = fit_like(store, model, train, reporter, n_channels, starts)
        kept = np.isin(test.elements or (), fit.elements_ or ())
        squares = held_out_squares(fit.patterns_, test.of_elements(kept), reporter)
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


@readable
@dataclass(frozen=True, eq=False)
class Transfer:
    """How patterns learned on one population fit another.

    Attributes
    ----------
    train_stars, test_stars : int
        The sizes of the two populations.
    shared_stars : int
        The number of stars in both, which make the test look better than it is.
    chi2 : DataFrame
        Each population's reduced chi^2 on the patterns of each. Columns basis and population (each
        "train" or "test"), stars, mode, median, below_2, below_3 and below_5.
    comparison : ModelComparison
        Of the test stars: first on the training stars' patterns, second on their own.
    """

    train_stars: int
    test_stars: int
    shared_stars: int
    chi2: pd.DataFrame
    comparison: ModelComparison


def train_and_test(
    store: Store, model: Model | None, train: Rows, test: Rows, *, progress: Progress = silent
) -> Transfer:
    """Fit each population as `model` was fitted, and apply its patterns to both.

    Parameters
    ----------
    store : Store
        The stars and their models.
    model : int or str or None
        The M of a stored model or the key of a refit.
    train, test : array of int or bool, or None
        Row numbers or masks, of at least 30 stars each. None is the model's training stars.
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    Transfer
        Each population's chi^2 on each set of patterns, and a comparison of the two sets.
    """
    rows = [
        rows_to_fit(store, model, train, "learning the patterns"),
        rows_to_fit(store, model, test, "testing the patterns"),
    ]
    reporter = ProgressReporter(progress)
    reporter.start("Fitting both populations", 2)
    populations = [store.measurements(model, side) for side in rows]
    bases = []
    for stars in populations:
        bases.append(fit_like(store, model, stars, reporter))
        reporter.update(1)
    table, tested = [], []
    for learned, basis in zip(_SIDES, bases, strict=True):
        trained = basis.project(populations[0]).chi2_red
        tested.append(Decomposition.projected(basis, populations[1]))
        table += [
            {"basis": learned, "population": applied, **chi2_summary(chi2).row()}
            for applied, chi2 in zip(_SIDES, (trained, tested[-1].chi2_red), strict=True)
        ]
    return Transfer(
        train_stars=len(rows[0]),
        test_stars=len(rows[1]),
        shared_stars=int(np.count_nonzero(np.isin(rows[0], rows[1]))),
        chi2=pd.DataFrame(table),
        comparison=compare(tested[0], tested[1], rows[1]),
    )


def split_half(
    store: Store,
    model: Model | None = None,
    rows: Rows = None,
    *,
    seed: int = 0,
    progress: Progress = silent,
) -> Transfer:
    """Run the papers' 50/50 test: `train_and_test` on two random halves of the stars.

    Parameters
    ----------
    store : Store
        The stars and their models.
    model : int or str, optional
        The M of a stored model or the key of a refit.
    rows : array of int or bool, optional
        Row numbers or a mask; by default the model's training stars.
    seed : int
        The seed of the random draws.
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    Transfer
        Each population's chi^2 on each set of patterns, and a comparison of the two sets.
    """
    numbers = rows_to_fit(store, model, rows, "a 50/50 split", 2 * MIN_STARS_TO_FIT)
    halves: list[Integers] = np.array_split(subsample(numbers, len(numbers), seed), 2)
    return train_and_test(store, model, *halves, progress=progress)


@readable
@dataclass(frozen=True, eq=False)
class Omissions:
    """How the channels change when each element in turn is left out.

    Attributes
    ----------
    stars : int
        The size of the random sample that was fitted.
    available : int
        The number of stars that it was drawn from.
    elements : DataFrame
        A row for each element left out: element, stars, similarity and median_change (of the
        channel that changes most), same_dominant, chi2_median, and doubt (empty if there is none).
    channels : DataFrame
        A row for each element and channel of the model: element, channel, name, new_name, and the
        measures of `ModelComparison.channels`.
    chi2_median : float
        The median reduced chi^2 with every element.
    """

    stars: int
    available: int
    elements: pd.DataFrame
    channels: pd.DataFrame
    chi2_median: float

    @property
    def sentence(self) -> str:
        """The finding in words."""
        channels, worst = self.channels, self.elements.sort_values("same_dominant").iloc[0]
        lost = channels[~(channels["similarity"] >= SAME_PATTERN)].groupby(["channel", "name"])
        clauses = [
            f"{channel} ({name}) gives way to another without {' or '.join(own['element'])}"
            for (channel, name), own in lost
        ]
        return (
            f"{'; '.join(clauses) or 'Every pattern is found again without any one element'}. "
            f"Leaving out {worst['element']} matters most: {1 - worst['same_dominant']:.0%} of "
            "the stars then change their dominant channel."
        )


def leave_out_elements(
    store: Store,
    model: Model | None = None,
    rows: Rows = None,
    *,
    most_stars: int = STARS_TO_FIT,
    starts: int = DEFAULT_STARTS,
    seed: int = 0,
    progress: Progress = silent,
) -> Omissions:
    """Fit the same stars with all elements, then without each in turn, and compare.

    Parameters
    ----------
    store : Store
        The stars and their models.
    model : int or str, optional
        The M of a stored model or the key of a refit.
    rows : array of int or bool, optional
        Row numbers or a mask; by default the model's training stars.
    most_stars : int
        The size of the random sample that is fitted.
    starts : int
        Random starts of each fit. Where too few agree, the solver's full search is used.
    seed : int
        The seed of the random draws.
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    Omissions
        How far each channel moves without each element.
    """
    require_count(MIN_STARS_TO_FIT, most_stars=most_stars)
    require_count(1, starts=starts)
    available = rows_to_fit(store, model, rows, "leaving out elements")
    numbers = np.sort(subsample(available, most_stars, seed))
    stars, n_channels = store.measurements(model, numbers).loaded(), len(store.channels(model))
    symbols = store.fitted(model).elements
    if len(symbols) <= n_channels + SPARE_ELEMENTS:
        raise InputError(f"M = {n_channels} needs all {len(symbols)} of these elements.")
    reporter = ProgressReporter(progress)
    reporter.start("Leaving out each element", len(symbols) + 1)
    complete = fit_like(store, model, stars, reporter)
    whole = _as_channels_of(store, model, Decomposition.projected(complete, stars))
    reporter.update(1)

    def without(place: int) -> ModelComparison:
        rest = stars.of_elements(np.arange(len(symbols)) != place)
        fit = fit_like(store, model, rest, reporter, n_starts=starts)
        if fit.n_finds_ < min(MIN_FINDS, starts):
            fit = fit_like(store, model, rest, reporter)
        reporter.update(1)
        return compare(whole, Decomposition.projected(fit, rest), numbers)

    comparisons = thread_map(without, range(len(symbols)))
    elements, channels = [], {}
    for element, found in zip(symbols, comparisons, strict=True):
        channels[element] = found.channels.drop(columns="second").rename(
            columns={"first": "channel", "first_name": "name", "second_name": "new_name"}
        )
        elements.append(
            {
                "element": element,
                "stars": found.stars,
                "similarity": found.channels["similarity"].min(skipna=False),
                "median_change": found.channels["median_change"].max(),
                "same_dominant": found.same_dominant,
                "chi2_median": found.chi2.loc["second", "median"],
                "doubt": found.doubts[1] or "",
            }
        )
    tables = pd.DataFrame(elements), stack_tables(channels, "element")
    return Omissions(len(numbers), len(available), *tables, float(np.nanmedian(whole.chi2_red)))


def _testable(asked: Sequence[int] | None, test: Measurements) -> tuple[list[int], Measurements]:
    """Return the values of M to try, and the test stars that have enough elements for all."""
    measured = np.count_nonzero(is_measured(*test.read()), axis=1)
    if asked is None:
        counts = [
            m for m in DEFAULT_CHANNEL_COUNTS if m + _SPARE_ELEMENTS_TO_TEST <= np.median(measured)
        ]
    else:
        for count in asked:
            require_count(1, M=count)
        counts = sorted(set(asked))
    if len(counts) < 2:
        raise InputError(
            "Choosing M needs two values of it, and stars with "
            f"M + {_SPARE_ELEMENTS_TO_TEST} elements for each."
        )
    enough = measured >= counts[-1] + _SPARE_ELEMENTS_TO_TEST
    require_stars(int(enough.sum()), MIN_STARS_TO_FIT // 2, f"testing M = {counts[-1]}")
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


def _as_channels_of(store: Store, model: Model | None, fit: Decomposition) -> Decomposition:
    """Number and name a subsample's channels as the model does."""
    own = normalised_over(store.patterns(model), list(fit.patterns.columns))
    order = [other for _, other in matched_pairs(own.to_numpy(), fit.patterns.to_numpy())]
    patterns = fit.patterns.iloc[order].set_axis(own.index)
    return Decomposition(
        patterns, store.names(model), fit.doubt, fit.fractions[:, order], fit.chi2_red
    )
