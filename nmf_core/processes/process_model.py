"""`ProcessModel`: abundances as the sum of a core-collapse and a Type Ia process."""

import warnings
from collections.abc import Sequence
from copy import copy
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.channels.estimator import AbundanceTransformer
from nmf_core.channels.measurements import ERROR_FLOOR, Measurements, is_measured
from nmf_core.channels.validation import MAX_SQUARE
from nmf_core.columns import AMPLITUDES, abundance_column
from nmf_core.errors import InputError
from nmf_core.limits import MIN_STARS_FOR_PROCESSES
from nmf_core.parallel import Progress, ProgressReporter, silent
from nmf_core.processes.process_solver import LOG_ZERO, VectorFit, fit_amplitudes, fit_vectors

PUBLISHED_KNOTS = (-0.8, -0.5, -0.4, -0.3, -0.2, -0.1, 0.0, 0.1, 0.2, 0.3, 0.6)
"""In [Mg/H], as in Griffith et al. (2024)."""

_OUTER_SPACING = 0.3
_STARS_PER_INTERVAL = 30
_STARS_PER_INTERVAL_TO_START = 400
_FEWEST_WITHOUT_ANCHORS = 3
"""The elements that a star needs if it lacks Mg or Fe."""


class ProcessModel(AbundanceTransformer):
    """Describes each star's [X/H] as log10(A_cc q_cc + A_Ia q_Ia), after Griffith et al. (2024).

    The amplitudes A belong to the star. The process vectors q belong to the element, and ln q is
    linear in [Mg/H] between knots and level beyond them. Mg is made by core collapse alone, and Fe
    by both processes in a fixed ratio. Stars are given as for `ChannelModel`.

    Parameters
    ----------
    elements : sequence of str, optional
        The symbols of the columns of `X`, by default those of a table. Mg and Fe must be there.
    q_cc_fe : float
        The share of the Sun's Fe that core collapse made. It is a convention, not a result.
    robust : float
        Q. Weights are softened to w Q^2 / (Q^2 + w r^2), so misses beyond Q sigma count for little.
    knots : sequence of float, optional
        Rising values of [Mg/H]. By default the published ones, continued in steps of 0.3 dex as
        far as the stars reach, without those that too few stars lie between.
    error_floor : float
        Smaller errors are raised to this, in dex.
    default_error : float, optional
        The error of every value, in dex, where `X` comes without errors.

    Attributes
    ----------
    elements_ : tuple of str
        The fitted elements. Those that fewer than 10 training stars have are dropped.
    knots_ : ndarray, (knots,)
        In [Mg/H].
    q_cc_, q_ia_ : ndarray, (knots, elements)
        The process vectors at the knots.
    loss_ : float
        The sum of Q^2 ln(1 + chi^2 / Q^2) over the measurements of the fitted stars.
    n_stars_ : int
        The stars that the vectors were learned on: those with Mg and Fe.
    n_iter_ : int
        The passes over all those stars.
    converged_ : bool
        Whether the last pass changed the loss by less than a millionth.
    """

    def __init__(
        self,
        *,
        elements: Sequence[str] | None = None,
        q_cc_fe: float = 0.4,
        robust: float = 5.0,
        knots: Sequence[float] | None = None,
        error_floor: float = ERROR_FLOOR,
        default_error: float | None = None,
    ) -> None:
        self.elements = elements
        self.q_cc_fe = q_cc_fe
        self.robust = robust
        self.knots = knots
        self.error_floor = error_floor
        self.default_error = default_error

    def fit(
        self, X: Any, y: None = None, *, sigma: Any = None, elements: Sequence[str] | None = None
    ) -> Self:
        """Learn the process vectors. Warns if the fit does not converge.

        Parameters
        ----------
        X : array or table, (stars, elements)
            [X/H] in dex, NaN where missing. A table may hold the errors too, as in e_mg_h.
        y : None
            Ignored.
        sigma : array or table, optional
            The errors in dex, in the shape of `X` or one that broadcasts to it.
        elements : sequence of str, optional
            The symbols of the columns of `X`, in place of the model's `elements`.

        Returns
        -------
        ProcessModel
            This model, fitted.
        """
        self.learn(X, sigma, elements=elements)
        if not self.converged_:
            warnings.warn("the process vectors did not converge", ConvergenceWarning, stacklevel=2)
        return self

    def fit_transform(
        self, X: Any, y: None = None, *, sigma: Any = None, elements: Sequence[str] | None = None
    ) -> Any:
        """Learn the process vectors, and return the amplitudes of the same stars.

        Parameters
        ----------
        X, y, sigma, elements
            As for `fit`.

        Returns
        -------
        ndarray or DataFrame, (stars, 2)
            What `transform` returns.
        """
        return self.fit(X, sigma=sigma, elements=elements).transform(X, sigma=sigma)

    def learn(
        self,
        X: Any,
        sigma: Any = None,
        progress: Progress = silent,
        elements: Sequence[str] | None = None,
    ) -> Self:
        """Fit with no warning. `progress` may raise to stop the fit."""
        # On a copy, so that a fit that fails or is interrupted leaves an earlier one whole.
        fitted = copy(self)
        fitted._fit(X, sigma, elements, ProgressReporter(progress))
        self.__dict__ = fitted.__dict__
        return self

    def transform(self, X: Any, *, sigma: Any = None) -> Any:
        """Fit each star's two amplitudes, with the process vectors held fixed.

        Parameters
        ----------
        X, sigma
            As for `fit`. An element that a table lacks is missing.

        Returns
        -------
        ndarray or DataFrame, (stars, 2)
            A_cc and A_Ia, which are 1 for the Sun. They are NaN for a star that lacks Mg or Fe and
            whose other elements do not constrain them.
        """
        stars = self._stars(X, sigma)
        parts = stars.map(lambda _, values, errors: self._amplitudes(values, errors))
        return self._labelled(np.concatenate([np.empty((0, 2)), *parts]), AMPLITUDES, X, sigma)

    def inverse_transform(self, X: Any, *, mg_h: Any = None) -> Any:
        """Return the abundances that amplitudes stand for.

        Parameters
        ----------
        X : array or DataFrame, (stars, 2)
            A_cc and A_Ia, as `transform` returns them.
        mg_h : array, (stars,), optional
            The measured [Mg/H], at which the vectors are read. By default, log10 A_cc.

        Returns
        -------
        ndarray or DataFrame, (stars, elements)
            [X/H] in dex, in the order of `elements_`.
        """
        check_is_fitted(self, "knots_")
        is_named = isinstance(X, pd.DataFrame) and set(X.columns) == set(AMPLITUDES)
        amplitudes = np.asarray(X[list(AMPLITUDES)] if is_named else X, np.float64)
        if amplitudes.shape[1:] != (2,):
            raise InputError(f"X must be stars by 2, not {amplitudes.shape}")
        mg_h = np.full(len(amplitudes), np.nan) if mg_h is None else np.asarray(mg_h, np.float64)
        if mg_h.shape != (len(amplitudes),):
            raise InputError(f"there are {len(amplitudes)} stars, but mg_h has shape {mg_h.shape}")
        return self._by_element(self._abundances(amplitudes, mg_h), X, None)

    def generate(self, X: Any, *, sigma: Any = None) -> Any:
        """Return the [X/H] that the model gives each star, in the elements that it lacks too.

        Parameters
        ----------
        X, sigma
            As for `transform`.

        Returns
        -------
        ndarray or DataFrame, (stars, elements)
            In dex, in the order of `elements_`.
        """
        values, errors = self._stars(X, sigma).read()
        mg_h = self._weighted(values, errors)[0]
        return self._by_element(self._abundances(self._amplitudes(values, errors), mg_h), X, sigma)

    def predict_hidden(self, X: Any, *, sigma: Any = None) -> Any:
        """Predict each element from amplitudes that are fitted to the star's other elements.

        Parameters
        ----------
        X, sigma
            As for `transform`.

        Returns
        -------
        ndarray or DataFrame, (stars, elements)
            [X/H] in dex, in the order of `elements_`.
        """
        values, errors = self._stars(X, sigma).read()
        predicted = np.empty_like(values)
        for j, element in enumerate(self.elements_):
            others = np.where(np.arange(values.shape[1]) == j, np.nan, values)
            a_cc, a_ia = self._amplitudes(others, errors).T
            predicted[:, j] = self.abundance(element, a_cc, a_ia, self._weighted(others, errors)[0])
        return self._by_element(predicted, X, sigma)

    def score(self, X: Any, y: None = None, *, sigma: Any = None) -> float:
        """Return how well each abundance is predicted from the star's others. Higher is better.

        Parameters
        ----------
        X, sigma
            As for `transform`; best are stars that the vectors were not learned from.
        y : None
            Ignored.

        Returns
        -------
        float
            Minus the mean of min(z^2, 25), where z is a miss over the measurement's error. A
            measurement that cannot be predicted counts as 25.
        """
        stars = self._stars(X, sigma)
        values, errors = stars.read()
        measured = is_measured(values, errors)
        if not measured.any():
            raise InputError("no star has a measured abundance to score")
        misses = (values - np.asarray(self.predict_hidden(stars)))[measured]
        squares = (misses / np.maximum(errors[measured], self.error_floor)) ** 2
        return -float(np.fmin(squares, MAX_SQUARE).mean())

    def vectors(self) -> pd.DataFrame:
        """Return the process vectors as a table.

        Returns
        -------
        DataFrame
            Columns element, mg_h, q_cc and q_ia, with a row for each element at each knot.
        """
        check_is_fitted(self, "knots_")
        index = pd.MultiIndex.from_product([self.elements_, self.knots_], names=["element", "mg_h"])
        vectors = {"q_cc": self.q_cc_.T.ravel(), "q_ia": self.q_ia_.T.ravel()}
        return pd.DataFrame(vectors, index).reset_index()

    def abundance(self, element: str, a_cc: Floats, a_ia: Floats, mg_h: Floats) -> Floats:
        """Return one element's [X/H] for these amplitudes. Where `mg_h` is NaN, A_cc gives it."""
        log_q = self._log_q[:, self.elements_.index(element)]
        with np.errstate(divide="ignore", invalid="ignore"):
            mg_h = np.where(np.isnan(mg_h), np.log10(a_cc), mg_h)
            q_cc, q_ia = (np.exp(np.interp(mg_h, self.knots_, column)) for column in log_q.T)
            return np.asarray(np.log10(a_cc * q_cc + a_ia * q_ia))

    def get_feature_names_out(self, input_features: None = None) -> np.ndarray[Any, Any]:
        """Return the names of the columns of `transform`: A_cc and A_Ia."""
        return np.array(AMPLITUDES, dtype=object)

    def _stars(self, X: Any, sigma: Any) -> Measurements:
        """Return the stars in the fitted elements."""
        check_is_fitted(self, "knots_")
        given = self._measurements(X, sigma)
        return given if given.elements == self.elements_ else given.of_elements(self._kept)

    def _by_element(self, abundances: Floats, X: Any, sigma: Any) -> Any:
        return self._labelled(abundances, list(map(abundance_column, self.elements_)), X, sigma)

    def _abundances(self, amplitudes: Floats, mg_h: Floats) -> Floats:
        a_cc, a_ia = amplitudes.T
        return np.column_stack([self.abundance(x, a_cc, a_ia, mg_h) for x in self.elements_])

    @property
    def _anchors(self) -> list[int]:
        return [self.elements_.index("Mg"), self.elements_.index("Fe")]

    def _weighted(self, values: Floats, errors: Floats) -> tuple[Floats, Floats, Floats]:
        """Return [Mg/H], the values and their weights, as the solver takes them."""
        measured, mg = is_measured(values, errors), self._anchors[0]
        weights = 1 / np.where(measured, np.maximum(errors, self.error_floor), np.inf) ** 2
        mg_h = np.where(measured[:, mg], values[:, mg], np.nan)
        return mg_h, np.where(measured, values, 0), weights

    def _start(self, values: Floats, measured: Mask) -> Floats:
        """Return the amplitudes that Mg and Fe imply. The star's mean stands in for either."""
        mean = values.sum(axis=1) / np.maximum(measured.sum(axis=1), 1)
        mg, fe = (10 ** np.where(measured[:, j], values[:, j], mean) for j in self._anchors)
        return np.column_stack([mg, np.maximum(fe - self.q_cc_fe * mg, 0) / (1 - self.q_cc_fe)])

    def _amplitudes(self, values: Floats, errors: Floats) -> Floats:
        stars = _, values, weights = self._weighted(values, errors)
        measured, softness = weights > 0, self.robust**-2.0
        anchored = measured[:, self._anchors].all(axis=1)
        amplitudes = self._start(values, measured)
        amplitudes[~anchored & (measured.sum(axis=1) < _FEWEST_WITHOUT_ANCHORS)] = np.nan
        constrained = fit_amplitudes(self._log_q, self.knots_, *stars, softness, amplitudes)
        amplitudes[~(anchored | constrained)] = np.nan
        return amplitudes

    def _fit(
        self, X: Any, sigma: Any, elements: Sequence[str] | None, reporter: ProgressReporter
    ) -> None:
        self._check_parameters()
        self._set_elements(X, sigma, self.elements if elements is None else elements)
        stars = mg_h, values, weights = self._training_stars(self._measurements(X, sigma))
        self.knots_ = _default_knots(mg_h) if self.knots is None else np.array(self.knots, float)
        log_q = np.full((len(self.knots_), len(self.elements_), 2), np.log(0.5))
        log_q[:, self._anchors] = (0, LOG_ZERO), np.log([self.q_cc_fe, 1 - self.q_cc_fe])
        free = ~np.isin(self.elements_, ["Mg", "Fe"])
        amplitudes, softness = self._start(values, weights > 0), self.robust**-2.0
        reporter.start("Fitting the two processes")

        # The first fits have few stars, and the very first takes its amplitudes from Mg and Fe.
        few = _spread_over_knots(mg_h, self.knots_)
        start = VectorFit(log_q, amplitudes[few])
        for trust, tolerance in ((np.where(free, 1e-2, 1), 1e-2), (1, 1e-4)):
            sample = mg_h[few], values[few], weights[few] * trust
            start = fit_vectors(start, free, self.knots_, sample, softness, tolerance, reporter)
        start = VectorFit(start.log_q, amplitudes)
        fit = fit_vectors(start, free, self.knots_, stars, softness, 1e-6, reporter)

        self._log_q = fit.log_q
        q = np.where(fit.log_q > LOG_ZERO, np.exp(fit.log_q), 0)
        self.q_cc_, self.q_ia_ = q[..., 0], q[..., 1]
        self.loss_, self.n_stars_ = fit.loss, len(mg_h)
        self.n_iter_, self.converged_ = fit.passes, fit.converged

    def _training_stars(self, given: Measurements) -> tuple[Floats, Floats, Floats]:
        """Choose the elements, and return the weighted stars that have Mg and Fe."""
        symbols, self.n_features_in_ = given.elements or (), given.shape[1]
        if not symbols:
            raise InputError("the model must know which columns are Mg and Fe: pass elements=")
        if lacking := [x for x in ("Mg", "Fe") if x not in symbols]:
            raise InputError(f"the two-process model needs {' and '.join(lacking)}")
        values, errors = given.read()
        measured = is_measured(values, errors)
        rows = measured[:, symbols.index("Mg")] & measured[:, symbols.index("Fe")]
        if (count := np.count_nonzero(rows)) < MIN_STARS_FOR_PROCESSES:
            raise InputError(
                f"the two-process model needs at least {MIN_STARS_FOR_PROCESSES} stars with both "
                f"Mg and Fe, but there are {count}"
            )
        self._kept = measured[rows].sum(axis=0) >= MIN_STARS_FOR_PROCESSES
        self.elements_ = tuple(np.array(symbols)[self._kept].tolist())
        return self._weighted(*(array[rows].compress(self._kept, 1) for array in (values, errors)))

    def _check_parameters(self) -> None:
        limits = {"q_cc_fe": (self.q_cc_fe, 1), "robust": (self.robust, 1e6)}
        for name, (value, highest) in limits.items():
            if not (isinstance(value, Real) and 0 < float(value) < highest):
                raise InputError(f"{name} must lie between 0 and {highest:,.0f}, not {value!r}")
        if not (isinstance(self.error_floor, Real) and 0 <= self.error_floor < np.inf):
            raise InputError(f"error_floor must be 0 or more, not {self.error_floor!r}")
        if self.knots is not None:
            knots = np.asarray(self.knots)
            is_list = knots.ndim == 1 and knots.dtype.kind in "fi" and 2 <= len(knots) <= 50
            if not (is_list and np.isfinite(knots).all() and (np.diff(knots) > 0).all()):
                raise InputError(f"knots must be 2 to 50 rising [Mg/H], not {self.knots!r}")


