"""Which elements a job reads from a table, and how their columns become screened [X/H]."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats
from nmf_core.catalog.abundance_columns import AbundanceColumns, ElementColumns
from nmf_core.catalog.abundance_scales import (
    SCALE_LABELS,
    is_possible,
    only_scale,
    scale_of_iron,
    to_x_h,
    without_placeholders,
)
from nmf_core.catalog.catalog_file import CatalogFile
from nmf_core.catalog.column_names import parse_abundance
from nmf_core.catalog.column_sources import ColumnSource
from nmf_core.catalog.diagnostics import Note, Notes, ambiguity_error, settings_advice, toml_string
from nmf_core.catalog.quantities import AbundanceScale, flag_column, limit_column
from nmf_core.catalog.sample_settings import SampleSettings
from nmf_core.channels.measurements import is_measured
from nmf_core.columns import ELEMENTS, SYMBOLS, abundance_column, error_column
from nmf_core.errors import Advice, AdvisedError, Ambiguity, InputError
from nmf_core.io.table_reader import parse_numbers, without_limits
from nmf_core.limits import SPARE_ELEMENTS

ALWAYS_READ = ("Mg", "Fe")
"""The [Fe/H] cut and the alpha plane need these even where they are not fitted."""

_MOST_LINES = 3
"""For more elements than this, one setting is advised in place of a line for each."""
_MOST_LISTED = 12
_ROWS_TO_CHECK = 10_000
_LARGEST_TYPICAL_ERROR = 1
"""In dex. A column of errors this large holds something else, such as numbers of lines."""
_IRON_STAGES = ("fe1_h", "fe2_h")
_HOW_TO_NAME = Advice(
    command="To read another column, say what it holds under [columns] in the settings, as in "
    'mg_fe = "its name".',
    edit="To have one read, click it under Columns and say what it holds.",
)


@dataclass(frozen=True)
class Requirements:
    """What a job needs of a table. A fault in any other column costs that column, not the job.

    Parameters
    ----------
    elements : sequence of str, optional
        Those to read if the table has them, unless the settings choose others. The default is the
        papers' 16.
    n_channels : int, optional
        The table is refused if it has too few of them for this many channels.
    columns : sequence of str, optional
        Further standard columns that the job uses, such as "teff".
    """

    elements: Sequence[str] = ELEMENTS
    n_channels: int = 0
    columns: Sequence[str] = ()


def parse_elements(asked: Sequence[str]) -> list[str]:
    """Return chemical symbols in their usual letter case, by atomic number."""
    symbols = [name.strip().capitalize() for name in asked]
    unknown = [name for name, symbol in zip(asked, symbols, strict=True) if symbol not in SYMBOLS]
    if unknown or not symbols:
        cause = f"unknown element {unknown[0]!r}" if unknown else "no elements were asked for"
        raise InputError(f"{cause}; give chemical symbols, such as {', '.join(ELEMENTS)}")
    return [element for element in SYMBOLS if element in symbols]


class ElementPlan:
    """The elements that are read from the main table, planned before its rows are read."""

    def __init__(self, file: CatalogFile, settings: SampleSettings, needs: Requirements) -> None:
        self._file, self._settings, self.needs = file, settings, needs
        self._found = AbundanceColumns(file, settings)
        self._wanted = settings.elements or needs.elements
        self.used = [element for element in self._found.chosen if element in self._wanted]
        """The elements to fit."""
        self._read = {
            x: columns
            for x, columns in self._found.chosen.items()
            if x in (*self.used, *ALWAYS_READ)
        }
        for element in self._read:
            file.sources |= self._found.sources(element)
            if (error := settings.missing_error) and error_column(element) not in file.sources:
                name = error_column(element)
                file.sources[name] = ColumnSource(name, "constant", unit="dex", constant=error)

    @property
    def has_choice_of_iron(self) -> bool:
        """Whether the table has two stages of iron, and an ion's [X/Fe] that names neither."""
        ions = (c.name for c in self._read.values() if c.scale == "fe" and c.name.stage == 2)
        return "Fe" in self._found.other_stages and any(not ion.iron_stage for ion in ions)

    def unread(self) -> list[str]:
        """Return the columns that look like abundances of elements that are not read."""
        header, chosen, names = self._file.header, self._found.chosen, []
        taken = {field for source in self._file.sources.values() for field in source.fields}
        for key, (field, *_) in header.by_key.items():
            name = header.abundances.get(key)
            is_symbol = len(key) > 1 or self._found.reads_bare
            if name and not name.scale and not (is_symbol and name.element in ELEMENTS):
                continue
            if not name and (start := re.match(r".+?_(h|fe)(?=_)|logeps_[a-z]+(?=_)", key)):
                name = parse_abundance(start[0])  # as in [O/Fe]NLTE
            is_lost = (
                name.element not in chosen
                if name
                else re.match(r"\s*\[(?!Fe[ I]*/Fe).+/", field.name)
            )
            if is_lost and field not in taken:
                names.append(field.name)
        return names

    def check_header(self, notes: Notes) -> list[Ambiguity]:
        """Refuse a table with too few elements, and return the questions on missing errors."""
        fewest = self.needs.n_channels + SPARE_ELEMENTS if self.needs.n_channels else 1
        absent = [element for element in self._wanted if element not in self.used]
        if absent if self._settings.elements else len(self.used) < fewest:
            raise self._too_few(absent, fewest)
        ratios = [x for x, columns in self._read.items() if columns.scale == "fe"]
        if ratios and "Fe" not in self._read:
            cause = f"{', '.join(ratios)} are given as [X/Fe], but no column of [Fe/H] was found"
            edit = "Choose it under Columns."
            raise ambiguity_error([Ambiguity(cause, 'fe_h = "?"', edit, "columns.fe_h.column")], "")
        lacking = [x for x in self.used if error_column(x) not in self._file.sources]
        questions = self._ask_for_errors(lacking)
        left = len(self.used) - len(lacking)
        if lacking and not self._settings.elements and left >= max(fewest, len(lacking) + 1):
            notes.warn(
                f"{', '.join(lacking)} went unused: there is {questions[0].cause}.",
                settings_advice(questions, ""),
            )
            self.used, questions = [x for x in self.used if x not in lacking], []
            for element in set(lacking) - set(ALWAYS_READ):
                for name in self._read.pop(element).sources:
                    del self._file.sources[name]
        if questions:  # a value may have its error in the same cell, which no setting mends
            fields = [self._read[element].value.fields[0] for element in lacking]
            for field, cells in zip(fields, self._file.preview(fields), strict=True):
                parse_numbers(without_limits(cells)[0], field.name)
        self._note_choices(absent, notes)
        return questions

    def _too_few(self, absent: Sequence[str], fewest: int) -> InputError:
        offered = list(self._found.chosen)
        has = f"it has {', '.join(offered)}" if offered else str(self._file.header)
        if self._settings.elements:
            columns = ", ".join(map(abundance_column, absent))
            cause = f"no column {columns} for the elements asked for, nor [X/Fe]; {has}"
        elif self.used:
            cause = (
                f"M={self.needs.n_channels} is too large: it needs {fewest} elements, and there "
                f"are {len(self.used)} ({', '.join(self.used)})"
            )
            cause += f". It has no column for {', '.join(absent)}" if absent else ""
        else:
            cause = f"no [X/H] columns were found, such as mg_h, [Mg/H], MG_FE or A(Mg); {has}"
        unread, advice = self.unread(), Advice()
        if unread or not offered:
            advice = _HOW_TO_NAME
        if not self._settings.elements:
            can_fit = len(self.used) - SPARE_ELEMENTS
            advice = replace(
                advice,
                precompute="Choose others with --elements." if len(offered) >= fewest else "",
                project=f"They are enough for a model with M={can_fit}." if can_fit > 1 else "",
            )
        return AdvisedError(f"{cause}. {_not_read(unread)}".strip(), advice)

    def _ask_for_errors(self, lacking: Sequence[str]) -> list[Ambiguity]:
        names = [f"e_{self._read[element].value.setting}" for element in lacking]
        cause = (
            f"no error column for {', '.join(lacking)}, such as {''.join(names[:1])}, and the fit "
            "is weighted by the errors"
        )
        edit = "Give the missing errors under Columns."
        if len(lacking) > _MOST_LINES:
            line = "missing_error = ?  # in dex, for every abundance that has no error"
            return [Ambiguity(cause, line, edit, "missing_error")]
        hint = "# its column, or { value = ? } for one error in dex for all stars"
        return [Ambiguity(cause, f'{e} = "?"  {hint}', edit, f"columns.{e}.value") for e in names]

    def _note_choices(self, absent: Sequence[str], notes: Notes) -> None:
        """Say how the columns were chosen and converted."""
        found, read = self._found, self._read
        if absent:
            cause = f"The catalogue has no column for {', '.join(absent)}."
            notes.append(Note(cause, precompute_only=True))
        if unused := [x for x in found.chosen if x not in self._wanted]:
            advice = Advice(precompute="--elements can add them.")
            cause = f"Also in the catalogue: {', '.join(unused)}."
            notes.append(Note(cause, advice, precompute_only=True))
        if not self._file.mapping.survey and (unread := self.unread()):
            notes.add(_not_read(unread), _HOW_TO_NAME)
        if found.bare_scale:
            notes.add(
                f"Columns named by an element alone were read as {SCALE_LABELS[found.bare_scale]}, "
                "since their values allow nothing else."
            )
        if pairs := [(read[x], other) for x, other in found.other_stages.items() if x in read]:
            other = pairs[0][1]
            used = [
                f"{taken.column}, not {passed.column}"
                + (f" (stars with only that: {lost:,})" if lost else "")
                for taken, passed in pairs
                for lost in [found.only_in_other[taken.name.element]]
            ]
            example = f"{other.value.setting} = {toml_string(other.column)}"
            notes.add(
                "An element is taken from one column for all stars: one that names no ionisation "
                "stage, or else the neutral stage, unless the ionised one is measured in more "
                f"stars. Used: {'; '.join(used)}.",
                Advice(
                    command=f"To take another, set {example} under [columns].",
                    edit="To take another, click it under Columns.",
                ),
            )
        if scatters := [str(c.error) for c in read.values() if c.error_is_scatter]:
            notes.add(
                f"With no other error given, these were taken as errors: {', '.join(scatters)}."
            )
        if absolute := [x for x, columns in read.items() if columns.scale == "logeps"]:
            notes.add(
                f"log epsilon of {', '.join(absolute)} was converted to [X/H] with the solar "
                f"abundances {self._settings.solar_scale}.",
                Advice(
                    command="The setting solar_scale chooses others.",
                    edit="Others can be chosen under Scale.",
                ),
            )
        self._note_ratios([columns for columns in read.values() if columns.scale == "fe"], notes)

    def _note_ratios(self, ratios: Sequence[ElementColumns], notes: Notes) -> None:
        if not ratios:
            return
        notes.add(
            "[X/H] is [X/Fe] + [Fe/H], with the error of [X/Fe] unchanged: what all of a star's "
            "elements share drops out of the fit."
        )
        by_iron: dict[str, list[str]] = {}
        for columns in ratios:
            if (columns.name.stage == 2 or columns.name.iron_stage) and (
                iron := self._found.iron_for(columns)
            ):
                by_iron.setdefault(iron.column, []).append(columns.column)
        if not by_iron:
            return
        advice = Advice()
        if self.has_choice_of_iron and self._settings.ions_over == "Fe I":
            advice = Advice(
                command='If the authors give ions relative to Fe II, set ions_over = "Fe II".',
                edit="If the authors give ions relative to Fe II, say so under Scale.",
            )
        added = "; ".join(f"{iron} to {', '.join(names)}" for iron, names in by_iron.items())
        notes.add(f"The iron that was added to ions: {added}.", advice)

    def check_values(self, rows: pd.DataFrame) -> None:
        """Refuse columns whose values cannot be what they are taken for. Surveys are trusted."""
        checked = {
            x: columns
            for x, columns in self._read.items()
            if not self._file.mapping.survey or columns.value.setting in self._settings.columns
        }
        if not checked:
            return
        some = rows.iloc[:: 1 + len(rows) // _ROWS_TO_CHECK]
        values = {x: _credible(some, x) for x in self._read}
        iron = values.get("Fe", np.full(len(some), np.nan))
        iron_scale = scale_of_iron(iron) or "h"
        fe_h = to_x_h(without_placeholders(iron), "Fe", iron_scale, iron)
        wrong = [x for x, c in checked.items() if not is_possible(values[x], x, c.scale, fe_h)]
        questions = [
            question
            for columns in checked.values()
            if (question := _too_large_errors(columns, some))
        ]
        if wrong:
            taken = self._read[wrong[0]]
            median = np.nanmedian(without_placeholders(values[wrong[0]]))
            ratio = SCALE_LABELS[taken.scale].replace("X", wrong[0])
            cause = f"column {taken.column} cannot be {ratio}, with values around {median:.2f}"
            if len(wrong) > 1:
                cause += (
                    f"; the same holds for {', '.join(self._read[x].column for x in wrong[1:])}"
                )
            # Columns that were taken alike are wrong alike, though Ce may look possible.
            alike = {
                x: values[x] for x, c in checked.items() if c.scale == taken.scale and x != "Fe"
            }
            better = only_scale(alike, fe_h)
            scales: dict[str, AbundanceScale | None] = {
                x: "logeps" if is_possible(values[x], x, "logeps", fe_h) else None for x in wrong
            }
            if better and better != taken.scale:
                scales |= dict.fromkeys(alike, better)
            if "Fe" in wrong:
                scales["Fe"] = scale_of_iron(iron)
            questions += [self._rescaled(cause, self._read[x], to) for x, to in scales.items()]
        if questions:
            raise ambiguity_error(questions, "")

    def _rescaled(
        self, cause: str, columns: ElementColumns, scale: AbundanceScale | None
    ) -> Ambiguity:
        """Advise reading a column on another scale, or else doing without it."""
        old, element = columns.value.setting, columns.name.element
        named = self._file.header.abundances.get(self._file.header.key(columns.column))
        edit = "Say under Columns what each holds."
        instead = f"  # in place of the line for {old}" if old in self._settings.columns else ""
        if not scale or scale == columns.scale or (named and {named.scale, scale} == {"h", "fe"}):
            answers = {f"Do without {element}": {f"columns.{old}": False}}
            return Ambiguity(
                cause, f"{old} = false{instead}", edit, f"columns.{old}.column", answers
            )
        new = f"{element.lower()}_{scale}"
        return Ambiguity(
            cause,
            f"{new} = {toml_string(columns.column)}{instead}",
            edit,
            f"columns.{old}.column",
            {SCALE_LABELS[scale]: {f"columns.{new}.column": columns.column}},
        )

    def screen(self, rows: pd.DataFrame, notes: Notes) -> None:
        """Convert to [X/H], and make value and error NaN wherever they are no measurement."""
        settings, sources, counts, filled = self._settings, self._file.sources, {}, {}
        for name in (name for name in _IRON_STAGES if name in rows):
            iron = rows[name].to_numpy()
            scale: AbundanceScale = "h" if np.isnan(sources[name].solar) else "logeps"
            iron = to_x_h(iron, "Fe", scale, iron, settings.solar_scale)
            rows[name] = np.where(is_measured(iron, np.ones(1)), iron, np.nan)
        # Iron first, so that a ratio to an unusable [Fe/H] is missing too.
        for element in sorted(self._read, key=lambda x: x != "Fe"):
            value, error = abundance_column(element), error_column(element)
            flag, scale = flag_column(element), self._read[element].scale
            given = rows[value].notna()
            if scale != "h":
                iron = rows.get(sources[value].iron, rows[value]).to_numpy()
                rows[value] = to_x_h(
                    rows[value].to_numpy(), element, scale, iron, settings.solar_scale
                )
            if limit_column(element) in rows:
                rows[flag] = rows.pop(limit_column(element)) | rows.get(flag, False)
            if (error in rows and not self._file.mapping.survey) or settings.missing_error:
                filled[element] = (rows[error].isna() & rows[value].between(-5, 2)).sum()
            if settings.missing_error:
                rows[error] = rows[error].fillna(np.float32(settings.missing_error))
            sigma = rows[error].to_numpy() if error in rows else np.ones(1)
            measured = is_measured(rows[value].to_numpy(), sigma)
            if flag in rows:
                measured &= ~rows[flag].to_numpy()
            counts[element] = (given & ~measured).sum()
            for name in (value, error):
                if name in rows:
                    rows[name] = rows[name].where(measured)
        for element in self._read:
            if shift := settings.zero_points.get(element):
                rows[abundance_column(element)] -= shift
                notes.add(f"A zero point of {shift:g} dex was subtracted from [{element}/H].")
        blank = ", ".join(f"{x} {filled[x]:,}" for x in self._read if filled.get(x))
        if blank and settings.missing_error:
            notes.add(f"Blank errors set to {settings.missing_error:g} dex: {blank}.")
        if screened := [f"{x} {counts[x]:,}" for x in self._read if counts[x]]:
            cure = Advice(
                command="The setting missing_error keeps those that only lack an error.",
                edit="To keep those that only lack an error, give one under Columns.",
            )
            notes.add(
                "Abundances made missing before the cuts, being flagged, unphysical or without a "
                f"valid error: {', '.join(screened)}.",
                cure if blank and not settings.missing_error else None,
            )


def measured_elements(rows: pd.DataFrame, elements: Sequence[str], notes: Notes) -> list[str]:
    """Return the elements that some row has. Any other would fail every star."""
    kept = [element for element in elements if rows[abundance_column(element)].notna().any()]
    cause = "every value is missing, flagged, unphysical or without a valid error"
    if not kept:
        raise InputError(f"no element is measured: {cause}")
    if dropped := [element for element in elements if element not in kept]:
        notes.add(f"Dropped {', '.join(dropped)}: {cause}.")
    return kept


def _not_read(columns: Sequence[str]) -> str:
    more = f" and {len(columns) - _MOST_LISTED} more" if len(columns) > _MOST_LISTED else ""
    listed = ", ".join(name[:30] for name in columns[:_MOST_LISTED])
    return (
        f"Columns that look like abundances and were not read: {listed}{more}." if columns else ""
    )


def _credible(rows: pd.DataFrame, element: str) -> Floats:
    """An element's values as the file gives them, where they are unflagged and have an error."""
    values = rows[abundance_column(element)].astype(float)
    if error_column(element) in rows:
        values = values.where(rows[error_column(element)].notna())
    if flag_column(element) in rows:
        values = values.mask(rows[flag_column(element)])
    return values.to_numpy()


def _too_large_errors(columns: ElementColumns, rows: pd.DataFrame) -> Ambiguity | None:
    if not columns.error or not columns.error.fields:
        return None
    median = rows[error_column(columns.name.element)].median()
    if not median >= _LARGEST_TYPICAL_ERROR:
        return None
    name = columns.error.setting
    return Ambiguity(
        f"column {columns.error} cannot be an error in dex, with values around {median:g}",
        f'{name} = "?"  # its column, or {{ value = ? }} for one error in dex for all stars',
        "Choose another column, or give one error for all stars, under Columns.",
        f"columns.{name}.value",
    )
