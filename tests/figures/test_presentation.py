"""Figures fit their room and their theme, keep their own options, and say why they are empty."""

import re

import numpy as np
import pytest

from decoded_app.charts import colours
from decoded_app.charts.chart import Bars
from decoded_app.charts.layers import dark_plot, flatten
from decoded_app.dashboard.chart_grid import ChartGrid, PreparedChart, fit_grid
from decoded_app.figures.gallery import FIGURES, PAGE_FIGURES, PREVIEWS, figure_options, option_key
from decoded_app.state.actions import add_refit, read_recipe
from decoded_app.state.pages import SECTIONS
from nmf_core import InputError, open_store
from nmf_core.trust import Recipe
from tests.figures.test_figures import outcome, view_of

NEED_ORBITS = [
    "chi2_by_circularity",
    "failures_by_orbit",
    "residuals_in_the_galaxy",
    "vertical_motion",
    "radial_modes",
    "face_on_residuals",
    "group_medians",
    "paths",
    "height_paths",
    "alpha_sequences",
]


@pytest.fixture(scope="module")
def store(small_store):
    return open_store(small_store)


@pytest.fixture(scope="module")
def maps(store):
    view = view_of(store)
    view.state.set_model(5)
    return view.chart("fraction_maps")


def test_the_gallery_shows_every_figure_of_its_section():
    pages = SECTIONS["figures"].pages
    assert list(PREVIEWS) == [f.key for page in pages for f in PAGE_FIGURES.get(page, ())]


@pytest.mark.parametrize(("width", "columns"), [(370, 1), (740, 3), (1080, 5), (1630, 5)])
def test_a_wide_row_wraps_and_keeps_each_channel_in_a_column(maps, width, columns):
    grid = fit_grid(maps, width, 520)
    cells = grid["cells"]
    assert grid["columns"] == columns and 175 <= grid["widest"] <= width / columns + 1
    assert len({(cell["row"], cell["column"]) for cell in cells}) == len(maps.plots)
    for top, below in zip(cells, cells[5:], strict=False):
        assert (below["row"], below["column"]) == (top["row"] + 1, top["column"])
    assert all(cell["y"] for cell in cells if cell["column"] == 0)


def test_the_grid_waits_until_the_browser_has_built_its_new_plots(store):
    """A plot that is changed while it is being built keeps its earlier scales."""
    grid = ChartGrid(lambda: None, print, lambda: None)
    grid.draw(PreparedChart.of(view_of(store).chart("coverage")))
    for plots in (0, 2):
        grid.receive_message({"plots": plots, "alone": [400, 500], "beside": [400, 300]})
        assert grid.is_ready == (plots == 2) and grid.content["columns"] == 1


def test_a_map_of_means_fades_where_stars_are_few(store, maps):
    image = flatten(maps.plots[10]).image
    counts, opacity = image.map.cells.counts, image.rgba[..., 3]
    assert (opacity[counts >= 20] == 255).all() and (opacity[counts < 3] == 0).all()
    assert 0 < opacity[counts == 3].max() < opacity[counts == 10].min()
    assert any(re.fullmatch(r"Cells of under (\d+ to )?\d+ stars fade.*", n) for n in maps.notes)
    density = flatten(view_of(store).chart("coverage").plots[0]).image
    assert set(np.unique(density.rgba[..., 3])) == {0, 255}


def contrast(rgb, page):
    """As WCAG defines it."""
    both = np.vstack([colours.rgb_table([page]), rgb]) / 255
    linear = np.where(both <= 0.04045, both / 12.92, ((both + 0.055) / 1.055) ** 2.4)
    page, *others = linear @ [0.2126, 0.7152, 0.0722] + 0.05
    return np.maximum(others, page) / np.minimum(others, page)


def test_marks_can_be_seen_on_a_dark_page_and_match_their_colour_bar(maps):
    marks = [colours.INK, colours.MUTED, *colours.channel_colours([""] * 8), "#882255"]
    assert contrast(colours.rgb_table(list(map(colours.on_dark, marks))), "#11161d").min() > 3
    for page in ("#ffffff", "#11161d"):
        assert contrast(colours.rgb_table(colours.SUBSET_COLOURS), page).min() > 2.5
    dark = dark_plot(maps.plots[10])
    palette, image = colours.rgb_table(dark.scale.bar.palette), flatten(dark).image
    assert contrast(palette, "#11161d").min() > 1.5
    assert dark.scale.bar.ticks == maps.plots[10].scale.bar.ticks
    assert {*map(tuple, image.rgba[image.rgba[..., 3] > 0, :3])} <= {*map(tuple, palette)}


