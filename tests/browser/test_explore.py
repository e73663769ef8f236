"""The Explore page under the mouse. Expected numbers come from the store's files, by pandas."""

import re
from itertools import combinations

import numpy as np
import pytest
from matplotlib.path import Path
from playwright.sync_api import expect

from nmf_core import open_store

R_Z, CHEMISTRY, ACTIONS, DISC = 0, 1, 3, 5


def inside(stars, x, y, corners, scale=lambda values: values):
    path = Path(scale(np.array(corners)))
    return stars[path.contains_points(scale(stars[[x, y]].to_numpy(float)))]


def boxed(page, stars):
    """The stars in the outline that is drawn on [Fe/H] and [Mg/Fe]."""
    return inside(stars, "fe_h", "mg_fe", page.outline(CHEMISTRY))


def in_view(page, view, stars, x, y):
    (left, right), (bottom, top) = page.limits(view)
    return stars[stars[x].between(left, right) & stars[y].between(bottom, top)]


def expect_shown(page, view, stars, x, y):
    def check():
        caption = page.view(view).locator(".caption").inner_text()
        assert caption == f"{len(in_view(page, view, stars, x, y)):,} in view"

    page.until(check)


def shown_count(page):
    page.answered()
    page.settle(250)
    return int(page.count.inner_text().replace(",", ""))


def pictures(page):
    page.settle()
    layers = ("image", "image"), ("points", "x"), ("points", "colour")
    return [page.column(view, *layer) for view in range(6) for layer in layers]


def set_kind(page, view, kind):
    page.view(view).get_by_label("Kind of view").select_option(label=kind)
    expect(page.view(view).locator("option[selected]")).to_have_text(kind)
    page.settle()


def tooltip_rows(page, view, x, y):
    tooltip = page.hover(view, x, y)
    page.settle(150)
    cells = tooltip.locator("> span").all_inner_texts()
    return dict(zip(cells[::2], (text.replace("−", "-") for text in cells[1::2]), strict=True))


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
    box = np.array(page.outline(CHEMISTRY))
    np.testing.assert_allclose([box.min(0), box.max(0)], [(-0.7, 0.15), (0.1, 0.35)], atol=0.01)
    chosen = boxed(page, passing)
    page.expect_count(len(chosen))
    expect_shown(page, R_Z, chosen, "R", "z")
    for kind, stars in (("selected", chosen), ("whole", passing)):
        means = [f"{stars[f'f{m}'].mean():.3f}" for m in range(1, 5)]
        expect(page.page.locator(f".number.{kind}")).to_have_text(means)

    page.set_drag("Lasso")
    page.drag(ACTIONS, (1, 0.5), (300, 3), (30, 200))
    both = inside(chosen.dropna(subset="J_R"), "J_R", "J_z", page.outline(ACTIONS), np.log10)
    assert 0 < len(both) < len(chosen)
    page.expect_count(len(both))
    expected = in_view(page, R_Z, both, "R", "z")
    np.testing.assert_allclose(page.column(R_Z, "points", "x"), expected.R, atol=1e-3)
    np.testing.assert_allclose(page.column(R_Z, "points", "y"), expected.z, atol=1e-3)

    page.page.locator(".brushes button").last.click()
    page.expect_count(len(chosen))
    page.press("Clear selection")
    page.expect_count(len(passing))
    expect(page.page.locator(".brush polygon")).to_have_count(0)


def test_the_views_follow_a_box_while_the_mouse_is_down(page, passing, visit):
    mouse, counts = page.page.mouse, [len(passing)]
    drawing, moving = (
        [(-0.6, 0.3), (-0.3, 0.2), (0, 0.05)],
        [(-0.3, 0.2), (-0.2, 0.15), (-0.1, 0.1)],
    )
    resizing = [(0.2, 0.1), (0.1, 0.1), (0.35, 0.1)]
    for start, *stops in (drawing, moving, resizing):
        mouse.move(*page.pixel(CHEMISTRY, *start))
        mouse.down()
        for stop in stops:
            before = page.view(R_Z).locator(".caption").inner_text()
            mouse.move(*page.pixel(CHEMISTRY, *stop), steps=5)
            expect(page.view(R_Z).locator(".caption")).not_to_have_text(before)
            # The server rounds a shape to half a pixel, which shows only at the release.
            assert shown_count(page) == pytest.approx(len(boxed(page, passing)), rel=0.05, abs=5)
        mouse.up()
        counts.append(len(boxed(page, passing)))
        page.expect_count(counts[-1])
    box = np.array(page.outline(CHEMISTRY))
    np.testing.assert_allclose([box.min(0), box.max(0)], [(-0.4, -0.05), (0.35, 0.2)], atol=0.015)

    assert pictures(page) == pictures(visit(page.link()))
    for count in reversed(counts[:-1]):
        page.press("Undo")
        page.expect_count(count)


