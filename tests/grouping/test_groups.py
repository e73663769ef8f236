import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from nmf_core import InputError, group_stars, open_store
from nmf_core.grouping import NO_GROUP


def mixtures(n_stars, n_channels=4):
    return np.random.default_rng(0).dirichlet(np.ones(n_channels), n_stars)


def inertia(points, labels):
    table = pd.DataFrame(points, dtype=float)
    return ((table - table.groupby(labels).transform("mean")) ** 2).sum(axis=None)


@pytest.mark.parametrize(
    ("n_channels", "k"), [(2, 30), (3, 100), (4, 2), (4, 10), (4, 50), (4, 400), (8, 200)]
)
def test_the_inertia_on_real_stars_is_within_2_percent_of_kmeans(giants_store, n_channels, k):
    store = open_store(giants_store)
    fractions = store.fractions(n_channels)[store.passing(n_channels)].astype(float)
    with threadpool_limits(1):  # its threads stall one another on a busy machine
        theirs = KMeans(k, random_state=0).fit(fractions)
    ours = group_stars(fractions, k)
    assert ours.count == k
    assert inertia(fractions, ours.labels) < 1.02 * inertia(fractions, theirs.labels_)


@pytest.mark.parametrize("stars_per_group", [113, 10, 4])  # the first is the papers'
def test_the_inertia_on_synthetic_stars_is_within_2_percent_of_kmeans(small_store, stars_per_group):
    fractions = open_store(small_store).fractions(4)[:3000]
    k = len(fractions) // stars_per_group
    with threadpool_limits(1):
        theirs = KMeans(k, random_state=0).fit(fractions)
    ours = group_stars(fractions, k)
    assert inertia(fractions, ours.labels) < 1.02 * inertia(fractions, theirs.labels_)


def test_separate_clumps_become_the_groups():
    rng = np.random.default_rng(0)
    truth = rng.integers(12, size=3000)
    points = mixtures(12)[truth] + rng.normal(0, 0.002, (3000, 4))
    assert adjusted_rand_score(truth, group_stars(points, 12).labels) == 1


@pytest.mark.parametrize("k", [2, 7, 1500, 5000])
def test_every_group_has_a_member_and_a_second_run_agrees(k):
    fractions = mixtures(20_000)
    groups = group_stars(fractions, k)
    assert_array_equal(np.unique(groups.labels), np.arange(k))
    assert_array_equal(group_stars(fractions, k).labels, groups.labels)
    assert_array_equal(fractions, mixtures(20_000))


@pytest.mark.parametrize("copies", [1, 7])
@pytest.mark.parametrize("n_stars", [1, 2, 40])
def test_k_is_capped_at_the_number_of_distinct_stars(n_stars, copies):
    groups = group_stars(np.tile(mixtures(n_stars), (copies, 1)), 1500)
    assert groups.count == n_stars
    assert_array_equal(groups.labels, np.tile(groups.labels[:n_stars], copies))


def test_cut_and_unfitted_stars_have_no_group_and_no_say():
    fractions = mixtures(2000)
    fractions[::7, 1] = np.nan
    passing = np.arange(2000) % 3 > 0
    grouped = passing & ~np.isnan(fractions[:, 1])
    labels = group_stars(fractions, 20, passing).labels
    assert_array_equal(labels == NO_GROUP, ~grouped)
    assert_array_equal(labels[grouped], group_stars(fractions[grouped], 20).labels)


@pytest.mark.parametrize("n_stars", [0, 5])
def test_no_star_left_gives_no_groups(n_stars):
    everybody = np.ones(n_stars, bool)
    groups = group_stars(mixtures(n_stars), 10, ~everybody)
    assert groups.count == 0
    assert (
        groups.sizes(everybody).shape == groups.medians(np.ones(n_stars), everybody).shape == (0,)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("least", [1, 10])
def test_medians_and_sizes_are_those_of_pandas(least, dtype):
    rng = np.random.default_rng(1)
    groups = group_stars(mixtures(3000), 100, rng.random(3000) < 0.9)
    values = np.where(rng.random(3000) < 0.2, np.nan, rng.normal(size=3000)).astype(dtype)
    members = rng.random(3000) < 0.5
    by_group = pd.Series(values[members]).groupby(groups.labels[members])
    expected = by_group.median().where(by_group.count() >= least).reindex(range(100))
    assert expected.notna().any()
    assert_allclose(groups.medians(values, members, least), expected, atol=1e-6)
    assert_array_equal(groups.sizes(members), by_group.size().reindex(range(100), fill_value=0))


def test_medians_take_pandas_columns():
    groups = group_stars(mixtures(300), 5)
    ages = pd.Series(np.arange(300))
    assert_allclose(groups.medians(ages, ages >= 0), ages.groupby(groups.labels).median())


def test_values_of_other_stars_are_refused():
    groups = group_stars(mixtures(300), 5)
    with pytest.raises(InputError, match="values must have one entry for each of the 300 stars"):
        groups.medians(np.ones(299), np.ones(300, bool))
    with pytest.raises(InputError, match="members must have one entry for each of the 300 stars"):
        groups.medians(np.ones(300), np.ones(299, bool))
    with pytest.raises(InputError, match="members must be true or false"):
        groups.sizes(np.arange(300))
    with pytest.raises(InputError, match="among must have one entry"):
        group_stars(mixtures(300), 5, np.ones(299, bool))
    with pytest.raises(InputError, match="stars by channels"):
        group_stars(np.ones(300), 5)


@pytest.mark.parametrize("k", [-1, 1, 5001, 2.5, None])
def test_an_impossible_k_is_refused(k):
    with pytest.raises(InputError, match="from 2 to 5,000"):
        group_stars(mixtures(10), k)
