"""A figure's files show what the visitor sees."""

import subprocess
import sys

import pandas as pd
from numpy.testing import assert_allclose, assert_equal

LIMITS = ["x_min", "x_max", "y_min", "y_max"]


def zoom_in(page, plot):
    """Turns the wheel over a plot, and returns its new limits."""
    page.settle(1000)
    (left, right), (low, high) = page.limits(plot)
    page.page.mouse.move(*page.pixel(plot, (left + right) / 2, (low + high) / 2), steps=2)
    page.page.mouse.wheel(0, -300)
    page.page.wait_for_function(
        "([plot, left]) => plots()[plot].model.x_range.start > left", arg=[plot, left]
    )
    page.settle(1000)
    return [end for ends in page.limits(plot) for end in ends]


def written_limits(path):
    numbers = pd.read_csv(path, low_memory=False)
    return numbers.loc[numbers["table"] == "drawn plots", LIMITS].to_numpy()


def limits_from_script(script, store, folder):
    """The script is made to write the figure's numbers, which hold its limits."""
    numbers = (
        "from decoded_app.charts.chart_files import chart_files\n"
        "with open('from_script.csv', 'wb') as file:\n"
        "    file.write(chart_files(chart, ['csv'], False)['csv'])\n"
    )
    script.write_text(script.read_text() + numbers)
    subprocess.run([sys.executable, script, store], cwd=folder, check=True)
    return written_limits(folder / "from_script.csv")


def test_a_figures_files_keep_its_zoom(visit, small_server, small_store, tmp_path):
    page = visit(small_server)
    page.show("Sample", "Coverage")
    page.page.wait_for_function("plots().length === 2")
    home = written_limits(page.download("CSV", tmp_path))
    zoomed = [home[0], zoom_in(page, 1)]
    assert_allclose(written_limits(page.download("CSV", tmp_path)), zoomed)
    script = page.download("Script", tmp_path)
    assert_allclose(limits_from_script(script, small_store, tmp_path), zoomed)

    page.page.mouse.dblclick(*page.page.evaluate("pixel(1, -0.2, 0.1)"))
    page.until(lambda: assert_allclose(page.limits(1)[0], home[1][:2]))
    assert_allclose(written_limits(page.download("CSV", tmp_path)), home)


def test_a_linked_views_files_keep_its_zoom(visit, small_server, small_store, tmp_path):
    page = visit(small_server)
    zoomed = [zoom_in(page, 0)]
    assert_allclose(written_limits(page.download_view(0, "CSV", tmp_path)), zoomed)
    script = page.download_view(0, "Script", tmp_path)
    assert_allclose(limits_from_script(script, small_store, tmp_path), zoomed)


def test_a_second_download_waits_for_the_first(visit, small_server):
    page, names = visit(small_server), []
    page.show("Sample", "Coverage")
    page.page.on("download", lambda download: names.append(download.suggested_filename))
    buttons = page.page.locator("[data-action=download]:is([data-format=pdf], [data-format=csv])")
    buttons.evaluate_all("(buttons) => buttons.forEach((button) => button.click())")
    expected = ["synthetic_coverage.pdf", "synthetic_coverage.csv"]
    page.until(lambda: assert_equal(names, expected))
