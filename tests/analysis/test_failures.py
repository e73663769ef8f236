import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest

from nmf_core.analysis import (
    Bins,
    failure_map,
    failure_rate,
    fit_rate,
    tail_element_chi2,
    tail_failures,
)


def failing(chance, rng):
    return np.where(rng.random(len(chance)) < chance, 9.0, 1.0)


def test_rates_and_intervals_equal_scipy(rng):
    x, chi2 = rng.random(300), rng.exponential(3, 300)
    chi2[x < 0.2], chi2[:20] = 0.5, np.nan
    table = fit_rate(x, chi2, bins=Bins(10, 0, 2), level=0.95)
    assert table.threshold.tolist() == [3] * 5 + [5] * 5
    for row in table.to_dict("records"):
        inside = chi2[(x >= row["low"]) & (x < row["high"]) & np.isfinite(chi2)]
        slow = binomtest(int((inside < row["threshold"]).sum()), len(inside))
        assert row["rate"] == slow.statistic
        assert_allclose((row["rate_low"], row["rate_high"]), slow.proportion_ci(0.95, "wilson"))


def test_intervals_cover_a_constant_rate_as_often_as_they_claim(rng):
    x = rng.random(100_000)
    table = failure_rate(x, failing(np.full(len(x), 0.1), rng), bins=Bins(500, 0, 1))
    assert ((table.rate_low < 0.1) & (table.rate_high > 0.1)).mean() == pytest.approx(
        0.68, abs=0.07
    )


def test_a_star_at_the_cut_fails_as_it_does_in_the_store():
    assert failure_rate([1], [5.0]).rate.tolist() == [1]
    assert fit_rate([1], [5.0]).rate.tolist() == [0, 0]


def test_failures_planted_on_hot_orbits_are_found_there(rng):
    L_z, ecc = rng.uniform(-1000, 3000, 80_000), rng.random(80_000)
    chi2 = failing(np.where((L_z < 1000) & (ecc > 0.5), 0.45, 0.05), rng)
    L_z[:100] = np.nan
    found = failure_map(L_z, ecc, chi2, x_bins=Bins(2), y_bins=Bins(2))
    assert_allclose(found.rate.values, [[0.05, 0.05], [0.45, 0.05]], atol=0.01)
    assert_allclose(found.by_L_z.rate, [0.25, 0.05], atol=0.01)
    assert_allclose(found.by_ecc.rate, [0.05, 0.25], atol=0.01)
    assert_allclose(found.regions.rate, [0.15, 0.25, 0.45], atol=0.01)
    assert found.density.x.edges[0] == np.nanmin(L_z)
    assert_array_equal(found.failed_rows, np.flatnonzero((chi2 > 5) & np.isfinite(L_z)))


def test_each_tail_fails_at_its_planted_rate_and_in_its_planted_element(rng):
    fe_h = rng.uniform(-1, 0.6, 40_000)
    poor, rich = fe_h < -0.6, fe_h > 0.3
    chi2 = failing(0.05 + 0.25 * poor + 0.45 * rich, rng)
    assert_allclose(tail_failures(fe_h, chi2).rate, [0.3, 0.05, 0.5], atol=0.015)
    widths = {"Cr": 1 + 4 * (poor & (chi2 > 5)), "Mn": 1 + 2 * (rich & (chi2 > 5))}
    residuals = {name: rng.normal(0, 0.02 * width) for name, width in widths.items()}
    sigma = dict.fromkeys(widths, np.full(len(fe_h), 0.02))
    table = tail_element_chi2(residuals, sigma, fe_h, chi2)
    assert_allclose(table["median"], 0.455 * np.array([1, 1, 25, 1, 1, 9]), rtol=0.12)
    slow = np.median((residuals["Cr"][poor & (chi2 > 5)] / 0.02) ** 2)
    assert table.set_index(["name", "element"])["median"][
        "metal-poor failures", "Cr"
    ] == pytest.approx(slow)


def test_element_chi2_uses_the_error_floor_and_omits_empty_tails():
    table = tail_element_chi2({"Fe": [0.01, 0.01]}, {"Fe": [0.001, -1]}, [0, 0], [1, 1])
    assert table.to_numpy().tolist() == [["well fitted", "Fe", 1, 4.0]]
