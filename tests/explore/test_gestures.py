import numpy as np
import pytest
import shapely
from matplotlib.path import Path
from numpy.testing import assert_allclose, assert_array_equal

from decoded_app.explore.gestures import brush, describe_part, nearest_star, outlines, tooltip
from decoded_app.explore.linked_chart import stars_text
from decoded_app.state.actions import enter, invert
from decoded_app.state.saved_view import SavedView, restore, save
from decoded_app.state.view_spec import KINDS, ViewAxis, ViewSpec
from nmf_core.selection import Scope, where
from tests.explore.pictures import paint, show

TURN = np.linspace(0, 2.7 * np.pi, 90)
SQUARE = [(0, 0), (4, 0), (4, 4), (0, 4)]
LASSOS = {
    "overshoot": (np.column_stack([2 + 2 * np.cos(TURN), 2 + 2 * np.sin(TURN)]), None),
    "twice round": (SQUARE * 2, SQUARE),
    "a hook the other way": ([*SQUARE, (0, 0), (1, 3), (3, 3), (3, 1)], SQUARE),
    "figure of eight": ([(0, 0), (4, 4), (4, 0), (0, 4)], [(0, 0), (4, 4), (4, 0), (0, 4)]),
}


def placed(subplot, corners):
    """Put a shape from 0 to 4 over the middle of a panel."""
    low, high = np.transpose([subplot.place.x, subplot.place.y])
    return low + (0.3 + np.array(corners) / 10) * (high - low)


def check_stars(state, picture, index, part, outline):
    """The part selects the stars drawn inside the outline, but for any within a pixel of it."""
    panel, pixel = picture.background.panels[index], picture.viewport.pixel
    drawn = np.column_stack(panel.subplot.to_view(panel.x, panel.y))
    known, found = np.isfinite(drawn).all(axis=1), part.selection.mask(state.dataset)
    expected = Path(outline).contains_points(drawn) & known
    edge = shapely.LinearRing(outline / pixel)
    assert expected.sum() > 100
    assert (shapely.distance(edge, shapely.points(drawn[found != expected] / pixel)) < 1).all()
    return found


@pytest.mark.parametrize("y", ["z", "J_z"])
@pytest.mark.parametrize("name", LASSOS)
def test_a_lasso_selects_all_that_it_encloses(state, name, y):
    picture, (corners, outline) = show(state, x="L_z", y=y), LASSOS[name]
    (subplot,) = picture.viewport.subplots
    part = brush(state.snapshot, picture.viewport, "lasso", placed(subplot, corners))
    check_stars(state, picture, 0, part, placed(subplot, outline or corners[:67]))


@pytest.mark.parametrize("tool", ["box", "lasso"])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "histogram"])
def test_a_brush_has_the_stars_under_it_as_text_and_through_a_link(state, kind, tool):
    picture = show(state, kind, "L_z", "J_z")
    index = int(kind == "corner")
    shape = placed(picture.viewport.subplots[index], SQUARE if tool == "box" else SQUARE[:3])
    state.add_part(part := brush(state.snapshot, picture.viewport, tool, shape))
    found = check_stars(state, picture, index, part, shape)
    (outline,) = outlines(state.snapshot, picture.viewport)
    assert outline.is_box == (tool == "box")
    assert (abs(outline.corners - shape) < picture.viewport.pixel / 2).all()

    text = where(part.selection.text(), Scope(state.dataset, 3))
    assert_array_equal(text.mask(state.dataset), found)
    opened = restore(SavedView.from_token(save(state).for_link().token()), state.dataset)
    assert (opened.problems, opened.values["parts"]) == ([], state.parts)
    assert opened.values["planes"] == state.planes


@pytest.mark.parametrize("tool", ["box", "lasso"])
def test_a_histogram_is_brushed_in_x_alone(state, stars, tool):
    picture = show(state, "histogram", "J_z")
    state.add_part(brush(state.snapshot, picture.viewport, tool, [(1, 3), (2, 3), (2, 4)]))
    assert_array_equal(state.parts[0].selection.mask(state.dataset), stars.J_z.between(10, 100))
    (outline,) = outlines(state.snapshot, picture.viewport)
    assert_allclose(outline.corners[2], (2, picture.viewport.window.y[1]))


def test_a_box_on_the_galactic_centre_holds_both_ends_of_the_longitudes(state, stars):
    part = brush(state.snapshot, show(state, "sky").viewport, "box", [(-20, -9), (10, 9)])
    longitudes = stars.gal_l[part.selection.mask(state.dataset)]
    assert 19 < longitudes[longitudes < 180].max() < 20.5
    assert 349.7 < longitudes[longitudes > 180].min() < 351
    assert part.label == "Galactic sky"
    assert describe_part(part, state.snapshot)[1] == "Galactic l ≥ 350 or ≤ 20.2 deg"


