"""[X/H], [X/Fe] and log epsilon: the Sun's abundances, and which of them a column can hold."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.catalog.quantities import MIN_VALUES_TO_CHECK, SCALES, AbundanceScale
from nmf_core.columns import SYMBOLS

SolarScale = Literal["asplund2009", "asplund2021", "grevesse2007"]

# log epsilon in the order of SYMBOLS, from Li to U. The photosphere's, or else the meteorites'.
_SOLAR: dict[SolarScale, str] = {
    # Asplund, Grevesse, Sauval and Scott 2009, ARA&A 47, 481
    "asplund2009": """
        1.05 1.38 2.70 8.43 7.83 8.69 4.56 7.93 6.24 7.60 6.45 7.51 5.41 7.12 5.50 6.40 5.03 6.34
        3.15 4.95 3.93 5.64 5.43 7.50 4.99 6.22 4.19 4.56 3.04 3.65 2.30 3.34 2.54 3.25 2.52 2.87
        2.21 2.58 1.46 1.88 nan 1.75 0.91 1.57 0.94 1.71 0.80 2.04 1.01 2.18 1.55 2.24 1.08 2.18
        1.10 1.58 0.72 1.42 nan 0.96 0.52 1.07 0.30 1.10 0.48 0.92 0.10 0.84 0.10 0.85 -0.12 0.85
        0.26 1.40 1.38 1.62 0.92 1.17 0.90 1.75 0.65 0.02 -0.54""",
    # Asplund, Amarsi and Grevesse 2021, A&A 653, A141
    "asplund2021": """
        0.96 1.38 2.70 8.46 7.83 8.69 4.40 8.06 6.22 7.55 6.43 7.51 5.41 7.12 5.31 6.38 5.07 6.30
        3.14 4.97 3.90 5.62 5.42 7.46 4.94 6.20 4.18 4.56 3.02 3.62 2.30 3.34 2.54 3.12 2.32 2.83
        2.21 2.59 1.47 1.88 nan 1.75 0.78 1.57 0.96 1.71 0.80 2.02 1.01 2.18 1.55 2.22 1.08 2.27
        1.11 1.58 0.75 1.42 nan 0.95 0.52 1.08 0.31 1.10 0.48 0.93 0.11 0.85 0.10 0.85 -0.15 0.79
        0.26 1.35 1.32 1.61 0.91 1.17 0.92 1.95 0.65 0.03 -0.54""",
    # Grevesse, Asplund and Sauval 2007, Space Science Reviews 130, 105
    "grevesse2007": """
        1.05 1.38 2.70 8.39 7.78 8.66 4.56 7.84 6.17 7.53 6.37 7.51 5.36 7.14 5.50 6.18 5.08 6.31
        3.17 4.90 4.00 5.64 5.39 7.45 4.92 6.23 4.21 4.60 2.88 3.58 2.29 3.33 2.56 3.25 2.60 2.92
        2.21 2.58 1.42 1.92 nan 1.84 1.12 1.66 0.94 1.77 1.60 2.00 1.00 2.19 1.51 2.24 1.07 2.17
        1.13 1.70 0.58 1.45 nan 1.00 0.52 1.11 0.28 1.14 0.51 0.93 0.00 1.08 0.06 0.88 -0.17 1.11
        0.23 1.25 1.38 1.64 1.01 1.13 0.90 2.00 0.65 0.06 -0.52""",
}
SOLAR_ABUNDANCES = {
    name: dict(zip(SYMBOLS, map(float, values.split()), strict=True))
    for name, values in _SOLAR.items()
}
DEFAULT_SOLAR_SCALE: SolarScale = "asplund2009"

SCALE_LABELS: dict[AbundanceScale, str] = {"h": "[X/H]", "fe": "[X/Fe]", "logeps": "log epsilon"}

_FOLLOW_IRON = ("Ca", "Sc", "Ti", "V", "Cr", "Mn", "Co", "Ni")
"""Their [X/Fe] stays near 0 in every population, unlike that of O, Mg or Ce."""
_SHOW_THE_SCALE = ("Mg", "Si", *_FOLLOW_IRON)

# The ranges in which the median of a column can lie, in dex.
_X_H = (-7, 2)
_FE_H = (-7, 1)
_X_FE = (-3.5, 5)
_X_FE_NEAR_IRON = (-1.5, 1.5)
_MEDIAN_X_FE = 1.0
"""No population's median over the elements of `_SHOW_THE_SCALE` is further from 0."""
_LEAST_IRON_SPREAD = 0.1
"""In dex. A smaller spread may be noise, which the other elements need not follow."""


def without_placeholders(values: Floats, scale: AbundanceScale | None = None) -> Floats:
    """Replace by NaN the values such as 9.99 and -9 that stand for no abundance."""
    highest = 9 if scale in ("h", "fe") else 9.9
    return np.where((values > -9) & (values < highest), values, np.nan)


