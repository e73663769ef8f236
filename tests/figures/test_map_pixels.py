"""Matplotlib draws each cell of a map where its stars are, in its own colour."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from decoded_app.charts.chart import AxisSpec, Chart, Map, Plot
from nmf_core.analysis import Bins, count_map

RED, PALE_BLUE = (255, 0, 0, 255), (0, 0, 255, 102)


@pytest.mark.parametrize("log", [False, True])
def test_cells_lie_at_their_coordinates_and_no_image_is_transparent(log):
    x_bins, y_bins = Bins(count=4, low=1, high=81, log=log), Bins(count=2, low=0, high=2)
    cells = count_map([2, 70], [0.5, 1.5], x_bins=x_bins, y_bins=y_bins)
    rgba = np.zeros((2, 4, 4), np.uint8)
    rgba[0, 0], rgba[1, 3] = RED, PALE_BLUE
    plot = Plot(AxisSpec("x", log=log), AxisSpec("y"), [Map(cells, rgba=rgba)])
    figure = Chart("A map.", [plot], {}).to_matplotlib()
    canvas, axes = FigureCanvasAgg(figure), figure.axes[0]
    canvas.draw()

    def colour(x, y):
        column, row = axes.transData.transform((x, y)).astype(int)
        return np.asarray(canvas.buffer_rgba())[::-1][row, column, :3]

    first_edge = 3 if log else 21
    found = [colour(0.9 * first_edge, 0.5), colour(1.1 * first_edge, 0.5), colour(70, 1.5)]
    np.testing.assert_allclose(found, [RED[:3], (255, 255, 255), (153, 153, 255)], atol=2)
    # A PDF viewer would draw a grey outline around transparent pixels.
    assert [image.get_array()[..., 3].min() for image in axes.images] == ([] if log else [255])
