"""The YAML in which astropy describes a table's columns, in ECSV, FITS and Parquet alike."""

from collections.abc import Sequence
from dataclasses import dataclass

from nmf_core.errors import InputError


@dataclass(frozen=True)
class AstropyHeader:
    units: dict[str, str]
    """Of every column, in order; empty where there is none."""
    delimiter: str


def parse_astropy_header(lines: Sequence[str]) -> AstropyHeader:
    from astropy.table import meta  # astropy is slow to import

    try:
        header = meta.get_header_from_yaml(lines)
        units = {str(c["name"]): str(c.get("unit") or "") for c in header["datatype"]}
    except (meta.YamlParseError, AttributeError, KeyError, TypeError) as error:
        raise InputError("the header that holds its units is truncated or damaged") from error
    return AstropyHeader(units, header.get("delimiter", " "))
