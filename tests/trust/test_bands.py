"""Bootstrap bands of the patterns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nmf_core import ChannelModel, trust
from nmf_core.channels.naming import match_channels
from nmf_core.errors import InputError
from nmf_core.selection import Expression
from tests.trust.planting import QUIET_MARKER, build, plant, refitted


def test_one_error_covers_the_planted_patterns_about_68_percent_of_the_time(large):
    truth = large.truth.patterns[large.order()]
    covered = []
    for seed, rows in enumerate(np.arange(40_000).reshape(20, -1)):
        bands = trust.pattern_bands(large.store, rows=rows, resamples=40, seed=seed)
        covered.append(abs(bands.patterns - truth) <= bands.error)
    covered = np.array(covered)
    assert covered[:, truth > 0].mean() == pytest.approx(0.68, abs=0.05)
    # An entry of 0 lies on the boundary, where a band can miss on one side only.
    assert covered[:, truth == 0].mean() > 0.6


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    """Many stars near a boundary, and a lowest element as noisy as the others."""
    truth = plant(16_000, concentration=0.3, marker=(0.02, 0.02))
    return build(tmp_path_factory.mktemp("noisy"), truth)


@pytest.mark.parametrize("n_stars", [1000, 16_000])
def test_bands_cover_the_planted_patterns_where_the_lowest_element_is_noisy(noisy, n_stars):
    truth = noisy.truth.patterns[noisy.order()]
    samples = np.arange(16_000).reshape(-1, n_stars)[:10]
    bands = [trust.pattern_bands(noisy.store, rows=rows, resamples=20) for rows in samples]
    covered = np.array([(band.low <= truth) & (truth <= band.high) for band in bands])
    assert covered[:, truth > 0.02].mean() >= 0.6
    assert covered[:, truth <= 0.02].mean() >= 0.6


def test_the_bias_is_most_of_the_miss_of_the_planted_patterns(noisy):
    bands = trust.pattern_bands(noisy.store, resamples=10)
    miss = (bands.patterns - noisy.truth.patterns[noisy.order()]).to_numpy()
    assert np.abs(miss).max() > 10 * bands.error.to_numpy().mean()
    assert np.linalg.norm(miss - bands.bias) < 0.3 * np.linalg.norm(miss)


def test_the_errors_are_those_of_full_fits_to_stars_drawn_with_replacement(store):
    stars, rng, fits = store.measurements(3), np.random.default_rng(0), []
    for _ in range(100):
        rows = rng.integers(len(store), size=len(store))
        model = ChannelModel(3, n_starts=1, error_floor=0)
        model.learn(*stars.read(rows))
        fits.append(model.patterns_[match_channels(store.patterns(3).to_numpy(), model.patterns_)])
    bands = trust.pattern_bands(store, 3, resamples=200)
    ratios = (bands.error / np.std(fits, axis=0)).to_numpy()[bands.patterns > 0.02]
    assert np.median(ratios) == pytest.approx(1, abs=0.1)
    assert_allclose(ratios, 1, atol=0.35)
    assert_allclose(bands.patterns, store.patterns(3), atol=1e-4)


def test_the_scheme_for_large_samples_gives_the_errors_of_the_plain_one(large):
    fast, plain = (trust.pattern_bands(large.store, plain=plain) for plain in (False, True))
    assert (fast.scheme, plain.scheme, fast.stars) == ("condensed", "plain", 40_000)
    sizeable = fast.patterns > 0.02
    assert np.median((fast.error / plain.error).to_numpy()[sizeable]) == pytest.approx(1, abs=0.1)
    offsets = (fast.draws.mean(axis=0) - plain.draws.mean(axis=0)) / plain.error
    assert np.median(np.abs(offsets.to_numpy()[sizeable])) < 0.25


def test_a_refits_bands_come_from_its_training_stars_as_it_saw_them(store):
    selection = Expression(expression="teff > 4600")
    store = refitted(store, selection=selection, zero_points={"Ca": -0.05}, shift="global")
    bands = trust.pattern_bands(store, "R", resamples=10)
    assert bands.stars == np.count_nonzero(store.column("teff") > 4600)
    assert_allclose(bands.patterns, store.patterns("R"), atol=1e-4)


def test_the_seed_decides_the_draws(store):
    first, again, other = (
        trust.pattern_bands(store, 3, resamples=10, seed=seed).draws for seed in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_tie_among_the_chosen_stars_is_pointed_out(built):
    store = built(plant(3000, concentration=0.3, marker=QUIET_MARKER)).store
    assert trust.pattern_bands(store, resamples=10).caveat is None
    mixed = store.fractions().min(axis=1) > 0.1
    assert "most extreme stars" in trust.pattern_bands(store, rows=mixed, resamples=10).caveat


def test_a_models_doubt_is_passed_on(store):
    store = refitted(store, solver="multiplicative")
    assert "multiplicative" in trust.pattern_bands(store, "R", resamples=10).caveat


def test_stars_without_one_of_the_elements_are_refused(built):
    truth = plant(200)
    truth.table.loc[:99, "ca_h"] = np.nan
    with pytest.raises(InputError, match="None of these stars has Ca"):
        trust.pattern_bands(built(truth).store, rows=np.arange(100))
