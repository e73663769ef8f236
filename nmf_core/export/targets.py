"""Exporting a store to a file, which is never one that results are made from."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from nmf_core.errors import InputError
from nmf_core.export.formats import write_table, writer_for
from nmf_core.export.tables import star_table
from nmf_core.files import check_outside_stores, sha256
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS
from nmf_core.selection import Selection
from nmf_core.store import Model, Store


def export(
    store: Store,
    path: str | Path,
    n_channels: Model | None = None,
    k: int = DEFAULT_GROUPS,
    chi2_max: float = DEFAULT_CHI2_MAX,
    *,
    selection: Selection | None = None,
    names: Sequence[str] | None = None,
    derived: Mapping[str, str] | None = None,
    errors: bool = False,
) -> pd.DataFrame:
    """Write `star_table` in the format that the path's ending names, and return it."""
    check_output(store, Path(path))
    table = star_table(
        store,
        n_channels,
        k,
        chi2_max,
        selection=selection,
        names=names,
        derived=derived,
        errors=errors,
    )
    write_table(table, path)
    return table


def check_output(store: Store, path: Path, inputs: Sequence[Path] = ()) -> None:
    """Refuse an unknown format, a path in any store, this store's catalogues and `inputs`."""
    writer_for(path)
    check_outside_stores(path)
    if not path.is_file():
        return
    if any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is one of the inputs; choose another name")
    size = path.stat().st_size
    if any(file.bytes == size and file.sha256 == sha256(path) for file in store.manifest.inputs):
        raise InputError(f"{path} is a catalogue that the store was made from; choose another name")
