"""Fitting a store's stars again with other settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from nmf_core.arrays import Integers, Mask
from nmf_core.channels.model import check_channel_count
from nmf_core.channels.options import Element, FitOptions, ZeroPoint
from nmf_core.columns import SYMBOLS
from nmf_core.errors import InputError
from nmf_core.limits import PAPERS_CHANNEL_COUNT
from nmf_core.parallel import Progress, silent
from nmf_core.selection import Expression, IdList, Selection, Source
from nmf_core.selection.ids import MAX_IDS
from nmf_core.settings import Settings
from nmf_core.store import Model, Store
from nmf_core.store.fitting import Fitter, chosen_elements
from nmf_core.store.manifest import STARS_FILE
from nmf_core.store.models import FittedModel, Unfitted

MOST_CHANNELS = 20

_Pairs = tuple[tuple[str, float], ...]


def _by_atomic_number(elements: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(symbol for symbol in SYMBOLS if symbol in elements)


def _as_pairs(given: Any) -> Any:
    return tuple(given.items()) if isinstance(given, Mapping) else given


def _without_zeros(pairs: _Pairs) -> _Pairs:
    shifts = dict(pairs)
    return tuple((symbol, shifts[symbol]) for symbol in SYMBOLS if shifts.get(symbol))


class Recipe(FitOptions):
    """The settings of a refit.

    Lists are put in a fixed order, so that recipes that mean the same are equal.
    """

    selection: Selection | None = None
    """The training stars; by default all. No chi^2 cut is applied."""
    n_channels: Annotated[int, Field(ge=1, le=MOST_CHANNELS)] = PAPERS_CHANNEL_COUNT
    elements: (
        Annotated[
            tuple[Element, ...],
            Field(min_length=1, max_length=len(SYMBOLS)),
            AfterValidator(_by_atomic_number),
        ]
        | None
    ) = None
    """By default all of the store's."""
    zero_points: Annotated[
        tuple[tuple[Element, ZeroPoint], ...],
        Field(max_length=len(SYMBOLS)),
        BeforeValidator(_as_pairs),
        AfterValidator(_without_zeros),
    ] = ()
    """Pairs, or a dict: what to subtract from an element's [X/H] in the fit, in dex."""

    @classmethod
    def of(cls, store: Store, model: Model | None = None) -> "Recipe":
        """Return the recipe that gives this model, stored or refitted."""
        model = store.resolve(model)
        if isinstance(model, str):
            return store.refits[model].recipe
        settings = store.manifest.settings
        return cls(
            **_options(settings),
            selection=Expression(expression=settings.train_on) if settings.train_on else None,
            n_channels=model,
            elements=settings.fit_elements,
            zero_points=tuple(settings.fit_zero_points.items()),
        )

    def changed(self, **fields: Any) -> "Recipe":
        """Return a copy with other values. Unlike `model_copy`, this checks them."""
        return Recipe(**(dict(self) | fields))


def recipe_settings(store: Store, recipe: Recipe) -> Settings:
    """Return settings with which `precompute` repeats a refit from the store's input files.

    Parameters
    ----------
    store : Store
    recipe : Recipe

    Returns
    -------
    Settings
    """
    train_on = _train_on(store, recipe, recipe.selection) if recipe.selection else None
    return store.manifest.settings.model_copy(
        update=_options(recipe)
        | {
            "channels": (recipe.n_channels,),
            "train_on": train_on,
            "fit_elements": recipe.elements,
            "fit_zero_points": dict(recipe.zero_points),
        }
    )


def recipe_toml(store: Store, recipe: Recipe) -> str:
    """Return `recipe_settings` as the text of a file for `decoded precompute --config`.

    Parameters
    ----------
    store : Store
    recipe : Recipe

    Returns
    -------
    str
    """
    return recipe_settings(store, recipe).to_toml()


def _train_on(store: Store, recipe: Recipe, selection: Selection) -> str:
    """Settings are read before any fit, so stars chosen by a model's columns are listed by id."""
    # A refit knows its stars even where the selection uses columns that the store lacks.
    known = next((fit.training for fit in store.refits.values() if fit.recipe == recipe), None)
    chosen = selection.mask(store) if known is None else known

    def repeats(text: str) -> bool:
        try:
            return np.array_equal(Expression(expression=text).mask(Unfitted(store.stars)), chosen)
        except InputError:
            return False

    if repeats(text := selection.text()):
        return text
    ids = tuple(store.stars["star_id"][chosen].dropna())
    if 0 < len(ids) <= MAX_IDS and repeats(text := IdList(ids=ids).text()):
        return text
    raise InputError(
        f"Settings can give these training stars only as up to {MAX_IDS:,} ids, one for each. "
        "Choose them by measured columns, not by fractions, χ² or groups."
    )


def _options(source: FitOptions) -> dict[str, Any]:
    return {name: getattr(source, name) for name in FitOptions.model_fields}


@dataclass(frozen=True, eq=False)
class Refit(FittedModel):
    """A model fitted to a recipe. Read it through `store.with_refit(key, refit)`."""

    recipe: Recipe
    training: Mask | None
    """The stars that the recipe selects; None for all."""
    source: str | None
    """The checksum of the stars that it was made from."""


def refit(
    store: Store,
    recipe: Recipe,
    progress: Progress = silent,
    *,
    source: Source | None = None,
    partial_trends: bool = False,
) -> Refit:
    """Learn patterns on the recipe's training stars, and project every star onto them.

    Parameters
    ----------
    store : Store
    recipe : Recipe
    progress : callable, optional
        Called about 20 times a second, from any thread but never twice at once. An exception from
        it cancels the fit and reaches the caller.
    source : Source, optional
        What the selection is evaluated on. It may have further columns of the same stars.
    partial_trends : bool
        Allow a trend in a parameter that most training stars lack, although the patterns keep it.

    Returns
    -------
    Refit
        Read it through ``store.with_refit(key, refit)``.
    """
    progress("Preparing the stars", 0, 1)
    elements = chosen_elements(store.elements, recipe.elements)
    check_channel_count(recipe.n_channels, len(elements))
    training = recipe.selection.mask(source or store) if recipe.selection else None
    zero_points = dict(recipe.zero_points)
    fitter = Fitter(store.stars, elements, recipe, zero_points, training, partial_trends)
    model = fitter.fit(recipe.n_channels, progress)
    checksum = store.manifest.files.get(STARS_FILE)
    return Refit(model.summary, model.fits, model.patterns, recipe, training, checksum)


def training_rows(store: Store, model: Model | None = None) -> Integers:
    """Return the row numbers of the stars that the model's patterns were learned on."""
    model = store.resolve(model)
    if isinstance(model, str):
        chosen = store.refits[model].training
    else:
        selection = Recipe.of(store, model).selection
        chosen = selection.mask(store) if selection else None
    fitted = np.isfinite(store.column("chi2", model))
    return np.flatnonzero(fitted if chosen is None else fitted & chosen)
