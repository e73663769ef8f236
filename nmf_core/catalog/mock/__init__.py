"""A synthetic Milky Way, observed and written in the layout of the DR19 catalogue."""

from nmf_core.catalog.mock.milky_way import TRUE_PATTERNS
from nmf_core.catalog.mock.mock_catalog import DEMO_STARS, MAX_STARS, write_mock

__all__ = ["DEMO_STARS", "MAX_STARS", "TRUE_PATTERNS", "write_mock"]
