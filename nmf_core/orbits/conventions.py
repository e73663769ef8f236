"""The frame, the choices of method and potential, the columns and the statuses of orbits.

This module is quick to import: it loads neither galpy nor Numba.
"""

from enum import StrEnum
from typing import Annotated, Final, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, field_validator

from nmf_core.errors import InputError

OrbitMethod = Literal["integrate", "staeckel"]
PotentialName = Literal["MWPotential2014", "McMillan17", "Cautun20", "Irrgang13"]
UDirection = Literal["centre", "anticentre"]
"""Where a positive U points; U, V, W are right-handed if toward the Galactic centre."""

POTENTIALS = get_args(PotentialName)
DEFAULT_POTENTIAL: Final = "MWPotential2014"
CUSTOM: Final = "custom"
"""The name under which a store records a galpy potential that was given as an object."""
POTENTIAL_SCALES = {
    "McMillan17": (8.21, 233.1),
    "Cautun20": (8.122, 229.0),
    "Irrgang13": (8.4, 242.0),
}
"""The ro and vo of the potentials that were fitted for one Sun. MWPotential2014 takes any."""

TURNING_POINTS = ("ecc", "z_max", "r_peri", "r_apo")
QUANTITIES = (
    "R", "x", "y", "z", "v_R", "v_phi", "v_z", "L_z", "J_R", "J_z",
    "energy", "ecc", "eta", "z_max", "r_peri", "r_apo", "nu_z", "R_guide",
)  # fmt: skip
"""The columns that depend on the distance or the motion, and so have errors."""
ORBIT_COLUMNS = (*QUANTITIES, "gal_l", "gal_b", "orbit_status")
ERROR_COLUMNS = tuple(f"e_{name}" for name in QUANTITIES)

_PeculiarVelocity = Annotated[float, Field(ge=-100, le=100)]


class Frame(BaseModel):
    """galpy's left-handed Galactocentric frame. `ro` and `vo` also scale the potential.

    The bounds are wide: they are there to catch parsecs, and a solar motion that includes `vo`.

    Parameters
    ----------
    ro : float, default 8
        The Sun's distance from the Galactic axis, kpc.
    vo : float, default 220
        The circular velocity at `ro`, km/s.
    zo : float, default 0.0208
        The Sun's height above the plane, kpc.
    solar_motion : (float, float, float), default (-11.1, 12.24, 7.25)
        The Sun's (-U, V, W) relative to the circular orbit, km/s.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    ro: float = Field(default=8.0, ge=4, le=16)
    vo: float = Field(default=220.0, ge=100, le=400)
    zo: float = Field(default=0.0208, ge=-0.5, le=0.5)
    solar_motion: tuple[_PeculiarVelocity, _PeculiarVelocity, _PeculiarVelocity] = (
        -11.1,
        12.24,
        7.25,
    )

    @field_validator("solar_motion")
    @classmethod
    def _sun_moves_inward(cls, motion: tuple[float, float, float]) -> tuple[float, float, float]:
        # The literature quotes +U, which would put every v_R off by 22 km/s.
        if motion[0] > 0:
            raise ValueError(f"the order is (-U, V, W), as in galpy: did you mean {-motion[0]}?")
        return motion

    def with_scales(self, scales: tuple[float, float] | None, potential: str) -> "Frame":
        """Return this frame with a potential's own ro and vo, if it has any.

        Raises InputError if this frame was given other values, which would rescale the potential.
        """
        if scales is None:
            return self
        own = dict(zip(("ro", "vo"), scales, strict=True))
        for name in sorted(own.keys() & self.model_fields_set):
            if abs(getattr(self, name) / own[name] - 1) > 1e-9:
                raise InputError(
                    f"The {potential} potential is defined for ro = {own['ro']:g} kpc and vo = "
                    f"{own['vo']:g} km/s, but the frame has {name} = {getattr(self, name):g}. "
                    "Leave ro and vo out of the frame."
                )
        try:
            return Frame.model_validate(self.model_dump() | own)
        except ValueError:
            raise InputError(f"The potential's ro and vo, {scales}, are not the Sun's.") from None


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
        """The place among the column's categories; arrays hold this instead of text."""
        return list(Status).index(self)
