"""A view file and a link of format version 1, made on store_v1. Never make them again."""

import json
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.path import Path as Outline

from decoded_app.notebook import open_view
from decoded_app.view.planes import Axis, Plane, Window
from decoded_app.view.restoring import save

HERE = Path(__file__).parent
SAVED = {"file": HERE / "view_v1.json", "link": (HERE / "link_v1.txt").read_text().strip()}


@pytest.mark.parametrize("kind", SAVED)
def test_it_opens_whole(kind):
    view = open_view(HERE / "store_v1", **{kind: SAVED[kind]})
    state = view.state
    assert (state.model, state.k, state.chi2_max, state.figure.key) == (
        "R1",
        2,
        20,
        "mean_fractions",
    )
    assert (state.colour_column, state.drag, state.show_groups) == ("age", "Lasso", True)
    assert state.planes[2] == Plane(Axis("=mg_h - al_h"), Axis("age", log=True))
    assert state.zooms == {0: Window((6, 10), (-1, 1))}
    assert (state.channel_names["f1"], state.options["per_bin"]) == ("prompt", 5)
    assert [(s.name, s.overlaid) for s in state.subsets] == [("not poor", True), ("grouped", False)]
    assert state.dataset.recipes["R1"].zero_points == (("Mg", 0.02),)
    assert (state.upload is not None) == (kind == "file")

    stars = pd.read_parquet(HERE / "store_v1/stars.parquet").head(55)
    stars = stars.assign(light=stars.mg_h - stars.al_h, mg_fe=stars.mg_h - stars.fe_h)
    lasso = Outline([(-0.9, -0.2), (0.6, -0.2), (0.6, 0.2), (-0.9, 0.6)])
    stars = stars[lasso.contains_points(stars[["fe_h", "mg_fe"]])]
    stars = stars.query("5 <= R <= 12 and abs(z) <= 3 and fe_h > -0.8 and (R <= 11.5 or light > 0)")
    state.use_chi2_cut = False
    assert len(stars) > 20
    assert (
        view.table()[["star_id", "light"]].values.tolist()
        == stars[["star_id", "light"]].values.tolist()
    )


def test_no_field_is_lost():
    again = save(open_view(HERE / "store_v1", file=SAVED["file"]).state).to_file()
    assert json.loads(again) == json.loads(SAVED["file"].read_bytes()) | {"format_version": 2}
