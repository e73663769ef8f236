import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from nmf_core.analysis import compare_subsets
from nmf_core.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")


def populations(rng, n_first, n_second):
    """The first is poorer in iron, richer in magnesium and narrower."""
    first = np.arange(n_first + n_second) < n_first
    fe_h = rng.normal(np.where(first, -0.35, -0.1), np.where(first, 0.08, 0.22))
    mg_fe = rng.normal(np.where(first, 0.14, 0.08), np.where(first, 0.03, 0.06))
    return first, {"fe_h": fe_h, "mg_fe": mg_fe}


def trend(match):
    return 2 * match["fe_h"] - match["fe_h"] ** 2 + 3 * match["mg_fe"] * (1 + match["fe_h"])


def pulls(table, measure, truth):
    return (table[measure] - truth) / table[f"{measure}_error"]


def test_without_matching_it_is_welchs_test_and_cohens_d():
    rng = np.random.default_rng(0)
    first = np.arange(700) < 100
    values = 1e6 + rng.normal(first * 0.5, 1 + first)
    values[::7], values[3] = np.nan, np.inf
    a, b = (values[side & np.isfinite(values)] for side in (first, ~first))
    row = compare_subsets({"y": values}, first, ~first).table.iloc[0]
    assert (row.stars_first, row.stars_second) == (len(a), len(b))
    assert_allclose([row.mean_first, row.mean_second], [a.mean(), b.mean()], rtol=1e-13)
    welch = stats.ttest_ind(a, b, equal_var=False).statistic
    assert_allclose(row.difference / row.difference_error, welch, rtol=1e-7)
    spread = np.sqrt((a.var(ddof=1) + b.var(ddof=1)) / 2)
    assert_allclose(row.effect, (a.mean() - b.mean()) / spread, rtol=1e-7)


def test_in_one_cell_the_control_is_the_least_squares_plane():
    rng = np.random.default_rng(1)
    first = np.arange(300) < 40
    x, z = rng.random((2, 300)) ** (1 + first)
    values, design = np.sin(3 * x) + z + rng.normal(size=300), np.column_stack([x**0, x, z])
    plane = np.linalg.lstsq(design[~first], values[~first])[0]
    found = compare_subsets(
        {"y": values}, first, ~first, match={"x": x, "z": z}, cell={"x": 1, "z": 1}
    )
    assert_allclose(found.table["mean_second"], (design[first] @ plane).mean())


def test_planted_differences_come_first_and_the_matched_trend_is_not_one():
    rng = np.random.default_rng(2)
    first, match = populations(rng, 2000, 30_000)
    planted = {"none": 0, "small": 0.02, "large": -0.1}
    columns = {
        name: trend(match) + shift * first + rng.normal(0, 0.05, len(first))
        for name, shift in planted.items()
    }
    table = compare_subsets(columns, first, ~first, match=match).table.set_index("name")
    assert list(table.index) == ["large", "small", "none"]
    assert pulls(table, "difference", table.index.map(planted)).abs().max() < 3
    assert table["difference_error"].max() < 0.002
    assert pulls(compare_subsets(columns, first, ~first).table, "difference", 0).abs().min() > 30


def test_a_steep_trend_inside_the_cells_leaves_no_difference():
    """The first subset sits at the iron-poor edge of each cell."""
    rng = np.random.default_rng(3)
    _, match = populations(rng, 0, 100_000)
    first = rng.random(100_000) < 0.6 * (1 - match["fe_h"] / 0.05 % 1) ** 2
    columns = {"y": trend(match) + rng.normal(0, 0.01, len(first)), **match}
    table = compare_subsets(columns, first, ~first, match=match).table
    assert pulls(table, "difference", 0).abs().max() < 3
    assert table["difference_error"].max() < 1e-4


