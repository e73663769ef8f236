"""Waiting for processes that are not this one's children."""

import time
from contextlib import suppress

import psutil


def assert_all_end(processes):
    """Those that outlast a minute are killed, and fail the test."""
    deadline = time.monotonic() + 60
    while (left := list(filter(_runs, processes))) and time.monotonic() < deadline:
        time.sleep(0.1)
    for process in left:
        process.kill()
    assert left == []


def _runs(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
