"""The arguments that are written out, not computed: numbers, models, ids and vertices."""

import ast
import sys
from collections.abc import Collection

import numpy as np

from nmf_core.selection.syntax import ExpressionText


def number(text: ExpressionText, node: ast.expr) -> float:
    """Read a number, which may be negative or `inf`."""
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            if value > sys.float_info.max:
                raise text.error_at(node, "this number is too large")
            return float(value)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant() as operand):
            return -number(text, operand)
        case ast.Name(id="inf"):
            return np.inf
    raise text.error_at(node, "this must be a plain number")


def whole_number(text: ExpressionText, node: ast.expr, low: int, high: int) -> int:
    """Read an integer from `low` to `high`, both included."""
    value = number(text, node)
    if not (value.is_integer() and low <= value <= high):
        raise text.error_at(node, f"this must be a whole number from {low} to {high:,}")
    return int(value)


def model_key(text: ExpressionText, node: ast.expr) -> int | str:
    """Read an M, or a refit's name in quotes."""
    match node:
        case ast.Constant(value=str(key)):
            return key
    return whole_number(text, node, 0, 99)


def boolean(text: ExpressionText, node: ast.expr) -> bool:
    """Read True or False."""
    match node:
        case ast.Constant(value=bool(value)):
            return value
    raise text.error_at(node, "this must be True or False")


def star_id(text: ExpressionText, node: ast.expr) -> str:
    """Read an id, written as an integer or in quotes, as text."""
    match node:
        case ast.Constant(value=str(name)):
            return name
        case ast.Constant(value=int(value)) if not isinstance(value, bool) and value < 10**30:
            return str(value)
    raise text.error_at(node, "an id is a whole number, or text in quotes")


def vertex(text: ExpressionText, node: ast.expr) -> tuple[float, float]:
    """Read a polygon's vertex, written (x, y)."""
    match node:
        case ast.Tuple(elts=[x, y]) | ast.List(elts=[x, y]):
            return number(text, x), number(text, y)
    raise text.error_at(node, "a vertex is written (x, y)")


def options(text: ExpressionText, call: ast.Call, known: Collection[str]) -> dict[str, ast.expr]:
    """Return a call's keyword arguments, refusing unknown and repeated ones."""
    given: dict[str, ast.expr] = {}
    for option in call.keywords:
        if option.arg is None or option.arg not in known or option.arg in given:
            raise text.error_at(option.value, f"the options here are {', '.join(known)}, once each")
        given[option.arg] = option.value
    return given
