"""A figure's caption, its counts, its files and its drawn marks all say the same."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose

from decoded_app.charts.chart import Band, Map, Points, Tracks
from decoded_app.charts.chart_files import chart_files
from decoded_app.charts.layers import flatten
from decoded_app.figures import star_groups
from decoded_app.figures.gallery import FIGURES
from decoded_app.report.headlines import headlines
from decoded_app.state.uploads import Upload
from nmf_core import InputError, open_store
from nmf_core.precompute import precompute
from nmf_core.settings import Settings
from tests.figures.test_figures import view_of

TABLES_ONLY = {"error_budget", "table", "guest_fits", "missing_elements"}
CAPTION_COUNTS_BEYOND_AXES = {
    "fraction_errors", "compared_fractions", "train_and_test", "split_in_half",
    "guests_over_the_disc",
}  # fmt: skip
"""Their captions count all the stars used, of which a few strays lie beyond a plot's axes."""
NOT_OF_THE_SELECTION = {
    "star", "patterns", "compared_patterns", "two_subsets", "train_and_test", "choosing_m",
    "low_alpha_basis", "guests_over_the_disc", "cluster_twins",
}  # fmt: skip
"""They show one star, a model, or sets of stars of their own."""
WITHOUT_FRACTIONS = {
    "cuts", "coverage", "distributions", "median_errors", "chi2_against_m", "chi2_distribution",
    "example_stars", "fit_rate", "chi2_by_circularity", "failures_by_orbit", "possible_causes",
    "orbit_errors", "planted_transition", "anomaly_checks", "chance_twins",
    "process_vectors", "twins", "unusual",
}  # fmt: skip


@pytest.fixture(scope="module")
def store(small_store):
    return open_store(small_store)


@pytest.fixture(scope="module")
def giants(giants_store):
    return open_store(giants_store)


def csv_of(chart):
    numbers = pd.read_csv(io.BytesIO(chart_files(chart, ["csv"], False)["csv"]), low_memory=False)
    return {name: rows.dropna(axis=1, how="all") for name, rows in numbers.groupby("table")}


def places(x, y):
    both = np.column_stack([x, y]).astype(float)
    return {(f"{a:z.9g}", f"{b:z.9g}") for a, b in both[np.isfinite(both).all(axis=1)]}


def drawn_places(plot):
    """Of every vertex, dot and cell, as the renderers get them."""
    layers, found = flatten(plot), set()
    rules = sum(type(mark).__name__ == "Rule" for mark in plot.marks)
    for part in (*layers.strokes[: len(layers.strokes) - rules], *layers.dots):
        found |= places(part.x, part.y)
    for band in (mark for mark in plot.marks if isinstance(mark, Band)):
        found |= places(band.x, band.low) | places(band.x, band.high)
    if layers.image and layers.image.map.rgba is None:
        cells, (rows, columns) = layers.image.map.cells, np.nonzero(layers.image.rgba[..., 3])
        found |= places(cells.x.centres[columns], cells.y.centres[rows])
    return found


def check_files(chart):
    tables = csv_of(chart)
    assert all(len(tables.get(name, ())) == len(own) for name, own in chart.tables.items())
    assert tables["drawn caption"]["text"].iloc[0] == chart.caption
    assert list(tables["drawn plots"]["sample"]) == [str(plot.count) for plot in chart.plots]
    marks = tables["drawn marks"].reindex(columns=["plot", "x", "y", "low", "high"])
    for number, plot in enumerate(chart.plots, 1):
        rows = marks[marks["plot"] == number]
        written = set().union(*(places(rows["x"], rows[y]) for y in ("y", "low", "high")))
        assert drawn_places(plot) <= written, f"plot {number}"


