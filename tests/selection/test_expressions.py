"""What expressions compute, against pandas, whose nullable types have the same three-way logic."""

import operator

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from nmf_core.selection import Scope, column_values, compile_expression, where

pytestmark = pytest.mark.filterwarnings("error")

UNARY = {
    "-": operator.neg, "abs": np.abs, "sqrt": np.sqrt, "exp": np.exp, "ln": np.log,
    "log10": np.log10, "sin": np.sin, "cos": np.cos, "tan": np.tan, "floor": np.floor,
    "radians": np.radians, "degrees": np.degrees,
}  # fmt: skip
BINARY = {
    "({}) + ({})": operator.add, "({}) - ({})": operator.sub, "({}) * ({})": operator.mul,
    "({}) / ({})": operator.truediv, "({}) ** ({})": np.power, "({}) % ({})": np.mod,
    "min({}, {})": np.minimum, "max({}, {})": np.maximum, "hypot({}, {})": np.hypot,
    "atan2({}, {})": np.arctan2,
}  # fmt: skip
COMPARISONS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq,
    "!=": operator.ne,
}  # fmt: skip


def combined(template, function, *parts):
    """A part is its text, and a function that computes it from the DataFrame."""
    text = template.format(*(text for text, _ in parts))
    return text, lambda stars: function(*(compute(stars) for _, compute in parts))


def arithmetic(template, function, *parts):
    def where_defined(*columns):
        with np.errstate(all="ignore"):
            result = function(*columns)
        return result.where(np.isfinite(result) & pd.concat(columns, axis=1).notna().all(axis=1))

    return combined(template, where_defined, *parts)


def comparison(symbol, left, right):
    def test(x, y):
        return COMPARISONS[symbol](x.astype("Float64"), y.astype("Float64"))

    return combined(f"{{}} {symbol} {{}}", test, left, right)


NUMBERS = st.recursive(
    st.sampled_from("abc").map(lambda name: (name, lambda stars: stars[name]))
    | st.sampled_from([0, 1, 2, -1.5, 0.25]).map(
        lambda value: (str(value), lambda stars: pd.Series(float(value), stars.index))
    ),
    lambda inner: (
        st.builds(
            lambda name, x: arithmetic(name + "({})", UNARY[name], x),
            st.sampled_from(list(UNARY)),
            inner,
        )
        | st.builds(
            lambda form, x, y: arithmetic(form, BINARY[form], x, y),
            st.sampled_from(list(BINARY)),
            inner,
            inner,
        )
    ),
    max_leaves=5,
)
CONDITIONS = st.recursive(
    st.builds(comparison, st.sampled_from(list(COMPARISONS)), NUMBERS, NUMBERS)
    | NUMBERS.map(lambda x: combined("missing({})", lambda v: v.isna().astype("boolean"), x)),
    lambda inner: (
        inner.map(lambda x: combined("not ({})", operator.invert, x))
        | st.builds(lambda x, y: combined("({}) and ({})", operator.and_, x, y), inner, inner)
        | st.builds(lambda x, y: combined("({}) or ({})", operator.or_, x, y), inner, inner)
    ),
    max_leaves=4,
)


def stars_of(text, source, **scope):
    return where(text, Scope(source, **scope)).mask(source)


@settings(max_examples=200)
@given(NUMBERS)
def test_a_derived_column_is_what_pandas_computes(table, formula):
    text, compute = formula
    assert_allclose(column_values(table, f"={text}", None), compute(table.stars), rtol=1e-9)


@settings(max_examples=150)
@given(CONDITIONS)
def test_a_condition_and_its_negation_pick_what_pandas_does(table, condition):
    text, compute = condition
    expected = compute(table.stars)
    assert_array_equal(stars_of(text, table), expected.fillna(False))
    assert_array_equal(stars_of(f"not ({text})", table), (~expected).fillna(False))
    as_numbers = column_values(table, f"={text}", None)
    assert_array_equal(as_numbers, expected.to_numpy(float, na_value=np.nan))


