"""The components of one PLS fit, from the Gram matrix of S = EᵀY on its smaller side."""

import numpy as np

from nipype_rsa.core.numeric.blas import gram, mirror, row_gram
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.numeric.lanczos import MAX_STEPS, dot, leading_eigenvector, multiply

# Deflating a Gram matrix by subtraction leaves the rounding of its largest entries behind. Once it has shrunk
# by this much it is made again from S, and once it has shrunk by the second factor nothing but rounding is left.
_STALE = 1e-4
_EXHAUSTED = 1e-26


@kernel
def fit_components(
    cross: np.ndarray, squares: np.ndarray, row: np.ndarray, rotations: np.ndarray, tolerance: float
) -> bool:
    """Fill (n_components, rank) ``rotations``, which take features to scores of length 1. Says if all converged.

    ``cross`` is Sᵀ, (n_voxels, rank), and the features' scatter is diag(squares) − row·rowᵀ.
    Components past the last that predicts anything are zero.
    """
    n_voxels, rank = cross.shape
    by_voxel = n_voxels < rank
    side = min(n_voxels, rank)
    products, leading, change = np.empty((side, side)), np.empty(side), np.empty(side)
    space = np.empty((min(side, MAX_STEPS) + 4, max(side, MAX_STEPS)))
    loadings, voxel_loading = np.empty_like(rotations), np.empty(n_voxels)
    remaining = cross.copy() if by_voxel else cross
    fresh = first = _gram(remaining, products, by_voxel)
    rotations[:] = 0.0
    converged = True
    for k in range(len(rotations)):
        if _trace(products) < _STALE * fresh:
            remaining = cross - np.dot(np.dot(cross, rotations[:k].T), loadings[:k])
            fresh = _gram(remaining, products, by_voxel)
        if not fresh > _EXHAUSTED * first:
            break
        converged &= leading_eigenvector(products, leading, space, tolerance)
        rotation, loading = rotations[k], loadings[k]
        if by_voxel:
            np.dot(leading, remaining, rotation)
        else:
            for i in range(rank):
                rotation[i] = leading[i]
        for j in range(k):
            _add(rotation, -dot(loadings[j], rotation), rotations[j])
        along_row = dot(row, rotation)
        for i in range(rank):
            loading[i] = squares[i] * rotation[i] - along_row * row[i]
        inverse_length = 1 / np.sqrt(dot(loading, rotation))
        for i in range(rank):
            rotation[i] *= inverse_length
            loading[i] *= inverse_length
        if k + 1 == len(rotations):
            break
        # S loses loading·voxel_loadingᵀ, which changes its Gram matrix by two symmetric rank-one terms.
        if by_voxel:
            multiply(remaining, rotation, voxel_loading)
            multiply(remaining, loading, change)
            _deflate(products, voxel_loading, change, dot(loading, loading))
            for v in range(n_voxels):
                _add(remaining[v], -voxel_loading[v], loading)
        else:
            multiply(products, rotation, change)
            _deflate(products, loading, change, dot(change, rotation))
    return converged


@kernel
def _gram(cross: np.ndarray, products: np.ndarray, by_voxel: bool) -> float:
    if by_voxel:
        row_gram(cross, products)
    else:
        gram(cross, products)
    mirror(products)
    return _trace(products)


@kernel
def _trace(matrix: np.ndarray) -> float:
    total = 0.0
    for i in range(len(matrix)):
        total += matrix[i, i]
    return total


@kernel
def _add(target: np.ndarray, factor: float, vector: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] += factor * vector[i]


@kernel
def _deflate(products: np.ndarray, a: np.ndarray, b: np.ndarray, weight: float) -> None:
    """products += weight·aaᵀ − abᵀ − baᵀ. Overwrites b."""
    _add(b, -weight / 2, a)
    for i in range(len(a)):
        target, a_i, b_i = products[i], a[i], b[i]
        for j in range(len(a)):
            target[j] -= a_i * b[j] + b_i * a[j]
