"""One set of stars, written as each survey publishes its own, traps included.

Each function takes the stars, in our names and units, and returns its tables, the main one first.
"""

import numpy as np
import pandas as pd

SHARED = ("O", "Mg", "Al", "Si", "K", "Ca", "Ti", "V", "Cr", "Mn", "Fe", "Co", "Ni", "Ce")
FLAGGED_VALUE = 0.4
"""Believable, so that only the flag beside it says that it is no measurement."""


def _abundances(stars, value, error, flag, *, over_iron, missing=np.nan):
    """The patterns get the ratio's name, such as Mg_fe. Half of the gaps are flagged values."""
    columns = {}
    for element in SHARED:
        x = element.lower()
        is_ratio = over_iron and element != "Fe"
        name = f"{element}_fe" if is_ratio else f"{x}_h"
        values = stars[f"{x}_h"] - is_ratio * stars["fe_h"]
        flagged = values.isna() & (stars.index % 2 == 0)
        columns[value.format(name)] = values.mask(flagged, FLAGGED_VALUE).fillna(missing)
        columns[error.format(name)] = stars[f"e_{x}_h"].mask(flagged, 0.02).fillna(missing)
        columns[flag.format(name)] = 256 * flagged
    return columns


def _renamed(stars, **names):
    return {theirs: stars[ours] for theirs, ours in names.items()}


def _in_parsecs(stars, middle, low, high):
    distance, error = 1000 * stars["distance"], 1000 * stars["e_distance"]
    return {middle: distance, low: distance - error, high: distance + error}


def _with_worse_repeats(table, snr, spoiled):
    repeats = table[::9].copy()
    repeats[snr] /= 2
    repeats[spoiled] = 0.33
    return pd.concat([repeats, table], ignore_index=True)


def _shuffled(table):
    return table.sample(frac=1, random_state=0)


def _names(stars, prefix=""):
    return pd.Series([f"{prefix}{number:08d}+0000000" for number in stars.index], dtype="str")


def milky_way_mapper(stars):
    main = pd.DataFrame(
        {
            "sdss_id": 50_000_000 + stars.index,
            "sdss4_apogee_id": _names(stars, "2M"),
            "spectrum_pk": stars.index + 1,
            "gaia_dr2_source_id": stars["gaia_id"] + 2,
            **_renamed(stars, gaia_dr3_source_id="gaia_id", ra="ra", dec="dec", snr="snr"),
            **_renamed(stars, pmra="pmra", pmde="pmdec", v_rad="v_rad", e_v_rad="e_v_rad"),
            **_in_parsecs(stars, "r_med_geo", "r_lo_geo", "r_hi_geo"),
            **_abundances(stars, "{}", "e_{}", "{}_flags", over_iron=False),
            "gaia_v_rad": 77.0,
            "r_med_photogeo": 777.0,
            "zgr_fe_h": 0.3,
            "raw_mg_h": 0.3,
            "ti_2_h": 0.3,
        }
    )
    starflow = pd.DataFrame(
        {
            "sdss_id": main["sdss_id"],
            "age": stars["age"],
            "e_p_age": stars["age"] + 1.5 * stars["e_age"],
            "e_n_age": stars["age"] - 0.5 * stars["e_age"],
            "training_density": 5e9,
            "BITMASK": 0,
        }
    )
    return [_with_worse_repeats(main, "snr", "mg_h"), _shuffled(starflow)]


def _apogee(stars, gaia, distances, missing):
    main = pd.DataFrame(
        {
            "APOGEE_ID": _names(stars, "2M"),
            **_renamed(stars, RA="ra", DEC="dec", SNR="snr", VHELIO_AVG="v_rad", VERR="e_v_rad"),
            f"{gaia}_SOURCE_ID": stars["gaia_id"],
            f"{gaia}_PMRA": stars["pmra"],
            f"{gaia}_PMDEC": stars["pmdec"],
            **distances,
            **_abundances(stars, "{}", "{}_ERR", "{}_FLAG", over_iron=True, missing=missing),
            "ASPCAPFLAG": 128,
            "MG_FE_SPEC": 0.3,
            "TIII_FE": 0.3,
            "M_H": 0.3,
        }
    ).rename(columns=str.upper)
    astronn = pd.DataFrame(
        {
            "APOGEE_ID": main["APOGEE_ID"],
            "source_id": stars["gaia_id"][::-1].to_numpy(),
            "weighted_dist": 1000 * stars["distance"],
            "weighted_dist_error": 1000 * stars["e_distance"],
            "dist": 777.0,
            "dist_error": 77.0,
            "age": 7.0,
            **_renamed(stars, age_lowess_correct="age", age_total_error="e_age"),
            "MG_H": 0.3,
            "MG_H_ERR": 0.01,
        }
    )
    # astroNN has a row for each of allStar's.
    return [_with_worse_repeats(main, "SNR", "MG_FE"), pd.concat([astronn[::9], astronn])]


