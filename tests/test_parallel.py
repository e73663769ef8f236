import threading
import time
from functools import partial

import pytest

from nmf_core.parallel import chunks, run_together, thread_map


def test_results_keep_their_order_even_when_tasks_map_too():
    def row(first):
        return thread_map(lambda second: first * second, range(5))

    assert thread_map(row, range(50)) == [[a * b for b in range(5)] for a in range(50)]


def test_no_task_is_still_running_once_an_error_reaches_the_caller():
    started, finished = set(), set()

    def task(number):
        if number == 0:
            time.sleep(0.05)
            raise OSError("disk full")
        started.add(number)
        time.sleep(0.2)
        finished.add(number)

    with pytest.raises(OSError, match="disk full"):
        thread_map(task, range(4))
    assert finished == started


def test_chunks_cover_the_range_once():
    assert chunks(7, 3) == [slice(0, 3), slice(3, 6), slice(6, 7)]
    assert chunks(0, 3) == []


def test_two_jobs_run_at_once_and_report_to_one_callback():
    both, stages = threading.Barrier(2, timeout=60), []

    def job(name, progress):
        both.wait()
        progress(name, 1, 1)
        return name.upper()

    results = run_together(partial(job, "a"), partial(job, "b"), lambda s, *_: stages.append(s))
    assert results == ("A", "B") and sorted(stages) == ["a", "b"]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_in_either_of_two_jobs_stops_the_other(order, error):
    def fails(progress):
        raise error

    def endless(progress):
        while True:
            progress("Working", 0, 1)

    with pytest.raises(error):
        run_together(*[fails, endless][::order], lambda *_: None)
