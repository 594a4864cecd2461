"""Estimators that weigh each direction k of the features' basis by some h(k): ridge and PCA.

They predict a voxel alike in every region that holds it, so overlapping regions share nearly all the work.
"""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from nipype_rsa.core.encoding.estimators.base import Fit
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.scoring.matching import Prediction

_GRAM_RANK = 64


class SpectralFit(Fit):
    """Predicts A·diag(h)·Z, with A the test trials' coordinates and Z = UᵀY."""

    @abstractmethod
    def filters(self, values: np.ndarray) -> np.ndarray:
        """h for each value of the parameter: (len(values), rank)."""

    @abstractmethod
    def split_products(self, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Split symmetric M into N and T, with Σ M(k,l)·h(k)·h(l) = Σ 2·N(k,l)·h(k) + T(k,l)·h(k)² for all filters.

        The same must hold for M times any other symmetric matrix, entry by entry. T is a vector if it is diagonal.
        """

    def predict(self, test: np.ndarray, values: np.ndarray) -> Prediction:
        training, regions = self.training, self.regions
        distinct = np.unique(values) if len(values) > 1 else values
        choice = np.searchsorted(distinct, values)
        filters = self.filters(distinct)
        arrays = training.projection, training.coordinates(test), filters, choice, regions.starts, regions.columns
        return Prediction(*_predict(*arrays), size=filters.sum(axis=1)[choice])

    def squared_errors(self, test: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        # The error is quadratic in h. Splitting its cross terms makes it linear in h and h², so that
        # 2·rank + 1 numbers per voxel give the error of every candidate, with no prediction made.
        training, regions = self.training, self.regions
        projection, coordinates = training.projection, training.coordinates(test)
        crossed, tied = self.split_products(coordinates.T @ coordinates)
        filters, rank = self.filters(candidates), projection.shape[1]
        by_gram = rank >= _GRAM_RANK and len(regions.columns) >= len(regions) * rank / 4 and not regions.overlap
        tied_projection, tied = (projection, tied) if tied.ndim == 1 else (projection @ tied, np.ones(rank))
        observed = training.held_out(test)
        terms = _error_terms(projection, tied_projection, observed, coordinates, crossed, not by_gram)
        weights = _term_weights(filters, np.ascontiguousarray(tied))
        if regions.overlap:
            return regions.sums(terms @ weights.T)
        terms = regions.sums(terms)
        if by_gram:
            terms[:, :rank] += np.einsum("gkl,kl->gk", self._grams, crossed)
        return terms @ weights.T

    @cached_property
    def _grams(self) -> np.ndarray:
        """Each region's ZZᵀ: for large parcels, a cheaper way to the cross terms that serves every held-out block."""
        projection = self.training.projection
        grams = np.empty((len(self.regions), projection.shape[1], projection.shape[1]))
        for gram, voxels in zip(grams, self.regions, strict=True):
            z = projection[voxels]
            np.matmul(z.T, z, out=gram)
        return grams


@kernel
def _term_weights(filters: np.ndarray, tied: np.ndarray) -> np.ndarray:
    n, rank = filters.shape
    weights = np.ones((n, 2 * rank + 1))
    for candidate in range(n):
        for k in range(rank):
            weights[candidate, k] = 2 * filters[candidate, k]
            weights[candidate, rank + k] = filters[candidate, k] ** 2 * tied[k]
    return weights


@kernel
def _error_terms(
    projection: np.ndarray,
    tied: np.ndarray,
    observed: np.ndarray,
    coordinates: np.ndarray,
    crossed: np.ndarray,
    with_crossed: bool,
) -> np.ndarray:
    n_voxels, rank = projection.shape
    terms = np.empty((n_voxels, 2 * rank + 1))
    mixed = np.zeros((min(n_voxels, 512), rank))
    for start in range(0, n_voxels, 512):
        matched = np.dot(observed[start : start + 512], coordinates)
        if with_crossed and rank:
            np.dot(projection[start : start + 512], crossed.T, mixed[: len(matched)])
        for offset in range(len(matched)):
            v = start + offset
            linear, quadratic = terms[v, :rank], terms[v, rank:]
            for k in range(rank):
                linear[k] = projection[v, k] * (mixed[offset, k] - matched[offset, k])
            for k in range(rank):
                quadratic[k] = projection[v, k] * tied[v, k]
            total = 0.0
            for i in range(observed.shape[1]):
                total += observed[v, i] * observed[v, i]
            quadratic[rank] = total
    return terms


@kernel
def _predict(
    projection: np.ndarray,
    coordinates: np.ndarray,
    filters: np.ndarray,
    choice: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Predict each voxel once for each filter that one of its regions chose."""
    rank = projection.shape[1]
    row_of = np.full(len(projection), -1, np.int32)
    rows, voxels = np.empty_like(columns), np.empty_like(columns)
    bounds = np.zeros(len(filters) + 1, np.int64)
    n_rows = 0
    for chosen in range(len(filters)):
        for region in range(len(choice)):
            if choice[region] == chosen:
                for entry in range(starts[region], starts[region + 1]):
                    voxel = columns[entry]
                    if row_of[voxel] < bounds[chosen]:
                        row_of[voxel], voxels[n_rows] = n_rows, voxel
                        n_rows += 1
                    rows[entry] = row_of[voxel]
        bounds[chosen + 1] = n_rows
    values = np.empty((n_rows, len(coordinates))) if rank else np.zeros((n_rows, len(coordinates)))
    tile = np.empty((min(n_rows, 512), rank))
    for chosen in range(len(filters) if rank else 0):
        for start in range(bounds[chosen], bounds[chosen + 1], len(tile)):
            stop = min(start + len(tile), bounds[chosen + 1])
            for row in range(stop - start):
                source, target, weights = projection[voxels[start + row]], tile[row], filters[chosen]
                for k in range(rank):
                    target[k] = source[k] * weights[k]
            np.dot(tile[: stop - start], coordinates.T, values[start:stop])
    return values, rows
