"""The `decoded` command. Each subcommand imports only what it needs, so that all start quickly."""

import argparse
import json
import re
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from nmf_core.errors import InputError
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    # So that a job that is terminated removes its unfinished files too.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        options.run(options)
    except InputError as error:
        print(f"decoded: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("decoded: interrupted", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _precompute(options: argparse.Namespace) -> None:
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


def _info(options: argparse.Namespace) -> None:
    from decoded_app.terminal import describe_patterns, describe_store
    from nmf_core.store import open_store

    store = open_store(options.store)
    if options.json:
        print(json.dumps(store.info(), indent=2))
    else:
        print(describe_store(store.path, store.manifest), describe_patterns(store), sep="\n\n")


def _export(options: argparse.Namespace) -> None:
    from decoded_app.terminal import describe_export
    from nmf_core.export import export
    from nmf_core.store import open_store

    store = open_store(options.store)
    table = export(store, options.output, options.n_channels, options.k, options.chi2_max)
    print(describe_export(options.output, table, options.k))


def _mock(options: argparse.Namespace) -> None:
    from decoded_app.terminal import progress_display
    from nmf_core.catalog.mock import DEMO_STARS, write_mock

    n_stars = DEMO_STARS if options.stars is None else options.stars
    with progress_display() as progress:
        write_mock(options.output, n_stars, options.seed, progress)
    print(f"Wrote {n_stars:,} synthetic stars to {options.output}")


def _serve(options: argparse.Namespace) -> None:
    from decoded_app.server import serve

    serve(
        options.store, options.port, options.address, options.allow_websocket_origin, options.show
    )


def _channel_counts(text: str) -> tuple[int, ...]:
    counts: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,3})(?:-([0-9]{1,3}))?\s*", part)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]):
            raise argparse.ArgumentTypeError(f"expected M as in 4, 2-8 or 3,4,6, not {text!r}")
        counts += range(int(match[1]), int(match[2] or match[1]) + 1)
    return tuple(sorted(set(counts)))


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())


def _whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, 0 or more, not {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="decoded", description="Enrichment channels and orbits of Milky Way stars."
    )
    parser.add_argument("--version", action="version", version=version("decoded-abundances"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    command = commands.add_parser("precompute", help="build a store from a catalogue")
    command.set_defaults(run=_precompute)
    add = command.add_argument
    add("catalog", type=Path, metavar="CATALOG", help="a FITS, Parquet or CSV file")
    add("-o", "--output", type=Path, metavar="STORE", required=True, help="the folder to write")
    add(
        "--join", type=Path, metavar="FILE", action="append", default=[], help="more columns, by id"
    )
    add("--cuts", choices=["paper2", "paper1", "none"], default="paper2", help="default: paper2")
    add("--channels", type=_channel_counts, metavar="2-8", help="the values of M to fit")
    add("--elements", type=_words, metavar="Mg,Fe,...", help="default: those of the 16 in the file")
    add(
        "--orbits",
        choices=["staeckel", "integrate"],
        default="staeckel",
        help="integrate is exact for halo and bulge stars, and some 300 times slower",
    )
    add("--seed", type=_whole_number, metavar="N", default=0, help="of the fit's starts")
    add("--overwrite", action="store_true", help="replace an earlier store")

    command = commands.add_parser("serve", help="serve the dashboard")
    command.set_defaults(run=_serve)
    add = command.add_argument
    add(
        "store",
        type=Path,
        metavar="STORE",
        nargs="?",
        help="default: $DECODED_STORE, else data/store, else the synthetic demo",
    )
    add("--port", type=_whole_number, metavar="N", default=5006, help="default: %(default)s")
    add("--address", default="127.0.0.1", help="to listen on; default: this machine only")
    add(
        "--allow-websocket-origin",
        metavar="HOST[:PORT]",
        action="append",
        default=[],
        help="a name, other than localhost, under which visitors reach the server",
    )
    add("--show", action="store_true", help="open a browser")

    command = commands.add_parser("info", help="say what a store holds")
    command.set_defaults(run=_info)
    add = command.add_argument
    add("store", type=Path, metavar="STORE")
    add("--json", action="store_true", help="print the manifest and all patterns as JSON")

    command = commands.add_parser("export", help="write a store's stars as one table")
    command.set_defaults(run=_export)
    add = command.add_argument
    add("store", type=Path, metavar="STORE")
    add("-o", "--output", type=Path, required=True, help="a .parquet, .csv, .fits or .ecsv file")
    add("-M", dest="n_channels", type=int, metavar="M", help="the number of channels; default: 4")
    add("-k", type=int, default=DEFAULT_GROUPS, help="the number of groups; default: %(default)s")
    add(
        "--chi2-max",
        type=float,
        default=DEFAULT_CHI2_MAX,
        help="stars need a lower reduced chi^2 to get a group; default: %(default)s",
    )

    command = commands.add_parser("mock", help="write a synthetic catalogue in the DR19 layout")
    command.set_defaults(run=_mock)
    add = command.add_argument
    add("-o", "--output", type=Path, metavar="FILE", required=True, help=".fits or .fits.gz")
    add("--stars", type=int, metavar="N", help="before cuts; by default about 200,000 pass them")
    add("--seed", type=_whole_number, metavar="N", default=0)
    return parser
