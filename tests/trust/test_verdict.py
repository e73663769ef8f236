"""The error budget and the verdict, against planted faults, real refits and the giants."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nmf_core import InputError, open_store, trust
from tests.trust.planting import COLUMNS, ELEMENTS, Planted, build, refitted

OWN = [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
"""The elements of each channel alone. The last two of all are in none, and mark the offset."""


def plant_firmly(n_stars=1500, seed=0, own=OWN):
    """Channels that rest on no single element. The first grows with age; none follows log g."""
    rng = np.random.default_rng(seed)
    patterns = np.random.default_rng(1).uniform(0.2, 0.6, (3, len(ELEMENTS)))
    patterns[:, :9] = 0
    for channel, elements in enumerate(own):
        patterns[channel, elements] = 3 / len(elements)
    patterns[:, -2:] = 0
    patterns[[len(elements) == 1 for elements in own], 9:] = 0
    patterns /= patterns.sum(axis=1, keepdims=True)
    fractions = rng.dirichlet(np.full(3, 0.6), n_stars)
    exact = rng.uniform(4, 6, (n_stars, 1)) * fractions @ patterns
    exact += rng.uniform(-1.5, -1, (n_stars, 1))
    noise = np.r_[np.full(len(ELEMENTS) - 2, 0.02), 0.001, 0.001]
    values = exact + noise * rng.normal(size=exact.shape)
    table = pd.DataFrame(values, columns=COLUMNS).assign(**{f"e_{c}": 0.02 for c in COLUMNS})
    table["age"] = 3 + 8 * fractions[:, 0] + rng.uniform(-2, 2, n_stars)
    table["logg"] = rng.uniform(1, 3.4, n_stars)
    return Planted(table, patterns, fractions)


def by_planted(built, table):
    """Index a table by the planted channel of each of its rows."""
    planted = dict(zip(built.store.channels(3), built.order(3).tolist(), strict=True))
    return table.assign(planted=table["channel"].map(planted)).dropna(subset="planted")


def results(built, budget):
    return by_planted(built, budget.table).set_index(["planted", "quantity"])


@pytest.fixture(scope="module")
def firm(tmp_path_factory):
    return build(tmp_path_factory.mktemp("firm"), plant_firmly())


def test_firm_channels_are_robust_and_their_planted_trend_survives(firm):
    found = trust.judge_channels(firm.store, 3)
    assert list(found.channels["grade"]) == ["robust"] * 3, str(found)
    table, truth = results(firm, found.budget), firm.truth
    for channel in range(3):
        mean = table.loc[channel, "mean"]
        assert mean["low"] < truth.fractions[:, channel].mean() < mean["high"]
    ordered = truth.fractions[np.argsort(truth.table["age"]), 0]
    trend = table.loc[0, "age"]
    assert trend["value"] == pytest.approx(ordered[-500:].mean() - ordered[:500].mean(), abs=0.01)
    assert trend["status"] == "survives"


def test_no_trend_is_found_with_shuffled_ages(built):
    truth = plant_firmly()
    ages = np.random.default_rng(1).permutation(truth.table["age"])
    store = built(replace(truth, table=truth.table.assign(age=ages))).store
    table = trust.error_budget(store, 3).table
    assert set(table.loc[table["quantity"] == "age", "status"]) == {"not detected"}


def test_a_channel_that_follows_log_g_is_fragile_and_so_is_the_trend_that_it_fakes(built):
    truth = plant_firmly()
    table, drift = truth.table.copy(), truth.table["logg"] - 2.2
    table[COLUMNS] += np.outer(3 * drift * truth.fractions[:, 2], truth.patterns[2])
    table["age"] = 7 + 3 * drift
    biased = built(replace(truth, table=table))
    found = trust.judge_channels(biased.store, 3)
    channel = by_planted(biased, found.channels).set_index("planted").loc[2]
    assert channel["grade"] == "fragile" and "It follows log g" in channel["text"]
    trend = results(biased, found.budget).loc[2, "age"]
    assert (trend["status"], trend["limited_by"]) == ("fails", "removing the trends with log g")


def test_a_channel_of_one_element_is_said_to_rest_on_it(built):
    truth = plant_firmly(own=[[0, 1, 2, 7], [3, 4, 5, 8], [6]])
    narrow = built(truth)
    found = by_planted(narrow, trust.judge_channels(narrow.store, 3).channels).set_index("planted")
    assert f"takes its place after leaving out {ELEMENTS[6]}." in found.loc[2, "text"]
    assert found.loc[2, "grade"] == "qualified"


@pytest.mark.parametrize(
    ("cause", "recipe"),
    [
        ("subtracting 0.2 dex from Ni", {"zero_points": {"Ni": 0.2}}),
        ("subtracting 0.2 dex from Ce", {"zero_points": {"Ce": 0.2}}),
    ],
)
def test_a_change_is_that_of_a_refit(firm, cause, recipe):
    rows = firm.store.column("age") > 7
    changes = trust.error_budget(firm.store, 3, rows, zero_point=0.2).changes
    ours = changes[(changes["cause"] == cause) & (changes["quantity"] == "mean")]
    refit = trust.compare_models(refitted(firm.store, **recipe), 3, "R", rows).channels
    assert refit["mean_change"].abs().max() > 0.005
    assert_allclose(ours["change"][:3], refit["mean_change"], atol=0.002)


def test_a_model_in_doubt_has_only_fragile_channels(store):
    found = trust.judge_channels(store, 2)
    assert set(found.channels["grade"]) == {"fragile"}
    assert found.conclusions[0].startswith("These channels are not supported")


def test_bad_input_is_refused(firm):
    with pytest.raises(InputError, match="zero_point must be above 0"):
        trust.error_budget(firm.store, 3, zero_point=float("nan"))
    with pytest.raises(InputError, match="30"):
        trust.error_budget(firm.store, 3, rows=range(10))


def test_the_giants(giants_store):
    store = open_store(giants_store)
    found = trust.judge_channels(store)
    budget, text = found.budget, found.channels.set_index("name")["text"]
    assert "mean fraction is 0.22" in text["SN Ia"]
    assert "subtracting 0.05 dex from Mn moves it to 0.13" in text["SN Ia"]
    same = budget.tests.set_index("cause")["same_dominant"]
    assert same["leaving out Mn"] == pytest.approx(0.5, abs=0.1)
    assert (budget.shift_element, budget.shift_share) == ("Ce", pytest.approx(0.6, abs=0.02))
    assert "It follows log g (a correlation of +0.46 in 747 stars)" in text["late SN II"]
    table = budget.table.set_index(["channel", "quantity"])
    assert table.loc[("balance", "crossover"), "value"] == pytest.approx(0.03, abs=0.01)
    assert table.loc[("f3", "fe_h"), "status"] == "survives"

    recipe = trust.Recipe.of(store).changed(zero_points={"Mn": 0.05})
    whole = store.with_refit("R", trust.refit(store, recipe))
    changes = budget.changes.query("cause == 'subtracting 0.05 dex from Mn' and quantity == 'mean'")
    refit = trust.compare_models(whole, 4, "R").channels["mean_change"]
    assert_allclose(changes["change"][:4], refit, atol=0.015)
