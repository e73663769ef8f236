"""`compute_orbits` against galpy's Orbit methods, from sky coordinates."""

import numpy as np
import pandas as pd

from benchmarks.timing import Comparison, timed
from nmf_core.orbits import Frame, compute_orbits
from nmf_core.orbits.astrometry import COORDINATES
from nmf_core.orbits.guarded_galpy import Orbit, potential

FRAME = Frame()
GALAXY = potential.MWPotential2014
BASELINE_STARS = 40_000  # galpy takes over a minute for 200,000
UNSPLINED_STARS = 500  # for more, Orbit.LcE interpolates and is no longer good to 1e-6
TOLERANCE = 1e-6
SMALLEST_SCALE = 0.01  # nearer zero, a relative difference measures only rounding


def run(stars: pd.DataFrame) -> list[Comparison]:
    stars = stars[list(COORDINATES)].astype(float).dropna().query("distance > 0")
    stars = stars.reset_index(drop=True)
    subset = stars.sample(min(len(stars), BASELINE_STARS), random_state=0)
    compute_orbits(stars[:100])
    _galpy_orbits(stars[:100])

    seconds, ours = timed(lambda: compute_orbits(stars))
    orbit_seconds, theirs = timed(lambda: _galpy_orbits(subset))
    # LcE raises if any star is unbound, and galpy marks failed actions with a finite number.
    solved = subset[np.isfinite(theirs.ecc) & np.isfinite(theirs.J_z)]
    circularity_seconds, _ = timed(lambda: _galpy_circularity(solved))

    exact_eta = _galpy_circularity(solved[:UNSPLINED_STARS])
    worst = np.max(
        [
            _worst_difference(ours, theirs.loc[solved.index]),
            _worst_difference(ours, exact_eta.to_frame("eta")),
        ]
    )
    if not worst <= TOLERANCE:
        raise AssertionError(f"Orbits differ from galpy's by {worst:.1e}")

    note = f"worst relative difference {worst:.1e} (eta on {len(exact_eta)} stars)"
    if len(subset) < len(stars):
        note += f"; baseline timed on {len(subset):,} stars and scaled, except its L_c(E) table"
    return [
        Comparison(
            work=f"Orbits of {len(stars):,} stars",
            baseline="galpy's Orbit methods",
            baseline_seconds=orbit_seconds * len(stars) / len(subset) + circularity_seconds,
            seconds=seconds,
            target=4,
            note=note,
        )
    ]


def _as_orbit(stars):
    return Orbit(
        stars.to_numpy(copy=True),
        radec=True,
        ro=FRAME.ro,
        vo=FRAME.vo,
        zo=FRAME.zo,
        solarmotion=list(FRAME.solar_motion),
    )


def _galpy_orbits(stars):
    orbit = _as_orbit(stars)
    with np.errstate(all="ignore"):
        columns = {
            "J_R": orbit.jr(pot=GALAXY),
            "J_z": orbit.jz(pot=GALAXY),
            "L_z": orbit.Lz(),
            "ecc": orbit.e(pot=GALAXY, analytic=True),
            "z_max": orbit.zmax(pot=GALAXY, analytic=True),
            "nu_z": potential.verticalfreq(GALAXY, orbit.R() / FRAME.ro) * FRAME.vo / FRAME.ro,
        }
    return pd.DataFrame(columns, index=stars.index)


def _galpy_circularity(stars):
    orbit = _as_orbit(stars)
    return pd.Series(orbit.Lz() / orbit.LcE(pot=GALAXY), index=stars.index)


def _worst_difference(ours, theirs):
    """NaN if we lack a value that galpy has."""
    difference = ours.loc[theirs.index, theirs.columns] - theirs
    return (difference.abs() / theirs.abs().clip(lower=SMALLEST_SCALE)).to_numpy().max()
