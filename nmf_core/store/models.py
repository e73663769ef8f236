"""A fitted model, and the columns that follow from it and from the stars.

Whatever needs a solver imports it on first use, so that opening a store does not load Numba.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NoReturn

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.channels.measurements import Measurements, is_measured
from nmf_core.channels.support import caveat_sentences
from nmf_core.columns import abundance_column, describe, error_column, fraction_columns
from nmf_core.display import Summary, readable
from nmf_core.errors import InputError
from nmf_core.parallel import ProgressReporter
from nmf_core.settings import Recipe
from nmf_core.store.manifest import ModelSummary

if TYPE_CHECKING:
    from nmf_core.channels.coefficients import Basis, Projection
    from nmf_core.channels.gaps import Gaps, ReferenceStars
    from nmf_core.channels.model import ChannelModel

Model = int | str
"""The M of a stored model, or the key of a refit."""

_GENERATED = ("model", "resid")


class StarColumns:
    """The numeric columns of a table of stars that need no model, stored or derived.

    It is a `Source`, so that training stars can be selected before any fit. `checksum` is that of
    the store's file, if the table comes from one.
    """

    def __init__(self, stars: pd.DataFrame, checksum: str | None = None) -> None:
        self.stars, self.checksum = stars, checksum
        floats = stars.select_dtypes(["float32", "float64"])
        getters: dict[str, Callable[[], Floats]] = {n: stars[n].to_numpy for n in floats.columns}
        for name in stars.select_dtypes("integer").columns:
            getters[name] = partial(stars[name].to_numpy, np.float64, na_value=np.nan)
        if (z := getters.get("z")) is not None:
            getters["abs_z"] = lambda: np.abs(z())
        self._abundances = [name for name in stars.columns if describe(name).topic == "[X/H]"]
        for name in self._abundances:
            if name != "fe_h" and "fe_h" in stars:
                ratio = name.removesuffix("_h") + "_fe"
                getters[ratio] = partial(_difference, getters[name], getters["fe_h"])
        self._getters, self.names = getters, getters.keys()

    def __len__(self) -> int:
        return len(self.stars)

    def column(self, name: str, n_channels: Model | None = None) -> Floats:
        """Return a column; raise an InputError for one that needs a fit."""
        if name not in self._getters:
            _refuse_before_fit(name)
        return self._getters[name]()

    def column_names(self, n_channels: Model | None) -> list[str]:
        """List the columns, and a model's too, so that those are refused for the right reason."""
        generated = [f"{name}_{kind}" for name in self._abundances for kind in _GENERATED]
        fits = [*fraction_columns(99), "chi2", "chi2_red", "amplitude", "offset"]
        return [*self.names, *generated, *fits]

    def resolve(self, n_channels: Model | None) -> int:
        """Return a placeholder, since there is no model yet."""
        return 0

    def groups(self, n_channels: Model, k: int, chi2_max: float) -> NoReturn:
        """Raise an InputError, since groups need a fit."""
        _refuse_before_fit("a group")

    def measurements(self, elements: Sequence[str]) -> Measurements:
        """Return the [X/H] and errors of these elements, without corrections."""
        values, errors = (
            [self.column(name(element)) for element in elements]
            for name in (abundance_column, error_column)
        )
        return Measurements.of_columns(values, errors, tuple(elements))


