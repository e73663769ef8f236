import json
import subprocess
import sys
import zlib
from base64 import urlsafe_b64encode

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from decoded_app.cli import main
from decoded_app.dataset import Dataset
from decoded_app.figures.script import python_script
from decoded_app.notebook import open_view
from decoded_app.state import actions as selecting
from decoded_app.state.actions import add_refit, discard_unused
from decoded_app.state.saved_view import LONGEST_LINK, SavedView, restore, save
from decoded_app.state.uploads import Upload
from decoded_app.state.view_spec import ViewAxis, ViewSpec, Window
from decoded_app.state.view_state import ViewState
from nmf_core import InputError, open_store
from nmf_core.precompute import precompute
from nmf_core.settings import Settings
from nmf_core.trust import Recipe, refit

AWKWARD = 'a"""\\\' <b>'


@pytest.fixture
def worked_on(view, state, store):
    """A view in which nothing is as it opened."""
    view.select("mg_fe < 0.15")
    add_refit(state, refit(store, Recipe(selection=state.snapshot.selection, n_channels=3)))
    view.select("lead = f1 - f2")
    view.select("lead > 0 and chi2_red < 3")
    selecting.save_subset(state, AWKWARD)
    selecting.toggle_overlay(state, state.subsets[0])
    state.rename("f1", AWKWARD)
    state.set_plane(0, ViewSpec(ViewAxis(*state.snapshot.formulas), ViewAxis("age", log=True)))
    state.set_zoom(0, Window((-0.1, 0.4), (0.0, 1.0)))
    state.show_figure("groups", "paths")
    state.param.update(
        k=30, chi2_limit=2.5, show_groups=True, colour_mode="density", drag="lasso",
        options={"per_point": 7}, colour_channel="f2", colour_minus="f3", colour_column="R",
    )  # fmt: skip
    return view


def test_a_link_and_a_file_hold_the_whole_view(worked_on, state, store, tmp_path):
    token = save(state).for_link().token()
    assert len(token) < 2000
    own = store.stars.filter(regex="_h$").head(5).to_csv(index=False).encode()
    by_link = open_view(store, link=f"http://localhost:5006/app?view={token}")
    by_link.state.uploads = state.uploads = (Upload("own.csv", own),)
    (tmp_path / "view.json").write_bytes(save(state, with_upload=True).to_file())
    for other in (by_link, open_view(store, file=tmp_path / "view.json")):
        for name in set(ViewState.param) - {"name", "dataset", "uploads"}:
            assert getattr(other.state, name) == getattr(state, name), name
        assert other.state.uploads[0].content == own
        assert_frame_equal(other.table(), worked_on.table())


def test_the_script_and_the_command_give_the_same_stars(worked_on, state, small_store, tmp_path):
    expected = worked_on.table()
    assert 0 < len(expected) < 3000
    (tmp_path / "again.py").write_text(python_script(state, plane=1), encoding="utf-8")
    subprocess.run([sys.executable, "again.py", small_store], cwd=tmp_path, check=True)
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")
    worked_on.save(tmp_path / "view.json")
    arguments = [
        "export",
        small_store,
        "--view",
        tmp_path / "view.json",
        "-o",
        tmp_path / "o.parquet",
    ]
    assert main(list(map(str, arguments))) == 0
    for name in ("stars.parquet", "o.parquet"):
        assert_frame_equal(pd.read_parquet(tmp_path / name), expected.reset_index(drop=True))


def test_what_is_too_large_for_a_link_is_named(view, state, store):
    state.parts = selecting.find_pasted_ids(store, " ".join(store.stars["gaia_id"].dropna()))[:1]
    link = save(state).for_link()
    assert len(link.token()) <= LONGEST_LINK
    with pytest.raises(InputError, match="no room for the selection"):
        open_view(store, link=link.token())
    assert SavedView.from_file(save(state).to_file()).parts == state.parts


def test_a_view_of_another_store_says_so_and_keeps_what_holds(view, state, store, tmp_path):
    store.stars.filter(regex="_h$").head(300).to_parquet(tmp_path / "few.parquet")
    settings = Settings(cuts="none", channels=(2,))
    precompute(tmp_path / "few.parquet", tmp_path / "store", settings=settings)
    other = open_store(tmp_path / "store")
    for text in ("fe_h < 0", "R > 8", "f4 > 0.1"):
        view.select(text)
    state.show_star(4000)
    restored = restore(save(state), Dataset(other))
    assert "another store (small.fits" in restored.problems[0]
    assert [part.label for part in restored.values["parts"]] == ["fe_h < 0"]
    assert (restored.values["model"], restored.values["options"]) == (2, {})
    with pytest.raises(InputError, match="another store"):
        open_view(other, link=save(state).token())


