import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nmf_core.catalog import JoinResult, select_stars
from nmf_core.errors import InputError

NAN = np.nan


@pytest.fixture
def joined(save):
    def select(main, *others):
        paths = [save(pd.DataFrame(other), f"join{i}.csv") for i, other in enumerate(others)]
        return select_stars(save(main, "stars.fits"), joins=paths)

    return select


def test_rows_follow_the_id_and_missing_ids_never_match(giants, joined):
    sample = joined(
        giants(4, sdss_id=[1, 2, -1, 4]), {"sdss_id": [4, -1, 9, 1], "age": [4, 7, 9, 1]}
    )
    assert_allclose(sample.stars["age"], [1, NAN, NAN, 4])
    assert sample.joins == [JoinResult(file="join0.csv", key="sdss_id", matched=2, columns=["age"])]


def test_long_ids_match_digit_for_digit(giants, joined):
    ids = [2**62 + 1, 2**62 + 2, 2**62 + 3]
    other = {"source_id": pd.array([ids[2], None, ids[0]], "Int64"), "age": [3, 9, 1]}
    assert_allclose(joined(giants(gaia_dr3_source_id=ids), other).stars["age"], [1, NAN, 3])


def test_a_join_neither_overwrites_nor_cuts_nor_lends_errors(giants, joined):
    other = {"sdss_id": [3, 2, 1], "teff": 9000, "age": 1, "e_age": 0.5, "fe_h": -3}
    sample = joined(giants(without=["teff"], age=[5, NAN, 7]), other)
    assert_allclose(sample.stars["age"], [5, NAN, 7])
    assert_allclose(sample.stars[["teff", "fe_h"]], [[9000, -0.2]] * 3)
    assert not {"e_age", "e_teff"} & set(sample.stars)
    assert any("age, e_age went unused" in note for note in sample.notes)


def test_distances_are_worked_out_after_chained_joins(giants, joined):
    sample = joined(
        giants(plx=[1, 2, 4], e_plx=0.01),
        {"sdss_id": [2, 1], "source_id": [20, 10]},
        {"source_id": [20], "r_med_geo": [600]},
    )
    assert_allclose(sample.stars["distance"], [1, 0.6, 0.25])
    assert [(j.key, j.columns) for j in sample.joins] == [
        ("sdss_id", ["gaia_id"]),
        ("gaia_id", ["distance"]),
    ]


def test_the_id_that_matches_most_is_used(giants, joined):
    other = {"sdss_id": [-1, 1], "apogee_id": ["c", "a"], "age": [3, 1]}
    sample = joined(giants(apogee_id=["a", "b", "c"]), other)
    assert sample.joins[0].key == "apogee_id"
    assert_allclose(sample.stars["age"], [1, NAN, 3])


def test_a_table_keyed_by_star_id(giants, joined):
    assert_allclose(joined(giants(), {"star_id": [2], "age": [6]}).stars["age"], [NAN, 6, NAN])


def test_identical_repeats_pass_quietly(giants, joined):
    sample = joined(giants(), {"sdss_id": [1, 1, 8, 8], "age": [5, 5, 1, 2]})
    assert_allclose(sample.stars["age"], [5, NAN, NAN])
    assert not any("disagree" in note for note in sample.notes)


@pytest.mark.parametrize(("snr", "age"), [({}, 2), ({"snr": [99, 10, 20, 5]}, 3)])
def test_disagreeing_repeats_give_one_whole_row_and_a_note(giants, joined, snr, age):
    other = {"sdss_id": [1, 1, 1, 2], "age": [-9999, 2, 3, 4], "e_age": [NAN, 0.2, 0.3, 0.4]}
    sample = joined(giants(), other | snr)
    assert_allclose(sample.stars[["age", "e_age"]], [[age, age / 10], [4, 0.4], [NAN, NAN]], 1e-6)
    assert any("disagree for 1 of the stars" in note for note in sample.notes)


def test_a_row_for_row_file_gives_the_kept_spectrums_values(giants, joined):
    ids = [1, 2, 1, -1]
    sample = joined(
        giants(4, sdss_id=ids, snr=[60, 70, 80, 90]), {"sdss_id": ids, "age": range(1, 5)}
    )
    assert_allclose(sample.stars["age"], [2, 3, NAN])
    assert any("same place" in note for note in sample.notes)


