"""Finding stars by the ids that people paste."""

import re
from collections.abc import Sequence

import numpy as np

from nmf_core.arrays import Mask
from nmf_core.columns import describe
from nmf_core.errors import InputError
from nmf_core.selection.source import Source

MOST_IDS = 100_000
_SURVEY_PREFIX = re.compile(r"\bGaia\s*E?DR3\s*", re.IGNORECASE)
_TWO_MASS = re.compile(r"\b2MASS\s*J(?=[0-9])", re.IGNORECASE)
_OTHER_GAIA = re.compile(r"\bGaia\s*DR[12]\b", re.IGNORECASE)
_ROUNDED = re.compile(r"[0-9](\.[0-9]+)?[eE]\+?[0-9]+")


def split_ids(text: str) -> tuple[str, ...]:
    """Ids between spaces, commas, semicolons or lines, as SIMBAD or a spreadsheet gives them."""
    if _OTHER_GAIA.search(text):
        raise InputError("Gaia DR1 and DR2 ids can belong to other stars in DR3: paste DR3 ids.")
    plain = _TWO_MASS.sub("2M", _SURVEY_PREFIX.sub("", text.replace("\ufeff", "")))
    ids = tuple(dict.fromkeys(re.findall(r"[^\s,;\"']+", plain)))
    if len(ids) > MOST_IDS:
        raise InputError(f"There are {len(ids):,} ids, and the limit is {MOST_IDS:,}.")
    if rounded := next(filter(_ROUNDED.fullmatch, ids), None):
        raise InputError(f"{rounded} has lost digits, as in a spreadsheet: keep ids as text.")
    return ids


def find_ids(source: Source, ids: Sequence[str]) -> tuple[Mask, list[str]]:
    """The stars that have one of `ids` in any id column, and the ids that no star has."""
    stars, found = source.stars, set[str]()
    among = np.zeros(len(stars), np.bool_)
    for name in stars:
        if describe(str(name)).topic == "Identity":
            matches = stars[name].isin(ids).to_numpy(np.bool_)
            found.update(stars[name][matches])
            among |= matches
    return among, [star for star in ids if star not in found]
