"""Errors of orbits as columns of a store."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from decoded_app.cli import main
from nmf_core import InputError, open_store, trust
from nmf_core.orbits import Frame, OrbitModel, compute_orbits, uncertainties
from nmf_core.orbits.batches import Runner
from nmf_core.orbits.conventions import ERROR_COLUMNS
from nmf_core.precompute import precompute
from nmf_core.selection import Expression
from nmf_core.settings import Settings
from tests.orbits.interrupting import chunk_files, contents, interrupt
from tests.orbits.reference import STAR

MODEL = OrbitModel.create("integrate", "MWPotential2014", Frame())
MEASURED = STAR | {"pmra": 8, "pmdec": -6, "e_distance": 0.05, "e_pmra": 0.5, "e_pmdec": 0.5}
MEASURED |= {"e_v_rad": 0.3, "parallax": 1, "e_parallax": 0.05}


def errors_of(*stars):
    stars = pd.DataFrame(stars)
    return uncertainties.error_columns(stars.join(MODEL.orbits(stars)), MODEL, Runner())


@pytest.mark.parametrize("sign", [1, -1])
def test_correlated_errors_are_the_spread_of_draws_from_gaias_covariance(sign):
    a, b, c = 0.7 * sign, -0.6 * sign, -0.7
    star = MEASURED | {"parallax_pmra_corr": a, "parallax_pmdec_corr": b, "pmra_pmdec_corr": c}
    covariance = np.outer([0.05, 0.5, 0.5], [0.05, 0.5, 0.5]) * [[1, a, b], [a, 1, c], [b, c, 1]]
    rng = np.random.default_rng(0)
    parallax, pmra, pmdec = rng.multivariate_normal([1, 8, -6], covariance, 3000).T
    drawn = compute_orbits(10, 20, 1 / parallax, pmra, pmdec, rng.normal(10, 0.3, 3000))
    ours, independent = errors_of(*[star] * 4)[0].mean(), errors_of(MEASURED)[0].iloc[0]
    for name in ("v_R", "v_phi", "L_z", "ecc", "z_max", "R_guide"):
        low, high = np.percentile(drawn[name], [15.865, 84.135])
        assert ours[f"e_{name}"] == pytest.approx((high - low) / 2, rel=0.1), name
    assert abs(ours.e_v_phi / independent.e_v_phi - 1) > 0.2


def test_a_distance_from_other_data_does_not_share_the_parallaxs_correlations():
    star = MEASURED | {"e_parallax": 5}
    assert_allclose(errors_of(star | {"parallax_pmra_corr": 0.9})[0], errors_of(star)[0], rtol=0.02)


def test_errors_of_uvw_are_redrawn():
    star = {"ra": 10, "dec": 20, "distance": 0.1, "e_distance": 0.001, "U": 5, "V": -9, "W": 3}
    errors = errors_of(star | {"e_U": 1, "e_V": 2, "e_W": 3})[0]
    assert_allclose(errors.loc[0, ["e_v_R", "e_v_phi", "e_v_z"]], [1, 2, 3], rtol=0.02)


def test_a_star_that_lacks_an_error_gets_none_rather_than_too_small_a_one():
    unknown = MEASURED | {"e_v_rad": np.nan}
    errors, notes = errors_of(MEASURED, unknown, unknown | {"v_rad": np.nan})
    assert list(errors.count(axis=1)) == [len(ERROR_COLUMNS), 0, 5]
    assert notes == ["No orbit errors for 1 stars, which lack e_v_rad (1)."]
    with pytest.raises(InputError, match="every star lacks one of e_v_rad"):
        errors_of(unknown)


def test_a_catalogue_without_the_errors_is_refused_before_any_work(catalog, settings, tmp_path):
    columns = {"e_v_rad": False, "e_distance": False, "e_parallax": False}
    settings = Settings(**dict(settings) | {"orbit_errors": True, "columns": columns})
    stages = set()
    with pytest.raises(InputError, match="every star lacks one of"):
        precompute(catalog, tmp_path / "s", settings=settings, progress=lambda s, *_: stages.add(s))
    assert not stages & {"Fitting channels", "Integrating orbits"}
    assert not list(tmp_path.iterdir())


def test_the_command_writes_ordinary_columns_and_resumes(
    catalog, settings, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(uncertainties, "_ORBITS_PER_CHUNK", 1000)
    with_errors = settings.model_copy(update={"orbit_errors": True})
    precompute(catalog, tmp_path / "whole", settings=with_errors)
    store = open_store(tmp_path / "whole")
    assert store.describe("e_z_max").unit == "kpc"
    assert 0 < Expression(expression="e_ecc < 0.01").mask(store).sum() < len(store)
    redrawn = trust.orbit_errors(store, range(5)).error
    assert_allclose(store.stars.loc[redrawn.index, list(ERROR_COLUMNS)], redrawn, rtol=1e-6)

    build = partial(precompute, catalog, tmp_path / "store", overwrite=True)
    interrupt(partial(build, settings=with_errors), after=20, during="Orbit errors")
    build(settings=settings)  # a quick run in between must not throw the long one's work away
    assert len(chunk_files(tmp_path / "store.orbits-in-progress")) == 2
    options = ["-o", str(tmp_path / "store"), "--channels=2", "--orbit-errors", "--overwrite"]
    assert main(["precompute", str(catalog), *options]) == 0
    assert "Orbit errors (20 of" in capsys.readouterr().err
    assert contents(tmp_path / "store") == contents(tmp_path / "whole")
    assert not (tmp_path / "store.orbits-in-progress").exists()
