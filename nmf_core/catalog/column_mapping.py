"""Deciding from a file's header which of its columns is which of ours."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from nmf_core.catalog.column_names import ColumnIndex
from nmf_core.catalog.column_sources import ColumnSource, ColumnSources, SourceKind, with_unit
from nmf_core.catalog.diagnostics import toml_string
from nmf_core.catalog.quantities import (
    ERROR_OF,
    IDS,
    MARKS,
    OPTIONAL,
    QUANTITIES,
    SCALES,
    SURVEY_IDS,
    UVW,
)
from nmf_core.catalog.sample_settings import FileSettings, SampleSettings
from nmf_core.catalog.surveys import (
    ERROR_PATTERNS,
    LIMIT_SIGNS,
    SURVEYS,
    USUAL_ALIASES,
    VELOCITY_NAMES,
    ColumnAlias,
    profiles_for,
)
from nmf_core.columns import SYMBOLS
from nmf_core.errors import Ambiguity, InputError
from nmf_core.io.table_reader import FileColumn

_NOTHING = ColumnAlias("")
_SYMBOL_KEYS = {symbol.lower() for symbol in SYMBOLS}


class ColumnMapping:
    """Finds our columns in a file: by the settings, then the survey's profile, then usual names."""

    def __init__(self, header: ColumnIndex, settings: FileSettings, joined: bool = False) -> None:
        self.header, self._joined = header, joined
        self.profiles = profiles_for(header.by_key, settings.survey)
        self.survey = next((p for p in self.profiles if p.name in SURVEYS), None)
        self._choices = settings.columns
        self._flag_bits = settings.flag_bits if isinstance(settings, SampleSettings) else None
        self._chosen = {
            name: tuple(header.named(column, f"columns.{name}") for column in choice.named)
            for name, choice in settings.columns.items()
        }
        # A column that the user has given one meaning is not taken for another.
        spoken_for = {field for fields in self._chosen.values() for field in fields}
        ignored = {key for profile in self.profiles for key in profile.ignored}
        self._free = {
            key: free
            for key, fields in header.by_key.items()
            if key not in ignored and (free := [f for f in fields if f not in spoken_for])
        }

    def star_columns(self) -> ColumnSources:
        """Return the ids, the marks and all quantities except the abundances and U, V, W."""
        found: dict[str, ColumnSource | None] = {}
        for name in (*IDS, *MARKS):
            kind: SourceKind = "id" if name in IDS else "mark"
            found[name], _ = self.find(name, self._aliases(name), kind)
        if not (self.survey or self._joined or found["star_id"] or "star_id" in self._choices):
            names, _ = self.find("name", self._aliases("name"), "name")
            found["name"] = names and replace(names, alternatives=(), ambiguity=None)
        for name in (name for name in QUANTITIES if name not in UVW):
            found[name], found[f"e_{name}"] = self.measurement(name, self._aliases(name))
            if self._chosen.get(f"e_{name}") and not found[name]:
                raise InputError(f"columns.e_{name} is given, but no column was found for {name}")
            if (value := found[name]) and name in ERROR_OF and name not in OPTIONAL:
                keys = [self.header.key(value.fields[0].name)]
                found[f"{name}_limit"] = self.signs(f"{name}_limit", self.beside(keys, LIMIT_SIGNS))
        return self._marked_optional(_present(found))

    def velocity_columns(self) -> ColumnSources:
        """Return U, V and W with their errors; nothing unless all three may be velocities."""
        for pattern in VELOCITY_NAMES:
            found: dict[str, ColumnSource | None] = {}
            for name in UVW:
                aliases = [ColumnAlias(pattern.format(name.lower()))]
                found[name], found[f"e_{name}"] = self.measurement(name, aliases)
            # A unit that is not a speed, such as mag or dex, leaves no conversion.
            if all((s := found[name]) and (s.conversion or name in self._choices) for name in UVW):
                return self._marked_optional(_present(found))
        return {}

    def _marked_optional(self, sources: ColumnSources) -> ColumnSources:
        """Mark what a job may do without. A file is joined for its columns, so they are needed."""
        spare = {*OPTIONAL} if self._joined else {*QUANTITIES, "name"}
        if not (self._joined or self.survey) and sources.keys() & {"star_id", "name"}:
            spare |= {*SURVEY_IDS}
        return {
            name: replace(source, optional=True)
            if name.removeprefix("e_") in spare and name not in self._choices
            else source
            for name, source in sources.items()
        }

    def is_free(self, key: str) -> bool:
        """Return whether a column is neither named by the settings nor ignored by the survey."""
        return key in self._free

    def without_settings(self) -> "ColumnMapping":
        """Return the mapping that the columns' names alone would give."""
        return ColumnMapping(self.header, FileSettings(survey="none"))

    def beside(self, keys: Iterable[str], patterns: Sequence[str]) -> list[ColumnAlias]:
        """Return the names of errors, flags or limits. s_fe and Eu are abundances, and no such."""
        found = (pattern.format(key) for key in dict.fromkeys(keys) for pattern in patterns)
        return [
            ColumnAlias(key)
            for key in found
            if key in self._free and key not in self.header.abundances and key not in _SYMBOL_KEYS
        ]

    def as_set(self, name: str) -> str:
        """Return the settings' key for an abundance's error or flags, which may be of any scale."""
        twins = (re.sub(r"_(h|fe|logeps)(?=$|_flags$|_limit$)", f"_{y}", name) for y in SCALES)
        return next((twin for twin in twins if twin in self._choices), name)

    def _aliases(self, name: str) -> list[ColumnAlias]:
        own = [profile.columns[name] for profile in self.profiles if name in profile.columns]
        return [*own, *USUAL_ALIASES.get(name, ())]

    def _chosen_unit(self, name: str) -> str | None:
        return self._choices[name].unit if name in self._choices else None

    def measurement(
        self, name: str, aliases: Sequence[ColumnAlias], other_errors: Sequence[ColumnAlias] = ()
    ) -> tuple[ColumnSource | None, ColumnSource | None]:
        """Return a value and its error, with their units. `other_errors` are a last resort."""
        value, alias = self.find(name, aliases, "number")
        if value is None:
            return None, None
        # The survey vouches for no column that the user has added.
        survey = self.survey if alias in aliases and name not in UVW else None
        value = with_unit(value, self._chosen_unit(name), survey, alias.unit)
        if name in QUANTITIES and name not in ERROR_OF:
            return value, None
        keys = [alias.key]
        if alias in aliases and not (alias.unit or alias.error):
            # As for plx with parallax_error; but an error beside a rival column is that column's.
            keys += [s.key for s in aliases if s.key not in self.header.by_key and not s.unit]
        error = self._error(self.as_set(f"e_{name}"), alias, keys, other_errors)
        if error is None:
            return value, None
        return value, with_unit(error, self._chosen_unit(error.setting), survey, value=value)

    def find(
        self, name: str, aliases: Sequence[ColumnAlias], kind: SourceKind
    ) -> tuple[ColumnSource | None, ColumnAlias]:
        """Return the column that the settings name, or else the first alias that the file has."""
        if name in self._choices and self._choices[name].ignore:
            return None, _NOTHING
        if fields := self._chosen.get(name):
            key = self.header.key(fields[0].name)
            alias = next((known for known in aliases if known.key == key), ColumnAlias(key))
            return ColumnSource(name, kind, fields, bits=self._bits(name, kind, alias)), alias
        present = [alias for alias in aliases if alias.key and alias.key in self._free]
        if not present:
            if name in self._choices:
                given = "a unit" if self._choices[name].unit else "bits"
                raise InputError(f"columns.{name} gives {given}, but no column was found for it")
            return None, _NOTHING
        taken = present[0]
        alternatives = dict.fromkeys(
            self._free[s.key][0].name for s in present if s.key != taken.key
        )
        field, ambiguity = self._only(name, taken.key)
        bits = self._bits(name, kind, taken)
        return ColumnSource(
            name, kind, (field,), bits=bits, alternatives=tuple(alternatives), ambiguity=ambiguity
        ), taken

    def _bits(self, name: str, kind: SourceKind, alias: ColumnAlias) -> int | None:
        """Return the mask of the bits that count in a column of flags; None if all do."""
        bits = self._choices[name].bits if name in self._choices else None
        if bits is None and kind == "flag":
            bits = self._flag_bits
        return alias.bits if bits is None else sum(1 << bit for bit in set(bits))

    def _only(self, name: str, key: str) -> tuple[FileColumn, Ambiguity | None]:
        fields = self._free[key]
        # Beside a sexagesimal RAJ2000, VizieR adds _RAJ2000 in degrees.
        computed = [field for field in fields if field.name.startswith("_")]
        if name in ("ra", "dec") and len(computed) == 1:
            fields = computed
        if len(fields) == 1:
            return fields[0], None
        cause = f"{len(fields)} columns are named {fields[0].name}, but for case and punctuation"
        names = " or ".join(toml_string(field.name) for field in fields)
        return fields[0], Ambiguity(
            cause,
            f'{name} = "?"  # {names}',
            "Choose one under Columns.",
            f"columns.{name}.column",
            {field.name: {f"columns.{name}.column": field.name} for field in fields},
        )

    def _error(
        self, name: str, value: ColumnAlias, keys: Sequence[str], others: Sequence[ColumnAlias]
    ) -> ColumnSource | None:
        aliases = [ColumnAlias(value.error), *self.beside(keys, ERROR_PATTERNS)]
        choice = self._choices.get(name)
        if choice and choice.value:
            return ColumnSource(name, "constant", constant=choice.value)
        if choice and (choice.mean_of or choice.between):
            return ColumnSource(
                name, "mean_of" if choice.mean_of else "between", self._chosen[name]
            )
        if not (choice and (choice.column or choice.ignore)):
            if sides := self._vizier_pair("e", value.key):
                return ColumnSource(name, "mean_of", sides)
            if not any(alias.key and alias.key in self._free for alias in aliases):
                if sides := self._all_of(value.sides):
                    return ColumnSource(name, "between", sides, either_kind=True)
                if bounds := self._all_of(value.bounds) or self._vizier_pair("b", value.key):
                    return ColumnSource(name, "between", bounds)
                aliases = list(others[:1])
        return self.find(name, aliases, "number")[0]

    def _all_of(self, keys: Sequence[str]) -> tuple[FileColumn, ...]:
        found = [self._free.get(key, []) for key in keys]
        return tuple(fields[0] for fields in found) if all(len(f) == 1 for f in found) else ()

    def _vizier_pair(self, letter: str, key: str) -> tuple[FileColumn, ...]:
        """VizieR starts a lower error or bound with a small letter, an upper with a capital."""
        fields = sorted(self._free.get(f"{letter}_{key}", []), key=lambda f: f.name[0].isupper())
        # Where names may not differ by case alone, it adds _lc to one, which may be either.
        if len(fields) == 1 and (renamed := self._free.get(f"{letter}_{key}_lc")):
            return fields[0], renamed[0]
        names = [field.name for field in fields]
        is_pair = names and names == [start + names[0][1:] for start in (letter, letter.upper())]
        return tuple(fields) if is_pair else ()

    def signs(self, name: str, aliases: Sequence[ColumnAlias]) -> ColumnSource | None:
        """Return the columns that mark limits: the one that the settings name, or else all."""
        if name in self._choices:
            return self.find(name, (), "sign")[0]
        fields = dict.fromkeys(f for s in aliases for f in self._free.get(s.key, ()))
        return ColumnSource(name, "sign", tuple(fields)) if fields else None


def _present(sources: dict[str, ColumnSource | None]) -> ColumnSources:
    return {name: source for name, source in sources.items() if source}