def test_a_note_lies_above_the_highest_bin(store):
    for plot in view_of(store).chart("distributions").plots:
        layers = flatten(plot)
        assert plot.note and layers.strokes[0].y.max() < 0.8 * layers.y[1]  # a line, at most


def test_distributions_keep_to_the_window_of_ages(store):
    chart = view_of(store).chart("distributions", histogram_of="age", oldest=6)
    age = store.column("age")[store.column("chi2_red") < 5]
    assert chart.plots[0].note == f"median {np.median(age[(age > 0) & (age <= 6)]):.4g}"
    assert f"leave out {np.count_nonzero((age <= 0) | (age > 6)):,} stars" in chart.notes[0]


def test_a_doubt_is_left_off_the_figures_that_use_no_channels(store):
    view = view_of(store)
    view.set(model=2)
    assert "in doubt" in view.chart("coverage").warning
    assert not view.chart("unusual").warning
    assert not any(figure.uses_channels for p in ("unusual", "twins") for figure in PAGE_FIGURES[p])


def test_each_pattern_is_a_row_of_bars_on_one_scale(store):
    plots = FIGURES["patterns"].chart(view_of(store).state.snapshot, {}, allow_draft=True).plots
    assert all(isinstance(plot.marks[0], Bars) and plot.y == plots[0].y for plot in plots)
    np.testing.assert_array_equal([plot.marks[0].high for plot in plots], store.patterns())


def test_no_option_leaks_to_another_page_but_a_released_one_holds_for_all():
    owners = {}
    for page, figures in PAGE_FIGURES.items():
        for figure in figures:
            for name in set(figure.options) - {"star"}:
                assert owners.setdefault(option_key(figure, name), page) == page
    maps, residuals = FIGURES["fraction_maps"], FIGURES["residuals_in_the_galaxy"]
    saved = {"least": 7, option_key(maps, "least"): 50}
    assert [figure_options(f, saved)["least"] for f in (maps, residuals)] == [50, 7]


@pytest.mark.parametrize("key", [key for key, f in FIGURES.items() if "least" in f.options])
def test_a_figure_without_cells_says_why(store, key):
    view = view_of(store)
    view.state.set_option("least", 10_000)
    found = outcome(view, key)
    # A figure that has other plots too keeps them, and writes the reason on each map.
    is_chart = not isinstance(found, str)
    reasons = [plot.note for plot in found.plots if plot.scale] if is_chart else [found]
    assert reasons
    assert all(re.match(r"No cell (of the map )?holds 10,?000 or more", text) for text in reasons)


def test_stars_without_orbits_or_ages_are_told_so(store):
    view = view_of(store, "missing(R)", k=2)
    assert {outcome(view, key) for key in NEED_ORBITS} == {"None of these stars has an orbit."}
    view = view_of(store, "missing(age)", k=2)
    assert outcome(view, "dispersions") == "None of these stars has an age."
    assert "None of these stars has an age." in " ".join(view.chart("mean_fractions").notes)


def test_the_suggested_k_gives_enough_groups(store):
    view = view_of(store, k=2000)
    (k,) = re.findall(r"try k = (\d+)", " ".join(view.chart("group_medians").notes))
    view.state.k = int(k)
    assert view.chart("group_medians").plots[-1].count.groups > 0.8 * int(k)


def test_going_back_from_a_refit_compares_with_it(store):
    view = view_of(store, "fe_h > 0")
    state = view.state
    add_refit(state, state.dataset.refit(Recipe(selection=state.snapshot.selection, n_channels=2)))
    state.set_model(4)
    assert "under M=4 and R1" in view.chart("compared_fractions").caption


@pytest.mark.parametrize(
    ("field", "value", "sentence"),
    [
        ("elements[]", [], "Tick the elements to fit."),
        ("n_channels", "x", "The number of channels must be a whole number from 1 to 20."),
        ("seed", "-1", "The seed must be a whole number"),
        ("error_floor", "", "The error floor must be a number from 0 to 1 dex."),
        ("added_error", "2", "The added error must be a number from 0 to 1 dex."),
        ("zero_points", "Xx 0.1", "A zero point needs an element's symbol"),
    ],
)
def test_a_mistake_in_the_refit_form_gets_a_plain_sentence(store, field, value, sentence):
    form = Recipe().model_dump() | {"elements[]": store.elements, "zero_points": ""}
    with pytest.raises(InputError, match=re.escape(sentence)):
        read_recipe(view_of(store).state, form | {field: value})
