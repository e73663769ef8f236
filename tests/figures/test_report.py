import re
from html import unescape

import pandas as pd
import pytest

from decoded_app.cli import main
from decoded_app.dataset import Dataset
from decoded_app.figures.gallery import PAPER_FIGURES
from decoded_app.report import report_files
from decoded_app.report.headlines import headlines
from decoded_app.report.report_files import blank_entries, fill_entry
from decoded_app.state.snapshot import Snapshot
from nmf_core import open_store
from nmf_core.analysis import PUBLISHED
from nmf_core.precompute import precompute
from nmf_core.settings import Settings


def test_a_report_holds_all_thirty_figures(small_store, tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    assert main(["report", str(small_store), "-o", str(tmp_path), "-k", "60"]) == 0
    assert "Wrote 35 figures of SYNTHETIC stars" in capsys.readouterr().out
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    numbers = {n.rstrip("ab") for n in re.findall(r'<figure id="(.*?)"', page)}
    assert numbers == {*PAPER_FIGURES, "A.1", "A.2", "A.3", "A.4", "A.5"}
    for finding in ("the channels predict", "other elements predict", "match within their errors"):
        assert finding in page
    assert all(address.startswith("data:") for address in re.findall(r'(?:src|href)="(.{9})', page))
    assert "no star is real" in page
    files = [len(list(tmp_path.glob(f"*.{kind}"))) for kind in ("pdf", "png", "csv")]
    assert files == [36, 36, 37]  # the error budget is only a table
    assert (tmp_path / "notes.txt").read_text() == "mine"

    chi2 = pd.read_parquet(small_store / "channels_4.parquet")["chi2_red"]
    row = re.search(r"Reduced χ² < 3 \(%\)</td>\s*<td[^>]*><b>(.*?)</b>", unescape(page))
    assert float(row[1]) == pytest.approx(100 * (chi2 < 3).mean(), abs=0.05)


@pytest.fixture(scope="module")
def giants(giants_store):
    dataset = Dataset(open_store(giants_store))
    return Snapshot.of(dataset)


@pytest.fixture(scope="module")
def numbers(giants):
    return {line.key: line for line in headlines(giants)}


def entry(number, choices):
    (blank,) = (entry for entry in blank_entries() if entry.number == number)
    return fill_entry(blank, choices)


def test_the_giants_give_their_reference_numbers(numbers):
    value = {key: line.estimate.value for key, line in numbers.items()}
    assert value["stars"] == 47_819
    assert value["below_5"] == pytest.approx(89.7, abs=0.05)
    assert value["chi2_mode"] == pytest.approx(1.1, abs=0.05)
    assert value["metal_poor_failures"] == pytest.approx(26, abs=1)
    assert value["crossover_mg_fe"] == pytest.approx(0.03, abs=0.01)


def test_every_number_has_its_stars_and_an_error_or_a_reason(numbers):
    assert set(numbers) == {published.key for published in PUBLISHED}
    for key, line in numbers.items():
        found = line.estimate
        if found.value is None:
            assert found.remark.strip().endswith("."), key
        elif not key.endswith(("stars", "elements", "groups")):
            assert found.interval[0] < found.value < found.interval[1], key
            assert re.search(r"\d (stars|groups)", found.basis), key


def test_the_valley_needs_no_orbit_or_age(giants, numbers):
    found = numbers["alpha_valley"].estimate
    assert (found.value, found.basis) == (pytest.approx(0.212, abs=0.001), "42,900 stars")
    by_age, _, by_alpha = entry("II.3", giants).chart.plots[:3]
    assert (by_alpha.title, by_alpha.count.stars) == ("α valley at 0.21", (42_900,))
    assert by_age.count.stars == (11_892,)
    assert entry("II.5", giants).chart.plots[0].count.groups > 400


def test_a_sample_of_the_papers_limits_only_the_orbits(giants):
    store = giants.store
    near = store.passing() & (abs(store.column("z")) < 1.5) & (store.column("R") < 20)
    near &= store.column("e_parallax") < 0.2 * store.column("parallax")
    assert entry("II.1a", giants).chart.plots[0].count.stars == (near.sum(),)
    assert "lower k, such as -k 20." in entry("II.7", giants).reason


def test_a_rate_from_a_handful_of_stars_is_withheld(giants, numbers):
    found, store = numbers["eccentric_failures"].estimate, giants.store
    few = store.column("chi2_red")[(store.column("L_z") < 1000) & (store.column("ecc") > 0.5)]
    quoted = f"{(few >= 5).sum()} of {len(few)}"
    assert found.value is None and f"{quoted} stars" in found.remark
    assert f"{quoted} (too few for a rate)" in entry("I.10", giants).chart.notes[0]


def test_numbers_that_the_scale_decides_have_their_range(giants, numbers):
    assert numbers["prompt_dominant"].scale_range == "60.9 to 75.3"
    assert "75.3%, or in 60.9%" in " ".join(entry("I.13a", giants).chart.notes)
    crossover = numbers["crossover_mg_fe"]
    assert crossover.estimate.value < 0.05 < crossover.at_peak.value  # Paper I's lies between
    for key in ("crossover_age", "groups", "group_size", "mono_age_share", "age_dispersion"):
        assert numbers[key].at_peak.value not in (None, numbers[key].estimate.value)
    assert numbers["alpha_valley"].scale_range == numbers["below_5"].scale_range == ""


def test_a_store_without_orbits_keeps_its_chemical_and_age_results(small_store, tmp_path):
    stars = open_store(small_store).stars
    kept = [name for name in stars if re.fullmatch(r"(e_)?([a-z]{1,2}_h|age)", name)]
    stars[kept].to_parquet(tmp_path / "bare.parquet")
    settings = Settings(cuts="none", channels=(4,))
    precompute(tmp_path / "bare.parquet", tmp_path / "store", settings=settings)
    dataset = Dataset(open_store(tmp_path / "store"))
    choices = Snapshot.of(dataset, k=60)
    found = {line.key: line.estimate for line in headlines(choices)}
    assert found["groups"].value == 60 and found["mono_age_share"].value is not None
    assert "no orbits" in found["low_L_z_failures"].remark
    assert "all heights are used" in found["transition_age"].remark
    assert len(entry("II.3", choices).chart.plots) == 6
    assert re.search("no orbits.* --join a file", entry("II.1a", choices).reason)


def test_a_doubt_stands_above_the_numbers_and_on_each_figure(small_store, tmp_path, monkeypatch):
    few = [entry for entry in blank_entries() if entry.number == "I.4"]
    monkeypatch.setattr(report_files, "blank_entries", lambda: few)
    monkeypatch.setattr(report_files, "headlines", lambda *_: [])
    store = open_store(small_store)
    doubted = next(m for m in store.channel_counts if store.summary(m).doubt)
    (entry,) = report_files.write_report(store, tmp_path, doubted, k=20)
    page = unescape((tmp_path / "report.html").read_text(encoding="utf-8"))
    top = page[: page.index('id="headlines"')]
    assert all(clause in top for clause in store.summary(doubted).caveats.values())
    assert f"The channels at M = {doubted} are in doubt" in top
    assert store.summary(doubted).doubt in entry.chart.warning


def test_a_later_report_leaves_no_figure_of_an_earlier_one(small_store, tmp_path, monkeypatch):
    few = [entry for entry in blank_entries() if entry.number in ("I.2", "II.6")]
    monkeypatch.setattr(report_files, "blank_entries", lambda: few)
    store = open_store(small_store)
    report_files.write_report(store, tmp_path, k=20)
    assert (tmp_path / "II-06_paths.pdf").exists()
    report_files.write_report(store, tmp_path, k=5000)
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
