"""The errors that mean "the input is at fault", and suggestions for misspelt names."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

Audience = Literal["python", "precompute", "project", "upload"]
"""Where a message is shown: in Python, by one of two commands, or on the page of uploads."""

_COMPLETE_SETTINGS = "Complete these lines in a settings file, and pass it with --config"


class InputError(ValueError):
    """Bad input. The message names the cause and is shown to users without a traceback."""

    def prefix(self, context: str) -> None:
        """Put `context` before the message, keeping the error's class and advice."""
        self.args = (f"{context}{self.args[0]}", *self.args[1:])

    def sentence(self) -> str:
        """Return the message with a capital and a full stop, to stand alone or among sentences."""
        text = str(self)
        first = text.split(" ", 1)[0]
        text = text[0].upper() + text[1:] if first.isalpha() and first.islower() else text
        return text if "\n" in text or text.endswith((".", "?")) else f"{text}."


@dataclass(frozen=True)
class Advice:
    """What a user can do about an error or a note, kept apart by where it can be done."""

    precompute: str = ""
    """Sentences on options and settings that only `decoded precompute` has."""
    command: str = ""
    """Sentences on those that `decoded project` has too."""
    settings: str = ""
    """Lines for a settings file, which both commands take."""
    edit: str = ""
    """Sentences on changing the table, which is all that an upload can do."""
    python: str = ""
    """Sentences on a function's arguments. Without them, Python gets the advice of `precompute`."""

    def text(self, audience: Audience) -> str:
        """Return the part that `audience` can act on. It may be empty."""
        if audience == "python":
            return self.python or self.text("precompute")
        if audience == "upload":
            parts = [self.edit]
            if self.command or self.settings:
                parts.append("`decoded project` takes settings for this, and shows which.")
        else:
            parts = [self.precompute if audience == "precompute" else "", self.command]
            if self.settings:
                parts.append(f"{_COMPLETE_SETTINGS}:\n\n{self.settings}")
        return " ".join(filter(None, parts))


class AdvisedError(InputError):
    """Bad input, with its `cause` and its `advice` as data.

    The message holds the advice that suits `audience`, which whoever catches the error may change.
    """

    def __init__(self, cause: str, advice: Advice) -> None:
        super().__init__(cause, advice)
        self.advice = advice
        self.audience: Audience = "python"

    @property
    def cause(self) -> str:
        """What is wrong, without the advice."""
        return str(self.args[0])

    def __str__(self) -> str:
        separator = " " if self.cause.endswith((".", "?")) else ". "
        return separator.join(filter(None, [self.cause, self.advice.text(self.audience)]))


def nearest(name: str, known: Iterable[str]) -> str | None:
    """Return the known name that is most like `name`, ignoring case, or None if none is close."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name.lower(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return a suggestion with which to end a message, or "" if no known name is close."""
    match = nearest(name, known)
    return f"; did you mean {match}?" if match else ""
