"""The search for twins equals brute force, finds planted twins, and is fair to stars with gaps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2 as chi2_distribution

from nmf_core import InputError, open_store
from nmf_core.discovery import find_twins, match_rates, twins
from tests.discovery.samples import ERRORS, store_of, two_process_stars

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CLUSTER, ESCAPED = np.arange(12), np.arange(12, 112)


def field(count=3000, missing=0.0):
    """Stars that differ by 0.06 dex in every element, of which the first 112 are born alike."""
    truth, sigma, _ = two_process_stars(count, noise=0)
    rng = np.random.default_rng(1)
    truth += rng.normal(0, 0.06, truth.shape)
    truth[:112] = truth[0]
    values = truth + sigma * rng.normal(size=sigma.shape)
    values[1:][rng.random(values[1:].shape) < missing] = np.nan
    return values, sigma


@pytest.fixture(scope="module")
def store():
    return store_of(*field(missing=0.15))


def brute_force(store, target):
    values, sigma = store.measurements().read()
    places = [store.elements.index(x) for x in target["element"]]
    own = (target["error"] ** 2 + target["spread"] ** 2).to_numpy()
    variance = sigma[:, places] ** 2 + own
    squares = (values[:, places] - target["value"].to_numpy()) ** 2 / variance
    gap = 1 + np.log(target["gap_error"].to_numpy() ** 2 + own)
    terms = np.where(np.isnan(squares), gap, squares + np.log(variance))
    mismatch = terms.sum(axis=1) - np.log(target["typical_error"] ** 2 + own).sum()
    return np.nansum(squares, axis=1), np.isfinite(squares).sum(axis=1), mismatch


@pytest.mark.parametrize("target", [0, 500, CLUSTER], ids=["complete", "with gaps", "cluster"])
@pytest.mark.parametrize("settings", [{}, {"added_error": 0.02}, {"error_floor": 0.02}])
def test_the_search_equals_brute_force(target, settings, monkeypatch):
    monkeypatch.setattr(twins, "_STARS_PER_TASK", 700)
    store, among = store_of(*field(missing=0.25), settings=settings), np.arange(3000) % 7 != 3
    found = find_twins(store, target, among, 150)
    chi2, shared, mismatch = brute_force(store, found.target)
    compared = among & (shared >= max(3, len(found.target) / 2))
    compared[target] = False
    rows = np.flatnonzero(compared)[np.argsort(mismatch[compared])[:150]]
    assert_array_equal(found.table["row"], rows)
    assert_allclose(
        found.table[["chi2", "elements", "mismatch"]].T,
        np.array([chi2, shared, mismatch])[:, rows],
        atol=1e-6,
    )
    p_values = chi2_distribution.sf(chi2[compared], shared[compared])
    assert (found.compared, found.matches) == (compared.sum(), np.count_nonzero(p_values > 0.05))
    reduced = chi2[compared] / shared[compared]
    assert_allclose(found.table["rate"], [np.mean(reduced <= chi2[r] / shared[r]) for r in rows])


def test_a_cluster_finds_its_escaped_members_at_the_stated_rate(store):
    found = find_twins(store, CLUSTER, count=100)
    assert np.isin(found.table["row"], ESCAPED).mean() > 0.95
    assert find_twins(store, CLUSTER, ESCAPED).match_rate == pytest.approx(0.95, abs=0.05)
    assert (found.target["spread"] < 1.5 * ERRORS).all()


def test_one_interloper_does_not_move_a_cluster(store):
    clean, mixed = (find_twins(store, rows).target for rows in (CLUSTER, np.r_[CLUSTER, 900]))
    assert (np.abs(mixed["value"] - clean["value"]) < ERRORS / 2).all()


def test_a_star_without_twins_has_no_match():
    store = store_of(*field())
    assert sum(find_twins(store, row).matches for row in range(200, 220)) <= 2
    assert match_rates(store, np.arange(112, 3000))["rate"].mean() < 1e-4


@pytest.mark.parametrize("fault", ["gaps", "errors"])
def test_poorly_measured_strangers_do_not_crowd_out_a_true_twin(fault):
    values, sigma = field(6000)
    values[2:112] = field(6110)[0][6000:]  # which leaves one twin of star 0
    rng = np.random.default_rng(3)
    if fault == "gaps":
        values[3000:] = values[0] + rng.normal(0, 0.06, (3000, 10))
        values[3000:, [0, 2, 3, 4, 6]] = np.nan
    else:
        values[3000:] += rng.normal(0, 0.15, (3000, 10))
        sigma[3000:] = 0.15
    found = find_twins(store_of(values, sigma), 0)
    assert found.table["row"][0] == 1
    assert found.table["rate"][0] > 1 / found.compared  # by chi^2 alone, a stranger would win


def test_twins_with_gaps_are_still_found(store):
    listed = find_twins(store, 0, count=111).table
    assert (listed["row"] < 112).mean() > 0.93
    assert (listed["elements"] < 9).sum() > 25


def test_the_chance_rates_are_those_of_each_stars_search(store):
    rates = match_rates(store, np.arange(250))
    for star in rates.head(10).to_dict("records"):
        found = find_twins(store, star["row"], np.arange(250))
        assert (star["compared"], star["matches"]) == (found.compared, found.matches)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((3000,), "rows of this store"),
        ((1.5,), "row numbers"),
        (([],), "no stars"),
        ((None,), "row of a star"),
        ((0, [0]), "No other star"),
    ],
)
def test_a_bad_argument_is_refused(store, arguments, cause):
    with pytest.raises(InputError, match=cause):
        find_twins(store, *arguments)


def test_the_giants_twins_share_their_metallicity(giants_store):
    store = open_store(giants_store)
    fe_h = store.column("fe_h")
    for row in np.flatnonzero(store.passing() & (np.abs(fe_h + 0.2) < 0.001))[:20]:
        assert np.abs(fe_h[find_twins(store, row, count=10).table["row"]] - fe_h[row]).max() < 0.08
    assert match_rates(store)["rate"].mean() == pytest.approx(0.0042, abs=0.0005)
