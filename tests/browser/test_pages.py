"""The pages of figures, under the mouse."""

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


@pytest.mark.parametrize("server", ["small_server", "giants_server"])
def test_every_figure_is_drawn_or_explained(visit, request, server):
    page = visit(request.getfixturevalue(server))
    page.enter("Groups, k", "20")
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
                page.until(lambda: np.testing.assert_(all(holds_data(page))))
                assert holds_data(page) or page.page.locator(".listing td").count(), figure.key
    assert explained == {"star", "guests_over_the_disc", "guest_fits", "missing_elements"}


def test_a_figure_follows_the_view_and_downloads(visit, small_server, small_store, table, tmp_path):
    page, stars = visit(small_server), table(small_store, 3)
    page.show("Sample", "Cuts")
    page.press("Paper I vertical sample")
    near = stars[stars.R.between(6, 11) & (stars.z.abs() < 1) & (table(small_store).chi2_red < 5)]
    near = near[(near.parallax > 0) & (near.e_parallax < 0.2 * near.parallax)]
    page.expect_count(len(near))
    page.show("Trends", "Mean fractions")
    page.choose("Against", "R (kpc)")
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
def test_clicking_a_group_selects_its_stars(visit, small_server, small_store, figure):
    page, labels = visit(small_server), open_store(small_store).groups(4, 8).labels
    page.enter("Groups, k", "8")
    page.show("Groups", figure)
    page.until(lambda: np.testing.assert_(holds_data(page) and all(holds_data(page))))
    page.settle(1500)
    if figure == "Paths":
        code = "['xs', 'ys'].map((s) => plots()[0].views.query_one((v) => v.model.name === 'lines').glyph[s].get(3).at(-1))"  # noqa: E501
        place, tip = page.page.evaluate(code), page.column(0, "lines", "tip")[3]
    else:
        *place, tip = (page.column(0, "points", name)[3] for name in ("x", "y", "tip"))
        expect(page.hover(0, *place)).to_contain_text(tip)
    page.page.mouse.click(*page.pixel(0, *place))
    page.expect_count(np.sum(labels == int(tip.split()[1])))
    expect(page.caption).to_contain_text("1 group that")
