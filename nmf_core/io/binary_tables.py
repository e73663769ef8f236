"""Reading FITS and Parquet tables in blocks, with their units, and NumPy's record arrays.

astropy parses only the FITS headers, since it would hold every column of a gzipped file in memory.
It is slow to import, so the functions that need it import it.
"""

import io
import os
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from nmf_core.errors import ColumnError, InputError
from nmf_core.io.memory_table import MemoryReader, MemoryTable
from nmf_core.io.table_reader import (
    NO_LIMIT,
    FileColumn,
    HeaderTest,
    RowBatch,
    SizeLimit,
    TableReader,
    TableTooLargeError,
    first_match,
    open_unpacked,
    parse_astropy_header,
    parse_numbers,
    without_null,
)

if TYPE_CHECKING:
    from astropy.io import fits

_FITS_BITS = {"X": 1, "L": 8, "A": 8, "B": 8, "I": 16, "J": 32, "K": 64, "E": 32, "D": 64}
_FITS_BITS |= {"C": 64, "M": 128, "P": 64, "Q": 128}
_FITS_DTYPES = {"L": "S1", "B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "E": ">f4", "D": ">f8"}

_YAML_BEGIN = "--BEGIN-ASTROPY-SERIALIZED-COLUMNS--"
_YAML_END = "--END-ASTROPY-SERIALIZED-COLUMNS--"
_YAML_WIDTH = 70
_FITS_BLOCK_BYTES = 2880


class FitsReader(TableReader):
    """Reads a FITS table, binary or ASCII. Until another is chosen, it is the first with rows."""

    def __init__(self, path: Path, limit: SizeLimit = NO_LIMIT) -> None:
        super().__init__(path, limit)
        self._tables_before = 0
        with open_unpacked(path) as (content, _):
            header = next(self._tables_with_rows(content), None)
            if header is None:
                raise InputError("the FITS file has no table with rows; it may be truncated")
            self._header, self._start = header, content.tell()
        self._columns, self.fields = _fits_fields(header)

    def choose_table(self, is_wanted: HeaderTest) -> None:
        """Walk on through the headers only if the first table is not the one."""
        if not is_wanted(self.fields):
            with open_unpacked(self.path) as (content, _):
                for before, header in enumerate(self._tables_with_rows(content)):
                    columns, fields = _fits_fields(header)
                    if before and is_wanted(fields):
                        self._header, self._start = header, content.tell()
                        self._columns, self.fields, self._tables_before = columns, fields, before
                        break
        self.limit.check(rows=self._header.get("NAXIS2", 0))

    def _read(self, fields: Sequence[FileColumn]) -> Iterator[RowBatch]:
        row_bytes, rows = self._header["NAXIS1"], self._header["NAXIS2"]
        step, size = max(1, self._batch_bytes // row_bytes), self.path.stat().st_size
        columns = [self._columns[field.position] for field in fields]
        texts = self._variable_texts([c for c in columns if re.match(r"1?[PQ]A", c.form)])
        with open_unpacked(self.path) as (content, file):
            content.seek(self._start)
            for first in range(0, rows, step):
                expected = min(step, rows - first) * row_bytes
                block = content.read(expected)
                if len(block) < expected:
                    found = first + len(block) // row_bytes
                    raise InputError(f"truncated: it ends after {found:,} of its {rows:,} rows")
                cells = [
                    texts[c].slice(first, step) if c in texts else c.decode(block, row_bytes)
                    for c in columns
                ]
                yield RowBatch(cells, file.tell() / size)
            # Going on to the end also makes gzip verify its checksum.
            content.seek(self._start + self._header.data_size_padded)
            self._note_other_tables(self._tables_before, len(list(self._tables_with_rows(content))))

    def _variable_texts(self, columns: Sequence["_FitsColumn"]) -> dict["_FitsColumn", pa.Array]:
        """Have astropy read text of variable length, which lies in a heap after the rows."""
        from astropy.io import fits

        if not columns:
            return {}
        with open_unpacked(self.path) as (content, _):
            content.seek(self._start)
            data = content.read(self._header.data_size_padded)
        if len(data) < self._header.data_size:
            raise InputError("truncated: it ends within its table")
        rows = fits.BinTableHDU.fromstring(self._header.tostring().encode() + data).data
        # Many cells can point to one long text.
        lengths = [np.asarray(rows)[column.name][:, 0].astype(float) for column in columns]
        self.limit.check(unpacked_bytes=int(np.abs(lengths).sum()))
        try:
            return {
                column: pa.array(["".join(np.asarray(cell)) for cell in rows[column.name]])
                for column in columns
            }
        except (TypeError, ValueError) as error:
            raise InputError(f"its text of variable length is damaged ({error})") from error

    def _tables_with_rows(self, content: IO[bytes]) -> Iterator["fits.Header"]:
        """Walk the headers, pausing at the start of each table's data."""
        while (header := _next_header(content, self.limit)) is not None:
            self.synthetic |= header.get("SYNTHETC") is True
            if header.get("XTENSION") in ("BINTABLE", "TABLE") and header.data_size:
                yield header
            content.seek(header.data_size_padded, os.SEEK_CUR)


class ParquetReader(TableReader):
    """Reads one Parquet file."""

    def __init__(self, path: Path, limit: SizeLimit = NO_LIMIT) -> None:
        super().__init__(path, limit)
        with self._opened() as file:
            limit.check(rows=file.metadata.num_rows, columns=file.metadata.num_columns)
            schema = file.schema_arrow
            units = _parquet_units(schema, file.metadata.metadata or {})
        self.fields = [
            FileColumn(i, name, units.get(name, "")) for i, name in enumerate(schema.names)
        ]

    def _read(self, fields: Sequence[FileColumn]) -> Iterator[RowBatch]:
        names = [field.name for field in fields]
        done, step = 0, max(1, self._batch_bytes // (8 * len(names)))
        with self._opened() as file:
            if self.limit != NO_LIMIT:
                step = min(step, self._safe_step(file, names))
            for batch in file.iter_batches(step, columns=names):
                done += batch.num_rows
                yield RowBatch([batch[name] for name in names], done / file.metadata.num_rows)

    def _safe_step(self, file: pq.ParquetFile, names: Sequence[str]) -> int:
        """Return how many rows are sure to fit the limit once they are decoded."""
        for field in file.schema_arrow:
            if field.name in names and pa.types.is_nested(field.type):
                raise ColumnError(field.name, "holds arrays, not one value for each star")
        groups = [file.metadata.row_group(n) for n in range(file.num_row_groups)]
        size = widest_row = 0
        for position, column in enumerate(file.schema):
            if column.path in names:
                sizes = [group.column(position).total_uncompressed_size for group in groups]
                size += sum(sizes)
                # A text that is stored once can fill every row, but is no longer than its chunk.
                is_text = column.physical_type == "BYTE_ARRAY"
                widest_row += max(sizes, default=0) if is_text else max(column.length, 8)
        self.limit.check(unpacked_bytes=max(size, widest_row))
        return self.limit.unpacked_bytes // max(widest_row, 1)

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        with open_unpacked(self.path) as (content, file):
            # Never a name, which pyarrow may take for the address of a remote store.
            source = (
                pa.OSFile(str(self.path)) if content is file else pa.BufferReader(content.read())
            )
        with source:
            yield pq.ParquetFile(source, pre_buffer=False, page_checksum_verification=True)


class RecordArrayReader(MemoryReader):
    """Reads a NumPy .npy file of records. Pickled objects are never loaded."""

    def __init__(self, path: Path, limit: SizeLimit = NO_LIMIT) -> None:
        from astropy.table import Table

        try:
            with open_unpacked(path) as (content, _):
                records = np.lib.format.read_array(io.BytesIO(content.read()), allow_pickle=False)
        except (ValueError, MemoryError) as error:  # a damaged header can promise any size
            raise InputError(f"truncated, damaged or not of plain values ({error})") from error
        if not records.dtype.names or records.ndim != 1:
            raise InputError("this NumPy array has no named columns; save a record array")
        limit.check(rows=len(records), columns=len(records.dtype.names))
        super().__init__(MemoryTable(Table(records, copy=False), path.name), limit)


@dataclass(frozen=True)
class _FitsColumn(ABC):
    """Where a column lies in a FITS table's rows, and how it is encoded."""

    name: str
    offset: int
    form: str
    null: int | str | None
    scale: float
    zero: float

    @abstractmethod
    def decode(self, block: bytes, row_bytes: int) -> pa.Array:
        """Return the column's cells from a block of whole rows."""

    def _stored(self, block: bytes, row_bytes: int, dtype: str) -> NDArray[Any]:
        strided = np.ndarray(len(block) // row_bytes, dtype, block, self.offset, (row_bytes,))
        return strided.astype(strided.dtype.newbyteorder("="))


class _BinaryColumn(_FitsColumn):
    def decode(self, block: bytes, row_bytes: int) -> pa.Array:
        repeat, code = _binary_form(self.form)
        if not repeat:
            return pa.nulls(len(block) // row_bytes, pa.string())
        if code == "A":
            return pa.array(self._stored(block, row_bytes, f"S{repeat}"))
        if (repeat, code) == (1, "X"):
            return pa.array(self._stored(block, row_bytes, "u1") >= 0x80)
        if code not in _FITS_DTYPES or repeat > 1:
            raise ColumnError(self.name, "holds arrays, not one value for each star")
        values = self._stored(block, row_bytes, _FITS_DTYPES[code])
        if code == "L":
            return pa.array(values == b"T", mask=values == b"")
        missing = None if self.null is None else values == self.null
        if (code, self.scale, self.zero) == ("K", 1, 2**63):
            # Unsigned ids: adding the zero point as a float would round them.
            values = values.view(np.uint64) ^ np.uint64(2**63)
        elif (self.scale, self.zero) != (1, 0):
            values = values.astype(np.float64) * self.scale + self.zero
        return pa.array(values, mask=missing)


class _AsciiColumn(_FitsColumn):
    def decode(self, block: bytes, row_bytes: int) -> pa.Array:
        width, decimals = _ascii_form(self.form)
        text = pa.array(self._stored(block, row_bytes, f"S{width}")).cast(pa.string())
        text = without_null(text, None if self.null is None else str(self.null))
        if decimals and (value := first_match(text, r"^[+-]?0*[1-9]\d*([EeDd].*)?$")):
            raise ColumnError(
                self.name,
                f"holds {value!r} in the format {self.form}, so its decimal "
                "point may be implied; save the table as binary FITS",
            )
        if (self.scale, self.zero) != (1, 0):
            return pa.array(parse_numbers(text, self.name) * self.scale + self.zero)
        return text


def _fits_fields(header: "fits.Header") -> tuple[list[_FitsColumn], list[FileColumn]]:
    """Return how each of a table's columns is stored, and its name and unit."""
    from astropy.io import fits

    try:
        columns, units = list(_fits_columns(header)), _units_in_comments(header)
        return columns, [
            FileColumn(n, c.name, str(header.get(f"TUNIT{n + 1}") or units.get(c.name, "")))
            for n, c in enumerate(columns)
        ]
    except (KeyError, TypeError, ValueError, fits.VerifyError) as error:
        raise InputError(f"the FITS table's header is damaged ({error})") from error


def _fits_columns(header: "fits.Header") -> Iterator[_FitsColumn]:
    """Yield a table's columns. A damaged header raises KeyError, TypeError or ValueError."""
    binary, end = header["XTENSION"] == "BINTABLE", 0
    for number in range(1, header["TFIELDS"] + 1):
        form = str(header[f"TFORM{number}"]).strip().upper()
        if binary:
            repeat, code = _binary_form(form)
            offset, end = end, end + (repeat * _FITS_BITS[code] + 7) // 8
        else:
            offset = header[f"TBCOL{number}"] - 1
            end = offset + _ascii_form(form)[0]
        if not 0 <= offset <= end <= header["NAXIS1"]:
            raise ValueError(f"column {number} lies outside the row")
        yield (_BinaryColumn if binary else _AsciiColumn)(
            name=str(header.get(f"TTYPE{number}", "")),
            offset=offset,
            form=form,
            null=header.get(f"TNULL{number}"),
            scale=float(header.get(f"TSCAL{number}", 1)),
            zero=float(header.get(f"TZERO{number}", 0)),
        )
    if binary and end != header["NAXIS1"]:
        raise ValueError("the columns' widths do not add up to NAXIS1")


def _binary_form(form: str) -> tuple[int, str]:
    if not (parts := re.match(r"(\d*)([A-Z])", form)):
        raise ValueError(f"unknown format {form!r}")
    return int(parts[1] or 1), parts[2]


def _ascii_form(form: str) -> tuple[int, int]:
    if not (parts := re.fullmatch(r"[AIFED]([1-9]\d*)(?:\.(\d+))?", form)):
        raise ValueError(f"unknown format {form!r}")
    return int(parts[1]), int(parts[2] or 0)


def _next_header(content: IO[bytes], limit: SizeLimit) -> "fits.Header | None":
    from astropy.io import fits

    if not content.peek(1).strip(b"\0 "):  # type: ignore[attr-defined]
        return None
    if limit != NO_LIMIT:
        content = io.BytesIO(_header_blocks(content, limit))
    try:
        with warnings.catch_warnings(action="ignore"):  # about cards that break the standard
            header = fits.Header.fromfile(content)
            for keyword in ("XTENSION", "SYNTHETC"):
                header.get(keyword)  # cards are parsed, and found to be damaged, on first use
        if header.data_size < 0:
            raise ValueError("negative size")
    except (KeyError, TypeError, ValueError, fits.VerifyError) as error:
        raise InputError("truncated or damaged within a FITS header") from error
    return header


def _header_blocks(content: IO[bytes], limit: SizeLimit) -> bytes:
    """Read up to the END card. astropy would take several times a huge header's size."""
    blocks = bytearray()
    while block := content.read(_FITS_BLOCK_BYTES):
        blocks += block
        if re.match(rb"(?s)(.{80})*END[ \0]", block):
            break
        if len(blocks) > _FITS_BLOCK_BYTES * max(limit.columns, 100):
            raise TableTooLargeError(f"a header is longer than {limit.columns:,} columns need")
    return bytes(blocks)


def _units_in_comments(header: "fits.Header") -> dict[str, str]:
    """Where astropy keeps the units that FITS lacks, such as the logarithm of an age."""
    comments = list(header.get("COMMENT", []))
    if _YAML_BEGIN not in comments:
        return {}
    cards = comments[comments.index(_YAML_BEGIN) + 1 : comments.index(_YAML_END)]
    # A longer card ends in a mark that its line goes on.
    text = "".join(c[:_YAML_WIDTH] if len(c) > _YAML_WIDTH else c + "\n" for c in cards)
    return parse_astropy_header(text.splitlines()).units


def _parquet_units(schema: pa.Schema, metadata: dict[bytes, bytes]) -> dict[str, str]:
    stated = [
        (field.name, value.decode())
        for field in schema
        for key, value in (field.metadata or {}).items()
        if key.lower() in (b"unit", b"units")
    ]
    if text := metadata.get(b"table_meta_yaml"):
        stated += parse_astropy_header(text.decode().splitlines()).units.items()
    if text := metadata.get(b"IVOA.VOTable-Parquet.content"):
        try:
            described = ElementTree.fromstring(text).iterfind(".//{*}FIELD")
        except ElementTree.ParseError as error:
            raise InputError("its VOTable header, which holds the units, is damaged") from error
        stated += [(field.get("name", ""), field.get("unit", "")) for field in described]
    return {name: unit for name, unit in stated if unit}
