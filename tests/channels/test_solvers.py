"""Finding the patterns: recovery, ties, doubt, and the papers' own updates."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning

from nmf_core import ChannelModel
from nmf_core.channels import descent
from nmf_core.channels.naming import pattern_distance
from nmf_core.channels.solvers import multiplicative_updates
from tests.channels.reference import (
    observe,
    order_like,
    planted,
    planted_patterns,
    shifted,
    solve_each,
)


@pytest.mark.parametrize("missing", [0, 0.03])
@pytest.mark.parametrize("n_channels", [1, 2, 3, 4, 5])
def test_planted_patterns_and_fractions_are_recovered_without_noise(n_channels, missing):
    abundances, sigma, patterns, fractions = planted(500, n_channels, noise=0, missing=missing)
    model = ChannelModel(n_channels).fit(abundances, sigma=sigma)
    order = order_like(patterns, model.patterns_)
    assert_allclose(model.patterns_[order], patterns, atol=1e-4)
    # Not `fractions`, which withholds those of some stars with gaps.
    found = model.transform(abundances, sigma=sigma)[:, order]
    assert_allclose(found / found.sum(axis=1, keepdims=True), fractions, atol=1e-3)
    assert model.doubt_ is None


@pytest.mark.parametrize("n_channels", [2, 3, 4])
def test_planted_patterns_are_recovered_from_noisy_gappy_stars(n_channels):
    abundances, sigma, patterns, _ = planted(4000, n_channels, missing=0.02)
    model = ChannelModel(n_channels).fit(abundances, sigma=sigma)
    assert_allclose(model.patterns_[order_like(patterns, model.patterns_)], patterns, atol=0.03)
    assert_allclose(model.patterns_.sum(axis=1), 1)
    assert model.patterns_.min() >= 0
    assert model.loss_ < solve_each(shifted(abundances), sigma, patterns)[1].sum()


def test_with_equal_errors_the_loss_is_that_of_scikit_learns_nmf():
    abundances, *_ = planted(300)
    theirs = NMF(3, init="nndsvda", tol=1e-7, max_iter=20_000).fit(shifted(abundances))
    model = ChannelModel(3).fit(abundances, sigma=0.02)
    assert model.loss_ == pytest.approx((theirs.reconstruction_err_ / 0.02) ** 2, rel=2e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_channels", [2, 3, 4])
def test_the_loss_is_never_above_the_multiplicative_solvers(n_channels, seed):
    abundances, sigma, _, _ = planted(300, 4, missing=0.05, seed=seed)
    papers = ChannelModel(n_channels, solver="multiplicative", max_iter=2000, random_state=seed)
    with pytest.warns(ConvergenceWarning, match="stops short of the minimum"):
        papers.fit(abundances, sigma=sigma)
    ours = ChannelModel(n_channels, random_state=seed).fit(abundances, sigma=sigma)
    assert ours.loss_ <= papers.loss_ * (1 + 1e-5)  # the tie-break may give up this much
    assert_allclose(papers.patterns_.sum(axis=1), 1)


def test_the_multiplicative_updates_are_the_papers_equation():
    abundances, sigma, _, _ = planted(50)
    values, weights = shifted(abundances), sigma**-2
    f, p = multiplicative_updates(values, weights, 3, 0, np.random.default_rng(0))
    for _ in range(20):
        p = p * ((weights * values).T @ f / ((weights * (f @ p)).T @ f)).T
        f = f * ((weights * values) @ p.T) / ((weights * (f @ p)) @ p.T)
    coefficients, patterns = multiplicative_updates(
        values, weights, 3, 20, np.random.default_rng(0)
    )
    assert_allclose(coefficients, f, rtol=1e-9)
    assert_allclose(patterns, p, rtol=1e-9)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_channels", [2, 3, 4])
def test_a_tie_goes_to_the_tightest_cone(n_channels, seed):
    """No star is near a planted pattern, so every cone between the two fits perfectly."""
    rng = np.random.default_rng(n_channels)
    corners = (0.6 * np.eye(n_channels) + 0.4 / n_channels) @ planted_patterns(rng, n_channels)
    fractions = np.vstack([np.eye(n_channels), rng.dirichlet(np.ones(n_channels), 400)])
    abundances, sigma = observe(rng, fractions, corners, noise=0)
    model = ChannelModel(n_channels, random_state=seed).fit(abundances, sigma=sigma)
    assert_allclose(model.patterns_[order_like(corners, model.patterns_)], corners, atol=1e-4)
    assert model.tie_broken_
    assert model.doubt_ is None


@pytest.mark.parametrize("n_channels", [2, 3])
def test_seeds_agree_on_a_flat_case_with_noise(n_channels):
    rng = np.random.default_rng(0)
    fractions = rng.dirichlet(np.full(n_channels, 12), 2000)
    abundances, sigma = observe(rng, fractions, planted_patterns(rng, n_channels), noise=1)
    models = [ChannelModel(n_channels, random_state=seed) for seed in range(3)]
    first, *others = (model.fit_project(abundances, sigma=sigma).fractions for model in models)
    assert all(model.tie_broken_ for model in models)
    for other in others:
        assert_allclose(other, first, atol=1e-3)
    # Tightest: no face of the cone can move in without passing a star.
    assert_allclose(first.min(axis=0), 0, atol=1e-3)


def test_a_well_held_cone_needs_no_tie_break():
    abundances, sigma, _, _ = planted(3000, 4)
    model = ChannelModel(3).fit(abundances, sigma=sigma)
    assert not model.tie_broken_


def three_equal_clumps():
    """Two channels must leave one clump out, and any of them will do."""
    clump = np.random.default_rng(0).uniform(0, 0.03, (20, 6)) + 0.5 * np.eye(6)[0]
    return np.vstack([np.roll(clump, places, axis=1) for places in (0, 2, 4)]), 0.02, 2


def an_element_that_two_stars_have():
    """Two values cannot settle three patterns' entries."""
    abundances, sigma, _, _ = planted(2000)
    abundances[2:, 5] = np.nan
    return abundances, sigma, 3


