"""The columns of the table of orbits, and the reasons why a star may have none."""

from enum import StrEnum

QUANTITIES = (
    "R", "x", "y", "z", "v_R", "v_phi", "v_z", "L_z", "J_R", "J_z",
    "energy", "ecc", "eta", "z_max", "r_peri", "r_apo", "nu_z",
)  # fmt: skip
ORBIT_COLUMNS = (*QUANTITIES, "orbit_status")


class Status(StrEnum):
    """The values of `orbit_status`. A star gets the first reason that applies."""

    OK = "ok"
    NO_POSITION = "no sky position"
    NO_DISTANCE = "no distance"
    TOO_FAR = "distance above 1 Mpc"
    POOR_DISTANCE = "distance error above 100%"
    NO_PROPER_MOTION = "no proper motion"
    NO_RADIAL_VELOCITY = "no radial velocity"
    POOR_PROPER_MOTION = "proper-motion error above 100%"
    UNBOUND = "unbound"
    BARELY_BOUND = "barely bound"
    NO_SOLUTION = "no Staeckel solution"
    TOO_SLOW = "period above 5 Gyr"

    @property
    def code(self) -> int:
        """Its place among the column's categories; arrays hold this instead of text."""
        return list(Status).index(self)
