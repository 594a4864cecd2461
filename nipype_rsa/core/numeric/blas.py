"""Matrix products for kernels. Inputs and outputs are C-contiguous float64."""

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address

from nipype_rsa.core.numeric.compiled import kernel

# numba's np.dot has no symmetric case, which is half the work. Calling by symbol keeps kernels cacheable.
add_symbol("nipype_rsa_dsyrk", get_cython_function_address("scipy.linalg.cython_blas", "dsyrk"))
_dsyrk = types.ExternalFunction("nipype_rsa_dsyrk", types.void(*[types.voidptr] * 10))
_LOWER, _PLAIN, _TRANSPOSED = ord("L"), ord("N"), ord("T")


@kernel
def cross_product(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """out = aᵀb."""
    np.dot(a.T, b, out)


@kernel
def gram(a: np.ndarray, out: np.ndarray) -> None:
    """The upper triangle of out = aᵀa."""
    _symmetric_product(a, out, _PLAIN, a.shape[0])


@kernel
def row_gram(a: np.ndarray, out: np.ndarray) -> None:
    """The upper triangle of out = aaᵀ."""
    _symmetric_product(a, out, _TRANSPOSED, a.shape[1])


@kernel
def mirror(upper: np.ndarray) -> None:
    """Fill the lower triangle from the upper."""
    for i in range(len(upper)):
        for j in range(i):
            upper[i, j] = upper[j, i]


@kernel
def _symmetric_product(a: np.ndarray, out: np.ndarray, side: int, depth: int) -> None:
    # Fortran takes every argument by address, and sees our matrices transposed.
    letters = np.array([_LOWER, side], np.uint8)
    sizes = np.array([len(out), depth, a.shape[1]], np.int32)
    weights = np.array([1.0, 0.0])
    n, k, stride = sizes.ctypes, sizes[1:].ctypes, sizes[2:].ctypes
    one, zero = weights.ctypes, weights[1:].ctypes
    _dsyrk(letters.ctypes, letters[1:].ctypes, n, k, one, a.ctypes, stride, zero, out.ctypes, n)
