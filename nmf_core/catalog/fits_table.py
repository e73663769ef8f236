"""FITS tables, streamed: astropy would hold every column of a gzipped file in memory."""

import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from astropy.io import fits

from nmf_core.catalog.astropy_header import parse_astropy_header
from nmf_core.catalog.fits_columns import fits_columns
from nmf_core.catalog.table import NO_LIMIT, Batch, Field, SizeLimit, Table, unpacked
from nmf_core.errors import InputError

_YAML_BEGIN = "--BEGIN-ASTROPY-SERIALIZED-COLUMNS--"
_YAML_END = "--END-ASTROPY-SERIALIZED-COLUMNS--"
_YAML_WIDTH = 70


class FitsTable(Table):
    """The file's first table that has rows."""

    def __init__(self, path: Path, limit: SizeLimit = NO_LIMIT) -> None:
        super().__init__(path, limit)
        with unpacked(path) as (content, _):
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
                self.fields.append(Field(position, column.name, str(unit)))
        except (KeyError, TypeError, ValueError, fits.VerifyError) as error:
            raise InputError(f"the FITS table's header is damaged ({error})") from error

    def _read(self, fields: Sequence[Field]) -> Iterator[Batch]:
        row_bytes, rows = self._header["NAXIS1"], self._header["NAXIS2"]
        step, size = max(1, self._batch_bytes // row_bytes), self.path.stat().st_size
        columns = [self._columns[field.position] for field in fields]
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
            self._note_other_tables(len(list(self._tables_with_rows(content))))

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


def _units_in_comments(header: fits.Header) -> dict[str, str]:
    """Where astropy keeps the units that FITS lacks, such as the logarithm of an age."""
    comments = list(header.get("COMMENT", []))
    if _YAML_BEGIN not in comments:
        return {}
    cards = comments[comments.index(_YAML_BEGIN) + 1 : comments.index(_YAML_END)]
    # A longer card ends in a mark that its line goes on.
    text = "".join(c[:_YAML_WIDTH] if len(c) > _YAML_WIDTH else c + "\n" for c in cards)
    return parse_astropy_header(text.splitlines()).units
