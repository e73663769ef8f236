"""Writing a table as Parquet, CSV, ECSV, FITS or a VOTable.

astropy is slow to import, so only the formats that need it do.
"""

import io
import json
import re
from base64 import encodebytes
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from nmf_core.columns import CARRIED, describe
from nmf_core.errors import InputError
from nmf_core.io.files import staging_path
from nmf_core.parallel import chunks, thread_map

if TYPE_CHECKING:
    from astropy.io import fits

_MAX_CARD_TEXT = 68
_FITS_BLOCK = 2880
_RECORDS_AT_ONCE = 57 * 72
"""A line of base 64 holds 57 bytes, so these many records fill whole lines."""

_VO_TYPES = {"f4": "float", "f8": "double", "i4": "int", "i8": "long", "b1": "boolean"}
_VO_UNITS = {"dex": "'dex'"}
"""dex is no VOUnit, and the standard has such units quoted."""
_UCDS = {
    "star_id": "meta.id;meta.main", "ra": "pos.eq.ra;meta.main", "dec": "pos.eq.dec;meta.main",
    "gal_l": "pos.galactic.lon", "gal_b": "pos.galactic.lat", "distance": "pos.distance",
    "parallax": "pos.parallax.trig", "pmra": "pos.pm;pos.eq.ra", "pmdec": "pos.pm;pos.eq.dec",
    "v_rad": "spect.dopplerVeloc.opt", "teff": "phys.temperature.effective",
    "logg": "phys.gravity", "age": "time.age", "snr": "stat.snr", "fe_h": "phys.abund.Fe",
    "chi2": "stat.fit.chi2", "chi2_red": "stat.fit.goodness", "group": "meta.code.member",
    "x": "pos.cartesian.x;pos.galactocentric", "y": "pos.cartesian.y;pos.galactocentric",
    "z": "pos.cartesian.z;pos.galactocentric", "L_z": "phys.angMomentum", "energy": "phys.energy",
    "ecc": "src.orbital.eccentricity",
    **dict.fromkeys(["fit_status", "orbit_status"], "meta.code.status"),
    **dict.fromkeys(["amplitude", "offset"], "stat.fit.param"),
    **dict.fromkeys(["v_R", "v_phi", "v_z"], "phys.veloc;pos.galactocentric"),
    **dict.fromkeys(["U", "V", "W"], "phys.veloc;pos.heliocentric"),
    **dict.fromkeys(["R", "abs_z", "R_guide"], "pos.distance;pos.galactocentric"),
    **dict.fromkeys(
        ["pmra_pmdec_corr", "parallax_pmra_corr", "parallax_pmdec_corr"], "stat.correlation"
    ),
}  # fmt: skip
_TOPIC_UCDS = {
    "Identity": "meta.id", "Channels": "stat.fit.param", "[X/H]": "phys.abund",
    "[X/Fe]": "phys.abund", "Model": "phys.abund;meta.modelled", "Orbit": "src.orbital",
    "Residuals": "stat.fit.residual;phys.abund", "Origin": "meta.code",
}  # fmt: skip

_ROWS_AT_ONCE = 16_384
_COMPUTED_DECIMALS = 6
_ROWS_MEASURED = 200
_FORMULA_START = r"^([=+\-@\t\r])"


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    """Write a table to a file, which replaces an earlier one only once it is complete.

    Parameters
    ----------
    table : DataFrame
        Its `attrs`, such as the units and provenance of `star_table`, go into the file's metadata.
    path : str or Path
        Its ending chooses the format: .parquet, .csv, .fits, .ecsv or .vot. CSV holds no metadata.
    """
    path = Path(path)
    write = writer_for(path)
    with staging_path(path) as staging:
        with staging.open("wb") as file:
            write(table, file)
        staging.replace(path)


def writer_for(path: str | Path) -> Callable[[pd.DataFrame, BinaryIO], None]:
    """Return the writer for a path's ending; raise an InputError if there is none."""
    if (suffix := Path(path).suffix.lower()) not in _WRITERS:
        raise InputError(f"{path} must end in one of {', '.join(_WRITERS)}")
    return _WRITERS[suffix]