@readable
@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """A model's patterns and its fit to each star of a table.

    Stored models, refits and projected catalogues all have this form. Read a refit through
    ``store.with_refit(key, refit)``.

    Attributes
    ----------
    columns : StarColumns
        The stars.
    recipe : Recipe
        The settings of the fit.
    summary : ModelSummary
        Its loss, names and corrections, and any doubt about it.
    patterns : DataFrame
        Rows f1..fM and a column for each element. Each row sums to 1.
    fits : DataFrame
        Columns f1..fM, chi2, chi2_red, amplitude (dex) and offset (dex), with a row for each star.
    training : ndarray of bool, (stars,), or None
        The stars that the recipe selected. None if it has no selection, and for a stored model.
    """

    columns: StarColumns
    recipe: Recipe
    summary: ModelSummary
    patterns: pd.DataFrame
    fits: pd.DataFrame
    training: Mask | None = None

    def _summary(self) -> Summary:
        summary, chi2_red = self.summary, self.fits["chi2_red"]
        channels = dict(zip(self.patterns.index, summary.names, strict=True))
        facts = {
            "channels": channels,
            "stars with fractions": summary.stars,
            "median reduced χ²": float(chi2_red.median()),
            "patterns": self.patterns.round(3),
        }
        title = f"Model with M={len(channels)} of {len(self.fits):,} stars"
        return Summary(title, facts, caveat_sentences(summary.caveats))

    @cached_property
    def elements(self) -> tuple[str, ...]:
        """The symbols of the patterns' columns."""
        return tuple(self.patterns.columns)

    @cached_property
    def column_names(self) -> list[str]:
        """The names of the numeric columns: the model's own and the stars'."""
        generated = [f"{abundance_column(x)}_{kind}" for x in self.elements for kind in _GENERATED]
        return [*self.fits.columns, *self.columns.names, *generated]

    def column(self, name: str) -> Floats:
        """Return one of `column_names`, with NaN where a star has no value."""
        if name in self.columns.names:
            return self.columns.column(name)
        if name in self.fits:
            return self.fits[name].to_numpy()
        abundance, _, kind = name.rpartition("_")
        generated = self._generated(abundance.removesuffix("_h").capitalize())
        return generated if kind == "model" else self.column(abundance) - generated

    def fractions(self, rows: Integers | slice = slice(None)) -> Floats:
        """Return the fractions of these rows, (stars, M)."""
        return np.column_stack([self.column(name)[rows] for name in self.patterns.index])

    def measurements(self, rows: Integers | None = None) -> Measurements:
        """Return these rows, or all, with the model's corrections and error floor."""
        stored, floor = self.columns.measurements(self.elements), self.recipe.error_floor
        corrected = self.summary.corrections.apply(stored, self.columns.stars)

        def read(rows: slice | Integers) -> tuple[Floats, Floats]:
            abundances, sigma = corrected.read(rows)
            return abundances, np.maximum(sigma, floor, out=sigma)

        floored = replace(corrected, reader=read)
        return floored if rows is None else floored.take(rows)

    def training_rows(self) -> Integers:
        """Return the row numbers of the stars that the patterns were learned on."""
        chosen, fitted = self.training, np.isfinite(self.column("chi2"))
        if chosen is None and self.recipe.selection:
            chosen = self.recipe.selection.mask(self.columns)
        return np.flatnonzero(fitted if chosen is None else fitted & chosen)

    @cached_property
    def has_gaps(self) -> bool:
        """Whether any star lacks an element of the model."""
        return any(self.columns.stars[abundance_column(x)].hasnans for x in self.elements)

    @property
    def basis(self) -> "Basis":
        """The patterns, shift and error floor with which stars are fitted."""
        from nmf_core.channels.coefficients import Basis

        patterns = np.array(self.patterns, order="C")
        return Basis(patterns, self.summary.global_offset, self.recipe.error_floor)

    @cached_property
    def reference(self) -> "ReferenceStars":
        """The sample of stars on which the cost of missing elements is measured."""
        from nmf_core.channels.gaps import ReferenceStars

        return ReferenceStars.sample(self.measurements())

    def gaps(self, rows: Integers, reporter: ProgressReporter | None = None) -> "Gaps":
        """Measure what missing elements do to the fractions of these rows, each by itself."""
        from nmf_core.channels.gaps import GapEstimator

        estimator = GapEstimator(self.basis, self.reference)
        return estimator.assess(self.measurements(rows), reporter, pool=False)

    def fraction_errors(self, rows: Integers, reporter: ProgressReporter | None = None) -> Floats:
        """Return the errors of the fractions of these rows, (stars, M)."""
        from nmf_core.channels.fraction_errors import total_errors

        gaps = self.gaps(rows, reporter) if self.has_gaps else None
        stars, fractions = self.measurements(rows), self.fractions(rows)
        return total_errors(stars, fractions, gaps, self.basis, rows, reporter)

    def estimator(self) -> "ChannelModel":
        """Return this model as a fitted `ChannelModel`."""
        from nmf_core.channels.model import ChannelModel

        summary, recipe = self.summary, self.recipe
        model = ChannelModel.from_patterns(
            self.patterns.to_numpy(),
            list(self.elements),
            recipe.error_floor,
            global_offset=summary.global_offset,
            corrections=summary.corrections,
        )
        model.set_params(solver=recipe.solver, random_state=recipe.seed)
        model.names_, model.loss_, model.doubt_ = list(summary.names), summary.loss, summary.doubt
        model.n_stars_, model.n_floored_ = summary.training_stars or summary.stars, self._n_floored
        model.n_starts_, model.n_finds_ = summary.starts, summary.finds
        model.tie_broken_, model.reference_ = summary.tie_broken, self.reference
        return model

    @cached_property
    def _n_floored(self) -> int:
        """How many errors of the training stars were raised to the floor."""
        corrections, floor = self.summary.corrections, self.recipe.error_floor

        def count(_: slice, abundances: Floats, sigma: Floats) -> int:
            floored = is_measured(abundances, sigma) & (corrections.widened(sigma) < floor)
            return int(np.count_nonzero(floored))

        return sum(self.columns.measurements(self.elements).take(self.training_rows()).map(count))

    def _generated(self, element: str) -> Floats:
        """Return the model's [X/H] with the corrections put back; NaN where none was measured."""
        shares = zip(self.patterns.index, self.patterns[element], strict=True)
        mixture = sum(self.column(channel) * share for channel, share in shares)
        generated = np.asarray(self.column("offset") + self.column("amplitude") * mixture)
        generated += self.summary.corrections.subtracted([element], self.columns.stars)[..., 0]
        generated[np.isnan(self.column(abundance_column(element)))] = np.nan
        return generated


