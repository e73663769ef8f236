"""Which elements are used, and which of their values."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from nmf_core.catalog.catalog_file import CatalogFile
from nmf_core.catalog.layout import flag_column
from nmf_core.catalog.table import Field
from nmf_core.channels.screening import is_measured
from nmf_core.columns import ELEMENTS, abundance_column, error_column
from nmf_core.errors import InputError

ALWAYS_READ = ("Mg", "Fe")
"""The [Fe/H] cut and the alpha plane need these even where they are not fitted."""


def parse_elements(asked: Sequence[str]) -> list[str]:
    symbols = [name.strip().capitalize() for name in asked]
    unknown = [name for name, symbol in zip(asked, symbols, strict=True) if symbol not in ELEMENTS]
    if unknown or not symbols:
        cause = f"unknown element {unknown[0]!r}" if unknown else "no elements were asked for"
        raise InputError(f"{cause}; choose from {', '.join(ELEMENTS)}")
    return [element for element in ELEMENTS if element in symbols]


def find_elements(file: CatalogFile, asked: Sequence[str] | None, notes: list[str]) -> list[str]:
    """Those asked for, or else those of the 16 that the file has."""
    wanted = asked or ELEMENTS
    present = [element for element in wanted if abundance_column(element) in file.layout]
    absent = [element for element in wanted if element not in present]
    over_iron = [element for element in absent if f"{element.lower()}_fe" in file.layout]
    if over_iron and (asked or set(present) <= {"Fe"}):
        raise InputError(
            f"it gives {', '.join(over_iron)} only as [X/Fe]; [X/H] columns are needed, such as "
            f"{abundance_column(over_iron[0])} with {error_column(over_iron[0])}"
        )
    if asked and absent:
        raise InputError(
            f"no column {', '.join(map(abundance_column, absent))} for the elements asked for; "
            + file.describe_header()
        )
    if not present:
        raise InputError(
            f"no [X/H] columns were found, such as mg_h with e_mg_h; {file.describe_header()}"
        )
    if absent:
        notes.append(f"The catalogue has no [X/H] column for {', '.join(absent)}.")
    if over_iron:
        notes.append(f"Not used, because they are given only as [X/Fe]: {', '.join(over_iron)}.")
    return present


def require_errors(fields: Mapping[str, Field], elements: Sequence[str]) -> None:
    if lacking := [element for element in elements if error_column(element) not in fields]:
        raise InputError(
            f"no error column for {', '.join(lacking)}, and the fit is weighted by the errors; "
            f"add {', '.join(map(error_column, lacking))} or choose other elements with --elements"
        )


def screen(rows: pd.DataFrame, notes: list[str]) -> None:
    """Make value and error NaN wherever they are not a measurement."""
    counts = []
    for element in ELEMENTS:
        value, error, flag = abundance_column(element), error_column(element), flag_column(element)
        if value not in rows:
            continue
        sigma = rows[error].to_numpy() if error in rows else np.ones(1)
        measured = is_measured(rows[value].to_numpy(), sigma)
        if flag in rows:
            measured &= ~rows[flag].to_numpy()
        if screened := (rows[value].notna() & ~measured).sum():
            counts.append(f"{element} {screened:,}")
        for name in (value, error):
            if name in rows:
                rows[name] = rows[name].where(measured)
    if counts:
        notes.append(
            "Abundances made missing before the cuts, being flagged, unphysical or without a "
            f"valid error: {', '.join(counts)}."
        )


def measured_elements(rows: pd.DataFrame, elements: Sequence[str], notes: list[str]) -> list[str]:
    """Drop the elements that nobody has, which would otherwise fail every star."""
    kept = [element for element in elements if rows[abundance_column(element)].notna().any()]
    cause = "every value is missing, flagged, unphysical or without a valid error"
    if not kept:
        raise InputError(f"no element is measured: {cause}")
    if dropped := [element for element in elements if element not in kept]:
        notes.append(f"Dropped {', '.join(dropped)}: {cause}.")
    return kept
