import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binned_statistic_2d

from nmf_core.analysis import (
    Bins,
    count_map,
    dominant_histograms,
    dominant_shares,
    histogram,
    mean_maps,
    median_errors,
    residual_maps,
)
from nmf_core.errors import InputError

GRID = {"x_bins": Bins(7, -2, 2), "y_bins": Bins(5, -1, 3)}


def holed(values, rng):
    values = np.where(rng.random(len(values)) < 0.1, np.nan, values).astype(np.float32)
    values.flags.writeable = False
    return values


def slow_map(x, y, values, statistic):
    kept = np.isfinite(x + y + values)
    columns = (column[kept].astype(float) for column in (y, x, values))
    return binned_statistic_2d(*columns, statistic, [5, 7], [(-1, 3), (-2, 2)]).statistic


@pytest.mark.parametrize("bins", [Bins(30, 0, 3), Bins(13, 0.1, 10, log=True)])
def test_histogram_equals_numpy_even_on_the_edges(bins, rng):
    values = np.round(rng.lognormal(size=5000), 1)
    table = histogram(np.append(values, [np.nan, np.inf]), bins=bins)
    edges = np.append(table.low, table.high.iloc[-1])
    assert_allclose(edges[[0, -1]], [bins.low, bins.high])
    assert_array_equal(table.stars, np.histogram(values, edges)[0])


def test_a_stray_value_sets_no_scale_but_small_samples_keep_every_star(rng):
    values = np.append(rng.random(5000), 1e6)
    assert histogram(values).high.max() < 1
    assert histogram(values[-900:]).stars.sum() == 900


def test_maps_equal_scipy(rng):
    x, y, values = (holed(rng.normal(size=4000), rng) for _ in range(3))
    stars = slow_map(x, y, values, "count")
    found = residual_maps(x, y, {"Mg": values}, {"teff": values}, **GRID)
    assert (stars < 3).any()
    for made, statistic in (found.residuals["Mg"], "mean"), (found.context["teff"], "median"):
        expected = np.where(stars >= 3, slow_map(x, y, values, statistic), np.nan)
        assert_allclose(made.values, expected, atol=1e-12)
        assert_array_equal(made.counts, stars)
        assert made.stars == made.table().stars.sum() == stars[stars >= 3].sum()
    assert_array_equal(count_map(x, y, **GRID).counts, slow_map(x, y, np.ones(4000), "count"))


def test_a_planted_patch_is_mapped_where_it_lies(rng):
    x, y = rng.uniform(0, 4, (2, 20_000))
    patch = (x > 3) & (y < 1)
    noise = rng.normal(0, 0.05, len(x))
    grid = Bins(4, 0, 4)
    columns = {"planted": noise + 0.1 * patch, "null": noise, "share": patch}
    maps = mean_maps(x, y, columns, x_bins=grid, y_bins=grid)
    assert maps["planted"].table().query("value > 0.09")[["x", "y"]].to_numpy().tolist() == [
        [3.5, 0.5]
    ]
    assert np.abs(maps["null"].values).max() < 0.006
    assert maps["share"].values[0, 3] == maps["share"].values.sum() == 1


def test_columns_of_a_normalised_map_sum_to_one_or_are_blank(rng):
    found = count_map(rng.random(500), rng.random(500), x_bins=Bins(4, 0, 2)).column_normalised()
    assert_allclose(found.values.sum(axis=0), [1, 1, np.nan, np.nan])


def test_a_map_without_a_filled_cell_says_so():
    with pytest.raises(InputError, match="3 or more stars"):
        mean_maps([0, 1], [0, 1], [5, 6])


def test_median_errors_skip_what_is_not_an_error(rng):
    errors = rng.lognormal(-3, 0.4, 1001)
    sigma = pd.DataFrame({"Mg": np.append(errors, [np.nan, -9999, 0]), "Ce": np.nan})
    table = median_errors(sigma)
    assert table[["element", "stars"]].to_numpy().tolist() == [["Mg", 1001]]
    assert_allclose(table[["median", "low", "high"]].iloc[0], np.percentile(errors, [50, 16, 84]))


def test_dominant_channels_are_counted_where_they_were_planted(rng):
    x = rng.random(1000)
    fractions = np.where(x[:, None] < 0.25, [0.5, 0.3, 0.2], [0.1, 0.3, 0.6])
    fractions[:10] = np.nan
    inner = np.count_nonzero(x[10:] < 0.25)
    table = dominant_histograms(x, fractions, bins=Bins(4, 0, 1))
    stars = table.pivot(index="name", columns="x", values="stars")
    assert stars.loc["f1"].tolist() == [inner, 0, 0, 0]
    assert stars.loc["f3", 0.125] == 0
    shares = dominant_shares(fractions)
    assert shares.stars.tolist() == stars.sum(axis=1).tolist() == [inner, 0, 990 - inner]
    assert_allclose(shares.mean_fraction, np.nanmean(fractions, axis=0))
