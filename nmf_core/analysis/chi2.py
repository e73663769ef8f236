"""The distribution of reduced chi^2: its mode, and how that changes with M."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nmf_core.analysis.inputs import complete, require_positive, require_stars
from nmf_core.analysis.smoothing import kernel_density
from nmf_core.analysis.tables import sorted_quantiles
from nmf_core.arrays import Floats

BANDWIDTH = 0.15
THRESHOLDS = (2.0, 3.0, 5.0)
_LEAST_FOR_MODE = 30


@dataclass(frozen=True)
class Chi2Summary:
    stars: int
    mode: float | None
    """None for under 30 stars, or where the density only rises towards 0."""
    median: float
    below: dict[float, float]
    """The share of the fitted stars below each threshold."""

    def row(self) -> dict[str, float]:
        """For a table: stars, mode (NaN if there is none), median, below_2 and so on."""
        mode = np.nan if self.mode is None else self.mode
        shares = {f"below_{limit:g}": share for limit, share in self.below.items()}
        return {"stars": self.stars, "mode": mode, "median": self.median, **shares}


def chi2_summary(
    chi2_red: ArrayLike, *, thresholds: Sequence[float] = THRESHOLDS, bandwidth: float = BANDWIDTH
) -> Chi2Summary:
    require_positive(bandwidth=bandwidth)
    ordered = np.sort(complete(chi2_red)[0])
    require_stars(len(ordered), 1, "the χ² distribution")
    below = {limit: int(np.searchsorted(ordered, limit)) / len(ordered) for limit in thresholds}
    (median,) = sorted_quantiles(ordered, [0.5])
    return Chi2Summary(len(ordered), _mode(ordered, bandwidth), median, below)


def chi2_by_channels(
    chi2_red: Mapping[int, ArrayLike],
    n_elements: int,
    *,
    thresholds: Sequence[float] = THRESHOLDS,
    bandwidth: float = BANDWIDTH,
) -> pd.DataFrame:
    """A row for each M at which some star is fitted.

    Columns n_channels, those of `Chi2Summary.row`, and perfect_mode: that of a reduced chi^2 with
    n_elements - M degrees of freedom.
    """
    rows = []
    for n_channels, column in sorted(chi2_red.items()):
        (fitted,) = complete(column)
        if len(fitted):
            found = chi2_summary(fitted, thresholds=thresholds, bandwidth=bandwidth)
            freedom = max(n_elements - n_channels, 2)
            perfect = (freedom - 2) / freedom
            rows.append({"n_channels": n_channels, **found.row(), "perfect_mode": perfect})
    require_stars(len(rows), 1, "the χ² distribution")
    return pd.DataFrame(rows)


def _mode(ordered: Floats, bandwidth: float) -> float | None:
    logs = np.log(ordered[ordered > 0])
    if len(logs) < _LEAST_FOR_MODE:
        return None
    # Dividing by chi^2 turns any lone star near 0 into a spike, so the lowest few are no peak.
    low, tail, high = sorted_quantiles(logs, [max(0.01, 3 / len(logs)), 0.05, 0.99])
    grid, density = kernel_density(logs, bandwidth, low - 2 * bandwidth**2, high + bandwidth)
    peak = int(np.argmax(density * np.exp(-grid)))
    mode = grid[peak] + bandwidth**2
    return float(np.exp(mode)) if peak > 0 and mode > tail else None
