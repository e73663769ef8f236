"""Trends with Teff, log g and S/N at fixed [Fe/H] and [Mg/Fe]."""

from collections.abc import Iterable, Mapping

import numpy as np

from nmf_core.arrays import Floats, Mask
from nmf_core.channels.corrections import Parameter, Trend, on_scale
from nmf_core.errors import InputError

LEAST_STARS = 50
_DEGREE = 3
_RANGE_PERCENTILES = (0.5, 99.5)
_OUTLIER_SIGMAS = 5
"""In standard deviations."""


def plane_terms(fe_h: Floats, mg_fe: Floats) -> Floats:
    """Return the terms of a cubic polynomial in [Fe/H] and [Mg/Fe], (stars, 10), 1 first."""
    x, y = _standardised(fe_h), _standardised(mg_fe)
    terms = np.ones(((_DEGREE + 1) * (_DEGREE + 2) // 2, len(x)))
    for degree in range(1, _DEGREE + 1):
        first = degree * (degree + 1) // 2
        np.multiply(terms[first - degree : first], x, out=terms[first : first + degree])
        np.multiply(terms[first - 1], y, out=terms[first + degree])
    return terms.T


def learn_trends(
    abundances: Iterable[tuple[str, Floats]],
    fe_h: Floats,
    mg_fe: Floats,
    parameters: Mapping[Parameter, Floats],
) -> tuple[Trend, ...]:
    """Fit each [X/H] with the cubic surface plus a parabola in every parameter, all at once.

    Fe and Mg define the plane, so they have no trend.
    """
    known = np.isfinite(fe_h + mg_fe + sum(on_scale(*item) for item in parameters.items()))
    if (count := np.count_nonzero(known)) < LEAST_STARS:
        raise InputError(
            f"Removing trends needs {LEAST_STARS} training stars with [Fe/H], [Mg/Fe] and "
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
        if (count := np.count_nonzero(used)) < LEAST_STARS:
            raise InputError(
                f"Removing trends needs {LEAST_STARS} training stars with {element}, "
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


def _least_squares(design: Floats, products: Floats, values: Floats, used: Mask) -> Floats:
    """Fit the `used` stars. `products` is the normal matrix of all stars, used or not."""
    unused = design[~used]
    normal = products - unused.T @ unused
    return np.linalg.lstsq(normal, np.where(used, values, 0) @ design, rcond=1e-11)[0]


def _trend_range(parameter: Parameter, values: Floats) -> Trend:
    low, centre, high = np.percentile(
        on_scale(parameter, values), [_RANGE_PERCENTILES[0], 50, _RANGE_PERCENTILES[1]]
    )
    if not high > low:
        raise InputError(f"The training stars all have the same {parameter}, so it has no trend.")
    return Trend(parameter=parameter, centre=centre, low=low, high=high)


def _standardised(values: Floats) -> Floats:
    centred = values - values.mean(dtype=np.float64)
    return np.asarray(centred / (centred.std() or 1))
