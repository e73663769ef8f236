"""Where one of our columns comes from, which unit it is in, and how its cells become values."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nmf_core.arrays import Floats
from nmf_core.catalog.diagnostics import unit_ambiguity
from nmf_core.catalog.quantities import (
    DISTANCES,
    MIN_VALUES_TO_CHECK,
    SEXAGESIMAL,
    UnitConversion,
    conversion,
    dtype_of,
    lookalike_unit,
    quantity_of,
    without_nines,
    without_piled_zeros,
    without_sentinels,
)
from nmf_core.catalog.surveys import Profile
from nmf_core.columns import is_on_demand, is_ours
from nmf_core.errors import Ambiguity, ColumnError, InputError
from nmf_core.io.table_reader import (
    FileColumn,
    first_match,
    parse_bit_masks,
    parse_flags,
    parse_numbers,
    trimmed_text,
)
from nmf_core.orbits.conventions import ERROR_COLUMNS, ORBIT_COLUMNS

SourceKind = Literal[
    "id", "name", "carried", "flag", "mark", "sign", "number", "mean_of", "between", "constant",
    "raw",
]  # fmt: skip
UnitBasis = Literal["stated", "settings", "documented", "customary"]

_ANGLE = (
    r"^[-+\x{2212}\x{2013}]?(?P<whole>\d+)[: hd°]+(?P<min>[0-5]?\d)[: m'\x{2032}]+"
    r"(?P<sec>[0-6]?\d(?:\.\d*)?)[s\"\x{2033}]?$"
)
_OTHER_UNITS_MARK = {"h:m:s": "[d°]", "d:m:s": "h"}
_NO_SIGN = r"(?i)^(0+(\.0*)?|=|-{1,3}|\.{3}|nan|na|n/a|null|none|false|no)$"

_Unit = tuple[str, UnitBasis] | None

_NEARLY_ALL = 0.9
_LARGEST_ERROR_IN_DEX = 9
"""9.99 and the like stand for no error."""

CARRIED_PREFIX = "carried:"
"""Keeps carried columns apart from the working columns until the sample is complete."""

_LARGEST_EXACT = 2.0**53


@dataclass(frozen=True)
class ColumnSource:
    """The columns of a file that give one of ours, with their unit and how to read them."""

    setting: str
    """Its key in the settings' table of columns."""
    kind: SourceKind
    """A flag, a mark and a sign are all set or not: a blank flag is set, a blank mark is not, and
    any text sets a sign. A raw number is read for a limit, in whatever unit it has."""
    fields: tuple[FileColumn, ...] = ()
    unit: str = ""
    basis: UnitBasis = "stated"
    """What says that this is the unit."""
    bits: int | None = None
    constant: float = np.nan
    alternatives: tuple[str, ...] = ()
    """Columns that could have been taken instead."""
    ambiguity: Ambiguity | None = None
    """It matters only if the column ends up being read."""
    optional: bool = False
    """Whether the run goes on without the column if it is unclear or cannot be read."""
    either_kind: bool = False
    """Whether the names of a pair leave it open whether they are bounds or errors."""
    solar: float = np.nan
    """Of log epsilon, the Sun's value."""
    iron: str = "fe_h"
    """Of [X/Fe], our column that is added to it."""

    @property
    def over_iron(self) -> bool:
        """Whether the file gives [X/Fe], so that [Fe/H] must be added."""
        return self.kind == "number" and self.setting.endswith("_fe") and not self.is_error

    @property
    def is_error(self) -> bool:
        """Whether it is the error of another column."""
        return self.setting.startswith("e_")

    @property
    def conversion(self) -> UnitConversion | None:
        """The conversion to our unit; None if the file's unit does not suit the quantity."""
        is_width = self.is_error and self.kind != "between"
        return conversion(self.setting, self.unit, is_width=is_width)

    @property
    def is_boolean(self) -> bool:
        """Whether each row is only set or not set."""
        return self.kind in ("flag", "mark", "sign")

    def __str__(self) -> str:
        names = [field.name for field in self.fields]
        match self.kind:
            case "constant":
                return f"{self.constant:g} from the settings"
            case "mean_of":
                return f"the mean of {names[0]} and {names[1]}"
            case "between":
                return f"half of {names[1]} - {names[0]}"
        if self.bits is not None:
            bits = [str(n) for n in range(self.bits.bit_length()) if self.bits >> n & 1]
            return f"{names[0]} bit {' or '.join(bits)}" if bits else f"no bit of {names[0]}"
        if np.isfinite(self.solar):
            return f"{names[0]} - {self.solar:.2f}"
        iron = {"fe_h": "[Fe/H]", "fe1_h": "[Fe I/H]", "fe2_h": "[Fe II/H]"}[self.iron]
        return f"{names[0]} + {iron}" if self.over_iron else " or ".join(names)

    def decode(self, field: FileColumn, column: pa.Array) -> NDArray[np.generic]:
        """Decode one batch of a numeric or logical column, still in the file's unit."""
        if self.kind == "sign":
            unset = pc.match_substring_regex(trimmed_text(column, field.name), _NO_SIGN)
            return ~np.asarray(unset.fill_null(True))
        if self.bits is not None:
            masks, blank = parse_bit_masks(column, field.name)
            return np.where(blank, self.kind == "flag" and self.bits > 0, masks & self.bits != 0)
        if self.is_boolean:
            # An abundance whose flag is unknown cannot be trusted.
            return parse_flags(column, field.name, if_missing=self.kind == "flag")
        if self.unit in SEXAGESIMAL:
            return _sexagesimal(column, field.name, self.unit)
        with np.errstate(over="ignore"):
            return parse_numbers(column, field.name).astype(dtype_of(self.setting), copy=False)


