"""Bounds are not taken for errors, nor errors for bounds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nmf_core.catalog import select_stars
from nmf_core.errors import AdvisedError

AGE = np.linspace(2.5, 11, 20)


def completed(advice, *answers):
    lines = advice.settings
    for answer in answers:
        lines = lines.replace("?", answer, 1)
    return lines


@pytest.mark.parametrize("outside", [0, 3, 9, 14])
@pytest.mark.parametrize("more", [{"training_density": 5e9}, {}], ids=["whole", "subset"])
def test_starflows_bounds_give_half_their_difference(giants, configured, outside, more):
    shift = np.where(np.arange(20) < outside, 2.0, 0)  # both bounds lie above these ages
    ages = {"sdss_id": np.arange(1, 21), "age": AGE, **more}
    ages |= {"e_p_age": AGE + 1.9 + shift, "e_n_age": AGE - 1.7 + shift}
    sample = configured(giants(20), ages=ages)
    assert_allclose(sample.stars["e_age"], 1.8, rtol=1e-5)
    assert sample.readings[1].columns["e_age"].source == "half of e_p_age - e_n_age"


def test_rows_without_an_age_do_not_sway_the_judgement(giants, configured):
    age, upper, lower = np.array([[4.18, 6.06, 2.3], [0, 0, 0], [-9999] * 3, [np.nan] * 3]).T
    stars = configured(giants(4, age=age, e_p_age=upper, e_n_age=lower)).stars
    assert_allclose(stars["e_age"], [1.88, np.nan, np.nan, np.nan], rtol=1e-5)


@pytest.mark.parametrize(
    ("upper", "lower"), [(0.41 * AGE, 0.29 * AGE), (3.0, -2.0), (1.0, 2.0), (2.6, 2.6)]
)
def test_offsets_under_starflows_names_are_averaged(giants, configured, upper, lower):
    sample = configured(giants(20, age=AGE, e_p_age=upper, e_n_age=lower))
    assert_allclose(sample.stars["e_age"], (upper + np.abs(lower)) / 2, rtol=1e-5)
    assert any("read as errors" in note for note in sample.notes)


@pytest.mark.parametrize(
    ("pair", "answer"),
    [
        ({"e_age": AGE - 1 + 1.5 * (AGE > 9), "E_age": AGE + 2 + 1.5 * (AGE > 9)}, "between"),
        ({"b_age": 1.0, "B_age": 2.0}, "mean_of"),
    ],
)
def test_a_pair_that_belies_its_names_waits_for_the_settings(giants, configured, pair, answer):
    table = giants(20, age=AGE, **pair)
    sample = configured(table)
    assert "e_age" not in sample.stars
    (warning,) = [note for note in sample.remarks if note.is_warning]
    settled = configured(table, completed(warning.advice, answer))
    assert_allclose(settled.stars["e_age"], 1.5, rtol=1e-5)
    assert not settled.warnings


def test_bounds_of_a_negative_abundance_are_not_taken_for_errors(giants, configured):
    table = giants(20, e_ni_h=-0.18, E_ni_h=-0.12)
    with pytest.raises(AdvisedError, match="like bounds") as raised:
        configured(table)
    stars = configured(table, completed(raised.value.advice, "between")).stars
    assert_allclose(stars["e_ni_h"], 0.03, rtol=1e-5)


def test_signed_errors_around_a_small_value_are_errors(giants, configured):
    stars = configured(giants(20, e_si_h=-0.06, E_si_h=0.1)).stars
    assert_allclose(stars["e_si_h"], 0.08, rtol=1e-5)


def test_percentiles_in_another_unit_than_their_value_are_not_used(giants, configured):
    table = giants(20, r_med_geo=2000.0, r_lo_geo=1.9, r_hi_geo=2.1)
    sample = configured(table)
    assert "e_distance" not in sample.stars
    assert "unlike bounds" in sample.warnings[0]


def test_the_settings_overrule_the_values(giants, save, configured):
    table = giants(20, age=1.5, minus=1.0, plus=4.0, **{"e_age": 1.0, "E_age": 4.0})
    sample = configured(table, '[columns]\ne_age = { mean_of = ["minus", "plus"] }')
    assert_allclose(sample.stars["e_age"], 2.5)
    assert "as the settings say" in sample.warnings[0]
    assert "e_age" not in select_stars(save(table)).stars
