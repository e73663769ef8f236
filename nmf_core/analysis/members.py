"""The groups that have enough stars with the values that an analysis needs."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nmf_core.analysis.bins import counts, moments
from nmf_core.analysis.inputs import Table, aligned, check_lengths, floats, known, named
from nmf_core.arrays import Floats, Integers
from nmf_core.errors import InputError
from nmf_core.grouping import NO_GROUP, Groups
from nmf_core.limits import MOST_GROUPS


class Members:
    """Stars that have every one of `columns`, in groups with at least `least` such stars."""

    def __init__(self, labels: Any, columns: list[Any], least: int) -> None:
        numbers, *self.columns = aligned(labels, *columns)
        usable = known(numbers, *self.columns) & (numbers >= 0)
        if not usable.any():
            raise InputError("No star has both a group and the values that this view needs.")
        if numbers[usable].max() >= MOST_GROUPS:
            raise InputError(f"Groups must be numbered from 0 to {MOST_GROUPS - 1:,}.")
        given = np.where(usable, numbers, NO_GROUP).astype(np.int64)
        sizes = counts(given, int(given.max()) + 1)
        self.least = max(least, 1)
        self.groups: Integers = np.flatnonzero(sizes >= self.least)
        if not len(self.groups):
            raise InputError(
                f"No group has {least} of these stars with the values needed: "
                "select more stars or lower k."
            )
        self.sizes: Integers = sizes[self.groups]
        places = np.full(len(sizes) + 1, NO_GROUP)
        places[self.groups] = np.arange(len(self.groups))
        self.index: Integers = places[given]
        """Each star's place in `groups`, or NO_GROUP."""

    def __len__(self) -> int:
        return len(self.groups)

    def table(self, *parts: Mapping[str, Any]) -> pd.DataFrame:
        """Return the columns group and stars, then those of `parts`. No name may repeat."""
        columns: dict[str, Any] = {"group": self.groups, "stars": self.sizes}
        for part in parts:
            if taken := [name for name in part if name in columns]:
                raise InputError(f"Two columns would be called {taken[0]}: rename one.")
            columns |= part
        return pd.DataFrame(columns)

    def medians(self, table: Table | None) -> dict[str, Floats]:
        """NaN where fewer than `least` members have a value."""
        inside = self.index != NO_GROUP
        return {
            name: self._sorted.medians(self._column(values), inside, self.least)
            for name, values in named(table).items()
        }

    def means(self, table: Table | None) -> dict[str, Floats]:
        """NaN where fewer than `least` members have a value."""
        means = {}
        for name, values in named(table).items():
            found = moments(self.index, self._column(values), len(self))
            means[name] = np.where(found.stars >= self.least, found.mean, np.nan)
        return means

    @cached_property
    def _sorted(self) -> Groups:
        return Groups(self.index)

    def _column(self, values: Any) -> Floats:
        column = floats(values)
        check_lengths(column, self.index)
        return column
