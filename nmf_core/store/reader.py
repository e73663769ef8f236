"""A store in memory: its stored columns, and those that follow from them."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from nmf_core.arrays import Floats, Mask
from nmf_core.columns import Column, abundance_column, describe, fraction_columns
from nmf_core.errors import InputError
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS, PAPERS_CHANNEL_COUNT
from nmf_core.store.manifest import (
    STARS_FILE,
    Manifest,
    damaged,
    fits_file,
    patterns_file,
    read_manifest,
)

if TYPE_CHECKING:
    from nmf_core.channels.model import ChannelModel
    from nmf_core.grouping import Groups


def open_store(path: str | Path) -> "Store":
    """Read and verify a whole store, so that nothing later depends on the files."""
    folder = Path(path).expanduser()
    manifest = read_manifest(folder)
    tables = {name: _read_table(folder, name, manifest) for name in manifest.expected_files}
    for n_channels, summary in manifest.models.items():
        if len(summary.names) != n_channels:
            raise damaged(folder, f"M={n_channels} has {len(summary.names)} names")
    pa.default_memory_pool().release_unused()
    return Store(folder, manifest, tables)


class Store:
    """Stars, their orbits and one channel model for each M. Arrays are read-only.

    Wherever `n_channels` is left out it is 4, or the nearest M that the store has.
    """

    def __init__(self, path: Path, manifest: Manifest, tables: dict[str, pd.DataFrame]) -> None:
        self.path = path
        self.manifest = manifest
        self.elements = tuple(manifest.elements)
        self.channel_counts = tuple(sorted(manifest.models))
        self.default_channels = min(
            self.channel_counts, key=lambda m: abs(m - PAPERS_CHANNEL_COUNT)
        )
        self._tables = tables
        self._recipes = {m: self._column_recipes(m) for m in self.channel_counts}

    def __len__(self) -> int:
        return len(self._tables[STARS_FILE])

    def __repr__(self) -> str:
        kind = "synthetic stars" if self.manifest.synthetic else "stars"
        return f"<Store {self.path}: {len(self):,} {kind}, M = {list(self.channel_counts)}>"

    @property
    def stars(self) -> pd.DataFrame:
        """Ids, abundances, astrometry and orbits: all that is stored and does not depend on M."""
        return self._tables[STARS_FILE].copy(deep=False)

    def names(self, n_channels: int | None = None) -> list[str]:
        return list(self.manifest.models[self.resolve(n_channels)].names)

    def patterns(self, n_channels: int | None = None) -> pd.DataFrame:
        """P, with rows f1..fM and a column for each element."""
        return self._tables[patterns_file(self.resolve(n_channels))].set_index("channel")

    def model(self, n_channels: int | None = None) -> "ChannelModel":
        """The stored patterns as a model, to project other stars onto."""
        from nmf_core.channels.model import ChannelModel

        patterns, floor = self.patterns(n_channels), self.manifest.settings.error_floor
        return ChannelModel.from_patterns(patterns.to_numpy(), list(patterns.columns), floor)

    def column_names(self, n_channels: int | None = None) -> list[str]:
        """The numeric columns that some star has a value in."""
        return [name for name in self._recipes[self.resolve(n_channels)] if name not in self._empty]

    def column(self, name: str, n_channels: int | None = None) -> Floats:
        """A numeric column; NaN where a star has no value."""
        recipes = self._recipes[self.resolve(n_channels)]
        if name not in recipes:
            raise InputError(f"this store has no column {name!r} at M={self.resolve(n_channels)}")
        values = recipes[name]()
        values.flags.writeable = False
        return values

    def describe(self, name: str) -> Column:
        """As `columns.describe`, with the unit and origin of a carried column."""
        if carried := self.manifest.carried.get(name):
            meaning = f"Column {carried.source} of {carried.file}"
            return replace(describe(name), unit=carried.unit, meaning=meaning)
        return describe(name)

    def fractions(self, n_channels: int | None = None) -> Floats:
        """(stars, M)."""
        names = fraction_columns(self.resolve(n_channels))
        return np.column_stack([self.column(name, n_channels) for name in names])

    def passing(self, n_channels: int | None = None, chi2_max: float = DEFAULT_CHI2_MAX) -> Mask:
        """Stars with reduced chi^2 below the cut. An infinite cut passes the unfitted too."""
        if not chi2_max > 0:
            raise InputError(f"the chi^2 cut must be above 0, not {chi2_max}")
        chi2_red = self.column("chi2_red", n_channels)
        return np.ones(len(self), np.bool_) if chi2_max == np.inf else chi2_red < chi2_max

    def groups(
        self,
        n_channels: int | None = None,
        k: int = DEFAULT_GROUPS,
        chi2_max: float = DEFAULT_CHI2_MAX,
    ) -> "Groups":
        """k-means groups of the stars that pass the cut."""
        from nmf_core.grouping import group_stars

        return group_stars(self.fractions(n_channels), k, self.passing(n_channels, chi2_max))

    def info(self) -> dict[str, Any]:
        """The manifest, with each model's patterns, ready for JSON."""
        info = self.manifest.model_dump(mode="json")
        for n_channels in self.channel_counts:
            patterns = self.patterns(n_channels).reindex(columns=self.elements)
            rows = patterns.astype(object).where(patterns.notna(), None)
            info["models"][str(n_channels)]["patterns"] = rows.to_numpy().tolist()
        return info

    def resolve(self, n_channels: int | None) -> int:
        """The M that is meant; an InputError if the store has no such model."""
        if n_channels is None:
            return self.default_channels
        if n_channels not in self.channel_counts:
            fitted = ", ".join(map(str, self.channel_counts))
            raise InputError(f"this store has no model with M={n_channels}; it has M = {fitted}")
        return n_channels

    @cached_property
    def _empty(self) -> set[str]:
        stars = self._tables[STARS_FILE]
        empty = {name for name in stars.columns if stars[name].isna().all()}
        return empty | ({"abs_z"} if "z" in empty else set())

    def _column_recipes(self, n_channels: int) -> dict[str, Callable[[], Floats]]:
        stars, fits = self._tables[STARS_FILE], self._tables[fits_file(n_channels)]
        recipes: dict[str, Callable[[], Floats]] = {
            name: table[name].to_numpy
            for table in (fits, stars)
            for name in table.select_dtypes(["float32", "float64"]).columns
        }

        for name in stars.select_dtypes("integer").columns:
            recipes[name] = partial(stars[name].to_numpy, np.float64, na_value=np.nan)

        def difference(first: str, second: str) -> Floats:
            return recipes[first]() - recipes[second]()

        recipes["abs_z"] = lambda: np.abs(recipes["z"]())
        for name in [name for name in stars.columns if describe(name).topic == "[X/H]"]:
            if name != "fe_h" and "fe_h" in stars:
                recipes[name.removesuffix("_h") + "_fe"] = partial(difference, name, "fe_h")
        for element, pattern in self.patterns(n_channels).items():
            name = abundance_column(str(element))
            recipes[f"{name}_model"] = partial(_generated, fits, pattern)
            recipes[f"{name}_resid"] = partial(difference, name, f"{name}_model")
        return recipes


def _generated(fits: pd.DataFrame, pattern: "pd.Series[float]") -> Floats:
    mixture = sum(fits[str(channel)].to_numpy() * share for channel, share in pattern.items())
    return np.asarray(fits["offset"].to_numpy() + fits["amplitude"].to_numpy() * mixture)


def _read_table(folder: Path, name: str, manifest: Manifest) -> pd.DataFrame:
    try:
        content = (folder / name).read_bytes()
    except OSError as error:
        raise damaged(folder, f"{name} cannot be read ({error.strerror})") from None
    if hashlib.sha256(content).hexdigest() != manifest.files.get(name):
        raise damaged(folder, f"{name} does not match its checksum")
    table = pq.read_table(pa.BufferReader(content))
    return pd.DataFrame(table.to_pandas(split_blocks=True, self_destruct=True), copy=False)
