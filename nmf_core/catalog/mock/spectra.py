"""What the spectroscopic pipeline would report of each spectrum, failures included."""

import numpy as np

from nmf_core.arrays import Floats, Mask
from nmf_core.catalog.mock.table import Columns
from nmf_core.columns import ELEMENTS, abundance_column, error_column

# Assumed errors (dex) at S/N 200, solar [Fe/H] and 4,750 K. Those of Ti, V and Nd are guesses;
# the others follow APOGEE DR17 giants.
_ERRORS = {
    "O": 0.013, "Mg": 0.011, "Al": 0.019, "Si": 0.012, "S": 0.032, "K": 0.034, "Ca": 0.012,
    "Ti": 0.02, "V": 0.03, "Cr": 0.03, "Mn": 0.013, "Fe": 0.008, "Co": 0.038, "Ni": 0.011,
    "Ce": 0.048, "Nd": 0.065,
}  # fmt: skip
_HAS_UPPER_LIMITS = {"O", "S", "V", "Ce", "Nd"}
_SENTINEL, _GRID_EDGE = -9999.0, -2.5

_FIT_FAILED, _NEAR_GRID_EDGE, _LOW_SNR = 1 << 0, 1 << 7, 1 << 26  # result_flags
_UPPER_LIMIT, _UNRELIABLE_AT_TEFF = 1 << 0, 1 << 10  # {x}_h_flags
_BRIGHT_NEIGHBOUR = 1 << 2  # spectrum_flags


def observe_spectra(rng: np.random.Generator, truth: Columns, h_mag: Floats) -> Columns:
    """One spectrum for each row of `truth`, with its own S/N and noise."""
    n = len(h_mag)
    snr = 120 * 10 ** (-0.07 * (np.clip(h_mag, 7, 15) - 10.5)) * rng.lognormal(0, 0.5, n)
    noise_level = np.sqrt(0.75 + 0.25 * (200 / snr) ** 2)
    failed = rng.random(n) < 0.004
    columns: Columns = {"snr": snr}

    for name, typical in (("teff", 25.0), ("logg", 0.05), ("v_rad", 0.05)):
        error = typical * noise_level * _error_spread(rng, n)
        columns |= {name: rng.normal(truth[name], error), f"e_{name}": error}
    for name in ("teff", "e_teff", "logg", "e_logg"):
        columns[name][failed] = np.nan

    # Lines weaken in warm and in metal-poor stars.
    weakness = 10 ** (-0.2 * truth["fe_h"] + (truth["teff"] - 4750) / 5000)
    for element in ELEMENTS:
        error = _ERRORS[element] * noise_level * weakness * _error_spread(rng, n)
        columns |= _observe_element(rng, element, truth, error, failed)

    bad_bits = _FIT_FAILED * failed | _LOW_SNR * (snr < 20)
    result_flags = bad_bits | _NEAR_GRID_EDGE * (rng.random(n) < 0.01)
    return columns | {
        "spectrum_flags": _BRIGHT_NEIGHBOUR * (rng.random(n) < 0.08),
        "result_flags": result_flags,
        "flag_warn": result_flags != 0,
        "flag_bad": bad_bits != 0,
    }


def _error_spread(rng: np.random.Generator, n: int) -> Floats:
    """Errors differ a little between like spectra, and now and then a lot."""
    return rng.lognormal(0, 0.1, n) * np.where(rng.random(n) < 0.002, 5, 1)


def _observe_element(
    rng: np.random.Generator, element: str, truth: Columns, error: Floats, failed: Mask
) -> Columns:
    name, n = abundance_column(element), len(error)
    value = rng.normal(truth[name], error)
    flags = _UNRELIABLE_AT_TEFF * (truth["teff"] < 4000)
    if element in _HAS_UPPER_LIMITS:
        flags |= _UPPER_LIMIT * (rng.random(n) < 0.1 * error)
    # None of these failures is flagged: as in the real file, a clear flag does not prove a value.
    value[rng.random(n) < 0.003 * error] = _GRID_EDGE
    value[rng.random(n) < 0.0002] = _SENTINEL
    missing = failed | (rng.random(n) < 0.0005)
    return {
        name: np.where(missing, np.nan, value),
        error_column(element): np.where(missing, np.nan, error),
        f"{name}_flags": flags,
    }