@pytest.mark.parametrize("tool", ["box", "lasso"])
@pytest.mark.parametrize(("kind", "model"), [("sky", 4), ("mixture", 3), ("mixture", 5)])
def test_a_projected_brush_is_described_by_ranges_that_hold_its_stars(state, kind, model, tool):
    state.set_model(model)
    viewport = show(state, kind, frame="equatorial").viewport
    shape = placed(viewport.subplots[0], SQUARE if tool == "box" else SQUARE[:3])
    part = brush(state.snapshot, viewport, tool, shape)
    heading, *lines = describe_part(part, state.snapshot)
    assert heading == f"A {tool} within"
    names = ("ra", "dec") if kind == "sky" else state.store.channels(model)
    for name, line in zip(names, lines, strict=True):
        low, _, high = line.replace("−", "-").split(" ≤ ")
        ends = np.array([low, high.split()[0]], float)
        values = state.store.column(name, model)[part.selection.mask(state.dataset)]
        spare = np.array([values.min() - ends[0], ends[1] - values.max()]) / np.ptp(ends)
        assert spare.min() > -0.005  # the ends are rounded
        assert spare.max() < 0.25 or model == 5  # where other mixtures share the place


def test_an_inverted_brush_is_outside_its_ranges(state):
    state.add_part(
        brush(state.snapshot, show(state, x="R", y="z").viewport, "box", [(6, 0), (9, 1)])
    )
    ranges = ["6 ≤ R ≤ 9 kpc", "0 ≤ z ≤ 1 kpc"]
    invert(state)
    assert describe_part(*state.parts, state.snapshot) == ["Outside", *ranges]
    assert f"outside ({', '.join(ranges)});" in stars_text(state.snapshot)
    invert(state)
    assert describe_part(*state.parts, state.snapshot) == ranges


def test_a_shape_with_no_area_or_no_panel_is_no_brush(state):
    viewport = show(state, "corner").viewport
    for tool in ("box", "lasso"):
        for corners in ([], [(0.5, 0.5)] * 5, [(0.2, 0.5), (0.8, 0.5)], [(np.nan, 1), (1, 2)]):
            assert brush(state.snapshot, viewport, tool, corners) is None
        assert brush(state.snapshot, viewport, tool, [(2.2, 2.2), (2.8, 2.2), (2.8, 2.8)]) is None


def test_six_shaky_lassos_fit_a_link(state):
    rng, turn = np.random.default_rng(0), np.linspace(0, 2.1 * np.pi, 400)
    for index in range(6):
        viewport = paint(state, index=index).viewport
        radius = 100 + 15 * np.sin(5 * turn + index) + rng.normal(0, 0.7, 400)
        pixels = np.column_stack([radius * np.cos(turn), radius * np.sin(turn)]).round()
        middle = np.mean([viewport.window.x, viewport.window.y], axis=1)
        state.add_part(brush(state.snapshot, viewport, "lasso", middle + pixels * viewport.pixel))
    link = SavedView.from_token(save(state).for_link().token())
    assert (len(link.parts), link.parts, link.left_out) == (6, state.parts, ())


@pytest.mark.parametrize("kind", ["map", "sky", "mixture", "corner"])
def test_a_click_finds_the_selected_star_under_it(state, stars, kind):
    enter(state, "R > 7")
    picture = show(state, kind, "L_z", "J_z")
    panel = picture.background.panels[int(kind == "corner")]
    for row in np.flatnonzero(stars.passes & panel.inside)[:20]:
        found = nearest_star(picture, *panel.subplot.to_view(panel.x[row], panel.y[row]))
        assert (found == row) == (stars.R[row] > 7)


def test_a_tooltip_gives_the_numbers_of_a_cell_a_bin_or_a_star(state, stars):
    shown = stars[stars.passes]
    in_bin = shown[shown.fe_h.between(-0.2, -0.1, "left")]
    in_cell = in_bin[in_bin.mg_fe.between(0, 0.1, "left")]
    axes = ViewAxis("fe_h", bin=0.1), ViewAxis("mg_fe", bin=0.1)

    def rows(kind, x=-0.15, y=0.05):
        state.set_plane(0, ViewSpec(*axes, kind))
        return dict(tooltip(paint(state), x, y))

    cell = rows("map")
    assert (cell["stars in cell"], cell["mean f1"]) == (
        f"{len(in_cell):,}",
        f"{in_cell.f1.mean():.4g}",
    )
    assert rows("histogram") == {"[Fe/H] (dex)": "−0.2 to −0.1", "stars": f"{len(in_bin):,}"}
    assert rows("medians")["median"] == f"{in_bin.mg_fe.median():.4g}"
    assert rows("map", 50) == {}
    enter(state, "fe_h < -0.6")
    star = shown[shown.fe_h < -0.6].iloc[0]
    assert rows("map", star.fe_h, star.mg_fe)["star"] == star.star_id
