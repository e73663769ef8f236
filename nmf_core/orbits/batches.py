"""Running a long job in chunks, which are saved for resuming and can go to a Dask cluster.

Inputs and results reach the cluster in messages, so it needs no shared file system.
"""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING

import numpy as np

from nmf_core.arrays import Floats, Integers
from nmf_core.errors import Advice, AdvisedError, InputError
from nmf_core.io.files import staging_path
from nmf_core.parallel import Progress, silent

if TYPE_CHECKING:
    from distributed import Client

_SUFFIX = ".orbit-chunk"
_DRAFT_PREFIX = ".decoded-"  # of the folders that `staging_path` makes
_MARKER = "made-by-decoded.txt"
_EXPLANATION = "Orbits that an unfinished run resumes from. Deleting them only costs time.\n"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_SAVED_TYPE = "<f8"

_EXTRA = "decoded-abundances[cluster]"
_CHUNKS_PER_THREAD = 3
# Seconds to wait for the scheduler, for its first worker, and for one to replace the last.
_CONNECT_WAIT = 10.0
_FIRST_WORKER_WAIT = 10.0
_REPLACEMENT_WAIT = 300.0
_POLL_INTERVAL = 1.0

# In a checkout the source changes while the version does not. It is read on import, so that it
# describes the code that runs.
_SOURCE = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
_VERSIONS = {
    **{name: version(name) for name in ("decoded-abundances", "galpy", "numba", "numpy", "scipy")},
    "integration code": hashlib.sha256(_SOURCE).hexdigest()[:16],
}


def software_versions() -> dict[str, str]:
    """Return this process's versions. Results of different versions are never mixed."""
    return dict(_VERSIONS)


@dataclass(frozen=True)
class Job:
    """A computation that treats each star by itself."""

    name: str
    """Begins the names of its saved chunks."""
    stage: str
    """What the progress display calls it."""
    compute: Callable[[Floats], Floats]
    """From inputs to results, each with a column for each star. It must be picklable."""
    settings: str
    """All that decides the results, besides the inputs and the software."""


@dataclass(frozen=True)
class Runner:
    """Takes each chunk of a job from a checkpoint, or computes it here or on a cluster."""

    checkpoints: "Checkpoints | None" = None
    scheduler: str | None = None
    progress: Progress = silent

    def run(
        self, job: Job, chunks: Sequence[Integers], inputs: Callable[[Integers], Floats]
    ) -> Iterator[tuple[Integers, Floats]]:
        """Yield each chunk of rows with the job's results for `inputs(rows)`, in no fixed order."""
        keys, waiting = [], []
        for rows in chunks:
            key = _chunk_key(job, inputs(rows)) if self.checkpoints else ""
            if self.checkpoints and (saved := self.checkpoints.load(key)):
                yield rows, np.frombuffer(saved, _SAVED_TYPE).reshape(-1, len(rows))
            else:
                keys.append(key)
                waiting.append(rows)
        total = sum(map(len, chunks))
        done = total - sum(map(len, waiting))
        stage = f"{job.stage} ({done:,} of {total:,} resumed)" if done else job.stage
        if total:
            self.progress(stage, done, total)
        if not waiting:
            return
        if self.scheduler is None:
            results: Iterator[tuple[int, Floats]] = enumerate(
                job.compute(inputs(rows)) for rows in waiting
            )
        else:
            results = _run_on_cluster(self.scheduler, job.compute, map(inputs, waiting))
        for place, found in results:
            if self.checkpoints:
                self.checkpoints.save(keys[place], found.astype(_SAVED_TYPE).tobytes())
            yield waiting[place], found
            done += len(waiting[place])
            self.progress(stage, done, total)


def _chunk_key(job: Job, inputs: Floats) -> str:
    settings = json.dumps([software_versions(), job.settings])
    return f"{job.name}-{hashlib.sha256(settings.encode() + inputs.tobytes()).hexdigest()}"


class Checkpoints:
    """A folder with a file for each key. It is made when the first chunk is saved."""

    def __init__(self, folder: Path) -> None:
        """Refuse a folder that holds someone else's files and none of our marks."""
        self._folder = folder
        try:
            entries = list(folder.iterdir()) if folder.is_symlink() or folder.exists() else []
        except OSError as error:
            raise InputError(f"cannot keep orbits in {folder}: {error.strerror}") from error
        if folder / _MARKER not in entries and not all(map(_is_ours, entries)):
            raise InputError(f"cannot keep orbits in {folder}: it holds other files; move it away")

    def load(self, key: str) -> bytes | None:
        """Return a saved chunk, or None if it is absent or damaged."""
        try:
            saved = self._file(key).read_bytes()
        except OSError:
            return None
        content = saved[_CHECKSUM_BYTES:]
        return content if saved[:_CHECKSUM_BYTES] == _checksum(key, content) else None

    def save(self, key: str, content: bytes) -> None:
        """Write a chunk's file atomically."""
        # No fsync: a file that a power cut leaves incomplete fails its checksum.
        new_folder = not self._folder.exists()
        with staging_path(self._file(key)) as draft:
            if new_folder:
                (self._folder / _MARKER).write_text(_EXPLANATION, encoding="utf-8")
            draft.write_bytes(_checksum(key, content) + content)
            draft.replace(self._file(key))

    def remove(self, keep: str | None = None) -> None:
        """Delete our files but those of the job `keep`, then the folder if we made it."""
        with suppress(OSError):  # the work is done, so what cannot be deleted is only litter
            for entry in filter(_is_ours, list(self._folder.iterdir())):
                if keep and entry.name.startswith(keep):
                    continue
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


