"""Say what a store holds."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("store", type=Path, metavar="STORE")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--settings", action="store_true", help="print the settings as a file for --config")
    add("--json", action="store_true", help="print the manifest and all patterns as JSON")


def run(options: Namespace) -> None:
    from decoded_app.terminal import describe_patterns, describe_settings, describe_store
    from nmf_core.store import open_store

    store = open_store(options.store)
    if options.json:
        print(json.dumps(store.info(), indent=2))
    elif options.settings:
        print(describe_settings(store.manifest), end="")
    else:
        print(describe_store(store.path, store.manifest), describe_patterns(store), sep="\n\n")
