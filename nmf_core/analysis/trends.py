"""Running means of any columns against another."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nmf_core.analysis.bins import equal_count_index, moments
from nmf_core.analysis.inputs import Table, complete, named, require_positive, require_stars
from nmf_core.analysis.smoothing import Smoother
from nmf_core.analysis.tables import stacked
from nmf_core.arrays import Floats, Mask
from nmf_core.errors import InputError

STARS_PER_BIN = 800
SMOOTHING = 2.0
HEIGHT_EDGES = (0.0, 0.25, 0.5, 1.0, 2.0, 5.0)
_FEWEST_BINS = 20
_LEAST_IN_BIN = 5
LEAST_FOR_TREND = 2 * _LEAST_IN_BIN


def mean_trend(
    x: ArrayLike, values: Table, *, per_bin: int = STARS_PER_BIN, smooth: float = SMOOTHING
) -> pd.DataFrame:
    """Means in bins of equally many stars, over the stars that have every value.

    Columns name, x, stars, mean, scatter, error (of the mean), and after a Gaussian of `smooth`
    bins x_smooth, smooth, smooth_error. Bins shrink, to 5 stars at least, to give 20 of them.
    """
    require_positive(per_bin=per_bin)
    names = named(values)
    position, *columns = complete(x, *names.values())
    stars = len(position)
    require_stars(stars, LEAST_FOR_TREND, "a trend")
    wanted = min(max(stars // per_bin, _FEWEST_BINS), stars // _LEAST_IN_BIN)
    index, n_bins = equal_count_index(position, wanted)
    place = moments(index, position, n_bins)
    # Ties can leave a bin with a single star, which has no scatter.
    kept = place.stars > 1
    smoother = Smoother(np.zeros(np.count_nonzero(kept), np.int64), smooth)
    tables = {}
    for name, column in zip(names, columns, strict=True):
        found = moments(index, column, n_bins)
        tables[name] = pd.DataFrame(
            {
                "x": place.mean[kept],
                "stars": found.stars[kept],
                "mean": found.mean[kept],
                "scatter": np.sqrt(found.variance[kept]),
                "error": found.error[kept],
                "x_smooth": smoother.values(place.mean[kept]),
                "smooth": smoother.values(found.mean[kept]),
                "smooth_error": smoother.errors(found.error[kept]),
            }
        )
    return stacked(tables)


def trend_by_height(
    x: ArrayLike,
    values: Table,
    z: ArrayLike,
    *,
    edges: Sequence[float] = HEIGHT_EDGES,
    per_bin: int = STARS_PER_BIN,
    smooth: float = SMOOTHING,
) -> pd.DataFrame:
    """`mean_trend` in each bin of |z| that has ten stars, with columns z_low and z_high added."""
    names = named(values)
    position, height, *columns = complete(x, z, *names.values())
    require_stars(len(position), LEAST_FOR_TREND, "a trend")
    tables = []
    for low, high, inside in height_bins(height, edges):
        if np.count_nonzero(inside) >= LEAST_FOR_TREND:
            layer = {name: column[inside] for name, column in zip(names, columns, strict=True)}
            trend = mean_trend(position[inside], layer, per_bin=per_bin, smooth=smooth)
            tables.append(trend.assign(z_low=low, z_high=high))
    if not tables:
        raise InputError(f"No height bin holds the {LEAST_FOR_TREND} stars that a trend needs.")
    return pd.concat(tables, ignore_index=True)


def height_bins(z: Floats, edges: Sequence[float]) -> Iterator[tuple[float, float, Mask]]:
    if len(edges) < 2 or not all(low < high for low, high in pairwise(edges)):
        raise InputError("The height bins need two or more edges, in rising order.")
    height = np.abs(z)
    for low, high in pairwise(edges):
        yield low, high, (height >= low) & (height < high)
