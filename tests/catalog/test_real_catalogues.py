import numpy as np
import pandas as pd
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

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
