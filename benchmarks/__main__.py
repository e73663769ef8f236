"""`make bench`: each job beside its baseline, in one run. Exits with 1 if a target is missed."""

import argparse
import os
import platform
import sys
from pathlib import Path

from joblib import cpu_count

from benchmarks import (
    actions,
    browser,
    commands,
    crowd,
    fit,
    kmeans,
    notebook,
    orbits,
    reading,
    speedups,
    visitors,
)
from benchmarks.timing import Measurement
from decoded_app.demo import demo_store
from nmf_core import open_store

CACHE = Path("data/bench")


def giants():
    folder = os.environ.get("DECODED_TEST_DATA")
    return Path(folder, "apogee_dr17_giants.parquet") if folder else None


BENCHMARKS = {
    "fit": lambda store: fit.run(open_store(store), giants()),
    "kmeans": lambda store: kmeans.run(open_store(store)),
    "orbits": lambda store: orbits.run(open_store(store).stars),
    "reading": lambda store: reading.run(CACHE),
    "explore": browser.explore,
    "drag": browser.drag,
    "traffic": browser.traffic,
    "link": browser.slow_link,
    "pages": browser.pages,
    "refit": browser.refit,
    "actions": actions.run,
    "commands": commands.run,
    "speedups": lambda store: speedups.run(store, CACHE),
    "notebook": lambda store: notebook.run(giants()),
    "visitors": visitors.run,
    "crowd": lambda store: crowd.run(store, CACHE),
    "downloads": visitors.downloads,
    "precompute": lambda store: commands.precompute(CACHE),
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(BENCHMARKS)}; default: all")
    parser.add_argument("--store", type=Path, help="default: the synthetic demo")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is called {', '.join(unknown)}")
    store = (options.store or demo_store()).resolve()
    CACHE.mkdir(parents=True, exist_ok=True)
    print(f"{platform.machine()}, {cpu_count()} cores, Python {platform.python_version()}\n")
    missed = False
    for name in options.names or BENCHMARKS:
        for row in BENCHMARKS[name](store):
            if isinstance(row, Measurement):
                missed |= not row.met
                print(f"{row.work}: {row.result}{'' if row.met else ' (MISSED)'}", flush=True)
                continue
            missed |= row.ratio < row.target
            verdict = "met" if row.ratio >= row.target else "MISSED"
            print(f"{row.work}: {row.ratio:.1f}x (target {row.target:g}x, {verdict})")
            print(
                f"    {row.seconds:.3f} s against {row.baseline_seconds:.3f} s for {row.baseline}"
            )
            print(f"    {row.note}" if row.note else "", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
