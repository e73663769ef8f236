import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from decoded_app.notebook import open_view
from decoded_app.state import actions as selecting
from decoded_app.state.history import History
from decoded_app.state.snapshot import Part
from nmf_core import InputError
from nmf_core.selection import Scope, where


def chosen(state):
    return state.snapshot.selection.mask(state.dataset)


@pytest.fixture
def old(state):
    selecting.enter(state, "age > 8")
    selecting.save_subset(state, "old")
    state.parts = ()
    return state.subsets[0]


def test_subsets_combine_as_sets(state, store, old):
    age, poor = store.column("age"), store.column("fe_h") < -0.3
    assert np.isnan(age).any()
    expected = {"and": poor & (age > 8), "or": poor | (age > 8), "without": poor & ~(age > 8)}
    for how, stars in (expected | {"only": age > 8}).items():
        state.parts = ()
        selecting.enter(state, "fe_h < -0.3")
        selecting.use_subset(state, old, how)
        assert_array_equal(chosen(state), stars)
    selecting.invert(state)
    assert_array_equal(chosen(state), ~(age > 8))
    selecting.invert(state)
    assert_array_equal(chosen(state), age > 8)


def test_names_can_be_used_in_filters_and_keep_their_model(view, state, store, old):
    view.select("lead = f1 - f2")
    state.set_model(2)
    view.select("old and lead > 0")
    lead = store.column("f1", 4) - store.column("f2", 4)
    expected = (store.column("age") > 8) & (lead > 0)
    assert_array_equal(chosen(state), expected)
    assert_array_equal(view.table()["lead"], lead[expected & store.passing(2)])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("fe_h < ", "the end"),
        ("x2 = fe_h +* 1", "character 12"),
        ("fe_h = 0", "write =="),
        ("old = fe_h", "taken"),
        ("abs = fe_h", "taken"),
        ("__import__('os')", "no such function"),
    ],
)
def test_a_mistake_keeps_the_last_good_selection(view, state, old, text, cause):
    view.select("R > 8")
    before = state.parts
    with pytest.raises(InputError, match=cause):
        view.select(text)
    assert (state.parts, state.derived) == (before, {})


def test_undo_and_redo(view, state):
    history, steps = History(state), [()]
    for text in ("R > 8", "z > 0"):
        view.select(text)
        steps.append(state.parts)
    selecting.save_subset(state, "north")
    history.undo()
    assert (state.subsets, state.parts) == ((), steps[2])
    for expected in (steps[1], steps[0], steps[0]):
        history.undo()
        assert state.parts == expected
    history.redo()
    assert state.parts == steps[1]
    view.select("z < 0")
    history.redo()
    assert [part.label for part in state.parts] == ["R > 8", "z < 0"]


def test_pasted_ids_select_stars_and_list_the_rest(state, store):
    stars = store.stars
    pasted = f"Gaia DR3 {stars['gaia_id'][4]}\r\n{stars['sdss_id'][9]}, 12345"
    part, unknown = selecting.find_pasted_ids(state.dataset, pasted)
    assert (part.label, unknown) == ("2 pasted ids", ["12345"])
    assert np.flatnonzero(part.selection.mask(store)).tolist() == [4, 9]
    assert selecting.find_pasted_ids(state.dataset, "1 2") == (None, ["1", "2"])


def test_a_selection_that_could_not_be_exported_is_refused(view, state):
    long = " + ".join(f"max({', '.join(['fe_h'] * 2)})" for _ in range(30))
    with pytest.raises(InputError, match="The selection has more than 500 terms"):
        for limit in range(10):
            view.select(f"{long} < {limit}")
    assert len(view.table()) > 0
    selecting.save_subset(state, "long")
    with pytest.raises(InputError, match="500 terms"):
        selecting.use_subset(state, state.subsets[0], "or")


def test_a_subsets_name_is_a_set_and_a_typed_comparison_keeps_its_rule(state, store, old):
    age = store.column("age")
    for text, stars in {"not old": ~(age > 8), "not age > 8": age <= 8}.items():
        state.parts = ()
        selecting.enter(state, text)
        assert_array_equal(chosen(state), stars)
        selecting.invert(state)
        assert_array_equal(chosen(state), ~stars)
        assert_array_equal(where(state.snapshot.selection.text(), Scope(store)).mask(store), ~stars)


def test_inverting_a_subset_that_is_a_complement_does_not_keep_its_name(state, store, old):
    selecting.use_subset(state, old, "without")
    selecting.save_subset(state, "rest")
    selecting.use_subset(state, state.subsets[1], "only")
    selecting.invert(state)
    assert state.parts[0].label == "not (rest)"
    assert_array_equal(chosen(state), store.column("age") > 8)


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("f3 > 0.3", "f3 > 0.3 at M=4"),
        ("lead > 0", "lead > 0 at M=4"),
        ("f1[2] > f1", "f1[2] > f1 at M=2 and M=4"),
        ("group == 4", "group == 4 at M=4, k=1,500"),
        ("fe_h < 0 or ids('f1[3]')", "fe_h < 0 or ids('f1[3]')"),
        ("z > 0 and " * 7 + "f3 > 0", ("z > 0 and " * 6)[:59] + "… at M=4"),
    ],
)
def test_a_label_says_the_model_that_it_was_made_at(state, text, label):
    selecting.enter(state, "lead = f1 - f2")
    selecting.enter(state, text)
    state.set_model(2)
    (part,) = state.parts
    assert part.label == Part.model_validate_json(part.model_dump_json()).label == label


def test_subsets_groups_and_inversions_say_their_model_once(state):
    selecting.enter(state, "f3 > 0.3")
    selecting.save_subset(state, "late")
    selecting.invert(state)
    state.select_group(3, state.snapshot)
    state.set_model(2)
    selecting.use_subset(state, state.subsets[0], "without")
    assert state.subsets[0].models == "M=4"
    labels = ["not (f3 > 0.3 at M=4)", "Group 3 of 1,500 at M=4", "not late at M=4"]
    assert [part.label for part in state.parts] == labels


def test_parts_are_removed_by_identity(view, state):
    for text in ("R > 8", "z > 0", "fe_h < 0"):
        view.select(text)
    first, second, _ = (part.key for part in state.parts)
    for key in (first, first, second):
        state.remove_part(key)
    assert [part.label for part in state.parts] == ["fe_h < 0"]


def test_undo_keeps_the_subsets_of_an_opened_view(view, state, old):
    state.subsets = ()
    history = History(state)
    state.param.update(subsets=(old,), views_opened=1)
    history.undo()
    assert state.subsets == (old,)

    view.select("R > 8")
    state.param.update(parts=(), subsets=(old.model_copy(update={"name": "new"}),), views_opened=2)
    for _ in range(3):
        history.undo()
    assert [subset.name for subset in state.subsets] == ["new", "old"]
    assert [part.label for part in state.parts] == ["R > 8"]


def test_metal_poor_giants_outside_a_box_include_those_without_a_position(giants_store):
    view = open_view(giants_store)
    view.state.use_chi2_cut = False
    view.select("7 <= R <= 9 and abs(z) <= 1")
    selecting.save_subset(view.state, "box")
    view.state.parts = ()
    view.select("fe_h < -0.4")
    selecting.use_subset(view.state, view.state.subsets[0], "without")
    stars = pd.read_parquet(giants_store / "stars.parquet")
    expected = (stars.fe_h < -0.4) & ~(stars.R.between(7, 9) & stars.z.between(-1, 1))
    assert stars.R[expected].isna().mean() > 0.9
    assert_array_equal(chosen(view.state), expected)
