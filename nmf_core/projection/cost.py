"""What missing elements cost the projected stars, for each common set of missing elements."""

import numpy as np
import pandas as pd

from nmf_core.arrays import Integers, Mask
from nmf_core.channels.gaps import GapEstimator, Gaps, missing_sets
from nmf_core.channels.measurements import Measurements
from nmf_core.columns import fraction_columns

MOST_SETS = 5
_STARS_PER_SET = 1000


def missing_cost(
    stars: Measurements, gaps: Gaps, fitted: Mask, estimator: GapEstimator
) -> pd.DataFrame:
    """Tabulate how far the fractions of these stars move when they borrow what they lack.

    There is a row for each of the commonest sets of missing elements. The columns are `missing`,
    `stars`, the median and 84th percentile of each fraction's absolute change (`f1_median`,
    `f1_p84`, ...), and `withheld`, the number of stars that lose a fraction.
    """
    channels, elements = fraction_columns(gaps.errors.shape[1]), np.array(stars.elements)
    rows = np.flatnonzero(fitted & gaps.missing.any(axis=1))
    sets, labels, counts = missing_sets(gaps.missing[rows])

    def cost(lost: Mask, own: Integers) -> list[object]:
        _, moves = estimator.moves(*stars.read(own[:: 1 + len(own) // _STARS_PER_SET]))
        levels = np.percentile(np.abs(moves), [50, 84], axis=(0, 1)).T.ravel()
        withheld = gaps.unconstrained[own].any(axis=1).sum()
        return [", ".join(elements[lost]), len(own), *levels, withheld]

    commonest = np.argsort(-counts, kind="stable")[:MOST_SETS]
    measures = [f"{channel}_{level}" for channel in channels for level in ("median", "p84")]
    return pd.DataFrame(
        [cost(sets[label], rows[labels == label]) for label in commonest],
        columns=["missing", "stars", *measures, "withheld"],
    )
