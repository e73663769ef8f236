"""Writing files: never into a store, and so that an interruption leaves no partial file.

Every file that the package writes for a user is made at a `staging_path` and then moved.
"""

import hashlib
import os
import signal
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from nmf_core.errors import InputError

STORE_FORMAT = "decoded-abundances store"
MANIFEST_FILE = "manifest.json"

_MAX_MANIFEST_BYTES = 1 << 24
_SECONDS_TO_REPEAT = 0.5


def sha256(path: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_outside_stores(target: Path) -> None:
    """Refuse a path in a store's folder or below it, whichever links lead there."""
    # A link may lie in a store and point out of it, or the other way round.
    for folder in (_real(target).parent, _real(target.parent)):
        if store := next(filter(_is_store, (folder, *folder.parents)), None):
            raise InputError(
                f"{target} would be part of the store {store}; write outside that folder"
            )


@contextmanager
def staging_path(target: Path) -> Iterator[Path]:
    """Yield a free path on the target's file system, and afterwards remove what is left there.

    Raises
    ------
    InputError
        If the target lies in a store, or on any error of the file system.
    """
    try:
        check_outside_stores(target)
        (parent := _real(target.parent)).mkdir(parents=True, exist_ok=True)
        with (
            signals_as_interrupts(then_exit=True),
            TemporaryDirectory(dir=parent, prefix=".decoded-") as folder,
        ):
            yield Path(folder, target.name)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror or error}") from error


def replace_files(draft: Path, folder: Path, earlier: Collection[str], index: str) -> None:
    """Put the files of one folder into another: all of them or, after an error, none.

    Parameters
    ----------
    draft
        The folder of new files, from `staging_path`.
    folder
        Where they go. It keeps its owner and permissions, and its other files are not touched.
    earlier
        The names in `folder` that are replaced or removed.
    index
        The name of the file that lists the others. It moves last, which completes the change.
    """
    new = {entry.name for entry in draft.iterdir()}
    present = {entry.name for entry in folder.iterdir()}
    if clashes := sorted(new & present - set(earlier)):
        raise InputError(f"{folder / clashes[0]} would be replaced; move it away first")
    aside = Path(mkdtemp(dir=draft))
    leaving = sorted(present & set(earlier) - {index})
    arriving = sorted(new - {index})
    try:
        for name in leaving:
            (folder / name).rename(aside / name)
        for name in arriving:
            (draft / name).rename(folder / name)
        (draft / index).replace(folder / index)
    finally:
        if (draft / index).exists():
            for name in arriving:
                if not (draft / name).exists():
                    (folder / name).unlink()
            for entry in list(aside.iterdir()):
                entry.rename(folder / entry.name)


@contextmanager
def signals_as_interrupts(then_exit: bool = False) -> Iterator[None]:
    """Raise KeyboardInterrupt on SIGTERM and SIGHUP, so that unfinished files are removed.

    A signal that is ignored, as under `nohup`, or that has a handler is left alone. With
    `then_exit`, the signal ends the process once the block has been left.
    """
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    numbers = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) is signal.SIG_DFL]
    received: list[int] = []
    alarm_handler = signal.getsignal(signal.SIGALRM)

    def interrupt(number: int, _: object) -> None:
        if not received:
            # Python drops an exception that is raised in a finaliser or a callback from C.
            signal.signal(signal.SIGALRM, interrupt)
            signal.setitimer(signal.ITIMER_REAL, _SECONDS_TO_REPEAT, _SECONDS_TO_REPEAT)
        received.append(number)
        if not _is_interruption(sys.exception()):  # else it would break off the cleaning up
            raise KeyboardInterrupt

    try:
        for number in numbers:
            signal.signal(number, interrupt)
        yield
    except Exception as error:
        if received:  # a library has turned the interruption into an error of its own
            raise KeyboardInterrupt from error
        raise
    finally:
        if received:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, alarm_handler)
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        if received and then_exit:
            signal.raise_signal(received[0])


def _is_interruption(error: BaseException | None) -> bool:
    if error is None:
        return False
    return isinstance(error, KeyboardInterrupt) or _is_interruption(error.__context__)


def _real(path: Path) -> Path:
    """Follow every link. `Path.resolve` would raise a RuntimeError on a loop."""
    return Path(os.path.realpath(path))


def _is_store(folder: Path) -> bool:
    """Whether a folder holds a store of any version, even a damaged or unreadable one."""
    manifest = folder / MANIFEST_FILE
    if not os.path.isfile(manifest):  # noqa: PTH113, as Path.is_file raises in a closed folder
        return False
    try:
        with manifest.open("rb") as file:
            return f'"{STORE_FORMAT}"'.encode() in file.read(_MAX_MANIFEST_BYTES)
    except OSError:
        return any(folder.glob("patterns_*.parquet"))
