"""The compiled pass over the stars, and the step that is taken from it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, nnls

from nmf_core.channels import descent as sweep
from nmf_core.channels.coefficients import ScreenedStars
from nmf_core.channels.descent import Objective, bounded_step
from nmf_core.channels.measurements import Measurements
from tests.channels.reference import observe, planted, planted_patterns, shifted, solve_each


def objective_of(abundances, sigma, n_channels):
    stars = ScreenedStars(Measurements.of(abundances, sigma), n_channels, 0.005)
    return Objective(stars.blocks(None), n_channels)


@pytest.mark.parametrize("n_channels", [1, 2, 4])
def test_the_gradient_is_that_of_finite_differences_of_scipys_loss(n_channels):
    abundances, sigma, _, _ = planted(140, missing=0.05)
    patterns = np.random.default_rng(1).dirichlet(np.ones(10), n_channels)

    def loss(entries):
        return solve_each(shifted(abundances), sigma, entries.reshape(patterns.shape))[1].sum()

    slope = objective_of(abundances, sigma, n_channels)(patterns)
    expected = approx_fprime(patterns.ravel(), loss, 1e-8)
    assert slope.loss == pytest.approx(loss(patterns), rel=1e-6)
    assert_allclose(2 * slope.gradient, expected, atol=1e-5 * np.abs(expected).max())


def test_the_gradient_is_summed_over_all_threads():
    abundances, sigma, _, _ = planted(4500)
    patterns = np.random.default_rng(1).dirichlet(np.ones(10), 3)
    coefficients, _ = solve_each(shifted(abundances), sigma, patterns)
    expected = coefficients.T @ ((coefficients @ patterns - shifted(abundances)) / sigma**2)
    assert_allclose(objective_of(abundances, sigma, 3)(patterns).gradient, expected.ravel(), 1e-7)


def test_the_curvature_is_gauss_newtons_with_the_free_coefficients_eliminated():
    abundances, sigma, _, _ = planted(200)
    patterns = np.random.default_rng(1).dirichlet(np.ones(10), 3)
    coefficients, _ = solve_each(shifted(abundances), sigma, patterns)
    expected = np.zeros((30, 30))
    for star, errors in zip(coefficients, sigma, strict=True):
        free = (patterns[star > 0] / errors).T
        jacobian = (np.eye(10) - free @ np.linalg.pinv(free)) @ np.kron(star, np.diag(1 / errors))
        expected += jacobian.T @ jacobian
    assert (coefficients == 0).any()
    assert_allclose(objective_of(abundances, sigma, 3)(patterns).curvature, expected, atol=1e-5)


def test_a_sample_gives_the_curvature_even_of_a_face_that_only_stars_outside_it_hold(monkeypatch):
    rng = np.random.default_rng(0)
    patterns, fractions = planted_patterns(rng, 3), rng.dirichlet(np.full(3, 12), 20_000)
    fractions[-5:] = [-0.1, 0.5, 0.6]
    abundances, sigma = observe(rng, fractions, patterns, noise=0)
    abundances[-5:, 0] = abundances[-5:, -1]
    sampled = objective_of(abundances, sigma, 3)(patterns).curvature
    monkeypatch.setattr(sweep, "_SAMPLE_BLOCKS", 1000)
    exact = objective_of(abundances, sigma, 3)(patterns).curvature
    stiffness = [np.linalg.eigvalsh(matrix) for matrix in (sampled, exact)]
    assert_allclose(*stiffness, rtol=0.05, atol=1e-12 * exact.max())


@pytest.mark.parametrize("seed", range(5))
def test_an_undamped_step_solves_the_bounded_least_squares_problem(seed):
    rng = np.random.default_rng(seed)
    design, target = rng.normal(size=(60, 20)), rng.normal(size=60)
    position = rng.normal(size=20).clip(0)
    residual = design @ position - target
    step, fall = bounded_step(position, design.T @ residual, design.T @ design, 0.0)
    solution, norm = nnls(design, target)
    assert_allclose(position + step, solution, atol=1e-10)
    assert fall == pytest.approx(residual @ residual - norm**2)


def test_a_matrix_that_cannot_be_factorised_promises_nothing():
    _, fall = bounded_step(np.ones(3), np.ones(3), -np.eye(3), 0.0)
    assert np.isnan(fall)


@pytest.mark.parametrize(("noise", "tolerance"), [(0.03, 1e-6), (1e-5, 1e-9)])
def test_a_rough_objective_has_scipys_loss_even_where_the_fit_is_nearly_perfect(noise, tolerance):
    rng = np.random.default_rng(0)
    patterns, fractions = planted_patterns(rng, 4), rng.dirichlet(np.full(4, 0.5), 1000)
    abundances = fractions @ patterns + rng.normal(0, noise, (1000, patterns.shape[1]))
    sigma = np.full_like(abundances, 0.03)
    blocks = ScreenedStars(Measurements.of(abundances, sigma), 4, 0.005).blocks(0.0)
    rough, exact = Objective(blocks, 4, rough=True), Objective(blocks, 4)
    found, floor = rough(patterns), 1e-8 * len(blocks) * np.sum((abundances / sigma)[:128] ** 2)
    expected = solve_each(abundances, sigma, patterns)[1].sum()
    assert found.loss - floor == pytest.approx(expected, rel=tolerance)
    assert_allclose(found.gradient, exact(patterns).gradient, atol=1e-2)
    assert rough.coefficients.dtype == (np.float32 if noise > 0.01 else np.float64)


def test_an_update_of_a_matrix_that_rounding_left_indefinite_keeps_its_diagonal_positive():
    curvature = np.array([[1, 1 + 1e-6], [1 + 1e-6, 1]])
    move = np.array([[1, -1 + 1.4152e-3]])
    assert 0 < (move @ curvature @ move.T).item() < 1e-8
    sweep._bfgs_update(curvature, move, 1e-6 * move)
    assert (np.diag(curvature) > 0).all()
