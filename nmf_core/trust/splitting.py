"""How channels split as M grows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from nmf_core.analysis.inputs import require_stars
from nmf_core.errors import InputError
from nmf_core.store import Model, Store
from nmf_core.trust.comparison import matched_pairs, restricted, shared_elements
from nmf_core.trust.sample import Rows, fitted_rows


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
