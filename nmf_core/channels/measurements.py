"""Abundances and their errors: screening, aligning tables, and reading in chunks."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.errors import InputError
from nmf_core.parallel import chunks, thread_map

LOWEST_ABUNDANCE = -5.0
HIGHEST_ABUNDANCE = 2.0
ERROR_FLOOR = 0.005

Result = TypeVar("Result")

_STARS_PER_CHUNK = 8192

ELEMENT_LABEL = re.compile(
    r"(?P<prefix>e_|err_|sigma_)?\[?(?P<symbol>[a-z]{1,2})(?:[_/](?P<over>h|fe|m))?\]?"
    r"(?P<suffix>_err|_error)?",
    re.IGNORECASE,
)
"""The name of a column of abundances, or of their errors if it has a prefix or a suffix."""


@dataclass(frozen=True, eq=False)
class Measurements:
    """The [X/H] and errors of some stars, read in chunks so that no whole copy is needed."""

    shape: tuple[int, int]
    elements: tuple[str, ...] | None
    reader: Callable[[slice | Integers], tuple[Floats, Floats]]

    @classmethod
    def of(
        cls, abundances: Floats, sigma: Floats, elements: tuple[str, ...] | None = None
    ) -> "Measurements":
        """Wrap two arrays of shape (stars, elements)."""
        shape = len(abundances), abundances.shape[1]
        return cls(shape, elements, lambda rows: (abundances[rows], sigma[rows]))

    @classmethod
    def of_columns(
        cls, values: Sequence[Floats], errors: Sequence[Floats], elements: tuple[str, ...] | None
    ) -> "Measurements":
        """Wrap one column of values and one of errors for each element, without copying them."""

        def table(columns: Sequence[Floats], rows: slice | Integers) -> Floats:
            return np.array([column[rows] for column in columns]).T.astype(np.float64, order="C")

        shape = len(values[0]), len(values)
        return cls(shape, elements, lambda rows: (table(values, rows), table(errors, rows)))

    def __len__(self) -> int:
        return self.shape[0]

    def read(self, rows: slice | Integers = slice(None)) -> tuple[Floats, Floats]:
        """Return [X/H] and its errors in dex: writable float64, (stars, elements), in C order."""
        return self.reader(rows)

    def loaded(self) -> "Measurements":
        """Return the same stars held in arrays, for work that reads them many times."""
        return Measurements.of(*self.read(), self.elements)

    def take(self, indices: Integers) -> "Measurements":
        """Return the stars at these indices."""
        shape = len(indices), self.shape[1]
        return replace(self, shape=shape, reader=lambda rows: self.read(indices[rows]))

    def of_elements(self, kept: Mask) -> "Measurements":
        """Return the same stars with only the `kept` elements."""

        def read(rows: slice | Integers) -> tuple[Floats, Floats]:
            abundances, sigma = self.read(rows)
            return abundances.compress(kept, 1), sigma.compress(kept, 1)

        elements = self.elements and tuple(compress(self.elements, kept))
        return self if kept.all() else Measurements((len(self), int(kept.sum())), elements, read)

    def map(self, work: Callable[[slice, Floats, Floats], Result]) -> list[Result]:
        """Call `work` with each chunk's rows, abundances and errors, on all cores."""
        parts = chunks(len(self), _STARS_PER_CHUNK)
        return thread_map(lambda rows: work(rows, *self.read(rows)), parts)


def is_measured(abundance: Floats, sigma: Floats) -> Mask:
    """Mark each [X/H] that is in the physical range and has a finite, positive error."""
    return (
        (abundance > LOWEST_ABUNDANCE)
        & (abundance < HIGHEST_ABUNDANCE)
        & (sigma > 0)
        & (sigma < float("inf"))
    )


