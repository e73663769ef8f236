"""Models against each other: matched channels, other populations, other M, fewer elements."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nmf_core import ChannelModel, trust
from nmf_core.errors import InputError
from tests.channels.reference import order_like, shifted, solve_each
from tests.trust.planting import COLUMNS, ELEMENTS, QUIET_MARKER, plant, refitted


def test_channels_are_matched_whatever_their_order(store):
    same = trust.refit(store, trust.Recipe.of(store, 3))
    turned = {"f1": "f2", "f2": "f3", "f3": "f1"}
    patterns = same.patterns.rename(index=turned).sort_index()
    store = store.with_refit(
        "R", replace(same, fits=same.fits.rename(columns=turned), patterns=patterns)
    )
    found = trust.compare_models(store, 3, "R")
    assert dict(zip(found.channels["first"], found.channels["second"], strict=True)) == turned
    assert_allclose(found.channels[["similarity", "correlation"]], 1)
    assert_allclose(found.channels[["pattern_change", "change_90"]], 0, atol=1e-7)
    assert (found.same_dominant, found.unmatched) == (1, ([], []))


def test_the_measures_are_those_of_the_two_models_columns(store):
    rows = np.arange(0, 1000, 3)
    found = trust.compare_models(store, 3, 2, rows)
    assert (found.stars, len(found.unmatched[0]), found.unmatched[1]) == (len(rows), 1, [])
    same = 0
    for pair in found.channels.itertuples():
        p, q = store.patterns(3).loc[pair.first], store.patterns(2).loc[pair.second]
        a, b = store.column(pair.first, 3)[rows], store.column(pair.second, 2)[rows]
        expected = [p @ q / np.sqrt((p @ p) * (q @ q)), np.corrcoef(a, b)[0, 1], np.mean(b - a)]
        assert_allclose([pair.similarity, pair.correlation, pair.mean_change], expected, atol=1e-5)
        assert_allclose(
            [pair.median_change, pair.change_90], np.percentile(abs(b - a), [50, 90]), atol=1e-5
        )
        largest = (store.fractions(m)[rows].max(axis=1) for m in (3, 2))
        same += np.mean((a == next(largest)) & (b == next(largest)))
    assert found.same_dominant == pytest.approx(same)
    medians = [np.median(store.column("chi2_red", m)[rows]) for m in (3, 2)]
    assert_allclose(found.chi2["median"], medians, rtol=1e-6)


def test_dropping_an_element_is_no_change_in_itself(store):
    store = refitted(store, elements=ELEMENTS[1:])
    found = trust.compare_models(store, 3, "R")
    assert found.elements == ELEMENTS[1:]
    assert_allclose(found.channels["mean_change"], 0, atol=0.004)
    pairs = found.channels.itertuples()
    raw = [np.mean(store.column(p.second, "R") - store.column(p.first, 3)) for p in pairs]
    assert min(raw) < -0.015


def test_models_that_share_too_few_elements_are_refused(store):
    store = refitted(store, elements=ELEMENTS[:7])
    rest = trust.refit(store, trust.Recipe(n_channels=2, elements=ELEMENTS[5:]))
    with pytest.raises(InputError, match="needs 3 elements that both models have"):
        trust.compare_models(store.with_refit("S", rest), "R", "S")


def test_patterns_learned_on_one_population_fail_on_another(built):
    ours, theirs = (plant(300, seed=seed, marker=QUIET_MARKER) for seed in range(2))
    theirs.table["ca_h"] += 0.3 * theirs.fractions[:, 0]
    table = pd.concat([ours.table, theirs.table], ignore_index=True).drop(columns="star_id")
    store = built(replace(ours, table=table)).store
    found = trust.train_and_test(store, 3, range(300), range(290, 600))
    assert (found.train_stars, found.test_stars, found.shared_stars) == (300, 310, 10)
    median = found.chi2.set_index(["basis", "population"])["median"]
    assert median["train", "test"] > 2 * median["test", "test"]
    assert median["test", "train"] > 2 * median["train", "train"]

    train, test = (store.measurements(3, np.arange(*ends)).read() for ends in ((300,), (290, 600)))
    basis = ChannelModel(3, error_floor=0).fit(train[0], sigma=train[1]).patterns_
    chi2_red = solve_each(shifted(test[0]), test[1], basis)[1] / 11
    assert_allclose(found.comparison.fractions[0]["chi2_red"], chi2_red, rtol=1e-6)
    assert median["train", "test"] == pytest.approx(np.median(chi2_red))


def test_random_halves_of_one_population_agree(store):
    found = trust.split_half(store, 3)
    assert (found.train_stars, found.test_stars, found.shared_stars) == (500, 500, 0)
    assert found.comparison.channels["similarity"].min() > 0.999
    assert_allclose(found.chi2["median"], found.chi2["median"].mean(), rtol=0.08)
    assert set(trust.split_half(store, 3, seed=1).comparison.rows) != set(found.comparison.rows)


def test_a_channel_splits_into_the_planted_ones_that_it_stood_for(built):
    """The first two channels go together in 3 : 1, give or take a little."""
    truth = plant(1500, concentration=0.3, marker=QUIET_MARKER)
    joint = truth.fractions[:, :2].sum(axis=1)
    share = np.random.default_rng(0).normal(0.75, 0.03, 1500)
    fractions = np.column_stack([joint * share, joint * (1 - share), 1 - joint])
    truth.table[COLUMNS] = 4 * fractions @ truth.patterns - 0.5
    store = built(truth, 2).store
    three = trust.refit(store, trust.Recipe(n_channels=3))
    planted = three.patterns.copy()
    planted[list(ELEMENTS)] = truth.patterns
    found = trust.channel_splitting(
        store.with_refit("R", replace(three, patterns=planted)), [2, "R"]
    )
    shares = found.links.pivot_table("share", "channel", "next_channel").to_numpy()
    expected = np.array([[0.75, 0.25, 0], [0, 0, 1]])
    assert_allclose(shares[order_like(expected, shares)], expected, atol=0.01)
    assert found.links["misfit"].max() < 0.01
    flows = found.links.groupby("next_channel")["flow"].sum()
    assert_allclose(flows, fractions.mean(axis=0), atol=0.01)


def test_every_stored_model_is_followed_by_default(store):
    found = trust.channel_splitting(store, rows=range(100))
    assert found.links.groupby("model")["matched"].sum().to_dict() == {2: 2, 3: 3}
    assert_allclose(found.links.groupby("model")["flow"].sum(), 1, rtol=1e-5)
    means = np.concatenate([store.fractions(m)[:100].mean(axis=0) for m in (2, 3, 4)])
    assert_allclose(found.channels["mean_fraction"], means, rtol=1e-5)


def test_a_channel_that_rests_on_one_element_goes_with_it(built):
    truth = plant(400, 2, concentration=0.5, marker=QUIET_MARKER)
    truth.table["ti_h"] += np.random.default_rng(1).exponential(0.2, 400)
    store = built(truth, 3).store
    found = trust.leave_out_elements(store, starts=3)
    lonely = store.patterns()["Ti"].idxmax()
    worst = found.channels.loc[found.channels["similarity"].fillna(0).idxmin()]
    assert (worst["element"], worst["channel"]) == ("Ti", lonely)
    # Without the marker the shift itself changes.
    others = found.elements.set_index("element").drop(["Ti", "Ce"])
    assert others["similarity"].min() > 0.99


def test_leaving_out_an_element_is_a_refit_without_it(store):
    found = trust.leave_out_elements(store, 3, starts=1)
    assert found.chi2_median == pytest.approx(np.median(store.column("chi2_red", 3)), rel=1e-5)
    expected = trust.compare_models(refitted(store, elements=ELEMENTS[1:]), 3, "R").channels
    ours = found.channels[found.channels["element"] == "O"]
    assert list(ours["channel"]) == list(expected["first"])
    measures = ["similarity", "correlation", "median_change"]
    assert_allclose(ours[measures], expected[measures], atol=1e-4)


def test_a_model_that_needs_every_element_cannot_lose_one(store):
    with pytest.raises(InputError, match="needs all 5 of these elements"):
        trust.leave_out_elements(refitted(store, elements=ELEMENTS[:5]), "R")
