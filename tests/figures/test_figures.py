"""Every figure gives a chart or a plain reason, and the numbers it draws are the stars' own."""

import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from decoded_app.charts import matplotlib_figure as paper
from decoded_app.charts.chart_files import chart_files
from decoded_app.charts.colours import channel_colours
from decoded_app.charts.layers import flatten
from decoded_app.dashboard.chart_grid import PreparedChart
from decoded_app.figures.figure import FigureOptions
from decoded_app.figures.gallery import FIGURES, PAPER_FIGURES
from decoded_app.notebook import open_view
from decoded_app.state.uploads import Upload
from nmf_core import InputError, open_store
from nmf_core.precompute import precompute
from nmf_core.settings import Settings

pytestmark = pytest.mark.filterwarnings("error")

NEED_AN_UPLOAD = {"guests_over_the_disc", "guest_fits", "missing_elements"}
WHATEVER_THE_SELECTION = {"cuts", "patterns", "star", "process_vectors"}
OWN_REASONS = {
    "train_and_test": "No star has the values needed for learning the patterns.",
    "two_subsets": "The first subset has no stars, and a comparison needs 3.",
}


@pytest.fixture(scope="module")
def store(small_store):
    return open_store(small_store)


@pytest.fixture(scope="module")
def bare_store(store, tmp_path_factory):
    """Abundances alone, with neither Fe nor Mg."""
    folder = tmp_path_factory.mktemp("bare")
    names = [f"{e}{x}_h" for x in ("o", "al", "si", "ca", "mn", "ni") for e in ("", "e_")]
    store.stars[names].head(400).to_parquet(folder / "bare.parquet")
    settings = Settings(cuts="none", channels=(2,))
    precompute(folder / "bare.parquet", folder / "store", settings=settings)
    return open_store(folder / "store")


def view_of(store, where=None, k=40):
    view = open_view(store)
    view.state.param.update(k=k, options={"star": 3})
    view.select(where)
    return view


def outcome(view, key):
    """The chart, made ready for the page, or the reason why there is none."""
    try:
        chart = view.chart(key)
    except InputError as error:
        return str(error)
    for drawing in PreparedChart.of(chart).drawings:
        assert np.isfinite([drawing.layers.x, drawing.layers.y]).all()
        assert drawing.layers.x[0] < drawing.layers.x[1]
    assert not re.search(r"\b(nan|None)\b", " ".join([chart.caption, *chart.notes]))
    return chart


@pytest.mark.parametrize("key", sorted(set(FIGURES) - NEED_AN_UPLOAD))
def test_a_full_store_supports_every_figure(store, key):
    chart = outcome(view_of(store, "fe_h > -0.5"), key)
    assert not isinstance(chart, str), chart
    assert chart.plots or chart.table_view.rows(0, 1)
    assert re.search(r"([0-9]|one) (low-α )?stars?", chart.caption)
    if chart.tables:
        numbers = pd.read_csv(io.BytesIO(chart_files(chart, ["csv"], True)["csv"]), dtype=str)
        own = numbers["table"].isin(chart.tables)
        assert own.sum() == sum(map(len, chart.tables.values()))
        assert set(numbers["synthetic"]) == {"True"}


@pytest.mark.parametrize("key", sorted(set(FIGURES) - WHATEVER_THE_SELECTION))
def test_an_empty_selection_gives_a_reason(store, key):
    reason = outcome(view_of(store, "fe_h > 5"), key)
    if key in NEED_AN_UPLOAD:
        assert reason.startswith("Upload a table with [X/H] or [X/Fe] and their errors")
    else:
        assert reason == OWN_REASONS.get(key, "No star is selected.")


@pytest.mark.parametrize("stars", [1, 2, 12, 60])
def test_a_few_stars_give_a_chart_or_a_reason(store, stars):
    ids = store.stars["star_id"][store.passing()].head(stars)
    view = view_of(store, f"ids({', '.join(map(repr, ids))})", k=2)
    outcomes = {key: outcome(view, key) for key in FIGURES}
    assert f"The {stars} star" in outcomes["table"].caption
    assert isinstance(outcomes["radial_modes"], str)


