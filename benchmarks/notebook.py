"""How soon `explore` has the giants on the screen in JupyterLab, against their precompute."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat

from benchmarks.commands import decoded
from benchmarks.timing import Comparison, Measurement
from tests.browser.driver import chromium
from tests.browser.jupyter import Notebook, jupyter_lab

WORK = "explore of the giants, from a fresh kernel to the linked views"


def run(giants):
    """Both sides start with nothing imported, and end with the same stars and orbits."""
    if giants is None:
        yield Measurement(WORK, "skipped, as DECODED_TEST_DATA is not set")
        return
    files = [
        str(giants.resolve()),
        str(giants.resolve().with_name(f"{giants.stem}_astrometry.csv")),
    ]
    source = f"from decoded_app.notebook import explore\nexplore({files[0]!r}, joins={files[1:]!r})"
    with TemporaryDirectory() as name:
        folder = Path(name)
        baseline, _ = decoded("precompute", files[0], "--join", files[1], "-o", folder / "store")
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        cells = [nbformat.v4.new_code_cell(source)]
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), folder / "a.ipynb")
        with jupyter_lab(folder) as address, chromium() as browser:
            notebook = Notebook(browser).open(address("a.ipynb"))
            start = time.perf_counter()
            notebook.run(0)
            counts = notebook.views.locator(".counts b")  # drawn with the pictures
            # Playwright's own wait looks only once or twice a second by then.
            while not counts.is_visible():
                assert time.perf_counter() - start < 300, "the views did not appear"
                time.sleep(0.05)
            seconds = time.perf_counter() - start
    yield Comparison(WORK, "decoded precompute", baseline, seconds, 1)
