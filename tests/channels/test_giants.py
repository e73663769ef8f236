"""47,819 APOGEE DR17 giants, against reference values from a separate implementation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nmf_core import ChannelModel, open_store
from nmf_core.columns import abundance_column, error_column

LOSSES = {2: 2509937, 3: 1589523, 4: 1222242, 5: 978806, 6: 787430, 7: 628627, 8: 480363}
ELEMENTS = ("O", "Mg", "Al", "Si", "S", "K", "Ca", "Cr", "Mn", "Fe", "Co", "Ni", "Ce")
PATTERNS = [
    [0.165, 0.158, 0.076, 0.086, 0.165, 0.162, 0.031, 0, 0, 0, 0.116, 0.042, 0],
    [0.054, 0.073, 0.179, 0.118, 0.037, 0.060, 0.175, 0.099, 0, 0.111, 0, 0.094, 0],
    [0.067, 0.054, 0, 0.039, 0.047, 0.064, 0, 0.109, 0.243, 0.087, 0.182, 0.109, 0],
    [0.119, 0.092, 0, 0.080, 0.191, 0, 0.074, 0, 0, 0.054, 0.007, 0.028, 0.355],
]


@pytest.fixture(scope="module")
def giants(giants_store):
    return open_store(giants_store)


@pytest.fixture(scope="module")
def measurements(giants):
    stars = giants.stars
    return [stars[list(map(name, ELEMENTS))] for name in (abundance_column, error_column)]


@pytest.mark.parametrize(("n_channels", "loss"), LOSSES.items())
def test_the_losses_are_the_reference_minima(giants, n_channels, loss):
    model = giants.manifest.models[n_channels]
    assert model.loss == pytest.approx(loss, rel=1e-5)
    assert model.stars == 47_819
    assert "not determined" not in model.caveats


def test_the_four_patterns_and_their_mean_fractions(giants):
    assert giants.elements == ELEMENTS
    assert_allclose(giants.patterns(4), PATTERNS, atol=1e-3)
    assert_allclose(giants.fractions(4).mean(axis=0), [0.427, 0.262, 0.218, 0.093], atol=1e-3)


def test_the_names(giants):
    assert giants.names(2) == ["SN II", "SN Ia"]
    assert giants.names(3) == ["early SN II", "late SN II", "SN Ia"]
    assert giants.names(4) == ["early SN II", "late SN II", "SN Ia", "AGB"]
    assert giants.names(5) == [*giants.names(4), "unnamed"]


def test_the_shares_of_stars_that_fit_well(giants):
    shares = [np.mean(giants.column("chi2_red", 4) < cut) for cut in (2, 3, 5)]
    assert_allclose(shares, [0.553, 0.749, 0.897], atol=1e-3)


@pytest.mark.parametrize("n_channels", [2, 3, 4, 5, 6])
def test_fractions_agree_between_seeds_and_row_orders(giants, measurements, n_channels):
    rows = np.random.default_rng(n_channels).permutation(len(giants))
    abundances, sigma = (table.iloc[rows] for table in measurements)
    model = ChannelModel(n_channels, random_state=n_channels)
    fit = model.fit_project(abundances, sigma=sigma)
    assert_allclose(fit.fractions, giants.fractions(n_channels)[rows], atol=1e-3)
    assert model.names_ == giants.names(n_channels)


def test_the_global_shift_flattens_the_fractions(giants, measurements):
    abundances, sigma = measurements
    fit = ChannelModel(4, shift="global").fit_project(abundances, sigma=sigma)
    assert fit.fractions.var(axis=0).sum() < 0.7 * giants.fractions(4).var(axis=0).sum()
