"""The Explore page under the mouse. Expected numbers come from the store's files, by pandas."""

import numpy as np
import pytest
from matplotlib.path import Path
from playwright.sync_api import expect

from nmf_core import open_store

R_Z, CHEMISTRY, ACTIONS = 0, 1, 3


def outline(page, view):
    def drawn():
        assert page.column(view, "brush", "x")
        return np.column_stack([page.column(view, "brush", side) for side in "xy"])

    return page.until(drawn)


def inside(stars, x, y, corners, scale=lambda values: values):
    return stars[Path(scale(corners)).contains_points(scale(stars[[x, y]].to_numpy(float)))]


def in_view(page, view, stars, x, y):
    (left, right), (bottom, top) = page.limits(view)
    return stars[stars[x].between(left, right) & stars[y].between(bottom, top)]


def expect_shown(page, view, stars, x, y):
    def check():
        caption = page.view(view).locator(".caption").inner_text()
        assert caption == f"{len(in_view(page, view, stars, x, y)):,} in view"

    page.until(check)


@pytest.fixture
def passing(table, small_store):
    return table(small_store).query("chi2_red < 5")


@pytest.fixture
def page(visit, small_server):
    return visit(small_server)


def test_brushes_intersect_and_clear(page, passing):
    expect(page.page.locator(".synthetic")).to_be_visible()
    page.expect_count(len(passing))

    page.drag(CHEMISTRY, (-0.7, 0.15), (0.1, 0.35))
    box = outline(page, CHEMISTRY)
    np.testing.assert_allclose(box[[0, 2]], [(-0.7, 0.15), (0.1, 0.35)], atol=0.01)
    boxed = inside(passing, "fe_h", "mg_fe", box)
    page.expect_count(len(boxed))
    expect_shown(page, R_Z, boxed, "R", "z")
    means = [f"{boxed[f'f{m}'].mean():.3f}" for m in range(1, 5)]
    expect(page.page.locator(".number.selected")).to_have_text(means)
    means = [f"{passing[f'f{m}'].mean():.3f}" for m in range(1, 5)]
    expect(page.page.locator(".number.whole")).to_have_text(means)

    page.set_drag("Lasso")
    page.drag(ACTIONS, (1, 0.5), (300, 3), (30, 200))
    both = inside(boxed.dropna(subset="J_R"), "J_R", "J_z", outline(page, ACTIONS), np.log10)
    assert 0 < len(both) < len(boxed)
    page.expect_count(len(both))
    shown = np.array(page.column(R_Z, "points", "star"))
    expected = in_view(page, R_Z, both, "R", "z").star_id
    assert sorted(shown[np.equal(page.column(R_Z, "points", "faded"), 0)]) == sorted(expected)

    page.page.locator(".brushes button").last.click()
    page.expect_count(len(boxed))
    page.press("Clear selection")
    page.expect_count(len(passing))
    assert page.column(CHEMISTRY, "brush", "x") == []


def test_a_drag_may_start_late_and_outside_the_frame(page, passing):
    (left, _), _ = page.limits(CHEMISTRY)
    x, y = page.pixel(CHEMISTRY, left, 0.3)
    page.page.mouse.move(x - 15, y)
    page.page.mouse.down()
    page.page.wait_for_timeout(500)
    page.page.mouse.move(*page.pixel(CHEMISTRY, -0.3, 0.1), steps=3)
    page.page.mouse.up()
    box = outline(page, CHEMISTRY)
    assert box[:, 0].min() == pytest.approx(left, abs=0.01)
    page.expect_count(len(inside(passing, "fe_h", "mg_fe", box)))


def test_an_empty_selection_says_so(page):
    page.drag(CHEMISTRY, (0.3, 0.35), (0.4, 0.4))
    page.expect_count(0)
    expect(page.page.locator(".notice")).to_have_text(["No star is selected."] * 6)
    expect(page.page.locator(".number.selected")).to_have_text(["–"] * 4)


def test_the_cut_and_m(page, table, small_store):
    page.enter("Reduced χ² below", "1.5")
    page.expect_count((table(small_store).chi2_red < 1.5).sum())
    page.press("3")
    page.expect_count((table(small_store, 3).chi2_red < 1.5).sum())
    expect(page.page.locator(".patterns .name")).to_have_count(3)
    page.toggle("Cut")
    page.expect_count(len(table(small_store)))


def test_a_brush_on_fractions_keeps_its_stars_when_m_changes(page, table, small_store):
    page.toggle("Cut")
    page.set_axis(R_Z, "x", "f1")
    page.set_axis(R_Z, "y", "f4")
    stars = table(small_store)
    expect_shown(page, R_Z, stars, "f1", "f4")
    page.drag(R_Z, (0.1, 0.1), (0.4, 0.3))
    chosen = inside(stars, "f1", "f4", outline(page, R_Z))
    page.expect_count(len(chosen))
    page.press("2")
    expect(page.page.locator(".patterns .name")).to_have_count(2)
    page.expect_count(len(chosen))
    expect(page.page.locator(".brushes button")).to_contain_text("at M=4")


