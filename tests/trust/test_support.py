"""Every model is judged on its M, and says so wherever its numbers go."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import Table

from decoded_app.cli import main
from decoded_app.dashboard.sidebar import model_fields
from decoded_app.dataset import Dataset
from decoded_app.state.view_state import ViewState
from nmf_core import open_store, trust
from nmf_core.channels.support import Support, join_doubts, label_caveats
from nmf_core.export import star_table
from nmf_core.selection import Expression
from nmf_core.store.models import StarColumns
from nmf_core.store.refits import Fitter
from tests.trust.planting import COLUMNS, ELEMENTS, build, plant, refitted

NOISY_MARKER = (0.02, 0.02)
RELEASED = Path(__file__).parents[1] / "released" / "store_v1"
DOUBT = "the stars support M = 3 but not M = 4"


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    """Three planted channels and a noisy lowest element, fitted at M = 2, 3 and 4."""
    truth = plant(600, concentration=0.5, marker=NOISY_MARKER)
    return build(tmp_path_factory.mktemp("three"), truth, 2, 3, 4)


def at_the_control(store, model):
    state = ViewState(Dataset(store))
    state.set_model(model)
    return " ".join(row for row in model_fields(state) if isinstance(row, str))


def test_the_planted_m_is_found_in_nine_of_ten_samples_with_a_noisy_lowest_element():
    right = 0
    for seed in range(10):
        planted, concentration = 2 + seed % 3, (0.3, 1)[seed % 2]
        truth = plant(500, planted, seed=seed, concentration=concentration, marker=NOISY_MARKER)
        fitter = Fitter(StarColumns(truth.table), ELEMENTS, trust.Recipe())
        own, one_more = (fitter.fit(m).summary.support for m in (planted, planted + 1))
        right += (own.best, one_more.best, one_more.verdict) == (
            planted,
            planted,
            "too many channels",
        )
    assert right >= 9


def test_too_many_and_too_few_channels_are_told_apart(three):
    fewer, right, more = (three.store.summary(m) for m in (2, 3, 4))
    assert "support M = 3 but not M = 2" in fewer.doubt
    assert "blends" in fewer.caveats["not supported"]
    assert (right.doubt, right.caveats, right.support.verdict) == (None, {}, "supported")
    assert more.doubt.startswith(DOUBT)
    assert "noise" in more.caveats["not supported"]


def test_a_doubt_names_every_supported_m_and_stays_apart_from_the_solvers():
    scores = {"best": 3, "supported": (2, 3, 4), "held_out": 4.5, "best_held_out": 3.75}
    support = Support(verdict="too many channels", test_stars=100, **scores)
    about_m = (
        "the stars support M = 2, 3 or 4 but not M = 5 (held-out error 4.50, against 3.75 at "
        "M = 3), so some channels may describe noise"
    )
    doubt = join_doubts(5, support, "the fit did not converge")
    expected = {"not supported": about_m, "not determined": "the fit did not converge"}
    assert label_caveats(5, doubt, support) == expected


def test_the_verdict_is_the_same_for_a_lone_m_and_for_a_refit(three, built):
    alone = built(three.truth, 4).store.summary(4)
    refit = refitted(three.store, n_channels=4).summary("R")
    assert alone.support == refit.support == three.store.summary(4).support
    assert alone.doubt.startswith(DOUBT)


def test_a_refit_is_judged_on_its_own_training_stars(built):
    table = plant(1200, marker=NOISY_MARKER).table
    truth = plant(1200, 4, marker=NOISY_MARKER)
    simpler = truth.table["teff"] > 4600
    truth.table.loc[simpler] = table.assign(teff=truth.table["teff"])[simpler]
    store = built(truth, 3).store
    assert store.summary(3).support.verdict == "too few channels"
    refit = refitted(store, selection=Expression(expression="teff > 4600"))
    assert refit.summary("R").support.verdict == "supported"


def test_stars_of_one_channel_do_not_support_two(built):
    support = built(plant(500, 1, marker=NOISY_MARKER), 2).store.summary(2).support
    assert (support.verdict, support.best) == ("too many channels", 1)


def test_gaps_do_not_hide_the_planted_m(built):
    truth = plant(800, marker=NOISY_MARKER)
    gaps = np.random.default_rng(0).random((800, len(COLUMNS))) < 0.15
    truth.table[COLUMNS] = truth.table[COLUMNS].mask(gaps)
    store = built(truth, 2, 3).store
    assert [store.summary(m).support.verdict for m in (2, 3)] == ["too few channels", "supported"]


def test_too_few_stars_to_judge_is_a_doubt(built):
    summary = built(plant(25)).store.summary(3)
    assert "too few stars to test" in summary.doubt
    assert "not tested" in summary.caveats


def test_a_solvers_doubt_stands_beside_the_verdict(three):
    summary = refitted(three.store, n_channels=2, solver="multiplicative").summary("R")
    assert list(summary.caveats) == ["not supported", "not determined"]
    assert summary.doubt == "; ".join(summary.caveats.values())


def test_the_four_channels_of_the_mock_are_supported(small_store):
    store = open_store(small_store)
    assert [store.summary(m).support.verdict for m in (4, 5)] == ["supported", "too many channels"]


def test_the_m_control_shows_the_verdict(three):
    assert f"not supported: {DOUBT}" in at_the_control(three.store, 4)
    assert "These channels" not in at_the_control(three.store, 3)


@pytest.mark.parametrize("ending", ["csv", "ecsv", "fits", "parquet"])
def test_every_export_carries_the_doubt(three, tmp_path, capsys, ending):
    def exported(m):
        path = tmp_path / f"m{m}.{ending}"
        assert not main(["export", str(three.store.path), "-M", str(m), "-o", str(path)])
        read = {
            "csv": lambda: str(set(pd.read_csv(path).get("model_doubt", []))),
            "ecsv": lambda: str(Table.read(path).meta["caveats"]),
            "fits": lambda: fits.getheader(path, 1)["PROVNANC"],
            "parquet": lambda: str(pd.read_parquet(path).attrs["caveats"]),
        }
        return "not supported" in read[
            ending
        ](), f"NOT SUPPORTED: {DOUBT}" in capsys.readouterr().out

    assert exported(4) == (True, True)
    assert exported(3) == (False, False)


def test_the_other_commands_carry_the_doubt(three, tmp_path, capsys):
    store = str(three.store.path)
    project = ["project", store, str(three.catalog), "-M", "4", "-o", str(tmp_path / "p.csv")]
    for command in (["info", store], project):
        assert not main(command)
        assert f"NOT SUPPORTED: {DOUBT}" in capsys.readouterr().out
    assert not main(["report", store, "-M", "4", "-o", str(tmp_path / "report")])
    assert f"are not supported: {DOUBT}" in (tmp_path / "report" / "report.html").read_text()


def test_a_released_store_does_not_pass_for_judged(capsys):
    store = open_store(RELEASED)
    assert store.summary(3).support is None
    assert "not tested" in star_table(store, 3).attrs["caveats"]
    assert "not tested" in at_the_control(store, 3)
    assert not main(["info", str(RELEASED)])
    assert capsys.readouterr().out.count("NOT TESTED") == 2
    assert trust.refit(store, trust.Recipe.of(store, 3)).summary.support.test_stars == 62