def _default_knots(mg_h: Floats) -> Floats:
    """Return the published knots, extended or thinned so that each interval has enough stars."""
    outward, inner = _OUTER_SPACING * np.arange(1, 16), np.array(PUBLISHED_KNOTS)
    knots = np.r_[inner[0] - outward[::-1], inner, inner[-1] + outward].round(1)
    below = np.searchsorted(np.sort(mg_h), knots)
    stray = min(_STARS_PER_INTERVAL, len(mg_h) // 10)  # too few to carry a knot of their own
    first, last = np.flatnonzero(below <= stray)[-1], np.argmax(below >= len(mg_h) - stray)
    kept = [first]
    for knot in range(first + 1, last):
        if min(below[knot] - below[kept[-1]], below[last] - below[knot]) >= _STARS_PER_INTERVAL:
            kept.append(knot)
    return np.asarray(knots[[*kept, last]])


def _spread_over_knots(mg_h: Floats, knots: Floats) -> Integers:
    """Return a few hundred evenly spaced stars from each interval between knots."""
    interval = np.searchsorted(knots[1:-1], mg_h)
    members = (np.flatnonzero(interval == each) for each in range(len(knots) - 1))
    return np.concatenate([m[:: 1 + len(m) // _STARS_PER_INTERVAL_TO_START] for m in members])
