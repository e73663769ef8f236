"""What each subcommand does. Each imports what it needs when it runs, so that all start quickly."""

import json
import shlex
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nmf_core.errors import InputError
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS
from nmf_core.parallel import progress_display

if TYPE_CHECKING:
    from nmf_core.selection import Selection, Source
    from nmf_core.settings import Settings
    from nmf_core.store import Store

_SETTINGS = (
    "cuts", "channels", "elements", "max_missing", "carry", "orbits", "potential", "orbit_errors",
    "seed", "match_radius",
)  # fmt: skip


def run_precompute(options: Namespace) -> None:
    """Build a store, and print its summary."""
    from decoded_app.cli.summaries import describe_store
    from nmf_core.precompute import precompute

    settings = _settings(options)
    with progress_display() as progress:
        manifest = precompute(
            options.catalog,
            options.output,
            joins=options.join,
            settings=settings,
            overwrite=options.overwrite,
            scheduler=options.scheduler,
            audience="precompute",
            progress=progress,
        )
    print(describe_store(options.output, manifest))


def run_serve(options: Namespace) -> None:
    """Serve the dashboard until it is stopped."""
    with suppress(KeyboardInterrupt):  # a server that is stopped while it starts has not failed
        from decoded_app.server.lifecycle import ServerConfig, configure_access, serve

        configure_access(options.basic_auth, options.public)
        prefix = f"/{options.prefix.strip('/')}".rstrip("/")
        origins = options.allow_websocket_origin
        config = ServerConfig(options.address, options.port, origins, prefix, options.processes)
        store = options.store
        if store and store.is_file():
            config.check()  # before the fit
            store = _fit_catalog(store, options)
        elif options.join or options.config or _given_settings(options):
            raise InputError(
                "a store is fitted already; give a catalogue's file with those options"
            )
        serve(store, config, options.show)


def run_info(options: Namespace) -> None:
    """Print a store's summary, settings or manifest."""
    from decoded_app.cli.summaries import describe_patterns, describe_settings, describe_store
    from nmf_core.store.reader import manifest_with_patterns, read_patterns

    manifest, patterns = read_patterns(options.store)
    if options.json:
        print(json.dumps(manifest_with_patterns(manifest, patterns), indent=2))
    elif options.settings:
        print(describe_settings(manifest), end="")
    else:
        print(describe_store(options.store, manifest), end="\n\n")
        print(describe_patterns(manifest, patterns))


def run_export(options: Namespace) -> None:
    """Write the stars of a store or of a saved view, and the patterns if they are asked for."""
    from decoded_app.cli.summaries import describe_export
    from decoded_app.dataset import Dataset
    from nmf_core.export import check_output, export, pattern_table, write_table
    from nmf_core.selection import Scope, where
    from nmf_core.store import open_store

    store = open_store(options.store)
    for path in filter(None, (options.output, options.patterns)):  # before any slow work
        check_output(store, path, list(filter(None, (options.view, options.near))))
    if options.patterns and options.patterns.resolve() == options.output.resolve():
        raise InputError("the stars and the patterns need a file each")
    if options.view:
        store, chosen = _open_view(store, options)
    else:
        source, model = Dataset(store), store.resolve(options.n_channels)
        k = DEFAULT_GROUPS if options.k is None else options.k
        chi2_max = DEFAULT_CHI2_MAX if options.chi2_max is None else options.chi2_max
        chosen = {"n_channels": model, "k": k, "chi2_max": chi2_max, "source": source}
        if options.where is not None:
            chosen["selection"] = where(options.where, Scope(source, model, k, chi2_max))
    if options.near:
        chosen["selection"] = _near(options, chosen["source"], chosen.get("selection"))
    elif options.match_radius is not None:
        raise InputError("--match-radius needs a file of positions: give --near FILE")
    table = export(store, options.output, errors=options.errors, columns=options.columns, **chosen)
    print(describe_export(options.output, table, chosen["k"]))
    if options.patterns:
        patterns = pattern_table(store, chosen["n_channels"], chosen.get("names"))
        write_table(patterns, options.patterns)
        print(f"Wrote the patterns to {options.patterns}")


def run_project(options: Namespace) -> None:
    """Project the catalogue, write the table, and print what was read and withheld."""
    from decoded_app.cli.summaries import describe_projection
    from nmf_core.export import check_output, write_table
    from nmf_core.projection import project_catalog
    from nmf_core.store import open_store

    store, output = open_store(options.store), options.output
    check_output(store, output, [options.catalog, *options.join])
    settings = _settings(options)
    projected = project_catalog(
        store,
        options.catalog,
        options.n_channels,
        joins=options.join,
        settings=settings,
        offsets=options.offsets,
        audience="project",
    )
    write_table(projected.stars, output)
    print(describe_projection(output, projected))


