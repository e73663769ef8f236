"""The thread pool on which `nogil` kernels run.

Numba's own pool aborts the process when two threads enter it, as two visitors would.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

from joblib import cpu_count

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORKER = "decoded-worker"


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    # One pool per process: a forked child inherits the object but not its threads.
    return ThreadPoolExecutor(cpu_count(), thread_name_prefix=_WORKER)


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `function` to each item on all cores."""
    work = list(items)
    # A worker that waited for other workers could wait for ever.
    if len(work) == 1 or threading.current_thread().name.startswith(_WORKER):
        return [function(item) for item in work]
    futures = []
    try:
        for item in work:
            futures.append(_pool(os.getpid()).submit(function, item))
        return [future.result() for future in futures]
    finally:
        # After an error or an interruption the caller may remove what a task is still writing.
        wait([future for future in futures if not future.cancel()])


def chunks(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into slices. A fixed size keeps sums equal on any number of cores."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
