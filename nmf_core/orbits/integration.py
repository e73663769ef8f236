"""Turning points from 5 Gyr of each orbit, in natural units."""

import numpy as np

from nmf_core.orbits.frame import Frame
from nmf_core.orbits.galaxy import GALAXY, Floats
from nmf_core.orbits.guarded_galpy import integrateFullOrbit_c, time_in_Gyr

TURNING_POINTS = ("ecc", "z_max", "r_peri", "r_apo")

_DURATION_GYR = 5
_SAMPLES = 10_001
_TOLERANCE = 1e-9


def integrate_orbits(phase_space: Floats, frame: Frame) -> Floats:
    """`TURNING_POINTS` (4, stars) from R, v_R, v_phi, z and v_z (5, stars).

    NaN for a star that does not pass both pericentre and apocentre. Takes 1 MB a star.
    """
    duration = _DURATION_GYR / time_in_Gyr(frame.vo, frame.ro)
    times, step = np.linspace(0, duration, _SAMPLES, retstep=True)
    start = np.column_stack([*phase_space, np.zeros_like(phase_space[0])])
    paths, _ = integrateFullOrbit_c(
        GALAXY, start, times, "dop853_c", rtol=_TOLERANCE, atol=_TOLERANCE, progressbar=False
    )
    R, v_R, _, z, v_z, _ = np.moveaxis(paths, -1, 0)

    # r^2 stays smooth through a close pericentre, where r has a corner.
    radial_change = 2 * (R * v_R + z * v_z) * step
    r_peri, r_apo = np.sqrt(np.maximum(_extremes(R**2 + z**2, radial_change), 0))
    z_max = np.abs(_extremes(z, v_z * step)).max(axis=0)
    ecc = (r_apo - r_peri) / (r_apo + r_peri)
    turned_twice = np.count_nonzero(np.diff(radial_change > 0), axis=1) >= 2
    return np.where(turned_twice, [ecc, z_max, r_peri, r_apo], np.nan)


def _extremes(values: Floats, change: Floats) -> Floats:
    """(2, stars): the least and greatest of each row, including turns between its samples.

    `values` and `change`, the derivative per step, are (stars, samples).
    """
    star, before = np.nonzero(np.diff(change > 0))
    first, rise = values[star, before], values[star, before + 1] - values[star, before]
    slope_in, slope_out = change[star, before], change[star, before + 1]
    # The cubic through both samples and their slopes, where the slope passes through zero.
    t = slope_in / (slope_in - slope_out)
    turns = first + t * (rise + (1 - t) * ((1 - t) * (slope_in - rise) - t * (slope_out - rise)))
    least, greatest = values.min(axis=1), values.max(axis=1)
    np.minimum.at(least, star, turns)
    np.maximum.at(greatest, star, turns)
    return np.array([least, greatest])
