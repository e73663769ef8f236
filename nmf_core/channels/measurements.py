"""Abundances and errors that are read in pieces, so that millions of stars are never copied."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TypeVar

import numpy as np

from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.parallel import chunks, thread_map

Result = TypeVar("Result")

_STARS_PER_PIECE = 8192


@dataclass(frozen=True, eq=False)
class Measurements:
    """The [X/H] and errors of some stars, which are read a range of rows at a time."""

    shape: tuple[int, int]
    elements: tuple[str, ...] | None
    read: Callable[[slice | Integers], tuple[Floats, Floats]]
    """[X/H] and its errors for some stars: writable float64 (stars, elements), in C order."""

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

    def take(self, places: Integers) -> "Measurements":
        """Return the stars at these indices."""
        shape = len(places), self.shape[1]
        return replace(self, shape=shape, read=lambda rows: self.read(places[rows]))

    def of_elements(self, kept: Mask) -> "Measurements":
        """Return the same stars with only the `kept` elements."""

        def read(rows: slice | Integers) -> tuple[Floats, Floats]:
            abundances, sigma = self.read(rows)
            return abundances.compress(kept, 1), sigma.compress(kept, 1)

        elements = self.elements and tuple(compress(self.elements, kept))
        return self if kept.all() else Measurements((len(self), int(kept.sum())), elements, read)

    def map(self, work: Callable[[slice, Floats, Floats], Result]) -> list[Result]:
        """Call `work` with each chunk's rows, abundances and errors, on all cores."""
        pieces = chunks(len(self), _STARS_PER_PIECE)
        return thread_map(lambda rows: work(rows, *self.read(rows)), pieces)
