"""From a table of stars to a model's tables. Precompute and refits both fit here."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from nmf_core.arrays import Mask
from nmf_core.channels.corrections import Corrections, Parameter, Trend, learn_trends
from nmf_core.channels.model import ChannelModel
from nmf_core.channels.options import FitOptions
from nmf_core.channels.support import Support, join_doubts
from nmf_core.channels.validation import SupportTest
from nmf_core.columns import abundance_column, fraction_columns
from nmf_core.errors import InputError
from nmf_core.parallel import Progress, ProgressReporter, silent
from nmf_core.store.manifest import ModelSummary
from nmf_core.store.models import FittedModel, fit_table, measurements, star_columns


def chosen_elements(available: Sequence[str], asked: Sequence[str] | None) -> list[str]:
    """Return the elements to fit, in the store's order: those asked for, or else all."""
    if absent := [element for element in asked or () if element not in available]:
        raise InputError(
            f"{', '.join(absent)} cannot be fitted: the stars have {', '.join(available)}."
        )
    return [element for element in available if asked is None or element in asked]


class Fitter:
    """Corrects the abundances once, and fits any number of channels to them.

    Parameters
    ----------
    stars : DataFrame
        The store's table of stars.
    elements : sequence of str
        The symbols of the elements to fit.
    options : FitOptions
    zero_points : mapping
        What to subtract from an element's [X/H], in dex.
    training : array of bool or None
        The stars to learn the patterns on; None for all.
    partial_trends : bool
        Allow a trend in a parameter that most training stars lack. This is for repeating a refit
        that a saved view holds.
    """

    def __init__(
        self,
        stars: pd.DataFrame,
        elements: Sequence[str],
        options: FitOptions,
        zero_points: Mapping[str, float],
        training: Mask | None,
        partial_trends: bool = False,
    ) -> None:
        if training is not None and not training.any():
            raise InputError("No star is selected, so there is nothing to train on.")
        if absent := [x for x in zero_points if abundance_column(x) not in stars]:
            raise InputError(
                f"There is a zero point for {', '.join(absent)}, which the stars lack."
            )
        self._elements, self._options, self._training = elements, options, training
        self.corrections = Corrections(
            zero_points={x: shift for x, shift in zero_points.items() if x in elements},
            trends=self._trends(stars, options.detrend) if options.detrend else (),
            added_error=options.added_error,
        )
        if options.detrend and not partial_trends:
            self._require_parameters(stars)
        self._stars = self.corrections.apply(measurements(stars, elements), stars)
        self._training_stars = (
            self._stars if training is None else self._stars.take(np.flatnonzero(training))
        )
        self._has_gaps = any(stars[abundance_column(x)].hasnans for x in elements)
        self._support_tests: dict[tuple[object, ...], SupportTest] = {}

    def count_floored(self) -> int:
        """Count the errors that are raised to the floor."""
        floor = self._options.error_floor
        return sum(self._stars.map(lambda _, __, sigma: int(np.count_nonzero(sigma < floor))))

    def fit(self, n_channels: int, progress: Progress = silent) -> FittedModel:
        """Learn the patterns on the training stars, judge M, and project every star onto them."""
        options, training = self._options, self._training
        model = ChannelModel(
            n_channels,
            elements=self._elements,
            shift=options.shift,
            solver=options.solver,
            error_floor=options.error_floor,
            random_state=options.seed,
        )
        if training is None:
            fit = model.learn(self._stars, progress=progress)
        else:
            model.learn(self._training_stars, progress=progress)
            progress("Projecting all stars", 0, 1)
            fit = model.project(self._stars)
        if self._has_gaps:
            reporter = ProgressReporter(progress)
            reporter.start("Measuring the cost of missing elements")
            fit = model.withhold_unconstrained(fit, self._stars, reporter)
        fits = fit_table(fit)
        support = self._judge(model, progress)
        summary = ModelSummary(
            loss=model.loss_,
            names=model.names_,
            stars=int(fits["f1"].count()),
            training_stars=model.n_stars_,
            starts=model.n_starts_,
            finds=model.n_finds_,
            tie_broken=model.tie_broken_,
            doubt=join_doubts(n_channels, support, model.doubt_),
            support=support,
            corrections=self.corrections,
            global_offset=model.global_offset_,
        )
        patterns = pd.DataFrame(model.patterns_, fraction_columns(n_channels), model.elements_)
        return FittedModel(summary, fits, patterns.reset_index(names="channel"))

    def _judge(self, model: ChannelModel, progress: Progress) -> Support:
        reporter, options = ProgressReporter(progress), self._options
        reporter.start("Testing the number of channels")
        # Both can change with M, which decides the stars that have enough elements.
        key = model.elements_, model.global_offset_
        if key not in self._support_tests:
            stars = self._training_stars.of_elements(np.isin(self._elements, model.elements_ or ()))
            self._support_tests[key] = SupportTest(
                stars, options.error_floor, model.global_offset_, options.seed
            )
        return self._support_tests[key].judge(model.patterns_, reporter)

    def _require_parameters(self, stars: pd.DataFrame) -> None:
        """Refuse to remove a trend from a minority, as the patterns would keep it."""
        table = stars[self.corrections.parameters]
        table = table if self._training is None else table[self._training]
        for name, count in self.corrections.count_corrected(table).items():
            if 2 * count < len(table):
                raise InputError(
                    f"Only {count:,} of the {len(table):,} training stars have {name}, so its "
                    "trend would stay in the rest, and in the patterns. Train on the stars that "
                    f"have it, with the selection: not missing({name})"
                )

    def _trends(self, stars: pd.DataFrame, parameters: Sequence[Parameter]) -> tuple[Trend, ...]:
        columns = star_columns(stars)
        if absent := [name for name in ("fe_h", "mg_fe", *parameters) if name not in columns]:
            raise InputError(f"Removing trends needs {', '.join(absent)}, which the stars lack.")
        rows = slice(None) if self._training is None else self._training
        return learn_trends(
            ((x, columns[abundance_column(x)]()[rows]) for x in self._elements),
            columns["fe_h"]()[rows],
            columns["mg_fe"]()[rows],
            {name: columns[name]()[rows] for name in parameters},
        )
