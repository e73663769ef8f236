"""Integrating on a Dask cluster. Coordinates and results travel in messages, never in files."""

from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import contextmanager
from itertools import islice
from textwrap import shorten
from typing import TYPE_CHECKING

from nmf_core.errors import InputError
from nmf_core.orbits.frame import Frame
from nmf_core.orbits.galaxy import Floats
from nmf_core.orbits.integration import integrate_orbits
from nmf_core.orbits.recipe import recipe

if TYPE_CHECKING:
    from distributed import Client

_EXTRA = "decoded-abundances[cluster]"
_CHUNKS_PER_THREAD = 3
# Seconds to wait for the scheduler, for its first worker, and for one to replace the last.
_CONNECT_WAIT = 10.0
_FIRST_WORKER_WAIT = 10.0
_REPLACEMENT_WAIT = 300.0
_POLL_INTERVAL = 1.0


def check_cluster(address: str) -> None:
    """Raise InputError now if the cluster could not integrate."""
    with _connect(address):
        pass


def integrate_on_cluster(
    address: str, starts: Iterator[Floats], frame: Frame
) -> Iterator[tuple[int, Floats]]:
    """Each chunk's place and turning points, as they finish. Dask repeats a dead worker's tasks."""
    with _connect(address) as client:
        executor = client.get_executor(pure=False)
        waiting = enumerate(starts)
        running: dict[Future[Floats], int] = {}
        while True:
            # Counted each time, because workers come and go.
            room = _CHUNKS_PER_THREAD * _threads(client, _REPLACEMENT_WAIT) - len(running)
            for place, start in islice(waiting, max(room, 0)):
                running[executor.submit(_integrate_chunk, start, frame, recipe())] = place
            if not running:
                return
            for future in wait(running, _POLL_INTERVAL, FIRST_COMPLETED).done:
                yield running.pop(future), future.result()


def _integrate_chunk(start: Floats, frame: Frame, wanted: dict[str, str]) -> Floats:
    """Runs on a worker, which may have joined after the cluster was checked."""
    _check_recipe("a worker", recipe(), wanted)
    return integrate_orbits(start, frame)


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
    # Unpickling `recipe` imports galpy there, through guarded_galpy. The scheduler unpickles too.
    for worker, answer in client.run(recipe, on_error="return").items():
        if not isinstance(answer, OSError):  # it has just died, which the others make up for
            _check_recipe(f"the worker {worker}", answer, recipe())
    try:
        answer = client.run_on_scheduler(recipe)
    except ImportError as error:
        answer = error
    _check_recipe("the scheduler", answer, recipe())


def _check_recipe(who: str, theirs: dict[str, str] | Exception, ours: dict[str, str]) -> None:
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
