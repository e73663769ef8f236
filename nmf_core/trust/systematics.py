"""Whether a channel follows the stellar parameters, or rests on one element."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nmf_core.analysis.inputs import require_stars, stack_tables
from nmf_core.arrays import Floats, Integers
from nmf_core.channels.coefficients import SPARE_ELEMENTS
from nmf_core.channels.corrections import LEAST_STARS, PARAMETERS, Parameter, on_scale, plane_terms
from nmf_core.channels.solvers import ENOUGH_FINDS
from nmf_core.columns import abundance_column
from nmf_core.errors import InputError
from nmf_core.parallel import Progress, ProgressReporter, silent, thread_map
from nmf_core.store import Model, Store
from nmf_core.trust.comparison import ModelComparison, compare, matched_pairs, restricted
from nmf_core.trust.subsamples import (
    LEAST_TO_FIT,
    STARTS,
    Decomposition,
    Rows,
    fitted_rows,
    learn,
    learning_rows,
    require_count,
    subsample,
)

_MOST_BINS = 12
_STARS_PER_BIN = 25

_TrendResult = tuple[Mapping[str, object], pd.DataFrame]


@dataclass(frozen=True, eq=False)
class ParameterTrends:
    """Trends of fractions and residuals with stellar parameters, at fixed [Fe/H] and [Mg/Fe]."""

    stars: int
    """With fractions, [Fe/H] and [Mg/Fe]. Each row of the tables counts its own."""
    table: pd.DataFrame
    """A row for each column and parameter: column, kind ("channel" or "residual"), label (the
    channel's name or the element), parameter, stars, correlation (partial), slope (per K, per dex
    of log g or of S/N), slope_error, change (the slope times the 5 to 95% range of the parameter
    that is left at fixed [Fe/H] and [Mg/Fe])."""
    curves: pd.DataFrame
    """In bins of equal counts: column, parameter, at (the median parameter), stars, mean and error
    of what the column has left at fixed [Fe/H] and [Mg/Fe]."""
    skipped: tuple[str, ...]
    """The parameters that too few stars have."""


@dataclass(frozen=True, eq=False)
class PlaneShare:
    """The share of each fraction's variance that [Fe/H] and [Mg/Fe] explain."""

    stars: int
    table: pd.DataFrame
    """Columns channel, name, explained (the share of its variance, adjusted for the terms fitted),
    spread and spread_left (standard deviations before and after)."""


class _CubicSurface:
    """Takes out of a column whatever a cubic surface in [Fe/H] and [Mg/Fe] can follow."""

    def __init__(self, store: Store, rows: Integers) -> None:
        self.rows = rows
        self._terms = plane_terms(store.column("fe_h")[rows], store.column("mg_fe")[rows])
        products = self._terms.T @ self._terms
        self._inverse = np.linalg.pinv(products, rcond=1e-11, hermitian=True)
        self.freedom = len(rows) - round(np.trace(self._inverse @ products))

    def remainder(self, column: Floats) -> Floats:
        values = column[self.rows].astype(np.float64)
        # Not BLAS, whose own threads crawl while other work holds the cores.
        surface = self._inverse @ np.einsum("i,ij->j", values, self._terms)
        values -= np.einsum("ij,j->i", self._terms, surface)
        return values


def plane_share(store: Store, model: Model | None = None, rows: Rows = None) -> PlaneShare:
    """Measure how much of each fraction a cubic surface in [Fe/H] and [Mg/Fe] explains.

    Parameters
    ----------
    store : Store
    model : int or str, optional
        The M of a stored model or the key of a refit.
    rows : array of int or bool, optional
        Row numbers or a mask; by default all stars.

    Returns
    -------
    PlaneShare
    """
    plane = _CubicSurface(store, _rows_with_fe_and_mg(store, model, rows))
    table = []
    for channel, name in zip(store.channels(model), store.names(model), strict=True):
        fractions = store.column(channel, model)
        variance = np.var(fractions[plane.rows], ddof=1, dtype=np.float64)
        left = np.sum(plane.remainder(fractions) ** 2) / plane.freedom
        explained = 1 - left / variance if variance else np.nan
        table.append((channel, name, explained, np.sqrt(variance), np.sqrt(left)))
    names = ["channel", "name", "explained", "spread", "spread_left"]
    return PlaneShare(len(plane.rows), pd.DataFrame(table, columns=names))


