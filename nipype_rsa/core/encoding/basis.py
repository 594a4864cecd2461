"""The singular value decomposition of one training set's features."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, svd

from nipype_rsa.core.numeric.scaling import Scaling, standardize

# Shares of the largest squared singular value. Below the first is rounding, float32's included.
# Above the second, the eigenvalues of a Gram matrix are as good as an SVD, and several times cheaper.
NEGLIGIBLE = 1e-13
_WELL_RESOLVED = 1e-6


@dataclass(frozen=True, eq=False)
class Basis:
    """With E = U D Vᵀ the standardised training features, a row's coordinates are its features times V/D.

    So the training rows' coordinates are U, and the least-squares prediction of any row is its coordinates times UᵀY.
    A basis holds either the coordinates of every row of its table or, if it is compact, the axes that give them.
    """

    #: The (n_features, n_rows) features, the rows that it was fitted on, and their scaling.
    table: np.ndarray
    train: np.ndarray
    scaling: Scaling
    singular: np.ndarray
    coordinates: np.ndarray | None = None
    compact_axes: np.ndarray | None = None

    @property
    def nbytes(self) -> int:
        held = self.axes() if self.coordinates is None else self.coordinates
        return held.nbytes + len(self.scaling) * self.scaling.mean.nbytes

    def axes(self) -> np.ndarray:
        """The (n_features, rank) matrix that takes centred features, in their own units, to coordinates."""
        if self.coordinates is None:
            assert self.compact_axes is not None
            return self.compact_axes
        training = self.scaling.apply(self.table, self.train)
        return (training @ self.coordinates[self.train]) / self.singular**2 * self.scaling.inverse[:, None]

    def transform(self, features: np.ndarray) -> np.ndarray:
        """The (n_rows, rank) coordinates of any (n_rows, n_features) rows."""
        return (features - self.scaling.mean) @ self.axes()

    def weights(self, coefficients: np.ndarray) -> np.ndarray:
        """(rank, n) coefficients of the coordinates, as (n_features, n) weights of the centred features."""
        return self.axes() @ coefficients


def decompose(
    table: np.ndarray, train: np.ndarray, scale: bool, compact: bool = False, most: int | None = None
) -> Basis:
    """Decompose the training rows of a (n_features, n_rows) table, z-scored or only centred.

    Only the first ``most`` directions are kept.
    """
    z_scores, scaling = standardize(table, train)
    used = scaling if scale else scaling.unscaled()
    training = z_scores if scale else used.apply(table, train)
    wide = len(table) > len(train) and not compact
    squares, vectors = _descending_eigh(training.T @ training if wide else training @ training.T)
    rank = len(squares)
    if not squares[-1] > _WELL_RESOLVED * squares[0]:
        rank = int(np.count_nonzero(squares > _WELL_RESOLVED * squares[0]))
        full = rank == min(int(np.count_nonzero(scaling.sd)), len(train) - 1)
        if not full and not (scale and squares[rank] <= NEGLIGIBLE * squares[0]):
            squares, vectors = _careful_svd(z_scores, training, scaling)
            rank, wide = len(squares), False
    singular = np.sqrt(squares[:rank][:most])
    directions = vectors[:, : len(singular)] / singular
    if compact:
        return Basis(table, train, used, singular, compact_axes=directions * used.inverse[:, None])
    every_row = used.apply(table, np.arange(table.shape[1])).T
    coordinates = (every_row @ training) @ (directions / singular) if wide else every_row @ directions
    return Basis(table, train, used, singular, coordinates)


def _descending_eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # LAPACK directly: on 16 features the checks of the usual wrappers cost as much as the work.
    values, vectors, failed = lapack.dsyevd(matrix.T, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the eigenvalues of the features did not converge")
    return values[::-1], vectors[:, ::-1]


def _careful_svd(z_scores: np.ndarray, training: np.ndarray, scaling: Scaling) -> tuple[np.ndarray, np.ndarray]:
    if training is z_scores:
        vectors, singular, _ = svd(z_scores, full_matrices=False)
        rank = np.count_nonzero(singular**2 > NEGLIGIBLE * singular[0] ** 2)
        return singular[:rank] ** 2, vectors[:, :rank]
    # The rank is that of the z-scores, so that it does not depend on units.
    spectrum = svd(z_scores, compute_uv=False) ** 2
    # Largest units first: QR iteration then resolves the small singular values of a graded matrix too.
    order = np.argsort(-scaling.sd, kind="stable")
    _, singular, transposed = svd(training[order].T, full_matrices=False, lapack_driver="gesvd")
    rank = np.count_nonzero((spectrum > NEGLIGIBLE * spectrum[0]) & (singular > 0))
    return singular[:rank] ** 2, transposed[:rank, np.argsort(order)].T