def test_random_join_matches_a_pandas_merge(giants, joined):
    rng = np.random.default_rng(1)
    main = giants(500, sdss_id=rng.permutation(500) + 1, snr=rng.integers(30, 90, 500))
    other = pd.DataFrame({"sdss_id": rng.integers(1, 700, 600), "age": rng.uniform(1, 12, 600)})
    expected = main.query("snr > 50").merge(other.drop_duplicates("sdss_id"), how="left")
    assert_allclose(joined(main, other).stars["age"], expected["age"], rtol=1e-6)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"source_id": [1], "age": [1]}, "no star id to join on"),
        ({"name": ["a"], "age": [1]}, "no star id to join on.*'name', 'age'"),
        ({"sdss_id": [77], "age": [1]}, "none of the 3 selected stars.*'1'.*'77'"),
        ({"sdss_id": [-1], "age": [1]}, "none of the 3 selected stars"),
    ],
)
def test_files_that_cannot_be_joined(giants, joined, other, cause):
    with pytest.raises(InputError, match=f"join0.csv: {cause}"):
        joined(giants(), other)


def test_any_id_can_be_the_key(giants, configured):
    toml = "columns.star_id = 'KIC'\njoined.'ages.csv'.columns.star_id = 'kepler'"
    ages = {"kepler": [30, 10], "sdss_id": [1, 2], "age": [3, 1]}
    sample = configured(giants(KIC=[10, 20, 30]), toml, ages=ages)
    assert_allclose(sample.stars["age"], [1, NAN, 3])


@pytest.mark.parametrize("ids", [[1, 2, 3], [3, 2, 1]])
def test_rows_beyond_a_joined_files_limits_match_no_star(giants, configured, ids):
    ages = {"sdss_id": ids, "age": ids, "training_density": [5e9, 1e9, 5e9]}
    sample = configured(
        giants(), "joined.'ages.csv'.limits.training_density.above = 3e9", ages=ages
    )
    assert_allclose(sample.stars["age"], [1, NAN, 3])
    assert sample.joins[0].matched == 2


def test_a_joined_column_that_escaped_its_cut_is_named(giants, configured):
    sample = configured(giants(without=["teff", "e_teff"]), more={"sdss_id": [1], "teff": [6000]})
    assert "The cuts read the main catalogue only, so not the joined teff." in sample.notes


ARCSEC = 1 / 3600


def test_a_join_by_position_counts_what_is_ambiguous(giants, configured):
    main = giants(5, ra=[359.99995, 10, 50, 90, NAN], dec=[0, 89.9999, 20, -40, NAN])
    other = {
        "ra": [0.00005, 190, 50, 50, 90, 90, NAN],
        "dec": [0, 89.9999, 20 + 0.8 * ARCSEC, 20 - 0.3 * ARCSEC, -40, -40, NAN],
        "age": [1, 2, 9, 3, NAN, 4, 9],
        "star_id": [5, 4, 3, 2, 1, 6, 7],
    }
    sample = configured(main, "match_radius = 1", ages=other)
    assert_allclose(sample.stars["age"], [1, 2, 3, 4, NAN])
    assert_allclose(sample.stars["ra"], main["ra"])
    (join,) = sample.joins
    assert (join.key, join.matched, join.radius, join.ambiguous) == ("position", 4, 1, 1)
    assert (join.columns, join.chance_rate) == (["age"], 0)
    assert any("4 of 5 positions match within 1 arcsec" in note for note in sample.notes)


def test_ids_go_before_positions_unless_the_file_has_its_own_radius(giants, configured):
    main = giants(2, ra=[100, 200], dec=[30, 40])
    other = {"sdss_id": [2, 1], "ra": [100, 200], "dec": [30, 40], "age": [1, 2]}
    assert configured(main, "match_radius = 1", ages=other).stars["age"].tolist() == [2, 1]
    own = '[joined."ages.csv"]\nmatch_radius = 1\nlimits = { age = { below = 1.5 } }'
    assert_allclose(configured(main, own, ages=other).stars["age"], [1, NAN])


def test_a_join_by_position_is_advised_and_its_failures_are_named(giants, configured):
    main, other = giants(2, ra=[100, 200], dec=[30, 40]), {"ra": [100], "dec": [31], "age": [1]}
    with pytest.raises(InputError) as refusal:
        configured(main, ages=other)
    assert "--match-radius" in refusal.value.advice.command
    with pytest.raises(InputError, match="within 2 arcsec"):
        configured(main, "match_radius = 2", ages=other)
    with pytest.raises(InputError, match="which the catalogue does not give"):
        configured(giants(2), "match_radius = 2", ages=other)


def test_a_join_of_unrelated_stars_in_a_crowd_is_warned_of(giants, configured):
    ra, dec, other_ra, other_dec = np.random.default_rng(0).uniform(100, 100.2, (4, 1000))
    other = {"ra": other_ra, "dec": other_dec - 70, "age": 5}
    sample = configured(giants(1000, ra=ra, dec=dec - 70), "match_radius = 2", ages=other)
    assert any("unrelated stars" in warning for warning in sample.warnings)
