import pytest
from astropy.table import Table

from nmf_core.catalog import select_stars
from nmf_core.catalog.mock import write_mock


@pytest.fixture(scope="session")
def mock_path(tmp_path_factory):
    """Large enough to span two of the writer's blocks."""
    path = tmp_path_factory.mktemp("mock") / "galaxy.fits"
    write_mock(path, 36_000, seed=1)
    return path


@pytest.fixture(scope="session")
def rows(mock_path):
    table = Table.read(mock_path, hdu=2, mask_invalid=False)
    table.remove_column("sdss5_target_flags")
    table.convert_bytestring_to_unicode()
    return table.to_pandas()


@pytest.fixture(scope="session")
def sample(mock_path):
    return select_stars(mock_path)


@pytest.fixture(scope="session")
def stars(sample, rows):
    """The stars that pass Paper II's cuts, beside their true values."""
    truth = rows.drop_duplicates("obj").set_index("obj").filter(like="true_")
    return sample.stars.join(truth, on="apogee_id")
