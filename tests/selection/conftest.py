import numpy as np
import pandas as pd
import pytest

from nmf_core import open_store


class Frame:
    """A source whose columns are those of a DataFrame."""

    def __init__(self, stars):
        self.stars = stars

    def __len__(self):
        return len(self.stars)

    def resolve(self, n_channels):
        return n_channels or 4

    def column_names(self, n_channels):
        return list(self.stars.select_dtypes("number"))

    def column(self, name, n_channels):
        return self.stars[name].to_numpy()


@pytest.fixture(scope="session")
def source_of():
    return lambda **columns: Frame(pd.DataFrame(columns))


@pytest.fixture(scope="session")
def table(source_of):
    """Columns a, b and c in quarters, so that ties and zeros are common. A tenth is missing."""
    rng = np.random.default_rng(0)
    values = rng.integers(-8, 9, (3, 400)) / 4
    values[rng.random(values.shape) < 0.1] = np.nan
    return source_of(**dict(zip("abc", values, strict=True)))


@pytest.fixture(scope="session")
def store(small_store):
    return open_store(small_store)
