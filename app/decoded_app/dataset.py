"""A store with bounded caches of read-only results.

Visitors share one, until a refit gives a visitor a Dataset of their own over the same tables.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from decoded_app.limiter import Limiter, return_free_memory
from nmf_core import trust
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.columns import depends_on_model
from nmf_core.compiled import kernel
from nmf_core.errors import InputError
from nmf_core.parallel import Progress, silent
from nmf_core.selection import FORMULA, Scope, Selection, column_values, compile_expression
from nmf_core.store import FittedModel, Model, Store
from nmf_core.trust import Recipe

_SAMPLE = 50_000
"""Enough stars to set the limits of an axis or a colour bar."""
_MANY_STARS = 1_000_000

Work = Literal["fit", "figure", "groups", "errors", "bands", "background"]
Result = TypeVar("Result")

_ROOM: dict[Work, tuple[int, int]] = {
    "fit": (4, 2_000_000),
    "figure": (16, 3_500_000),
    "groups": (4, 2_000_000),
    "errors": (2, 2_000_000),
    "bands": (1, 0),
    "background": (1, 0),
}
"""Pieces of work at once, and their stars. Apart, so that no slow kind holds up another."""


class Dataset:
    """A store with caches of its columns, masks, groups and bands, and limits on heavy work."""

    def __init__(self, store: Store, stored: "Dataset | None" = None) -> None:
        """`stored` has the same stars without the refits, and caches what they do not change."""
        self._stored = stored
        self._turns: dict[Work, Limiter] = (
            stored._turns if stored else {work: Limiter(*room) for work, room in _ROOM.items()}
        )
        self._bands: dict[Model, trust.PatternBands | None] = {}
        self.store, self.stars, self.resolve = store, store.stars, store.resolve
        large = len(store) > _MANY_STARS
        self._values = lru_cache(24)(self._compute_values)
        self._sample = lru_cache(256)(self._compute_sample)
        self._errors = self._cached_in_turn("errors", 2 if large else 4, self._compute_errors)
        self.rows = lru_cache(4)(self._compute_rows)
        self.mask = lru_cache(24)(self._compute_mask)
        self.groups = self._cached_in_turn("groups", 3 if large else 8, store.groups)
        self.mean_fractions = lru_cache(32)(self._compute_mean_fractions)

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
    def turn(self, work: Work, stars: int, progress: Progress) -> Iterator[None]:
        """Wait until there is room for this kind of work on so many stars, and hold that room."""
        with self._turns[work].take(stars, progress):
            if stars > _MANY_STARS:
                self.store.release_pages()
                return_free_memory()
            yield

    def refit(
        self, recipe: Recipe, progress: Progress = silent, partial_trends: bool = False
    ) -> FittedModel:
        """Run `trust.refit` once there is room for another fit."""
        if recipe.solver == "multiplicative":
            stars = np.count_nonzero(self.mask(self.resolve(None), np.inf, recipe.selection))
            if stars > _MANY_STARS:
                raise InputError(
                    f"The multiplicative solver refits on up to {_MANY_STARS:,} stars, as more "
                    f"would hold up every other fit for many minutes; these are {stars:,}."
                )
        with self.turn("fit", len(self), progress):
            return trust.refit(
                self.store, recipe, progress, source=self, partial_trends=partial_trends
            )

    def with_refit(self, key: str, refit: FittedModel) -> "Dataset":
        """Return a Dataset that also has `refit` as the model `key`."""
        extended = Dataset(self.store.with_refit(key, refit), self._stored or self)
        extended._bands |= self._bands
        return extended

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
    ) -> trust.PatternBands | None:
        """Return the patterns' error bands, or None if they were learned on too few stars."""
        known = self._owner(model)._bands
        turns: list[Work] = ["background"] if in_background else ["bands", "fit"]
        with ExitStack() as held:
            for work in turns:
                if model not in known:  # another thread may have computed them meanwhile
                    held.enter_context(self.turn(work, len(self), progress))
            if model not in known:
                known[model] = self._compute_bands(model, progress)
        return known[model]

    def column_names(self, n_channels: Model | None) -> list[str]:
        """List the store's columns and those of the fractions' errors."""
        return [*self.store.column_names(n_channels), *self._error_columns(n_channels)]

    def column(self, name: str, n_channels: Model | None) -> Floats:
        """Return a column. The errors of the fractions take seconds the first time."""
        if name.startswith("e_f") and name in (names := self._error_columns(n_channels)):
            return self._errors(self.resolve(n_channels))[:, names.index(name)]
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

    def _cached_in_turn(
        self, work: Work, size: int, compute: Callable[..., Result]
    ) -> Callable[..., Result]:
        """Cache `compute`, so that it runs once even if several threads ask at the same time."""
        inner = lru_cache(size)(compute)

        def in_turn(*key: object) -> Result:
            with self.turn(work, len(self), silent):
                return inner(*key)

        return lru_cache(size)(in_turn)

    def _owner(self, model: Model | None, column: str = "") -> "Dataset":
        own = isinstance(model, str) or column.startswith(FORMULA)
        return self if own or self._stored is None else self._stored

    def _compute_bands(self, model: Model, progress: Progress) -> trust.PatternBands | None:
        try:
            return trust.pattern_bands(self.store, model, progress=progress)
        except InputError:
            return None

    def _error_columns(self, model: Model | None) -> list[str]:
        return [f"e_{channel}" for channel in self.store.channels(model)]

    def _compute_errors(self, model: Model) -> Floats:
        return np.asarray(trust.fraction_errors(self.store, model), np.float32)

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
        """The stars that pass the cut and are selected."""
        if selection is None:
            return self.store.passing(model, chi2_max)
        if chi2_max == np.inf:
            return selection.mask(self)
        return self.mask(model, chi2_max, None) & self.mask(model, np.inf, selection)

    def _compute_rows(self, model: Model, chi2_max: float, selection: Selection | None) -> Integers:
        return np.flatnonzero(self.mask(model, chi2_max, selection))

    def _compute_mean_fractions(
        self, model: Model, chi2_max: float, selection: Selection | None
    ) -> Floats:
        """NaN if none of the stars has fractions."""
        mask = self.mask(model, chi2_max, selection)
        return np.array([_mean(self.values(f, model), mask) for f in self.store.channels(model)])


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
