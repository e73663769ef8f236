"""Tables with a row for each star and element, turned into ones with a row for each star."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from nmf_core.catalog.column_mapping import ColumnMapping
from nmf_core.catalog.column_names import AbundanceName, ColumnIndex, parse_abundance, split_name
from nmf_core.catalog.column_sources import ColumnSource
from nmf_core.catalog.quantities import IDS, LONG_TABLE_COLUMNS
from nmf_core.catalog.sample_settings import FileSettings
from nmf_core.catalog.surveys import (
    ABUNDANCE_SIGNS,
    ERROR_PATTERNS,
    FLAG_PATTERNS,
    SCATTER_PATTERNS,
)
from nmf_core.columns import SYMBOLS
from nmf_core.errors import InputError
from nmf_core.io.memory_table import MemoryReader, MemoryTable
from nmf_core.io.table_reader import (
    FileColumn,
    TableReader,
    parse_names,
    parse_numbers,
    trimmed_text,
    without_limits,
)

_SPECIES = ("species", "element", "elem", "el", "elt", "ion", "x", "spec")
_STAGES = ("ion", "stage", "ionization", "ionisation")
_ANY_ELEMENT = ("x", "el", "elem", "element", "m")
_VALUES = {
    "x_h": ("[{}/H]", [f"{x}{gap}h" for x in _ANY_ELEMENT for gap in ("_", "")]),
    "x_logeps": ("logeps({})", ["logeps", "logeps_x", "eps", "eps_x", "a_x", "logeps_el"]),
    "x_fe": ("[{}/Fe]", [f"{x}{gap}fe" for x in _ANY_ELEMENT for gap in ("_", "")]),
    "x": ("{}", ["abundance", "abund", "abun", "value"]),
}
"""By setting, the name that a value gets for each species, and its usual keys."""
_ERRORS = ("e_tot", "sigma_tot", "sig_tot", "err_tot", "error", "err", "e", "unc", "uncertainty")
_SCATTERS = ("sigma", "sig", "std", "stdev", "sd", "rms", "scatter")
_LIMITS = ("limit", "lim", "ul", "uplim", "upper_limit", "upperlimit", "is_upper_limit")
_MOST_SPECIES = 1000


def is_long(header: ColumnIndex, settings: FileSettings) -> bool:
    """Return whether a header has a column of species, and one of values for any species."""
    if "species" in settings.columns:
        return not settings.columns["species"].ignore
    has_values = any(key in header.by_key for _, keys in _VALUES.values() for key in keys)
    has_values |= any(name in settings.columns for name in _VALUES)
    ratios = [name for name in header.abundances.values() if name.scale and name.element != "Fe"]
    return has_values and any(key in header.by_key for key in _SPECIES) and len(ratios) < 3


class LongTableReader(MemoryReader):
    """Holds a long table as one with columns such as [Ti II/H], which are then read as usual."""

    def __init__(self, table: TableReader, settings: FileSettings) -> None:
        self._header, self._settings = ColumnIndex(table.fields), settings
        self._long = table.whole(self._header.fields)
        species, stars = self._species(), self._stars()
        rows = pd.DataFrame({"star": stars, "species": species}).dropna()
        if len(repeats := rows[rows.duplicated()]):
            star, repeated = repeats.iloc[0]
            raise InputError(
                f"{star or 'its one star'} has several rows for {repeated}, as in a list of lines; "
                "keep one row for each star and species"
            )
        names = pd.Index(rows["star"].unique())
        self.long_rows = len(species)
        self.first_rows = rows.index[~rows["star"].duplicated()].to_numpy()
        """Each star's first row in the long table."""

        by_species, used = self._by_species()
        columns = {
            field.name: of_star.reindex(names)
            for field in self._header.fields
            if field not in used and (of_star := self._of_each_star(field, stars)) is not None
        }
        for label, own in rows.groupby("species", sort=False):
            for form, cells in by_species.items():
                columns[form.format(label)] = cells[own.index].set_axis(own["star"]).reindex(names)
        notes = [
            f"its {len(rows):,} rows of one star and species each were joined into {len(names):,} "
            f"stars, from the columns {', '.join(field.name for field in used)}",
            *_rename_iron(columns),
        ]
        if self._unknown:
            listed = ", ".join(repr(label[:20]) for label in self._unknown[:10])
            notes.append(f"rows that name no element were not read, such as those of {listed}")
        wide = pd.DataFrame(columns).reset_index(drop=True)
        wide.attrs["units"] = {field.name: field.unit for field in table.fields}
        super().__init__(MemoryTable(wide, table.path.name), table.limit)
        self.synthetic, self.notes = table.synthetic, [*table.notes, *notes]

    def _fields(self, setting: str, keys: Sequence[str]) -> list[FileColumn]:
        """The column that the settings name, or else those with these keys."""
        if choice := self._settings.columns.get(setting):
            return [self._header.named(name, f"columns.{setting}") for name in choice.named]
        return [field for key in dict.fromkeys(keys) for field in self._header.by_key.get(key, ())]

    def _text(self, field: FileColumn) -> pd.Series:
        return pd.Series(trimmed_text(self._long[field.position], field.name), dtype="str")

    def _species(self) -> pd.Series:
        """Each row's species as text, such as Ti II."""
        for field in self._fields("species", _SPECIES):
            cells = self._long[field.position]
            text = self._text(field)
            if pa.types.is_floating(cells.type):
                text = pd.Series(cells).map("{:.1f}".format, na_action="ignore").astype("str")
            labels = text.map(_spelt_out, na_action="ignore").astype("str")
            if 2 * len(known := _parse_species(labels)) <= labels.nunique():
                continue
            stages = [self._text(f) for f in self._fields("", _STAGES) if f != field]
            if stages and not any(name.stage for name in known.values()):
                labels = (labels + " " + _roman(stages[0]).fillna("")).str.strip()
                known = _parse_species(labels)
            self._unknown = [label for label in labels.dropna().unique() if label not in known]
            # One spelling, so that FeI and Fe 1 fill the same column.
            usual = {
                label: f"{name.element} {'I' * name.stage}".strip() if not name.scale else label
                for label, name in known.items()
            }
            return labels.map(usual).astype("str")
        raise InputError(
            "it seems to have a row for each star and element, but no column holds species such "
            f"as Mg or Ti II; {self._header}"
        )

    def _stars(self) -> pd.Series:
        """Each row's star. Journals leave the name blank after a star's first row."""
        ids = {name: choice for name, choice in self._settings.columns.items() if name in IDS}
        sources = ColumnMapping(self._header, FileSettings(columns=ids)).star_columns()
        for name in ("star_id", "name", *IDS):
            if name in sources:
                field = sources[name].fields[0]
                cells = parse_names(self._long[field.position], field.name)
                return pd.Series(cells, dtype="str").ffill().fillna("").map(_plain).astype("str")
        return pd.Series("", index=range(len(self._long[0])), dtype="str")

    def _by_species(self) -> tuple[dict[str, pd.Series], list[FileColumn]]:
        """Return the cells that each species gets, by the form of their name, and their columns."""
        is_set = any(name in self._settings.columns for name in _VALUES)
        values = {
            form: found[0]
            for name, (form, keys) in _VALUES.items()
            if (found := self._fields(name, [] if is_set else keys))
        }
        if len(values) > 1:
            values.pop("{}", None)
        keys = [self._header.key(field.name) for field in values.values()]

        def beside(keys: Sequence[str], patterns: Sequence[str]) -> list[str]:
            return [pattern.format(key) for key in keys for pattern in patterns]

        cells, used = {}, list(values.values())
        signs = self._fields("x_limit", [*beside(keys, ABUNDANCE_SIGNS), *_LIMITS])
        limited = np.zeros(len(self._long[0]), bool)
        for field in signs:
            limited |= ColumnSource("", "sign").decode(field, self._long[field.position]) != 0
        for field in used:  # the sign < is often printed in the first of them only
            given = self._long[field.position]
            limited |= np.asarray(without_limits(given)[0].is_null()) & np.asarray(given.is_valid())
        for (form, field), key in zip(values.items(), keys, strict=True):
            cells[form], cells[f"l_{form}"] = self._text(field), pd.Series(limited)
            for prefix, setting, wanted in (
                ("e", "e_x", [*beside([key, *keys, "x"], ERROR_PATTERNS), *_ERRORS]),
                ("sig", "", [*beside([key, *keys], SCATTER_PATTERNS), *_SCATTERS]),
                ("flag", "", beside([key], FLAG_PATTERNS)),
            ):
                if (found := self._fields(setting, wanted)) and not (
                    prefix == "sig" and f"e_{form}" in cells
                ):
                    cells[f"{prefix}_{form}"] = self._text(found[0])
                    used.append(found[0])
        return cells, list(dict.fromkeys([*used, *signs]))

    def _of_each_star(self, field: FileColumn, stars: pd.Series) -> pd.Series | None:
        """Return a column's one value for each star; None if it varies within a star."""
        cells = self._long[field.position]
        if pa.types.is_nested(cells.type) or pa.types.is_null(cells.type):
            return None
        is_number = pa.types.is_floating(cells.type)
        values = pd.Series(cells) if is_number else self._text(field)
        compared = values if is_number else values.map(_plain, na_action="ignore")
        is_constant = compared.groupby(stars).nunique().max() <= 1
        return values.groupby(stars).first() if is_constant else None


