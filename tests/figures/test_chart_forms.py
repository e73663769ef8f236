"""A chart in a notebook, in Matplotlib and in HoloViews."""

import io
import subprocess
import sys

import holoviews as hv
import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter
from PIL import Image

from decoded_app.charts.chart import SYNTHETIC_MARK, AxisSpec, Chart, Line, Plot, Points
from decoded_app.notebook import open_view
from nmf_core import InputError

AWKWARD = r"</script><img src=x> $$\frac{a}$$ {x} @y"


@pytest.fixture(scope="module")
def view(small_store):
    view = open_view(small_store)
    view.state.param.update(k=40, options={"star": 3})
    return view


def simple(text="a"):
    marks = [Line([1, 2, 3], [4, 6, 5], label=text), Points([1, 2], [7, 8], label=f"{text}2")]
    marks.append(Points([], []))
    return Chart(text, [Plot(AxisSpec(text), AxisSpec(text), marks, text, text)], {}, notes=[text])


def test_a_chart_displays_as_a_picture_with_its_caption(view):
    chart = view.chart("coverage")
    shown, _ = DisplayFormatter().format(chart)
    assert chart.caption in shown["text/plain"] and len(shown["text/plain"]) < 400
    assert SYNTHETIC_MARK in shown["text/plain"] and "<img" in shown["text/html"]
    assert Image.open(io.BytesIO(chart._repr_png_())).width > 400


def test_a_table_displays_its_first_rows_and_has_no_figure(view):
    chart = view.chart("table")
    page = chart._repr_html_()
    assert page.count("<tr>") == 41 and "first 40 of" in page and SYNTHETIC_MARK in page
    for convert in (chart.to_matplotlib, chart.to_holoviews):
        with pytest.raises(InputError, match="is a table"):
            convert()


def test_a_figure_can_be_restyled_and_keeps_a_journals_fonts():
    figure = simple().to_matplotlib({"font.size": 14})
    (axes,) = figure.axes
    np.testing.assert_array_equal(axes.lines[0].get_xydata(), [[1, 4], [2, 6], [3, 5]])
    assert axes.xaxis.label.get_size() == 14
    axes.lines[0].set_color("#00ff00")
    figure.savefig(pdf := io.BytesIO(), format="pdf")
    assert b"/Type3" not in pdf.getvalue()
    pixels = np.asarray(Image.open(io.BytesIO(figure._repr_png_())))
    assert (pixels == (0, 255, 0, 255)).all(axis=2).any()


def test_a_new_title_stays_clear_of_the_count_of_stars(view):
    figure = view.chart("mean_fractions", against="fe_h").to_matplotlib({"font.size": 12})
    title = figure.axes[0].set_title("Mine")
    figure.draw_without_rendering()
    counts = [text for text in figure.axes[0].texts if "stars" in text.get_text()]
    assert title.get_size() == 12
    assert title.get_window_extent().y0 >= counts[0].get_window_extent().y1 - 1


def test_holoviews_elements_hold_the_numbers_and_compose():
    overlay = simple(AWKWARD).to_holoviews()
    curve, points = overlay.values()[:2]
    assert (list(curve["y"]), list(points["y"])) == ([4, 6, 5], [7, 8])
    plot = hv.render(overlay * hv.HLine(5), backend="bokeh")
    for text in (plot.xaxis.axis_label, plot.title.text.splitlines()[0]):
        assert "$$" not in text and text.replace("\u200b", "") == AWKWARD
    assert "<img src=x" not in simple(AWKWARD)._repr_html_()


def test_a_map_keeps_its_cells_in_holoviews(view):
    chart = view.chart("fraction_maps")
    cells, layout = chart.plots[0].marks[0].cells, chart.to_holoviews()
    image = layout.values()[0].Image.I
    assert len(layout) == len(chart.plots)
    np.testing.assert_array_equal(image.dimension_values("stars", flat=False), cells.counts)
    np.testing.assert_allclose(image.dimension_values("x", False), cells.x.centres, atol=1e-5)
    assert SYNTHETIC_MARK in hv.render(layout.values()[0], backend="bokeh").title.text


@pytest.mark.parametrize("key", ["cuts", "star", "paths", "fit_rate", "splitting"])
def test_each_kind_of_mark_is_drawn_by_holoviews(view, key):
    chart = view.chart(key)
    drawn = hv.render(chart.to_holoviews(), backend="bokeh")
    assert len(list(drawn.select({"type": type(hv.render(hv.Curve([]), "bokeh"))}))) == len(
        chart.plots
    )


def test_holoviews_is_not_imported_until_it_is_needed():
    code = "import sys, decoded_app.notebook; assert not {'holoviews', 'panel'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
