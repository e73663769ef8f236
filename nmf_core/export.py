"""A store as one table of stars, and that table as a file that says where it came from."""

import io
import json
import re
import warnings
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from astropy.io import fits
from astropy.table import Table

from nmf_core.columns import CARRIED, describe
from nmf_core.errors import InputError
from nmf_core.files import draft_of, sha256
from nmf_core.grouping import NO_GROUP
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS
from nmf_core.store import Store

_TOPICS = (
    "Identity", "Channels", "Fit", "[X/H]", "Errors", "[X/Fe]", "Model", "Star",
    "Position and velocity", "Orbit", "Astrometry", CARRIED, "Origin",
)  # fmt: skip
_LONGEST_FITS_TEXT = 68
_FORMULA = r"^([=+\-@\t\r])"


def star_table(
    store: Store,
    n_channels: int | None = None,
    k: int = DEFAULT_GROUPS,
    chi2_max: float = DEFAULT_CHI2_MAX,
) -> pd.DataFrame:
    """Every star in the store. The cut only decides who gets a group; provenance is in `attrs`."""
    n_channels = store.resolve(n_channels)
    groups, stars = store.groups(n_channels, k, chi2_max), store.stars
    columns: dict[str, Any] = {name: stars[name] for name in stars.columns}
    columns |= {
        name: store.column(name, n_channels)
        for name in store.column_names(n_channels)
        if describe(name).topic in _TOPICS and name not in stars
    }
    columns["group"] = pd.arrays.IntegerArray(groups.labels, groups.labels == NO_GROUP)
    for name in ("age", "e_age"):
        columns.setdefault(name, np.full(len(store), np.nan, np.float32))
    if store.manifest.synthetic:
        columns["synthetic"] = np.ones(len(store), np.bool_)
    names = sorted(columns, key=lambda name: _TOPICS.index(describe(name).topic))
    table = pd.DataFrame({name: columns[name] for name in names})
    table.attrs = {
        "origin": f"decoded-abundances {version('decoded-abundances')}",
        "synthetic": store.manifest.synthetic,
        "inputs": [file.model_dump() for file in store.manifest.inputs],
        "settings": store.manifest.settings.model_dump(mode="json"),
        "M": n_channels,
        "names": store.names(n_channels),
        "doubt": store.manifest.models[n_channels].doubt,
        "patterns": store.patterns(n_channels).to_dict("list"),
        "k": groups.count,
        "chi2_max": chi2_max if np.isfinite(chi2_max) else None,
        "units": {name: unit for name in names if (unit := store.describe(name).unit)},
    }
    return table


def export(
    store: Store,
    path: str | Path,
    n_channels: int | None = None,
    k: int = DEFAULT_GROUPS,
    chi2_max: float = DEFAULT_CHI2_MAX,
) -> pd.DataFrame:
    """Write `star_table` in the format that the path's ending names, and return it."""
    path = Path(path)
    write = _WRITERS.get(path.suffix.lower())
    if write is None:
        raise InputError(f"{path} must end in one of {', '.join(_WRITERS)}")
    _protect_sources(store, path)
    table = star_table(store, n_channels, k, chi2_max)
    with draft_of(path) as draft:
        write(table, draft)
        draft.replace(path)
    return table


def _protect_sources(store: Store, path: Path) -> None:
    if not path.is_file():
        return
    manifest = store.manifest
    if path.name in manifest.files and path.parent.resolve() == store.path.resolve():
        raise InputError(f"{path} is part of the store; choose another name")
    size = path.stat().st_size
    if any(file.bytes == size and file.sha256 == sha256(path) for file in manifest.inputs):
        raise InputError(f"{path} is a catalogue that the store was made from; choose another name")


def _write_parquet(table: pd.DataFrame, path: Path) -> None:
    table.to_parquet(path, index=False, use_dictionary=["orbit_status"])


def write_csv(table: pd.DataFrame, path: Path | BinaryIO) -> None:
    # A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
    defused = {
        name: table[name].str.replace(_FORMULA, r"'\1", regex=True)
        for name in table.columns
        if table[name].dtype == "str"
    }
    table = table.assign(**defused).rename(columns=lambda name: re.sub(_FORMULA, r"'\1", name))
    pyarrow.csv.write_csv(_as_text_rows(table), path)


def _write_ecsv(table: pd.DataFrame, path: Path) -> None:
    """astropy writes the header; pyarrow writes the rows, many times faster."""
    header = io.StringIO()
    empty = _with_units(table[:0], table.attrs["units"])
    empty.meta = table.attrs
    empty.write(header, format="ascii.ecsv", delimiter=",")
    with path.open("wb") as file:
        file.write(header.getvalue().encode())
        options = pyarrow.csv.WriteOptions(include_header=False)
        pyarrow.csv.write_csv(_as_text_rows(table), file, options)


def _write_fits(table: pd.DataFrame, path: Path) -> None:
    units = table.attrs["units"]
    # A carried column's unit is passed on as it was stated, whether or not astropy knows it.
    carried = {name: units[name] for name in units if describe(name).topic == CARRIED}
    # dex is not a unit in the FITS standard.
    stars = _with_units(table, {n: u for n, u in units.items() if u != "dex" and n not in carried})
    for name in table.select_dtypes("integer"):
        stars[name].fill_value = NO_GROUP if name == "group" else np.iinfo(np.int64).min
    stars.rename_columns(stars.colnames, [_header_text(name) for name in stars.colnames])
    stars.convert_unicode_to_bytestring()
    # astropy advises against punctuation in names, but a carried column keeps the one it had.
    with warnings.catch_warnings(action="ignore", category=fits.verify.VerifyWarning):
        hdu = fits.table_to_hdu(stars, character_as_bytes=True)
    hdu.name = "STARS"
    for number, name in enumerate(table, start=1):
        hdu.header[f"TCOMM{number}"] = describe(str(name)).meaning
        if name in carried:
            hdu.header[f"TUNIT{number}"] = _header_text(carried[str(name)])
    hdu.header["ORIGIN"] = table.attrs["origin"]
    hdu.header["SYNTHETC"] = table.attrs["synthetic"]
    hdu.header["PROVNANC"] = json.dumps(table.attrs)
    hdu.writeto(path)


def _header_text(text: str) -> str:
    """FITS headers are printable ASCII."""
    escaped = text.encode("unicode_escape").decode()
    if len(escaped) + escaped.count("'") > _LONGEST_FITS_TEXT:
        raise InputError(f"{text!r} is too long for a FITS header; export to another format")
    return escaped


def _with_units(table: pd.DataFrame, units: Mapping[str, str]) -> Table:
    text = table.select_dtypes(["str", "category"]).astype("str").fillna("")
    stars = Table.from_pandas(table.drop(columns=text.columns))
    for name in text:
        stars[name] = text[name].to_numpy(dtype=str)
    for column in stars.itercols():
        column.unit = units.get(column.name)
        column.description = describe(column.name).meaning
    return stars[list(table)]


def _as_text_rows(table: pd.DataFrame) -> pa.Table:
    # pyarrow would write "true", which astropy does not read as a logical.
    spelled = table.astype(dict.fromkeys(table.select_dtypes(["bool", "category"]), "str"))
    return pa.Table.from_pandas(spelled, preserve_index=False)


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    ".parquet": _write_parquet,
    ".csv": write_csv,
    ".fits": _write_fits,
    ".ecsv": _write_ecsv,
}