def parameter_trends(
    store: Store,
    model: Model | None = None,
    rows: Rows = None,
    *,
    parameters: Sequence[Parameter] = PARAMETERS,
    progress: Progress = silent,
) -> ParameterTrends:
    """Regress each fraction and residual on each parameter, at fixed [Fe/H] and [Mg/Fe].

    Parameters
    ----------
    store : Store
    model : int or str, optional
        The M of a stored model or the key of a refit.
    rows : array of int or bool, optional
        Row numbers or a mask; by default all stars.
    parameters : sequence of str
        Any of "teff", "logg" and "snr".
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    ParameterTrends
    """
    if not parameters or not set(parameters) <= set(PARAMETERS):
        raise InputError(f"The parameters must be some of {PARAMETERS}, not {parameters!r}.")
    numbers = _rows_with_fe_and_mg(store, model, rows)
    columns = [
        (channel, "channel", name)
        for channel, name in zip(store.channels(model), store.names(model), strict=True)
    ]
    columns += [
        (f"{abundance_column(x)}_resid", "residual", x) for x in store.patterns(model).columns
    ]
    present = [name for name in dict.fromkeys(parameters) if name in store.column_names(model)]
    reporter = ProgressReporter(progress)
    reporter.start("Measuring trends", len(present) * len(columns))

    def measure(
        regression: "_Regression | None", column: str, kind: str, label: str
    ) -> _TrendResult | None:
        reporter.update(1)
        values = store.column(column, model)
        if regression and not (known := np.isfinite(values[regression.plane.rows])).all():
            regression = _Regression.if_varied(
                store, regression.parameter, regression.plane.rows[known]
            )
        if regression is None:
            return None
        remainder = regression.plane.remainder(values)
        keys = {"column": column, "parameter": regression.parameter}
        row = {"column": column, "kind": kind, "label": label} | keys | regression.line(remainder)
        return row, pd.DataFrame({**keys, **regression.curve(remainder)})

    def measure_all(parameter: Parameter) -> list[_TrendResult | None]:
        having = numbers[np.isfinite(on_scale(parameter, store.column(parameter)[numbers]))]
        regression = _Regression.if_varied(store, parameter, having)
        return thread_map(lambda column: measure(regression, *column), columns)

    found = [each for parameter in present for each in measure_all(parameter) if each]
    table, curves = [row for row, _ in found], [curve for _, curve in found]
    if not table:
        raise InputError(
            f"Trends need {LEAST_STARS} stars that differ in {' or '.join(parameters)}."
        )
    skipped = tuple(p for p in parameters if all(row["parameter"] != p for row in table))
    return ParameterTrends(
        len(numbers), pd.DataFrame(table), pd.concat(curves, ignore_index=True), skipped
    )


