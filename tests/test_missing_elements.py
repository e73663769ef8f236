"""Stars that lack elements: errors that include the gap, and fractions that are withheld.

The truth is the fit of the same real star before its elements are blanked.
"""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from decoded_app.notebook import open_view
from nmf_core import ChannelModel, open_store, trust
from nmf_core.channels.fitting import gap_estimator
from nmf_core.channels.gaps import ReferenceStars
from nmf_core.channels.measurements import Measurements
from nmf_core.export import star_table
from nmf_core.precompute import precompute
from nmf_core.projection import project_catalog
from nmf_core.settings import Settings
from nmf_core.store import Store
from nmf_core.store.manifest import STARS_FILE, fits_file, patterns_file
from nmf_core.store.models import fit_table
from tests.channels.reference import SYMBOLS, planted

F = ["f1", "f2", "f3", "f4"]
ERRORS = [f"e_{name}" for name in F]
ABUNDANCES = "^star_id$|_h$"


@pytest.fixture(scope="module")
def giants(real_data, tmp_path_factory):
    path = tmp_path_factory.mktemp("giants_4") / "store"
    precompute(real_data / "apogee_dr17_giants.parquet", path, settings=Settings(channels=(4,)))
    return open_store(path)


@pytest.fixture(scope="module")
def galah(real_data, giants):
    return project_catalog(giants, real_data / "galah_dr3_halo.fits")


@pytest.fixture(scope="module")
def samples(real_data, giants, galah):
    """Real stars that have every element which their survey measures."""
    apogee = project_catalog(giants, real_data / "apogee_dr17_halo.fits").stars
    tables = {
        "GALAH halo": galah.stars.drop(columns=["s_h", "e_s_h"]),
        "APOGEE halo": apogee,
        "giants": giants.stars[7::50],
    }
    return {
        name: table.filter(regex="_h$").dropna().reset_index(drop=True)
        for name, table in tables.items()
    }


@pytest.fixture
def project(giants, tmp_path):
    def run(table):
        table.to_parquet(tmp_path / "own.parquet")
        return project_catalog(giants, tmp_path / "own.parquet")

    return run


def split(table):
    return table.filter(regex="^[a-z]+_h$"), table.filter(regex="^e_[a-z]+_h$")


def test_galah_stars_without_cerium_get_no_f4_and_a_reason(galah):
    stars = galah.stars
    lacking = stars["ce_h"].isna()
    assert lacking.sum() == 338
    assert stars.loc[lacking, ["f4", "e_f4", "ce_h_model", "ce_h_resid"]].isna().all(axis=None)
    assert (
        stars["fit_status"][lacking]
        .str.fullmatch("(.*f4|fractions) not constrained without .*Ce")
        .all()
    )
    assert stars.loc[lacking, ["chi2_red", "mg_h_model"]].notna().all(axis=None)
    assert stars["f3"][lacking].notna().mean() > 0.9
    assert (stars["fit_status"][~lacking] == "ok").mean() > 0.95
    assert stars["f4"].median() == pytest.approx(0.18, abs=0.01)
    assert_array_equal(stars[F].isna(), stars[ERRORS].isna())
    assert_allclose(stars.loc[stars["fit_status"] == "ok", F].sum(axis=1), 1, atol=1e-5)
    assert any("f4 of 3" in note for note in galah.notes)


@pytest.mark.parametrize("sample", ["GALAH halo", "APOGEE halo", "giants"])
def test_the_cost_table_gives_the_moves_of_the_stars_at_hand(giants, samples, project, sample):
    table, model = samples[sample], giants.model()
    gappy = table.drop(columns=["ce_h", "e_ce_h"])
    before, after = (
        model.transform(values, sigma=sigma) for values, sigma in map(split, (table, gappy))
    )
    moves = np.abs(after / after.sum(1, keepdims=True) - before / before.sum(1, keepdims=True))
    cost = project(gappy).cost.iloc[0]
    for level, percent in (("median", 50), ("p84", 84)):
        found = cost[[f"{name}_{level}" for name in F]].to_numpy(float)
        truth = np.percentile(moves, percent, axis=0)
        large = truth > 0.05
        assert_allclose(found[large], truth[large], rtol=0.25)
        # Small moves are overstated, because the lenders differ from the star.
        assert ((found > 0.75 * truth - 0.01) & (found < 2 * truth + 0.01)).all()


