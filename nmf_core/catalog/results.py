"""What the cuts and joins did, as a store's manifest records it."""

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
