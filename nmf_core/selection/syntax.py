"""The text of expressions: parsing it within limits of size, and writing it."""

import ast
import keyword
import re
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from nmf_core.columns import depends_on_model
from nmf_core.errors import InputError
from nmf_core.selection.operators import CONSTANTS, FUNCTIONS

MAX_DEPTH = 50
MAX_TERMS = 500
MAX_CHARACTERS = 4_000_000
"""Including quoted text, so that the longest list of ids fits."""

# A group may need a clustering of its own.
_WEIGHTS = {"in_group": 20, "ids": 5, "polygon": 5, "cone": 5, "rows": 5}

MAX_UNQUOTED_LENGTH = 300_000
"""Characters outside quotes. The longest polygon fits."""

# Only the escapes that `repr` writes: Python warns of unknown ones.
_ESCAPE = r"""\\[\\'"nrtxuU]"""
_QUOTED = re.compile(rf"""'(?:[^'\\\n\r]|{_ESCAPE})*+'|"(?:[^"\\\n\r]|{_ESCAPE})*+\"""")
# Taking the rest after an open quote keeps the search linear.
_QUOTED_OR_REST = re.compile(f"({_QUOTED.pattern}|['\"].*)", re.DOTALL)
_HINTS = {
    "&": "write and", "|": "write or", "~": "write not", "^": "write ** for a power",
    "≤": "write <=", "≥": "write >=", "≠": "write !=", "=<": "write <=", "=>": "write >=",
    "<>": "write !=", "AND": "write and", "OR": "write or", "NOT": "write not", "!": "write not",
    "#": "there are no comments", "'": "this quote is not closed", '"': "this quote is not closed",
}  # fmt: skip
# Before Python's parser, which would give & | ~ ^ another precedence and skip what follows a #.
_UNSUPPORTED_SYNTAX = re.compile(r"""[&|~^≤≥≠#'"]|=<|=>|<>|!(?!=)|\b(?:AND|OR|NOT)\b""")
_MISSING_SEPARATOR = re.compile(
    r"(?<![\w.])(?:0[xob]|[0-9.][0-9._]*+(?:e[+-]?[0-9_]++)?+[a-z])|(?<=\w)\x02|\x03 *+\x02",
    re.IGNORECASE,
)
"""Such as 5kpc, 0x1f, f"..." and two strings side by side, which Python would join."""
_LITERAL_LIST = re.compile(
    r"\bids *+\([ ,0-9\x01-\x03]*+\)|[(\[][ 0-9.e+-]++,[ 0-9.e+-]++[)\]] *+,?", re.IGNORECASE
)
_TOKEN = re.compile(r"[\w.\x01-\x03]++|\S")
_TOKENS_PER_TERM = 10
_LONE_EQUALS = re.compile(r"(?<![<>=!])=(?!=)")

