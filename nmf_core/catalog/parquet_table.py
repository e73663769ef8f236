"""Parquet tables, with the units that Arrow, astropy or TOPCAT wrote into them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.parquet as pq

from nmf_core.catalog.astropy_header import parse_astropy_header
from nmf_core.catalog.table import BATCH_BYTES, Batch, Field, Table, unpacked
from nmf_core.errors import InputError


class ParquetTable(Table):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._opened() as file:
            schema = file.schema_arrow
            units = _units(schema, file.metadata.metadata or {})
        self.fields = [Field(i, name, units.get(name, "")) for i, name in enumerate(schema.names)]

    def _read(self, fields: Sequence[Field]) -> Iterator[Batch]:
        names = [field.name for field in fields]
        done, step = 0, max(1, BATCH_BYTES // (8 * len(names)))
        with self._opened() as file:
            for batch in file.iter_batches(step, columns=names):
                done += batch.num_rows
                yield Batch([batch[name] for name in names], done / file.metadata.num_rows)

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        with unpacked(self.path) as (content, file):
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
