"""Columns that go into the store as they are."""

from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nmf_core.catalog import cells
from nmf_core.catalog.placeholders import without_sentinels
from nmf_core.columns import is_ours
from nmf_core.errors import InputError
from nmf_core.orbits.conventions import ERROR_COLUMNS, ORBIT_COLUMNS

PREFIX = "carried:"
"""Keeps them apart from the flags and other working columns until the sample is complete."""

_LARGEST_EXACT = 2.0**53


def free_name(name: str, taken: Collection[str]) -> str:
    """Prefix a carried column's name until no other column has it, in any letter case."""
    used = {each.lower() for each in (*taken, *ORBIT_COLUMNS, *ERROR_COLUMNS)}
    while is_ours(name) or name.lower() in used:
        name = f"cat_{name}"
    return name


def trimmed_text(column: pa.Array, name: str) -> pa.Array:
    """Null where blank. Unlike a number's cell, "NA" or "None" here may be meant."""
    try:
        text = pc.utf8_trim(column.cast(pa.large_string()), " \t\0")
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
        raise InputError(f"column {name} holds neither a number nor text for each star") from error
    return pc.if_else(pc.equal(text, ""), None, text)


def carried_values(column: pa.Array, name: str) -> pd.Series:
    """Floats, integers, or text for whatever a number would not keep digit for digit."""
    if pa.types.is_boolean(column.type):
        column = column.cast(pa.int8())
    if pa.types.is_float16(column.type):
        column = column.cast(pa.float32())
    if pa.types.is_floating(column.type):
        return pd.Series(without_sentinels(cells.numbers(column, name), positive_too=False))
    text = trimmed_text(column, name)
    try:
        numbers = without_sentinels(cells.numbers(text, name), positive_too=False)
    except InputError:
        return pd.Series(text, dtype="str")
    given = text.filter(~np.isnan(numbers))
    if not pc.all(pc.match_substring_regex(given, r"^[-+]?\d+$")).as_py():
        return pd.Series(numbers)
    padded = pc.any(pc.match_substring_regex(given, r"^0\d")).as_py()
    if padded or np.nanmax(np.abs(numbers)) >= _LARGEST_EXACT:
        return pd.Series(text, dtype="str").mask(np.isnan(numbers))
    return pd.Series(numbers).astype("Int64")
