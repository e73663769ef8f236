"""Checksums, and writing files so that an interruption leaves no half of one."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from nmf_core.errors import InputError


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def draft_of(target: Path) -> Iterator[Path]:
    """A free path on the target's file system. Whatever is left there is removed."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target.parent, prefix=".decoded-") as folder:
            yield Path(folder, target.name)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror or error}") from error
