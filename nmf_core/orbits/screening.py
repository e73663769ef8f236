"""Which stars' astrometry can be used. galpy turns bad input into plausible orbits."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nmf_core.orbits.schema import Status

# Catalogues write these, with either sign, for "missing".
_PLACEHOLDERS = np.array([999, 999.9, 999.99, 9999, 9999.9, 9999.99], dtype=np.float32)
_MAX_DISTANCE = 1000  # kpc
_MAX_PROPER_MOTION = 11_000  # mas/yr, just above Barnard's star
_MAX_RADIAL_VELOCITY = 5000  # km/s


def screen(stars: pd.DataFrame) -> tuple[NDArray[np.int8], NDArray[np.bool_]]:
    """Each star's status code so far, and whether its position in the Galaxy is known."""
    position_faults = {
        Status.NO_POSITION: ~(_measured(stars.ra, 360) & _measured(stars.dec, 90)),
        Status.NO_DISTANCE: ~(_measured(stars.distance, 1e30) & (stars.distance > 0)),
        Status.TOO_FAR: stars.distance > _MAX_DISTANCE,
        Status.POOR_DISTANCE: stars.e_distance > stars.distance,
    }
    # An error that is missing or negative is unknown, and voids nothing.
    with np.errstate(over="ignore"):
        motion = np.hypot(stars.pmra, stars.pmdec)
        motion_error = np.hypot(np.fmax(stars.e_pmra, 0), np.fmax(stars.e_pmdec, 0))
    faults = position_faults | {
        Status.NO_PROPER_MOTION: ~(
            _measured(stars.pmra, _MAX_PROPER_MOTION) & _measured(stars.pmdec, _MAX_PROPER_MOTION)
        ),
        Status.NO_RADIAL_VELOCITY: ~_measured(stars.v_rad, _MAX_RADIAL_VELOCITY),
        Status.POOR_PROPER_MOTION: motion_error > motion,
    }
    codes = np.full(len(stars), Status.OK.code, dtype=np.int8)
    for fault, applies in reversed(faults.items()):
        codes[np.asarray(applies)] = fault.code
    return codes, ~np.isin(codes, [fault.code for fault in position_faults])


def _measured(values: pd.Series, limit: float) -> pd.Series:
    size = values.abs()
    return (size <= limit) & ~size.clip(upper=limit).astype(np.float32).isin(_PLACEHOLDERS)
