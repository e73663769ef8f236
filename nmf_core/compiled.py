"""How numerical kernels are compiled and cached."""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compile `function` once per machine, to run without the GIL.

    Sums may be reordered so that loops vectorise; NaN and infinity keep their meaning.
    """
    # Numba's cache watches only the kernel's own file, so the name carries the rest.
    function.__qualname__ += f"_{_checksum(function.__globals__)}"
    arithmetic = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
    # Unless it is inlined, a called kernel exists in several copies that round differently, and
    # which one runs depends on what the process has compiled or loaded before.
    linking = {"forceinline": True, "no_cfunc_wrapper": True}
    return cast(Function, njit(cache=True, nogil=True, **arithmetic, **linking)(function))


def _checksum(namespace: dict[str, Any]) -> str:
    """Hash all that Numba can freeze into a module's kernels: source, constants, other kernels."""
    digest = hashlib.sha256()
    for path in (__file__, namespace["__file__"]):
        digest.update(Path(path).read_bytes())
    package = namespace["__name__"].partition(".")[0]
    for name, value in namespace.items():
        if not name.startswith("__"):
            digest.update(b"".join(_frozen_parts(value, package)))
    return digest.hexdigest()[:8]


def _frozen_parts(value: Any, package: str) -> Iterator[bytes]:
    if is_jitted(value):
        yield value.py_func.__qualname__.encode()  # which ends in its own checksum
    elif isinstance(value, Number | str):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray):
        yield value.tobytes()
    elif isinstance(value, tuple):
        for item in value:
            yield from _frozen_parts(item, package)
    elif isinstance(value, ModuleType) and value.__name__.startswith(f"{package}."):
        # A kernel can read `module.CONSTANT`, and call what the module defines for kernels.
        yield Path(inspect.getfile(value)).read_bytes()
        for name, member in vars(value).items():
            if not name.startswith("__") and not inspect.ismodule(member):
                yield from _frozen_parts(member, package)