def test_each_colouring_maps_the_right_means(page, passing):
    def expect_total(expected, value="v0"):
        def check():
            counts = np.array(page.column(R_Z, "map", "stars"))
            means = np.array(page.column(R_Z, "map", value), float)
            stars = in_view(page, R_Z, passing, "R", "z")
            assert np.nansum(counts * means) == pytest.approx(stars.eval(expected).sum(), rel=1e-4)

        page.until(check)
        images.add(tuple(page.column(R_Z, "map", "image")))

    images = set()
    legend = page.view(R_Z).locator(".legend")
    expect_total("f1")
    page.page.get_by_title("Colour the views by f2").click()
    expect_total("f2")
    page.choose("Colour by", "Difference of two")
    expect_total("f2 - f1")
    page.choose("Colour by", "Any column")
    expect_total("fe_h")
    for mode, title in [("Dominant channel", "largest"), ("Blend of all", "over their means")]:
        page.choose("Colour by", mode)
        expect(legend).to_contain_text(title)
        expect_total("f4", "v3")
    page.choose("Colour by", "Density")
    expect(legend).to_have_text("stars per cell")
    images.add(tuple(page.column(R_Z, "map", "image")))
    assert len(images) == 7


def test_zooming_aggregates_again(page, passing):
    home = page.limits(R_Z)
    expect(page.hover(R_Z, 8.3, 0.1)).to_contain_text("stars in cell")
    page.page.mouse.wheel(0, -300)
    page.page.wait_for_function("left => plots()[0].model.x_range.start > left", arg=home[0][0])
    expect_shown(page, R_Z, passing, "R", "z")

    page.set_drag("Zoom")
    page.drag(R_Z, (9, 0.3), (11, 1.2))
    expect_shown(page, R_Z, passing, "R", "z")
    np.testing.assert_allclose(page.limits(R_Z), [(9, 11), (0.3, 1.2)], atol=0.15)
    star = in_view(page, R_Z, passing, "R", "z").nlargest(3, "z").iloc[-1]
    expect(page.hover(R_Z, star.R, star.z)).to_contain_text(star.star_id)

    page.set_drag("Pan")
    page.drag(R_Z, (10.5, 0.8), (9.5, 0.8))
    assert page.limits(R_Z)[0][0] > 9.3
    expect_shown(page, R_Z, passing, "R", "z")
    page.page.mouse.dblclick(*page.pixel(R_Z, 11, 0.8))
    page.until(lambda: np.testing.assert_allclose(page.limits(R_Z), home))


def test_axes_change_and_turn_logarithmic(page, passing):
    page.set_axis(R_Z, "y", "age")
    expect(page.view(R_Z).locator(".picker.y .label")).to_have_text("Age (Gyr)")
    page.view(R_Z).get_by_label("logarithmic y axis").click()
    page.page.wait_for_function("plots()[0].frame.y_scale.type === 'LogScale'")
    expect_shown(page, R_Z, passing, "R", "age")
    page.drag(R_Z, (6, 1), (10, 3))
    box = outline(page, R_Z)
    np.testing.assert_allclose(box[[0, 2]], [(6, 1), (10, 3)], rtol=0.04)
    page.expect_count(len(inside(passing, "R", "age", box)))


def test_group_medians_follow_k(page, passing, small_store):
    page.enter("Groups, k", "37")
    expect(page.page.get_by_text("37 groups")).to_be_visible()
    groups = open_store(small_store).groups(4, 37).labels[passing.index]
    medians = passing.groupby(groups)[["fe_h", "mg_fe"]].median()
    drawn = medians.loc[page.column(CHEMISTRY, "medians", "group")]
    assert len(drawn) > 30
    np.testing.assert_allclose(page.column(CHEMISTRY, "medians", "x"), drawn.fe_h, atol=1e-6)
    np.testing.assert_allclose(page.column(CHEMISTRY, "medians", "y"), drawn.mg_fe, atol=1e-6)
    page.enter("Groups, k", "5000")
    expect(page.page.get_by_text("try a lower k")).to_be_visible()


def test_a_name_stays_text_and_belongs_to_its_visitor(page, visit, small_server, passing):
    name = "<img src=x> @f1 $$"
    page.page.get_by_label("Name of f1").fill(name)
    page.page.keyboard.press("Enter")
    expect(page.view(R_Z).locator(".legend")).to_have_text(f"mean f1 ({name})")
    page.drag(CHEMISTRY, (-0.7, 0.15), (0.1, 0.35))
    outline(page, CHEMISTRY)

    other = visit(small_server)
    other.expect_count(len(passing))
    expect(other.view(R_Z).locator(".legend")).not_to_contain_text("img")


def test_the_real_giants(visit, giants_server, giants_store, table):
    page, stars = visit(giants_server), table(giants_store)
    expect(page.page.locator(".source")).to_contain_text("47,819 stars")
    expect(page.page.locator(".source")).to_contain_text("746 with orbits")
    expect(page.page.locator(".synthetic")).to_have_count(0)
    passing = stars.query("chi2_red < 5")
    page.drag(0, (-0.8, 0.18), (0, 0.38))
    chosen = inside(passing, "fe_h", "mg_fe", outline(page, 0))
    page.expect_count(len(chosen))
    expect_shown(page, 4, chosen, "R", "z")
    before = page.column(0, "map", "image")
    page.choose("Colour by", "Dominant channel")
    expect(page.view(0).locator(".legend")).to_have_text("largest mean fraction")
    assert page.column(0, "map", "image") != before


def test_the_sidebar_counts_the_selected_stars_that_the_cut_hides(page, table, small_store):
    stars = table(small_store).query("fe_h < -0.5")
    page.select("fe_h < -0.5")
    expect(page.page.locator(".counts")).to_contain_text(
        f"hides {(stars.chi2_red >= 5).sum():,} more"
    )


def test_the_disc_stays_round_under_a_box_zoom(page):
    page.set_drag("Zoom")
    before = page.limits(5)
    page.drag(5, (7, -4), (9, 4))
    page.settle()
    (x0, y0), (x1, y1) = page.pixel(5, 8, 0), page.pixel(5, 9, 1)
    assert page.limits(5) != before
    assert x1 - x0 == pytest.approx(y0 - y1, rel=0.05)
