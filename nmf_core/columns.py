"""Every column's name, label, unit and meaning. Axes, docs and export metadata read them here."""

import re
from dataclasses import dataclass
from functools import lru_cache

ELEMENTS = (
    "O", "Mg", "Al", "Si", "S", "K", "Ca", "Ti", "V", "Cr", "Mn", "Fe", "Co", "Ni", "Ce", "Nd",
)  # fmt: skip
"""The papers' 16 elements, by atomic number."""

SYMBOLS = tuple(re.findall("[A-Z][a-z]?",
    "LiBeBCNOFNeNaMgAlSiPSClArKCaScTiVCrMnFeCoNiCuZnGaGeAsSeBrKrRbSrYZrNbMoTcRuRhPdAgCdInSnSbTeIXe"
    "CsBaLaCePrNdPmSmEuGdTbDyHoErTmYbLuHfTaWReOsIrPtAuHgTlPbBiThU",
))  # fmt: skip
"""Every element that can be fitted, by atomic number."""

AMPLITUDES = ("A_cc", "A_Ia")
"""The columns of the two-process model's amplitudes."""

ANOMALIES, PROCESSES = "Anomalies", "Two processes"
"""The topics of the columns that a store computes on first use."""

CARRIED = "Catalogue"
"""The topic of columns that were carried over from an input file."""


@dataclass(frozen=True)
class Column:
    """The description of one column.

    Attributes
    ----------
    name : str
        Its name in stores, expressions and exports.
    label : str
        Its name on axes and in menus.
    unit : str
        Its unit, as astropy parses it; empty for pure numbers and text.
    meaning : str
        What it holds, in one line.
    topic : str
        The heading under which it is listed.
    log : bool
        Whether its values span decades, so that an axis starts out logarithmic.
    """

    name: str
    label: str
    unit: str
    meaning: str
    topic: str
    log: bool = False

    @property
    def title(self) -> str:
        """The label with its unit, as on an axis."""
        return (
            f"{self.label} ({_UNIT_LABELS.get(self.unit, self.unit)})" if self.unit else self.label
        )


_UNIT_LABELS = {"km2/s2": "km²/s²", "km/(s kpc)": "km/s/kpc"}

