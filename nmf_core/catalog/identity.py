"""Which rows are the same star."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nmf_core.catalog.quantities import IDS


def star_ids(rows: pd.DataFrame) -> pd.Series:
    """Each row's first id, in the order of IDS."""
    ids = pd.Series(index=rows.index, dtype="str")
    for name in IDS:
        if name in rows:
            ids = ids.where(ids.notna(), rows[name])
    return ids


def best_rows(rows: pd.DataFrame, key: str, candidates: NDArray[np.intp]) -> NDArray[np.intp]:
    """Each id's candidate of highest S/N (ties: the first), and every candidate without an id."""
    if "snr" in rows:
        # A missing S/N sorts last.
        candidates = candidates[np.argsort(-rows["snr"].to_numpy()[candidates], kind="stable")]
    ids = rows[key].take(candidates)
    return np.sort(candidates[(ids.isna() | ~ids.duplicated()).to_numpy()])
