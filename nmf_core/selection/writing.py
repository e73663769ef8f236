"""How columns and groups are written, so that an expression means the same in any scope."""

import ast
import keyword
import re

from nmf_core.columns import depends_on_model
from nmf_core.selection.arithmetic import CONSTANTS, FUNCTIONS
from nmf_core.selection.syntax import ExpressionText

SPECIAL_FORMS = ("col", "missing", "is_true", "polygon", "ids", "in_group")
RESERVED = frozenset(
    [*FUNCTIONS, *SPECIAL_FORMS, *CONSTANTS, *keyword.kwlist, "group", "AND", "OR", "NOT"]
)
_KEY = r"[0-9]+|'[^']*'"
# Quoted text is matched too, so that an id which looks like a column is passed over.
_MODEL_REFERENCE = re.compile(
    rf"""\w\[({_KEY})\]|\bM=({_KEY}), k=([0-9]+)|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
)


def column_text(name: str, n_channels: int | str | None) -> str:
    """Write a reference to a column, such as `f2[4]` or `col("B-V")`."""
    if not (name.isidentifier() and name.isascii()) or name in RESERVED:
        return f"col({name!r})"
    return name if n_channels is None else f"{name}[{n_channels!r}]"


def group_text(group: int, n_channels: int | str, k: int, chi2_max: float) -> str:
    """Write the condition for one k-means group, with all its settings."""
    return f"in_group({group}, M={n_channels!r}, k={k}, chi2_max={chi2_max!r})"


def set_text(condition: str) -> str:
    """Write a condition as a set of stars, whose negation holds all other stars."""
    return f"is_true({condition})"


def model_references(expression: str) -> tuple[list[int | str], list[int]]:
    """Find the models, and the numbers of groups k, that a compiled expression rests on."""
    found = dict.fromkeys(_MODEL_REFERENCE.findall(expression))
    keys = dict.fromkeys(column or group for column, group, _ in found if column or group)
    models: list[int | str] = [int(key) if key.isdigit() else key[1:-1] for key in keys]
    return models, list(dict.fromkeys(int(k) for _, _, k in found if k))


def with_model(expression: str, n_channels: int | str) -> str:
    """Write this model into every term that needs one and names none."""
    tree = ExpressionText(expression).parse()
    before = ast.unparse(tree)
    after = ast.unparse(_ModelWriter(n_channels).visit(tree))
    return expression if after == before else after


class _ModelWriter(ast.NodeTransformer):
    def __init__(self, n_channels: int | str) -> None:
        self._model = ast.Constant(n_channels)

    def visit(self, node: ast.AST) -> ast.AST:
        match node:
            case ast.Compare(left=ast.Name(id="group"), ops=[ast.Eq() | ast.NotEq()]):
                return self.visit(as_group_call(node))
            case ast.Call(func=ast.Name(id="in_group")):
                if all(option.arg != "M" for option in node.keywords):
                    node.keywords.append(ast.keyword("M", self._model))
            case ast.Name(id=name) | ast.Call(ast.Name("col"), [ast.Constant(str(name))]):
                if depends_on_model(name):
                    return ast.Subscript(ast.Name(name), self._model)
            case ast.Subscript():
                pass
            case _:
                return self.generic_visit(node)
        return node


def as_group_call(node: ast.Compare) -> ast.expr:
    """Rewrite `group == 12` as `in_group(12)`, and `!=` as its negation."""
    call = ast.copy_location(ast.Call(ast.Name("in_group"), node.comparators, []), node)
    return call if isinstance(node.ops[0], ast.Eq) else ast.UnaryOp(ast.Not(), call)
