"""`explore`, and reading and changing its view from Python."""

import runpy
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from astropy.table import MaskedColumn, Table
from astropy.units import km
from pandas.testing import assert_frame_equal

from decoded_app.charts.chart_files import chart_files
from decoded_app.figures.script import python_script
from decoded_app.notebook import HiddenStarsWarning, ViewAxis, ViewSpec, explore, open_view
from nmf_core import InputError, open_store

pytestmark = pytest.mark.filterwarnings("ignore::decoded_app.notebook.HiddenStarsWarning")


@pytest.fixture(scope="module")
def frame(small_store):
    """Shuffled, with a repeated index. Of 430 rows, 20 fail a cut and 30 are poorer repeats."""
    stars = open_store(small_store).stars.dropna(subset="sdss_id")[:400]
    stars = stars.filter(regex="_h$|^sdss_id$").assign(snr=200.0, kept=np.arange(400) >= 20)
    stars.loc[~stars["kept"], "snr"] = 10.0
    repeats = stars[100:130].assign(snr=150.0, kept=False)
    rows = pd.concat([stars, repeats]).sample(frac=1, random_state=0)
    return rows.set_axis([f"row {n % 300}" for n in range(len(rows))])


@pytest.fixture(scope="module")
def explored(frame):
    return explore(frame, channels=(3, 4), k=5)


@pytest.fixture
def view(explored):
    explored.selection = None
    explored.set(model=4, use_chi2_cut=False)
    return explored


def test_the_mask_and_the_table_are_over_the_callers_own_rows(view, frame):
    np.testing.assert_array_equal(view.mask, frame["kept"])
    view.select("fe_h < -0.2")
    expected = frame["kept"] & (frame["fe_h"] < -0.2)
    np.testing.assert_array_equal(view.mask, expected)
    pd.testing.assert_series_equal(view.table()["sdss_id"], frame["sdss_id"][view.mask])
    view.set(chi2_limit=1)
    assert 0 < view.mask.sum() == len(view.table()) < expected.sum()


def test_a_mask_selects_and_says_which_rows_are_no_stars(view, frame):
    rich = frame["mg_h"] > 0
    with pytest.warns(HiddenStarsWarning, match=f"{(rich & ~frame['kept']).sum()} of the"):
        view.mask = rich
    np.testing.assert_array_equal(view.mask, rich & frame["kept"])
    view.select(MaskedColumn(np.ones(430, bool), mask=frame["fe_h"] > 0.1))
    np.testing.assert_array_equal(view.mask, rich & frame["kept"] & ~(frame["fe_h"] > 0.1))
    for wrong in (rich[::-1], rich.to_numpy()[1:], np.flatnonzero(rich)):
        with pytest.raises(InputError, match="mask"):
            view.mask = wrong


