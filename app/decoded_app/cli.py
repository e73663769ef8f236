"""The `decoded` command."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from importlib.metadata import version

from nmf_core.errors import InputError
from nmf_core.io.files import signals_as_interrupts

_COMMANDS = ("precompute", "serve", "info", "export", "project", "report", "mock", "fetch")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one subcommand, and return the exit status."""
    try:
        with signals_as_interrupts():
            options = _parser().parse_args(arguments)
            options.run(options)
    except InputError as error:
        print(f"decoded: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        with suppress(OSError):  # after SIGHUP there is no terminal
            print("decoded: interrupted", file=sys.stderr)
        return 130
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
