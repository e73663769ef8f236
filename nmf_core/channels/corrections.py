"""What is done to abundances and their errors before a model sees them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from nmf_core.arrays import Floats
from nmf_core.channels.screening import is_measured
from nmf_core.errors import InputError

Parameter = Literal["teff", "logg", "snr"]
PARAMETERS: tuple[Parameter, ...] = ("teff", "logg", "snr")


def on_scale(parameter: Parameter, values: Any) -> Floats:
    """S/N spans decades, so trends follow its logarithm."""
    column = np.asarray(values, np.float64)
    if parameter != "snr":
        return column
    return np.log10(column, out=np.full(column.shape, np.nan), where=column > 0)


class Trend(BaseModel, frozen=True):
    """Each element's parabola in one parameter: 0 at `centre`, level beyond `low` and `high`."""

    parameter: Parameter
    centre: float
    low: float
    high: float
    """All three are `on_scale`."""
    coefficients: dict[str, tuple[float, float]] = {}
    """Of the two `terms`, in dex."""

    def terms(self, values: Any) -> Floats:
        """(stars, 2). A star without the parameter is taken to lie at the centre."""
        place = np.clip(on_scale(self.parameter, values), self.low, self.high) - self.centre
        place = np.nan_to_num(place / (self.high - self.low))
        return np.column_stack([place, place**2])


class Corrections(BaseModel, frozen=True):
    zero_points: dict[str, float] = {}
    trends: tuple[Trend, ...] = ()
    added_error: float = 0.0

    @property
    def parameters(self) -> list[Parameter]:
        return [trend.parameter for trend in self.trends]

    def subtracted(self, elements: Sequence[str], parameters: Mapping[str, Any] | Any) -> Floats:
        """What comes off each [X/H]: (stars, elements), or (elements,) if there are no trends."""
        total = np.array([self.zero_points.get(element, 0.0) for element in elements])
        for trend in self.trends:
            if parameters is None or trend.parameter not in parameters:
                raise InputError(
                    f"This model removes a trend with {trend.parameter}, "
                    "so it needs that of each star."
                )
            shapes = np.array([trend.coefficients.get(element, (0, 0)) for element in elements])
            total = total + trend.terms(parameters[trend.parameter]) @ shapes.T
        return total

    def apply(
        self, abundances: Floats, sigma: Floats, elements: Sequence[str], parameters: Any
    ) -> tuple[Floats, Floats]:
        """The corrected (stars, elements) arrays. What was no measurement does not become one."""
        if self == Corrections():
            return abundances, sigma
        subtracted = self.subtracted(elements, parameters)
        if self.trends and len(subtracted) != len(abundances):
            raise InputError(
                f"There are {len(abundances):,} stars, but parameters of {len(subtracted):,}."
            )
        corrected = abundances - subtracted
        corrected[~is_measured(abundances, sigma)] = np.nan
        return corrected, self.widened(sigma)

    def widened(self, sigma: Floats) -> Floats:
        return np.sqrt(sigma**2 + self.added_error**2) if self.added_error else sigma
