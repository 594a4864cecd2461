"""Matrix routines for kernels. Inputs and outputs are C-contiguous, and float64 unless a routine says."""

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address

from nipype_rsa.core.numeric.compiled import kernel


def _routine(library: str, name: str, n_arguments: int) -> types.ExternalFunction:
    """numba has no symmetric product and no triangular solve. Calling by symbol keeps kernels cacheable."""
    add_symbol(f"nipype_rsa_{name}", get_cython_function_address(f"scipy.linalg.cython_{library}", name))
    return types.ExternalFunction(f"nipype_rsa_{name}", types.void(*[types.voidptr] * n_arguments))


_dsyrk, _ssyrk, _strsm = _routine("blas", "dsyrk", 10), _routine("blas", "ssyrk", 10), _routine("blas", "strsm", 11)
_spotrf = _routine("lapack", "spotrf", 5)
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


@kernel
def whiten_rows(rows: np.ndarray, ridge: float) -> None:
    """In float32 and in place: multiply each row by L⁻¹, where LLᵀ = rowsᵀrows + ridge·I."""
    factor = np.empty((rows.shape[1], rows.shape[1]), np.float32)
    letters = np.array([_LOWER, _PLAIN], np.uint8)
    sizes = np.array([rows.shape[1], len(rows), 0], np.int32)
    weights = np.array([1, 0], np.float32)
    # To Fortran, L also means "on the left", and N "not a unit diagonal".
    lower, plain, one, zero = letters.ctypes, letters[1:].ctypes, weights.ctypes, weights[1:].ctypes
    width, n, status = sizes.ctypes, sizes[1:].ctypes, sizes[2:].ctypes
    _ssyrk(lower, plain, width, n, one, rows.ctypes, width, zero, factor.ctypes, width)
    for k in range(len(factor)):
        factor[k, k] += ridge
    _spotrf(lower, width, factor.ctypes, width, status)
    _strsm(lower, lower, plain, plain, width, n, one, factor.ctypes, width, rows.ctypes, width)
