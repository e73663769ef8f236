"""Expressions on columns. They come from other people, so they can compute and do nothing else."""

import ast
import keyword
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.columns import depends_on_model
from nmf_core.errors import InputError
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS
from nmf_core.selection import logic
from nmf_core.selection.ids import find_ids
from nmf_core.selection.logic import Truth
from nmf_core.selection.source import Source
from nmf_core.selection.syntax import DEEPEST_NESTING, MOST_OPERATIONS, Text

FORMULA = "="
"""What the name of a derived column starts with; the rest of it is the expression."""
MOST_VERTICES = 5000

FUNCTIONS: dict[str, Any] = {
    "abs": np.abs, "sqrt": np.sqrt, "exp": np.exp, "ln": np.log, "log10": np.log10,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "atan2": np.arctan2, "radians": np.radians,
    "degrees": np.degrees, "hypot": np.hypot, "min": np.minimum, "max": np.maximum,
    "floor": np.floor,
}  # fmt: skip
_SPECIAL_FORMS = ("col", "missing", "polygon", "ids", "in_group")
_CONSTANTS = {"inf": np.inf, "pi": np.pi}
RESERVED = frozenset([*FUNCTIONS, *_SPECIAL_FORMS, *_CONSTANTS, *keyword.kwlist, "group"])
_ARITHMETIC: dict[type, Any] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.Pow: np.power, ast.Mod: np.mod, ast.USub: np.negative, ast.UAdd: np.positive,
}  # fmt: skip
_COMPARISONS: dict[type, Any] = {
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Eq: operator.eq, ast.NotEq: operator.ne,
}  # fmt: skip


