"""Evaluating expressions: their source of stars, functions, operators and three-valued logic."""

import ast
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd
import shapely

from nmf_core.arrays import Floats, Integers, Mask

if TYPE_CHECKING:
    from nmf_core.grouping import Groups

MAX_VERTICES = 5000
_LARGEST_COORDINATE = 1e100
"""Products of coordinates must not overflow."""


class Source(Protocol):
    """The stars that a selection reads: a Store, or a cache in front of one."""

    @property
    def stars(self) -> pd.DataFrame:
        """One row for each star, with its ids."""

    def __len__(self) -> int: ...

    def resolve(self, n_channels: int | str | None) -> int | str:
        """Check an M or a refit's name, and replace None by the default M."""

    def column_names(self, n_channels: int | str | None) -> list[str]:
        """List the numeric columns of a model."""

    def column(self, name: str, n_channels: int | str | None) -> Floats:
        """Return one value for each star, NaN where it is missing."""

    def groups(self, n_channels: int | str, k: int, chi2_max: float) -> "Groups":
        """Cluster the stars whose reduced chi^2 is below `chi2_max` into k groups."""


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
    if not (3 <= len(vertices) <= MAX_VERTICES and np.abs(vertices).max() < _LARGEST_COORDINATE):
        return f"a polygon needs 3 to {MAX_VERTICES:,} finite vertices"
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


FUNCTIONS: dict[str, Any] = {
    "abs": np.abs, "sqrt": np.sqrt, "exp": np.exp, "ln": np.log, "log10": np.log10,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "atan2": np.arctan2, "radians": np.radians,
    "degrees": np.degrees, "hypot": np.hypot, "min": np.minimum, "max": np.maximum,
    "floor": np.floor,
}  # fmt: skip
CONSTANTS = {"inf": np.inf, "pi": np.pi}
OPERATORS: dict[type, Any] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.Pow: np.power, ast.Mod: np.mod, ast.USub: np.negative, ast.UAdd: np.positive,
}  # fmt: skip
COMPARISONS: dict[type, Any] = {
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Eq: operator.eq, ast.NotEq: operator.ne,
}  # fmt: skip


def calculate(function: Any, *values: Any) -> Any:
    """Apply a NumPy function. Undefined and infinite results are NaN, but -inf and +inf stay."""
    with np.errstate(all="ignore"):
        result = np.asarray(function(*values))
    if result.ndim or function not in (np.negative, np.positive):
        result[np.isinf(result)] = np.nan
    if function is np.power:  # NaN ** 0 is 1
        result[np.isnan(values[0]) | np.isnan(values[1])] = np.nan
    # NumPy compares a plain float in the column's own precision.
    return result if result.ndim else float(result)


def compare(op: ast.cmpop, left: Any, right: Any, n_stars: int) -> Truth:
    """Compare two columns or numbers. The result is unknown where either is NaN."""
    known = ~(np.isnan(left) | np.isnan(right))
    with np.errstate(over="ignore"):
        holds = broadcast(COMPARISONS[type(op)](left, right) & known, n_stars)
    return Truth(holds, lambda: known & ~holds)


def broadcast(values: Any, n_stars: int) -> Any:
    """Repeat a single value for every star, and leave an array as it is."""
    return values if np.ndim(values) else np.full(n_stars, values)
