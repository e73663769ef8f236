"""Writing the synthetic catalogue in DR19's layout, a block at a time so that memory stays flat."""

import gzip
from contextlib import nullcontext
from numbers import Integral
from pathlib import Path
from typing import BinaryIO

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from nmf_core.arrays import Floats
from nmf_core.catalog.mock.milky_way import (
    Arrays,
    Population,
    draw_chemistry,
    draw_galaxy,
    take_rows,
)
from nmf_core.catalog.mock.observations import (
    draw_atmospheres,
    observe_astrometry,
    observe_spectra,
    photometry,
    sky_coordinates,
)
from nmf_core.errors import InputError
from nmf_core.io.files import staging_path
from nmf_core.parallel import Progress, chunks, silent

# Both lie beyond the range of real ids.
_FIRST_SDSS_ID = 900_000_000_000
_FIRST_GAIA_ID = 9_000_000_000_000_000_001
_NO_ID = -1
_STARS_PER_DUPLICATE = 10
_TARGET_FLAG_BYTES = 57
_AGE_ERROR_DEX = 0.15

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

    Parameters
    ----------
    path : path
        Ends in .fits or .fits.gz. An earlier mock there is replaced once the new one is whole.
    n_stars : int
        Distinct stars, at most `MAX_STARS`. Repeat spectra add a tenth more rows.
    seed : int
        The same size and seed give the same bytes.
    progress : callable, optional
        Called with a stage's name, the work done and the total.

    Raises
    ------
    InputError
        If an argument is out of range, or `path` holds a file that is not a mock.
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
    with staging_path(path) as staged:
        with (
            staged.open("wb") as file,
            # With no name or time in gzip's header, equal seeds give equal bytes.
            gzip.GzipFile("", "wb", 1, file, mtime=0)
            if name.endswith(".gz")
            else nullcontext(file) as stream,
        ):
            _write_fits(stream, int(n_stars), int(seed), progress)
        staged.replace(path)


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
    n_rows = sum(_count_rows(block.stop - block.start) for block in blocks)
    progress(_STAGE, 0, n_stars)
    for block in blocks:
        rows = _draw_rows(np.random.default_rng([block.start, seed]), block)
        if block.start == 0:
            stream.write(_headers(rows, n_rows, seed))
        stream.write(_encode(rows))
        progress(_STAGE, block.stop, n_stars)
    stream.write(bytes(-stream.tell() % _FITS_RECORD))


def _row_type(rows: Arrays) -> np.dtype:
    return np.dtype([(name, values.dtype, values.shape[1:]) for name, values in rows.items()])


def _headers(rows: Arrays, n_rows: int, seed: int) -> bytes:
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


def _encode(rows: Arrays) -> bytes:
    """FITS rows are big-endian, and spell logicals as T and F."""
    spelled = {
        name: np.where(values, b"T", b"F") if values.dtype == bool else values
        for name, values in rows.items()
    }
    row_type = _row_type(spelled).newbyteorder(">")
    return np.rec.fromarrays(list(spelled.values()), dtype=row_type).tobytes()


def _count_rows(n_stars: int) -> int:
    """Return how many spectra `n_stars` stars have, repeats included."""
    return n_stars + n_stars // _STARS_PER_DUPLICATE


def _draw_rows(rng: np.random.Generator, stars: slice) -> Arrays:
    """Draw the spectra of the stars with these serial numbers, shuffled, in the file's types."""
    serial = np.arange(stars.start, stars.stop, dtype=np.int64)
    n = len(serial)
    truth = draw_galaxy(rng, n)
    truth |= draw_chemistry(rng, truth)
    truth |= draw_atmospheres(rng, truth)
    sky, magnitudes = sky_coordinates(truth), photometry(truth)
    astrometry = observe_astrometry(rng, sky, magnitudes["g_mag"])
    truth |= {name: sky[name] for name in ("distance", "pmra", "pmde", "v_rad")}
    deep = truth.pop("deep")

    repeated = rng.integers(n, size=_count_rows(n) - n)
    star_of_row = rng.permutation(np.concatenate([np.arange(n), repeated]))
    # Only an id can tie two rows together, so repeated stars all have one.
    unmatched = rng.random(n) < 0.002
    unmatched[repeated] = False
    names = np.strings.add(b"SYN", np.strings.zfill(serial.astype("S16"), 16)).astype("S19")
    of_star = {
        "sdss_id": np.where(unmatched, _NO_ID, _FIRST_SDSS_ID + serial),
        "sdss4_apogee_id": names,
        "gaia_dr3_source_id": np.where(
            np.isnan(astrometry["plx"]), _NO_ID, _FIRST_GAIA_ID + serial
        ),
        "sdss5_target_flags": np.eye(_TARGET_FLAG_BYTES, dtype=np.uint8)[deep.astype(int)],
        **{name: sky[name] for name in ("ra", "dec", "l", "b")},
        **astrometry,
        **magnitudes,
        "zgr_fe_h": rng.normal(truth["fe_h"], 0.15),
        "obj": names,
        "telescope": np.where(sky["dec"] > -15, b"apo25m", b"lco25m"),
    }
    ages = take_rows(_observe_ages(rng, truth), star_of_row)
    rows, truth = take_rows(of_star, star_of_row), take_rows(truth, star_of_row)
    rows["spectrum_pk"] = 2 * stars.start + np.arange(1, len(star_of_row) + 1, dtype=np.int64)
    rows["release"] = rng.choice(np.array([b"sdss5", b"dr17"]), len(star_of_row))
    rows |= observe_spectra(rng, truth, rows["h_mag"])
    rows |= _lookalikes(rng, rows)
    truth["population"] = _population_names()[truth["population"]]
    return {
        **_single_precision(rows),
        **ages,
        "synthetic": np.ones(len(star_of_row), dtype=bool),
        **_single_precision({f"true_{name}": values for name, values in truth.items()}),
    }


def _observe_ages(rng: np.random.Generator, truth: Arrays) -> Arrays:
    """Ages as StarFlow lists them, for giants only, with an upper and a lower bound."""
    n = len(truth["age"])
    width: Floats = _AGE_ERROR_DEX * rng.lognormal(0, 0.15, n)
    age = truth["age"] * 10 ** rng.normal(0, width)
    age[(truth["logg"] > 3.5) | (rng.random(n) < 0.05)] = np.nan
    return {"age": age, "e_p_age": age * 10**width, "e_n_age": age / 10**width}


def _lookalikes(rng: np.random.Generator, rows: Arrays) -> Arrays:
    """Columns of the real file that a careless reader would take for the abundances."""
    return {
        "doppler_fe_h": rng.normal(rows["zgr_fe_h"], 0.1),
        "m_h_atm": rows["fe_h"] + 0.01,
        "raw_teff": rows["teff"] - 60,
        "raw_logg": rows["logg"] + 0.15,
        "raw_fe_h": rows["fe_h"] + 0.03,
        "raw_e_fe_h": rows["e_fe_h"] / 2,
        "raw_mg_h": rows["mg_h"] - 0.05,
        "raw_e_mg_h": rows["e_mg_h"] / 2,
        "ti_2_h": rng.normal(rows["ti_h"], 0.1),
        "e_ti_2_h": np.hypot(rows["e_ti_h"], 0.1),
    }


def _population_names() -> NDArray[np.bytes_]:
    return np.array([population.name.lower() for population in Population], dtype="S")


def _single_precision(columns: Arrays) -> Arrays:
    return {
        name: values.astype(np.float32) if values.dtype.kind == "f" else values
        for name, values in columns.items()
    }
