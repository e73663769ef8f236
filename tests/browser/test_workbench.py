"""From noticing something to a list of stars that a colleague can have too."""

import subprocess
import sys

import numpy as np
import pandas as pd
from astropy.table import Table
from matplotlib.path import Path
from playwright.sync_api import expect

from tests.browser.driver import BIN


def test_from_a_clump_to_the_same_stars_everywhere(
    visit, small_server, small_store, table, tmp_path
):
    page, stars = visit(small_server), table(small_store)
    page.toggle("Cut")
    page.expect_count(len(stars))
    page.set_axis(4, "y", "chi2_red")
    expect(page.view(4).locator(".picker.y .label")).to_have_text("Reduced χ²")
    page.set_drag("Lasso")
    page.drag(4, (-400, 5), (700, 5), (800, 20), (600, 70), (-400, 70))
    expect(page.page.locator(".brushes button")).to_have_count(1)
    corners = [(x, np.log(y)) for x, y in page.outline(4)]
    odd = stars[Path(corners).contains_points(np.column_stack([stars.L_z, np.log(stars.chi2_red)]))]
    assert len(odd) > 30
    page.expect_count(len(odd))
    page.name_selection("<i>accreted</i>")

    page.show("Compare", "Two subsets")
    page.choose("These stars", "“<i>accreted</i>”")
    expect(page.caption).to_contain_text(f"<i>accreted</i> ({len(odd)} stars) less all other stars")
    difference = odd.fe_h.mean() - stars.drop(odd.index).fe_h.mean()
    iron = page.page.locator("tr", has=page.page.get_by_role("cell", name="[Fe/H]", exact=True))
    expect(iron).to_contain_text(f"{difference:.3f} ±".replace("-", "−"))

    page.show("Stars", "Table")
    for order in ("▲", "▼"):
        page.page.locator("th button", has_text="Reduced χ²").click()
        expect(page.page.locator("th", has_text="Reduced χ²")).to_contain_text(order)
    ranked = odd.sort_values("chi2_red", ascending=False)
    star, row = ranked.iloc[5], page.page.locator("tbody tr").nth(5)
    expect(row).to_contain_text(star.star_id)
    row.click()
    expect(page.page.locator(".star h2")).to_have_text(star.star_id)
    page.page.locator(".star [data-action=details]").click()
    expect(page.caption).to_contain_text(
        f"{star.star_id}, with a reduced χ² of {star.chi2_red:.2f}"
    )
    expect(page.page.locator("tbody tr")).to_have_count(10)

    exported = Table.read(page.download("FITS", tmp_path))
    assert exported["L_z"].unit == "kpc km/s"
    assert [s.strip() for s in exported["star_id"]] == list(odd.star_id)
    expression = page.page.get_by_label("Expression").input_value()
    view, script = page.download("Save view", tmp_path), page.download("Script", tmp_path)
    link = page.link()

    def ids_from(*command):
        subprocess.run(command, cwd=tmp_path, check=True)
        path = tmp_path / "stars.parquet"
        ids = list(pd.read_parquet(path).star_id)
        path.unlink()
        return ids

    export = BIN / "decoded", "export", small_store, "-o", "stars.parquet"
    assert ids_from(*export, "--view", view) == list(odd.star_id)
    assert ids_from(*export, "--where", expression) == list(odd.star_id)
    assert ids_from(sys.executable, script, small_store) == list(odd.star_id)
    assert (tmp_path / "figure.pdf").stat().st_size > 10_000

    colleague = visit(link)
    colleague.expect_count(len(odd))
    expect(colleague.caption).to_contain_text(star.star_id)
    expect(colleague.page.locator(".subset .label")).to_have_text("<i>accreted</i>")
    (tmp_path / "theirs").mkdir()
    theirs = pd.read_parquet(colleague.download("Parquet", tmp_path / "theirs"))
    assert list(theirs.star_id) == list(odd.star_id)


