import io
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from decoded_app.charts.chart import Map, Points
from decoded_app.charts.chart_files import chart_files
from decoded_app.dashboard.view_controls import apply_control
from decoded_app.explore import standalone
from decoded_app.explore.gestures import brush
from decoded_app.explore.linked_chart import LinkedChart
from decoded_app.state.actions import enter
from decoded_app.state.uploads import Upload
from decoded_app.state.view_spec import KINDS
from nmf_core.errors import InputError
from tests.explore.pictures import SIZE, paint, show


@pytest.mark.parametrize("kind", KINDS)
def test_a_views_figure_states_its_selection_and_its_stars(state, stars, kind):
    state.add_part(brush(state.snapshot, show(state).viewport, "box", [(-0.4, -1), (0.2, 1)]))
    state.show_groups, state.k = True, 20
    picture = show(state, kind, "fe_h", "J_z")
    chart = LinkedChart.of(state.snapshot, 0, SIZE).draw()
    figure = chart.to_matplotlib()
    texts = " ".join(text.get_text() for text in figure.findobj(lambda a: hasattr(a, "get_text")))
    assert "−0.4 ≤ [Fe/H] ≤ 0.2" in texts
    assert f"{picture.in_view:,} stars" in texts
    assert "Synthetic" in texts
    assert ("f1 (early SN II)" in texts) == (kind not in ("histogram", "medians"))
    numbers = pd.read_csv(io.BytesIO(chart_files(chart, ["csv"], True)["csv"]), low_memory=False)
    first = numbers[numbers.table == next(iter(chart.tables))]
    assert picture.in_view == (len(first) if kind == "points" else first.stars.sum())
    if kind in ("histogram", "sky", "mixture"):
        assert picture.in_view == (stars.passes & stars.fe_h.between(-0.4, 0.2)).sum()


@pytest.mark.parametrize("footnote", ["", "A long selection. " * 12])
def test_the_legend_lies_between_the_axis_label_and_the_footnote(state, footnote):
    enter(state, "R > 8")
    show(state, "histogram")
    figure = replace(LinkedChart.of(state.snapshot, 0).draw(), footnote=footnote).to_matplotlib()
    figure.savefig(io.BytesIO(), format="png", dpi=figure.dpi)
    under = [text for text in figure.texts if "selection" in text.get_text()]
    parts = figure.axes[0].xaxis.label, *figure.legends, *under
    assert len(parts) == 2 + bool(footnote)
    for upper, lower in pairwise(part.get_window_extent() for part in parts):
        assert upper.y0 >= lower.y1


def test_a_figure_has_the_colours_and_the_limits_on_screen(state):
    picture = show(state, y="J_z")
    (plot,) = LinkedChart.of(state.snapshot, 0, SIZE).draw().plots
    (cells,) = (mark for mark in plot.marks if isinstance(mark, Map))
    assert_array_equal(cells.rgba, picture.image.rgba)
    assert_allclose(np.log10([plot.y.low, plot.y.high]), picture.viewport.window.y)
    assert (plot.x.label, plot.y.label) == ("[Fe/H] (dex)", "J_z (kpc km/s)")


def test_a_large_selection_is_sampled_alike_in_every_view_and_says_so(state, stars, monkeypatch):
    monkeypatch.setattr(standalone, "MOST_STARS", 400)
    state.uploads = (Upload("secret.csv", b"unread"),)
    chart = standalone.linked_views_chart(state.snapshot)
    assert f"random sample: 400 of {stars.passes.sum():,} stars" in chart.caption
    assert "This file holds up to 400 stars." in chart.notes[0]
    assert chart.legend == []
    edge_on, chemistry = (
        next(m for m in p.marks if isinstance(m, Points)) for p in chart.plots[:2]
    )
    sample = stars.loc[list(chemistry.stars)]
    assert len(sample) == sample.passes.sum() == 400
    assert list(chemistry.stars.values()) == sample.star_id.tolist()
    assert_array_equal(chemistry.x, sample.fe_h)
    assert list(edge_on.stars) == sample.dropna(subset="R").index.tolist()
    enter(state, "fe_h > 9")
    with pytest.raises(InputError, match="No star is selected"):
        standalone.linked_html(state.snapshot)


