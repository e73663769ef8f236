"""What is read from a catalogue: our names for it, its units, and which values are possible."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf, pi

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.columns import SYMBOLS, abundance_column

SURVEY_IDS = ("sdss_id", "apogee_id", "gaia_id", "galah_id")
IDS = ("star_id", *SURVEY_IDS)
NUMERIC_IDS = ("sdss_id", "gaia_id", "galah_id")
MARKS = ("flag_bad", "synthetic")
UVW = ("U", "V", "W")
CORRELATIONS = ("pmra_pmdec_corr", "parallax_pmra_corr", "parallax_pmdec_corr")
PARALLAX_CHECKS = ("parallax_dr2", "parallax_over_error")
"""Read only to judge the distances, and not stored."""
OPTIONAL = (*UVW, *CORRELATIONS, *PARALLAX_CHECKS)
"""A fault in one of these costs the column, not the run, unless the settings name it."""


@dataclass(frozen=True)
class Quantity:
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


def _distance(customary: str | None) -> Quantity:
    return Quantity("kpc", 1e-6, 1e4, customary, {"kpc": (0, 0.03), "pc": (100, inf)}, rare=90)


_PARALLAX = Quantity("mas", -90, 800, "mas", {"arcsec": (0, 0.1), "uas": (60, inf)}, rare=90)
_MOTION = Quantity("mas/yr", -9990, 9990, "mas/yr", {"arcsec/yr": (0, 0.2)}, rare=900)
_VELOCITY = Quantity("km/s", -3000, 3000, "km/s", {"m/s": (700, inf)}, rare=900)
_AGE_UNITS = {"log10(Gyr)": (0, 1.2), "log10(yr)": (6, 10.3), "yr": (1e5, inf), "Myr": (20, inf)}

QUANTITIES = {
    "ra": Quantity("deg", 0, 360, "deg", {"rad": (0, 2 * pi), "hourangle": (0, 24)}),
    "dec": Quantity("deg", -90, 90, "deg", {"rad": (0, pi / 2)}),
    "r_med_geo": _distance("pc"),
    "distance": _distance(None),
    "r_med_photogeo": _distance("pc"),
    "r_est": _distance("pc"),
    "parallax": _PARALLAX,
    "parallax_dr2": _PARALLAX,
    "parallax_over_error": Quantity("", -inf, inf, ""),
    "pmra": _MOTION,
    "pmdec": _MOTION,
    "v_rad": _VELOCITY,
    "spare_v_rad": _VELOCITY,
    **dict.fromkeys(CORRELATIONS, Quantity("", -1, 1, "")),
    **dict.fromkeys(UVW, _VELOCITY),
    "teff": Quantity("K", 1000, 200_000, "K", {"log10(K)": (3, 5.5)}),
    "logg": Quantity("dex", -2, 9.9, "dex"),
    "snr": Quantity("", 0, 1e9, ""),
    "age": Quantity("Gyr", 1e-6, 990, "Gyr", _AGE_UNITS, rare=90),
}
DISTANCES = ("r_med_geo", "distance", "r_med_photogeo", "r_est")
_WITHOUT_ERROR = ("ra", "dec", "snr", "parallax_over_error", *CORRELATIONS)
ERROR_OF = {name: f"e_{name}" for name in QUANTITIES if name not in _WITHOUT_ERROR}
VALUE_OF = {error: name for name, error in ERROR_OF.items()}

# Abundances are screened together with their errors and flags, so any value may pass here.
_ABUNDANCE = Quantity("dex", -inf, inf, "dex")

_FEWEST_TO_JUDGE = 10
_SUSPICIOUS_SHARE = 0.9


def quantity_of(name: str) -> Quantity:
    """Of a value or its error."""
    return QUANTITIES.get(name.removeprefix("e_"), _ABUNDANCE)


def flag_column(element: str) -> str:
    return f"{abundance_column(element)}_flags"


def limit_column(element: str) -> str:
    return f"{abundance_column(element)}_limit"


def mappable_names() -> list[str]:
    """The keys of the settings' table of columns."""
    ratios = [f"{x.lower()}_{y}" for x in SYMBOLS for y in ("h", "fe") if (x, y) != ("Fe", "fe")]
    forms = ("{}", "e_{}", "{}_flags", "{}_limit")
    names = [*IDS, "flag_bad", *QUANTITIES, *VALUE_OF, *(f"{name}_limit" for name in ERROR_OF)]
    return names + [form.format(ratio) for form in forms for ratio in ratios]


def dtype_of(name: str) -> type[np.floating]:
    return np.float64 if name in ("ra", "dec") else np.float32


def lookalike_unit(quantity: Quantity, values: Floats) -> str | None:
    """Another unit that would explain nearly all of the values."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if len(sizes) < _FEWEST_TO_JUDGE:
        return None
    for unit, (low, high) in quantity.lookalikes.items():
        if np.mean((sizes >= low) & (sizes <= high)) > _SUSPICIOUS_SHARE:
            return unit
    return None
