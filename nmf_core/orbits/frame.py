"""The Sun's place and motion in the Galaxy."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, field_validator

_PeculiarVelocity = Annotated[float, Field(ge=-100, le=100)]


class Frame(BaseModel):
    """galpy's left-handed Galactocentric frame. `ro` and `vo` also scale the potential.

    The bounds are wide: they are there to catch parsecs, and a solar motion that includes `vo`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    ro: float = Field(default=8.0, ge=4, le=16)
    """The Sun's distance from the Galactic axis, kpc."""
    vo: float = Field(default=220.0, ge=100, le=400)
    """The circular velocity at `ro`, km/s."""
    zo: float = Field(default=0.0208, ge=-0.5, le=0.5)
    """The Sun's height above the plane, kpc."""
    solar_motion: tuple[_PeculiarVelocity, _PeculiarVelocity, _PeculiarVelocity] = (
        -11.1,
        12.24,
        7.25,
    )
    """(-U, V, W) relative to the circular orbit, km/s."""

    @field_validator("solar_motion")
    @classmethod
    def _sun_moves_inward(cls, motion: tuple[float, float, float]) -> tuple[float, float, float]:
        # The literature quotes +U, which would put every v_R off by 22 km/s.
        if motion[0] > 0:
            raise ValueError(f"the order is (-U, V, W), as in galpy: did you mean {-motion[0]}?")
        return motion
