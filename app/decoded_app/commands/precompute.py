"""Build a store from a catalogue."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from decoded_app.commands.values import channel_counts, whole_number, words

_SETTINGS = (
    "cuts", "channels", "elements", "max_missing", "carry", "orbits", "potential", "orbit_errors",
    "seed",
)  # fmt: skip


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("catalog", type=Path, metavar="CATALOG", help="a survey's file, or any table of stars")
    add("-o", "--output", type=Path, metavar="STORE", required=True, help="the folder to write")
    add(
        "--join", type=Path, metavar="FILE", action="append", default=[], help="more columns, by id"
    )
    add("--config", type=Path, metavar="FILE.toml", help="settings; the options below win over it")
    add("--cuts", choices=["paper2", "paper1", "none"], help="default: paper2")
    add("--channels", type=channel_counts, metavar="2-8", help="the values of M to fit")
    add("--elements", type=words, metavar="Mg,Fe,...", help="default: those of the 16 in the file")
    add("--max-missing", type=whole_number, metavar="N", help="admit stars that lack N elements")
    add("--carry", type=_names, metavar="NAME,...", help="further columns to keep in the store")
    add(
        "--orbits",
        choices=["integrate", "staeckel"],
        help="default: integrate; staeckel approximates, poorly for halo and bulge stars",
    )
    add(
        "--potential",
        choices=["MWPotential2014", "McMillan17", "Cautun20", "Irrgang13"],
        help="default: MWPotential2014; the others bring their own ro and vo",
    )
    add(
        "--orbit-errors",
        action="store_true",
        default=None,
        help="add errors such as e_ecc for every star, from 100 draws of its astrometry",
    )
    add("--scheduler", metavar="ADDRESS", help="of a Dask cluster, for orbits and their errors")
    add("--seed", type=whole_number, metavar="N", help="of the fit's starts")
    add("--overwrite", action="store_true", help="replace an earlier store")


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def run(options: Namespace) -> None:
    from decoded_app.terminal import describe_store, progress_display
    from nmf_core.precompute import precompute
    from nmf_core.settings import Settings, read_settings

    settings = read_settings(options.config) if options.config else Settings()
    given = {name: value for name in _SETTINGS if (value := getattr(options, name)) is not None}
    with progress_display() as progress:
        manifest = precompute(
            options.catalog,
            options.output,
            joins=options.join,
            settings=settings.model_copy(update=given),
            overwrite=options.overwrite,
            scheduler=options.scheduler,
            progress=progress,
        )
    print(describe_store(options.output, manifest))
