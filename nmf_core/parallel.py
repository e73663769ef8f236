"""The thread pool on which `nogil` kernels run.

Numba's own pool aborts the process when two threads enter it, as two visitors would.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

from joblib import cpu_count

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORKER = "decoded-worker"


@cache
def _pool(process_id: int) -> tuple[ThreadPoolExecutor, int]:
    # One pool per process: a forked child inherits the object but not its threads.
    spare_cores = cpu_count() - 1
    return ThreadPoolExecutor(max(spare_cores, 1), thread_name_prefix=_WORKER), spare_cores


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `function` to each item on all cores.

    The caller works through the items itself and idle workers join in, so it never waits for a
    pool that someone else's long job has filled.
    """
    waiting = deque(enumerate(items))
    if len(waiting) <= 1 or threading.current_thread().name.startswith(_WORKER):
        return [function(item) for _, item in waiting]
    results: dict[int, Result] = {}

    def work() -> None:
        try:
            while True:
                try:
                    place, item = waiting.popleft()
                except IndexError:
                    return
                results[place] = function(item)
        finally:
            waiting.clear()  # an error stops the other threads too

    pool, spare_cores = _pool(os.getpid())
    helpers = []
    try:
        for _ in range(min(spare_cores, len(waiting) - 1)):
            helpers.append(pool.submit(work))
        work()
    finally:
        # After an error or an interruption the caller may remove what a task is still writing.
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return [results.pop(place) for place in range(len(results))]


def exit_with_parent(parent: int) -> None:
    """End this worker process soon after the process `parent` has ended, even by SIGKILL."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(0)

    if os.name == "posix" and os.getpid() != parent:
        threading.Thread(target=watch, daemon=True).start()


def chunks(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into slices. A fixed size keeps sums equal on any number of cores."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
