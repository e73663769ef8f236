"""Installs the wheel, and from a git URL, and uses each outside the checkout.

`make check-installs PYTHONS="python3.11 python3.13"` runs it. Both take the last commit and the
newest dependencies that pip allows.
"""

import subprocess
import sys
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from tests.browser.driver import ROOT, Dashboard, chromium, free_port, running

URL = f"git+{ROOT.as_uri()}"


def check(python, kind, folder):
    run = partial(subprocess.run, check=True, cwd=folder, stdout=subprocess.DEVNULL)
    run([python, "-m", "venv", "venv"])
    pip, decoded = folder / "venv/bin/pip", folder / "venv/bin/decoded"
    if kind == "wheel":
        run([pip, "wheel", "--no-deps", URL])
    run([pip, "install", next(folder.glob("*.whl")) if kind == "wheel" else URL])
    run([decoded, "mock", "-o", "stars.fits", "--stars", "4000"])
    run([decoded, "precompute", "stars.fits", "-o", "store", "--channels", "3-4"])
    stars, port = pd.read_parquet(folder / "store/stars.parquet"), free_port()
    serve = [decoded, "serve", "store", "--port", str(port)]
    with chromium() as browser, running(serve, port, cwd=folder) as (url, _):
        page = Dashboard(browser).open(url)
        page.toggle("Cut")
        page.select("R > 9")
        page.expect_count((stars["R"] > 9).sum())
        page.show("Trends", "Maps")
        assert page.download("PDF", folder).read_bytes().startswith(b"%PDF")
        assert page.problems == []
        page.close()


def main():
    for python, kind in product(sys.argv[1:], ("wheel", "git URL")):
        with TemporaryDirectory() as name:
            check(python, kind, Path(name))
        print(f"The {kind} works on {python}.", flush=True)


if __name__ == "__main__":
    main()
