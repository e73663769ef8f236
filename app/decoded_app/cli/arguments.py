"""The subcommands' help and arguments."""

import os
import re
from argparse import ArgumentParser, ArgumentTypeError, _ActionsContainer
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from decoded_app.cli import commands
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS

_TABLE_FILE = "a .parquet, .csv, .fits, .ecsv or .vot file"


def build_parser() -> ArgumentParser:
    """Return the parser of `decoded`. Its result's `run` is the function of the subcommand."""
    parser = ArgumentParser(
        prog="decoded", description="Enrichment channels and orbits of Milky Way stars."
    )
    parser.add_argument("--version", action="version", version=version("decoded-abundances"))
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    for name, (add_arguments, run, summary) in _COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(run=run)
        add_arguments(subparser)
    return parser


def _add_precompute(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("catalog", type=Path, metavar="CATALOG", help="a survey's file, or any table of stars")
    add("-o", "--output", type=Path, metavar="STORE", required=True, help="the folder to write")
    _add_selection(parser)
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
    add("--seed", type=_whole_number, metavar="N", help="of the fit's starts")
    add("--overwrite", action="store_true", help="replace an earlier store")


def _add_selection(parser: _ActionsContainer) -> None:
    add = parser.add_argument
    _add_join(parser)
    add("--config", type=Path, metavar="FILE.toml", help="settings; the options below win over it")
    add("--cuts", choices=["paper2", "paper1", "none"], help="default: paper2")
    add("--channels", type=_channel_counts, metavar="2-8", help="the values of M to fit")
    add("--elements", type=_words, metavar="Mg,Fe,...", help="default: those of the 16 in the file")
    add("--max-missing", type=_whole_number, metavar="N", help="admit stars that lack N elements")
    add("--carry", type=_names, metavar="NAME,...", help="further columns to keep in the store")


def _add_serve(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "store",
        type=Path,
        metavar="STORE|CATALOG",
        nargs="?",
        help="a store, or a catalogue to fit first; default: $DECODED_STORE, else data/store, "
        "else the synthetic demo",
    )
    add("--port", type=_whole_number, metavar="N", default=5006, help="default: %(default)s")
    add(
        "--address",
        default=os.environ.get("DECODED_ADDRESS", "127.0.0.1"),
        help="to listen on; any but this machine's own needs a login or --public",
    )
    add("--basic-auth", metavar="FILE", help='logins, as JSON: {"name": "password"}')
    add("--public", action="store_true", help="let in anyone who can reach the server")
    add(
        "--allow-websocket-origin",
        metavar="HOST[:PORT]",
        action="append",
        default=[],
        help="a name, other than localhost, under which visitors reach the server",
    )
    add("--prefix", metavar="/PATH", default="", help="the path under which a proxy shows it")
    add("--processes", type=_whole_number, metavar="N", default=1, help="they share the store")
    add("--show", action="store_true", help="open a browser")
    _add_selection(parser.add_argument_group("for a catalogue, as in precompute"))


def _add_info(parser: ArgumentParser) -> None:
    parser.add_argument("store", type=Path, metavar="STORE")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--settings", action="store_true", help="print the settings as a file for --config")
    add("--json", action="store_true", help="print the manifest and all patterns as JSON")


def _add_export(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("store", type=Path, metavar="STORE")
    add("-o", "--output", type=Path, required=True, help=_TABLE_FILE)
    _add_model_and_groups(parser, cut_decides="get a group")
    parser.set_defaults(k=None, chi2_max=None)  # to tell whether they come with a view
    add("--where", metavar="EXPR", help="only these stars, as in 'fe_h < -0.6 and abs(z) < 1'")
    add("--view", type=Path, metavar="FILE", help="only the stars that a saved view shows")
    add("--near", type=Path, metavar="FILE", help="only the star nearest to each of its positions")
    add("--match-radius", type=_radius, metavar="ARCSEC", help="for --near; default: 1")
    add(
        "--columns",
        type=_names,
        metavar="NAME,...",
        help="only these, such as fe_h,ce_h_resid; the word default stands for the usual ones",
    )
    add("--errors", action="store_true", help="add the fractions' errors, e_f1 and so on")
    add("--patterns", type=Path, metavar="FILE", help="write the channels' patterns here too")


def _add_project(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("store", type=Path, metavar="STORE")
    add("catalog", type=Path, metavar="CATALOG", help="any table that precompute reads")
    add("-o", "--output", type=Path, required=True, help=_TABLE_FILE)
    _add_model(parser)
    _add_join(parser)
    add("--config", type=Path, metavar="FILE.toml", help="how to read the files; cuts are ignored")
    add(
        "--offsets",
        choices=["common", "population", "none"],
        default="common",
        help="measure offsets from the store's scale on stars in common (the default) or on its "
        "stars of like parameters, which erases real differences too; none subtracts nothing",
    )


def _add_report(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("store", type=Path, metavar="STORE")
    add("-o", "--output", type=Path, metavar="DIR", required=True, help="the folder to write")
    _add_model_and_groups(parser, cut_decides="be shown")


def _add_mock(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="FILE", required=True, help=".fits or .fits.gz")
    add("--stars", type=int, metavar="N", help="before cuts; by default about 200,000 pass them")
    add("--seed", type=_whole_number, metavar="N", default=0)


def _add_fetch(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "release",
        type=str.lower,
        choices=["dr19", "dr17", "galah4"],
        help="Milky Way Mapper DR19 (1.3 GB), APOGEE DR17 (3 to 4 GB) or GALAH DR4 (1.5 GB)",
    )
    add("-o", "--output", type=Path, metavar="FOLDER", default=Path("data"), help="default: data")


def _add_model_and_groups(parser: ArgumentParser, cut_decides: str) -> None:
    add = parser.add_argument
    _add_model(parser)
    add("-k", type=int, default=DEFAULT_GROUPS, help=f"groups to find; default: {DEFAULT_GROUPS}")
    add(
        "--chi2-max",
        type=float,
        default=DEFAULT_CHI2_MAX,
        help=f"stars need a lower reduced chi^2 to {cut_decides}; default: {DEFAULT_CHI2_MAX:g}",
    )


def _add_model(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-M", dest="n_channels", type=int, metavar="M", help="the number of channels; default: 4"
    )


def _add_join(parser: _ActionsContainer) -> None:
    parser.add_argument(
        "--join", type=Path, metavar="FILE", action="append", default=[], help="more columns, by id"
    )
    parser.add_argument(
        "--match-radius",
        type=_radius,
        metavar="ARCSEC",
        help="match by position, within this radius, the files that share no survey's id",
    )


def _channel_counts(text: str) -> tuple[int, ...]:
    counts: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,3})(?:-([0-9]{1,3}))?\s*", part)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]):
            raise ArgumentTypeError(f"expected M as in 4, 2-8 or 3,4,6, not {text!r}")
        counts += range(int(match[1]), int(match[2] or match[1]) + 1)
    return tuple(sorted(set(counts)))


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def _radius(text: str) -> float:
    from nmf_core.sky import MAX_MATCH_RADIUS

    with suppress(ValueError):
        if 0 < float(text) <= MAX_MATCH_RADIUS:
            return float(text)
    raise ArgumentTypeError(
        f"expected arcsec, above 0 and up to {MAX_MATCH_RADIUS:g}, not {text!r}"
    )


def _whole_number(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"expected a whole number, 0 or more, not {text!r}")
    return int(text)


_COMMANDS = {
    "precompute": (_add_precompute, commands.run_precompute, "Build a store from a catalogue."),
    "serve": (_add_serve, commands.run_serve, "Serve the dashboard of a store or a catalogue."),
    "info": (_add_info, commands.run_info, "Say what a store holds."),
    "export": (_add_export, commands.run_export, "Write a store's stars as one table."),
    "project": (
        _add_project,
        commands.run_project,
        "Fit the stars of another catalogue with a store's channels.",
    ),
    "report": (
        _add_report,
        commands.run_report,
        "Write the papers' figures for a store, and a page that compares its numbers with theirs.",
    ),
    "mock": (_add_mock, commands.run_mock, "Write a synthetic catalogue in the DR19 layout."),
    "fetch": (
        _add_fetch,
        commands.run_fetch,
        "Download a survey's catalogue and its companion tables.",
    ),
}
