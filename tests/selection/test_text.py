"""A tree, its JSON and its expression pick the same stars."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pydantic import TypeAdapter

from nmf_core.selection import (
    AllOf,
    AnyOf,
    ColumnRef,
    Complement,
    Expression,
    IdList,
    InGroup,
    Not,
    Polygon,
    Range,
    Scope,
    Selection,
    where,
)
from nmf_core.selection.operators import MAX_VERTICES

pytestmark = pytest.mark.filterwarnings("error")

SELECTIONS = TypeAdapter(Selection)
COLUMNS = st.builds(
    ColumnRef.at,
    st.sampled_from(
        ["fe_h", "ecc", "f2", "chi2_red", "=f1 - f2", "=col('f2') * f1[4]", "=age / 10", "=z > 0"]
    ),
    st.sampled_from([3, 5]),
)
LOWS = st.floats(-1, 0.4) | st.sampled_from([-np.inf, -1.7e308, 1e-300])
HIGHS = st.floats(0.2, 2) | st.sampled_from([np.inf, 1.7e308])
VERTICES = st.lists(st.tuples(st.floats(0.01, 2), st.floats(0.01, 2)), min_size=3, max_size=6)
EXPRESSIONS = ["z<0 or(age>9)", "z < 0\nor\nR > 9", "not age < 5", " missing(ecc) "]


@pytest.fixture(scope="module")
def source(store):
    """Groups are worked out once."""

    class Cached(SimpleNamespace):
        __len__ = store.__len__

    names = ("stars", "resolve", "column", "column_names")
    return Cached(groups=cache(store.groups), **{name: getattr(store, name) for name in names})


def trees(ids):
    leaves = st.one_of(
        st.builds(Range, column=COLUMNS, low=LOWS, high=HIGHS),
        st.builds(Polygon, x=COLUMNS, y=COLUMNS, vertices=VERTICES, log_x=st.booleans()),
        st.builds(Expression, expression=st.sampled_from(EXPRESSIONS)),
        st.builds(IdList, ids=st.lists(st.sampled_from(ids) | st.text(), min_size=1, max_size=4)),
        st.builds(
            InGroup,
            group=st.integers(0, 3),
            n_channels=st.just(3),
            k=st.just(4),
            chi2_max=st.sampled_from([2, np.inf]),
        ),
    )

    def branches(inner):
        parts = st.lists(inner, min_size=1, max_size=3)
        junctions = st.builds(AllOf, parts=parts) | st.builds(AnyOf, parts=parts)
        return junctions | st.builds(Not, part=inner) | st.builds(Complement, part=inner)

    return st.recursive(leaves, branches, max_leaves=5)


@settings(max_examples=200)
@given(data=st.data())
def test_every_tree_gives_the_same_stars_as_text_and_as_json(source, data):
    tree = data.draw(trees(source.stars["star_id"][:5].tolist()))
    elsewhere = Scope(source, n_channels=2, k=9, chi2_max=1)
    for selection in (tree, Not(part=tree), Complement(part=tree)):
        expression = where(selection.text(), elsewhere)
        assert_array_equal(expression.mask(source), selection.mask(source))
        assert SELECTIONS.validate_json(SELECTIONS.dump_json(selection)) == selection
    assert_array_equal(Complement(part=tree).mask(source), ~tree.mask(source))


def test_and_or_not_leave_out_only_the_stars_that_are_unknown(source_of):
    source = source_of(x=np.repeat([1, 0, np.nan], 3), y=np.tile([1, 0, np.nan], 3))
    parts = [Range(column=ColumnRef(name=name), low=1, high=1) for name in "xy"]
    assert AllOf(parts=parts).mask(source).tolist() == [1, 0, 0, 0, 0, 0, 0, 0, 0]
    assert Not(part=AllOf(parts=parts)).mask(source).tolist() == [0, 1, 0, 1, 1, 1, 0, 1, 0]
    assert AnyOf(parts=parts).mask(source).tolist() == [1, 1, 1, 1, 0, 0, 1, 0, 0]
    assert Not(part=AnyOf(parts=parts)).mask(source).tolist() == [0, 0, 0, 0, 1, 0, 0, 0, 0]


def test_an_or_without_spaces_keeps_its_brackets(table):
    both = AllOf(parts=[Expression(expression=text) for text in ("(a<0)or(b<0)", "c<0")])
    expected = table.stars.eval("(a < 0 or b < 0) and c < 0")
    assert_array_equal(where(both.text(), Scope(table)).mask(table), expected)


def test_a_brush_on_a_formula_keeps_its_model(store):
    brush = Range(column=ColumnRef.at("=2 * f2 + (group != 1)", 3), low=1.5, high=9)
    labels = store.groups(3).labels
    expected = (2 * store.fractions(3)[:, 1] + (labels != 1) >= 1.5) & (labels >= 0)
    assert_array_equal(brush.mask(store), expected)
    assert_array_equal(where(brush.text(), Scope(store, 5)).mask(store), expected)
    assert ColumnRef.at("=2*f2[3]+z", 4) == ColumnRef.at("=2*f2[3]+z", 5)


def test_the_longest_lasso_is_still_an_expression(table):
    angles = np.linspace(0, 2 * np.pi, MAX_VERTICES, endpoint=False)
    circle = 1.1 * np.column_stack([np.cos(angles), np.sin(angles)])
    lasso = Polygon(x=ColumnRef(name="a"), y=ColumnRef(name="b"), vertices=circle.tolist())
    expected = np.hypot(table.stars["a"], table.stars["b"]) < 1.1
    assert_array_equal(where(lasso.text(), Scope(table)).mask(table), expected)
