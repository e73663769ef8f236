"""Conditions that can be unknown: a missing value satisfies neither a test nor its negation."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np
import shapely

from nmf_core.arrays import Floats, Integers, Mask

MOST_VERTICES = 5000
_LARGEST_COORDINATE = 1e100
"""Products of coordinates must not overflow."""


class Truth:
    """A condition's value for each star: true (`holds`), false (`fails`) or unknown (neither).

    `fails` is computed only when it is needed, which is mostly for a negation.
    """

    def __init__(self, holds: Mask, fails: Callable[[], Mask]) -> None:
        self.holds, self._fails = holds, fails

    @classmethod
    def from_mask(cls, holds: Mask, *values: Floats) -> "Truth":
        """Make a condition that is false outside `holds`, or unknown where a value is NaN."""

        def fails() -> Mask:
            failing = ~holds
            for column in values:
                failing &= ~np.isnan(column)
            return failing

        return cls(holds, fails)

    @cached_property
    def fails(self) -> Mask:
        """Where the condition is known to be false."""
        return self._fails()

    def negated(self) -> "Truth":
        """Swap true and false, leaving unknown as it is."""
        return Truth(self.fails, lambda: self.holds)

    def numbers(self) -> Floats:
        """Return 1 for true, 0 for false and NaN for unknown."""
        return np.where(self.holds | self.fails, self.holds, np.float32("nan"))


def all_of(conditions: Iterable[Truth]) -> Truth:
    """Combine by "and": true where all hold, and false where any fails."""
    parts = list(conditions)
    return Truth(
        np.logical_and.reduce([part.holds for part in parts]),
        lambda: np.logical_or.reduce([part.fails for part in parts]),
    )


def any_of(conditions: Iterable[Truth]) -> Truth:
    """Combine by "or": true where any holds, and false where all fail."""
    parts = list(conditions)
    return Truth(
        np.logical_or.reduce([part.holds for part in parts]),
        lambda: np.logical_and.reduce([part.fails for part in parts]),
    )


def between(values: Floats, low: float, high: float) -> Truth:
    """Test whether values lie from `low` to `high`, both included."""
    with np.errstate(over="ignore"):
        return Truth.from_mask((values >= low) & (values <= high), values)


def polygon_problem(vertices: Sequence[tuple[float, float]], log_x: bool, log_y: bool) -> str:
    """Return why these vertices make no polygon, or an empty string if they do."""
    if not (3 <= len(vertices) <= MOST_VERTICES and np.abs(vertices).max() < _LARGEST_COORDINATE):
        return f"a polygon needs 3 to {MOST_VERTICES:,} finite vertices"
    if any((log_x and x <= 0) or (log_y and y <= 0) for x, y in vertices):
        return "vertices on a logarithmic axis must be above 0"
    return ""


def in_polygon(
    x: Floats, y: Floats, vertices: Sequence[tuple[float, float]], log_x: bool, log_y: bool
) -> Truth:
    """Test by the even-odd rule, with edges that are straight on linear or logarithmic axes."""

    def as_drawn(x: Floats, y: Floats) -> tuple[Floats, Floats]:
        return np.log10(x) if log_x else x, np.log10(y) if log_y else y

    xs, ys = zip(*vertices, strict=True)
    inside = between(x, min(xs), max(xs)).holds & between(y, min(ys), max(ys)).holds
    rows = np.flatnonzero(inside)
    outline = shapely.Polygon(np.column_stack(as_drawn(np.array(xs), np.array(ys))))
    inside[rows] = shapely.contains_xy(outline, *as_drawn(x[rows], y[rows]))
    return Truth.from_mask(inside, x, y)


def in_group(labels: Integers, group: int) -> Truth:
    """Test membership of a k-means group. It is unknown for a star that has no group."""
    return Truth(labels == group, lambda: (labels >= 0) & (labels != group))
