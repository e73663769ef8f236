"""What is left in the plane of the disc once the radial trends are taken out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import linregress

from nmf_core.analysis.bins import AUTOMATIC, Bins
from nmf_core.analysis.inputs import Table, aligned, complete, named
from nmf_core.analysis.maps import LEAST_IN_CELL, BinnedMap, mean_maps
from nmf_core.analysis.radial import PAPERS_MODE_COUNT, RadialModes
from nmf_core.errors import InputError


@dataclass(frozen=True)
class DiscResiduals:
    maps: dict[str, BinnedMap]
    """Mean residuals of "fe_h", where it was given, and of each channel."""
    gradient: float | None
    """The slope of [Fe/H] that was taken out, in dex/kpc."""
    gradient_error: float | None = None
    """Its standard error, from the stars' scatter about the line."""


def disc_residuals(
    x: ArrayLike,
    y: ArrayLike,
    fractions: Table,
    modes: RadialModes,
    fe_h: ArrayLike | None = None,
    *,
    n_modes: int = PAPERS_MODE_COUNT,
    x_bins: Bins = AUTOMATIC,
    y_bins: Bins = AUTOMATIC,
    least: int = LEAST_IN_CELL,
) -> DiscResiduals:
    """Fractions less the shared modes, and [Fe/H] less a straight line in R, mapped in x-y.

    Only stars between fitted bins count. The model is interpolated between the bins' centres,
    the only places where data constrain it.
    """
    channels = named(fractions)
    if list(channels) != modes.names:
        raise InputError("The radial modes were fitted to other channels than these.")
    across, up, *columns = aligned(x, y, *channels.values())
    radius = np.sqrt(across**2 + up**2)
    radius[~modes.covers(radius)] = np.nan
    residuals, gradient, error = {}, None, None
    if fe_h is not None:
        place, metallicity = complete(radius, fe_h)
        if len(place) > 2 and np.ptp(place) > 0:
            line = linregress(place, metallicity)
            gradient, error = float(line.slope), float(line.stderr)
            residuals["fe_h"] = aligned(fe_h)[0] - (line.intercept + gradient * radius)
    models = modes.fit(n_modes).at(modes.radii)
    for name, column, model in zip(channels, columns, models, strict=True):
        residuals[name] = column - np.interp(radius, modes.radii, model)
    across[np.isnan(radius)] = np.nan
    maps = mean_maps(across, up, residuals, x_bins=x_bins, y_bins=y_bins, least=least)
    return DiscResiduals(maps, gradient, error)
