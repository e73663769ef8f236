from functools import wraps

import pytest

from nmf_core.catalog.mock import write_mock
from nmf_core.orbits import OrbitModel, compute, compute_orbits
from nmf_core.precompute import precompute
from nmf_core.settings import Settings
from tests.orbits.interrupting import CHUNK
from tests.orbits.reference import observe, population


@pytest.fixture(scope="session")
def stars():
    """Six chunks, the last short and with one orbit too slow; and two stars without an orbit."""
    stars = population("halo", 23)
    stars.loc[5, "v_rad"] = float("nan")
    stars.loc[6, "distance"] = float("nan")
    stars.loc[22] = observe(260, -10, 80, 20, 10).iloc[0]
    return stars


@pytest.fixture(scope="session")
def uninterrupted(stars):
    orbits = compute_orbits(stars, method="integrate")
    assert set(orbits.orbit_status) == {
        "ok",
        "no distance",
        "no radial velocity",
        "period above 5 Gyr",
    }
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
    solve = OrbitModel.solve

    @wraps(solve)
    def count(model, coordinates):
        sizes.append(coordinates.shape[1])
        return solve(model, coordinates)

    monkeypatch.setattr(compute, "_STARS_PER_CHUNK", CHUNK)
    monkeypatch.setattr(OrbitModel, "solve", count)
    return sizes
