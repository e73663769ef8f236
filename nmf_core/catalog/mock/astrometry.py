"""What Gaia would measure of the stars."""

import astropy.units as u
import numpy as np
from astropy.coordinates import (
    ICRS,
    CartesianDifferential,
    CartesianRepresentation,
    Galactic,
    Galactocentric,
)

from nmf_core.arrays import Floats
from nmf_core.catalog.mock.potential import SUN
from nmf_core.catalog.mock.table import Columns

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


def sky_coordinates(stars: Columns) -> Columns:
    """The true `ra`, `dec`, `l`, `b`, `distance` (kpc), `pmra`, `pmde` and `v_rad`."""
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


def observe_astrometry(rng: np.random.Generator, sky: Columns, g_mag: Floats) -> Columns:
    """Parallaxes, proper motions and distances (pc), all NaN where Gaia has no solution."""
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
