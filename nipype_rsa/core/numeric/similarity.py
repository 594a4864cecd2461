"""Square matrices of similarities and distances."""

from typing import Any

import numpy as np

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.labels import equal_rows
from nipype_rsa.core.limits import check_limit


def symmetric_matrix(values: Any, what: str) -> np.ndarray:
    """Check that a matrix is square and symmetric up to the rounding of a saved table. NaN must mirror NaN."""
    matrix = np.asarray(values, dtype=np.float64)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{what} is not square: its shape is {matrix.shape}")
    scale = np.abs(matrix[np.isfinite(matrix)]).max(initial=0)
    uneven = ~np.isclose(matrix, matrix.T, rtol=0, atol=1e-6 * scale, equal_nan=True)
    if uneven.any():
        row, column = np.argwhere(uneven)[0]
        names = getattr(values, "index", None) if hasattr(values, "columns") else None
        first, second = (row, column) if names is None else (names[row], names[column])
        raise InputError(
            f"{what} is not symmetric: ({first}, {second}) is {matrix[row, column]:g}, "
            f"but ({second}, {first}) is {matrix[column, row]:g}"
        )
    return (matrix + matrix.T) / 2


def similarity_features(similarity: Any, k: int = 0) -> np.ndarray:
    """Feature j is eigenvector j of the similarity matrix times the root of its eigenvalue: (n, n) to (n, k)."""
    check_limit("rows of a similarity matrix", len(similarity))
    matrix = symmetric_matrix(similarity, "the similarity matrix")
    if not np.isfinite(matrix).all():
        raise InputError("the similarity matrix holds NaN or infinite values")
    if _has_zero_diagonal(matrix):
        raise InputError("the similarity matrix has a zero diagonal, so it is a distance matrix; give similarities")
    if not 0 <= k <= len(matrix):
        raise InputError(f"k must be between 0 and the size of the similarity matrix, {len(matrix)}; got {k}")
    values, vectors = np.linalg.eigh(matrix)
    values, vectors = values[::-1], vectors[:, ::-1]
    rounding = len(matrix) * np.finfo(float).eps * abs(values[0])
    k = k or max(2, int((values > 1 + rounding).sum()))
    features = vectors[:, :k] * np.sqrt(np.where(values[:k] > rounding, values[:k], 0))
    # Repeats of a stimulus must get the very same row, not one that differs by rounding.
    return features[equal_rows(matrix)]


def principal_coordinates(square: Any) -> np.ndarray:
    """Features with the geometry of a matrix: of distances if its diagonal is 0, and else of similarities."""
    matrix = symmetric_matrix(square, "the table")
    if not np.isfinite(matrix).all():
        raise InputError("some pairs are missing, so it cannot be made into features")
    if _has_zero_diagonal(matrix):
        matrix = -(matrix**2) / 2
    centred = matrix - matrix.mean(axis=0) - matrix.mean(axis=1, keepdims=True) + matrix.mean()
    values, vectors = np.linalg.eigh(centred)
    # Distances that are not Euclidean have negative eigenvalues, whose directions tell stimuli apart too.
    kept = np.abs(values) >= 1e-9 * np.abs(values).max()
    return (vectors[:, kept] * np.sqrt(np.abs(values[kept])))[equal_rows(matrix)]


def _has_zero_diagonal(matrix: np.ndarray) -> bool:
    return np.abs(np.diag(matrix)).max() <= 1e-6 * np.abs(matrix).max()
