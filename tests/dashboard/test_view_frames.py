"""The frames that carry the linked views to the browser, read back as the browser reads them."""

import json
import zlib

import numpy as np
import pytest

from decoded_app.dashboard.view_frames import changed_layers, pack
from decoded_app.dataset import Dataset
from decoded_app.explore.gestures import brush
from decoded_app.explore.painting import Painter
from decoded_app.explore.scene import Scene
from decoded_app.explore.viewport import ViewRequest
from decoded_app.state import actions
from decoded_app.state.view_spec import SKY, Window
from decoded_app.state.view_state import BLEND, ONE_CHANNEL, ViewState
from nmf_core import open_store


@pytest.fixture
def state(small_store):
    return ViewState(Dataset(open_store(small_store)))


def paint(state, view, previous=None, dragged=None):
    scene = Scene.of(state.snapshot, dragged)
    viewport = ViewRequest.of(state.snapshot, view, (300, 190)).viewport(scene)
    return Painter(scene).paint(viewport, previous)


def received(layers):
    message = pack(layers)

    def read(item):
        if "dtype" in item:
            return np.frombuffer(message["arrays"], item["dtype"], item["length"], item["offset"])
        return item["palette"][item["index"]] if "palette" in item else item

    return json.loads(message["json"], object_hook=read)


@pytest.mark.parametrize("mode", [ONE_CHANNEL, BLEND])
def test_a_map_arrives_with_every_colour(state, mode):
    state.colour_mode = mode
    picture = paint(state, 1)
    image = received(changed_layers(picture, None))["image"]
    pixels = image["colours"].view(np.uint8).reshape(*image["shape"], 4)
    np.testing.assert_array_equal(pixels, picture.image.rgba)


def test_points_arrive_within_a_hundredth_of_a_pixel(state):
    actions.enter(state, "fe_h < -0.7")
    picture = paint(state, 1)
    dots = received(changed_layers(picture, None))["points"]
    for steps, side in (("across", "x"), ("up", "y")):
        low, high = dots[side]
        places = low + (high - low) * dots[steps].astype(float) / 65535
        expected = getattr(picture.points, side)
        np.testing.assert_allclose(places, expected, atol=(high - low) / 30_000)
    colours = dots["colours"].astype(">u4").view(np.uint8).reshape(-1, 4)
    np.testing.assert_array_equal(colours, picture.points.rgba)


def test_a_drag_sends_only_what_has_changed(state):
    whole = paint(state, 1)
    first, second = (
        brush(state.snapshot, whole.viewport, "box", [(-0.6, 0), (right, 0.3)])
        for right in (0.1, 0.2)
    )
    started = paint(state, 1, whole, first)
    moved = paint(state, 1, started, second)
    state.add_part(second)
    released = paint(state, 1, moved)
    assert set(changed_layers(started, whole)) == {"underlay", "image"}
    assert set(changed_layers(moved, started)) == {"image"}
    assert changed_layers(released, moved) == {}


def test_a_zoomed_sky_keeps_its_shape_in_a_frame_of_another_shape(state):
    state.set_plane(0, state.planes[0].as_kind(SKY, state.store, state.model))
    state.set_zoom(0, Window((-0.5, 0.5), (-0.5, 0.5)))
    viewport = paint(state, 0).viewport
    assert viewport.pixel[0] == pytest.approx(viewport.pixel[1])
    assert viewport.window.y == pytest.approx((-0.5, 0.5))


def test_a_brush_of_nearly_all_giants_takes_under_100_kb(giants_store):
    state = ViewState(Dataset(open_store(giants_store)))
    before = [paint(state, view) for view in range(6)]
    actions.enter(state, "fe_h < 0.3")
    message = pack({n: changed_layers(paint(state, n, old), old) for n, old in enumerate(before)})
    sent = zlib.compress(message["json"].encode() + message["arrays"], 1)
    assert 5_000 < len(sent) < 100_000
