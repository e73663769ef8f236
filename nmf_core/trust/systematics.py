"""How far the fractions follow [Fe/H] and [Mg/Fe], and the stellar parameters beyond those."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nmf_core.analysis.inputs import require_stars
from nmf_core.arrays import Floats, Integers
from nmf_core.channels.corrections import (
    MIN_STARS_FOR_TRENDS,
    PARAMETERS,
    Parameter,
    on_trend_scale,
    plane_terms,
)
from nmf_core.columns import abundance_column, describe
from nmf_core.display import readable
from nmf_core.errors import InputError
from nmf_core.parallel import Progress, ProgressReporter, silent, thread_map
from nmf_core.store import Model, Store
from nmf_core.trust.subsamples import Rows, fitted_rows, subsample

_MAX_BINS = 12
_STARS_PER_BIN = 25
_NOTABLE_CORRELATION, _NOTABLE_CHANGE, _NOTABLE_ERRORS = 0.3, 0.1, 4
"""A trend is notable from this correlation or change, if its slope is so many standard errors."""
_STARS_FOR_NOTABLE = 20_000

_TrendResult = tuple[Mapping[str, object], pd.DataFrame]


@readable
@dataclass(frozen=True, eq=False)
class ParameterTrends:
    """Trends of fractions and residuals with stellar parameters, at fixed [Fe/H] and [Mg/Fe].

    Attributes
    ----------
    stars : int
        The number with fractions, [Fe/H] and [Mg/Fe]. Each row of the tables counts its own.
    table : DataFrame
        A row for each column and parameter: column, kind ("channel" or "residual"), label (the
        channel's name or the element), parameter, stars, correlation (partial), slope (per K, or
        per dex of log g or of S/N), slope_error, and change (the slope times the 5 to 95% range of
        the parameter at fixed [Fe/H] and [Mg/Fe]).
    curves : DataFrame
        In bins of equal counts: column, parameter, at (the median parameter), stars, and the mean
        and error of the column's residual at fixed [Fe/H] and [Mg/Fe].
    skipped : tuple of str
        The parameters that too few stars have.
    """

    stars: int
    table: pd.DataFrame
    curves: pd.DataFrame
    skipped: tuple[str, ...]

    @property
    def sentence(self) -> str:
        """The finding in words."""
        table = self.table
        found = _describe_notable(table[table["kind"] == "channel"])
        labels = dict(zip(table["column"], table["label"], strict=True))
        clauses = [f"{name} ({labels[name]}) follows {text}" for name, text in found.items()]
        checked = " or ".join(describe(name).label for name in table["parameter"].unique())
        text = "; ".join(clauses) or f"no fraction follows {checked} closely"
        residuals = [labels[name] for name in _describe_notable(table[table["kind"] != "channel"])]
        others = f" Residuals that follow one: {', '.join(residuals)}." if residuals else ""
        return f"At fixed [Fe/H] and [Mg/Fe], {text}.{others}"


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
        The stars and their models.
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
        The slopes, correlations and binned curves.
    """
    if not parameters or not set(parameters) <= set(PARAMETERS):
        raise InputError(f"The parameters must be some of {PARAMETERS}, not {parameters!r}.")
    residuals = [
        (f"{abundance_column(x)}_resid", "residual", x) for x in store.patterns(model).columns
    ]
    numbers = _rows_with_fe_and_mg(store, model, rows)
    return _trends(store, model, numbers, parameters, residuals, progress)


def notable_trends(store: Store, model: Model | None, rows: Rows) -> dict[str, str]:
    """Describe, by channel, its closest trend with a stellar parameter, where one is notable."""
    numbers = _rows_with_fe_and_mg(store, model, rows)
    found = _trends(store, model, numbers, PARAMETERS, [], silent, most=_STARS_FOR_NOTABLE)
    return _describe_notable(found.table)


def _describe_notable(table: pd.DataFrame) -> dict[str, str]:
    strength = table["correlation"].abs()
    clear = table["slope"].abs() > _NOTABLE_ERRORS * table["slope_error"]
    large = (strength >= _NOTABLE_CORRELATION) | (table["change"].abs() >= _NOTABLE_CHANGE)
    notable = table.assign(strength=strength)[clear & large]
    closest = notable.sort_values("strength").drop_duplicates("column", keep="last").sort_index()
    return {
        row["column"]: f"{describe(row['parameter']).label} (a correlation of "
        f"{row['correlation']:+.2f} in {row['stars']:,} stars)"
        for row in closest.to_dict("records")
    }


def _trends(
    store: Store,
    model: Model | None,
    numbers: Integers,
    parameters: Sequence[Parameter],
    others: Sequence[tuple[str, str, str]],
    progress: Progress,
    most: int | None = None,
) -> ParameterTrends:
    """Measure the trends of the fractions and of `others`, on at `most` so many stars each."""
    channels = zip(store.channels(model), store.names(model), strict=True)
    columns = [*((channel, "channel", name) for channel, name in channels), *others]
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
        residuals = regression.plane.residuals(values)
        keys = {"column": column, "parameter": regression.parameter}
        row = {"column": column, "kind": kind, "label": label} | keys | regression.line(residuals)
        return row, pd.DataFrame({**keys, **regression.curve(residuals)})

    def measure_all(parameter: Parameter) -> list[_TrendResult | None]:
        having = numbers[np.isfinite(on_trend_scale(parameter, store.column(parameter)[numbers]))]
        if most:
            having = np.sort(subsample(having, most, seed=0))
        regression = _Regression.if_varied(store, parameter, having)
        return thread_map(lambda column: measure(regression, *column), columns)

    found = [each for parameter in present for each in measure_all(parameter) if each]
    table, curves = [row for row, _ in found], [curve for _, curve in found]
    if not table:
        raise InputError(
            f"Trends need {MIN_STARS_FOR_TRENDS} stars that differ in {' or '.join(parameters)}."
        )
    skipped = tuple(p for p in parameters if all(row["parameter"] != p for row in table))
    return ParameterTrends(
        len(numbers), pd.DataFrame(table), pd.concat(curves, ignore_index=True), skipped
    )


