"""Telling file formats apart, and explaining files that cannot be read."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from nmf_core.catalog.csv_table import CsvTable
from nmf_core.catalog.parquet_table import ParquetTable
from nmf_core.catalog.table import Table, unpacked
from nmf_core.errors import InputError

_BINARY_SUFFIXES = {".fits": "FITS", ".fit": "FITS", ".parquet": "Parquet"}


def open_table(path: Path) -> Table:
    """Go by the content, since catalogues do get published under the wrong extension."""
    if path.is_dir():
        raise InputError("this is a folder, not a FITS, Parquet or CSV file")
    with unpacked(path) as (content, _):
        start = content.read(16)
    if not start:
        raise InputError("the file is empty")
    if start.startswith(b"SIMPLE  ="):
        from nmf_core.catalog.fits_table import FitsTable  # astropy is slow to import

        return FitsTable(path)
    if start.startswith(b"PAR1"):
        return ParquetTable(path)
    if claimed := _BINARY_SUFFIXES.get(Path(path.name.lower().removesuffix(".gz")).suffix):
        raise InputError(f"not a {claimed} file, despite its name: it starts with {start!r}")
    return CsvTable(path)


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn a failure to read or use `path` into one line that starts with its name."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path.name or path}: {error}") from error
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name}: not FITS, Parquet or CSV saved as UTF-8") from error
    except MemoryError:
        raise
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        if cause := getattr(error, "strerror", None):
            raise InputError(f"{path}: cannot be read: {cause}") from error
        detail = " ".join(str(error).split())
        raise InputError(f"{path.name}: truncated or damaged ({detail})") from error
