"""The planted channels, and what a fit makes of them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import cosine_similarity

from nmf_core.catalog.mock import TRUE_PATTERNS
from nmf_core.channels.model import ChannelModel
from nmf_core.columns import ELEMENTS, abundance_column, error_column, fraction_columns

ABUNDANCES = [abundance_column(element) for element in ELEMENTS]
ERRORS = [error_column(element) for element in ELEMENTS]
TRUE_FRACTIONS = [f"true_{name}" for name in fraction_columns(4)]


def test_patterns_and_fractions_sum_to_one_and_accreted_stars_have_none(stars):
    assert TRUE_PATTERNS.shape == (4, 16)
    np.testing.assert_allclose(TRUE_PATTERNS.sum(axis=1), 1)
    fractions, accreted = stars[TRUE_FRACTIONS], stars["true_population"] == "accreted"
    assert fractions[accreted].isna().all(axis=None)
    assert (fractions[~accreted] >= 0).all(axis=None)
    np.testing.assert_allclose(fractions[~accreted].sum(axis=1), 1, atol=1e-6)


def test_disc_abundances_are_offset_plus_channels_plus_a_little_scatter(stars):
    disc = stars.dropna(subset="true_offset")
    shifted = disc[["true_amplitude"]].to_numpy() * disc[TRUE_FRACTIONS].to_numpy() @ TRUE_PATTERNS
    truth = disc[[f"true_{name}" for name in ABUNDANCES]].to_numpy()
    scatter = truth - disc[["true_offset"]].to_numpy() - shifted
    assert np.abs(scatter.mean(axis=0)).max() < 0.003
    assert (np.median(np.abs(scatter), axis=0) < disc[ERRORS].median()).all()
    assert shifted.min(axis=1).max() == 0


def test_fractions_follow_age_radius_and_metallicity(stars):
    thin = stars[stars["true_population"] == "low_alpha"]
    assert stars["true_f1"].corr(stars["true_age"]) > 0.5
    assert thin["true_f3"].corr(thin["fe_h"]) > 0.5
    assert thin["true_f3"].corr(thin["true_R"]) < -0.2
    assert thin["true_f4"].corr(thin["true_age"]) < -0.5
    assert thin["true_f4"].corr(thin["true_R"]) > 0.2


@pytest.fixture(scope="module")
def model(stars):
    some = stars[:10_000]
    return ChannelModel(4, random_state=0).fit(some[ABUNDANCES], sigma=some[ERRORS])


@pytest.fixture(scope="module")
def fit(model, stars):
    return model.project(stars[ABUNDANCES], sigma=stars[ERRORS])


def test_a_fit_finds_and_names_the_planted_patterns(model):
    assert list(model.names_) == ["early SN II", "late SN II", "SN Ia", "AGB"]
    assert (cosine_similarity(model.patterns_, TRUE_PATTERNS).diagonal() > 0.95).all()


def test_fitted_fractions_follow_the_planted_ones(fit, stars):
    fitted = pd.DataFrame(fit.fractions, columns=TRUE_FRACTIONS)
    assert (fitted.corrwith(stars[TRUE_FRACTIONS]) > 0.75).all()
    assert (fitted - stars[TRUE_FRACTIONS]).mean().abs().max() < 0.15


def test_most_stars_fit_well_with_a_tail_of_failures(fit):
    counts, edges = np.histogram(fit.chi2_red, np.arange(0.1, 5, 0.3))
    assert edges[counts.argmax()] == pytest.approx(1.0)
    assert 0.05 < np.mean(fit.chi2_red > 5) < 0.1


def test_accreted_stars_fit_badly_even_beside_disc_stars_as_metal_poor(fit, stars):
    poor = stars.assign(failed=fit.chi2_red > 5).query("fe_h < -0.6")
    failures = poor.groupby("true_population")["failed"].mean()
    assert failures["accreted"] > 0.7
    assert failures["high_alpha"] < 0.15
