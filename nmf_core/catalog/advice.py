"""Notes on a sample that is valid, but may not be the one that the user wants."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from nmf_core.catalog.table import Field
from nmf_core.errors import Advice, AdvisedError, Audience


@dataclass(frozen=True)
class Note:
    """Something that the user should know about a sample, and what they can do about it."""

    cause: str
    """A full sentence."""
    advice: Advice = field(default_factory=Advice)
    is_warning: bool = False
    """Whether it is to be shown prominently."""
    precompute_only: bool = False
    """Whether it is about a choice that only `precompute` makes, such as the elements to fit."""

    def text(self, audience: Audience = "precompute") -> str:
        """Return the cause, followed by the advice that `audience` can act on."""
        return f"{self.cause} {self.advice.text(audience)}".strip()


class Notes(list[Note]):
    """The notes that the steps of a selection collect."""

    def add(self, cause: str, advice: Advice | None = None) -> None:
        """Add an ordinary note."""
        self.append(Note(cause, advice or Advice()))

    def warn(self, cause: str, advice: Advice | None = None) -> None:
        """Add a note that is shown prominently."""
        self.append(Note(cause, advice or Advice(), is_warning=True))


@dataclass(frozen=True)
class Doubt:
    """What is unclear about a column, and the line of settings that would settle it."""

    cause: str
    line: str
    """For the table of columns. A ? in it is for the user to fill in, and is refused if left."""
    edit: str = ""
    """How to settle it in the table itself."""


def quoted(text: str) -> str:
    """Return `text` as a TOML string."""
    return json.dumps(text, ensure_ascii=False)


def unit_doubt(name: str, fields: Sequence[Field], cause: str, units: str) -> Doubt:
    """Ask for the unit of our column `name`. `units` lists the likely ones."""
    column = f"column = {quoted(fields[0].name)}, " if len(fields) == 1 else ""
    bare, likely = fields[0].name.partition(" [")[0], units.partition(",")[0]
    return Doubt(
        f"column {fields[0].name} {cause}",
        f'{name} = {{ {column}unit = "?" }}  # such as {units}; or {name} = false to do without',
        f"Rename the column to `{bare} [{likely}]` if that is its unit.",
    )


def settling(doubts: Sequence[Doubt], section: str, precompute: str = "") -> Advice:
    """Return the advice that settles all of `doubts`. `section` precedes the table's name."""
    return Advice(
        precompute=precompute,
        settings="\n".join([f"[{section}columns]", *(doubt.line for doubt in doubts)]),
        edit=" ".join(dict.fromkeys(doubt.edit for doubt in doubts if doubt.edit)),
    )


def unclear(doubts: Sequence[Doubt], section: str, precompute: str = "") -> AdvisedError:
    """Return one error for all of `doubts`, so that one edit of the settings settles them."""
    causes = "; ".join(dict.fromkeys(doubt.cause for doubt in doubts))
    return AdvisedError(causes, settling(doubts, section, precompute))
