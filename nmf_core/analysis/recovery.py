"""How well the channels generate each element, with the measurement errors taken out."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from nmf_core.analysis.binning import AUTOMATIC, Bins, map_bin_count, moments
from nmf_core.analysis.inputs import (
    Table,
    all_finite,
    check_lengths,
    columns_by_element,
    complete_cases,
    float_column,
    float_view,
    named_columns,
    require_stars,
)
from nmf_core.analysis.maps import BinnedMap, count_map
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.channels.measurements import ERROR_FLOOR, is_measured
from nmf_core.compiled import kernel
from nmf_core.errors import InputError
from nmf_core.parallel import chunks, thread_map

UNRESOLVED = "unresolved"
Noise = Literal["mean_square", "squared_mean"]
"""The variance that errors explain: mean(sigma^2), or the papers' mean(sigma)^2."""

_STARS_PER_BLOCK = 128
_RANK_TOLERANCE = 1e-18

_STARS_PER_CHUNK = 8192
_FALSE_ALARM_RATE = 1e-3
"""The chance that pure noise in an element is called resolved."""
_MIN_FREE_VARIANCE = 1e-6


def element_recovery(
    measured: Table,
    generated: Table,
    sigma: Table,
    fractions: Table,
    patterns: Table,
    *,
    error_floor: float = ERROR_FLOOR,
    papers_noise: bool = False,
) -> pd.DataFrame:
    """Find each element's bias and scatter about the fit, and the part that noise cannot explain.

    The noise variance is mean(σ² (1 - leverage)). A scatter is resolved if it exceeds the noise and
    a χ² test also rejects pure noise at p < 0.001. That test refits each star with a free offset,
    because the shift alone leaves small residuals.

    Parameters
    ----------
    measured : table, shape (stars, elements)
        Measured [X/H] in dex, keyed by element.
    generated : table, shape (stars, elements)
        The [X/H] that the channels generate, in dex.
    sigma : table, shape (stars, elements)
        The errors of [X/H] in dex, keyed by element.
    fractions : table, shape (stars, M)
        Each star's fraction of each channel.
    patterns : table, shape (M, elements)
        The channels' patterns. Their columns decide which elements are analysed.
    error_floor : float, optional
        Smaller errors are raised to this, in dex, as in the fit.
    papers_noise : bool, optional
        Whether to take the papers' mean(σ)² as the noise variance.

    Returns
    -------
    DataFrame
        A row for each element that two stars have: `element`, `stars`, `bias` (the mean of measured
        minus generated), `scatter` (the sample standard deviation), `noise` (the part that the
        errors explain), `excess_variance` (scatter² - noise²), `resolved` and `intrinsic` (the root
        of the excess, or the text "unresolved"). Values are in dex.
    """
    elements = columns_by_element(patterns, measured, generated, sigma)
    basis = np.column_stack([float_column(columns[0]) for columns in elements.values()])
    tables = [[float_view(columns[place]) for columns in elements.values()] for place in (1, 2, 3)]
    shares = [float_view(column) for column in named_columns(fractions).values()]
    if len(shares) != len(basis):
        raise InputError(
            f"There are {len(basis)} patterns but fractions of {len(shares)} channels."
        )
    check_lengths(*shares, *(column for table in tables for column in table))
    require_stars(len(shares[0]), 2, "a scatter")

    def sums(rows: slice) -> Floats:
        values, model, errors, used = (
            np.array([column[rows] for column in table], np.float64) for table in (*tables, shares)
        )
        present = is_measured(values, errors) & np.isfinite(model) & all_finite(*used)
        errors = np.where(present, np.maximum(errors, error_floor), 0)
        residuals = np.subtract(values, model, out=np.zeros_like(values), where=present)
        inverse = np.divide(1, errors, out=np.zeros_like(errors), where=present)
        noise = errors if papers_noise else errors**2 * (1 - leverage(inverse, used > 0, basis))
        terms = present, residuals, residuals**2, noise
        pulls = _free_fit_sums(residuals * inverse, inverse, basis)
        return np.array([*(term.sum(axis=1) for term in terms), *pulls])

    totals = np.sum(thread_map(sums, chunks(len(shares[0]), _STARS_PER_CHUNK)), axis=0)
    require_stars(int(totals[0].max()), 2, "a scatter")
    kept = totals[0] >= 2
    stars, total, squares, noise, *pulls = totals[:, kept]
    variance = np.maximum(squares - total**2 / stars, 0) / (stars - 1)
    noise = (noise / stars) ** 2 if papers_noise else np.maximum(noise / stars, 0)
    return pd.DataFrame(
        {
            "element": np.array(list(elements))[kept],
            "stars": stars.astype(int),
            "bias": total / stars,
            **dispersion_columns(variance, noise, _exceeds_noise(*pulls)),
        }
    )


def recovery_maps(
    measured: Table, generated: Table, *, bins: Bins = AUTOMATIC
) -> dict[str, BinnedMap]:
    """Count the stars in the plane of measured (x) and generated (y) abundance.

    Parameters
    ----------
    measured : table, shape (stars, elements)
        Measured [X/H] in dex, keyed by element.
    generated : table, shape (stars, elements)
        The [X/H] that the channels generate, in dex.
    bins : Bins, optional
        The bins of both axes. By default they are chosen from each element's measurements.

    Returns
    -------
    dict of BinnedMap
        The counts, for each element that has stars.
    """

    def square_map(columns: list[Any]) -> BinnedMap | None:
        values, model = complete_cases(*columns)
        if not len(values):
            return None
        axis = bins.over(values, map_bin_count(len(values)))
        return count_map(values, model, x_bins=axis.bins, y_bins=axis.bins)

    elements = columns_by_element(measured, generated)
    found = zip(elements, thread_map(square_map, elements.values()), strict=True)
    maps = {element: counted for element, counted in found if counted is not None}
    require_stars(len(maps), 1, "a map")
    return maps


