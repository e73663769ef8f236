import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real catalogues, which are not part of the repository."""
    if not os.environ.get("DECODED_TEST_DATA"):
        pytest.skip("DECODED_TEST_DATA does not name a folder of real catalogues")
    return Path(os.environ["DECODED_TEST_DATA"]).resolve()
