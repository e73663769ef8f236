"""Refits, and their recipes as settings for `decoded precompute`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from decoded_app.cli import main
from nmf_core import ChannelModel, open_store, trust
from nmf_core.errors import InputError
from nmf_core.selection import ColumnRef, Expression, InGroup, Polygon, Range
from tests.trust.planting import COLUMNS, ELEMENTS, plant, refitted

WARM = Expression(expression="teff > 4500")
LASSO = Polygon(
    x=ColumnRef(name="fe_h"), y=ColumnRef(name="R"), vertices=((-1, 6), (0.5, 7), (-0.2, 9.5))
)
RICH_IN_F1 = Range(column=ColumnRef(name="f1", n_channels=3), low=0.2, high=1)
RECIPES = {
    "everything": {
        "selection": WARM,
        "n_channels": 2,
        "elements": ELEMENTS[1:],
        "zero_points": {"Ca": 0.03, "O": 0.1},
        "error_floor": 0.02,
        "added_error": 0.01,
        "detrend": ["snr", "teff"],
        "shift": "global",
        "seed": 5,
    },
    "the papers' solver": {"solver": "multiplicative", "selection": WARM, "seed": 2},
    "a lasso on an orbit": {"selection": LASSO},
    "a range of a fraction": {"selection": RICH_IN_F1},
    "a group": {"selection": InGroup(group=0, n_channels=3, k=2)},
}


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_precompute_repeats_a_recipe(small, recipe, tmp_path):
    store = refitted(small.store, **recipe)
    settings = tmp_path / "settings.toml"
    settings.write_text(trust.recipe_toml(store, trust.Recipe.of(store, "R")), "utf-8")
    command = ["precompute", small.catalog, "--config", settings, "-o", tmp_path / "again"]
    assert main(list(map(str, command))) == 0
    again = open_store(tmp_path / "again")
    assert again.summary() == store.summary("R")
    assert_frame_equal(again.patterns(), store.patterns("R"))
    assert_array_equal(again.fractions(), store.fractions("R"))
    assert_array_equal(again.fitted().training_rows(), store.fitted("R").training_rows())
    assert_array_equal(refit_of(again).fits["f1"], again.column("f1"))


def refit_of(store):
    return trust.refit(store, trust.Recipe.of(store))


def test_a_refit_is_the_model_fitted_to_corrected_training_stars(small):
    store = refitted(
        small.store,
        selection=WARM,
        elements=ELEMENTS[1:],
        zero_points={"Ca": 0.03},
        added_error=0.01,
        error_floor=0.02,
    )
    stars = store.stars
    abundances = stars[COLUMNS[1:]].astype(float)
    abundances["ca_h"] -= 0.03
    sigma = np.hypot(stars[[f"e_{name}" for name in COLUMNS[1:]]].astype(float), 0.01)
    warm = stars["teff"] > 4500
    model = ChannelModel(3, error_floor=0.02).fit(abundances[warm], sigma=sigma[warm])
    assert_allclose(store.patterns("R"), model.patterns_, atol=1e-5)
    assert_allclose(store.fractions("R"), model.fractions(abundances, sigma=sigma), atol=1e-4)
    generated = model.generate(abundances, sigma=sigma)[:, model.elements_.index("Ca")]
    assert_allclose(store.column("ca_h_model", "R"), generated + 0.03, atol=1e-4)
    assert not small.store.refits


def test_stars_without_ids_cannot_be_listed_in_settings(built):
    truth = plant(200)
    truth.table.loc[::2, "star_id"] = None
    with pytest.raises(InputError, match="Choose them by measured columns"):
        trust.recipe_toml(built(truth).store, trust.Recipe(selection=RICH_IN_F1))


def test_recipes_that_mean_the_same_are_equal_and_survive_json():
    first = trust.Recipe(elements=["Fe", "O"], zero_points={"Fe": 0.1, "O": 0}, selection=LASSO)
    second = trust.Recipe(elements=["O", "Fe"], zero_points=[("Fe", 0.1)], selection=LASSO)
    assert first == second == trust.Recipe.model_validate_json(first.model_dump_json())


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        ({"selection": Expression(expression="teff > 9000")}, "No star is selected"),
        ({"selection": Expression(expression="ids('star 3')")}, "at least 5 stars"),
        ({"n_channels": 13}, "M=13 is too large"),
        ({"elements": ["Mg", "Eu"]}, "Eu cannot be fitted"),
        ({"zero_points": {"Eu": 0.1}}, "zero point for Eu, which the stars lack"),
    ],
)
def test_impossible_recipes_are_refused(store, recipe, cause):
    with pytest.raises(InputError, match=cause):
        refitted(store, **recipe)


def test_a_refit_belongs_to_the_stars_that_it_was_made_from(store, large):
    with pytest.raises(InputError, match="another store"):
        large.store.with_refit("R", refit_of(store))
