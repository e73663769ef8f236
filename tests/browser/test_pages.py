"""The pages of figures, under the mouse."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from decoded_app.figures.gallery import PAGE_FIGURES
from decoded_app.state.view_state import ViewState
from nmf_core import open_store


def holds_data(page):
    """For each plot in sight, whether it has a size and something to draw."""
    return page.page.evaluate(
        """plots().map((view) => view.frame.bbox.width > 40 && view.frame.bbox.height > 40
            && view.model.renderers.some((layer) => layer.data_source.get_length() > 0))"""
    )


def is_drawn(page, figure):
    plots = holds_data(page)
    assert all(plots), figure.key
    assert plots or page.page.locator(".listing td").count(), figure.key


def fits_across(box):
    assert box.evaluate("box => box.scrollWidth <= box.clientWidth + 1")


@pytest.mark.parametrize("server", ["small_server", "giants_server"])
def test_every_figure_is_drawn_or_explained(visit, request, server):
    page = visit(request.getfixturevalue(server))
    page.page.set_viewport_size({"width": 1024, "height": 768})
    page.select("fe_h > -0.2")
    explained = set()
    labels = {key: label for label, key in ViewState.param.page.get_range().items()}
    for key, figures in PAGE_FIGURES.items():
        for figure in figures:
            page.show(labels[key], figure.title)
            if page.page.locator(".message").is_visible():
                explained.add(figure.key)
            else:
                expect(page.caption).not_to_be_empty()
                page.until(partial(is_drawn, page, figure))
                plots = page.page.locator(".chart .plots")
                page.until(partial(fits_across, plots))
    assert explained == {"star", "guests_over_the_disc", "guest_fits", "missing_elements"}


def test_a_figure_follows_the_view_and_downloads(visit, small_server, small_store, table, tmp_path):
    page, stars = visit(small_server), table(small_store, 3)
    page.show("Sample", "Cuts")
    page.press("Samples ▾")
    page.press("Paper I vertical sample")
    near = stars[stars.R.between(6, 11) & (stars.z.abs() < 1) & (table(small_store).chi2_red < 5)]
    near = near[(near.parallax > 0) & (near.e_parallax < 0.2 * near.parallax)]
    page.expect_count(len(near))
    page.show("Trends", "Mean fractions")
    page.pick_column(page.field("Against"), "R")
    page.press("3")
    near = near[near.chi2_red < 5]
    expect(page.caption).to_contain_text(f"for {len(near):,} stars")
    expect(page.page.locator(".key")).to_contain_text(["f1", "f2", "f3"])

    path = page.download("CSV", tmp_path)
    assert path.name == "synthetic_mean_fractions.csv"
    numbers = pd.read_csv(path).query("name == 'f3'")
    assert np.average(numbers["mean"], weights=numbers["stars"]) == pytest.approx(near.f3.mean())
    drawn = page.page.evaluate(
        "Array.from(plots()[0].views.query_one((v) => v.model.name === 'lines').glyph.ys.get(2))"
    )
    np.testing.assert_allclose(drawn, numbers["smooth"], rtol=1e-6)
    assert page.download("PDF", tmp_path).read_bytes().startswith(b"%PDF")

    page.enter("Stars per bin", "two")
    expect(page.page.get_by_text("A whole number from 5 to")).to_be_visible()
    page.select("fe_h > 5")
    expect(page.page.locator(".message")).to_have_text("No star is selected.")
    assert holds_data(page) == []


@pytest.mark.parametrize("figure", ["Dispersions", "Paths"])
def test_a_click_outlines_a_group_and_a_button_selects_it(visit, small_server, small_store, figure):
    page, labels = visit(small_server), open_store(small_store).groups(4, 8).labels
    page.show("Groups", figure)
    page.enter("Groups, k", "8")
    expect(page.caption).to_contain_text("8 groups that")
    page.until(lambda: np.testing.assert_(holds_data(page) and all(holds_data(page))))
    page.settle(1500)
    if figure == "Paths":
        code = "['xs', 'ys'].map((s) => plots()[0].views.query_one((v) => v.model.name === 'lines').glyph[s].get(3).at(-1))"  # noqa: E501
        place, tip = page.page.evaluate(code), page.column(0, "lines", "tip")[3]
    else:
        *place, tip = (page.column(0, "points", name)[3] for name in ("x", "y", "tip"))
        expect(page.hover(0, *place)).to_contain_text(tip)
    members = np.sum(labels == int(tip.split()[1]))
    page.page.mouse.dblclick(*page.pixel(0, *place))
    page.settle(800)
    expect(page.caption).to_contain_text("Click a group")
    page.page.mouse.click(*page.pixel(0, *place))
    expect(page.caption).to_contain_text(f"{tip.capitalize()} holds {members:,} of")
    assert page.column(0, "path", "xs") if figure == "Paths" else page.column(1, "ring", "x")
    expect(page.caption).to_contain_text("8 groups that")
    page.press("Select its stars")
    page.expect_count(members)


def test_among_dense_paths_the_hover_names_the_group_that_a_click_outlines(visit, small_server):
    page = visit(small_server)
    page.show("Groups", "Paths")
    page.enter("Groups, k", "100")
    page.settle(1500)
    page.until(lambda: np.testing.assert_(len(page.column(1, "lines", "tip")) > 50))
    code = "['xs', 'ys'].map((s) => plots()[1].views.query_one((v) => v.model.name === 'lines').glyph[s].get(n)[0])"  # noqa: E501
    for path in (10, 30, 50):
        x, y = np.round(page.pixel(1, *page.page.evaluate(f"(n) => {code}", path)))
        page.page.mouse.move(x, y, steps=2)
        page.settle(600)  # so that two clicks are no double click
        tip = page.page.locator(".bk-tooltip-content:visible").last.inner_text()
        group = tip.split("group ")[1].split()[0]
        page.page.mouse.click(x, y)
        expect(page.caption).to_contain_text(f"Group {group} holds")


def test_the_gallery_opens_a_figure_whose_zoom_travels_in_a_link(visit, small_server):
    page = visit(small_server)
    page.page.locator("nav [data-section=figures]").click()
    page.page.locator(".entries [data-figure=coverage]").click()
    page.until(lambda: np.testing.assert_(holds_data(page) == [True, True]))
    whole = page.limits(1)
    page.drag(1, (0, 0.1), (-0.3, 0.2))
    expect(page.page.get_by_text("Reset zoom")).to_be_visible()
    moved, colleague = page.limits(1), visit(page.link())
    assert moved != whole
    colleague.until(lambda: np.testing.assert_(holds_data(colleague) == [True, True]))
    colleague.until(lambda: np.testing.assert_allclose(colleague.limits(1), moved))
    colleague.press("Reset zoom")
    colleague.until(lambda: np.testing.assert_allclose(colleague.limits(1), whole))
    page.select("fe_h > -0.5")
    expect(page.page.get_by_text("Reset zoom")).to_be_hidden()


def test_the_table_scrolls_sorts_and_opens_stars(visit, small_server, small_store, table):
    page, stars = visit(small_server), table(small_store).query("chi2_red < 5")
    page.show("Stars", "Table")
    rows, name = (
        page.page.locator(".listing:visible tbody tr"),
        page.page.locator(".star:visible h2"),
    )
    page.pick_column(page.page.get_by_text("Add a column"), "teff")
    page.page.locator(".sort[data-name=teff]").click()
    ordered = stars.sort_values("teff", kind="stable").star_id.tolist()
    expect(rows.first).to_contain_text(ordered[0])
    rows.nth(2).click()
    expect(name).to_have_text(ordered[2])
    page.page.mouse.wheel(0, 23 * 1000)
    expect(rows.first).to_contain_text(ordered[1000])
    page.page.keyboard.press("End")
    expect(rows.last).to_contain_text(ordered[-1])
    page.page.keyboard.press("Enter")
    expect(name).to_have_text(ordered[-1])

    page.press("Fit and orbit")
    expect(page.caption).to_contain_text(ordered[-1])
    page.page.get_by_label("Ids", exact=True).fill(ordered[40])
    page.page.keyboard.press("Enter")
    expect(page.caption).to_contain_text(f"The one star {ordered[40]}")