@readable
@dataclass(frozen=True, eq=False)
class PlaneShare:
    """The share of each fraction's variance that [Fe/H] and [Mg/Fe] explain.

    Attributes
    ----------
    stars : int
        The number with fractions, [Fe/H] and [Mg/Fe].
    table : DataFrame
        Columns channel, name, explained (the share of its variance, adjusted for the terms fitted),
        spread and spread_left (the standard deviations before and after).
    """

    stars: int
    table: pd.DataFrame

    @property
    def sentence(self) -> str:
        """The finding in words."""
        rows = self.table.dropna().sort_values("explained").to_dict("records")
        if not rows:
            return "These stars all have the same fractions."
        most, least = (
            f"{max(row['explained'], 0):.0%} of the variance of {row['channel']} ({row['name']})"
            for row in (rows[-1], rows[0])
        )
        only = f", and as little as {least}" if len(rows) > 1 else ""
        return f"[Fe/H] and [Mg/Fe] explain as much as {most}{only}."


def plane_share(store: Store, model: Model | None = None, rows: Rows = None) -> PlaneShare:
    """Measure how much of each fraction a cubic surface in [Fe/H] and [Mg/Fe] explains.

    Parameters
    ----------
    store : Store
        The stars and their models.
    model : int or str, optional
        The M of a stored model or the key of a refit.
    rows : array of int or bool, optional
        Row numbers or a mask; by default all stars.

    Returns
    -------
    PlaneShare
        The explained share for each channel.
    """
    plane = _CubicSurface(store, _rows_with_fe_and_mg(store, model, rows))
    table = []
    for channel, name in zip(store.channels(model), store.names(model), strict=True):
        fractions = store.column(channel, model)
        variance = np.var(fractions[plane.rows], ddof=1, dtype=np.float64)
        left = np.sum(plane.residuals(fractions) ** 2) / plane.dof
        explained = 1 - left / variance if variance else np.nan
        table.append((channel, name, explained, np.sqrt(variance), np.sqrt(left)))
    names = ["channel", "name", "explained", "spread", "spread_left"]
    return PlaneShare(len(plane.rows), pd.DataFrame(table, columns=names))


class _CubicSurface:
    """Subtracts from a column its least-squares cubic surface in [Fe/H] and [Mg/Fe]."""

    def __init__(self, store: Store, rows: Integers) -> None:
        self.rows = rows
        self._terms = plane_terms(store.column("fe_h")[rows], store.column("mg_fe")[rows])
        products = self._terms.T @ self._terms
        self._inverse = np.linalg.pinv(products, rcond=1e-11, hermitian=True)
        self.dof = len(rows) - round(np.trace(self._inverse @ products))

    def residuals(self, column: Floats) -> Floats:
        """Return the residuals of `rows` from the surface."""
        values = column[self.rows].astype(np.float64)
        # einsum, because the threads of BLAS are slow while other work uses the cores.
        surface = self._inverse @ np.einsum("i,ij->j", values, self._terms)
        values -= np.einsum("ij,j->i", self._terms, surface)
        return values


class _Regression:
    """Regresses columns on one parameter of some stars, at fixed [Fe/H] and [Mg/Fe]."""

    def __init__(self, store: Store, parameter: Parameter, rows: Integers) -> None:
        self.parameter, self.plane = parameter, _CubicSurface(store, rows)
        column = store.column(parameter)
        self._residuals = self.plane.residuals(on_trend_scale(parameter, column))
        self._range = float(np.ptp(np.percentile(self._residuals, [5, 95])))
        self._order = np.argsort(column[rows])
        n_bins = min(_MAX_BINS, len(rows) // _STARS_PER_BIN)
        edges = np.linspace(0, len(rows), n_bins + 1).astype(int)
        self._starts, self._counts = edges[:-1], np.diff(edges)
        self._at = column[rows[self._order[self._starts + self._counts // 2]]]

    @classmethod
    def if_varied(cls, store: Store, parameter: Parameter, rows: Integers) -> "_Regression | None":
        """Return the regression, or None if the stars are too few or all have one value."""
        varied = len(rows) >= MIN_STARS_FOR_TRENDS and np.ptp(store.column(parameter)[rows]) > 0
        return cls(store, parameter, rows) if varied else None

    def line(self, residuals: Floats) -> dict[str, float]:
        """Fit a straight line to the residuals from the surface."""
        x = self._residuals
        across, along = _inner(x, residuals), _inner(x, x)
        slope = across / along
        # The sandwich error, as stars differ in how well they are measured.
        scores = x * (residuals - slope * x)
        error = np.sqrt(_inner(scores, scores)) / along
        return {
            "stars": len(x),
            "correlation": across
            / (float(np.sqrt(along * _inner(residuals, residuals))) or np.nan),
            "slope": slope,
            "slope_error": float(error * np.sqrt(len(x) / (self.plane.dof - 1))),
            "change": slope * self._range,
        }

    def curve(self, residuals: Floats) -> dict[str, Floats | Integers]:
        """Average the residuals from the surface in bins of the parameter."""
        ordered = residuals[self._order]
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
    require_stars(len(numbers), MIN_STARS_FOR_TRENDS, "a surface over [Fe/H] and [Mg/Fe]")
    return numbers
