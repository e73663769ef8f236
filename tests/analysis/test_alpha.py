import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nmf_core.analysis import AlphaLine, alpha_valley, low_alpha_basis, split_groups


def test_the_line_bends_at_its_knee_and_missing_values_are_on_neither_side():
    assert_allclose(AlphaLine().at([-1, 0, 0.4]), [0.25, 0.12, 0.12])
    assert_allclose(AlphaLine(0.1, -0.2, -0.5).at([-1, 0]), [0.2, 0.1])
    low, high = AlphaLine().split([-1, 0, np.nan, 0], [0.2, 0.2, 0.2, np.nan])
    assert (low.tolist(), high.tolist()) == ([1, 0, 0, 0], [0, 1, 0, 0])


def test_groups_are_split_by_their_means():
    labels, fe_h = np.repeat([3, 5], 10), np.zeros(20)
    mg_fe = [0.1] * 7 + [0.3] * 3 + [0.05] * 10
    table = split_groups(labels, fe_h, mg_fe)
    assert table.high_alpha.tolist() == [True, False]
    assert_allclose(table[["group", "mean_mg_fe", "high_share"]], [[3, 0.16, 0.3], [5, 0.05, 0]])
    assert not split_groups(labels, fe_h, mg_fe, line=AlphaLine(0.2)).high_alpha.any()


def test_the_valley_lies_between_two_peaks_and_one_peak_has_none(rng):
    two = rng.normal(rng.choice([0.05, 0.31], 30_000), 0.06)
    assert alpha_valley(two) == pytest.approx(0.18, abs=0.015)
    for stars in (30, 1000, 100_000):
        assert alpha_valley(rng.normal(0.1, 0.1, stars)) is None
        assert alpha_valley(rng.uniform(0, 0.4, stars)) is None


@pytest.mark.parametrize("foreign", [0.0, 0.15])
def test_a_basis_carries_over_unless_high_alpha_stars_have_another_source(foreign, rng):
    patterns = np.array([[0, 4, 3, 2, 1, 0, 1, 1], [0, 0, 1, 1, 3, 4, 2, 1]]) / 12
    high = np.arange(2000) < 600
    sigma = np.tile([1e-3] + [0.02] * 7, (2000, 1))
    measured = rng.uniform(0.3, 1.5, (2000, 2)) @ patterns + rng.normal(0, sigma)
    measured[high, 7] += foreign
    names = ["Ti", "O", "Mg", "Si", "Fe", "Mn", "Ni", "Ce"]
    tables = (pd.DataFrame(each, columns=names) for each in (measured, sigma))
    found = low_alpha_basis(*tables, np.zeros(2000), 0.3 * high, np.full(2000, 2.0), n_channels=2)
    medians = found.summary.set_index(["basis", "population"])["median"]
    assert found.model.n_stars_ == 1400
    assert found.summary.stars.tolist() == [1400, 600] * 2
    assert medians["low-alpha", "low-alpha"] < 1
    assert medians["low-alpha", "high-alpha"] == pytest.approx(np.median(found.chi2_red[high]))
    assert medians["low-alpha", "high-alpha"] > 5 if foreign else medians["low-alpha"].max() < 1
    assert medians["full"].tolist() == [2, 2]
