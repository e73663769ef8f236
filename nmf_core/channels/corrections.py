"""Zero points, trends and added errors, which are applied before a model sees the stars."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.channels.measurements import Measurements, is_measured
from nmf_core.errors import InputError

Parameter = Literal["teff", "logg", "snr"]
PARAMETERS: tuple[Parameter, ...] = ("teff", "logg", "snr")

MIN_STARS_FOR_TRENDS = 50
_DEGREE = 3
_RANGE_PERCENTILES = (0.5, 99.5)
_OUTLIER_SIGMAS = 5
"""In standard deviations."""


class Trend(BaseModel, frozen=True):
    """Each element's parabola in one parameter: 0 at `centre`, level beyond `low` and `high`."""

    parameter: Parameter
    centre: float
    low: float
    high: float
    """All three are `on_trend_scale`."""
    coefficients: dict[str, tuple[float, float]] = {}
    """Of the two `terms`, in dex."""

    def terms(self, values: Any) -> Floats:
        """Return the linear and quadratic terms, (stars, 2); 0 for a star without the parameter."""
        place = np.clip(on_trend_scale(self.parameter, values), self.low, self.high) - self.centre
        place = np.nan_to_num(place / (self.high - self.low))
        return np.column_stack([place, place**2])


class Corrections(BaseModel, frozen=True):
    """The zero points, trends and added error that a model applies before it fits a star."""

    zero_points: dict[str, float] = {}
    trends: tuple[Trend, ...] = ()
    added_error: float = 0.0

    @property
    def parameters(self) -> list[Parameter]:
        """The stellar parameters whose trends are removed."""
        return [trend.parameter for trend in self.trends]

    def count_corrected(self, parameters: Any) -> dict[Parameter, int]:
        """Count, for each trend, the stars of the table `parameters` that it is removed from."""
        return {
            name: int(np.count_nonzero(np.isfinite(on_trend_scale(name, column))))
            for name, column in self._columns(parameters).items()
        }

    def describe_trends(self, parameters: Any) -> list[str]:
        """Say of each trend how many stars of the table `parameters` it is removed from."""
        return [
            f"{name} trend removed from {count:,} of {len(parameters[name]):,} stars"
            for name, count in self.count_corrected(parameters).items()
        ]

    def subtracted(self, elements: Sequence[str], parameters: Mapping[str, Any] | Any) -> Floats:
        """Return the total correction: (stars, elements), or (elements,) without trends."""
        total = np.array([self.zero_points.get(element, 0.0) for element in elements])
        columns = self._columns(parameters)
        for trend in self.trends:
            shapes = np.array([trend.coefficients.get(element, (0, 0)) for element in elements])
            total = total + trend.terms(columns[trend.parameter]) @ shapes.T
        return total

    def apply(self, stars: Measurements, parameters: Any) -> Measurements:
        """Return the corrected stars. A missing value stays missing."""
        if self == Corrections():
            return stars
        columns = self._columns(parameters)
        for column in columns.values():
            if len(column) != len(stars):
                raise InputError(
                    f"There are {len(stars):,} stars, but parameters of {len(column):,}."
                )

        def read(rows: slice | Integers) -> tuple[Floats, Floats]:
            abundances, sigma = stars.read(rows)
            own = {name: column[rows] for name, column in columns.items()}
            corrected = abundances - self.subtracted(stars.elements or (), own)
            corrected[~is_measured(abundances, sigma)] = np.nan
            return corrected, self.widened(sigma)

        return replace(stars, reader=read)

    def widened(self, sigma: Floats) -> Floats:
        """Return the errors with `added_error` added in quadrature."""
        return np.sqrt(sigma**2 + self.added_error**2) if self.added_error else sigma

    def _columns(self, parameters: Any) -> dict[Parameter, Floats]:
        for name in self.parameters:
            if parameters is None or name not in parameters:
                raise InputError(
                    f"This model removes a trend with {name}, so it needs that of each star."
                )
        return {name: np.atleast_1d(parameters[name]) for name in self.parameters}


