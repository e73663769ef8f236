"""Write a store's stars as one table."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from decoded_app.commands.model_options import declare_model_options


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("store", type=Path, metavar="STORE")
    add("-o", "--output", type=Path, required=True, help="a .parquet, .csv, .fits or .ecsv file")
    declare_model_options(parser, cut_decides="get a group")
    add("--where", metavar="EXPR", help="only these stars, as in 'fe_h < -0.6 and abs(z) < 1'")
    add("--errors", action="store_true", help="add the fractions' errors, e_f1 and so on")
    add("--patterns", type=Path, metavar="FILE", help="write the channels' patterns here too")


def run(options: Namespace) -> None:
    from decoded_app.terminal import describe_export
    from nmf_core.errors import InputError
    from nmf_core.export import check_output, export, pattern_table, write_table
    from nmf_core.selection import Scope, where
    from nmf_core.store import open_store

    store = open_store(options.store)
    model, k, chi2_max = store.resolve(options.n_channels), options.k, options.chi2_max
    if options.patterns:
        check_output(store, options.patterns)
        if options.patterns.resolve() == options.output.resolve():
            raise InputError("the stars and the patterns need a file each")
    selection = None
    if options.where is not None:
        selection = where(options.where, Scope(store, model, k, chi2_max))
    table = export(
        store, options.output, model, k, chi2_max, selection=selection, errors=options.errors
    )
    print(describe_export(options.output, table, k))
    if options.patterns:
        write_table(pattern_table(store, model), options.patterns)
        print(f"Wrote the patterns to {options.patterns}")
