"""View files and a link of format version 2, made on the released stores. Never make them again."""

import json
from pathlib import Path

import pandas as pd
import pytest

from decoded_app.notebook import open_view
from decoded_app.state.saved_view import save
from decoded_app.state.view_spec import ViewAxis
from tests.released.test_stores import assert_holds

HERE = Path(__file__).parent
WHOLE = {"file": HERE / "view_v2_whole.json", "link": (HERE / "link_v2.txt").read_text().strip()}


def test_its_complements_hold_the_stars_without_an_age():
    view = open_view(HERE / "store_v1", file=HERE / "view_v2.json")
    stars = pd.read_parquet(HERE / "store_v1/stars.parquet")
    expected = stars[~(stars.age > 8)]
    assert expected.age.isna().any()
    assert view.table()["star_id"].tolist() == expected.star_id.tolist()


@pytest.mark.parametrize("kind", WHOLE)
def test_it_opens_whole(kind):
    view = open_view(HERE / "store_v2", **{kind: WHOLE[kind]})
    state = view.state
    kinds = ["map", "points", "histogram", "medians", "sky", "corner", "mixture"]
    assert [plane.kind for plane in state.planes] == kinds
    assert state.planes[0].x == ViewAxis("R", bin=0.5, limits=(4, 12))
    assert (state.model, state.maximised, state.colour_map) == ("R1", 1, "plasma")
    assert (state.snapshot.colour_range, state.snapshot.channel_names["f1"]) == ((2, 10), "prompt")
    uploads = [("first", False), ("second", True)] if kind == "file" else []
    assert [(upload.name, upload.hidden) for upload in state.uploads] == uploads

    stars = pd.read_parquet(HERE / "store_v2/stars.parquet").query("5 < R < 12 and e_ecc < 0.1")
    state.use_chi2_cut = False
    assert 20 < len(stars) < len(view.store)
    assert view.table()["star_id"].tolist() == stars["star_id"].tolist()


def test_no_field_is_lost():
    again = save(open_view(HERE / "store_v2", file=WHOLE["file"]).state, with_upload=True)
    assert_holds(json.loads(again.to_file()), json.loads(WHOLE["file"].read_bytes()), "view")
