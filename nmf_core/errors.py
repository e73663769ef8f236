"""The errors that mean "the input is at fault", and suggestions for misspelt names."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, Literal

Audience = Literal["python", "python-project", "precompute", "project", "upload"]
"""Where a message is shown: by one of two commands, by their functions, or on the page."""

_COMPLETE_SETTINGS = "Complete these lines in a settings file, and pass it"
_OPTION = re.compile(r"--([a-z]+(?:-[a-z]+)*)(?: (none|[\d.]*\d)\b)?")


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


class ColumnError(InputError):
    """A fault in the cells of one column, which need not stop a job that can do without it."""

    def __init__(self, column: str, cause: str) -> None:
        super().__init__(f"column {column} {cause}")
        self.column = column

    def __reduce__(self) -> tuple[type[InputError], tuple[object, ...]]:
        return InputError, self.args


@dataclass(frozen=True)
class Ambiguity:
    """What is unclear about a table's columns, and how to settle it.

    Attributes
    ----------
    cause : str
        What is unclear.
    line : str
        The line of a settings file that settles it. A ? in it is for the user to fill in.
    edit : str
        How to settle it on the page.
    setting : str
        The setting that takes a typed answer, with dots between its keys, such as
        ``columns.distance.unit``.
    answers : dict
        The likely answers by their labels, each as changes for `SampleSettings.updated`.
    """

    cause: str
    line: str
    edit: str
    setting: str
    answers: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Advice:
    """What a user can do about an error or a note, kept apart by where it can be done."""

    precompute: str = ""
    """Sentences on options and settings that only the building of a store has."""
    project: str = ""
    """Sentences that hold only where stars are projected."""
    command: str = ""
    """Sentences on the options and settings of both."""
    settings: str = ""
    """Lines for a settings file, which both take."""
    edit: str = ""
    """Sentences on the form of an upload, for the page."""
    python: str = ""
    """Sentences on a function's arguments, where they are not named after the options."""
    questions: tuple[Ambiguity, ...] = ()
    """What `settings` asks, as data for a form."""

    def text(self, audience: Audience) -> str:
        """Return the part that `audience` can act on, in its own terms. It may be empty."""
        in_python = audience.startswith("python")
        if in_python and self.python:
            return self.python
        own = self.precompute if audience in ("precompute", "python") else self.project
        text = f"{own} {self.edit if audience == 'upload' else self.command}".strip()
        if in_python:
            text = _OPTION.sub(_as_argument, text.replace("a --config file", "the settings"))
        if self.settings and audience != "upload":
            how = "as settings=read_settings(FILE)" if in_python else "with --config"
            text += f" {_COMPLETE_SETTINGS} {how}:\n\n{self.settings}"
        return text.strip()


def _as_argument(option: re.Match[str]) -> str:
    """Write an option of the command line as the setting of the same name."""
    name, value = option[1].replace("-", "_"), option[2]
    if name == "join":
        return name
    return f"`{name}={value!r}`" if value == "none" else f"`{name}{f'={value}' if value else ''}`"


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
