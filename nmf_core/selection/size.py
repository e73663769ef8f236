"""Limits on the size of an expression or a selection, which bound the time that it takes."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass

from nmf_core.errors import InputError

DEEPEST_NESTING = 50
MOST_OPERATIONS = 500
MOST_CHARACTERS = 4_000_000
"""Including quoted text, so that the longest list of ids fits."""

# A group may need a clustering of its own.
_WEIGHTS = {"in_group": 20, "ids": 5, "polygon": 5}


@dataclass(frozen=True)
class Size:
    """The number of terms, the nesting depth and the length of an expression."""

    terms: int
    depth: int
    characters: int = 0

    @classmethod
    def joining(cls, parts: Iterable["Size"]) -> "Size":
        """Return the size of one operator applied to these parts."""
        sizes = list(parts)
        return cls(
            sum(size.terms for size in sizes) + 1,
            max(size.depth for size in sizes) + 1,
            sum(size.characters for size in sizes),
        )

    def check(self, subject: str = "The expression") -> None:
        """Raise an InputError, which starts with `subject`, if a limit is exceeded."""
        if self.depth > DEEPEST_NESTING:
            raise nesting_error(subject)
        if self.terms > MOST_OPERATIONS:
            raise InputError(f"{subject} has more than {MOST_OPERATIONS} terms.")
        if self.characters > MOST_CHARACTERS:
            raise InputError(f"{subject} has more than {MOST_CHARACTERS:,} characters.")


def nesting_error(subject: str = "The expression") -> InputError:
    """Make the error for an expression that is nested too deeply."""
    return InputError(f"{subject} is nested more than {DEEPEST_NESTING} deep.")


def size_of(tree: ast.expr) -> Size:
    """Measure a syntax tree, up to the limit. Ids, vertices and a group's settings are free."""
    terms = deepest = 0
    waiting = [(tree, 1)]
    while waiting and terms <= MOST_OPERATIONS:
        node, depth = waiting.pop()
        weight, operands = _parts(node)
        terms, deepest = terms + weight, max(deepest, depth)
        waiting += [(operand, depth + 1) for operand in operands]
    return Size(terms, deepest)


def _parts(node: ast.expr) -> tuple[int, list[ast.expr]]:
    """Return a node's cost in terms, and the operands that count too."""
    match node:
        case ast.Call(func=ast.Name(id=name)) if name in _WEIGHTS:
            return _WEIGHTS[name], node.args[:2] if name == "polygon" else []
        case ast.Compare(left=ast.Name(id="group"), ops=[_]):
            return _WEIGHTS["in_group"], []
        case ast.Call(func=ast.Name(id="col")) | ast.Subscript():
            return 1, []
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant()):
            return 1, []
        case ast.Call():
            return 1, node.args
    return 1, [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
