"""The numbers read from a catalogue: their units, and which values are possible."""

import re
import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nmf_core.catalog.table import Field
from nmf_core.columns import describe
from nmf_core.errors import InputError

SURVEY_IDS = ("sdss_id", "apogee_id", "gaia_id")
IDS = ("star_id", *SURVEY_IDS)


@dataclass(frozen=True)
class Quantity:
    lowest: float
    highest: float
    errors: tuple[str, ...] = ()
    """The columns that give its uncertainty, and mean nothing beside another file's value."""


QUANTITIES = {
    "ra": Quantity(0, 360),
    "dec": Quantity(-90, 90),
    "r_med_geo": Quantity(1e-3, 1e7, ("r_lo_geo", "r_hi_geo")),
    "distance": Quantity(1e-6, 1e4, ("e_distance",)),
    "parallax": Quantity(-90, 800, ("e_parallax",)),
    "pmra": Quantity(-9990, 9990, ("e_pmra",)),
    "pmdec": Quantity(-9990, 9990, ("e_pmdec",)),
    "v_rad": Quantity(-3000, 3000, ("e_v_rad",)),
    "teff": Quantity(1000, 200_000, ("e_teff",)),
    "logg": Quantity(-2, 9.9, ("e_logg",)),
    "snr": Quantity(0, 1e9),
    "age": Quantity(1e-6, 990, ("e_age", "e_p_age", "e_n_age")),
}
VALUE_OF = {error: name for name, quantity in QUANTITIES.items() for error in quantity.errors}

# Matched before any change of unit, which would make -9999 m/s a believable velocity.
_SENTINELS = (-999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999, -999999)
_SENTINELS_ABOVE_ZERO = (9999, 9999.9, 9999.99, 99999, 999999)

_NO_UNIT = {"", "-", "--", "---", "none", "unitless", "dimensionless"}
_SOLAR_DEX = re.compile(r"dex|\[-\]|\[sun\]|sun")
_CGS_DEX = re.compile(r"dex|cgs|((dex|log|log10)[(\[]|\[)(cgs|cm(/s|\.?s)(\^|\*\*)?\(?-?2\)?)[)\]]")
_SPELLINGS = {"degrees": "deg", "kelvin": "K", "gyrs": "Gyr", "parsecs": "pc", "km/sec": "km/s"}


def dtype_of(name: str) -> type[np.floating]:
    return np.float64 if name in ("ra", "dec") else np.float32


def states_unit(field: Field) -> bool:
    return field.unit.strip().lower() not in _NO_UNIT


def unit_factor(name: str, field: Field) -> float:
    """What takes the file's column into the unit of our column `name`; 1 if it states none."""
    value = VALUE_OF.get(name, name)
    expected = "pc" if value == "r_med_geo" else describe(value).unit
    stated = field.unit.strip()
    if not states_unit(field) or stated == expected:
        return 1.0
    if expected == "dex":
        spellings = _CGS_DEX if value == "logg" else _SOLAR_DEX
        if spellings.fullmatch(stated.lower().replace(" ", "")):
            return 1.0
    elif factor := _linear_factor(_SPELLINGS.get(stated.lower(), stated), expected):
        return factor
    raise InputError(
        f"column {field.name} is in {stated!r}, which cannot be converted to "
        f"{expected or 'a pure number'}; correct the column or its unit"
    )


def _linear_factor(stated: str, expected: str) -> float | None:
    from astropy import units  # astropy is slow to import

    with warnings.catch_warnings(action="ignore"):
        for dialect in ("generic", "cds"):
            unit = units.Unit(stated, format=dialect, parse_strict="silent")
            # A logarithmic unit is no UnitBase: its errors would not scale like its values.
            if isinstance(unit, units.UnitBase) and unit.is_equivalent(expected):
                return float(unit.to(expected))
    return None


def possible_values(name: str, raw: NDArray[np.floating], factor: float) -> NDArray[np.floating]:
    """In our unit, and NaN in place of sentinels and impossible values."""
    with np.errstate(over="ignore"):
        values = (raw * np.float64(factor)).astype(raw.dtype)
    if name in QUANTITIES:
        possible = (values >= QUANTITIES[name].lowest) & (values <= QUANTITIES[name].highest)
    elif name in ("e_p_age", "e_n_age"):  # either may be signed, or zero at the edge of a grid
        possible = np.abs(values) < QUANTITIES["age"].highest
    else:
        possible = (values > 0) & (values < np.inf)
    sentinel = np.isin(raw, np.array(_SENTINELS + _SENTINELS_ABOVE_ZERO, raw.dtype))
    values[sentinel | ~possible] = np.nan
    return values
