"""Each star's coefficients on fixed patterns, and which measurements count."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nmf_core import ChannelModel
from nmf_core.columns import ELEMENTS
from tests.channels.reference import SYMBOLS, planted, shifted, solve_each


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("n_channels", [1, 2, 3, 4, 5, 8, 11])
def test_coefficients_and_chi2_are_those_of_scipy_nnls(n_channels, missing):
    rng = np.random.default_rng(n_channels)
    abundances = rng.normal(0, 0.2, (300, 16))
    abundances[rng.random(abundances.shape) < missing] = np.nan
    sigma = 10 ** rng.uniform(-2.3, -0.5, abundances.shape)
    model = ChannelModel.from_patterns(rng.random((n_channels, 16)) ** 3, ELEMENTS)
    counts = np.isfinite(abundances).sum(axis=1)
    enough = counts >= n_channels + 2
    values = shifted(abundances[enough])
    coefficients, chi2 = solve_each(values, sigma[enough], model.patterns_)

    fit = model.project(abundances, sigma=sigma)

    assert_array_equal(np.isfinite(fit.chi2), enough)
    assert_allclose(fit.coefficients[enough], coefficients, atol=1e-8)
    assert_allclose(fit.chi2[enough], chi2, rtol=1e-9)
    assert_allclose(fit.chi2_red[enough], chi2 / (counts[enough] - n_channels), rtol=1e-9)
    assert_allclose(fit.fractions[enough], coefficients / coefficients.sum(1)[:, None], atol=1e-8)
    generated = model.generate(abundances, sigma=sigma)[enough]
    assert_allclose(
        abundances[enough] - generated, values - coefficients @ model.patterns_, atol=1e-8
    )


@pytest.mark.parametrize("n_stars", [1, 127, 128, 129, 4097])
def test_a_stars_fit_does_not_depend_on_its_company(n_stars):
    abundances, sigma, patterns, _ = planted(5000, missing=0.1)
    model = ChannelModel.from_patterns(patterns, SYMBOLS)
    alone = model.transform(abundances[-n_stars:], sigma=sigma[-n_stars:])
    assert_allclose(alone, model.transform(abundances, sigma=sigma)[-n_stars:], atol=1e-12)


@pytest.mark.parametrize("mixture", [(1, 0, 0), (0.5, 0.5, 0), (0.2, 0.3, 0.5), (1, 1, -0.05)])
def test_dependent_patterns_still_give_the_least_chi2(mixture):
    abundances, sigma, patterns, _ = planted()
    patterns = np.vstack([np.array(mixture) @ patterns, patterns]).clip(0)
    model = ChannelModel.from_patterns(patterns, SYMBOLS)
    fit = model.project(abundances, sigma=sigma)
    assert fit.coefficients.min() >= 0
    assert_allclose(fit.chi2, solve_each(shifted(abundances), sigma, patterns)[1], rtol=1e-6)


def test_a_star_that_lacks_all_of_a_channels_elements_has_none_of_it():
    abundances, sigma, patterns, _ = planted()
    patterns[0] = np.eye(10)[0]
    abundances[:, 0] = np.nan
    fit = ChannelModel.from_patterns(patterns, SYMBOLS).project(abundances, sigma=sigma)
    assert not fit.coefficients[:, 0].any()
    assert_allclose(fit.chi2, solve_each(shifted(abundances), sigma, patterns)[1], rtol=1e-8)


@pytest.mark.parametrize(
    ("value", "error"),
    [
        *((value, 0.02) for value in (-9999, -5, 2, np.inf, -np.inf)),
        *((-3, error) for error in (0, -0.1, np.nan, np.inf)),
    ],
)
def test_an_impossible_measurement_is_missing_before_the_shift(value, error):
    abundances, sigma, patterns, _ = planted(50)
    model = ChannelModel.from_patterns(patterns, SYMBOLS)
    abundances[:, 4] = np.nan
    expected, _ = solve_each(shifted(abundances), sigma, patterns)
    abundances[:, 4], sigma[:, 4] = value, error
    assert_allclose(model.transform(abundances, sigma=sigma), expected, atol=1e-9)


@pytest.mark.parametrize(("options", "floor"), [({}, 0.005), ({"error_floor": 0.02}, 0.02)])
def test_small_errors_are_raised_to_the_floor_and_counted(options, floor):
    abundances, sigma, _, _ = planted(missing=0.03)
    sigma[:100, 5] = 1e-4
    model = ChannelModel(3, **options).fit(abundances, sigma=sigma)
    _, chi2 = solve_each(shifted(abundances), np.maximum(sigma, floor), model.patterns_)
    assert model.loss_ == pytest.approx(chi2.sum(), rel=1e-9)
    assert model.n_floored_ == np.sum(np.isfinite(abundances) & (sigma < floor))


def test_stars_with_too_few_elements_or_no_spread_have_no_fit_and_no_say():
    abundances, sigma, _, _ = planted()
    abundances[0, 4:], abundances[1], abundances[2], abundances[3, 5:] = np.nan, np.nan, 0.1, np.nan
    model = ChannelModel(3)
    fit = model.fit_project(abundances, sigma=sigma)
    assert np.isnan(fit.fractions[:3]).all()
    assert np.isfinite(fit.fractions[4:]).all()
    for values in (fit.coefficients, fit.offset, fit.chi2, fit.chi2_red):
        assert np.isnan(values[:3]).all()
        assert np.isfinite(values[3:]).all()
    assert model.n_stars_ == len(abundances) - 3
    without = ChannelModel(3).fit(abundances[3:], sigma=sigma[3:])
    assert_array_equal(model.patterns_, without.patterns_)


@pytest.mark.parametrize("n_stars", [0, 3])
def test_projecting_no_usable_star_gives_only_nan(n_stars):
    model = ChannelModel.from_patterns(planted()[2], SYMBOLS)
    fractions = model.fractions(np.full((n_stars, 10), np.nan), sigma=0.02)
    assert_array_equal(fractions, np.full((n_stars, 3), np.nan), strict=True)


def test_an_element_that_nobody_has_is_dropped():
    abundances, sigma, _, _ = planted()
    gappy = np.where(np.arange(10) == 4, np.nan, abundances)
    model = ChannelModel(3, elements=SYMBOLS).fit(gappy, sigma=sigma)
    narrow, narrow_sigma = np.delete(abundances, 4, 1), np.delete(sigma, 4, 1)
    assert list(model.elements_) == SYMBOLS[:4] + SYMBOLS[5:]
    expected, _ = solve_each(shifted(narrow), narrow_sigma, model.patterns_)
    assert_allclose(model.transform(abundances, sigma=sigma), expected, atol=1e-9)