ColumnSources = dict[str, ColumnSource]
"""By our name."""


def is_sexagesimal(column: pa.Array, name: str) -> bool:
    """Return whether any cell is an angle such as 12:30:00."""
    return first_match(trimmed_text(column, name), _ANGLE) is not None


def _sexagesimal(column: pa.Array, name: str, unit: str) -> Floats:
    text = trimmed_text(column, name)
    parts = pc.extract_regex(text, _ANGLE)
    others = text.filter(parts.is_null())
    if not np.isnan(parse_numbers(others, name)).all():
        raise ColumnError(name, "is said to be sexagesimal, but holds plain numbers")
    if value := first_match(text.filter(parts.is_valid()), _OTHER_UNITS_MARK[unit]):
        raise ColumnError(name, f"is said to be in {unit}, but holds {value!r}")
    whole, minutes, seconds = (
        parse_numbers(pc.struct_field(parts, part), name) for part in ("whole", "min", "sec")
    )
    if unit == "h:m:s" and np.any(whole > 24):
        raise ColumnError(name, f"is said to be in {unit}, but goes up to {np.nanmax(whole):g}")
    south = np.asarray(pc.match_substring_regex(text, r"^[^+\d]").fill_null(False))
    return np.asarray(np.where(south, -1, 1) * (whole + minutes / 60 + seconds / 3600))


def with_unit(
    source: ColumnSource,
    chosen: str | None,
    survey: Profile | None,
    documented: str = "",
    value: ColumnSource | None = None,
) -> ColumnSource:
    """Return `source` with its unit, or with a question if the unit is unknown or unsuitable.

    `chosen` is the unit in the settings, and `value` is the measurement that an error belongs to.
    """
    if value and value.ambiguity:
        return source  # the error follows once the value is settled
    quantity = quantity_of(source.setting)
    found: _Unit = (chosen, "settings") if chosen else _stated(source, survey, documented, value)
    found = found or _implied(source, survey, documented, value)
    if found:
        source = replace(source, unit=found[0], basis=found[1])
        if source.conversion:
            return source
        cause = f"is in {source.unit!r}, which cannot be converted to {quantity.unit or 'a number'}"
    else:
        cause = "states no unit"
    if not source.fields:
        raise InputError(f"columns.{source.setting} {cause}")
    units = [quantity.unit or "1", *(() if value else quantity.lookalikes)]
    if value and quantity.unit != "dex":
        units += ["dex" if "(" in value.unit else value.unit, "%"]
    examples = ", ".join(dict.fromkeys(units))
    ambiguity = unit_ambiguity(source.setting, source.fields, cause, examples)
    return replace(source, ambiguity=source.ambiguity or ambiguity)


def _stated(
    source: ColumnSource, survey: Profile | None, documented: str, value: ColumnSource | None
) -> _Unit:
    units = {field.unit for field in source.fields} - {""}
    unit = " and ".join(sorted(units))
    if survey and not survey.trusted_units:
        known = documented or (value and value.basis == "documented")
        if known or not replace(source, unit=unit).conversion:
            return None
    return (unit, "stated") if unit else None


def _implied(
    source: ColumnSource, survey: Profile | None, documented: str, value: ColumnSource | None
) -> _Unit:
    customary = quantity_of(source.setting).customary
    if documented:
        return documented, "documented"
    if value is None:
        # A survey's own columns are in the customary units, but an age is often added by others.
        is_surveys = survey and source.setting != "age"
        return (
            None if customary is None else (customary, "documented" if is_surveys else "customary")
        )
    of_value = value.conversion
    if of_value is None or source.kind == "between":
        return value.unit, value.basis
    # The error of a logarithm may be either kind, and a header that labels one column of a pair
    # with an unusual unit may mean the usual one for the other.
    unusual = customary is None or of_value != conversion(value.setting, customary)
    if of_value.logarithmic or (value.basis == "stated" and unusual):
        return None
    return value.unit, value.basis


def in_our_unit(source: ColumnSource, raw: Floats) -> Floats:
    """Convert a file's numbers to our unit, with NaN for placeholders."""
    assert source.conversion, "an unclear unit stops the run before anything is read"
    values, rare = without_sentinels(raw, positive_too=True), quantity_of(source.setting).rare
    if rare:
        # In another unit, such as pc or Myr, 999 is an ordinary size.
        values = without_nines(values, rare if source.conversion == UnitConversion() else np.inf)
    return source.conversion(values)


