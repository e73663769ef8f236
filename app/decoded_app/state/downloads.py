"""A view's stars and patterns, ready to download."""

import io
from collections.abc import Callable, Sequence
from math import inf
from typing import Any, BinaryIO, cast

import numpy as np
import pandas as pd

from decoded_app.state.snapshot import Snapshot
from nmf_core.export import pattern_table, star_table
from nmf_core.selection import AllOf, Expression, Selection
from nmf_core.selection.expression import column_text


def shown_selection(snapshot: Snapshot) -> Selection | None:
    """Return the selection and the chi^2 cut as one: the stars that are on the screen."""
    parts: list[Selection] = [snapshot.selection] if snapshot.selection else []
    if snapshot.chi2_max < inf:
        chi2_red = column_text("chi2_red", snapshot.model)
        parts.append(Expression(expression=f"{chi2_red} < {snapshot.chi2_max!r}"))
    return AllOf(parts=tuple(parts)) if parts else None


def shown_stars(
    snapshot: Snapshot, errors: bool = False, columns: Sequence[str] | None = None
) -> pd.DataFrame:
    """Return the stars on the screen, with an export's columns or the given ones."""
    stars = star_table(snapshot.store, errors=errors, columns=columns, **export_arguments(snapshot))
    stars.attrs["hidden_by_cut"] = hidden_by_cut(snapshot)
    return stars


def hidden_by_cut(snapshot: Snapshot) -> int:
    """Count the selected stars that the chi^2 cut hides."""
    masks = (
        snapshot.dataset.mask(snapshot.model, cut, snapshot.selection)
        for cut in (inf, snapshot.chi2_max)
    )
    selected, shown = map(np.count_nonzero, masks)
    return int(selected - shown)


def export_arguments(snapshot: Snapshot) -> dict[str, Any]:
    """Return the arguments of `star_table` and `export` that give the stars on the screen."""
    return {
        "n_channels": snapshot.model,
        "k": snapshot.k,
        "chi2_max": snapshot.chi2_max,
        "selection": shown_selection(snapshot),
        "names": tuple(snapshot.channel_names.values()),
        "derived": snapshot.derived,
        "source": snapshot.dataset,
    }


def shown_patterns(snapshot: Snapshot) -> pd.DataFrame:
    """Return the model's patterns, under the visitor's names for them."""
    return pattern_table(snapshot.store, snapshot.model, tuple(snapshot.channel_names.values()))


def metered(file: BinaryIO, report: Callable[[int], object]) -> BinaryIO:
    """Wrap a file so that `report` is told its size before each write, and can raise to stop it."""
    return cast(BinaryIO, _MeteredFile(file, report))


class _MeteredFile(io.RawIOBase):
    def __init__(self, file: BinaryIO, report: Callable[[int], object]) -> None:
        self._file, self._report, self._size = file, report, 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, content: Any) -> int:
        self._size += memoryview(content).nbytes
        self._report(self._size)
        return self._file.write(content)
