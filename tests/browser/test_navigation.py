"""The frame in a browser: Back and Forward, keys, completion, the theme and small screens."""

from io import BytesIO

import numpy as np
from matplotlib.image import imread
from playwright.sync_api import expect

from tests.browser.driver import Dashboard


def section(page):
    return page.page.locator(".header nav [aria-pressed=true]")


def test_back_and_forward_move_between_pages_and_keep_the_selection(
    visit, small_server, small_store, table
):
    page, stars = visit(small_server), table(small_store).query("chi2_red < 5")
    page.show("Sample", "Coverage")
    page.open_section("Guide")
    expect(page.page.locator(".stacks")).to_have_count(2)
    page.select("R > 9")
    page.expect_count((stars.R > 9).sum())
    page.page.go_back()
    expect(section(page)).to_have_text("Figures")
    expect(page.caption).to_contain_text("Where the sample lies")
    page.link()
    page.page.reload()
    page.opened().expect_count((stars.R > 9).sum())
    expect(section(page)).to_have_text("Figures")
    page.page.go_forward()
    expect(section(page)).to_have_text("Guide")
    page.page.evaluate("history.go(2 - history.length)")  # the first entry is the blank tab
    expect(section(page)).to_have_text("Explore")
    page.expect_count((stars.R > 9).sum())


def test_the_keyboard_completes_selects_and_undoes(visit, small_server, small_store, table):
    page, stars = visit(small_server), table(small_store).query("chi2_red < 5")
    keys, box = page.page.keyboard, page.page.get_by_label("Filter")
    box.focus()
    keys.type("metall")
    keys.press("Tab")
    keys.type(" < -0.3 and heig")
    keys.press("ArrowDown")
    keys.press("Enter")
    expect(box).to_have_value("fe_h < -0.3 and z")
    keys.type(" > 0\n")
    page.expect_count(count := len(stars.query("fe_h < -0.3 and z > 0")))
    page.name_selection("thick disc")
    expect(page.page.locator(".subset .size")).to_have_text(f"{count:,} stars")

    keys.press("Control+z")  # in the text field
    page.settle()
    expect(page.page.locator(".subset")).to_have_count(1)
    keys.press("Tab")
    for _ in range(2):
        keys.press("Control+z")
    page.expect_count(len(stars))
    for _ in range(2):
        keys.press("Control+Shift+Z")
    expect(page.page.locator(".subset")).to_have_count(1)
    page.press("Clear selection")
    page.expect_count(len(stars))
    box.focus()
    keys.type("not thi")
    keys.press("Tab")
    expect(box).to_have_value("not thick_disc")
    keys.press("Enter")
    page.expect_count(len(stars) - count)

    page.select("light = mg_h + al_h")
    page.page.get_by_label("Formula of light").fill("mg_h - al_h")
    keys.press("Enter")
    page.press("Clear selection")
    page.select("light > 0")
    page.expect_count((stars.mg_h - stars.al_h > 0).sum())

    page.page.get_by_label("Help on model").press("Enter")
    expect(page.page.get_by_text("Each M is a separate fit")).to_be_visible()


def test_the_theme_follows_the_system_until_it_is_switched(visit, small_server):
    page = visit(small_server)

    def expect_dark(dark):
        """Judged by the pixels of the sidebar and of the views."""

        def check():
            pixels = imread(BytesIO(page.page.screenshot()))[100:, :, :3].mean(axis=2)
            assert [np.median(part) < 0.3 for part in np.split(pixels, [250], 1)] == [dark] * 2

        page.until(check)

    expect_dark(False)
    page.page.emulate_media(color_scheme="dark")
    expect_dark(True)
    page.press("Switch between light and dark")
    expect_dark(False)
    page.page.reload()
    page.opened()
    expect_dark(False)


def test_a_phone_gets_one_column(browser, small_server, small_store, table):
    page = Dashboard(browser, {"width": 390, "height": 800}).open(small_server)
    page.open_section("Guide")
    assert page.page.locator(".guide").bounding_box()["width"] == 390
    expect(page.page.get_by_label("Filter")).to_be_hidden()
    page.page.locator(".unfold").click()
    page.select("R > 9")
    page.expect_count(len(table(small_store).query("chi2_red < 5 and R > 9")))
    assert page.page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.problems == []
    page.close()