def test_a_store_without_orbits_or_ages_says_what_it_lacks(bare_store):
    view = view_of(bare_store, "o_h > -0.3")
    outcomes = {key: outcome(view, key) for key in FIGURES}
    assert "no orbits, which need parallaxes" in outcomes["vertical_motion"]
    texts = [o if isinstance(o, str) else " ".join(o.notes) for o in outcomes.values()]
    assert not re.search(r"--\w|precompute", " ".join(texts))  # no page or notebook has these
    assert "no ages" in outcomes["dispersions"]
    assert len(outcomes["generated_abundances"].plots) == 6
    assert all(view.chart(plane=plane).plots for plane in range(1, 7))


def test_figures_follow_the_cut_unless_they_are_about_fit_quality(store):
    view, chi2 = view_of(store, "R > 8"), store.column("chi2_red", 3)
    view.state.set_model(3)
    view.state.chi2_limit = 2
    outer = store.column("R") > 8
    trend = view.chart("mean_fractions", against="fe_h").tables["fe_h"].query("name == 'f2'")
    assert trend["stars"].sum() == np.sum(outer & (chi2 < 2))
    mean = np.average(trend["mean"], weights=trend["stars"])
    assert mean == pytest.approx(store.column("f2", 3)[outer & (chi2 < 2)].mean(), rel=1e-5)
    distribution = view.chart("chi2_distribution")
    assert distribution.tables["summary"]["stars"][0] == outer.sum()
    assert any(stroke.tip == "cut at 2" for stroke in flatten(distribution.plots[0]).strokes)


@pytest.mark.parametrize("key", ["patterns", "compared_patterns", "radial_modes"])
def test_a_draft_says_so_and_the_final_chart_adds_to_it(store, key):
    state = view_of(store).state
    draft, final = (
        FIGURES[key].chart(state.snapshot, {}, allow_draft=allowed) for allowed in (True, False)
    )
    assert draft.is_draft and "on the way" in " ".join(draft.notes)
    assert not final.is_draft and "on the way" not in " ".join(final.notes)
    assert draft.caption == final.caption

    def parts(plot):
        return len(plot.marks) + sum(getattr(m, "interval", None) is not None for m in plot.marks)

    assert parts(draft.plots[-1]) < parts(final.plots[-1])


@pytest.mark.parametrize(
    ("key", "name", "value", "hint"),
    [
        ("paths", "members", 1, "members (a whole number from 2 to 100,000)"),
        ("paths", "members", 20.5, "members (a whole number"),
        ("paths", "oldest", float("nan"), "oldest (a number from 1 to 100)"),
        ("height_paths", "null", "none", "null ('all' or 'age')"),
        ("mean_fractions", "against", 3, "against; per_bin"),
        ("compared_patterns", "other_model", 2.5, "other_model"),
        ("coverage", "seed", 1, "which has none"),
    ],
)
def test_a_bad_option_is_refused_and_ignored_in_a_saved_view(store, key, name, value, hint):
    with pytest.raises(InputError, match=re.escape(hint)):
        view_of(store).chart(key, **{name: value})
    assert FIGURES[key].values({name: value}) == FIGURES[key].values({})


def test_every_option_belongs_to_a_figure():
    used = {name for figure in FIGURES.values() for name in figure.options}
    assert used == set(FigureOptions.param) - {"name"}


def test_a_map_is_drawn_the_right_way_up(store):
    """f1 is a prompt channel, so it rises with [Mg/Fe], which is upward."""
    layers = flatten(view_of(store).chart("fraction_maps").plots[8])
    cells = layers.image.map.cells
    stars = pd.DataFrame({name: store.column(name) for name in ("fe_h", "mg_fe", "f1")})
    stars = stars[store.passing()]
    row, column = np.unravel_index(cells.counts.argmax(), cells.counts.shape)
    inside = stars.fe_h.between(*cells.x.edges[column:][:2]) & stars.mg_fe.between(
        *cells.y.edges[row:][:2]
    )
    assert cells.values[row, column] == pytest.approx(stars.f1[inside].mean(), rel=1e-5)
    assert layers.y == (cells.y.edges[0], cells.y.edges[-1])