_TOPICS: dict[str, list[tuple[str, str, str, str]]] = {
    "Identity": [
        ("star_id", "Star", "", "The catalogue's id, as text; empty where it gives none"),
        ("sdss_id", "SDSS id", "", "SDSS-V id, as text"),
        ("apogee_id", "APOGEE id", "", "2MASS-style APOGEE name"),
        ("galah_id", "GALAH id", "", "GALAH sobject_id, as text"),
        ("gaia_id", "Gaia DR3 id", "", "Gaia DR3 source id, as text"),
    ],
    "Fit": [
        ("fit_status", "Fit status", "", "'ok', or why fractions are missing or withheld"),
        ("chi2", "χ²", "", "Sum of squared residuals over their errors"),
        ("chi2_red", "Reduced χ²", "", "chi2 / (measured elements - M)"),
        ("amplitude", "Amplitude", "dex", "Sum of the star's coefficients f"),
        ("offset", "Offset", "dex", "Subtracted from the star's [X/H] before the fit"),
        ("group", "Group", "", "k-means group of the fractions, from 0; none if the star is cut"),
    ],
    ANOMALIES: [
        ("anomaly", "Largest anomaly", "", "The star's anomaly of the largest size, with its sign"),
    ],
    PROCESSES: [
        ("A_cc", "A_cc", "", "Core-collapse amplitude of the two-process model; the Sun has 1"),
        ("A_Ia", "A_Ia", "", "Type Ia amplitude of the two-process model; the Sun has 1"),
    ],
    "Position and velocity": [
        ("R", "R", "kpc", "Galactocentric cylindrical radius"),
        ("x", "x", "kpc", "Galactocentric x; the Sun is at positive x"),
        ("y", "y", "kpc", "Galactocentric y, along the Sun's rotation"),
        ("z", "z", "kpc", "Height above the plane"),
        ("abs_z", "|z|", "kpc", "Distance from the plane"),
        ("v_R", "v_R", "km/s", "Radial velocity in the Galaxy, positive outward"),
        ("v_phi", "v_φ", "km/s", "Rotation velocity, positive for the disc"),
        ("v_z", "v_z", "km/s", "Vertical velocity"),
    ],
    "Orbit": [
        ("L_z", "L_z", "kpc km/s", "Angular momentum, positive for the disc"),
        ("J_R", "J_R", "kpc km/s", "Radial action"),
        ("J_z", "J_z", "kpc km/s", "Vertical action"),
        ("energy", "Energy", "km2/s2", "Orbital energy, zero at infinity"),
        ("ecc", "Eccentricity", "", "(r_apo - r_peri) / (r_apo + r_peri)"),
        ("eta", "Circularity η", "", "L_z over that of the circular orbit of equal energy"),
        ("z_max", "z_max", "kpc", "Greatest height reached"),
        ("r_peri", "r_peri", "kpc", "Pericentre"),
        ("r_apo", "r_apo", "kpc", "Apocentre"),
        ("nu_z", "ν_z", "km/(s kpc)", "Vertical frequency in the plane at the star's R"),
        ("R_guide", "Guiding radius", "kpc", "Radius of the circular orbit of equal |L_z|"),
        ("orbit_status", "Orbit status", "", "'ok', or why the star has no orbit"),
    ],
    "Star": [
        ("age", "Age", "Gyr", "Age, as catalogued"),
        ("e_age", "Age error", "Gyr", "Error of age; the mean of the two sides where they differ"),
        ("teff", "T_eff", "K", "Effective temperature"),
        ("e_teff", "T_eff error", "K", "Error of teff"),
        ("logg", "log g", "dex", "Surface gravity, cgs"),
        ("e_logg", "log g error", "dex", "Error of logg"),
        ("snr", "S/N", "", "Signal-to-noise ratio of the spectrum"),
    ],
    "Astrometry": [
        ("ra", "RA", "deg", "Right ascension, ICRS"),
        ("dec", "Dec", "deg", "Declination, ICRS"),
        ("gal_l", "Galactic l", "deg", "Galactic longitude, from 0 to 360"),
        ("gal_b", "Galactic b", "deg", "Galactic latitude"),
        ("distance", "Distance", "kpc", "Distance from the Sun, as used for the orbit"),
        ("e_distance", "Distance error", "kpc", "Error of distance"),
        ("parallax", "Parallax", "mas", "Parallax"),
        ("e_parallax", "Parallax error", "mas", "Error of parallax"),
        ("pmra", "μ_α cos δ", "mas/yr", "Proper motion in right ascension, times cos(dec)"),
        ("e_pmra", "μ_α cos δ error", "mas/yr", "Error of pmra"),
        ("pmdec", "μ_δ", "mas/yr", "Proper motion in declination"),
        ("e_pmdec", "μ_δ error", "mas/yr", "Error of pmdec"),
        ("v_rad", "Line-of-sight velocity", "km/s", "Barycentric radial velocity"),
        ("e_v_rad", "Line-of-sight velocity error", "km/s", "Error of v_rad"),
        ("pmra_pmdec_corr", "μ_α, μ_δ correlation", "", "Of the errors of pmra and pmdec"),
        ("parallax_pmra_corr", "ϖ, μ_α correlation", "", "Of the errors of parallax and pmra"),
        ("parallax_pmdec_corr", "ϖ, μ_δ correlation", "", "Of the errors of parallax and pmdec"),
        ("U", "U", "km/s", "Velocity relative to the Sun, toward the Galactic centre"),
        ("e_U", "U error", "km/s", "Error of U"),
        ("V", "V", "km/s", "Velocity relative to the Sun, along the Galaxy's rotation"),
        ("e_V", "V error", "km/s", "Error of V"),
        ("W", "W", "km/s", "Velocity relative to the Sun, toward the north Galactic pole"),
        ("e_W", "W error", "km/s", "Error of W"),
    ],
    "Origin": [
        ("synthetic", "Synthetic", "", "In exports of synthetic stores only, and always true"),
    ],
}
_TOPICS["Errors"] = [
    (f"e_{name}", f"{label} error", unit, f"Error of {name}, from redrawing the astrometry")
    for name, label, unit, _ in _TOPICS["Position and velocity"] + _TOPICS["Orbit"]
    if name not in ("abs_z", "orbit_status")
]
# Stores and saved views of the first release may have columns of their own with these names.
_UNRESERVED = {
    "R_guide", "gal_l", "gal_b", "U", "V", "W", "e_U", "e_V", "e_W",
    "pmra_pmdec_corr", "parallax_pmra_corr", "parallax_pmdec_corr",
    *(row[0] for row in _TOPICS["Errors"]),
}  # fmt: skip
_LOGARITHMIC = {"chi2", "chi2_red", "J_R", "J_z", "z_max"}
_FIXED = {
    row[0]: Column(*row, topic=topic, log=row[0] in _LOGARITHMIC)
    for topic, rows in _TOPICS.items()
    for row in rows
}

