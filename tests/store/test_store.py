"""What a store holds, read with pandas alone and through `open_store`."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nmf_core import InputError, compute_orbits, open_store
from nmf_core.precompute import precompute
from nmf_core.settings import Settings
from tests.channels.reference import shifted, solve_each


@pytest.fixture(scope="module")
def store(small_store):
    return open_store(small_store)


@pytest.mark.parametrize("n_channels", [2, 3, 4, 5])
def test_pandas_alone_reads_the_store_and_regenerates_its_loss(small_store, n_channels):
    manifest = json.loads((small_store / "manifest.json").read_text())
    stars = pd.read_parquet(small_store / "stars.parquet")
    fits = pd.read_parquet(small_store / f"channels_{n_channels}.parquet")
    patterns = pd.read_parquet(small_store / f"patterns_{n_channels}.parquet").set_index("channel")
    names = [f"{element.lower()}_h" for element in patterns]

    mixture = fits[patterns.index] @ patterns
    generated = mixture.mul(fits["amplitude"], axis=0).add(fits["offset"], axis=0).to_numpy()
    sigma = stars[[f"e_{name}" for name in names]].clip(lower=0.005).to_numpy()
    loss = np.nansum(((stars[names].to_numpy() - generated) / sigma) ** 2)

    assert len(stars) == len(fits) == manifest["stars"]
    assert loss == pytest.approx(manifest["models"][str(n_channels)]["loss"], rel=1e-5)


@pytest.fixture(scope="module")
def gappy_store(small_catalog, tmp_path_factory):
    """Without cuts, stars that lack some elements stay."""
    path = tmp_path_factory.mktemp("gappy") / "store"
    precompute(small_catalog, path, settings=Settings(cuts="none", channels=(2, 4)))
    assert open_store(path).stars["ce_h"].isna().any()
    return path


@pytest.mark.parametrize("source", ["gappy_store", "giants_store"])
@pytest.mark.parametrize("n_channels", [2, 4])
def test_model_columns_are_those_of_scipy_on_the_stored_patterns(request, source, n_channels):
    store = open_store(request.getfixturevalue(source))
    names = [f"{element.lower()}_h" for element in store.elements]
    stars = store.stars
    counts = stars[names].count(axis=1)
    rows = counts[counts >= n_channels + 2].nsmallest(300).index.to_numpy()
    abundances = stars[names].to_numpy(float)[rows]
    sigma = stars[[f"e_{name}" for name in names]].to_numpy(float)[rows]
    patterns = store.patterns(n_channels).to_numpy()
    coefficients, chi2 = solve_each(shifted(abundances), sigma.clip(0.005), patterns)
    generated = coefficients @ patterns + np.nanmin(abundances, axis=1, keepdims=True) - 1e-6
    fractions = coefficients / coefficients.sum(axis=1, keepdims=True)
    freedom = np.isfinite(abundances).sum(axis=1) - n_channels

    def columns(*wanted):
        return np.column_stack([store.column(name, n_channels)[rows] for name in wanted])

    withheld = store.fit_status(n_channels, rows) != "ok"
    assert not withheld[np.isfinite(abundances).all(axis=1)].any()
    assert withheld.mean() < 0.5
    unwithheld = fractions.copy()
    fractions[withheld] = generated[withheld] = generated[np.isnan(abundances)] = np.nan
    assert_allclose(store.fractions(n_channels)[rows], fractions, atol=1e-5)
    assert_allclose(columns("chi2", "chi2_red").T, [chi2, chi2 / freedom], rtol=1e-4)
    assert_allclose(columns(*(f"{name}_model" for name in names)), generated, atol=1e-5)
    assert_allclose(columns(*(f"{n}_resid" for n in names)), abundances - generated, atol=1e-5)
    fit = store.model(n_channels).project(abundances, sigma=sigma)
    assert_allclose(fit.fractions, np.where(fit.withheld, np.nan, unwithheld), atol=1e-8)


def test_derived_columns(store):
    stars = store.stars
    assert_array_equal(store.column("mg_fe"), stars["mg_h"] - stars["fe_h"])
    assert_array_equal(store.column("abs_z"), stars["z"].abs())


def test_each_orbit_belongs_to_its_own_star(store):
    stars = store.stars.query("orbit_status == 'ok'")[::200]
    orbits = compute_orbits(stars[["ra", "dec", "distance", "pmra", "pmdec", "v_rad"]])
    names = ["R", "z", "L_z", "J_z", "ecc"]
    assert_allclose(stars[names], orbits[names], rtol=1e-3, atol=1e-4)


def test_every_listed_column_has_a_value_for_some_star(store):
    names = store.column_names(3)
    assert {"f3", "chi2_red", "age", "J_z", "nd_fe", "o_h_model"} <= set(names)
    assert "f4" not in names
    for name in names:
        assert store.column(name, 3).shape == (len(store),)
        assert np.isfinite(store.column(name, 3)).any(), name


def test_only_stars_that_pass_the_cut_have_a_group(store):
    passing = store.column("chi2_red", 3) < 2
    assert 0 < passing.sum() < len(store)
    assert_array_equal(store.passing(3, 2), passing)
    assert_array_equal(store.groups(3, 50, 2).labels >= 0, passing)
    assert store.passing(3, np.inf).all()


def test_a_reader_cannot_change_what_others_read(store):
    before = store.column("fe_h").copy(), store.patterns().copy(), list(store.names())
    with pytest.raises(ValueError, match="read-only"):
        store.column("fe_h")[0] = 9
    stars, patterns = store.stars, store.patterns()
    stars.loc[0, "fe_h"], patterns.iloc[0, 0], store.names()[0] = 9, 9, "mine"
    assert_array_equal(store.column("fe_h"), before[0])
    assert store.patterns().equals(before[1])
    assert store.names() == before[2]


def test_an_open_store_outlives_its_files(store, small_store, tmp_path):
    copy = open_store(shutil.copytree(small_store, tmp_path / "moved"))
    shutil.rmtree(tmp_path / "moved")
    assert_array_equal(copy.column("mg_h_model", 5), store.column("mg_h_model", 5))


def test_an_unknown_model_or_column_is_an_input_error(store):
    with pytest.raises(InputError, match="no model with M=6"):
        store.fractions(6)
    with pytest.raises(InputError, match="no column 'f4' at M=3"):
        store.column("f4", 3)
