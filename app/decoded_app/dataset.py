"""What all visitors share: the store, and bounded caches of read-only results."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.columns import depends_on_model, fraction_columns
from nmf_core.selection import Selection, column_values
from nmf_core.store import Store

_SAMPLE = 50_000
"""Enough stars to set the limits of an axis or a colour bar."""


class Dataset:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.stars = store.stars
        self.resolve, self.column_names = store.resolve, store.column_names
        self.column = store.column
        self._values = lru_cache(24)(self._compute_values)
        self._sample = lru_cache(256)(self._compute_sample)
        self.rows = lru_cache(8)(self._compute_rows)
        self.mask = lru_cache(16)(self._compute_mask)
        self.groups = lru_cache(8)(store.groups)
        self.mean_fractions = lru_cache(32)(self._compute_mean_fractions)

    def __len__(self) -> int:
        return len(self.store)

    def values(self, name: str, n_channels: int | None, log: bool = False) -> Floats:
        """A column as float32. With `log`, its log10: NaN unless the value is positive."""
        return self._values(name, n_channels if depends_on_model(name) else None, log)

    def sample(self, name: str, n_channels: int | None, log: bool = False) -> Floats:
        """Evenly spaced finite `values`, sorted."""
        return self._sample(name, n_channels if depends_on_model(name) else None, log)

    def star_ids(self, rows: Integers) -> NDArray[np.object_]:
        return np.asarray(self.stars["star_id"].array.take(rows).to_numpy(object, na_value="no id"))

    def _compute_values(self, name: str, n_channels: int | None, log: bool) -> Floats:
        values = column_values(self, name, n_channels).astype(np.float32, copy=False)
        if log:
            values = np.log10(values, out=np.full_like(values, np.nan), where=values > 0)
        values.flags.writeable = False
        return values

    def _compute_sample(self, name: str, n_channels: int | None, log: bool) -> Floats:
        values = self.values(name, n_channels, log)
        finite = values[np.isfinite(values)]
        return np.sort(finite[:: max(1, len(finite) // _SAMPLE)])

    def _compute_mask(self, n_channels: int, chi2_max: float, selection: Selection | None) -> Mask:
        """The stars that pass the cut and are selected."""
        if selection is None:
            return self.store.passing(n_channels, chi2_max)
        return self.mask(n_channels, chi2_max, None) & selection.mask(self)

    def _compute_rows(
        self, n_channels: int, chi2_max: float, selection: Selection | None
    ) -> Integers:
        return np.flatnonzero(self.mask(n_channels, chi2_max, selection))

    def _compute_mean_fractions(
        self, n_channels: int, chi2_max: float, selection: Selection | None
    ) -> Floats:
        """NaN if none of the stars has fractions."""
        fitted = np.isfinite(self.values("f1", n_channels))
        rows = np.flatnonzero(self.mask(n_channels, chi2_max, selection) & fitted)
        if not len(rows):
            return np.full(n_channels, np.nan)
        columns = (self.values(name, n_channels) for name in fraction_columns(n_channels))
        return np.array([values.take(rows).mean(dtype=np.float64) for values in columns])
