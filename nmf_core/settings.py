"""The choices that decide what a store holds."""

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt

from nmf_core.catalog import CutSet
from nmf_core.channels.screening import ERROR_FLOOR
from nmf_core.orbits import Frame, OrbitMethod


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    cuts: CutSet = "paper2"
    channels: tuple[PositiveInt, ...] | None = None
    """The values of M to fit; by default those of 2 to 8 that the data allow."""
    elements: tuple[str, ...] | None = None
    """By default those of the papers' 16 that the catalogue has."""
    seed: NonNegativeInt = 0
    error_floor: float = ERROR_FLOOR
    orbits: OrbitMethod = "staeckel"
    frame: Frame = Frame()
