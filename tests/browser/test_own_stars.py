"""Uploads in the browser: their corrections, and models that cannot fit them."""

import pandas as pd
from numpy.testing import assert_allclose
from playwright.sync_api import expect

from nmf_core import open_store


def test_explore_says_why_an_upload_has_no_fractions(visit, small_server, small_store, tmp_path):
    table = open_store(small_store).stars[:30].filter(regex="^(e_)?(o|mg|si|mn|fe|ni)_h$")
    table.to_csv(tmp_path / "own.csv", index=False)
    page = visit(small_server)
    page.show("Your stars", "Over the disc")
    page.page.get_by_label("Upload a table").set_input_files(tmp_path / "own.csv")
    expect(page.caption).to_contain_text("stars of own.csv")
    page.page.locator("nav").get_by_text("Explore", exact=True).click()
    banner = page.page.locator(".banner")
    page.press("5")
    expect(banner).to_contain_text("own.csv has no fractions at M=5: fewer than 7 elements.")
    page.expect_count(open_store(small_store).passing(5).sum())
    page.link()
    page.page.reload()
    page.opened()
    expect(banner).to_contain_text("own.csv has no fractions at M=5")
    page.press("4")
    expect(banner.filter(has_text="no fractions at M=5")).to_have_count(0)


def test_a_refused_table_is_corrected_by_keyboard(visit, small_server, small_store, tmp_path):
    stars = open_store(small_store).stars[:9].filter(regex="^(o|mg|si|ca|mn|fe|ni)_h$").dropna()
    stars.assign(far=1500).to_csv(tmp_path / "own.csv", index=False)
    page = visit(small_server)
    tab, keys, name = page.page, page.page.keyboard, "<i>=Smith</i>"

    def enter(field, text=""):
        field.focus()
        keys.type(text)
        keys.press("Enter")

    page.show("Your stars", "Over the disc")
    tab.get_by_label("Upload a table").set_input_files(tmp_path / "own.csv")
    enter(tab.get_by_label("One error for all of them"), "0.05")
    expect(page.caption).to_contain_text(f"The {len(stars)} stars of own.csv")
    enter(tab.locator(".columns button", has_text="far"))
    tab.get_by_label("What the column holds").select_option("distance")
    enter(tab.get_by_label("Unit", exact=True), "pc")
    expect(tab.locator(".columns li.open > button")).to_contain_text("Distance, pc")
    tab.get_by_label("Name of the table").fill(name)
    keys.press("Enter")
    expect(page.caption).to_contain_text(name)

    tab.get_by_label("Upload a table").set_input_files(tmp_path / "own.csv")
    expect(tab.locator(".tables li.open")).to_contain_text("not read")
    page.link()
    tab.reload()
    expect(page.opened().page.locator(".tables .name")).to_have_text([name, "own.csv"])
    exported = pd.read_parquet(page.download("Parquet", tmp_path))
    assert_allclose(exported[["distance", "e_mg_h"]], [[1.5, 0.05]] * len(stars), rtol=1e-6)
    page.press("Remove own.csv")
    page.press(f"Show {name}")
    expect(tab.get_by_text("Your tables are hidden")).to_be_visible()