@pytest.mark.parametrize("lost", ["ce", "mn", "o", "al", "k cr co"])
@pytest.mark.parametrize("sample", ["GALAH halo", "APOGEE halo", "giants"])
def test_the_error_of_a_gap_covers_the_move_that_it_causes(giants, samples, sample, lost):
    values, sigma = split(samples[sample].reindex(columns=samples["giants"].columns))
    gappy, model = values.copy(), giants.model()
    gappy.loc[::2, [f"{x}_h" for x in lost.split()]] = np.nan
    before, after = (model.transform(table, sigma=sigma)[::2] for table in (values, gappy))
    moves = np.abs(after / after.sum(1, keepdims=True) - before / before.sum(1, keepdims=True))
    stars = Measurements.of(*(np.array(t, np.float64, order="C") for t in (gappy, sigma)))
    errors = gap_estimator(model._basis, stars, model.reference_).assess(stars).errors[::2]
    assert (moves <= errors + 1e-6).mean(axis=0).min() > 0.6
    assert np.sqrt(np.mean(errors**2) / np.mean(moves**2)) < 2


def test_the_model_withholds_and_gives_the_errors_that_the_command_does(giants, galah):
    values, sigma = split(galah.stars)
    model = pickle.loads(pickle.dumps(giants.model()))
    assert_allclose(model.fractions(values, sigma=sigma), galah.stars[F], atol=1e-6)
    assert_allclose(model.fraction_errors(values, sigma=sigma), galah.stars[ERRORS], atol=1e-4)
    generated = model.generate(values, sigma=sigma)
    assert_array_equal(
        np.isnan(generated), galah.stars[[f"{x.lower()}_h" for x in giants.elements]].isna()
    )


def test_a_single_star_without_cerium_is_judged_on_the_stores_stars(samples, project):
    table = samples["GALAH halo"].drop(columns=["ce_h", "e_ce_h"])
    typical = table.iloc[[(table["fe_h"] - table["fe_h"].median()).abs().argmin()]]
    assert project(typical).stars["f4"].isna().all()


def test_planted_stars_lose_the_fractions_of_a_channel_that_they_cannot_see():
    abundances, sigma, patterns, _ = planted()
    patterns[0] = np.eye(10)[1]
    gappy = np.where(np.arange(10) == 1, np.nan, abundances)
    bare = ChannelModel.from_patterns(patterns, SYMBOLS)
    fit = bare.with_reference(abundances, sigma=sigma).project(gappy, sigma=sigma)
    assert fit.withheld[:, 0].all()
    assert np.isnan(fit.fractions[:, 0]).all()
    # No star has the element, so nothing can say what its absence costs.
    assert np.isnan(bare.fraction_errors(gappy, sigma=sigma)).all()


def test_the_reference_has_stars_with_an_element_that_few_have():
    abundances = np.random.default_rng(0).normal(0, 0.2, (100_000, 3))
    abundances[np.arange(100_000) % 20_000 != 1, 2] = np.nan
    reference = ReferenceStars.sample(Measurements.of(abundances, np.full((100_000, 3), 0.02)))
    assert np.isfinite(reference.abundances[:, 2]).sum() == 5
    assert len(reference.abundances) < 2000


NO_CERIUM, NO_POTASSIUM = slice(0, None, 10), slice(1, None, 10)


@pytest.fixture(scope="module")
def gappy(giants, tmp_path_factory):
    """A store of 2,000 giants, of which a tenth lack Ce and another tenth K."""
    table = giants.stars[::24].filter(regex=ABUNDANCES).reset_index(drop=True)
    table.loc[table.index[NO_CERIUM], "ce_h"] = table.loc[table.index[NO_POTASSIUM], "k_h"] = np.nan
    folder = tmp_path_factory.mktemp("gappy")
    table.to_parquet(folder / "stars.parquet")
    settings = Settings(channels=(4,), max_missing=1)
    precompute(folder / "stars.parquet", folder / "store", settings=settings)
    return open_store(folder / "store")


