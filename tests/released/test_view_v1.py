"""A view file and a link of format version 1, made on store_v1. Never make them again."""

import json
import zlib
from base64 import urlsafe_b64encode
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.path import Path as Outline

from decoded_app.notebook import open_view
from decoded_app.state.saved_view import SavedView, save
from decoded_app.state.view_spec import ViewAxis, ViewSpec, Window
from decoded_app.state.view_state import ViewState

HERE = Path(__file__).parent
SAVED = {"file": HERE / "view_v1.json", "link": (HERE / "link_v1.txt").read_text().strip()}


@pytest.mark.parametrize("kind", SAVED)
def test_it_opens_whole(kind):
    view = open_view(HERE / "store_v1", **{kind: SAVED[kind]})
    state = view.state
    assert (state.model, state.k, state.snapshot.chi2_max, state.figures[state.page]) == (
        "R1",
        2,
        20,
        "mean_fractions",
    )
    assert (state.colour_column, state.drag, state.show_groups) == ("age", "lasso", True)
    assert state.planes[2] == ViewSpec(ViewAxis("=mg_h - al_h"), ViewAxis("age", log=True))
    assert state.zooms == {0: Window((6, 10), (-1, 1))}
    assert (state.snapshot.channel_names["f1"], state.options["per_bin"]) == ("prompt", 5)
    assert [(s.name, s.overlaid) for s in state.subsets] == [("not poor", True), ("grouped", False)]
    assert state.dataset.recipes["R1"].zero_points == (("Mg", 0.02),)
    assert bool(state.uploads) == (kind == "file")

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
    again = save(open_view(HERE / "store_v1", file=SAVED["file"]).state, with_upload=True).to_file()
    added = {"format_version": 2, "upload_withheld": False, "more_uploads": []}
    added |= {"page": "trends", "figures": {"trends": "mean_fractions"}}
    added |= {"colour_mode": "column", "drag": "lasso"}
    added |= {"maximised": None, "colour_map": "auto", "colour_ranges": {}}
    expected = json.loads(SAVED["file"].read_bytes()) | added
    expected["upload"] |= {"label": "", "settings": {}, "hidden": False, "colour": 0}
    expected["upload"]["offsets"] = "none"
    for plane in expected["planes"]:
        plane |= {"kind": "map", "more": [], "frame": "galactic"}
        for side in "xy":
            plane[side] |= {"bin": None, "limits": None}
    for place, subset in enumerate(expected["subsets"]):
        subset["colour"] = place
    assert json.loads(again) == expected


def link_with(**fields):
    """A link as version 1 wrote it."""
    content = json.dumps(json.loads(SAVED["file"].read_bytes()) | fields).encode()
    return urlsafe_b64encode(zlib.compress(content)).decode().rstrip("=")


def test_a_link_with_an_upload_opens_with_it_and_does_not_pass_it_on():
    state = open_view(HERE / "store_v1", link=link_with()).state
    assert (state.uploads[0].name, state.uploads[0].content[:4]) == ("own.csv", b"o_h,")
    assert b"own.csv" not in save(state).to_file()


def test_a_link_that_had_no_room_for_its_upload_withholds_it():
    saved = SavedView.from_token(link_with(upload=None, left_out=["the uploaded stars"]))
    assert (saved.format_version, saved.left_out, saved.upload_withheld) == (2, (), True)


def test_negations_and_crossed_polygons_keep_their_stars():
    stars = pd.read_parquet(HERE / "store_v1/stars.parquet")
    old = {"kind": "expression", "expression": "age > 8"}
    twice_round = [[0, -9], [30, -9], [30, 9], [0, 9]] * 2
    lasso = {"kind": "polygon", "x": {"name": "R"}, "y": {"name": "z"}, "vertices": twice_round}
    late = {"kind": "expression", "expression": "f3[3] > 0.3"}
    labelled = {"not old": {"kind": "not", "part": old}, "R, z": lasso, "f3 > 0.3": late}
    parts = [{"label": label, "selection": each} for label, each in labelled.items()]
    state = open_view(HERE / "store_v1", link=link_with(parts=parts)).state
    young, nobody, _ = (part.selection.mask(state.dataset) for part in state.parts)
    assert stars.age.isna().any()
    assert young.tolist() == (stars.age <= 8).tolist()
    assert not nobody.any()
    assert [part.label for part in state.parts] == ["not old", "R, z", "f3 > 0.3 at M=3"]


LABELS = {
    "page": "Explore, Stars, Compare, Sample, Channels, Failures, Residuals, Trends, Disc, Groups, "
    "Refit, Trust, Your stars, Learn",
    "colour_mode": "One channel, Difference of two, Dominant channel, Blend of all, Density, "
    "Any column",
    "drag": "Box, Lasso, Pan, Zoom",
}


@pytest.mark.parametrize("name", LABELS)
def test_every_label_becomes_the_key_of_the_same_choice(name):
    labels = LABELS[name].split(", ")
    keys = [getattr(SavedView.from_token(link_with(**{name: label})), name) for label in labels]
    current = ViewState.param[name].get_range()
    assert keys == [current["Guide" if label == "Learn" else label] for label in labels]


def test_the_learn_page_opens_on_the_same_chapter():
    for chosen, chapter in (({}, "ready_made_views"), ({"Learn": "glossary"}, "glossary")):
        saved = SavedView.from_token(link_with(page="Learn", figures=chosen))
        assert saved.figures[saved.page] == chapter
