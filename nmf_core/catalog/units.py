"""From the unit that a column is in to ours."""

import re
import warnings
from dataclasses import dataclass

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.catalog.quantities import quantity_of

SEXAGESIMAL = {"h:m:s": 15.0, "d:m:s": 1.0}

_NO_UNIT = {"", "-", "--", "---", "none", "unitless", "dimensionless"}
_SOLAR_DEX = re.compile(r"dex|\[-\]|\[sun\]|sun|dex\((sun|1)?\)")
_CGS_DEX = re.compile(r"dex|cgs|((dex|log|log10)[(\[]|\[)(cgs|cm(/s|\.?s)(\^|\*\*)?\(?-?2\)?)[)\]]")
# Not "[yr]": that is a logarithm to VizieR and plain years to many authors.
_LOGARITHM = re.compile(r"(?:dex|log|log10)\s*\((.+)\)")
_SPELLINGS = {
    "degrees": "deg", "h": "hourangle", "hours": "hourangle", "kelvin": "K", "gyrs": "Gyr",
    "parsecs": "pc", "km/sec": "km/s",
    # In any letter case: to astropy, myr is a thousandth of a year.
    "myr": "Myr", "myrs": "Myr", "gyr": "Gyr", "kpc": "kpc", "km/s": "km/s", "mas": "mas",
}  # fmt: skip


@dataclass(frozen=True)
class Conversion:
    factor: float = 1.0
    logarithmic: bool = False
    relative: bool = False
    """Whether the result is a share of the value, as for an error in dex or per cent."""

    def __call__(self, raw: Floats) -> Floats:
        if (self.factor, self.logarithmic) == (1, False):
            return raw
        with np.errstate(over="ignore"):
            linear = np.float64(10) ** raw if self.logarithmic else raw
            return (linear * np.float64(self.factor)).astype(raw.dtype)


def tidy_unit(stated: str) -> str:
    """Empty if the text only says that there is no unit."""
    unit = stated.strip(' "')
    return "" if unit.lower() in _NO_UNIT else unit


def conversion(name: str, unit: str, *, is_width: bool = False) -> Conversion | None:
    """None if our column `name` cannot be in `unit`. A width is an error, not a bound."""
    ours = quantity_of(name).unit
    if unit == ours:
        return Conversion()
    if ours == "dex":
        spellings = _CGS_DEX if name.endswith("logg") else _SOLAR_DEX
        return Conversion() if spellings.fullmatch(unit.lower().replace(" ", "")) else None
    if unit in SEXAGESIMAL:
        possible = name == "ra" or (name, unit) == ("dec", "d:m:s")
        return Conversion(SEXAGESIMAL[unit]) if possible else None
    logarithm = _LOGARITHM.fullmatch(unit)
    if is_width and (logarithm or unit in ("dex", "%")):
        return Conversion(0.01 if unit == "%" else float(np.log(10)), relative=True)
    factor = _linear_factor(logarithm[1] if logarithm else unit, ours)
    return Conversion(factor, logarithmic=bool(logarithm)) if factor else None


def _linear_factor(stated: str, ours: str) -> float | None:
    if (stated, ours) == ("pc", "kpc"):  # the surveys' one conversion; astropy is slow to import
        return 1e-3
    from astropy import units

    stated = _SPELLINGS.get(stated.lower(), stated)
    with warnings.catch_warnings(action="ignore"):
        for dialect in ("generic", "cds"):
            unit = units.Unit(stated, format=dialect, parse_strict="silent")
            if isinstance(unit, units.UnitBase) and unit.is_equivalent(ours):
                return float(unit.to(ours))
    return None
