"""Which of a file's columns is which of ours."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from nmf_core.catalog.profiles import profile_for
from nmf_core.catalog.quantities import IDS, QUANTITIES, VALUE_OF, states_unit, unit_factor
from nmf_core.catalog.table import Field
from nmf_core.columns import abundance_column, error_column
from nmf_core.errors import InputError

MARKS = ("flag_bad", "synthetic")

_NAME_WITH_UNIT = re.compile(r"(\w+)\s*[(\[](.+)[)\]]")


def flag_column(element: str) -> str:
    return f"{abundance_column(element)}_flags"


class Layout:
    """A file's header, matched to our names."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self.notes: list[str] = []
        self._fields: dict[str, list[Field]] = {}
        for field in fields:
            name = field.name.strip()
            if match := _NAME_WITH_UNIT.fullmatch(name):
                name, field = match[1], replace(field, unit=match[2])
            self._fields.setdefault(name.lower(), []).append(field)
        self._profile = profile_for(self._fields)

    def __contains__(self, name: str) -> bool:
        return any(spelling in self._fields for spelling in self._spellings(name))

    def match(self, elements: Iterable[str]) -> dict[str, Field]:
        """The columns to read, by our name: ids, marks, quantities and these elements."""
        found = {name: self._value(name) for name in (*IDS, *MARKS)}
        for name, quantity in QUANTITIES.items():
            found[name] = self._value(name)
            for error in quantity.errors:
                symmetric = error == f"e_{name}"
                found[error] = (
                    self._beside(name, self._profile.errors) if symmetric else self._value(error)
                )
        for element in elements:
            name = abundance_column(element)
            found[name] = self._value(name)
            found[error_column(element)] = self._beside(name, self._profile.errors)
            found[flag_column(element)] = self._beside(name, self._profile.flags)
        return self._with_known_units({name: field for name, field in found.items() if field})

    def _spellings(self, name: str) -> tuple[str, ...]:
        return (name, *self._profile.names.get(name, ()))

    def _value(self, name: str) -> Field | None:
        return self._preferred(self._spellings(name))

    def _beside(self, name: str, patterns: Sequence[str]) -> Field | None:
        """The error or flag of the column taken for `name`, never that of one passed over."""
        present = [spelling for spelling in self._spellings(name) if spelling in self._fields]
        absent = [spelling for spelling in self._spellings(name) if spelling not in present]
        return self._preferred([p.format(s) for s in present[:1] + absent for p in patterns])

    def _preferred(self, spellings: Sequence[str]) -> Field | None:
        present = [self._fields[spelling] for spelling in spellings if spelling in self._fields]
        if not present:
            return None
        (taken, *namesakes), *others = present
        if namesakes:
            raise InputError(
                f"{len(namesakes) + 1} columns are named {taken.name}, ignoring letter case; "
                "keep one of them"
            )
        if others:
            passed_over = " or ".join(fields[0].name for fields in others)
            self.notes.append(f"column {taken.name} was used, not {passed_over}")
        return taken

    def _with_known_units(self, found: dict[str, Field]) -> dict[str, Field]:
        """Leave out distances, and errors of converted values, unless they state their unit."""
        known: dict[str, Field] = {}
        for name, field in found.items():
            value = VALUE_OF.get(name, name)
            if value != name and value in found and value not in known:
                continue
            converted = (
                name in VALUE_OF and value in known and unit_factor(value, known[value]) != 1
            )
            if states_unit(field) or not (value == "distance" or converted):
                known[name] = field
            else:
                unit = known[value].unit if value in known else "kpc"
                self.notes.append(
                    f"column {field.name} was not used, because it states no unit; give it one "
                    f"in the header, or in its name, as in '{field.name} [{unit}]'"
                )
        return known
