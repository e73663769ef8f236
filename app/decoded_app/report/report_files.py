"""Writing a report: a chart or a reason for each of the papers' figures, and a page of them all."""

import json
import os
import re
import warnings
from base64 import b64encode
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import starmap
from math import isfinite
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from decoded_app.charts.chart import Chart
from decoded_app.charts.chart_files import chart_files
from decoded_app.dataset import Dataset
from decoded_app.figures.common_plots import are_few_groups
from decoded_app.figures.figure_stars import MissingDataError
from decoded_app.figures.gallery import PAPER_FIGURES, UNCUT, PaperFigure, apply_sample
from decoded_app.report.headlines import Headline, headlines
from decoded_app.startup import start_worker
from decoded_app.state.snapshot import Snapshot, opening_k
from nmf_core.errors import InputError
from nmf_core.io.files import replace_files, sha256, staging_path
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS
from nmf_core.parallel import Progress, silent
from nmf_core.store import Store

PAGE_FILE = "report.html"
_SUFFIXES = ("pdf", "png", "csv")
_PREVIEW = "webp"
_MARK = '<meta name="generator" content="decoded-abundances report">'
_CHECKSUMS = "\n<!-- The SHA-256 of this report's files: {} -->\n"
_SECONDS_TO_COPY = 60
_FURTHER_FIGURES = {
    "A.1": PaperFigure("verdict"),
    "A.2": PaperFigure("error_budget"),
    "A.3": PaperFigure("three_models"),
    "A.4": PaperFigure("unusual"),
    "A.5": PaperFigure("chance_twins"),
}
"""What the papers do not have. The page opens with the first two."""
_HOW_TO_ADD = " To add them, run decoded precompute again and --join a file that has them."


@dataclass(frozen=True)
class ReportEntry:
    """One figure of the report."""

    number: str
    """As in "II.1a"."""
    source: PaperFigure
    chart: Chart | None = None
    sample: str = ""
    reason: str = ""
    """Why there is no chart."""

    @property
    def stem(self) -> str:
        """The name of the figure's files without their suffix, as in "II-01a_fraction_maps"."""
        paper, figure = self.number.split(".")
        padded = figure.zfill(2 + figure[-1].isalpha())
        return f"{paper}-{padded}_{self.source.key}"


def write_report(
    store: Store,
    folder: Path,
    n_channels: int | None = None,
    k: int = DEFAULT_GROUPS,
    chi2_max: float = DEFAULT_CHI2_MAX,
    progress: Progress = silent,
) -> list[ReportEntry]:
    """Write the papers' figures for a store, and a page that sets its numbers beside theirs.

    Parameters
    ----------
    store : Store
        The stars.
    folder : pathlib.Path
        Where to write. An earlier report there is replaced once the new one is complete.
    n_channels : int, optional
        M. By default, the store's own.
    k : int
        The number of k-means groups.
    chi2_max : float
        The cut on reduced χ².
    progress : callable
        Called with the name of the stage, the steps done and their total.

    Returns
    -------
    list of ReportEntry
        Each figure, with its chart or the reason why it has none.
    """
    dataset = Dataset(store)
    choices = Snapshot.of(dataset, n_channels, k, chi2_max)
    with staging_path(folder / PAGE_FILE) as page:
        _replaceable_files(folder)
        dataset.groups(choices.model, k, chi2_max)  # a bad k or cut is an error, not a reason
        entries, numbers, images = _draw(choices, page.parent, progress)
        checksums = {file.name: sha256(file) for file in sorted(page.parent.iterdir())}
        text = _page(entries, numbers, images, choices) + _CHECKSUMS.format(json.dumps(checksums))
        page.write_text(text, encoding="utf-8")
        replace_files(page.parent, folder, _replaceable_files(folder), index=PAGE_FILE)
    return entries


def blank_entries() -> list[ReportEntry]:
    """Return an entry, still without its chart, for each figure of the report."""
    papers = [
        ReportEntry(number + ("ab"[place] if len(sources) > 1 else ""), source)
        for number, sources in PAPER_FIGURES.items()
        for place, source in enumerate(sources)
    ]
    return [*papers, *starmap(ReportEntry, _FURTHER_FIGURES.items())]


def fill_entry(entry: ReportEntry, choices: Snapshot) -> ReportEntry:
    """Return the entry with its chart, or with the reason why there is none."""
    source = entry.source
    if entry.number in UNCUT:
        choices = choices.replace(use_chi2_cut=False)
    choices, sample = apply_sample(choices, source.sample)
    try:
        chart = source.figure.chart(choices, source.options)
    except InputError as error:
        advice = _HOW_TO_ADD if isinstance(error, MissingDataError) else ""
        return replace(entry, sample=sample, reason=f"{error}{advice}")
    groups = [plot.count.groups for plot in chart.plots if plot.count and plot.count.groups]
    if groups and are_few_groups(max(groups), choices.k):
        suitable = opening_k(choices.store)
        advice = f", such as -k {suitable}" if suitable < choices.k else ""
        reason = (
            f"Only {max(groups)} of the {choices.k:,} groups can be drawn: "
            f"choose a lower k{advice}."
        )
        return replace(entry, sample=sample, reason=reason)
    return replace(entry, sample=sample, chart=chart)


