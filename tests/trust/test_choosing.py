"""Choosing M by held-out error."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear

from nmf_core import trust
from nmf_core.channels.validation import held_out_squares
from nmf_core.errors import InputError
from nmf_core.parallel import ProgressReporter
from tests.trust.planting import COLUMNS, QUIET_MARKER, plant


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("planted", [3, 4, 5])
def test_the_planted_number_of_channels_is_picked(built, planted, seed):
    store = built(plant(800, planted, seed=seed, concentration=2, marker=QUIET_MARKER), 2).store
    found = trust.choose_channels(store, channel_counts=range(2, 7), starts=3)
    assert found.best == planted
    assert min(found.supported) == planted
    assert f"best with M = {planted}" in found.sentence
    assert (found.train_stars, found.test_stars, found.available) == (400, 400, 800)
    row = found.table.set_index("n_channels").loc[planted]
    assert row["mode"] == pytest.approx(row["perfect_mode"], abs=0.2)


def test_noise_in_the_lowest_element_is_not_taken_for_a_channel(built):
    store = built(plant(800, 4, concentration=2, marker=(0.02, 0.02)), 2).store
    found = trust.choose_channels(store, channel_counts=range(3, 7), starts=3)
    assert (found.best, found.supported) == (4, (4,))


def test_each_element_is_predicted_from_the_others_with_a_free_offset(built):
    truth = plant(200, concentration=0.3, marker=(0.02, 0.02))
    truth.table.loc[::3, "ca_h"] = np.nan
    store = built(truth).store
    stars, patterns = store.measurements(rows=np.arange(30)), store.patterns().to_numpy()
    abundances, errors = stars.read()
    design = np.vstack([patterns, np.ones(patterns.shape[1])]).T
    bounds = [0, 0, 0, -np.inf], np.inf
    expected = np.full(abundances.shape, np.nan)
    for star, hidden in np.argwhere(np.isfinite(abundances)):
        values, sigma = abundances[star], errors[star]
        rest = np.isfinite(values) & (np.arange(len(values)) != hidden)
        fit = lsq_linear((design / sigma[:, None])[rest], (values / sigma)[rest], bounds, "bvls")
        miss = (values[hidden] - design[hidden] @ fit.x) / sigma[hidden]
        expected[star, hidden] = min(miss**2, 25)
    assert_allclose(held_out_squares(patterns, stars, ProgressReporter()), expected, atol=1e-5)


def test_the_standard_error_is_the_scatter_between_samples(large):
    tables = [
        trust.choose_channels(large.store, rows=rows, channel_counts=(1, 2), starts=1).table
        for rows in np.arange(40_000).reshape(40, -1)
    ]
    scatter = np.std([table["held_out"][0] for table in tables], ddof=1)
    assert np.mean([table["held_out_error"][0] for table in tables]) == pytest.approx(
        scatter, rel=0.3
    )


def test_the_sentence_warns_when_the_best_is_the_largest_tried(store):
    found = trust.choose_channels(store, channel_counts=(3, 2))
    assert "M = 3, the largest tried" in found.sentence
    assert list(found.table["n_channels"]) == [2, 3]


def test_the_default_range_stops_where_the_stars_run_out_of_elements(built):
    truth = plant(200)
    truth.table.loc[5:, COLUMNS[6:-1]] = np.nan
    store = built(truth).store
    assert list(trust.choose_channels(store, starts=1).table["n_channels"]) == [2, 3, 4]
    with pytest.raises(InputError, match="testing M = 5"):
        trust.choose_channels(store, channel_counts=(4, 5))
