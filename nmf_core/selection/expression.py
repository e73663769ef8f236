"""Compiling expressions on columns. They are untrusted input, and are never run as Python."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import pairwise
from typing import Any

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.columns import depends_on_model
from nmf_core.errors import InputError
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS, MAX_GROUPS, MIN_GROUPS
from nmf_core.selection import operators as logic
from nmf_core.selection import syntax as literals
from nmf_core.selection.ids import find_ids, unpack_rows
from nmf_core.selection.operators import (
    COMPARISONS,
    CONSTANTS,
    FUNCTIONS,
    OPERATORS,
    Source,
    Truth,
    broadcast,
    calculate,
    compare,
)
from nmf_core.selection.syntax import RESERVED as RESERVED
from nmf_core.selection.syntax import (
    SPECIAL_FORMS,
    UNRESERVED_FORMS,
    ExpressionText,
    Size,
    as_group_call,
    group_text,
    size_of,
)
from nmf_core.selection.syntax import column_text as column_text
from nmf_core.sky import in_cone

FORMULA = "="
"""What the name of a derived column starts with; the rest of it is the expression."""


@dataclass(frozen=True)
class Scope:
    """What the names in an expression refer to.

    Parameters
    ----------
    source : Store
        The stars and their columns.
    n_channels : int or str, optional
        The M, or a refit's name, for columns such as ``f2``. The default is the store's.
    k : int
        The number of groups, for ``group == 12``.
    chi2_max : float
        The reduced chi^2 below which a star gets a group.
    aliases : mapping of str to str
        Names that stand for other expressions, which cannot use such names themselves.
    """

    source: Source
    n_channels: int | str | None = None
    k: int = DEFAULT_GROUPS
    chi2_max: float = DEFAULT_CHI2_MAX
    aliases: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Term:
    """A checked expression, or a part of one, that is ready to be evaluated."""

    node: ast.expr
    """With aliases written out, and M, k and the cut filled in."""
    evaluate: Callable[[], Any]
    """A Truth for a condition; otherwise an array, or one number for all stars."""
    is_condition: bool = False

    @property
    def text(self) -> str:
        """The expression, written so that it means the same in any scope."""
        return ast.unparse(self.node)

    def numbers(self) -> Any:
        """Evaluate as numbers. A condition gives 1, 0 or NaN."""
        return self.evaluate().numbers() if self.is_condition else self.evaluate()


def compile_expression(text: str, scope: Scope, condition: bool = False) -> Term:
    """Check an expression and prepare it for evaluation.

    Parameters
    ----------
    text : str
        The expression.
    scope : Scope
        What its names refer to.
    condition : bool
        Whether it must be true or false for each star, rather than a number.

    Returns
    -------
    Term
        The checked expression.

    Raises
    ------
    InputError
        If the text has a mistake, whose position the message gives, or is too large.
    """
    compiler = _Compiler(ExpressionText(text), scope)
    term = (compiler.condition if condition else compiler.term)(compiler.text.parse())
    size_of(term.node).check()
    return term


def column_values(source: Source, name: str, n_channels: int | str | None) -> Floats:
    """Return the values of a stored or derived column.

    Parameters
    ----------
    source : Store
        The stars.
    name : str
        A column's name, or ``=`` followed by an expression, as in ``"=mg_h - mn_h"``.
    n_channels : int, str or None
        The M, or a refit's name, for columns such as ``f2``. None is the store's default.

    Returns
    -------
    ndarray, shape (n_stars,)
        The values, in the column's unit. NaN where one is missing.
    """
    if not name.startswith(FORMULA) or name in source.column_names(n_channels):
        return source.column(name, n_channels)
    term = compile_expression(name[1:], Scope(source, n_channels))
    return np.asarray(broadcast(term.numbers(), len(source)))


class _Compiler:
    """Turns a syntax tree into a Term, refusing all that is not part of the language."""

    def __init__(self, text: ExpressionText, scope: Scope) -> None:
        self.text, self.scope, self._source = text, scope, scope.source
        self._expanded_size = Size(0, 0)

    def condition(self, node: ast.expr) -> Term:
        term = self.term(node)
        if not term.is_condition:
            raise self.text.error_at(node, "this is a number; compare it with something")
        return term

    def term(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(value=int() | float()):
                value = literals.number(self.text, node)
                return Term(node, lambda: value)
            case ast.Name(id=name):
                return self._name(node, name)
            case ast.Subscript(value=ast.Name(id=name), slice=ast.Constant()):
                return self._column(node, name, literals.model_key(self.text, node.slice))
            case ast.UnaryOp(op=ast.Not()):
                inner = self.condition(node.operand)
                negation = ast.UnaryOp(node.op, inner.node)
                return Term(negation, lambda: inner.evaluate().negated(), True)
            case ast.UnaryOp() if type(node.op) in OPERATORS:
                inner = self.term(node.operand)
                return _function_term(
                    ast.UnaryOp(node.op, inner.node), OPERATORS[type(node.op)], inner
                )
            case ast.BinOp() if type(node.op) in OPERATORS:
                left, right = self.term(node.left), self.term(node.right)
                both = ast.BinOp(left.node, node.op, right.node)
                return _function_term(both, OPERATORS[type(node.op)], left, right)
            case ast.BoolOp():
                parts = [self.condition(value) for value in node.values]
                join = logic.all_of if isinstance(node.op, ast.And) else logic.any_of
                joined = ast.BoolOp(node.op, [part.node for part in parts])
                return Term(joined, lambda: join(part.evaluate() for part in parts), True)
            case ast.Compare(left=ast.Name(id="group"), ops=[ast.Eq() | ast.NotEq()]):
                return self.term(as_group_call(node))
            case ast.Compare() if all(type(op) in COMPARISONS for op in node.ops):
                return self._comparison(node)
            case ast.Call(func=ast.Name(id=name)):
                return self._call(node, name)
            case ast.List(elts=[ast.BinOp(ast.Name(), ast.Div(), ast.Name())]):
                raise self.text.error_at(node, "an abundance is written as in fe_h or mg_fe")
        raise self.text.error_at(
            node, "only columns, numbers, arithmetic, comparisons and functions are allowed"
        )

    def _name(self, node: ast.expr, name: str) -> Term:
        if name in self.scope.aliases:
            return self._alias(node, name)
        if name in CONSTANTS:
            return Term(node, lambda: CONSTANTS[name])
        if name == "group":
            raise self.text.error_at(node, "groups have no order; write group == 12")
        return self._column(node, name, self.scope.n_channels)

    def _alias(self, node: ast.expr, name: str) -> Term:
        text, before = self.scope.aliases[name], self._expanded_size
        try:
            term = compile_expression(text, replace(self.scope, aliases={}))
        except InputError as error:
            context = self.text.error_at(node, f"{name} cannot be used")
            raise InputError(f"{context} In its definition: {error}") from None
        terms = before.terms + size_of(term.node).terms
        self._expanded_size = Size(terms, 0, before.characters + len(text))
        self._expanded_size.check()
        return term

    def _column(self, node: ast.expr, name: str, model: int | str | None) -> Term:
        model = self._resolve(node, model)
        names = self._source.column_names(model)
        if name not in names:
            known = {other.lower(): other for other in (*names, *self.scope.aliases)}
            close = get_close_matches(name.lower()[:40], known, 1, 0.7)
            at = f" at M={model}" if depends_on_model(name) else ""
            hint = f"; the closest is {known[close[0]]}" if close else ""
            raise self.text.error_at(node, f"no star has a number called {name[:40]}{at}{hint}")
        pinned = column_text(name, model if depends_on_model(name) else None)
        return Term(ExpressionText(pinned).parse(), lambda: self._source.column(name, model))

    def _resolve(self, node: ast.expr, model: int | str | None) -> int | str:
        try:
            return self._source.resolve(model)
        except InputError as error:
            raise self.text.error_at(node, str(error)) from None

    def _comparison(self, node: ast.Compare) -> Term:
        sides = [self.term(side) for side in (node.left, *node.comparators)]

        def evaluate() -> Truth:
            pairs = zip(node.ops, pairwise(side.numbers() for side in sides), strict=True)
            return logic.all_of(compare(op, *pair, len(self._source)) for op, pair in pairs)

        first, *others = (side.node for side in sides)
        return Term(ast.Compare(first, node.ops, others), evaluate, True)

    def _call(self, node: ast.Call, name: str) -> Term:
        match name, node.args, node.keywords:
            case "col", [ast.Constant(value=str(column))], []:
                return self._column(node, column, self.scope.n_channels)
            case "missing", [value], []:
                inner = self.term(value)
                call = ast.Call(node.func, [inner.node], [])
                return Term(call, lambda: Truth.from_mask(np.isnan(self._values(inner))), True)
            case "is_true", [value], []:
                inner = self.condition(value)
                call = ast.Call(node.func, [inner.node], [])
                return Term(call, lambda: Truth.from_mask(inner.evaluate().holds), True)
            case "ids", [_, *_], []:
                ids = [literals.star_id(self.text, value) for value in node.args]
                return Term(node, lambda: Truth.from_mask(find_ids(self._source, ids)[0]), True)
            case "polygon", [_, _, ast.List(elts=corners) | ast.Tuple(elts=corners)], _:
                return self._polygon(node, corners)
            case "cone", [_, _, _], []:
                return self._cone(node)
            case "rows", [ast.Constant(value=str(packed))], []:
                if (mask := unpack_rows(self._source, packed)) is None:
                    raise self.text.error_at(node, "these are not rows of this store")
                return Term(node, lambda: Truth.from_mask(mask), True)
            case "cone", _, _:
                raise self.text.error_at(node, "write cone(ra, dec, radius), all in degrees")
            case "in_group", [_], _:
                return self._group(node)
            case _, _, [] if name in FUNCTIONS and len(node.args) == FUNCTIONS[name].nin:
                terms = [self.term(value) for value in node.args]
                call = ast.Call(node.func, [term.node for term in terms], [])
                return _function_term(call, FUNCTIONS[name], *terms)
        functions = [*FUNCTIONS, *SPECIAL_FORMS, *UNRESERVED_FORMS]
        if name in functions:
            raise self.text.error_at(node, f"{name} does not take these arguments")
        raise self.text.error_at(
            node, f"there is no such function; there are {', '.join(functions)}"
        )

    def _polygon(self, node: ast.Call, corners: list[ast.expr]) -> Term:
        x, y = (self.term(value) for value in node.args[:2])
        given = literals.options(self.text, node, ("log_x", "log_y"))
        log_x, log_y = (
            name in given and literals.boolean(self.text, given[name])
            for name in ("log_x", "log_y")
        )
        vertices = [literals.vertex(self.text, corner) for corner in corners]
        if problem := logic.polygon_problem(vertices, log_x, log_y):
            raise self.text.error_at(node.args[2], problem)

        def evaluate() -> Truth:
            return logic.in_polygon(self._values(x), self._values(y), vertices, log_x, log_y)

        call = ast.Call(node.func, [x.node, y.node, node.args[2]], node.keywords)
        return Term(call, evaluate, True)

    def _cone(self, node: ast.Call) -> Term:
        terms = [self.term(value) for value in node.args]
        for value in node.args:  # arithmetic is allowed, so that arcminutes can be written 5 / 60
            if any(isinstance(part, ast.Name) and part.id != "pi" for part in ast.walk(value)):
                raise self.text.error_at(value, "this must be a plain number of degrees")
        numbers = [term.numbers() for term in terms]
        limits = ("RA", 0, 360), ("Dec", -90, 90), ("the radius", 0, 180)
        for value, number, (what, low, high) in zip(node.args, numbers, limits, strict=True):
            if np.ndim(number) or not low <= number <= high:
                raise self.text.error_at(value, f"{what} must be from {low} to {high} degrees")
        ra, dec = (self._column(node, name, None) for name in ("ra", "dec"))

        def evaluate() -> Truth:
            position = ra.numbers(), dec.numbers()
            inside = in_cone(*position, (numbers[0], numbers[1]), numbers[2])
            return Truth.from_mask(inside, *position)

        return Term(node, evaluate, True)

    def _group(self, node: ast.Call) -> Term:
        text, model, k, cut = self.text, self.scope.n_channels, self.scope.k, self.scope.chi2_max
        given = literals.options(text, node, ("M", "k", "chi2_max"))
        if "M" in given:
            model = literals.model_key(text, given["M"])
        if "k" in given:
            k = literals.whole_number(text, given["k"], MIN_GROUPS, MAX_GROUPS)
        if "chi2_max" in given and (cut := literals.number(text, given["chi2_max"])) <= 0:
            raise text.error_at(given["chi2_max"], "the cut must be above 0")
        group = literals.whole_number(text, node.args[0], 0, k - 1)
        resolved = self._resolve(node, model)

        def evaluate() -> Truth:
            return logic.in_group(self._source.groups(resolved, k, cut).labels, group)

        return Term(
            ExpressionText(group_text(group, resolved, k, float(cut))).parse(), evaluate, True
        )

    def _values(self, term: Term) -> Floats:
        return np.asarray(broadcast(term.numbers(), len(self._source)))


def _function_term(node: ast.expr, function: Any, *terms: Term) -> Term:
    return Term(node, lambda: calculate(function, *(term.numbers() for term in terms)))
