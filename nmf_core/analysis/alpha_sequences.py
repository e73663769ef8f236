"""The high- and low-alpha stars, and whether they share their channels."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nmf_core.analysis.binning import kernel_density
from nmf_core.analysis.fit_quality import chi2_summary
from nmf_core.analysis.group_statistics import GroupMembers
from nmf_core.analysis.inputs import (
    Table,
    all_finite,
    check_lengths,
    columns_by_element,
    complete_cases,
    float_column,
    float_columns,
    require_positive,
    require_stars,
    sorted_quantiles,
)
from nmf_core.arrays import Floats, Mask
from nmf_core.channels.measurements import ERROR_FLOOR, Measurements, element_symbols
from nmf_core.display import readable
from nmf_core.errors import InputError
from nmf_core.limits import MIN_GROUP_SIZE, PAPERS_CHANNEL_COUNT

if TYPE_CHECKING:
    from nmf_core.channels.model import ChannelModel

MIN_STARS_FOR_VALLEY = 1000
"""With fewer stars, even the disc's clear valley may not be significant."""

_MIN_TRAINING_STARS = 50


@dataclass(frozen=True)
class AlphaLine:
    """The boundary of the high-α stars: [Mg/Fe] > level + slope * min([Fe/H] - knee, 0).

    Parameters
    ----------
    level : float, optional
        The boundary's [Mg/Fe] above the knee, in dex.
    slope : float, optional
        Its slope below the knee.
    knee : float, optional
        The [Fe/H] at which it bends, in dex.
    """

    level: float = 0.12
    slope: float = -0.13
    knee: float = 0.0

    def at(self, fe_h: ArrayLike) -> Floats:
        """Evaluate the boundary.

        Parameters
        ----------
        fe_h : array_like, shape (stars,)
            [Fe/H] in dex.

        Returns
        -------
        ndarray, shape (stars,)
            Its [Mg/Fe] at each [Fe/H], in dex.
        """
        return self.level + self.slope * np.minimum(float_column(fe_h) - self.knee, 0)

    def split(self, fe_h: ArrayLike, mg_fe: ArrayLike) -> tuple[Mask, Mask]:
        """Divide stars at the boundary.

        Parameters
        ----------
        fe_h : array_like, shape (stars,)
            [Fe/H] in dex.
        mg_fe : array_like, shape (stars,)
            [Mg/Fe] in dex.

        Returns
        -------
        low, high : ndarray of bool, shape (stars,)
            The low-α and the high-α stars. A star that lacks either value is in neither.
        """
        line, alpha = float_columns(self.at(fe_h), mg_fe)
        return alpha <= line, alpha > line


DEFAULT_ALPHA_LINE = AlphaLine()


def split_groups(
    labels: ArrayLike,
    fe_h: ArrayLike,
    mg_fe: ArrayLike,
    *,
    line: AlphaLine = DEFAULT_ALPHA_LINE,
    least: int = MIN_GROUP_SIZE,
) -> pd.DataFrame:
    """Classify each group as high-α or low-α by its mean abundances.

    Parameters
    ----------
    labels : array_like, shape (stars,)
        Each star's group, counted from 0, or a negative number for none.
    fe_h : array_like, shape (stars,)
        [Fe/H] in dex.
    mg_fe : array_like, shape (stars,)
        [Mg/Fe] in dex.
    line : AlphaLine, optional
        The boundary between low-α and high-α stars.
    least : int, optional
        The fewest usable members with which a group is kept.

    Returns
    -------
    DataFrame
        A row for each group: `group`, `stars`, `mean_fe_h`, `mean_mg_fe`, `high_alpha` (whether
        those means lie above the line) and `high_share` (the share of its members that do).
    """
    members = GroupMembers(labels, [fe_h, mg_fe], least)
    metallicity, alpha = members.columns
    high = line.split(metallicity, alpha)[1]
    means = members.means({"mean_fe_h": metallicity, "mean_mg_fe": alpha, "high_share": high})
    share = means.pop("high_share")
    return members.table().assign(
        **means, high_alpha=line.split(*means.values())[1], high_share=share
    )


