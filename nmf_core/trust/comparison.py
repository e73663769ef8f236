"""Comparing models: matching their channels, and following how channels split as M grows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from nmf_core.analysis.fit_quality import chi2_summary
from nmf_core.analysis.inputs import require_stars, sorted_quantiles
from nmf_core.arrays import Floats, Integers
from nmf_core.channels.measurements import Measurements
from nmf_core.channels.naming import match_channels
from nmf_core.display import readable
from nmf_core.errors import InputError
from nmf_core.store import Model, Store
from nmf_core.store.models import pattern_frame
from nmf_core.trust.subsamples import (
    Rows,
    distinct_rows,
    fitted_rows,
)

if TYPE_CHECKING:
    from nmf_core.channels.model import ChannelModel

SAME_PATTERN = 0.9
"""Two patterns whose cosine is lower than this count as different channels."""
_MIN_SHARED_ELEMENTS = 3


@readable
@dataclass(frozen=True, eq=False)
class ModelComparison:
    """Two models side by side, with their channels matched.

    Pairs hold the first model's table, then the second's, under their own channel names.
    Patterns and fractions are on the scale where each pattern sums to 1 over `elements`. Where
    the models have the same elements, that is their own.

    Attributes
    ----------
    stars : int
        The number of stars that both models fit.
    rows : ndarray of int, (stars,)
        Their row numbers.
    elements : tuple of str
        The elements that both models have.
    channels : DataFrame
        A row for each matched pair: first, second (as "f2"), first_name, second_name, similarity
        (the patterns' cosine), pattern_change (the largest in any entry), and for the fractions
        correlation, mean_change (second - first), median_change and change_90 (percentiles of the
        absolute change).
    unmatched : pair of lists
        The channels that have no partner.
    patterns : pair of DataFrames
        Each (M, elements).
    fractions : pair of DataFrames
        Columns f1..fM and chi2_red, indexed by `rows`.
    same_dominant : float
        The share of the stars whose largest channels are a matched pair.
    chi2 : DataFrame
        Rows "first" and "second"; columns stars, mode, median, below_2, below_3 and below_5.
    doubts : pair of str or None
        Each model's doubt.
    """

    stars: int
    rows: Integers
    elements: tuple[str, ...]
    channels: pd.DataFrame
    unmatched: tuple[list[str], list[str]]
    patterns: tuple[pd.DataFrame, pd.DataFrame]
    fractions: tuple[pd.DataFrame, pd.DataFrame]
    same_dominant: float
    chi2: pd.DataFrame
    doubts: tuple[str | None, str | None]


def compare_models(store: Store, first: Model, second: Model, rows: Rows = None) -> ModelComparison:
    """Compare two models' patterns, fractions and chi^2. Their M and elements may differ.

    Parameters
    ----------
    store : Store
        The stars and their models.
    first, second : int or str
        Each is the M of a stored model or the key of a refit.
    rows : array of int or bool, optional
        Row numbers or a mask; by default all stars.

    Returns
    -------
    ModelComparison
        The matched channels, and how far their patterns and fractions differ.
    """
    numbers = distinct_rows(store, rows)
    one, other = (Decomposition.stored(store, model, numbers) for model in (first, second))
    return compare(one, other, numbers)


@readable
@dataclass(frozen=True, eq=False)
class Splitting:
    """Each model's patterns as mixtures of the next model's.

    Attributes
    ----------
    stars : int
        The number of stars that every model fits.
    channels : DataFrame
        Columns model, n_channels, channel, name and mean_fraction.
    links : DataFrame
        A row from each channel of a model to each of the next: model, channel, next_model,
        next_channel, share (of the pattern; a channel's shares sum to 1), flow (share times mean
        fraction), matched (whether `compare_models` pairs the two), and misfit (the length of what
        the mixture misses, over that of the pattern).
    """

    stars: int
    channels: pd.DataFrame
    links: pd.DataFrame


def channel_splitting(
    store: Store, models: Sequence[Model] | None = None, rows: Rows = None
) -> Splitting:
    """Write each pattern as a non-negative mixture of the next model's patterns.

    Parameters
    ----------
    store : Store
        The stars and their models.
    models : sequence of int or str, optional
        At least two, in order; by default every stored M.
    rows : array of int or bool, optional
        Row numbers or a mask; by default all stars.

    Returns
    -------
    Splitting
        The channels of each model, and the links between them.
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


@dataclass(frozen=True, eq=False)
class Decomposition:
    """One side of a comparison: patterns, and the fractions and chi^2 that they give some stars."""

    patterns: pd.DataFrame
    names: list[str]
    doubt: str | None
    fractions: Floats
    chi2_red: Floats

    @classmethod
    def stored(cls, store: Store, model: Model | None, rows: Integers) -> "Decomposition":
        """Read these rows of a stored or refitted model."""
        fitted, summary = store.fitted(model), store.summary(model)
        fractions = np.array([fitted.column(name)[rows] for name in fitted.patterns.index]).T
        chi2_red = fitted.column("chi2_red")[rows]
        return cls(fitted.patterns, summary.names, summary.doubt, fractions, chi2_red)

    @classmethod
    def projected(cls, model: "ChannelModel", stars: Measurements) -> "Decomposition":
        """Project `stars` onto the model's patterns."""
        fit = model.project(stars)
        patterns = pattern_frame(model.patterns_, model.elements_)
        return cls(patterns, model.names_, model.doubt_, fit.fractions, fit.chi2_red)


def compare(first: Decomposition, second: Decomposition, rows: Integers) -> ModelComparison:
    """Compare two descriptions of the same stars, whose row numbers are `rows`."""
    elements = _shared_elements(first.patterns, second.patterns)
    patterns = normalised_over(first.patterns, elements), normalised_over(second.patterns, elements)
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
            "similarity": cosine(p[i], q[j]),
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


def normalised_over(patterns: pd.DataFrame, elements: list[str]) -> pd.DataFrame:
    """Rescale each pattern to sum to 1 over `elements`. One with none of them becomes 0."""
    return patterns[elements].div(patterns[elements].sum(axis=1), axis=0).fillna(0.0)


def matched_pairs(first: Floats, second: Floats) -> list[tuple[int, int]]:
    """Pair each pattern of the smaller set with one of the larger, in the order of `first`."""
    if len(first) <= len(second):
        return list(enumerate(match_channels(first, second).tolist()))
    return sorted((other, own) for own, other in matched_pairs(second, first))


def _shared_elements(first: pd.DataFrame, second: pd.DataFrame) -> list[str]:
    """Return the elements that both tables of patterns have, which must be at least three."""
    elements = [element for element in first.columns if element in second.columns]
    if len(elements) < _MIN_SHARED_ELEMENTS:
        raise InputError(
            f"Matching channels needs {_MIN_SHARED_ELEMENTS} elements that both models have, "
            f"but there are {len(elements)}."
        )
    return elements


def _rescaled(side: Decomposition, elements: list[str]) -> Floats:
    """Return the fractions, (M, stars), for patterns that sum to 1 over `elements`.

    Otherwise, leaving out an element would move the fractions even if the fit did not change.
    """
    amounts = side.fractions.T * side.patterns[elements].sum(axis=1).to_numpy()[:, None]
    with np.errstate(invalid="ignore"):
        amounts /= amounts.sum(axis=0)
    return np.asarray(amounts)


def _agreement(first: Floats, second: Floats) -> dict[str, float]:
    change = second - first
    typical, large = sorted_quantiles(np.sort(np.abs(change)), [0.5, 0.9])
    return {
        "correlation": cosine(first - first.mean(), second - second.mean()),
        "mean_change": float(change.mean()),
        "median_change": typical,
        "change_90": large,
    }


def cosine(first: Floats, second: Floats) -> float:
    """Return the cosine between two vectors; NaN if either is zero."""
    lengths = np.sqrt(np.sum(first**2) * np.sum(second**2))
    return float(np.sum(first * second) / lengths) if lengths else np.nan


def _links(store: Store, model: Model, following: Model) -> pd.DataFrame:
    elements = _shared_elements(store.patterns(model), store.patterns(following))
    parents, children = (
        normalised_over(store.patterns(m), elements).to_numpy() for m in (model, following)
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
