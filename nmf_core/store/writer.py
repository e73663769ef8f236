"""Writing a store beside its target, and moving it into place once it is whole."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from nmf_core.errors import InputError
from nmf_core.io.files import (
    MANIFEST_FILE,
    check_outside_stores,
    replace_files,
    sha256,
    staging_path,
)
from nmf_core.parallel import thread_map
from nmf_core.store.manifest import Manifest, read_marked_manifest, write_manifest


def check_target(target: Path, overwrite: bool) -> set[str]:
    """Refuse a target that must not or cannot be written, and return the files to be replaced."""
    check_outside_stores(target)
    with staging_path(Path(os.path.realpath(target))):
        if not os.path.lexists(os.path.realpath(target)):
            return set()
        empty = target.is_dir() and not any(target.iterdir())
        replaced = set() if empty else _store_files(target)
        if replaced and not overwrite:
            raise InputError(f"{target} already holds a store; add --overwrite to replace it")
        if not _may_replace(target, replaced):
            raise InputError(f"you may not change the files in {target}; choose another -o")
    if target.resolve().is_mount() or (empty and target.resolve() == Path.cwd()):
        other = target / "store" if empty else "another folder"
        raise InputError(f"{target} cannot be renamed into place; write to {other}")
    return replaced


def write_store(
    target: Path, manifest: Manifest, tables: Mapping[str, pd.DataFrame], overwrite: bool
) -> Manifest:
    """Write each table under its file name. Other files in an earlier store's folder stay there."""
    folder = target.resolve()
    with staging_path(folder) as draft:
        draft.mkdir()

        def write(name: str) -> tuple[str, str]:
            tables[name].to_parquet(draft / name, index=False, use_dictionary=["orbit_status"])
            return name, sha256(draft / name)

        manifest = manifest.model_copy(update={"files": dict(thread_map(write, tables))})
        write_manifest(draft, manifest)
        replaced = check_target(target, overwrite)  # again, because the fit may have taken hours
        if folder.exists():
            replace_files(draft, folder, replaced, index=MANIFEST_FILE)
        else:
            draft.rename(folder)
    return manifest


def _store_files(folder: Path) -> set[str]:
    try:
        listed = {MANIFEST_FILE, *read_marked_manifest(folder).get("files", ())}
    except InputError:
        raise InputError(
            f"{folder} exists and is not a store, so it is never overwritten; choose another -o"
        ) from None
    return {entry.name for entry in folder.iterdir() if entry.name in listed and not entry.is_dir()}


def _may_replace(folder: Path, names: set[str]) -> bool:
    """Whether the system will let this user replace these files, found out before the fit."""
    if not os.access(folder, os.W_OK | os.X_OK):
        return False
    status = folder.stat()
    if not status.st_mode & stat.S_ISVTX or os.geteuid() in (0, status.st_uid):
        return True
    # In a sticky folder, only a file's owner may remove it.
    return all((folder / name).lstat().st_uid == os.geteuid() for name in names)
