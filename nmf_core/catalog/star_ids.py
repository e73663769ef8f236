"""Star ids: those that were rounded or filled in, and which rows are the same star."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nmf_core.catalog.quantities import IDS
from nmf_core.errors import InputError
from nmf_core.io.cell_parsing import LOST_DIGITS

_INTEGER_LIMITS = [2**bits - 1 for bits in (15, 16, 31, 32, 63, 64)]
_FILL = rf"(?i)^(9{{2,}}(\.9+)?|{'|'.join(map(str, _INTEGER_LIMITS))}|unknown|missing|masked)$"
"""Runs of nines, such as NumPy's 999999 for a masked integer, the largest integers, and words."""
_ALWAYS_LONG = ("gaia_id", "galah_id")

_SAMPLE = 1000
_GAIA_STEP = 128
"""Nearly every Gaia id is a multiple of it."""
_CHANCE = 1e-6


def without_fill(ids: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """Make fill values null, or all the stars without an id would be taken for one star."""
    suspects = pc.unique(ids.filter(pc.match_substring_regex(ids, _FILL))).to_pylist()
    fills = [text for text in suspects if name in _ALWAYS_LONG or not _is_serial_number(text, ids)]
    if not fills:
        return ids
    return pc.if_else(pc.is_in(ids, pa.array(fills, ids.type)), None, ids)


def _is_serial_number(text: str, ids: pa.ChunkedArray) -> bool:
    """Whether an id such as 9999 only has its turn in a numbering, and does not pile up."""
    if not text.isdecimal():
        return False
    counts = pd.Series(ids, dtype="str").value_counts()
    has_neighbour = str(int(text) - 1) in counts or str(int(text) + 1) in counts
    others = counts[~counts.index.str.match(_FILL)]
    piles_up = counts[text] > others.to_numpy().max(initial=1)
    return (has_neighbour or len(text) <= 3) and not piles_up


def refuse_rounded(ids: pa.ChunkedArray, column: str) -> None:
    """Raise `InputError` if long ids show that another program has rounded them."""
    long = ids.filter(pc.greater_equal(pc.binary_length(ids), 18))
    spread = long.take(np.arange(0, len(long), 1 + len(long) // _SAMPLE)).to_pylist()
    numbers = [text for text in dict.fromkeys(spread) if text.isdecimal() and len(text) < 20]
    if cause := _rounding(numbers):
        raise InputError(f"column {column} holds ids such as {numbers[0]}, {cause}; {LOST_DIGITS}")


def _rounding(ids: list[str]) -> str | None:
    # One real id in some hundreds ends like that; several in a row do not.
    if len(ids) >= 3 and not any(text[15:].strip("0") for text in ids):
        return "all cut to 15 digits as by a spreadsheet"
    if len(ids) >= 10 and not any(text[17:].strip("0") for text in ids):
        return "all cut to 17 digits, as a floating-point number is printed"
    # As pandas does to a column with a gap. Casting back to integers hides it.
    if all(float(text) == int(text) for text in ids):
        steps = np.spacing(np.array(ids, dtype=float))
        if np.prod(np.minimum(1, _GAIA_STEP / steps)) < _CHANCE:
            return "all rounded as if they had once been floating-point numbers"
    return None


def star_ids(rows: pd.DataFrame) -> pd.Series:
    """Return each row's first id, in the order of `IDS`."""
    ids = pd.Series(index=rows.index, dtype="str")
    for name in IDS:
        if name in rows:
            ids = ids.where(ids.notna(), rows[name])
    return ids


def best_rows(rows: pd.DataFrame, key: str, candidates: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return each id's candidate of highest S/N (ties: the first), and all without an id."""
    if "snr" in rows:
        # A missing S/N sorts last.
        candidates = candidates[np.argsort(-rows["snr"].to_numpy()[candidates], kind="stable")]
    ids = rows[key].take(candidates)
    return np.sort(candidates[(ids.isna() | ~ids.duplicated()).to_numpy()])
