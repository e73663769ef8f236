"""Conditions that can be unknown: a missing value satisfies neither a test nor its negation."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np
import shapely

from nmf_core.arrays import Floats, Integers, Mask

MOST_VERTICES = 5000
_FARTHEST_VERTEX = 1e100
"""Products of coordinates must not overflow."""


class Truth:
    """Where a condition holds. Where it fails is worked out only if someone negates it."""

    def __init__(self, holds: Mask, fails: Callable[[], Mask]) -> None:
        self.holds, self._fails = holds, fails

    @classmethod
    def about(cls, holds: Mask, *values: Floats) -> "Truth":
        """A test of `values`, which is unknown where one of them is missing."""

        def fails() -> Mask:
            failing = ~holds
            for column in values:
                failing &= ~np.isnan(column)
            return failing

        return cls(holds, fails)

    @cached_property
    def fails(self) -> Mask:
        return self._fails()

    def negated(self) -> "Truth":
        return Truth(self.fails, lambda: self.holds)

    def numbers(self) -> Floats:
        """1, 0 or NaN."""
        return np.where(self.holds | self.fails, self.holds, np.float32("nan"))


def all_of(conditions: Iterable[Truth]) -> Truth:
    parts = list(conditions)
    return Truth(
        np.logical_and.reduce([part.holds for part in parts]),
        lambda: np.logical_or.reduce([part.fails for part in parts]),
    )


def any_of(conditions: Iterable[Truth]) -> Truth:
    parts = list(conditions)
    return Truth(
        np.logical_or.reduce([part.holds for part in parts]),
        lambda: np.logical_and.reduce([part.fails for part in parts]),
    )


def between(values: Floats, low: float, high: float) -> Truth:
    with np.errstate(over="ignore"):
        return Truth.about((values >= low) & (values <= high), values)


def polygon_problem(vertices: Sequence[tuple[float, float]], log_x: bool, log_y: bool) -> str:
    """Why this is no polygon; empty if it is one."""
    if not (3 <= len(vertices) <= MOST_VERTICES and np.abs(vertices).max() < _FARTHEST_VERTEX):
        return f"a polygon needs 3 to {MOST_VERTICES:,} finite vertices"
    if any((log_x and x <= 0) or (log_y and y <= 0) for x, y in vertices):
        return "vertices on a logarithmic axis must be above 0"
    return ""


def in_polygon(
    x: Floats, y: Floats, vertices: Sequence[tuple[float, float]], log_x: bool, log_y: bool
) -> Truth:
    """The edges are straight on the axes that it was drawn on, linear or logarithmic."""

    def as_drawn(x: Floats, y: Floats) -> tuple[Floats, Floats]:
        return np.log10(x) if log_x else x, np.log10(y) if log_y else y

    xs, ys = zip(*vertices, strict=True)
    inside = between(x, min(xs), max(xs)).holds & between(y, min(ys), max(ys)).holds
    rows = np.flatnonzero(inside)
    outline = shapely.Polygon(np.column_stack(as_drawn(np.array(xs), np.array(ys))))
    inside[rows] = shapely.contains_xy(outline, *as_drawn(x[rows], y[rows]))
    return Truth.about(inside, x, y)


def in_group(labels: Integers, group: int) -> Truth:
    """Unknown for a star that has no group."""
    return Truth(labels == group, lambda: (labels >= 0) & (labels != group))
