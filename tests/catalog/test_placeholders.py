"""Numbers and ids that stand for none, or that another program has spoilt."""

import numpy as np
import pytest

from nmf_core.errors import InputError

NO_CUTS = "cuts = 'none'\n"
RANDOM_GAIA_IDS = np.random.default_rng(0).integers(2**50, 3 * 2**54, 40) * 128


@pytest.mark.parametrize(
    ("column", "good", "placeholder"),
    [
        ("v_rad", 30, 999.9),
        ("v_rad", 30, -999.999),
        ("pmra", 3, 999),
        ("parallax", 1, 99.99),
        ("age", 5, 99),
        ("e_age", 1, 99.9),
        ("e_teff", 50, 1e20),
        ("e_mg_h", 0.02, 9.99),
    ],
)
def test_one_that_no_star_would_have(giants, configured, column, good, placeholder):
    sample = configured(giants(2, **{"age": 5, column: [good, placeholder]}), NO_CUTS)
    assert list(sample.stars[column].isna()) == [False, True]
    assert any(f"made missing: {column} 1." in note for note in sample.notes)


@pytest.mark.parametrize(
    ("velocities", "lost"),
    [
        ([-99.99] * 3 + [-95.2, 10.4], 3),
        ([-99.99, -95.2, 10.4], 0),
        (list(range(-110, -90)) * 4, 0),
        ([0, 0, 0, -95.2, 10.4], 3),
        ([0, 0, -95.2, 10.4], 0),
        (list(range(-10, 10)) * 4, 0),
    ],
)
def test_one_that_a_star_could_have_must_pile_up(giants, configured, velocities, lost):
    stars = configured(giants(len(velocities), v_rad=velocities)).stars
    assert stars["v_rad"].isna().sum() == lost


def test_nines_are_ordinary_in_a_small_unit(giants, configured):
    table = giants(1, dist_pc=999, **{"age (Myr)": 99.9})
    assert configured(table).stars[["distance", "age"]].notna().all(axis=None)


@pytest.mark.parametrize(
    "spoil", [lambda n: int(float(n)), lambda n: round(n, 17 - len(str(n)))], ids=["cast", "print"]
)
def test_ids_that_were_once_floats_are_refused(giants, configured, spoil):
    whole = RANDOM_GAIA_IDS.tolist()
    assert list(configured(giants(40, gaia_id=whole)).stars["gaia_id"]) == list(map(str, whole))
    with pytest.raises(InputError, match=r"column gaia_id .*floating-point"):
        configured(giants(40, gaia_id=list(map(spoil, whole))))


def test_ids_that_a_float_can_hold_are_not_suspected(giants, configured):
    assert len(configured(giants(40, gaia_id=RANDOM_GAIA_IDS // 1024 * 128)).stars) == 40


@pytest.mark.parametrize(
    ("column", "cells", "last"),
    [
        ("gaia_id", [999999, 999999, 2**40], str(2**40)),
        ("apogee_id", [b"", b"  ", b"2M00000002+7417074"], "2M00000002+7417074"),
    ],
)
def test_stars_whose_id_was_filled_in_are_not_merged(giants, configured, column, cells, last):
    stars = configured(giants(without=["sdss_id"], **{column: cells})).stars
    assert list(stars["star_id"].fillna("")) == ["", "", last]


@pytest.mark.parametrize("column", ["star_id", "sdss_id", "apogee_id", "gaia_id", "galah_id"])
@pytest.mark.parametrize("fill", [999999, 9999, 99999999, 2**31 - 1, 2**63 - 1])
def test_a_fill_value_neither_merges_nor_joins_stars(giants, configured, column, fill):
    for ids in ([fill, fill, 70000001], [fill, 70000002, 70000001]):
        table = giants(without=["sdss_id"]).assign(**{column: ids})
        sample = configured(table, ages={column: [fill, 70000001], "age": [3.0, 5.0]})
        assert list(sample.stars["age"].fillna(0)) == [0, 0, 5]
        assert any(f"made missing: {column} {ids.count(fill)}" in note for note in sample.notes)


@pytest.mark.parametrize(
    ("ids", "kept"),
    [
        ([999998, 999999, 1000000], ["999998", "999999", "1000000"]),
        ([999998, 999999, 999999], ["999998", "", ""]),
        ([5, 99, 400], ["5", "99", "400"]),
        ([5, 99, 99], ["5", "", ""]),
        (["Vega", "unknown", "unknown"], ["Vega", "", ""]),
    ],
)
def test_nines_are_an_id_only_in_their_turn(giants, configured, ids, kept):
    stars = configured(giants(without=["sdss_id"], star_id=ids)).stars
    assert list(stars["star_id"].fillna("")) == kept