def estimate_sizes(table: pd.DataFrame, rows: int) -> dict[str, int]:
    """Estimate the bytes of so many rows like the table's, by the format's ending without a dot.

    Parquet is given at its size before compression, and is often smaller.
    """
    sample, text = table[:: max(1, len(table) // _ROWS_MEASURED)], io.BytesIO()
    write_csv(sample, text)
    names, _, lines = text.getvalue().partition(b"\n")
    csv = len(names) + len(lines) * rows // max(len(sample), 1)
    binary = rows * sum(_fixed_width(sample[name], escape=True).itemsize for name in sample)
    header = len(json.dumps(table.attrs, default=str)) + 200 * len(table.columns)
    return {
        "csv": csv,
        "ecsv": header + csv,
        "fits": header + 2 * _FITS_BLOCK + binary,
        "parquet": 3 * header + binary,
        "vot": header + binary * 7 // 5,
    }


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
    write_stacked_csv(list(table.columns), _csv_batches(table), file)


def write_stacked_csv(names: Sequence[str], tables: Iterable[pa.Table], file: BinaryIO) -> None:
    """Write tables under one header, with empty cells in the columns that a table lacks."""
    header = [re.sub(_FORMULA_START, r"'\1", name) for name in names]
    pyarrow.csv.write_csv(pa.table([pa.nulls(0)] * len(names), header), file)
    for table in tables:
        own, blank = dict(zip(table.column_names, table.columns, strict=True)), pa.nulls(len(table))
        columns = [_escape_formulas(own[name]) if name in own else blank for name in names]
        _write_rows(pa.table(columns, names), file)


def csv_table(table: pd.DataFrame) -> pa.Table:
    """Convert a table for `write_stacked_csv`."""
    # pyarrow would write "true", which astropy does not read as a logical.
    spelled = table.columns[[dtype.kind in "bO" and dtype != "str" for dtype in table.dtypes]]
    table = table.astype(dict.fromkeys(spelled, "str")) if len(spelled) else table
    return pa.table([pa.array(column) for _, column in table.items()], list(table))


def _escape_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    if column.type not in (pa.string(), pa.large_string()):
        return column
    if not pc.any(pc.match_substring_regex(column.unique(), _FORMULA_START)).as_py():
        return column
    return pc.replace_substring_regex(column, _FORMULA_START, r"'\1")


def _write_parquet(table: pd.DataFrame, file: BinaryIO) -> None:
    # The rows are in no order, so the columns' statistics would let a reader skip nothing.
    table.to_parquet(file, index=False, use_dictionary=["orbit_status"], write_statistics=False)


def _write_ecsv(table: pd.DataFrame, file: BinaryIO) -> None:
    """Write the header with astropy, and the rows with pyarrow, which is many times faster."""
    from astropy.table import Table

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
    for rows in _csv_batches(table):
        _write_rows(rows, file)


def _csv_batches(table: pd.DataFrame) -> Iterator[pa.Table]:
    table = pd.DataFrame(table)  # without `attrs`, which pandas copies whenever a column is read
    return (csv_table(table[part]) for part in chunks(len(table), _ROWS_AT_ONCE))


def _write_rows(table: pa.Table, file: BinaryIO) -> None:
    def text(rows: pa.Table) -> pa.Buffer:
        lines = pa.BufferOutputStream()
        pyarrow.csv.write_csv(rows, lines, pyarrow.csv.WriteOptions(include_header=False))
        return lines.getvalue()

    table = _without_noise(table)
    pieces = (table[piece] for piece in chunks(len(table), _ROWS_AT_ONCE // 16))
    file.writelines(thread_map(text, pieces))


def _without_noise(rows: pa.Table) -> pa.Table:
    """Round the abundances that are computed from others, whose further decimals are noise."""
    for place, field in enumerate(rows.schema):
        if field.type == pa.float32() and describe(field.name).topic in ("[X/Fe]", "Model"):
            rounded = pc.round(rows[place].cast(pa.float64()), _COMPUTED_DECIMALS)
            rows = rows.set_column(place, field, rounded.cast(pa.float32()))
    return rows


def _write_fits(table: pd.DataFrame, file: BinaryIO) -> None:
    from astropy.io import fits

    columns = [_fixed_width(table[name], escape=True) for name in table.columns]
    file.write(fits.PrimaryHDU().header.tostring().encode())
    file.write(_fits_header(table, columns).tostring().encode())
    size = sum(map(file.write, _records(columns)))
    file.write(bytes(-size % _FITS_BLOCK))


def _records(columns: list[NDArray[Any]]) -> Iterator[bytes]:
    """Yield the rows as big-endian records, some thousands at a time."""
    cells = [np.where(c, b"T", b"F") if c.dtype == np.bool_ else c for c in columns]
    row = np.dtype([("", column.dtype.newbyteorder(">")) for column in cells])
    for part in chunks(len(cells[0]), _RECORDS_AT_ONCE):
        yield np.rec.fromarrays([column[part] for column in cells], row).tobytes()


def _fixed_width(column: "pd.Series[Any]", escape: bool) -> NDArray[Any]:
    """Convert a column to floats, booleans, integers without gaps, or bytes of one length.

    Text beyond printable ASCII is escaped, or else the column becomes UTF-16 of a void type.
    """
    if column.dtype.kind in "iu":
        return column.to_numpy(
            np.int32 if column.name == "group" else np.int64, na_value=_null_value(column)
        )
    if column.dtype.kind == "f":
        size = max(4, getattr(column.dtype, "itemsize", 8))
        return column.to_numpy(f"f{size}", na_value=np.nan)
    if column.dtype.kind == "b" and not column.hasnans:
        return column.to_numpy(np.bool_)
    strings = column.astype("str").fillna("")
    text = pa.chunked_array(pa.array(strings)).combine_chunks()
    if not pc.all(pc.ascii_is_printable(text), min_count=0).as_py():
        if escape:
            return np.array([_escaped(cell) for cell in strings], np.bytes_)
        wide = np.array([cell.encode("utf-16-be") for cell in strings], np.bytes_)
        return wide.view(f"V{wide.itemsize}")
    width = pc.max(pc.binary_length(text)).as_py() or 1
    padded = pc.ascii_rpad(text, width, "\0").cast(pa.binary(width))
    return np.frombuffer(padded.buffers()[1] or b"", f"S{width}", len(column))


def _null_value(column: "pd.Series[Any]") -> int:
    """Return the TNULL value that stands for a missing integer."""
    return -1 if column.name == "group" else int(np.iinfo(np.int64).min)


def _fits_header(table: pd.DataFrame, columns: list[NDArray[Any]]) -> "fits.Header":
    from astropy.io import fits
    from astropy.table import Table

    units, names = table.attrs.get("units", {}), _fits_names(table.columns)
    # A carried column's unit is passed on as it was stated, whether or not astropy knows it.
    carried = {name: units[name] for name in units if describe(name).topic == CARRIED}
    empty = Table([column[:0] for column in columns], names=list(names.values()))
    for name, column in zip(table.columns, empty.itercols(), strict=True):
        # dex is not a unit in the FITS standard.
        column.unit = None if name in carried or units.get(name) == "dex" else units.get(name)
    header = fits.table_to_hdu(empty, character_as_bytes=True).header
    header["NAXIS2"], header["EXTNAME"] = len(table), table.attrs.get("rows", "stars").upper()
    header["LONGSTRN"] = "OGIP 1.0", "Long text goes on in CONTINUE cards"
    for number, name in enumerate(table.columns, start=1):
        renamed = "" if names[name] == name else f"{name}: "
        header[f"TCOMM{number}"] = _escaped(renamed + _meaning(table, name))
        if table[name].dtype.kind in "iu" and table[name].hasnans:
            header[f"TNULL{number}"] = _null_value(table[name])
        if name in carried:
            header[f"TUNIT{number}"] = _header_text(carried[name])
    for card, key in (("ORIGIN", "origin"), ("SYNTHETC", "synthetic")):
        if key in table.attrs:
            header[card] = table.attrs[key]
    header["PROVNANC"] = json.dumps(table.attrs)
    return header


def _fits_names(names: Iterable[str]) -> dict[str, str]:
    """Give each column a name of letters, digits and underscores, unique in any letter case."""
    plain = {name: re.sub(r"\W+", "_", name, flags=re.ASCII) for name in names}
    unique: dict[str, str] = {}
    for name in sorted(plain, key=lambda name: plain[name] != name):  # a good name is kept
        candidate = plain[name] if plain[name] == name else plain[name].strip("_") or "column"
        while candidate.lower() in map(str.lower, unique.values()):
            candidate += "_"
        unique[name] = _header_text(candidate)
    return {name: unique[name] for name in plain}


def _write_votable(table: pd.DataFrame, file: BinaryIO) -> None:
    """Write a VOTable 1.4 in BINARY2. astropy would convert each cell in Python."""
    columns = [_fixed_width(table[name], escape=False) for name in table.columns]
    gaps = np.packbits(table.isna().to_numpy(np.bool_), axis=1)
    start, end = _votable_text(table, columns).split("<STREAM />")
    file.write(f'{start}<STREAM encoding="base64">\n'.encode())
    file.writelines(map(encodebytes, _records([*gaps.T, *columns])))
    file.write(f"</STREAM>{end}\n".encode())


def _votable_text(table: pd.DataFrame, columns: list[NDArray[Any]]) -> str:
    """Return the VOTable's XML, with an empty stream."""
    add = ElementTree.SubElement
    root = ElementTree.Element(
        "VOTABLE", version="1.4", xmlns="http://www.ivoa.net/xml/VOTable/v1.3"
    )
    resource = add(root, "RESOURCE")
    add(resource, "INFO", name="provenance", value=json.dumps(table.attrs))
    add(resource, "COOSYS", ID="icrs_frame", system="ICRS")
    element = add(resource, "TABLE", name=table.attrs.get("rows", "stars"), nrows=str(len(table)))
    for name, column in zip(table.columns, columns, strict=True):
        field = add(element, "FIELD", name=_printable(name))
        if column.dtype.kind == "S":
            field.attrib |= {"datatype": "char", "arraysize": str(column.itemsize)}
        elif column.dtype.kind == "V":
            field.attrib |= {"datatype": "unicodeChar", "arraysize": str(column.itemsize // 2)}
        else:
            field.set("datatype", _VO_TYPES[column.dtype.str[1:]])
        if unit := table.attrs.get("units", {}).get(name):
            field.set("unit", _vo_unit(unit))
        if name not in table.attrs.get("derived", ()) and (ucd := _ucd(name)):
            field.set("ucd", ucd)
        if name in ("ra", "dec"):
            field.set("ref", "icrs_frame")
        add(field, "DESCRIPTION").text = _printable(_meaning(table, name))
    add(add(add(element, "DATA"), "BINARY2"), "STREAM")
    ElementTree.indent(root, " ")
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, "unicode")


def _vo_unit(unit: str) -> str:
    """Spell a unit as a VOUnit. One that astropy cannot spell stays as it was stated."""
    from astropy.units import Unit

    try:
        return _VO_UNITS.get(unit) or str(Unit(unit).to_string("vounit"))
    except (ValueError, TypeError):
        return _printable(unit)


def _ucd(name: str) -> str | None:
    """Return a column's Unified Content Descriptor, by which programs know what it holds."""
    topic = describe(name).topic
    if name.startswith("e_") and topic != CARRIED and (value := _ucd(name[2:])):
        return f"stat.error;{value.removesuffix(';meta.main')}"
    return _UCDS.get(name) or _TOPIC_UCDS.get(topic)


def _printable(text: str) -> str:
    """Escape text if it has control characters, which XML cannot hold."""
    return text if text.isprintable() else _escaped(text)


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
    ".vot": _write_votable,
    ".votable": _write_votable,
}