def check_scheduler(address: str | None, *, long_job: bool) -> None:
    """Raise InputError now if the cluster could not do the work, or would have none to do."""
    if address is None:
        return
    if not long_job:
        raise AdvisedError(
            "a scheduler only runs integration and orbit errors",
            Advice(
                precompute="Add --orbits integrate or --orbit-errors, or leave the scheduler out.",
                python="Use method='integrate' in compute_orbits, or orbits='integrate' or "
                "orbit_errors=True in the settings, or leave the scheduler out.",
            ),
        )
    with _connect(address):
        pass


def _run_on_cluster(
    address: str, compute: Callable[[Floats], Floats], inputs: Iterator[Floats]
) -> Iterator[tuple[int, Floats]]:
    """Each chunk's place and results, as they finish. Dask repeats a dead worker's tasks."""
    with _connect(address) as client:
        executor = client.get_executor(pure=False)
        waiting = enumerate(inputs)
        running: dict[Future[Floats], int] = {}
        while True:
            # Counted each time, because workers come and go.
            room = _CHUNKS_PER_THREAD * _threads(client, _REPLACEMENT_WAIT) - len(running)
            for place, chunk in islice(waiting, max(room, 0)):
                running[executor.submit(_run_chunk, compute, chunk, software_versions())] = place
            if not running:
                return
            for future in wait(running, _POLL_INTERVAL, FIRST_COMPLETED).done:
                yield running.pop(future), future.result()


def _run_chunk(
    compute: Callable[[Floats], Floats], inputs: Floats, wanted: dict[str, str]
) -> Floats:
    """Runs on a worker, which may have joined after the cluster was checked."""
    _check_versions("a worker", software_versions(), wanted)
    return compute(inputs)


@contextmanager
def _connect(address: str) -> Iterator["Client"]:
    """A client of a cluster that has been checked. The cluster's failures become InputError."""
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError(f"a scheduler needs Dask: install the extra {_EXTRA}") from error

    class TidyClient(Client):
        def start(self, **options: object) -> None:
            try:
                super().start(**options)
            except BaseException:
                # Left to the garbage collector, this can deadlock the start of the next client.
                self.close()
                raise

    try:
        client = TidyClient(address, timeout=_CONNECT_WAIT, set_as_default=False)
    except Exception as error:  # Dask has a different one for each way of mistyping an address
        raise InputError(
            f"cannot reach a Dask scheduler at {address!r} (the form is tcp://HOST:8786): "
            + _one_line(error)
        ) from error
    try:
        _threads(client, _FIRST_WORKER_WAIT)
        _check_installations(client)
        yield client
    except KilledWorker as error:
        raise InputError(
            f"worker after worker of {address} died on the same stars; see their logs"
        ) from error
    except (OSError, CancelledError) as error:
        raise InputError(f"lost the connection to the Dask scheduler at {address}") from error
    finally:
        client.close()


def _threads(client: "Client", patience: float) -> int:
    """The workers' threads in all, once there is a worker."""
    while not (threads := sum(client.nthreads().values())):
        try:
            client.wait_for_workers(1, timeout=patience)
        except TimeoutError:
            address = client.scheduler.address
            raise InputError(
                f"the Dask scheduler at {address} has had no workers for {patience:g} s; "
                f"start some with: dask worker {address}"
            ) from None
    return threads


def _check_installations(client: "Client") -> None:
    for worker, answer in client.run(software_versions, on_error="return").items():
        if not isinstance(answer, OSError):  # it has just died, which the others make up for
            _check_versions(f"the worker {worker}", answer, software_versions())
    try:  # the scheduler unpickles tasks too
        answer = client.run_on_scheduler(software_versions)
    except ImportError as error:
        answer = error
    _check_versions("the scheduler", answer, software_versions())


def _check_versions(who: str, theirs: dict[str, str] | Exception, ours: dict[str, str]) -> None:
    if isinstance(theirs, Exception):
        raise InputError(
            f"{who} cannot load this version of the package ({_one_line(theirs)}); "
            f"install {_EXTRA} there"
        )
    for name, wanted in ours.items():
        if theirs.get(name) != wanted:
            raise InputError(
                f"{who} has {name} {theirs.get(name)}, but this run has {wanted}; "
                "install the same everywhere and restart the cluster"
            )


def _one_line(error: Exception) -> str:
    return shorten(str(error) or type(error).__name__, 200)
