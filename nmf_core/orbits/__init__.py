"""Galactic positions, velocities and orbits. galpy is imported by the first computation."""

from nmf_core.orbits.compute import OrbitModel, compute_orbits
from nmf_core.orbits.conventions import ORBIT_COLUMNS, POTENTIALS, Frame, OrbitMethod, Status

__all__ = [
    "ORBIT_COLUMNS",
    "POTENTIALS",
    "Frame",
    "OrbitMethod",
    "OrbitModel",
    "Status",
    "compute_orbits",
]
