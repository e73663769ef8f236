"""Choosing the elements to use, and screening their values."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from nmf_core.catalog.catalog_file import CatalogFile
from nmf_core.catalog.column_sources import ColumnSources
from nmf_core.catalog.diagnostics import Ambiguity, Note, Notes, ambiguity_error, toml_string
from nmf_core.catalog.quantities import flag_column, limit_column
from nmf_core.channels.measurements import is_measured
from nmf_core.columns import ELEMENTS, SYMBOLS, abundance_column, error_column
from nmf_core.errors import Advice, AdvisedError, InputError

ALWAYS_READ = ("Mg", "Fe")
"""The [Fe/H] cut and the alpha plane need these even where they are not fitted."""


def parse_elements(asked: Sequence[str]) -> list[str]:
    """Return chemical symbols in their usual letter case, by atomic number."""
    symbols = [name.strip().capitalize() for name in asked]
    unknown = [name for name, symbol in zip(asked, symbols, strict=True) if symbol not in SYMBOLS]
    if unknown or not symbols:
        cause = f"unknown element {unknown[0]!r}" if unknown else "no elements were asked for"
        raise InputError(f"{cause}; give chemical symbols, such as {', '.join(ELEMENTS)}")
    return [element for element in SYMBOLS if element in symbols]


def plan_elements(file: CatalogFile, asked: Sequence[str] | None, notes: Notes) -> list[str]:
    """Have `file` read the elements asked for, or else the papers', and return those to fit."""
    offered = {x: sources for x in SYMBOLS if (sources := file.mapping.element_columns(x))}
    used = [element for element in asked or ELEMENTS if element in offered]
    absent = [element for element in asked or ELEMENTS if element not in offered]
    if not used or (asked and absent):
        raise _not_found(file, absent, offered, asked)
    if not asked and (bare := _bare_symbols(file, absent)) and len(used) < len(bare):
        raise ambiguity_error(bare, file.section)
    for element in SYMBOLS:
        if element in offered and (element in used or element in ALWAYS_READ):
            file.sources |= offered[element]
    if "Fe" not in offered and (ratios := _over_iron(file.sources)):
        cause = f"{', '.join(ratios)} are given as [X/Fe], but no column of [Fe/H] was found"
        raise ambiguity_error(
            [Ambiguity(cause, 'fe_h = "?"', "Name that column fe_h.")], file.section
        )
    if absent:
        notes.append(
            Note(f"The catalogue has no column for {', '.join(absent)}.", precompute_only=True)
        )
    if unused := [element for element in offered if element not in used]:
        cause = f"Also in the catalogue, for --elements: {', '.join(unused)}."
        notes.append(Note(cause, precompute_only=True))
    if _over_iron(file.sources):
        notes.add(
            "[X/H] is [X/Fe] + [Fe/H], with the error of [X/Fe] unchanged: what all of a star's "
            "elements share drops out of the fit."
        )
    return used


def missing_errors(file: CatalogFile, elements: Sequence[str]) -> list[Ambiguity]:
    """Return a question for each of `elements` that has no column of errors."""
    lacking = [x for x in elements if error_column(x) not in file.sources]
    names = [f"e_{file.sources[abundance_column(x)].setting}" for x in lacking]
    cause = (
        f"no error column for {', '.join(lacking)}, such as {''.join(names[:1])}, and the fit is "
        "weighted by the errors"
    )
    hint = "# its column, or { value = ? } for one error in dex for all stars"
    edit = "Add a column of errors for each, or remove the element."
    return [Ambiguity(cause, f'{name} = "?"  {hint}', edit) for name in names]


def _not_found(
    file: CatalogFile, absent: Sequence[str], offered: Mapping[str, ColumnSources], asked: object
) -> InputError:
    if bare := _bare_symbols(file, absent):
        return ambiguity_error(bare, file.section)
    has = f"it has {', '.join(offered)}" if offered else str(file.header)
    if asked:
        columns = ", ".join(map(abundance_column, absent))
        return InputError(f"no column {columns} for the elements asked for, nor [X/Fe]; {has}")
    return AdvisedError(
        f"no [X/H] columns were found for the papers' elements, such as mg_h, [Mg/H] or MG_FE; "
        f"{has}",
        Advice(precompute="Choose them with --elements.")
        if offered
        else Advice(command="Name yours under [columns] in a --config file."),
    )


def _bare_symbols(file: CatalogFile, elements: Sequence[str]) -> list[Ambiguity]:
    """Columns named Mg and so on. One letter alone is more often a magnitude or a velocity."""
    cause = "columns named by an element alone may be [X/H] or [X/Fe]"
    edit = "Rename them, as in [Mg/H] or [Mg/Fe]."
    return [
        Ambiguity(
            cause,
            f"{x}_? = {toml_string(fields[0].name)}  # {x}_h{f' or {x}_fe' * (x != 'fe')}",
            edit,
        )
        for x in map(str.lower, elements)
        if len(x) > 1 and (fields := file.header.by_key.get(x))
    ]


def _over_iron(sources: ColumnSources) -> list[str]:
    return [x for x in SYMBOLS if (s := sources.get(abundance_column(x))) and s.over_iron]


def screen_abundances(
    rows: pd.DataFrame, sources: ColumnSources, zero_points: Mapping[str, float], notes: Notes
) -> None:
    """Turn [X/Fe] into [X/H], and make value and error NaN wherever they are no measurement."""
    present = [element for element in SYMBOLS if abundance_column(element) in rows]
    counts = {}
    # Iron first, so that a ratio to an unusable [Fe/H] is missing too.
    for element in sorted(present, key=lambda x: x != "Fe"):
        value, error, flag = abundance_column(element), error_column(element), flag_column(element)
        given = rows[value].notna()
        if sources[value].over_iron:
            rows[value] += rows["fe_h"]
        if limit_column(element) in rows:
            rows[flag] = rows.pop(limit_column(element)) | rows.get(flag, False)
        sigma = rows[error].to_numpy() if error in rows else np.ones(1)
        measured = is_measured(rows[value].to_numpy(), sigma)
        if flag in rows:
            measured &= ~rows[flag].to_numpy()
        counts[element] = (given & ~measured).sum()
        for name in (value, error):
            if name in rows:
                rows[name] = rows[name].where(measured)
    for element in present:
        if shift := zero_points.get(element):
            rows[abundance_column(element)] -= shift
            notes.add(f"A zero point of {shift:g} dex was subtracted from [{element}/H].")
    if screened := [f"{x} {counts[x]:,}" for x in present if counts[x]]:
        notes.add(
            "Abundances made missing before the cuts, being flagged, unphysical or without a "
            f"valid error: {', '.join(screened)}."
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


def apply_error_floors(stars: pd.DataFrame, floors: Mapping[str, float], notes: Notes) -> None:
    """Raise each element's errors to its floor, for the store and so for every later fit."""
    for element, floor in floors.items():
        if (name := error_column(element)) in stars:
            raised = (stars[name] < floor).sum()
            stars[name] = np.maximum(stars[name], np.float32(floor))
            notes.add(f"Errors of {element} raised to {floor:g} dex: {raised:,}.")