def to_x_h(
    values: Floats,
    element: str,
    scale: AbundanceScale,
    fe_h: Floats,
    sun: SolarScale = DEFAULT_SOLAR_SCALE,
) -> Floats:
    """Convert a column to [X/H]. `fe_h` is the iron that [X/Fe] is relative to."""
    if scale == "logeps":
        # In double precision, or 7.3 - 7.6 would fall on the other side of a limit of -0.3.
        exact = without_placeholders(values).astype(float).round(6)
        return np.asarray(exact - SOLAR_ABUNDANCES[sun][element], values.dtype)
    return values + fe_h if scale == "fe" else values


def is_possible(values: Floats, element: str, scale: AbundanceScale, fe_h: Floats) -> bool:
    """Return whether a column's typical value is one that stars can have on this scale.

    `fe_h` is NaN where it is unknown. A column without values is possible.
    """
    # Each value counts once, so that an unknown placeholder cannot outvote the measurements.
    values, first = np.unique(without_placeholders(values, scale), return_index=True)
    x_h = to_x_h(values, element, scale, fe_h[first])
    x_fe = values if scale == "fe" else x_h - fe_h[first]
    if element == "Fe":
        return _within(x_h, _FE_H)
    # Lithium keeps its primordial value however little iron there is.
    ratios = _X_FE_NEAR_IRON if element in _FOLLOW_IRON else _X_FE
    return _within(x_h, _X_H) and (element == "Li" or _within(x_fe, ratios))


def follows_iron(values: Floats, element: str, scale: AbundanceScale, fe_h: Floats) -> bool:
    """Return whether nearly every star has [X/Fe] near 0, as a column of magnitudes would not."""
    x_fe = to_x_h(without_placeholders(values), element, scale, fe_h) - fe_h
    x_fe = x_fe[np.isfinite(x_fe)]
    return bool(len(x_fe) and np.mean(np.abs(x_fe) < _X_FE_NEAR_IRON[1]) > 0.9)


def scale_of_iron(values: Floats) -> AbundanceScale | None:
    """Return whether a column of iron holds [Fe/H] or log epsilon; None if it can be neither."""
    unknown = np.full(len(values), np.nan)
    fitting: list[AbundanceScale] = [
        s for s in ("h", "logeps") if is_possible(values, "Fe", s, unknown)
    ]
    return fitting[0] if fitting and np.isfinite(without_placeholders(values)).any() else None


def only_scale(columns: Mapping[str, Floats], fe_h: Floats) -> AbundanceScale | None:
    """Return the one scale on which all of a table's columns can be, if their values leave one.

    `columns` holds the values by element, and `fe_h` is NaN where it is unknown.
    """
    telling = {x: without_placeholders(v) for x, v in columns.items() if x in _SHOW_THE_SCALE}
    if not telling:
        return None
    if np.isnan(fe_h).all():  # only log epsilon then shows, by being too large for a ratio
        return "logeps" if _median([_median(v) for v in telling.values()]) > _X_H[1] else None
    possible = [
        scale
        for scale in SCALES
        if abs(_median([_median(to_x_h(v, x, scale, fe_h) - fe_h) for x, v in telling.items()]))
        < _MEDIAN_X_FE
    ]
    if possible == ["h", "fe"]:
        return _scale_by_slope(telling, fe_h)
    return possible[0] if len(possible) == 1 else None


def _scale_by_slope(columns: Mapping[str, Floats], fe_h: Floats) -> AbundanceScale | None:
    """Against [Fe/H], the elements near iron have a slope near 1 in [X/H] and near 0 in [X/Fe]."""
    from scipy.stats import linregress

    votes: list[AbundanceScale | None] = []
    for element, values in columns.items():
        both = np.isfinite(values + fe_h)
        if element not in _FOLLOW_IRON or both.sum() < MIN_VALUES_TO_CHECK:
            continue
        if np.std(fe_h[both]) > _LEAST_IRON_SPREAD:
            line = linregress(fe_h[both], values[both])
            low, high = line.slope - 3 * line.stderr, line.slope + 3 * line.stderr
            # Errors in [Fe/H] lower the slope, so a low one must be low by more.
            votes.append("h" if low > 0.55 else "fe" if high < 0.25 else None)
    sure = [vote for vote in votes if vote]
    return sure[0] if len(sure) >= 2 and len(set(sure)) == 1 else None


def _median(values: Floats | list[float]) -> float:
    finite = np.asarray(values)[np.isfinite(values)]
    return float(np.median(finite)) if len(finite) else np.nan


def _within(values: Floats, bounds: tuple[float, float]) -> bool:
    median = _median(values)
    return bool(np.isnan(median) or bounds[0] < median < bounds[1])
