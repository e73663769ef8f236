"""Tables of no known survey: their spellings, the mapping, and what stops the run."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nmf_core import open_store
from nmf_core.catalog import select_stars
from nmf_core.errors import InputError
from nmf_core.export import export

NAN = np.nan
MG = ["mg_h", "e_mg_h", "mg_h_flags"]


@pytest.fixture
def stop(configured):
    """The one error or warning of a run, and the lines of settings that it shows."""

    def run(*arguments, **joined):
        try:
            (message,) = configured(*arguments, **joined).warnings
        except InputError as error:
            message = str(error)
        cause, _, lines = message.partition("\n\n")
        return cause, lines

    return run


@pytest.mark.parametrize(
    ("value", "error", "expected"),
    [
        ("[Mg/H]", "e_[Mg/H]", 0.3),
        ("__Mg_H_", "e__Mg_H_", 0.3),
        ("[Mg/H] (dex)", "e_[Mg/H] [dex]", 0.3),
        ("Mg/H", "err Mg/H", 0.3),
        ("MgH", "MgHerr", 0.3),
        ("MG_FE", "MG_FE_ERR", 0.1),
        ("[Mg/Fe]", "[Mg/Fe]_error", 0.1),
        ("[Mg / Fe]", "e[Mg/Fe]", 0.1),
        ("MgFe", "e_MgFe", 0.1),
    ],
)
def test_spellings_of_an_abundance(giants, configured, value, error, expected):
    sample = configured(giants(1, without=MG, **{value: 0.3, error: 0.07}))
    assert_allclose(sample.stars[["mg_h", "e_mg_h"]], [[expected, 0.07]], rtol=1e-6)
    assert sample.readings[0].columns["e_mg_h"].source == error


def test_a_vizier_table(giants, configured):
    columns = {"RAJ2000": "12 00 00.0", "_RAJ2000": 180.0, "DEJ2000": "-05 30 00", "_DEJ2000": -5.5}
    columns |= {"pmRA": 1.0, "pmDE": 2.0, "e_pmDE": 0.2, "HRV": 30.0, "GaiaDR3": 2**60 + 1}
    columns |= {"rgeo": 2000.0, "b_rgeo": 1900.0, "B_rgeo": 2300.0, "log(g)": 2.0, "S/N": 70}
    columns |= {"Age": 5.0, "E_Age": 2.0, "e_Age": 1.0, "V-H": 1.9}
    sample = configured(giants(1, without=["logg", "snr"], **columns))
    expected = {"ra": 180, "dec": -5.5, "pmdec": 2, "e_pmdec": 0.2, "v_rad": 30, "distance": 2}
    expected |= {"e_distance": 0.2, "logg": 2, "snr": 70, "e_age": 1.5}
    assert_allclose(sample.stars[list(expected)].iloc[0], list(expected.values()), rtol=1e-6)
    assert sample.stars["gaia_id"][0] == str(2**60 + 1)
    assert "V" not in sample.elements


def test_limits_and_remarks_are_no_measurements(giants, configured):
    table = giants(4, l_mg_h=["", "<", "", "="], f_mg_h=["", "", "*", "0"])
    assert list(configured(table).stars["sdss_id"]) == ["1", "4"]
    assert len(configured(table, "columns.mg_h_limit = 'l_mg_h'").stars) == 3


def test_the_ratio_that_has_an_error_is_taken(giants, configured):
    assert configured(giants(1, mg_fe=0.5, e_mg_fe=0.1)).stars["mg_h"][0] == np.float32(0.1)
    sample = configured(giants(1, without=["e_mg_h"], mg_fe=0.5, e_mg_fe=0.1))
    assert_allclose(sample.stars[["mg_h", "e_mg_h"]], [[0.3, 0.1]], rtol=1e-6)


def test_a_mapping_with_units(giants, configured):
    columns = {"Name": "HD 1", "A": 0.25, "sA": 0.03, "d": 500.0, "d_err": 50.0, "u": 2500.0}
    columns |= {"t": 9.5, "st": 0.1, "alpha": "06:30:00", "delta": "-00:30:00", "r_med_geo": 9e3}
    columns |= {"T16": 4770.0, "T84": 4850.0, "plx": 2.0, "sp": 5.0, "pmra": 0.004}
    sample = configured(
        giants(1, without=MG, **columns),
        """
        [columns]
        star_id = "name"
        mg_fe = "A"
        e_mg_h = "sA"
        e_ni_h = { value = 0.04 }
        si_h = false
        distance = { column = "d", unit = "pc" }
        v_rad = { column = "u", unit = "m/s" }
        age = { column = "t", unit = "log10(yr)" }
        e_age = { column = "st", unit = "dex" }
        ra = { column = "alpha", unit = "h:m:s" }
        dec = { column = "delta", unit = "d:m:s" }
        e_teff = { between = ["T16", "T84"] }
        e_parallax = { column = "sp", unit = "%" }
        pmra = { unit = "arcsec/yr" }
        """,
    )
    age = 10**0.5
    expected = {"mg_h": 0.05, "e_mg_h": 0.03, "e_ni_h": 0.04, "distance": 0.5, "e_distance": 0.05}
    expected |= {"v_rad": 2.5, "age": age, "e_age": 0.1 * np.log(10) * age, "ra": 97.5, "dec": -0.5}
    expected |= {"e_teff": 40, "e_parallax": 0.1, "pmra": 4}
    assert_allclose(sample.stars[list(expected)].iloc[0], list(expected.values()), rtol=1e-5)
    assert (sample.stars["star_id"][0], sample.elements) == ("HD 1", ("Mg", "Fe", "Ni"))


def test_a_mapped_column_never_takes_the_error_of_the_one_it_replaces(giants, stop):
    cause, _ = stop(giants(mg_nlte=0.2), "columns.mg_h = 'mg_nlte'")
    assert "no error column for Mg" in cause


@pytest.mark.parametrize(
    ("changes", "cause", "answer", "name", "expected"),
    [
        ({"Dist": 250.0, "e_Dist": 25.0}, "Dist states no unit", "pc", "e_distance", 0.025),
        ({"age [aeon]": 3.0}, "cannot be converted", "Gyr", "age", 3),
        ({"age [log10(yr)]": 9.0, "e_age": 0.2}, "e_age states no unit", "Gyr", "e_age", 0.2),
        ({"without": ["e_mg_h"], "sd": 0.07}, "no error column for Mg", "sd", "e_mg_h", 0.07),
        ({"[Mg/H]": 0.4}, "2 columns are named", "[Mg/H]", "mg_h", 0.4),
        ({"E_MG_H": 0.09}, "2 columns are named", "E_MG_H", "e_mg_h", 0.09),
        ({"age": 4500.0}, "may be in Myr", "Myr", "age", 4.5),
        ({"age": 9.0}, "may be in log10(yr)", "log10(yr)", "age", 1),
        ({"age": 9.0}, "may be in log10(yr)", "Gyr", "age", 9),
        ({"rv": -31000.0}, "may be in m/s", "m/s", "v_rad", -31),
        ({"ra": 12.0}, "may be in hourangle", "hourangle", "ra", 180),
        ({"plx": 0.002}, "may be in arcsec", "arcsec", "parallax", 2),
        ({"r_med_geo": 1.5}, "may be in kpc", "kpc", "distance", 1.5),
    ],
)
def test_the_lines_shown_settle_a_doubt(
    giants, configured, stop, changes, cause, answer, name, expected
):
    table = giants(12, **changes)
    message, lines = stop(table)
    assert cause in message
    assert "?" in stop(table, lines)[0]
    sample = configured(table, lines.replace('"?"', f'"{answer}"'))
    assert_allclose(sample.stars[name], expected, rtol=1e-6)


def test_every_doubt_of_a_header_is_shown_at_once(giants, stop):
    _, lines = stop(giants(without=["e_mg_h", "e_ni_h"], dist=1.0), "columns.distance = 'dist'")
    assert [line.split()[0] for line in lines.splitlines()] == [
        "[columns]", "distance", "e_mg_h", "e_ni_h",
    ]  # fmt: skip


def test_bare_symbols_are_not_guessed(configured, stop):
    table = pd.DataFrame({"[Fe/H]": [-0.5], "e_[Fe/H]": 0.1, "Mg": 0.3, "e_Mg": 0.05, "Ca": 0.2})
    table = table.assign(e_Ca=0.04, K=9.1)
    cause, lines = stop(table)
    assert "may be [X/H] or [X/Fe]" in cause
    stars = configured(table, lines.replace("?", "fe")).stars
    assert_allclose(stars[["mg_h", "e_mg_h", "ca_h"]], [[-0.2, 0.05, -0.3]], rtol=1e-6)


def test_neutral_sulphur_is_not_taken_for_silicon(configured, stop):
    table = pd.DataFrame({"[Fe/H]": [-0.5], "e_[Fe/H]": 0.1, "[SI/Fe]": 0.3, "e_[SI/Fe]": 0.05})
    cause, lines = stop(table)
    assert "may be Si or neutral S" in cause
    assert configured(table, lines.replace("?", "s_fe")).elements == ("S", "Fe")


def test_a_joined_files_doubt_shows_its_own_table(giants, configured, stop):
    other = {"sdss_id": [2], "dist": [250.0]}
    _, lines = stop(giants(), far=other)
    assert lines.startswith('[joined."far.csv".columns]')
    sample = configured(giants(), lines.replace("?", "pc"), far=other)
    assert_allclose(sample.stars["distance"], [NAN, 0.25, NAN])


def test_a_doubt_about_a_column_that_a_join_passes_over_is_none(giants, configured):
    sample = configured(giants(dist_kpc=2.0), far={"sdss_id": [2], "dist": [250.0]})
    assert_allclose(sample.stars["distance"], 2)


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("columns.age = 'tef'", "no such column; did you mean teff?"),
        ("columns.ca_h = '[Ca/Fe]'", "which is ca_fe"),
        ("columns.age = { unit = 'Gyr' }", "no column was found"),
        ("columns.e_age = 'snr'", "no column was found for age"),
        ("columns.teff = { unit = 'kpc' }", "cannot be converted to K"),
        ("joined.'ages.csv'.carry = ['a']", "not a joined file"),
    ],
)
def test_a_mapping_that_does_not_fit_the_file(giants, stop, toml, cause):
    assert cause in stop(giants(**{"[Ca/Fe]": 0.1, "e_[Ca/Fe]": 0.1}), toml)[0]


def test_our_own_export_is_read_back(small_store, tmp_path):
    table = export(open_store(small_store), tmp_path / "out.csv", k=5)
    same = ["star_id", "mg_h", "e_mg_h", "distance", "e_distance", "age", "pmdec"]
    pd.testing.assert_frame_equal(select_stars(tmp_path / "out.csv").stars[same], table[same])


SEXAGESIMAL = "[columns]\nra.unit = 'h:m:s'\ndec.unit = 'd:m:s'"


@pytest.mark.parametrize(
    ("ra", "dec"),
    [("12h30m00s", "-00d30m00s"), ("12 30 00.0", "\u221200 30 00"), ("12:30:00", "-0°30'00\"")],
)
def test_angles_as_astropy_and_journals_print_them(giants, configured, ra, dec):
    for toml in ("", SEXAGESIMAL):
        stars = configured(giants(1, ra=ra, dec=dec), toml).stars
        assert_allclose(stars[["ra", "dec"]], [[187.5, -0.5]])


def test_degrees_are_not_taken_for_hours(giants, configured):
    with pytest.raises(InputError, match="said to be in h:m:s, but holds '12d30m00s'"):
        configured(giants(1, ra="12d30m00s", dec="10d00m00s"), SEXAGESIMAL)
    for ra in ("12d30m00s", "187:30:00"):
        assert "ra" not in configured(giants(1, ra=ra, dec="10d00m00s")).stars


def test_common_units_in_any_letter_case(giants, configured):
    table = giants(1, **{"Age (myr)": 4500, "Dist (Kpc)": 2, "RV (Km/s)": 30})
    assert_allclose(configured(table).stars[["age", "distance", "v_rad"]], [[4.5, 2, 30]])
