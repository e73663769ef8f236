"""Reading Excel workbooks, whose sheets hold titles, units and footers as delimited text does."""

import csv
import io
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

from nmf_core.errors import InputError
from nmf_core.io.delimited_text import CsvReader
from nmf_core.io.table_reader import NO_LIMIT, HeaderTest, SizeLimit, open_unpacked

_LARGEST_EXACT = 10**15
"""A spreadsheet keeps 15 digits of a number."""


class WorkbookReader(CsvReader):
    """Reads one sheet of an .xlsx file. openpyxl reads the cells, which then pass as CSV."""

    def __init__(self, path: Path, limit: SizeLimit = NO_LIMIT) -> None:
        with _workbook(path, limit) as book:
            sheets = {sheet.title: _as_csv(sheet, limit) for sheet in book.worksheets}
        self._sheets = {title: text for title, text in sheets.items() if text.strip()}
        if not self._sheets:
            raise InputError("the workbook is empty")
        self._title = next(iter(self._sheets))
        # The first sheet may be a description, and a fault in it matters only if it is chosen.
        with suppress(InputError):
            super().__init__(path, limit)

    def choose_table(self, is_wanted: HeaderTest) -> None:
        """Take the first sheet that has a header and is wanted, or else the first sheet."""
        self._title = next(
            (title for title in self._sheets if self._has_header(title, is_wanted)), self._title
        )
        self._read_header()
        if len(self._sheets) > 1:
            self._note(f"of its {len(self._sheets)} sheets, only {self._title!r} was read")

    def _has_header(self, title: str, is_wanted: HeaderTest) -> bool:
        try:
            return is_wanted(self._find_header(io.StringIO(self._sheets[title])).fields)
        except InputError:
            return False

    def _opened(self) -> AbstractContextManager[tuple[IO[str], IO[bytes]]]:
        return nullcontext((io.StringIO(self._sheets[self._title]), io.BytesIO()))


@contextmanager
def _workbook(path: Path, limit: SizeLimit) -> Iterator[Any]:
    import openpyxl  # slow to import

    with open_unpacked(path) as (content, _):
        packed = io.BytesIO(content.read())
    try:
        with zipfile.ZipFile(packed) as archive:
            if "[Content_Types].xml" not in archive.namelist():
                raise InputError("this is a zip archive, and no Excel workbook; unpack it first")
            limit.check(unpacked_bytes=sum(part.file_size for part in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            yield openpyxl.load_workbook(packed, read_only=True, data_only=True)
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        LookupError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"truncated or damaged, as a zip archive or workbook ({error})") from error


def _as_csv(sheet: Any, limit: SizeLimit) -> str:
    """Return a sheet's cells as text, with every row as wide as the widest."""
    sheet.reset_dimensions()  # the stated size may be wrong, or count cells that are only coloured
    rows, width, size = [], 0, 0
    for cells in sheet.iter_rows(values_only=True):
        row = [_cell_text(cell) for cell in cells]
        while row and not row[-1]:
            row.pop()
        rows.append(row)
        width, size = max(width, len(row)), size + sum(map(len, row)) + len(cells)
        limit.check(rows=len(rows) // 2, columns=width, unpacked_bytes=size + width * len(rows))
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(row + [""] * (width - len(row)) for row in rows)
    return text.getvalue()


def _cell_text(cell: object) -> str:
    if isinstance(cell, int | float) and abs(cell) >= _LARGEST_EXACT:
        return f"{cell:.14E}"  # as the spreadsheet shows it, so that a rounded id is noticed
    return "" if cell is None else " ".join(str(cell).split())
