"""Writing a table as Parquet, CSV, ECSV or FITS."""

import io
import json
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from astropy.io import fits
from astropy.table import Table
from numpy.typing import NDArray

from nmf_core.columns import CARRIED, describe
from nmf_core.errors import InputError
from nmf_core.io.files import staging_path
from nmf_core.parallel import chunks, thread_map

_MAX_CARD_TEXT = 68
_FITS_BLOCK = 2880
_FITS_ROWS_AT_ONCE = 4096

_ROWS_AT_ONCE = 131_072
_FORMULA_START = r"^([=+\-@\t\r])"


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    """Write a table to a file, which replaces an earlier one only once it is complete.

    Parameters
    ----------
    table : DataFrame
        Its `attrs`, such as the units and provenance of `star_table`, go into the file's metadata.
    path : str or Path
        Its ending chooses the format: .parquet, .csv, .fits or .ecsv. CSV holds no metadata.
    """
    path = Path(path)
    write = writer_for(path)
    with staging_path(path) as staging:
        with staging.open("wb") as file:
            write(table, file)
        staging.replace(path)


def writer_for(path: Path) -> Callable[[pd.DataFrame, BinaryIO], None]:
    """Return the writer for a path's ending; raise an InputError if there is none."""
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"{path} must end in one of {', '.join(_WRITERS)}")
    return _WRITERS[path.suffix.lower()]


def write_csv(table: pd.DataFrame, file: BinaryIO) -> None:
    """Write plain CSV. It has no metadata, so a doubt about the model becomes a last column.

    Parameters
    ----------
    table : DataFrame
        Text that a spreadsheet would run as a formula is escaped.
    file : binary file
        Open for writing.
    """
    if table.attrs.get("doubt"):
        name = "model_doubt"
        while name in table:
            name += "_"
        labels = pd.Categorical(["; ".join(table.attrs["caveats"])]).repeat(len(table))
        table = table.assign(**{name: labels})
    # A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
    escaped = {
        name: table[name].str.replace(_FORMULA_START, r"'\1", regex=True)
        for name in table.columns
        if table[name].dtype == "str"
    }
    table = table.assign(**escaped).rename(
        columns=lambda name: re.sub(_FORMULA_START, r"'\1", name)
    )
    pyarrow.csv.write_csv(_csv_table(table[:0]), file)
    _write_rows(table, file)


def _write_parquet(table: pd.DataFrame, file: BinaryIO) -> None:
    table.to_parquet(file, index=False, use_dictionary=["orbit_status"])


def _write_ecsv(table: pd.DataFrame, file: BinaryIO) -> None:
    """Write the header with astropy, and the rows with pyarrow, which is many times faster."""
    text = table[:0].select_dtypes(["str", "category"]).columns
    empty = Table.from_pandas(table[:0].drop(columns=text))
    for name in text:
        empty[name] = np.array([], str)
    for column in empty.itercols():
        column.unit = table.attrs.get("units", {}).get(column.name)
        column.description = _meaning(table, column.name)
    empty, header = empty[list(table)], io.StringIO()
    empty.meta = table.attrs
    empty.write(header, format="ascii.ecsv", delimiter=",")
    file.write(header.getvalue().encode())
    _write_rows(table, file)


