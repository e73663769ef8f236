"""The quantities that are read from a catalogue: names, units, valid values and star ids."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf, pi
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nmf_core.arrays import Floats
from nmf_core.columns import SYMBOLS, abundance_column
from nmf_core.errors import ColumnError
from nmf_core.io.table_reader import LOST_DIGITS

SURVEY_IDS = ("sdss_id", "apogee_id", "gaia_id", "galah_id")
IDS = ("star_id", *SURVEY_IDS)
NUMERIC_IDS = ("sdss_id", "gaia_id", "galah_id")
MARKS = ("flag_bad", "synthetic")
UVW = ("U", "V", "W")
UVW_WITH_ERRORS = (*UVW, "e_U", "e_V", "e_W")
CORRELATIONS = ("pmra_pmdec_corr", "parallax_pmra_corr", "parallax_pmdec_corr")
PARALLAX_CHECKS = ("parallax_dr2", "parallax_over_error")
"""Read only to judge the distances, and not stored."""
OPTIONAL = (*UVW, *CORRELATIONS, *PARALLAX_CHECKS)
"""No job needs these, even from a joined file, unless the settings name them."""

AbundanceScale = Literal["h", "fe", "logeps"]
"""What a column of abundances holds: [X/H], [X/Fe] or log epsilon."""
SCALES: tuple[AbundanceScale, ...] = ("h", "fe", "logeps")
LONG_TABLE_COLUMNS = ("species", "x_h", "x_fe", "x_logeps", "x", "e_x", "x_limit")
"""The settings' names for the columns of a table with a row for each star and element."""

SEXAGESIMAL = {"h:m:s": 15.0, "d:m:s": 1.0}

_NO_UNIT = {"", "-", "--", "---", "none", "unitless", "dimensionless"}
_SOLAR_DEX = re.compile(r"\[(-|sun|dex)\]|sun|(dex|log|log10)(\((sun|1|-+)?\)|\[sun\])?")
_CGS_DEX = re.compile(r"dex|cgs|((dex|log|log10)[(\[]|\[)(cgs|cm(/s|\.?s)(\^|\*\*)?\(?-?2\)?)[)\]]")
# Not "[yr]": that is a logarithm to VizieR and plain years to many authors.
_LOGARITHM = re.compile(r"(?:dex|log|log10)\s*\((.+)\)")
_SPELLINGS = {
    "deg": "deg", "degree": "deg", "degrees": "deg", "°": "deg", "mas/year": "mas/yr",
    "h": "hourangle", "hours": "hourangle", "kelvin": "K", "gyrs": "Gyr",
    "parsecs": "pc", "km/sec": "km/s",
    # In any letter case: to astropy, myr is a thousandth of a year.
    "myr": "Myr", "myrs": "Myr", "gyr": "Gyr", "kpc": "kpc", "km/s": "km/s", "mas": "mas",
}  # fmt: skip

# Matched before any change of unit, which would make -9999 m/s a believable velocity.
_SENTINELS = (-999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999, -999999)
_SENTINELS_ABOVE_ZERO = (9999, 9999.9, 9999.99, 99999, 999999)
_FILL_VALUE = 1e20
"""NumPy's, for a masked float."""

_NINES = (9.99, 9.999, 99, 99.9, 99.99, 99.999, 999, 999.9, 999.99, 999.999)
_MIN_PILE_UP = 3

_INTEGER_LIMITS = [2**bits - 1 for bits in (15, 16, 31, 32, 63, 64)]
_FILL = rf"(?i)^(9{{2,}}(\.9+)?|{'|'.join(map(str, _INTEGER_LIMITS))}|unknown|missing|masked)$"
"""Runs of nines, such as NumPy's 999999 for a masked integer, the largest integers, and words."""
_ALWAYS_LONG = ("gaia_id", "galah_id")

_IDS_TO_CHECK = 1000
_GAIA_STEP = 128
"""Nearly every Gaia id is a multiple of it."""
_FALSE_ALARM_RATE = 1e-6