def test_a_lasso_is_followed_as_it_is_drawn_and_escape_abandons_it(page, passing):
    page.set_drag("Lasso")
    first, *others = (page.pixel(CHEMISTRY, *at) for at in [(-0.6, 0.3), (0.2, 0.3), (0, 0)])
    page.page.mouse.move(*first)
    page.page.mouse.down()
    for point in others:
        page.page.mouse.move(*point, steps=5)
    expect(page.count).not_to_have_text(f"{len(passing):,}")
    assert shown_count(page) == pytest.approx(len(boxed(page, passing)), rel=0.05)
    page.page.keyboard.press("Escape")
    page.page.mouse.up()
    page.expect_count(len(passing))
    expect(page.page.locator(".brush polygon")).to_have_count(0)


def test_no_step_of_a_drag_waits_behind_another(page, passing):
    traffic = []
    page.page.on("websocket", lambda socket: _note_steps(socket, traffic))
    page.open(page.page.url)
    traffic.clear()
    page.drag(CHEMISTRY, (-0.8, 0.35), (0.3, 0), (-0.2, 0.1), steps=40)
    page.expect_count(len(boxed(page, passing)))
    assert traffic.count("step") > 2
    assert "step step" not in " ".join(traffic)


def _note_steps(socket, traffic):
    socket.on("framesent", lambda text: '"drag"' in str(text) and traffic.append("step"))
    socket.on("framereceived", lambda text: '"arrays"' in str(text) and traffic.append("frame"))


def test_a_drag_may_start_late_and_outside_the_frame(page, passing):
    (left, _), _ = page.limits(CHEMISTRY)
    x, y = page.pixel(CHEMISTRY, left, 0.3)
    page.page.mouse.move(x - 15, y)
    page.page.mouse.down()
    page.page.wait_for_timeout(500)
    page.page.mouse.move(*page.pixel(CHEMISTRY, -0.3, 0.1), steps=3)
    page.page.mouse.up()
    assert min(x for x, _ in page.outline(CHEMISTRY)) == pytest.approx(left, abs=0.01)
    page.expect_count(len(boxed(page, passing)))


def test_the_keyboard_makes_moves_resizes_and_removes_a_box(page, passing):
    def press(key):
        page.page.keyboard.press(key)
        box = np.array(page.outline(CHEMISTRY))
        page.expect_count(len(boxed(page, passing)))
        return box.min(axis=0), np.ptp(box, axis=0)

    page.view(CHEMISTRY).locator(".frame").focus()
    spans = np.ptp(home := page.limits(CHEMISTRY), axis=1)
    corner, size = press("Enter")
    np.testing.assert_allclose(size / spans, 1 / 3, atol=0.01)
    moved, same = press("ArrowRight")
    np.testing.assert_allclose(
        [moved - corner, same - size] / spans, [(0.02, 0), (0, 0)], atol=0.005
    )
    _, taller = press("Shift+ArrowUp")
    np.testing.assert_allclose((taller - same) / spans, (0, 0.02), atol=0.005)
    page.page.keyboard.press("Delete")
    page.expect_count(len(passing))
    page.page.keyboard.press("+")
    np.testing.assert_allclose(np.ptp(page.limits(CHEMISTRY), axis=1), 0.8 * spans)
    page.page.keyboard.press("0")
    page.until(lambda: np.testing.assert_allclose(page.limits(CHEMISTRY), home))


def test_an_empty_selection_says_so(page):
    page.drag(CHEMISTRY, (0.3, 0.35), (0.4, 0.4))
    page.expect_count(0)
    expect(page.page.locator(".frame .notice")).to_have_text(["No star is selected."] * 6)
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
    chosen = inside(stars, "f1", "f4", page.outline(R_Z))
    page.expect_count(len(chosen))
    page.press("2")
    expect(page.page.locator(".patterns .name")).to_have_count(2)
    page.expect_count(len(chosen))
    expect(page.page.locator(".brushes button")).to_contain_text("at M=4")


