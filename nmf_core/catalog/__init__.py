"""From catalogue files to the sample of stars that is fitted."""

from typing import TYPE_CHECKING

from nmf_core.catalog.diagnostics import CarriedColumn, CutResult, JoinResult, Note, Reading
from nmf_core.catalog.sample_settings import CutSet, SampleSettings
from nmf_core.io.table_reader import SizeLimit, TableTooLargeError
from nmf_core.lazy import lazy_attributes

if TYPE_CHECKING:
    from nmf_core.catalog.elements import Requirements
    from nmf_core.catalog.star_sample import StarSample, select_stars
    from nmf_core.catalog.table_review import TableReview, review_table

__all__ = [
    "CarriedColumn",
    "CutResult",
    "CutSet",
    "JoinResult",
    "Note",
    "Reading",
    "Requirements",
    "SampleSettings",
    "SizeLimit",
    "StarSample",
    "TableReview",
    "TableTooLargeError",
    "review_table",
    "select_stars",
]

# Imported on first use, since opening a store reads no catalogue.
_MODULES = {
    "Requirements": "catalog.elements",
    "StarSample": "catalog.star_sample",
    "TableReview": "catalog.table_review",
    "review_table": "catalog.table_review",
    "select_stars": "catalog.star_sample",
}
__getattr__ = lazy_attributes(__name__, _MODULES)