@pytest.mark.parametrize("model", [4, "refit"])
def test_a_store_holds_all_of_a_stars_fractions_or_none(gappy, model):
    store = gappy.with_refit("refit", trust.refit(gappy, trust.Recipe(n_channels=4, seed=1)))
    table = star_table(store, model, k=10, errors=True)
    withheld = table["fit_status"] != "ok"
    assert (table["fit_status"][NO_CERIUM] == "fractions not constrained without Ce").all()
    assert withheld[NO_POTASSIUM].mean() < 0.05
    assert not withheld[table[["ce_h", "k_h"]].notna().all(axis=1)].any()
    assert table.loc[withheld, [*F, *ERRORS, "group"]].isna().all(axis=None)
    assert table.loc[~withheld, ERRORS].notna().all(axis=None)
    assert_allclose(table.loc[~withheld, F].sum(axis=1), 1, atol=1e-5)
    assert table["chi2_red"].notna().all()
    assert table["k_h_model"][NO_POTASSIUM].isna().all()
    assert store.summary(model).stars == (~withheld).sum()


def test_no_minority_keeps_its_fractions_where_most_stars_with_a_gap_lose_one(giants, tmp_path):
    table = giants.stars[::16].filter(regex=ABUNDANCES).reset_index(drop=True)
    lacking = np.flatnonzero(table["fe_h"] < -0.3)
    table.loc[lacking, "ce_h"] = np.nan
    table.to_parquet(tmp_path / "stars.parquet")
    settings = Settings(channels=(4,), max_missing=1)
    precompute(tmp_path / "stars.parquet", tmp_path / "store", settings=settings)
    store = open_store(tmp_path / "store")
    alone = store.fitted(4).gaps(lacking).unconstrained
    assert alone.mean(axis=0).max() < 0.5 < alone.any(axis=1).mean()
    assert np.array_equal(np.flatnonzero(np.isnan(store.column("f1"))), lacking)


def test_precompute_says_how_many_stars_lose_their_fractions(gappy):
    count = np.isnan(gappy.column("f1")).sum()
    assert any(f"{count} at M=4" in note and "Ce" in note for note in gappy.manifest.notes)


def test_a_refit_without_the_missing_element_places_every_star(gappy):
    elements = tuple(x for x in gappy.elements if x not in ("Ce", "K"))
    refit = trust.refit(gappy, trust.Recipe(n_channels=3, elements=elements))
    assert set(gappy.with_refit("refit", refit).fit_status("refit")) == {"ok"}


@pytest.fixture(scope="module")
def released(gappy):
    """The same store as release 0.1.0 wrote it, with nothing withheld."""
    values, sigma = split(gappy.stars)
    fit = ChannelModel.from_patterns(gappy.patterns(), gappy.elements).project(values, sigma=sigma)
    tables = {
        STARS_FILE: gappy.stars,
        fits_file(4): fit_table(fit),
        patterns_file(4): gappy.patterns().reset_index(),
    }
    return Store(gappy.path, gappy.manifest.model_copy(update={"format_version": 1}), tables)


def test_a_released_store_keeps_its_values_and_gets_errors_that_cover_them(giants, released):
    values, sigma = split(giants.stars[::24])
    complete = released.model().fractions(values, sigma=sigma)
    table = star_table(released, k=10, errors=True)[NO_CERIUM]
    assert table[F].notna().all(axis=None)
    covered = np.abs(table[F] - complete[NO_CERIUM]).to_numpy() <= table[ERRORS].to_numpy()
    assert covered.mean(axis=0).min() > 0.68
    assert table["fit_status"].str.contains("not constrained without Ce").mean() > 0.7
    rows = [30, 1, 0]
    assert_array_equal(
        trust.fraction_errors(released, 4, rows), trust.fraction_errors(released).loc[rows]
    )


def test_the_star_page_says_what_a_star_lacks(gappy, released):
    def notes(store, row):
        return " ".join(open_view(store).chart("star", star=row).notes)

    assert "fractions not constrained without Ce" in notes(gappy, 0)
    assert "±" not in notes(gappy, 0)
    assert "The errors include the cost of lacking K" in notes(gappy, 1)
    worst = 10 * int(released.fitted(4).gaps(np.arange(0, 500, 10)).errors[:, 0].argmax())
    assert "Do not rely on these stored fractions: f1" in notes(released, worst)
