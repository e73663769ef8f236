"""Errors and notes give only the advice that applies where they are shown."""

import pickle

import numpy as np
import pytest

from decoded_app.state.uploads import Upload
from nmf_core import open_store
from nmf_core.catalog import Requirements, select_stars
from nmf_core.errors import AdvisedError
from nmf_core.projection import project_catalog
from nmf_core.settings import read_settings


@pytest.fixture(scope="module")
def store(small_store):
    return open_store(small_store)


def uploaded(store, path):
    return Upload(path.name, path.read_bytes()).projected(store, 2)


def test_an_error_holds_its_cause_and_its_settings_apart(giants, save):
    with pytest.raises(AdvisedError) as raised:
        select_stars(save(giants(dist=2.0)), needs=Requirements(columns=["distance"]))
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert error.cause == "stars.csv: column dist states no unit"
        assert error.advice.settings.startswith('[columns]\ndistance = { column = "dist"')
        assert str(error).startswith(error.cause) and str(error).endswith(error.advice.settings)


def test_each_place_gets_its_own_advice_on_an_error(store, giants, save):
    path = save(giants(without=["e_mg_h", "e_si_h", "e_ni_h"]))
    places = {
        "precompute": lambda: select_stars(path, audience="precompute"),
        "python": lambda: select_stars(path),
        "project": lambda: project_catalog(store, path, 2, audience="project"),
        "python-project": lambda: project_catalog(store, path, 2),
        "upload": lambda: uploaded(store, path),
    }
    said = {}
    for place, run in places.items():
        with pytest.raises(AdvisedError, match=r"^stars\.csv: no error column") as raised:
            run()
        said[place] = str(raised.value)

    def places_of(text):
        return {place for place in places if text in said[place]}

    assert places_of("--elements") == {"precompute"}
    assert places_of("`elements`") == {"python"}
    assert places_of("--") == places_of("--config") == {"precompute", "project"}
    assert places_of("read_settings") == {"python", "python-project"}
    assert places_of("under Columns") == {"upload"} == set(places) - places_of("settings")


def test_each_place_gets_its_own_advice_in_the_notes(store, giants, save):
    path = save(giants(without=["sdss_id"], flag_bad=True, na_h=0.1))
    precomputed = " ".join(select_stars(path, audience="precompute").notes)
    projected = " ".join(project_catalog(store, path, 2, audience="project").notes)
    upload = " ".join(uploaded(store, path).notes)
    assert all("flag_bad is set for 3" in notes for notes in (precomputed, projected, upload))
    assert "cut_bad_stars" in precomputed and "--elements" in precomputed
    assert "cut_bad_stars" not in projected and "--elements" not in projected
    assert "--join" in projected and "[columns]" in projected
    assert "click it under Columns" in upload and "--" not in upload and "[columns]" not in upload
    assert "--" not in " ".join(select_stars(path).notes + project_catalog(store, path, 2).notes)


def test_projection_asks_for_the_convention_and_heeds_the_answer(store, giants, save):
    path = save(giants(U=[40.0, -50, 60], V=-35.0, W=5.0, mg_h_flags=[0, 0, 1]))
    assert any("[velocities]" in note for note in project_catalog(store, path, 2).notes)
    lines = 'flag_bits = [1]\n[velocities]\nu_toward = "anticentre"\nrelative_to = "sun"'
    stars = project_catalog(store, path, 2, settings=read_settings(save(lines, "s.toml"))).stars
    assert list(stars["U"]) == [-40, 50, -60]
    assert np.isfinite(stars["mg_h"]).all()
