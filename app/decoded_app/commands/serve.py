"""Serve the dashboard."""

import os
from argparse import ArgumentParser, Namespace
from contextlib import suppress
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
    add("--processes", type=whole_number, metavar="N", default=1, help="they share the store")
    add("--show", action="store_true", help="open a browser")


def run(options: Namespace) -> None:
    with suppress(KeyboardInterrupt):  # a server that is stopped while it starts has not failed
        from decoded_app.server.lifecycle import ServerConfig, configure_access, serve

        configure_access(options.basic_auth, options.public)
        prefix = f"/{options.prefix.strip('/')}".rstrip("/")
        origins = options.allow_websocket_origin
        config = ServerConfig(options.address, options.port, origins, prefix, options.processes)
        serve(options.store, config, options.show)
