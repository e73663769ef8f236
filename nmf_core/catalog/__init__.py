"""From catalogue files to the sample of stars that is fitted."""

from nmf_core.catalog.cuts import CutSet
from nmf_core.catalog.results import CutResult, JoinResult
from nmf_core.catalog.sample import Sample, select_stars

__all__ = ["CutResult", "CutSet", "JoinResult", "Sample", "select_stars"]
