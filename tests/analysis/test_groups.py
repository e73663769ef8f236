import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nmf_core.analysis import (
    UNRESOLVED,
    group_dispersions,
    group_medians,
    group_paths,
    mono_age,
    paths_with_null,
)
from nmf_core.errors import InputError


def test_medians_equal_pandas_over_members_with_both_coordinates(rng):
    stars = pd.DataFrame(rng.normal(size=(1500, 3)), columns=["x", "y", "colour"])
    stars = stars.mask(rng.random(stars.shape) < 0.2).assign(group=rng.integers(-1, 80, 1500))
    found = group_medians(stars.group, stars[["x", "y"]], stars[["colour"]]).set_index("group")
    members = stars.dropna(subset=["x", "y"]).query("group >= 0").groupby("group")
    slow = members.median().where(members.count() >= 10).dropna(subset="x")
    assert 10 < len(slow) < 80
    assert slow.colour.isna().any()
    pd.testing.assert_frame_equal(found.drop(columns="stars"), slow)
    assert_array_equal(found.stars, members.size()[slow.index])


def test_thin_groups_suggest_a_lower_k():
    with pytest.raises(InputError, match="lower k"):
        group_medians(np.arange(90) // 9, {"x": np.arange(90)})


def test_planted_dispersions_are_recovered_and_the_papers_formula_overstates_them(rng):
    labels = np.repeat(np.arange(3), 20_000)
    errors, age = rng.uniform(0.01, 0.09, len(labels)), 2.0 + 3 * labels
    values = rng.normal(0, np.hypot(errors, np.array([0.03, 0.06, 0.12])[labels]))
    age[:5], values[:5] = 15, 100
    table = group_dispersions(labels, values, errors, age, {"f1": labels / 10})
    assert_allclose(table.intrinsic.astype(float), [0.03, 0.06, 0.12], atol=0.002)
    assert_allclose(table[["stars", "age", "f1"]].iloc[:2], [[19_995, 2, 0], [20_000, 5, 0.1]])
    papers = group_dispersions(labels, values, errors, age, noise="squared_mean")
    last = labels == 2
    slow = values[last].var(ddof=1)
    assert table.excess_variance[2] == pytest.approx(slow - np.mean(errors[last] ** 2))
    assert papers.excess_variance[2] == pytest.approx(slow - np.mean(errors[last]) ** 2)
    assert papers.intrinsic[0] > 0.036


def test_about_half_of_truly_mono_age_groups_are_unresolved_and_no_wide_one(rng):
    labels = np.repeat(np.arange(600), 100)
    errors = np.full(len(labels), 0.8)
    age = rng.uniform(5, 8, 600)[labels] + rng.normal(0, errors)
    found = mono_age(labels, age, errors)
    assert found.share == pytest.approx(0.52, abs=0.06)
    assert (found.groups.intrinsic == UNRESOLVED).mean() == pytest.approx(found.share)
    wide = mono_age(labels, age + rng.normal(0, 1.2, len(age)), errors)
    assert (wide.share, wide.median_dispersion) == pytest.approx((0, 1.2), abs=0.03)
    assert mono_age(labels, age, 3 * errors).median_dispersion is None


def test_paths_equal_a_loop_over_groups(rng):
    labels, (x, y) = rng.integers(-1, 40, 1500), rng.normal(size=(2, 1500))
    labels[labels == 7], y[:50] = -1, np.nan
    paths = group_paths(labels, x, y, {"colour": x})
    assert paths.groups.group.tolist() == [group for group in range(40) if group != 7]
    for row, *line in zip(paths.groups.itertuples(), *paths.lines(), strict=True):
        stars = np.flatnonzero((labels == row.group) & np.isfinite(y))
        stars, points = stars[np.argsort(x[stars])], len(stars) // 5
        parts = np.split(stars, np.arange(1, points) * len(stars) // points)
        gaps = np.abs(np.arange(points)[:, None] - np.arange(points))
        weights = np.exp(-0.5 * (gaps / 2.5) ** 2) * (gaps <= 10)
        slow = [weights @ [each[part].mean() for part in parts] / weights.sum(1) for each in (x, y)]
        assert_allclose(line, slow, atol=1e-12)
        assert row.slope == pytest.approx(np.polyfit(*slow, 1)[0])
        assert row.colour == np.median(x[stars])


def test_smoothing_does_not_shrink_a_planted_slope(rng):
    labels, x = rng.integers(50, size=5000), rng.normal(8, 2, 5000)
    slopes = np.linspace(-0.1, 0.1, 50)
    assert_allclose(group_paths(labels, x, slopes[labels] * x).groups.slope, slopes)


@pytest.fixture
def layered(rng):
    """Groups of one age each, with heights that follow age alone."""
    labels = rng.integers(300, size=30_000)
    age = (0.5 + labels % 10).astype(float)
    return labels, rng.uniform(4, 12, len(labels)), age / 10 + rng.normal(0, 0.2, len(labels)), age


def test_shuffling_erases_planted_layers_but_keeps_sizes_and_stars(layered):
    labels, x, y, age = layered
    found = paths_with_null(labels, x, y, {"age": age})
    assert found.spread == pytest.approx(np.std(age / 10), rel=0.05)
    assert found.null_spread < found.spread / 4
    assert found.null.groups[["group", "stars"]].equals(found.paths.groups[["group", "stars"]])
    assert found.null.groups.age.std() < found.paths.groups.age.std() / 4
    assert_allclose(found.ridge.null_mean, y.mean(), atol=0.05)
    assert_array_equal(found.map.y.edges, found.null_map.y.edges)
    assert_allclose(found.map.values.sum(axis=0), 1)
    assert found.null.points.equals(paths_with_null(labels, x, y).null.points)


def test_random_groups_look_like_their_null(layered, rng):
    labels, x, y, _ = layered
    found = paths_with_null(rng.permutation(labels), x, y)
    assert found.spread == pytest.approx(found.null_spread, rel=0.1)


def test_shuffling_within_ages_keeps_only_what_age_explains(layered):
    labels, x, y, age = layered
    age[:100] = 20
    found = paths_with_null(labels, x, y, {"age": age}, within_age=age)
    assert found.null_spread == pytest.approx(found.spread, rel=0.02)
    assert found.null.groups.age.equals(found.paths.groups.age)
    assert not found.null.points.equals(found.paths.points)
    assert found.paths.groups.stars.sum() == len(age) - 100
    beyond = paths_with_null(labels, x, y + (labels >= 150), within_age=age)
    assert beyond.null_spread < 0.6 * beyond.spread


def test_a_carried_column_never_replaces_another(rng):
    labels, (x, y, other) = np.arange(60) % 3, rng.uniform(1, 9, (3, 60))
    for name, estimate in (
        ("x", lambda carried: group_medians(labels, {"x": x}, carried)),
        ("stars", lambda carried: group_medians(labels, {"x": x}, carried)),
        ("age", lambda carried: group_dispersions(labels, x, y, y, carried)),
        ("slope", lambda carried: group_paths(labels, x, y, carried)),
    ):
        with pytest.raises(InputError, match=f"Two columns would be called {name}"):
            estimate({name: other})
    assert group_medians(labels, {"x": x}, {"x": x.copy()}).equals(group_medians(labels, {"x": x}))
