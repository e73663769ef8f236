import numpy as np
import pandas as pd
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose
from scipy.optimize import nnls

from nmf_core import Frame, InputError, open_store
from nmf_core.precompute import precompute
from nmf_core.projection import project_catalog
from nmf_core.settings import Settings

F = ["f1", "f2", "f3", "f4"]


@pytest.fixture(scope="module")
def store(small_store):
    return open_store(small_store)


@pytest.fixture
def guests(store):
    return store.stars[:40].filter(regex="^star_id$|_h$").copy()


@pytest.fixture
def project(store, tmp_path):
    def run(table, **options):
        table.to_csv(tmp_path / "guests.csv", index=False)
        return project_catalog(store, tmp_path / "guests.csv", **options)

    return run


def fitted_by_scipy(patterns, values, sigma):
    """Fractions and chi^2, from a star's values and errors by element."""
    values = values.dropna()
    sigma = sigma[values.index].clip(lower=0.005)
    weights, norm = nnls((patterns[values.index] / sigma).T, (values - values.min()) / sigma)
    return [*weights / weights.sum(), norm**2]


def measured(star, elements):
    return (
        pd.Series({x: star[form.format(x.lower())] for x in elements}, dtype=float)
        for form in ("{}_h", "e_{}_h")
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"zero_points": {"Mg": 0.1}, "error_floors": {"Fe": 0.04}, "error_floor": 0.02},
        {"fit_zero_points": {"Si": 0.1}, "detrend": ["teff"], "added_error": 0.02},
        {"shift": "global", "frame": Frame(ro=8.3, vo=240)},
    ],
    ids=lambda options: ",".join(options),
)
def test_a_stores_own_catalogue_gives_back_the_store(small_catalog, tmp_path, options):
    precompute(small_catalog, tmp_path / "store", settings=Settings(channels=(3,), **options))
    store = open_store(tmp_path / "store")
    stars = project_catalog(store, small_catalog).stars
    assert len(stars) > len(store)
    assert stars.attrs["synthetic"]
    # The cuts can leave a star another of its rows than that of the highest S/N.
    own = stars.set_index("star_id").loc[store.stars["star_id"]]
    same = own["snr"].to_numpy() == store.column("snr")
    assert same.mean() > 0.98
    for name in ("f1", "f2", "f3", "chi2", "chi2_red", "si_h_model", "si_h_resid", "mg_fe", "L_z"):
        assert_allclose(own[name][same], store.column(name)[same], rtol=1e-5, atol=1e-5)


def test_stars_with_gaps_are_fitted_and_the_rest_keep_their_row_and_a_reason(
    store, guests, project
):
    values = guests.filter(regex="^[a-z]+_h$").columns
    guests = guests.drop(columns=["ce_h", "e_ce_h"])
    guests.loc[:9, "mn_h"] = np.nan
    guests.loc[10, values[5:].drop("ce_h")] = np.nan
    guests.loc[11, values.drop("ce_h")] = -0.2
    guests.loc[12, values.drop("ce_h")] -= 2.5
    found = project(guests)
    stars = found.stars
    assert stars["star_id"].tolist() == guests["star_id"].tolist()
    reasons = stars["fit_status"][stars["f1"].isna()].to_dict()
    assert reasons == {10: "fewer than 6 elements", 11: "all abundances equal"}
    for row in (0, 12, 39):
        star = measured(guests.iloc[row], set(store.elements) - {"Ce"})
        expected = fitted_by_scipy(store.patterns(), *star)
        assert_allclose(stars.loc[row, [*F, "chi2"]].tolist(), expected, rtol=1e-3, atol=1e-4)
    assert (stars["ce_h_model"].count(), stars["mn_h_model"].count()) == (0, 28)
    assert found.cost[["missing", "stars"]].to_numpy().tolist() == [["Ce", 28], ["Mn, Ce", 10]]
    assert any("no star has Ce" in note for note in found.notes)
    assert any("fewer than 6 elements (1)" in note for note in found.notes)


def test_the_cost_is_how_far_the_projected_stars_move(store, project):
    table = store.stars[::10].filter(regex="^star_id$|_h$")
    cost = project(table.assign(ce_h=np.nan, nd_h=np.nan)).cost.iloc[0]
    rest, patterns = [x for x in store.elements if x not in ("Ce", "Nd")], store.patterns()
    after = [
        fitted_by_scipy(patterns, *measured(star, rest))[:4] for star in table.to_dict("records")
    ]
    moves = np.abs(after - store.fractions()[::10])
    for level, percent in (("median", 50), ("p84", 84)):
        found = cost[[f"{f}_{level}" for f in F]].tolist()
        assert_allclose(found, np.percentile(moves, percent, axis=0), rtol=0.25)


def test_a_single_star_is_projected_and_marked_by_its_synthetic_store(store, guests, project):
    found = project(guests[7:8], n_channels=3)
    assert_allclose(found.stars[F[:3]].iloc[0], store.fractions(3)[7], atol=1e-5)
    assert found.cost.empty
    assert found.stars["synthetic"].all()
    assert found.stars.attrs["projected"]["inputs"][0]["name"] == "guests.csv"


def test_settings_read_the_file_and_move_the_scale_but_cut_nobody(store, guests, project):
    shifted = guests.assign(magnesium=guests.pop("mg_h") + 0.1)
    settings = Settings(
        columns={"mg_h": "magnesium", "e_mg_h": "e_mg_h"},
        zero_points={"Mg": 0.1},
        limits={"fe_h": {"above": 0}},
    )
    found = project(shifted, settings=settings)
    assert_allclose(found.stars[F], store.fractions()[:40], atol=1e-4)
    assert "mg_h from magnesium" in found.notes[0]


def test_repeated_stars_are_counted(guests, project):
    found = project(pd.concat([guests, guests[:3]]))
    assert len(found.stars) == 40
    assert any("repeats" in note and "3" in note for note in found.notes)


def test_a_table_with_too_few_elements_is_told_what_it_has(guests, project):
    with pytest.raises(InputError, match=r"there are 2 \(Mg, Fe\)"):
        project(guests.filter(regex="(mg|fe)_h"))


@pytest.mark.parametrize(("name", "count"), [("apogee_dr17_halo", 1612), ("galah_dr3_halo", 1061)])
def test_real_halo_stars_on_the_giants_channels(real_data, giants_store, name, count):
    store, path = open_store(giants_store), real_data / f"{name}.fits"
    found, raw = project_catalog(store, path), Table.read(path)
    stars = found.stars
    assert (len(stars), stars["chi2"].count(), stars.attrs["synthetic"]) == (count, count, False)
    magnesium = next(column for column in raw.colnames if column.lower() == "mg_fe")
    assert_allclose(stars["mg_fe"], raw[magnesium], atol=1e-5)
    for row in range(0, count, 100):
        expected = fitted_by_scipy(store.patterns(), *measured(stars.iloc[row], store.elements))
        fit = stars.loc[row, [*F, "chi2"]].to_numpy(float)
        given = np.isfinite(fit)
        assert given.all() == (stars.loc[row, "fit_status"] == "ok")
        assert_allclose(fit[given], np.array(expected)[given], rtol=1e-3, atol=1e-4)
    assert stars["chi2_red"].median() > np.median(store.column("chi2_red"))
    assert len(found.cost) == 5
