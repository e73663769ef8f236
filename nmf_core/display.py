"""Short text and HTML for stores, models and results, as a console or a notebook shows them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from html import escape
from textwrap import shorten
from typing import Any, TypeVar

import numpy as np
import pandas as pd

Kind = TypeVar("Kind", bound=type)

_ROWS, _COLUMNS, _ITEMS = 12, 16, 8
_LONGEST_VALUE, _LONGEST_NOTE = 200, 600


@dataclass(frozen=True)
class Summary:
    """What is shown of an object. The text leaves out the tables' cells."""

    title: str
    facts: Mapping[str, object] = field(default_factory=dict)
    """By name. A DataFrame is drawn as a table in HTML."""
    warnings: Sequence[str] = ()

    def text(self) -> str:
        """Return the title, a line for each fact, and the warnings."""
        lines = [f"{name}: {brief(value)}" for name, value in self.facts.items()]
        lines += [f"Warning: {shorten(text, _LONGEST_NOTE)}" for text in self.warnings]
        return "\n  ".join([self.title, *lines])

    def html(self) -> str:
        """Return the same as escaped HTML, with the first rows of each table."""
        warnings = (
            f'<p style="border-left: 4px solid #e9b000; padding-left: 8px">{escape(text)}</p>'
            for text in self.warnings
        )
        rows = (
            f'<tr><th style="vertical-align: top">{escape(name)}</th>'
            f'<td style="text-align: left">{_cell(value)}</td></tr>'
            for name, value in self.facts.items()
        )
        # Jupyter would otherwise typeset whatever lies between two dollar signs in a name.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.title)}</b></p>'
            f"{''.join(warnings)}<table>{''.join(rows)}</table></div>"
        )


def readable(kind: Kind) -> Kind:
    """Make a class display its `_summary()`, or else, if it is a dataclass, its fields in brief."""

    def summary(self: Any) -> Summary:
        if hasattr(self, "_summary"):
            return self._summary()
        names = [f.name for f in fields(self) if f.repr]
        return Summary(type(self).__name__, {name: getattr(self, name) for name in names})

    methods = {
        "__repr__": lambda self: summary(self).text(),
        "_repr_html_": lambda self: summary(self).html(),
    }
    for name, method in methods.items():
        setattr(kind, name, method)
    return kind


def counted(stars: int, synthetic: bool) -> str:
    """Write a number of stars, and say so if they are synthetic."""
    return f"{stars:,} {'synthetic ' * synthetic}star{'s' * (stars != 1)}"


def brief(value: object) -> str:
    """Describe any value in a short line, or a list of sentences in a line each."""
    match value:
        case pd.DataFrame():
            return f"table of {len(value):,} rows; columns {_some(value.columns, value.shape[1])}"
        case np.ndarray() | pd.Series() if value.size > _ITEMS or value.ndim != 1:
            return f"array of {value.dtype}, shape {value.shape}"
        case bool() | np.bool_() | None:
            return str(value)
        case int() | np.integer():
            return f"{value:,}"
        case float() | np.floating():
            return f"{value:.4g}"
        case str():
            return shorten(value, _LONGEST_NOTE)
        case Mapping():
            pairs = (f"{key}: {_nested(item)}" for key, item in value.items())
            return _some(pairs, len(value))
        case [str(), *_] if _are_sentences(value):
            return "\n    ".join(map(brief, value[:_ROWS])) + "\n    ..." * (len(value) > _ROWS)
        case list() | tuple() | np.ndarray() | pd.Series():
            return _some(map(_nested, value), len(value))
    return shorten(repr(value).partition("\n")[0], _LONGEST_VALUE)


def _are_sentences(items: Sequence[object]) -> bool:
    return bool(items) and all(isinstance(item, str) and item.endswith(".") for item in items)


def _nested(value: object) -> str:
    return f"table of {len(value):,} rows" if isinstance(value, pd.DataFrame) else brief(value)


def _some(items: Iterable[object], count: int) -> str:
    shown = [str(item) for item, _ in zip(items, range(2 * _ITEMS), strict=False)]
    more = f" and {count - len(shown):,} more" if count > len(shown) else ""
    return ", ".join(shown) + more or "none"


def _cell(value: object) -> str:
    if isinstance(value, pd.DataFrame) and len(value):
        cut = len(value) > _ROWS or value.shape[1] > _COLUMNS
        options: dict[str, Any] = {"float_format": "{:.4g}".format, "na_rep": "–", "border": 0}
        return value.to_html(max_rows=_ROWS, max_cols=_COLUMNS, show_dimensions=cut, **options)
    if isinstance(value, list) and _are_sentences(value):
        return "<br>".join(map(escape, value))
    return escape(value if isinstance(value, str) else brief(value))
