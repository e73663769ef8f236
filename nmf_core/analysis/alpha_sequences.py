"""The high- and low-alpha stars, and whether they share their channels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nmf_core.analysis.binning import kernel_density
from nmf_core.analysis.fit_quality import chi2_summary
from nmf_core.analysis.group_statistics import Members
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
from nmf_core.channels.model import ChannelModel
from nmf_core.errors import InputError
from nmf_core.limits import MIN_GROUP_SIZE, PAPERS_CHANNEL_COUNT

MIN_STARS_FOR_VALLEY = 1000
"""Among fewer stars even the disc's plain valley may not be significant."""


@dataclass(frozen=True)
class AlphaLine:
    """High alpha is [Mg/Fe] > level + slope * min([Fe/H] - knee, 0)."""

    level: float = 0.12
    slope: float = -0.13
    knee: float = 0.0

    def at(self, fe_h: ArrayLike) -> Floats:
        return self.level + self.slope * np.minimum(float_column(fe_h) - self.knee, 0)

    def split(self, fe_h: ArrayLike, mg_fe: ArrayLike) -> tuple[Mask, Mask]:
        """The low- and the high-alpha stars. A star that lacks either value is neither."""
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
    """Columns group, stars, mean_fe_h, mean_mg_fe, high_alpha (of those means), high_share."""
    members = Members(labels, [fe_h, mg_fe], least)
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
    """The [Mg/Fe] of the most significant dip between two peaks; None if there is no such dip."""
    require_positive(bandwidth=bandwidth)
    values = np.sort(complete_cases(mg_fe)[0])
    require_stars(len(values), 1, "the α valley")
    # Stray values, in dex, must not stretch the grid.
    low, high = np.clip(sorted_quantiles(values, [0.005, 0.995]), -5, 5)
    grid, density = kernel_density(values, bandwidth, low, high)
    rim = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    # A kernel estimate's variance is its value over 2 sqrt(pi) bandwidths.
    error = np.sqrt((rim + density) / (2 * np.sqrt(np.pi) * bandwidth))
    depth = (rim - density) / np.where(error > 0, error, np.inf)
    if depth.max() < significance:
        return None
    return float(grid[depth == depth.max()].mean())


_LEAST_TO_LEARN = 50


@dataclass(frozen=True)
class BasisTransfer:
    model: ChannelModel
    """Fitted to the low-alpha stars. See its patterns_, names_, elements_ and doubt_."""
    low: Mask
    high: Mask
    fractions: Floats
    chi2_red: Floats
    """Of every star given, on the low-alpha basis."""
    summary: pd.DataFrame
    """Columns basis ("low-alpha" or "full"), population ("low-alpha" or "high-alpha"), stars, mode,
    median, below_2, below_3, below_5."""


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
    """Refit on the stars below `line`. `full_chi2_red`, from the fit to all, is set beside it."""
    elements = columns_by_element(measured, sigma)
    values, errors = (float_columns(*table) for table in zip(*elements.values(), strict=True))
    check_lengths(values[0], errors[0])
    stars = Measurements.of_columns(values, errors, element_symbols(elements))
    model = ChannelModel(n_channels, error_floor=error_floor, random_state=seed)
    return transfer_basis(model, stars, *line.split(fe_h, mg_fe), full_chi2_red)


def transfer_basis(
    model: ChannelModel, stars: Measurements, low: Mask, high: Mask, full_chi2_red: ArrayLike | None
) -> BasisTransfer:
    """`low_alpha_basis` with a model that is yet to be fitted, for stars that are already split."""
    if (learners := np.count_nonzero(low)) < _LEAST_TO_LEARN or not high.any():
        raise InputError(
            f"This test needs {_LEAST_TO_LEARN} low-α stars and a high-α one, "
            f"but there are {learners:,} and {np.count_nonzero(high):,}."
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
