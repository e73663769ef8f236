"""What the command line prints: progress, and summaries of stores and exports."""

import shlex
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from rich import progress as bars
from rich.console import Console

from nmf_core.catalog import Reading
from nmf_core.channels.support import caveat_sentences
from nmf_core.parallel import Progress
from nmf_core.store import Store
from nmf_core.store.manifest import Manifest, ModelSummary

_LOG_STEPS = 4
_WIDTH = 100
_UNIT_BASES = {"customary": ", as is customary", "settings": ", by the settings"}


@contextmanager
def progress_display() -> Iterator[Progress]:
    """Show progress on standard error: bars on a terminal, or a few lines a stage in a log."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _progress_lines()
        return
    stage_name = bars.TextColumn("{task.description}", markup=False)
    columns = stage_name, bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeElapsedColumn()
    with bars.Progress(*columns, console=console) as display:
        tasks: dict[str, bars.TaskID] = {}

        def show(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = display.add_task(stage)
            display.update(tasks[stage], completed=done, total=total)

        yield show


def _progress_lines() -> Progress:
    reached: dict[str, int] = {}

    def show(stage: str, done: int, total: int) -> None:
        share = done / max(total, 1)
        if reached.get(stage) != int(_LOG_STEPS * share):
            reached[stage] = int(_LOG_STEPS * share)
            print(f"{stage}: {share:.0%}", file=sys.stderr, flush=True)

    return show


def describe_store(path: Path, manifest: Manifest) -> str:
    """Summarise a store: its columns, cuts, joins, models and orbits."""
    width = max(len(cut.name) for cut in manifest.cuts)
    lines = [f"{manifest.inputs[0].name}: {manifest.rows:,} rows", ""]
    for reading in manifest.readings:
        lines += [*_describe_reading(reading), ""]
    lines.append(f"{'Cuts: ' + manifest.settings.cuts:<{width + 2}} {'removed':>10} {'left':>10}")
    for cut in manifest.cuts:
        skipped = f"   not applied: no column {cut.missing_column}"
        counts = skipped if cut.missing_column else f"{cut.removed:>10,} {cut.remaining:>10,}"
        lines.append(f"  {cut.name:<{width}} {counts}")
    lines.append("")
    for join in manifest.joins:
        added = ", ".join(join.columns) or "no column"
        matched = f"{join.matched:,} of {manifest.stars:,} stars"
        lines.append(f"Joined {join.file} on {join.key}: {matched} gain {added}")
    for name, column in manifest.carried.items():
        kind = "numbers" if column.numeric else "text"
        lines.append(f"Carried {column.source} of {column.file} as {name} ({kind})")
    lines += [f"Note: {note}" for note in manifest.notes]
    lines += ["", f"Elements ({len(manifest.elements)}): {' '.join(manifest.elements)}"]
    lines += [_describe_model(m, model, manifest.stars) for m, model in manifest.models.items()]
    lacking = [
        f"{status} ({count:,})" for status, count in manifest.orbits.items() if status != "ok"
    ]
    if lacking:
        lines.append(f"Without an orbit: {'; '.join(lacking)}")
    lines += [f"\nWARNING: {warning}" for warning in manifest.warnings]
    kind = "SYNTHETIC stars" if manifest.synthetic else "stars"
    how = f"{manifest.settings.orbits}, {manifest.settings.potential} potential"
    with_orbits = f"{manifest.orbits.get('ok', 0):,} with orbits ({how})"
    lines += ["", f"Store {path}: {manifest.stars:,} {kind}, {with_orbits}"]
    return "\n".join(lines)


def _describe_reading(reading: Reading) -> list[str]:
    """A line for each value with its error and flags; one for all that have our own names."""
    columns = dict(reading.columns)
    lines, unchanged = [], []
    for name, origin in reading.columns.items():
        if name not in columns:
            continue
        beside = {f"e_{name}": "error", f"{name}_flags": "flag", f"{name}_limit": "limit"}
        parts = {other: columns.pop(other) for other in beside if other in columns}
        unit = origin.unit if origin.unit != "dex" else ""
        if not unit and all(o.source == n for n, o in {name: origin, **parts}.items()):
            unchanged += [name, *parts]
            continue
        line = f"  {name:<15}{origin.source}"
        line += f" ({unit}{_UNIT_BASES.get(origin.unit_from, '')})" if unit else ""
        for other, part in parts.items():
            own_unit = (
                f" ({part.unit})" if beside[other] == "error" and part.unit != origin.unit else ""
            )
            line += f"; {beside[other]} {part.source}{own_unit}"
        lines.append(line)
    if unchanged:
        start = f"  {'as named':<15}"
        lines.append(
            textwrap.fill(
                ", ".join(unchanged),
                _WIDTH,
                initial_indent=start,
                subsequent_indent=" " * len(start),
            )
        )
    recognised = f", recognised as {reading.survey}" if reading.survey else ""
    return [f"Columns taken from {reading.file}{recognised}:", *lines]


def describe_settings(manifest: Manifest) -> str:
    """Return a settings file that starts with the command and the inputs that go with it."""
    catalog, *joins = (shlex.quote(file.name) for file in manifest.inputs)
    command = " --join ".join([catalog, *joins])
    comments = [f"decoded precompute {command} --config THIS_FILE -o STORE"]
    comments += [f"sha256 {file.sha256}  {file.name}" for file in manifest.inputs]
    header = "".join(f"# {' '.join(comment.splitlines())}\n" for comment in comments)
    return f"{header}\n{manifest.settings.to_toml()}"


def _describe_model(n_channels: int, model: ModelSummary, n_stars: int) -> str:
    line = (
        f"M={n_channels}: loss {model.loss:,.0f}, found by {model.finds} of {model.starts} starts; "
        + ", ".join(model.names)
    )
    if model.stars < n_stars:
        line += f"\n     stars with too few elements for fractions: {n_stars - model.stars:,}"
    if model.tie_broken:
        line += "\n     other patterns fit as well; these are the tightest around the stars"
    for label, clause in model.caveats.items():
        line += f"\n     {label.upper()}: {clause}"
    return line


def describe_patterns(store: Store) -> str:
    """Format the default model's patterns as a table."""
    patterns = store.patterns().rename_axis(None)
    patterns.index += " " + pd.Index(store.names())
    return f"Patterns at M={store.default_channels}\n{patterns.to_string(float_format='%.3f')}"


def describe_export(path: Path, table: pd.DataFrame, k: int) -> str:
    """Say what an export wrote, with the caveats of its model."""
    kind = "SYNTHETIC stars" if table.attrs["synthetic"] else "stars"
    capped = f" (k={k:,} is more than there are)" if table.attrs["k"] < k else ""
    line = (
        f"Wrote {len(table):,} {kind} at M={table.attrs['M']} to {path}; "
        f"{table['group'].count():,} pass the chi^2 cut, in {table.attrs['k']:,} groups{capped}"
    )
    trends = [f"In the fit: {trend}." for trend in table.attrs["trends_removed"]]
    return "\n".join([line, *trends, *caveat_sentences(table.attrs["caveats"], loud=True)])