def run_report(options: Namespace) -> None:
    """Write the report, and say which figures could not be drawn."""
    from decoded_app.report.report_files import PAGE_FILE, write_report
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


def run_mock(options: Namespace) -> None:
    """Write the catalogue, showing progress."""
    from nmf_core.catalog.mock import DEMO_STARS, write_mock

    n_stars = DEMO_STARS if options.stars is None else options.stars
    with progress_display() as progress:
        write_mock(options.output, n_stars, options.seed, progress)
    print(f"Wrote {n_stars:,} synthetic stars to {options.output}")


def run_fetch(options: Namespace) -> None:
    """Download the files that are not there yet, and print the command that builds a store."""
    from nmf_core.catalog.surveys import RELEASES
    from nmf_core.io.download import download_table

    release, folder = RELEASES[options.release], options.output
    report, failures = [], []
    with progress_display() as progress:
        for file in (release.catalog, *release.companions):
            target = folder / file.name
            if target.is_file():
                report.append(f"Already there: {target} ({file.holds})")
            else:
                try:
                    download_table(file.folder + file.name, target, progress)
                    report.append(f"Downloaded: {target} ({file.holds})")
                except InputError as error:
                    if file is release.catalog:
                        raise
                    failures.append(f"{error}; the command above goes without {file.holds}")
    joins = [path for file in release.companions if (path := folder / file.name).is_file()]
    command = _precompute_command(folder / release.catalog.name, joins, folder / "store")
    print(*report, "", "Now build the store:", f"  {command}", sep="\n", flush=True)
    if failures:
        raise InputError("; ".join(failures))


def _given_settings(options: Namespace) -> dict[str, Any]:
    return {name: value for name in _SETTINGS if (value := vars(options).get(name)) is not None}


def _settings(options: Namespace) -> "Settings":
    """Return the settings of --config, with the other options in place of its own."""
    from nmf_core.settings import Settings, read_settings

    settings = read_settings(options.config) if options.config else Settings()
    return settings.model_copy(update=_given_settings(options))


def _fit_catalog(catalog: Path, options: Namespace) -> "Store":
    """Fit a catalogue in memory, at every M so that no visitor waits, and print its summary."""
    from decoded_app.cli.summaries import describe_store
    from nmf_core.precompute import store_in_memory

    settings = _settings(options)
    with progress_display() as progress:
        store = store_in_memory(
            catalog, joins=options.join, settings=settings, audience="precompute", progress=progress
        )
        counts = store.channel_counts
        for done, n_channels in enumerate(counts):
            progress("Fitting every M", done, len(counts))
            try:
                store.fitted(n_channels)
            except InputError as error:
                if settings.channels:
                    raise
                store.manifest.notes.append(f"There is no M={n_channels}, because {error}.")
        progress("Fitting every M", len(counts), len(counts))
    store.channel_counts = tuple(sorted(store.manifest.models))
    print(describe_store("in memory", store.manifest))
    print("Nothing is written. To keep the store, use decoded precompute.\n", flush=True)
    return store


def _open_view(store: "Store", options: Namespace) -> tuple["Store", dict[str, Any]]:
    """Return the store with a view's refits, and the arguments that export the view's stars."""
    from decoded_app.notebook import open_view
    from decoded_app.state.downloads import export_arguments

    if {options.n_channels, options.k, options.chi2_max} != {None}:
        raise InputError("a view has its own M, k and chi^2 cut: leave out -M, -k and --chi2-max")
    view = open_view(store, file=options.view)
    view.select(options.where)
    return view.state.store, export_arguments(view.state.snapshot)


def _near(options: Namespace, source: "Source", selection: "Selection | None") -> "Selection":
    """Narrow a selection to the stars at the positions of --near, and say how they matched."""
    from nmf_core.catalog.joins import read_positions
    from nmf_core.selection import AllOf, select_positions
    from nmf_core.sky import DEFAULT_MATCH_RADIUS

    radius = DEFAULT_MATCH_RADIUS if options.match_radius is None else options.match_radius
    near, match = select_positions(source, *read_positions(options.near), radius)
    print(f"{options.near.name}: {match.describe()}")
    return near if selection is None else AllOf(parts=(selection, near))


def _precompute_command(catalog: Path, joins: list[Path], store: Path) -> str:
    def word(path: Path) -> str:
        return f"./{path}" if str(path).startswith("-") else str(path)

    joined = [part for path in joins for part in ("--join", word(path))]
    return shlex.join(["decoded", "precompute", word(catalog), *joined, "-o", word(store)])
