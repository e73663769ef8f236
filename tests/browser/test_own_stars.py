"""An upload that some models cannot fit, in the browser."""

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
    page.page.reload()
    page.opened()
    expect(banner).to_contain_text("own.csv has no fractions at M=5")
    page.press("4")
    expect(banner.filter(has_text="no fractions at M=5")).to_have_count(0)
