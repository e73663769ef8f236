"""What a selection is evaluated on, and how its columns and groups are written."""

import ast
import keyword
import re
from typing import TYPE_CHECKING, Protocol

import pandas as pd

from nmf_core.arrays import Floats
from nmf_core.columns import depends_on_model
from nmf_core.selection.operators import CONSTANTS, FUNCTIONS
from nmf_core.selection.syntax import ExpressionText

if TYPE_CHECKING:
    from nmf_core.grouping import Groups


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
