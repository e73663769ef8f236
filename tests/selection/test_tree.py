from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.path import Path
from numpy.testing import assert_array_equal
from pydantic import TypeAdapter, ValidationError

from nmf_core import open_store
from nmf_core.selection import AllOf, ColumnRef, Polygon, Range, Selection

pytestmark = pytest.mark.filterwarnings("error")

X, Y = ColumnRef(name="x"), ColumnRef(name="y")
TRIANGLE = ((1, 1), (9, 2), (3, 8))
SELECTIONS = TypeAdapter(Selection)


def columns_of(**arrays):
    return SimpleNamespace(column=lambda name, n_channels: np.asarray(arrays[name]))


@pytest.fixture
def points():
    values = np.random.default_rng(0).uniform(-2, 10, (2, 5000))
    values[0, ::17], values[1, ::19], values[0, 1::50] = np.nan, np.nan, 0
    return values


def test_a_range_includes_its_ends_and_no_missing_value():
    columns = columns_of(x=[0.9, 1, 1.5, 2, 2.1, np.nan])
    assert Range(column=X, low=1, high=2).mask(columns).tolist() == [0, 1, 1, 1, 0, 0]
    assert Range(column=X, low=-np.inf, high=np.inf).mask(columns).tolist() == [1, 1, 1, 1, 1, 0]
    assert not Range(column=X, low=2, high=1).mask(columns).any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("log_y", [False, True])
@pytest.mark.parametrize("log_x", [False, True])
@pytest.mark.parametrize("n_vertices", [3, 7, 60])
def test_a_lasso_that_crosses_itself_picks_what_matplotlib_does(
    points, n_vertices, log_x, log_y, dtype
):
    def drawn(x, y):
        with np.errstate(all="ignore"):
            return np.column_stack([np.log(x) if log_x else x, np.log(y) if log_y else y])

    x, y = points.astype(dtype)
    vertices = np.random.default_rng(n_vertices).uniform(0.1, 9, (n_vertices, 2))
    lasso = Polygon(x=X, y=Y, vertices=vertices.tolist(), log_x=log_x, log_y=log_y)
    expected = Path(drawn(*vertices.T)).contains_points(drawn(x, y))
    assert expected.any()
    assert_array_equal(lasso.mask(columns_of(x=x, y=y)), expected)


@pytest.mark.parametrize(
    "vertices", [[(1, 1)] * 3, [(1, 1), (5, 5), (1, 1)], [(1, 1), (2, 2), (3, 3)]]
)
def test_a_lasso_without_area_picks_nobody(points, vertices):
    assert not Polygon(x=X, y=Y, vertices=vertices).mask(columns_of(x=points[0], y=points[1])).any()


def test_brushes_intersect_however_they_are_nested(points):
    x, y = points
    left, high = Range(column=X, low=0, high=4), Range(column=Y, low=3, high=10)
    selection = AllOf(parts=(AllOf(parts=(left, high)), Polygon(x=X, y=Y, vertices=TRIANGLE)))
    expected = (x >= 0) & (x <= 4) & (y >= 3) & Path(TRIANGLE).contains_points(points.T)
    assert_array_equal(selection.mask(columns_of(x=x, y=y)), expected)


def test_a_selection_on_fractions_keeps_the_model_that_it_was_made_with(small_store):
    store = open_store(small_store)
    selection = Range(column=ColumnRef.at("f2", 3), low=0.3, high=1)
    assert_array_equal(selection.mask(store), store.fractions(3)[:, 1] >= 0.3)
    assert ColumnRef.at("chi2_red", 3) != ColumnRef.at("chi2_red", 4)
    assert ColumnRef.at("fe_h", 3) == ColumnRef.at("fe_h", 4)


@pytest.mark.parametrize("high", [1 / 3, np.inf])
def test_a_selection_survives_json(points, high):
    lasso = Polygon(x=X, y=ColumnRef.at("f1", 5), vertices=TRIANGLE, log_y=True)
    selection = AllOf(parts=(lasso, AllOf(parts=(Range(column=X, low=-high, high=10 * high),))))
    columns = columns_of(x=points[0], f1=points[1])
    for text in (selection.model_dump_json(), SELECTIONS.dump_json(selection)):
        copy = SELECTIONS.validate_json(text)
        assert copy == selection
        assert hash(copy) == hash(selection)
        assert_array_equal(copy.mask(columns), selection.mask(columns))


@pytest.mark.parametrize(
    "content",
    [
        {"kind": "circle"},
        {"kind": "and", "parts": []},
        {"kind": "range", "column": X, "low": 1},
        {"kind": "range", "column": X, "low": np.nan, "high": 1},
        {"kind": "polygon", "x": X, "y": Y, "vertices": TRIANGLE[:2]},
        {"kind": "polygon", "x": X, "y": Y, "vertices": [*TRIANGLE, (np.nan, 1)]},
        {"kind": "polygon", "x": X, "y": Y, "vertices": [*TRIANGLE, (0, 1)], "log_x": True},
        {"kind": "polygon", "x": X, "y": Y, "vertices": [*TRIANGLE, (1, -1)], "log_y": True},
    ],
)
def test_a_malformed_selection_is_refused(content):
    with pytest.raises(ValidationError):
        SELECTIONS.validate_python(content)
