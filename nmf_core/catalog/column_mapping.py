"""Deciding from a file's header which of its columns is which of ours."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from nmf_core.catalog.column_sources import ColumnSource, ColumnSources, SourceKind, with_unit
from nmf_core.catalog.diagnostics import Ambiguity, toml_string
from nmf_core.catalog.quantities import (
    ERROR_OF,
    IDS,
    MARKS,
    OPTIONAL,
    QUANTITIES,
    UVW,
    flag_column,
    limit_column,
    tidy_unit,
)
from nmf_core.catalog.sample_settings import FileSettings, SampleSettings
from nmf_core.catalog.surveys import (
    ABUNDANCE_SIGNS,
    ERROR_PATTERNS,
    FLAG_PATTERNS,
    LIMIT_SIGNS,
    SURVEYS,
    USUAL_ALIASES,
    VELOCITY_NAMES,
    ColumnAlias,
    profiles_for,
    ratio_aliases,
)
from nmf_core.columns import abundance_column, error_column
from nmf_core.errors import InputError, did_you_mean
from nmf_core.io.table_reader import FileColumn

_RATIO = re.compile(r"\[\s*([a-z ]{1,6})/\s*(h|fe)\s*\]", re.IGNORECASE)
_LOG_G = re.compile(r"log\s*\(g\)", re.IGNORECASE)
_NAME_WITH_UNIT = re.compile(r"([\w ./]*?\w)\s*[(\[](.+)[)\]]")
# No hyphen: V-H is a colour, not vanadium.
_PUNCTUATION = re.compile(r"[\s_./]+")

_NOTHING = ColumnAlias("")


def split_name(name: str) -> tuple[str, str]:
    """Split a column's name into a key and a unit.

    `e_[Mg/H] (dex)` and `e__Mg_H_` both have the key e_mg_h.
    """
    bare, unit = _LOG_G.sub("logg", _RATIO.sub(r"_\1_\2_", name.strip())), ""
    if match := _NAME_WITH_UNIT.fullmatch(bare):
        bare, unit = match.groups()
    return _PUNCTUATION.sub("_", bare).strip("_").lower(), unit


class ColumnIndex:
    """A file's columns, by keys that ignore letter case and punctuation."""

    def __init__(self, fields: Sequence[FileColumn]) -> None:
        self.fields: list[FileColumn] = []
        self.by_key: dict[str, list[FileColumn]] = {}
        for field in fields:
            key, unit = split_name(field.name)
            self.fields.append(replace(field, unit=tidy_unit(unit or field.unit)))
            self.by_key.setdefault(key, []).append(self.fields[-1])

    def __str__(self) -> str:
        """For messages about absent columns, whose cause is often a line above the real header."""
        listed = ", ".join(repr(field.name[:30]) for field in self.fields[:4])
        return f"its header reads {listed}{', ...' if len(self.fields) > 4 else ''}"

    def matching(self, name: str) -> list[FileColumn]:
        """Return the columns of exactly this name, or else those with the same key."""
        exact = [field for field in self.fields if field.name.strip() == name.strip()]
        return exact or self.by_key.get(split_name(name)[0], [])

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