def test_each_colouring_maps_the_right_means_in_bins_that_are_set(page, passing):
    page.view(R_Z).get_by_label("Limits and bins").click()
    for label, text in {
        "From, x": "4",
        "To, x": "12",
        "Bin size, x": "1",
        "Bin size, y": "0.5",
    }.items():
        page.view(R_Z).get_by_label(f"{label} axis").fill(text)
    page.page.keyboard.press("Enter")
    page.until(lambda: np.testing.assert_allclose(page.limits(R_Z)[0], (4, 12)))
    cell, images = passing.query("8 <= R < 9 and 0 <= z < 0.5"), set()

    def expect_mean(label, formula):
        page.settle()
        rows = tooltip_rows(page, R_Z, 8.5, 0.25)
        assert rows["stars in cell"] == f"{len(cell):,}"
        assert float(rows[f"mean {label}"]) == pytest.approx(cell.eval(formula).mean(), rel=1e-3)
        images.add(tuple(page.column(R_Z, "image", "image")))
        page.page.mouse.move(0, 0)

    legend = page.page.locator(".shared-bar .legend")
    expect_mean("f1", "f1")
    page.page.get_by_title("Colour the views by f2").click()
    expect_mean("f2", "f2")
    page.choose("Colour by", "Difference of two")
    expect_mean("f2 − f1", "f2 - f1")
    page.choose("Colour by", "Any column")
    page.choose("Column", "metallicity")
    expect_mean("[Fe/H]", "fe_h")
    page.press("Colour map and range")
    page.choose("Colour map", "Plasma")
    page.field("From, colour").fill("-0.2")
    page.enter("To, colour", "0.2")
    expect(page.page.locator(".shared-bar .scale span").first).to_have_text("−0.2")
    page.page.keyboard.press("Escape")
    expect_mean("[Fe/H]", "fe_h")
    for mode, title in [("Dominant channel", "largest"), ("Blend of all", "over their means")]:
        page.choose("Colour by", mode)
        expect(legend).to_contain_text(title)
        expect_mean("f4", "f4")
    page.choose("Colour by", "Density")
    expect(page.view(R_Z).locator(".legend")).to_have_text("stars per cell")
    images.add(tuple(page.column(R_Z, "image", "image")))
    assert len(images) == 8


def test_limits_that_make_no_sense_are_refused(page):
    home = page.limits(ACTIONS)
    for text, reason in [("many", "is not a number"), ("-1", "above 0"), ("1e9", "rise")]:
        page.view(ACTIONS).get_by_label("Limits and bins").click()
        page.view(ACTIONS).get_by_label("From, x axis").fill(text)
        page.page.keyboard.press("Enter")
        expect(page.page.locator(".banner")).to_contain_text(reason)
    assert page.limits(ACTIONS) == home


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
    assert page.limits(R_Z)[0][0] == pytest.approx(10, abs=0.15)
    expect_shown(page, R_Z, passing, "R", "z")
    page.page.mouse.dblclick(*page.pixel(R_Z, 11, 0.8))
    page.until(lambda: np.testing.assert_allclose(page.limits(R_Z), home))

    page.set_drag("Zoom")
    before = page.limits(DISC)
    page.drag(DISC, (7, -4), (9, 4))
    (x0, y0), (x1, y1) = page.pixel(DISC, 8, 0), page.pixel(DISC, 9, 1)
    assert page.limits(DISC) != before
    assert x1 - x0 == pytest.approx(y0 - y1, rel=0.05)


def test_axes_are_found_by_everyday_words_and_turn_logarithmic(page, passing):
    label = page.view(R_Z).get_by_label("y axis", exact=True)
    page.pick_column(label, "eccentricity")
    expect(label).to_have_attribute("data-column", "ecc")
    page.set_axis(R_Z, "y", "age")
    expect(label).to_have_text("Age (Gyr)")
    page.view(R_Z).get_by_label("logarithmic y axis").click()
    page.page.wait_for_function("isLog10(0, 'y')")
    expect_shown(page, R_Z, passing, "R", "age")
    page.drag(R_Z, (6, 1), (10, 3))
    box = np.array(page.outline(R_Z))
    np.testing.assert_allclose([box.min(0), box.max(0)], [(6, 1), (10, 3)], rtol=0.04)
    page.expect_count(len(inside(passing, "R", "age", box)))


