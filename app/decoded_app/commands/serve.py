"""Serve the dashboard."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from decoded_app.commands.values import whole_number


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "store",
        type=Path,
        metavar="STORE",
        nargs="?",
        help="default: $DECODED_STORE, else data/store, else the synthetic demo",
    )
    add("--port", type=whole_number, metavar="N", default=5006, help="default: %(default)s")
    add("--address", default="127.0.0.1", help="to listen on; default: this machine only")
    add(
        "--allow-websocket-origin",
        metavar="HOST[:PORT]",
        action="append",
        default=[],
        help="a name, other than localhost, under which visitors reach the server",
    )
    add("--show", action="store_true", help="open a browser")


def run(options: Namespace) -> None:
    from decoded_app.server import serve

    serve(
        options.store, options.port, options.address, options.allow_websocket_origin, options.show
    )
