"""The same model, fitted again under each assumption that a referee may question."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from nmf_core.arrays import Floats, Integers
from nmf_core.channels.coefficients import EPSILON, ScreenedStars, solve
from nmf_core.channels.corrections import PARAMETERS, Corrections, Parameter, learn_trends
from nmf_core.channels.descent import Objective, descend, unit_sum
from nmf_core.channels.measurements import Measurements, is_measured
from nmf_core.channels.naming import match_channels
from nmf_core.channels.solvers import lowest_minimum
from nmf_core.columns import abundance_column, describe
from nmf_core.errors import InputError
from nmf_core.limits import SPARE_ELEMENTS
from nmf_core.parallel import ProgressReporter, thread_map
from nmf_core.store import FittedModel, Model, Store
from nmf_core.trust.bands import nearest_minimum, pattern_bands
from nmf_core.trust.comparison import cosine
from nmf_core.trust.subsamples import STARS_TO_FIT, rows_to_fit, subsample

SAMPLING, ZERO_POINTS, ADDED_ERROR = "sampling", "zero_points", "added_error"
PATTERN_SCALE, DROPPED_ELEMENTS, SHIFT = "pattern_scale", "dropped_elements", "shift"
STELLAR_PARAMETERS = "stellar_parameters"
SYSTEMATICS = (ZERO_POINTS, ADDED_ERROR, PATTERN_SCALE, DROPPED_ELEMENTS, SHIFT, STELLAR_PARAMETERS)

_STARS_TO_RESAMPLE = 50_000
_RESAMPLES = 24
_STARTS = 6
_LOWER_LOSS = 1e-4
"""Another minimum replaces the model's own only if its loss is lower by this share."""

StarParameters = Mapping[Parameter, Floats]


@dataclass(frozen=True, eq=False)
class Variation:
    """One changed assumption and, once it is fitted, the patterns that follow from it."""

    source: str
    cause: str
    """Names the change so that it can be a sentence's subject, as in "leaving out Mn"."""
    patterns: Floats
    """(M, elements), in the model's order of channels, with 0 for an element that is left out."""
    corrections: Corrections = field(default_factory=Corrections)
    left_out: str | None = None
    barred_from_shift: str | None = None
    global_offset: float | None = None

    def screened(self, stars: Measurements, parameters: StarParameters) -> ScreenedStars:
        """Return the stars as this variation sees them."""
        abundances, sigma = self.corrections.apply(stars, parameters).read()
        elements = np.array(stars.elements)

        def without(element: str | None) -> ScreenedStars:
            values = np.where(elements == element, np.nan, abundances)
            return ScreenedStars(Measurements.of(values, sigma), len(self.patterns), 0.0)

        screened = without(self.left_out)
        if self.barred_from_shift:
            screened.lowest = without(self.barred_from_shift).lowest
        return screened

    def amounts(self, stars: Measurements, parameters: StarParameters) -> Floats:
        """Return the stars' coefficients, (stars, M); NaN where the change cannot be made."""
        screened = self.screened(stars, parameters)
        solved = solve(screened.blocks(self.global_offset), self.patterns)
        amounts = screened.place(solved, self.global_offset).coefficients
        for name in self.corrections.parameters:
            amounts[np.isnan(parameters[name])] = np.nan
        return amounts


@dataclass(frozen=True, eq=False)
class Variations:
    """A model's variations, all fitted to one sample of its training stars."""

    stars: int
    elements: tuple[str, ...]
    baseline: Variation
    """The model's own assumptions on that sample. Every change is measured from it."""
    fitted: list[Variation]
    draws: Floats
    """The patterns of bootstrap resamples, (resamples, M, elements)."""
    draw_scale: float
    """Scales the scatter of the draws to that of all the training stars."""
    shift_element: str
    shift_share: float
    """The share of the stars in which `shift_element` is the lowest."""

    def fractions(self, amounts: Floats, variation: Variation) -> Floats:
        """Turn the baseline's coefficients into fractions on the scale of a variation.

        Otherwise, leaving out an element would move the fractions even if the fit did not change.
        """
        kept = np.array(self.elements) != variation.left_out
        return as_fractions(amounts * self.baseline.patterns[:, kept].sum(axis=1))

    def similarity(self, variation: Variation) -> Floats:
        """Return the cosine of each of a variation's patterns with the baseline's."""
        own = self.baseline.patterns * (np.array(self.elements) != variation.left_out)
        return np.nan_to_num([cosine(*pair) for pair in zip(own, variation.patterns, strict=True)])


_known = WeakKeyDictionary[FittedModel, tuple[tuple[float, float, int], Variations]]()
"""The fits take seconds and do not depend on a selection, so each model keeps its latest."""


