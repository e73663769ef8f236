import subprocess

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from nmf_core import ChannelModel, open_store
from tests.browser.driver import BIN


def test_a_refit_drives_every_page_and_travels(
    visit, small_server, small_store, small_catalog, table, tmp_path
):
    page, stars = visit(small_server), table(small_store)
    page.select("mg_fe < 0.15")
    page.show("Refit", "Patterns")
    page.page.get_by_label("Nd", exact=True).uncheck()
    page.page.get_by_label("Channels", exact=True).fill("3")
    page.page.get_by_label("Zero points").fill("Mg 0,02")
    page.press("Refit on the selection")
    expect(page.page.locator(".banner")).to_contain_text("Write zero points as in")
    page.page.get_by_label("Zero points").fill("Mg 0.02")
    page.press("Refit on the selection")
    expect(page.caption).to_contain_text("The patterns of R1 (bars) and of M=4 (dots)")
    expect(page.caption).to_contain_text("without Nd; Mg less 0.02 dex")

    elements = [x for x in open_store(small_store).elements if x != "Nd"]
    X, sigma = (stars[[f"{e}{x.lower()}_h" for x in elements]].astype(float) for e in ("", "e_"))
    X["mg_h"] -= 0.02
    low = stars.mg_fe < 0.15
    expected = ChannelModel(3).fit(X[low], sigma=sigma[low]).project(X, sigma=sigma)
    shown = low & (expected.chi2_red < 5)
    page.expect_count(shown.sum())
    settings = page.download("Settings of R1", tmp_path)
    page.show("Stars", "Table")
    exported = pd.read_parquet(page.download("Parquet", tmp_path))
    np.testing.assert_allclose(exported[["f1", "f2", "f3"]], expected.fractions[shown], atol=1e-3)
    assert "mg_fe < 0.15" in str(exported.attrs)

    colleague = visit(page.link())
    expect(colleague.page.get_by_role("button", name="R1", exact=True)).to_be_visible()
    colleague.expect_count(shown.sum())
    colleague.page.locator("nav").get_by_text("Explore").click()
    expect(colleague.page.locator(".patterns .name")).to_have_count(3)
    expect(colleague.page.locator(".patterns .entry b").first).to_be_attached()
    stranger = visit(small_server)
    expect(stranger.page.get_by_role("button", name="R1", exact=True)).to_have_count(0)

    command = BIN / "decoded", "precompute", small_catalog, "-o", tmp_path / "again"
    subprocess.run([*command, "--config", settings], check=True)
    np.testing.assert_allclose(
        open_store(tmp_path / "again").fractions(3), expected.fractions, atol=1e-3
    )


def test_a_slow_refit_shows_progress_holds_nobody_up_and_can_be_cancelled(
    visit, giants_server, giants_store, table
):
    page, other = visit(giants_server), visit(giants_server)
    page.show("Refit", "As M grows")
    page.page.locator("select[name=solver]").select_option("multiplicative")
    page.page.get_by_label("Channels", exact=True).fill("11")
    page.press("Refit on the selection")
    toast = page.page.locator(".toast")
    expect(toast).to_contain_text("%")
    other.select("fe_h > 0")
    other.expect_count(len(table(giants_store).query("fe_h > 0 and chi2_red < 5")))
    page.press("Cancel")
    expect(toast).to_be_hidden()
    expect(page.page.get_by_role("button", name="R1", exact=True)).to_have_count(0)
