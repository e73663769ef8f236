"""Correcting how an upload is read, and several uploads at once."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from decoded_app.explore.scene import Scene
from decoded_app.figures.own_stars import upload_summary
from decoded_app.figures.script import python_script
from decoded_app.notebook import open_view
from decoded_app.state.saved_view import save
from decoded_app.state.upload_columns import column_roles, open_questions, role_changes
from decoded_app.state.uploads import MOST_UPLOADS, Upload, placed_among
from nmf_core import InputError

SUN = {"O": 8.69, "Mg": 7.60, "Si": 7.51, "Ca": 6.34, "Mn": 5.43, "Fe": 7.50, "Ni": 6.22}


@pytest.fixture
def truth(store):
    return store.stars.dropna(subset=[f"{x.lower()}_h" for x in SUN]).head(8).reset_index(drop=True)


@pytest.fixture
def paper(truth):
    """log epsilon of eight of the store's stars, under other names and without errors."""
    columns = {f"A({x})": truth[f"{x.lower()}_h"] + sun for x, sun in SUN.items()}
    return pd.DataFrame({"Star": [f"HD {n}" for n in range(8)], **columns})


def read(store, table):
    return Upload("t.csv", table.to_csv(index=False).encode()).read(store, 2)


def corrected(store, upload, changes):
    return replace(upload, settings=upload.settings.updated(changes)).read(store, 2)


def roles(upload):
    return {c.name: c for c in column_roles(upload.reading.review, upload.settings)}


def test_a_refused_table_is_kept_and_its_questions_settle_it(store, paper, truth):
    upload = read(store, paper.assign(Dist=1500.0, U=40.0, V=-35.0, W=5.0))
    assert "no error column" in upload.refusal and not upload.is_shown
    (setting,) = open_questions(upload.reading.review)[0].fields
    upload = corrected(store, upload, {setting: 0.05})
    for label in ("pc", "U toward the anticentre, relative to the Sun"):
        (asked,) = (q for q in open_questions(upload.reading.review) if label in q.answers)
        upload = corrected(store, upload, asked.answers[label])
    assert upload.is_shown and not open_questions(upload.reading.review)
    stars = upload.projected(store, 2).stars
    assert_allclose(stars["mg_h"], truth["mg_h"], atol=1e-5)
    assert_allclose(stars[["distance", "U", "e_mg_h"]], [[1.5, -40, 0.05]] * 8, rtol=1e-6)
    later = corrected(store, upload, {"solar_scale": "asplund2021"})
    assert_allclose(later.column(store, 2, "mg_h"), truth["mg_h"] + 7.60 - 7.55, atol=1e-5)


def test_a_column_can_be_given_one_role_after_another(store, paper):
    upload = corrected(store, read(store, paper.assign(x=2500.0)), {"missing_error": 0.05})
    steps = [("distance", "pc", 2.5), ("age", "Myr", 2.5), ("age", "yr", 2.5e-6), ("", "", None)]
    for role, unit, value in steps:
        upload = corrected(store, upload, role_changes(roles(upload)["x"], role, unit))
        stars = upload.projected(store, 2).stars
        assert roles(upload)["x"].role == role
        assert {"distance", "age"} & set(stars) == {role} - {""}
        assert not role or np.allclose(stars[role], value, rtol=1e-5, atol=0)


def test_one_answer_puts_all_columns_on_their_scale(store, paper, truth):
    table = paper.rename(columns={f"A({x})": f"[{x}/H]" for x in SUN})
    upload = corrected(store, read(store, table), {"missing_error": 0.05})
    (question,) = open_questions(upload.reading.review)
    upload = corrected(store, upload, question.answers["log epsilon"])
    assert_allclose(upload.column(store, 2, "ni_h"), truth["ni_h"], atol=1e-5)


def test_several_tables_are_drawn_listed_and_saved(view, store, paper, truth, tmp_path):
    first = view.upload(paper, "secret cluster", missing_error=0.05, solar_scale="asplund2021")
    shifted = truth.filter(regex="_h$|star_id|sdss_id").assign(mg_h=truth["mg_h"] + 0.2)
    view.upload(shifted, "_stream $x^$")
    view.upload(shifted, "as given", offsets="none")
    view.hide_upload("as given")
    assert [o.name for o in Scene.of(view.state.snapshot).overlays] == [
        "secret cluster",
        "_stream $x^$",
    ]
    listed = view.chart("guest_fits").tables["stars"]
    assert list(listed["upload"]) == ["secret cluster"] * 8 + ["_stream $x^$"] * 8
    assert list(listed["star_id"]) == [*paper["Star"], *truth["star_id"]]
    assert_allclose(listed["mg_h"], [*first.stars["mg_h"], *truth["mg_h"]], atol=1e-4)
    view.state.set_option("own_star", 9)
    assert upload_summary(view.state.snapshot).name == truth["star_id"][1]
    view.save_figure(tmp_path / "over.svg", "guests_over_the_disc")
    assert "_stream $x^$" in (tmp_path / "over.svg").read_text()

    view.save(tmp_path / "view.json", with_upload=True)
    again = open_view(store, file=tmp_path / "view.json")
    assert_frame_equal(again.chart("guest_fits").tables["stars"], listed)
    again.hide_upload("as given", False)
    again.remove_upload("secret cluster")
    assert [upload.colour for upload in again.state.uploads] == [1, 2]
    assert_allclose(again.chart("guest_fits").tables["stars"]["mg_h"][8:], shifted["mg_h"])

    script, link = python_script(view.state, 1), save(view.state, with_upload=True).for_link()
    assert "asplund2021" in script and "secret" not in script and "HD" not in script
    assert (link.upload, json.loads(link.to_file())["more_uploads"]) == (None, [])


def test_the_limits_hold_for_all_tables_together(store, paper):
    one = corrected(store, read(store, paper), {"missing_error": 0.05})
    uploads = ()
    for _ in range(MOST_UPLOADS):
        uploads = placed_among(uploads, one)
    assert [upload.name for upload in uploads[:3]] == ["t.csv", "t.csv (2)", "t.csv (3)"]
    assert len({upload.colour for upload in uploads}) == MOST_UPLOADS
    with pytest.raises(InputError, match="6 tables"):
        placed_among(uploads, one)
    long = replace(one, reading=replace(one.reading, stars=10_001))
    for large, limit in ((long, "20,000 stars"), (Upload("a", bytes(4_000_001)), "8 MB")):
        with pytest.raises(InputError, match=limit):
            placed_among([large], replace(large))
        assert len(placed_among([large], replace(large), large)) == 1


def test_python_is_refused_with_its_own_advice(view, paper):
    with pytest.raises(InputError, match="missing_error") as raised:
        view.upload(paper)
    assert "Columns" not in str(raised.value) and not view.state.uploads
