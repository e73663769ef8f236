"""Fit the stars of another catalogue with a store's channels."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nmf_core.projection import Projected


def declare(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("store", type=Path, metavar="STORE")
    add("catalog", type=Path, metavar="CATALOG", help="any table that precompute reads")
    add("-o", "--output", type=Path, required=True, help="a .parquet, .csv, .fits or .ecsv file")
    add("-M", dest="n_channels", type=int, metavar="M", help="the number of channels; default: 4")
    add(
        "--join", type=Path, metavar="FILE", action="append", default=[], help="more columns, by id"
    )
    add("--config", type=Path, metavar="FILE.toml", help="how to read the files; cuts are ignored")


def run(options: Namespace) -> None:
    """Project the catalogue, write the table, and print what was read and withheld."""
    from nmf_core.export import check_output, write_table
    from nmf_core.projection import project_catalog
    from nmf_core.settings import read_settings
    from nmf_core.store import open_store

    store, output = open_store(options.store), options.output
    check_output(store, output, [options.catalog, *options.join])
    settings = read_settings(options.config) if options.config else None
    projected = project_catalog(
        store, options.catalog, options.n_channels, joins=options.join, settings=settings
    )
    write_table(projected.stars, output)
    print(_describe(output, projected))


def _describe(path: Path, projected: "Projected") -> str:
    from nmf_core.channels.support import caveat_sentences

    stars, attrs = projected.stars, projected.stars.attrs
    lines = [f"Note: {note}" for note in projected.notes]
    if len(projected.cost):
        lines += ["", *_describe_cost(projected)]
    kind = "SYNTHETIC stars" if attrs["synthetic"] else "stars"
    summary = f"Wrote {len(stars):,} {kind} at M={attrs['M']} to {path}; "
    summary += f"{(stars['fit_status'] == 'ok').sum():,} have all their fractions"
    if stars["chi2"].count():
        summary += f", and the median reduced chi^2 is {stars['chi2_red'].median():.2f}"
    lines += ["", summary, *caveat_sentences(attrs["caveats"], loud=True)]
    return "\n".join(lines)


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
