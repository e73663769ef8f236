"""Showing one linked view and painting it, as the Explore page does."""

from dataclasses import replace

from decoded_app.explore.painting import Painter
from decoded_app.explore.scene import Scene
from decoded_app.explore.viewport import ViewRequest
from decoded_app.state.view_spec import ViewSpec

SIZE = (280, 260)


def show(state, kind="map", x="fe_h", y="mg_fe", **fields):
    """Make this the first view, and return its picture."""
    spec = ViewSpec.of(x, y).as_kind(kind, state.store, state.model)
    state.set_plane(0, replace(spec, **fields))
    return paint(state)


def paint(state, previous=None, dragged=None, index=0):
    scene = Scene.of(state.snapshot, dragged)
    viewport = ViewRequest.of(state.snapshot, index, SIZE).viewport(scene)
    return Painter(scene).paint(viewport, previous)
