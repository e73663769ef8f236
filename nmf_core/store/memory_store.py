"""A store that has no files, and that fits each M when it is first asked for."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from threading import RLock
from typing import Any

from nmf_core.arrays import Integers
from nmf_core.store.manifest import Manifest
from nmf_core.store.models import FittedModel, Model
from nmf_core.store.reader import Store


class MemoryStore(Store):
    """A `Store` without a folder, as `store_in_memory` makes it.

    Its `channel_counts` are the values of M on offer, and its manifest lists those fitted so far.

    Attributes
    ----------
    positions : ndarray of int, (stars,)
        Each star's row in the catalogue, counted from 0.
    """

    def __init__(
        self,
        manifest: Manifest,
        tables: dict[str, Any],
        positions: Integers,
        channel_counts: Sequence[int],
        fit: Callable[[int], FittedModel],
    ) -> None:
        super().__init__(None, manifest, tables)
        self.positions, self.channel_counts = positions, tuple(channel_counts)
        # Copies that hold refits share these, so that no M is fitted twice.
        self._fit, self._fitted, self._lock = fit, dict(self._models), RLock()

    def resolve(self, n_channels: Model | None) -> Model:
        """Return the M or refit key that is meant, whether or not that M has been fitted."""
        if n_channels is not None and n_channels in self.channel_counts:
            return n_channels
        return super().resolve(n_channels)

    def fitted(self, n_channels: Model | None = None) -> FittedModel:
        """Return a model, fitted now if need be. Raise an InputError if that cannot be done."""
        model = self.resolve(n_channels)
        if isinstance(model, str):
            return super().fitted(model)
        if model not in self._fitted:
            with self._lock:
                if model not in self._fitted:
                    fit = replace(self._fit(int(model)), columns=self._columns, training=None)
                    self.manifest.models[int(model)] = fit.summary
                    self._fitted[model] = fit
        return self._fitted[model]

    def info(self) -> dict[str, Any]:
        """Fit every M, and return the manifest with each model's patterns."""
        for n_channels in self.channel_counts:
            self.fitted(n_channels)
        return super().info()
