"""The stars that a figure is drawn from, under one model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from decoded_app.charts.chart import Ruler
from decoded_app.colours import channel_colours
from decoded_app.dataset import Dataset
from nmf_core.analysis import element_table
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.columns import describe, fraction_columns
from nmf_core.errors import InputError
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS
from nmf_core.selection import Selection, column_values
from nmf_core.store import Store

_NO_ORBITS = (
    "This store has no orbits. To add them, precompute again and --join a file of parallaxes, "
    "proper motions and radial velocities."
)
_NO_AGES = "This store has no ages. To add them, precompute again and --join a file that has them."


@dataclass(frozen=True)
class Choices:
    """What every figure follows."""

    n_channels: int
    k: int
    chi2_limit: float
    """Where a fit counts as a failure, whether or not the cut is on."""
    chi2_max: float
    selection: Selection | None
    names: tuple[str, ...]

    @classmethod
    def of(
        cls,
        store: Store,
        n_channels: int | None = None,
        k: int = DEFAULT_GROUPS,
        chi2_max: float = DEFAULT_CHI2_MAX,
        selection: Selection | None = None,
    ) -> "Choices":
        limit = chi2_max if np.isfinite(chi2_max) else DEFAULT_CHI2_MAX
        names = tuple(store.names(n_channels))
        return cls(store.resolve(n_channels), k, limit, chi2_max, selection, names)


@dataclass(frozen=True)
class Stars:
    dataset: Dataset
    choices: Choices
    rows: Integers
    _columns: dict[str, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Floats:
        """A column. The InputError says what is missing and how to add it."""
        if name not in self._columns:
            if not self.has(name):
                raise InputError(_lacking(name))
            self._columns[name] = self.column(name, self.choices.n_channels)
        return self._columns[name]

    def column(self, name: str, n_channels: int) -> Floats:
        if not len(self):
            nothing = "is selected" if self.choices.selection else "passes the χ² cut"
            raise InputError(f"No star {nothing}.")
        values = column_values(self.dataset, name, n_channels)
        return values if len(self) == len(values) else values.take(self.rows)

    def has(self, name: str) -> bool:
        return name in self._available

    def where(self, kept: Mask, which: str) -> "Stars":
        if not kept.any():
            raise InputError(f"None of these stars {which}.")
        return self.take(np.flatnonzero(kept))

    def take(self, places: Integers) -> "Stars":
        return replace(self, rows=self.rows[places], _columns={})

    @cached_property
    def _available(self) -> set[str]:
        return set(self.dataset.store.column_names(self.choices.n_channels))

    @property
    def channels(self) -> list[str]:
        return fraction_columns(self.choices.n_channels)

    @property
    def fractions(self) -> dict[str, Floats]:
        return {channel: self[channel] for channel in self.channels}

    @property
    def suggested_names(self) -> list[str]:
        return self.dataset.store.names(self.choices.n_channels)

    @cached_property
    def colours(self) -> Mapping[str, str]:
        return dict(zip(self.channels, channel_colours(self.suggested_names), strict=True))

    @property
    def groups(self) -> Integers:
        self["f1"]  # refuses an empty selection before the clustering
        choices = self.choices
        labels = self.dataset.groups(choices.n_channels, choices.k, choices.chi2_max).labels
        return np.asarray(labels.take(self.rows))

    @property
    def elements(self) -> list[str]:
        """Those of the model."""
        return list(self.dataset.store.patterns(self.choices.n_channels))

    def by_element(self, name: str) -> dict[str, Floats]:
        """For a name such as "e_{}_h"."""
        return element_table(self.__getitem__, self.elements, name)

    @property
    def error_floor(self) -> float:
        return self.dataset.store.manifest.settings.error_floor

    def label(self, name: str) -> str:
        return column_label(name, self.choices.names)

    def ruler(self, name: str) -> Ruler:
        return Ruler(self.label(name), describe(name).log)


def column_label(name: str, channel_names: tuple[str, ...]) -> str:
    """A column's label and unit, or a fraction's label and its channel's name."""
    names = dict(zip(fraction_columns(len(channel_names)), channel_names, strict=True))
    return f"{name} ({names[name]})" if name in names else describe(name).title


def _lacking(name: str) -> str:
    column = describe(name)
    if column.topic in ("Orbit", "Position and velocity"):
        return _NO_ORBITS
    if name == "age":
        return _NO_AGES
    return f"This store has no {column.label}: its catalogue would need the column {name}."
