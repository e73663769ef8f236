"""Choosing each element's columns of value, error, flags and limits from those that a table has."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats, Mask
from nmf_core.catalog.abundance_scales import (
    SCALE_LABELS,
    SOLAR_ABUNDANCES,
    follows_iron,
    is_possible,
    only_scale,
    scale_of_iron,
    to_x_h,
    without_placeholders,
)
from nmf_core.catalog.catalog_file import CatalogFile
from nmf_core.catalog.column_names import AbundanceName, parse_abundance
from nmf_core.catalog.column_sources import ColumnSource, ColumnSources
from nmf_core.catalog.diagnostics import toml_string
from nmf_core.catalog.quantities import (
    SCALES,
    AbundanceScale,
    conversion,
    flag_column,
    limit_column,
)
from nmf_core.catalog.sample_settings import SampleSettings
from nmf_core.catalog.surveys import (
    ABUNDANCE_SIGNS,
    ERROR_PATTERNS,
    FLAG_PATTERNS,
    SCATTER_PATTERNS,
    ColumnAlias,
)
from nmf_core.columns import SYMBOLS, abundance_column, error_column
from nmf_core.errors import Ambiguity, InputError
from nmf_core.io.table_reader import FileColumn, parse_numbers, without_limits

_OTHER_MEANINGS = ("B", "K", "N", "P", "U", "V", "W", "Y")
"""Alone or as in A(V), these are more often a magnitude, an extinction, a count or a velocity."""

_Names = dict[str, AbundanceName]
"""By the column's key."""


@dataclass(frozen=True)
class ElementColumns:
    """One way to read an element."""

    name: AbundanceName
    scale: AbundanceScale
    value: ColumnSource
    error: ColumnSource | None
    flags: ColumnSource | None
    signs: ColumnSource | None
    error_is_scatter: bool

    @property
    def column(self) -> str:
        """The file's name for the value."""
        return self.value.fields[0].name

    @property
    def sources(self) -> ColumnSources:
        """The columns to read, by their [X/H] names."""
        names = (abundance_column, error_column, flag_column, limit_column)
        found = (self.value, self.error, self.flags, self.signs)
        return {name(self.name.element): s for name, s in zip(names, found, strict=True) if s}