@dataclass(frozen=True)
class QuantitySpec:
    """A quantity's unit and possible range, and the other units that it is often given in."""

    unit: str
    """Ours, which the ranges here are in."""
    lowest: float
    highest: float
    customary: str | None
    """The unit of a column that states none; None where there is no one custom."""
    lookalikes: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """Where the sizes of values would lie, had the column been in another unit all along."""
    rare: float | None = None
    """The size from which a run of nines is no measurement. None: they are not looked for."""


def _distance(customary: str | None) -> QuantitySpec:
    return QuantitySpec("kpc", 1e-6, 1e4, customary, {"kpc": (0, 0.03), "pc": (100, inf)}, rare=90)


_PARALLAX = QuantitySpec("mas", -90, 800, "mas", {"arcsec": (0, 0.1), "uas": (60, inf)}, rare=90)
_MOTION = QuantitySpec("mas/yr", -9990, 9990, "mas/yr", {"arcsec/yr": (0, 0.2)}, rare=900)
_VELOCITY = QuantitySpec("km/s", -3000, 3000, "km/s", {"m/s": (700, inf)}, rare=900)
_AGE_UNITS = {"log10(Gyr)": (0, 1.2), "log10(yr)": (6, 10.3), "yr": (1e5, inf), "Myr": (20, inf)}

QUANTITIES = {
    "ra": QuantitySpec("deg", 0, 360, "deg", {"rad": (0, 2 * pi), "hourangle": (0, 24)}),
    "dec": QuantitySpec("deg", -90, 90, "deg", {"rad": (0, pi / 2)}),
    "r_med_geo": _distance("pc"),
    "distance": _distance(None),
    "r_med_photogeo": _distance("pc"),
    "r_est": _distance("pc"),
    "parallax": _PARALLAX,
    "parallax_dr2": _PARALLAX,
    "parallax_over_error": QuantitySpec("", -inf, inf, ""),
    "pmra": _MOTION,
    "pmdec": _MOTION,
    "v_rad": _VELOCITY,
    "spare_v_rad": _VELOCITY,
    **dict.fromkeys(CORRELATIONS, QuantitySpec("", -1, 1, "")),
    **dict.fromkeys(UVW, _VELOCITY),
    "teff": QuantitySpec("K", 1000, 200_000, "K", {"log10(K)": (3, 5.5)}),
    "logg": QuantitySpec("dex", -2, 9.9, "dex"),
    "snr": QuantitySpec("", 0, 1e9, ""),
    "age": QuantitySpec("Gyr", 1e-6, 990, "Gyr", _AGE_UNITS, rare=90),
}
DISTANCES = ("r_med_geo", "distance", "r_med_photogeo", "r_est")
_WITHOUT_ERROR = ("ra", "dec", "snr", "parallax_over_error", *CORRELATIONS)
ERROR_OF = {name: f"e_{name}" for name in QUANTITIES if name not in _WITHOUT_ERROR}
VALUE_OF = {error: name for name, error in ERROR_OF.items()}

# Abundances are screened together with their errors and flags, so any value may pass here.
_ABUNDANCE = QuantitySpec("dex", -inf, inf, "dex")

MIN_VALUES_TO_CHECK = 10
_SUSPICIOUS_SHARE = 0.9
_LARGEST_FIELD = 30
"""In degrees."""


def quantity_of(name: str) -> QuantitySpec:
    """Return the specification of one of our columns, or of the value whose error it is."""
    return QUANTITIES.get(name.removeprefix("e_"), _ABUNDANCE)


def flag_column(element: str) -> str:
    """Return our name for an element's flags."""
    return f"{abundance_column(element)}_flags"


def limit_column(element: str) -> str:
    """Return our name for the column that marks an element's upper and lower limits."""
    return f"{abundance_column(element)}_limit"


