import pytest

from decoded_app.notebook import open_view
from nmf_core import open_store


@pytest.fixture(scope="session")
def store(small_store):
    return open_store(small_store)


@pytest.fixture
def view(store):
    return open_view(store)


@pytest.fixture
def state(view):
    return view.state