def _write_rows(table: pd.DataFrame, file: BinaryIO) -> None:
    def text(rows: pa.Table) -> pa.Buffer:
        lines = pa.BufferOutputStream()
        pyarrow.csv.write_csv(rows, lines, pyarrow.csv.WriteOptions(include_header=False))
        return lines.getvalue()

    for part in chunks(len(table), _ROWS_AT_ONCE):
        rows = _csv_table(table[part])
        pieces = (rows[piece] for piece in chunks(len(rows), _ROWS_AT_ONCE // 16))
        file.writelines(thread_map(text, pieces))


def _csv_table(table: pd.DataFrame) -> pa.Table:
    # pyarrow would write "true", which astropy does not read as a logical.
    spelled = table.astype(dict.fromkeys(table.select_dtypes(["bool", "category"]), "str"))
    return pa.Table.from_pandas(spelled, preserve_index=False)


def _write_fits(table: pd.DataFrame, file: BinaryIO) -> None:
    columns = {_header_text(name): _fits_array(table[name]) for name in table.columns}
    file.write(fits.PrimaryHDU().header.tostring().encode())
    file.write(_fits_header(table, columns).tostring().encode())
    cells = [
        np.where(column, b"T", b"F") if column.dtype == np.bool_ else column
        for column in columns.values()
    ]
    row = np.dtype([("", column.dtype.newbyteorder(">")) for column in cells])
    for part in chunks(len(table), _FITS_ROWS_AT_ONCE):
        file.write(np.rec.fromarrays([column[part] for column in cells], row).tobytes())
    file.write(bytes(-len(table) * row.itemsize % _FITS_BLOCK))


def _fits_array(column: "pd.Series[Any]") -> NDArray[Any]:
    """Convert a column to floats, booleans, integers without gaps, or bytes of one length."""
    if column.dtype.kind in "iu":
        return column.to_numpy(
            np.int32 if column.name == "group" else np.int64, na_value=_null_value(column)
        )
    if column.dtype.kind in "fb":
        return column.to_numpy()
    text = pa.chunked_array(pa.array(column.astype("str").fillna(""))).combine_chunks()
    width = pc.max(pc.binary_length(text)).as_py() or 1
    padded = pc.ascii_rpad(text, width, "\0").cast(pa.binary(width))
    return np.frombuffer(padded.buffers()[1] or b"", f"S{width}", len(column))


def _null_value(column: "pd.Series[Any]") -> int:
    """Return the TNULL value that stands for a missing integer."""
    return -1 if column.name == "group" else int(np.iinfo(np.int64).min)


def _fits_header(table: pd.DataFrame, columns: dict[str, NDArray[Any]]) -> fits.Header:
    units = table.attrs.get("units", {})
    # A carried column's unit is passed on as it was stated, whether or not astropy knows it.
    carried = {name: units[name] for name in units if describe(name).topic == CARRIED}
    empty = Table({name: column[:0] for name, column in columns.items()})
    for name, column in zip(table.columns, empty.itercols(), strict=True):
        # dex is not a unit in the FITS standard.
        column.unit = None if name in carried or units.get(name) == "dex" else units.get(name)
    # astropy advises against punctuation in names, but a carried column keeps the one it had.
    with warnings.catch_warnings(action="ignore", category=fits.verify.VerifyWarning):
        header = fits.table_to_hdu(empty, character_as_bytes=True).header
    header["NAXIS2"], header["EXTNAME"] = len(table), table.attrs.get("rows", "stars").upper()
    for number, name in enumerate(table.columns, start=1):
        header[f"TCOMM{number}"] = _escaped(_meaning(table, name))
        if table[name].dtype.kind in "iu" and table[name].hasnans:
            header[f"TNULL{number}"] = _null_value(table[name])
        if name in carried:
            header[f"TUNIT{number}"] = _header_text(carried[name])
    for card, key in (("ORIGIN", "origin"), ("SYNTHETC", "synthetic")):
        if key in table.attrs:
            header[card] = table.attrs[key]
    header["PROVNANC"] = json.dumps(table.attrs)
    return header


def _escaped(text: str) -> str:
    """Escape text to printable ASCII, as a FITS header needs."""
    return text.encode("unicode_escape").decode()


def _header_text(text: str) -> str:
    escaped = _escaped(text)
    if len(escaped) + escaped.count("'") > _MAX_CARD_TEXT:
        raise InputError(f"{text!r} is too long for a FITS header; export to another format")
    return escaped


def _meaning(table: pd.DataFrame, name: str) -> str:
    """Return the description of a column, for a file's header."""
    return str(table.attrs.get("meanings", {}).get(name, describe(name).meaning))


_WRITERS: dict[str, Callable[[pd.DataFrame, BinaryIO], None]] = {
    ".parquet": _write_parquet,
    ".csv": write_csv,
    ".fits": _write_fits,
    ".ecsv": _write_ecsv,
}
