"""How a survey's files are described, and the spellings that any table may use."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Spelling:
    """A column that holds one of ours. Names are keys, as `header.split_name` makes them."""

    key: str
    unit: str = ""
    """As documented, if the name fixes it."""
    error: str = ""
    """If none of ERRORS finds it."""
    bounds: tuple[str, ...] = ()
    """The 16th and 84th percentiles."""
    sides: tuple[str, ...] = ()
    """A lower and an upper column that are bounds, unless their values show them to be errors."""
    bits: int | None = None
    """Of a flag, those that count; by default all."""


@dataclass(frozen=True)
class Profile:
    name: str
    title: str
    signatures: tuple[set[str], ...]
    """A file is the survey's if it has every column of one of these."""
    columns: Mapping[str, Spelling] = field(default_factory=dict)
    """By our name. They go before the usual spellings."""
    ignored: tuple[str, ...] = ()
    """Columns that the usual spellings would misread."""
    over_iron: bool = False
    """Whether the survey's own abundances are its [X/Fe] columns."""
    cuts_bad_stars: bool = False
    flag_meanings: Mapping[int, str] = field(default_factory=dict)
    """What each bit of an element's flags means."""
    note_on_cuts: str = ""
    """Shown when the papers' cuts are applied."""
    trusted_units: bool = True
    """Whether the header's units go before the documented ones."""
    motions_in: str = ""
    """The companion file with the proper motions, if the main file has none."""

    def recognises(self, keys: Collection[str]) -> bool:
        return any(signature.issubset(keys) for signature in self.signatures)


def bailer_jones(key: str, unit: str = "") -> Spelling:
    """A distance whose percentiles have lo and hi in place of its med or est."""
    centre = "_med" if "_med" in key else "_est"
    return Spelling(key, unit, bounds=(key.replace(centre, "_lo"), key.replace(centre, "_hi")))


def _plain(keys: str, unit: str = "") -> tuple[Spelling, ...]:
    return tuple(Spelling(key, unit) for key in keys.split())


USUAL: dict[str, tuple[Spelling, ...]] = {
    # Not ID, Name or Star: they often restart in each cluster, and repeats are merged.
    "star_id": _plain("star_id"),
    "sdss_id": _plain("sdss_id"),
    "apogee_id": _plain("apogee_id sdss4_apogee_id apogee"),
    "gaia_id": _plain(
        "gaia_id gaia_dr3_source_id gaiadr3_source_id gaiaedr3_source_id dr3_source_id gaiadr3 "
        "gaia_dr3 gaiaedr3 gaia_source_id source_id"
    ),
    "galah_id": _plain("galah_id sobject_id"),
    "flag_bad": _plain("flag_bad"),
    "synthetic": _plain("synthetic"),
    "ra": _plain("ra ra_icrs raj2000 ra_j2000") + _plain("radeg ra_deg", "deg"),
    "dec": _plain("dec de_icrs dec_icrs dej2000 decj2000 dec_j2000 de")
    + _plain("dedeg decdeg dec_deg", "deg"),
    "r_med_geo": (bailer_jones("r_med_geo"), Spelling("rgeo")),
    "distance": _plain("distance dist")
    + _plain("distance_kpc dist_kpc", "kpc")
    + _plain("distance_pc dist_pc", "pc"),
    "r_med_photogeo": (bailer_jones("r_med_photogeo"), Spelling("rpgeo")),
    "r_est": (bailer_jones("r_est"),),
    "parallax": _plain("parallax plx"),
    "parallax_dr2": (Spelling("parallax_dr2", "mas", error="parallax_error_dr2"),),
    "parallax_over_error": _plain("parallax_over_error rplx"),
    "pmra": _plain("pmra pm_ra pmra_cosdec pm_ra_cosdec"),
    "pmdec": _plain("pmdec pmde pm_dec pm_de"),
    "v_rad": _plain("v_rad vrad hrv rv radial_velocity vhelio v_helio vlos v_los"),
    "pmra_pmdec_corr": _plain("pmra_pmdec_corr pmrapmdecor"),
    "parallax_pmra_corr": _plain("parallax_pmra_corr plxpmracor"),
    "parallax_pmdec_corr": _plain("parallax_pmdec_corr plxpmdecor"),
    "teff": _plain("teff t_eff"),
    "logg": _plain("logg log_g"),
    "snr": _plain("snr s_n"),
    "age": (Spelling("age", sides=("e_n_age", "e_p_age")), Spelling("age_gyr", "Gyr")),
}
"""In order of preference."""

VELOCITY_NAMES = (
    "{}_helio", "{}helio", "{}_hel", "{}hel", "{}vel", "{}_vel", "vel_{}", "{}_lsr", "{}lsr",
    "{0}{0}", "{}",
)  # fmt: skip
"""In order of preference, with u, v and w in turn for {}. All three must be spelt alike."""

# In these, {} is the key of the value.
ERRORS = ("e_{}", "{}_error", "{}_err", "err_{}", "error_{}", "{}err", "{}_unc", "{}_uncertainty")
FLAGS = ("{}_flags", "{}_flag", "flag_{}")
LIMIT_SIGNS = ("l_{}", "{}_limit")
"""Blank, 0 or false for an ordinary measurement."""
# Beside an age or a distance these are more often a method's code or a confidence bound.
ABUNDANCE_SIGNS = (
    *LIMIT_SIGNS, "f_{}", "limit_{}", "{}_lim", "lim_{}", "{}_ul", "ul_{}", "{}_ulim", "{}_uplim",
    "{}_upper_limit", "{}_upperlimit", "{}_lower_limit", "{}_lowerlimit",
)  # fmt: skip


def ratio_spellings(element: str, reference: str) -> tuple[Spelling, ...]:
    """Of [element/reference], where the reference is h or fe."""
    x = element.lower()
    # Run together, a one-letter symbol over hydrogen is a molecule or a column density.
    compact = f"{x}{reference}" if len(x + reference) > 2 else ""
    return _plain(f"{x}_{reference} {compact}")
