"""`store.model` has the attributes of the fit that it came from."""

import pytest
from numpy.testing import assert_allclose

from nmf_core import ChannelModel, open_store, trust
from nmf_core.selection import Scope, where

ATTRIBUTES = (
    "elements_", "names_", "n_stars_", "n_floored_", "n_starts_", "n_finds_", "tie_broken_",
    "global_offset_", "n_features_in_",
)  # fmt: skip


@pytest.mark.parametrize("key", [3, "refit"])
def test_a_stores_model_has_the_attributes_of_a_fresh_fit(small_store, key):
    store = open_store(small_store)
    stars, options = store.stars, {}
    if key == "refit":
        selection = where("fe_h < 0", Scope(store))
        recipe = trust.Recipe(n_channels=3, selection=selection, error_floor=0.02, seed=5)
        store = store.with_refit(key, trust.refit(store, recipe))
        stars, options = stars[stars["fe_h"] < 0], {"error_floor": 0.02, "random_state": 5}
    names = [f"{x.lower()}_h" for x in store.elements]
    fresh = ChannelModel(3, **options).fit(stars[names], sigma=stars[[f"e_{n}" for n in names]])

    model = store.model(key)

    learned = {name for name in vars(fresh) if name.endswith("_")} - {"feature_names_in_"}
    assert learned <= set(vars(model))
    for name in ATTRIBUTES:
        assert getattr(model, name) == getattr(fresh, name), name
    assert model.n_floored_ > 0 or key == 3
    assert model.loss_ == pytest.approx(fresh.loss_)
    assert model.doubt_ == store.summary(key).doubt
    assert_allclose(model.patterns_, fresh.patterns_, atol=1e-6)
    assert model.get_params() | {"elements": None} == fresh.get_params()
