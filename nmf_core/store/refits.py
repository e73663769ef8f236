"""Fitting a table of stars to a recipe: for `precompute`, and again for a refit of a store."""

from collections.abc import Sequence

import numpy as np

from nmf_core.arrays import Mask
from nmf_core.channels.coefficients import project
from nmf_core.channels.corrections import Corrections, Trend, learn_trends
from nmf_core.channels.fitting import (
    ChannelFit,
    check_channel_count,
    fit_channels,
    withhold_unconstrained,
)
from nmf_core.channels.support import Support, join_doubts
from nmf_core.channels.validation import SupportTest
from nmf_core.columns import abundance_column
from nmf_core.errors import InputError
from nmf_core.parallel import Progress, ProgressReporter, silent
from nmf_core.selection import Expression, IdList, Selection, Source
from nmf_core.selection.ids import MAX_IDS
from nmf_core.settings import Recipe, Settings
from nmf_core.store.manifest import ModelSummary
from nmf_core.store.models import FittedModel, StarColumns, fit_table, pattern_frame
from nmf_core.store.reader import Store


def refit(
    store: Store,
    recipe: Recipe,
    progress: Progress = silent,
    *,
    source: Source | None = None,
    partial_trends: bool = False,
) -> FittedModel:
    """Learn patterns on the recipe's training stars, and project every star onto them.

    Parameters
    ----------
    store : Store
        The stars to fit.
    recipe : Recipe
        The settings of the fit.
    progress : callable, optional
        Called about 20 times a second, from any thread but never twice at once. An exception from
        it cancels the fit and reaches the caller.
    source : Source, optional
        What the selection is evaluated on. It may have further columns of the same stars.
    partial_trends : bool
        Allow a trend in a parameter that most training stars lack, although the patterns keep it.

    Returns
    -------
    FittedModel
        Read it through ``store.with_refit(key, refit)``.
    """
    progress("Preparing the stars", 0, 1)
    elements = chosen_elements(store.elements, recipe.elements)
    check_channel_count(recipe.n_channels, len(elements))
    training = recipe.selection.mask(source or store) if recipe.selection else None
    fitter = Fitter(store.fitted().columns, elements, recipe, training, partial_trends)
    return fitter.fit(recipe.n_channels, progress)


def recipe_settings(store: Store, recipe: Recipe) -> Settings:
    """Return settings with which `precompute` repeats a refit from the store's input files.

    Parameters
    ----------
    store : Store
        Gives every setting that is not the recipe's.
    recipe : Recipe
        The settings of the refit.

    Returns
    -------
    Settings
        Training stars that were chosen by a model's columns are listed by id.
    """
    if recipe.selection:
        recipe = recipe.changed(selection=_without_models(store, recipe, recipe.selection))
    return store.manifest.settings.with_recipe(recipe)


def recipe_toml(store: Store, recipe: Recipe) -> str:
    """Return `recipe_settings` as the text of a file for ``decoded precompute --config``.

    Parameters
    ----------
    store : Store
        Gives every setting that is not the recipe's.
    recipe : Recipe
        The settings of the refit.

    Returns
    -------
    str
        The settings as TOML.
    """
    return recipe_settings(store, recipe).to_toml()


def chosen_elements(available: Sequence[str], asked: Sequence[str] | None) -> list[str]:
    """Return the elements to fit, in the store's order: those asked for, or else all."""
    if absent := [element for element in asked or () if element not in available]:
        raise InputError(
            f"{', '.join(absent)} cannot be fitted: the stars have {', '.join(available)}."
        )
    return [element for element in available if asked is None or element in asked]


