import numpy as np
import pandas as pd
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

from decoded_app.cli import main
from nmf_core import open_store
from nmf_core.catalog import select_stars


def test_giants_match_plain_pandas(real_data):
    giants = real_data / "apogee_dr17_giants.parquet"
    astrometry = real_data / "apogee_dr17_giants_astrometry.csv"
    sample = select_stars(giants, joins=[astrometry])
    assert (len(sample.stars), len(sample.elements)) == (47_819, 13)
    assert len(sample.stars[["distance", "pmra", "pmdec", "v_rad"]].dropna()) == 746

    table = pd.read_parquet(giants)
    values = [f"{element.lower()}_h" for element in sample.elements]
    errors = [f"e_{name}" for name in values]
    good = ((table[values] > -2.3) & (table[values] < 1)).all(axis=1)
    good &= (table[errors] < 0.2).all(axis=1) & (table["fe_h"] > -1)
    expected = table[good].merge(pd.read_csv(astrometry), how="left")
    assert list(sample.stars["star_id"]) == list(expected["apogee_id"])
    exact = [*values, *errors, "ra", "dec", "age"]
    assert_array_equal(sample.stars[exact], expected[exact])
    parallax = expected["parallax"].where(expected["parallax_error"] < 0.2 * expected["parallax"])
    assert_allclose(sample.stars["distance"], 1 / parallax, rtol=1e-6)
    assert_allclose(sample.stars["pmdec"], expected["pmdec"], rtol=1e-6)


def test_a_survey_fits_file_reads_as_astropy_reads_it(real_data):
    path = real_data / "apogee_dr17_allstar_95.fits"
    stars = select_stars(path, cuts="none", elements=["Fe"]).stars
    table = Table.read(path)["APOGEE_ID", "SNR", "RA", "TEFF_ERR", "FE_H"].to_pandas()
    expected = table.loc[np.sort(table.groupby("APOGEE_ID")["SNR"].idxmax())]
    assert_array_equal(stars[["snr", "ra", "e_teff", "fe_h"]], expected.iloc[:, 1:])


def test_dr17s_ratios_give_the_surveys_own_x_over_h(real_data):
    path = real_data / "apogee_dr17_allstar_95.fits"
    stars, table = select_stars(path, cuts="none").stars, Table.read(path, mask_invalid=False)
    measured = stars["fe_h"].notna().to_numpy()
    assert measured.sum() == 94
    # The survey's arrays start with C, C I, N, O, Na, Mg, Al, Si.
    for name, place in {"o_h": 3, "mg_h": 5, "al_h": 6, "si_h": 7}.items():
        assert_allclose(stars[name][measured], table["X_H"][measured, place], atol=1e-6)
        assert_array_equal(stars[f"e_{name}"][measured], table["X_H_ERR"][measured, place])
    assert_allclose(stars["distance"], table["GAIAEDR3_R_MED_GEO"] / 1000, rtol=1e-6)
    assert_array_equal(stars["v_rad"], table["VHELIO_AVG"])


def test_galah_matches_plain_pandas_beyond_the_16(real_data):
    path = real_data / "galah_dr3_halo.fits"
    sample = select_stars(path, cuts="none", elements=["Eu", "Ce", "Li", "Fe"])
    table = Table.read(path, unit_parse_strict="silent").to_pandas()
    for x in ("Li", "Ce", "Eu"):
        expected = (table[f"{x}_fe"] + table["fe_h"]).where(table[f"flag_{x}_fe"] == 0)
        assert_allclose(sample.stars[f"{x.lower()}_h"], expected.where(expected < 2), atol=1e-6)
    assert list(sample.stars["galah_id"]) == list(table["sobject_id"].astype(str))


@pytest.mark.parametrize(
    ("name", "survey", "rows", "mostly_cut"),
    [
        ("apogee_dr17_giants.parquet", None, 48_659, False),
        ("apogee_dr17_allstar_95.fits", "APOGEE DR17", 95, False),
        ("apogee_dr17_halo.fits", "APOGEE", 1_612, True),
        ("galah_dr3_halo.fits", "GALAH DR3", 1_061, True),
    ],
)
def test_every_catalogue_gives_a_store(real_data, tmp_path, capsys, name, survey, rows, mostly_cut):
    command = ["precompute", str(real_data / name), "--channels", "3", "-o"]
    assert main([*command, str(tmp_path / "cut")]) == 0
    printed = capsys.readouterr().out
    assert ("remove most of the catalogue" in printed) == ("--cuts none" in printed) == mostly_cut
    assert (2 * len(open_store(tmp_path / "cut")) < rows) == mostly_cut

    assert main([*command, str(tmp_path / "all"), "--cuts", "none"]) == 0
    store = open_store(tmp_path / "all")
    assert (len(store), store.manifest.readings[0].survey) == (rows, survey)
    # A star that lacks elements is fitted too, though some of its fractions may be withheld.
    assert np.isfinite(store.column("chi2", 3)).mean() > 0.98
    measured = store.stars[[f"{x.lower()}_h" for x in store.elements]].notna().all(axis=1)
    assert np.isfinite(store.fractions()[measured]).all()