class AbundanceColumns:
    """A table's abundances. Values are looked at only where the names leave a choice."""

    def __init__(self, file: CatalogFile, settings: SampleSettings) -> None:
        self._file, self._mapping, self._settings = file, file.mapping, settings
        self._header = file.header
        self.chosen: dict[str, ElementColumns] = {}
        """By element, in order of atomic number."""
        self.other_stages: dict[str, ElementColumns] = {}
        """The ionisation stage that was passed over, for each element that has two."""
        self.only_in_other: dict[str, int] = {}
        """How many stars have only that stage, among the first rows."""
        self.reads_bare = False
        """Whether columns named by a symbol alone are taken for abundances."""
        self.bare_scale: AbundanceScale | None = None
        """What the columns named by a symbol alone hold, if their values decided it."""
        self._question: Ambiguity | None = None

        names = {k: x for k, x in self._header.abundances.items() if self._mapping.is_free(k)}
        if self._mapping.survey:  # a survey's columns of one stage are not its recommended ones
            names = {k: x for k, x in names.items() if x.scale in ("h", "fe") and not x.stage}
        self._choose(["Fe"], self._iron_names(names))
        self._choose([x for x in SYMBOLS if x != "Fe"], self._other_names(names))
        self.chosen = {x: self.chosen[x] for x in SYMBOLS if x in self.chosen}

    def sources(self, element: str) -> ColumnSources:
        """Return all that an element needs but `fe_h`, such as the other stage of iron."""
        columns = self.chosen[element]
        sources, iron = columns.sources, self.iron_for(columns)
        if iron and iron is not self.chosen["Fe"]:
            name = f"fe{iron.name.stage}_h"
            sources[abundance_column(element)] = replace(columns.value, iron=name)
            sources |= {name: iron.value} | ({f"{name}_limit": iron.signs} if iron.signs else {})
        return sources

    def iron_for(self, columns: ElementColumns) -> ElementColumns | None:
        """Return the iron that a ratio is relative to: the stage that it names, or else Fe I."""
        if columns.scale != "fe" or "Fe" not in self.chosen:
            return None
        as_ion = columns.name.stage == 2 and self._settings.ions_over == "Fe II"
        stage = columns.name.iron_stage or (2 if as_ion else 1)
        iron, other = self.chosen["Fe"], self.other_stages.get("Fe")
        if not other or other.name.stage != stage or (stage, iron.name.stage) == (1, 0):
            return iron
        return other

    def _iron_names(self, names: _Names) -> _Names:
        iron = {key: name for key, name in names.items() if name.element == "Fe"}
        labelled = {key: name for key, name in iron.items() if name.scale}
        if labelled or not iron:
            return labelled
        scales = {key: scale_of_iron(values) for key, values in self._numbers_of(iron).items()}
        return {key: replace(iron[key], scale=scale) for key, scale in scales.items() if scale}

    def _other_names(self, names: _Names) -> _Names:
        """Give the bare symbols their scale, and leave out the names that mean something else."""
        names = {key: name for key, name in names.items() if name.element != "Fe"}
        doubtful = {
            key: name
            for key, name in names.items()
            if name.scale == "logeps" and name.element in _OTHER_MEANINGS and not name.stage
        }
        labelled = {key: x for key, x in names.items() if x.scale and key not in doubtful}
        known = {name.element for name in labelled.values()}
        bare = {
            key: name
            for key, name in names.items()
            if not name.scale
            and name.element not in known
            and conversion("abundance", self._header.by_key[key][0].unit or "dex")
        }
        mapped = self._mapped_bare_scales()
        clear = {x.element for x in bare.values() if len(x.element) == 2 or x.stage}
        if len(clear) + len(mapped) <= len(known) and not self._settings.bare_symbols:
            bare = {}
        self.reads_bare = bool(bare)
        if not bare and not doubtful:
            return labelled

        values, fe_h = self._numbers_of(bare | doubtful), self._fe_h()
        by_element = {x.element: values[key] for key, x in bare.items() if x.element in clear}
        fe_h = np.full(len(next(iter(values.values()))), np.nan) if fe_h is None else fe_h
        scales = self._bare_scales(mapped, by_element, fe_h) if bare else []
        for key, name in (bare | doubtful).items():
            options = [name.scale] if name.scale else scales
            if len(name.element) == 2 or name.stage:
                labelled[key] = replace(name, scale=options[0])
                continue
            test = follows_iron if name.element in _OTHER_MEANINGS else is_possible
            if any(test(values[key], name.element, scale, fe_h) for scale in options):
                labelled[key] = replace(name, scale=options[0])
        return labelled

    def _mapped_bare_scales(self) -> list[AbundanceScale]:
        """The scale of each bare symbol that the settings name, which its fellows share."""
        return [
            scale
            for element in SYMBOLS
            for scale in SCALES
            if element != "Fe"
            and (key := self._mapped_key(element, scale))
            and (name := parse_abundance(key))
            and (name.element, name.scale) == (element, None)
        ]

    def _bare_scales(
        self, mapped: Sequence[AbundanceScale], values: dict[str, Floats], fe_h: Floats
    ) -> list[AbundanceScale]:
        """Return the scale of the bare symbols, or else all scales and keep a question."""
        if self._settings.bare_symbols:
            return [self._settings.bare_symbols]
        if len(set(mapped)) == 1:
            return [mapped[0]]
        self.bare_scale = only_scale(values, fe_h)
        if self.bare_scale:
            return [self.bare_scale]
        self._question = Ambiguity(
            "columns named by an element alone may be [X/H] or [X/Fe]",
            'bare_symbols = "?"  # "h" for [X/H], "fe" for [X/Fe], or "logeps"',
            "Say which under Columns.",
            "bare_symbols",
            {label: {"bare_symbols": scale} for scale, label in SCALE_LABELS.items()},
        )
        return list(SCALES)

    def _choose(self, elements: Iterable[str], names: _Names) -> None:
        """Take the best columns of each element, and of two stages the one that more stars have."""
        pairs = {}
        for element in elements:
            own = {key: name for key, name in names.items() if name.element == element}
            found = self._candidates(element, own)
            by_stage = {c.name.stage: c for c in reversed(found)}
            if not found:
                continue
            self.chosen[element] = best = found[0]
            others = [c for s in (2, 1) if (c := by_stage.get(s)) and s != best.name.stage]
            if others:
                pairs[element] = best, others[0]
        rivals = [columns for pair in pairs.values() for columns in pair]
        self._file.preview([f for c in rivals for s in c.sources.values() for f in s.fields])
        for element, (best, other) in pairs.items():
            is_open = best.name.stage and not self._mapped_key(element, best.scale)
            has_more = self._measured(other).sum() > self._measured(best).sum()
            if is_open and has_more and bool(best.error) == bool(other.error):
                best, other = other, best
            self.chosen[element], self.other_stages[element] = best, other
            self.only_in_other[element] = int(np.sum(self._measured(other) & ~self._measured(best)))

    def _candidates(self, element: str, names: _Names) -> list[ElementColumns]:
        """Return the ways to read an element, the best first."""
        groups: dict[AbundanceName, list[str]] = {}
        for key, name in names.items():
            groups.setdefault(name, []).append(key)
        for scale in SCALES:
            if f"{element.lower()}_{scale}" in self._settings.columns:
                return self._as_set(element, scale, groups)
        return self._ranked(groups)

    def _as_set(
        self, element: str, scale: AbundanceScale, groups: dict[AbundanceName, list[str]]
    ) -> list[ElementColumns]:
        """Return the column that the settings name, and after it any other stage of iron."""
        key = self._mapped_key(element, scale)
        if not key:  # they give only a unit, or turn the element off
            on_scale = {name: keys for name, keys in groups.items() if name.scale == scale}
            return self._ranked(on_scale or {AbundanceName(element, scale=scale): []})
        name = parse_abundance(key)
        if not name or name.element != element:
            name, keys = AbundanceName(element), []
        elif {name.scale, scale} == {"h", "fe"}:
            x, column = element.lower(), self._settings.columns[f"{element.lower()}_{scale}"].column
            raise InputError(f"columns.{x}_{scale} names {column}, which is {x}_{name.scale}")
        else:
            keys = [key]
        named = self._columns(replace(name, scale=scale), keys)
        assert named, "a column that the settings name exists"
        return [named, *(self._ranked(groups, by_settings=False) if element == "Fe" else [])]

    def _ranked(
        self, groups: dict[AbundanceName, list[str]], by_settings: bool = True
    ) -> list[ElementColumns]:
        survey = self._mapping.survey
        order = ["fe", "h", "logeps"] if survey and survey.over_iron else list(SCALES)
        if "Fe" not in self.chosen:
            order = ["h", "logeps", "fe"]
        found = [c for x, keys in groups.items() if (c := self._columns(x, keys, by_settings))]
        return sorted(
            found,
            key=lambda c: (not c.error, c.name.stage, order.index(c.scale), c.name.iron_stage),
        )

    def _columns(
        self, name: AbundanceName, keys: Sequence[str], by_settings: bool = True
    ) -> ElementColumns | None:
        """Find the error, the flags and the limits that go with the column of one of `keys`."""
        assert name.scale
        mapping = self._mapping if by_settings else self._mapping.without_settings()
        setting = f"{name.element.lower()}_{name.scale}"
        usual = name.keys_on(name.scale)
        aliases = [key for key in usual if key in keys or key not in self._header.by_key]
        aliases += [key for key in keys if key not in aliases]
        # Papers name an error after the species alone, or give it only for log epsilon.
        species = [
            key
            for key in name.species_keys
            if len(key) > 1 or not {key, f"{key}mag"} & set(self._header.by_key)
        ]
        is_papers = keys and not mapping.survey
        kin = [*species, *name.keys_on("logeps")] if is_papers else []
        scatters = mapping.beside([*keys, *kin], SCATTER_PATTERNS) if is_papers else []
        value, error = mapping.measurement(
            setting,
            [ColumnAlias(key) for key in aliases],
            [*mapping.beside(kin, ERROR_PATTERNS), *scatters],
        )
        if value is None:
            return None
        # A flag or a limit is heeded whichever form of the abundance it is named after.
        column = value.fields[0]
        marked = [self._header.key(column.name), *self._marked_as(name)]
        signs = [*mapping.beside(marked, ABUNDANCE_SIGNS), *self._limit_before(column)]
        flags = mapping.beside(marked, FLAG_PATTERNS)
        error_keys = {self._header.key(field.name) for field in error.fields} if error else set()
        return ElementColumns(
            name,
            name.scale,
            self._completed(value, name),
            error,
            mapping.find(mapping.as_set(f"{setting}_flags"), flags, "flag")[0],
            mapping.signs(mapping.as_set(f"{setting}_limit"), signs),
            any(alias.key in error_keys for alias in scatters),
        )

    def _marked_as(self, name: AbundanceName) -> list[str]:
        """The keys after which a species' flags and limits may be named."""
        same = {k: x for k, x in self._header.abundances.items() if x.element == name.element}
        species = (
            [name] if len({x.stage for x in same.values()}) > 1 else [name, replace(name, stage=0)]
        )
        keys = [key for x in species for scale in SCALES for key in x.keys_on(scale)]
        keys += [key for key, x in same.items() if x.stage == name.stage and x.scale]
        # K_flag and l_V are of magnitudes.
        bare = [key for x in species for key in x.species_keys]
        return keys + [key for key in bare if key.upper() not in _OTHER_MEANINGS]

    def _limit_before(self, column: FileColumn) -> list[ColumnAlias]:
        """VizieR puts a column of limits before its value, and does not always name it alike."""
        key = self._header.key(self._header.fields[column.position - 1].name)
        is_stray = column.position and key.startswith("l_") and key[2:] not in self._header.by_key
        return [ColumnAlias(key)] if is_stray else []

    def _completed(self, value: ColumnSource, name: AbundanceName) -> ColumnSource:
        """Add the Sun's abundance that is to be subtracted, and any doubt about the name."""
        column, x = value.fields[0].name, name.element.lower()
        if name.scale == "logeps":
            value = replace(value, solar=SOLAR_ABUNDANCES[self._settings.solar_scale][name.element])
        if value.setting in self._settings.columns or self._mapping.survey or value.ambiguity:
            return value
        if (
            x != "fe"
            and self._question
            and not self._header.abundances[self._header.key(column)].scale
        ):
            return replace(value, ambiguity=self._question)
        if not self._header.may_be_neutral(column):
            return value
        options = {name.element: value.setting, f"{x[0].upper()} I": f"{x[0]}_{name.scale}"}
        doubt = Ambiguity(
            f"column {column} may be {name.element} or neutral {x[0].upper()}",
            f"? = {toml_string(column)}  # {' or '.join(options.values())}",
            "Say which under Columns.",
            f"columns.{value.setting}.column",
            {label: {f"columns.{key}.column": column} for label, key in options.items()},
        )
        return replace(value, ambiguity=doubt)

    def _mapped_key(self, element: str, scale: AbundanceScale) -> str:
        choice = self._settings.columns.get(f"{element.lower()}_{scale}")
        return self._header.key(choice.column) if choice and choice.column else ""

    def _numbers(self, field: FileColumn) -> Floats:
        """The first rows of a column, with NaN for what is no number."""
        cells = self._file.preview([field])[0]
        try:
            return parse_numbers(without_limits(cells)[0], field.name).astype(float)
        except InputError:
            # The whole read names the faulty cell, if the column turns out to be an abundance.
            texts = pd.Series(cells.to_pylist(), dtype=object).astype(str)
            return pd.to_numeric(texts, errors="coerce").to_numpy(float)

    def _numbers_of(self, names: _Names) -> dict[str, Floats]:
        fields = {key: self._header.by_key[key][0] for key in names}
        iron = self.chosen["Fe"].value.fields if "Fe" in self.chosen else ()
        self._file.preview([*fields.values(), *iron])  # in one pass over the file
        return {key: self._numbers(field) for key, field in fields.items()}

    def _fe_h(self) -> Floats | None:
        if iron := self.chosen.get("Fe"):
            values = without_placeholders(self._numbers(iron.value.fields[0]))
            return to_x_h(values, "Fe", scale_of_iron(values) or "h", values)
        return None

    def _measured(self, columns: ElementColumns) -> Mask:
        measured = np.isfinite(without_placeholders(self._numbers(columns.value.fields[0])))
        if columns.error and columns.error.fields and not self._settings.missing_error:
            measured &= without_placeholders(self._numbers(columns.error.fields[0]), "h") > 0
        for marks in filter(None, (columns.flags, columns.signs)):
            for field, cells in zip(marks.fields, self._file.preview(marks.fields), strict=True):
                with suppress(InputError):  # it is reported if the column is chosen
                    measured &= ~marks.decode(field, cells).astype(bool)
        return measured