def alpha_valley(
    mg_fe: ArrayLike, *, bandwidth: float = 0.015, significance: float = 4.0
) -> float | None:
    """Find the most significant dip between two peaks in the distribution of [Mg/Fe].

    Parameters
    ----------
    mg_fe : array_like, shape (stars,)
        [Mg/Fe] in dex.
    bandwidth : float, optional
        The width of the Gaussian kernel, in dex.
    significance : float, optional
        The depth that a dip needs, in Poisson errors.

    Returns
    -------
    float or None
        The dip's [Mg/Fe] in dex, or None if there is no such dip.
    """
    require_positive(bandwidth=bandwidth)
    values = np.sort(complete_cases(mg_fe)[0])
    require_stars(len(values), 1, "the α valley")
    # Stray values, in dex, must not stretch the grid.
    low, high = np.clip(sorted_quantiles(values, [0.005, 0.995]), -5, 5)
    grid, density = kernel_density(values, bandwidth, low, high)
    lower_peak = np.minimum(
        np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]
    )
    # A kernel estimate's variance is its value over 2 sqrt(pi) bandwidths.
    error = np.sqrt((lower_peak + density) / (2 * np.sqrt(np.pi) * bandwidth))
    depth = (lower_peak - density) / np.where(error > 0, error, np.inf)
    if depth.max() < significance:
        return None
    return float(grid[depth == depth.max()].mean())


@readable
@dataclass(frozen=True)
class BasisTransfer:
    """How well the patterns of the low-α stars fit each population.

    Attributes
    ----------
    model : ChannelModel
        The model that was fitted to the low-α stars.
    low, high : ndarray of bool, shape (stars,)
        The low-α and the high-α stars.
    fractions : ndarray, shape (stars, M)
        Every star's fractions in that model.
    chi2_red : ndarray, shape (stars,)
        Every star's reduced χ² in that model.
    summary : DataFrame
        Columns `basis` ("low-alpha" or "full"), `population` ("low-alpha" or "high-alpha"), and the
        entries of `Chi2Summary.row`.
    """

    model: "ChannelModel"
    low: Mask
    high: Mask
    fractions: Floats
    chi2_red: Floats
    summary: pd.DataFrame


def low_alpha_basis(
    measured: Table,
    sigma: Table,
    fe_h: ArrayLike,
    mg_fe: ArrayLike,
    full_chi2_red: ArrayLike | None = None,
    *,
    n_channels: int = PAPERS_CHANNEL_COUNT,
    line: AlphaLine = DEFAULT_ALPHA_LINE,
    error_floor: float = ERROR_FLOOR,
    seed: int = 0,
) -> BasisTransfer:
    """Learn patterns from the low-α stars alone, and fit all stars with them.

    Parameters
    ----------
    measured : table, shape (stars, elements)
        Measured [X/H] in dex, keyed by element.
    sigma : table, shape (stars, elements)
        The errors of [X/H] in dex, keyed by element.
    fe_h : array_like, shape (stars,)
        [Fe/H] in dex.
    mg_fe : array_like, shape (stars,)
        [Mg/Fe] in dex.
    full_chi2_red : array_like, shape (stars,), optional
        Reduced χ² in the fit to all stars, for comparison.
    n_channels : int, optional
        The number of channels, M.
    line : AlphaLine, optional
        The boundary between low-α and high-α stars.
    error_floor : float, optional
        Smaller errors are raised to this, in dex, as in the fit.
    seed : int, optional
        The seed of the random choices.

    Returns
    -------
    BasisTransfer
        The model, each star's fit, and a summary of χ² for each population.
    """
    from nmf_core.channels.model import ChannelModel  # slow to import

    elements = columns_by_element(measured, sigma)
    values, errors = (float_columns(*table) for table in zip(*elements.values(), strict=True))
    check_lengths(values[0], errors[0])
    stars = Measurements.of_columns(values, errors, element_symbols(elements))
    model = ChannelModel(n_channels, error_floor=error_floor, random_state=seed)
    return transfer_basis(model, stars, *line.split(fe_h, mg_fe), full_chi2_red)


def transfer_basis(
    model: "ChannelModel",
    stars: Measurements,
    low: Mask,
    high: Mask,
    full_chi2_red: ArrayLike | None,
) -> BasisTransfer:
    """Do the work of `low_alpha_basis` with an unfitted model, for stars that are already split."""
    if (n_low := np.count_nonzero(low)) < _MIN_TRAINING_STARS or not high.any():
        raise InputError(
            f"This test needs {_MIN_TRAINING_STARS} low-α stars and a high-α one, "
            f"but there are {n_low:,} and {np.count_nonzero(high):,}."
        )
    check_lengths(stars, low)
    fit = model.fit(stars.take(np.flatnonzero(low)), elements=stars.elements).project(stars)
    bases = {"low-alpha": fit.chi2_red}
    if full_chi2_red is not None:
        bases["full"] = float_column(full_chi2_red)
        check_lengths(bases["full"], low)
    fitted = all_finite(*bases.values())
    rows = [
        {"basis": basis, "population": population, **chi2_summary(chi2[members & fitted]).row()}
        for basis, chi2 in bases.items()
        for population, members in (("low-alpha", low), ("high-alpha", high))
    ]
    return BasisTransfer(model, low, high, fit.fractions, fit.chi2_red, pd.DataFrame(rows))
