"""Write the papers' figures for a store, and a page that compares its numbers with theirs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from decoded_app.commands.model_options import declare_model_options


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("store", type=Path, metavar="STORE")
    add("-o", "--output", type=Path, metavar="DIR", required=True, help="the folder to write")
    declare_model_options(parser, cut_decides="be shown")


def run(options: Namespace) -> None:
    from decoded_app.report.report_files import PAGE_FILE, write_report
    from decoded_app.terminal import progress_display
    from nmf_core.store import open_store

    store = open_store(options.store)
    with progress_display() as progress:
        entries = write_report(
            store, options.output, options.n_channels, options.k, options.chi2_max, progress
        )
    for entry in entries:
        if entry.chart is None:
            print(f"No figure {entry.number}: {entry.reason}")
    drawn = {entry.number.rstrip("ab") for entry in entries if entry.chart}
    kind = " of SYNTHETIC stars" if store.manifest.synthetic else ""
    print(f"Wrote {len(drawn)} figures{kind}; open {options.output / PAGE_FILE}")
