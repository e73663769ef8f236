import pandas as pd
import pytest

from decoded_app.dataset import Dataset
from decoded_app.state.view_state import ViewState
from nmf_core import open_store


@pytest.fixture(scope="session")
def dataset(small_store):
    return Dataset(open_store(small_store))


@pytest.fixture
def state(dataset):
    return ViewState(dataset)


@pytest.fixture(scope="session")
def stars(small_store):
    """The store at M=4, read with pandas alone. `passes` is the default cut."""
    files = "stars.parquet", "channels_4.parquet"
    stars = pd.concat([pd.read_parquet(small_store / name) for name in files], axis=1)
    return stars.assign(mg_fe=stars.mg_h - stars.fe_h, passes=stars.chi2_red < 5)
