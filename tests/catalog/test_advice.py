"""Errors and notes give only the advice that applies where they are shown."""

import pickle

import numpy as np
import pytest

from decoded_app.state.uploads import Upload
from nmf_core import open_store
from nmf_core.catalog import select_stars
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
        select_stars(save(giants(dist=2.0)))
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert error.cause == "stars.csv: column dist states no unit"
        assert error.advice.settings.startswith('[columns]\ndistance = { column = "dist"')
        assert str(error).startswith(error.cause) and str(error).endswith(error.advice.settings)


def test_each_place_gets_its_own_advice_on_an_error(store, giants, save):
    path = save(giants(ca_h=0.1))
    with pytest.raises(AdvisedError, match=r"(?s)--elements can leave.*--config.*e_ca_h = "):
        select_stars(path)
    with pytest.raises(AdvisedError, match=r"(?s)--config.*e_ca_h = ") as projected:
        project_catalog(store, path, 2)
    assert "--elements" not in str(projected.value)
    with pytest.raises(AdvisedError, match=r"^stars\.csv: no error.*Add a column") as upload:
        uploaded(store, path)
    assert "--" not in str(upload.value) and "[columns]" not in str(upload.value)


def test_each_place_gets_its_own_advice_in_the_notes(store, giants, save):
    path = save(giants(without=["sdss_id"], flag_bad=True, na_h=0.1))
    precomputed = " ".join(select_stars(path).notes)
    projected = " ".join(project_catalog(store, path, 2).notes)
    upload = " ".join(uploaded(store, path).notes)
    assert all("flag_bad is set for 3" in notes for notes in (precomputed, projected, upload))
    assert "cut_bad_stars" in precomputed and "--elements" in precomputed
    assert "cut_bad_stars" not in projected and "--elements" not in projected
    assert "--join" in projected and "[columns]" in projected
    assert "rename it to star_id" in upload and "--" not in upload and "[columns]" not in upload


def test_projection_asks_for_the_convention_and_heeds_the_answer(store, giants, save):
    path = save(giants(U=[40.0, -50, 60], V=-35.0, W=5.0, mg_h_flags=[0, 0, 1]))
    assert any("[velocities]" in note for note in project_catalog(store, path, 2).notes)
    lines = 'flag_bits = [1]\n[velocities]\nu_toward = "anticentre"\nrelative_to = "sun"'
    stars = project_catalog(store, path, 2, settings=read_settings(save(lines, "s.toml"))).stars
    assert list(stars["U"]) == [-40, 50, -60]
    assert np.isfinite(stars["mg_h"]).all()
