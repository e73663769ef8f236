import zlib
from dataclasses import replace

import numpy as np
import pytest
from astropy.wcs import WCS
from matplotlib.path import Path
from numba.core import event
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from decoded_app.charts.chart import Text
from decoded_app.explore import aggregation
from decoded_app.explore.gestures import brush
from decoded_app.explore.projections import sky_position
from decoded_app.notebook import open_view
from decoded_app.state.actions import enter, save_subset
from decoded_app.state.uploads import Upload
from decoded_app.state.view_spec import KINDS, ViewAxis, ViewSpec, Window
from tests.explore.pictures import paint, show


def drawn(picture):
    layers = [picture.underlay, picture.faded, picture.image, picture.points, *picture.curves]
    sums = [vars(panel.sums) for panel in picture.panels]
    return [layer and vars(layer) for layer in layers], sums, picture.in_view, picture.note


def overlay(state, name, condition):
    enter(state, condition)
    save_subset(state, name)
    subsets = tuple(subset.model_copy(update={"overlaid": True}) for subset in state.subsets)
    state.param.update(parts=(), subsets=subsets)


@pytest.mark.parametrize("colour", ["channel", "blend", "column", "density"])
def test_every_kind_after_a_drag_equals_a_fresh_picture(state, colour):
    kinds = [ViewSpec.of("L_z", "J_z").as_kind(kind, state.store, 4) for kind in KINDS]
    state.set_planes((ViewSpec.of("fe_h", "mg_fe"), *kinds))
    state.param.update(colour_mode=colour, colour_column="age")
    pictures = [paint(state, index=index) for index in range(len(state.planes))]
    for left, right in [(-0.4, -0.39), (-0.4, 0), (-0.37, 0.02), (5, 6), (-1, 1), (-0.5, 0.1)]:
        part = brush(state.snapshot, pictures[0].viewport, "box", [(left, -1), (right, 1)])
        pictures = [paint(state, old, part, index) for index, old in enumerate(pictures)]
    state.add_part(part)
    for index, dragged in enumerate(pictures):
        assert dragged.in_view > 1000
        assert_equal(drawn(dragged), drawn(paint(state, index=index)))


def test_nothing_is_compiled_after_the_warm_up(state):
    aggregation.warm_up(len(state.store))
    with event.install_recorder("numba:compile") as compiled:
        for condition, kind in zip(["R > 0", "age > 3", "f2 > 0.3"] * 3, KINDS, strict=False):
            enter(state, condition)
            show(state, kind, "=ra + 1", "J_z")
    assert compiled.buffer == []


def test_a_step_of_a_drag_sums_only_the_stars_that_moved(state, stars, monkeypatch):
    picture = show(state)
    first, second = (
        brush(state.snapshot, picture.viewport, "box", [(-0.4, -1), (right, 1)])
        for right in (0.1, 0.12)
    )
    picture, sizes, summing = paint(state, picture, first), [], aggregation._sum_weights
    monkeypatch.setattr(
        aggregation, "_sum_weights", lambda *given: sizes.append(len(given[1])) or summing(*given)
    )
    after = paint(state, picture, second)
    assert max(sizes) == (stars.passes & stars.fe_h.between(0.1, 0.12, "right")).sum() > 0
    assert (after.underlay, after.overlays) == (picture.underlay, picture.overlays)


