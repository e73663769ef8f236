import re

import pandas as pd
from playwright.sync_api import expect

from tests.examples import run_examples


def test_the_dashboard_and_python_give_the_same(
    visit, small_server, small_store, tmp_path, monkeypatch, capsys, pytestconfig
):
    tutorial = (pytestconfig.rootpath / "docs/tutorial.md").read_text("utf-8")
    page = visit(small_server)
    page.toggle("Cut")
    page.set_axis(4, "y", "chi2_red")
    page.select(re.search(r"type `(.*?)` in the", tutorial)[1])
    page.name_selection("accreted")
    page.show("Compare", "Two subsets")
    page.choose("Control", "Matched in [Fe/H], [Mg/Fe]")
    expect(page.caption).to_contain_text("matched")
    page.show("Stars", "Table")
    page.page.locator("tbody tr").first.click()
    expect(page.caption).to_contain_text("The one star")
    downloaded = pd.read_parquet(page.download("Parquet", tmp_path))

    (tmp_path / "data").mkdir()
    (tmp_path / "data/demo").symlink_to(small_store)
    monkeypatch.chdir(tmp_path)
    run_examples(tutorial, capsys)
    pd.testing.assert_frame_equal(pd.read_parquet("accreted.parquet"), downloaded)
    assert (tmp_path / "accreted.pdf").read_bytes().startswith(b"%PDF")
