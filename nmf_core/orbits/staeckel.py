"""Actions and turning points in the Staeckel approximation (Binney 2012), in natural units.

galpy solves it for MWPotential2014. It cannot read a tabulated potential, so for those the same
approximation is solved here.
"""

from threading import Lock
from typing import Any

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.compiled import kernel
from nmf_core.orbits.conventions import TURNING_POINTS
from nmf_core.orbits.guarded_galpy import actionAngleStaeckel
from nmf_core.orbits.integration import interpolate
from nmf_core.orbits.potentials import MilkyWay2014, Potential
from nmf_core.parallel import chunks, thread_map

FAILED = 9999.99
"""galpy's value for an action whose turning point it did not find."""

_FARTHEST = 37.5  # where galpy gives up the search for an apocentre
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(20)

# galpy's C code switches GSL's process-wide abort-on-error handler off and on again, so a second
# thread could abort the process. Each call already uses all cores.
_GALPY_LOCK = Lock()


def solve_staeckel(
    potential: Potential, phase_space: Floats, *, with_turning_points: bool
) -> dict[str, Floats]:
    """Compute the actions of bound stars off the axis; others come back finite and wrong.

    Parameters
    ----------
    potential : Potential
    phase_space : ndarray, shape (5, stars)
        R, v_R, v_phi, z and v_z.
    with_turning_points : bool
        Whether to return the approximation's `TURNING_POINTS` too.

    Returns
    -------
    dict of ndarray, shape (stars,)
        J_R and J_z, which are `FAILED` where there is no solution, and the turning points.
    """
    R, v_R, v_phi, z, v_z = phase_space
    if isinstance(potential, MilkyWay2014):
        # The focal length is 0/0 in the plane. galpy's Orbit takes the same step out of it.
        z = np.where(np.abs(z) < 1e-8, z + np.copysign(1e-10, z), z)
        delta = _focal_length(potential, R, z)
        solver = actionAngleStaeckel(pot=potential.for_staeckel, delta=delta, c=True)
        with _GALPY_LOCK, np.errstate(over="ignore", invalid="ignore"):
            found = list(solver(R, v_R, v_phi, z, v_z)[::2])
            if with_turning_points:
                found += solver.EccZmaxRperiRap(R, v_R, v_phi, z, v_z)
    else:
        # Nearer the plane or the axis, rounding in the table would swamp the focal length.
        delta = _focal_length(potential, *np.maximum([R, np.abs(z)], 1e-4 * np.hypot(R, z)))
        stars, grid = np.column_stack([*phase_space, delta]), potential.field.grid
        parts = thread_map(lambda part: _solve_on_grid(grid, stars[part]), chunks(len(R), 1024))
        found = list(np.concatenate(parts).T[: None if with_turning_points else 2])
    return dict(zip(("J_R", "J_z", *TURNING_POINTS), found, strict=False))


def _focal_length(potential: Potential, R: Floats, z: Floats) -> Floats:
    """The delta of the Staeckel potential that fits best at each point off the plane.

    galpy's `estimateDeltaStaeckel` gives the same, one star at a time.
    """
    by = potential.derivatives(R, z)
    with np.errstate(divide="ignore", invalid="ignore"):
        squared = z**2 - R**2 + (3 * (z * by.R - R * by.z) + R * z * (by.RR - by.zz)) / by.Rz
    return np.sqrt(np.maximum(np.where(np.isfinite(squared), squared, 0), 1e-12))


@kernel
def _momentum_squared(grid: Floats, path: Any, w: float) -> float:
    """p_u^2 at u = w in the plane, or p_v^2 at v = w and the star's u, as galpy takes them.

    R = delta sinh(u) sin(v) and z = delta cosh(u) cos(v).
    """
    radial, u, delta, energy, L_z, constant = path
    sinh_u, v = (np.sinh(w), np.pi / 2) if radial else (np.sinh(u), w)
    sin_v = np.sin(v)
    z = delta * np.sqrt(1 + sinh_u**2) * np.cos(v)
    kinetic = energy - interpolate(grid, delta * sinh_u * sin_v, z)[0]
    barrier = (L_z / (sinh_u if radial else sin_v)) ** 2
    return float(2 * delta**2 * (sinh_u**2 + sin_v**2) * kinetic - barrier + constant)


@kernel
def _turning_point(grid: Floats, path: Any, inside: float, factor: float, limit: float) -> float:
    """Step from `inside` by `factor` until the momentum vanishes, or return `limit`."""
    outside = inside * factor
    while _momentum_squared(grid, path, outside) > 0:
        if (outside - limit) * (factor - 1) > 0:
            return limit
        inside, outside = outside, outside * factor
    for _ in range(32):
        middle = (inside + outside) / 2
        if _momentum_squared(grid, path, middle) > 0:
            inside = middle
        else:
            outside = middle
    return inside


@kernel
def _momentum_integral(grid: Floats, path: Any, low: float, high: float) -> float:
    """Integrate by an angle, in which the square roots at the turning points are smooth."""
    total = 0.0
    for k in range(len(_NODES)):
        angle = np.pi / 2 * _NODES[k]
        squared = _momentum_squared(grid, path, (high + low + (high - low) * np.sin(angle)) / 2)
        total += _WEIGHTS[k] * np.cos(angle) * np.sqrt(max(squared, 0.0))
    return total * np.pi / 4 * (high - low)


@kernel
def _solve_on_grid(grid: Floats, stars: Floats) -> Floats:
    """(stars, 6): J_R, J_z and `TURNING_POINTS`, from rows of R, v_R, v_phi, z, v_z and delta."""
    found = np.full((len(stars), 6), FAILED)
    for i in range(len(stars)):
        R, v_R, v_phi, z, v_z, delta = stars[i]
        z, v_z = abs(z), v_z if z >= 0 else -v_z
        energy = interpolate(grid, R, z)[0] + (v_R**2 + v_phi**2 + v_z**2) / 2
        angles = np.arccosh(complex(z, R) / delta)
        u, v = angles.real, angles.imag
        along, across = np.cosh(u) * np.sin(v), np.sinh(u) * np.cos(v)
        p_u, p_v = delta * (v_R * along + v_z * across), delta * (v_R * across - v_z * along)
        # Each path's constant is the third integral, which the star's own momentum fixes.
        shared = (u, delta, energy, R * v_phi)
        radial = (True, *shared, p_u**2 - _momentum_squared(grid, (True, *shared, 0.0), u))
        vertical = (False, *shared, p_v**2 - _momentum_squared(grid, (False, *shared, 0.0), v))

        farthest = np.arcsinh(_FARTHEST / delta)
        u_max = _turning_point(grid, radial, u, 1.1, farthest)
        if not u_max < farthest:
            continue
        u_min = _turning_point(grid, radial, u, 0.9, 1e-9)
        v_min = _turning_point(grid, vertical, v, 0.9, 1e-9)
        found[i, 0] = _momentum_integral(grid, radial, u_min, u_max) / np.pi
        found[i, 1] = _momentum_integral(grid, vertical, v_min, np.pi / 2) * 2 / np.pi
        z_max = delta * np.cosh(u_max) * np.cos(v_min)
        r_peri = delta * np.sinh(u_min)
        r_apo = np.hypot(delta * np.sinh(u_max) * np.sin(v_min), z_max)
        found[i, 2], found[i, 3] = (r_apo - r_peri) / (r_apo + r_peri), z_max
        found[i, 4], found[i, 5] = r_peri, r_apo
    return found
