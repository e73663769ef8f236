import re

import pandas as pd
import pytest
from playwright.sync_api import expect

from nmf_core import open_store
from nmf_core.discovery import anomaly_trends, unusual_stars
from tests.examples import run_examples


@pytest.fixture
def tutorial(pytestconfig):
    return (pytestconfig.rootpath / "docs/tutorial.md").read_text("utf-8")


@pytest.mark.parametrize("stars", ["small", "giants"])
def test_the_dashboard_and_python_give_the_same(
    visit, request, stars, tutorial, tmp_path, monkeypatch, capsys
):
    store = request.getfixturevalue(f"{stars}_store")
    richest = unusual_stars(open_store(store), "Ce", "high")["star_id"]
    page = visit(request.getfixturevalue(f"{stars}_server"))
    page.show("Unusual", "Ranked list")
    page.choose("Element", "Ce")
    page.choose("Sign", "Too high")
    page.settle()  # the same star leads the list before, whose rows would ignore a late click
    expect(page.page.locator(".chart:not(.busy)")).to_be_visible()
    finding = page.page.locator(".findings")
    expect(finding).to_contain_text(re.compile(rf"{re.escape(richest[0])} has .* more Ce"))
    page.page.locator("tbody tr").nth(2).click()
    expect(finding).to_contain_text(re.compile(rf"{re.escape(richest[2])} has .* rank 3 of"))
    page.show("Unusual", "Artefacts and tails")
    expect(finding).to_contain_text("log g")
    page.toggle("Cut")
    page.select(re.search(r"type `(.*?)` in the", tutorial)[1])
    page.show("Stars", "Table")
    downloaded = pd.read_parquet(page.download("Parquet", tmp_path))
    page.page.locator("tbody tr").first.click()
    page.page.locator("[data-action=twins]").click()
    expect(page.caption).to_contain_text(f"most like {downloaded['star_id'][0]}")
    page.press("Clear selection")
    page.show("Unusual", "Ranked list")
    assert page.download("PDF", tmp_path).read_bytes().startswith(b"%PDF")

    (tmp_path / "data").mkdir()
    (tmp_path / "data/store").symlink_to(store)
    monkeypatch.chdir(tmp_path)
    capsys.readouterr()
    run_examples(tutorial, capsys)
    saved = pd.read_parquet("ce_rich.parquet")
    # The dashboard opens with a k that suits the store, so its groups are others.
    pd.testing.assert_frame_equal(saved.drop(columns="group"), downloaded.drop(columns="group"))
    assert (saved["ce_h_anomaly"] > 3).all()
    assert (tmp_path / "ce_rich.pdf").read_bytes().startswith(b"%PDF")


def test_the_quoted_numbers_are_those_of_the_giants(giants_store, tutorial):
    store, text = open_store(giants_store), " ".join(tutorial.split())
    richest = unusual_stars(store, "Ce", "high")
    first, last = richest.iloc[0], richest.iloc[-1]
    assert (
        f"{first.star_id}, has {first.excess:.2f} dex too much, which is {first.anomaly:.0f}σ"
        in text
    )
    assert f"the last of them is at {last.anomaly:.0f}σ" in text
    assert not store.passing()[richest["row"]].any()
    quoted = int(re.search(r"It holds (\d+) giants", text)[1])
    assert (store.column("ce_h_anomaly") > 3).sum() == pytest.approx(quoted, abs=2)
    evidence = anomaly_trends(store, "Ce", "high")["evidence"]
    assert list(evidence) == ["a drift of 0.5σ over its range"] * 2 + [""]
