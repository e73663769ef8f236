"""Fitting a store's stars again, to another recipe."""

from dataclasses import dataclass

import numpy as np

from nmf_core.arrays import Integers, Mask
from nmf_core.channels.model import check_channel_count
from nmf_core.progress import Progress, silent
from nmf_core.selection import Source
from nmf_core.store import Model, Store
from nmf_core.store.fitting import Fitter, chosen_elements
from nmf_core.store.manifest import STARS_FILE
from nmf_core.store.models import FittedModel
from nmf_core.trust.recipe import Recipe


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