class ColumnMapping:
    """Finds our columns in a file: by the settings, then the survey's profile, then usual names."""

    def __init__(self, header: ColumnIndex, settings: FileSettings) -> None:
        self.header = header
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
            found[name], _ = self._find(name, self._aliases(name), kind)
        for name in (name for name in QUANTITIES if name not in UVW):
            found[name], found[f"e_{name}"] = self._measurement(name, self._aliases(name))
            if self._chosen.get(f"e_{name}") and not found[name]:
                raise InputError(f"columns.e_{name} is given, but no column was found for {name}")
            if (value := found[name]) and name in ERROR_OF and name not in OPTIONAL:
                keys = [split_name(value.fields[0].name)[0]]
                found[f"{name}_limit"] = self._signs(f"{name}_limit", _beside(keys, LIMIT_SIGNS))
        return self._marked_optional(_present(found))

    def velocity_columns(self) -> ColumnSources:
        """Return U, V and W with their errors; nothing unless all three may be velocities."""
        for pattern in VELOCITY_NAMES:
            found: dict[str, ColumnSource | None] = {}
            for name in UVW:
                aliases = [ColumnAlias(pattern.format(name.lower()))]
                found[name], found[f"e_{name}"] = self._measurement(name, aliases)
            # A unit that is not a speed, such as mag or dex, leaves no conversion.
            if all((s := found[name]) and (s.conversion or name in self._choices) for name in UVW):
                return self._marked_optional(_present(found))
        return {}

    def _marked_optional(self, sources: ColumnSources) -> ColumnSources:
        return {
            name: replace(source, optional=True)
            if name.removeprefix("e_") in OPTIONAL and name not in self._choices
            else source
            for name, source in sources.items()
        }

    def element_columns(self, element: str) -> ColumnSources:
        """Return an element's value, error and flags by their [X/H] names; nothing if absent."""
        x = element.lower()
        references = ["h"] if element == "Fe" else ["h", "fe"]
        if self.survey and self.survey.over_iron:
            references.reverse()
        references = [y for y in references if f"{x}_{y}" in self._choices] or references
        pairs = [self._measurement(f"{x}_{y}", ratio_aliases(element, y)) for y in references]
        value, error = min(pairs, key=lambda pair: [source is None for source in pair])
        if value is None:
            return {}
        # A flag is heeded whichever ratio it is named after.
        keys = [split_name(value.fields[0].name)[0], value.setting, f"{x}_h", f"{x}_fe"]
        if len(x) > 1:  # K_flag and l_V are of magnitudes
            keys.append(x)
        signs = self._signs(self._as_set(f"{value.setting}_limit"), _beside(keys, ABUNDANCE_SIGNS))
        flags, _ = self._find(
            self._as_set(f"{value.setting}_flags"), _beside(keys, FLAG_PATTERNS), "flag"
        )
        return _present(
            {
                abundance_column(element): self._checked_ratio(value),
                error_column(element): error,
                flag_column(element): flags,
                limit_column(element): signs,
            }
        )

    def _as_set(self, name: str) -> str:
        """The settings may name an abundance's error and flags after either ratio."""
        twins = (re.sub(r"_(h|fe)(?=$|_flags$|_limit$)", y, name) for y in ("_h", "_fe"))
        return next((twin for twin in twins if twin in self._choices), name)

    def _aliases(self, name: str) -> list[ColumnAlias]:
        own = [profile.columns[name] for profile in self.profiles if name in profile.columns]
        return [*own, *USUAL_ALIASES.get(name, ())]

    def _chosen_unit(self, name: str) -> str | None:
        return self._choices[name].unit if name in self._choices else None

    def _measurement(
        self, name: str, aliases: Sequence[ColumnAlias]
    ) -> tuple[ColumnSource | None, ColumnSource | None]:
        value, alias = self._find(name, aliases, "number")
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
        error = self._error(self._as_set(f"e_{name}"), alias, keys)
        if error is None:
            return value, None
        return value, with_unit(error, self._chosen_unit(error.setting), survey, value=value)

    def _find(
        self, name: str, aliases: Sequence[ColumnAlias], kind: SourceKind
    ) -> tuple[ColumnSource | None, ColumnAlias]:
        if name in self._choices and self._choices[name].ignore:
            return None, _NOTHING
        if fields := self._chosen.get(name):
            key = split_name(fields[0].name)[0]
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
            cause, f'{name} = "?"  # {names}', "Remove all but one of them."
        )

    def _error(self, name: str, value: ColumnAlias, keys: Sequence[str]) -> ColumnSource | None:
        aliases = [ColumnAlias(value.error), *_beside(keys, ERROR_PATTERNS)]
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
        return self._find(name, aliases, "number")[0]

    def _all_of(self, keys: Sequence[str]) -> tuple[FileColumn, ...]:
        found = [self._free.get(key, []) for key in keys]
        return tuple(fields[0] for fields in found) if all(len(f) == 1 for f in found) else ()

    def _vizier_pair(self, letter: str, key: str) -> tuple[FileColumn, ...]:
        """VizieR starts a lower error or bound with a small letter, an upper with a capital."""
        fields = sorted(self._free.get(f"{letter}_{key}", []), key=lambda f: f.name[0].isupper())
        names = [field.name for field in fields]
        is_pair = names and names == [start + names[0][1:] for start in (letter, letter.upper())]
        return tuple(fields) if is_pair else ()

    def _signs(self, name: str, aliases: Sequence[ColumnAlias]) -> ColumnSource | None:
        if name in self._choices:
            return self._find(name, (), "sign")[0]
        fields = [f for s in aliases for f in self._free.get(s.key, ())]
        return ColumnSource(name, "sign", tuple(fields)) if fields else None

    def _checked_ratio(self, value: ColumnSource) -> ColumnSource:
        x, y = value.setting.split("_")
        name, other = value.fields[0].name, f"{x}_{'h' if y == 'fe' else 'fe'}"
        if split_name(name)[0] == other:
            raise InputError(f"columns.{value.setting} names {name}, which is {other}")
        # Where symbols are written as Mg, SI is more likely neutral sulphur than silicon.
        capitals = re.match(r"[\W_]*([SN])I[_/]?(Fe|H)", name)
        mixed = (re.match(r"[\W_]*[A-Z][a-z][_/](Fe|H)", f.name) for f in self.header.fields)
        if not capitals or self._chosen.get(value.setting) or self.survey or not any(mixed):
            return value
        cause = f"column {name} may be {x.capitalize()} or neutral {capitals[1]}"
        line = f"? = {toml_string(name)}  # {value.setting} or {x[0]}_{y}"
        return replace(value, ambiguity=Ambiguity(cause, line))


def _beside(keys: Iterable[str], patterns: Sequence[str]) -> list[ColumnAlias]:
    return [ColumnAlias(pattern.format(key)) for key in dict.fromkeys(keys) for pattern in patterns]


def _present(sources: dict[str, ColumnSource | None]) -> ColumnSources:
    return {name: source for name, source in sources.items() if source}