SPECIAL_FORMS = ("col", "missing", "is_true", "polygon", "ids", "in_group")
UNRESERVED_FORMS = ("cone", "rows")
"""Not reserved, since saved views of the first release may have columns with these names."""
RESERVED = frozenset(
    [*FUNCTIONS, *SPECIAL_FORMS, *CONSTANTS, *keyword.kwlist, "group", "AND", "OR", "NOT"]
)
_KEY = r"[0-9]+|'[^']*'"
# Quoted text is matched too, so that an id which looks like a column is passed over.
_MODEL_REFERENCE = re.compile(
    rf"""\w\[({_KEY})\]|\bM=({_KEY}), k=([0-9]+)|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
)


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
        if self.depth > MAX_DEPTH:
            raise _nesting_error(subject)
        if self.terms > MAX_TERMS:
            raise InputError(f"{subject} has more than {MAX_TERMS} terms.")
        if self.characters > MAX_CHARACTERS:
            raise InputError(f"{subject} has more than {MAX_CHARACTERS:,} characters.")


def size_of(tree: ast.expr) -> Size:
    """Measure a syntax tree, up to the limit. Ids, vertices and a group's settings are free."""
    terms = deepest = 0
    waiting = [(tree, 1)]
    while waiting and terms <= MAX_TERMS:
        node, depth = waiting.pop()
        weight, operands = _parts(node)
        terms, deepest = terms + weight, max(deepest, depth)
        waiting += [(operand, depth + 1) for operand in operands]
    return Size(terms, deepest)


class ExpressionText:
    """An expression's text, which parses itself and reports the position of an error."""

    def __init__(self, text: str) -> None:
        Size(0, 0, len(text)).check()
        pieces = _QUOTED_OR_REST.split(text, MAX_UNQUOTED_LENGTH)
        if len(pieces) > 1 and not _QUOTED.fullmatch(pieces[-2]):
            pieces[-3:] = ["".join(pieces[-3:])]
        code, quoted = pieces[::2], pieces[1::2]
        if sum(map(len, code)) > MAX_UNQUOTED_LENGTH:
            raise InputError(
                f"The expression has more than {MAX_UNQUOTED_LENGTH:,} characters outside quotes."
            )
        # As pasted from a paper or wrapped in a mail. Every character keeps its place.
        pieces[::2] = [re.sub(r"\s", " ", piece).replace("−", "-") for piece in code]
        self._text = "".join(pieces)
        self._indent = len(self._text) - len(self._text.lstrip())
        # In the masked text, control characters stand for a string's start, inside and end.
        pieces[1::2] = ["\x02" + "\x01" * (len(piece) - 2) + "\x03" for piece in quoted]
        self._masked = "".join(pieces)

    def parse(self) -> ast.expr:
        """Return the syntax tree, or raise an InputError for bad syntax or too large a size."""
        if not self._text.strip():
            raise InputError("The expression is empty.")
        # Python's parser takes a second over the longest text. Only ids and vertices need that.
        tokens = _TOKEN.finditer(_LITERAL_LIST.sub("", self._masked))
        if next(islice(tokens, _TOKENS_PER_TERM * MAX_TERMS, None), None):
            Size(MAX_TERMS + 1, 0).check()
        self._check_syntax()
        try:
            tree = ast.parse(self._text.lstrip(), mode="eval").body
        except SyntaxError as error:
            raise self._explain(error) from None
        except (RecursionError, MemoryError):
            raise _nesting_error() from None
        except ValueError:
            raise InputError("The expression holds a character that is not text.") from None
        size_of(tree).check()
        return tree

    def error_at(self, node: ast.expr, cause: str) -> InputError:
        """Make an InputError that points at a node."""
        before = self._text.lstrip().encode()[: node.col_offset].decode()
        return self._error_at_character(self._indent + len(before), cause)

    def _check_syntax(self) -> None:
        if found := _UNSUPPORTED_SYNTAX.search(self._masked):
            raise self._error_at_character(found.start(), _HINTS[found[0]])
        if found := _MISSING_SEPARATOR.search(self._masked):
            raise self._error_at_character(
                found.start(), "a space, a comma or an operator is missing"
            )

    def _explain(self, error: SyntaxError) -> InputError:
        if "too many nested" in error.msg:
            return _nesting_error()
        place = self._indent + (error.offset or len(self._text.strip()) + 1) - 1
        if _LONE_EQUALS.match(self._masked, place):
            return self._error_at_character(place, "write ==")
        return self._error_at_character(place, re.split(r"[.;] | - ", error.msg)[0])

    def _error_at_character(self, place: int, cause: str) -> InputError:
        rest = self._text[place:].strip()
        shown = "".join(each if each.isprintable() else "?" for each in rest[:16])
        excerpt = f'"{shown}{"…" if len(rest) > 16 else ""}"' if rest else "the end"
        return InputError(f"At character {place + 1} ({excerpt}): {cause}.")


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


def as_group_call(node: ast.Compare) -> ast.expr:
    """Rewrite `group == 12` as `in_group(12)`, and `!=` as its negation."""
    call = ast.copy_location(ast.Call(ast.Name("in_group"), node.comparators, []), node)
    return call if isinstance(node.ops[0], ast.Eq) else ast.UnaryOp(ast.Not(), call)


def _nesting_error(subject: str = "The expression") -> InputError:
    """Make the error for an expression that is nested too deeply."""
    return InputError(f"{subject} is nested more than {MAX_DEPTH} deep.")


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