def mappable_names() -> list[str]:
    """Return the keys that the settings accept under [columns]."""
    ratios = [f"{x.lower()}_{y}" for x in SYMBOLS for y in SCALES if (x, y) != ("Fe", "fe")]
    forms = ("{}", "e_{}", "{}_flags", "{}_limit")
    names = [*IDS, "flag_bad", *QUANTITIES, *VALUE_OF, *(f"{name}_limit" for name in ERROR_OF)]
    return [*names, *LONG_TABLE_COLUMNS] + [
        form.format(ratio) for form in forms for ratio in ratios
    ]


def dtype_of(name: str) -> type[np.floating]:
    """Return the type that one of our numeric columns is held in."""
    return np.float64 if name in ("ra", "dec") else np.float32


def lookalike_unit(quantity: QuantitySpec, values: Floats) -> str | None:
    """Return another unit that would explain nearly all of the values, if there is one."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if len(sizes) < MIN_VALUES_TO_CHECK:
        return None
    for unit, (low, high) in quantity.lookalikes.items():
        if np.mean((sizes >= low) & (sizes <= high)) > _SUSPICIOUS_SHARE:
            return unit
    return None


def are_degrees(ra: Floats, dec: Floats) -> bool:
    """Return whether small coordinates show, taken together, that they are in degrees."""
    both = np.isfinite(ra + dec)
    ra, dec = ra[both], dec[both]
    if not len(ra):
        return False
    if lookalike_unit(QUANTITIES["ra"], ra) is None:
        return True
    if lookalike_unit(QUANTITIES["ra"], ra) == lookalike_unit(QUANTITIES["dec"], dec):
        return False
    # A cluster or a field is about round. In hours, its RA would span 15 times too little.
    width, height = np.ptp(ra) * np.cos(np.radians(np.median(dec))), np.ptp(dec)
    return bool(height < _LARGEST_FIELD and width > height / np.sqrt(15))


@dataclass(frozen=True)
class UnitConversion:
    """Converts a column's numbers to our unit when it is called on them."""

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
    """Return a stated unit without padding; empty if it only says that there is no unit."""
    unit = stated.strip(" \"'")
    return "" if unit.lower() in _NO_UNIT else unit


def conversion(name: str, unit: str, *, is_width: bool = False) -> UnitConversion | None:
    """Return the conversion from `unit` for our column `name`, or None if there is none.

    `is_width` marks an error, as opposed to a value or a bound.
    """
    ours = quantity_of(name).unit
    if unit == ours:
        return UnitConversion()
    if ours == "dex":
        spellings = _CGS_DEX if name.endswith("logg") else _SOLAR_DEX
        return UnitConversion() if spellings.fullmatch(unit.lower().replace(" ", "")) else None
    if unit in SEXAGESIMAL:
        possible = name == "ra" or (name, unit) == ("dec", "d:m:s")
        return UnitConversion(SEXAGESIMAL[unit]) if possible else None
    logarithm = _LOGARITHM.fullmatch(unit)
    if is_width and (logarithm or unit in ("dex", "%")):
        return UnitConversion(0.01 if unit == "%" else float(np.log(10)), relative=True)
    factor = _linear_factor(logarithm[1] if logarithm else unit, ours)
    return UnitConversion(factor, logarithmic=bool(logarithm)) if factor else None


def without_sentinels(raw: Floats, *, positive_too: bool) -> Floats:
    """Replace infinities and placeholders such as -9999 by NaN."""
    sentinels = (*_SENTINELS, _FILL_VALUE, *(_SENTINELS_ABOVE_ZERO if positive_too else ()))
    return np.where(np.isin(raw, np.array(sentinels, raw.dtype)) | np.isinf(raw), np.nan, raw)


def without_nines(values: Floats, rare: float) -> Floats:
    """Replace values such as -99.99 by NaN if they reach the size `rare` or pile up."""
    suspects = values[np.isin(np.abs(values), np.array(_NINES, values.dtype))]
    for value, count in zip(*np.unique(suspects, return_counts=True), strict=True):
        nearby = values[(np.abs(values - value) < 0.1 * abs(value)) & (values != value)]
        if abs(value) >= rare or _piles_up(count, nearby):
            values = np.where(values == value, np.nan, values)
    return values