@pytest.mark.parametrize(
    ("n_first", "n_second"), [(40, 6000), (1500, 1500)], ids=["many controls", "reused controls"]
)
def test_68_percent_intervals_cover_a_matched_difference(n_first, n_second):
    rng = np.random.default_rng(4)
    found = []
    for _ in range(120):
        first, match = populations(rng, n_first, n_second)
        noise = rng.normal(size=(5, len(first))) * (0.03 + 0.2 * np.abs(match["fe_h"]))
        noise[rng.random(noise.shape) < 0.1] = np.nan
        columns = dict(zip("abcde", trend(match) + 0.05 * first + noise, strict=True))
        table = compare_subsets(columns, first, ~first, match=match).table
        found += list(pulls(table, "difference", 0.05))
    assert np.mean(np.abs(found) < 1) == pytest.approx(0.68, abs=0.05)
    assert abs(np.mean(found)) < 0.13


@pytest.mark.parametrize("matched", [False, True])
def test_68_percent_intervals_cover_a_large_effect_in_a_skewed_column(matched):
    rng = np.random.default_rng(5)
    found = []
    for _ in range(60):
        first, match = populations(rng, 400, 5000)
        values = rng.gamma(4, 0.5, (10, len(first))) + 2 * first
        columns = dict(zip("abcdefghij", values, strict=True))
        table = compare_subsets(columns, first, ~first, match=match if matched else None).table
        found += list(pulls(table, "effect", 2))
    assert np.mean(np.abs(found) < 1) == pytest.approx(0.68, abs=0.05)


def test_shared_stars_count_in_the_first_only():
    values = np.arange(10.0)
    found = compare_subsets({"y": values}, values < 4, values >= 2)
    assert (found.first, found.second, found.shared, found.unmatched) == (4, 6, 2, 0)
    assert_allclose(found.table.loc[0, ["mean_first", "mean_second"]].tolist(), [1.5, 6.5])


def test_stars_without_a_control_are_counted_and_left_out():
    rng = np.random.default_rng(6)
    first = np.arange(1000) < 100
    fe_h, values = rng.uniform(0, 0.2, 1000), rng.normal(size=1000)
    fe_h[:10], fe_h[10:15], fe_h[-50:], values[:15] = -2, np.nan, 1, 99
    found = compare_subsets({"y": values}, first, ~first, match={"fe_h": fe_h})
    assert (found.first, found.second, found.unmatched) == (85, 850, 15)
    assert_allclose(found.table["mean_first"], values[15:100].mean())


def test_empty_and_constant_columns_come_last_without_an_effect():
    values = np.arange(20.0)
    columns = {"none": values * np.nan, "same": values * 0 + 0.1, "y": values}
    table = compare_subsets(columns, values < 8, values >= 8).table.set_index("name")
    assert table["effect"].notna().to_dict() == {"y": True, "none": False, "same": False}
    assert table.index[0] == "y"
    assert (table.loc["none", "stars_first"], table.loc["same", "difference"]) == (0, 0)


ROWS = np.arange(40.0)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"first": ROWS < 2}, "first subset has only 2 stars"),
        ({"second": ROWS < 5}, "outside the first, no stars"),
        ({"first": np.arange(40)}, "true or false"),
        ({"columns": {}}, "no columns"),
        ({"columns": {"y": ROWS[:5]}}, "differ in length"),
        ({"match": {"fe_h": ROWS}}, "hardly overlap in fe_h"),
        ({"match": {"fe_h": ROWS * np.nan}}, "hardly overlap"),
        ({"match": {"fe_h": np.where(ROWS < 20, 0.01, 0.04)}}, "hardly overlap"),
        ({"match": {"logg": ROWS}}, "width"),
        ({"match": {"fe_h": ROWS}, "cell": {"fe_h": 0}}, "above 0"),
        ({"match": {"fe_h": ROWS}, "cell": {"feh": 1}}, "not matched"),
    ],
)
def test_what_cannot_be_compared_is_refused(changes, cause):
    arguments = {"columns": {"y": ROWS}, "first": ROWS < 20, "second": ROWS >= 20}
    with pytest.raises(InputError, match=cause):
        compare_subsets(**arguments | changes)
