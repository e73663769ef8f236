"""Writing the synthetic catalogue as FITS, a block at a time so that memory stays flat."""

import gzip
from contextlib import nullcontext
from numbers import Integral
from pathlib import Path
from typing import BinaryIO

import numpy as np
from astropy.io import fits

from nmf_core.catalog.mock.rows import count_rows, draw_rows
from nmf_core.catalog.mock.table import Columns
from nmf_core.errors import InputError
from nmf_core.files import draft_of
from nmf_core.parallel import chunks
from nmf_core.progress import Progress, silent

DEMO_STARS = 242_000
"""Enough that a little over 200,000 pass Paper II's cuts, as in the paper."""
MAX_STARS = 10_000_000

_BLOCK_STARS = 30_000
_FITS_RECORD = 2880
_STAGE = "Drawing synthetic stars"


def write_mock(
    path: str | Path, n_stars: int = DEMO_STARS, seed: int = 0, progress: Progress = silent
) -> None:
    """Write a synthetic catalogue in the layout of DR19's astraAllStarASPCAP.

    `path` ends in .fits or .fits.gz; an earlier mock there is replaced once the new one is whole.
    `n_stars`, at most `MAX_STARS`, counts distinct stars: repeat spectra add a tenth more rows.
    """
    path = Path(path)
    name = path.name.lower()
    if not name.endswith((".fits", ".fits.gz")):
        raise InputError(f"The synthetic catalogue is FITS: {path} must end in .fits or .fits.gz")
    if not _is_whole(n_stars) or not 1 <= n_stars <= MAX_STARS:
        raise InputError(
            f"The number of stars must be a whole number from 1 to {MAX_STARS:,}, not {n_stars!r}"
        )
    if not _is_whole(seed) or seed < 0:
        raise InputError(f"The seed must be a whole number, 0 or more, not {seed!r}")
    if path.exists() and not _is_mock(path):
        raise InputError(f"{path} exists and is not a synthetic catalogue, so it is not replaced")
    with draft_of(path) as draft:
        with (
            draft.open("wb") as file,
            # With no name or time in gzip's header, equal seeds give equal bytes.
            gzip.GzipFile("", "wb", 1, file, mtime=0)
            if name.endswith(".gz")
            else nullcontext(file) as stream,
        ):
            _write_fits(stream, int(n_stars), int(seed), progress)
        draft.replace(path)


def _is_mock(path: Path) -> bool:
    try:
        return bool(fits.getheader(path).get("SYNTHETC"))
    except OSError:
        return False


def _is_whole(number: object) -> bool:
    return isinstance(number, Integral) and not isinstance(number, bool)


def _write_fits(
    stream: BinaryIO | gzip.GzipFile, n_stars: int, seed: int, progress: Progress
) -> None:
    blocks = chunks(n_stars, _BLOCK_STARS)
    n_rows = sum(count_rows(block.stop - block.start) for block in blocks)
    progress(_STAGE, 0, n_stars)
    for block in blocks:
        rows = draw_rows(np.random.default_rng([block.start, seed]), block)
        if block.start == 0:
            stream.write(_headers(rows, n_rows, seed))
        stream.write(_encode(rows))
        progress(_STAGE, block.stop, n_stars)
    stream.write(bytes(-stream.tell() % _FITS_RECORD))


def _row_type(rows: Columns) -> np.dtype:
    return np.dtype([(name, values.dtype, values.shape[1:]) for name, values in rows.items()])


def _headers(rows: Columns, n_rows: int, seed: int) -> bytes:
    """All three headers in a row, since only the last HDU has data."""
    primary = fits.PrimaryHDU().header
    primary.update(PIPELINE="ASPCAP", V_ASTRA="0.6.0")
    boss = fits.BinTableHDU(np.empty(0, _row_type(rows))).header
    apogee = boss.copy()
    boss.update(INSTRMNT="BOSS")
    apogee.update(INSTRMNT="APOGEE", NAXIS2=n_rows)
    for header in (primary, boss, apogee):
        header["SYNTHETC"] = (True, "No star in this file is real")
        header.add_comment(f"Synthetic catalogue from decoded-abundances, seed {seed}.")
    return "".join(header.tostring() for header in (primary, boss, apogee)).encode("ascii")


def _encode(rows: Columns) -> bytes:
    """FITS rows are big-endian, and spell logicals as T and F."""
    spelled = {
        name: np.where(values, b"T", b"F") if values.dtype == bool else values
        for name, values in rows.items()
    }
    row_type = _row_type(spelled).newbyteorder(">")
    return np.rec.fromarrays(list(spelled.values()), dtype=row_type).tobytes()