@dataclass(frozen=True)
class Scope:
    """What the names in an expression mean where it does not say."""

    source: Source
    n_channels: int | str | None = None
    k: int = DEFAULT_GROUPS
    chi2_max: float = DEFAULT_CHI2_MAX
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Names that stand for other expressions."""


@dataclass(frozen=True)
class Term:
    node: ast.expr
    """With aliases written out, and M, k and the cut filled in."""
    evaluate: Callable[[], Any]
    """A Truth for a condition; otherwise an array, or one number for all stars."""
    is_condition: bool = False

    @property
    def text(self) -> str:
        """Means the same in any scope."""
        return ast.unparse(self.node)

    def numbers(self) -> Any:
        return self.evaluate().numbers() if self.is_condition else self.evaluate()


def compile_expression(text: str, scope: Scope, condition: bool = False) -> Term:
    """Check an expression. The InputError for a mistake names its place."""
    compiler = _Compiler(Text(text), scope, [MOST_OPERATIONS])
    tree = compiler.text.parse()
    return (compiler.condition if condition else compiler.term)(tree, 0)


def column_values(source: Source, name: str, n_channels: int | str | None) -> Floats:
    """A column of the source, or a derived one."""
    if not name.startswith(FORMULA) or name in source.column_names(n_channels):
        return source.column(name, n_channels)
    return _for_all(compile_expression(name[1:], Scope(source, n_channels)).numbers(), source)


def column_text(name: str, n_channels: int | str | None) -> str:
    """How an expression refers to a column."""
    if not (name.isidentifier() and name.isascii()) or name in RESERVED:
        return f"col({name!r})"
    return name if n_channels is None else f"{name}[{n_channels!r}]"


def _for_all(values: Any, source: Source) -> Floats:
    return values if np.ndim(values) else np.full(len(source), values)


def _finite(function: Any, *values: Any) -> Any:
    """A result that is undefined or infinite is missing."""
    with np.errstate(all="ignore"):
        result = function(*values)
    if np.ndim(result) == 0:
        return float(result)  # NumPy then compares it in the column's own precision
    unknown = np.isinf(result)
    if function is np.power:  # NaN ** 0 is 1
        unknown |= np.isnan(values[0]) | np.isnan(values[1])
    result[unknown] = np.nan
    return result


@dataclass
class _Compiler:
    text: Text
    scope: Scope
    budget: list[int]
    """The operations that are left; shared with the aliases' compilers."""

    def condition(self, node: ast.expr, depth: int) -> Term:
        term = self.term(node, depth)
        if not term.is_condition:
            raise self.text.mistake(node, "this is a number; compare it with something")
        return term

    def term(self, node: ast.expr, depth: int) -> Term:
        self.budget[0] -= 1
        if self.budget[0] < 0:
            raise InputError(f"The expression has more than {MOST_OPERATIONS} terms.")
        if depth > DEEPEST_NESTING:
            raise InputError(f"The expression is nested more than {DEEPEST_NESTING} deep.")
        depth += 1
        match node:
            case ast.Constant(value=int() | float()):
                value = self._number(node)
                return Term(node, lambda: value)
            case ast.Name(id=name):
                return self._name(node, name, depth)
            case ast.Subscript(
                value=ast.Name(id=name), slice=ast.Constant(value=int() | str() as model)
            ):
                return self._column(node, name, model)
            case ast.UnaryOp(op=ast.Not()):
                inner = self.condition(node.operand, depth)
                negation = ast.UnaryOp(node.op, inner.node)
                return Term(negation, lambda: inner.evaluate().negated(), True)
            case ast.UnaryOp() if type(node.op) in _ARITHMETIC:
                inner = self.term(node.operand, depth)
                return _applied(ast.UnaryOp(node.op, inner.node), _ARITHMETIC[type(node.op)], inner)
            case ast.BinOp() if type(node.op) in _ARITHMETIC:
                left, right = self.term(node.left, depth), self.term(node.right, depth)
                both = ast.BinOp(left.node, node.op, right.node)
                return _applied(both, _ARITHMETIC[type(node.op)], left, right)
            case ast.BoolOp():
                parts = [self.condition(value, depth) for value in node.values]
                join = logic.all_of if isinstance(node.op, ast.And) else logic.any_of
                joined = ast.BoolOp(node.op, [part.node for part in parts])
                return Term(joined, lambda: join(part.evaluate() for part in parts), True)
            case ast.Compare(left=ast.Name(id="group"), ops=[ast.Eq()], comparators=[number]):
                return self._group(ast.copy_location(_call("in_group", number), node))
            case ast.Compare() if all(type(op) in _COMPARISONS for op in node.ops):
                return self._comparison(node, depth)
            case ast.Call(func=ast.Name(id=name)):
                return self._call(node, name, depth)
        raise self.text.mistake(
            node, "only columns, numbers, arithmetic, comparisons and functions are allowed"
        )

    def _name(self, node: ast.expr, name: str, depth: int) -> Term:
        if name in self.scope.aliases:
            inner = _Compiler(Text(self.scope.aliases[name]), Scope(self.scope.source), self.budget)
            return inner.term(inner.text.parse(), depth)
        if name in _CONSTANTS:
            return Term(node, lambda: _CONSTANTS[name])
        if name == "group":
            raise self.text.mistake(node, "groups have no order; write group == 12")
        return self._column(node, name, self.scope.n_channels)

    def _column(self, node: ast.expr, name: str, model: int | str | None) -> Term:
        source = self.scope.source
        try:
            model = source.resolve(model)
        except InputError as error:
            raise self.text.mistake(node, str(error)) from None
        names = source.column_names(model)
        if name not in names:
            known = {other.lower(): other for other in (*names, *self.scope.aliases)}
            close = get_close_matches(name.lower()[:40], known, 1, 0.7)
            at = f" at M={model}" if depends_on_model(name) else ""
            hint = f"; the closest is {known[close[0]]}" if close else ""
            raise self.text.mistake(node, f"no star has a number called {name[:40]}{at}{hint}")
        pinned = column_text(name, model if depends_on_model(name) else None)
        return Term(Text(pinned).parse(), lambda: source.column(name, model))

    def _comparison(self, node: ast.Compare, depth: int) -> Term:
        sides = [self.term(side, depth) for side in (node.left, *node.comparators)]

        def test(op: ast.cmpop, left: Any, right: Any) -> Truth:
            with np.errstate(over="ignore"):
                holds = _COMPARISONS[type(op)](left, right) & ~(np.isnan(left) | np.isnan(right))
            return Truth.about(_for_all(holds, self.scope.source), left, right)  # type: ignore[arg-type]

        def evaluate() -> Truth:
            values = [side.numbers() for side in sides]
            return logic.all_of(map(test, node.ops, values, values[1:]))

        return Term(
            ast.Compare(sides[0].node, node.ops, [s.node for s in sides[1:]]), evaluate, True
        )

    def _call(self, node: ast.Call, name: str, depth: int) -> Term:
        source = self.scope.source
        match name, node.args, node.keywords:
            case "col", [ast.Constant(value=str(column))], []:
                return self._column(node, column, self.scope.n_channels)
            case "missing", [value], []:
                inner = self.term(value, depth)

                def absent() -> Truth:
                    return Truth.about(np.isnan(_for_all(inner.numbers(), source)))

                return Term(_call(name, inner.node), absent, True)
            case "ids", [_, *_], []:
                ids = [self._id(value) for value in node.args]
                return Term(node, lambda: Truth.about(find_ids(source, ids)[0]), True)
            case "polygon", [_, _, ast.List() | ast.Tuple()], _:
                return self._polygon(node, depth)
            case "in_group", [_], _:
                return self._group(node)
            case _, _, [] if name in FUNCTIONS and len(node.args) == FUNCTIONS[name].nin:
                terms = [self.term(value, depth) for value in node.args]
                return _applied(_call(name, *(t.node for t in terms)), FUNCTIONS[name], *terms)
        if name in FUNCTIONS or name in _SPECIAL_FORMS:
            raise self.text.mistake(node, f"{name} does not take these arguments")
        functions = ", ".join([*FUNCTIONS, *_SPECIAL_FORMS])
        raise self.text.mistake(node, f"there is no such function; there are {functions}")

    def _polygon(self, node: ast.Call, depth: int) -> Term:
        x, y = (self.term(value, depth) for value in node.args[:2])
        corners = node.args[2]
        logs = self._keywords(node, {"log_x": False, "log_y": False})
        vertices = [self._vertex(corner) for corner in getattr(corners, "elts", ())]
        if problem := polygon_problem(vertices, **logs):
            raise self.text.mistake(corners, problem)

        def evaluate() -> Truth:
            columns = (_for_all(term.numbers(), self.scope.source) for term in (x, y))
            return logic.in_polygon(next(columns), next(columns), vertices, **logs)

        return Term(ast.Call(node.func, [x.node, y.node, corners], node.keywords), evaluate, True)

    def _group(self, node: ast.Call) -> Term:
        scope = self.scope
        usual = {"M": scope.n_channels, "k": scope.k, "chi2_max": scope.chi2_max}
        given, group = self._keywords(node, usual), self._number(node.args[0])
        model = given["M"]
        sizes = (group, given["k"], 0 if isinstance(model, str) else model or 0)
        if not all(float(number).is_integer() for number in sizes):
            raise self.text.mistake(node, "a group, M and k are whole numbers")
        model = scope.source.resolve(int(model) if isinstance(model, float) else model)
        k, cut = int(given["k"]), float(given["chi2_max"])

        def evaluate() -> Truth:
            return logic.in_group(scope.source.groups(model, k, cut).labels, int(group))

        self.budget[0] -= MOST_OPERATIONS // 25  # each may need a clustering of its own
        return Term(Text(group_text(int(group), model, k, cut)).parse(), evaluate, True)

    def _keywords(self, node: ast.Call, usual: Mapping[str, Any]) -> dict[str, Any]:
        values = dict(usual)
        for given in node.keywords:
            if given.arg not in usual:
                raise self.text.mistake(given.value, f"the options here are {', '.join(usual)}")
            refit = getattr(given.value, "value", None)
            named = given.arg == "M" and isinstance(refit, str)
            values[given.arg] = refit if named else self._number(given.value)
        return values

    def _vertex(self, node: ast.expr) -> tuple[float, float]:
        match node:
            case ast.Tuple(elts=[x, y]) | ast.List(elts=[x, y]):
                return self._number(x), self._number(y)
        raise self.text.mistake(node, "a vertex is written (x, y)")

    def _number(self, node: ast.expr) -> float:
        match node:
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e300:
                return float(value)
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant() as operand):
                return -self._number(operand)
            case ast.Name(id="inf"):
                return np.inf
        raise self.text.mistake(node, "this must be a plain number")

    def _id(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(value=str(text)):
                return text
            case ast.Constant(value=int(number)) if number < 10**30:
                return str(number)
        raise self.text.mistake(node, "an id is a whole number, or text in quotes")


def polygon_problem(vertices: Sequence[tuple[float, float]], log_x: bool, log_y: bool) -> str:
    """Why this is no polygon; empty if it is one."""
    if not 3 <= len(vertices) <= MOST_VERTICES or not np.isfinite(vertices).all():
        return f"a polygon needs 3 to {MOST_VERTICES:,} finite vertices"
    if any((log_x and x <= 0) or (log_y and y <= 0) for x, y in vertices):
        return "vertices on a logarithmic axis must be above 0"
    return ""


def group_text(group: int, n_channels: int | str, k: int, chi2_max: float) -> str:
    return f"in_group({group}, M={n_channels!r}, k={k}, chi2_max={chi2_max!r})"


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name), list(arguments), [])


def _applied(node: ast.expr, function: Any, *terms: Term) -> Term:
    return Term(node, lambda: _finite(function, *(term.numbers() for term in terms)))
