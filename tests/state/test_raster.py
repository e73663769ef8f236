import datashader as ds
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from decoded_app.explore.painting import CellGrid, aggregate
from decoded_app.state.snapshot import Window


@pytest.mark.parametrize("stars", [1, 1024, 50_001])
def test_cells_are_those_of_datashader(stars):
    rng = np.random.default_rng(stars)
    numbers = rng.normal(size=(4, stars)).astype(np.float32)
    numbers[rng.random(numbers.shape) < 0.1] = np.nan
    numbers[0, 5::97], numbers[1, 7::89], numbers[0, 9::83], numbers[1, 3::79] = -1, 2, 1.5, np.inf
    among, grid = rng.random(stars) < 0.6, CellGrid(Window((-1.0, 1.5), (-0.5, 2.0)), 37, 23)
    counts, means = aggregate(grid, numbers[0], numbers[1], among, numbers[2:])

    table = pd.DataFrame(numbers.T[among].astype(float), columns=list("xyab"))
    wanted = ds.summary(stars=ds.count(), a=ds.mean("a"), b=ds.mean("b"))
    expected = ds.Canvas(37, 23, grid.window.x, grid.window.y).points(table, "x", "y", wanted)
    assert_array_equal(counts, expected["stars"])
    assert_allclose(means, [expected["a"], expected["b"]], rtol=1e-6)
    assert_array_equal(aggregate(grid, numbers[0], numbers[1], among)[0], counts)
