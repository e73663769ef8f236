"""Parquet tables, with the units that Arrow, astropy or TOPCAT wrote into them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nmf_core.catalog.table import BATCH_BYTES, Batch, Field, Table
from nmf_core.errors import InputError


class ParquetTable(Table):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with pq.ParquetFile(path) as file:
            schema = file.schema_arrow
            units = _units(schema, file.metadata.metadata or {})
        self.fields = [Field(i, name, units.get(name, "")) for i, name in enumerate(schema.names)]

    def batches(self, fields: Sequence[Field]) -> Iterator[Batch]:
        names = [field.name for field in fields]
        # astropy keeps a masked column's mask beside it, and arbitrary numbers under the mask.
        present = {field.name for field in self.fields}
        masks = {name: f"{name}.mask" for name in names if f"{name}.mask" in present}
        done, step = 0, max(1, BATCH_BYTES // (8 * len(names)))
        with pq.ParquetFile(self.path, pre_buffer=False, page_checksum_verification=True) as file:
            for batch in file.iter_batches(step, columns=[*names, *masks.values()]):
                done += batch.num_rows
                columns = [
                    pc.if_else(batch[masks[name]], None, batch[name])
                    if name in masks
                    else batch[name]
                    for name in names
                ]
                yield Batch(columns, done / file.metadata.num_rows)


def _units(schema: pa.Schema, metadata: dict[bytes, bytes]) -> dict[str, str]:
    units = {
        field.name: value.decode()
        for field in schema
        for key, value in (field.metadata or {}).items()
        if key.lower() in (b"unit", b"units")
    }
    described = []
    if text := metadata.get(b"table_meta_yaml"):
        from astropy.table import meta  # astropy is slow to import

        try:
            described += meta.get_header_from_yaml(text.decode().splitlines())["datatype"]
        except (meta.YamlParseError, KeyError, TypeError) as error:
            raise InputError("its astropy header, which holds the units, is damaged") from error
    if text := metadata.get(b"IVOA.VOTable-Parquet.content"):
        try:
            described += [f.attrib for f in ElementTree.fromstring(text).iterfind(".//{*}FIELD")]
        except ElementTree.ParseError as error:
            raise InputError("its VOTable header, which holds the units, is damaged") from error
    return units | {column["name"]: column["unit"] for column in described if column.get("unit")}
