"""What photometry, Gaia and the spectroscopic pipeline would report, failures included."""

import astropy.units as u
import numpy as np
from astropy.coordinates import (
    ICRS,
    CartesianDifferential,
    CartesianRepresentation,
    Galactic,
    Galactocentric,
)

from nmf_core.arrays import Floats, Mask
from nmf_core.catalog.mock.milky_way import SUN, Arrays, reddening, sight_line
from nmf_core.columns import ELEMENTS, abundance_column, error_column

# Colour against H of a K giant, and extinction per unit E(B-V).
_BANDS = {"g_mag": (2.1, 2.5), "j_mag": (0.52, 0.72), "h_mag": (0.0, 0.46), "k_mag": (-0.1, 0.31)}

_KM_S = u.km / u.s
_MAS_YR = u.mas / u.yr
# galpy's default frame, except that astropy's x points the other way.
_FRAME = Galactocentric(
    galcen_coord=ICRS(266.4051 * u.deg, -28.936175 * u.deg),
    galcen_distance=np.hypot(SUN.ro, SUN.zo) * u.kpc,
    galcen_v_sun=CartesianDifferential(
        [-1, 1, 1] * np.add(SUN.solar_motion, [0, SUN.vo, 0]) * _KM_S
    ),
    z_sun=SUN.zo * u.kpc,
    roll=0 * u.deg,
)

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


def draw_atmospheres(rng: np.random.Generator, stars: Arrays) -> Arrays:
    """Draw `teff` and `logg` for red giants, with a clump, and for a few nearby dwarfs."""
    distance, _ = sight_line(stars)
    n = len(distance)
    # Only luminous stars are seen far away.
    branch = rng.normal(2.95 - 0.42 * np.log1p(distance), 0.33)
    in_clump = rng.random(n) < 0.45 * np.exp(-((distance / 8) ** 2))
    logg = np.where(in_clump, rng.normal(2.42, 0.06, n), branch)
    teff = 4740 + 430 * (logg - 2.4) - 380 * stars["fe_h"] + 70 * in_clump + rng.normal(0, 55, n)
    dwarf = rng.random(n) < 0.3 * np.exp(-distance / 0.6)
    return {
        "teff": np.where(dwarf, rng.uniform(4600, 6200, n), teff),
        "logg": np.where(dwarf, rng.uniform(3.6, 4.6, n), logg),
    }


def photometry(stars: Arrays) -> Arrays:
    """Return `ebv` and the apparent magnitudes."""
    distance, _ = sight_line(stars)
    ebv = reddening(stars)
    absolute = -1.5 + 2.4 * (stars["logg"] - 2.42)
    unreddened = absolute + 5 * np.log10(distance) + 10
    bands = {band: unreddened + colour + dust * ebv for band, (colour, dust) in _BANDS.items()}
    return bands | {"ebv": ebv}


def sky_coordinates(stars: Arrays) -> Arrays:
    """Return the true `ra`, `dec`, `l`, `b`, `distance` (kpc), `pmra`, `pmde` and `v_rad`."""
    cos, sin = stars["x"] / stars["R"], stars["y"] / stars["R"]
    v_x = stars["v_R"] * cos - stars["v_phi"] * sin
    v_y = stars["v_R"] * sin + stars["v_phi"] * cos
    velocity = CartesianDifferential(-v_x, v_y, stars["v_z"], unit=_KM_S)
    position = CartesianRepresentation(-stars["x"], stars["y"], stars["z"], unit=u.kpc)
    sky = _FRAME.realize_frame(position.with_differentials(velocity)).transform_to(ICRS())
    galactic = ICRS(sky.data.without_differentials()).transform_to(Galactic())
    return {
        "ra": sky.ra.deg,
        "dec": sky.dec.deg,
        "l": galactic.l.deg,
        "b": galactic.b.deg,
        "distance": sky.distance.to_value(u.kpc),
        "pmra": sky.pm_ra_cosdec.to_value(_MAS_YR),
        "pmde": sky.pm_dec.to_value(_MAS_YR),
        "v_rad": sky.radial_velocity.to_value(_KM_S),
    }


def observe_astrometry(rng: np.random.Generator, sky: Arrays, g_mag: Floats) -> Arrays:
    """Draw parallaxes, proper motions and distances (pc), all NaN where Gaia has no solution."""
    n = len(g_mag)
    e_plx = np.hypot(0.013, 0.02 * 10 ** (0.25 * (np.minimum(g_mag, 21) - 15)))
    # Binaries and crowding spoil a few solutions.
    e_plx *= rng.lognormal(0, 0.15, n) * np.where(rng.random(n) < 0.01, 20, 1)
    e_plx[rng.random(n) < 0.004] = np.nan
    deviate = rng.normal(size=n)
    columns = {"plx": 1 / sky["distance"] + e_plx * deviate, "e_plx": e_plx}
    for name, error in (("pmra", e_plx), ("pmde", 0.85 * e_plx)):
        columns |= {name: sky[name] + error * rng.normal(size=n), f"e_{name}": error}
    # A prior keeps distances finite where the parallax says little; colours tighten it.
    for kind, prior_width in (("geo", 0.3), ("photogeo", 0.2)):
        width = 1 / np.hypot(1 / (e_plx * sky["distance"]), 1 / prior_width)
        median = 1000 * sky["distance"] * np.exp(-width * deviate)
        for name, side in (("med", 0), ("lo", -1), ("hi", 1)):
            columns[f"r_{name}_{kind}"] = median * np.exp(side * width)
    return columns


def observe_spectra(rng: np.random.Generator, truth: Arrays, h_mag: Floats) -> Arrays:
    """Draw one spectrum's results for each row of `truth`, with its own S/N and noise."""
    n = len(h_mag)
    snr = 120 * 10 ** (-0.07 * (np.clip(h_mag, 7, 15) - 10.5)) * rng.lognormal(0, 0.5, n)
    noise_level = np.sqrt(0.75 + 0.25 * (200 / snr) ** 2)
    failed = rng.random(n) < 0.004
    columns: Arrays = {"snr": snr}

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
    rng: np.random.Generator, element: str, truth: Arrays, error: Floats, failed: Mask
) -> Arrays:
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
