"""How kernels are compiled."""

from collections.abc import Callable
from typing import TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compile `function` once per machine, to run without the GIL.

    Sums may be reordered so that loops vectorise; NaN and infinity keep their meaning.
    """
    options = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
    return cast(Function, njit(cache=True, nogil=True, **options)(function))
