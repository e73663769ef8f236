"""What leaving out each element does to the channels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nmf_core.analysis.tables import stacked
from nmf_core.channels.search import ENOUGH_FINDS
from nmf_core.channels.stars import SPARE_ELEMENTS
from nmf_core.errors import InputError
from nmf_core.parallel import thread_map
from nmf_core.progress import Progress, Pulse, silent
from nmf_core.store import Model, Store
from nmf_core.trust.comparison import Comparison, compare, matched_pairs, restricted
from nmf_core.trust.sample import (
    LEAST_TO_FIT,
    STARTS,
    Decomposition,
    Rows,
    learn,
    learning_rows,
    require_count,
    subsample,
)


@dataclass(frozen=True, eq=False)
class Omissions:
    """How the channels change when each element in turn is left out."""

    stars: int
    available: int
    """The stars of which `stars` are a random sample."""
    elements: pd.DataFrame
    """A row for each element left out: element, stars, similarity and median_change (of the
    channel that does worst), same_dominant, chi2_median, doubt (empty if there is none)."""
    channels: pd.DataFrame
    """A row for each element and channel of the model: element, channel, name, new_name, and the
    measures of `Comparison.channels`."""
    chi2_median: float
    """The median reduced chi^2 with every element."""


def leave_out_elements(
    store: Store,
    model: Model | None = None,
    rows: Rows = None,
    *,
    most_stars: int = 5000,
    starts: int = STARTS,
    seed: int = 0,
    progress: Progress = silent,
) -> Omissions:
    """Fit the same stars with all elements, then without each in turn, and compare.

    Parameters
    ----------
    store : Store
    model : int or str, optional
        The M of a stored model or the key of a refit.
    rows : array of int or bool, optional
        Row numbers or a mask; by default the model's training stars.
    most_stars : int
        The size of the random sample that is fitted.
    starts : int
        Random starts of each fit. Where too few agree, the solver's full search is used.
    seed : int
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    Omissions
    """
    require_count(LEAST_TO_FIT, most_stars=most_stars)
    require_count(1, starts=starts)
    available = learning_rows(store, model, rows, "leaving out elements")
    numbers = np.sort(subsample(available, most_stars, seed))
    stars, n_channels = store.inputs(model, numbers), len(store.channels(model))
    if len(stars.elements) <= n_channels + SPARE_ELEMENTS:
        raise InputError(f"M = {n_channels} needs all {len(stars.elements)} of these elements.")
    pulse = Pulse(progress)
    pulse.start("Leaving out each element", len(stars.elements) + 1)
    complete = learn(store, model, stars.measurements, pulse)
    whole = _as_channels_of(store, model, Decomposition.projected(complete, stars.measurements))
    pulse.beat(1)

    def without(place: int) -> Comparison:
        rest = stars.measurements.of_elements(np.arange(len(stars.elements)) != place)
        fit = learn(store, model, rest, pulse, n_starts=starts)
        if fit.n_finds_ < min(ENOUGH_FINDS, starts):
            fit = learn(store, model, rest, pulse)
        pulse.beat(1)
        return compare(whole, Decomposition.projected(fit, rest), numbers)

    comparisons = thread_map(without, range(len(stars.elements)))
    elements, channels = [], {}
    for element, found in zip(stars.elements, comparisons, strict=True):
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
    tables = pd.DataFrame(elements), stacked(channels, "element")
    return Omissions(len(numbers), len(available), *tables, float(np.nanmedian(whole.chi2_red)))


def _as_channels_of(store: Store, model: Model | None, fit: Decomposition) -> Decomposition:
    """Number and name a subsample's channels as the model does."""
    own = restricted(store.patterns(model), list(fit.patterns.columns))
    order = [other for _, other in matched_pairs(own.to_numpy(), fit.patterns.to_numpy())]
    patterns = fit.patterns.iloc[order].set_axis(own.index)
    return Decomposition(
        patterns, store.names(model), fit.doubt, fit.fractions[:, order], fit.chi2_red
    )