def packed(content):
    return urlsafe_b64encode(zlib.compress(content)).decode()


def test_bad_links_are_refused(state):
    token = save(state).token()
    for bad, cause in [
        *((token[:-cut], "cut short") for cut in range(30, 34)),
        ("not a link ü", "damaged"),
        (packed(b"0" * 10**8), "limit"),
        (packed(b"[" * 100_000), "not a saved view"),
    ]:
        with pytest.raises(InputError, match=cause):
            SavedView.from_token(bad)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 3}, "later release"),
        ({"k": 10**9}, "damaged: k"),
        ({"planes": []}, "damaged: planes"),
        ({"zooms": {"0": {"x": [1, 0], "y": [0, 1]}}}, "damaged: zooms"),
        ({"parts": [{"label": "", "selection": {"kind": "python"}}]}, "damaged: parts"),
        ({"derived": {"a": "open('x')"}}, "no such function"),
        ({"model": "R1"}, "The model is left out"),
    ],
)
def test_bad_files_are_refused(state, store, tmp_path, change, cause):
    path = tmp_path / "view.json"
    path.write_text(json.dumps(json.loads(save(state).to_file()) | change))
    with pytest.raises(InputError, match=cause):
        open_view(store, file=path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_has_saved_again_opens(view, state, store, tmp_path, encoding):
    view.select("R > 8")
    text = json.dumps(json.loads(save(state).to_file()), indent=2, ensure_ascii=False)
    (tmp_path / "view.json").write_text(text, encoding=encoding, newline="\r\n")
    assert open_view(store, file=tmp_path / "view.json").state.parts == state.parts


def test_unknown_keys_and_invalid_options_give_way_to_the_defaults(state, store, tmp_path):
    unknown = {"page": "trends", "figures": {"trends": "gone"}, "drag": "gone"}
    unknown |= {"options": {"per_bin": "many", "gone": 1}}
    path = tmp_path / "view.json"
    path.write_text(json.dumps(json.loads(save(state).to_file()) | unknown))
    opened = open_view(store, file=path)
    assert opened.state.drag == "box"
    assert opened.chart().caption == open_view(store).chart("mean_fractions").caption


def test_only_refits_that_nothing_rests_on_are_discarded(view, state, store):
    for seed in range(3):
        add_refit(state, refit(store, Recipe(n_channels=2, seed=seed)))
        if seed == 0:
            view.select("f1 > 0.5")
    state.options = {}
    before = state.snapshot.selection.mask(state.dataset)
    discard_unused(state)
    assert list(state.store.refits) == ["R1", "R3"]
    np.testing.assert_array_equal(state.snapshot.selection.mask(state.dataset), before)
    assert not state.stored.store.refits


@pytest.mark.parametrize(
    ("text", "slow"), [("fe_h < 0", False), ("e_f1 < 0.1", True), ("group == 3", True)]
)
def test_a_view_knows_whether_it_may_be_slow_to_open(state, text, slow):
    selecting.enter(state, text)
    assert save(state).may_be_slow == slow


def test_an_upload_leaves_only_when_it_is_asked_for(view, state, store, tmp_path):
    own = store.stars.filter(regex="_h$").head(2).to_csv(index=False).encode()
    plain = json.loads(save(state).to_file())
    state.uploads = (Upload("unpublished.csv", own),)
    view.save(tmp_path / "view.json")
    link = save(state, with_upload=True).for_link().token()
    for content in ((tmp_path / "view.json").read_bytes(), SavedView.from_token(link).to_file()):
        assert json.loads(content) == plain | {"upload_withheld": True}
    assert open_view(store, link=link).state.uploads == ()
    assert save(state).token() == link


def test_a_refit_that_a_running_one_is_trained_on_is_not_discarded(view, state, store):
    for seed in range(2):
        add_refit(state, refit(store, Recipe(n_channels=2, seed=seed)))
    view.select("f1 > 0.5")
    running = Recipe(n_channels=2, selection=state.snapshot.selection)
    state.param.update(parts=(), options={}, model=4)
    discard_unused(state, running)
    assert list(state.store.refits) == ["R2"]
