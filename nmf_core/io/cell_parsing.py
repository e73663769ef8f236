"""Turning a file's cells, whatever their type, into numbers, flags, ids and text."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nmf_core.errors import InputError

_MISSING = ("", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n", "?")
_MISSING_IN_PRINT = ("-", "--", "---", "----", "–", "—", "...", "…", "\\nodata")
MISSING_WORDS = frozenset(_MISSING + _MISSING_IN_PRINT)
"""In lower case."""

_PADDING = ' \t\xa0\u200b"\0'
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_LIMIT = r"^[\s\"$]*([<>≤≥≲≳]=?|\\[lg](eq?|t))[\s$]*[-+−–]?[.,]?\d"
LOST_DIGITS = "export the ids again as integers or text, or remove the column"
_HINTS = {
    r"[-+\d.]*,[-+\d,.eE]+": "write numbers with a decimal point and no commas",
    r"[<>≤≥].*": "a limit is not a measurement, so leave the cell blank",
    r"[-+]?\d+[: h]\d+[: m][\d.]+s?": 'a sexagesimal angle takes the unit "h:m:s" or "d:m:s"',
    r".*(±|\+/-).*": "give the error a column of its own",
    r".*\ufffd.*": "save the file as UTF-8",
}


def parse_numbers(cells: pa.Array, column: str) -> NDArray[np.floating]:
    """Return cells as numbers, with NaN where missing. `column` names them in errors."""
    if not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
        cells = _parsed(_text(cells, column), column)
    elif pa.types.is_integer(cells.type):
        cells = cells.cast(pa.float64(), safe=False)
    return cells.to_numpy(zero_copy_only=False)


def without_limits(cells: pa.Array) -> tuple[pa.Array, int]:
    """Return the cells with null in place of limits such as <0.3, and how many there were."""
    if not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
        return cells, 0
    is_limit = pc.match_substring_regex(cells, _LIMIT)
    return pc.if_else(is_limit, None, cells), is_limit.true_count


def parse_flags(cells: pa.Array, column: str, *, if_missing: bool) -> NDArray[np.bool_]:
    """Return whether each logical value or bit mask is set."""
    if pa.types.is_boolean(cells.type):
        cells = cells.cast(pa.int8())
    elif not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
        cells = pc.replace_substring_regex(_text(cells, column), "(?i)^(t|true|y|yes)$", "1")
        cells = pc.replace_substring_regex(cells, "(?i)^(f|false|n|no)$", "0")
    values = parse_numbers(cells, column)
    return np.where(np.isnan(values), if_missing, values != 0)


def parse_bit_masks(cells: pa.Array, column: str) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Return each cell's bits, and whether it is blank. A blank cell has no bit set."""
    if not pa.types.is_floating(cells.type):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # floats lose the low bits
            exact = cells.cast(pa.int64())
            return exact.fill_null(0).to_numpy(), np.asarray(exact.is_null())
    values = parse_numbers(cells, column)
    return np.nan_to_num(values, posinf=0, neginf=0).astype(np.int64), np.isnan(values)


def parse_ids(cells: pa.Array, column: str, *, numeric: bool) -> pa.Array:
    """Return ids as text, digit for digit, with null where blank or not positive.

    With `numeric`, an id that is not a whole number is an error.
    """
    if pa.types.is_floating(cells.type):
        cells = _exact_integers(cells, column)
    if pa.types.is_integer(cells.type):
        positive = pc.greater(cells, pa.scalar(0, cells.type))
        return pc.if_else(positive, cells, None).cast(pa.large_string())

    text = _text(cells, column)
    if pc.starts_with(text, "b'").true_count:  # as pandas writes a FITS table's byte strings
        text = _text(pc.replace_substring_regex(text, r"^b'(.*)'$", r"\1"), column)
    text = pc.if_else(pc.match_substring_regex(text, r"^(-\d+|0+)(\.\d*)?$"), None, text)
    if value := first_match(text, r"^(\d([.,]\d+[eE]\+?|[eE]\+)\d+|\d{16,}\.0*)$"):
        raise InputError(f"column {column} holds {value!r}, an id that was rounded; {LOST_DIGITS}")
    # pandas writes 123.0 for an integer column that has blanks.
    text = pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1")
    if value := _first(text, pc.match_substring(text, "\ufffd")):
        raise InputError(f"column {column} holds {value[:40]!r}; save the file as UTF-8")
    if not numeric:
        return text
    if value := _first(text, pc.invert(pc.ascii_is_decimal(text))):
        raise InputError(f"column {column} holds {value[:40]!r}, which is not a whole number")
    return pc.ascii_ltrim(text, "0")


def without_null(text: pa.Array, null: str | None) -> pa.Array:
    """Return trimmed text, with null where a cell is the header's value for none."""
    text = pc.utf8_trim_whitespace(text)
    if not null:
        return text
    is_null = pc.equal(text, null.strip())
    if "." in null and re.match(_NUMBER, null.strip()):  # 9.99 may be printed as 9.990
        values = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, "nan")
        is_null = pc.or_(is_null, pc.equal(values.cast(pa.float64()), float(null)))
    return pc.if_else(is_null, None, text)


def first_match(text: pa.Array, pattern: str) -> str | None:
    """Return the first cell that matches a regular expression, if any does."""
    return _first(text, pc.match_substring_regex(text, pattern))


def _parsed(text: pa.Array, column: str) -> pa.Array:
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.float64())
    # The minus signs of typeset tables, and Fortran's exponents.
    plain = pc.replace_substring_regex(text, "[−–]", "-")
    plain = pc.replace_substring_regex(plain, r"([\d.])[dD]([+-]?\d+)$", r"\1e\2")
    if value := _first(text, pc.invert(pc.match_substring_regex(plain, _NUMBER))):
        hints = (f"; {hint}" for pattern, hint in _HINTS.items() if re.fullmatch(pattern, value))
        raise InputError(
            f"column {column} holds {value[:40]!r}, which is not a number{next(hints, '')}"
        )
    return plain.cast(pa.float64())


def _exact_integers(cells: pa.Array, column: str) -> pa.Array:
    values = cells.to_numpy(zero_copy_only=False)
    given = values > 0
    exact = (values < 2.0 ** (np.finfo(values.dtype).nmant + 1)) & (values == np.floor(values))
    if (inexact := values[given & ~exact]).size:
        raise InputError(
            f"column {column} holds ids as floating-point numbers, such as {inexact[0]}, "
            f"which lose digits; {LOST_DIGITS}"
        )
    return pa.array(np.where(given, values, 0).astype(np.int64))


def _text(cells: pa.Array, column: str) -> pa.Array:
    """Trimmed, and null where the cell spells out that it is missing."""
    try:
        text = pc.utf8_trim(cells.cast(pa.large_string()), _PADDING)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
        raise InputError(
            f"column {column} holds {cells.type}, not one number or name for each star"
        ) from error
    return pc.if_else(
        pc.is_in(pc.ascii_lower(text), pa.array(MISSING_WORDS, pa.string())), None, text
    )


def _first(text: pa.Array, where: pa.Array) -> str | None:
    found = text.filter(where)
    return found[0].as_py() if len(found) else None


def trimmed_text(column: pa.Array, name: str) -> pa.Array:
    """Return trimmed text, with null where blank. Words such as "NA" are kept."""
    try:
        text = pc.utf8_trim(column.cast(pa.large_string()), " \t\0")
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
        raise InputError(f"column {name} holds neither a number nor text for each star") from error
    return pc.if_else(pc.equal(text, ""), None, text)
