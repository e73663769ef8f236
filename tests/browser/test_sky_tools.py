"""Pasted positions, VOTables, an upload's offsets and TOPCAT, in the browser."""

import pytest
from astropy.table import Table
from numpy.testing import assert_array_equal
from playwright.sync_api import expect

from nmf_core import open_store
from tests.browser.driver import decoded_serve
from tests.samp_hub import StandIn, lock_variable, private_hub


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("hub")


@pytest.fixture(scope="module")
def url(small_store, folder):
    with decoded_serve(small_store, SAMP_HUB=lock_variable(folder), HOME=str(folder)) as (url, _):
        yield url


def test_pasted_positions_go_to_a_votable_and_to_topcat_and_back(visit, url, small_store, folder):
    store = open_store(small_store)
    stars = store.stars[store.passing()].dropna(subset=["ra", "star_id"])[:5]
    page = visit(url)
    page.show("Stars", "Table")
    places = (stars[["ra", "dec"]] + [0, 2 / 3600]).to_csv(index=False)
    page.page.get_by_label("Ids", exact=True).fill(places + "00:42:44.3 +41:16:09")
    page.page.get_by_label("Radius in arcsec").fill("3")
    page.press("Select these positions")
    page.expect_count(5)
    expect(page.page.locator(".banner")).to_contain_text("5 of 6 positions match within 3 arcsec")
    expect(page.page.get_by_label("Not found")).to_have_value("10.684583 +41.269167")
    assert_array_equal(Table.read(page.download("VOTable", folder))["ra"], stars["ra"])

    page.press("Send to TOPCAT")
    expect(page.page.locator(".banner")).to_contain_text("TOPCAT is not running")
    with private_hub(folder) as hub, StandIn(hub) as topcat:
        page.press("Send to TOPCAT")
        expect(page.page.get_by_text("TOPCAT has 5 of the stars")).to_be_visible()
        assert_array_equal(topcat.tables[0][2]["ra"], stars["ra"])
        topcat.select([1, 3])
        expect(page.page.get_by_text("topcat_1", exact=True)).to_be_visible()
    page.select("topcat_1")
    page.expect_count(2)


def test_an_uploads_offsets_are_shown(visit, url, small_store, tmp_path):
    stars = open_store(small_store).stars[:30].filter(regex="^star_id$|_h$")
    stars.assign(k_h=stars["k_h"] + 0.2).to_csv(tmp_path / "own.csv", index=False)
    page = visit(url)
    page.show("Your stars", "Over the disc")
    page.page.get_by_label("Upload a table").set_input_files(tmp_path / "own.csv")
    expect(page.page.get_by_text("Subtracted from [X/H], in dex: K +0.200.")).to_be_visible()
