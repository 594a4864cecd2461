"""The singular value decomposition of one training set's features."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, svd

from nipype_rsa.core.scaling import Scaling, standardize

# Shares of the largest squared singular value. Below the first is rounding, float32's included.
# Above the second, the eigenvalues of a Gram matrix are as good as an SVD, and several times cheaper.
_NEGLIGIBLE = 1e-13
_WELL_RESOLVED = 1e-6


class Basis(NamedTuple):
    """With E = U D Vᵀ the standardised training features, ``coordinates`` is E V / D for every row of the table.

    So its training rows are U, and the least-squares prediction of any row is its coordinates times UᵀY.
    """

    singular: np.ndarray
    coordinates: np.ndarray

    @property
    def nbytes(self) -> int:
        return self.coordinates.nbytes


def decompose(table: np.ndarray, train: np.ndarray, scale: bool) -> Basis:
    """Decompose the training rows of a (n_features, n_rows) table, z-scored or only centred."""
    z_scores, scaling = standardize(table, train)
    used = scaling if scale else scaling.unscaled()
    everyone = used.apply(table, np.arange(table.shape[1]))
    training = z_scores if scale else used.apply(table, train)
    wide = len(table) > len(train)
    squares, vectors = _descending_eigh(training.T @ training if wide else training @ training.T)
    if squares[0] <= 0:
        return Basis(np.empty(0), np.empty((table.shape[1], 0)))
    rank = int(np.count_nonzero(squares > _WELL_RESOLVED * squares[0]))
    if rank < min(int(np.count_nonzero(scaling.sd)), len(train) - 1) and not (
        scale and squares[rank] <= _NEGLIGIBLE * squares[0]
    ):
        singular, directions = _careful_svd(z_scores, training, scaling)
        return Basis(singular, everyone.T @ (directions / singular))
    if wide:
        return Basis(np.sqrt(squares[:rank]), (everyone.T @ training) @ (vectors[:, :rank] / squares[:rank]))
    singular = np.sqrt(squares[:rank])
    return Basis(singular, everyone.T @ (vectors[:, :rank] / singular))


def _descending_eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues from the largest down, with eigenvectors as columns."""
    # LAPACK directly: on 16 features the checks of the usual wrappers cost as much as the work.
    values, vectors, failed = lapack.dsyevd(matrix)
    if failed:
        raise np.linalg.LinAlgError("the eigenvalues of the features did not converge")
    return values[::-1], vectors[:, ::-1]


def _careful_svd(z_scores: np.ndarray, training: np.ndarray, scaling: Scaling) -> tuple[np.ndarray, np.ndarray]:
    # The rank is that of the z-scores, so that it does not depend on units.
    spectrum = svd(z_scores, compute_uv=False) ** 2
    rank = np.count_nonzero(spectrum > _NEGLIGIBLE * spectrum[0])
    # Largest units first: QR iteration then resolves the small singular values of a graded matrix too.
    order = np.argsort(-scaling.sd, kind="stable")
    _, singular, transposed = svd(training[order].T, full_matrices=False, lapack_driver="gesvd")
    rank = min(rank, np.count_nonzero(singular))
    return singular[:rank], transposed[:rank, np.argsort(order)].T
