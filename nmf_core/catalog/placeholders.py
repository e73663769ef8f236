"""Numbers that catalogues write where they have no value."""

import numpy as np

from nmf_core.arrays import Floats

# Matched before any change of unit, which would make -9999 m/s a believable velocity.
_SENTINELS = (-999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999, -999999)
_SENTINELS_ABOVE_ZERO = (9999, 9999.9, 9999.99, 99999, 999999)
_FILL_VALUE = 1e20
"""NumPy's, for a masked float."""

_NINES = (9.99, 9.999, 99, 99.9, 99.99, 99.999, 999, 999.9, 999.99, 999.999)
_FEWEST_IN_A_PILE = 3


def without_sentinels(raw: Floats, *, positive_too: bool) -> Floats:
    sentinels = (*_SENTINELS, _FILL_VALUE, *(_SENTINELS_ABOVE_ZERO if positive_too else ()))
    return np.where(np.isin(raw, np.array(sentinels, raw.dtype)) | np.isinf(raw), np.nan, raw)


def without_nines(values: Floats, rare: float) -> Floats:
    """Such as -99.99, which may be measured: only from the size `rare` on, or where it piles up."""
    suspects = values[np.isin(np.abs(values), np.array(_NINES, values.dtype))]
    for value, count in zip(*np.unique(suspects, return_counts=True), strict=True):
        nearby = values[(np.abs(values - value) < 0.1 * abs(value)) & (values != value)]
        if abs(value) >= rare or _piles_up(count, nearby):
            values = np.where(values == value, np.nan, values)
    return values


def without_piled_zeros(values: Floats) -> Floats:
    """A spreadsheet's look-up, like fillna(0), writes 0 for a blank."""
    zero = values == 0
    if _piles_up(int(zero.sum()), values[~zero & ~np.isnan(values)]):
        return np.where(zero, np.nan, values)
    return values


def _piles_up(count: int, others: Floats) -> bool:
    """Rounding repeats every value, so the measure is the commonest of the others."""
    if count < _FEWEST_IN_A_PILE:
        return False
    return bool(count > 2 * np.unique(others, return_counts=True)[1].max(initial=0))