def fit_table(fit: "Projection") -> pd.DataFrame:
    """Return a model's `fits`. A star with a withheld fraction loses all, and keeps its chi^2.

    Groups, means and colours need fractions that sum to 1, so a store holds all or none.
    """
    amplitude, fractions = fit.coefficients.sum(axis=1), fit.fractions
    if fit.withheld is not None and fit.withheld.any():
        fractions = np.where(fit.withheld.any(axis=1, keepdims=True), np.nan, fractions)
    columns = dict(zip(fraction_columns(fractions.shape[1]), fractions.T, strict=True))
    columns |= {"chi2": fit.chi2, "chi2_red": fit.chi2_red}
    columns |= {"amplitude": amplitude, "offset": fit.offset}
    # A star that lies below a global shift has no fractions, and so no fit at all.
    fitted = amplitude > 0
    fits = {name: np.where(fitted, v, np.nan).astype(np.float32) for name, v in columns.items()}
    return pd.DataFrame(fits, copy=False)


def pattern_frame(patterns: Floats, elements: tuple[str, ...] | None) -> pd.DataFrame:
    """Return patterns with rows f1..fM and a column for each element."""
    channels = pd.Index(fraction_columns(len(patterns)), name="channel")
    return pd.DataFrame(patterns, channels, elements)


def _difference(first: Callable[[], Floats], second: Callable[[], Floats]) -> Floats:
    return first() - second()


def _refuse_before_fit(name: str) -> NoReturn:
    raise InputError(
        f"Settings cannot choose the training stars by {name}, which exists only after a fit; "
        "choose them by measured columns or by id."
    )
