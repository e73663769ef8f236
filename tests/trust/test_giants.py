"""47,819 APOGEE DR17 giants, against reference values from a separate implementation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nmf_core import open_store, trust
from nmf_core.columns import abundance_column
from nmf_core.errors import InputError
from nmf_core.precompute import precompute
from nmf_core.selection import Expression
from nmf_core.settings import Settings
from nmf_core.store.models import StarColumns
from nmf_core.store.refits import Fitter
from tests.channels.test_hard_samples import hard_sample


@pytest.fixture(scope="module")
def giants(giants_store):
    return open_store(giants_store)


def test_the_held_out_errors(giants):
    found = trust.choose_channels(giants, channel_counts=range(2, 7))
    assert_allclose(found.table["held_out"], [4.0, 3.9, 4.0, 4.6, 5.8], atol=0.15)
    assert found.supported == (2, 3, 4)


def test_the_median_errors_of_the_fractions(giants):
    assert_allclose(trust.fraction_errors(giants).median(), [0.058, 0.037, 0.04, 0.024], atol=1e-3)


def test_the_median_error_of_the_patterns(giants):
    bands = trust.pattern_bands(giants, resamples=200)
    relative = (bands.error / bands.patterns).to_numpy()[bands.patterns > 0.02]
    assert np.median(relative) == pytest.approx(0.019, abs=0.003)


def test_the_errors_of_the_patterns_do_not_hang_on_one_subsample(giants):
    first, second = (trust.pattern_bands(giants, resamples=400, seed=seed) for seed in range(2))
    ratios = (first.error / second.error).to_numpy()[first.patterns > 0.02]
    assert_allclose(ratios, 1, atol=0.2)


def test_bands_of_small_samples_cover_the_patterns_of_all_stars(giants):
    whole = giants.patterns().to_numpy()
    samples = np.random.default_rng(0).permutation(len(giants))[:46_000].reshape(23, -1)
    bands = [trust.pattern_bands(giants, rows=rows, resamples=30) for rows in samples]
    # The fit to all stars has the same bias, so the bootstrap error alone must reach it.
    covered = np.array([abs(band.patterns - whole) <= band.error for band in bands])
    assert covered[:, whole > 0.02].mean() == pytest.approx(0.68, abs=0.07)


def test_the_giants_support_two_to_four_channels(giants):
    verdicts = [giants.summary(m).support.verdict for m in range(2, 9)]
    assert verdicts == ["supported"] * 3 + ["too many channels"] * 4
    assert giants.summary(4).doubt is None


@pytest.mark.parametrize("true_m", [2, 3, 4])
def test_giants_regenerated_from_a_fit_support_only_its_m(giants, true_m, tmp_path):
    rng, table = np.random.default_rng(0), {}
    for name in map(abundance_column, giants.elements):
        sigma = table[f"e_{name}"] = giants.column(f"e_{name}")
        table[name] = giants.column(f"{name}_model", true_m) + rng.normal(0, sigma)
    pd.DataFrame(table).to_parquet(tmp_path / "regenerated.parquet")
    settings = Settings(cuts="none", channels=(2, 3, 4))
    precompute(tmp_path / "regenerated.parquet", tmp_path / "store", settings=settings)
    store = open_store(tmp_path / "store")
    for m in (2, 3, 4):
        assert store.summary(m).support.best == true_m
        assert (f"but not M = {m}" in (store.summary(m).doubt or "")) == (m != true_m)
    assert trust.choose_channels(store, channel_counts=range(2, 6), starts=2).best == true_m


def test_a_trend_that_only_747_giants_can_be_corrected_for_is_refused(giants):
    with pytest.raises(InputError, match="Only 747 of the 47,819 training stars have logg"):
        trust.refit(giants, trust.Recipe(detrend=["logg"]))


def test_late_sn_ii_follows_log_g(giants):
    table = trust.parameter_trends(giants).table.set_index(["label", "parameter"])
    assert table.loc[("late SN II", "logg"), "stars"] == 747
    # 0.46 here: the reference does not say how it held [Fe/H] and [Mg/Fe] fixed.
    assert table.loc[("late SN II", "logg"), "correlation"] == pytest.approx(0.49, abs=0.03)


def test_the_low_alpha_basis_fits_high_alpha_stars_worse(giants):
    line = 0.12 - 0.13 * np.minimum(giants.column("fe_h"), 0)
    high = giants.column("mg_fe") > line
    chi2 = trust.train_and_test(giants, 4, ~high, high).chi2.set_index(["basis", "population"])
    assert chi2.loc[("train", "test"), "median"] == pytest.approx(3.5, abs=0.1)


def test_an_added_error_removes_the_metal_rich_failures(giants):
    rich = Expression(expression="fe_h > 0.3").mask(giants)
    widened = trust.refit(giants, trust.Recipe(added_error=0.02)).fits["chi2_red"]
    assert np.mean(giants.column("chi2_red")[rich] > 5) == pytest.approx(0.32, abs=0.01)
    assert np.mean(widened[rich] > 5) == pytest.approx(0.06, abs=0.015)


def test_a_gappy_fit_that_misses_a_rare_lower_minimum_is_in_doubt(giants):
    abundances, sigma = hard_sample(giants, "gappy", 500, seed=1)
    names = list(map(abundance_column, giants.elements))
    stars = pd.DataFrame(np.hstack([abundances, sigma]), columns=names + [f"e_{n}" for n in names])
    summary = Fitter(StarColumns(stars), giants.elements, trust.Recipe()).fit(5).summary
    assert "but not M = 5" in summary.doubt
