"""From catalogue files to the sample of stars that is fitted."""

from nmf_core.catalog.diagnostics import CarriedColumn, CutResult, JoinResult, Note, Reading
from nmf_core.catalog.elements import Requirements
from nmf_core.catalog.sample_settings import CutSet, SampleSettings
from nmf_core.catalog.star_sample import StarSample, select_stars
from nmf_core.catalog.table_review import TableReview, review_table
from nmf_core.io.table_reader import SizeLimit, TableTooLargeError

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
