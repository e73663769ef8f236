"""Build a store from a catalogue."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from decoded_app.commands.values import channel_counts, whole_number, words


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("catalog", type=Path, metavar="CATALOG", help="a FITS, Parquet or CSV file")
    add("-o", "--output", type=Path, metavar="STORE", required=True, help="the folder to write")
    add(
        "--join", type=Path, metavar="FILE", action="append", default=[], help="more columns, by id"
    )
    add("--cuts", choices=["paper2", "paper1", "none"], default="paper2", help="default: paper2")
    add("--channels", type=channel_counts, metavar="2-8", help="the values of M to fit")
    add("--elements", type=words, metavar="Mg,Fe,...", help="default: those of the 16 in the file")
    add(
        "--orbits",
        choices=["staeckel", "integrate"],
        default="staeckel",
        help="integrate is exact for halo and bulge stars, and some 300 times slower",
    )
    add("--seed", type=whole_number, metavar="N", default=0, help="of the fit's starts")
    add("--overwrite", action="store_true", help="replace an earlier store")


def run(options: Namespace) -> None:
    from decoded_app.terminal import describe_store, progress_display
    from nmf_core.precompute import precompute
    from nmf_core.settings import Settings

    settings = Settings(
        cuts=options.cuts,
        channels=options.channels,
        elements=options.elements,
        seed=options.seed,
        orbits=options.orbits,
    )
    with progress_display() as progress:
        manifest = precompute(
            options.catalog,
            options.output,
            joins=options.join,
            settings=settings,
            overwrite=options.overwrite,
            progress=progress,
        )
    print(describe_store(options.output, manifest))
