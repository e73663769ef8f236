"""The surveys that are recognised, the usual column names, and where the files are published.

A new survey is one more `Profile` in `SURVEYS`.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class ColumnAlias:
    """A file's name for one of our columns. Names are keys, as `split_name` makes them."""

    key: str
    unit: str = ""
    """As documented, if the name fixes it."""
    error: str = ""
    """If none of ERROR_PATTERNS finds it."""
    bounds: tuple[str, ...] = ()
    """The 16th and 84th percentiles."""
    sides: tuple[str, ...] = ()
    """A lower and an upper column that are bounds, unless their values show them to be errors."""
    bits: int | None = None
    """Of a flag, those that count; by default all."""


@dataclass(frozen=True)
class Profile:
    """How to recognise a survey's files, and what their columns mean."""

    name: str
    title: str
    signatures: tuple[set[str], ...]
    """A file is the survey's if it has every column of one of these."""
    columns: Mapping[str, ColumnAlias] = field(default_factory=dict)
    """By our name. They go before the usual aliases."""
    ignored: tuple[str, ...] = ()
    """Columns that the usual aliases would misread."""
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
        """Return whether a file with these column keys is the survey's."""
        return any(signature.issubset(keys) for signature in self.signatures)


def _bailer_jones(key: str, unit: str = "") -> ColumnAlias:
    """Return the alias of a distance whose percentiles have lo and hi in place of med or est."""
    centre = "_med" if "_med" in key else "_est"
    return ColumnAlias(key, unit, bounds=(key.replace(centre, "_lo"), key.replace(centre, "_hi")))


def _plain(keys: str, unit: str = "") -> tuple[ColumnAlias, ...]:
    return tuple(ColumnAlias(key, unit) for key in keys.split())


USUAL_ALIASES: dict[str, tuple[ColumnAlias, ...]] = {
    "star_id": _plain("star_id"),
    # Unlike an id, a name merges no rows, since it often starts again in each cluster.
    "name": _plain(
        "name star star_name starname starid object object_name objname target id identifier "
        "designation simbad_name simbadname cname hd hip 2mass kic epic tic"
    ),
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
    "r_med_geo": (_bailer_jones("r_med_geo"), ColumnAlias("rgeo")),
    "distance": _plain("distance dist")
    + _plain("distance_kpc dist_kpc", "kpc")
    + _plain("distance_pc dist_pc", "pc"),
    "r_med_photogeo": (_bailer_jones("r_med_photogeo"), ColumnAlias("rpgeo")),
    "r_est": (_bailer_jones("r_est"),),
    "parallax": _plain("parallax plx"),
    "parallax_dr2": (ColumnAlias("parallax_dr2", "mas", error="parallax_error_dr2"),),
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
    "age": (ColumnAlias("age", sides=("e_n_age", "e_p_age")), ColumnAlias("age_gyr", "Gyr")),
}
"""In order of preference."""

VELOCITY_NAMES = (
    "{}_helio", "{}helio", "{}_hel", "{}hel", "{}vel", "{}_vel", "vel_{}", "{}_lsr", "{}lsr",
    "{0}{0}", "{}",
)  # fmt: skip
"""In order of preference, with u, v and w in turn for {}. All three must be spelt alike."""

# In these, {} is the key of the value.
ERROR_PATTERNS = (
    "e_{}",
    "{}_error",
    "{}_err",
    "err_{}",
    "error_{}",
    "{}err",
    "{}_unc",
    "{}_uncertainty",
    "err{}",
    "e{}",
    "{}_e",
    "unc_{}",
)
SCATTER_PATTERNS = (
    "sig_{}", "sig{}", "sigma_{}", "sigma{}", "{}_sig", "{}_sigma", "s_{}", "s{}", "sd_{}", "{}_sd",
    "std_{}", "{}_std", "rms_{}", "{}_rms",
)  # fmt: skip
"""An abundance's scatter from line to line, which is its error only where it has no other."""
FLAG_PATTERNS = ("{}_flags", "{}_flag", "flag_{}")
LIMIT_SIGNS = ("l_{}", "{}_limit")
"""Blank, 0 or false for an ordinary measurement."""
# Beside an age or a distance these are more often a method's code or a confidence bound.
ABUNDANCE_SIGNS = (
    *LIMIT_SIGNS, "f_{}", "limit_{}", "{}_lim", "lim_{}", "{}_ul", "ul_{}", "{}_ulim", "{}_uplim",
    "{}_upper_limit", "{}_upperlimit", "{}_lower_limit", "{}_lowerlimit", "ul{}", "lim{}", "{}lim",
    "uplim_{}", "upper_combined_{}", "upper_limit_{}",
)  # fmt: skip


