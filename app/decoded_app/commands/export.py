"""Write a store's stars as one table."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from decoded_app.commands.model_options import declare_model_options
from nmf_core.errors import InputError
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS

if TYPE_CHECKING:
    from decoded_app.state.snapshot import Snapshot
    from nmf_core.store import Store


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("store", type=Path, metavar="STORE")
    add("-o", "--output", type=Path, required=True, help="a .parquet, .csv, .fits or .ecsv file")
    declare_model_options(parser, cut_decides="get a group")
    parser.set_defaults(k=None, chi2_max=None)  # to tell whether they come with a view
    add("--where", metavar="EXPR", help="only these stars, as in 'fe_h < -0.6 and abs(z) < 1'")
    add("--view", type=Path, metavar="FILE", help="only the stars that a saved view shows")
    add("--errors", action="store_true", help="add the fractions' errors, e_f1 and so on")
    add("--patterns", type=Path, metavar="FILE", help="write the channels' patterns here too")


def run(options: Namespace) -> None:
    from decoded_app.state.downloads import shown_patterns, shown_stars
    from decoded_app.terminal import describe_export
    from nmf_core.export import check_output, star_table, write_table
    from nmf_core.store import open_store

    store = open_store(options.store)
    for path in filter(None, (options.output, options.patterns)):
        check_output(store, path, [options.view] if options.view else [])
    if options.patterns and options.patterns.resolve() == options.output.resolve():
        raise InputError("the stars and the patterns need a file each")
    choices, selection = (_from_view if options.view else _from_options)(store, options)
    table = (
        shown_stars(choices, options.errors)
        if options.view
        else star_table(
            store,
            choices.model,
            choices.k,
            choices.chi2_max,
            selection=selection,
            errors=options.errors,
            source=choices.dataset,
        )
    )
    write_table(table, options.output)
    print(describe_export(options.output, table, choices.k))
    if options.patterns:
        write_table(shown_patterns(choices), options.patterns)
        print(f"Wrote the patterns to {options.patterns}")


def _from_options(store: "Store", options: Namespace) -> tuple["Snapshot", Any]:
    from decoded_app.dataset import Dataset
    from decoded_app.state.snapshot import Snapshot
    from nmf_core.selection import Scope, where

    dataset, model = Dataset(store), store.resolve(options.n_channels)
    k = DEFAULT_GROUPS if options.k is None else options.k
    chi2_max = DEFAULT_CHI2_MAX if options.chi2_max is None else options.chi2_max
    scope = Scope(dataset, model, k, chi2_max)
    selection = None if options.where is None else where(options.where, scope)
    return Snapshot.of(dataset, model, k, chi2_max), selection


def _from_view(store: "Store", options: Namespace) -> tuple["Snapshot", Any]:
    from decoded_app.notebook import open_view

    if {options.n_channels, options.k, options.chi2_max} != {None}:
        raise InputError("a view has its own M, k and chi^2 cut: leave out -M, -k and --chi2-max")
    view = open_view(store, file=options.view)
    view.select(options.where)
    return view.state.snapshot, None
