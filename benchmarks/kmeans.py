"""`group_stars` against scikit-learn's KMeans, on the fractions of stars that pass the cut."""

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from benchmarks.timing import Comparison, as_in_the_papers, timed
from nmf_core.grouping import group_stars
from nmf_core.store import Store

PAPER_STARS = 169_443
CHANNELS = 4
GROUPS = 1500
MOST_EXCESS_INERTIA = 0.02


def run(store: Store) -> list[Comparison]:
    fractions = as_in_the_papers(store.fractions(CHANNELS)[store.passing(CHANNELS)], PAPER_STARS)
    group_stars(fractions[:1000], 10)
    KMeans(10, random_state=0).fit(fractions[:1000])

    seconds, ours = timed(lambda: group_stars(fractions, GROUPS), repeats=5)
    baseline_seconds, theirs = timed(lambda: KMeans(GROUPS, random_state=0).fit(fractions))

    excess = _inertia(fractions, ours.labels) / _inertia(fractions, theirs.labels_) - 1
    if ours.count != GROUPS or not excess <= MOST_EXCESS_INERTIA:
        raise AssertionError(f"{ours.count:,} groups, with {excess:+.1%} of KMeans' inertia")
    return [
        Comparison(
            work=f"k-means of {len(fractions):,} stars, k={GROUPS:,}",
            baseline="scikit-learn's KMeans",
            baseline_seconds=baseline_seconds,
            seconds=seconds,
            target=30,
            note=f"inertia {excess:+.2%} against the baseline's",
        )
    ]


def _inertia(points, labels):
    table = pd.DataFrame(points, dtype=np.float64)
    return float(((table - table.groupby(labels).transform("mean")) ** 2).to_numpy().sum())
