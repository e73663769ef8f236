"""Changing M, undoing, naming subsets and correcting columns."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from decoded_app.notebook import open_view
from decoded_app.state import actions
from decoded_app.state.examples import open_tour
from decoded_app.state.history import History
from decoded_app.state.snapshot import opening_k
from decoded_app.state.view_spec import ViewSpec, Window
from nmf_core import InputError, open_store
from nmf_core.limits import MIN_GROUP_SIZE


def chosen(state):
    return state.snapshot.selection.mask(state.dataset)


def keep(state, name, text="R > 8"):
    actions.enter(state, text)
    actions.save_subset(state, name)
    state.parts = ()


def columns(view):
    return view.x.name, view.y.name


@pytest.mark.parametrize("steps", [(2,), (3, 2, 3), (2, 3)])
@pytest.mark.parametrize("pair", [("f1", "f3"), ("f2", "f4"), ("f1", "f2"), ("f3", "f4")])
def test_axes_and_colours_come_back_with_their_model(state, pair, steps):
    state.set_plane(0, ViewSpec.of(*pair))
    state.param.update(colour_channel="f4", colour_column="e_f3", options={"histogram_of": "f4"})
    before = state.snapshot
    for model in steps:
        state.set_model(model)
        assert len(set(columns(state.planes[0])) & set(state.store.channels(model))) == 2
    state.set_model(4)
    assert state.snapshot == before


def test_an_axis_that_was_chosen_at_another_model_is_followed_from_there(state):
    state.set_plane(0, ViewSpec.of("f3", "f4"))
    state.set_model(2)
    state.set_plane(0, ViewSpec.of("age", "f2"))
    name = state.snapshot.channel_names["f2"]
    state.set_model(4)
    x, y = columns(state.planes[0])
    assert (x, state.snapshot.channel_names[y]) == ("age", name)


def test_undo_after_a_worked_example_restores_the_cut_the_axes_and_the_colour(state):
    state.set_zoom(0, Window((6, 10), (-1, 1)))
    history, before = History(state), state.snapshot
    open_tour(state, "Accreted stars")
    opened = state.snapshot
    assert not opened.use_chi2_cut and opened.planes != before.planes
    history.undo()
    assert state.snapshot == before and not history.can_undo
    history.redo()
    assert state.snapshot == opened


def test_undo_leaves_axes_that_were_changed_apart_or_belong_to_another_model(state):
    history = History(state)
    actions.enter(state, "R > 8")
    state.set_plane(0, ViewSpec.of("f4", "age"))
    history.undo()
    assert (state.parts, columns(state.planes[0])) == ((), ("f4", "age"))
    open_tour(state, "The outer disc")
    state.set_model(2)
    history.undo()
    assert (state.parts, columns(state.planes[0])) == ((), ("R", "z"))


def test_a_subset_keeps_its_colour_and_a_new_one_takes_a_free_colour(state):
    for name in "abc":
        keep(state, name)
    state.subsets = state.subsets[1:]
    keep(state, "d")
    assert {s.name: s.colour for s in state.subsets} == {"b": 1, "c": 2, "d": 0}


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("thick disc", "thick disc"),
        ("thick disc", "thick_disc"),
        ("thick disc 2", "thick  disc 2"),
        ("high-α", "high_α"),
        ("2nd χ² try", "_2nd_χ2_try"),
        ("not poor", "not_poor"),
    ],
)
def test_any_subset_can_be_used_in_a_filter(state, store, name, written):
    keep(state, "other disc", "z > 0")
    keep(state, name, "age > 8")
    actions.enter(state, f"not {written} and other disc")
    assert_array_equal(chosen(state), ~(store.column("age") > 8) & (store.column("z") > 0))


def test_a_subsets_name_never_changes_what_a_valid_filter_means(state, store):
    keep(state, "poor", "fe_h < -0.5")
    keep(state, "not poor", "z > 0")
    for name, text in {"fe h": "z > 0", "R > 8": "R > 8", "R < 8": "R < 8"}.items():
        keep(state, name, text)
    with pytest.raises(InputError, match="taken"):
        keep(state, "not_poor")
    state.parts = ()
    actions.enter(state, "not poor and fe_h < 0 and fe h and R_8_2")
    iron, inner_north = store.column("fe_h"), (store.column("z") > 0) & (store.column("R") < 8)
    assert_array_equal(chosen(state), (iron >= -0.5) & (iron < 0) & inner_north)


@pytest.mark.parametrize("text", ["feh = -0.5", "feh = abs(2 * pi)"])
def test_a_column_needs_a_column_in_its_formula(state, text):
    with pytest.raises(InputError, match="fe_h <"):
        actions.enter(state, text)
    assert state.derived == {}


def test_a_corrected_column_takes_axes_along_and_leaves_selections_their_stars(view, state, store):
    history = History(state)
    view.select("light = mg_h + al_h")
    view.select("light > 0")
    state.set_plane(0, ViewSpec.of("R", "=mg_h + al_h"))
    state.colour_column = "=mg_h + al_h"
    before = state.snapshot
    view.select("light = mg_h - al_h")
    assert state.planes[0].y.name == state.colour_column == "=mg_h - al_h"
    assert state.parts[0].label == "(mg_h + al_h) > 0"
    mg, al = store.column("mg_h"), store.column("al_h")
    assert_array_equal(view.table()["light"], (mg - al)[(mg + al > 0) & store.passing(4)])
    with pytest.raises(InputError, match="no star has a number called"):
        view.select("light = mg_h - nothing")
    history.undo()
    assert state.snapshot == before


def test_k_opens_on_groups_that_hold_enough_stars_with_orbits(giants_store):
    store = open_store(giants_store)
    k, has_orbit = opening_k(store), np.isfinite(store.column("J_z"))
    labels = store.groups(4, k).labels[has_orbit & store.passing(4)]
    drawn = [size for size in np.bincount(labels) if size >= MIN_GROUP_SIZE]
    assert len(drawn) > 5 and sum(drawn) > 0.9 * len(labels)  # at k = 1,500: one group, and 1.5%
    assert open_view(store).state.k == 1500  # scripts keep their groups