class _Regression:
    """Regresses columns on one parameter of some stars, at fixed [Fe/H] and [Mg/Fe]."""

    def __init__(self, store: Store, parameter: Parameter, rows: Integers) -> None:
        self.parameter, self.plane = parameter, _CubicSurface(store, rows)
        column = store.column(parameter)
        self._left = self.plane.remainder(on_scale(parameter, column))
        self._range = float(np.ptp(np.percentile(self._left, [5, 95])))
        self._order = np.argsort(column[rows])
        n_bins = min(_MOST_BINS, len(rows) // _STARS_PER_BIN)
        edges = np.linspace(0, len(rows), n_bins + 1).astype(int)
        self._starts, self._counts = edges[:-1], np.diff(edges)
        self._at = column[rows[self._order[self._starts + self._counts // 2]]]

    @classmethod
    def if_varied(cls, store: Store, parameter: Parameter, rows: Integers) -> "_Regression | None":
        varied = len(rows) >= LEAST_STARS and np.ptp(store.column(parameter)[rows]) > 0
        return cls(store, parameter, rows) if varied else None

    def line(self, remainder: Floats) -> dict[str, float]:
        x = self._left
        across, along = _inner(x, remainder), _inner(x, x)
        slope = across / along
        # The sandwich error, as stars differ in how well they are measured.
        pulls = x * (remainder - slope * x)
        error = np.sqrt(_inner(pulls, pulls)) / along
        return {
            "stars": len(x),
            "correlation": across
            / (float(np.sqrt(along * _inner(remainder, remainder))) or np.nan),
            "slope": slope,
            "slope_error": float(error * np.sqrt(len(x) / (self.plane.freedom - 1))),
            "change": slope * self._range,
        }

    def curve(self, remainder: Floats) -> dict[str, Floats | Integers]:
        ordered = remainder[self._order]
        means, squares = (
            np.add.reduceat(terms, self._starts) / self._counts for terms in (ordered, ordered**2)
        )
        errors = np.sqrt(np.abs(squares - means**2) / (self._counts - 1))
        return {"at": self._at, "stars": self._counts, "mean": means, "error": errors}


def _inner(first: Floats, second: Floats) -> float:
    return float(np.einsum("i,i->", first, second))


def _rows_with_fe_and_mg(store: Store, model: Model | None, rows: Rows) -> Integers:
    if "mg_fe" not in store.column_names(model):
        raise InputError("This check needs [Fe/H] and [Mg/Fe], which the store lacks.")
    numbers = fitted_rows(store, model, rows)
    numbers = numbers[np.isfinite(store.column("mg_fe")[numbers])]
    require_stars(len(numbers), LEAST_STARS, "a surface over [Fe/H] and [Mg/Fe]")
    return numbers


@dataclass(frozen=True, eq=False)
class Omissions:
    """How the channels change when each element in turn is left out."""

    stars: int
    available: int
    """The stars of which `stars` are a random sample."""
    elements: pd.DataFrame
    """A row for each element left out: element, stars, similarity and median_change (of the
    channel that does worst), same_dominant, chi2_median, doubt (empty if there is none)."""
    channels: pd.DataFrame
    """A row for each element and channel of the model: element, channel, name, new_name, and the
    measures of `ModelComparison.channels`."""
    chi2_median: float
    """The median reduced chi^2 with every element."""


def leave_out_elements(
    store: Store,
    model: Model | None = None,
    rows: Rows = None,
    *,
    most_stars: int = 5000,
    starts: int = STARTS,
    seed: int = 0,
    progress: Progress = silent,
) -> Omissions:
    """Fit the same stars with all elements, then without each in turn, and compare.

    Parameters
    ----------
    store : Store
    model : int or str, optional
        The M of a stored model or the key of a refit.
    rows : array of int or bool, optional
        Row numbers or a mask; by default the model's training stars.
    most_stars : int
        The size of the random sample that is fitted.
    starts : int
        Random starts of each fit. Where too few agree, the solver's full search is used.
    seed : int
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    Omissions
    """
    require_count(LEAST_TO_FIT, most_stars=most_stars)
    require_count(1, starts=starts)
    available = learning_rows(store, model, rows, "leaving out elements")
    numbers = np.sort(subsample(available, most_stars, seed))
    stars, n_channels = store.measurements(model, numbers).loaded(), len(store.channels(model))
    symbols = store.fitted(model).elements
    if len(symbols) <= n_channels + SPARE_ELEMENTS:
        raise InputError(f"M = {n_channels} needs all {len(symbols)} of these elements.")
    reporter = ProgressReporter(progress)
    reporter.start("Leaving out each element", len(symbols) + 1)
    complete = learn(store, model, stars, reporter)
    whole = _as_channels_of(store, model, Decomposition.projected(complete, stars))
    reporter.update(1)

    def without(place: int) -> ModelComparison:
        rest = stars.of_elements(np.arange(len(symbols)) != place)
        fit = learn(store, model, rest, reporter, n_starts=starts)
        if fit.n_finds_ < min(ENOUGH_FINDS, starts):
            fit = learn(store, model, rest, reporter)
        reporter.update(1)
        return compare(whole, Decomposition.projected(fit, rest), numbers)

    comparisons = thread_map(without, range(len(symbols)))
    elements, channels = [], {}
    for element, found in zip(symbols, comparisons, strict=True):
        channels[element] = found.channels.drop(columns="second").rename(
            columns={"first": "channel", "first_name": "name", "second_name": "new_name"}
        )
        elements.append(
            {
                "element": element,
                "stars": found.stars,
                "similarity": found.channels["similarity"].min(skipna=False),
                "median_change": found.channels["median_change"].max(),
                "same_dominant": found.same_dominant,
                "chi2_median": found.chi2.loc["second", "median"],
                "doubt": found.doubts[1] or "",
            }
        )
    tables = pd.DataFrame(elements), stack_tables(channels, "element")
    return Omissions(len(numbers), len(available), *tables, float(np.nanmedian(whole.chi2_red)))


def _as_channels_of(store: Store, model: Model | None, fit: Decomposition) -> Decomposition:
    """Number and name a subsample's channels as the model does."""
    own = restricted(store.patterns(model), list(fit.patterns.columns))
    order = [other for _, other in matched_pairs(own.to_numpy(), fit.patterns.to_numpy())]
    patterns = fit.patterns.iloc[order].set_axis(own.index)
    return Decomposition(
        patterns, store.names(model), fit.doubt, fit.fractions[:, order], fit.chi2_red
    )