_MILKY_WAY_MAPPER = Profile(
    "mwm",
    "Milky Way Mapper DR19 or DR20",
    ({"sdss_id", "spectrum_pk"}, {"sdss_id", "sdss4_apogee_id", "mg_h_flags"}),
    flag_meanings={
        **{bit: f"upper limit, {bit + 1}% threshold" for bit in range(5)},
        5: "censored by Teff",
        6: "censored by low Teff and microturbulence",
        7: "unphysical",
        8: "at the grid's edge",
        9: "near the grid's edge",
        10: "unreliable at this Teff",
        11: "unreliable at this [M/H]",
    },
    note_on_cuts="The papers used Astra 0.5.0. DR19 and DR20 are Astra 0.6.0, which adds upper "
    "limits to the elements' flags, so the same cuts keep other stars than in the papers.",
)

_APOGEE = Profile(
    "apogee",
    "APOGEE",
    ({"aspcapflag"}, {"apogee_id", "extratarg"}, {"vhelio_avg"}),
    {
        "v_rad": ColumnAlias("vhelio_avg", error="verr"),
        "flag_bad": ColumnAlias("aspcapflag", bits=1 << 23),  # STAR_BAD
    },
    ignored=("gaia_source_id",),  # in DR16; of Gaia DR2, which numbers some stars differently
    over_iron=True,
    cuts_bad_stars=True,
)

_APOGEE_DR17 = replace(
    _APOGEE,
    name="apogee-dr17",
    title="APOGEE DR17",
    signatures=({"gaiaedr3_pmra"}, {"gaiaedr3_parallax"}, {"gaiaedr3_r_med_geo"}),
    columns={
        **_APOGEE.columns,
        **{name: ColumnAlias(f"gaiaedr3_{name}") for name in ("parallax", "pmra", "pmdec")},
        "r_med_geo": _bailer_jones("gaiaedr3_r_med_geo", "pc"),
        "r_med_photogeo": _bailer_jones("gaiaedr3_r_med_photogeo", "pc"),
    },
)

_APOGEE_DR16 = replace(
    _APOGEE,
    name="apogee-dr16",
    title="APOGEE DR16",
    signatures=({"apogee_id", "gaia_r_est"}, {"vhelio_avg", "gaia_pmra"}),
    columns={
        **_APOGEE.columns,
        **{name: ColumnAlias(f"gaia_{name}") for name in ("parallax", "pmra", "pmdec")},
        "r_est": _bailer_jones("gaia_r_est", "pc"),
    },
)

_GALAH_DR4 = Profile(
    "galah-dr4",
    "GALAH DR4",
    ({"snr_px_ccd3"}, {"rv_comp_1"}, {"sobject_id", "tmass_id"}, {"flag_sp", "gaiadr3_source_id"}),
    {
        "snr": ColumnAlias("snr_px_ccd3"),
        "v_rad": ColumnAlias("rv_comp_1"),
        "spare_v_rad": ColumnAlias("rv_gaia_dr3"),
        "distance": _bailer_jones("r_med", "pc"),
        "age": ColumnAlias("age", "Gyr"),
        "flag_bad": ColumnAlias("flag_sp"),
    },
    ignored=("flag_fe_h",),  # a bug sets it for up to a third of the stars
    over_iron=True,
    cuts_bad_stars=True,
    flag_meanings={
        0: "upper limit",
        1: "line undetectable",
        2: "no convergence",
        3: "above the range",
        4: "below the range",
        5: "C, N or O doubtful",
        6: "Li, Ca or Ba doubtful",
    },
    trusted_units=False,
    motions_in="galah_dr4_vac_wise_tmass_gaiadr3_240705.fits",
)

_GALAH_DR3 = Profile(
    "galah-dr3",
    "GALAH DR3",
    ({"snr_c3_iraf"}, {"rv_galah"}, {"flag_sp", "dr3_source_id"}),
    {
        "snr": ColumnAlias("snr_c3_iraf"),
        "ra": ColumnAlias("ra_dr2"),
        "dec": ColumnAlias("dec_dr2"),
        "v_rad": ColumnAlias("rv_galah"),
        "r_est": _bailer_jones("r_est_dr2", "pc"),
        "flag_bad": ColumnAlias("flag_sp"),
    },
    over_iron=True,
    cuts_bad_stars=True,
    flag_meanings={0: "upper limit", 5: "no reliable value"},
    motions_in="GALAH_DR3_VAC_GaiaEDR3_v2.fits",
)

