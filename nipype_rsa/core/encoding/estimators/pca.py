"""Regression on the leading principal components of the features."""

from functools import lru_cache

import numpy as np
from scipy.linalg import eigh

from nipype_rsa.core.encoding.basis import decompose
from nipype_rsa.core.encoding.estimators.components import ComponentEstimator
from nipype_rsa.core.encoding.estimators.spectral import SpectralFit
from nipype_rsa.core.encoding.feature_table import FeatureTable
from nipype_rsa.core.encoding.training import Training
from nipype_rsa.core.options.estimators import ComponentOptions
from nipype_rsa.core.regions.column_sets import Regions

_FLAT_SPECTRUM = 1.02


class PCA(ComponentEstimator):
    title = "principal component regression"

    def __init__(self, options: ComponentOptions, table: FeatureTable) -> None:
        super().__init__(options, table)
        if table.scale and _has_flat_spectrum(table):
            self.warnings.append(
                "The z-scored features have a flat spectrum, so their principal components are arbitrary. "
                "If they are already PCA scores, use feature_standardize='center'."
            )

    @classmethod
    def max_rank(cls, options: ComponentOptions) -> int | None:
        # Components turn towards all the other directions as single rows are left out.
        return None if options.ncomp_selection == "loo" else options.max_comps

    def fit(self, training: Training, regions: Regions) -> "PCAFit":
        return PCAFit(training, regions)

    def explained(self, training: Training, regions: Regions, most: int) -> np.ndarray:
        return np.broadcast_to(training.singular[:most] ** 2, (len(regions), most))

    def loo_errors(self, training: Training, regions: Regions, most: int) -> np.ndarray:
        n, u = training.n, training.coordinates(training.trials)
        stretch = n / (n - 1)
        weights = training.features.remember(
            ("pca loo", training.trials.tobytes()), lambda: _loo_weights(u, training.singular, most)
        )
        regions, voxels = regions.compact()
        responses, projection = training.responses()[voxels], training.projection[voxels]
        errors = np.empty((n, len(regions), most))
        for k in range(most):
            # Without row i, and centred again, Z loses stretch·U(i)·y(i), and the target is stretch·y(i).
            own = stretch * (1 + (weights[k] * u).sum(axis=1))
            errors[:, :, k] = regions.sums((responses * own - projection @ weights[k].T) ** 2).T
        return errors


class PCAFit(SpectralFit):
    def filters(self, values: np.ndarray) -> np.ndarray:
        rank = len(self.training.singular)
        return _below_diagonal(rank + 1)[:, :rank].take(values.astype(np.int64, copy=False), axis=0, mode="clip")

    def split_products(self, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Components are nested, so h(k)·h(l) is the h of the later one.
        return products * _below_diagonal(len(products)), products.diagonal()


def _has_flat_spectrum(table: FeatureTable) -> bool:
    squares = decompose(table.values, table.observed.rows, scale=True).singular ** 2
    return len(squares) > 1 and squares[0] <= _FLAT_SPECTRUM * squares[-1]


@lru_cache(maxsize=4)
def _below_diagonal(n: int) -> np.ndarray:
    return np.tri(n, k=-1)


def _loo_weights(u: np.ndarray, singular: np.ndarray, most: int) -> np.ndarray:
    """(most, n, rank) weights on Z that predict each row from the components of all the others."""
    n, rank = u.shape
    stretch = n / (n - 1)
    weights = np.empty((most, n, rank))
    for i, row in enumerate(u * singular):
        scatter = np.diag(singular**2) - stretch * np.outer(row, row)
        values, vectors = eigh(scatter, subset_by_index=(rank - most, rank - 1), check_finite=False)
        parts = vectors * (stretch * (row @ vectors) / values)
        weights[:, i] = parts.T[::-1].cumsum(axis=0) * singular
    return weights
