"""The thread pool on which `nogil` kernels run.

Numba's own pool aborts the process when two threads enter it, as two visitors would.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from joblib import cpu_count

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    # One pool per process: a forked child inherits the object but not its threads.
    return ThreadPoolExecutor(cpu_count(), thread_name_prefix="decoded")


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `function` to each item on all cores. It must not call `thread_map` itself."""
    work = list(items)
    if len(work) == 1:
        return [function(work[0])]
    return list(_pool(os.getpid()).map(function, work))


def chunks(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into slices. A fixed size keeps sums equal on any number of cores."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
