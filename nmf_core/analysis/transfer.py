"""Channels learned on the low-alpha stars, applied to the high-alpha ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nmf_core.analysis.alpha import DEFAULT_ALPHA_LINE, AlphaLine
from nmf_core.analysis.chi2 import chi2_summary
from nmf_core.analysis.inputs import Table, aligned, by_element, check_lengths, floats, known
from nmf_core.arrays import Floats, Mask
from nmf_core.channels.inputs import element_symbols
from nmf_core.channels.measurements import Measurements
from nmf_core.channels.model import ChannelModel
from nmf_core.channels.screening import ERROR_FLOOR
from nmf_core.errors import InputError
from nmf_core.limits import PAPERS_CHANNEL_COUNT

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
    elements = by_element(measured, sigma)
    values, errors = (aligned(*table) for table in zip(*elements.values(), strict=True))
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
        bases["full"] = floats(full_chi2_red)
        check_lengths(bases["full"], low)
    fitted = known(*bases.values())
    rows = [
        {"basis": basis, "population": population, **chi2_summary(chi2[members & fitted]).row()}
        for basis, chi2 in bases.items()
        for population, members in (("low-alpha", low), ("high-alpha", high))
    ]
    return BasisTransfer(model, low, high, fit.fractions, fit.chi2_red, pd.DataFrame(rows))
