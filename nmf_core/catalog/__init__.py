"""From catalogue files to the sample of stars that is fitted."""

from nmf_core.catalog.advice import Note
from nmf_core.catalog.choices import CutSet, SampleSettings
from nmf_core.catalog.results import CarriedColumn, CutResult, JoinResult, Reading
from nmf_core.catalog.sample import Sample, select_stars
from nmf_core.catalog.table import SizeLimit, TableTooLargeError

__all__ = [
    "CarriedColumn",
    "CutResult",
    "CutSet",
    "JoinResult",
    "Note",
    "Reading",
    "Sample",
    "SampleSettings",
    "SizeLimit",
    "TableTooLargeError",
    "select_stars",
]
