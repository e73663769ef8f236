"""A table to be read on the page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Listing:
    columns: list[tuple[str, str, bool]]
    """Each one's name, its heading, and whether it holds numbers."""
    rows: list[list[str]]
    actions: Sequence[Mapping[str, Any]] = ()
    """For each row, what a click on it asks for."""
    sort: tuple[str, bool] | None = None
    """The column and whether it descends; None if the table cannot be sorted."""
    paging: tuple[int, int] | None = None
    """This page, from 0, and the number of pages."""
    labels: str = ""
    """The column of labels, whose subscripts are typeset. Other cells are shown as they are."""

    @classmethod
    def of(
        cls, table: pd.DataFrame, headings: Mapping[str, str] | None = None, **fields: Any
    ) -> "Listing":
        numeric = set(table.select_dtypes("number"))
        columns = [(n, (headings or {}).get(n, n), n in numeric) for n in table.columns]
        cells = [_column_text(table[name]) for name in table.columns]
        return cls(columns, [list(row) for row in zip(*cells, strict=True)], **fields)


def _column_text(column: "pd.Series[Any]") -> list[str]:
    """Decimals line up: a column has as many as suit its typical value."""
    style = "{}"
    if column.dtype.kind == "f":
        typical = column.abs().median() if column.count() else 0
        style = "{:z,.0f}" if typical >= 100 else "{:z,.2f}" if typical >= 1 else "{:z,.3f}"
    elif column.dtype.kind in "iu":
        style = "{:,}"
    return ["–" if pd.isna(value) else style.format(value) for value in column]
