"""Naming stars: reading pasted lists of ids, finding their stars, and packing sets of rows."""

import re
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Collection, Iterator, Sequence
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nmf_core.arrays import Mask
from nmf_core.columns import describe
from nmf_core.errors import InputError
from nmf_core.selection.operators import Source
from nmf_core.selection.syntax import MAX_CHARACTERS

Item = TypeVar("Item")

MAX_IDS = 100_000
_TYPOGRAPHY = str.maketrans(
    "\u2212\u2013\u2011\u2018\u2019\u201c\u201d", "---''\"\"", "\ufeff\u200b\u200e\u2060"
)
_PYTHON_WRAPPERS = re.compile(r"\bnp\.\w++(?=\()|\bb(?=')", re.IGNORECASE)
_SURVEY_PREFIX = re.compile(
    r"\b(?:(?P<gaia_id>Gaia[\s_]*+E?DR3)|(?P<sdss_id>SDSS(?:[ _]?ID)?)|(?P<galah_id>GALAH))"
    r"[\s_:=]*+(?=(?P<number>[0-9]++)(?:\.0++)?(?![\w.+-]))",
    re.IGNORECASE,
)
_QUALIFIED = re.compile(r"(gaia_id|sdss_id|galah_id)=([0-9]+)(?:\.0+)?")
_UNMISTAKABLE_DIGITS = 16
"""No other survey's ids are as long as most of Gaia's."""

_POSITION = "[0-9]{8}[+-][0-9]{7}"
_TWO_MASS = re.compile(rf"\b2M(?:ASS)?[\s_]*+J?(?={_POSITION})", re.IGNORECASE)
_TWO_MASS_PREFIXES = ("2M", "", "J", "2MASS J")
_TWO_MASS_NAME = re.compile(f"(?:{'|'.join(_TWO_MASS_PREFIXES)})({_POSITION})")
_OTHER_GAIA = re.compile(r"\bGaia[\s_]*+DR[12](?![0-9])", re.IGNORECASE)
_CATALOGUE_HEADING = re.compile(
    r"(TIC|KIC|EPIC|TOI|KOI|CoRoT|HD|HIP|HR|SAO|TYC|PPM|GJ|LHS|NLTT)[ _-]?(?:ID)?[:=]?",
    re.IGNORECASE,
)

_CELL = re.compile(r"""(["'])\s*+([A-Za-z][^"',;\n]*+)\1|([^\t\r\n,;|"'()\[\]{}]++)""")
"""A name in quotes, or else the text between two separators other than spaces."""
_WORD_KINDS = {
    # Complete as it is: no part of a longer name.
    "c": rf"2M{_POSITION}|{_QUALIFIED.pattern}|[0-9]{{{_UNMISTAKABLE_DIGITS},}}"
    r"|(?i:nan|none|null|and|(?:source|star|sobject|apogee)_id)",
    "f": r"[0-9]{1,3}",  # may be a Flamsteed number, as in 18 Sco
    "n": r"[-+#]?[0-9][-+0-9.eE]*[A-D]?",
    "j": r"[JB][0-9]{4}.*",  # a position, as in SDSS J102915+172927
    "k": r"[A-Z][A-Za-z][a-z]|[A-Z][a-z][A-Z]",  # may be a constellation
    "s": r"[A-Da-d]",  # may be the component of a multiple star
    "w": r"[^0-9]+",
    "m": r".+",  # letters and digits, as in BD+44 or UCAC4
}
_WORD_KIND = re.compile("|".join(f"(?P<{kind}>{word})" for kind, word in _WORD_KINDS.items()))
_NAME = re.compile(r"(?:fk[fn]*+|[wks]{1,3}(?:j|m?[fn]++)|[mj][fn]++)(?:s(?![fn]))?|.")
"""One id, as a pattern over the kinds of a cell's words."""

