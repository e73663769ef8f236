"""Where one of our columns comes from, and how its cells become values."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nmf_core.arrays import Floats
from nmf_core.catalog import cells
from nmf_core.catalog.advice import Doubt
from nmf_core.catalog.carried import trimmed_text
from nmf_core.catalog.quantities import dtype_of
from nmf_core.catalog.table import Field
from nmf_core.catalog.units import SEXAGESIMAL, Conversion, conversion
from nmf_core.errors import InputError

Kind = Literal[
    "id", "carried", "flag", "mark", "sign", "number", "mean_of", "between", "constant", "raw"
]
UnitBasis = Literal["stated", "settings", "documented", "customary"]

_ANGLE = (
    r"^[-+\x{2212}\x{2013}]?(?P<whole>\d+)[: hd°]+(?P<min>[0-5]?\d)[: m'\x{2032}]+"
    r"(?P<sec>[0-6]?\d(?:\.\d*)?)[s\"\x{2033}]?$"
)
_OTHER_UNITS_MARK = {"h:m:s": "[d°]", "d:m:s": "h"}
_NO_SIGN = r"(?i)^(0+(\.0*)?|=|-{1,3}|\.{3}|nan|na|n/a|null|none|false|no)$"


@dataclass(frozen=True)
class Source:
    setting: str
    """Its key in the settings' table of columns."""
    kind: Kind
    """A flag, a mark and a sign are all set or not: a blank flag is set, a blank mark is not, and
    any text sets a sign. A raw number is read for a limit, in whatever unit it has."""
    fields: tuple[Field, ...] = ()
    unit: str = ""
    basis: UnitBasis = "stated"
    """What says that this is the unit."""
    bits: int | None = None
    constant: float = np.nan
    rivals: tuple[str, ...] = ()
    """Columns that could have been taken instead."""
    doubt: Doubt | None = None
    """It matters only if the column ends up being read."""
    optional: bool = False
    """Whether the run goes on without the column if it is unclear or cannot be read."""
    either_kind: bool = False
    """Whether the names of a pair leave it open whether they are bounds or errors."""

    @property
    def over_iron(self) -> bool:
        return self.kind == "number" and self.setting.endswith("_fe") and not self.is_error

    @property
    def is_error(self) -> bool:
        return self.setting.startswith("e_")

    @property
    def conversion(self) -> Conversion | None:
        """None if the unit does not suit the quantity."""
        is_width = self.is_error and self.kind != "between"
        return conversion(self.setting, self.unit, is_width=is_width)

    @property
    def is_boolean(self) -> bool:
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
        return f"{names[0]} + [Fe/H]" if self.over_iron else " or ".join(names)

    def decode(self, field: Field, column: pa.Array) -> NDArray[np.generic]:
        """One batch of a numeric or logical field, still in the file's unit."""
        if self.kind == "sign":
            unset = pc.match_substring_regex(trimmed_text(column, field.name), _NO_SIGN)
            return ~np.asarray(unset.fill_null(True))
        if self.bits is not None:
            masks, blank = cells.bit_masks(column, field.name)
            return np.where(blank, self.kind == "flag" and self.bits > 0, masks & self.bits != 0)
        if self.is_boolean:
            # An abundance whose flag is unknown cannot be trusted.
            return cells.flags(column, field.name, if_missing=self.kind == "flag")
        if self.unit in SEXAGESIMAL:
            return _sexagesimal(column, field.name, self.unit)
        with np.errstate(over="ignore"):
            return cells.numbers(column, field.name).astype(dtype_of(self.setting), copy=False)


Sources = dict[str, Source]
"""By our name."""


def is_sexagesimal(column: pa.Array, name: str) -> bool:
    return cells.first_match(trimmed_text(column, name), _ANGLE) is not None


def _sexagesimal(column: pa.Array, name: str, unit: str) -> Floats:
    text = trimmed_text(column, name)
    parts = pc.extract_regex(text, _ANGLE)
    others = text.filter(parts.is_null())
    if not np.isnan(cells.numbers(others, name)).all():
        raise InputError(f"column {name} is said to be sexagesimal, but holds plain numbers")
    if value := cells.first_match(text.filter(parts.is_valid()), _OTHER_UNITS_MARK[unit]):
        raise InputError(f"column {name} is said to be in {unit}, but holds {value!r}")
    whole, minutes, seconds = (
        cells.numbers(pc.struct_field(parts, part), name) for part in ("whole", "min", "sec")
    )
    south = np.asarray(pc.match_substring_regex(text, r"^[^+\d]").fill_null(False))
    return np.asarray(np.where(south, -1, 1) * (whole + minutes / 60 + seconds / 3600))