def _file_names() -> list[str]:
    return [*(f"{e.stem}.{suffix}" for e in blank_entries() for suffix in _SUFFIXES), PAGE_FILE]


def _replaceable_files(folder: Path) -> set[str]:
    """Return an earlier report's files. Refuse if any other file has a name that a report uses."""
    own = _unchanged_files(folder)
    if taken := [n for n in _file_names() if n not in own and os.path.lexists(folder / n)]:
        raise InputError(
            f"{folder / taken[0]} is not part of a report, or has been changed since; "
            "move it away or choose another -o"
        )
    return own


def _unchanged_files(folder: Path) -> set[str]:
    page = folder / PAGE_FILE
    text = page.read_text(encoding="utf-8", errors="replace") if page.is_file() else ""
    if _MARK not in text:
        return set()
    files = [file for file in folder.iterdir() if file.is_file()]
    if listed := re.search(_CHECKSUMS.format("(.*)"), text):
        checksums = dict(re.findall(r'"(.*?)": "(.*?)"', listed[1]))
        own = [f for f in files if f.name in checksums and sha256(f) == checksums[f.name]]
    else:  # release 0.1.0 listed none, and wrote its page last
        names = [name for name in _file_names() if name.startswith("I")]
        written = page.stat().st_mtime + _SECONDS_TO_COPY
        own = [file for file in files if file.name in names and file.stat().st_mtime < written]
    return {PAGE_FILE, *(file.name for file in own)}


@contextmanager
def _drawing_processes(most: int) -> Iterator[Executor]:
    """Yield processes to draw in, as Matplotlib holds the GIL. An error ends them at once."""
    workers = ProcessPoolExecutor(
        min(cpu_count(), most), initializer=start_worker, initargs=(os.getpid(),)
    )
    try:
        with warnings.catch_warnings():
            # A worker that has grown is replaced, which does no harm.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            yield workers
    finally:
        workers.shutdown(kill_workers=True)


def _draw(
    choices: Snapshot, folder: Path, progress: Progress
) -> tuple[list[ReportEntry], list[Headline], dict[str, str]]:
    """Write the figures' files, and return the entries, the headlines and previews in base 64.

    Each figure is drawn while the next are analysed.
    """
    entries, blanks, images = list[ReportEntry](), blank_entries(), dict[str, str]()
    synthetic = choices.store.manifest.synthetic
    with _drawing_processes(len(blanks)) as workers:
        jobs: dict[str, Future[dict[str, bytes]]] = {}
        for blank in blanks:
            if twin := next((entry for entry in entries if _are_alike(entry, blank)), None):
                entries.append(replace(twin, number=blank.number))
                jobs |= {blank.number: jobs[twin.number]} if twin.chart else {}
            else:
                entries.append(entry := fill_entry(blank, choices))
                if entry.chart:
                    # A table can hold functions that read the store, which cannot be sent.
                    chart = replace(entry.chart, table_view=None)
                    suffixes = (*_SUFFIXES, _PREVIEW) if chart.plots else ["csv"]
                    jobs[entry.number] = workers.submit(chart_files, chart, suffixes, synthetic)
            progress("Analysing", len(entries), len(blanks) + 1)
        radial = next((e.chart for e in entries if e.source.key == "radial_modes"), None)
        numbers = headlines(choices, radial)
        progress("Analysing", len(blanks) + 1, len(blanks) + 1)
        for entry in (entry for entry in entries if entry.chart):
            files = dict(jobs[entry.number].result())
            images[entry.number] = b64encode(files.pop(_PREVIEW, b"")).decode()
            for suffix, content in files.items():
                (folder / f"{entry.stem}.{suffix}").write_bytes(content)
            progress("Drawing", len(images), len(jobs))
    return entries, numbers, images


def _are_alike(first: ReportEntry, second: ReportEntry) -> bool:
    """Return whether two entries are one figure, which both papers show."""
    return first.source == second.source and (first.number in UNCUT) == (second.number in UNCUT)


def _page(
    entries: list[ReportEntry], numbers: list[Headline], images: dict[str, str], choices: Snapshot
) -> str:
    summary = choices.store.summary(choices.model)
    loader = FileSystemLoader(Path(__file__).parent)
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    templates.filters["number"] = _number
    return templates.get_template(PAGE_FILE).render(
        manifest=choices.store.manifest,
        choices=choices,
        entries=entries,
        images=images,
        headlines=numbers,
        doubt=summary.doubt,
        trends=summary.corrections.describe_trends(choices.store.stars),
        version=version("decoded-abundances"),
    )


def _number(value: float | None) -> str:
    if value is None or not isfinite(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
