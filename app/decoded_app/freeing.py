"""Giving freed memory back to the system."""

import ctypes
import platform

import pyarrow as pa

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_ARENA_MAX = -8


def share_one_heap() -> None:
    """glibc gives threads heaps of their own, and each keeps the largest figure that it drew."""
    if _GLIBC:
        _GLIBC.mallopt(_ARENA_MAX, 1)


def return_free_memory() -> None:
    pa.default_memory_pool().release_unused()
    if _GLIBC:
        _GLIBC.malloc_trim(0)