def without_long_columns(settings: FileSettings) -> FileSettings:
    """Return the settings that apply once a long table has a row for each star."""
    columns = {k: v for k, v in settings.columns.items() if k not in LONG_TABLE_COLUMNS}
    return settings.model_copy(update={"columns": columns})


def _plain(cell: str) -> str:
    """Return text with ordinary letters and single spaces, so that rows that look alike match."""
    return " ".join(unicodedata.normalize("NFKC", cell).split())


def _spelt_out(cell: str) -> str:
    """Return a species as plain text, and in letters if it is a code of MOOG such as 22.1."""
    code = re.fullmatch(r"(\d\d?)(?:\.([01])0*)?", text := _plain(cell))
    if not code or not 3 <= int(code[1]) <= 83:
        return text
    stage = {"0": " I", "1": " II", None: ""}[code[2]]
    return SYMBOLS[int(code[1]) - 3] + stage


def _parse_species(labels: pd.Series) -> dict[str, AbundanceName]:
    """Return the labels that are species. They are judged together, as a header's names are."""
    unique = labels.dropna().unique()[:_MOST_SPECIES]
    index = ColumnIndex([FileColumn(n, label) for n, label in enumerate(unique)])
    names = {label: index.abundances.get(index.key(label)) for label in unique}
    # Beside Mg, CO is the molecule.
    has_small_letters = any(label != label.upper() for label in unique)
    return {x: name for x, name in names.items() if name and not (x == "CO" and has_small_letters)}


def _roman(stages: pd.Series) -> pd.Series:
    """Stages are counted from 1, unless one of them is 0."""
    numbers = ["0", "1"] if stages.eq("0").any() else ["1", "2"]
    return stages.replace(dict(zip(numbers, ["I", "II"], strict=True)))


def _rename_iron(columns: dict[str, pd.Series]) -> list[str]:
    """In a table with no other iron, take the [X/Fe] of the row of Fe for [Fe/H], as papers do."""
    names = (parse_abundance(split_name(name)[0]) for name in columns)
    if any(name and name.element == "Fe" for name in names):
        return []
    for ratio in ("[Fe/Fe]", "[Fe I/Fe]", "[FeI/Fe]"):
        if ratio in columns:
            values = parse_numbers(without_limits(pa.array(columns[ratio]))[0], ratio)
            if np.nan_to_num(values).any():
                for name in [name for name in columns if name.endswith(ratio)]:
                    columns[name.replace("/Fe]", "/H]")] = columns.pop(name)
                return ["the [X/Fe] in the rows of iron was read as [Fe/H]"]
    return []
