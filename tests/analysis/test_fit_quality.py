import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import nnls

from nmf_core.analysis import (
    UNRESOLVED,
    chi2_by_channels,
    chi2_summary,
    element_recovery,
    example_stars,
    recovery_maps,
    star_abundances,
)
from nmf_core.analysis.recovery import leverage
from nmf_core.errors import InputError

ELEMENTS = ["O", "Mg", "Si", "Ca", "Mn", "Fe", "Ni", "Ce"]


def fitted_stars(rng, extra=0.0, stars=5000):
    """Measured, generated, sigma, fractions and patterns; Ca has `extra` dex of real scatter."""
    patterns = rng.dirichlet(np.full(8, 0.5), 3)
    sigma = rng.uniform(0.01, 0.03, (stars, 8))
    measured = rng.uniform(0.5, 1, (stars, 3)) @ patterns + rng.normal(0, sigma)
    measured[:, 3] += rng.normal(0, extra, stars)
    f = np.array([nnls((patterns / s).T, x / s)[0] for x, s in zip(measured, sigma, strict=True)])
    tables = [pd.DataFrame(each, columns=ELEMENTS) for each in (measured, f @ patterns, sigma)]
    return *tables, f / f.sum(axis=1, keepdims=True), pd.DataFrame(patterns, columns=ELEMENTS)


def test_perfect_fits_peak_where_a_chi2_variable_does(rng):
    chi2 = {m: rng.chisquare(16 - m, 200_000) / (16 - m) for m in (4, 10)}
    table = chi2_by_channels({**chi2, 12: np.full(200_000, np.nan)}, 16)
    assert table.n_channels.tolist() == [4, 10]
    assert_allclose(table.perfect_mode, [10 / 12, 4 / 6])
    assert_allclose(table["mode"], table.perfect_mode, rtol=0.02)
    assert_allclose(table.below_2, [np.mean(values < 2) for values in chi2.values()])
    assert_allclose(table["median"], [np.median(values) for values in chi2.values()])


def test_the_mode_equals_an_unbinned_kernel_estimate(rng):
    chi2 = rng.lognormal(0.5, 0.6, 3000)
    grid = np.linspace(-1, 2, 1500)
    density = np.exp(-0.5 * ((grid[:, None] - np.log(chi2)) / 0.15) ** 2).sum(axis=1)
    slow = np.exp(grid[np.argmax(density / np.exp(grid))] + 0.15**2)
    assert chi2_summary(chi2).mode == pytest.approx(slow, rel=0.01)


def test_a_few_exact_fits_do_not_become_the_mode(rng):
    chi2 = np.append(rng.chisquare(12, 2000) / 12, [0, 1e-9, 1e-6])
    assert chi2_summary(chi2).mode == pytest.approx(10 / 12, abs=0.1)


def test_there_is_no_mode_where_the_density_rises_to_zero_or_stars_are_few(rng):
    assert chi2_summary(rng.chisquare(1, 20_000)).mode is None
    assert chi2_summary(rng.chisquare(12, 10)).mode is None


def test_leverage_is_the_diagonal_of_the_hat_matrix(rng):
    patterns = rng.random((4, 9))
    patterns[3] = patterns[0]
    inverse = rng.uniform(10, 100, (9, 300)) * (rng.random((9, 300)) < 0.9)
    active = rng.random((4, 300)) < 0.7
    designs = ((patterns * inverse[:, star] * active[:, [star]]).T for star in range(300))
    slow = [np.diag(design @ np.linalg.pinv(design, rcond=1e-10)) for design in designs]
    assert_allclose(leverage(inverse, active, patterns).T, slow, atol=1e-9)


def test_the_kernel_leaves_the_residuals_of_a_least_squares_fit(rng):
    patterns, inverse = rng.random((4, 9)), rng.uniform(10, 100, (9, 300))
    pulls = rng.normal(size=(9, 300))
    designs = ((patterns * weights).T for weights in inverse.T)
    slow = [y - X @ np.linalg.lstsq(X, y)[0] for X, y in zip(designs, pulls.T, strict=True)]
    leverage(inverse, np.ones((4, 300), bool), patterns, pulls)
    assert_allclose(pulls.T, slow, atol=1e-9)


def test_pure_noise_leaves_no_excess_once_leverage_is_allowed_for(rng):
    stars = fitted_stars(rng)
    table = element_recovery(*stars)
    assert_allclose(table.scatter, table.noise, rtol=0.05)
    assert not table.resolved.any()
    assert (table.intrinsic == UNRESOLVED).all()
    papers = element_recovery(*stars, papers_noise=True)
    assert_allclose(papers.noise, stars[2].mean())
    assert (papers.scatter < 0.7 * papers.noise).any()


def test_planted_scatter_is_recovered_in_an_element_that_the_fit_cannot_absorb(rng):
    measured, generated, sigma, fractions, patterns = fitted_stars(rng)
    for table, values in (
        (measured, rng.normal(0.01, np.hypot(0.02, 0.05), len(measured))),
        (generated, 0.0),
        (sigma, 0.02),
        (patterns, 0.0),
    ):
        table["Nd"] = values
    nd = element_recovery(measured, generated, sigma, fractions, patterns).iloc[-1]
    assert (nd.bias, nd.intrinsic) == pytest.approx((0.01, 0.05), abs=0.002)


def test_recovery_matches_elements_by_name_and_skips_gaps(rng):
    measured, generated, sigma, fractions, patterns = fitted_stars(rng, 0.05, 500)
    measured.iloc[::3, 1], measured["Ce"] = np.nan, np.nan
    table = element_recovery(measured, generated.iloc[:, ::-1], sigma, fractions, patterns)
    residuals = (measured - generated).drop(columns="Ce")
    assert table.element.tolist() == list(recovery_maps(measured, generated)) == ELEMENTS[:-1]
    assert table.stars.tolist() == residuals.count().tolist()
    assert_allclose(table.bias, residuals.mean())
    assert_allclose(table.scatter, residuals.std())
    with pytest.raises(InputError, match="Mg"):
        element_recovery(measured, generated.drop(columns="Mg"), sigma, fractions, patterns)


def test_a_perfect_model_maps_onto_the_diagonal(rng):
    values = {"Mg": rng.normal(size=900)}
    assert np.trace(recovery_maps(values, values)["Mg"].counts) == 900


def test_examples_are_well_fitted_span_the_metallicities_and_repeat(rng):
    fe_h, chi2 = rng.uniform(-1, 0.6, 900), rng.uniform(0, 6, 900)
    chosen = example_stars(fe_h, chi2)
    assert (chi2[chosen.row] < 2).all()
    assert_allclose(fe_h[chosen.row], np.linspace(-0.9, 0.5, 8), atol=0.12)
    assert chosen.equals(example_stars(fe_h, chi2))
    assert not chosen.equals(example_stars(fe_h, chi2, seed=1))
    table = star_abundances(chosen.row, {"Fe": fe_h}, {"Fe": fe_h + 1}, {"Fe": chi2})
    expected = np.column_stack([chosen.fe_h, chosen.fe_h + 1, chosen.chi2_red])
    assert_allclose(table[["measured", "generated", "sigma"]], expected)