@pytest.mark.parametrize("name", [r"$\alpha$ <b>", r"$\frac{ a", "=1+1"])
def test_files_keep_a_visitors_names_as_text(store, name, monkeypatch):
    """Matplotlib would typeset the first, fail on the second, and a spreadsheet run the third."""
    monkeypatch.setitem(paper._STYLE, "svg.fonttype", "none")  # text, in place of its outlines
    view = view_of(store)
    view.state.rename("f1", name)
    chart = view.chart("dominant_channel")
    chart = replace(chart, plots=[*chart.plots, replace(chart.plots[0], title=name)])
    files = chart_files(chart, ["pdf", "svg", "png", "csv"], synthetic=True)
    texts = ElementTree.fromstring(files["svg"]).iter("{http://www.w3.org/2000/svg}text")
    shown, literal = {"".join(text.itertext()) for text in texts}, name.replace("\\", "∖")
    assert {f"f1 ({literal})", literal, "Synthetic data: no star is real"} <= shown
    titles = set(pd.read_csv(io.BytesIO(files["csv"]), dtype=str)["title"])
    assert {f"f1 ({name})", "'=1+1" if name == "=1+1" else name} <= titles
    assert files["pdf"].startswith(b"%PDF") and b"/Type3" not in files["pdf"]
    assert Image.open(io.BytesIO(files["png"])).width > 2000


def test_a_doubt_is_printed_on_every_file(store, monkeypatch):
    monkeypatch.setitem(paper._STYLE, "svg.fonttype", "none")
    assert not view_of(store).chart("coverage").warning
    chart = view_of(store).chart("coverage").with_doubt("they follow noise")
    for content in chart_files(chart, ["svg", "csv"], synthetic=False).values():
        assert b"These channels are in doubt: they follow noise." in content


def test_the_docs_map_each_of_the_thirty_figures(pytestconfig):
    docs = (pytestconfig.rootpath / "docs/reference/figures.md").read_text(encoding="utf-8")
    assert len(PAPER_FIGURES) == 30
    rows = [line.split("|") for line in docs.splitlines() if line.startswith("| ")]
    for number, pieces in PAPER_FIGURES.items():
        mapped = " ".join(
            "".join(row) for row in rows if number in row[1].replace(",", " ").split()
        )
        assert all(f"`{piece.key}`" in mapped for piece in pieces), number


def test_a_selection_that_the_cut_hides_says_so(store):
    with pytest.raises(InputError, match="cut hides every selected star"):
        view_of(store, "chi2_red > 5").chart("coverage")


def test_the_disc_behind_uploaded_stars_has_no_false_edge(store):
    names = [f"{e}{x.lower()}_h" for x in store.elements for e in ("", "e_")]
    own = store.stars[names].head(2).assign(fe_h=[-2.0, 0.9], mg_h=[-0.8, 0.0])
    view = view_of(store)
    view.state.uploads = (Upload("own.csv", own.to_csv(index=False).encode()),)
    disc, guests = view.chart("guests_over_the_disc").plots[0].marks
    assert disc.cells.counts.sum() == len(store)
    assert disc.cells.y.edges[0] < min(guests.y) < max(guests.y) < disc.cells.y.edges[-1]


def test_a_channel_keeps_its_colour_among_any_others():
    few, many = ["AGB", "unnamed", "K-dominated"], ["Co-dominated", "Al-dominated", "unnamed"]
    colours = channel_colours([*many[:2], *few[::-1], many[2]])
    assert colours[2:5] == channel_colours(few)[::-1]
    assert len(set(colours)) == 6
