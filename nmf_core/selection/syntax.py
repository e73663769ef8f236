"""Reading an expression's text into a tree, within limits. Nothing is ever run as Python."""

import ast
import re
import warnings

from nmf_core.errors import InputError

LONGEST_EXPRESSION = 100_000
DEEPEST_NESTING = 50
MOST_OPERATIONS = 500

_HINTS = {
    "&&": "write and", "||": "write or", "&": "write and", "|": "write or", "~": "write not",
    "!": "write not", "=": "write ==", "^": "write ** for a power",
}  # fmt: skip
_OPERATOR_TOKENS = {ast.BitAnd: "&", ast.BitOr: "|", ast.Invert: "~", ast.BitXor: "^"}


class Text:
    """An expression's text, which can say where a mistake is."""

    def __init__(self, text: str) -> None:
        if len(text) > LONGEST_EXPRESSION:
            raise InputError(
                f"The expression has {len(text):,} characters; the limit is {LONGEST_EXPRESSION:,}."
            )
        # As pasted from a paper or wrapped in a mail. Every character keeps its place.
        self._text = re.sub(r"\s", " ", text).replace("−", "-")
        self._indent = len(self._text) - len(self._text.lstrip())

    def parse(self) -> ast.expr:
        if not self._text.strip():
            raise InputError("The expression is empty.")
        try:
            with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
                tree = ast.parse(self._text.lstrip(), mode="eval").body
        except SyntaxError as error:
            place = self._indent + (error.offset or len(self._text.strip()) + 1) - 1
            near = self._text[max(0, place - 1) : place + 2]
            hint = next((hint for token, hint in _HINTS.items() if token in near), None)
            cause = error.msg.split(". ")[0].split(" - ")[0]
            raise self._mistake_at(place, hint or cause) from None
        except (RecursionError, MemoryError):
            raise InputError(
                f"The expression is nested more than {DEEPEST_NESTING} deep."
            ) from None
        except ValueError:
            raise InputError("The expression holds a character that is not text.") from None
        self._refuse_bitwise(tree)
        return tree

    def mistake(self, node: ast.expr, cause: str) -> InputError:
        before = self._text.lstrip().encode()[: node.col_offset].decode()
        return self._mistake_at(self._indent + len(before), cause)

    def _refuse_bitwise(self, tree: ast.expr) -> None:
        """First, because these bind tighter than comparisons and would cause a puzzling error."""
        for node in ast.walk(tree):
            if isinstance(node, ast.BinOp | ast.UnaryOp) and type(node.op) in _OPERATOR_TOKENS:
                token = _OPERATOR_TOKENS[type(node.op)]
                raise self.mistake(node, f"{token} is not an operator here; {_HINTS[token]}")

    def _mistake_at(self, place: int, cause: str) -> InputError:
        rest = self._text[place:].strip()
        excerpt = f'"{rest[:16]}{"…" if len(rest) > 16 else ""}"' if rest else "the end"
        return InputError(f"At character {place + 1} ({excerpt}): {cause}.")