_X = f"({'|'.join(SYMBOLS).lower()})"
# In a label or meaning, {} stands for the element's symbol or the channel's number.
_FAMILIES = [
    (r"f(\d+)", "f{}", "", "Fraction of channel {}; a star's fractions sum to 1", "Channels"),
    (r"e_f(\d+)", "f{} error", "", "Error of f{}, from the abundances' errors and gaps", "Fit"),
    (f"{_X}_h", "[{}/H]", "dex", "Measured abundance of {}", "[X/H]"),
    (f"{_X}_fe", "[{}/Fe]", "dex", "[{}/H] - [Fe/H]", "[X/Fe]"),
    (f"e_{_X}_h", "[{}/H] error", "dex", "Error of [{}/H]", "Errors"),
    (f"{_X}_h_model", "[{}/H] model", "dex", "[{}/H] that the channels generate", "Model"),
    (f"{_X}_h_resid", "[{}/H] residual", "dex", "Measured - model [{}/H]", "Residuals"),
    (
        f"{_X}_h_anomaly",
        "{} anomaly",
        "",
        "Measured [{}/H] - what the star's other elements predict, in standard deviations",
        ANOMALIES,
    ),
    (
        f"{_X}_h_process_resid",
        "[{}/H] two-process residual",
        "dex",
        "Measured [{}/H] - that of the two-process model",
        PROCESSES,
    ),
]


@lru_cache(4096)  # bounded, because visitors make up names
def describe(name: str) -> Column:
    """Look up a column's description.

    Parameters
    ----------
    name : str
        The column's name. One that is not a standard name is taken for a carried column.

    Returns
    -------
    Column
        Its label, unit and meaning.
    """
    if name in _FIXED:
        return _FIXED[name]
    for pattern, label, unit, meaning, topic in _FAMILIES:
        if match := re.fullmatch(pattern, name):
            member = match[1].capitalize()
            return Column(name, label.format(member), unit, meaning.format(member), topic)
    return Column(name, name, "", "Carried over from the catalogue", CARRIED)


def is_ours(name: str) -> bool:
    """Return whether a name is reserved for a standard column, in any case, which FITS ignores.

    A few names are taken only in a table that has that column, so check the table's names too.
    """
    lower = name.lower()
    if lower in map(str.lower, _UNRESERVED) or is_on_demand(name):
        return False
    return lower in map(str.lower, _FIXED) or describe(lower).topic != CARRIED


def is_on_demand(name: str) -> bool:
    """Return whether a name, in any case, is that of a column which takes time on first use."""
    lower = name.lower()
    return lower in map(str.lower, AMPLITUDES) or describe(lower).topic in (ANOMALIES, PROCESSES)


def anomaly_column(element: str) -> str:
    """Return the name of the column of an element's anomalies, such as mn_h_anomaly."""
    return f"{abundance_column(element)}_anomaly"


def abundance_column(element: str) -> str:
    """Return the name of an element's [X/H] column, such as mg_h."""
    return f"{element.lower()}_h"


def error_column(element: str) -> str:
    """Return the name of the column of an element's errors, such as e_mg_h."""
    return f"e_{element.lower()}_h"


def fraction_columns(n_channels: int) -> list[str]:
    """Return the names of the fractions' columns, f1..fM."""
    return [f"f{number}" for number in range(1, n_channels + 1)]


def depends_on_model(name: str) -> bool:
    """Return whether the column's values change with M."""
    return describe(name).topic in ("Channels", "Fit", "Model", "Residuals")
