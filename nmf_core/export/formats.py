"""Writing a table as Parquet, CSV, ECSV or FITS."""

import io
import json
import re
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from astropy.io import fits
from astropy.table import Table

from nmf_core.columns import CARRIED, describe
from nmf_core.errors import InputError
from nmf_core.files import draft_of
from nmf_core.grouping import NO_GROUP

_LONGEST_FITS_TEXT = 68
_FORMULA = r"^([=+\-@\t\r])"


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    """In the format that the path's ending names, with the units and provenance in `attrs`."""
    path = Path(path)
    write = writer_for(path)
    with draft_of(path) as draft:
        write(table, draft)
        draft.replace(path)


def writer_for(path: Path) -> Callable[[pd.DataFrame, Path], None]:
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"{path} must end in one of {', '.join(_WRITERS)}")
    return _WRITERS[path.suffix.lower()]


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
    empty = _with_units(table[:0], table.attrs.get("units", {}))
    empty.meta = table.attrs
    empty.write(header, format="ascii.ecsv", delimiter=",")
    with path.open("wb") as file:
        file.write(header.getvalue().encode())
        options = pyarrow.csv.WriteOptions(include_header=False)
        pyarrow.csv.write_csv(_as_text_rows(table), file, options)


def _write_fits(table: pd.DataFrame, path: Path) -> None:
    units = table.attrs.get("units", {})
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
    hdu.name = table.attrs.get("rows", "stars").upper()
    for number, name in enumerate(table, start=1):
        hdu.header[f"TCOMM{number}"] = _escaped(_meaning(table, str(name)))
        if name in carried:
            hdu.header[f"TUNIT{number}"] = _header_text(carried[str(name)])
    for card, key in (("ORIGIN", "origin"), ("SYNTHETC", "synthetic")):
        if key in table.attrs:
            hdu.header[card] = table.attrs[key]
    hdu.header["PROVNANC"] = json.dumps(table.attrs)
    hdu.writeto(path)


def _meaning(table: pd.DataFrame, name: str) -> str:
    return str(table.attrs.get("meanings", {}).get(name, describe(name).meaning))


def _escaped(text: str) -> str:
    """FITS headers are printable ASCII."""
    return text.encode("unicode_escape").decode()


def _header_text(text: str) -> str:
    escaped = _escaped(text)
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
        column.description = _meaning(table, column.name)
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
