"""MWPotential2014 on arrays, in galpy's natural units: lengths in ro, velocities in vo."""

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline

from nmf_core.orbits.guarded_galpy import potential

Floats = NDArray[np.float64]

# Built afresh, because scripts rescale galpy's shared MWPotential2014 in place.
_BULGE = potential.PowerSphericalPotentialwCutoff(alpha=1.8, rc=1.9 / 8, normalize=0.05)
_DISC = potential.MiyamotoNagaiPotential(a=3 / 8, b=0.28 / 8, normalize=0.6)
_HALO = potential.NFWPotential(a=16 / 8, normalize=0.35)
GALAXY = _BULGE + _DISC + _HALO

# The bulge's incomplete gamma functions take three quarters of the time of the Staeckel solver.
# Its monopole expansion is the same potential, with the force at the Sun equal to 1e-9.
_BULGE_MONOPOLE = potential.MultipoleExpansionPotential.from_density(
    lambda r: _BULGE.dens(r, 0.0), symmetry="spherical", rgrid=np.geomspace(1e-10, 2, 3001)
)
FAST_GALAXY = _BULGE_MONOPOLE + _DISC + _HALO
"""For galpy's Staeckel code only: it is slow in Python, and its energy has another zero point."""

_POTENTIAL_AT_INFINITY = GALAXY(1e30, 0.0)


def energy(R: Floats, z: Floats, speed_squared: Floats) -> Floats:
    """Zero at infinity, unlike galpy's."""
    return GALAXY(R, z) - _POTENTIAL_AT_INFINITY + speed_squared / 2


def vertical_frequency(R: Floats) -> Floats:
    return np.sqrt(GALAXY.z2deriv(R, np.zeros_like(R)))


def focal_length(R: Floats, z: Floats) -> Floats:
    """The delta of the Staeckel potential that fits best at each point; z must not be 0.

    galpy's `estimateDeltaStaeckel` gives the same, one star at a time.
    """
    forces = 3 * (R * GALAXY.zforce(R, z) - z * GALAXY.Rforce(R, z))
    curvatures = R * z * (GALAXY.R2deriv(R, z) - GALAXY.z2deriv(R, z))
    squared = z**2 - R**2 + (forces + curvatures) / GALAXY.Rzderiv(R, z)
    return np.sqrt(np.maximum(squared, 1e-12))


def _tabulate_circular_orbits() -> CubicSpline:
    R = np.geomspace(1e-8, 1e4, 4001)
    z = np.zeros_like(R)
    speed_squared = -R * GALAXY.Rforce(R, z)
    return CubicSpline(energy(R, z, speed_squared), np.log(R * np.sqrt(speed_squared)))


_LOG_CIRCULAR_MOMENTUM = _tabulate_circular_orbits()


def circular_momentum(energies: Floats) -> Floats:
    """The angular momentum of the circular orbit of each energy."""
    return np.exp(_LOG_CIRCULAR_MOMENTUM(energies, extrapolate=False))
