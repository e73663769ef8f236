"""Running long work on several threads, and reporting its progress.

Numba's own pool aborts the process when two threads enter it, as two visitors would.
"""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORKER = "decoded-worker"
_LOG_STEPS = 4

Progress = Callable[[str, int, int], None]
"""Called with the stage's name, the units done and the units in all."""

_REPORT_INTERVAL = 0.05
"""Seconds between reports."""


@cache
def _pool(process_id: int) -> tuple[ThreadPoolExecutor, int]:
    from joblib import cpu_count  # slow to import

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
                    index, item = waiting.popleft()
                except IndexError:
                    return
                results[index] = function(item)
        finally:
            waiting.clear()  # an error stops the other threads too

    pool, spare_cores = _pool(os.getpid())
    futures = []
    try:
        for _ in range(min(spare_cores, len(waiting) - 1)):
            futures.append(pool.submit(work))
        work()
    finally:
        # After an error or an interruption the caller may remove what a task is still writing.
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()
    return [results.pop(index) for index in range(len(results))]


def run_together(
    first: Callable[[Progress], Item], second: Callable[[Progress], Result], progress: Progress
) -> tuple[Item, Result]:
    """Run two jobs at once, so that each uses the cores that the other leaves idle.

    Their reports reach `progress` one at a time. An error in one job, or an interruption, stops
    the other at its next report.
    """
    lock, errors = threading.Lock(), list[BaseException]()

    def report(stage: str, done: int, total: int) -> None:
        with lock:
            if errors:
                raise errors[0]
            progress(stage, done, total)

    @contextmanager
    def stopping_the_other() -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            errors.append(error)
            raise

    with ThreadPoolExecutor(1) as thread, stopping_the_other():
        future = thread.submit(stopping_the_other()(second), report)
        return first(report), future.result()


def exit_with_parent(parent: int, clean_up: Callable[[], object] | None = None) -> None:
    """End this worker process soon after the process `parent` has ended, even by SIGKILL.

    `clean_up` runs first, since the handlers of `atexit` do not.
    """

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        try:
            if clean_up:
                clean_up()
        finally:
            os._exit(0)

    if os.name == "posix" and os.getpid() != parent:
        threading.Thread(target=watch, daemon=True).start()


def chunks(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into slices. A fixed size keeps sums equal on any number of cores."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""


class ProgressReporter:
    """Passes the progress of work on several threads to one callback, one call at a time.

    An exception from the callback cancels the work: every later update raises it again.
    """

    def __init__(self, progress: Progress = silent) -> None:
        self._progress = progress
        self._lock = threading.Lock()
        self._stage, self._done, self._total = "", 0, 1
        self._due = 0.0
        self._cancelled: BaseException | None = None

    def start(self, stage: str, total: int = 1) -> None:
        """Begin a stage of `total` units, and report it at once."""
        with self._lock:
            self._stage, self._done, self._total, self._due = stage, 0, total, 0.0
        self.update()

    def update(self, done: int = 0) -> None:
        """Count `done` more units. Cheap, so call it wherever the work can stop."""
        with self._lock:
            self._done += done
            if self._cancelled:
                raise self._cancelled
            if time.monotonic() >= self._due or (done and self._done == self._total):
                try:
                    self._progress(self._stage, self._done, self._total)
                except BaseException as error:
                    self._cancelled = error
                    raise
                self._due = time.monotonic() + _REPORT_INTERVAL

    def within(self, stage: str, done: int, total: int) -> None:
        """Act as the `Progress` of a part of this work, without showing the part's own stages."""
        self.update()


@contextmanager
def progress_display() -> Iterator[Progress]:
    """Show progress on standard error: bars on a terminal, or a few lines a stage in a log."""
    from rich import progress as bars  # slow to import
    from rich.console import Console

    console = Console(stderr=True)
    if not console.is_terminal:
        yield _progress_lines()
        return
    stage_name = bars.TextColumn("{task.description}", markup=False)
    columns = stage_name, bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeElapsedColumn()
    with bars.Progress(*columns, console=console) as display:
        tasks: dict[str, bars.TaskID] = {}

        def show(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = display.add_task(stage)
            display.update(tasks[stage], completed=done, total=total)

        yield show


def _progress_lines() -> Progress:
    reached: dict[str, int] = {}

    def show(stage: str, done: int, total: int) -> None:
        share = done / max(total, 1)
        if reached.get(stage) != int(_LOG_STEPS * share):
            reached[stage] = int(_LOG_STEPS * share)
            print(f"{stage}: {share:.0%}", file=sys.stderr, flush=True)

    return show
