"""A table as the dashboard shows it: any number of rows, read and formatted a few at a time."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import floor, log10
from typing import Any, Self

import numpy as np
import pandas as pd

from nmf_core.arrays import Integers
from nmf_core.errors import InputError

ROWS_PER_PAGE = 25
"""The unit of the option `table_page`, which says where a table opens."""
MOST_COLUMNS = 60
_SAMPLE = 500
_DECIMALS = {"ra": 5, "dec": 5, "l": 5, "b": 5}
"""Positions on the sky, which are of no use when they are rounded like other numbers."""


@dataclass(frozen=True, eq=False)
class TableColumn:
    """One column of a `TableView`."""

    name: str
    heading: str
    values: "pd.Series[Any]"
    errors: "pd.Series[Any] | None" = None
    """Written after the values, with ±."""

    @property
    def is_numeric(self) -> bool:
        """Whether the column holds numbers."""
        return self.values.dtype.kind in "iuf"

    def text(self, places: Integers) -> list[str]:
        """Format the values at these positions."""
        texts = [self._format(value) for value in self.values.take(places)]
        if self.errors is None:
            return texts
        pairs = zip(texts, self.errors.take(places), strict=True)
        return [text if pd.isna(e) else f"{text} ± {self._format(e)}" for text, e in pairs]

    def _format(self, value: Any) -> str:
        return "–" if pd.isna(value) else self._style.format(value)

    @cached_property
    def _style(self) -> str:
        """The format that suits the column's typical value, or its typical error."""
        if self.values.dtype.kind != "f":
            return "{:,}" if self.is_numeric else "{}"
        basis = self.values if self.errors is None else self.errors
        sizes = np.abs(basis.iloc[:: 1 + len(basis) // _SAMPLE].to_numpy(float, na_value=np.nan))
        sizes = sizes[(sizes > 0) & (sizes < np.inf)]
        power = floor(log10(np.median(sizes))) if len(sizes) else -1
        if not -7 < power < 12:
            return "{:z.3e}"
        usual = 0 if power >= 2 else 2 if power >= 0 else max(3, 1 - power)
        return f"{{:z,.{_DECIMALS.get(self.name, usual)}f}}"


@dataclass(frozen=True)
class Arrangement:
    """How a visitor has sorted a table and changed its columns. The fields are figure options."""

    sort: str = ""
    descending: int = 0
    table_page: int = 0
    also_list: str = ""
    """The columns that are added, one to a line."""
    not_listed: str = ""
    """The table's own columns that are hidden, one to a line."""

    def sorted_by(self, name: str) -> Self:
        """Sort by a column: rising, then falling, and the third time in the table's own order."""
        again = self.sort == name
        sort = "" if again and self.descending else name
        return replace(self, sort=sort, descending=int(again and bool(sort)), table_page=0)

    def adding(self, name: str) -> Self:
        """Show a column."""
        added = [*_without(self.also_list, name).splitlines(), name][-MOST_COLUMNS:]
        return replace(self, also_list="\n".join(added), not_listed=_without(self.not_listed, name))

    def removing(self, name: str) -> Self:
        """Hide a column, and stop sorting by it."""
        hidden = f"{_without(self.not_listed, name)}\n{name}".strip()
        changed = replace(self, also_list=_without(self.also_list, name), not_listed=hidden)
        return replace(changed, sort="", descending=0) if self.sort == name else changed


@dataclass(frozen=True, eq=False)
class TableView:
    """A table that the dashboard scrolls and sorts. `of` makes one from a DataFrame."""

    own_columns: Sequence[TableColumn]
    places: Integers
    """The positions in the columns' values that are listed, in the table's own order."""
    stars: Integers | None = None
    """For each of `places`, the row in the store of the star that a click opens."""
    actions: Sequence[Mapping[str, Any]] = ()
    """For each of `places`, what else a click asks for."""
    labels: str = ""
    """The column of labels, whose subscripts are typeset. Other cells are shown as they are."""
    more: Callable[[str], TableColumn] | None = None
    """Gives any other column by its name, or raises an InputError. None if there are no others."""
    more_texts: Mapping[str, str] = field(default_factory=dict)
    """The headings of the columns of text that `more` gives, by name."""
    arrangement: Arrangement = field(default_factory=Arrangement)

    @classmethod
    def of(
        cls, table: pd.DataFrame, headings: Mapping[str, str] | None = None, **fields: Any
    ) -> "TableView":
        """List a DataFrame, with `headings` in place of its column names.

        A column "x_error" that has no heading is written with the column "x", after ±.
        """
        headings = headings or {}
        errors = {f"{name}_error" for name in table.columns} - set(headings)
        columns = [
            TableColumn(
                name,
                headings.get(name, name),
                table[name],
                table.get(f"{name}_error") if f"{name}_error" in errors else None,
            )
            for name in table.columns
            if name not in errors
        ]
        return cls(columns, np.arange(len(table)), **fields)

    def __len__(self) -> int:
        return len(self.places)

    def arranged(self, arrangement: Arrangement) -> "TableView":
        """Return the table with a visitor's order and columns."""
        return self if arrangement == self.arrangement else replace(self, arrangement=arrangement)

    @cached_property
    def columns(self) -> list[TableColumn]:
        """The columns that are shown. One that is asked for and does not exist is left out."""
        if self.more is None:
            return list(self.own_columns)
        first, *others = self.own_columns
        hidden = self.arrangement.not_listed.splitlines()
        shown = {c.name: c for c in (first, *(c for c in others if c.name not in hidden))}
        for name in self.arrangement.also_list.splitlines()[:MOST_COLUMNS]:
            with suppress(InputError):
                shown[name] = shown.get(name) or self.more(name)
        return list(shown.values())

    @cached_property
    def order(self) -> Integers:
        """Indices into `places`, from top to bottom. Rows without the value always come last."""
        for column in self.columns:
            if column.name == self.arrangement.sort:
                values = column.values.take(self.places).reset_index(drop=True)
                rising = not self.arrangement.descending
                return np.asarray(values.sort_values(ascending=rising, kind="stable").index)
        return np.arange(len(self))

    @property
    def first_row(self) -> int:
        """The row at which the table opens."""
        last_page = max(len(self) - 1, 0) // ROWS_PER_PAGE
        return ROWS_PER_PAGE * min(max(self.arrangement.table_page, 0), last_page)

    def rows(self, start: int = 0, stop: int | None = None) -> list[list[str]]:
        """Return the cells of some rows as text, counting from the top."""
        places = self.places[self.order[start:stop]]
        return [list(row) for row in zip(*(c.text(places) for c in self.columns), strict=True)]


def _without(lines: str, name: str) -> str:
    return "\n".join(line for line in lines.splitlines() if line != name)