def test_a_map_has_the_cells_that_were_asked_for_and_fades_the_thin_ones(state, stars):
    state.set_plane(0, ViewSpec(ViewAxis("L_z", bin=100), ViewAxis("J_z", True, bin=0.25)))
    picture, shown = paint(state), stars[stars.passes].dropna(subset="J_z")
    across, up = picture.viewport.subplots[0].grid.edges
    assert_allclose([across[0] % 100, across[1] - across[0], up[1] - up[0]], [0, 100, 0.25])
    place = np.log10(shown.J_z), shown.L_z, (up, across)
    counts, totals = (np.histogram2d(*place, weights=w)[0] for w in (None, shown.f1.astype(float)))
    (panel,) = picture.panels
    assert_array_equal(panel.sums.counts, counts)
    assert (abs(panel.sums.totals[0] - totals) <= 2.0**-24 * counts).all()
    opacity = picture.image.rgba[..., 3]
    assert set(opacity[counts == 0]) == {0}
    assert set(opacity[counts >= 8]) == {255}
    assert 0 < opacity[counts == 1].max() < opacity[counts == 4].min() < 255
    window = picture.viewport.window
    assert picture.in_view == (shown.L_z.between(*window.x) & place[0].between(*window.y)).sum()


@pytest.mark.parametrize("kind", ["map", "histogram"])
def test_a_rounded_column_leaves_no_empty_stripes(state, kind):
    picture = show(state, kind, "=floor(25 * fe_h) / 25")
    edges = picture.viewport.subplots[0].grid.edges[0]
    stars = picture.panels[0].sums.counts.sum(axis=0)[(edges[1:] > -0.7) & (edges[1:] < 0.3)]
    assert len(stars) >= 20
    assert stars.all()
    if kind == "histogram":
        assert_allclose(np.diff(edges), 0.04)


def test_a_picture_has_few_colours_and_packs_small(state):
    pixels = show(state).image.rgba.view(np.uint32)
    colours, codes = np.unique(pixels, return_inverse=True)
    assert 100 < len(colours) <= 256
    assert len(zlib.compress(codes.astype(np.uint8).tobytes())) < 4000


def test_a_histogram_counts_the_selection_over_all_stars(state, stars):
    enter(state, "mg_fe > 0.15")
    state.set_plane(0, ViewSpec(ViewAxis("fe_h", bin=0.1), ViewAxis("mg_fe"), "histogram"))
    picture = paint(state)
    edges = picture.viewport.subplots[0].grid.edges[0]
    assert_allclose(np.diff(edges), 0.1)
    for line, among in ((1, stars.passes), (3, stars.passes & (stars.mg_fe > 0.15))):
        expected = np.histogram(stars.fe_h[among].astype(float), edges)[0]
        assert_array_equal(picture.curves[line].y[1:-1:2], expected)
    assert picture.curves[1].y.max() < picture.viewport.window.y[1]
    assert [entry.label for entry in picture.legend] == ["selected", "all"]
    assert picture.key == []
    enter(state, "R > 12")
    whole, small, scaled = (paint(state).curves[line].y for line in (1, 3, 4))
    assert_allclose(scaled, small * whole.max() / small.max())
    assert "scaled" in paint(state).key[0]


