"""What a column's name says: its key, its unit, and the abundance that it holds."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from nmf_core.catalog.quantities import AbundanceScale, tidy_unit
from nmf_core.catalog.surveys import ERROR_PATTERNS
from nmf_core.columns import SYMBOLS
from nmf_core.errors import InputError, did_you_mean
from nmf_core.io.table_reader import FileColumn

# Longest first, so that SI is silicon. Iodine is left out, since its symbol is also a stage.
_SYMBOL = "|".join(sorted(set(SYMBOLS) - {"I"}, key=lambda symbol: (-len(symbol), symbol)))
_STAGES = {"i": 1, "1": 1, "ii": 2, "2": 2}
_STAGE = "ii|i|1|2"

_RATIO = re.compile(rf"\[\s*([a-z\d ]{{1,8}})/\s*(h|fe)\s*({_STAGE})?\s*\]", re.IGNORECASE)
_LOG_G = re.compile(r"log\s*\(g\)", re.IGNORECASE)
_IN_PARENTHESES = rf"\((?:X|(?:{_SYMBOL}) ?(?:II|I|1|2)?)\)"
_LOG_EPS = re.compile(
    r"(?i:log(?:10)?[\s_]*\(?(?:eps(?:ilon)?|[εϵ]|e(?=[()_ ]|$))\)?)"
    rf"|(?<![A-Za-df-z])A(?={_IN_PARENTHESES})"
)
_OF_SPECIES = re.compile(rf"(?<=[\w.])({_IN_PARENTHESES})\)?")
_NAME_WITH_UNIT = re.compile(r"([\w ./]*?\w)\s*[(\[](.+)[)\]]")
# No hyphen: V-H is a colour, not vanadium.
_PUNCTUATION = re.compile(r"[\s_./]+")

_SPECIES = rf"(?P<element>{_SYMBOL.lower()})(?:_?(?P<stage>{_STAGE}))?"
_FORMS: tuple[tuple[AbundanceScale | None, re.Pattern[str]], ...] = (
    (None, re.compile(rf"(?:abund_?)?{_SPECIES}(?:_abund(?:ance)?)?")),
    ("h", re.compile(rf"{_SPECIES}_?h(?:_?(?P<after>ii|i))?")),
    ("fe", re.compile(rf"{_SPECIES}_?fe(?:(?P<iron>{_STAGE})|_(?P<after>ii|i))?")),
    ("logeps", re.compile(rf"(?:a_|(?:log)?eps_?){_SPECIES}")),
    ("logeps", re.compile(rf"{_SPECIES}_(?:log)?eps")),
)
_COMPANION_OF_IRON = re.compile(rf"([bfnosu]_?)(fe_?(?:{_STAGE})?)")
"""VizieR's o_Fe and s_Fe are the number of iron lines and their scatter."""

_ANY_ERROR = ("e", "err", "error", "unc", "sig", "sigma", "sd", "std", "rms", "±", "+_-")
_ANY_COUNT = ("n", "nlines", "n_lines", "nl", "#")
"""Keys that papers repeat after each value."""

_ROMAN_NEUTRAL = re.compile(r"(?<![A-Z])([SNB])(I)(?![a-zI])|(?<![a-zA-Z])([snb])(i)(?![a-z])")
_ROMAN_IONISED = re.compile(r"(?<![A-Z])([SNB])(II)(?![a-zI])")


@dataclass(frozen=True)
class AbundanceName:
    """The abundance that a name stands for. A stage is 1 if neutral, 2 if ionised, 0 if unsaid."""

    element: str
    stage: int = 0
    scale: AbundanceScale | None = None
    """None for a symbol alone."""
    iron_stage: int = 0
    """That of the iron in [X/Fe]."""

    @property
    def species_keys(self) -> list[str]:
        """The keys of the element and its stage alone, such as tiii, ti_ii, ti2 and ti_2."""
        x = self.element.lower()
        marks = [mark for mark, stage in _STAGES.items() if stage == self.stage]
        return [f"{x}{gap}{mark}" for mark in marks for gap in ("", "_")] or [x]

    def keys_on(self, scale: AbundanceScale) -> list[str]:
        """Return the usual keys of this species on a scale, such as mg_h and mgh."""
        forms = ("logeps_{}", "a_{}") if scale == "logeps" else (f"{{}}_{scale}", f"{{}}{scale}")
        keys = [form.format(species) for form in forms for species in self.species_keys]
        return [key for key in keys if len(key) > 2]


@lru_cache(4096)
def split_name(name: str) -> tuple[str, str]:
    """Split a column's name into a key and a unit.

    `e_[Mg/H] (dex)` and `e__Mg_H_` both have the key e_mg_h, and `A(Mg)` has the key logeps_mg.
    """
    bare, unit = _LOG_G.sub("logg", _RATIO.sub(r"_\1_\2\3_", name.strip())), ""
    bare = re.sub(r"\((_\w+ ?\w*_)\)", r"\1", bare)  # a ratio in parentheses is no unit
    bare = _LOG_EPS.sub("_logeps_", bare).replace("\N{GREEK SMALL LETTER SIGMA}", "sig")
    if "eff" not in bare.lower():  # the K of Teff(K) is no element
        bare = _OF_SPECIES.sub(lambda found: f"_{found[1][1:-1]}_", bare)
    if match := _NAME_WITH_UNIT.fullmatch(bare):
        bare, unit = match.groups()
    return _PUNCTUATION.sub("_", bare).strip("_").lower(), unit


