import pandas as pd
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

from nmf_core.catalog import select_stars
from nmf_core.catalog.mock import write_mock
from nmf_core.columns import ELEMENTS


def test_synthetic_dr19_file_matches_astropy_and_pandas(tmp_path):
    path = tmp_path / "mock.fits.gz"
    write_mock(path, 3000, seed=1)
    sample = select_stars(path)
    assert sample.synthetic
    assert sample.elements == ELEMENTS
    assert not any(cut.missing_column for cut in sample.cuts)

    table = Table.read(path, hdu=2)
    table = table[[name for name in table.colnames if table[name].ndim == 1]].to_pandas()
    values = [f"{element.lower()}_h" for element in ELEMENTS]
    errors = [f"e_{name}" for name in values]
    good = table.eval("snr > 50 and fe_h > -1 and 4500 < teff < 5300 and 0 < e_teff < 100")
    good &= table.eval("0 < logg < 3.5 and 0 < e_logg < 0.3")
    for name in values:
        good &= table.eval(f"-2.3 < {name} < 1 and 0 < e_{name} < 0.2 and {name}_flags == 0")
    ranked = table[good].sort_values("snr", ascending=False, kind="stable")
    # Rows without an sdss_id go by their other ids; the index stands in where they have none.
    apogee = ranked["sdss4_apogee_id"].str.decode("ascii").str.strip()
    star = pd.Series(-ranked.index, ranked.index, dtype=object)
    star = star.mask(ranked["gaia_dr3_source_id"] > 0, ranked["gaia_dr3_source_id"].astype(str))
    star = star.mask(apogee.str.len() > 0, apogee).mask(ranked["sdss_id"] > 0, ranked["sdss_id"])
    expected = ranked[~star.duplicated()].sort_index()

    same = [*values, *errors, "ra", "teff", "snr", "v_rad"]
    assert_array_equal(sample.stars[same], expected[same])
    assert_array_equal(sample.stars["pmdec"], expected["pmde"])
    geometric = (expected["plx"] >= 2 * expected["e_plx"]).to_numpy()
    assert_array_equal(sample.stars["distance"].notna(), geometric)
    assert_allclose(sample.stars["e_age"], (expected["e_p_age"] - expected["e_n_age"]) / 2, 1e-5)
    assert_allclose(sample.stars["distance"][geometric], expected["r_med_geo"][geometric] / 1000)
