"""Write a synthetic catalogue in the DR19 layout."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from decoded_app.commands.values import whole_number


def declare(parser: ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="FILE", required=True, help=".fits or .fits.gz")
    add("--stars", type=int, metavar="N", help="before cuts; by default about 200,000 pass them")
    add("--seed", type=whole_number, metavar="N", default=0)


def run(options: Namespace) -> None:
    """Write the catalogue, showing progress."""
    from decoded_app.terminal import progress_display
    from nmf_core.catalog.mock import DEMO_STARS, write_mock

    n_stars = DEMO_STARS if options.stars is None else options.stars
    with progress_display() as progress:
        write_mock(options.output, n_stars, options.seed, progress)
    print(f"Wrote {n_stars:,} synthetic stars to {options.output}")
