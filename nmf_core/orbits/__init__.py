"""Galactic positions, velocities and orbits. galpy is imported by the first computation."""

from nmf_core.orbits.compute import OrbitMethod, compute_orbits
from nmf_core.orbits.frame import Frame
from nmf_core.orbits.schema import ORBIT_COLUMNS, Status

__all__ = ["ORBIT_COLUMNS", "Frame", "OrbitMethod", "Status", "compute_orbits"]
