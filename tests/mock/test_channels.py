"""The planted channels, and what a fit makes of them."""

import numpy as np
import pytest

from nmf_core.catalog.mock import TRUE_PATTERNS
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
