"""Distances that are mostly their prior are not used."""

import numpy as np
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose

from nmf_core.catalog import SampleSettings, select_stars

NAN = np.nan
PARALLAX = {"parallax": [-0.02, 0.099, 0.1, 1.0], "e_parallax": 0.05}
PARSECS = [9000.0, 8000, 7000, 1000]


def test_a_parallax_under_twice_its_error_gives_no_distance(giants, configured):
    table = giants(4, r_med_geo=PARSECS, r_med_photogeo=PARSECS, r_est=PARSECS, **PARALLAX)
    sample = configured(table)
    assert_allclose(sample.stars["distance"], [NAN, NAN, 7, 1])
    assert "2 stars have a parallax of under 2 times" in sample.warnings[0]
    assert "2 have no other distance" in sample.warnings[0]
    assert_allclose(configured(table, "min_parallax_snr = 0").stars["distance"], [9, 8, 7, 1])
    assert_allclose(configured(table, "min_parallax_snr = 3").stars["distance"], [NAN] * 3 + [1])


def test_a_spectroscopic_distance_takes_its_place(giants, configured):
    sample = configured(giants(4, r_med_geo=PARSECS, dist_kpc=[26, NAN, 25, 1.1], **PARALLAX))
    assert_allclose(sample.stars["distance"], [26, NAN, 7, 1])
    assert "2 stars have" in sample.warnings[0] and "1 have no other" in sample.warnings[0]


@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        ({"r_med": PARSECS, "rv_comp_1": 1.0, **PARALLAX}, ""),  # GALAH DR4
        ({"rgeo": PARSECS, **PARALLAX}, '[columns]\ndistance = { column = "rgeo", unit = "pc" }'),
        ({"r_med_geo": PARSECS, "parallax_over_error": [-0.4, 1.9, 2, 20]}, ""),
        ({"r_est": PARSECS, "parallax_dr2": [0.1, 0.1, 1, 1], "parallax_error_dr2": 0.1}, ""),
        (
            {
                "r_med_geo": PARSECS,
                "r_lo_geo": [6000, 5000, 6000, 950],
                "r_hi_geo": [13000, 12000, 8500, 1050],
            },
            "",
        ),
    ],
)
def test_the_rule_holds_under_other_names(giants, configured, columns, settings):
    stars = configured(giants(4, **columns), settings).stars
    assert_allclose(stars["distance"], [NAN, NAN, 7, 1])
    assert not {"parallax_dr2", "parallax_over_error"} & set(stars.columns)


def test_a_joined_parallax_counts(giants, configured):
    sample = configured(giants(4, r_med_geo=PARSECS), gaia={"sdss_id": [1, 2, 3, 4], **PARALLAX})
    assert_allclose(sample.stars["distance"], [NAN, NAN, 7, 1])


def test_a_catalogued_inverse_parallax_is_judged_too(giants, configured):
    parallax = np.array([0.04, 0.08, 0.2, 1])
    table = giants(4, dist_kpc=1 / parallax, parallax=parallax, e_parallax=0.05)
    assert_allclose(configured(table).stars["distance"], [NAN, NAN, 5, 1])


def test_distances_that_cannot_be_checked_are_counted(giants, configured):
    sample = configured(giants(4, r_med_geo=PARSECS))
    assert sample.stars["distance"].count() == 4
    assert any("to check them by: 4." in note for note in sample.notes)


def test_real_galah_stars_are_judged_by_the_parallax_of_the_same_release(real_data):
    path = real_data / "galah_dr3_halo.fits"
    settings = SampleSettings(cuts="none", distances=("r_est",))
    stars = select_stars(path, settings=settings).stars.set_index("galah_id")
    rows = Table.read(path)["sobject_id", "parallax_dr2", "parallax_error_dr2"].to_pandas()
    weak = rows["sobject_id"][rows["parallax_dr2"] < 2 * rows["parallax_error_dr2"]].astype(str)
    assert len(weak) == 91
    assert set(stars.index[stars["distance"].isna()]) == set(weak) & set(stars.index)
    later = select_stars(path, cuts="none")  # takes the distances of Gaia EDR3
    assert later.stars["distance"].notna().all()
    assert any("to check them by: 91." in note for note in later.notes)
