import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nmf_core.analysis import age_window, transition_age, transition_bias, transition_by_height


def stepped(age, at, rng):
    return np.tanh((age - at) / 0.5) + rng.normal(0, 0.5, len(age))


def slow_slope(age, values, at):
    return np.polyfit(age - at, values, 1, w=np.exp(-0.25 * (age - at) ** 2))[0]


def test_the_age_window_counts_what_it_leaves_out():
    window = age_window([-1, 0, 0.1, 14, 14.1, np.nan])
    assert_array_equal(window.age, [np.nan, np.nan, 0.1, 14, np.nan, np.nan])
    assert (window.kept, window.left_out, window.missing) == (2, 3, 1)


@pytest.mark.parametrize(("at", "sign"), [(4, 1), (8.5, -1)])
def test_a_planted_step_is_found(at, sign, rng):
    age = rng.uniform(0, 15, 30_000)
    found = transition_age(age, sign * stepped(age, at, rng))
    assert found.age == pytest.approx(at, abs=0.1)
    assert found.low < found.age < found.high < found.low + 0.2
    assert (found.stars, found.left_out) == ((age <= 14).sum(), (age > 14).sum())
    assert found.reason is found.bias is None


def test_slopes_and_their_errors_equal_weighted_fits_and_a_plain_bootstrap(rng):
    age = np.minimum(rng.gamma(4, 1.3, 2000), 14)
    values = stepped(age, 6, rng)
    curve = transition_age(age, values).curve
    assert_allclose(curve.age.iloc[[0, -1]], np.percentile(age, [5, 95]))
    assert_allclose(curve.slope, [slow_slope(age, values, at) for at in curve.age], atol=0.002)
    resamples = rng.integers(2000, size=(300, 2000))
    slow = np.std([slow_slope(age[rows], values[rows], curve.age[40]) for rows in resamples])
    assert curve.slope_error[40] == pytest.approx(slow, rel=0.25)


def test_the_interval_covers_the_truth_about_as_often_as_it_claims(rng):
    ages = rng.uniform(0, 14, (60, 2000))
    found = [transition_age(age, stepped(age, 7, rng)) for age in ages]
    assert 0.5 < np.mean([each.low < 7 < each.high for each in found]) < 0.87


@pytest.mark.parametrize(("slope", "noise"), [(0, 1), (0.3, 1), (0, 0), (0.3, 0)])
def test_flat_and_straight_trends_have_no_transition(slope, noise, rng):
    for age in rng.uniform(0, 14, (10, 3000)):
        found = transition_age(age, slope * age + rng.normal(0, noise, len(age)))
        assert found.age is found.low is found.high is None
        assert found.reason


def test_a_trend_that_keeps_steepening_has_no_transition(rng):
    age = rng.uniform(0, 14, 20_000)
    found = transition_age(age, age**2 + rng.normal(size=len(age)))
    assert found.age is None
    assert "at an end" in found.reason


def test_the_bias_is_what_drawing_the_errors_gives(rng):
    true = rng.uniform(0.5, 12, 600_000)
    widths = rng.uniform(0.25, 0.45, len(true))
    seen = true * np.exp(rng.normal(0, widths))
    drawn = transition_age(seen, true > 6).age
    (row,) = transition_bias(true, true * widths, planted=[6]).itertuples()
    assert row.found == pytest.approx(drawn, abs=0.2)
    assert row.bias == row.found - 6 < -0.5


def test_exact_ages_have_no_bias_and_a_step_beyond_them_is_lost(rng):
    age = rng.uniform(0, 12, 50_000)
    table = transition_bias(age, np.zeros(len(age)), planted=[4, 8, 13])
    assert_allclose(table.bias, [0, 0, np.nan], atol=0.05)


def test_each_height_has_its_own_transition_or_a_reason(rng):
    age, z = rng.uniform(0, 14, 60_000), rng.uniform(-3, 3, 60_000)
    values = stepped(age, np.select([np.abs(z) < 1, np.abs(z) < 2], [5, 8], 99), rng)
    table = transition_by_height(age, values, z, 0.3 * age, edges=[0, 1, 2, 3, 4])
    assert_allclose(table.age, [5, 8, np.nan, np.nan], atol=0.1)
    assert (table.reason != "").tolist() == [False, False, True, True]
    assert table.stars.sum() == len(age)
    low = np.abs(z) < 1
    expected = transition_bias(age[low], 0.3 * age[low], planted=[table.age[0]]).bias[0]
    assert table.bias[0] == pytest.approx(expected)
