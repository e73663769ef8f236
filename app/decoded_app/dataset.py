"""A store with bounded caches of read-only results, and limits on heavy work.

All visitors share one `Dataset`. A refit gives its visitor a `RefitDataset`, which caches only
the results that depend on refits and leaves the rest to the shared one.

`trust` loads scikit-learn, which an export need not wait for, so it is imported on first use.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import lru_cache
from threading import Condition
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from decoded_app.limiter import Limiter, return_free_memory
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.columns import depends_on_model
from nmf_core.compiled import kernel
from nmf_core.errors import InputError
from nmf_core.parallel import Progress, silent
from nmf_core.selection import (
    FORMULA,
    AllOf,
    IdList,
    Scope,
    Selection,
    column_values,
    compile_expression,
)
from nmf_core.settings import Recipe
from nmf_core.store import FittedModel, Model, Store

if TYPE_CHECKING:
    from nmf_core.grouping import Groups
    from nmf_core.trust import PatternBands

_SAMPLE = 50_000
"""Enough stars to set the limits of an axis or a colour bar."""
_MANY_STARS = 1_000_000

Work = Literal["fit", "figure", "groups", "errors", "bands", "background", "download"]
Result = TypeVar("Result")

_LIMITS: dict[Work, tuple[int, int]] = {
    "fit": (4, 2_000_000),
    "figure": (16, 3_500_000),
    "groups": (4, 2_000_000),
    "errors": (2, 2_000_000),
    "bands": (1, 0),
    "background": (1, 0),
    "download": (4, 300_000),
}
"""The most tasks at once, and their stars. By kind, so that no slow kind holds up another."""

task_progress: ContextVar[Progress] = ContextVar("task_progress", default=silent)
"""That of this thread's task. Any selection or axis may ask for a slow column, with no argument."""


