"""The snapshot of a visitor's choices, and the parameters that the controls are built from."""

import pytest
from pydantic import ValidationError

from decoded_app.figures.gallery import FIGURES, PAGE_FIGURES
from decoded_app.state.pages import EXPLORE, GALLERY, GUIDE
from decoded_app.state.snapshot import Snapshot
from decoded_app.state.view_state import DIFFERENCE, ViewState


def test_a_snapshot_has_every_choice_and_does_not_follow_the_state(state):
    choices = set(ViewState.param) - {"name", "notice", "views_opened"}
    assert choices == set(Snapshot.model_fields) - {"trusted_orbits"}
    before, k = state.snapshot, state.k
    assert state.snapshot is before
    state.k = 7
    assert (before.k, state.snapshot.k) == (k, 7)
    assert state.snapshot != before
    state.k = k
    assert state.snapshot == before
    with pytest.raises(ValidationError, match="frozen"):
        before.k = 7


def test_a_copy_works_out_its_own_selection(view, state):
    view.select("R > 8")
    assert state.snapshot.selection is not None
    assert state.snapshot.replace(parts=()).selection is None


def test_a_watcher_hears_once_of_each_change_to_what_it_selects(state):
    heard = []
    state.watch(lambda: heard.append(state.k), Snapshot.without_layout)
    state.param.update(drag="lasso", page="trends", notice="text")
    state.param.update(k=7, use_chi2_cut=False)
    state.k = 7
    assert heard == [7]


def test_the_pages_on_offer_are_those_that_have_figures(state):
    assert set(state.menu("page")[""]) == {EXPLORE, GALLERY, GUIDE, *PAGE_FIGURES}
    state.show_star(3)
    assert FIGURES[state.figures[state.page]] in PAGE_FIGURES[state.page]


def test_a_control_brings_along_what_it_needs(state):
    state.use_chi2_cut = False
    for name, value in {"chi2_limit": 3, "k": 7, "colour_mode": DIFFERENCE}.items():
        state.choose(name, value)
    assert (state.snapshot.chi2_max, state.k, state.show_groups) == (3, 7, True)
    assert state.colour_channel != state.colour_minus


def test_options_that_name_a_column_follow_the_model(state):
    state.options = {"also_list": "f4", "search": "f4", "per_bin": 5}
    state.set_model(2)
    assert state.options["also_list"] in ("f1", "f2")
    assert (state.options["search"], state.options["per_bin"]) == ("f4", 5)