def vary_model(
    store: Store,
    model: Model | None,
    zero_point: float,
    added_error: float,
    seed: int,
    reporter: ProgressReporter,
) -> Variations:
    """Fit a sample of the training stars under each variation of the model's assumptions."""
    fitted, settings = store.fitted(model), (zero_point, added_error, seed)
    if (known := _known.get(fitted)) and known[0] == settings:
        return known[1]
    training = rows_to_fit(store, model, None, "an error budget")
    rows, many = (subsample(training, most, seed) for most in (STARS_TO_FIT, _STARS_TO_RESAMPLE))
    stars, parameters = store.measurements(model, rows).loaded(), star_parameters(store, rows)
    elements, basis = fitted.elements, fitted.basis
    abundances, sigma = stars.read()
    lowest = np.where(is_measured(abundances, sigma), abundances, np.inf).argmin(axis=1)
    shares = np.bincount(lowest) / len(rows)
    shift_element = elements[shares.argmax()]

    def fit(variation: Variation, search: bool = True) -> Variation:
        found = _fit(variation, stars, parameters, np.random.default_rng(seed), reporter, search)
        reporter.update(1)
        return found

    own = Variation("", "", basis.patterns, global_offset=basis.global_offset)
    reporter.start("Resampling the stars")
    bands = pattern_bands(
        store, model, many, resamples=_RESAMPLES, seed=seed, progress=reporter.within
    )
    baseline = fit(own, search=False)
    wanted = [
        *_measurement_variations(baseline, elements, zero_point, added_error),
        replace(
            baseline,
            source=SHIFT,
            cause=f"not letting {shift_element} set the shift",
            barred_from_shift=shift_element,
        ),
        *_parameter_variations(baseline, store, model, many),
    ]
    reporter.start("Changing each assumption", len(wanted))
    variations = Variations(
        stars=len(rows),
        elements=elements,
        baseline=baseline,
        fitted=thread_map(fit, wanted),
        draws=bands.draws,
        draw_scale=float(np.sqrt(len(many) / len(training))),
        shift_element=shift_element,
        shift_share=float(shares.max()),
    )
    _known[fitted] = settings, variations
    return variations


def star_parameters(store: Store, rows: Integers) -> dict[Parameter, Floats]:
    """Return those of Teff, log g and S/N that the store has, for these rows."""
    return {name: store.column(name)[rows] for name in PARAMETERS if name in store.column_names()}


def as_fractions(amounts: Floats) -> Floats:
    """Rescale each star's coefficients to sum to 1."""
    with np.errstate(invalid="ignore"):
        return amounts / amounts.sum(axis=1, keepdims=True)


def _measurement_variations(
    baseline: Variation, elements: tuple[str, ...], zero_point: float, added_error: float
) -> Iterator[Variation]:
    for element in elements:
        for sign, cause in ((1, "subtracting {:g} dex from {}"), (-1, "adding {:g} dex to {}")):
            yield replace(
                baseline,
                source=ZERO_POINTS,
                cause=cause.format(zero_point, element),
                corrections=Corrections(zero_points={element: sign * zero_point}),
            )
    yield replace(
        baseline,
        source=ADDED_ERROR,
        cause=f"adding {added_error:g} dex to the errors",
        corrections=Corrections(added_error=added_error),
    )
    if len(elements) > len(baseline.patterns) + SPARE_ELEMENTS:
        for element in elements:
            cause = f"leaving out {element}"
            yield replace(baseline, source=DROPPED_ELEMENTS, cause=cause, left_out=element)


def _parameter_variations(
    baseline: Variation, store: Store, model: Model | None, rows: Integers
) -> Iterator[Variation]:
    if "mg_fe" not in store.column_names(model):
        return
    fitted = store.fitted(model)
    columns = list(zip(fitted.elements, fitted.measurements(rows).read()[0].T, strict=True))
    plane = store.column(abundance_column("Fe"))[rows], store.column("mg_fe")[rows]
    for name, values in star_parameters(store, rows).items():
        with suppress(InputError):  # too few stars have the parameter
            yield replace(
                baseline,
                source=STELLAR_PARAMETERS,
                cause=f"removing the trends with {describe(name).label}",
                corrections=Corrections(trends=learn_trends(columns, *plane, {name: values})),
            )


def _fit(
    variation: Variation,
    stars: Measurements,
    parameters: StarParameters,
    rng: np.random.Generator,
    reporter: ProgressReporter,
    search: bool,
) -> Variation:
    """Descend from the variation's patterns and, with `search`, look for a lower minimum too."""
    screened, offset = variation.screened(stars, parameters), variation.global_offset
    if len(screened.rows) < len(variation.patterns) + SPARE_ELEMENTS:
        raise InputError(f"After {variation.cause}, too few stars have the elements for a fit.")
    if offset is not None:
        offset = float(screened.lowest[screened.rows].min()) - EPSILON
    kept = np.array(stars.elements) != variation.left_out
    blocks = screened.blocks(offset)
    blocks = replace(
        blocks, values=blocks.values.compress(kept, 1), weights=blocks.weights.compress(kept, 1)
    )
    quiet = ProgressReporter(reporter.within)
    # A pattern that was only the element left out needs somewhere to start.
    start = unit_sum(variation.patterns.compress(kept, 1) + EPSILON)
    best = descend(Objective(blocks, len(start), quiet), start, tolerance=1e-7, damping=1e-5)
    if search:
        other = lowest_minimum(blocks, len(start), _STARTS, rng, quiet)
        best = other if other.loss < (1 - _LOWER_LOSS) * best.loss else best
    found = nearest_minimum(blocks, best.patterns, quiet, tolerance=1e-7, precision=1e-5)[0]
    patterns = np.zeros_like(variation.patterns)
    patterns[:, kept] = found[match_channels(start, found)]
    return replace(variation, patterns=patterns, global_offset=offset)
