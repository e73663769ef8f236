"""A file's column names, reduced to keys that ignore letter case and punctuation."""

import re
from collections.abc import Sequence
from dataclasses import replace

from nmf_core.catalog.table import Field
from nmf_core.catalog.units import tidy_unit
from nmf_core.errors import InputError
from nmf_core.spelling import did_you_mean

_RATIO = re.compile(r"\[\s*([a-z ]{1,6})/\s*(h|fe)\s*\]", re.IGNORECASE)
_LOG_G = re.compile(r"log\s*\(g\)", re.IGNORECASE)
_NAME_WITH_UNIT = re.compile(r"([\w ./]*?\w)\s*[(\[](.+)[)\]]")
# No hyphen: V-H is a colour, not vanadium.
_PUNCTUATION = re.compile(r"[\s_./]+")


def split_name(name: str) -> tuple[str, str]:
    """The key and the unit in a name: `e_[Mg/H] (dex)` and `e__Mg_H_` both have the key e_mg_h."""
    bare, unit = _LOG_G.sub("logg", _RATIO.sub(r"_\1_\2_", name.strip())), ""
    if match := _NAME_WITH_UNIT.fullmatch(bare):
        bare, unit = match.groups()
    return _PUNCTUATION.sub("_", bare).strip("_").lower(), unit


class Header:
    def __init__(self, fields: Sequence[Field]) -> None:
        self.fields: list[Field] = []
        self.by_key: dict[str, list[Field]] = {}
        for field in fields:
            key, unit = split_name(field.name)
            self.fields.append(replace(field, unit=tidy_unit(unit or field.unit)))
            self.by_key.setdefault(key, []).append(self.fields[-1])

    def __str__(self) -> str:
        """For messages about absent columns, whose cause is often a line above the real header."""
        listed = ", ".join(repr(field.name[:30]) for field in self.fields[:4])
        return f"its header reads {listed}{', ...' if len(self.fields) > 4 else ''}"

    def matching(self, name: str) -> list[Field]:
        """The columns that a user may mean: those of exactly this name, or else of its key."""
        exact = [field for field in self.fields if field.name.strip() == name.strip()]
        return exact or self.by_key.get(split_name(name)[0], [])

    def named(self, name: str, setting: str) -> Field:
        """The one column that the user named in `setting`."""
        fields = self.matching(name)
        if not fields:
            hint = did_you_mean(name, (field.name for field in self.fields))
            raise InputError(f"{setting} names {name!r}, but there is no such column{hint}")
        if len(fields) > 1:
            names = " and ".join(repr(field.name) for field in fields)
            raise InputError(f"{setting} names {name!r}, which fits {names} alike")
        return fields[0]