@pytest.mark.parametrize("sample", [three_equal_clumps, an_element_that_two_stars_have])
def test_where_seeds_disagree_each_of_them_has_doubts(sample):
    abundances, sigma, n_channels = sample()
    found = []
    for seed in range(4):
        with pytest.warns(ConvergenceWarning, match="not determined"):
            found.append(ChannelModel(n_channels, random_state=seed).fit(abundances, sigma=sigma))
    assert max(pattern_distance(found[0].patterns_, other.patterns_) for other in found) > 0.01


def test_more_channels_than_the_stars_span_are_not_determined():
    abundances, sigma, _, _ = planted(200, n_channels=2, noise=0)
    with pytest.warns(ConvergenceWarning, match="M=4 channels are not determined") as caught:
        model = ChannelModel(4).fit(abundances, sigma=sigma)
    assert model.doubt_ in str(caught[0].message)
    assert caught[0].filename == __file__
    assert not model.tie_broken_


def test_a_descent_that_runs_out_of_steps_says_so(monkeypatch):
    monkeypatch.setattr(descent, "_MAX_STEPS", 1)
    abundances, sigma, _, _ = planted()
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        ChannelModel(3).fit(abundances, sigma=sigma)


def test_the_number_of_starts_can_be_fixed():
    abundances, sigma, _, _ = planted()
    model = ChannelModel(3, n_starts=5).fit(abundances, sigma=sigma)
    assert (model.n_starts_, model.n_finds_) == (5, 5)


def test_the_per_star_shift_removes_each_stars_level():
    abundances, sigma, _, _ = planted()
    levels = np.random.default_rng(1).uniform(-0.5, 0.5, (len(abundances), 1))
    before, after = (
        ChannelModel(3).fit_transform(values, sigma=sigma)
        for values in (abundances, abundances + levels)
    )
    assert_allclose(after, before, atol=1e-3)


def test_the_global_shift_is_the_training_samples_lowest_value_for_new_stars_too():
    abundances, sigma, _, _ = planted(missing=0.03)
    model = ChannelModel(4, shift="global").fit(abundances, sigma=sigma)
    values = shifted(abundances, np.nanmin(abundances))
    assert model.loss_ == pytest.approx(solve_each(values, sigma, model.patterns_)[1].sum())
    for level in (0, -0.3):
        expected, _ = solve_each(values[:20] + level, sigma[:20], model.patterns_)
        found = model.transform(abundances[:20] + level, sigma=sigma[:20])
        assert_allclose(found, expected, atol=1e-8)


def test_the_order_of_the_rows_changes_no_bit():
    abundances, sigma, _, _ = planted(5000, missing=0.03)
    rows = np.random.default_rng(1).permutation(5000)
    first = ChannelModel(3).fit_transform(abundances, sigma=sigma)
    second = ChannelModel(3).fit_transform(abundances[rows], sigma=sigma[rows])
    assert_array_equal(second, first[rows])


def test_fits_in_two_threads_at_once_equal_those_made_in_turn():
    def fit(seed):
        abundances, sigma, _, _ = planted(9000, seed=seed)
        return ChannelModel(3, random_state=seed).fit_transform(abundances, sigma=sigma)

    with ThreadPoolExecutor(2) as visitors:
        together = list(visitors.map(fit, range(4)))
    assert_array_equal(together, [fit(seed) for seed in range(4)])
