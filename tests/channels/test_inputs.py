"""scikit-learn's conventions, the forms that input may take, and bad input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import Normalizer

from nmf_core import ChannelModel, InputError
from tests.channels.reference import SYMBOLS, planted

X, SIGMA, PATTERNS, _ = planted(300, missing=0.03)
TABLE = pd.DataFrame(X, columns=SYMBOLS)
ERRORS = pd.DataFrame(SIGMA, columns=SYMBOLS)


@pytest.fixture(scope="module")
def model():
    return ChannelModel(3, elements=SYMBOLS).fit(X, sigma=SIGMA)


@pytest.fixture(scope="module")
def expected(model):
    return model.transform(X, sigma=SIGMA)


def test_parameters_are_kept_as_given_and_a_clone_is_unfitted(model):
    copy = clone(model)
    assert copy.get_params() == model.get_params()
    assert model.get_params()["elements"] is SYMBOLS
    with pytest.raises(NotFittedError):
        copy.transform(X, sigma=SIGMA)
    assert_array_equal(copy.fit(X, sigma=SIGMA).patterns_, model.patterns_)
    assert copy.set_params(n_channels=2).fit(X, sigma=SIGMA).patterns_.shape == (2, 10)


def test_a_pickled_model_gives_the_same_answers(model, expected):
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.transform(X, sigma=SIGMA), expected)
    assert (copy.names_, copy.loss_) == (model.names_, model.loss_)


def test_fit_transform_equals_fit_then_transform_and_changes_no_input(model, expected):
    abundances, sigma = X.copy(), SIGMA.copy()
    assert_allclose(clone(model).fit_transform(abundances, sigma=sigma), expected, atol=1e-12)
    assert_array_equal(abundances, X)
    assert_array_equal(sigma, SIGMA)


def test_a_pipeline_passes_the_errors_on(model):
    pipeline = Pipeline([("channels", clone(model)), ("fractions", Normalizer("l1"))])
    fractions = pipeline.fit_transform(X, channels__sigma=SIGMA)
    fit = model.project(X, sigma=SIGMA)
    assert not fit.withheld[np.isfinite(X).all(axis=1)].any()
    assert_allclose(np.where(fit.withheld, np.nan, fractions), fit.fractions, atol=1e-12)


def test_output_can_be_a_data_frame(model):
    table = clone(model).set_output(transform="pandas").fit_transform(TABLE[5:], sigma=SIGMA[5:])
    assert list(table) == ["f1", "f2", "f3"]
    assert table.index.equals(TABLE.index[5:])


@pytest.mark.parametrize(
    "seed", [None, np.int64(1), np.random.RandomState(1), np.random.default_rng(1)]
)
def test_every_kind_of_random_state_finds_the_same_fit(model, seed):
    found = clone(model).set_params(random_state=seed).fit(X, sigma=SIGMA)
    assert found.loss_ == pytest.approx(model.loss_, rel=1e-5)


def test_a_refit_that_fails_leaves_the_earlier_fit_whole(model, expected):
    refitted = ChannelModel(3).fit(TABLE, sigma=ERRORS)
    with pytest.raises(InputError):
        refitted.fit(TABLE[SYMBOLS[::-1]][:2], sigma=0.02)
    assert_array_equal(refitted.transform(TABLE, sigma=ERRORS), expected)


def test_without_elements_channels_are_unnamed_and_the_largest_is_first():
    model = ChannelModel(3).fit(X, sigma=SIGMA)
    assert (model.elements_, model.names_) == (None, ["unnamed"] * 3)
    assert (np.diff(np.nanmean(model.fractions(X, sigma=SIGMA), axis=0)) < 0).all()


@pytest.mark.parametrize(
    ("value", "error"),
    [("{}", "{}"), ("{}_h", "e_{}_h"), ("[{}/H]", "sigma_{}"), ("{}_H", "{}_H_ERR")],
)
@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_elements_are_read_from_column_names(model, value, error, case):
    table = TABLE.rename(columns=lambda symbol: case(value.format(symbol)))
    errors = ERRORS.rename(columns=lambda symbol: case(error.format(symbol)))
    found = ChannelModel(3).fit(table, sigma=errors.iloc[:, ::-1])
    assert list(found.elements_) == SYMBOLS
    assert_array_equal(found.patterns_, model.patterns_)


@pytest.mark.parametrize(
    ("abundances", "sigma"),
    [
        pytest.param(TABLE.iloc[:, ::-1], ERRORS, id="reordered table"),
        pytest.param(TABLE.iloc[:, ::-1], SIGMA[:, ::-1], id="bare errors follow the table"),
        pytest.param(X, ERRORS.iloc[:, ::-1], id="reordered errors"),
        pytest.param(TABLE.assign(Ba=-3.0), ERRORS, id="an extra element"),
        pytest.param(TABLE.astype("Float64"), ERRORS, id="nullable"),
        pytest.param(
            Table.from_pandas(TABLE.iloc[:, ::-1]), Table.from_pandas(ERRORS), id="astropy"
        ),
        pytest.param(np.ma.array(np.nan_to_num(X), mask=np.isnan(X)), SIGMA, id="masked"),
        pytest.param(X.tolist(), SIGMA.tolist(), id="lists"),
        pytest.param(np.asfortranarray(X), SIGMA.astype(">f8"), id="other layouts"),
    ],
)
def test_every_form_of_the_same_stars_gives_the_same_answer(model, expected, abundances, sigma):
    assert_array_equal(model.transform(abundances, sigma=sigma), expected)


def test_an_element_that_a_table_lacks_is_missing(model):
    assert_array_equal(
        model.transform(TABLE.drop(columns="S"), sigma=ERRORS.drop(columns="S")),
        model.transform(TABLE.assign(S=np.nan).to_numpy(), sigma=SIGMA),
    )


def test_errors_broadcast_from_one_for_each_element(model):
    expected = model.transform(X, sigma=np.tile(SIGMA[0], (len(X), 1)))
    assert_array_equal(model.transform(X, sigma=SIGMA[0]), expected)
    assert_array_equal(model.transform(TABLE, sigma=ERRORS.iloc[0, ::-1]), expected)


def test_elements_choose_among_a_tables_columns():
    chosen = SYMBOLS[:1:-1]
    model = ChannelModel(2).fit(TABLE, sigma=ERRORS, elements=chosen)
    alone = ChannelModel(2).fit(TABLE[chosen], sigma=ERRORS[chosen])
    assert_array_equal(model.patterns_, alone.patterns_)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        *(({"n_channels": m}, "n_channels must be a whole") for m in (0, 2.5, "4", None, True)),
        ({"n_channels": 9}, "M=9 is too large: it needs 11 elements, and there are 10"),
        ({"n_starts": 0}, "n_starts must be"),
        ({"max_iter": -1}, "max_iter must be"),
        ({"shift": "fitted"}, "shift must be"),
        ({"solver": "cd"}, "solver must be"),
        *(({"error_floor": f}, "error_floor must be") for f in (-1, np.nan, np.inf, None, "0.1")),
        *(({"random_state": seed}, "random_state must be") for seed in (-1, 0.5, "a")),
        ({"elements": SYMBOLS[:9]}, "9 elements are named, but X has 10"),
        ({"elements": []}, "0 elements are named, but X has 10"),
        ({"elements": ["Mg", "mg_h"]}, "given twice"),
        ({"elements": ["Magnesium"]}, "must be symbols"),
        ({"elements": "OSK"}, "must be symbols"),
    ],
)
def test_bad_parameters_are_named(parameters, cause):
    with pytest.raises(InputError, match=cause):
        ChannelModel(**parameters).fit(X, sigma=SIGMA)


@pytest.mark.parametrize(
    ("abundances", "sigma", "cause"),
    [
        (X, None, "pass sigma="),
        (X[0], SIGMA[0], "stars by elements"),
        (X, SIGMA[:, :9], r"sigma has shape \(300, 9\), but X has \(300, 10\)"),
        (TABLE.assign(Mg="high"), SIGMA, "X must hold numbers"),
        (X, "small", "sigma must hold numbers"),
        ([[1, 2], [3]], 0.1, "X must hold numbers"),
        (TABLE, ERRORS[::-1], "different indexes"),
        (TABLE, ERRORS.drop(columns="Mg"), "sigma has no column for Mg"),
        (TABLE.add_suffix("_fe"), SIGMA, r"O_fe is not an \[X/H\] abundance"),
        (X[:0], SIGMA[:0], "but there are 0"),
        (X[:4], SIGMA[:4], "at least 5 stars with 5 measured elements each, but there are 4"),
        (X, 0, "but there are 0"),
        (X + 7.5, SIGMA, "but there are 0"),
    ],
)
def test_bad_measurements_are_named(abundances, sigma, cause):
    with pytest.raises(InputError, match=cause):
        ChannelModel(3).fit(abundances, sigma=sigma)


def test_new_stars_must_have_the_models_elements(model):
    with pytest.raises(InputError, match="10 elements are named, but X has 9"):
        model.transform(X[:, :9], sigma=ERRORS)
    with pytest.raises(InputError, match="X has 9 elements, but the model has 10"):
        ChannelModel(3).fit(X, sigma=SIGMA).transform(X[:, :9], sigma=SIGMA[:, :9])


def test_a_column_that_is_no_element_is_not_taken_for_one(model):
    with pytest.raises(InputError, match="column 'age' is not an element"):
        model.transform(TABLE.iloc[:, ::-1].rename(columns={"Mg": "age"}), sigma=SIGMA)
    with pytest.raises(InputError, match="column 'ra_deg' is not an element"):
        ChannelModel(3).fit(TABLE.assign(ra_deg=1.0), sigma=0.02)


@pytest.mark.parametrize(
    "patterns",
    [PATTERNS[0], PATTERNS[:, :9], PATTERNS[:0], -PATTERNS, 0 * PATTERNS, np.nan * PATTERNS],
)
def test_impossible_patterns_are_refused(patterns):
    with pytest.raises(InputError, match="patterns must"):
        ChannelModel.from_patterns(patterns, SYMBOLS)
