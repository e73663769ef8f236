"""Finished chunks of an integration, kept on disk so that an interrupted run resumes."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

from nmf_core.errors import InputError
from nmf_core.files import draft_of

_SUFFIX = ".orbit-chunk"
_DRAFT_PREFIX = ".decoded-"  # of the folders that `draft_of` makes
_MARKER = "made-by-decoded.txt"
_EXPLANATION = "Orbits that an unfinished run resumes from. Deleting them only costs time.\n"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class Checkpoints:
    """A folder with a file for each key. It is made when the first chunk is saved."""

    def __init__(self, folder: Path) -> None:
        """Refuses a folder that holds someone else's files and none of our marks."""
        self._folder = folder
        try:
            entries = list(folder.iterdir()) if folder.is_symlink() or folder.exists() else []
        except OSError as error:
            raise InputError(f"cannot keep orbits in {folder}: {error.strerror}") from error
        if folder / _MARKER not in entries and not all(map(_is_ours, entries)):
            raise InputError(f"cannot keep orbits in {folder}: it holds other files; move it away")

    def load(self, key: str) -> bytes | None:
        """None for a chunk that is absent or damaged."""
        try:
            saved = self._file(key).read_bytes()
        except OSError:
            return None
        content = saved[_CHECKSUM_BYTES:]
        return content if saved[:_CHECKSUM_BYTES] == _checksum(key, content) else None

    def save(self, key: str, content: bytes) -> None:
        # No fsync: a file that a power cut leaves incomplete fails its checksum.
        new_folder = not self._folder.exists()
        with draft_of(self._file(key)) as draft:
            if new_folder:
                (self._folder / _MARKER).write_text(_EXPLANATION, encoding="utf-8")
            draft.write_bytes(_checksum(key, content) + content)
            draft.replace(self._file(key))

    def remove(self) -> None:
        """Delete our files, and the folder if we made it and nothing else is in it."""
        with suppress(OSError):  # the work is done, so what cannot be deleted is only litter
            for entry in filter(_is_ours, list(self._folder.iterdir())):
                if entry.is_dir():
                    shutil.rmtree(entry)
                else:
                    entry.unlink()
            if list(self._folder.iterdir()) == [self._folder / _MARKER]:
                (self._folder / _MARKER).unlink()
                self._folder.rmdir()

    def _file(self, key: str) -> Path:
        return self._folder / f"{key}{_SUFFIX}"


def _is_ours(entry: Path) -> bool:
    """A chunk, or the draft of one that a killed run left."""
    return entry.suffix == _SUFFIX or entry.name.startswith(_DRAFT_PREFIX)


def _checksum(key: str, content: bytes) -> bytes:
    """Covers the key, so that a sound file under another chunk's name fails too."""
    return hashlib.sha256(key.encode() + content).digest()
