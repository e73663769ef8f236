"""Writing a store beside its target and renaming it into place."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from uuid import uuid4

import pandas as pd

from nmf_core.errors import InputError
from nmf_core.files import draft_of, sha256
from nmf_core.parallel import thread_map
from nmf_core.store.manifest import MANIFEST_FILE, Manifest, read_marked_manifest, write_manifest


def check_target(target: Path, overwrite: bool) -> set[str]:
    """Refuse a target that must not or cannot be written. Returns the files to be replaced."""
    with draft_of(target.resolve()):
        if not target.exists() or (target.is_dir() and not any(target.iterdir())):
            replaced = set()
        else:
            replaced = _store_files(target)
    if replaced and not overwrite:
        raise InputError(f"{target} already holds a store; add --overwrite to replace it")
    if target.resolve().is_mount() or target.resolve() == Path.cwd():
        raise InputError(f"{target} cannot be renamed into place; write to {target / 'store'}")
    return replaced


def write_store(
    target: Path, manifest: Manifest, tables: Mapping[str, pd.DataFrame], overwrite: bool
) -> Manifest:
    """Write each table under its file name. Other files in an earlier store's folder are kept."""
    with draft_of(target.resolve()) as draft:
        draft.mkdir()

        def write(name: str) -> tuple[str, str]:
            tables[name].to_parquet(draft / name, index=False, use_dictionary=["orbit_status"])
            return name, sha256(draft / name)

        manifest = manifest.model_copy(update={"files": dict(thread_map(write, tables))})
        write_manifest(draft, manifest)
        # Checked again, because the fit may have taken hours.
        _swap(draft, target.resolve(), replaced=check_target(target, overwrite))
    return manifest


def _store_files(folder: Path) -> set[str]:
    try:
        return {MANIFEST_FILE, *read_marked_manifest(folder).get("files", ())}
    except InputError:
        raise InputError(
            f"{folder} exists and is not a store, so it is never overwritten; choose another -o"
        ) from None


def _swap(draft: Path, target: Path, replaced: set[str]) -> None:
    if not target.exists():
        draft.rename(target)
        return
    others = [entry for entry in target.iterdir() if entry.name not in replaced]
    if clashes := [entry.name for entry in others if (draft / entry.name).exists()]:
        raise InputError(f"{target / clashes[0]} is not part of the store; move it away first")
    shutil.copymode(target, draft)
    earlier = target.with_name(f"{target.name}.earlier-{uuid4().hex[:8]}")
    try:
        target.rename(earlier)
        draft.rename(target)
    finally:
        if not target.exists():
            earlier.rename(target)
    for entry in others:
        (earlier / entry.name).rename(entry)
    shutil.rmtree(earlier)
