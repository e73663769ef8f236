import pytest

from nmf_core.catalog.mock import write_mock
from nmf_core.orbits import compute_orbits, integrator, pipeline
from nmf_core.precompute import precompute
from nmf_core.settings import Settings
from tests.orbits.interrupting import CHUNK
from tests.orbits.reference import observe, population


@pytest.fixture(scope="session")
def stars():
    """Six chunks of orbits, the last short and with one too slow; and a star without an orbit."""
    stars = population("halo", 23)
    stars.loc[5, "v_rad"] = float("nan")
    stars.loc[22] = observe(260, -10, 80, 20, 10).iloc[0]
    return stars


@pytest.fixture(scope="session")
def uninterrupted(stars):
    orbits = compute_orbits(stars, method="integrate")
    assert set(orbits.orbit_status) == {"ok", "no radial velocity", "period above 5 Gyr"}
    return orbits


@pytest.fixture(scope="session")
def catalog(tmp_path_factory):
    path = tmp_path_factory.mktemp("orbits") / "catalog.fits"
    write_mock(path, 60, seed=0)
    return path


@pytest.fixture(scope="session")
def settings():
    return Settings(channels=(2,), orbits="integrate")


@pytest.fixture(scope="session")
def uninterrupted_store(catalog, settings):
    precompute(catalog, catalog.with_name("store"), settings=settings)
    return catalog.with_name("store")


@pytest.fixture
def integrated(monkeypatch):
    """Makes chunks small, and lists the size of each one that this process integrates."""
    sizes = []
    integrate = integrator.integrate_orbits

    def count(start, frame):
        sizes.append(start.shape[1])
        return integrate(start, frame)

    monkeypatch.setattr(pipeline, "_INTEGRATION_CHUNK", CHUNK)
    monkeypatch.setattr(integrator, "integrate_orbits", count)
    return sizes
