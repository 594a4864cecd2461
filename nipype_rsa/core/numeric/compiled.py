"""One way to compile a kernel: cached on disk, free of the GIL, and with NumPy's handling of NaN and zero."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordered sums let loops use SIMD. The flags that assume away NaN and infinity stay off.
_FAST_SUMS = {"reassoc", "contract", "nsz"}


def kernel(function: Function) -> Function:
    """Compile a function on first use."""
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath=_FAST_SUMS)(function)
    # Numba refuses if it finds no folder to write to, as in a container. Each process then compiles for itself.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled
