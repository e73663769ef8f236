"""Test stars, and what galpy's own Orbit methods say about them."""

import numpy as np
import pandas as pd

from nmf_core.orbits import Frame
from nmf_core.orbits.guarded_galpy import Orbit, potential, time_in_Gyr

GALAXY = potential.MWPotential2014
DEFAULT_FRAME = Frame()
STAR = {"ra": 10.0, "dec": 20.0, "distance": 1.0, "pmra": 1.0, "pmdec": 1.0, "v_rad": 10.0}
SKY = {"gal_l", "gal_b"}
POSITION = SKY | {"R", "x", "y", "z", "nu_z"}
MOTION = POSITION | {"v_R", "v_phi", "v_z", "L_z", "energy"}


def known(row):
    """The quantities that a star has."""
    return set(row.drop("orbit_status").dropna().index)


def as_orbit(values, frame=DEFAULT_FRAME, radec=True):
    return Orbit(
        np.array(values),
        radec=radec,
        ro=frame.ro,
        vo=frame.vo,
        zo=frame.zo,
        solarmotion=list(frame.solar_motion),
    )


def observe(R, v_R, v_phi, z, v_z, phi=0.3):
    """The astrometry of stars at these Galactocentric coordinates (kpc, km/s)."""
    values = np.column_stack(np.broadcast_arrays(R, v_R, v_phi, z, v_z, phi))
    orbit = as_orbit(values / [8, 220, 220, 8, 220, 1], radec=False)
    sky = orbit.ra(), orbit.dec(), orbit.dist(), orbit.pmra(), orbit.pmdec(), orbit.vlos()
    return pd.DataFrame(dict(zip(STAR, sky, strict=True)))


def population(name, size):
    radii, height, rotation, dispersion = {
        "disc": ((4, 14), 0.5, 210, 30),
        "halo": ((2, 25), 5, 0, 90),
        "bulge": ((0.05, 2), 0.4, 40, 100),
    }[name]
    random = np.random.default_rng(0)
    v_R, v_phi, v_z = random.normal(0, dispersion, (3, size))
    R, z = random.uniform(*radii, size), random.normal(0, height, size)
    return observe(R, v_R, rotation + v_phi, z, v_z, random.uniform(-np.pi, np.pi, size))


def turning_points(orbit, **options):
    return pd.DataFrame(
        {
            "ecc": orbit.e(**options),
            "z_max": orbit.zmax(**options),
            "r_peri": orbit.rperi(**options),
            "r_apo": orbit.rap(**options),
        }
    )


def galpy_integration(stars, frame=DEFAULT_FRAME, galaxy=GALAXY, tolerance=1e-12):
    """Turning points from 50,001 samples of a tight integration, refined by parabolas."""
    orbit = as_orbit(stars, frame)
    times = np.linspace(0, 5 / time_in_Gyr(frame.vo, frame.ro), 50_001)
    orbit.integrate(times, galaxy, "dop853_c", progressbar=False, rtol=tolerance, atol=tolerance)
    R, z = orbit.getOrbit()[..., 0] * frame.ro, orbit.getOrbit()[..., 3] * frame.ro
    r_peri, r_apo = np.sqrt(np.maximum([-_greatest(-(R**2) - z**2), _greatest(R**2 + z**2)], 0))
    ecc, z_max = (r_apo - r_peri) / (r_apo + r_peri), np.maximum(_greatest(z), _greatest(-z))
    return pd.DataFrame({"ecc": ecc, "z_max": z_max, "r_peri": r_peri, "r_apo": r_apo})


def _greatest(values):
    star, at = np.nonzero((values[:, 1:-1] > values[:, :-2]) & (values[:, 1:-1] > values[:, 2:]))
    before, peak, after = (values[star, at + step] for step in range(3))
    greatest = values.max(axis=1)
    np.maximum.at(greatest, star, peak + (after - before) ** 2 / (8 * (2 * peak - before - after)))
    return greatest


def galpy_staeckel(stars, frame=DEFAULT_FRAME):
    orbit = as_orbit(stars, frame)
    return turning_points(orbit, analytic=True, pot=GALAXY).assign(
        R=orbit.R(),
        x=orbit.x(),
        y=orbit.y(),
        z=orbit.z(),
        v_R=orbit.vR(),
        v_phi=orbit.vT(),
        v_z=orbit.vz(),
        L_z=orbit.Lz(),
        R_guide=orbit.rguiding(pot=GALAXY),
        gal_l=orbit.ll(),
        gal_b=orbit.bb(),
        J_R=orbit.jr(pot=GALAXY),
        J_z=orbit.jz(pot=GALAXY),
        energy=orbit.E(pot=GALAXY) - GALAXY(1e14, 0.0) * frame.vo**2,
        eta=orbit.Lz() / orbit.LcE(pot=GALAXY),
        nu_z=potential.verticalfreq(GALAXY, orbit.R() / frame.ro) * frame.vo / frame.ro,
    )
