"""A visitor's own stars, put on the store's channels."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from threading import Condition
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from cachetools import LRUCache, cachedmethod

from nmf_core.arrays import Floats
from nmf_core.columns import depends_on_model
from nmf_core.errors import InputError
from nmf_core.grouping import Groups
from nmf_core.selection import column_values
from nmf_core.store import Model, Store

if TYPE_CHECKING:
    from nmf_core.projection import Projected

LARGEST_UPLOAD = 8_000_000
"""In bytes. A view file carries the upload, and must fit one message to the server."""
MOST_UPLOADED_ROWS = 20_000
LARGEST_UNPACKED_UPLOAD = 50_000_000
"""In bytes, once decompressed."""


class Upload:
    """An uploaded table, and its projections onto the models that it has been shown with."""

    def __init__(self, name: str, content: bytes) -> None:
        self.name, self.content = name, content
        self._projections: LRUCache[object, Projected] = LRUCache(8)
        self._condition = Condition()

    @cachedmethod(
        lambda self: self._projections,
        # By recipe, because a discarded refit's key is used again.
        key=lambda _, store, model: store.recipe(model) if isinstance(model, str) else model,
        condition=lambda self: self._condition,
    )
    def projected(self, store: Store, model: Model) -> "Projected":
        """Return the stars on a model. If it cannot fit them, they have NaN and a reason."""
        from nmf_core.catalog import SizeLimit, TableTooLargeError
        from nmf_core.projection import project_catalog

        if len(self.content) > LARGEST_UPLOAD:
            raise InputError(too_large(self.name))
        name = "".join(c for c in PurePosixPath(self.name).name if c.isalnum() or c in "._- ")
        with TemporaryDirectory() as folder:
            path = Path(folder, name[-100:].strip(". ") or "upload")
            path.write_bytes(self.content)
            limit = SizeLimit(rows=MOST_UPLOADED_ROWS, unpacked_bytes=LARGEST_UNPACKED_UPLOAD)
            try:
                return project_catalog(
                    store, path, model, size_limit=limit, require_fit=False, audience="upload"
                )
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
