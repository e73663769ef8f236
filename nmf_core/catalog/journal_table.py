"""The journals' machine-readable tables and VizieR's .dat files: columns of fixed width."""

import re
import warnings
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from string import digits
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nmf_core.catalog import cells
from nmf_core.catalog.table import (
    NO_LIMIT,
    START_BYTES,
    Batch,
    Field,
    SizeLimit,
    Table,
    decoded,
    unpacked,
)
from nmf_core.errors import InputError

_DESCRIPTION = r"(?im)(^|\r)Byte-by-byte Description"
_HEADER_BYTES = 1 << 20
_RULE = re.compile(r"(-{6,}|={7,})\s*$")
_SEXAGESIMAL = {"RAdeg": ("RAh", "RAm", "RAs"), "DEdeg": ("DEd", "DEm", "DEs", "DE-")}


def describes_bytes(start: bytes) -> bool:
    return bool(re.search(_DESCRIPTION.encode(), start))


def readme_of(path: Path) -> Path | None:
    """The ReadMe beside `path`, if it describes that file's bytes."""
    for readme in (path.with_name("ReadMe"), path.with_name("ReadMe.txt")):
        if readme.is_file() and _section(_lines(readme), path):
            return readme
    return None


class JournalTable(Table):
    """astropy parses the description. The cells stay text, as in delimited files."""

    def __init__(self, path: Path, limit: SizeLimit = NO_LIMIT) -> None:
        super().__init__(path, limit)
        with unpacked(path) as (content, _):
            readme = None if describes_bytes(content.read(START_BYTES)) else readme_of(path)
        if readme:
            lines = _lines(readme)
            self._columns = _described(_section(lines, path))
            self._skipped, self._promised = 0, _records(lines, path)
            self._note(f"its columns were taken from {readme.name}")
        else:
            lines = _lines_to_last_rule(path)
            self._columns = _described(lines)
            self._skipped, self._promised = len(lines), None
        self.fields = [Field(i, c.name, _unit(c)) for i, c in enumerate(self._columns.values())]
        for name, parts in _SEXAGESIMAL.items():
            if name not in self._columns and set(parts) <= set(self._columns):
                self.fields.append(Field(len(self.fields), name, "deg"))

    def _read(self, fields: Sequence[Field]) -> Iterator[Batch]:
        size, count = self.path.stat().st_size, 0
        with decoded(self.path) as (text, file):
            for _ in range(self._skipped):
                text.readline()
            while lines := text.readlines(self._batch_bytes):
                if filled := [line for line in lines if line.strip()]:
                    count += len(filled)
                    self._note_unended(filled[-1])
                    rows = pc.utf8_rtrim_whitespace(pa.array(filled))
                    self._check_alignment(rows, filled[-1])
                    yield Batch([self._cells(rows, f.name) for f in fields], file.tell() / size)
        if self._promised not in (None, count):
            raise InputError(
                f"truncated or edited: it has {count:,} rows; its ReadMe says {self._promised:,}"
            )

    def _check_alignment(self, rows: pa.Array, last: str) -> None:
        """A shifted or shortened row would otherwise give parts of numbers."""
        columns = self._columns.values()
        if not last.endswith("\n") and any(c.start < len(last) < c.end for c in columns):
            raise InputError("truncated: its last row ends within a column")
        if row := cells.first_match(rows, "\t"):
            raise InputError(f"the row that starts {row[:40]!r} has tabs in place of spaces")
        used = {position for column in columns for position in range(column.start, column.end)}
        for column in (column for column in columns if column.raw_type[0] != "A"):
            # Between whole numbers, a dash or a point may only be punctuation, as in a date.
            spilt = pa.array(list(digits if column.raw_type[0] == "I" else digits + "-."))
            for gap in {max(0, column.start - 1), column.end} - used:
                beside = pc.utf8_slice_codeunits(rows, gap, gap + 1)
                if len(shifted := rows.filter(pc.is_in(beside, spilt))):
                    raise InputError(
                        f"the row that starts {shifted[0].as_py()[:40]!r} runs past the bytes "
                        f"described for {column.name}; correct its spacing or the description"
                    )

    def _cells(self, rows: pa.Array, name: str) -> pa.Array:
        if name not in self._columns:
            return self._degrees(rows, name)
        column = self._columns[name]
        text = pc.utf8_slice_codeunits(rows, column.start, column.end)
        return cells.without_null(text, getattr(column, "null", None))

    def _degrees(self, rows: pa.Array, name: str) -> pa.Array:
        whole, minutes, seconds = (
            cells.numbers(self._cells(rows, part), part) for part in _SEXAGESIMAL[name][:3]
        )
        angle = whole + minutes / 60 + seconds / 3600
        if name == "RAdeg":
            return pa.array(15 * angle)
        south = pc.is_in(self._cells(rows, "DE-"), pa.array(["-", "−"]))
        return pa.array(np.where(south, -angle, angle))


def _lines(path: Path) -> list[str]:
    with decoded(path) as (text, _):
        return text.read().splitlines()


def _lines_to_last_rule(path: Path) -> list[str]:
    """The rows follow the rule that closes the description, or its notes."""
    with decoded(path) as (text, _):
        start = text.readlines(_HEADER_BYTES)
    rules = [number for number, line in enumerate(start, start=1) if _RULE.match(line)]
    lines = [line.rstrip() for line in start[: max(rules, default=0)]]
    descriptions = [n for n, line in enumerate(lines) if re.match(_DESCRIPTION, line)]
    if len(descriptions) > 1 or any(line.startswith("(End)") for line in start):
        raise InputError("this is a ReadMe, or several tables in one; give one table's file")
    if not descriptions or sum(rule > descriptions[0] for rule in rules) < 3:
        raise InputError("truncated: it ends within the description of its columns")
    return lines


def _section(readme: list[str], path: Path) -> list[str]:
    """The ReadMe from where it starts to describe this file; empty if it does not."""
    name = path.name.removesuffix(".gz")
    for number, line in enumerate(readme):
        patterns = re.split(r"[,\s]+", line.partition(":")[2])
        if re.match(_DESCRIPTION, line) and any(fnmatch(name, pattern) for pattern in patterns):
            return readme[number:]
    return []


def _records(readme: list[str], path: Path) -> int | None:
    entry = re.compile(rf"{re.escape(path.name.removesuffix('.gz'))}\s+\d+\s+(\d+)\s")
    return next((int(match[1]) for line in readme if (match := entry.match(line))), None)


def _described(lines: list[str]) -> dict[str, Any]:
    from astropy.io.ascii import Cds  # astropy is slow to import

    reader = Cds()
    try:
        with warnings.catch_warnings(action="ignore"):  # about units, which are judged if used
            reader.header.get_cols([line for line in lines if line.strip()])
    except (ValueError, IndexError) as error:
        raise InputError(f"its byte-by-byte description cannot be read ({error})") from error
    columns: dict[str, Any] = {}
    for column in reader.header.cols:
        # The label --- marks filler, and may repeat.
        if columns.setdefault(column.name, column) is not column and column.name != "---":
            raise InputError(f"2 columns are named {column.name}; keep one of them")
    return columns


def _unit(column: Any) -> str:
    return "" if column.unit is None else str(column.unit.to_string("cds"))
