import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nmf_core.analysis import (
    channel_contrast,
    crossover,
    mean_trend,
    peak_scaled,
    prompt_and_delayed,
    trend_by_height,
    vertical_energy,
    vertical_trend,
)
from nmf_core.errors import InputError

NAMES = ["early SN II", "late SN II", "SN Ia", "AGB"]


def test_a_trend_equals_sorting_splitting_and_weighting(rng):
    x, y = rng.normal(size=(2, 24_000))
    table = mean_trend(np.append(x, [np.nan, 1]), np.append(y, [1, np.nan]))
    xs, ys = (column[np.argsort(x)].reshape(30, 800) for column in (x, y))
    gaps = np.abs(np.arange(30)[:, None] - np.arange(30))
    weights = np.exp(-0.5 * (gaps / 2) ** 2) * (gaps <= 8)
    weights /= weights.sum(axis=1, keepdims=True)
    errors = ys.std(axis=1, ddof=1) / np.sqrt(800)
    slow = {
        "x": xs.mean(axis=1),
        "stars": 800,
        "mean": ys.mean(axis=1),
        "scatter": ys.std(axis=1, ddof=1),
        "error": errors,
        "x_smooth": weights @ xs.mean(axis=1),
        "smooth": weights @ ys.mean(axis=1),
        "smooth_error": np.sqrt(weights**2 @ errors**2),
    }
    pd.testing.assert_frame_equal(table.drop(columns="name"), pd.DataFrame(slow))


def test_a_small_sample_gets_smaller_bins_and_keeps_its_slope(rng):
    x = rng.normal(size=300)
    table = mean_trend(x, 2 * x + 1)
    assert table.stars.tolist() == [15] * 20
    assert_allclose(table.smooth, 2 * table.x_smooth + 1)


def test_the_order_of_tied_stars_makes_no_trend(rng):
    x, y = rng.integers(3, size=30_000), np.linspace(0, 1, 30_000)
    assert_allclose(mean_trend(x, y)["mean"], [0.5] * 3, atol=0.01)


def test_each_height_bin_has_its_own_trend(rng):
    x, z = rng.random(4000), rng.uniform(-2, 2, 4000)
    table = trend_by_height(x, x * np.where(np.abs(z) < 1, 1, -3), z, edges=[0, 1, 2, 3])
    assert table.z_low.unique().tolist() == [0, 1]
    assert_allclose(table["mean"], table.x * np.where(table.z_low == 0, 1, -3))


def test_channels_are_summed_by_name_not_by_place():
    fractions = np.array([[0.1, 0.2, 0.3, 0.4]])
    assert_allclose(prompt_and_delayed(fractions, NAMES[::-1]), [[0.7], [0.3]])
    assert_allclose(channel_contrast(fractions, NAMES), [0.2])
    assert_allclose(channel_contrast([[0.7, 0.3]], ["SN II", "SN Ia"]), [-0.4])
    with pytest.raises(InputError, match="named SN Ia"):
        channel_contrast([[0.7, 0.3]], ["SN II", "unnamed"])


def test_a_planted_crossover_is_found(rng):
    x = rng.normal(0.1, 0.1, 50_000)
    prompt = 0.5 + 1.5 * (x - 0.05) + rng.normal(0, 0.1, len(x))
    found = crossover(x, prompt, 1 - prompt)
    assert found.crossings == (found.x,)
    assert found.x == pytest.approx(0.05, abs=0.002)


def test_of_two_crossings_the_one_that_divides_the_stars_is_chosen(rng):
    x = rng.random(50_000)
    prompt = 0.5 + 2 * (x - 0.1) * (x - 0.6) + rng.normal(0, 0.05, len(x))
    found = crossover(x, prompt, 1 - prompt)
    assert (*found.crossings, found.x) == pytest.approx((0.1, 0.6, 0.6), abs=0.01)


@pytest.mark.parametrize("level", [0.5, 0.7])
def test_noise_about_a_level_has_no_crossover(level, rng):
    for stars in [300, 50_000] * 5:
        prompt = rng.normal(level, 0.1, stars)
        assert crossover(rng.random(stars), prompt, 1 - prompt).x is None


def test_the_vertical_line_is_recovered_and_ripples_are_noticed(rng):
    z, v_z, nu_z = rng.normal(0, 0.3, 60_000), rng.normal(0, 20, 60_000), np.full(60_000, 70.0)
    energy = vertical_energy(z, v_z, nu_z)
    assert_allclose(energy, np.hypot(v_z, 70 * z))
    noise = rng.normal(0.3, 0.1, len(z))
    channels = {
        "line": noise + 0.002 * energy,
        "null": noise,
        "wavy": noise + 0.02 * np.sin(energy / 3),
    }
    found = vertical_trend(z, v_z, nu_z, channels)
    line, null, wavy = found.fits.itertuples()
    assert abs(line.slope - 0.002) < 3 * line.slope_error < 1e-4
    assert abs(line.intercept - 0.3) < 3 * line.intercept_error
    assert abs(null.slope) < 3 * null.slope_error
    assert 0.6 < line.chi2_red < 1.5 < 10 < wavy.chi2_red
    bins = found.trend[found.trend.name == "wavy"]
    assert_allclose(bins.line, np.polyval(np.polyfit(bins.x, bins["mean"], 1), bins.x))


def test_the_crossovers_interval_covers_a_planted_one_two_times_in_three(rng):
    covered = []
    for _ in range(200):
        x = rng.uniform(0, 1, 4000)
        prompt = 0.5 + 0.3 * (x - 0.45) + rng.normal(0, 0.15, len(x))
        found = crossover(x, prompt, 1 - prompt)
        covered.append(found.low < 0.45 < found.high)
    assert np.mean(covered) == pytest.approx(0.68, abs=0.08)


def test_peak_scaled_fractions_generate_the_same_abundances(rng):
    patterns, fractions = rng.dirichlet(np.ones(8), 3), rng.dirichlet(np.ones(3), 20)
    scaled = np.column_stack(list(peak_scaled(fractions, patterns).values()))
    again = scaled @ (patterns / patterns.max(axis=1, keepdims=True))
    assert_allclose(scaled.sum(axis=1), 1)
    assert_allclose(again / again.sum(axis=1, keepdims=True), fractions @ patterns)
