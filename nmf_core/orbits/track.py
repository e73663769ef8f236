"""One star's path through the Galaxy."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from nmf_core.errors import InputError
from nmf_core.orbits.frame import Frame
from nmf_core.orbits.galaxy import GALAXY
from nmf_core.orbits.guarded_galpy import integrateFullOrbit_c, time_in_Gyr

LONGEST_GYR = 14.0
_TURNS = 6
_SAMPLES_A_TURN = 400
_SAMPLES = (201, 20_001)
_TOLERANCE = 1e-9


def orbit_track(star: Mapping[str, float], frame: Frame, gyr: float | None) -> pd.DataFrame:
    """Columns t (Gyr), x, y, z, R (kpc), from a row of `compute_orbits` that has an orbit.

    By default it lasts six turns of a circular orbit at the star's apocentre.
    """
    ro, vo, unit_time = frame.ro, frame.vo, time_in_Gyr(frame.vo, frame.ro)
    apocentre = star["r_apo"] / ro
    turn = 2 * np.pi * np.sqrt(-apocentre / GALAXY.Rforce(apocentre, 0.0)) * unit_time
    if gyr is None:
        gyr = min(_TURNS * turn, LONGEST_GYR)
    if not 0 < gyr <= LONGEST_GYR:
        raise InputError(f"An orbit is followed for up to {LONGEST_GYR:g} Gyr, not {gyr:g}.")
    times = np.linspace(0, gyr, int(np.clip(_SAMPLES_A_TURN * gyr / turn, *_SAMPLES)))
    scales = {"R": ro, "v_R": vo, "v_phi": vo, "z": ro, "v_z": vo}
    start = [star[name] / scale for name, scale in scales.items()]
    path, _ = integrateFullOrbit_c(
        GALAXY,
        np.array([*start, np.arctan2(star["y"], star["x"])]),
        times / unit_time,
        "dop853_c",
        rtol=_TOLERANCE,
        atol=_TOLERANCE,
        progressbar=False,
    )
    R, z, phi = path[:, 0] * ro, path[:, 3] * ro, path[:, 5]
    return pd.DataFrame({"t": times, "x": R * np.cos(phi), "y": R * np.sin(phi), "z": z, "R": R})
