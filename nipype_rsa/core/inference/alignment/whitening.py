"""A region's trials as unit vectors, after whitening by the voxels' shrunk correlation matrix. All in float32."""

import numpy as np

from nipype_rsa.core.numeric.blas import whiten_rows
from nipype_rsa.core.numeric.compiled import kernel

# Keeps the trials' products factorable where they are singular. It is added to no product of two different trials.
_JITTER = 1e-9


def whitened_widths(sizes: np.ndarray, n_trials: int) -> np.ndarray:
    """The length of the vectors: a region of far more voxels than trials needs no more than there are trials."""
    return np.where(sizes > 2 * n_trials, n_trials, sizes)


@kernel
def whiten_regions(
    z_scores: np.ndarray, starts: np.ndarray, columns: np.ndarray, offsets: np.ndarray, whitened: np.ndarray
) -> None:
    """From (n_voxels, n_trials) z-scores, write each region's (n_trials, width) vectors, flattened, at its offset.

    They are right up to a rotation, which leaves their inner products as they are.
    """
    n = z_scores.shape[1]
    for region in range(len(starts) - 1):
        voxels = columns[starts[region] : starts[region + 1]]
        vectors = whitened[offsets[region] : offsets[region + 1]].reshape(n, -1)
        if vectors.shape[1] < len(voxels):
            _through_trials(z_scores[voxels], vectors)
        else:
            _through_voxels(z_scores, voxels, vectors)
        for row in vectors:
            squares = np.float32(0)
            for value in row:
                squares += value * value
            factor = np.float32(1 / np.sqrt(squares) if squares > 1e-12 else 0)
            for k in range(len(row)):
                row[k] *= factor


@kernel
def _through_voxels(z_scores: np.ndarray, voxels: np.ndarray, vectors: np.ndarray) -> None:
    n, width = vectors.shape
    # In blocks, so that the rows that are written stay in cache.
    for first in range(0, n, 64):
        for v in range(width):
            source = z_scores[voxels[v]]
            for i in range(first, min(first + 64, n)):
                vectors[i, v] = source[i]
    whiten_rows(vectors, n - 1)


@kernel
def _through_trials(z_scores: np.ndarray, vectors: np.ndarray) -> None:
    """With S the trials' products over n − 1, the whitened trials' products are in proportion to I − (S + I)⁻¹."""
    n = len(vectors)
    products = np.eye(n)
    for first in range(0, len(z_scores), 4096):
        some = z_scores[first : first + 4096].astype(np.float64)
        products += some.T @ some / (n - 1)
    vectors[:] = np.linalg.cholesky((1 + _JITTER) * np.eye(n) - np.linalg.inv(products))