class Dataset:
    """A store with caches of its columns, masks, groups and bands, which all visitors share."""

    def __init__(self, store: Store) -> None:
        self.store, self.stars, self.resolve = store, store.stars, store.resolve
        self._limiters = {work: Limiter(*limits) for work, limits in _LIMITS.items()}
        self._bands: dict[Model, PatternBands | None] = {}
        self._caches: list[tuple[LRUCache[Any, Any], Condition]] = []
        large = len(store) > _MANY_STARS
        self._values = self._cached(self._compute_values, 24)
        self._sample = self._cached(self._compute_sample, 256)
        self._errors = self._cached(self._compute_errors, 2 if large else 4)
        self._rows = self._cached(self._compute_rows, 4)
        self._mask = self._cached(self._compute_mask, 24)
        self._groups = self._cached(self._compute_groups, 3 if large else 8)
        self._mean_fractions = self._cached(self._compute_mean_fractions, 32)

    def __len__(self) -> int:
        return len(self.store)

    @property
    def models(self) -> list[Model]:
        """The stored values of M, then the keys of the refits."""
        return [*self.store.channel_counts, *self.store.refits]

    @property
    def recipes(self) -> dict[str, Recipe]:
        """The recipe of each refit, by its key."""
        return {key: Recipe.of(self.store, key) for key in self.store.refits}

    @contextmanager
    def reserve(self, work: Work, stars: int, progress: Progress) -> Iterator[None]:
        """Wait until there is room for this kind of work on so many stars, and hold that room."""
        with self._limiters[work].reserve(stars, progress):
            if stars > _MANY_STARS:
                self.store.release_pages()
                return_free_memory()
            yield

    def refit(
        self, recipe: Recipe, progress: Progress = silent, partial_trends: bool = False
    ) -> FittedModel:
        """Run `trust.refit` once there is room for another fit."""
        from nmf_core import trust

        if recipe.solver == "multiplicative":
            stars = np.count_nonzero(self.mask(self.resolve(None), np.inf, recipe.selection))
            if stars > _MANY_STARS:
                raise InputError(
                    f"The multiplicative solver refits on up to {_MANY_STARS:,} stars, as more "
                    f"would hold up every other fit for many minutes; these are {stars:,}."
                )
        with self.reserve("fit", len(self), progress):
            return trust.refit(
                self.store, recipe, progress, source=self, partial_trends=partial_trends
            )

    def with_refit(self, key: str, refit: FittedModel) -> "RefitDataset":
        """Return a dataset that also has `refit` as the model `key`."""
        return RefitDataset(self, key, refit)

    def has_quick_bands(self, model: Model) -> bool:
        """Whether the bands are cheap enough to compute unasked.

        Undetermined channels can take half a minute, and millions of stars take gigabytes.
        """
        return "not determined" not in self.store.summary(model).caveats and len(self) < _MANY_STARS

    def knows_bands(self, model: Model) -> bool:
        """Whether the model's bands have been computed already."""
        return model in self._owner(model)._bands

    def bands(
        self, model: Model, progress: Progress = silent, in_background: bool = False
    ) -> "PatternBands | None":
        """Return the patterns' error bands, or None if they were learned on too few stars."""
        known = self._owner(model)._bands
        # Not `_cached`: these waits can be cancelled, and a visitor never waits for the background.
        kinds: list[Work] = ["background"] if in_background else ["bands", "fit"]
        with ExitStack() as held:
            for work in kinds:
                if model not in known:  # another thread may have computed them meanwhile
                    held.enter_context(self.reserve(work, len(self), progress))
            if model not in known:
                known[model] = self._compute_bands(model, progress)
        return known[model]

    def column_names(self, n_channels: Model | None) -> list[str]:
        """List the store's columns and those of the fractions' errors."""
        return [*self.store.column_names(n_channels), *self._error_columns(n_channels)]

    def column(self, name: str, n_channels: Model | None) -> Floats:
        """Return a column. The errors of the fractions take seconds the first time."""
        if name.startswith("e_f") and name in (names := self._error_columns(n_channels)):
            model = self.resolve(n_channels)
            return self._owner(model)._errors(model)[:, names.index(name)]
        return self.store.column(name, n_channels)

    def check_column(self, name: str, model: Model) -> None:
        """Raise an InputError unless `name` is a column or a valid derived column."""
        if name not in self.column_names(model):
            if not name.startswith(FORMULA):
                raise InputError(f"this store has no {name[:40]}")
            compile_expression(name[1:], Scope(self))

    def values(self, name: str, model: Model | None, log: bool = False) -> Floats:
        """Return a column as float32. With `log`, its log10: NaN unless the value is positive."""
        model = model if depends_on_model(name) else None
        return self._owner(model, name)._values(name, model, log)

    def sample(self, name: str, model: Model | None, log: bool = False) -> Floats:
        """Return a sorted, evenly spaced sample of the finite `values`."""
        model = model if depends_on_model(name) else None
        return self._owner(model, name)._sample(name, model, log)

    def mask(self, model: Model, chi2_max: float, selection: Selection | None) -> Mask:
        """Mark the stars that pass the cut and are selected."""
        if selection is not None and chi2_max == np.inf:
            model = self.resolve(None)  # without a cut, all models share one mask
        return self._owner(model, selection)._mask(model, chi2_max, selection)

    def rows(self, model: Model, chi2_max: float, selection: Selection | None) -> Integers:
        """Return the rows that `mask` marks."""
        return self._owner(model, selection)._rows(model, chi2_max, selection)

    def mean_fractions(self, model: Model, chi2_max: float, selection: Selection | None) -> Floats:
        """Return each channel's mean fraction within `mask`; NaN if no star there has any."""
        return self._owner(model, selection)._mean_fractions(model, chi2_max, selection)

    def means_among(self, model: Model, stars: Mask) -> Floats:
        """Return each channel's mean fraction among any stars, without caching it."""
        return np.array([_mean(self.values(f, model), stars) for f in self.store.channels(model)])

    def groups(self, n_channels: Model, k: int, chi2_max: float) -> "Groups":
        """Group the stars that pass the cut, as `Store.groups` does."""
        return self._owner(n_channels)._groups(n_channels, k, chi2_max)

    def why_none(self, model: Model, selection: Selection | None) -> str:
        """Explain why no star is both selected and passes the cut."""
        if selection is None:
            return "No star passes the χ² cut."
        if self.mask(model, np.inf, selection).any():
            return "The χ² cut hides every selected star: turn off Cut to see them."
        return "No star is selected."

    def star_ids(self, rows: Integers) -> NDArray[np.object_]:
        """Return the ids of these rows, with "no id" where there is none."""
        return np.asarray(self.stars["star_id"].array.take(rows).to_numpy(object, na_value="no id"))

    def _cached(self, compute: Callable[..., Result], size: int) -> Callable[..., Result]:
        """Cache `compute`, so that it runs once even if several threads ask at the same time."""
        cache, condition = LRUCache[Any, Result](size), Condition()
        self._caches.append((cache, condition))
        return cached(cache, condition=condition)(compute)

    def _owner(self, model: Model | None, detail: Selection | str | None = None) -> "Dataset":
        """Return the dataset that caches results for a model and a selection or a column."""
        return self

    def _compute_bands(self, model: Model, progress: Progress) -> "PatternBands | None":
        from nmf_core import trust

        try:
            return trust.pattern_bands(self.store, model, progress=progress)
        except InputError:
            return None

    def _error_columns(self, model: Model | None) -> list[str]:
        return [f"e_{channel}" for channel in self.store.channels(model)]

    def _compute_errors(self, model: Model) -> Floats:
        from nmf_core import trust

        progress = task_progress.get()
        with self.reserve("errors", len(self), progress):
            errors = trust.fraction_errors(self.store, model, progress=progress)
        return np.asarray(errors, np.float32)

    def _compute_groups(self, model: Model, k: int, chi2_max: float) -> "Groups":
        with self.reserve("groups", len(self), task_progress.get()):
            return self.store.groups(model, k, chi2_max)

    def _compute_values(self, name: str, model: Model | None, log: bool) -> Floats:
        with np.errstate(over="ignore"):
            values = column_values(self, name, model).astype(np.float32, copy=False)
        values = logarithm(values) if log else values.view()
        values.flags.writeable = False
        return values

    def _compute_sample(self, name: str, model: Model | None, log: bool) -> Floats:
        values = self.values(name, model, log)
        finite = values[np.isfinite(values)]
        return np.sort(finite[:: max(1, len(finite) // _SAMPLE)])

    def _compute_mask(self, model: Model, chi2_max: float, selection: Selection | None) -> Mask:
        if selection is None:
            return self.store.passing(model, chi2_max)
        if chi2_max != np.inf:
            return self.mask(model, chi2_max, None) & self.mask(model, np.inf, selection)
        if isinstance(selection, AllOf) and any(isinstance(p, IdList) for p in selection.parts):
            # Pasted ids are slow to find, so they are not sought again for each brush.
            masks = [self.mask(model, np.inf, part) for part in selection.parts]
            return np.asarray(np.logical_and.reduce(masks))
        return selection.mask(self)

    def _compute_rows(self, model: Model, chi2_max: float, selection: Selection | None) -> Integers:
        return np.flatnonzero(self.mask(model, chi2_max, selection))

    def _compute_mean_fractions(
        self, model: Model, chi2_max: float, selection: Selection | None
    ) -> Floats:
        return self.means_among(model, self.mask(model, chi2_max, selection))


class RefitDataset(Dataset):
    """One visitor's refits, beside the stored models of the shared dataset."""

    def __init__(self, earlier: Dataset, key: str, refit: FittedModel) -> None:
        super().__init__(earlier.store.with_refit(key, refit))
        self._shared: Dataset = earlier._owner(None)
        self._limiters = earlier._limiters
        self._mentions_refit = lru_cache(24)(self._find_refit)  # a list of ids is slow to write
        if earlier is not self._shared and key not in earlier.store.refits:
            self._bands |= earlier._bands  # the earlier refits' results still hold
            for (cache, _), (known, lock) in zip(self._caches, earlier._caches, strict=True):
                with lock:
                    cache.update(list(known.items()))

    def _owner(self, model: Model | None, detail: Selection | str | None = None) -> Dataset:
        # The shared dataset has no refits, so it can never cache one visitor's for another.
        return self if isinstance(model, str) or self._mentions_refit(detail) else self._shared

    def _find_refit(self, detail: Selection | str | None) -> bool:
        text = detail if isinstance(detail, str) else detail.text() if detail else ""
        return any(key in text for key in self.store.refits)


@kernel
def _mean(values: Floats, among: Mask) -> float:
    total = count = 0.0
    for place in range(len(values)):
        value = values[place]
        used = among[place] & (value == value)
        total += value if used else 0.0
        count += used
    return total / count


def logarithm(values: Floats) -> Floats:
    """Return log10 of the positive values, and NaN for the rest."""
    return np.log10(values, out=np.full_like(values, np.nan), where=values > 0)
