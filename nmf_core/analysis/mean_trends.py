"""Running means of the fractions, and where prompt and delayed enrichment cross."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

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
from nmf_core.display import readable
from nmf_core.errors import InputError

STARS_PER_BIN = 800
SMOOTHING = 2.0
HEIGHT_EDGES = (0.0, 0.25, 0.5, 1.0, 2.0, 5.0)
_MIN_BINS = 20
_MIN_STARS_PER_BIN = 5
_MIN_STARS = 2 * _MIN_STARS_PER_BIN

_PROMPT, _DELAYED = (EARLY, LATE, CORE_COLLAPSE), (TYPE_IA, AGB)


def mean_trend(
    x: ArrayLike, values: Table, *, per_bin: int = STARS_PER_BIN, smooth: float = SMOOTHING
) -> pd.DataFrame:
    """Average columns in bins of equally many stars along one quantity, and smooth the means.

    Parameters
    ----------
    x : array_like, shape (stars,)
        The horizontal coordinate.
    values : table, shape (stars, columns)
        The columns to average. Only stars that have all of them are used.
    per_bin : int, optional
        Stars in each bin. Bins shrink, to no fewer than 5 stars, so that there are 20.
    smooth : float, optional
        The width of the Gaussian smoothing, in bins.

    Returns
    -------
    DataFrame
        A row for each column and bin: the column's `name`, the bin's mean `x`, `stars`, `mean`,
        `scatter`, the mean's `error`, and after smoothing `x_smooth`, `smooth` and `smooth_error`.
    """
    require_positive(per_bin=per_bin)
    names = named_columns(values)
    position, *columns = complete_cases(x, *names.values())
    stars = len(position)
    require_stars(stars, _MIN_STARS, "a trend")
    wanted = min(max(stars // per_bin, _MIN_BINS), stars // _MIN_STARS_PER_BIN)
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
    """Find the `mean_trend` in each bin of absolute height that has ten stars.

    Parameters
    ----------
    x : array_like, shape (stars,)
        The horizontal coordinate.
    values : table, shape (stars, columns)
        The columns to average. Only stars that have all of them are used.
    z : array_like, shape (stars,)
        Height above the plane, in kpc.
    edges : sequence of float, optional
        The rising edges of the bins of absolute height, in kpc.
    per_bin : int, optional
        Stars in each bin. Bins shrink, to no fewer than 5 stars, so that there are 20.
    smooth : float, optional
        The width of the Gaussian smoothing, in bins.

    Returns
    -------
    DataFrame
        The columns of `mean_trend`, and the height bin's edges `z_low` and `z_high` in kpc.
    """
    names = named_columns(values)
    position, height, *columns = complete_cases(x, z, *names.values())
    require_stars(len(position), _MIN_STARS, "a trend")
    tables = []
    for low, high, inside in height_bins(height, edges):
        if np.count_nonzero(inside) >= _MIN_STARS:
            layer = {name: column[inside] for name, column in zip(names, columns, strict=True)}
            trend = mean_trend(position[inside], layer, per_bin=per_bin, smooth=smooth)
            tables.append(trend.assign(z_low=low, z_high=high))
    if not tables:
        raise InputError(f"No height bin holds the {_MIN_STARS} stars that a trend needs.")
    return pd.concat(tables, ignore_index=True)


@readable
@dataclass(frozen=True)
class Crossover:
    """Where the mean prompt and delayed fractions cross.

    Attributes
    ----------
    x : float or None
        The crossing that best divides the stars by which kind leads; None if there is none.
    crossings : tuple of float
        Every significant crossing.
    trend : DataFrame
        The `mean_trend` of "prompt", "delayed" and their "difference".
    low, high : float or None
        The 68% interval of `x`, within which the two means differ by less than one error.
    """

    x: float | None
    crossings: tuple[float, ...]
    trend: pd.DataFrame
    low: float | None = None
    high: float | None = None


def peak_scaled(fractions: Table, patterns: ArrayLike) -> dict[str, Floats]:
    """Convert fractions to those of the same fit with each pattern scaled to peak at 1.

    The scale of a pattern is a convention: it changes no fit, but it changes every fraction.

    Parameters
    ----------
    fractions : table, shape (stars, M)
        Each star's fraction of each channel.
    patterns : array_like, shape (M, elements)
        The patterns that the fractions belong to.

    Returns
    -------
    dict of ndarray, shape (stars,)
        The rescaled fractions by channel. They sum to 1.
    """
    columns, peaks = named_columns(fractions), np.nanmax(np.asarray(patterns, np.float64), axis=1)
    if len(columns) != len(peaks):
        raise InputError(f"There are {len(peaks)} patterns for {len(columns)} channels.")
    amounts = np.array(float_columns(*columns.values())) * peaks[:, None]
    amounts /= amounts.sum(axis=0)
    return dict(zip(columns, amounts, strict=True))


def prompt_and_delayed(fractions: Table, names: Sequence[str]) -> tuple[Floats, Floats]:
    """Sum each star's fractions of the prompt channels, and of the delayed ones.

    Parameters
    ----------
    fractions : table, shape (stars, M)
        Each star's fraction of each channel.
    names : sequence of str
        The channels' names, in the order of the columns of `fractions`.

    Returns
    -------
    prompt : ndarray, shape (stars,)
        The sum over the SN II channels.
    delayed : ndarray, shape (stars,)
        The sum over the SN Ia and AGB channels.
    """
    return _sum_channels(fractions, names, *_PROMPT), _sum_channels(fractions, names, *_DELAYED)


def channel_contrast(fractions: Table, names: Sequence[str]) -> Floats:
    """Subtract the early (or only) SN II fraction from the SN Ia fraction: the papers' f3 - f1.

    Parameters
    ----------
    fractions : table, shape (stars, M)
        Each star's fraction of each channel.
    names : sequence of str
        The channels' names, in the order of the columns of `fractions`.

    Returns
    -------
    ndarray, shape (stars,)
        The difference, from -1 to 1.
    """
    delayed, prompt = contrast_names(names)
    return _sum_channels(fractions, names, delayed) - _sum_channels(fractions, names, prompt)


def crossover(
    x: ArrayLike,
    prompt: ArrayLike,
    delayed: ArrayLike,
    *,
    per_bin: int = STARS_PER_BIN,
    smooth: float = SMOOTHING,
    significance: float = 3.5,
) -> Crossover:
    """Find where the smoothed means of the prompt and delayed fractions cross.

    Parameters
    ----------
    x : array_like, shape (stars,)
        The horizontal coordinate.
    prompt : array_like, shape (stars,)
        The summed SN II fractions, from `prompt_and_delayed`.
    delayed : array_like, shape (stars,)
        The summed SN Ia and AGB fractions.
    per_bin : int, optional
        Stars in each bin. Bins shrink, to no fewer than 5 stars, so that there are 20.
    smooth : float, optional
        The width of the Gaussian smoothing, in bins.
    significance : float, optional
        The number of errors by which each mean must lead on its side of a crossing.

    Returns
    -------
    Crossover
        The crossing in the unit of `x`, with its interval and the trends.
    """
    prompt, delayed = float_columns(prompt, delayed)
    columns = {"prompt": prompt, "delayed": delayed, "difference": prompt - delayed}
    trend = mean_trend(x, columns, per_bin=per_bin, smooth=smooth)
    lead = trend[trend["name"] == "difference"]
    place, gap, error, stars = lead[["x_smooth", "smooth", "smooth_error", "stars"]].to_numpy().T
    balance = np.cumsum(np.sign(gap) * stars)

    def zeros(curve: Floats, left: int, right: int) -> tuple[Integers, Floats]:
        at = left + np.flatnonzero(np.diff(curve[left : right + 1] > 0))
        return at, place[at] + (place[at + 1] - place[at]) * curve[at] / (curve[at] - curve[at + 1])

    separations, intervals = {}, {}
    for left, right in pairwise(np.flatnonzero(np.abs(gap) > significance * error).tolist()):
        if gap[left] * gap[right] < 0:
            at, zero = (found[len(found) // 2] for found in zeros(gap, left, right))
            separations[float(zero)] = abs(2 * balance[at] - balance[-1])
            ends = np.r_[
                zero, zeros(gap - error, left, right)[1], zeros(gap + error, left, right)[1]
            ]
            intervals[float(zero)] = float(ends.min()), float(ends.max())
    if not separations:
        return Crossover(None, (), trend)
    best = max(separations, key=separations.__getitem__)
    return Crossover(best, tuple(separations), trend, *intervals[best])


@readable
@dataclass(frozen=True)
class VerticalTrend:
    """The mean fractions against vertical motion, with a straight line through each.

    Attributes
    ----------
    trend : DataFrame
        The `mean_trend` against `vertical_energy`, with the fitted line's value in the column
        `line`.
    fits : DataFrame
        A row for each channel: `name`, `stars`, `intercept`, `intercept_error`, `slope` and
        `slope_error` (per km/s), and the `chi2_red` of the bins about the line.
    """

    trend: pd.DataFrame
    fits: pd.DataFrame


def vertical_energy(z: ArrayLike, v_z: ArrayLike, nu_z: ArrayLike) -> Floats:
    """Compute the papers' proxy for vertical energy, sqrt(v_z² + (ν_z z)²).

    Parameters
    ----------
    z : array_like, shape (stars,)
        Height above the plane, in kpc.
    v_z : array_like, shape (stars,)
        Vertical velocity in km/s.
    nu_z : array_like, shape (stars,)
        Vertical frequency in km/s/kpc.

    Returns
    -------
    ndarray, shape (stars,)
        The proxy, in km/s.
    """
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
    """Find each channel's mean against vertical energy, and fit a line to the unsmoothed bins.

    Parameters
    ----------
    z : array_like, shape (stars,)
        Height above the plane, in kpc.
    v_z : array_like, shape (stars,)
        Vertical velocity in km/s.
    nu_z : array_like, shape (stars,)
        Vertical frequency in km/s/kpc.
    fractions : table, shape (stars, M)
        Each star's fraction of each channel.
    per_bin : int, optional
        Stars in each bin. Bins shrink, to no fewer than 5 stars, so that there are 20.
    smooth : float, optional
        The width of the Gaussian smoothing, in bins.

    Returns
    -------
    VerticalTrend
        The trends and their least-squares lines.
    """
    from scipy.stats import linregress  # slow to import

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


def height_bins(z: Floats, edges: Sequence[float]) -> Iterator[tuple[float, float, Mask]]:
    """Yield the edges of each bin of absolute height, and a mask of its stars."""
    if len(edges) < 2 or not all(low < high for low, high in pairwise(edges)):
        raise InputError("The height bins need two or more edges, in rising order.")
    height = np.abs(z)
    for low, high in pairwise(edges):
        yield low, high, (height >= low) & (height < high)


def prompt_names(names: Sequence[str]) -> list[str]:
    """Return those of the channels' names that stand for SN II."""
    return [name for name in names if name in _PROMPT]


def delayed_names(names: Sequence[str]) -> list[str]:
    """Return those of the channels' names that stand for SN Ia or AGB stars."""
    return [name for name in names if name in _DELAYED]


def contrast_names(names: Sequence[str]) -> tuple[str, str]:
    """Return the names of the two channels that `channel_contrast` takes the difference of."""
    return TYPE_IA, CORE_COLLAPSE if CORE_COLLAPSE in names and EARLY not in names else EARLY


def _sum_channels(fractions: Table, names: Sequence[str], *wanted: str) -> Floats:
    columns = named_columns(fractions).values()
    if len(columns) != len(names):
        raise InputError(f"There are {len(names)} names for {len(columns)} channels.")
    chosen = [column for name, column in zip(names, columns, strict=True) if name in wanted]
    if not chosen:
        raise InputError(f"No channel of this model is named {' or '.join(wanted)}.")
    return np.asarray(np.sum(float_columns(*chosen), axis=0))
