"""The two-process model recovers planted vectors and the published fit, and is judged fairly."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn.base import clone

from nmf_core import InputError, ProcessModel, open_store
from nmf_core.discovery import compare_with_processes
from tests.channels.reference import planted
from tests.discovery.samples import (
    CE,
    FE,
    MG,
    SYMBOLS,
    one_table,
    store_of,
    two_process_stars,
    vectors,
)

pytestmark = pytest.mark.filterwarnings("error")

X, SIGMA, AMPLITUDES = two_process_stars(3000, missing=0.05)


@pytest.fixture(scope="module")
def model():
    return ProcessModel(elements=SYMBOLS).fit(X, sigma=SIGMA)


def assert_planted_vectors(model, tolerance):
    for found, expected in zip((model.q_cc_, model.q_ia_), vectors(model.knots_), strict=True):
        assert np.abs(found - expected)[1:-1].mean() < tolerance


def test_exact_stars_give_back_their_vectors_and_amplitudes():
    values, sigma, amplitudes = two_process_stars(1500, noise=0)
    model = ProcessModel(elements=SYMBOLS, error_floor=0)
    found = model.fit_transform(values, sigma=sigma / 10)
    assert_planted_vectors(model, 1e-4)
    assert_allclose(found, amplitudes, atol=1e-3)
    assert_allclose(model.inverse_transform(found), values, atol=1e-3)


def test_noisy_stars_with_gaps_leave_only_their_noise(model):
    assert_planted_vectors(model, 0.015)
    assert_array_equal(model.q_cc_[:, [MG, FE]], np.tile([1, 0.4], (11, 1)))
    assert not model.q_ia_[:, MG].any()
    residuals = (X - model.generate(X, sigma=SIGMA)) / SIGMA
    assert np.nanmean(residuals**2) == pytest.approx(1 - 2 / 9.5, abs=0.03)
    found = model.transform(X, sigma=SIGMA)
    for stars in (np.isfinite(X[:, MG]), np.isnan(X[:, MG]), np.isnan(X[:, FE])):
        assert (
            np.nanmedian(np.abs(found / AMPLITUDES[:, :1] - AMPLITUDES / AMPLITUDES[:, :1])[stars])
            < 0.04
        )


def test_the_amplitudes_minimise_the_robust_loss(model):
    values, sigma, _ = two_process_stars(15, seed=4)
    values[:5, CE] += 1
    values[5:8, FE] -= 0.25  # below the plateau, where A_Ia stops at 0
    for star, errors, found in zip(
        values, sigma, model.transform(values, sigma=sigma), strict=True
    ):

        def loss(amplitudes, star=star, errors=errors):
            modelled = model.inverse_transform([amplitudes], mg_h=[star[MG]])[0]
            return np.sum(25 * np.log1p(((star - modelled) / errors) ** 2 / 25))

        best = minimize(loss, found * 1.02, bounds=[(1e-3, None), (0, None)])
        assert loss(found) < best.fun + 1e-3


def test_outliers_bend_the_fit_only_without_the_robust_weights():
    values = X.copy()
    values[::20, 2] += 0.8
    robust, plain = (
        ProcessModel(elements=SYMBOLS, robust=q).fit(values, sigma=SIGMA) for q in (5, 1e5)
    )
    expected = sum(vectors(robust.knots_))[:, 2]
    errors = [np.abs((m.q_cc_ + m.q_ia_)[:, 2] / expected - 1).mean() for m in (robust, plain)]
    assert errors[0] < 0.02 and errors[1] > 3 * errors[0]


def test_a_star_that_cannot_constrain_both_amplitudes_gets_none(model):
    values = np.tile(two_process_stars(1)[0], (3, 1))
    values[0, 3:] = values[1, 1:] = np.nan
    values[2, ~np.isin(SYMBOLS, ["Mg", "Fe"])] = np.nan
    assert np.isnan(model.transform(values, sigma=0.03)).all(axis=1).tolist() == [True, True, False]


def test_the_knots_follow_a_metal_poor_or_small_sample():
    values, sigma, _ = two_process_stars(2000, low=-2)
    assert ProcessModel(elements=SYMBOLS).fit(values, sigma=sigma).knots_[0] == -2
    assert len(ProcessModel(elements=SYMBOLS).fit(values[:40], sigma=sigma[:40]).knots_) == 2


def test_the_convention_for_iron_changes_the_amplitudes_and_hardly_the_fit(model):
    other = clone(model).set_params(q_cc_fe=0.35).fit(X, sigma=SIGMA)
    assert other.loss_ == pytest.approx(model.loss_, rel=0.02)
    ia = [np.nanmedian(m.transform(X, sigma=SIGMA)[:, 1]) for m in (model, other)]
    assert ia[1] > 1.02 * ia[0]


def test_one_table_gives_the_fit_of_two_arrays_and_keeps_its_index(model):
    table = one_table(X, SIGMA).rename(index=lambda row: f"star {row}")
    fitted = ProcessModel().fit(table)
    found = fitted.transform(table.iloc[:, ::-1])
    assert list(found) == ["A_cc", "A_Ia"] and found.index.equals(table.index)
    assert_array_equal(found, model.transform(X, sigma=SIGMA))
    assert fitted.inverse_transform(found).index.equals(table.index)
    assert fitted.score(table) == model.score(X, sigma=SIGMA)
    assert -1.8 < fitted.score(table) < -1  # above the noise, which the other elements have too


@pytest.mark.parametrize(
    ("parameters", "stars", "cause"),
    [
        ({"elements": None}, 50, "pass elements="),
        ({"elements": ["O", "Na", *SYMBOLS[2:]]}, 50, "needs Mg"),
        ({}, 5, "at least 10 stars"),
        ({"q_cc_fe": 1}, 50, "q_cc_fe"),
        ({"robust": 0}, 50, "robust"),
        ({"knots": [0, -1]}, 50, "knots"),
    ],
)
def test_bad_input_is_refused(parameters, stars, cause):
    with pytest.raises(InputError, match=cause):
        ProcessModel(**{"elements": SYMBOLS} | parameters).fit(X[:stars], sigma=SIGMA[:stars])


def test_a_stores_columns_are_those_of_its_model_after_its_zero_points():
    store = store_of(X, SIGMA, settings={"fit_zero_points": {"Mg": 0.05}})
    values, sigma = store.measurements().read()
    assert_allclose(values[:, MG], X[:, MG] - 0.05, atol=1e-6)
    model = ProcessModel(elements=SYMBOLS).fit(values, sigma=sigma)
    assert_allclose(store.column("A_Ia"), model.transform(values, sigma=sigma)[:, 1], atol=1e-5)
    residuals = values - model.generate(values, sigma=sigma)
    for j in (MG, CE):
        assert_allclose(
            store.column(f"{SYMBOLS[j].lower()}_h_process_resid"), residuals[:, j], atol=1e-5
        )


def test_a_store_without_magnesium_has_no_process_columns():
    store = store_of(X[:200, 2:], SIGMA[:200, 2:], SYMBOLS[2:])
    assert "A_cc" not in store.column_names()
    with pytest.raises(InputError, match="needs Mg"):
        compare_with_processes(store)


def test_the_channels_lose_on_stars_of_two_processes():
    errors = compare_with_processes(store_of(X, SIGMA)).errors.set_index("element")
    assert "channels win" not in set(errors["verdict"])
    assert (errors["verdict"] == "channels lose").sum() >= 5
    assert (errors["processes"] / errors["noise"]).drop(["Mg", "Fe", "Mn"]).between(1, 1.3).all()
    assert list(errors.index[errors["plane"].isna()]) == ["Mg", "Fe"]


def test_the_channels_win_on_stars_of_three_channels():
    contest = compare_with_processes(store_of(*planted(2000)[:2], settings={"channels": (3,)}))
    assert (contest.errors["verdict"] == "channels win").sum() >= 7
    assert (contest.training_stars, contest.test_stars) == (1000, 1000)


def test_a_fraction_is_explained_only_as_far_as_the_amplitudes_decide_it():
    store = store_of(*two_process_stars(3000)[:2], settings={"channels": (3,)})
    ratio = store.column("A_Ia") / store.column("A_cc")
    fits = store.fitted().fits
    fits["f1"] = np.maximum(ratio - 1, 0)  # which is 0 for three stars in four
    fits["f2"] = np.random.default_rng(0).random(3000, np.float32)
    explained = compare_with_processes(store).mapping["explained"]
    assert explained[0] > 0.95 and explained[1] < 0.02


def test_the_giants_give_the_published_fit(real_data):
    giants = pd.read_parquet(real_data / "apogee_dr17_giants.parquet")
    model = ProcessModel().fit(giants)
    assert model.converged_ and model.n_iter_ <= 10
    found = model.transform(giants)
    published = pd.read_csv(real_data / "kpm_process_vectors.csv")
    both = model.vectors().merge(published, on=["element", "mg_h"]).query("-0.6 < mg_h < 0.4")
    assert len(both) == 14 * 9
    differences = {
        (0.004, 0.04): np.r_[both["q_cc_x"] - both["q_cc_y"], both["q_ia_x"] - both["q_ia_y"]],
        (0.004, 0.012): found["A_cc"] / giants["kpm_a_cc"] - 1,
        (0.003, 0.021): found["A_Ia"] - giants["kpm_a_ia"],
    }
    for limits, own in differences.items():
        assert (np.nanpercentile(np.abs(own), [50, 95]).round(3) <= limits).all()


def test_on_the_giants_the_channels_lose_most_in_cerium(giants_store):
    contest = compare_with_processes(open_store(giants_store))
    errors = contest.errors.set_index("element")
    assert errors["ratio"].idxmax() == "Ce"
    assert errors["ratio"]["Ce"] == pytest.approx(1.36, abs=0.06)
    assert (
        list(errors["verdict"][["K", "Ce", "Mg", "Co"]])
        == ["channels lose"] * 2 + ["channels win"] * 2
    )
    assert_allclose(contest.mapping["explained"], [0.61, 0.32, 0.67, 0.55], atol=0.04)