def apogee_dr17(stars):
    names = (f"GAIAEDR3_R_{part}_GEO" for part in ("MED", "LO", "HI"))
    distances = {name: values[10:] for name, values in _in_parsecs(stars, *names).items()}
    return _apogee(stars, "GAIAEDR3", distances, missing=np.nan)


def apogee_dr16(stars):
    distances = dict.fromkeys(["GAIA_R_EST", "GAIA_R_LO", "GAIA_R_HI"], 777.0)
    return _apogee(stars, "GAIA", distances, missing=-9999.99)


def galah_dr3(stars):
    ids = {"star_id": _names(stars), "sobject_id": 131116000501116 + stars.index}
    ids |= {"dr2_source_id": stars["gaia_id"] + 2, "dr3_source_id": stars["gaia_id"]}
    main = {
        **ids,
        "flag_sp": 0,
        **_abundances(stars, "{}", "e_{}", "flag_{}", over_iron=True),
        **_renamed(stars, ra_dr2="ra", dec_dr2="dec", snr_c3_iraf="snr"),
        **_renamed(stars, rv_galah="v_rad", e_rv_galah="e_v_rad"),
        "r_est_dr2": 777.0,
        "Ti2_fe": 0.3,
        "rv_gaia_dr2": 77.0,
    }
    gaia = ids | _renamed(stars, ra="ra", dec="dec", pmra="pmra", pmdec="pmdec")
    gaia |= {k: v[10:] for k, v in _in_parsecs(stars, "r_med_geo", "r_lo_geo", "r_hi_geo").items()}
    ages = {"sobject_id": ids["sobject_id"]} | _renamed(stars, age_bstep="age", e_age_bstep="e_age")
    ages |= _renamed(stars, distance_bstep="distance", e_distance_bstep="e_distance")
    return [pd.DataFrame(main), _shuffled(pd.DataFrame(gaia)), _shuffled(pd.DataFrame(ages))]


def galah_dr4(stars):
    ids = {"sobject_id": 131116000501116 + stars.index, "tmass_id": _names(stars)}
    from_gaia = stars.index % 5 == 0
    main = {
        **ids,
        "flag_sp": 0,
        **_renamed(stars, gaiadr3_source_id="gaia_id", ra="ra", dec="dec", snr_px_ccd3="snr"),
        "rv_comp_1": stars["v_rad"].mask(from_gaia),
        "e_rv_comp_1": stars["e_v_rad"].mask(from_gaia),
        "rv_gaia_dr3": stars["v_rad"].where(from_gaia, 77.0),
        "e_rv_gaia_dr3": stars["e_v_rad"].where(from_gaia, 7.0),
        **_abundances(stars, "{}", "e_{}", "flag_{}", over_iron=True),
        "flag_fe_h": stars.index % 3,
        "age": stars["age"],
        **_in_parsecs(stars, "r_med", "r_lo", "r_hi"),
    }
    dynamics = ids | _renamed(stars, pmra="pmra", pmdec="pmdec") | {"rv": 77.0, "ecc": 0.7}
    return [pd.DataFrame(main).rename(columns=str.lower), _shuffled(pd.DataFrame(dynamics))]


LAYOUTS = {
    milky_way_mapper: ["Milky Way Mapper DR19 or DR20", "StarFlow"],
    apogee_dr17: ["APOGEE DR17", "astroNN"],
    apogee_dr16: ["APOGEE DR16", "astroNN"],
    galah_dr3: ["GALAH DR3", None, "GALAH DR3 ages"],
    galah_dr4: ["GALAH DR4", "GALAH DR4"],
}
"""With what each of the tables is to be recognised as."""
