"""What `select_stars` reports: records of each step, notes, and questions about columns."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from pydantic import BaseModel

from nmf_core.errors import Advice, AdvisedError, Ambiguity, Audience
from nmf_core.io.table_reader import FileColumn


class CutResult(BaseModel, frozen=True):
    """How many rows one cut removed, and how many it left.

    Attributes
    ----------
    name : str
        The cut, in words.
    removed, remaining : int
        The rows that it removed, and those left after it.
    missing_column : str or None
        The absent column because of which the cut was skipped.
    """

    name: str
    removed: int
    remaining: int
    missing_column: str | None = None


class JoinResult(BaseModel, frozen=True):
    """What one joined file added to the stars.

    Attributes
    ----------
    file : str
        The file's name.
    key : str
        The id on which the two files were matched, or "position".
    matched : int
        The number of selected stars that have a row in the file.
    columns : list of str
        The columns that it added.
    radius : float or None
        Of a match by position, in arcsec.
    ambiguous : int or None
        The stars with two candidates within the radius, or whose nearest is also another star's.
    chance_rate : float or None
        The share of the stars that would find an unrelated row within the radius.
    """

    file: str
    key: str
    matched: int
    columns: list[str]
    radius: float | None = None
    ambiguous: int | None = None
    chance_rate: float | None = None


class ColumnOrigin(BaseModel, frozen=True):
    """Where one of our columns came from, and in which unit."""

    source: str
    """The file's column, or how several were combined."""
    unit: str
    """That of the file's column."""
    unit_from: str
    """stated (by the file), settings, documented (by the survey or the name) or customary."""


class Reading(BaseModel, frozen=True):
    """Which of a file's columns was taken for what.

    Attributes
    ----------
    file : str
        The file's name.
    survey : str or None
        The survey whose layout was used.
    columns : dict
        For each standard column, its `source` in the file, that column's `unit`, and `unit_from`,
        which says how the unit is known.
    """

    file: str
    survey: str | None
    columns: dict[str, ColumnOrigin]


class CarriedColumn(BaseModel, frozen=True):
    """Where a column that was carried into the store came from.

    Attributes
    ----------
    file : str
        The file's name.
    source : str
        The column's name in the file.
    unit : str
        Its unit, as the file states it.
    numeric : bool
        Whether it holds numbers.
    """

    file: str
    source: str
    unit: str
    numeric: bool


@dataclass(frozen=True)
class Note:
    """Something that the user should know about a sample, and what they can do about it.

    Attributes
    ----------
    cause : str
        What happened, as a full sentence.
    advice : Advice
        What can be done about it.
    is_warning : bool
        Whether it is to be shown prominently.
    precompute_only : bool
        Whether it concerns a choice that only `precompute` makes, such as the elements to fit.
    """

    cause: str
    advice: Advice = field(default_factory=Advice)
    is_warning: bool = False
    precompute_only: bool = False

    def text(self, audience: Audience = "precompute") -> str:
        """Write the note for one audience.

        Parameters
        ----------
        audience : {"precompute", "project", "python", "python-project", "upload"}, optional
            The command that shows it, that command's function, or the page.

        Returns
        -------
        str
            The cause, followed by the advice that applies there.
        """
        return f"{self.cause} {self.advice.text(audience)}".strip()


class Notes(list[Note]):
    """The notes that are collected while a sample is chosen."""

    def add(self, cause: str, advice: Advice | None = None) -> None:
        """Add an ordinary note."""
        self.append(Note(cause, advice or Advice()))

    def warn(self, cause: str, advice: Advice | None = None) -> None:
        """Add a note that is shown prominently."""
        self.append(Note(cause, advice or Advice(), is_warning=True))


def toml_string(text: str) -> str:
    """Return `text` as a TOML string."""
    return json.dumps(text, ensure_ascii=False)


def unit_ambiguity(name: str, fields: Sequence[FileColumn], cause: str, units: str) -> Ambiguity:
    """Ask for the unit of our column `name`. `units` lists the likely ones."""
    column = f"column = {toml_string(fields[0].name)}, " if len(fields) == 1 else ""
    return Ambiguity(
        f"column {fields[0].name} {cause}",
        f'{name} = {{ {column}unit = "?" }}  # such as {units}; or {name} = false to do without',
        "Give its unit under Columns.",
        f"columns.{name}.unit",
        {unit: {f"columns.{name}.unit": unit} for unit in units.split(", ")},
    )


def settings_advice(ambiguities: Sequence[Ambiguity], section: str, precompute: str = "") -> Advice:
    """Return the advice that settles all `ambiguities`. `section` precedes the table's name."""
    questions = tuple(dict.fromkeys(ambiguities))
    columns = [question.line for question in questions if question.setting.startswith("columns.")]
    plain = [question.line for question in questions if question.line not in columns]
    return Advice(
        precompute=precompute,
        settings="\n".join([*plain, *([f"[{section}columns]"] if columns else []), *columns]),
        questions=questions,
        edit=" ".join(dict.fromkeys(ambiguity.edit for ambiguity in ambiguities if ambiguity.edit)),
    )


def ambiguity_error(
    ambiguities: Sequence[Ambiguity], section: str, precompute: str = ""
) -> AdvisedError:
    """Return one error for all `ambiguities`, so that one edit of the settings settles them."""
    causes = "; ".join(dict.fromkeys(ambiguity.cause for ambiguity in ambiguities))
    return AdvisedError(causes, settings_advice(ambiguities, section, precompute))
