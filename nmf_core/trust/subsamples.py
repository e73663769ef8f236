"""The stars that a check works on, and fits to them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from nmf_core.analysis.inputs import require_stars
from nmf_core.arrays import Integers, Mask
from nmf_core.channels.measurements import Measurements
from nmf_core.errors import InputError
from nmf_core.parallel import ProgressReporter
from nmf_core.store import Model, Store

if TYPE_CHECKING:
    from nmf_core.channels.model import ChannelModel

Rows = Integers | Mask | Sequence[int] | None
"""Row numbers, or a mask over the store."""

MIN_STARS_TO_FIT = 30
STARS_TO_FIT = 5000
"""The size of the sample, in a check that makes many fits."""
DEFAULT_STARTS = 12
"""Random starts of each fit, in a check that makes many fits."""


def row_numbers(store: Store, rows: Rows) -> Integers:
    """Check `rows` and return them as row numbers, in the caller's order. None is every row."""
    if rows is None:
        return np.arange(len(store))
    given = np.asarray(rows)
    if given.dtype == np.bool_ and given.shape == (len(store),):
        return np.flatnonzero(given)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise InputError("The rows must be a list of row numbers, or a mask over all stars.")
    if given.size and not 0 <= given.min() <= given.max() < len(store):
        raise InputError(f"The rows of this store run from 0 to {len(store) - 1:,}.")
    return given.astype(np.intp)


def distinct_rows(store: Store, rows: Rows) -> Integers:
    """Return the row numbers of `rows`, sorted and without repeats."""
    chosen = np.zeros(len(store), np.bool_)
    chosen[row_numbers(store, rows)] = True
    return np.flatnonzero(chosen)


def fitted_rows(store: Store, model: Model | None, rows: Rows) -> Integers:
    """Return those of `rows` that have fractions."""
    numbers = distinct_rows(store, rows)
    return numbers[np.isfinite(store.column("f1", model)[numbers])]


def rows_to_fit(
    store: Store, model: Model | None, rows: Rows, purpose: str, minimum: int = MIN_STARS_TO_FIT
) -> Integers:
    """Return the stars to learn patterns on: by default the model's own training stars."""
    numbers = (
        store.fitted(model).training_rows() if rows is None else fitted_rows(store, model, rows)
    )
    require_stars(len(numbers), minimum, purpose)
    return numbers


def subsample(rows: Integers, most: int, seed: int) -> Integers:
    """Return at most `most` of the rows, in random order."""
    require_count(0, seed=seed)
    return np.random.default_rng(seed).choice(rows, min(most, len(rows)), replace=False)


def require_count(minimum: int, **settings: int) -> None:
    """Raise an InputError unless each setting is a whole number of at least `minimum`."""
    for name, value in settings.items():
        if not isinstance(value, int | np.integer) or value < minimum:
            raise InputError(
                f"The setting {name} must be a whole number from {minimum}: {value!r}."
            )


def fit_like(
    store: Store,
    model: Model | None,
    stars: Measurements,
    reporter: ProgressReporter,
    n_channels: int | None = None,
    n_starts: int | None = None,
) -> "ChannelModel":
    """Fit `stars`, which already hold the model's corrections, with its shift and seed."""
    from nmf_core.channels.model import ChannelModel  # slow to import

    recipe = store.recipe(model)
    fitted = ChannelModel(
        n_channels or recipe.n_channels,
        elements=stars.elements,
        shift=recipe.shift,
        n_starts=n_starts,
        error_floor=0,
        random_state=recipe.seed,
    )
    fitted.learn(stars, progress=reporter.within)
    return fitted
