"""The summaries of stores, exports and projections that the commands print."""

import shlex
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from nmf_core.catalog import Reading
from nmf_core.channels.support import caveat_sentences
from nmf_core.store.manifest import Manifest, ModelSummary
from nmf_core.store.reader import default_channel_count

if TYPE_CHECKING:
    from nmf_core.projection import Projected

_WIDTH = 100
_UNIT_BASES = {"customary": ", as is customary", "settings": ", by the settings"}


def describe_store(path: Path | str, manifest: Manifest) -> str:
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
    lines += [
        _describe_model(m, model, manifest.stars) for m, model in sorted(manifest.models.items())
    ]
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


def describe_patterns(manifest: Manifest, patterns: Mapping[int, pd.DataFrame]) -> str:
    """Format the default model's patterns as a table."""
    n_channels = default_channel_count(patterns)
    table = patterns[n_channels].rename_axis(None)
    table.index += " " + pd.Index(manifest.models[n_channels].names)
    return f"Patterns at M={n_channels}\n{table.to_string(float_format='%.3f')}"


def describe_settings(manifest: Manifest) -> str:
    """Return a settings file that starts with the command and the inputs that go with it."""
    catalog, *joins = (shlex.quote(file.name) for file in manifest.inputs)
    command = " --join ".join([catalog, *joins])
    comments = [f"decoded precompute {command} --config THIS_FILE -o STORE"]
    if any(file.in_memory for file in manifest.inputs):
        comments = ["Made from a table in memory: pass settings=read_settings(THIS_FILE) with it."]
    comments += [f"sha256 {f.sha256}  {f.name}" for f in manifest.inputs if not f.in_memory]
    header = "".join(f"# {' '.join(comment.splitlines())}\n" for comment in comments)
    return f"{header}\n{manifest.settings.to_toml()}"


def describe_export(path: Path, table: pd.DataFrame, k: int) -> str:
    """Say what an export wrote, with the caveats of its model."""
    kind = "SYNTHETIC stars" if table.attrs["synthetic"] else "stars"
    capped = f" (k={k:,} is more than there are)" if table.attrs["k"] < k else ""
    line = f"Wrote {len(table):,} {kind} at M={table.attrs['M']} to {path}"
    if "group" in table:
        passing = f"{table['group'].count():,} pass the chi^2 cut"
        line += f"; {passing}, in {table.attrs['k']:,} groups{capped}"
    trends = [f"In the fit: {trend}." for trend in table.attrs["trends_removed"]]
    return "\n".join([line, *trends, *caveat_sentences(table.attrs["caveats"], loud=True)])


def describe_projection(path: Path, projected: "Projected") -> str:
    """Say what a projection read, withheld and wrote, with the caveats of its model."""
    stars, attrs = projected.stars, projected.stars.attrs
    lines = [f"Note: {note}" for note in projected.notes]
    if projected.scale.is_checked:
        lines += ["", *_describe_offsets(projected.scale.offsets)]
    if len(projected.cost):
        lines += ["", *_describe_cost(projected)]
    kind = "SYNTHETIC stars" if attrs["synthetic"] else "stars"
    summary = f"Wrote {len(stars):,} {kind} at M={attrs['M']} to {path}; "
    summary += f"{(stars['fit_status'] == 'ok').sum():,} have all their fractions"
    if stars["chi2"].count():
        summary += f", and the median reduced chi^2 is {stars['chi2_red'].median():.2f}"
    lines += ["", summary, *caveat_sentences(attrs["caveats"], loud=True)]
    return "\n".join(lines)


def _describe_reading(reading: Reading) -> list[str]:
    """Return a line for each value with its error and flags, and one for all in standard names."""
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


def _describe_offsets(offsets: pd.DataFrame) -> list[str]:
    headings = ["stars", "[X/H]", "error", "[X/Fe]", "error", "subtracted"]
    signed = dict.fromkeys(["offset", "offset_fe", "subtracted"], "{:+z.3f}".format)
    table = offsets.rename_axis(None).to_string(
        header=headings, formatters=signed, float_format="%.3f", na_rep="-", col_space=8
    )
    return ["This table's abundances less the store's, in dex:", table]


def _describe_cost(projected: "Projected") -> list[str]:
    channels = [
        name.removesuffix("_p84") for name in projected.cost.columns if name.endswith("_p84")
    ]
    lines = [
        "How far these stars' fractions move when they borrow the missing elements from similar "
        "stars, as median (84th percentile):",
        f"{'stars':>9}{'withheld':>10}  {''.join(f'{channel:<15}' for channel in channels)}missing",
    ]
    for row in projected.cost.to_dict("records"):
        moves = (f"{row[f'{f}_median']:.3f} ({row[f'{f}_p84']:.3f})" for f in channels)
        counts = f"{row['stars']:>9,}{row['withheld']:>10,}"
        lines.append(f"{counts}  {''.join(f'{m:<15}' for m in moves)}{row['missing']}")
    return lines
