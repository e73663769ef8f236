"""A figure's HTML file, opened with the network off."""

import numpy as np
import pytest
from playwright.sync_api import expect

from decoded_app.notebook import open_view
from tests.browser.driver import Plots

AWKWARD = "</script>$$a$$ {x} <b>"


@pytest.fixture
def opened(browser, tmp_path):
    page = Plots(browser)

    def opened(view, figure, **options):
        view.save_figure(path := tmp_path / "figure.html", figure, **options)
        page.page.context.set_offline(True)
        page.page.goto(path.as_uri())
        page.page.wait_for_function("window.Bokeh?.documents[0]?.is_idle")
        return page

    yield opened
    page.close()
    assert page.problems == []


def selected(page, place):
    code = """(place) => plots()[place].model.renderers.flatMap(({ data_source }) =>
        Array.from(data_source.selected.indices, (index) => data_source.data.key[index]))"""
    return page.page.evaluate(code, place)


def test_a_box_marks_the_same_stars_in_other_plots(opened, small_store, table):
    view = open_view(small_store)
    view.select("age > 10")
    view.state.rename("f1", AWKWARD)
    page = opened(view, "fraction_maps")
    expect(page.page.get_by_text("Synthetic data: no star is real")).to_be_visible()
    expect(page.page.get_by_text(f"f1 ({AWKWARD})", exact=True)).to_be_visible()

    page.drag(0, (7, -1), (10, 1))
    stars = table(small_store).query("age > 10 and chi2_red < 5")

    def within(margin):
        near = (abs(stars.R - 8.5) < 1.5 + 2 * margin) & (abs(stars.z) < 1 + 2 * margin)
        return set(stars.index[near])

    def check():
        assert len(within(-0.1)) > 50
        assert within(-0.1) <= set(selected(page, 1)) <= within(0.1)

    page.until(check)
    before = np.ptp(page.limits(0)[0])
    page.page.mouse.wheel(0, -300)
    page.page.wait_for_function(
        "span => plots()[0].model.x_range.end - plots()[0].model.x_range.start < span", arg=before
    )


def test_a_map_tells_the_numbers_of_the_cell_under_the_pointer(opened, small_store):
    view = open_view(small_store)
    cells = view.chart("fraction_maps").plots[0].marks[0].cells
    page = opened(view, "fraction_maps")
    row, column = np.unravel_index(cells.counts.argmax(), cells.counts.shape)
    page.page.mouse.move(*page.pixel(0, cells.x.centres[column], cells.y.centres[row]), steps=2)
    tooltip = page.page.locator(".bk-tooltip-content:visible")
    expect(tooltip).to_contain_text(f"{cells.values[row, column]:.4g}")
    expect(tooltip).to_contain_text(f"stars: {cells.counts[row, column]}")
