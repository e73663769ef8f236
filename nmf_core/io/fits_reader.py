"""Reading FITS tables in blocks: astropy would hold every column of a gzipped file in memory."""

import io
import os
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from astropy.io import fits
from numpy.typing import NDArray

from nmf_core.errors import InputError
from nmf_core.io.cell_parsing import first_match, parse_numbers, without_null
from nmf_core.io.table_reader import (
    NO_LIMIT,
    FileColumn,
    RowBatch,
    SizeLimit,
    TableReader,
    TableTooLargeError,
    open_unpacked,
    parse_astropy_header,
)

_BITS = {"X": 1, "L": 8, "A": 8, "B": 8, "I": 16, "J": 32, "K": 64, "E": 32, "D": 64}
_BITS |= {"C": 64, "M": 128, "P": 64, "Q": 128}
_SCALARS = {"L": "S1", "B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "E": ">f4", "D": ">f8"}

_YAML_BEGIN = "--BEGIN-ASTROPY-SERIALIZED-COLUMNS--"
_YAML_END = "--END-ASTROPY-SERIALIZED-COLUMNS--"
_YAML_WIDTH = 70
_BLOCK_BYTES = 2880


@dataclass(frozen=True)
class FitsColumn(ABC):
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


class _BinaryColumn(FitsColumn):
    def decode(self, block: bytes, row_bytes: int) -> pa.Array:
        repeat, code = _binary_form(self.form)
        if not repeat:
            return pa.nulls(len(block) // row_bytes, pa.string())
        if code == "A":
            return pa.array(self._stored(block, row_bytes, f"S{repeat}"))
        if (repeat, code) == (1, "X"):
            return pa.array(self._stored(block, row_bytes, "u1") >= 0x80)
        if code not in _SCALARS or repeat > 1:
            raise InputError(f"column {self.name} holds arrays, not one value for each star")
        values = self._stored(block, row_bytes, _SCALARS[code])
        if code == "L":
            return pa.array(values == b"T", mask=values == b"")
        missing = None if self.null is None else values == self.null
        if (code, self.scale, self.zero) == ("K", 1, 2**63):
            # Unsigned ids: adding the zero point as a float would round them.
            values = values.view(np.uint64) ^ np.uint64(2**63)
        elif (self.scale, self.zero) != (1, 0):
            values = values.astype(np.float64) * self.scale + self.zero
        return pa.array(values, mask=missing)


class _AsciiColumn(FitsColumn):
    def decode(self, block: bytes, row_bytes: int) -> pa.Array:
        width, decimals = _ascii_form(self.form)
        text = pa.array(self._stored(block, row_bytes, f"S{width}")).cast(pa.string())
        text = without_null(text, None if self.null is None else str(self.null))
        if decimals and (value := first_match(text, r"^[+-]?0*[1-9]\d*([EeDd].*)?$")):
            raise InputError(
                f"column {self.name} holds {value!r} in the format {self.form}, so its decimal "
                "point may be implied; save the table as binary FITS"
            )
        if (self.scale, self.zero) != (1, 0):
            return pa.array(parse_numbers(text, self.name) * self.scale + self.zero)
        return text


def fits_columns(header: fits.Header) -> Iterator[FitsColumn]:
    """Yield a table's columns. A damaged header raises KeyError, TypeError or ValueError."""
    binary, end = header["XTENSION"] == "BINTABLE", 0
    for number in range(1, header["TFIELDS"] + 1):
        form = str(header[f"TFORM{number}"]).strip().upper()
        if binary:
            repeat, code = _binary_form(form)
            offset, end = end, end + (repeat * _BITS[code] + 7) // 8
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


class FitsReader(TableReader):
    """Reads a FITS file's first table that has rows, binary or ASCII."""

    def __init__(self, path: Path, limit: SizeLimit = NO_LIMIT) -> None:
        super().__init__(path, limit)
        with open_unpacked(path) as (content, _):
            header = next(self._tables_with_rows(content), None)
            self._start = content.tell()
        if header is None:
            raise InputError("the FITS file has no table with rows; it may be truncated")
        self._header = header
        limit.check(rows=header.get("NAXIS2", 0))
        try:
            self._columns = list(fits_columns(header))
            units = _units_in_comments(header)
            for position, column in enumerate(self._columns):
                unit = header.get(f"TUNIT{position + 1}") or units.get(column.name, "")
                self.fields.append(FileColumn(position, column.name, str(unit)))
        except (KeyError, TypeError, ValueError, fits.VerifyError) as error:
            raise InputError(f"the FITS table's header is damaged ({error})") from error

    def _read(self, fields: Sequence[FileColumn]) -> Iterator[RowBatch]:
        row_bytes, rows = self._header["NAXIS1"], self._header["NAXIS2"]
        step, size = max(1, self._batch_bytes // row_bytes), self.path.stat().st_size
        columns = [self._columns[field.position] for field in fields]
        with open_unpacked(self.path) as (content, file):
            content.seek(self._start)
            for first in range(0, rows, step):
                expected = min(step, rows - first) * row_bytes
                block = content.read(expected)
                if len(block) < expected:
                    found = first + len(block) // row_bytes
                    raise InputError(f"truncated: it ends after {found:,} of its {rows:,} rows")
                yield RowBatch([c.decode(block, row_bytes) for c in columns], file.tell() / size)
            # Going on to the end also makes gzip verify its checksum.
            content.seek(self._start + self._header.data_size_padded)
            self._note_other_tables(len(list(self._tables_with_rows(content))))

    def _tables_with_rows(self, content: IO[bytes]) -> Iterator[fits.Header]:
        """Walk the headers, pausing at the start of each table's data."""
        while (header := _next_header(content, self.limit)) is not None:
            self.synthetic |= header.get("SYNTHETC") is True
            if header.get("XTENSION") in ("BINTABLE", "TABLE") and header.data_size:
                yield header
            content.seek(header.data_size_padded, os.SEEK_CUR)


def _next_header(content: IO[bytes], limit: SizeLimit) -> fits.Header | None:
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
    while block := content.read(_BLOCK_BYTES):
        blocks += block
        if re.match(rb"(?s)(.{80})*END[ \0]", block):
            break
        if len(blocks) > _BLOCK_BYTES * max(limit.columns, 100):
            raise TableTooLargeError(f"a header is longer than {limit.columns:,} columns need")
    return bytes(blocks)


def _units_in_comments(header: fits.Header) -> dict[str, str]:
    """Where astropy keeps the units that FITS lacks, such as the logarithm of an age."""
    comments = list(header.get("COMMENT", []))
    if _YAML_BEGIN not in comments:
        return {}
    cards = comments[comments.index(_YAML_BEGIN) + 1 : comments.index(_YAML_END)]
    # A longer card ends in a mark that its line goes on.
    text = "".join(c[:_YAML_WIDTH] if len(c) > _YAML_WIDTH else c + "\n" for c in cards)
    return parse_astropy_header(text.splitlines()).units
