"""Where the model's residuals lie, beside the quantities that might cause them."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from nmf_core.analysis.bins import AUTOMATIC, Bins
from nmf_core.analysis.inputs import Table, by_element, named
from nmf_core.analysis.maps import LEAST_IN_CELL, BinnedMap, Plane, require_filled


@dataclass(frozen=True)
class ResidualMaps:
    residuals: dict[str, BinnedMap]
    """Each element's mean of measured - model."""
    context: dict[str, BinnedMap]
    """Medians of the other columns, on the same grid."""


def residual_maps(
    x: ArrayLike,
    y: ArrayLike,
    residuals: Table,
    context: Table | None = None,
    *,
    x_bins: Bins = AUTOMATIC,
    y_bins: Bins = AUTOMATIC,
    least: int = LEAST_IN_CELL,
) -> ResidualMaps:
    """`residuals` is measured - model by element; `context` holds T_eff, log g and the like."""
    plane = Plane(x, y, x_bins, y_bins)
    means = {name: plane.mean(column, least) for name, (column,) in by_element(residuals).items()}
    require_filled(means, least)
    medians = {name: plane.median(column, least) for name, column in named(context).items()}
    return ResidualMaps(means, medians)
