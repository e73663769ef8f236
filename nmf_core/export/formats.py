"""Writing a table as Parquet, CSV, ECSV or FITS."""

import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from astropy.table import Table

from nmf_core.errors import InputError
from nmf_core.export.fits_file import write_fits
from nmf_core.files import draft_of
from nmf_core.parallel import chunks, thread_map
from nmf_core.provenance import meaning

_ROWS_AT_ONCE = 131_072
_FORMULA = r"^([=+\-@\t\r])"


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    """In the format that the path's ending names, with the units and provenance in `attrs`."""
    path = Path(path)
    write = writer_for(path)
    with draft_of(path) as draft:
        with draft.open("wb") as file:
            write(table, file)
        draft.replace(path)


def writer_for(path: Path) -> Callable[[pd.DataFrame, BinaryIO], None]:
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"{path} must end in one of {', '.join(_WRITERS)}")
    return _WRITERS[path.suffix.lower()]


def _write_parquet(table: pd.DataFrame, file: BinaryIO) -> None:
    table.to_parquet(file, index=False, use_dictionary=["orbit_status"])


def write_csv(table: pd.DataFrame, file: BinaryIO) -> None:
    """Write plain CSV. It has no metadata, so a doubt about the model becomes a last column."""
    if table.attrs.get("doubt"):
        name = "model_doubt"
        while name in table:
            name += "_"
        labels = pd.Categorical(["; ".join(table.attrs["caveats"])]).repeat(len(table))
        table = table.assign(**{name: labels})
    # A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
    defused = {
        name: table[name].str.replace(_FORMULA, r"'\1", regex=True)
        for name in table.columns
        if table[name].dtype == "str"
    }
    table = table.assign(**defused).rename(columns=lambda name: re.sub(_FORMULA, r"'\1", name))
    pyarrow.csv.write_csv(_as_text_rows(table[:0]), file)
    _write_rows(table, file)


def _write_ecsv(table: pd.DataFrame, file: BinaryIO) -> None:
    """astropy writes the header; pyarrow writes the rows, many times faster."""
    text = table[:0].select_dtypes(["str", "category"]).columns
    empty = Table.from_pandas(table[:0].drop(columns=text))
    for name in text:
        empty[name] = np.array([], str)
    for column in empty.itercols():
        column.unit = table.attrs.get("units", {}).get(column.name)
        column.description = meaning(table, column.name)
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
        rows = _as_text_rows(table[part])
        pieces = (rows[piece] for piece in chunks(len(rows), _ROWS_AT_ONCE // 16))
        file.writelines(thread_map(text, pieces))


def _as_text_rows(table: pd.DataFrame) -> pa.Table:
    # pyarrow would write "true", which astropy does not read as a logical.
    spelled = table.astype(dict.fromkeys(table.select_dtypes(["bool", "category"]), "str"))
    return pa.Table.from_pandas(spelled, preserve_index=False)


_WRITERS: dict[str, Callable[[pd.DataFrame, BinaryIO], None]] = {
    ".parquet": _write_parquet,
    ".csv": write_csv,
    ".fits": write_fits,
    ".ecsv": _write_ecsv,
}
