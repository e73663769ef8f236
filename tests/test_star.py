import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import nnls

from nmf_core import Frame, InputError, open_store
from nmf_core.orbits.guarded_galpy import Orbit, potential, time_in_Gyr
from nmf_core.precompute import precompute
from nmf_core.settings import Settings
from nmf_core.star import star_fit, star_links, star_orbit
from nmf_core.trust import Recipe, refit

FRAME = Frame(ro=8.3, vo=235, zo=0.01, solar_motion=(-10, 15, 8))
LACKS_SILICON, UNFITTED = 3, 4


@pytest.fixture(scope="module")
def store(small_store):
    return open_store(small_store)


@pytest.fixture(scope="module")
def ragged(store, tmp_path_factory):
    """Not marked as synthetic, with gaps, awkward ids, a high floor and another frame."""
    stars = store.stars[:300].filter(regex=r"_h$|^(ra|dec|distance|pmra|pmdec|v_rad)$").copy()
    stars["sdss_id"] = pd.array([str(54_000_000 + row) for row in range(300)], "str")
    stars["gaia_id"] = pd.array(["4295806720123456789"] * 2 + [None] * 298, "str")
    stars["apogee_id"] = pd.array(["2M00001717+6147500", "AP<b>&"] + [None] * 298, "str")
    stars.loc[LACKS_SILICON, "si_h"] = np.nan
    stars.loc[UNFITTED, [*stars.filter(regex="^[a-z]+_h$").columns[2:], "v_rad"]] = np.nan
    folder = tmp_path_factory.mktemp("ragged")
    stars.to_parquet(folder / "stars.parquet")
    columns = {"distance": {"unit": "kpc"}}
    settings = Settings(cuts="none", channels=(3,), error_floor=0.03, frame=FRAME, columns=columns)
    precompute(folder / "stars.parquet", folder / "store", settings=settings)
    return open_store(folder / "store")


@pytest.mark.parametrize("row", [0, LACKS_SILICON, 299])
def test_a_fit_is_the_non_negative_least_squares_of_the_star(ragged, row):
    fit = star_fit(ragged, row, 3).set_index("element")
    assert (fit["chi2"].isna() == ((fit.index == "Si") & (row == LACKS_SILICON))).all()
    assert fit["sigma"].min() == 0.03
    own, patterns = fit.dropna(), ragged.patterns(3)
    shifted = own["measured"] - own["measured"].min()
    weights, norm = nnls((patterns[own.index] / own["sigma"]).T, shifted / own["sigma"])
    assert_allclose(own[patterns.index], patterns[own.index].T * weights, atol=2e-5)
    assert fit.drop(own.index)[["generated", *patterns.index]].isna().all(axis=None)
    assert_allclose([fit["chi2"].sum(), ragged.column("chi2", 3)[row]], norm**2, rtol=1e-3)


@pytest.mark.parametrize("model", [2, 5, "corrected"])
def test_the_parts_add_up_to_the_stores_values(store, model):
    if model == "corrected":
        recipe = Recipe(n_channels=3, added_error=0.02, detrend=["logg"], zero_points={"Mg": 0.1})
        store = store.with_refit(model, refit(store, recipe))
    for row in range(0, len(store), 600):
        fit = star_fit(store, row, model)
        parts = fit[store.channels(model)].sum(axis=1) + fit["offset"]
        assert_allclose(parts, fit["generated"], atol=1e-6)
        assert_allclose(fit["chi2"].sum(), store.column("chi2", model)[row], rtol=1e-4)
        residuals = [store.column(f"{x.lower()}_h_resid", model)[row] for x in fit["element"]]
        assert_allclose(fit["residual"], residuals, atol=1e-6)


def test_an_unfitted_star_shows_what_was_measured_and_has_no_orbit(ragged):
    fit = star_fit(ragged, UNFITTED)
    assert fit.count()[["measured", "sigma", "generated", "f1"]].tolist() == [2, 2, 0, 0]
    with pytest.raises(InputError, match="no radial velocity"):
        star_orbit(ragged, UNFITTED)


@pytest.mark.parametrize("row", [0, 1, 2])
def test_an_orbit_is_galpys_from_the_sky_in_the_stores_frame(ragged, row):
    star, track = ragged.stars.iloc[row], star_orbit(ragged, row)
    sky = star[["ra", "dec", "distance", "pmra", "pmdec", "v_rad"]].to_numpy(float)
    orbit = Orbit(sky, radec=True, ro=8.3, vo=235, zo=0.01, solarmotion=[-10, 15, 8])
    times = track["t"].to_numpy() / time_in_Gyr(235, 8.3)
    orbit.integrate(times, potential.MWPotential2014, method="dop853_c")
    for name in "xyzR":
        assert_allclose(track[name], getattr(orbit, name)(times), atol=2e-3)
    assert np.count_nonzero(np.diff(np.diff(track["R"]) > 0)) >= 12


def test_an_orbit_lasts_as_long_as_asked(ragged):
    assert star_orbit(ragged, 0, 0.5)["t"].iloc[-1] == 0.5
    for gyr in (0, np.nan, 1e6):
        with pytest.raises(InputError, match="up to 14 Gyr"):
            star_orbit(ragged, 0, gyr)


def test_links_encode_the_ids_and_synthetic_stars_have_none(store, ragged):
    simbad = "https://simbad.cds.unistra.fr/simbad/sim-id?Ident="
    assert star_links(ragged, 0)["SIMBAD"] == simbad + "2MASS%20J00001717%2B6147500"
    assert star_links(ragged, 1)["SIMBAD"] == simbad + "Gaia%20DR3%204295806720123456789"
    assert star_links(ragged, 2) == {"SDSS": "https://data.sdss.org/zora/target/54000002"}
    assert star_links(store, 0) == {}


@pytest.mark.parametrize("function", [star_fit, star_orbit, star_links])
@pytest.mark.parametrize("row", [-1, 300, 1.0])
def test_a_row_that_is_not_there_is_refused(ragged, function, row):
    with pytest.raises(InputError, match="no row"):
        function(ragged, row)