_WHOLE_FLOAT = re.compile(r"([0-9]{1,15})\.0+")
_ROUNDED = re.compile(r"[0-9](\.[0-9]+)?[eE]\+?[0-9]+|[0-9]+[eE]\+[0-9]+|[0-9]{16,}\.0+")
_THOUSANDS = re.compile(r"^[ \t]*+([0-9]{1,3}(?:,[0-9]{3}){2,6})[ \t\r]*+$", re.MULTILINE)
_BARE_NUMBER = re.compile(rf"[0-9][-0-9]{{0,{_UNMISTAKABLE_DIGITS - 2}}}(?:\.0+)?")
_PREFIXED_NUMBER = re.compile(
    rf"(?!{_QUALIFIED.pattern}$|\w{{,2}}{_POSITION}$)[^A-Za-z]*+[A-Za-z][^0-9]*+[0-9]"
)
"""The start of a name such as HD 122563 or HD122563, unless it is one of a known survey."""
_MAX_WORDS = 5 * MAX_IDS


class SurveyId(str):
    """A number that was pasted with its survey's name, and so is sought in `column` alone."""

    column: str

    @classmethod
    def of(cls, column: str, number: str) -> Self:
        """Make the id `number` of the survey whose ids are in `column`."""
        star = cls(number)
        star.column = column
        return star


def qualified_id(star: Item) -> Item | str:
    """Write a `SurveyId` as plain text that keeps its survey, such as ``sdss_id=123``."""
    return f"{star.column}={star}" if isinstance(star, SurveyId) else star


def split_ids(text: str) -> tuple[str, ...]:
    """Split a pasted list into ids, as SIMBAD, a spreadsheet or Python writes them.

    Parameters
    ----------
    text : str
        Ids between lines, tabs, spaces, commas, semicolons or bars. A catalogue's prefix
        stays with its number, so ``HD 122563`` is one id. A list that holds such a name
        may hold no bare number of under 16 digits, which might be meant to share the prefix.

    Returns
    -------
    tuple of str
        Each id once, in the order pasted.

    Raises
    ------
    InputError
        If the list is too long, or holds an id that could be taken for another star's.
    """
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"There are more than {MAX_CHARACTERS:,} characters of ids.")
    text = text.translate(_TYPOGRAPHY)
    if _OTHER_GAIA.search(text):
        raise InputError("Gaia DR1 and DR2 ids can belong to other stars in DR3: paste DR3 ids.")
    if grouped := _THOUSANDS.search(text):
        raise InputError(f"{grouped[1]} may be one id or several: write ids without separators.")
    if len(text.split(maxsplit=_MAX_WORDS)) > _MAX_WORDS:
        raise InputError(f"There are over {_MAX_WORDS:,} words; the limit is {MAX_IDS:,} ids.")
    text = _SURVEY_PREFIX.sub(_qualifier, _PYTHON_WRAPPERS.sub("", text))
    names = dict.fromkeys(_names(_TWO_MASS.sub("2M", text)))
    if len(names) > MAX_IDS:
        raise InputError(f"There are {len(names):,} ids, and the limit is {MAX_IDS:,}.")
    _refuse_ambiguous(names)
    return tuple({qualified_id(star): star for star in map(_read_id, names)}.values())


def find_ids(source: Source, ids: Sequence[str]) -> tuple[Mask, list[str]]:
    """Find the stars that have one of these ids.

    Parameters
    ----------
    source : Store
        The stars to search.
    ids : sequence of str
        Each is sought as text in every id column. One that names its survey, such as
        ``sdss_id=123``, is sought in that survey's column alone.

    Returns
    -------
    mask : ndarray of bool, shape (n_stars,)
        The stars found.
    unknown : list of str
        The ids that no star has, in the order given.
    """
    stars = source.stars
    sought = [_search_terms(qualified_id(star)) for star in ids]
    among = np.zeros(len(stars), np.bool_)
    missing = list(range(len(ids)))
    for name in stars.columns:
        if describe(name).topic != "Identity":
            continue
        terms = [spellings if only in (None, name) else () for only, spellings in sought]
        # As bytes, because an id need not be valid Unicode.
        wanted = [term.encode(errors="surrogatepass") for each in terms for term in each]
        column = pa.array(stars[name], pa.large_string())
        matches = pc.is_in(column.cast(pa.large_binary()), pa.array(wanted, pa.large_binary()))
        found = set(column.filter(matches).to_pylist())
        missing = [place for place in missing if found.isdisjoint(terms[place])]
        among |= matches.to_numpy(zero_copy_only=False)
    return among, [ids[place] for place in missing]


