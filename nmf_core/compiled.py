"""How kernels are compiled."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compile `function` once per machine, to run without the GIL.

    Sums may be reordered so that loops vectorise; NaN and infinity keep their meaning.
    """
    # Numba's cache, which goes by this name, would outlive a change to a kernel of another file.
    function.__qualname__ += f"_{_kernels_checksum()}"
    options = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
    return cast(Function, njit(cache=True, nogil=True, **options)(function))


@cache
def _kernels_checksum() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(b"".join(text for text in sources if b"@kernel" in text)).hexdigest()[:8]
