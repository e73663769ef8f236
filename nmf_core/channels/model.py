"""`ChannelModel`: weighted non-negative matrix factorisation of stellar abundances."""

import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from nmf_core.arrays import Floats
from nmf_core.channels.coefficients import Basis, Projection, project
from nmf_core.channels.corrections import Corrections
from nmf_core.channels.descent import unit_sum
from nmf_core.channels.estimator import AbundanceTransformer
from nmf_core.channels.fitting import (
    PAPERS_UPDATES,
    fit_channels,
    gap_estimator,
    withhold_unconstrained,
)
from nmf_core.channels.fraction_errors import total_errors
from nmf_core.channels.gaps import ReferenceStars, missing_elements
from nmf_core.channels.measurements import ERROR_FLOOR, Measurements
from nmf_core.channels.naming import suggest_names
from nmf_core.channels.validation import held_out_error
from nmf_core.columns import abundance_column, fraction_columns
from nmf_core.errors import InputError
from nmf_core.parallel import Progress, ProgressReporter, silent


class ChannelModel(AbundanceTransformer):
    """Describes each star's shifted [X/H] as a non-negative mixture f P of shared patterns.

    `X` is [X/H], stars by elements, NaN where missing. `sigma` holds the errors, in the same
    shape or one that broadcasts to it. Tables are matched by their columns' elements.

    One table may hold both, in columns such as mg_h and e_mg_h. If it is a DataFrame, the results
    are DataFrames with its index. With `sigma` they are arrays, unless `set_output` says otherwise.

    Parameters
    ----------
    n_channels : int
        M, at most the number of elements less 2.
    elements : sequence of str, optional
        The symbols of the columns of `X`, by default those of a table. Channel names need them.
    shift : {"star", "global"}
        Whether to subtract each star's own lowest abundance, or the lowest of all stars.
    solver : {"varpro", "multiplicative"}
        Converged variable projection, or the papers' multiplicative updates.
    n_starts : int, optional
        Random starts of variable projection. By default, as many as it takes for them to agree.
    max_iter : int
        The number of multiplicative updates.
    error_floor : float
        Smaller errors are raised to this, in dex.
    default_error : float, optional
        The error of every value, in dex, for an `X` that comes with no errors at all.
    random_state : int, optional
        The seed of the starts.

    Attributes
    ----------
    patterns_ : ndarray, (M, elements)
        Each row sums to 1. Elements that no star has are dropped.
    elements_ : tuple of str or None
        The symbols of the patterns' columns.
    names_ : list of str
        The suggested names of the channels.
    loss_ : float
        The sum of chi^2 over the fitted stars.
    n_stars_, n_floored_ : int
        The stars fitted, and how many of their errors were raised to the floor.
    n_starts_, n_finds_ : int
        The starts made, and how many of them found this fit.
    tie_broken_ : bool
        Whether other patterns fit as well, so that the tightest cone around the stars was taken.
    global_offset_ : float or None
        What the global shift subtracts, in dex. None under the per-star shift.
    corrections_ : Corrections
        The zero points, trends and added error of a store's model. Empty after `fit`.
    doubt_ : str or None
        Why the channels are not determined, if they are not.
    reference_ : ReferenceStars or None
        A sample of the fitted stars, on which the cost of missing elements is measured.
    """

    reference_: ReferenceStars | None

    def __init__(
        self,
        n_channels: int = 4,
        *,
        elements: Sequence[str] | None = None,
        shift: Literal["star", "global"] = "star",
        solver: Literal["varpro", "multiplicative"] = "varpro",
        n_starts: int | None = None,
        max_iter: int = PAPERS_UPDATES,
        error_floor: float = ERROR_FLOOR,
        default_error: float | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_channels = n_channels
        self.elements = elements
        self.shift = shift
        self.solver = solver
        self.n_starts = n_starts
        self.max_iter = max_iter
        self.error_floor = error_floor
        self.default_error = default_error
        self.random_state = random_state

    @classmethod
    def from_patterns(
        cls,
        patterns: Floats,
        elements: Sequence[str],
        error_floor: float = ERROR_FLOOR,
        *,
        global_offset: float | None = None,
        corrections: Corrections | None = None,
    ) -> Self:
        """Make a model that projects stars onto known patterns.

        It has no reference stars, so it withholds no fraction until `with_reference` adds some.

        Parameters
        ----------
        patterns : array, (M, elements)
            Not negative. Each row is rescaled to sum to 1.
        elements : sequence of str
            The symbols of the columns.
        error_floor : float
            Smaller errors are raised to this, in dex.
        global_offset : float, optional
            What to subtract from every [X/H]. By default, each star's own lowest abundance.
        corrections : Corrections, optional
            Zero points, trends and an added error to apply before the fit.

        Returns
        -------
        ChannelModel
            Ready to `project` and `transform`.
        """
        patterns = np.array(patterns, np.float64, order="C")
        if patterns.shape[1:] != (len(elements),) or not len(patterns):
            raise InputError(f"patterns must be M by {len(elements)}, not {patterns.shape}")
        if not (np.isfinite(patterns).all() and patterns.min() >= 0 and patterns.any(1).all()):
            raise InputError("patterns must be finite and not negative, and none all zero")
        model = cls(len(patterns), elements=elements, error_floor=error_floor)
        model.shift = "star" if global_offset is None else "global"
        model._check_parameters()
        model._set_elements(None, None, elements)
        model.patterns_ = unit_sum(patterns)
        model.n_features_in_ = len(elements)
        model._kept, model.global_offset_ = np.ones(len(elements), np.bool_), global_offset
        model.corrections_, model.reference_ = corrections or Corrections(), None
        model.elements_ = model._input_elements
        model.names_ = suggest_names(model.patterns_, model.elements_)
        return model

    def with_reference(self, X: Any, *, sigma: Any = None, parameters: Any = None) -> Self:
        """Return a copy that measures the cost of missing elements on these stars.

        A fitted or stored model has reference stars already. One from `from_patterns` has none.

        Parameters
        ----------
        X, sigma, parameters
            As for `project`: stars that have the elements which others lack.

        Returns
        -------
        ChannelModel
            A copy with these stars as its `reference_`.
        """
        model = copy(self)
        model.reference_ = ReferenceStars.sample(self._corrected(X, sigma, parameters))
        return model

    def fit(
        self, X: Any, y: None = None, *, sigma: Any = None, elements: Sequence[str] | None = None
    ) -> Self:
        """Learn the patterns. Warns if they are not determined.

        Parameters
        ----------
        X : array or table, (stars, elements)
            [X/H] in dex, NaN where missing.
        y : None
            Ignored.
        sigma : array or table, optional
            The errors in dex, in a shape that broadcasts to `X`. By default, columns of `X`.
        elements : sequence of str, optional
            The symbols of the columns of `X`, in place of the model's `elements`.

        Returns
        -------
        ChannelModel
            This model, fitted.
        """
        self._fit_and_warn(X, sigma, elements)
        return self

    def fit_transform(
        self, X: Any, y: None = None, *, sigma: Any = None, elements: Sequence[str] | None = None
    ) -> Any:
        """Learn the patterns, and return the coefficients of the same stars.

        Parameters
        ----------
        X, y, sigma, elements
            As for `fit`.

        Returns
        -------
        ndarray or DataFrame, (stars, M)
            What `transform` returns.
        """
        return self._by_channel(self._fit_and_warn(X, sigma, elements).coefficients, X, sigma)

    def fit_project(
        self, X: Any, *, sigma: Any = None, elements: Sequence[str] | None = None
    ) -> Projection:
        """Learn the patterns, and return the fit of the same stars.

        Parameters
        ----------
        X, sigma, elements
            As for `fit`.

        Returns
        -------
        Projection
            What `project` returns.
        """
        fit = self._fit_and_warn(X, sigma, elements)
        stars = self._corrected(X, sigma, None)
        return withhold_unconstrained(fit, self._basis, stars, self.reference_)

    def learn(
        self,
        X: Any,
        sigma: Any = None,
        progress: Progress = silent,
        elements: Sequence[str] | None = None,
    ) -> Projection:
        """Fit with no warning and no reference stars, for callers that judge the fit themselves.

        `progress` may raise to stop the fit.
        """
        # On a copy, so that a fit that fails or is interrupted leaves an earlier one whole.
        fitted = copy(self)
        projection = fitted._fit(X, sigma, elements, ProgressReporter(progress))
        self.__dict__.update(fitted.__dict__)
        return projection

    def project(self, X: Any, *, sigma: Any = None, parameters: Any = None) -> Projection:
        """Fit any stars with the patterns held fixed.

        Parameters
        ----------
        X : array or table, (stars, elements)
            [X/H] in dex, NaN where missing. An element that a table lacks is missing.
        sigma : array or table, optional
            The errors in dex, in a shape that broadcasts to `X`. By default, columns of `X`.
        parameters : table, optional
            The stars' teff, logg or snr, for a model that removes trends with them.

        Returns
        -------
        Projection
            Coefficients, fractions, shifts and chi^2. A fraction that the star's elements cannot
            constrain is NaN, and is marked in `withheld`.
        """
        stars = self._corrected(X, sigma, parameters)
        fit = project(stars, self._basis)
        if self.reference_ is None:
            return fit
        return withhold_unconstrained(fit, self._basis, stars, self.reference_)

    def transform(self, X: Any, *, sigma: Any = None, parameters: Any = None) -> Any:
        """Return each star's non-negative least-squares coefficients.

        Parameters
        ----------
        X, sigma, parameters
            As for `project`.

        Returns
        -------
        ndarray or DataFrame, (stars, M)
            The coefficients f in dex; NaN for a star that cannot be fitted.
        """
        fit = project(self._corrected(X, sigma, parameters), self._basis)
        return self._by_channel(fit.coefficients, X, sigma)

    def inverse_transform(self, X: Any, *, offset: Any = None, parameters: Any = None) -> Any:
        """Return the abundances that coefficients stand for, f P plus the shift.

        Parameters
        ----------
        X : array or DataFrame, (stars, M)
            Coefficients in dex, as `transform` returns them.
        offset : array, (stars,), optional
            Each star's shift in dex, the `offset` of `project`. Coefficients do not hold a
            per-star shift, so without it the result is [X/H] less the star's lowest [X/H].
        parameters : table, optional
            As for `project`.

        Returns
        -------
        ndarray or DataFrame, (stars, elements)
            In dex, in the columns of `patterns_`.
        """
        check_is_fitted(self, "patterns_")
        channels = fraction_columns(len(self.patterns_))
        is_named = isinstance(X, pd.DataFrame) and set(X.columns) == set(channels)
        coefficients = np.asarray(X[channels] if is_named else X, np.float64)
        if coefficients.shape[1:] != (len(channels),):
            raise InputError(f"X must be stars by {len(channels)}, not {coefficients.shape}")
        offsets = np.reshape((self.global_offset_ or 0.0) if offset is None else offset, (-1, 1))
        if len(offsets) not in (1, len(coefficients)):
            raise InputError(f"there are {len(coefficients)} stars, but {len(offsets)} offsets")
        return self._by_element(self._abundances(coefficients, offsets, parameters), X, None)

    def score(self, X: Any, y: None = None, *, sigma: Any = None, parameters: Any = None) -> float:
        """Return how well each abundance is predicted from the star's others. Higher is better.

        Unlike chi^2, it worsens when M is too large, so a search over M can maximise it.

        Parameters
        ----------
        X, sigma, parameters
            As for `project`; best are stars that the patterns were not learned from.
        y : None
            Ignored.

        Returns
        -------
        float
            Minus the mean of min(z^2, 25), where z is a miss over the measurement's error. Stars
            with fewer elements than the median star are left out.
        """
        stars = self._corrected(X, sigma, parameters)
        return -held_out_error(self.patterns_, stars, self.error_floor)

    def fractions(self, X: Any, *, sigma: Any = None, parameters: Any = None) -> Any:
        """Return each star's channel fractions, f / sum(f).

        Parameters
        ----------
        X, sigma, parameters
            As for `project`.

        Returns
        -------
        ndarray or DataFrame, (stars, M)
            NaN where the star's elements cannot constrain the fraction.
        """
        fit = self.project(X, sigma=sigma, parameters=parameters)
        return self._by_channel(fit.fractions, X, sigma)

    def fraction_errors(self, X: Any, *, sigma: Any = None, parameters: Any = None) -> Any:
        """Return the errors of `fractions`, from measurement errors and missing elements.

        Parameters
        ----------
        X, sigma, parameters
            As for `project`.

        Returns
        -------
        ndarray or DataFrame, (stars, M)
            One standard deviation; NaN where the fraction is.
        """
        stars = self._corrected(X, sigma, parameters)
        gaps = gap_estimator(self._basis, stars, self.reference_).assess(stars)
        fractions = replace(project(stars, self._basis), withheld=gaps.unconstrained).fractions
        names = [f"e_{name}" for name in self.get_feature_names_out()]
        return self._labelled(total_errors(stars, fractions, gaps, self._basis), names, X, sigma)

    def generate(self, X: Any, *, sigma: Any = None, parameters: Any = None) -> Any:
        """Return the [X/H] that the channels give each star.

        An element that a star lacks is NaN. The fit's value for it is biased, because the shift
        takes the lowest measured element for the lowest of all.

        Parameters
        ----------
        X, sigma, parameters
            As for `project`.

        Returns
        -------
        ndarray or DataFrame, (stars, elements)
            In dex, in the columns of `patterns_`.
        """
        stars = self._corrected(X, sigma, parameters)
        fit = project(stars, self._basis)
        generated = self._abundances(fit.coefficients, fit.offset[:, None], parameters)
        generated[missing_elements(stars)] = np.nan
        return self._by_element(generated, X, sigma)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray[Any, Any]:
        """Return the names of the columns of `transform`: f1..fM."""
        check_is_fitted(self, "patterns_")
        return np.array(fraction_columns(len(self.patterns_)), dtype=object)

    def _by_channel(self, values: Floats, X: Any, sigma: Any) -> Any:
        return self._labelled(values, self.get_feature_names_out(), X, sigma)

    def _by_element(self, values: Floats, X: Any, sigma: Any) -> Any:
        names = self.elements_ and [abundance_column(element) for element in self.elements_]
        return self._labelled(values, names, X, sigma)

    def _abundances(self, coefficients: Floats, offsets: Floats, parameters: Any) -> Floats:
        """Return f P + `offsets`, with the model's corrections put back."""
        abundances = coefficients @ self.patterns_ + offsets
        if self.elements_:
            abundances += self.corrections_.subtracted(self.elements_, parameters)
        return abundances

    def _fit_and_warn(self, X: Any, sigma: Any, elements: Sequence[str] | None) -> Projection:
        fit = self.learn(X, sigma, elements=elements)
        self.reference_ = ReferenceStars.sample(self._corrected(X, sigma, None))
        if self.doubt_:
            message = f"the M={self.n_channels} channels are not determined: {self.doubt_}"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return fit

    def _corrected(self, X: Any, sigma: Any, parameters: Any) -> Measurements:
        """Return the stars in the columns of `patterns_`, with the model's corrections."""
        check_is_fitted(self, "patterns_")
        given = self._measurements(X, sigma)
        if given.shape[1] != len(self._kept):
            raise InputError(
                f"X has {given.shape[1]} elements, but the model has {len(self._kept)}"
            )
        return self.corrections_.apply(given, parameters).of_elements(self._kept)

    @property
    def _basis(self) -> Basis:
        return Basis(self.patterns_, self.global_offset_, self.error_floor)

    def _fit(
        self, X: Any, sigma: Any, elements: Sequence[str] | None, reporter: ProgressReporter
    ) -> Projection:
        self._check_parameters()
        self.corrections_, self.reference_ = Corrections(), None
        rng = _generator(self.random_state)
        self._set_elements(X, sigma, self.elements if elements is None else elements)
        given = replace(self._measurements(X, sigma), elements=self._input_elements)
        self.n_features_in_ = len(getattr(self, "feature_names_in_", ())) or given.shape[1]
        fit = fit_channels(
            given,
            self.n_channels,
            rng,
            reporter,
            shift=self.shift,
            solver=self.solver,
            error_floor=self.error_floor,
            n_starts=self.n_starts,
            max_iter=self.max_iter,
        )
        self.patterns_, self.global_offset_ = fit.basis.patterns, fit.basis.global_offset
        self._kept, self.elements_, self.names_ = fit.kept, fit.elements, fit.names
        self.loss_, self.n_stars_, self.n_floored_ = fit.loss, fit.n_stars, fit.n_floored
        self.n_starts_, self.n_finds_ = fit.search.starts, fit.search.finds
        self.tie_broken_, self.doubt_ = fit.search.tie_broken, fit.search.doubt
        return fit.projection

    def _check_parameters(self) -> None:
        counts = {"n_channels": self.n_channels, "max_iter": self.max_iter}
        if self.n_starts is not None:
            counts["n_starts"] = self.n_starts
        for name, count in counts.items():
            if not isinstance(count, Integral) or isinstance(count, bool) or count < 1:
                raise InputError(f"{name} must be a whole number of at least 1, not {count!r}")
        if self.shift not in ("star", "global"):
            raise InputError(f"shift must be 'star' or 'global', not {self.shift!r}")
        if self.solver not in ("varpro", "multiplicative"):
            raise InputError(f"solver must be 'varpro' or 'multiplicative', not {self.solver!r}")
        if not (isinstance(self.error_floor, Real) and 0 <= self.error_floor < np.inf):
            raise InputError(f"error_floor must be 0 or more, not {self.error_floor!r}")


def _generator(seed: int | None) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"random_state must be a whole number, 0 or more, not {seed!r}") from None
