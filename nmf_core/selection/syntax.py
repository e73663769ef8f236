"""Reading an expression's text into a tree, within limits. Nothing is ever run as Python."""

import ast
import re
from itertools import islice

from nmf_core.errors import InputError
from nmf_core.selection.size import MOST_OPERATIONS, Size, nesting_error, size_of

LONGEST_EXPRESSION = 300_000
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


class ExpressionText:
    """An expression's text, which parses itself and reports the position of an error."""

    def __init__(self, text: str) -> None:
        Size(0, 0, len(text)).check()
        pieces = _QUOTED_OR_REST.split(text, LONGEST_EXPRESSION)
        if len(pieces) > 1 and not _QUOTED.fullmatch(pieces[-2]):
            pieces[-3:] = ["".join(pieces[-3:])]
        code, quoted = pieces[::2], pieces[1::2]
        if sum(map(len, code)) > LONGEST_EXPRESSION:
            raise InputError(
                f"The expression has more than {LONGEST_EXPRESSION:,} characters outside quotes."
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
        if next(islice(tokens, _TOKENS_PER_TERM * MOST_OPERATIONS, None), None):
            Size(MOST_OPERATIONS + 1, 0).check()
        self._check_syntax()
        try:
            tree = ast.parse(self._text.lstrip(), mode="eval").body
        except SyntaxError as error:
            raise self._explain(error) from None
        except (RecursionError, MemoryError):
            raise nesting_error() from None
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
            return nesting_error()
        place = self._indent + (error.offset or len(self._text.strip()) + 1) - 1
        if _LONE_EQUALS.match(self._masked, place):
            return self._error_at_character(place, "write ==")
        return self._error_at_character(place, re.split(r"[.;] | - ", error.msg)[0])

    def _error_at_character(self, place: int, cause: str) -> InputError:
        rest = self._text[place:].strip()
        shown = "".join(each if each.isprintable() else "?" for each in rest[:16])
        excerpt = f'"{shown}{"…" if len(rest) > 16 else ""}"' if rest else "the end"
        return InputError(f"At character {place + 1} ({excerpt}): {cause}.")
