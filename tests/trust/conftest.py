import pytest

from tests.trust.planting import QUIET_MARKER, build, plant, with_astrometry


@pytest.fixture
def built(tmp_path):
    """Builds a store of planted stars."""
    return lambda truth, *channels, **settings: build(tmp_path, truth, *channels, **settings)


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    """40,000 stars of three channels, fitted at M=3."""
    return build(tmp_path_factory.mktemp("large"), plant(40_000))


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """1,000 stars of three channels with astrometry, fitted at M = 2, 3 and 4."""
    truth = with_astrometry(plant(1000, concentration=0.7, marker=QUIET_MARKER))
    return build(tmp_path_factory.mktemp("small"), truth, 2, 3, 4)


@pytest.fixture
def store(small):
    return small.store