def without_piled_zeros(values: Floats) -> Floats:
    """Replace zeros by NaN if they pile up, as they do where blanks were filled with 0."""
    zero = values == 0
    if _piles_up(int(zero.sum()), values[~zero & ~np.isnan(values)]):
        return np.where(zero, np.nan, values)
    return values


def without_fill(ids: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """Make fill values null, or all the stars without an id would be taken for one star."""
    suspects = pc.unique(ids.filter(pc.match_substring_regex(ids, _FILL))).to_pylist()
    fills = [text for text in suspects if name in _ALWAYS_LONG or not _is_serial_number(text, ids)]
    if not fills:
        return ids
    return pc.if_else(pc.is_in(ids, pa.array(fills, ids.type)), None, ids)


def refuse_rounded(ids: pa.ChunkedArray, column: str) -> None:
    """Raise `InputError` if long ids show that another program has rounded them."""
    long = ids.filter(pc.greater_equal(pc.binary_length(ids), 18))
    spread = long.take(np.arange(0, len(long), 1 + len(long) // _IDS_TO_CHECK)).to_pylist()
    numbers = [text for text in dict.fromkeys(spread) if text.isdecimal() and len(text) < 20]
    if cause := _rounding(numbers):
        raise ColumnError(column, f"holds ids such as {numbers[0]}, {cause}; {LOST_DIGITS}")


def star_ids(rows: pd.DataFrame) -> pd.Series:
    """Return each row's first id, in the order of `IDS`."""
    ids = pd.Series(index=rows.index, dtype="str")
    for name in IDS:
        if name in rows:
            ids = ids.where(ids.notna(), rows[name])
    return ids


def best_rows(rows: pd.DataFrame, key: str, candidates: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return each id's candidate of highest S/N (ties: the first), and all without an id."""
    if "snr" in rows:
        # A missing S/N sorts last.
        candidates = candidates[np.argsort(-rows["snr"].to_numpy()[candidates], kind="stable")]
    ids = rows[key].take(candidates)
    return np.sort(candidates[(ids.isna() | ~ids.duplicated()).to_numpy()])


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


def _piles_up(count: int, others: Floats) -> bool:
    """Return whether a value occurs over twice as often as the commonest of the others."""
    if count < _MIN_PILE_UP:
        return False
    return bool(count > 2 * np.unique(others, return_counts=True)[1].max(initial=0))


def _is_serial_number(text: str, ids: pa.ChunkedArray) -> bool:
    """Return whether an id such as 9999 is part of a numbering, and not repeated too often."""
    if not text.isdecimal():
        return False
    counts = pd.Series(ids, dtype="str").value_counts()
    has_neighbour = str(int(text) - 1) in counts or str(int(text) + 1) in counts
    others = counts[~counts.index.str.match(_FILL)]
    piles_up = counts[text] > others.to_numpy().max(initial=1)
    return (has_neighbour or len(text) <= 3) and not piles_up


def _rounding(ids: list[str]) -> str | None:
    # One real id in some hundreds ends like that; several in a row do not.
    if len(ids) >= 3 and not any(text[15:].strip("0") for text in ids):
        return "all cut to 15 digits as by a spreadsheet"
    if len(ids) >= 10 and not any(text[17:].strip("0") for text in ids):
        return "all cut to 17 digits, as a floating-point number is printed"
    # As pandas does to a column with a gap. Casting back to integers hides it.
    if all(float(text) == int(text) for text in ids):
        steps = np.spacing(np.array(ids, dtype=float))
        if np.prod(np.minimum(1, _GAIA_STEP / steps)) < _FALSE_ALARM_RATE:
            return "all rounded as if they had once been floating-point numbers"
    return None
