"""Reading an expression's text into a tree, within limits. Nothing is ever run as Python."""

import ast
import re
from itertools import islice

from nmf_core.errors import InputError
from nmf_core.selection.size import MOST_OPERATIONS, Size, size_of, too_deep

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
_FOREIGN = re.compile(r"""[&|~^≤≥≠#'"]|=<|=>|<>|!(?!=)|\b(?:AND|OR|NOT)\b""")
_RUN_ON = re.compile(
    r"(?<![\w.])(?:0[xob]|[0-9.][0-9._]*+(?:e[+-]?[0-9_]++)?+[a-z])|(?<=\w)\x02|\x03 *+\x02",
    re.IGNORECASE,
)
"""Such as 5kpc, 0x1f, f"..." and two strings side by side, which Python would join."""
_LISTED = re.compile(
    r"\bids *+\([ ,0-9\x01-\x03]*+\)|[(\[][ 0-9.e+-]++,[ 0-9.e+-]++[)\]] *+,?", re.IGNORECASE
)
_TOKEN = re.compile(r"[\w.\x01-\x03]++|\S")
_TOKENS_A_TERM = 10
_LONE_EQUALS = re.compile(r"(?<![<>=!])=(?!=)")


class Text:
    """An expression's text, which can say where a mistake is."""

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
        # In the outline control characters stand for a string's start, inside and end.
        pieces[1::2] = ["\x02" + "\x01" * (len(piece) - 2) + "\x03" for piece in quoted]
        self._outline = "".join(pieces)

    def parse(self) -> ast.expr:
        if not self._text.strip():
            raise InputError("The expression is empty.")
        # Python's parser takes a second over the longest text. Only ids and vertices need that.
        tokens = _TOKEN.finditer(_LISTED.sub("", self._outline))
        if next(islice(tokens, _TOKENS_A_TERM * MOST_OPERATIONS, None), None):
            Size(MOST_OPERATIONS + 1, 0).check()
        self._refuse_foreign()
        try:
            tree = ast.parse(self._text.lstrip(), mode="eval").body
        except SyntaxError as error:
            raise self._explain(error) from None
        except (RecursionError, MemoryError):
            raise too_deep() from None
        except ValueError:
            raise InputError("The expression holds a character that is not text.") from None
        size_of(tree).check()
        return tree

    def mistake(self, node: ast.expr, cause: str) -> InputError:
        before = self._text.lstrip().encode()[: node.col_offset].decode()
        return self._mistake_at(self._indent + len(before), cause)

    def _refuse_foreign(self) -> None:
        if found := _FOREIGN.search(self._outline):
            raise self._mistake_at(found.start(), _HINTS[found[0]])
        if found := _RUN_ON.search(self._outline):
            raise self._mistake_at(found.start(), "a space, a comma or an operator is missing")

    def _explain(self, error: SyntaxError) -> InputError:
        if "too many nested" in error.msg:
            return too_deep()
        place = self._indent + (error.offset or len(self._text.strip()) + 1) - 1
        if _LONE_EQUALS.match(self._outline, place):
            return self._mistake_at(place, "write ==")
        return self._mistake_at(place, re.split(r"[.;] | - ", error.msg)[0])

    def _mistake_at(self, place: int, cause: str) -> InputError:
        rest = self._text[place:].strip()
        shown = "".join(each if each.isprintable() else "?" for each in rest[:16])
        excerpt = f'"{shown}{"…" if len(rest) > 16 else ""}"' if rest else "the end"
        return InputError(f"At character {place + 1} ({excerpt}): {cause}.")
