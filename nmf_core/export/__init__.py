"""A store's stars and patterns as tables, and tables as files that say where they came from."""

from nmf_core.export.formats import write_csv, write_table
from nmf_core.export.tables import pattern_table, star_table
from nmf_core.export.targets import check_output, export

__all__ = ["check_output", "export", "pattern_table", "star_table", "write_csv", "write_table"]
