import time

import pytest

from nmf_core.parallel import chunks, thread_map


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
