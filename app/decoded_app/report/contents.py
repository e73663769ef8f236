"""What a report holds: a chart or a reason for each figure."""

from dataclasses import dataclass, replace
from math import inf

from decoded_app.charts.chart import Chart
from decoded_app.dataset import Dataset
from decoded_app.figures.papers import PAPER_FIGURES, UNCUT, Piece, with_sample
from decoded_app.figures.parts import are_few_groups
from decoded_app.state.snapshot import Snapshot
from nmf_core.errors import InputError


@dataclass(frozen=True)
class Entry:
    """One figure of the report."""

    number: str
    """As in "II.1a"."""
    piece: Piece
    chart: Chart | None = None
    sample: str = ""
    reason: str = ""
    """Why there is no chart."""

    @property
    def stem(self) -> str:
        paper, figure = self.number.split(".")
        padded = figure.zfill(2 + figure[-1].isalpha())
        return f"{paper}-{padded}_{self.piece.key}"


def blank_entries() -> list[Entry]:
    """Return an entry, still without its chart, for each of the papers' figures."""
    return [
        Entry(number + ("ab"[place] if len(pieces) > 1 else ""), piece)
        for number, pieces in PAPER_FIGURES.items()
        for place, piece in enumerate(pieces)
    ]


def fill_entry(entry: Entry, dataset: Dataset, choices: Snapshot) -> Entry:
    """Return the entry with its chart, or with the reason why there is none."""
    piece = entry.piece
    if entry.number in UNCUT:
        choices = replace(choices, chi2_max=inf)
    choices, sample = with_sample(choices, piece.sample, dataset.store)
    try:
        chart = piece.figure.chart(dataset, choices, piece.options)
    except InputError as error:
        return replace(entry, sample=sample, reason=str(error))
    groups = [plot.count.groups for plot in chart.plots if plot.count and plot.count.groups]
    if groups and are_few_groups(max(groups), choices.k):
        reason = f"Only {max(groups)} of the {choices.k:,} groups can be drawn: choose a lower k."
        return replace(entry, sample=sample, reason=reason)
    return replace(entry, sample=sample, chart=chart)
