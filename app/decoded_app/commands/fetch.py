"""Download a survey's catalogue and its companion tables."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from nmf_core.errors import InputError


def declare(parser: ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add(
        "release",
        type=str.lower,
        choices=["dr19", "dr17", "galah4"],
        help="Milky Way Mapper DR19 (1.3 GB), APOGEE DR17 (3 to 4 GB) or GALAH DR4 (1.5 GB)",
    )
    add("-o", "--output", type=Path, metavar="FOLDER", default=Path("data"), help="default: data")


def run(options: Namespace) -> None:
    """Download the files that are not there yet, and print the command that builds a store."""
    from decoded_app.terminal import progress_display
    from nmf_core.catalog.surveys import RELEASES
    from nmf_core.io.download import download_table

    release, folder = RELEASES[options.release], options.output
    report, failures = [], []
    with progress_display() as progress:
        for file in (release.catalog, *release.companions):
            target = folder / file.name
            if target.is_file():
                report.append(f"Already there: {target} ({file.holds})")
            else:
                try:
                    download_table(file.folder + file.name, target, progress)
                    report.append(f"Downloaded: {target} ({file.holds})")
                except InputError as error:
                    if file is release.catalog:
                        raise
                    failures.append(f"{error}; the command above goes without {file.holds}")
    joins = [path for file in release.companions if (path := folder / file.name).is_file()]
    command = _precompute_command(folder / release.catalog.name, joins, folder / "store")
    print(*report, "", "Now build the store:", f"  {command}", sep="\n", flush=True)
    if failures:
        raise InputError("; ".join(failures))


def _precompute_command(catalog: Path, joins: list[Path], store: Path) -> str:
    def word(path: Path) -> str:
        return f"./{path}" if str(path).startswith("-") else str(path)

    joined = [part for path in joins for part in ("--join", word(path))]
    return shlex.join(["decoded", "precompute", word(catalog), *joined, "-o", word(store)])
