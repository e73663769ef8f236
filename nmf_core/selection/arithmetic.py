"""The functions and operators of expressions, on columns or on one number for all stars."""

import ast
import operator
from typing import Any

import numpy as np

from nmf_core.selection.logic import Truth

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