def learn_trends(
    abundances: Iterable[tuple[str, Floats]],
    fe_h: Floats,
    mg_fe: Floats,
    parameters: Mapping[Parameter, Floats],
) -> tuple[Trend, ...]:
    """Fit each [X/H] with the cubic surface plus a parabola in every parameter, all at once.

    Fe and Mg define the plane, so they have no trend.
    """
    known = np.isfinite(fe_h + mg_fe + sum(on_trend_scale(*item) for item in parameters.items()))
    if (count := np.count_nonzero(known)) < MIN_STARS_FOR_TRENDS:
        raise InputError(
            f"Removing trends needs {MIN_STARS_FOR_TRENDS} training stars with [Fe/H], [Mg/Fe] and "
            f"{', '.join(parameters)}, but there are {count}."
        )
    trends = [_trend_range(name, values[known]) for name, values in parameters.items()]
    parabolas = [trend.terms(parameters[trend.parameter][known]) for trend in trends]
    design = np.hstack([*parabolas, plane_terms(fe_h[known], mg_fe[known])])
    products = design.T @ design
    fitted = {}
    for element, column in abundances:
        if element in ("Fe", "Mg"):
            continue
        values = column[known].astype(np.float64)
        used = np.isfinite(values)
        if (count := np.count_nonzero(used)) < MIN_STARS_FOR_TRENDS:
            raise InputError(
                f"Removing trends needs {MIN_STARS_FOR_TRENDS} training stars with {element}, "
                f"but there are {count}."
            )
        residuals = np.abs(values - design @ _least_squares(design, products, values, used))
        used &= residuals <= _OUTLIER_SIGMAS * np.sqrt(np.mean(residuals[used] ** 2))
        solution = _least_squares(design, products, values, used)
        fitted[element] = solution[: 2 * len(trends)].reshape(-1, 2).tolist()
    return tuple(
        trend.model_copy(update={"coefficients": {x: tuple(c[place]) for x, c in fitted.items()}})
        for place, trend in enumerate(trends)
    )


def on_trend_scale(parameter: Parameter, values: Any) -> Floats:
    """Return a parameter on the scale of its trend: log10 for S/N, and otherwise unchanged."""
    column = np.asarray(values, np.float64)
    if parameter != "snr":
        return column
    return np.log10(column, out=np.full(column.shape, np.nan), where=column > 0)


def plane_terms(fe_h: Floats, mg_fe: Floats) -> Floats:
    """Return the terms of a cubic polynomial in [Fe/H] and [Mg/Fe], (stars, 10), 1 first."""
    x, y = _standardised(fe_h), _standardised(mg_fe)
    terms = np.ones(((_DEGREE + 1) * (_DEGREE + 2) // 2, len(x)))
    for degree in range(1, _DEGREE + 1):
        first = degree * (degree + 1) // 2
        np.multiply(terms[first - degree : first], x, out=terms[first : first + degree])
        np.multiply(terms[first - 1], y, out=terms[first + degree])
    return terms.T


def _least_squares(design: Floats, products: Floats, values: Floats, used: Mask) -> Floats:
    """Fit the `used` stars. `products` is the normal matrix of all stars, used or not."""
    unused = design[~used]
    normal = products - unused.T @ unused
    return np.linalg.lstsq(normal, np.where(used, values, 0) @ design, rcond=1e-11)[0]


def _trend_range(parameter: Parameter, values: Floats) -> Trend:
    low, centre, high = np.percentile(
        on_trend_scale(parameter, values), [_RANGE_PERCENTILES[0], 50, _RANGE_PERCENTILES[1]]
    )
    if not high > low:
        raise InputError(f"The training stars all have the same {parameter}, so it has no trend.")
    return Trend(parameter=parameter, centre=centre, low=low, high=high)


def _standardised(values: Floats) -> Floats:
    centred = values - values.mean(dtype=np.float64)
    return np.asarray(centred / (centred.std() or 1))
