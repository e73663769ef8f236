"""Turning a file's cells, whatever their type, into numbers, flags and ids."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nmf_core.errors import InputError

_MISSING = ("", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n", "-", "--", "---")
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_LOST_DIGITS = "export the ids again as integers or text, or remove the column"


def numbers(cells: pa.Array, column: str) -> NDArray[np.floating]:
    """NaN where missing."""
    if not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
        text = _text(cells, column)
        try:
            cells = text.cast(pa.float64())
        except pa.ArrowInvalid as error:
            value = _first(text, pc.invert(pc.match_substring_regex(text, _NUMBER))) or ""
            comma = re.fullmatch(r"[-+\d.]*,[-+\d,.eE]+", value)
            hint = "; write numbers with a decimal point and no commas" if comma else ""
            raise InputError(
                f"column {column} holds {value[:40]!r}, which is not a number{hint}"
            ) from error
    elif pa.types.is_integer(cells.type):
        cells = cells.cast(pa.float64(), safe=False)
    return cells.to_numpy(zero_copy_only=False)


def flags(cells: pa.Array, column: str, *, if_missing: bool) -> NDArray[np.bool_]:
    """Whether each logical value or bit mask is set."""
    if pa.types.is_boolean(cells.type):
        cells = cells.cast(pa.int8())
    elif not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
        cells = pc.replace_substring_regex(_text(cells, column), "(?i)^(t|true|y|yes)$", "1")
        cells = pc.replace_substring_regex(cells, "(?i)^(f|false|n|no)$", "0")
    values = numbers(cells, column)
    return np.where(np.isnan(values), if_missing, values != 0)


def ids(cells: pa.Array, column: str, *, numeric: bool) -> pa.Array:
    """Text, digit for digit; null where blank or not positive. `numeric` refuses other names."""
    if pa.types.is_floating(cells.type):
        cells = _exact_integers(cells, column)
    if pa.types.is_integer(cells.type):
        positive = pc.greater(cells, pa.scalar(0, cells.type))
        return pc.if_else(positive, cells, None).cast(pa.large_string())

    text = _text(cells, column)
    text = pc.if_else(pc.match_substring_regex(text, r"^(-\d+|0+)(\.\d*)?$"), None, text)
    rounded = pc.match_substring_regex(text, r"^(\d([.,]\d+[eE]\+?|[eE]\+)\d+|\d{16,}\.0*)$")
    if value := _first(text, rounded):
        raise InputError(f"column {column} holds {value!r}, an id that was rounded; {_LOST_DIGITS}")
    # pandas writes 123.0 for an integer column that has blanks.
    text = pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1")
    if not numeric:
        return text
    if value := _first(text, pc.invert(pc.ascii_is_decimal(text))):
        raise InputError(f"column {column} holds {value[:40]!r}, which is not a whole number")
    return pc.ascii_ltrim(text, "0")


def refuse_zeroed_ids(text: pa.ChunkedArray, column: str) -> None:
    """Spreadsheets keep 15 digits of a number and write zeros for the rest."""
    long = text.filter(pc.greater_equal(pc.binary_length(text), 18))
    # One real id in some hundreds ends like that; several in a row do not.
    if len(long) >= 3 and pc.all(pc.match_substring_regex(long, r"^\d{15}0+$")).as_py():
        raise InputError(
            f"column {column} holds ids such as {long[0]}, all cut to 15 digits as by a "
            f"spreadsheet; {_LOST_DIGITS}"
        )


def _exact_integers(cells: pa.Array, column: str) -> pa.Array:
    values = cells.to_numpy(zero_copy_only=False)
    given = values > 0
    exact = (values < 2.0 ** (np.finfo(values.dtype).nmant + 1)) & (values == np.floor(values))
    if (inexact := values[given & ~exact]).size:
        raise InputError(
            f"column {column} holds ids as floating-point numbers, such as {inexact[0]}, "
            f"which lose digits; {_LOST_DIGITS}"
        )
    return pa.array(np.where(given, values, 0).astype(np.int64))


def _text(cells: pa.Array, column: str) -> pa.Array:
    """Trimmed, and null where the cell spells out that it is missing."""
    try:
        text = pc.utf8_trim(cells.cast(pa.large_string()), ' \t\xa0"\0')
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
        raise InputError(
            f"column {column} holds {cells.type}, not one number or name for each star"
        ) from error
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(_MISSING)), None, text)


def _first(text: pa.Array, where: pa.Array) -> str | None:
    found = text.filter(where)
    return found[0].as_py() if len(found) else None
