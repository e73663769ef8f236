"""The surveys that are recognised. A new one is one more profile here."""

from collections.abc import Collection
from dataclasses import replace

from nmf_core.catalog.profiles import Profile, Spelling, bailer_jones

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
        "v_rad": Spelling("vhelio_avg", error="verr"),
        "flag_bad": Spelling("aspcapflag", bits=1 << 23),  # STAR_BAD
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
        **{name: Spelling(f"gaiaedr3_{name}") for name in ("parallax", "pmra", "pmdec")},
        "r_med_geo": bailer_jones("gaiaedr3_r_med_geo", "pc"),
        "r_med_photogeo": bailer_jones("gaiaedr3_r_med_photogeo", "pc"),
    },
)

_APOGEE_DR16 = replace(
    _APOGEE,
    name="apogee-dr16",
    title="APOGEE DR16",
    signatures=({"apogee_id", "gaia_r_est"}, {"vhelio_avg", "gaia_pmra"}),
    columns={
        **_APOGEE.columns,
        **{name: Spelling(f"gaia_{name}") for name in ("parallax", "pmra", "pmdec")},
        "r_est": bailer_jones("gaia_r_est", "pc"),
    },
)

_GALAH_DR4 = Profile(
    "galah-dr4",
    "GALAH DR4",
    ({"snr_px_ccd3"}, {"rv_comp_1"}, {"sobject_id", "tmass_id"}, {"flag_sp", "gaiadr3_source_id"}),
    {
        "snr": Spelling("snr_px_ccd3"),
        "v_rad": Spelling("rv_comp_1"),
        "spare_v_rad": Spelling("rv_gaia_dr3"),
        "distance": bailer_jones("r_med", "pc"),
        "age": Spelling("age", "Gyr"),
        "flag_bad": Spelling("flag_sp"),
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
        "snr": Spelling("snr_c3_iraf"),
        "ra": Spelling("ra_dr2"),
        "dec": Spelling("dec_dr2"),
        "v_rad": Spelling("rv_galah"),
        "r_est": bailer_jones("r_est_dr2", "pc"),
        "flag_bad": Spelling("flag_sp"),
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
    {"distance": Spelling("distance", "kpc"), "age": Spelling("age", "Gyr")},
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
        {"age": Spelling("age", "Gyr", sides=("e_n_age", "e_p_age"))},
    ),
    Profile(
        "astronn",
        "astroNN",
        ({"apogee_id", "weighted_dist"}, {"apogee_id", "age_lowess_correct"}),
        {
            "distance": Spelling("weighted_dist", "pc"),
            "age": Spelling("age_lowess_correct", "Gyr", error="age_total_error"),
        },
        ignored=("source_id",),  # the file does not say of which Gaia release
    ),
    Profile(
        "bstep",
        "GALAH DR3 ages",
        ({"age_bstep"}, {"distance_bstep"}),
        {"age": Spelling("age_bstep", "Gyr"), "distance": Spelling("distance_bstep", "kpc")},
    ),
)
"""Their columns are known in a file of their own, and merged into any other."""


def profiles_for(keys: Collection[str], survey: str) -> list[Profile]:
    """Those that apply to a header, the main survey's first. `survey` is the user's setting."""
    if survey == "none":
        return []
    main = [
        p for p in SURVEYS.values() if survey == p.name or (survey == "auto" and p.recognises(keys))
    ]
    return main[:1] + [profile for profile in _COMPANIONS if profile.recognises(keys)]
