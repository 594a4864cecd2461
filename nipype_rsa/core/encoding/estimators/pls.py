"""Converged PLS2, in the coordinates of the features' basis.

There the scatter of the features is D² and their product with the patterns is S = D·Z, and nothing else is needed.
"""

import numpy as np

from nipype_rsa.core.encoding.estimators.base import Fit, operations_by_region
from nipype_rsa.core.encoding.estimators.components import ComponentEstimator
from nipype_rsa.core.encoding.estimators.pls_components import fit_components
from nipype_rsa.core.encoding.training import Training
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.scoring.matching import Prediction

# Relative residuals of the eigenvectors. The second leaves a tuning loss well within the slack of the selection rule.
_FINAL_TOLERANCE = 1e-11
_TUNING_TOLERANCE = 1e-8


class PLS(ComponentEstimator):
    title = "partial least squares"

    def operations(self, regions: Regions) -> float:
        n_fits = self.table.design.n_rows if self.tuning.selector == "loo" else 1
        return n_fits * operations_by_region(self.table, regions)

    def fit(self, training: Training, regions: Regions) -> "PLSFit":
        return PLSFit(training, regions)

    def explained(self, training: Training, regions: Regions, most: int) -> np.ndarray:
        rotations, _ = self.fit(training, regions).components(np.full(len(regions), most))
        return ((rotations * training.singular**2) ** 2).sum(axis=2)

    def loo_errors(self, training: Training, regions: Regions, most: int) -> np.ndarray:
        scores = training.coordinates(training.trials) * training.singular
        arrays = training.projection, training.responses(), scores, training.singular
        errors, converged = _loo_errors(*arrays, regions.starts, regions.columns, most)
        training.note_convergence(regions, converged)
        return errors


class PLSFit(Fit):
    _fitted: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def components(self, counts: np.ndarray, tolerance: float = _FINAL_TOLERANCE) -> tuple[np.ndarray, np.ndarray]:
        """At least ``counts`` components of each region: (n_regions, most, rank) rotations and (n_entries, most)
        loadings, scaled so that training scores have length 1."""
        if self._fitted is None or (counts > self._fitted[0]).any():
            arrays = self.training.projection, self.training.singular, self.regions.starts, self.regions.columns
            rotations, loadings, converged = _fit_regions(*arrays, counts, tolerance)
            self.training.note_convergence(self.regions, converged)
            self._fitted = counts, rotations, loadings
        return self._fitted[1:]

    def predict(self, test: np.ndarray, values: np.ndarray) -> Prediction:
        counts = np.minimum(values, len(self.training.singular)).astype(np.int64)
        predicted = _predict(*self.components(counts), self._scores(test), self.regions.starts, counts)
        return Prediction(predicted, np.arange(len(predicted), dtype=np.uint32), size=counts)

    def squared_errors(self, test: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        if not len(self.training.singular):
            return np.zeros((len(self.regions), 1))
        fitted = self.components(np.full(len(self.regions), len(candidates)), _TUNING_TOLERANCE)
        observed = self.training.held_out(test)
        return _errors(*fitted, self._scores(test), observed, self.regions.starts, self.regions.columns)

    def _scores(self, test: np.ndarray) -> np.ndarray:
        return self.training.coordinates(test) * self.training.singular


@kernel
def _cross_products(projection: np.ndarray, singular: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    cross = np.empty((len(voxels), len(singular)))
    for v, voxel in enumerate(voxels):
        for k in range(len(singular)):
            cross[v, k] = projection[voxel, k] * singular[k]
    return cross


@kernel
def _fit_regions(
    projection: np.ndarray,
    singular: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    counts: np.ndarray,
    tolerance: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    converged = np.ones(len(counts), np.bool_)
    most = max(1, counts.max())
    rotations, loadings = np.zeros((len(counts), most, len(singular))), np.zeros((len(columns), most))
    squares, no_row = singular * singular, np.zeros(len(singular))
    for region in range(len(counts)):
        if counts[region]:
            start, stop = starts[region], starts[region + 1]
            cross = _cross_products(projection, singular, columns[start:stop])
            converged[region] = fit_components(cross, squares, no_row, rotations[region, : counts[region]], tolerance)
            np.dot(cross, rotations[region].T, loadings[start:stop])
    return rotations, loadings, converged


@kernel
def _predict(
    rotations: np.ndarray, loadings: np.ndarray, scores: np.ndarray, starts: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    predicted = np.empty((len(loadings), len(scores)))
    for region in range(len(counts)):
        components = np.dot(rotations[region], scores.T)
        components[counts[region] :] = 0.0
        np.dot(
            loadings[starts[region] : starts[region + 1]], components, predicted[starts[region] : starts[region + 1]]
        )
    return predicted


@kernel
def _errors(
    rotations: np.ndarray,
    loadings: np.ndarray,
    scores: np.ndarray,
    observed: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
) -> np.ndarray:
    """‖Y − Σ t qᵀ‖² with one more component each time, expanded so that no prediction is made."""
    n_regions, most, _ = rotations.shape
    n = len(scores)
    errors = np.empty((n_regions, most))
    space = np.empty(((starts[1:] - starts[:-1]).max(), n))
    matched, tt, qq = np.empty((most, n)), np.empty((most, most)), np.empty((most, most))
    all_components = np.dot(rotations.reshape(n_regions * most, -1), scores.T)
    for region in range(n_regions):
        start, stop = starts[region], starts[region + 1]
        y, q, t = space[: stop - start], loadings[start:stop], all_components[region * most : (region + 1) * most]
        error = 0.0
        for v in range(stop - start):
            source, target = observed[columns[start + v]], y[v]
            for i in range(n):
                target[i] = source[i]
                error += source[i] * source[i]
        np.dot(q.T, y, matched)
        np.dot(t, t.T, tt)
        np.dot(q.T, q, qq)
        for k in range(most):
            error += tt[k, k] * qq[k, k]
            for j in range(k):
                error += 2 * tt[k, j] * qq[k, j]
            for i in range(n):
                error -= 2 * matched[k, i] * t[k, i]
            errors[region, k] = error
    return errors


@kernel
def _loo_errors(
    projection: np.ndarray,
    responses: np.ndarray,
    scores: np.ndarray,
    singular: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    most: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Leaving out a row and centring again takes a rank-one term from both the scatter and S."""
    n, rank = scores.shape
    stretch = n / (n - 1)
    errors, converged = np.empty((n, len(starts) - 1, most)), np.ones(len(starts) - 1, np.bool_)
    squares, rotations = singular * singular, np.empty((most, rank))
    for region in range(len(starts) - 1):
        voxels = columns[starts[region] : starts[region + 1]]
        cross = _cross_products(projection, singular, voxels)
        without, residual = np.empty_like(cross), np.empty(len(voxels))
        for i in range(n):
            row = scores[i]
            for v, voxel in enumerate(voxels):
                residual[v] = stretch * responses[voxel, i]
                for k in range(rank):
                    without[v, k] = cross[v, k] - residual[v] * row[k]
            converged[region] &= fit_components(without, squares, row * np.sqrt(stretch), rotations, _TUNING_TOLERANCE)
            loadings = np.dot(rotations, without.T)
            for k in range(most):
                component = error = 0.0
                for j in range(rank):
                    component += stretch * rotations[k, j] * row[j]
                for v in range(len(voxels)):
                    residual[v] -= component * loadings[k, v]
                    error += residual[v] * residual[v]
                errors[i, region, k] = error
    return errors, converged
