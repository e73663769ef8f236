"""astropy's ECSV: delimited text under a header that declares the columns."""

from collections.abc import Iterator

from nmf_core.catalog.astropy_header import parse_astropy_header
from nmf_core.catalog.csv_header import SPACES, CsvHeader, split
from nmf_core.catalog.csv_table import CsvTable
from nmf_core.catalog.table import Field
from nmf_core.errors import InputError


class EcsvTable(CsvTable):
    def _find_header(self, lines: Iterator[str]) -> CsvHeader:
        above = []
        for line in lines:
            above.append(line.strip())
            if above[-1] and not above[-1].startswith("#"):
                break
        else:
            raise InputError("truncated: it ends within its ECSV header")
        yaml = [line[1:] for line in above[:-1] if line[1:] and not line.startswith("##")]
        declared = parse_astropy_header(yaml)
        if declared.delimiter not in (SPACES, ","):
            raise InputError(f"ECSV allows no delimiter {declared.delimiter!r}")
        if split(above[-1], declared.delimiter) != list(declared.units):
            raise InputError(
                f"line {len(above)} does not name the columns that the ECSV header declares; "
                "the file was edited or is truncated"
            )
        fields = [Field(i, name, unit) for i, (name, unit) in enumerate(declared.units.items())]
        return CsvHeader(fields, declared.delimiter, len(above))