_OUR_EXPORT = Profile(
    "decoded",
    "a table from decoded export",
    ({"star_id", "chi2_red", "orbit_status"},),
    {"distance": ColumnAlias("distance", "kpc"), "age": ColumnAlias("age", "Gyr")},
)

SURVEYS = {
    profile.name: profile
    for profile in (
        _OUR_EXPORT, _MILKY_WAY_MAPPER, _APOGEE_DR17, _APOGEE_DR16, _APOGEE, _GALAH_DR3, _GALAH_DR4,
    )
}  # fmt: skip
"""A file is of the first of these that recognises it."""

_COMPANIONS = (
    Profile(
        "starflow",
        "StarFlow",
        ({"age", "training_density"},),
        {"age": ColumnAlias("age", "Gyr", sides=("e_n_age", "e_p_age"))},
    ),
    Profile(
        "astronn",
        "astroNN",
        ({"apogee_id", "weighted_dist"}, {"apogee_id", "age_lowess_correct"}),
        {
            "distance": ColumnAlias("weighted_dist", "pc"),
            "age": ColumnAlias("age_lowess_correct", "Gyr", error="age_total_error"),
        },
        ignored=("source_id",),  # the file does not say of which Gaia release
    ),
    Profile(
        "bstep",
        "GALAH DR3 ages",
        ({"age_bstep"}, {"distance_bstep"}),
        {"age": ColumnAlias("age_bstep", "Gyr"), "distance": ColumnAlias("distance_bstep", "kpc")},
    ),
)
"""Their columns are known in a file of their own, and merged into any other."""


def profiles_for(keys: Collection[str], survey: str) -> list[Profile]:
    """Return the profiles that apply to a header, the main survey's first.

    `survey` is the user's setting: "auto", "none" or a profile's name.
    """
    if survey == "none":
        return []
    main = [
        p for p in SURVEYS.values() if survey == p.name or (survey == "auto" and p.recognises(keys))
    ]
    return main[:1] + [profile for profile in _COMPANIONS if profile.recognises(keys)]


@dataclass(frozen=True)
class PublishedFile:
    """A file that a survey publishes, and what it holds."""

    name: str
    holds: str
    folder: str
    """The address of its folder."""


@dataclass(frozen=True)
class Release:
    """The files that `decoded fetch` downloads for one data release."""

    catalog: PublishedFile
    companions: tuple[PublishedFile, ...]
    """Tables to join to the catalogue."""


_GALAH_DR4_FOLDER = "https://cloud.datacentral.org.au/teamdata/GALAH/public/GALAH_DR4/catalogs/"

RELEASES = {
    "dr19": Release(
        PublishedFile(
            "astraAllStarASPCAP-0.6.0.fits.gz",
            "Milky Way Mapper DR19",
            "https://dr19.sdss.org/sas/dr19/spectro/astra/0.6.0/summary/",
        ),
        (
            PublishedFile(
                "StarFlow_summary_v1_0_0.fits",
                "StarFlow's ages",
                "https://data.sdss.org/sas/dr19/vac/mwm/starflow/v1_0_0/",
            ),
        ),
    ),
    "dr17": Release(
        PublishedFile(
            "allStar-dr17-synspec_rev1.fits",
            "APOGEE DR17",
            "https://data.sdss.org/sas/dr17/apogee/spectro/aspcap/dr17/synspec_rev1/",
        ),
        (
            PublishedFile(
                "apogee_astroNN-DR17.fits",
                "astroNN's ages and distances",
                "https://data.sdss.org/sas/dr17/apogee/vac/apogee-astronn/",
            ),
        ),
    ),
    "galah4": Release(
        PublishedFile("galah_dr4_allstar_240705.fits", "GALAH DR4", _GALAH_DR4_FOLDER),
        (
            PublishedFile(
                "galah_dr4_vac_wise_tmass_gaiadr3_240705.fits",
                "Gaia's proper motions",
                _GALAH_DR4_FOLDER,
            ),
        ),
    ),
}
