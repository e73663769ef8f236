"""The division into high- and low-alpha stars."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nmf_core.analysis.inputs import aligned, complete, floats, require_positive, require_stars
from nmf_core.analysis.members import Members
from nmf_core.analysis.smoothing import kernel_density
from nmf_core.analysis.tables import sorted_quantiles
from nmf_core.arrays import Floats, Mask
from nmf_core.limits import LEAST_MEMBERS

LEAST_FOR_VALLEY = 1000
"""Among fewer stars even the disc's plain valley may not be significant."""


@dataclass(frozen=True)
class AlphaLine:
    """High alpha is [Mg/Fe] > level + slope * min([Fe/H] - knee, 0)."""

    level: float = 0.12
    slope: float = -0.13
    knee: float = 0.0

    def at(self, fe_h: ArrayLike) -> Floats:
        return self.level + self.slope * np.minimum(floats(fe_h) - self.knee, 0)

    def split(self, fe_h: ArrayLike, mg_fe: ArrayLike) -> tuple[Mask, Mask]:
        """The low- and the high-alpha stars. A star that lacks either value is neither."""
        line, alpha = aligned(self.at(fe_h), mg_fe)
        return alpha <= line, alpha > line


DEFAULT_ALPHA_LINE = AlphaLine()


def split_groups(
    labels: ArrayLike,
    fe_h: ArrayLike,
    mg_fe: ArrayLike,
    *,
    line: AlphaLine = DEFAULT_ALPHA_LINE,
    least: int = LEAST_MEMBERS,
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
    values = np.sort(complete(mg_fe)[0])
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
