"""Actions and turning points in the Staeckel approximation, in natural units."""

from threading import Lock

import numpy as np

from nmf_core.orbits.galaxy import FAST_GALAXY, Floats, focal_length
from nmf_core.orbits.guarded_galpy import actionAngleStaeckel

FAILED = 9999.99
"""galpy's value for an action whose turning point it did not find."""

# galpy's C code switches GSL's process-wide abort-on-error handler off and on again, so a second
# thread could abort the process. Each call already uses all cores.
_ONE_CALLER = Lock()


def solve_staeckel(
    R: Floats, v_R: Floats, v_phi: Floats, z: Floats, v_z: Floats
) -> dict[str, Floats]:
    """Solve for bound stars off the axis; anything else comes back finite and wrong."""
    # The focal length is 0/0 in the plane. This is the step that galpy's Orbit takes out of it.
    z = np.where(np.abs(z) < 1e-8, z + np.copysign(1e-10, z), z)
    solver = actionAngleStaeckel(pot=FAST_GALAXY, delta=focal_length(R, z), c=True)
    with _ONE_CALLER, np.errstate(over="ignore", invalid="ignore"):
        J_R, _, J_z = solver(R, v_R, v_phi, z, v_z)
        ecc, z_max, r_peri, r_apo = solver.EccZmaxRperiRap(R, v_R, v_phi, z, v_z)
    return {"J_R": J_R, "J_z": J_z, "ecc": ecc, "z_max": z_max, "r_peri": r_peri, "r_apo": r_apo}
