"""A store's files: writing them safely, and reading them into memory or a memory map."""

import hashlib
import mmap
import os
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryFile, gettempdir

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from nmf_core.errors import Advice, AdvisedError, InputError
from nmf_core.io.files import (
    MANIFEST_FILE,
    check_outside_stores,
    replace_files,
    sha256,
    staging_path,
)
from nmf_core.parallel import chunks, thread_map
from nmf_core.store.manifest import Manifest, damaged, read_marked_manifest, write_manifest

_VALUES_AT_ONCE = 8_000_000


def read_table(
    folder: Path, name: str, manifest: Manifest, mapped: bool
) -> tuple[pd.DataFrame, mmap.mmap | None]:
    """Verify and read one Parquet file. With `mapped`, also return the map that holds it."""
    try:
        with (folder / name).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != manifest.files.get(name):
                raise damaged(folder, f"{name} does not match its checksum")
            parquet = pq.ParquetFile(file)
            names = parquet.schema_arrow.names
            # A few columns at a time, so that a large table is never in memory twice.
            step = 1 if mapped else max(1, _VALUES_AT_ONCE // max(parquet.metadata.num_rows, 1))
            parts = [names[part] for part in chunks(len(names), step)]
            tables: Iterable[pa.Table] = map(parquet.read, parts)
            pages = _write_mapped(tables) if mapped else None
            if pages is not None:
                streams = pa.BufferReader(pages)
                tables = (pa.ipc.open_stream(streams).read_all() for _ in names)
            # Only with split_blocks does pandas use Arrow's memory without copying it.
            frames = (table.to_pandas(split_blocks=mapped) for table in tables)
            series = [column for frame in frames for _, column in frame.items()]
    except OSError as error:
        raise damaged(folder, f"{name} cannot be read ({error.strerror})") from None
    return pd.DataFrame(dict(zip(names, series, strict=True)), copy=False), pages


def _write_mapped(columns: Iterable[pa.Table]) -> mmap.mmap:
    """Write each one-column table as an Arrow IPC stream to a nameless file, and map that file.

    Forked processes share its pages, the system can drop those that are not in use, and changes
    to the store's own files do not reach it.
    """
    try:
        with TemporaryFile() as file:
            for column in columns:
                # pandas would have to copy a column that has nulls or several chunks.
                if pa.types.is_floating((field := column.field(0)).type):
                    column = column.set_column(0, field, column[0].fill_null(np.nan))
                with pa.ipc.new_stream(file, column.schema) as stream:
                    stream.write_table(column.combine_chunks())
            file.flush()
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise InputError(
            f"a working copy of the store cannot be kept in {gettempdir()} ({error.strerror}); "
            "set TMPDIR to a folder with room for it"
        ) from None


def write_store(
    target: Path, manifest: Manifest, tables: Mapping[str, pd.DataFrame], overwrite: bool
) -> Manifest:
    """Write a store beside `target` and move it into place. Return its manifest, with checksums.

    `tables` are keyed by file name. Other files in an earlier store's folder stay there.
    """
    folder = target.resolve()
    with staging_path(folder) as staging:
        staging.mkdir()

        def write(name: str) -> tuple[str, str]:
            tables[name].to_parquet(staging / name, index=False, use_dictionary=["orbit_status"])
            return name, sha256(staging / name)

        manifest = manifest.model_copy(update={"files": dict(thread_map(write, tables))})
        write_manifest(staging, manifest)
        replaced = check_target(target, overwrite)  # again, because the fit may have taken hours
        if folder.exists():
            replace_files(staging, folder, replaced, index=MANIFEST_FILE)
        else:
            staging.rename(folder)
    return manifest


def check_target(target: Path, overwrite: bool) -> set[str]:
    """Refuse a target that must not or cannot be written, and return the files to be replaced."""
    check_outside_stores(target)
    with staging_path(Path(os.path.realpath(target))):
        if not os.path.lexists(os.path.realpath(target)):
            return set()
        empty = target.is_dir() and not any(target.iterdir())
        replaced = set() if empty else _store_files(target)
        if replaced and not overwrite:
            raise AdvisedError(
                f"{target} already holds a store",
                Advice(
                    precompute="Add --overwrite to replace it.",
                    python="Pass overwrite=True to replace it.",
                ),
            )
        if not _may_replace(target, replaced):
            raise AdvisedError(
                f"you may not change the files in {target}",
                Advice(precompute="Choose another -o.", python="Choose another folder."),
            )
    if target.resolve().is_mount() or (empty and target.resolve() == Path.cwd()):
        other = target / "store" if empty else "another folder"
        raise InputError(f"{target} cannot be renamed into place; write to {other}")
    return replaced


def _store_files(folder: Path) -> set[str]:
    try:
        listed = {MANIFEST_FILE, *read_marked_manifest(folder).get("files", ())}
    except InputError:
        raise InputError(
            f"{folder} exists and is not a store, so it is never overwritten; choose another -o"
        ) from None
    return {entry.name for entry in folder.iterdir() if entry.name in listed and not entry.is_dir()}


def _may_replace(folder: Path, names: set[str]) -> bool:
    """Return whether this user has permission to replace these files."""
    if not os.access(folder, os.W_OK | os.X_OK):
        return False
    status = folder.stat()
    if not status.st_mode & stat.S_ISVTX or os.geteuid() in (0, status.st_uid):
        return True
    # In a sticky folder, only a file's owner may remove it.
    return all((folder / name).lstat().st_uid == os.geteuid() for name in names)
