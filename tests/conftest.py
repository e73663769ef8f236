import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

from nmf_core.catalog.mock import write_mock
from nmf_core.precompute import precompute
from nmf_core.settings import Settings

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

SLOW = """
    analysis/test_comparison analysis/test_radial browser/ catalog/test_placeholders
    catalog/test_other_files catalog/test_paper_tables catalog/test_same_stars
    catalog/test_size_limit catalog/test_surveys channels/test_hard_samples cli/ dashboard/
    discovery/ explore/test_view_files figures/ grouping/ mock/ notebook/ orbits/test_cluster
    orbits/test_errors orbits/test_galpy_import orbits/test_integration orbits/test_potentials
    orbits/test_resuming server/test_access server/test_application server/test_stopping
    server/test_outbox
    state/test_saved state/test_upload store/test_export store/test_memory_store
    test_compiled test_imports test_missing_elements test_offsets test_samp test_projection trust/
"""


def pytest_itemcollected(item):
    """Mark as slow the tests of real stars, and those of the folders and files in SLOW."""
    name = item.path.relative_to(Path(__file__).parent).as_posix()
    if name.startswith(tuple(SLOW.split())) or "real_data" in item.fixturenames:
        item.add_marker("slow")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real catalogues, which are not part of the repository."""
    if not os.environ.get("DECODED_TEST_DATA"):
        pytest.skip("DECODED_TEST_DATA does not name a folder of real catalogues")
    return Path(os.environ["DECODED_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def giants_store(real_data, tmp_path_factory):
    """The path of a store of 47,819 real giants, few with orbits, M = 2..8. Do not change it."""
    path = tmp_path_factory.mktemp("giants") / "store"
    astrometry = real_data / "apogee_dr17_giants_astrometry.csv"
    precompute(real_data / "apogee_dr17_giants.parquet", path, joins=[astrometry])
    return path


@pytest.fixture(scope="session")
def small_catalog(tmp_path_factory):
    """The path of the synthetic catalogue that `small_store` is made from."""
    path = tmp_path_factory.mktemp("small_catalog") / "small.fits"
    write_mock(path, 7200, seed=0)
    return path


@pytest.fixture(scope="session")
def small_store(small_catalog, tmp_path_factory):
    """The path of a store of about 6,000 synthetic stars, M = 2..5. Do not change it."""
    path = tmp_path_factory.mktemp("small") / "store"
    precompute(small_catalog, path, settings=Settings(channels=(2, 3, 4, 5)))
    return path


@pytest.fixture
def passwords(tmp_path):
    path = tmp_path / "Users.json"
    path.write_text(json.dumps({"one": "first secret", "two": "second secret"}))
    return path
