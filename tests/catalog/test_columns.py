"""Names, units, ids and distances."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose

from nmf_core.catalog import Requirements, select_stars
from nmf_core.errors import InputError

GAIA = 4614272211511868161
NAN = np.nan


def test_usual_names_in_any_case(giants, save):
    table = giants(
        1, SOURCE_ID=GAIA, Plx=2.0, parallax_error=0.1, pmDE=3.0, e_pmDE=0.5, radial_velocity=-99.0
    ).rename(columns={"mg_h": "MG_H", "e_mg_h": "MG_H_ERR"})
    star = select_stars(save(table)).stars.iloc[0]
    assert star["gaia_id"] == str(GAIA)
    names = ["parallax", "e_parallax", "pmdec", "e_pmdec", "v_rad", "mg_h", "e_mg_h"]
    assert list(star[names]) == pytest.approx([2, 0.1, 3, 0.5, -99, 0.1, 0.02])


def test_a_value_never_takes_a_rival_columns_error(giants, save):
    sample = select_stars(save(giants(v_rad=5.0, radial_velocity=6.0, radial_velocity_error=2.0)))
    assert list(sample.stars["v_rad"]) == [5, 5, 5]
    assert "e_v_rad" not in sample.stars
    assert any("v_rad was used, not radial_velocity" in note for note in sample.notes)


def test_sentinels_and_impossible_values_become_missing(giants, save):
    table = giants(
        dec=[-30, 91, -9999], v_rad=[-99, -999.9, np.inf], age=[229, -1, 0], e_age=[1, -9999, 1e60]
    )
    sample = select_stars(save(table))
    assert_allclose(
        sample.stars[["dec", "v_rad", "age", "e_age"]], [[-30, -99, 229, 1], [NAN] * 4, [NAN] * 4]
    )
    assert any("dec 2, v_rad 2, age 2, e_age 2" in note for note in sample.notes)


@pytest.mark.filterwarnings("ignore:.*pandas", "ignore:.*FITS")
@pytest.mark.parametrize("name", ["stars.csv", "stars.fits", "stars.parquet"])
def test_stated_units_are_converted(giants, save, name):
    table = giants(2, ra=np.pi, v_rad=[12500, -9999.0], age=4500.0, distance=250.0, e_distance=25.0)
    units = {"ra": "rad", "v_rad": "m/s", "age": "Myr", "distance": "pc", "e_distance": "pc"}
    stars = select_stars(save(table, name, units)).stars
    assert_allclose(stars[list(units)].iloc[0], [180, 12.5, 4.5, 0.25, 0.025], rtol=1e-6)
    assert np.isnan(stars["v_rad"][1])


def test_units_in_arrow_and_votable_metadata(giants, tmp_path):
    table = pa.Table.from_pandas(giants(1, age=4500.0, v_rad=2000.0))
    votable = '<VOTABLE xmlns="v"><TABLE><FIELD name="v_rad" unit="m.s**-1"/></TABLE></VOTABLE>'
    fields = [f.with_metadata({"unit": "Myr"}) if f.name == "age" else f for f in table.schema]
    schema = pa.schema(fields, {"IVOA.VOTable-Parquet.content": votable})
    pq.write_table(table.cast(schema), tmp_path / "stars.parquet")
    assert_allclose(select_stars(tmp_path / "stars.parquet").stars[["age", "v_rad"]], [[4.5, 2]])


@pytest.mark.parametrize(
    "unit", ["dex", "log10(cm/s^2)", "[cm/s2]", "log(cm.s**-2)", "dex(cm / s2)"]
)
def test_spellings_of_log_g(giants, save, unit):
    assert select_stars(save(giants(), units={"logg": unit})).stars["logg"][0] == 2.5


@pytest.mark.parametrize(
    ("column", "unit"),
    [("age", "[yr]"), ("age", "km"), ("age", "aeons"), ("logg", "cm/s2"), ("logg", "[m/s2]"),
     ("mg_h", "mag"), ("snr", "dB")],
)  # fmt: skip
def test_unconvertible_units_stop(giants, save, column, unit):
    with pytest.raises(InputError, match=rf"column {column}.*cannot be converted"):
        select_stars(
            save(giants(age=9.0), units={column: unit}), needs=Requirements(columns=["age"])
        )


def test_the_error_of_a_converted_value_needs_its_own_unit(giants, save):
    sample = select_stars(save(giants(age=4500.0, e_age=500.0), units={"age": "Myr"}))
    assert "column e_age states no unit" in sample.warnings[0]
    assert sample.stars["age"][0] == 4.5 and "e_age" not in sample.stars


def test_distance_is_chosen_star_by_star(giants, save):
    table = giants(
        6,
        r_med_geo=[1500, NAN, -9999, NAN, NAN, NAN],
        r_lo_geo=1400,
        r_hi_geo=1700,
        distance=[9, 3, NAN, NAN, NAN, -1],
        e_distance=0.5,
        plx=[1, 1, 2, 0.35, -2, 1],
        e_plx=[0.01, 0.01, 0.2, 0.07, 0.1, NAN],
    )
    sample = select_stars(save(table, units={"distance": "kpc", "e_distance": "kpc"}))
    assert_allclose(sample.stars["distance"], [1.5, 3, 0.5, NAN, NAN, NAN])
    assert_allclose(sample.stars["e_distance"], [0.15, 0.5, 0.05, NAN, NAN, NAN], rtol=1e-6)
    assert "1 from the catalogued distance, 1 from 1/parallax, 3 without" in str(sample.notes)


def test_a_parallax_without_error_gives_no_distance(giants, save):
    sample = select_stars(save(giants(parallax=0.5)))
    assert not {"distance", "e_distance"} & set(sample.stars)
    assert any("without e_parallax" in note for note in sample.notes)


@pytest.mark.parametrize("name", ["stars.csv", "stars.fits", "stars.parquet"])
def test_star_id_is_each_rows_first_id(giants, save, name):
    table = giants(
        4,
        sdss_id=[5, -1, 0, -1],
        sdss4_apogee_id=["2M01", "2M02 ", "", ""],
        gaia_dr3_source_id=pd.array([GAIA, GAIA + 1, GAIA + 2, None], "Int64"),
    )
    stars = select_stars(save(table, name)).stars
    assert stars["star_id"].dtype == stars["gaia_id"].dtype == "str"
    assert list(stars["star_id"].fillna("?")) == ["5", "2M02", str(GAIA + 2), "?"]


def test_the_files_own_star_id_is_kept_and_hidden_repeats_are_reported(giants, save):
    sample = select_stars(save(giants(star_id=["007", "b", "c"], sdss_id=[1, 1, 2])))
    assert list(sample.stars["star_id"]) == ["007", "b", "c"]
    assert any("counted twice: 1" in note for note in sample.notes)


def test_a_catalogue_without_ids(giants, save):
    sample = select_stars(save(giants(without=["sdss_id"])))
    assert list(sample.stars["star_id"].isna()) == [True] * 3
    assert sample.stars["star_id"].dtype == "str"
    assert sample.cuts[-1].missing_column == "star_id"


@pytest.mark.parametrize("name", ["stars.csv", "stars.parquet"])
def test_small_ids_survive_as_floats_and_long_ones_are_refused(giants, save, name):
    stars = select_stars(save(giants(sdss_id=[54321987, NAN, -1]), name)).stars
    assert list(stars["sdss_id"].fillna("?")) == ["54321987", "?", "?"]
    with pytest.raises(InputError, match=r"source_id.*export the ids again"):
        select_stars(save(giants(source_id=float(GAIA)), name))


@pytest.mark.parametrize(
    ("ids", "cause"),
    [
        (["1", "2", "4.61E+18"], "'4.61E\\+18', an id that was rounded"),
        (["4614272211511860000", "4614311759569590000", "461431175956958000"], "cut to 15 digits"),
        (["1", "2", "HD 4"], "'HD 4', which is not a whole number"),
    ],
)
def test_mangled_ids(giants, save, ids, cause):
    with pytest.raises(InputError, match=cause):
        select_stars(save(giants(source_id=ids)))


def test_synthetic_marks(giants, save):
    real, marked = save(giants(), "real.fits"), save(giants(), "marked.fits")
    fits.setval(marked, "SYNTHETC", value=True)
    assert not select_stars(real).synthetic
    assert select_stars(marked).synthetic
    assert select_stars(real, joins=[marked]).synthetic
    for name in ("stars.csv", "stars.fits", "stars.parquet"):
        assert select_stars(save(giants(synthetic=[False, True, False]), name)).synthetic
        assert not select_stars(save(giants(synthetic=False), name)).synthetic