def noise_variance(index: Integers, errors: Floats, n_bins: int, noise: Noise) -> Floats:
    """Return the variance that the errors explain in each bin."""
    if noise == "mean_square":
        return moments(index, errors**2, n_bins).mean
    if noise == "squared_mean":
        return moments(index, errors, n_bins).mean ** 2
    raise InputError(f"The noise must be 'mean_square' or 'squared_mean', not {noise!r}.")


def dispersion_columns(
    variance: Floats, noise: Floats, significant: Mask | bool = True
) -> dict[str, Any]:
    """Return the columns scatter, noise, excess_variance, resolved and intrinsic.

    A dispersion is resolved where the excess is positive and `significant`.
    """
    excess = variance - noise
    resolved = (excess > 0) & significant
    intrinsic = np.full(len(excess), UNRESOLVED, object)
    intrinsic[resolved] = np.sqrt(excess[resolved])
    return {
        "scatter": np.sqrt(variance),
        "noise": np.sqrt(noise),
        "excess_variance": excess,
        "resolved": resolved,
        "intrinsic": intrinsic,
    }


def _free_fit_sums(pulls: Floats, inverse_errors: Floats, patterns: Floats) -> list[Floats]:
    """Return each element's count, sum and sum of squares of standardised residuals.

    The shift and the limit f >= 0 leave residuals even in noise-free stars, so these come from a
    fit of all channels and a free offset, without limits. That fit is linear: under pure noise
    its standardised residuals are exactly unit normal.
    """
    design = np.vstack([patterns, np.ones(patterns.shape[1])])
    active = np.ones((len(design), pulls.shape[1]), np.bool_)
    variance = 1 - leverage(inverse_errors, active, design, pulls)
    tested = (inverse_errors > 0) & (variance > _MIN_FREE_VARIANCE)
    scores = pulls * tested / np.sqrt(np.maximum(variance, _MIN_FREE_VARIANCE))
    return [term.sum(axis=1) for term in (tested, scores, scores**2)]


def _exceeds_noise(stars: Floats, total: Floats, squares: Floats) -> Mask:
    """Apply a chi^2 test to each element's standardised residuals, about their mean."""
    chi2 = squares - total**2 / np.maximum(stars, 1)
    return (stars > 1) & (chdtrc(np.maximum(stars - 1, 1), chi2) < _FALSE_ALARM_RATE)


@kernel
def leverage(
    inverse_errors: Floats, active: Mask, patterns: Floats, pulls: Floats | None = None
) -> Floats:
    """Return the diagonal of each star's hat matrix, over the channels that the star uses.

    `inverse_errors` is (elements, stars), 0 where missing; `active` is (M, stars). The weighted
    patterns are orthonormalised for a block of stars at a time, so that the loops vectorise.
    `pulls`, the (elements, stars) data over their errors, are replaced by the fit's residuals.
    """
    n_channels, n_elements = patterns.shape
    n_stars = inverse_errors.shape[1]
    result = np.zeros((n_elements, n_stars))
    basis = np.zeros((n_channels, n_elements, _STARS_PER_BLOCK))
    length, overlap = np.zeros(_STARS_PER_BLOCK), np.zeros(_STARS_PER_BLOCK)
    for start in range(0, n_stars, _STARS_PER_BLOCK):
        size = min(_STARS_PER_BLOCK, n_stars - start)
        for channel in range(n_channels):
            vector, used = basis[channel], active[channel, start : start + size]
            for element in range(n_elements):
                weight, share = inverse_errors[element, start:], patterns[channel, element]
                for star in range(size):
                    vector[element, star] = weight[star] * share * used[star]
            _dot(vector, vector, length)
            for earlier in range(channel):
                _dot(vector, basis[earlier], overlap)
                for element in range(n_elements):
                    for star in range(size):
                        vector[element, star] -= overlap[star] * basis[earlier, element, star]
            _dot(vector, vector, overlap)
            for star in range(size):
                independent = overlap[star] > _RANK_TOLERANCE * length[star]
                length[star] = 1 / np.sqrt(overlap[star]) if independent else 0.0
            for element in range(n_elements):
                total = result[element, start:]
                for star in range(size):
                    vector[element, star] *= length[star]
                    total[star] += vector[element, star] ** 2
            if pulls is not None:
                _subtract_projection(pulls, start, size, vector, overlap)
    return result


@kernel
def _subtract_projection(
    pulls: Floats, start: int, size: int, direction: Floats, overlap: Floats
) -> None:
    overlap[:] = 0.0
    for element in range(len(pulls)):
        row = pulls[element, start:]
        for star in range(size):
            overlap[star] += row[star] * direction[element, star]
    for element in range(len(pulls)):
        row = pulls[element, start:]
        for star in range(size):
            row[star] -= overlap[star] * direction[element, star]


@kernel
def _dot(first: Floats, second: Floats, out: Floats) -> None:
    out[:] = 0.0
    for element in range(len(first)):
        for star in range(len(out)):
            out[star] += first[element, star] * second[element, star]
