"""What missing elements cost: how far the store's own stars move when they lose the same ones."""

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats, Mask
from nmf_core.store import Model, Store
from nmf_core.store.stars import measurements

MOST_SETS = 5
_TRIAL_STARS = 5000


def missing_cost(store: Store, n_channels: Model, missing: Mask) -> pd.DataFrame:
    """A row for each of the commonest sets of missing elements, given (stars, elements).

    Columns missing, stars, and the median and 84th percentile of each fraction's absolute change:
    f1_median, f1_p84, ... These are NaN if no star of the store has those elements to lose.
    """
    patterns, model = store.patterns(n_channels), store.model(n_channels)
    fitted = np.flatnonzero(np.isfinite(store.column("chi2", n_channels)))
    rng = np.random.default_rng(0)
    rows = rng.choice(fitted, min(len(fitted), _TRIAL_STARS), replace=False)
    stars = store.stars.take(rows)
    abundances, sigma = measurements(stars, list(patterns.columns)).read(slice(None))
    before = model.fractions(abundances, sigma=sigma, parameters=stars)

    def moves(lost: Mask) -> Floats:
        after = model.fractions(np.where(lost, np.nan, abundances), sigma=sigma, parameters=stars)
        usable = np.isfinite(abundances[:, lost]).all(axis=1) & np.isfinite(after[:, 0])
        if not usable.any():
            return np.full(2 * len(patterns), np.nan)
        return np.asarray(np.percentile(np.abs(after - before)[usable], [50, 84], axis=0).T.ravel())

    sets = pd.DataFrame(missing[missing.any(axis=1)]).value_counts().head(MOST_SETS)
    lost_sets = sets.index.to_frame().to_numpy(np.bool_)
    measures = [f"{channel}_{level}" for channel in patterns.index for level in ("median", "p84")]
    cost = pd.DataFrame([moves(lost) for lost in lost_sets], columns=measures, dtype=np.float64)
    cost.insert(0, "missing", [", ".join(patterns.columns[lost]) for lost in lost_sets])
    cost.insert(1, "stars", sets.to_numpy())
    return cost
