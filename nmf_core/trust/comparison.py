"""Comparing two models, or the models of two sets of stars."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nmf_core.analysis.fit_quality import chi2_summary
from nmf_core.analysis.inputs import require_stars, sorted_quantiles
from nmf_core.arrays import Floats, Integers
from nmf_core.channels.naming import match_channels
from nmf_core.errors import InputError
from nmf_core.parallel import Progress, ProgressReporter, silent
from nmf_core.store import Model, Store
from nmf_core.trust.subsamples import (
    LEAST_TO_FIT,
    Decomposition,
    Rows,
    distinct_rows,
    learn,
    learning_rows,
    subsample,
)

_LEAST_SHARED = 3


@dataclass(frozen=True, eq=False)
class ModelComparison:
    """Two models side by side, with their channels matched.

    Pairs hold the first model's table, then the second's, under their own channel names.
    Patterns and fractions are on the scale where each pattern sums to 1 over `elements`. Where
    the models have the same elements, that is their own.
    """

    stars: int
    rows: Integers
    """The stars that both models fit."""
    elements: tuple[str, ...]
    """Those that both models have."""
    channels: pd.DataFrame
    """A row for each matched pair: first, second (as "f2"), first_name, second_name, similarity
    (the patterns' cosine), pattern_change (largest entry), and for the fractions correlation,
    mean_change (second - first), median_change and change_90 (percentiles of its size)."""
    unmatched: tuple[list[str], list[str]]
    patterns: tuple[pd.DataFrame, pd.DataFrame]
    fractions: tuple[pd.DataFrame, pd.DataFrame]
    """With chi2_red too, indexed by `rows`."""
    same_dominant: float
    """The share of the stars whose largest channels are a matched pair."""
    chi2: pd.DataFrame
    """Rows "first" and "second"; columns stars, mode, median, below_2, below_3, below_5."""
    doubts: tuple[str | None, str | None]


def compare_models(store: Store, first: Model, second: Model, rows: Rows = None) -> ModelComparison:
    """Compare two models' patterns, fractions and chi^2. Their M and elements may differ.

    Parameters
    ----------
    store : Store
    first, second : int or str
        Each is the M of a stored model or the key of a refit.
    rows : array of int or bool, optional
        Row numbers or a mask; by default all stars.

    Returns
    -------
    Comparison
    """
    numbers = distinct_rows(store, rows)
    one, other = (Decomposition.stored(store, model, numbers) for model in (first, second))
    return compare(one, other, numbers)


def shared_elements(first: pd.DataFrame, second: pd.DataFrame) -> list[str]:
    """Return the elements that both tables of patterns have, which must be at least three."""
    elements = [element for element in first.columns if element in second.columns]
    if len(elements) < _LEAST_SHARED:
        raise InputError(
            f"Matching channels needs {_LEAST_SHARED} elements that both models have, "
            f"but there are {len(elements)}."
        )
    return elements


def restricted(patterns: pd.DataFrame, elements: list[str]) -> pd.DataFrame:
    """Rescale each pattern to sum to 1 over `elements`. One with none of them becomes 0."""
    return patterns[elements].div(patterns[elements].sum(axis=1), axis=0).fillna(0.0)


def matched_pairs(first: Floats, second: Floats) -> list[tuple[int, int]]:
    """Pair each pattern of the smaller set with one of the larger, in the order of `first`."""
    if len(first) <= len(second):
        return list(enumerate(match_channels(first, second).tolist()))
    return sorted((other, own) for own, other in matched_pairs(second, first))


def compare(first: Decomposition, second: Decomposition, rows: Integers) -> ModelComparison:
    """Compare two descriptions of the same stars, whose row numbers are `rows`."""
    elements = shared_elements(first.patterns, second.patterns)
    patterns = restricted(first.patterns, elements), restricted(second.patterns, elements)
    a, b = (_rescaled(side, elements) for side in (first, second))
    both = np.isfinite(a[0] + b[0])
    require_stars(int(np.count_nonzero(both)), 1, "a comparison")
    if not both.all():
        a = a.compress(both, axis=1)
        b = b.compress(both, axis=1)
    largest = a.argmax(axis=0), b.argmax(axis=0)
    index = pd.Index(rows[both], name="row", copy=False)
    chi2 = first.chi2_red[both], second.chi2_red[both]
    p, q = (table.to_numpy() for table in patterns)
    pairs = matched_pairs(p, q)
    channels = [
        {
            "first": patterns[0].index[i],
            "second": patterns[1].index[j],
            "first_name": first.names[i],
            "second_name": second.names[j],
            "similarity": _cosine(p[i], q[j]),
            "pattern_change": float(np.abs(p[i] - q[j]).max()),
            **_agreement(a[i], b[j]),
        }
        for i, j in pairs
    ]
    partner = np.full(len(p), -1)
    own, other = map(list, zip(*pairs, strict=True))
    partner[own] = other

    def star_table(side: int, fractions: Floats) -> pd.DataFrame:
        columns = dict(zip(patterns[side].index, fractions, strict=True))
        return pd.DataFrame(columns | {"chi2_red": chi2[side]}, index, copy=False)

    return ModelComparison(
        stars=a.shape[1],
        rows=index.to_numpy(),
        elements=tuple(elements),
        channels=pd.DataFrame(channels),
        unmatched=(list(patterns[0].index.delete(own)), list(patterns[1].index.delete(other))),
        patterns=patterns,
        fractions=(star_table(0, a), star_table(1, b)),
        same_dominant=float(np.mean(partner[largest[0]] == largest[1])),
        chi2=pd.DataFrame([chi2_summary(side).row() for side in chi2], ["first", "second"]),
        doubts=(first.doubt, second.doubt),
    )


def _rescaled(side: Decomposition, elements: list[str]) -> Floats:
    """(M, stars). Without this, dropping an element would move fractions by its share alone."""
    amounts = side.fractions.T * side.patterns[elements].sum(axis=1).to_numpy()[:, None]
    with np.errstate(invalid="ignore"):
        amounts /= amounts.sum(axis=0)
    return np.asarray(amounts)


def _agreement(first: Floats, second: Floats) -> dict[str, float]:
    change = second - first
    typical, large = sorted_quantiles(np.sort(np.abs(change)), [0.5, 0.9])
    return {
        "correlation": _cosine(first - first.mean(), second - second.mean()),
        "mean_change": float(change.mean()),
        "median_change": typical,
        "change_90": large,
    }


def _cosine(first: Floats, second: Floats) -> float:
    lengths = np.sqrt(np.sum(first**2) * np.sum(second**2))
    return float(np.sum(first * second) / lengths) if lengths else np.nan


_SIDES = ("train", "test")


@dataclass(frozen=True, eq=False)
class Transfer:
    """How patterns learned on one population fit another."""

    train_stars: int
    test_stars: int
    shared_stars: int
    """Stars in both populations, which flatter the test."""
    chi2: pd.DataFrame
    """Columns basis and population (each "train" or "test"), stars, mode, median, below_2,
    below_3, below_5: each population's reduced chi^2 on the patterns of each."""
    comparison: ModelComparison
    """Of the test stars: first on the training stars' patterns, second on their own."""


def train_and_test(
    store: Store, model: Model | None, train: Rows, test: Rows, *, progress: Progress = silent
) -> Transfer:
    """Fit each population as `model` was fitted, and apply its patterns to both.

    Parameters
    ----------
    store : Store
    model : int or str or None
        The M of a stored model or the key of a refit.
    train, test : array of int or bool, or None
        Row numbers or masks, of at least 30 stars each. None is the model's training stars.
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    Transfer
    """
    rows = [
        learning_rows(store, model, train, "learning the patterns"),
        learning_rows(store, model, test, "testing the patterns"),
    ]
    reporter = ProgressReporter(progress)
    reporter.start("Fitting both populations", 2)
    populations = [store.measurements(model, side) for side in rows]
    bases = []
    for stars in populations:
        bases.append(learn(store, model, stars, reporter))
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
    model : int or str, optional
        The M of a stored model or the key of a refit.
    rows : array of int or bool, optional
        Row numbers or a mask; by default the model's training stars.
    seed : int
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    Transfer
    """
    numbers = learning_rows(store, model, rows, "a 50/50 split", 2 * LEAST_TO_FIT)
    halves: list[Integers] = np.array_split(subsample(numbers, len(numbers), seed), 2)
    return train_and_test(store, model, *halves, progress=progress)
