"""Sums over groups of trials that always go together, from which any training set's sums follow.

With far more trials than features, this reads the patterns once and not once per split.
"""

from collections.abc import Iterable

import numpy as np

from nipype_rsa.core.labels import Labels
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.numeric.scaling import CONSTANT, Scaling


def find_cells(training_sets: Iterable[np.ndarray], n_trials: int) -> Labels:
    """Group the trials so that each training set is a union of groups."""
    codes = np.zeros(n_trials, dtype=np.int64)
    for train in training_sets:
        codes *= 2
        codes[train] += 1
        codes = np.unique(codes, return_inverse=True)[1]
    return Labels(np.arange(codes.max() + 1), codes)


class CellSums:
    """Of (n_voxels, n_trials) values with (n_trials, n_features) features. Nothing is ever subtracted out again,
    so a held-out cell cannot touch a fit even by rounding."""

    def __init__(self, values: np.ndarray, features: np.ndarray, cells: Labels) -> None:
        self._codes, self._sizes = cells.codes, np.bincount(cells.codes)
        self._means, self._squares = np.empty((2, cells.n_distinct, len(values)))
        self._feature_means = np.empty((cells.n_distinct, features.shape[1]))
        self._products = np.empty((cells.n_distinct, len(values), features.shape[1]))
        for cell, trials in enumerate(cells.rows()):
            own, own_features = values.take(trials, axis=1), features[trials]
            self._means[cell], self._feature_means[cell] = own.mean(axis=1), own_features.mean(axis=0)
            own -= self._means[cell, :, None]
            self._squares[cell] = np.einsum("ij,ij->i", own, own)
            np.matmul(own, own_features - self._feature_means[cell], out=self._products[cell])

    def products(self, train: np.ndarray) -> tuple[np.ndarray, Scaling]:
        """YᵀF for z-scored patterns Y and centred features F, (n_voxels, n_features), and the scaling of Y."""
        used = np.bincount(self._codes[train], minlength=len(self._sizes)) > 0
        sizes, n = self._sizes[used], len(train)
        mean = sizes @ self._means[used] / n
        offsets = self._means[used] - mean
        sd = np.sqrt((self._squares[used].sum(axis=0) + sizes @ offsets**2) / (n - 1))
        sd[sd <= CONSTANT * np.abs(mean)] = 0
        inverse = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)
        feature_offsets = self._feature_means[used] - sizes @ self._feature_means[used] / n
        between = offsets.T @ (sizes[:, None] * feature_offsets)
        _add_and_scale(between, self._products, np.flatnonzero(used), inverse)
        return between, Scaling(mean, sd, inverse)


@kernel
def _add_and_scale(total: np.ndarray, products: np.ndarray, cells: np.ndarray, inverse: np.ndarray) -> None:
    for voxel in range(len(total)):
        row = total[voxel]
        for cell in cells:
            part = products[cell, voxel]
            for k in range(len(row)):
                row[k] += part[k]
        for k in range(len(row)):
            row[k] *= inverse[voxel]
