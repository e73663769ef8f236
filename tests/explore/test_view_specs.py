import json
from dataclasses import replace
from pathlib import Path

import pytest

from decoded_app.notebook import open_view
from decoded_app.state.saved_view import SavedView, restore, save
from decoded_app.state.view_spec import KINDS, MOST_VIEWS, ViewAxis, ViewSpec, Window
from nmf_core.errors import InputError

WINDOW = Window((0, 1), (2, 3))


def test_views_are_added_up_to_the_limit_and_keep_their_zooms_when_one_goes(state):
    while len(state.planes) < MOST_VIEWS:
        state.add_view()
    assert len(set(state.planes)) == MOST_VIEWS
    with pytest.raises(InputError, match="remove one first"):
        state.add_view()
    zoomed = state.planes[7]
    state.param.update(zooms={2: WINDOW, 7: WINDOW}, maximised=2)
    state.remove_view(2)
    assert (state.planes[6], state.zooms, state.maximised) == (zoomed, {6: WINDOW}, None)
    state.set_planes((zoomed,))
    with pytest.raises(InputError, match="last"):
        state.remove_view(0)


def test_a_zoom_outlives_only_changes_that_keep_its_meaning(state):
    plane = state.planes[0]
    state.set_zoom(0, WINDOW)
    state.set_plane(0, replace(plane, kind="medians", x=replace(plane.x, bin=0.5)))
    assert state.zooms == {0: WINDOW}
    state.set_plane(0, plane.as_kind("mixture", state.store, 4))
    assert state.zooms == {}
    state.set_zoom(0, WINDOW)
    state.set_model(3)
    assert state.zooms == {}


def test_every_setting_survives_in_a_link(state):
    first = ViewSpec(ViewAxis("age", True, 0.1, (1, 12)), ViewAxis("f2"), frame="equatorial")
    state.set_planes((first, *(first.as_kind(kind, state.store, 4) for kind in KINDS)))
    state.set_colour_range((0.1, 0.4))
    state.param.update(maximised=7, colour_map="plasma", zooms={7: WINDOW})
    opened = restore(SavedView.from_token(save(state).for_link().token()), state.dataset)
    assert opened.problems == []
    for name in ("planes", "zooms", "maximised", "colour_map", "colour_ranges"):
        assert opened.values[name] == getattr(state, name)


@pytest.mark.parametrize(
    "damage",
    [
        {"kind": "pie"},
        {"x": {"name": "R", "bin": 0}},
        {"x": {"name": "R", "limits": [2, 1]}},
        {"more": [{"name": "R"}] * 4},
    ],
)
def test_a_damaged_view_is_refused(state, damage):
    fields = json.loads(save(state).to_file())
    fields["planes"][0] |= damage
    with pytest.raises(InputError, match="damaged: planes"):
        SavedView.from_file(json.dumps(fields).encode())


def test_a_store_without_galactic_coordinates_maps_the_equatorial_sky():
    state = open_view(Path(__file__).parents[1] / "released/store_v1").state
    sky = state.planes[0].as_kind("sky", state.store, state.model)
    assert sky.frame == "equatorial"
    with pytest.raises(InputError, match="no gal_l"):
        state.set_plane(0, replace(sky, frame="galactic"))
