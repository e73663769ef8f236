"""Finding stars by the ids that people paste."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nmf_core.arrays import Mask
from nmf_core.columns import describe
from nmf_core.errors import InputError
from nmf_core.selection.size import MOST_CHARACTERS
from nmf_core.selection.source import Source

MOST_IDS = 100_000
_TYPOGRAPHY = str.maketrans(
    "\u2212\u2013\u2011\u2018\u2019\u201c\u201d", "---''\"\"", "\ufeff\u200b\u200e\u2060"
)
_WRAPPERS = re.compile(
    r"\b(?:Gaia[\s_]*+E?DR3|SDSS[ _]?ID)[\s_:=]*+(?=[0-9])|\bnp\.\w++(?=\()|\bb(?=')", re.IGNORECASE
)
_POSITION = "[0-9]{8}[+-][0-9]{7}"
_TWO_MASS = re.compile(rf"\b2M(?:ASS)?[\s_]*+J?(?={_POSITION})", re.IGNORECASE)
_TWO_MASS_PREFIXES = ("2M", "", "J", "2MASS J")
_TWO_MASS_NAME = re.compile(f"(?:{'|'.join(_TWO_MASS_PREFIXES)})({_POSITION})")
_OTHER_GAIA = re.compile(r"\bGaia[\s_]*+DR[12](?![0-9])", re.IGNORECASE)
_ID = re.compile(r"""(["'])\s*+([A-Za-z][^"',;\n]*+)\1|([^\s,;|"'()\[\]{}]++)""")
"""A name in quotes may hold spaces."""
_WHOLE_FLOAT = re.compile(r"([0-9]{1,15})\.0+")
_ROUNDED = re.compile(r"[0-9](\.[0-9]+)?[eE]\+?[0-9]+|[0-9]+[eE]\+[0-9]+|[0-9]{16,}\.0+")
_THOUSANDS = re.compile(r"^[ \t]*+([0-9]{1,3}(?:,[0-9]{3}){2,6})[ \t\r]*+$", re.MULTILINE)


def split_ids(text: str) -> tuple[str, ...]:
    """Ids between spaces, commas or lines, as SIMBAD, a spreadsheet or Python gives them."""
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"There are more than {MOST_CHARACTERS:,} characters of ids.")
    text = text.translate(_TYPOGRAPHY)
    if _OTHER_GAIA.search(text):
        raise InputError("Gaia DR1 and DR2 ids can belong to other stars in DR3: paste DR3 ids.")
    if grouped := _THOUSANDS.search(text):
        raise InputError(f"{grouped[1]} may be one id or several: write ids without separators.")
    found = _ID.findall(_TWO_MASS.sub("2M", _WRAPPERS.sub("", text)))
    words = dict.fromkeys(name.rstrip() or word for _, name, word in found)
    if len(words) > MOST_IDS:
        raise InputError(f"There are {len(words):,} ids, and the limit is {MOST_IDS:,}.")
    if rounded := next(filter(_ROUNDED.fullmatch, words), None):
        raise InputError(f"{rounded[:30]} has lost digits, as in a spreadsheet: keep ids as text.")
    whole = (number[1] if (number := _WHOLE_FLOAT.fullmatch(word)) else word for word in words)
    return tuple(dict.fromkeys(whole))


def find_ids(source: Source, ids: Sequence[str]) -> tuple[Mask, list[str]]:
    """The stars that have one of `ids` in any id column, and the ids that no star has."""
    spellings = [_spellings(star) for star in ids]
    # As bytes, because an id need not be valid Unicode.
    encoded = [name.encode(errors="surrogatepass") for names in spellings for name in names]
    wanted = pa.array(encoded, pa.large_binary())
    stars, found = source.stars, set[str]()
    among = np.zeros(len(stars), np.bool_)
    for name in stars.columns:
        if describe(name).topic == "Identity":
            column = pa.array(stars[name], pa.large_string())
            matches = pc.is_in(column.cast(pa.large_binary()), wanted)
            found.update(column.filter(matches).to_pylist())
            among |= matches.to_numpy(zero_copy_only=False)
    pairs = zip(ids, spellings, strict=True)
    return among, [star for star, names in pairs if found.isdisjoint(names)]


def _spellings(star: str) -> Sequence[str]:
    """Each survey writes a 2MASS name in its own way."""
    name = _TWO_MASS_NAME.fullmatch(star)
    return [prefix + name[1] for prefix in _TWO_MASS_PREFIXES] if name else (star,)
