"""A gzipped file with the size, column types and compressibility of DR19's catalogue."""

import gzip
from collections import Counter
from pathlib import Path

import numpy as np
from astropy.io import fits

from nmf_core.catalog.mock import write_mock
from nmf_core.io.files import staging_path
from nmf_core.parallel import chunks

# astraAllStarASPCAP 0.6.0 has 396 columns, in rows of 2,068 bytes.
COLUMNS = 396
ROW_BYTES = 2068
NUMERIC_COLUMNS = {">f4": 261, ">i8": 84, ">i4": 30}
ABSENT_FROM_DR19 = ("true_", "age", "e_p_age", "e_n_age", "synthetic")
BLOCK_ROWS = 20_000
FITS_RECORD = 2880
GZIP_DEFAULT_LEVEL = 6


def write_dr19_file(path: Path, n_stars: int) -> None:
    """The synthetic catalogue, widened with filler columns that lie among its own."""
    rng = np.random.default_rng(0)
    with staging_path(path) as draft:
        narrow = draft.with_name("narrow.fits")
        write_mock(narrow, n_stars)
        with fits.open(narrow) as source, gzip.open(draft, "wb", GZIP_DEFAULT_LEVEL) as file:
            stars = np.asarray(source[2].data)
            row_type = _widened(stars.dtype, rng)
            file.write(_headers(source, row_type))
            for block in chunks(len(stars), BLOCK_ROWS):
                rows = np.empty(block.stop - block.start, row_type)
                for name in row_type.names:
                    own = name in stars.dtype.names
                    rows[name] = stars[name][block] if own else _filler(name, rows, block, rng)
                file.write(rows.tobytes())
            file.write(bytes(-file.tell() % FITS_RECORD))
        draft.replace(path)


def _widened(narrow, rng):
    columns = [(n, narrow[n]) for n in narrow.names if not n.startswith(ABSENT_FROM_DR19)]
    present = Counter(dtype.str for _, dtype in columns)
    for code, count in NUMERIC_COLUMNS.items():
        columns += [(f"filler_{code[1:]}_{i}", code) for i in range(count - present[code])]
    spare_bytes = np.arange(ROW_BYTES - np.dtype(columns).itemsize)
    for i, share in enumerate(np.array_split(spare_bytes, COLUMNS - len(columns))):
        columns.append((f"filler_text_{i}", f"S{len(share)}"))
    return np.dtype([columns[i] for i in rng.permutation(COLUMNS)])


def _headers(source, row_type):
    # A raw FITS logical is one signed byte.
    declared = [(n, bool if row_type[n] == np.int8 else row_type[n]) for n in row_type.names]
    boss = fits.BinTableHDU(np.empty(0, declared)).header
    apogee = boss.copy()
    boss.update(INSTRMNT="BOSS")
    apogee.update(INSTRMNT="APOGEE", NAXIS2=source[2].header["NAXIS2"])
    return "".join(header.tostring() for header in (source[0].header, boss, apogee)).encode()


def _filler(name, rows, block, rng):
    """Measurements with gaps, keys, counts, sparse flags and labels."""
    n, dtype, number = len(rows), rows.dtype[name], int(name.rpartition("_")[2])
    if dtype.kind == "S":
        return rng.integers(10 ** (number % 4), size=n).astype(dtype)
    if dtype.kind == "f":
        mostly_empty = number % 3 == 0
        gaps = rng.random(n) < (0.9 if mostly_empty else 0.1)
        return np.where(gaps, np.nan, rng.normal(number % 15, 0.5, n))
    if dtype.itemsize == 4:
        return rng.poisson(number % 5, n)
    if number % 2:
        return np.where(rng.random(n) < 0.1, 1 << rng.integers(12, size=n), 0)
    return np.arange(block.start, block.stop) + number * 10**6
