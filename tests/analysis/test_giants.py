"""Reference results on 47,819 APOGEE DR17 giants, at M=4."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nmf_core import ChannelModel, open_store
from nmf_core import analysis as a


@pytest.fixture(scope="module")
def giants(giants_store):
    return open_store(giants_store)


@pytest.fixture(scope="module")
def measurements(giants):
    return [a.element_table(giants.column, giants.elements, name) for name in ("{}_h", "e_{}_h")]


def test_the_distribution_of_chi2(giants):
    found = a.chi2_summary(giants.column("chi2_red"))
    assert found.stars == 47_819
    assert found.mode == pytest.approx(1.1, abs=0.05)
    assert found.below == pytest.approx({2: 0.553, 3: 0.749, 5: 0.897}, abs=0.001)


def test_the_mean_fractions(giants):
    found = a.dominant_shares(giants.fractions())
    assert_allclose(found.mean_fraction, [0.427, 0.262, 0.218, 0.093], atol=0.002)


def test_both_tails_of_metallicity_fail_more_often(giants):
    found = a.tail_failures(giants.column("fe_h"), giants.column("chi2_red"))
    assert_allclose(found.rate, [0.26, 0.08, 0.32], atol=0.01)


def test_errors_widened_in_quadrature_remove_the_metal_rich_failures(giants, measurements):
    measured, sigma = (pd.DataFrame(table) for table in measurements)
    fit = ChannelModel(4).fit_project(measured, sigma=np.hypot(sigma, 0.02))
    found = a.tail_failures(giants.column("fe_h"), fit.chi2_red).set_index("name")
    assert found.rate["metal-rich"] == pytest.approx(0.06, abs=0.015)


def test_prompt_and_delayed_channels_cross_near_solar_mg_fe(giants):
    passing = giants.passing()
    shares = a.prompt_and_delayed(giants.fractions()[passing], giants.names())
    assert a.crossover(giants.column("mg_fe")[passing], *shares).x == pytest.approx(0.03, abs=0.01)


@pytest.mark.parametrize("fe_h", [-0.7, -0.5, -0.3])
def test_the_alpha_line_follows_the_valley(fe_h, giants):
    near = abs(giants.column("fe_h") - fe_h) < 0.05
    valley = a.alpha_valley(giants.column("mg_fe")[near])
    assert valley == pytest.approx(a.AlphaLine().at([fe_h])[0], abs=0.045)


def test_the_low_alpha_basis_fits_high_alpha_stars_worse(giants, measurements):
    columns = (giants.column(name) for name in ("fe_h", "mg_fe", "chi2_red"))
    summary = a.low_alpha_basis(*measurements, *columns).summary
    high = summary[summary.population == "high-alpha"].set_index("basis")["median"]
    assert high.to_dict() == pytest.approx({"low-alpha": 3.5, "full": 2.1}, abs=0.1)


def test_real_and_planted_scatter_are_resolved_and_pure_noise_is_not(giants, measurements, rng):
    measured, sigma = (pd.DataFrame(table) for table in measurements)
    model, sigma = giants.model(4), sigma.clip(lower=0.005)

    def generated(stars):
        return pd.DataFrame(model.generate(stars, sigma=sigma), columns=stars.columns)

    def recovery(stars):
        fit = generated(stars), sigma, model.fractions(stars, sigma=sigma), giants.patterns(4)
        return a.element_recovery(stars, *fit).set_index("element")

    real = recovery(measured)
    assert real.resolved.all()
    assert real.intrinsic["K"] == pytest.approx(0.059, abs=0.001)
    noisy = generated(measured) + rng.normal(0, sigma)
    assert (recovery(noisy).intrinsic == a.UNRESOLVED).all()
    planted = noisy.assign(K=noisy["K"] + rng.normal(0, 0.03, len(noisy)))
    assert recovery(planted).intrinsic["K"] == pytest.approx(0.03, abs=0.003)
