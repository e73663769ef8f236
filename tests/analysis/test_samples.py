import numpy as np
import pytest

from nmf_core import open_store
from nmf_core.analysis import PUBLISHED, SAMPLES, published_values
from nmf_core.errors import InputError

GOOD = {
    "R": 8,
    "abs_z": 0.5,
    "L_z": 1800,
    "age": 5,
    "parallax": 1,
    "e_parallax": 0.1,
    "chi2_red": 1,
}
FAULTS = [
    ("R", 20), ("abs_z", 5), ("L_z", 1e4), ("L_z", -1e4), ("age", 0), ("age", np.inf),
    ("age", np.nan), ("parallax", -1), ("parallax", 0), ("e_parallax", 0.2), ("chi2_red", 5),
]  # fmt: skip


@pytest.fixture
def columns():
    """A good star, then one with each fault."""
    table = {name: np.full(1 + len(FAULTS), value, float) for name, value in GOOD.items()}
    for row, (name, value) in enumerate(FAULTS, 1):
        table[name][row] = value
    return table


def test_each_fault_removes_its_star_from_the_analysis_sample(columns):
    found = SAMPLES["analysis"].select(columns.__getitem__)
    assert np.flatnonzero(found.mask).tolist() == [0]
    assert found.steps.stars.tolist() == [11, 10, 9, 8, 5, 2, 1]
    assert found.skipped == ()


def test_absent_and_empty_columns_are_skipped_and_named(columns):
    del columns["parallax"]
    columns["age"][:] = np.nan
    found = SAMPLES["analysis"].select(columns.__getitem__)
    assert [str(each) for each in found.skipped] == ["age > 0", "e_parallax / parallax < 0.2"]
    assert found.mask.sum() == 7
    with pytest.raises(InputError, match="None of the columns"):
        SAMPLES["circularity"].select({}.__getitem__)


@pytest.mark.parametrize("key", SAMPLES)
def test_a_full_store_has_every_column_of_every_sample(key, small_store):
    found = SAMPLES[key].select(open_store(small_store).column)
    assert found.skipped == ()
    assert 0 < found.mask.mean() < 1


def test_published_values_are_unique_and_add_up():
    assert len({(entry.key, entry.paper) for entry in PUBLISHED}) == len(PUBLISHED)
    low, high, both = (
        published_values(f"{kind}stars")["II"].value for kind in ("low_alpha_", "high_alpha_", "")
    )
    assert low + high == both
    with pytest.raises(KeyError):
        published_values("nothing")
