"""A visitor's own tables of stars, how each is read, and their place on the store's channels."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from threading import Condition
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from cachetools import LRUCache, cachedmethod

from nmf_core.arrays import Floats
from nmf_core.catalog import (
    Requirements,
    SampleSettings,
    SizeLimit,
    TableReview,
    TableTooLargeError,
    review_table,
)
from nmf_core.columns import depends_on_model
from nmf_core.errors import AdvisedError, Audience, InputError
from nmf_core.grouping import Groups
from nmf_core.offsets import AbundanceScale, OffsetSource
from nmf_core.selection import column_values
from nmf_core.store import Model, Store

if TYPE_CHECKING:
    from nmf_core.projection import Projected

MOST_UPLOADS = 6
LARGEST_UPLOAD = 8_000_000
"""In bytes, of all of a visitor's tables together, since a view file carries them."""
MOST_UPLOADED_ROWS = 20_000
"""Also of all tables together."""
LARGEST_UNPACKED_UPLOAD = 50_000_000
"""In bytes, once decompressed. Only one table is unpacked at a time."""
LONGEST_UPLOAD_NAME = 100
_SIZE_LIMIT = SizeLimit(rows=MOST_UPLOADED_ROWS, unpacked_bytes=LARGEST_UNPACKED_UPLOAD)


@dataclass(frozen=True)
class UploadReading:
    """What came of reading an upload. None of it depends on the model."""

    review: TableReview
    refusal: str = ""
    """Why the table has no stars to show; empty if it has."""
    stars: int = 0
    scale: AbundanceScale | None = None


@dataclass(frozen=True, eq=False)
class Upload:
    """An uploaded table with the visitor's choices for it, and its projections onto models."""

    file_name: str
    content: bytes = field(repr=False)
    label: str = ""
    """The visitor's name for it, if that is not the file's."""
    settings: SampleSettings = field(default_factory=SampleSettings)
    offsets: OffsetSource = "common"
    hidden: bool = False
    colour: int = 0
    """A place in the palette, which no other table of the visitor's has."""
    audience: Audience = "upload"
    reading: UploadReading | None = None
    """Set by `read`."""
    # A copy that is only renamed or hidden shares these.
    _projections: "LRUCache[object, Projected]" = field(default_factory=lambda: LRUCache(8))
    _condition: Condition = field(default_factory=Condition)

    @property
    def name(self) -> str:
        """What the table is called in lists and legends."""
        return self.label or self.file_name

    @property
    def refusal(self) -> str:
        """Why the table cannot be shown until its reading is corrected; empty if it can."""
        return self.reading.refusal if self.reading else ""

    @property
    def is_shown(self) -> bool:
        """Whether its stars are drawn."""
        return not (self.hidden or self.refusal)

    def read(self, store: Store, model: Model) -> Self:
        """Return a copy with its `reading`, even if the table is refused. This is slow.

        An InputError means that no correction could help, as for a file that is no table.
        """
        with self._as_file() as path:
            needs = Requirements(store.elements)
            review = review_table(path, self.settings, needs=needs, size_limit=_SIZE_LIMIT)
        try:
            found = self.projected(store, model)
            reading = UploadReading(review, "", len(found.stars), found.scale)
        except InputError as error:
            cause = InputError(error.cause) if isinstance(error, AdvisedError) else error
            reading = UploadReading(review, cause.sentence())
        return replace(self, reading=reading)

    def _projection_key(self, store: Store, model: Model) -> object:
        # By recipe, because a discarded refit's key is used again.
        fit = store.recipe(model) if isinstance(model, str) else model
        return fit, self.offsets, self.settings.model_dump_json()

    @cachedmethod(
        lambda self: self._projections, key=_projection_key, condition=lambda self: self._condition
    )
    def projected(self, store: Store, model: Model) -> "Projected":
        """Return the stars on a model. If it cannot fit them, they have NaN and a reason."""
        from nmf_core.projection import project_catalog

        with self._as_file() as path:
            return project_catalog(
                store,
                path,
                model,
                settings=self.settings,
                offsets=self.offsets,
                size_limit=_SIZE_LIMIT,
                require_fit=False,
                audience=self.audience,
            )

    @contextmanager
    def _as_file(self) -> Iterator[Path]:
        """Hold the table in a temporary file, and say what to do if it proves too large."""
        if len(self.content) > LARGEST_UPLOAD:
            raise InputError(too_large(self.file_name))
        name = "".join(c for c in PurePosixPath(self.file_name).name if c.isalnum() or c in "._- ")
        with TemporaryDirectory() as folder:
            path = Path(folder, name[-LONGEST_UPLOAD_NAME:].strip(". ") or "upload")
            path.write_bytes(self.content)
            try:
                yield path
            except TableTooLargeError as error:
                raise InputError(f"{error}: use `decoded project`.") from None

    def column(self, store: Store, model: Model, name: str) -> Floats:
        """Return a column or a derived one; NaN where the table cannot give it."""
        table = _ProjectedColumns(self.projected(store, model).stars, model)
        try:
            return column_values(table, name, model)
        except InputError:
            return np.full(len(table), np.nan)

    def why_no_fractions(self, store: Store, model: Model) -> str:
        """Say why none of the stars has a fraction on this model; empty if some have."""
        stars, channels = self.projected(store, model).stars, store.channels(model)
        if stars[channels].notna().any(axis=None):
            return ""
        reason = stars["fit_status"].mode()[0]
        return f"{self.name} has no fractions at M={len(channels)}: {reason}."


