"""Reading Parquet tables, with the units that Arrow, astropy or TOPCAT wrote into them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.parquet as pq

from nmf_core.errors import InputError
from nmf_core.io.table_reader import (
    NO_LIMIT,
    FileColumn,
    RowBatch,
    SizeLimit,
    TableReader,
    open_unpacked,
    parse_astropy_header,
)


class ParquetReader(TableReader):
    """Reads one Parquet file."""

    def __init__(self, path: Path, limit: SizeLimit = NO_LIMIT) -> None:
        super().__init__(path, limit)
        with self._opened() as file:
            limit.check(rows=file.metadata.num_rows, columns=file.metadata.num_columns)
            schema = file.schema_arrow
            units = _units(schema, file.metadata.metadata or {})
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
                raise InputError(f"column {field.name} holds arrays, not one value for each star")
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


def _units(schema: pa.Schema, metadata: dict[bytes, bytes]) -> dict[str, str]:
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
