"""Running means of the fractions, and where prompt and delayed enrichment cross."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import linregress

from nmf_core.analysis.binning import Smoother, equal_count_index, moments
from nmf_core.analysis.inputs import (
    Table,
    complete_cases,
    float_columns,
    named_columns,
    require_positive,
    require_stars,
    stack_tables,
)
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.channels.naming import AGB, CORE_COLLAPSE, EARLY, LATE, TYPE_IA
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
    names = named_columns(values)
    position, *columns = complete_cases(x, *names.values())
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
    return stack_tables(tables)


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
    names = named_columns(values)
    position, height, *columns = complete_cases(x, z, *names.values())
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


_PROMPT, _DELAYED = (EARLY, LATE, CORE_COLLAPSE), (TYPE_IA, AGB)


@dataclass(frozen=True)
class Crossover:
    x: float | None
    """The crossing that best divides the stars by which kind leads; None if there is none."""
    crossings: tuple[float, ...]
    trend: pd.DataFrame
    """`mean_trend` of "prompt", "delayed" and their "difference"."""
    low: float | None = None
    high: float | None = None
    """The 68% interval of `x`: where the two means are within one error of each other."""


def peak_scaled(fractions: Table, patterns: ArrayLike) -> dict[str, Floats]:
    """Return the fractions that the same fit has when each pattern peaks at 1.

    The scale of a pattern is a convention: it changes no fit, but it changes every fraction.

    Parameters
    ----------
    fractions : table of shape (stars, M)
        The fractions of `patterns`.
    patterns : array of shape (M, elements)

    Returns
    -------
    dict of arrays of shape (stars,)
        By channel. They sum to 1.
    """
    columns, peaks = named_columns(fractions), np.nanmax(np.asarray(patterns, np.float64), axis=1)
    if len(columns) != len(peaks):
        raise InputError(f"There are {len(peaks)} patterns for {len(columns)} channels.")
    amounts = np.array(float_columns(*columns.values())) * peaks[:, None]
    amounts /= amounts.sum(axis=0)
    return dict(zip(columns, amounts, strict=True))


def prompt_names(names: Sequence[str]) -> list[str]:
    """Return those of the channels' names that stand for SN II."""
    return [name for name in names if name in _PROMPT]


def delayed_names(names: Sequence[str]) -> list[str]:
    """Return those of the channels' names that stand for SN Ia or AGB stars."""
    return [name for name in names if name in _DELAYED]


def contrast_names(names: Sequence[str]) -> tuple[str, str]:
    """Return the names of the two channels that `channel_contrast` takes the difference of."""
    return TYPE_IA, CORE_COLLAPSE if CORE_COLLAPSE in names and EARLY not in names else EARLY


def prompt_and_delayed(fractions: Table, names: Sequence[str]) -> tuple[Floats, Floats]:
    """Each star's summed SN II fractions, and its summed SN Ia and AGB fractions."""
    return _sum(fractions, names, *_PROMPT), _sum(fractions, names, *_DELAYED)


def channel_contrast(fractions: Table, names: Sequence[str]) -> Floats:
    """The SN Ia fraction less the early (or only) SN II fraction: the papers' f3 - f1."""
    delayed, prompt = contrast_names(names)
    return _sum(fractions, names, delayed) - _sum(fractions, names, prompt)


def crossover(
    x: ArrayLike,
    prompt: ArrayLike,
    delayed: ArrayLike,
    *,
    per_bin: int = STARS_PER_BIN,
    smooth: float = SMOOTHING,
    significance: float = 3.5,
) -> Crossover:
    """Where the smoothed means cross, each leading on its side by `significance` errors."""
    early, late = float_columns(prompt, delayed)
    columns = {"prompt": early, "delayed": late, "difference": early - late}
    trend = mean_trend(x, columns, per_bin=per_bin, smooth=smooth)
    lead = trend[trend["name"] == "difference"]
    place, gap, error, stars = lead[["x_smooth", "smooth", "smooth_error", "stars"]].to_numpy().T
    balance = np.cumsum(np.sign(gap) * stars)

    def zeros(curve: Floats, left: int, right: int) -> tuple[Integers, Floats]:
        at = left + np.flatnonzero(np.diff(curve[left : right + 1] > 0))
        return at, place[at] + (place[at + 1] - place[at]) * curve[at] / (curve[at] - curve[at + 1])

    merits, intervals = {}, {}
    for left, right in pairwise(np.flatnonzero(np.abs(gap) > significance * error).tolist()):
        if gap[left] * gap[right] < 0:
            at, zero = (found[len(found) // 2] for found in zeros(gap, left, right))
            merits[float(zero)] = abs(2 * balance[at] - balance[-1])
            ends = np.r_[
                zero, zeros(gap - error, left, right)[1], zeros(gap + error, left, right)[1]
            ]
            intervals[float(zero)] = float(ends.min()), float(ends.max())
    if not merits:
        return Crossover(None, (), trend)
    best = max(merits, key=merits.__getitem__)
    return Crossover(best, tuple(merits), trend, *intervals[best])


def _sum(fractions: Table, names: Sequence[str], *wanted: str) -> Floats:
    columns = named_columns(fractions).values()
    if len(columns) != len(names):
        raise InputError(f"There are {len(names)} names for {len(columns)} channels.")
    chosen = [column for name, column in zip(names, columns, strict=True) if name in wanted]
    if not chosen:
        raise InputError(f"No channel of this model is named {' or '.join(wanted)}.")
    return np.asarray(np.sum(float_columns(*chosen), axis=0))


@dataclass(frozen=True)
class VerticalTrend:
    trend: pd.DataFrame
    """`mean_trend` against the proxy, with the fitted line's value at x in the column line."""
    fits: pd.DataFrame
    """Columns name, stars, intercept, intercept_error, slope, slope_error (per km/s), and
    chi2_red of the bins about the line."""


def vertical_energy(z: ArrayLike, v_z: ArrayLike, nu_z: ArrayLike) -> Floats:
    """The papers' proxy sqrt(v_z^2 + (nu_z z)^2), in km/s."""
    height, speed, frequency = float_columns(z, v_z, nu_z)
    return np.sqrt(speed**2 + (frequency * height) ** 2)


def vertical_trend(
    z: ArrayLike,
    v_z: ArrayLike,
    nu_z: ArrayLike,
    fractions: Table,
    *,
    per_bin: int = STARS_PER_BIN,
    smooth: float = SMOOTHING,
) -> VerticalTrend:
    """Each channel's running mean, and the least-squares line through its unsmoothed bins."""
    trend = mean_trend(vertical_energy(z, v_z, nu_z), fractions, per_bin=per_bin, smooth=smooth)
    fits, lines = [], []
    for name, bins in trend.groupby("name", sort=False):
        x, mean, error = bins[["x", "mean", "error"]].to_numpy().T
        if len(x) < 4:
            raise InputError("A line needs 20 or more stars that differ in vertical energy.")
        line = linregress(x, mean)
        lines.append(line.intercept + line.slope * x)
        pulls = (mean - lines[-1])[error > 0] / error[error > 0]
        fits.append(
            {
                "name": name,
                "stars": int(bins["stars"].sum()),
                "intercept": line.intercept,
                "intercept_error": line.intercept_stderr,
                "slope": line.slope,
                "slope_error": line.stderr,
                "chi2_red": pulls @ pulls / (len(pulls) - 2) if len(pulls) > 2 else np.nan,
            }
        )
    return VerticalTrend(trend.assign(line=np.concatenate(lines)), pd.DataFrame(fits))
