"""`select_stars` against `Table.read` and the same cuts, on a gzipped file shaped like DR19's."""

import multiprocessing
import resource
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.timing import Comparison, timed

STARS = 1_000_000  # repeat spectra make it 1.1 million rows
MEMORY_LIMIT_GB = 1.5
ELEMENTS = "o mg al si s k ca ti v cr mn fe co ni ce nd"
FINGERPRINT = ("ra", "dec", "snr", "fe_h", "e_mg_h")


def run(cache_folder: Path, n_stars: int = STARS) -> list[Comparison]:
    from benchmarks.dr19_file import COLUMNS, write_dr19_file

    path = (cache_folder / f"dr19-shaped-{n_stars}.fits.gz").resolve()
    if not path.exists():
        write_dr19_file(path, n_stars)
    with path.open("rb") as file:  # so that neither side waits for the disk
        while file.read(1 << 24):
            pass
    ours, theirs = _in_new_process("decoded", path), _in_new_process("astropy", path)
    if not np.array_equal(ours["stars"], theirs["stars"]):
        raise AssertionError(
            f"The stars kept differ: {len(ours['stars']):,} against {len(theirs['stars']):,}"
        )
    if ours["peak_gb"] >= MEMORY_LIMIT_GB:
        raise AssertionError(f"Reading took {ours['peak_gb']:.2f} GB of memory")
    return [
        Comparison(
            work=f"Reading and cutting {ours['rows']:,} rows by {COLUMNS} columns, gzipped",
            baseline="astropy's Table.read, then the same cuts",
            baseline_seconds=float(theirs["seconds"]),
            seconds=float(ours["seconds"]),
            target=2,
            note=f"peak memory {ours['peak_gb']:.2f} GB (limit {MEMORY_LIMIT_GB}) against "
            f"{theirs['peak_gb']:.2f} GB; both keep the same {len(ours['stars']):,} stars",
        )
    ]


def _in_new_process(side, path):
    with TemporaryDirectory() as folder:
        result = Path(folder, "result.npz")
        command = [sys.executable, "-m", "benchmarks.reading", side, path, result]
        subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
        with np.load(result) as saved:
            return {name: saved[name][()] for name in saved}


def _measure(side, path, result):
    read = {"decoded": _decoded_reader, "astropy": _astropy_reader}[side]()
    seconds, (rows, stars) = timed(lambda: read(Path(path)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    np.savez(
        result,
        seconds=seconds,
        peak_gb=peak * (1 if sys.platform == "darwin" else 1024) / 1e9,
        rows=rows,
        stars=np.column_stack([np.asarray(stars[name], float) for name in FINGERPRINT]),
    )


def _decoded_reader():
    from nmf_core.catalog import select_stars

    def read(path):
        sample = select_stars(path)
        return sample.rows, sample.stars

    return read


def _astropy_reader():
    from astropy.table import Table

    def read(path):
        table = Table.read(path, hdu=2, mask_invalid=False)
        return len(table), table[_paper2_rows(table)]

    return read


def _paper2_rows(table):
    def between(name, low, high):
        values = np.asarray(table[name])
        return (values > low) & (values < high)

    good = between("snr", 50, np.inf) & between("fe_h", -1, np.inf)
    good &= between("teff", 4500, 5300) & between("e_teff", 0, 100)
    good &= between("logg", 0, 3.5) & between("e_logg", 0, 0.3)
    for x in ELEMENTS.split():
        good &= between(f"{x}_h", -2.3, 1) & between(f"e_{x}_h", 0, 0.2)
        good &= table[f"{x}_h_flags"] == 0
    rows = np.flatnonzero(good)
    rows = rows[np.argsort(-np.asarray(table["snr"])[rows], kind="stable")]
    ids = np.asarray(table["sdss_id"])[rows]
    _, best = np.unique(np.where(ids > 0, ids, -1 - rows), return_index=True)
    return np.sort(rows[best])


if __name__ == "__main__":
    # A program starts with the peak memory of whatever launched it; a fork starts afresh.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        pool.submit(_measure, *sys.argv[1:]).result()
