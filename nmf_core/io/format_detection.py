"""Choosing the reader for a file by its content, and explaining files that cannot be read."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import pyarrow as pa
from isal import isal_zlib

from nmf_core.errors import InputError
from nmf_core.io.archive_tables import (
    FixedWidthReader,
    VoTableReader,
    find_readme,
    has_byte_description,
)
from nmf_core.io.binary_tables import FitsReader, ParquetReader, RecordArrayReader
from nmf_core.io.delimited_text import CsvReader, EcsvReader
from nmf_core.io.memory_table import CatalogSource, MemoryReader, MemoryTable
from nmf_core.io.table_reader import (
    NO_LIMIT,
    START_BYTES,
    HeaderTest,
    SizeLimit,
    TableReader,
    open_unpacked,
)
from nmf_core.io.workbooks import WorkbookReader

_GZIP_ERROR = cast(type[Exception], isal_zlib.error)  # its stubs call it an instance
_DAMAGE = (OSError, EOFError, UnicodeError, _GZIP_ERROR, csv.Error, pa.ArrowException)
_CLAIMS = {".fits": "FITS", ".fit": "FITS", ".parquet": "Parquet"}
_RESAVE = "save the table as FITS, Parquet or CSV"
_NOT_READ = {
    rb"(?is)\s*(<\?xml.*?)?<(!doctype html|html|head|body)": "a web page; download the table again",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the table with git lfs pull",
    rb"\xd0\xcf\x11\xe0": "an old kind of workbook; save it as .xlsx or CSV",
    rb"(?s)BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|\x1f\x8b|.{257}ustar": "an archive; unpack it first",
    rb"\x89HDF": f"HDF5; {_RESAVE}",
    rb"\x89PNG|\xff\xd8\xff": f"a picture; {_RESAVE}",
    rb"\s*<\?xml": f"XML, but not a VOTable; {_RESAVE}",
    rb"%PDF": f"a PDF; {_RESAVE}",
    rb"\s*(\{\s*\"|\[\s*[\[{])": f"JSON; {_RESAVE}",
    rb"\xff\xfe|\xfe\xff|([ -~]\0){4}": "UTF-16 text; save it as UTF-8",
}


def open_table(
    path: CatalogSource, limit: SizeLimit = NO_LIMIT, is_wanted: HeaderTest = bool
) -> TableReader:
    """Read a table's header, with the reader that suits the file's content whatever its name.

    Parameters
    ----------
    path : Path or MemoryTable
        A local file, which may be gzipped, or a table in memory.
    limit : SizeLimit, optional
        A larger table raises `TableTooLargeError`, here or while its batches are read.
    is_wanted : callable, optional
        Of several tables in the file, the first whose columns pass this test is read.

    Returns
    -------
    TableReader
        Its `fields` describe the columns, and its `batches` yields the rows.
    """
    if isinstance(path, MemoryTable):
        return MemoryReader(path, limit)
    reader = _reader_for(path)
    if limit != NO_LIMIT:
        limit.check_file(path, is_text=reader in (CsvReader, EcsvReader, FixedWidthReader))
    table = reader(path, limit)
    table.choose_table(is_wanted)
    limit.check(columns=len(table.fields))
    return table


def _reader_for(path: Path) -> type[TableReader]:
    if path.exists() and not path.is_file():
        raise InputError(f"this is a {'folder' if path.is_dir() else 'pipe or device'}, not a file")
    with open_unpacked(path) as (content, _):
        start = content.read(START_BYTES).removeprefix(b"\xef\xbb\xbf")
    if not start:
        raise InputError("the file is empty")
    if start.startswith(b"SIMPLE  ="):
        return FitsReader
    if start.startswith(b"PAR1"):
        return ParquetReader
    if start.startswith(b"\x93NUMPY"):
        return RecordArrayReader
    if start.startswith(b"PK\x03\x04"):
        return WorkbookReader
    if re.match(rb"(?s)\s*(?=<).*?<(\w+:)?VOTABLE", start):
        return VoTableReader
    if re.match(rb"\s*# %ECSV", start):
        return EcsvReader
    for signature, kind in _NOT_READ.items():
        if re.match(signature, start):
            raise InputError(f"this is {kind}")
    if claimed := _CLAIMS.get(Path(path.name.lower().removesuffix(".gz")).suffix):
        raise InputError(f"not a {claimed} file, despite its name: it starts with {start[:16]!r}")
    if b"\0" in start:
        raise InputError(f"it holds NUL bytes, so it is damaged or not text; {_RESAVE}")
    return FixedWidthReader if has_byte_description(start) or find_readme(path) else CsvReader


@contextmanager
def file_errors(source: CatalogSource) -> Iterator[None]:
    """Turn a failure to read or use `source` into one line that starts with its name."""
    path = source if isinstance(source, Path) else Path(source.name)
    try:
        yield
    except InputError as error:
        error.prefix(f"{path.name or path}: ")
        raise
    except FileNotFoundError as error:
        address = re.match(r"\w{2,}:/", path.as_posix())
        hint = "; addresses are not opened, so download it first" if address else ""
        raise InputError(f"{path}: no such file{hint}") from error
    except MemoryError:
        raise
    except _DAMAGE as error:
        if cause := getattr(error, "strerror", None):
            raise InputError(f"{path}: cannot be read: {cause}") from error
        detail = " ".join(str(error).split())
        raise InputError(f"{path.name}: truncated or damaged ({detail})") from error
