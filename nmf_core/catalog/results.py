"""What was read, and what the cuts and joins did, as a store's manifest records it."""

from pydantic import BaseModel


class CutResult(BaseModel, frozen=True):
    name: str
    removed: int
    remaining: int
    missing_column: str | None = None
    """Set when the cut was skipped for want of this column."""


class JoinResult(BaseModel, frozen=True):
    file: str
    key: str
    """The id that the two files were matched on."""
    matched: int
    """How many selected stars have a row in the file."""
    columns: list[str]


class ColumnOrigin(BaseModel, frozen=True):
    source: str
    """The file's column, or how several were combined."""
    unit: str
    """That of the file's column."""
    unit_from: str
    """stated (by the file), settings, documented (by the survey or the name) or customary."""


class Reading(BaseModel, frozen=True):
    """Which of a file's columns was taken for what."""

    file: str
    survey: str | None
    columns: dict[str, ColumnOrigin]


class CarriedColumn(BaseModel, frozen=True):
    file: str
    source: str
    unit: str
    """As the file states it."""
    numeric: bool
