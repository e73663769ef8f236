"""Distributions along one axis."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nmf_core.analysis.bins import AUTOMATIC, Bins, counts, line_bin_count
from nmf_core.analysis.inputs import Table, by_element, complete, named, require_stars
from nmf_core.analysis.tables import sorted_quantiles, stacked
from nmf_core.arrays import Floats, Integers


def histogram(x: ArrayLike, *, bins: Bins = AUTOMATIC) -> pd.DataFrame:
    """Columns low, high, x, stars. Stars beyond the bins are not counted."""
    (values,) = complete(x)
    require_stars(len(values), 1, "a histogram")
    axis = bins.over(values, line_bin_count(len(values)))
    return axis.table().assign(stars=counts(axis.index(values), len(axis)))


def median_errors(sigma: Table) -> pd.DataFrame:
    """Columns element, stars, median, low, high (the 16th and 84th percentiles of the errors)."""
    rows = []
    for element, (column,) in by_element(sigma).items():
        (errors,) = complete(column)
        if len(errors := np.sort(errors[errors > 0])):
            rows.append((element, len(errors), *sorted_quantiles(errors, [0.5, 0.16, 0.84])))
    require_stars(len(rows), 1, "median errors")
    return pd.DataFrame(rows, columns=["element", "stars", "median", "low", "high"])


def dominant_histograms(x: ArrayLike, fractions: Table, *, bins: Bins = AUTOMATIC) -> pd.DataFrame:
    """For each channel, the stars in which it is largest: columns name, low, high, x, stars."""
    names = named(fractions)
    values, *shares = complete(x, *names.values())
    require_stars(len(values), 1, "a histogram")
    axis = bins.over(values, line_bin_count(len(values)))
    index, dominant = axis.index(values), _dominant(shares)
    tables = [
        axis.table().assign(stars=counts(index[dominant == channel], len(axis)))
        for channel in range(len(names))
    ]
    return stacked(dict(zip(names, tables, strict=True)))


def dominant_shares(fractions: Table) -> pd.DataFrame:
    """Columns name, stars, share (of stars in which the channel is largest), mean_fraction."""
    names = named(fractions)
    shares = complete(*names.values())
    require_stars(len(shares[0]), 1, "dominant channels")
    stars = counts(_dominant(shares), len(names))
    means = [share.mean() for share in shares]
    return pd.DataFrame(
        {"name": list(names), "stars": stars, "share": stars / stars.sum(), "mean_fraction": means}
    )


def _dominant(shares: list[Floats]) -> Integers:
    return np.argmax(np.column_stack(shares), axis=1)