def check_customary_unit(source: ColumnSource, values: Floats) -> Ambiguity | None:
    """Return a question if a unit was only assumed and the values suit another one."""
    # Nor may a survey's distances, which users rescale in place, or what overrules a header.
    disputed = source.setting in DISTANCES or source.fields[0].unit
    if source.basis != "customary" and not (source.basis == "documented" and disputed):
        return None
    other = lookalike_unit(quantity_of(source.setting), values)
    if other in (None, source.unit) or source.unit in SEXAGESIMAL:
        return None
    cause = f"may be in {other} rather than {source.unit}, going by its values"
    return unit_ambiguity(source.setting, source.fields, cause, f"{source.unit}, {other}")


def possible_values(source: ColumnSource, values: Floats) -> Floats:
    """Return `values` with NaN where the quantity cannot have that value."""
    quantity = quantity_of(source.setting)
    if quantity.rare and quantity.lowest < 0:  # a motion or a parallax, for which 0 is possible
        values = without_piled_zeros(values)
    return np.where((values >= quantity.lowest) & (values <= quantity.highest), values, np.nan)


def error_values(source: ColumnSource, raw: list[Floats], values: Floats) -> Floats:
    """Return the errors of `values` in our unit, from the source's columns in `raw`."""
    if source.kind == "constant":
        raw = [np.where(np.isnan(values), values, source.constant)]
    parts = [in_our_unit(source, part) for part in raw]
    widths = parts[0]
    if source.kind == "between":
        widths = (parts[1] - parts[0]) / 2
    elif source.kind == "mean_of":  # either side may be signed
        widths = (np.abs(parts[0]) + np.abs(parts[1])) / 2
    if source.conversion and source.conversion.relative:
        widths = widths * np.abs(values)
    largest = _LARGEST_ERROR_IN_DEX if quantity_of(source.setting).unit == "dex" else np.inf
    return np.where((widths > 0) & (widths < largest), widths, np.nan)


def kind_of_pair(source: ColumnSource, raw: list[Floats], values: Floats) -> SourceKind | None:
    """Judge by their values whether two columns are bounds ("between") or errors ("mean_of").

    Returns None where the values contradict the columns' names, so that neither is safe.
    """
    as_bounds = replace(source, kind="between")
    if as_bounds.conversion is None:  # in per cent or in dex
        return source.kind
    lower, upper = (in_our_unit(as_bounds, part) for part in raw)
    given = np.isfinite(values + lower + upper) & ((lower != 0) | (upper != 0))
    if not given.any():
        return source.kind
    lower, upper, values = lower[given], upper[given], values[given]
    ordered = np.mean(lower <= upper) > _NEARLY_ALL
    signed = np.mean((lower < 0) & (upper > 0)) > _NEARLY_ALL
    if source.kind == "mean_of":
        inside = np.mean((lower <= values) & (values <= upper) & (lower < upper))
        enough = 0.5 if len(values) >= MIN_VALUES_TO_CHECK else _NEARLY_ALL
        return None if ordered and not signed and inside > enough else "mean_of"
    # The most likely value can lie outside the percentiles, but not far outside in most rows.
    width = upper - lower
    are_bounds = ordered and np.mean((lower - width <= values) & (values <= upper + width)) >= 0.5
    if source.either_kind:
        return "between" if are_bounds and not signed else "mean_of"
    return "between" if are_bounds else None


def carried_name(name: str, taken: Collection[str]) -> str:
    """Return `name`, prefixed with cat_ until it is neither one of ours nor in `taken`."""
    used = {each.lower() for each in (*taken, *ORBIT_COLUMNS, *ERROR_COLUMNS)}
    while is_ours(name) or is_on_demand(name) or name.lower() in used:
        name = f"cat_{name}"
    return name


def carried_values(column: pa.Array, name: str) -> pd.Series:
    """Return a carried column as floats or integers, or as text if digits would be lost."""
    if pa.types.is_boolean(column.type):
        column = column.cast(pa.int8())
    if pa.types.is_float16(column.type):
        column = column.cast(pa.float32())
    if pa.types.is_floating(column.type):
        return pd.Series(without_sentinels(parse_numbers(column, name), positive_too=False))
    text = trimmed_text(column, name)
    try:
        numbers = without_sentinels(parse_numbers(text, name), positive_too=False)
    except InputError:
        return pd.Series(text, dtype="str")
    given = text.filter(~np.isnan(numbers))
    if not pc.all(pc.match_substring_regex(given, r"^[-+]?\d+$")).as_py():
        return pd.Series(numbers)
    padded = pc.any(pc.match_substring_regex(given, r"^0\d")).as_py()
    if padded or np.nanmax(np.abs(numbers)) >= _LARGEST_EXACT:
        return pd.Series(text, dtype="str").mask(np.isnan(numbers))
    return pd.Series(numbers).astype("Int64")
