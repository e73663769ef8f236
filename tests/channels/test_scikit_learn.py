"""One table of values and errors, pipelines, the search over M, and scikit-learn's own checks."""

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from sklearn import config_context
from sklearn.cluster import KMeans
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from nmf_core import ChannelModel, InputError
from tests.channels.reference import SYMBOLS, planted

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

NAMES = [f"{symbol.lower()}_h" for symbol in SYMBOLS]
X, SIGMA, _, _ = planted(300, missing=0.03)

TWO_COLUMNS = "it fits two columns, and even one channel needs three elements"
WORDING = "the input is refused, but in words about stars and elements"
CANNOT_APPLY = {
    "check_estimators_overwrite_params": TWO_COLUMNS,
    "check_estimators_fit_returns_self": TWO_COLUMNS,
    "check_readonly_memmap_input": TWO_COLUMNS,
    "check_fit_idempotent": TWO_COLUMNS,
    "check_fit_check_is_fitted": TWO_COLUMNS,
    "check_n_features_in": TWO_COLUMNS,
    "check_n_features_in_after_fitting": WORDING,
    "check_estimators_empty_data_messages": WORDING,
    "check_fit2d_1sample": WORDING,
    "check_fit2d_1feature": WORDING,
    "check_fit2d_predict1d": WORDING,
    "check_dtype_object": "a cell that is no number is an InputError, not a TypeError",
    "check_transformer_n_iter": "max_iter belongs to the other solver, so there is no n_iter_",
}


def one_table(abundances, sigma):
    table = pd.DataFrame(np.c_[abundances, sigma], columns=NAMES + [f"e_{n}" for n in NAMES])
    return table.set_axis([f"star {row}" for row in range(len(table))])


TABLE = one_table(X, SIGMA)


@pytest.fixture(scope="module")
def model():
    return ChannelModel(3, elements=SYMBOLS).fit(X, sigma=SIGMA)


def test_scikit_learns_checks_pass_except_those_that_cannot_apply():
    results = check_estimator(
        ChannelModel(1, default_error=0.1), expected_failed_checks=CANNOT_APPLY, on_skip=None
    )
    failed = {
        each["check_name"]: each["exception"] for each in results if each["status"] == "xfail"
    }
    assert set(failed) == set(CANNOT_APPLY)
    assert sum(each["status"] == "passed" for each in results) >= 30
    for name, error in failed.items():
        if CANNOT_APPLY[name] == TWO_COLUMNS:
            assert "needs 3 elements, and there are 2" in str(error)
        elif CANNOT_APPLY[name] == WORDING:
            assert isinstance(error.__cause__, InputError)


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE.assign(name="a", K=9.0, U=1.0, e_U=0.1, mg_fe=0.1, e_mg_fe=0.1, M_H=0.0),
        TABLE.rename(columns=lambda name: name[:-2].replace("e_", "err_")),
        TABLE.rename(columns=lambda name: f"{name[2:]}_ERR" if name[:2] == "e_" else name.upper()),
        Table.from_pandas(TABLE),
        TABLE.to_records(index=False),
    ],
    ids=["plain", "other columns", "bare symbols", "suffixes", "astropy", "records"],
)
def test_one_table_gives_the_fit_of_two_arrays(model, table):
    found = ChannelModel(3).fit(table)
    assert list(found.elements_) == SYMBOLS
    assert_array_equal(found.patterns_, model.patterns_)
    assert_array_equal(found.transform(table), model.transform(X, sigma=SIGMA))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (TABLE.drop(columns="e_mg_h"), "no errors for Mg"),
        (TABLE.rename(columns={"mg_h": "mg_fe"}), r"mg_fe is not an \[X/H\]"),
        (TABLE.assign(MG_H=0.0), "Mg is given twice"),
        (TABLE.assign(mg_h="high"), "numbers only"),
        (TABLE.rename(columns=lambda name: name[:-2]).assign(age=1), "'age' is not an element"),
        (TABLE[NAMES], "needs the errors"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(table, cause):
    with pytest.raises(InputError, match=cause):
        ChannelModel(3).fit(table)


@pytest.mark.parametrize(
    ("method", "first"),
    [("transform", "f1"), ("fractions", "f1"), ("fraction_errors", "e_f1"), ("generate", "o_h")],
)
def test_a_data_frame_keeps_its_index(model, method, first):
    stars = TABLE.iloc[:50, ::-1]
    labelled = getattr(model, method)(stars)
    assert labelled.index.equals(stars.index)
    assert labelled.columns[0] == first
    plain = getattr(model, method)(stars[NAMES], sigma=SIGMA[:50])
    assert isinstance(plain, np.ndarray)
    assert_array_equal(labelled, plain)
    with config_context(transform_output="pandas"):
        assert getattr(model, method)(stars[NAMES], sigma=SIGMA[:50]).equals(labelled)


def test_inverse_transform_gives_back_stars_without_noise():
    exact = one_table(*planted(200, noise=0)[:2])
    model = ChannelModel(3)
    coefficients = model.fit_transform(exact)
    restored = model.inverse_transform(coefficients.iloc[:, ::-1])
    assert restored.index.equals(exact.index)
    assert_allclose(restored, exact[NAMES].sub(exact[NAMES].min(axis=1), axis=0), atol=1e-3)
    restored = model.inverse_transform(coefficients, offset=model.project(exact).offset)
    assert_allclose(restored, exact[NAMES], atol=1e-3)
    model = ChannelModel(4, shift="global", n_starts=2).fit(exact)
    assert_allclose(model.inverse_transform(model.transform(exact)), model.generate(exact))


def test_the_score_is_that_of_hiding_each_element_in_turn(model):
    abundances, sigma = planted(20, seed=0)[:2]
    basis = np.vstack([model.patterns_, np.ones(10), -np.ones(10)]).T
    squares = []
    for values, errors in zip(abundances, sigma, strict=True):
        for hidden, others in enumerate(~np.eye(10, dtype=bool)):
            fit, _ = nnls((basis / errors[:, None])[others], (values / errors)[others])
            squares.append(min(((values - basis @ fit) / errors)[hidden] ** 2, 25))
    assert model.score(abundances, sigma=sigma) == pytest.approx(-np.mean(squares), rel=1e-3)


@pytest.mark.parametrize("n_channels", [2, 3, 4])
def test_a_grid_search_picks_the_planted_number_of_channels(n_channels):
    abundances, sigma, _, _ = planted(600, n_channels, missing=0.03, seed=n_channels)
    abundances[::15, 5:] = np.nan  # stars that only the smaller models can fit
    search = GridSearchCV(ChannelModel(n_starts=3), {"n_channels": range(1, 7)}, cv=2)
    search.fit(one_table(abundances, sigma))
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.best_params_ == {"n_channels": n_channels}


def test_metadata_routing_carries_separate_errors_through_a_search():
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(ChannelModel(n_starts=3), {"n_channels": [2, 3]}, cv=2)
        assert search.fit(X, sigma=SIGMA).best_params_ == {"n_channels": 3}


def test_a_pipeline_needs_only_the_table(model):
    pipeline = make_pipeline(ChannelModel(3), KMeans(3, random_state=0)).fit(TABLE)
    alone = KMeans(3, random_state=0).fit(model.transform(X, sigma=SIGMA))
    assert_array_equal(pipeline.predict(TABLE), alone.labels_)
    assert pipeline.n_features_in_ == 20
    assert list(pipeline[:1].get_feature_names_out()) == ["f1", "f2", "f3"]
