"""What a report holds: a chart or a reason for each figure, and the headline numbers."""

from dataclasses import dataclass, replace
from functools import partial
from math import inf

from decoded_app.charts.chart import Chart
from decoded_app.dataset import Dataset
from decoded_app.figures.choices import Choices
from decoded_app.figures.papers import PAPER_FIGURES, UNCUT, Piece, sample_selection
from nmf_core.analysis import PUBLISHED, SAMPLES, Published, Sample
from nmf_core.analysis.samples import WELL_FITTED
from nmf_core.errors import InputError


@dataclass(frozen=True)
class Entry:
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


@dataclass(frozen=True)
class Headline:
    quantity: str
    unit: str
    value: float | None
    papers: dict[str, Published]


def blank_entries() -> list[Entry]:
    return [
        Entry(number + ("ab"[place] if len(pieces) > 1 else ""), piece)
        for number, pieces in PAPER_FIGURES.items()
        for place, piece in enumerate(pieces)
    ]


def fill_entry(entry: Entry, dataset: Dataset, choices: Choices) -> Entry:
    piece, sample = entry.piece, ""
    try:
        if entry.number in UNCUT:
            choices = replace(choices, chi2_max=inf)
        if piece.sample:
            named = _without_fit_cut(SAMPLES[piece.sample])
            selection, caveat = sample_selection(named, dataset.store, choices.model)
            choices, sample = replace(choices, selection=selection), f"{named.name}. {caveat}"
        chart = piece.figure.chart(dataset, choices, piece.options)
    except InputError as error:
        return replace(entry, sample=sample, reason=str(error))
    return replace(entry, sample=sample, chart=chart)


def headlines(entries: list[Entry], dataset: Dataset, choices: Choices) -> list[Headline]:
    store = dataset.store
    numbers: dict[str, float | None] = {"stars": len(store), "elements": len(store.elements)}
    for key, sample in SAMPLES.items():
        try:
            found = sample.select(partial(store.column, n_channels=choices.model))
        except InputError:
            continue
        # With a condition skipped, the count would be of another sample than the papers'.
        numbers[f"{key}_stars"] = None if found.skipped else int(found.mask.sum())
    for entry in entries:
        numbers |= entry.chart.numbers if entry.chart else {}
    by_key: dict[str, dict[str, Published]] = {}
    for published in PUBLISHED:
        by_key.setdefault(published.key, {})[published.paper] = published
    firsts = {key: next(iter(papers.values())) for key, papers in by_key.items()}
    return [
        Headline(f.quantity, f.unit, numbers.get(key), by_key[key]) for key, f in firsts.items()
    ]


def _without_fit_cut(sample: Sample) -> Sample:
    """The report's own cut takes its place."""
    return replace(sample, conditions=tuple(c for c in sample.conditions if c != WELL_FITTED))