def pack_rows(source: Source, mask: Mask) -> str:
    """Write a set of stars as compact text, which `unpack_rows` reads for the same stars only."""
    packed = zlib.compress(_checksum(source) + np.packbits(mask).tobytes())
    return urlsafe_b64encode(packed).decode()


def unpack_rows(source: Source, text: str) -> Mask | None:
    """Read the text of `pack_rows`. Return None if it is damaged, or is for other stars."""
    checksum = _checksum(source)
    size = len(checksum) + (len(source) + 7) // 8
    try:
        content = zlib.decompressobj().decompress(urlsafe_b64decode(text), size + 1)
    except (ValueError, zlib.error):
        return None
    if len(content) != size or not content.startswith(checksum):
        return None
    bits = np.frombuffer(content, np.uint8, offset=len(checksum))
    return np.unpackbits(bits, count=len(source)).view(np.bool_)


def _checksum(source: Source) -> bytes:
    """Tell one list of stars from another, in content or order, by their first abundance."""
    stars = source.stars
    first = next(name for name in stars.columns if describe(name).topic == "[X/H]")
    return zlib.crc32(np.nan_to_num(stars[first].to_numpy(np.float32)).data).to_bytes(4)


def _qualifier(prefix: re.Match[str]) -> str:
    """Return what takes the place of a survey's name before a number."""
    if len(prefix["number"]) >= _UNMISTAKABLE_DIGITS:
        return ""
    return next(f"{column}=" for column, text in prefix.groupdict().items() if text)


def _names(text: str) -> Iterator[str]:
    """Split text into ids, keeping together the words of a name such as ``BD+44 493``."""
    for _, quoted, cell in _CELL.findall(text):
        words = [quoted.rstrip()] if quoted else cell.split()
        if len(words) < 2:
            yield from words
            continue
        kinds = "".join(str(kind.lastgroup) for kind in map(_WORD_KIND.fullmatch, words) if kind)
        yield from (" ".join(words[slice(*name.span())]) for name in _NAME.finditer(kinds))


def _refuse_ambiguous(names: Collection[str]) -> None:
    """Raise an InputError if one of the ids could select a star that was not meant."""
    if rounded := next(filter(_ROUNDED.fullmatch, names), None):
        raise InputError(f"{rounded[:30]} has lost digits, as in a spreadsheet: keep ids as text.")
    if heading := next(filter(None, map(_CATALOGUE_HEADING.fullmatch, names)), None):
        raise InputError(
            f"These seem to be {heading[1]} numbers, which could be other stars' ids here. Paste "
            f'Gaia DR3 ids, or remove "{heading[0]}" if this catalogue uses those numbers.'
        )
    bare = next(filter(_BARE_NUMBER.fullmatch, names), None)
    if bare and (prefixed := next(filter(_PREFIXED_NUMBER.match, names), None)):
        raise InputError(
            f'The list has both "{prefixed[:30]}" and the bare number {bare[:30]}, which could be '
            "another star's id here. Give every number its prefix, or paste the two kinds of id "
            "separately."
        )


def _read_id(name: str) -> str:
    if qualified := _QUALIFIED.fullmatch(name):
        return SurveyId.of(qualified[1], qualified[2])
    return number[1] if (number := _WHOLE_FLOAT.fullmatch(name)) else name


def _search_terms(star: str) -> tuple[str | None, Sequence[str]]:
    """Return the only column that may hold an id (None for any), and its spellings."""
    if qualified := _QUALIFIED.fullmatch(star):
        return qualified[1], (qualified[2],)
    name = _TWO_MASS_NAME.fullmatch(star)  # each survey writes these in its own way
    return None, [prefix + name[1] for prefix in _TWO_MASS_PREFIXES] if name else (star,)
