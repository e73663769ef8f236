"""Starting sooner. This module imports no library, so that it can wrap the import of any."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from nmf_core.parallel import exit_with_parent

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


@contextmanager
def rare_collections() -> Iterator[None]:
    """Collect garbage less often. Scanning libraries as they load takes a tenth of a start."""
    usual = gc.get_threshold()
    if usual[0] >= _OBJECTS_BETWEEN_COLLECTIONS:  # whoever raised it will lower it
        yield
        return
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def start_worker(parent: int) -> None:
    """Make a worker process collect garbage rarely, and end with the process `parent`."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    exit_with_parent(parent)
