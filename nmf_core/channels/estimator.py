"""What the scikit-learn estimators share: the tables that they read, and the labels they return."""

import re
from collections.abc import Sequence
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin

from nmf_core.arrays import Floats
from nmf_core.channels.measurements import (
    ELEMENT_LABEL,
    Measurements,
    aligned_arrays,
    column_elements,
    element_symbols,
)
from nmf_core.columns import SYMBOLS
from nmf_core.errors import InputError


class AbundanceTransformer(TransformerMixin, BaseEstimator):
    """The base of estimators that take [X/H] with its errors, as two arrays or as one table.

    A subclass calls `_set_elements` when it is fitted, reads stars with `_measurements`, and
    passes what it returns through `_labelled`.
    """

    # With metadata routing, a Pipeline or a search hands `sigma` to every method unasked.
    __metadata_request__fit: ClassVar = {"sigma": True}
    __metadata_request__transform: ClassVar = {"sigma": True}
    __metadata_request__score: ClassVar = {"sigma": True}

    default_error: float | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _set_elements(self, X: Any, sigma: Any, elements: Sequence[str] | None) -> None:
        """Record the columns of `X`, and the elements to read: `elements`, or those of `X`."""
        symbols = None if elements is None else element_symbols(elements)
        if isinstance(elements, str) or (elements is not None and symbols is None):
            raise InputError(f"elements must be symbols such as ['Mg', 'Fe'], not {elements!r}")
        if symbols is None:
            pairs = _paired_columns(X, None) if sigma is None else {}
            symbols = tuple(pairs) or column_elements(X)
        self._input_elements = symbols
        self.__dict__.pop("feature_names_in_", None)
        if (labels := _labels(X)) and all(isinstance(label, str) for label in labels):
            self.feature_names_in_ = np.array(labels, dtype=object)

    def _measurements(self, X: Any, sigma: Any) -> Measurements:
        """Wrap `X` and its errors, unless it is already `Measurements` of the model's elements."""
        if isinstance(X, Measurements):
            return X
        symbols = self._input_elements
        if sigma is None and (pairs := _paired_columns(X, symbols)):
            X, sigma = (
                _columns(X, dict(zip(pairs, labels, strict=True)))
                for labels in zip(*pairs.values(), strict=True)
            )
        elif sigma is None and self.default_error is not None:
            sigma = self.default_error
            if not (isinstance(sigma, Real) and 0 < float(sigma) < np.inf):
                raise InputError(f"default_error must be above 0, not {sigma!r}")
        return Measurements.of(*aligned_arrays(X, sigma, symbols), symbols)

    def _labelled(self, values: Floats, columns: Any, X: Any, sigma: Any) -> Any:
        """Return `values` as a DataFrame with the index of `X`, where one is called for.

        That is for a DataFrame that came without `sigma`, and after `set_output`.
        """
        output = getattr(self, "_sklearn_output_config", {}).get("transform")
        is_frame = isinstance(X, pd.DataFrame)
        if (output or get_config()["transform_output"]) == "pandas" or (is_frame and sigma is None):
            return pd.DataFrame(values, X.index if is_frame else None, columns, copy=False)
        return values


def _paired_columns(table: Any, elements: Sequence[str] | None) -> dict[str, tuple[Any, Any]]:
    """Find each element's column of [X/H] and that of its errors. Empty if there are no errors.

    Only `elements` are sought, if they are given.
    """
    labels = _labels(table)
    named: dict[Any, re.Match[str]] = {}
    for label in labels:
        match = ELEMENT_LABEL.fullmatch(str(label).strip())
        if match and match["symbol"].capitalize() in (elements or SYMBOLS):
            named[label] = match
    # Beside mg_h, a column V or K is a velocity or a magnitude.
    explicit = any(match["over"] for match in named.values())
    values: dict[str, Any] = {}
    errors: dict[str, Any] = {}
    ratios: dict[str, Any] = {}
    for label, match in named.items():
        symbol, over = match["symbol"].capitalize(), (match["over"] or "").lower()
        if over in ("fe", "m"):
            ratios.setdefault(symbol, label)
        elif over or not explicit:
            found = errors if match["prefix"] or match["suffix"] else values
            if found.setdefault(symbol, label) != label:
                raise InputError(f"{symbol} is given twice, as {found[symbol]!r} and {label!r}")
    if not errors:
        return {}
    element_symbols(label for symbol, label in ratios.items() if symbol not in values)
    if lacking := [symbol for symbol in values if symbol not in errors]:
        raise InputError(
            f"X has no errors for {', '.join(lacking)}: add a column such as "
            f"'e_{values[lacking[0]]}', or leave the element out"
        )
    if not (explicit or elements) and (others := [name for name in labels if name not in named]):
        raise InputError(
            f"the column {others[0]!r} is not an element, so the bare symbols beside it may not "
            "be either: name the abundances as in mg_h, or pass elements="
        )
    return {symbol: (label, errors[symbol]) for symbol, label in values.items()}


def _labels(table: Any) -> list[Any]:
    """Return the names of a table's columns; none for a plain array."""
    fields = getattr(getattr(table, "dtype", None), "names", None)
    return list(fields or getattr(table, "columns", ()))


def _columns(table: Any, labels: dict[str, Any]) -> pd.DataFrame:
    """Return some columns of a table under new names, with masked values as NaN."""
    if isinstance(table, pd.DataFrame):
        if table.columns.duplicated()[table.columns.isin(labels.values())].any():
            raise InputError("X has two columns of the same name for one element")
        return table[list(labels.values())].set_axis(list(labels), axis=1)
    try:
        return pd.DataFrame(
            {
                symbol: np.asarray(np.ma.asarray(table[label], np.float64).filled(np.nan))
                for symbol, label in labels.items()
            }
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"X must hold numbers only: {error}") from None
