"""A block of the catalogue's rows: stars drawn, observed, and named as in DR19."""

import numpy as np
from numpy.typing import NDArray

from nmf_core.arrays import Floats
from nmf_core.catalog.mock.astrometry import observe_astrometry, sky_coordinates
from nmf_core.catalog.mock.atmospheres import draw_atmospheres, photometry
from nmf_core.catalog.mock.chemistry import draw_chemistry
from nmf_core.catalog.mock.galaxy import Population, draw_galaxy
from nmf_core.catalog.mock.spectra import observe_spectra
from nmf_core.catalog.mock.table import Columns, take

# Both lie beyond the range of real ids.
_FIRST_SDSS_ID = 900_000_000_000
_FIRST_GAIA_ID = 9_000_000_000_000_000_001
_NO_ID = -1
_STARS_PER_DUPLICATE = 10
_TARGET_FLAG_BYTES = 57
_AGE_ERROR_DEX = 0.15


def count_rows(n_stars: int) -> int:
    return n_stars + n_stars // _STARS_PER_DUPLICATE


def draw_rows(rng: np.random.Generator, stars: slice) -> Columns:
    """The spectra of the stars with these serial numbers, shuffled, in the file's types."""
    serial = np.arange(stars.start, stars.stop, dtype=np.int64)
    n = len(serial)
    truth = draw_galaxy(rng, n)
    truth |= draw_chemistry(rng, truth)
    truth |= draw_atmospheres(rng, truth)
    sky, magnitudes = sky_coordinates(truth), photometry(truth)
    astrometry = observe_astrometry(rng, sky, magnitudes["g_mag"])
    truth |= {name: sky[name] for name in ("distance", "pmra", "pmde", "v_rad")}
    deep = truth.pop("deep")

    repeated = rng.integers(n, size=count_rows(n) - n)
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
    ages = take(_observe_ages(rng, truth), star_of_row)
    rows, truth = take(of_star, star_of_row), take(truth, star_of_row)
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


def _observe_ages(rng: np.random.Generator, truth: Columns) -> Columns:
    """Ages as StarFlow lists them, for giants only, with an upper and a lower bound."""
    n = len(truth["age"])
    width: Floats = _AGE_ERROR_DEX * rng.lognormal(0, 0.15, n)
    age = truth["age"] * 10 ** rng.normal(0, width)
    age[(truth["logg"] > 3.5) | (rng.random(n) < 0.05)] = np.nan
    return {"age": age, "e_p_age": age * 10**width, "e_n_age": age / 10**width}


def _lookalikes(rng: np.random.Generator, rows: Columns) -> Columns:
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


def _single_precision(columns: Columns) -> Columns:
    return {
        name: values.astype(np.float32) if values.dtype.kind == "f" else values
        for name, values in columns.items()
    }