def test_each_kind_of_view_brushes_the_others(page, passing):
    set_kind(page, CHEMISTRY, "Histogram")
    page.drag(CHEMISTRY, (-0.5, 20), (0, 20))
    low, *_, high = sorted(x for x, _ in page.outline(CHEMISTRY))
    assert (low, high) == pytest.approx((-0.5, 0), abs=0.01)
    page.expect_count(passing.fe_h.between(low, high).sum())
    for kind in ("Points", "Running medians", "Sky", "Corner plot", "Mixtures"):
        page.press("Clear selection")
        set_kind(page, CHEMISTRY, kind)
        frame = page.view(CHEMISTRY).locator(".frame")
        frame.focus()
        page.page.keyboard.press("Enter")
        expect(frame.locator(".brush polygon:not(.halo)")).to_have_count(1)
        expect(page.count).not_to_have_text(f"{len(passing):,}")
        assert shown_count(page) > 0, kind


def test_views_are_added_maximised_and_removed(page, passing):
    views = page.page.locator(".view:visible")
    page.press("Add a view")
    expect(views).to_have_count(7)
    page.view(R_Z).get_by_label("Remove this view").click()
    expect(views).to_have_count(6)
    expect_shown(page, 0, passing, "fe_h", "mg_fe")
    small = page.view(0).bounding_box()["width"]
    page.view(0).get_by_label("Maximise this view").click()
    expect(views).to_have_count(1)
    page.settle()
    assert page.view(0).bounding_box()["width"] > 2 * small
    page.drag(0, (-0.7, 0.15), (0.1, 0.35))
    chosen = inside(passing, "fe_h", "mg_fe", page.outline(0))
    page.press("Show all views")
    expect(views).to_have_count(6)
    page.settle()
    expect_shown(page, 1, chosen, "z", "v_z")


def test_subsets_have_a_legend_and_all_views_download_as_one_file(page, tmp_path):
    page.select("mg_fe > 0.15")
    page.name_selection("thick disc")
    page.press("Overlay thick disc")
    key = page.page.locator(".view-key")
    expect(key.locator(".key")).to_have_text("thick disc")
    expect(key).to_contain_text("50%")
    page.until(lambda: np.testing.assert_equal(len(page.column(R_Z, "overlays dashes", "x")), 1))
    page.press("All views")
    file = page.download("Download all views as HTML", tmp_path)
    assert file.name == "synthetic_views.html" and "[Mg/Fe]" in file.read_text("utf-8")


def test_a_click_opens_a_star_beside_the_views_with_any_tool(page, passing):
    page.select("fe_h < -0.8 and R > 3")
    stars = passing.query("fe_h < -0.8 and R > 3")
    page.expect_count(len(stars))
    lonely = in_view(page, R_Z, stars, "R", "z").nlargest(4, "z").itertuples()
    for tool, star in zip(("Box", "Lasso", "Pan", "Zoom"), lonely, strict=True):
        page.set_drag(tool)
        page.settle()
        page.page.mouse.click(*page.pixel(R_Z, star.R, star.z))
        expect(page.page.locator(".panel-slot")).to_contain_text(star.star_id)
        expect(page.view(R_Z).locator(".mark.star")).to_be_visible()
    page.expect_count(len(stars))

    page.press("Table panel")
    rows = page.page.locator(".panel-slot tbody tr", has_text=re.compile(r"\d"))
    expect(rows.first).to_contain_text(stars.star_id.iloc[0])
    page.select("z > 0")
    expect(rows.first).to_contain_text(stars.query("z > 0").star_id.iloc[0])


def test_group_medians_follow_k_and_stay_when_one_is_clicked(page, passing, small_store):
    page.enter("Groups, k", "37")
    expect(page.page.get_by_text("37 groups")).to_be_visible()
    groups = passing.groupby(open_store(small_store).groups(4, 37).labels[passing.index])
    medians = groups[["fe_h", "mg_fe"]].median()[groups.size() >= 10]
    page.settle()
    np.testing.assert_allclose(page.column(CHEMISTRY, "medians", "x"), medians.fe_h, atol=1e-4)
    np.testing.assert_allclose(page.column(CHEMISTRY, "medians", "y"), medians.mg_fe, atol=1e-4)

    group, home = medians.mg_fe.idxmax(), page.limits(CHEMISTRY)
    page.page.mouse.move(*(place := page.pixel(CHEMISTRY, *medians.loc[group])))
    page.page.mouse.wheel(0, -200)
    page.settle()
    page.page.mouse.dblclick(*place, delay=60)
    page.until(lambda: np.testing.assert_allclose(page.limits(CHEMISTRY), home))
    page.settle(800)
    page.expect_count(len(passing))

    page.page.mouse.click(*place)
    page.expect_count(groups.size()[group])
    expect(page.view(CHEMISTRY).locator(".mark.group")).to_be_visible()
    assert len(page.column(CHEMISTRY, "medians", "x")) == len(medians)
    page.page.mouse.click(*place)
    page.expect_count(len(passing))
    page.enter("Groups, k", "5000")
    expect(page.page.get_by_text("try a lower k")).to_be_visible()


