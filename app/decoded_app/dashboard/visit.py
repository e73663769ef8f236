"""What the pages of one visitor have in common."""

from dataclasses import dataclass

from bokeh.document import Document

from decoded_app.dashboard.counts import Counts
from decoded_app.dashboard.downloads import Downloads
from decoded_app.dashboard.state import ViewState


@dataclass(frozen=True)
class Visit:
    state: ViewState
    document: Document
    counts: Counts
    downloads: Downloads
