import numpy as np
import pytest
from numpy.testing import assert_array_equal

from decoded_app.view import selecting
from decoded_app.view.history import History
from decoded_app.view.tours import TOURS, open_tour
from nmf_core import InputError


def chosen(state):
    return state.selection.mask(state.dataset)


@pytest.fixture
def old(state):
    selecting.enter(state, "age > 8")
    selecting.save_subset(state, "old")
    state.parts = ()
    return state.subsets[0]


def test_subsets_combine_and_a_missing_value_is_on_neither_side(state, store, old):
    age, poor = store.column("age"), store.column("fe_h") < -0.3
    assert np.isnan(age).any()
    expected = {"and": poor & (age > 8), "or": poor | (age > 8), "without": poor & (age <= 8)}
    for how, stars in (expected | {"only": age > 8}).items():
        state.parts = ()
        selecting.enter(state, "fe_h < -0.3")
        selecting.use_subset(state, old, how)
        assert_array_equal(chosen(state), stars)
    selecting.invert(state)
    assert_array_equal(chosen(state), age <= 8)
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
    assert selecting.select_ids(state, pasted) == ["12345"]
    assert np.flatnonzero(chosen(state)).tolist() == [4, 9]
    assert selecting.select_ids(state, "1 2") == ["1", "2"]
    assert np.flatnonzero(chosen(state)).tolist() == [4, 9]


@pytest.mark.parametrize("name", TOURS)
def test_a_ready_made_view_selects_some_stars(view, state, store, name):
    open_tour(state, name)
    assert 10 < len(view.table()) < len(store) / 4
    assert (state.planes[0].x.name, state.planes[0].y.name) == TOURS[name].planes[0]


def test_a_selection_that_could_not_be_exported_is_refused(view, state):
    long = " + ".join(f"max({', '.join(['fe_h'] * 2)})" for _ in range(30))
    with pytest.raises(InputError, match="The selection has more than 500 terms"):
        for limit in range(10):
            view.select(f"{long} < {limit}")
    assert len(view.table()) > 0
    selecting.save_subset(state, "long")
    with pytest.raises(InputError, match="500 terms"):
        selecting.use_subset(state, state.subsets[0], "or")