@lru_cache(4096)
def parse_abundance(key: str) -> AbundanceName | None:
    """Return the abundance that a key could stand for, whatever else the table has."""
    for scale, form in _FORMS:
        # Run together, a one-letter symbol over hydrogen is a molecule or a column density.
        if (match := form.fullmatch(key)) and not (scale and len(key) == 2):
            parts = match.groupdict()
            element = parts["element"].capitalize()
            if (element, scale) != ("Fe", "fe"):
                stage = _STAGES.get(parts["stage"] or parts.get("after") or "", 0)
                return AbundanceName(element, stage, scale, _STAGES.get(parts.get("iron") or "", 0))
    return None


class ColumnIndex:
    """A file's columns, by keys that ignore letter case and punctuation."""

    def __init__(self, fields: Sequence[FileColumn]) -> None:
        fields = _with_errors_named(fields)
        self._meaning_of_si, self._mixed_case = _meaning_of_si(fields)
        self.fields: list[FileColumn] = []
        self.by_key: dict[str, list[FileColumn]] = {}
        for field in fields:
            unit = split_name(field.name)[1]
            self.fields.append(replace(field, unit=tidy_unit(unit or field.unit)))
            self.by_key.setdefault(self.key(field.name), []).append(self.fields[-1])
        parsed = {key: name for key in self.by_key if (name := parse_abundance(key))}
        self.abundances = {
            key: name for key, name in parsed.items() if not self._is_lookalike(key, parsed)
        }
        """By key, the columns that are named like an abundance."""

    def __str__(self) -> str:
        """For messages about absent columns, whose cause is often a line above the real header."""
        listed = ", ".join(repr(field.name[:30]) for field in self.fields[:4])
        return f"its header reads {listed}{', ...' if len(self.fields) > 4 else ''}"

    def key(self, name: str) -> str:
        """Return a name's key. Among names of ions, SI and NI have those of S I and N I."""
        if self._meaning_of_si == "neutral":
            name = _ROMAN_NEUTRAL.sub(r"\1\3 \2\4", name)
            name = _ROMAN_IONISED.sub(r"\1 \2", name) if self._mixed_case else name
        return split_name(name)[0]

    def may_be_neutral(self, name: str) -> bool:
        """Return whether nothing shows if the SI or NI of a name is one symbol or has a stage."""
        return self._meaning_of_si == "unclear" and bool(re.match(r"[\W_]*[SN]I(?![a-zI])", name))

    def matching(self, name: str) -> list[FileColumn]:
        """Return the columns of exactly this name, or else those with the same key."""
        exact = [field for field in self.fields if field.name.strip() == name.strip()]
        return exact or self.by_key.get(self.key(name), [])

    def named(self, name: str, setting: str) -> FileColumn:
        """Return the one column that `setting` names, or raise `InputError`."""
        fields = self.matching(name)
        if not fields:
            hint = did_you_mean(name, (field.name for field in self.fields))
            raise InputError(f"{setting} names {name!r}, but there is no such column{hint}")
        if len(fields) > 1:
            names = " and ".join(repr(field.name) for field in fields)
            raise InputError(f"{setting} names {name!r}, which fits {names} alike")
        return fields[0]

    def _is_lookalike(self, key: str, parsed: dict[str, AbundanceName]) -> bool:
        """Whether the table's other names show that this one is no abundance after all."""
        name, written = parsed[key], self.by_key[key][0].name
        is_ratio = "/" in written or written.startswith("_")
        if name.scale is None:  # among Mg and Ca, b is a latitude and pm a motion
            return self._mixed_case and all(name.element not in f.name for f in self.by_key[key])
        if key.startswith("a_"):  # [a/Fe] and A_V
            alike = [x for k, x in parsed.items() if k.startswith("a_") and len(x.element) == 2]
            return is_ratio or len(alike) < 2
        if is_ratio or not (match := _COMPANION_OF_IRON.fullmatch(key)):
            return False
        if any(pattern.format(key) in self.by_key for pattern in ERROR_PATTERNS):
            return False
        prefix, iron = match.groups()
        beside_others = any(prefix + x in self.by_key for x in ("mg", "ca", "ti", "si", "ni", "cr"))
        return iron != "fe" or "fe" in self.by_key or beside_others


def _with_errors_named(fields: Sequence[FileColumn]) -> list[FileColumn]:
    """Complete a repeated heading such as `err` with the name of the value that it follows."""
    # pandas numbers a repeated name, as in err.1.
    keys = [split_name(re.sub(r"\.\d+$", "", field.name))[0] for field in fields]
    counts, named, value = Counter(keys), [], ""
    for field, key in zip(fields, keys, strict=True):
        if counts[key] < 2 or key not in _ANY_ERROR + _ANY_COUNT:
            value = field.name.strip()
        elif value and key in _ANY_ERROR:
            named.append(replace(field, name=f"{key if key.isalpha() else 'err'} {value}"))
            continue
        named.append(field)
    return named


def _meaning_of_si(
    fields: Sequence[FileColumn],
) -> tuple[Literal["silicon", "neutral", "unclear"], bool]:
    """Return what SI means in this table, and whether it writes symbols as in Mg."""
    names = [(f.name, x) for f in fields if (x := parse_abundance(split_name(f.name)[0]))]
    as_symbols = {x.element for name, x in names if len(x.element) == 2 and x.element in name}
    others = [(name, x) for name, x in names if x.element not in ("Si", "Ni", "Bi")]
    roman = {x.element for name, x in others if x.stage and not re.search("[12]", name)}
    if as_symbols:
        return ("neutral" if roman or "Si" in as_symbols else "unclear"), len(as_symbols) > 1
    plain = {x.element for _, x in others if not x.stage and (x.scale or len(x.element) == 2)}
    return ("neutral" if len(roman) > len(plain) else "silicon"), False