def check_count(plot):
    """Against the marks, where they can be counted."""
    count, marks = plot.count, plot.marks
    assert count is not None, plot.y.label
    groups = [m.groups for m in marks if isinstance(m, Points) and m.groups is not None]
    if tracks := [mark for mark in marks if isinstance(mark, Tracks)]:
        assert sum(len(x) > 1 for x in tracks[0].xs) == count.groups
    elif groups:
        assert sum(map(len, groups)) == count.groups
    elif marks and isinstance(marks[0], Map) and marks[0].unit == "stars":
        cells = marks[0].cells
        assert f"{cells.counts[np.isfinite(cells.values)].sum():,} stars" in str(count)
        assert "cells" in count.bins
    elif plot.y.label == "Stars per bin":
        bands = [mark for mark in marks if isinstance(mark, Band)]
        assert {sum(band.high) // 2 for band in bands} == set(count.stars)
        ends = np.log10(bands[0].x[:2]) if plot.x.log else bands[0].x[:2]
        width = float(re.search(r"bins of (\S+)", count.bins)[1])
        assert width == pytest.approx(ends[1] - ends[0], rel=0.05)
    elif len(marks) == 1 and isinstance(marks[0], Points) and not marks[0].interval:
        assert len(places(marks[0].x, marks[0].y)) <= count.stars[0] == len(marks[0].x)


def check_caption(key, chart):
    quoted = [int(n.replace(",", "")) for n in re.findall(r"\d[\d,]*", chart.caption)]
    counts = [plot.count for plot in chart.plots]
    stars, groups = [n for c in counts for n in c.stars], [c.groups for c in counts if c.groups]
    if key in CAPTION_COUNTS_BEYOND_AXES:
        assert all(any(0.98 * total <= n <= total for total in quoted) for n in stars)
    elif key == "alpha_sequences":
        high, low = counts[0], counts[-1]
        assert {high.stars[0] + low.stars[0], high.groups + low.groups} <= set(quoted)
    elif key in ("example_stars", "star"):
        assert set(stars) == {1}
        assert re.search(rf"The one star|of {len(counts)} stars", chart.caption)
    elif key == "low_alpha_basis":
        for count, total in zip(counts[1:], quoted, strict=True):
            assert 0.98 * total <= min(count.stars) <= max(count.stars) <= total
    else:
        # The caption of Transition is about its upper row.
        stars = [c.stars[0] for c in counts[:3]] if key == "transition" else stars
        ends = {pick(numbers) for numbers in (stars, groups) if numbers for pick in (min, max)}
        assert ends <= set(quoted), chart.caption


@pytest.mark.parametrize("key", sorted(set(FIGURES) - TABLES_ONLY))
def test_captions_files_and_marks_agree(store, key):
    view = view_of(store, "fe_h > -0.1")
    names = [f"{e}{x.lower()}_h" for x in store.elements for e in ("", "e_")]
    if key == "guests_over_the_disc":
        own = store.stars[names].head(20).to_csv(index=False).encode()
        view.state.uploads = (Upload("own.csv", own),)
    chart = view.chart(key)
    for plot in chart.plots:
        check_count(plot)
    check_files(chart)
    check_caption(key, chart)


@pytest.mark.parametrize(
    "key", ["generated_abundances", "failures_by_orbit", "group_medians", "fraction_maps", "paths"]
)
def test_they_agree_for_few_stars_too(store, key):
    chart = view_of(store, "fe_h > 0.2", k=5).chart(key)
    assert not any(isinstance(mark, Map) for plot in chart.plots for mark in plot.marks)
    for plot in chart.plots:
        check_count(plot)
    check_files(chart)
    check_caption(key, chart)


@pytest.mark.parametrize("where", [None, "fe_h > 0.2"])
def test_a_linked_views_file_holds_what_is_drawn(store, where):
    view = view_of(store, where)
    view.state.show_groups = True
    check_files(view.chart(plane=2))


def test_each_trend_gives_its_own_stars_and_says_how_they_differ(giants):
    chart = view_of(giants).chart("mean_fractions")
    stars = pd.DataFrame({name: giants.column(name) for name in ("age", "R", "f2")})
    stars = stars[giants.passing()]
    dated = stars.age.notna()
    by_fe_h, _, _, by_radius, by_age = (plot.count for plot in chart.plots)
    assert by_fe_h.stars == (42_900,) and not by_fe_h.unlike_rest
    assert by_radius.stars == (stars.R.count(),)
    assert by_age.stars == (stars.age.between(0, 14, "right").sum(),) and by_age.unlike_rest
    sizes = chart.tables["age"]["stars"]
    assert f"unlike the rest; {sizes.min()}–{sizes.max()} per bin" in str(by_age)
    (note,) = (note for note in chart.notes if f"{dated.sum():,} stars with an age" in note)
    ours, theirs = re.search(r"\[Mg/Fe\], their mean f2 is (\S+) against ([\d.]+\d)", note).groups()
    assert (float(ours), float(theirs)) == pytest.approx((0.15, 0.30), abs=0.015)


@pytest.fixture(scope="module")
def withheld(small_catalog, tmp_path_factory):
    """A store whose metal-poor stars lack so many elements that their fractions are withheld."""
    folder = tmp_path_factory.mktemp("withheld")
    with fits.open(small_catalog) as file:
        stars = file[-1].data
        poor = stars["fe_h"] < np.nanquantile(stars["fe_h"], 0.3)
        for name in ("ce_h", "nd_h", "mn_h", "al_h"):
            stars[name][poor] = np.nan
        file.writeto(folder / "stars.fits")
    settings = Settings(channels=(3, 4), max_missing=4)
    precompute(folder / "stars.fits", folder / "store", settings=settings)
    return open_store(folder / "store")


@pytest.mark.parametrize("key", sorted(set(FIGURES) - TABLES_ONLY - NOT_OF_THE_SELECTION))
def test_a_plot_that_loses_the_stars_without_fractions_says_so(withheld, key):
    having = np.isfinite(withheld.column("f1")).sum()
    assert having < 0.8 * len(withheld)
    chart = view_of(withheld).chart(key)
    flagged = [plot.count.unlike_rest for plot in chart.plots]
    if key in WITHOUT_FRACTIONS:
        assert not any(flagged)
    else:
        assert any(flagged) and "are unlike the other" in " ".join(chart.notes)
    assert all(max(plot.count.stars) <= having for plot in chart.plots if plot.count.unlike_rest)


def test_the_headlines_say_that_the_stars_with_fractions_differ(withheld):
    found = {line.key: line.estimate for line in headlines(view_of(withheld).state.snapshot)}
    for key in ("prompt_dominant", "groups", "group_size", "mono_age_share"):
        assert "fractions are unlike the other" in found[key].remark, key


def test_stars_without_fractions_have_no_residuals_and_are_no_examples(withheld):
    view = view_of(withheld, "missing(f1)")
    for key in (
        "example_stars", "generated_abundances", "failures_by_element", "residuals_in_abundances"
    ):  # fmt: skip
        with pytest.raises(InputError, match="no generated abundances or residuals"):
            view.chart(key)
    examples = view_of(withheld).chart("example_stars", examples=16)
    assert examples.tables["stars"]["generated"].notna().all()


def test_stars_that_lack_a_value_at_random_are_not_called_different(giants, monkeypatch):
    view, column = view_of(giants), giants.column
    age = np.random.default_rng(0).uniform(-20, 12, len(giants))
    age[age <= 0] = np.nan
    monkeypatch.setattr(giants, "column", lambda n, *m: age if n == "age" else column(n, *m))
    chart = view.chart("mean_fractions", against="age")
    assert chart.plots[0].count.stars == (np.isfinite(age[giants.passing()]).sum(),)
    assert "unlike" not in " ".join([str(chart.plots[0].count), *chart.notes])


@pytest.mark.parametrize("colour", ["x", "y", "J_R"])
def test_the_colour_of_medians_leaves_them_in_place(store, colour):
    names = ("J_R", "J_z", colour)
    stars = pd.DataFrame({name: store.column(name) for name in names})
    stars = stars.assign(group=store.groups(4, 8).labels).query("group >= 0").dropna()
    expected = stars.groupby("group").median()
    (points,) = view_of(store, k=8).chart("group_medians", medians_by=colour).plots[4].marks
    drawn = np.column_stack([points.x, points.y, points.values])
    assert_allclose(drawn, expected.loc[points.groups, list(names)], rtol=1e-5, atol=1e-6)


def test_paths_count_the_groups_that_they_draw(store):
    view, labels = view_of(store), store.groups(4, 40).labels
    sizes = np.bincount(labels[(labels >= 0) & np.isfinite(store.column("R"))])
    chart = view.chart("paths", per_point=70)
    assert 0 < np.sum(sizes >= 140) < 40
    assert f"through {np.sum(sizes >= 140)} groups that hold {sizes[sizes >= 140].sum():,}" in (
        chart.caption
    )
    with pytest.raises(InputError, match="No group has 2000 of these stars"):
        view.chart("paths", per_point=1000)


def test_a_path_smoothed_to_a_point_is_still_seen(store):
    plot = view_of(store).chart("paths", path_smooth=50, per_point=20).plots[0]
    assert sum(len(dots.x) for dots in flatten(plot).dots) == plot.count.groups


@pytest.mark.parametrize("most_points", [100_000, 300])
def test_long_paths_are_drawn_as_their_table_has_them(store, monkeypatch, most_points):
    monkeypatch.setattr(star_groups, "_MAX_PATH_POINTS", most_points)
    chart = view_of(store, k=2).chart("paths")
    table, strokes = chart.tables["R, fe_h paths"], flatten(chart.plots[0]).strokes
    assert 80 < len(table) <= most_points
    assert_allclose(np.concatenate([stroke.y for stroke in strokes]), table["y"])


def test_only_the_null_within_ages_says_that_ages_leave_stars_out(store):
    view = view_of(store)
    everyone, young = (view.chart("paths", oldest=oldest) for oldest in (100, 6))
    assert young.caption == everyone.caption and "leave out" not in " ".join(young.notes)
    assert "leave out" not in " ".join(view.chart("height_paths", oldest=6).notes)
    old = np.sum(store.passing() & np.isfinite(store.column("R")) & (store.column("age") > 6))
    assert f"leave out {old:,} stars" in " ".join(
        view.chart("height_paths", oldest=6, null="age").notes
    )


def test_the_transition_names_the_channels_that_it_subtracts(giants):
    chart = view_of(giants).chart("transition")
    assert chart.plots[2].y.label == "f3 (SN Ia) − f1 (early SN II)"
    trend = chart.tables["f3 − f1 against [Mg/Fe]"]
    expected = (giants.column("f3") - giants.column("f1"))[giants.passing()].mean()
    assert np.average(trend["mean"], weights=trend["stars"]) == pytest.approx(expected, rel=1e-5)


def test_the_vertical_slope_has_its_unit_in_every_file(store):
    chart = view_of(store).chart("vertical_motion")
    line = chart.plots[0].marks[-1]
    slope = np.polyfit(line.x, line.y, 1)[0]
    assert re.fullmatch(rf"slope \{100 * slope:+.3f} ± \S+\nper 100 km/s", chart.plots[0].note)
    fit = csv_of(chart)["linear fits"].iloc[0]
    assert (fit["slope"], fit["slope_unit"]) == (pytest.approx(slope), "per km/s")


@pytest.mark.parametrize(
    ("key", "limits"),
    [
        ("coverage", ((7.0, 9.0), (-0.5, 1.0))),
        ("median_errors", ((1.5, 4.5), (0.01, 0.03))),
        ("group_medians", ((5.0, 50.0), (1.0, 10.0))),
    ],
)
def test_a_zoomed_figure_has_those_limits_on_paper(store, key, limits):
    chart = view_of(store).chart(key).zoomed({1: limits})
    axes = chart.to_matplotlib().axes[0]
    assert_allclose([axes.get_xlim(), axes.get_ylim()], limits)
    written = csv_of(chart)["drawn plots"].iloc[0][["x_min", "x_max", "y_min", "y_max"]]
    assert list(written) == [*limits[0], *limits[1]]


def test_a_chart_has_the_zoom_of_its_saved_view(store):
    view = view_of(store)
    view.state.show_figure("sample", "coverage")
    whole = view.chart().plots[0].x
    view.state.set_option("zoom", '["coverage",{"1":[[7,9],[-0.5,1]]}]')
    x = view.chart().plots[0].x
    assert (x.low, x.high) == (7, 9)
    assert view.chart(zoom={}).plots[0].x == whole
    assert view.chart("median_errors").plots[0].x.low != 7


@pytest.mark.parametrize(
    ("zooms", "cause"),
    [
        ({9: ((1, 2), (1, 2))}, "no plot 9"),
        ({1: ((2, 1), (1, 2))}, "must be positive and rise"),
        ({1: ((-1, 1), (1, 2))}, "must be positive and rise"),
    ],
)
def test_a_bad_zoom_is_refused(store, zooms, cause):
    with pytest.raises(InputError, match=cause):
        view_of(store).chart("group_medians").zoomed(zooms)
