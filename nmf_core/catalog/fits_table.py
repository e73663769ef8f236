"""FITS binary tables, streamed: astropy would hold every column of a gzipped file in memory."""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
from astropy.io import fits

from nmf_core.catalog.table import BATCH_BYTES, Batch, Field, Table, unpacked
from nmf_core.errors import InputError

_BITS = {"X": 1, "L": 8, "A": 8, "B": 8, "I": 16, "J": 32, "K": 64, "E": 32, "D": 64}
_BITS |= {"C": 64, "M": 128, "P": 64, "Q": 128}
_SCALARS = {"L": "S1", "B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "E": ">f4", "D": ">f8"}


@dataclass(frozen=True)
class _Storage:
    """Where in a row a column lies, and how it is encoded."""

    name: str
    offset: int
    code: str
    repeat: int
    null: int | None
    scale: float
    zero: float

    def decode(self, block: bytes, row_bytes: int) -> pa.Array:
        if self.code == "A":
            dtype = np.dtype(f"S{self.repeat}")
        elif self.code in _SCALARS and self.repeat == 1:
            dtype = np.dtype(_SCALARS[self.code])
        else:
            raise InputError(f"column {self.name} holds arrays, not one value for each star")
        strided = np.ndarray(len(block) // row_bytes, dtype, block, self.offset, (row_bytes,))
        values = strided.astype(dtype.newbyteorder("="))
        if self.code == "A":
            return pa.array(values)
        if self.code == "L":
            return pa.array(values == b"T", mask=values == b"")
        missing = None if self.null is None else values == self.null
        if (self.code, self.scale, self.zero) == ("K", 1, 2**63):
            # Unsigned ids: adding the zero point as a float would round them.
            values = values.view(np.uint64) ^ np.uint64(2**63)
        elif (self.scale, self.zero) != (1, 0):
            values = values.astype(np.float64) * self.scale + self.zero
        return pa.array(values, mask=missing)


class FitsTable(Table):
    """The file's first table that has rows."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with unpacked(path) as (content, _):
            header = next(self._tables_with_rows(content), None)
            self._start = content.tell()
        if header is None:
            raise InputError("the FITS file has no table with rows; it may be truncated")
        if header["XTENSION"] != "BINTABLE":
            raise InputError("the FITS table is an ASCII one; save it as a binary table or CSV")
        self._header = header
        try:
            self._storage = list(_storage(header))
            self.fields = [
                Field(position, column.name, str(header.get(f"TUNIT{position + 1}") or ""))
                for position, column in enumerate(self._storage)
            ]
        except (KeyError, TypeError, ValueError, fits.VerifyError) as error:
            raise InputError(f"the FITS table's header is damaged ({error})") from error

    def batches(self, fields: Sequence[Field]) -> Iterator[Batch]:
        row_bytes, rows = self._header["NAXIS1"], self._header["NAXIS2"]
        step, size = max(1, BATCH_BYTES // row_bytes), self.path.stat().st_size
        columns = [self._storage[field.position] for field in fields]
        with unpacked(self.path) as (content, file):
            content.seek(self._start)
            for first in range(0, rows, step):
                expected = min(step, rows - first) * row_bytes
                block = content.read(expected)
                if len(block) < expected:
                    found = first + len(block) // row_bytes
                    raise InputError(f"truncated: it ends after {found:,} of its {rows:,} rows")
                yield Batch([c.decode(block, row_bytes) for c in columns], file.tell() / size)
            # Going on to the end also makes gzip verify its checksum.
            content.seek(self._start + self._header.data_size_padded)
            if others := len(list(self._tables_with_rows(content))):
                self.notes.append(f"only the first of its {others + 1} tables with rows was read")

    def _tables_with_rows(self, content: IO[bytes]) -> Iterator[fits.Header]:
        """Walk the headers, pausing at the start of each table's data."""
        while (header := _next_header(content)) is not None:
            self.synthetic |= header.get("SYNTHETC") is True
            if header.get("XTENSION") in ("BINTABLE", "TABLE") and header.data_size:
                yield header
            content.seek(header.data_size_padded, os.SEEK_CUR)


def _next_header(content: IO[bytes]) -> fits.Header | None:
    if not content.peek(1).strip(b"\0 "):  # type: ignore[attr-defined]
        return None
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


def _storage(header: fits.Header) -> Iterator[_Storage]:
    offset = 0
    for number in range(1, header["TFIELDS"] + 1):
        form = re.match(r"\s*(\d*)([A-Z])", header[f"TFORM{number}"].upper())
        if form is None:
            raise ValueError(f"TFORM{number}")
        repeat, code = int(form[1] or 1), form[2]
        yield _Storage(
            name=str(header.get(f"TTYPE{number}", "")),
            offset=offset,
            code=code,
            repeat=repeat,
            null=header.get(f"TNULL{number}"),
            scale=header.get(f"TSCAL{number}", 1),
            zero=header.get(f"TZERO{number}", 0),
        )
        offset += (repeat * _BITS[code] + 7) // 8
    if offset != header["NAXIS1"]:
        raise ValueError("the columns' widths do not add up to NAXIS1")