@pytest.mark.parametrize("log", [False, True])
def test_running_medians_are_numpys_percentiles_of_all_stars_in_a_bin(state, stars, log):
    enter(state, "R > 7")
    state.set_plane(0, ViewSpec(ViewAxis("age", bin=2), ViewAxis("mg_fe", log), "medians"))
    state.set_zoom(0, Window((0, 39), (-1, -0.9) if log else (0.1, 0.12)))
    picture, shown = paint(state), stars[stars.passes & (stars.R > 7)]
    counts, found = picture.background.panels[0].percentiles.among(picture.scene.chosen)
    assert counts.min() < 10 < 500 < counts.max()
    for index, count in enumerate(counts):
        own = shown.mg_fe[shown.age.between(2 * index, 2 * index + 2, "left")]
        expected = np.percentile(own, [5, 16, 50, 84, 95]) if len(own) >= 10 else np.full(5, np.nan)
        expected[[0, 4]] = expected[[0, 4]] if len(own) >= 20 else np.nan
        assert count == len(own)
        assert_allclose(found[:, index], expected, atol=1e-6)
    median = picture.curves[-1]
    assert_allclose(10**median.y if log else median.y, found[2, (median.x // 2).astype(int)])


@pytest.mark.parametrize(
    ("frame", "columns", "centre"),
    [("galactic", ["gal_l", "gal_b"], 0), ("equatorial", ["ra", "dec"], 180)],
)
def test_the_sky_is_the_hammer_projection_of_wcslib(state, stars, frame, columns, centre):
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval, wcs.wcs.cdelt = ["RA---AIT", "DEC--AIT"], [centre, 0], [-1, 1]
    (panel,) = show(state, "sky", frame=frame).background.panels
    angles = stars[columns].to_numpy(float)
    assert_allclose(np.column_stack([panel.x, panel.y]), wcs.wcs_world2pix(angles, 1), atol=2e-3)
    middle = abs(angles[:, 1]) < 80
    assert_allclose(
        np.transpose(sky_position(frame, panel.x, panel.y))[middle], angles[middle], atol=0.01
    )
    labels = {mark.text: mark for mark in paint(state).guides if isinstance(mark, Text)}
    assert labels[f"{centre + 60}°"].x < 0 < labels[f"{(centre - 60) % 360}°"].x
    assert labels["−30°"].y < 0 < labels["+30°"].y


def test_three_channels_make_a_triangle_whose_heights_are_the_fractions(state):
    state.set_model(3)
    picture = show(state, "mixture")
    (panel,) = picture.background.panels
    names = [mark for mark in picture.guides if isinstance(mark, Text)]
    corners = np.column_stack([picture.guides[1].x, picture.guides[1].y])[:3]
    shares = np.linalg.solve(
        np.vstack([corners.T, np.ones(3)]), [panel.x, panel.y, 1 + 0 * panel.x]
    )
    for share, name, corner, channel in zip(
        shares, names, corners, ("f1", "f2", "f3"), strict=True
    ):
        assert_allclose(share, state.store.column(channel, 3), atol=1e-5)
        assert name.text == state.snapshot.label(channel)
        assert np.hypot(*(corner - (name.x, name.y))) < 0.2
    state.set_model(2)
    assert paint(state).viewport.axes[0].label == state.snapshot.label("f2")


def test_a_corner_plot_has_each_pair_in_its_own_panel(state, stars):
    picture = show(state, "corner", more=(ViewAxis("R"),))
    shown, names = stars[stars.passes], ["fe_h", "mg_fe", "R"]
    rows, columns = np.array(picture.image.rgba.shape[:2]) // 2
    maps = [each for each in picture.viewport.subplots if each.y]
    assert len(maps) == 3
    for subplot in maps:
        column, row = names.index(subplot.x.name), 2 - names.index(subplot.y.name)
        counts = np.histogram2d(
            shown[subplot.y.name], shown[subplot.x.name], subplot.grid.edges[::-1]
        )[0]
        cells = picture.image.rgba[row * rows :][:rows, column * columns :][:, :columns]
        assert_array_equal(cells[..., 3] > 0, counts > 0)
    for place, text in picture.viewport.ticks[0].items():
        subplot = picture.viewport.subplots[picture.viewport.subplot_at(place, 0.5)]
        assert subplot.from_view(place, 0.5)[0] == pytest.approx(float(text.replace("−", "-")))


def test_contours_hold_their_shares_and_do_not_change_with_the_zoom(state, stars):
    overlay(state, "outer disc", "R > 8")
    picture = show(state)
    own = stars.loc[stars.passes & (stars.R > 8), ["fe_h", "mg_fe"]].dropna()
    for line, share in zip(picture.overlays, (0.5, 0.9), strict=True):
        rings = np.split(np.column_stack([line.x, line.y]), np.flatnonzero(np.isnan(line.x)) + 1)
        inside = sum(Path(ring[:-1]).contains_points(own) for ring in rings[:-1]) % 2
        assert inside.mean() == pytest.approx(share, abs=0.02)
    assert picture.key == ["Contours hold 50% and 90% (dashed)."]
    state.set_zoom(0, Window((-0.1, 0), (0, 0.02)))
    assert_equal([vars(m) for m in paint(state).overlays], [vars(m) for m in picture.overlays])


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_draws_the_subsets_with_a_legend(state, kind):
    overlay(state, "outer disc", "R > 8")
    overlay(state, "poor", "fe_h < -0.7")
    overlay(state, "none", "fe_h > 7")
    picture = show(state, kind)
    assert [entry.label for entry in picture.legend] == ["outer disc", "poor", "none"]
    for entry in picture.legend[:2]:
        assert any(m.colour == entry.colour and np.isfinite(m.x).any() for m in picture.overlays)
    assert "none: no star passes the cut." in picture.note


def test_a_large_subset_on_the_sky_is_a_sample_of_its_stars(state, stars):
    overlay(state, "outer disc", "R > 8")
    picture = show(state, "sky")
    (rings,), own = picture.overlays, picture.background.panels[0].x[stars.passes & (stars.R > 8)]
    assert len(rings.x) == 200 and np.isin(rings.x, own).all()
    assert picture.key == ["The sky marks 200 random stars of each large subset."]


def test_the_axes_open_wide_enough_for_an_upload_and_say_when_they_are_not(state):
    metals = np.linspace(-3.5, -0.5, 31)
    elements = [
        name for name in state.store.column_names() if name[-2:] == "_h" and name[:2] != "e_"
    ]
    lines = [",".join(f"{name},e_{name}" for name in elements)]
    lines += [",".join([f"{value:.2f},0.05"] * len(elements)) for value in metals]
    state.uploads = (Upload("halo.csv", "\n".join(lines).encode()),)
    picture = show(state)
    assert_allclose(picture.overlays[0].x, metals, atol=1e-6)
    assert "halo" not in picture.note
    state.set_zoom(0, Window((-2.05, 1), (-1, 1)))
    assert paint(state).note == "halo.csv: of 31, 15 off the axes."
    assert "halo.csv: of 31, 31 without values." in show(state, x="R", y="z").note
    state.uploads += (Upload("more.csv", state.uploads[0].content, colour=1),)
    assert paint(state).note.endswith("2 of your tables have no values.")


def test_a_colour_range_is_kept_for_its_own_quantity(state):
    state.set_colour_range((0.2, 0.3))
    state.colour_map = "turbo"
    bar = show(state).scale.bar
    assert (bar.low, bar.high) == (0.2, 0.3)
    state.param.update(colour_mode="column", colour_column="J_z", colour_map="auto")
    assert paint(state).scale.bar.high > 1
    assert paint(state).scale.bar.palette != bar.palette
    state.set_colour_range((1, 100))
    assert paint(state).scale.bar.high == 2
    state.colour_mode = "channel"
    assert paint(state).scale.bar.high == 0.3


@pytest.mark.parametrize("kind", KINDS)
def test_absurd_bins_and_limits_give_a_bounded_picture(state, kind):
    spec = show(state, kind).viewport.spec
    windows = [Window((-1e200, 1e200), (-1e200, 1e200)), Window((0.1, 0.1 + 1e-12), (0, 1e-12))]
    for size in (None, 1e-300, 1e300):
        state.set_plane(0, replace(spec, x=replace(spec.x, bin=size), y=replace(spec.y, bin=size)))
        for window in (None, *windows):
            state.set_zoom(0, window)
            picture = paint(state)
            assert all(panel.sums.counts.size < 300 * 300 for panel in picture.panels)
            assert bool(picture.notice) != bool(picture.in_view)
            assert isinstance(picture.guides, list)


def test_the_giants_open_on_plausible_ages_and_on_no_fraction(giants_store):
    state = open_view(giants_store).state
    pictures = {spec.x.name: paint(state, index=n) for n, spec in enumerate(state.planes)}
    assert not {axis.name for spec in state.planes for axis in spec.axes} & {"f1", "f2", "f3", "f4"}
    assert 13.8 < pictures["age"].viewport.window.x[1] < 17
    assert "stars off the axes" in pictures["age"].note