def test_a_dataset_has_labels_and_units_and_can_be_rasterized_and_linked(state, stars):
    import holoviews as hv
    import holoviews.plotting.bokeh
    from holoviews.operation.datashader import rasterize

    enter(state, "light = mg_h - al_h")
    enter(state, "R > 8")
    data, shown = standalone.star_dataset(state.snapshot), stars[stars.passes & (stars.R > 8)]
    assert data["star_id"].tolist() == shown.star_id.tolist()
    assert_array_equal(data["light"], shown.mg_h - shown.al_h)
    labels = [data.get_dimension(name).pprint_label for name in ("mg_fe", "L_z", "f1")]
    assert labels == ["[Mg/Fe] (dex)", "L_z (kpc km/s)", state.snapshot.label("f1")]

    points = hv.Points(data, ["fe_h", "mg_fe"])
    image = rasterize(points, dynamic=False, width=20, height=20)
    assert np.nansum(image.dimension_values(2)) == len(shown)
    links = hv.link_selections.instance()
    linked = links(rasterize(points) + hv.Points(data, ["R", "z"]))
    links.selection_expr = hv.dim("fe_h") > 0
    hv.render(linked, backend="bokeh")
    assert len(links.filter(data)) == (shown.fe_h > 0).sum()

    assert standalone.star_dataset(state.snapshot, ["age"]).dimensions() == ["star_id", "age"]
    with pytest.raises(InputError, match="no nothing"):
        standalone.star_dataset(state.snapshot, ["nothing"])


def type_settings(state, kind, **boxes):
    """Fill in the first view's form of limits and bins, and return the view's figure."""
    viewport = show(state, kind, "fe_h", "J_z").viewport
    apply_control(SimpleNamespace(state=state), 0, viewport, {"action": "settings", **boxes})
    return LinkedChart.of(state.snapshot, 0, SIZE).draw()


def test_a_corner_plots_columns_have_their_own_limits_and_bins(state, stars):
    boxes = {"c1_low": "-0.55", "c1_high": "0.25", "c1_bin": "0.1", "c2_low": "1", "c2_bin": "0.5"}
    chart, shown = type_settings(state, "corner", **boxes), stars[stars.passes]
    assert (chart.plots[3].x.low, chart.plots[3].x.high, chart.plots[3].y.low) == (-0.55, 0.25, 1)
    expected = np.histogram(shown.fe_h, np.linspace(-0.6, 0.3, 10))[0]
    assert_array_equal(chart.tables["bins (fe_h)"].stars, expected)
    picture = paint(state)
    assert max(np.nanmax(mark.x) for mark in picture.curves[:2]) == pytest.approx(1)
    # On the screen, each pixel has the colour of the cell under it.
    subplot, image = picture.viewport.subplots[1], picture.image.rgba
    assert_allclose(subplot.grid.cell, (0.1, 0.5))
    x, y = subplot.to_view(np.array([-0.52, -0.48, 0.22]), np.array([0.25, 0.75, 1.25]))
    pixels = image[(y / 2 * len(image)).astype(int), (x / 2 * image.shape[1]).astype(int)]
    assert_array_equal(pixels, picture.panels[1].stars[[0, 1, 2], [0, 1, 8]])
    with pytest.raises(InputError, match="above 0"):
        type_settings(state, "corner", c2_low="0")


def test_the_cells_of_mixtures_and_of_many_points_can_be_sized(state, monkeypatch):
    monkeypatch.setattr("decoded_app.explore.painting._MOST_POINTS_IF_ASKED", 100)
    cells = type_settings(state, "points", x_bin="0.1").tables["cells"]
    assert_allclose(np.diff(np.unique(cells.x)).min(), 0.1)
    cells = type_settings(state, "mixture", x_bin="0.1").tables["cells"]
    assert_allclose(np.diff(np.unique(cells.x)).min(), 0.1 * np.sqrt(2))  # a square, at M=4
    state.set_model(2)
    bins = type_settings(state, "mixture", x_bin="0.1").tables["bins"]
    assert_allclose(bins.x_high - bins.x_low, 0.1)
