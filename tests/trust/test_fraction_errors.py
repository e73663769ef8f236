"""Monte Carlo errors of the fractions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nmf_core import trust
from nmf_core.channels.coefficients import Basis
from nmf_core.channels.fraction_errors import _deviates, total_errors
from nmf_core.channels.measurements import Measurements
from tests.channels.reference import shifted, solve_each
from tests.trust.planting import COLUMNS, plant, refitted


def test_errors_cover_the_planted_fractions_about_68_percent_of_the_time(large):
    fractions = large.store.fractions()
    misses = np.abs(fractions - large.truth.fractions[:, large.order()])
    covered = misses <= trust.fraction_errors(large.store).to_numpy()
    on_boundary = (fractions == 0).any(axis=1)
    assert on_boundary.sum() > 200
    assert covered[~on_boundary].mean() == pytest.approx(0.68, abs=0.015)
    assert covered[on_boundary].mean() == pytest.approx(0.68, abs=0.08)


@pytest.mark.parametrize("recipe", [{}, {"shift": "global"}, {"added_error": 0.03}])
def test_they_are_the_spread_of_scipys_fits_to_redrawn_stars(built, recipe):
    truth = plant(300, concentration=0.3, marker=(0.02, 0.02))
    truth.table.loc[::2, "ca_h"] = np.nan
    store = refitted(built(truth).store, **recipe)
    patterns, rng, expected = store.patterns("R").to_numpy(), np.random.default_rng(0), []
    for row in range(12):
        star = truth.table.loc[row]
        errors = star[[f"e_{name}" for name in COLUMNS]].to_numpy(float)
        sigma = np.tile(np.hypot(errors, recipe.get("added_error", 0)), (1000, 1))
        drawn = rng.normal(star[COLUMNS].to_numpy(float), sigma)
        amounts, _ = solve_each(shifted(drawn, store.summary("R").global_offset), sigma, patterns)
        expected.append((amounts / amounts.sum(axis=1, keepdims=True)).std(axis=0))
    # Every second star lacks an element, whose cost adds in quadrature.
    gaps = store.fitted("R").gaps(np.arange(12)).errors
    assert (gaps[::2].any(axis=1).all(), gaps[1::2].any()) == (True, False)
    expected = np.hypot(expected, gaps)
    found = trust.fraction_errors(store, "R", range(12))
    assert_allclose(found, expected, rtol=0.2, atol=1.5e-3)
    assert np.median(found / np.maximum(expected, 1e-9)) == pytest.approx(1, abs=0.03)


def test_a_stars_errors_do_not_depend_on_the_other_rows(store):
    some = trust.fraction_errors(store, 3, [700, 2, 700])
    assert (list(some.index), list(some.columns)) == ([700, 2, 700], ["e_f1", "e_f2", "e_f3"])
    assert_array_equal(some, trust.fraction_errors(store, 3).loc[[700, 2, 700]])
    assert trust.fraction_errors(store, 3, []).shape == (0, 3)


def test_a_star_without_fractions_has_no_errors(built):
    truth = plant(100)
    truth.table.loc[5, COLUMNS[4:]] = np.nan
    errors = trust.fraction_errors(built(truth).store)
    assert list(errors.index[errors.isna().any(axis=1)]) == [5]
    assert errors.loc[5].isna().all()


@pytest.mark.parametrize("n_channels", [1, 3, 8])
def test_each_draw_gets_scipys_exact_fit_where_many_channels_are_held_at_zero(n_channels):
    rng = np.random.default_rng(n_channels)
    patterns = rng.dirichlet(np.full(13, 0.7), n_channels)
    abundances = 3 * rng.dirichlet(np.full(n_channels, 0.2), 6) @ patterns - 1
    abundances[::2, 4] = np.nan
    sigma = rng.uniform(0.005, 0.2, abundances.shape)
    stars, fractions = Measurements.of(abundances, sigma), np.ones((6, n_channels))
    found = total_errors(stars, fractions, None, Basis(patterns))
    for star, noise in enumerate(_deviates(13)[:6]):
        errors = np.tile(sigma[star], (noise.shape[1], 1))
        drawn = shifted(abundances[star] + errors * noise.T, None)
        amounts, _ = solve_each(drawn, errors, patterns)
        expected = (amounts / amounts.sum(axis=1, keepdims=True)).std(axis=0)
        assert_allclose(found[star], expected, atol=1e-5)


def test_a_pattern_that_a_star_cannot_show_leaves_the_other_errors_alone():
    patterns = np.array([[4, 3, 2, 1, 0, 0], [0, 1, 2, 3, 4, 0], [0, 0, 0, 0, 0, 10]]) / 10
    stars = Measurements.of(np.array([[0.3, 0.2, 0.2, 0.1, 0.0, np.nan]]), np.full((1, 6), 0.03))
    three, two = (total_errors(stars, np.ones((1, m)), None, Basis(patterns[:m])) for m in (3, 2))
    assert_allclose(three[0], [*two[0], 0], atol=1e-6)
