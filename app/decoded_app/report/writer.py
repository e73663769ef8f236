"""Writing a report's files."""

import warnings
from base64 import b64encode
from importlib.metadata import version
from math import isfinite
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from joblib import Parallel, delayed

from decoded_app.charts.files import chart_files
from decoded_app.dataset import Dataset
from decoded_app.figures.choices import Choices
from decoded_app.report.contents import Entry, blank_entries, fill_entry, headlines
from nmf_core.errors import InputError
from nmf_core.files import draft_of
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS
from nmf_core.progress import Progress, silent
from nmf_core.store import Store

PAGE_FILE = "report.html"
_SUFFIXES = ("pdf", "png", "csv")
_MARK = '<meta name="generator" content="decoded-abundances report">'


def write_report(
    store: Store,
    folder: Path,
    n_channels: int | None = None,
    k: int = DEFAULT_GROUPS,
    chi2_max: float = DEFAULT_CHI2_MAX,
    progress: Progress = silent,
) -> list[Entry]:
    """An earlier report in `folder` is replaced once the new one is complete."""
    dataset, choices = Dataset(store), Choices.of(store, n_channels, k, chi2_max)
    _check_folder(folder)
    with draft_of(folder / PAGE_FILE) as page:
        dataset.groups(choices.model, k, chi2_max)  # a bad k or cut is an error, not a reason
        entries, blanks = [], blank_entries()
        for entry in blanks:
            entries.append(fill_entry(entry, dataset, choices))
            progress("Analysing", len(entries), len(blanks))
        images = _draw(entries, store.manifest.synthetic, page.parent, progress)
        page.write_text(_page(entries, images, dataset, choices), encoding="utf-8")
        for name in _file_names():
            if (page.parent / name).exists():
                (page.parent / name).replace(folder / name)
            else:
                (folder / name).unlink(missing_ok=True)  # another store's figure must not linger
    return entries


def _file_names() -> list[str]:
    return [*(f"{e.stem}.{suffix}" for e in blank_entries() for suffix in _SUFFIXES), PAGE_FILE]


def _check_folder(folder: Path) -> None:
    page = folder / PAGE_FILE
    if page.is_file() and _MARK.encode() in page.read_bytes():
        return
    if taken := [name for name in _file_names() if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} is not part of a report; choose another -o")


def _draw(
    entries: list[Entry], synthetic: bool, folder: Path, progress: Progress
) -> dict[str, str]:
    """Returns each figure's preview in base 64. Processes, because Matplotlib holds the GIL."""
    drawn, images = [entry for entry in entries if entry.chart], dict[str, str]()
    jobs = (delayed(chart_files)(entry.chart, [*_SUFFIXES, "webp"], synthetic) for entry in drawn)
    with warnings.catch_warnings():
        # joblib replaces a worker that has grown, which does no harm.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        for entry, files in zip(drawn, Parallel(-1, return_as="generator")(jobs), strict=True):
            images[entry.number] = b64encode(files.pop("webp")).decode()
            for suffix, content in files.items():
                (folder / f"{entry.stem}.{suffix}").write_bytes(content)
            progress("Drawing", len(images), len(drawn))
    return images


def _page(entries: list[Entry], images: dict[str, str], dataset: Dataset, choices: Choices) -> str:
    loader = FileSystemLoader(Path(__file__).parent)
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    templates.filters["number"] = _number
    return templates.get_template(PAGE_FILE).render(
        manifest=dataset.store.manifest,
        choices=choices,
        entries=entries,
        images=images,
        headlines=headlines(entries, dataset, choices),
        version=version("decoded-abundances"),
    )


def _number(value: float | None) -> str:
    if value is None or not isfinite(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
