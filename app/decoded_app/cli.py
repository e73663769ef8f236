"""The `decoded` command."""

import argparse
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from nmf_core.errors import InputError

_COMMANDS = ("precompute", "serve", "info", "export", "project", "report", "mock", "fetch")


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


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="decoded", description="Enrichment channels and orbits of Milky Way stars."
    )
    parser.add_argument("--version", action="version", version=version("decoded-abundances"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        module = import_module(f"decoded_app.commands.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run=module.run)
        module.declare(command)
    return parser
