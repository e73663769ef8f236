"""Where in a FITS table's row each column lies, and how it is encoded."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from astropy.io import fits
from numpy.typing import NDArray

from nmf_core.catalog import cells
from nmf_core.errors import InputError

_BITS = {"X": 1, "L": 8, "A": 8, "B": 8, "I": 16, "J": 32, "K": 64, "E": 32, "D": 64}
_BITS |= {"C": 64, "M": 128, "P": 64, "Q": 128}
_SCALARS = {"L": "S1", "B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "E": ">f4", "D": ">f8"}


@dataclass(frozen=True)
class FitsColumn(ABC):
    name: str
    offset: int
    form: str
    null: int | str | None
    scale: float
    zero: float

    @abstractmethod
    def decode(self, block: bytes, row_bytes: int) -> pa.Array: ...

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
        text = cells.without_null(text, None if self.null is None else str(self.null))
        if decimals and (value := cells.first_match(text, r"^[+-]?0*[1-9]\d*([EeDd].*)?$")):
            raise InputError(
                f"column {self.name} holds {value!r} in the format {self.form}, so its decimal "
                "point may be implied; save the table as binary FITS"
            )
        if (self.scale, self.zero) != (1, 0):
            return pa.array(cells.numbers(text, self.name) * self.scale + self.zero)
        return text


def fits_columns(header: fits.Header) -> Iterator[FitsColumn]:
    """Raises KeyError, TypeError or ValueError where the header is damaged."""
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
