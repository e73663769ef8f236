"""What the command line prints: progress, and summaries of stores and exports."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from rich import progress as bars
from rich.console import Console

from nmf_core.progress import Progress
from nmf_core.store import Store
from nmf_core.store.manifest import Manifest, ModelSummary

_LOG_STEPS = 4


@contextmanager
def progress_display() -> Iterator[Progress]:
    """Bars on a terminal, a few lines a stage in a log. Both go to standard error."""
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
    width = max(len(cut.name) for cut in manifest.cuts)
    lines = [f"{manifest.inputs[0].name}: {manifest.rows:,} rows", ""]
    lines.append(f"{'Cuts: ' + manifest.settings.cuts:<{width + 2}} {'removed':>10} {'left':>10}")
    for cut in manifest.cuts:
        skipped = f"   not applied: no column {cut.missing_column}"
        counts = skipped if cut.missing_column else f"{cut.removed:>10,} {cut.remaining:>10,}"
        lines.append(f"  {cut.name:<{width}} {counts}")
    lines.append("")
    for join in manifest.joins:
        added = ", ".join(join.columns) or "no column"
        lines.append(f"Joined {join.file} on {join.key}: {join.matched:,} stars gain {added}")
    lines += [f"Note: {note}" for note in manifest.notes]
    lines += ["", f"Elements ({len(manifest.elements)}): {' '.join(manifest.elements)}"]
    lines += [_describe_model(m, model, manifest.stars) for m, model in manifest.models.items()]
    lacking = [f"{count:,} {status}" for status, count in manifest.orbits.items() if status != "ok"]
    if lacking:
        lines.append(f"Without an orbit: {'; '.join(lacking)}")
    kind = "SYNTHETIC stars" if manifest.synthetic else "stars"
    with_orbits = f"{manifest.orbits.get('ok', 0):,} with orbits ({manifest.settings.orbits})"
    lines += ["", f"Store {path}: {manifest.stars:,} {kind}, {with_orbits}"]
    return "\n".join(lines)


def _describe_model(n_channels: int, model: ModelSummary, n_stars: int) -> str:
    line = (
        f"M={n_channels}: loss {model.loss:,.0f}, found by {model.finds} of {model.starts} starts; "
        + ", ".join(model.names)
    )
    if model.stars < n_stars:
        line += f"\n     {n_stars - model.stars:,} stars have too few elements for fractions"
    if model.tie_broken:
        line += "\n     other patterns fit as well; these are the tightest around the stars"
    if model.doubt:
        line += f"\n     NOT DETERMINED: {model.doubt}"
    return line


def describe_patterns(store: Store) -> str:
    patterns = store.patterns().rename_axis(None)
    patterns.index += " " + pd.Index(store.names())
    return f"Patterns at M={store.default_channels}\n{patterns.to_string(float_format='%.3f')}"


def describe_export(path: Path, table: pd.DataFrame, k: int) -> str:
    kind = "SYNTHETIC stars" if table.attrs["synthetic"] else "stars"
    capped = f" (k={k:,} is more than there are)" if table.attrs["k"] < k else ""
    line = (
        f"Wrote {len(table):,} {kind} at M={table.attrs['M']} to {path}; "
        f"{table['group'].count():,} pass the chi^2 cut, in {table.attrs['k']:,} groups{capped}"
    )
    doubt = table.attrs["doubt"]
    return f"{line}\nThese channels are NOT DETERMINED: {doubt}" if doubt else line