def test_a_name_stays_text_and_belongs_to_its_visitor(page, visit, small_server, passing):
    name = "<img src=x> @f1 $$"
    page.page.get_by_label("Name of f1").fill(name)
    page.page.keyboard.press("Enter")
    expect(page.page.locator(".shared-bar .legend")).to_have_text(f"mean f1 ({name})")
    page.set_axis(R_Z, "x", "f1")
    expect(page.hover(R_Z, 0.3, 0)).to_contain_text(name)

    other = visit(small_server)
    other.expect_count(len(passing))
    expect(other.page.locator(".shared-bar .legend")).not_to_contain_text("img")


def test_the_sidebar_counts_the_selected_stars_that_the_cut_hides(page, table, small_store):
    stars = table(small_store).query("fe_h < -0.5")
    page.select("fe_h < -0.5")
    expect(page.page.locator(".counts")).to_contain_text(
        f"hides {(stars.chi2_red >= 5).sum():,} more"
    )


def test_the_real_giants(visit, giants_server, giants_store, table):
    page, stars = visit(giants_server), table(giants_store)
    expect(page.page.locator(".source")).to_contain_text("47,819 stars")
    expect(page.page.locator(".source")).to_contain_text("746 with orbits")
    expect(page.page.locator(".synthetic")).to_have_count(0)
    passing = stars.query("chi2_red < 5")
    page.drag(0, (-0.8, 0.18), (0, 0.38))
    chosen = inside(passing, "fe_h", "mg_fe", page.outline(0))
    page.expect_count(len(chosen))
    expect_shown(page, 4, chosen, "R", "z")
    before = page.column(0, "image", "image")
    page.choose("Colour by", "Dominant channel")
    expect(page.page.locator(".shared-bar .legend")).to_have_text("largest mean fraction")
    assert page.column(0, "image", "image") != before


def boxes(locator):
    return locator.evaluate_all("all => all.map((each) => each.getBoundingClientRect().toJSON())")


def overlap(a, b):
    return (
        a["left"] < b["right"]
        and b["left"] < a["right"]
        and a["top"] < b["bottom"]
        and b["top"] < a["bottom"]
    )


def test_the_page_fits_every_screen_with_the_most_channels(page, small_store):
    most = max(open_store(small_store).channel_counts)
    before = boxes(page.page.locator(".frame"))[0]
    page.press(str(most))
    expect(page.page.locator(".patterns .name")).to_have_count(most)
    page.settle()
    assert boxes(page.page.locator(".frame"))[0] == pytest.approx(before, abs=1)
    for width, height in ((1024, 768), (1366, 768), (1920, 1080), (390, 800)):
        page.page.set_viewport_size({"width": width, "height": height})
        page.settle()
        frames = boxes(page.page.locator(".frame"))
        assert all(0.8 < frame["width"] / frame["height"] < 1.8 for frame in frames), width
        assert all(frame["left"] >= 0 and frame["right"] <= width for frame in frames), width
        for view in range(6):
            for side in "xy":
                ticks = boxes(page.view(view).locator(f".{side}-tick"))
                assert len(ticks) >= 2, (width, view, side)
                assert not any(overlap(*pair) for pair in combinations(ticks, 2)), width
        if width < 500:
            assert len({frame["left"] for frame in frames}) == 1 and frames[0]["width"] > 280
        else:
            patterns = boxes(page.page.locator(".patterns .name"))
            assert frames[-1]["bottom"] < patterns[0]["top"] < patterns[-1]["bottom"] <= height


def test_the_bars_of_a_pattern_can_be_read_off_its_scale(page, small_store):
    patterns = open_store(small_store).patterns(4).to_numpy()
    tops = page.page.locator(".pattern-scale span:first-child").all_inner_texts()
    bars, rooms = (boxes(page.page.locator(f".patterns .entry{part}")) for part in (" i", ""))
    shares = [bar["height"] / (room["height"] - 1) for bar, room in zip(bars, rooms, strict=True)]
    read = np.reshape(shares, patterns.shape) * np.array(tops, float)[:, None]
    np.testing.assert_allclose(read, patterns, atol=0.005)
