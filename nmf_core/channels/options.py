"""The choices of a fit that a store's settings and a refit's recipe share."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeInt

from nmf_core.channels.corrections import PARAMETERS, Parameter
from nmf_core.channels.measurements import ERROR_FLOOR
from nmf_core.columns import SYMBOLS
from nmf_core.errors import did_you_mean


def _is_element(symbol: str) -> str:
    if symbol not in SYMBOLS:
        raise ValueError(f"unknown element {symbol[:20]!r}{did_you_mean(symbol[:20], SYMBOLS)}")
    return symbol


Element = Annotated[str, AfterValidator(_is_element)]
Dex = Annotated[float, Field(ge=0, le=1)]
ZeroPoint = Annotated[float, Field(ge=-1, le=1)]


def _in_order(chosen: tuple[Parameter, ...]) -> tuple[Parameter, ...]:
    return tuple(parameter for parameter in PARAMETERS if parameter in chosen)


class FitOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    seed: Annotated[NonNegativeInt, Field(lt=2**63)] = 0
    error_floor: Dex = ERROR_FLOOR
    """Smaller errors of any element count as this in the fit."""
    added_error: Dex = 0.0
    """Added to every error in quadrature, before the floor."""
    shift: Literal["star", "global"] = "star"
    solver: Literal["varpro", "multiplicative"] = "varpro"
    detrend: Annotated[tuple[Parameter, ...], AfterValidator(_in_order)] = ()
    """Their trends at fixed [Fe/H] and [Mg/Fe] are taken out of the abundances."""