@pytest.mark.parametrize(
    "text",
    ["x < 2", "x != 2", "x == x", "0 < x < 2", "x ** 0 == 1", "1 ** x == 1", "0 * x == 0",
     "max(x, 5) > 0", "hypot(x, inf) > 0", "polygon(x, 1, [(0, 0), (3, 0), (1, 9)])"],
)  # fmt: skip
def test_a_missing_value_satisfies_neither_a_test_nor_its_negation(source_of, text):
    source = source_of(x=[np.nan])
    assert not stars_of(text, source)[0]
    assert not stars_of(f"not ({text})", source)[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 < x <= 3", [0, 1, 1]),
        ("x == 1 or x == 2 and x == 3", [1, 0, 0]),
        ("not x == 1 and x < 3", [0, 1, 0]),
        ("-x ** 2 < -3", [0, 1, 1]),
        ("-inf < x < inf", [1, 1, 1]),
        ("x < 1 / 0", [0, 0, 0]),
        ("x < 1.7e308", [1, 1, 1]),
        ("x < 2e0", [1, 0, 0]),
        ("x < pi - 1", [1, 1, 0]),
        ("(x > 1) + (x > 2) == 1", [0, 1, 0]),
        ("\n  x − 2\u00a0>\t−0.5\r\n and x < 3 ", [0, 1, 0]),
    ],
)
def test_precedence_constants_and_pasted_text(source_of, text, expected):
    assert stars_of(text, source_of(x=np.float32([1, 2, 3]))).tolist() == expected


def test_a_catalogued_value_equals_the_same_digits_typed(source_of):
    assert stars_of("x == 0.3 and x <= 0.3 and -x >= -0.3", source_of(x=np.float32([0.3])))[0]


@pytest.mark.parametrize("name", ["B−V", "a  b", 'it\'s "#1" & \\', "min", "not", "OR", "ﬁ", "1st"])
def test_any_carried_column_can_be_named(source_of, name):
    assert stars_of(f"col({name!r}) > 1", source_of(**{name: [1.0, 2]})).tolist() == [0, 1]


def test_an_expression_keeps_the_model_that_it_was_made_with(store):
    selection = where("f2 > 0.3 and f1[5] < 0.5 and fe_h < 0", Scope(store, 3))
    assert selection.text() == "f2[3] > 0.3 and f1[5] < 0.5 and (fe_h < 0)"
    expected = (store.fractions(3)[:, 1] > 0.3) & (store.fractions(5)[:, 0] < 0.5)
    expected &= store.stars["fe_h"] < 0
    assert_array_equal(stars_of(selection.text(), store, n_channels=2), expected)


def test_groups_keep_their_model_k_and_cut(store):
    labels = store.groups(3, 20, 2.0).labels
    scope = {"n_channels": 3, "k": 20, "chi2_max": 2}
    assert_array_equal(stars_of("group == 7", store, **scope), labels == 7)
    assert_array_equal(stars_of("group != 7", store, **scope), (labels != 7) & (labels >= 0))
    assert_array_equal(stars_of("in_group(7, M=3, k=20, chi2_max=2)", store), labels == 7)


def test_aliases_are_written_out_in_the_scope_of_their_use(store):
    aliases = {"excess": "f1 - f2", "poor": "fe_h < -0.5 or fe_h > 0.2"}
    selection = where("2 * excess > 0.2 and not poor", Scope(store, 3, aliases=aliases))
    f1, f2, _ = store.fractions(3).T
    expected = (2 * (f1 - f2) > 0.2) & store.stars["fe_h"].between(-0.5, 0.2)
    assert_array_equal(selection.mask(store), expected)


def test_computing_leaves_the_columns_alone(source_of):
    source = source_of(x=[np.inf, 1])
    assert np.isnan(compile_expression("+x", Scope(source)).numbers()[0])
    assert source.stars["x"][0] == np.inf
