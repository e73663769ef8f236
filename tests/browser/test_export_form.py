"""The export form gives the chosen columns at the size that it shows, beside the websocket."""

import pandas as pd
import pytest
from playwright.sync_api import expect


def test_an_export_has_the_chosen_columns_and_the_size_shown(
    visit, small_server, small_store, table, tmp_path
):
    page, stars = visit(small_server), table(small_store).query("chi2_red < 5")
    addresses = []
    page.page.on("download", lambda download: addresses.append(download.url))
    page.select("light = mg_h - fe_h")
    page.show("Stars", "Table")
    page.page.get_by_label("Columns to export").select_option("own")
    for word in ("light", "f4", "teff"):
        page.press("Add a column to the export")
        page.page.keyboard.type(word)
        page.page.keyboard.press("Enter")
        expect(page.page.get_by_label(f"Do not add {word}")).to_be_visible()
    page.press("Do not add teff")
    summary = page.page.get_by_label("Size of the export")
    expect(summary).to_have_text(f"{len(stars):,} rows, 4 columns")
    shown = page.page.get_by_role("button", name="CSV", exact=True).locator("small").inner_text()
    path = page.download("CSV", tmp_path)
    assert int(shown.removesuffix(" kB")) == pytest.approx(path.stat().st_size / 1000, rel=0.15)
    exported = pd.read_csv(path)
    assert list(exported) == ["star_id", "light", "f4", "synthetic"]
    assert exported["light"].to_numpy() == pytest.approx(stars.mg_fe.to_numpy(), abs=1e-6)
    assert addresses[0].startswith(f"{small_server}app/download/")
    assert page.page.request.get(addresses[0]).status == 404

    page.press("3")  # which has no f4
    expect(summary).to_contain_text("3 columns")