def too_large(name: str) -> str:
    """Return the message that refuses a file beyond `LARGEST_UPLOAD`."""
    return f"{name} is larger than {LARGEST_UPLOAD // 10**6} MB: use `decoded project`."


def placed_among(
    uploads: Sequence[Upload], new: Upload, old: Upload | None = None
) -> tuple[Upload, ...]:
    """Return the tables with `new` in place of `old`, or else after them.

    It gets a name and a colour that no other has. An InputError says which limit it would pass.
    """
    others = [upload for upload in uploads if upload is not old]
    together = [*others, new]
    if len(together) > MOST_UPLOADS:
        raise InputError(f"There can be {MOST_UPLOADS} tables: remove one first.")
    limit = ""
    if sum(len(upload.content) for upload in together) > LARGEST_UPLOAD:
        limit = f"{LARGEST_UPLOAD // 10**6} MB"
    if sum(upload.reading.stars for upload in together if upload.reading) > MOST_UPLOADED_ROWS:
        limit = f"{MOST_UPLOADED_ROWS:,} stars"
    if limit:
        raise InputError(f"With {new.name}, your tables would hold over {limit}: remove one first.")

    names, colours = {each.name for each in others}, {each.colour for each in others}
    name = " ".join("".join(c if c.isprintable() else " " for c in new.name).split())
    name = label = name[:LONGEST_UPLOAD_NAME] or "table"
    for number in range(2, len(together) + 1):
        if label in names:
            label = f"{name[: LONGEST_UPLOAD_NAME - 4]} ({number})"
    colour = next(c for c in ((old or new).colour, *range(MOST_UPLOADS)) if c not in colours)
    new = replace(new, label="" if label == new.file_name else label, colour=colour)
    others.insert(uploads.index(old) if old else len(others), new)
    return tuple(others)


@dataclass(frozen=True)
class _ProjectedColumns:
    """Projected stars, as a source of columns for expressions."""

    stars: pd.DataFrame
    model: Model

    def __len__(self) -> int:
        return len(self.stars)

    def resolve(self, n_channels: Model | None) -> Model:
        return self.model if n_channels is None else n_channels

    def column_names(self, n_channels: Model | None) -> list[str]:
        names = list(self.stars.select_dtypes(["float32", "float64"]).columns)
        names += ["abs_z"] if "z" in names else []
        same_model = self.resolve(n_channels) == self.model
        return [name for name in names if same_model or not depends_on_model(name)]

    def column(self, name: str, n_channels: Model | None) -> Floats:
        if name not in self.column_names(n_channels):
            raise InputError(f"the uploaded stars have no {name}")
        return np.abs(self.column("z", None)) if name == "abs_z" else self.stars[name].to_numpy()

    def groups(self, n_channels: Model, k: int, chi2_max: float) -> Groups:
        raise InputError("the uploaded stars have no groups")
