"""Each command as a user runs it, start-up included, and how precompute grows with the stars."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import Comparison, Measurement
from nmf_core import open_store
from tests.browser.driver import BIN, decoded_serve

MOCK_STARS = {"5k": 6000, "300k": 360_000, "3m": 3_600_000}
"""By the name of its store. The cuts keep five sixths."""
MOST_GROWTH, MOST_GIGABYTES = 11, 6
# Through a small process, because a child's peak starts at the size of its parent.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def decoded(*arguments):
    """The command's seconds and its peak memory in GB."""
    start = time.perf_counter()
    command = [sys.executable, "-c", _PEAK, BIN / "decoded", *map(str, arguments)]
    peak = subprocess.run(command, capture_output=True, check=True).stdout.split()[-1]
    return time.perf_counter() - start, int(peak) * 1024 / 1e9


def precompute(cache):
    """Leaves the stores in `cache`, for the other benchmarks' --store."""
    results = {}
    for name, stars in MOCK_STARS.items():
        if not (catalog := cache / f"{name}.fits").exists():
            decoded("mock", "-o", catalog, "--stars", stars)
        taken, peak = results[name] = decoded(
            "precompute", catalog, "-o", cache / name, "--overwrite"
        )
        work = f"Precompute of {len(open_store(cache / name)):,} stars"
        yield Measurement(work, f"{taken:.1f} s, {peak:.2f} GB", peak < MOST_GIGABYTES)
    allowed = MOST_GROWTH * results["300k"][0]
    baseline = f"{MOST_GROWTH} times its cost at 300,000"
    yield Comparison("Precompute at 3 million stars", baseline, allowed, results["3m"][0], 1)


def run(store):
    with TemporaryDirectory() as name:
        folder = Path(name)
        open_store(store).stars.head(1000).filter(regex="_h$").to_csv(own := folder / "own.csv")
        export, poor = ("export", store, "-o"), ("--where", "fe_h < -0.6")
        for work, arguments in {
            "info": ("info", store),
            "export, Parquet": (*export, folder / "stars.parquet"),
            "export, FITS": (*export, folder / "stars.fits"),
            "export, CSV": (*export, folder / "stars.csv"),
            "export --where --errors": (*export, folder / "poor.fits", *poor, "--errors"),
            "project, 1,000 stars": ("project", store, own, "-o", folder / "own.fits"),
            "report": ("report", store, "-o", folder / "report"),
        }.items():
            yield Measurement(f"decoded {work}", "{:.1f} s, {:.2f} GB".format(*decoded(*arguments)))
    start = time.perf_counter()
    with decoded_serve(store):
        yield Measurement("decoded serve, until it listens", f"{time.perf_counter() - start:.1f} s")
