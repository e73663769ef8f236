"""Delimited text. Cells stay text here, so that ids keep every digit."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from nmf_core.catalog.table import BATCH_BYTES, Batch, Field, Table, unpacked
from nmf_core.errors import InputError

_DELIMITERS = ",;\t|"
_BLANK = re.compile(rf'[\s"{_DELIMITERS}]*$')
# A spreadsheet's #N/A or #REF! in the first column is a cell, not a comment.
_COMMENT = re.compile(r'[\s"]*#(?!N/A|[A-Z/0]+[!?])')


class CsvTable(Table):
    """The first line that is neither blank nor a comment names the columns."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with unpacked(path) as (content, _), io.TextIOWrapper(content, "utf-8-sig") as text:
            for number, line in enumerate(text, start=1):
                if line.startswith("# %ECSV"):
                    # Read as plain CSV it would lose its units.
                    raise InputError("ECSV is not read; save the table as FITS or Parquet")
                if not (_BLANK.match(line) or _COMMENT.match(line)):
                    self._header_lines = number
                    break
            else:
                raise InputError("the file holds only blank lines and comments")
        if "\0" in line or len(line) > csv.field_size_limit():
            raise InputError("not FITS, Parquet or CSV saved as UTF-8")
        self._delimiter = max(_DELIMITERS, key=line.count)
        names = next(csv.reader([line], delimiter=self._delimiter, skipinitialspace=True))
        self.fields = [Field(position, name.strip()) for position, name in enumerate(names)]

    def batches(self, fields: Sequence[Field]) -> Iterator[Batch]:
        size, comments = self.path.stat().st_size, 0
        with unpacked(self.path) as (content, file), io.TextIOWrapper(content, "utf-8-sig") as text:
            for _ in range(self._header_lines):
                text.readline()
            while lines := text.readlines(BATCH_BYTES):
                filled = [line for line in lines if not _BLANK.match(line)]
                rows = [line for line in filled if not _COMMENT.match(line)]
                comments += len(filled) - len(rows)
                if rows:
                    yield Batch(self._split(rows, fields), file.tell() / size)
        if comments:
            self.notes.append(f"lines below the header skipped as # comments: {comments:,}")

    def _split(self, rows: list[str], fields: Sequence[Field]) -> list[pa.Array]:
        ragged = []

        def refuse(row: pyarrow.csv.InvalidRow) -> str:
            ragged.append(row)
            return "skip"

        content = "".join(rows).encode()
        wanted = [str(field.position) for field in fields]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                column_names=[str(field.position) for field in self.fields],
                block_size=len(content) + 1,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(delimiter=self._delimiter, invalid_row_handler=refuse),
            pyarrow.csv.ConvertOptions(
                include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())
            ),
        )
        if ragged:
            raise InputError(
                f"the header has {len(self.fields)} columns, but the row that starts "
                f"{ragged[0].text[:40]!r} has {ragged[0].actual_columns}; the file may be "
                "truncated, or a cell may hold an unquoted separator"
            )
        if table.num_rows != len(rows):
            raise InputError("a quoted cell runs over several lines, or a quote is never closed")
        return [column.combine_chunks() for column in table.columns]