def element_symbols(labels: Iterable[object]) -> tuple[str, ...] | None:
    """Read "Mg" from "mg", "MG_H", "[Mg/H]" or "e_mg_h". Return None if any label fails."""
    symbols = []
    for label in labels:
        match = ELEMENT_LABEL.fullmatch(str(label).strip())
        if match is None:
            return None
        if (match["over"] or "h").lower() != "h":
            raise InputError(f"{label} is not an [X/H] abundance: add [Fe/H] to each [X/Fe] first")
        symbols.append(match["symbol"].capitalize())
    if len(set(symbols)) < len(symbols):
        raise InputError(f"an element is given twice in {', '.join(symbols)}")
    return tuple(symbols)


def column_elements(table: Any) -> tuple[str, ...] | None:
    """Return the elements that a table's columns name; None for an array or other names."""
    labels = list(getattr(table, "columns", ()))
    unknown = [label for label in labels if element_symbols([label]) is None]
    # Taking such a table by position would silently pair values with the wrong elements.
    if 0 < len(unknown) < len(labels):
        raise InputError(f"the column {unknown[0]!r} is not an element: drop it or rename it")
    return element_symbols(labels) or None


def aligned_arrays(
    abundances: Any, sigma: Any, elements: Sequence[str] | None
) -> tuple[Floats, Floats]:
    """Return [X/H] and its errors as float arrays, (stars, elements), with gaps as NaN.

    A table whose columns name elements is put in the order of `elements`.
    """
    if sigma is None:
        raise InputError(
            "the fit is weighted, so it needs the errors: pass sigma=, or one table with columns "
            "such as mg_h and e_mg_h, which is what a Pipeline or GridSearchCV needs"
        )
    frames = isinstance(abundances, pd.DataFrame) and isinstance(sigma, pd.DataFrame)
    if frames and not abundances.index.equals(sigma.index):
        raise InputError("X and sigma have different indexes, so their rows may be different stars")
    values, errors = _numbers(abundances, "X"), _numbers(sigma, "sigma")
    if values.ndim != 2:
        raise InputError(f"X must be stars by elements, but its shape is {values.shape}")
    value_elements = column_elements(abundances)
    if elements is not None and not value_elements and len(elements) != values.shape[1]:
        raise InputError(f"{len(elements)} elements are named, but X has {values.shape[1]}")
    error_elements = element_symbols(sigma.index) if isinstance(sigma, pd.Series) else None
    error_elements = error_elements or column_elements(sigma)
    own_elements = value_elements or elements
    if error_elements and own_elements:
        if lacking := sorted(set(own_elements) & set(elements or ()) - set(error_elements)):
            raise InputError(f"sigma has no column for {', '.join(lacking)}")
        errors = _reorder(errors, error_elements, own_elements)
    try:
        errors = np.broadcast_to(errors, values.shape)
    except ValueError:
        raise InputError(f"sigma has shape {errors.shape}, but X has {values.shape}") from None
    if value_elements and elements:
        values, errors = (_reorder(array, value_elements, elements) for array in (values, errors))
    # Kernels are compiled for writable C arrays; pandas hands out read-only ones.
    return np.require(values, None, ["C", "W"]), np.require(errors, None, ["C", "W"])


def _numbers(data: Any, name: str) -> Floats:
    try:
        if hasattr(data, "to_pandas"):
            data = data.to_pandas()
        if isinstance(data, pd.DataFrame):
            return data.to_numpy(np.float64, na_value=np.nan)
        if hasattr(data, "tocsr"):
            raise TypeError("a sparse matrix is not supported, since its gaps are zeros")
        if np.asarray(data).dtype.kind == "c":
            raise ValueError("Complex data not supported")
        return np.asarray(np.ma.filled(np.ma.asarray(data, np.float64), np.nan))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers only: {error}") from None


def _reorder(array: Floats, present: Sequence[str], wanted: Sequence[str]) -> Floats:
    if tuple(present) == tuple(wanted):
        return array
    ordered = np.full((*array.shape[:-1], len(wanted)), np.nan)
    for place, element in enumerate(wanted):
        if element in present:
            ordered[..., place] = array[..., present.index(element)]
    return ordered