def test_a_table_that_is_sorted_afterwards_gets_no_mask_and_nothing_is_written(
    frame, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    table = Table.from_pandas(frame)
    view = explore(table, channels=2, use_chi2_cut=False)
    table["added"], table["o_h"][0] = 1, 0.123
    assert list(view.table().index) == list(np.flatnonzero(view.mask))
    table.sort("fe_h")
    with pytest.raises(InputError, match="has been sorted"):
        _ = view.mask
    assert list(tmp_path.iterdir()) == []


def test_a_table_that_the_cut_has_emptied_says_so(giants_store):
    view = open_view(giants_store)
    view.select("ce_fe > 0.6")
    for read in (view.table, lambda: view.mask):
        with pytest.warns(HiddenStarsWarning, match="hides 243 of the 243 selected"):
            read()
    assert view.table().attrs["hidden_by_cut"] == 243 and "hides 243" in repr(view)
    view.set(use_chi2_cut=False)
    with warnings.catch_warnings(action="error"):
        assert len(view.table()) == view.mask.sum() == 243


def test_axes_and_models_are_set_from_python(view):
    view.set(planes=[("fe_h", "mg_h - mn_h"), ("f1", "f2", "histogram")], colour_column="al_fe")
    view.set_plane(3, ViewAxis("chi2_red", log=True), "f3")
    view.set(model=3)
    assert [plane.kind for plane in view.state.planes] == ["map", "histogram", "map"]
    chart = view.chart(plane=1)
    stars, (points,) = view.table(), [m for m in chart.plots[0].marks if len(getattr(m, "x", ()))]
    assert set(points.y.astype(np.float32)) <= set(stars["mg_h"] - stars["mn_h"])
    assert "[Al/Fe]" in chart.plots[0].scale.bar.title and "f4" not in stars


@pytest.mark.parametrize(
    ("choices", "words"),
    [
        ({"model": 9}, "no model with M=9"),
        ({"model": 3, "k": 0}, "k: "),
        ({"colour_mode": "rainbow"}, "it takes channel"),
        ({"colour_channel": "f7"}, "it takes f1"),
        ({"chi2_limt": 2}, "did you mean chi2_limit"),
        ({"planes": [("fe_h", "mg_fee")]}, "mg_fe"),
        ({"planes": ("fe_h", "mg_fe")}, "pair of columns"),
        ({"planes": [("fe_h", "mg_fe", "pie")]}, "kinds of view"),
    ],
)
def test_a_wrong_choice_changes_nothing(view, choices, words):
    before = view.state.snapshot
    with pytest.raises(InputError, match=words):
        view.set(**choices)
    assert view.state.snapshot is before


def test_wrong_settings_are_explained_in_the_terms_of_explore(frame, small_store):
    with pytest.raises(InputError, match="unknown key cut; did you mean cuts"):
        explore(frame, cut="none")
    with pytest.raises(InputError, match="takes no cuts"):
        explore(small_store, cuts="none")
    with pytest.raises(InputError, match=r"(?s)pass them to explore.*missing_error"):
        explore(frame.filter(regex="^(?!e_)"))
    with pytest.raises(InputError, match=r"(?s)pass it to explore.*columns=\{'fe_h'") as error:
        explore(Table.from_pandas(frame, units={"fe_h": km}))
    assert "--config" not in str(error.value)


def run(script, folder, monkeypatch, *arguments):
    (folder / "figure.py").write_text(script, encoding="utf-8")
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "argv", ["figure.py", *map(str, arguments)])
    return runpy.run_path("figure.py")


def drawn(chart):
    """Everything that a figure shows, but for its notes, which name a brush by its label."""
    rows = chart_files(chart, ["csv"], False)["csv"].splitlines()
    return [row for row in rows if b"drawn caption" not in row]


@pytest.mark.parametrize("plane", [2, None])
def test_a_script_is_plain_and_gives_the_same_stars_and_figure(
    plane, small_store, tmp_path, monkeypatch
):
    awkward = "'''\"\\\n{qq} \u202e#"
    view = open_view(small_store)
    view.refit("R2", "fe_h > -0.5", n_channels=3, detrend=["teff"])
    view.set(model="R2", k=20, chi2_limit=3, colour_mode="difference", colour_channel="f3")
    view.rename("f2", awkward)
    view.select("lead = f1 - f2")
    view.add_subset(awkward, "lead > 0.2", overlaid=True, colour=2)
    view.select(view.store.column("age") > 4)
    view.select("lead > -0.2")
    view.set_plane(2, "lead", ViewAxis("age", log=True, bin=0.1))
    view.set(zooms={1: {"x": (-0.1, 0.6), "y": (0.5, 1.2)}}, options={"per_bin": 50})
    view.state.show_figure("trends", "mean_fractions")
    zoom = None if plane else {1: ((-0.5, 0.2), (0.1, 0.6))}

    script = python_script(view.state, plane, zoom)
    names = run(script, tmp_path, monkeypatch, small_store)
    assert_frame_equal(pd.read_parquet("stars.parquet"), view.table())
    assert drawn(names["chart"]) == drawn(view.chart(plane=plane, zoom=zoom))
    assert 'view.select("lead = ' in script and "\u202e" not in script
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")


def test_a_script_is_short_and_knows_its_stars(view, frame, small_store, tmp_path, monkeypatch):
    view.set(planes=[ViewSpec.of("fe_h", "mg_fe")])
    view.select("mg_fe > 0.1")
    script = python_script(view.state, 1)
    assert len(script.splitlines()) < 45 and max(map(len, script.splitlines())) <= 100
    frame.to_parquet(tmp_path / "mine.parquet")
    again = run(script, tmp_path, monkeypatch, "mine.parquet")["view"]
    np.testing.assert_array_equal(again.mask, view.mask)
    with pytest.raises(SystemExit, match="made on another store"):
        run(python_script(open_view(small_store).state, 1), tmp_path, monkeypatch, "mine.parquet")
