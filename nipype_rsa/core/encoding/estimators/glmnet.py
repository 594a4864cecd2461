"""The multi-response elastic net: minimise ‖Y − FB‖²/(2n) + λ[(1 − α)‖B‖²/2 + α Σ‖B(j)‖]."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from nipype_rsa.core.encoding.estimators.base import Estimator, Fit, operations_by_region
from nipype_rsa.core.encoding.estimators.glmnet_descent import path_errors, solve
from nipype_rsa.core.encoding.training import Training
from nipype_rsa.core.options.estimators import ElasticNetOptions
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.scoring.matching import Prediction

_N_PENALTIES = 100


class ElasticNet(Estimator):
    title = "a multi-response elastic net"
    parameter = "lambda"
    options: ElasticNetOptions

    def operations(self, regions: Regions) -> float:
        return operations_by_region(self.table, regions) * (_N_PENALTIES if self.options.cv_glmnet else 1)

    def fit(self, training: Training, regions: Regions) -> "ElasticNetFit":
        return ElasticNetFit(training, regions, self.options.alpha)

    def candidates(self, training: Training, regions: Regions) -> np.ndarray:
        if self.options.lambdas:
            return np.unique(self.options.lambdas)[::-1].copy()
        decades = 2 if self.table.n_varying > training.n else 4
        return self.fit(training, regions).largest_penalties()[:, None] * np.logspace(0, -decades, _N_PENALTIES)

    def select(self, training: Training, regions: Regions) -> np.ndarray:
        if self.options.lambdas:
            return np.full(len(regions), self.options.lambdas[0])
        return self.fit(training, regions).largest_penalties() / 100


class ElasticNetFit(Fit):
    def __init__(self, training: Training, regions: Regions, alpha: float) -> None:
        super().__init__(training, regions)
        self.alpha = alpha
        self.features = training.features.standardized(training.trials)
        self.design = self.features.take(training.trials, axis=1) / np.sqrt(training.n)
        # With few features, descent works on their Gram matrix; with many, on the residuals.
        self.by_gram = len(self.design) <= 2 * training.n

    def largest_penalties(self) -> np.ndarray:
        """λmax of each region: for α > 0, the least penalty that leaves every feature out."""
        squares = [((self._responses[voxels] @ self.design.T) ** 2).sum(axis=0).max() for voxels in self.regions]
        return np.sqrt(squares) / max(self.alpha, 1e-3)

    def predict(self, test: np.ndarray, values: np.ndarray) -> Prediction:
        predicted, sizes, converged = [], [], np.empty(len(self.regions), dtype=bool)
        for region, (_, target, rotation) in enumerate(self._problems()):
            weights, converged[region] = solve(self._operator, target, self.by_gram, values[region], self.alpha)
            predicted.append(rotation @ (weights.T @ self.features[:, test]))
            sizes.append(np.count_nonzero(weights.any(axis=1)))
        self.training.note_convergence(self.regions, converged)
        return Prediction(
            np.concatenate(predicted), np.arange(self.regions.starts[-1], dtype=np.uint32), np.array(sizes)
        )

    def squared_errors(self, test: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        observed, features = self.training.held_out(test), self.features.take(test, axis=1)
        errors = np.empty((len(self.regions), candidates.shape[-1]))
        converged = np.empty(len(self.regions), dtype=bool)
        for region, (voxels, target, rotation) in enumerate(self._problems()):
            y, penalties = observed[voxels], candidates[region] if candidates.ndim == 2 else candidates
            turned = y.T @ rotation
            inside, converged[region] = path_errors(
                self._operator, target, self.by_gram, penalties, self.alpha, features, turned
            )
            errors[region] = inside + ((y**2).sum() - (turned**2).sum())
        self.training.note_convergence(self.regions, converged)
        return errors

    @cached_property
    def _responses(self) -> np.ndarray:
        return self.training.responses() / np.sqrt(self.training.n)

    @cached_property
    def _operator(self) -> np.ndarray:
        return self.design @ self.design.T if self.by_gram else self.design

    def _problems(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Each region's voxels, what its descent starts from, and the rotation back to its voxels.

        The penalty is blind to a rotation of the responses, so they reduce to at most one per feature or row.
        """
        for voxels in self.regions:
            responses = self._responses[voxels]
            tall = len(self.design) < self.training.n
            rotation, reduced = np.linalg.qr(responses @ self.design.T if tall else responses)
            target = self.design @ reduced.T if self.by_gram and not tall else reduced.T
            yield voxels, np.ascontiguousarray(target), rotation