class Fitter:
    """Corrects the abundances once, and fits any number of channels to them.

    `elements` are the recipe's `chosen_elements`, and `training` marks the stars that it selects,
    or is None for all. `partial_trends` is as in `refit`.
    """

    def __init__(
        self,
        columns: StarColumns,
        elements: Sequence[str],
        recipe: Recipe,
        training: Mask | None = None,
        partial_trends: bool = False,
    ) -> None:
        stars = columns.stars
        if training is not None and not training.any():
            raise InputError("No star is selected, so there is nothing to train on.")
        if absent := [x for x, _ in recipe.zero_points if abundance_column(x) not in stars]:
            raise InputError(
                f"There is a zero point for {', '.join(absent)}, which the stars lack."
            )
        self._columns, self.elements = columns, elements
        self._recipe, self._training = recipe, training
        self.corrections = Corrections(
            zero_points={x: shift for x, shift in recipe.zero_points if x in elements},
            trends=self._learn_trends() if recipe.detrend else (),
            added_error=recipe.added_error,
        )
        if recipe.detrend and not partial_trends:
            self._require_parameters()
        self._stars = self.corrections.apply(columns.measurements(elements), stars)
        self._training_stars = (
            self._stars if training is None else self._stars.take(np.flatnonzero(training))
        )
        self._has_gaps = any(stars[abundance_column(x)].hasnans for x in elements)
        self._support_tests: dict[tuple[object, ...], SupportTest] = {}

    def count_floored(self) -> int:
        """Count the errors that are raised to the floor."""
        floor = self._recipe.error_floor
        return sum(self._stars.map(lambda _, __, sigma: int(np.count_nonzero(sigma < floor))))

    def fit(self, n_channels: int, progress: Progress = silent) -> FittedModel:
        """Learn the patterns on the training stars, judge M, and project every star onto them."""
        recipe, training = self._recipe, self._training
        model = fit_channels(
            self._training_stars,
            n_channels,
            np.random.default_rng(recipe.seed),
            ProgressReporter(progress),
            shift=recipe.shift,
            solver=recipe.solver,
            error_floor=recipe.error_floor,
        )
        fit, stars, search = model.projection, self._stars.of_elements(model.kept), model.search
        if training is not None:
            progress("Projecting all stars", 0, 1)
            fit = project(stars, model.basis)
        if self._has_gaps:
            reporter = ProgressReporter(progress)
            reporter.start("Measuring the cost of missing elements")
            fit = withhold_unconstrained(fit, model.basis, stars, reporter=reporter)
        fits = fit_table(fit)
        support = self._test_support(model, progress)
        summary = ModelSummary(
            loss=model.loss,
            names=model.names,
            stars=int(fits["f1"].count()),
            training_stars=model.n_stars,
            starts=search.starts,
            finds=search.finds,
            tie_broken=search.tie_broken,
            doubt=join_doubts(n_channels, support, search.doubt),
            support=support,
            corrections=self.corrections,
            global_offset=model.basis.global_offset,
        )
        recipe = recipe.model_copy(update={"n_channels": n_channels})
        patterns = pattern_frame(model.basis.patterns, model.elements)
        return FittedModel(self._columns, recipe, summary, patterns, fits, training)

    def _test_support(self, model: ChannelFit, progress: Progress) -> Support:
        reporter, recipe = ProgressReporter(progress), self._recipe
        reporter.start("Testing the number of channels")
        # Both can change with M, which decides the stars that have enough elements.
        key = model.elements, model.basis.global_offset
        if key not in self._support_tests:
            stars = self._training_stars.of_elements(model.kept)
            self._support_tests[key] = SupportTest(
                stars, recipe.error_floor, model.basis.global_offset, recipe.seed
            )
        return self._support_tests[key].judge(model.basis.patterns, reporter)

    def _require_parameters(self) -> None:
        """Refuse to remove a trend from a minority, as the patterns would keep it."""
        table = self._columns.stars[self.corrections.parameters]
        table = table if self._training is None else table[self._training]
        for name, count in self.corrections.count_corrected(table).items():
            if 2 * count < len(table):
                raise InputError(
                    f"Only {count:,} of the {len(table):,} training stars have {name}, so its "
                    "trend would stay in the rest, and in the patterns. Train on the stars that "
                    f"have it, with the selection: not missing({name})"
                )

    def _learn_trends(self) -> tuple[Trend, ...]:
        columns, parameters = self._columns, self._recipe.detrend
        if absent := [x for x in ("fe_h", "mg_fe", *parameters) if x not in columns.names]:
            raise InputError(f"Removing trends needs {', '.join(absent)}, which the stars lack.")
        rows = slice(None) if self._training is None else self._training
        return learn_trends(
            ((x, columns.column(abundance_column(x))[rows]) for x in self.elements),
            columns.column("fe_h")[rows],
            columns.column("mg_fe")[rows],
            {name: columns.column(name)[rows] for name in parameters},
        )


def _without_models(store: Store, recipe: Recipe, selection: Selection) -> Selection:
    """Return a selection of the same stars that can be evaluated before any fit."""
    # A refit knows its stars even where the selection uses columns that the store lacks.
    known = next((fit.training for fit in store.refits.values() if fit.recipe == recipe), None)
    chosen = selection.mask(store) if known is None else known

    def selects_chosen(candidate: Selection) -> bool:
        try:
            mask = Expression(expression=candidate.text()).mask(store.fitted().columns)
        except InputError:
            return False
        return np.array_equal(mask, chosen)

    if selects_chosen(selection):
        return selection
    ids = tuple(store.stars["star_id"][chosen].dropna())
    if 0 < len(ids) <= MAX_IDS and selects_chosen(listed := IdList(ids=ids)):
        return listed
    raise InputError(
        f"Settings can give these training stars only as up to {MAX_IDS:,} ids, one for each. "
        "Choose them by measured columns, not by fractions, χ² or groups."
    )
