import re
from html import unescape

import pandas as pd
import pytest

from decoded_app.cli import main
from decoded_app.dataset import Dataset
from decoded_app.figures.choices import Choices
from decoded_app.figures.papers import PAPER_FIGURES
from decoded_app.report import writer
from decoded_app.report.contents import blank_entries, fill_entry, headlines
from nmf_core import open_store


def test_a_report_holds_all_thirty_figures(small_store, tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    assert main(["report", str(small_store), "-o", str(tmp_path), "-k", "60"]) == 0
    assert "Wrote 30 figures of SYNTHETIC stars" in capsys.readouterr().out
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert {n.rstrip("ab") for n in re.findall(r'<figure id="(.*?)"', page)} == set(PAPER_FIGURES)
    assert all(address.startswith("data:") for address in re.findall(r'(?:src|href)="(.{9})', page))
    assert "no star is real" in page
    assert [len(list(tmp_path.glob(f"*.{kind}"))) for kind in ("pdf", "png", "csv")] == [32] * 3
    assert (tmp_path / "notes.txt").read_text() == "mine"

    chi2 = pd.read_parquet(small_store / "channels_4.parquet")["chi2_red"]
    row = re.search(r"Reduced χ² < 3 \(%\)</td>\s*<td[^>]*><b>(.*?)</b>", unescape(page))
    assert float(row[1]) == pytest.approx(100 * (chi2 < 3).mean(), abs=0.05)


def test_the_giants_give_their_published_numbers_or_a_reason(giants_store):
    dataset = Dataset(open_store(giants_store))
    choices = Choices.of(dataset.store)
    entries = [fill_entry(entry, dataset, choices) for entry in blank_entries()]
    numbers = {line.quantity: line.value for line in headlines(entries, dataset, choices)}
    assert numbers["Stars"] == 47_819
    assert numbers["Reduced χ² < 5"] == pytest.approx(89.7, abs=0.05)
    assert numbers["Mode of reduced χ²"] == pytest.approx(1.1, abs=0.05)
    assert numbers["Failures at [Fe/H] < -0.6"] == pytest.approx(26, abs=1)
    assert numbers["Prompt/delayed crossover in [Mg/Fe]"] == pytest.approx(0.03, abs=0.01)
    reasons = {entry.number: entry.reason for entry in entries if entry.chart is None}
    assert "lower k" in reasons["II.7"]


def test_a_later_report_leaves_no_figure_of_an_earlier_one(small_store, tmp_path, monkeypatch):
    few = [entry for entry in blank_entries() if entry.number in ("I.2", "II.6")]
    monkeypatch.setattr(writer, "blank_entries", lambda: few)
    store = open_store(small_store)
    writer.write_report(store, tmp_path, k=20)
    assert (tmp_path / "II-06_paths.pdf").exists()
    writer.write_report(store, tmp_path, k=5000)
    assert not (tmp_path / "II-06_paths.pdf").exists()
    assert "lower k" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "cause"),
    [([], "not part of a report"), (["-M", "9"], "no model"), (["-k", "1"], "k must be")],
)
def test_bad_input_changes_nothing(small_store, tmp_path, capsys, options, cause):
    own = tmp_path / ("other.html" if options else "report.html")
    own.write_text("mine")
    assert main(["report", str(small_store), "-o", str(tmp_path), *options]) == 1
    assert cause in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [own] and own.read_text() == "mine"