def test_filters_subsets_and_a_reload(visit, small_server, small_store, table, tmp_path):
    page, stars = visit(small_server), table(small_store).query("chi2_red < 5")
    page.select("fe_h < -0.6 and abs(z) < 1")
    poor = stars.query("fe_h < -0.6 and abs(z) < 1")
    page.expect_count(len(poor))
    page.select("fe_h < -0.6 && z > 0")
    expect(page.page.locator(".filters .warning")).to_contain_text("write and")
    page.expect_count(len(poor))
    page.name_selection("poor")
    page.press("Invert")
    page.expect_count(len(stars) - len(poor))
    page.press("Undo")
    page.expect_count(len(poor))
    page.press("Clear selection")
    page.press("Overlay poor")
    page.select("light = mg_h - al_h")
    expect(page.page.get_by_label("Formula of light")).to_have_value("mg_h - al_h")
    page.set_axis(0, "y", "=mg_h - al_h")
    expect(page.view(0).locator(".picker.y .label")).to_have_text("light")
    page.set_drag("Zoom")
    page.drag(0, (6, -0.1), (10, 0.2))
    link, limits = page.link(), page.limits(0)
    view = page.download("Save view", tmp_path)
    assert page.download_view(0, "PNG", tmp_path).read_bytes().startswith(b"\x89PNG")

    def expect_the_same(page):
        expect(page.view(0).locator(".picker.y .label")).to_have_text("light")
        page.until(lambda: np.testing.assert_allclose(page.limits(0), limits))
        seen = poor[poor.R.between(*limits[0]) & (poor.mg_h - poor.al_h).between(*limits[1])]
        np.testing.assert_allclose(page.column(0, "overlays rings", "x"), seen.R, rtol=1e-6)

    expect_the_same(page.open(link))
    page.open(small_server)
    page.page.get_by_label("Open view").set_input_files(view)
    expect_the_same(page)
    page.open(link[:-40])
    expect(page.page.locator(".banner")).to_contain_text("cut short")


def test_ids_points_and_ready_made_views(visit, small_server, small_store, table):
    page, stars = visit(small_server), table(small_store).query("chi2_red < 5")
    page.press("Channels in two minutes →")
    page.press("Try a worked example →")
    page.press("Open The outer disc")
    page.expect_count(len(stars.query("R > 11 and abs(z) < 3")))
    expect(page.page.locator(".example")).to_contain_text("does the disc flare?")
    page.open_section("Guide")
    page.press("Glossary")
    page.page.get_by_label("Search the glossary").fill("vertical action")
    page.page.keyboard.press("Enter")
    expect(page.page.locator(".guide td:first-child")).to_have_text(["J_z"])

    page.show("Stars", "Table")
    star = stars.query("7 < R < 9 and abs(z) < 1").iloc[0]
    page.page.get_by_label("Ids", exact=True).fill(f"Gaia DR3 {star.gaia_id}\n<b>nobody</b>")
    page.press("Select these ids")
    page.expect_count(1)
    expect(page.page.get_by_label("Not found")).to_have_value("<b>nobody</b>")
    page.open_section("Explore")
    expect(page.view(0).locator(".caption")).to_have_text("1 in view")
    page.page.mouse.click(*page.pixel(0, star.R, star.z))
    expect(page.page.locator(".panel-slot")).to_contain_text(star.star_id)


def test_own_stars_and_a_link_from_another_store(
    visit, giants_server, small_server, real_data, tmp_path
):
    page = visit(giants_server)
    page.show("Your stars", "Over the disc")
    (tmp_path / "notes.csv").write_text("a,b\n1,2\n")
    page.page.get_by_label("Upload a table").set_input_files(tmp_path / "notes.csv")
    expect(page.page.locator(".uploads .status")).to_contain_text("No [X/H] columns were found")
    page.page.get_by_label("Upload a table").set_input_files(real_data / "galah_dr3_halo.fits")
    expect(page.caption).to_contain_text("stars of galah_dr3_halo.fits")
    projected = pd.read_parquet(page.download("Parquet", tmp_path))
    np.testing.assert_allclose(
        page.column(1, "points", "y")[:50], projected.chi2_red[:50], rtol=1e-6
    )
    page.show("Your stars", "Missing elements")
    expect(page.page.locator("tbody tr").first).to_contain_text("S")

    elsewhere = visit(small_server + "app?" + page.link().split("?")[1])
    expect(elsewhere.page.locator(".banner")).to_contain_text("made on another store")
    expect(elsewhere.page.locator(".banner")).to_contain_text("which it does not include")
