"""Write a store's stars as one table."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from decoded_app.commands.model_options import declare_model_options


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("store", type=Path, metavar="STORE")
    add("-o", "--output", type=Path, required=True, help="a .parquet, .csv, .fits or .ecsv file")
    declare_model_options(parser, cut_decides="get a group")


def run(options: Namespace) -> None:
    from decoded_app.terminal import describe_export
    from nmf_core.export import export
    from nmf_core.store import open_store

    store = open_store(options.store)
    table = export(store, options.output, options.n_channels, options.k, options.chi2_max)
    print(describe_export(options.output, table, options.k))
