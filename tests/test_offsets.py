"""Offsets between abundance scales: planted ones are found and removed, and none is invented."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from decoded_app.cli import main
from nmf_core import InputError, open_store
from nmf_core.offsets import measure_scale
from nmf_core.precompute import precompute
from nmf_core.projection import project_catalog
from nmf_core.settings import Settings

F = ["f1", "f2", "f3", "f4"]
PLANTED = {"Mg": 0.08, "K": 0.2, "Ce": -0.15}


@pytest.fixture(scope="module")
def store(small_store):
    return open_store(small_store)


def reanalysed(store, count, offsets=None, seed=0, noise=0.03, keep="star_id"):
    """Some of the store's stars with new noise, part of which all of a star's elements share."""
    rng = np.random.default_rng(seed)
    known = store.stars.dropna(subset=["star_id", "ra"])
    stars = known.sample(count, random_state=seed).filter(regex=f"^({keep})$|_h$")
    shared = rng.normal(0, 2 * noise, count)
    for element in store.elements:
        offset = (offsets or {}).get(element, 0)
        stars[f"{element.lower()}_h"] += offset + shared + rng.normal(0, noise, count)
    return stars if "star_id" in stars else stars.assign(star_id=pd.array([None] * count, "str"))


@pytest.mark.parametrize(("keep", "way"), [("star_id", "id"), ("ra|dec", "position")])
def test_planted_offsets_are_recovered_in_spite_of_outliers(store, keep, way):
    stars = reanalysed(store, 100, PLANTED, keep=keep)
    stars.iloc[:6, stars.columns.get_indexer(["al_h", "mg_h"])] += 1
    scale = measure_scale(store, stars)
    assert scale.matched_by == {way: 100}
    assert scale.subtracted == pytest.approx(PLANTED, abs=0.015)
    truth = pd.Series(PLANTED).reindex(store.elements, fill_value=0)
    assert ((scale.offsets["offset"] - truth).abs() < 3 * scale.offsets["error"]).all()
    assert scale.offsets["error"].max() < 0.015


def test_noise_and_outliers_invent_no_offset_and_the_errors_are_honest(store):
    invented, pulls = 0, []
    for seed in range(40):
        stars = reanalysed(store, (6, 12, 40, 200)[seed % 4], seed=seed, keep="ra|dec")
        stars.iloc[: len(stars) // 12, stars.columns.get_loc("k_h")] += 1
        scale = measure_scale(store, stars)
        invented += bool(scale.subtracted)
        pulls += list(scale.offsets["offset_fe"].drop("Fe") / scale.offsets["error_fe"].drop("Fe"))
    assert invented <= 3  # 17 tests at 0.27% each allow 1.8 in 40
    assert 0.8 < np.std(pulls) < 1.2


def test_an_offset_in_iron_alone_stays_in_iron(store):
    scale = measure_scale(store, reanalysed(store, 100, {"Fe": 0.1}))
    assert scale.subtracted == pytest.approx({"Fe": 0.1}, abs=0.01)


def test_a_table_of_ratios_keeps_them_when_only_its_iron_is_off(store):
    stars = reanalysed(store, 100, dict.fromkeys(store.elements, 0.1), noise=0.01)
    stars.iloc[3:, stars.columns.get_loc("ce_h")] = np.nan
    ratios = stars.filter(regex="star_id|fe_h")
    for name in {element.lower() for element in store.elements} - {"fe"}:
        ratios[f"{name}_fe"] = stars[f"{name}_h"] - stars["fe_h"]
        ratios[f"e_{name}_fe"] = stars[f"e_{name}_h"]
    found = project_catalog(store, ratios)
    assert found.scale.subtracted == pytest.approx(dict.fromkeys(store.elements, 0.1), abs=0.01)
    assert_allclose(found.stars[["mg_fe", "ce_fe"]], ratios[["mg_fe", "ce_fe"]], atol=1e-5)
    assert "Unchecked, with under 5 stars: Ce" in found.scale.describe()


@pytest.mark.parametrize("seed", range(5))
def test_other_stars_under_the_same_numbers_are_not_in_common(store, seed):
    stars = reanalysed(store, 30, PLANTED, seed)
    stars["star_id"] = np.roll(stars["star_id"], 1)
    assert measure_scale(store, stars).status == "unchecked"


def test_chance_matches_are_not_in_common(store):
    stars = reanalysed(store, 3000, PLANTED, keep="ra|dec")
    stars["dec"] -= np.sign(stars["dec"])
    assert measure_scale(store, stars, radius=600).status == "unchecked"


def test_a_star_listed_many_times_or_too_few_stars_leave_the_scale_unchecked(store):
    stars = reanalysed(store, 4, PLANTED, keep="ra|dec")
    assert not measure_scale(store, pd.concat([stars] * 5)).is_checked
    found = project_catalog(store, stars.drop(columns="star_id"))
    assert_allclose(found.stars["k_h"], stars["k_h"], atol=1e-6)
    assert set(found.stars["scale_status"]) == {"unchecked"}
    assert any("scale is unchecked" in note and "has 4" in note for note in found.notes)


def test_projection_restores_the_fractions_of_all_stars_and_records_it(store):
    stars = reanalysed(store, 60, PLANTED, noise=0)
    stars.iloc[20:, stars.columns.get_loc("star_id")] = None
    truth = store.fractions()[stars.index]
    found = project_catalog(store, stars)
    assert_allclose(found.stars[F], truth, atol=1e-3)
    assert_allclose(found.stars["k_h"] + found.stars["k_h_offset"], stars["k_h"], atol=1e-6)
    record = found.stars.attrs["projected"]["scale"]
    assert (record["stars"], record["offsets"]["K"]["subtracted"]) == (20, 0.2)

    left = project_catalog(store, stars, offsets="none")
    assert np.abs(left.stars[F] - truth).to_numpy().mean() > 0.03
    assert (left.scale.offsets.loc["K", "offset"], left.scale.subtracted) == (0.2, {})
    own = project_catalog(store, stars, settings=Settings(zero_points={"K": 0.05}))
    assert own.scale.subtracted == {"Mg": 0.08, "Ce": -0.15}


def test_a_matched_population_is_used_only_when_asked(store):
    stars = reanalysed(store, 300, PLANTED, noise=0.005, keep="teff|logg")
    assert measure_scale(store, stars).status == "unchecked"
    scale = measure_scale(store, stars, "population")
    assert {x: scale.subtracted.get(x, 0) for x in store.elements} == pytest.approx(
        dict.fromkeys(store.elements, 0) | PLANTED, abs=0.03
    )
    assert "real difference" in scale.describe()
    with pytest.raises(InputError, match="like them in the store, and there are 0"):
        measure_scale(store, stars.assign(fe_h=-4.0), "population")


def test_the_command_shows_the_offsets(store, tmp_path, capsys):
    reanalysed(store, 20, PLANTED, noise=0).to_csv(table := tmp_path / "in.csv", index=False)
    command = ["project", str(store.path), str(table), "-o", str(tmp_path / "out.csv")]
    main(command)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["K", "20", "+0.200", "0.000", "+0.200", "0.000", "+0.200"] in rows
    assert_array_equal(pd.read_csv(tmp_path / "out.csv")["k_h_offset"], 0.2)
    main([*command, "--offsets", "none"])
    assert "k_h_offset" not in pd.read_csv(tmp_path / "out.csv")


def test_galah_less_apogee_for_the_halo_stars_in_both(real_data, tmp_path):
    settings = Settings(cuts="none", channels=(3,))
    precompute(real_data / "apogee_dr17_halo.fits", tmp_path / "halo", settings=settings)
    store = open_store(tmp_path / "halo")
    found = project_catalog(store, real_data / "galah_dr3_halo.fits")
    offsets = found.scale.offsets
    assert found.scale.matched_by == {"id": 12}
    assert offsets.loc[["K", "Ca"], "offset"].tolist() == pytest.approx([0.21, 0.16], abs=0.01)
    # K differs by -0.54 to +1.59 from star to star, so twelve stars cannot establish its offset.
    assert offsets.loc["K", "error"] > 0.1
    assert "K" not in found.scale.subtracted
    nameless = found.stars.filter(regex="^(ra|dec|[a-z]+_h)$").assign(
        star_id=pd.array(["a"] * 1061)
    )
    assert measure_scale(store, nameless).matched_by == {"position": 12}
