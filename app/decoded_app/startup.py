"""Starting sooner. This module imports no library, so that it can wrap the import of any."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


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
