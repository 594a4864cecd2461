"""What the engine asks of an estimator."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from nipype_rsa.core.encoding.feature_table import FeatureTable
from nipype_rsa.core.encoding.training import Training
from nipype_rsa.core.options.estimators import Tuning
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.scoring.matching import Prediction


class Fit(ABC):
    """The fits of some regions to one training set, for any value of the tuning parameter."""

    def __init__(self, training: Training, regions: Regions) -> None:
        self.training = training
        self.regions = regions

    @abstractmethod
    def predict(self, test: np.ndarray, values: np.ndarray) -> Prediction:
        """Predict these trials, with one value of the parameter for each region."""

    def squared_errors(self, test: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """The sum of squared errors on these trials, in z units: (n_regions, n_candidates).

        Blocked tuning spends its time here, so an estimator may have a faster way to the same numbers.
        """
        regions = self.regions
        observed, errors = self.training.held_out(test)[regions.columns], []
        for values in np.broadcast_to(candidates, (len(regions), candidates.shape[-1])).T:
            prediction = self.predict(test, np.ascontiguousarray(values))
            by_entry = ((prediction.values[prediction.rows] - observed) ** 2).sum(axis=1)
            errors.append(np.add.reduceat(by_entry, regions.starts[:-1]))
        return np.column_stack(errors)


class Estimator(ABC):
    """A family of linear models with one tuning parameter. The engine does blocked tuning for it."""

    #: What a methods paragraph calls it.
    title: ClassVar[str]
    #: The tuning parameter, ``lambda`` or ``ncomp``: a column of the folds table.
    parameter: ClassVar[str]

    def __init__(self, options: Any, table: FeatureTable) -> None:
        """``options`` are of the class that `METHOD_OPTIONS` gives for its method."""
        self.options = options
        self.tuning: Tuning = options.tuning()
        self.table = table
        self.warnings: list[str] = []

    @classmethod
    def max_rank(cls, options: Any) -> int | None:
        """How many leading directions of the features it uses, if not all."""
        return None

    def operations(self, regions: Regions) -> float:
        """About how much arithmetic one training set takes beyond its `Training.projection`, to size jobs."""
        return 0.0

    @abstractmethod
    def fit(self, training: Training, regions: Regions) -> Fit: ...

    @abstractmethod
    def candidates(self, training: Training, regions: Regions) -> np.ndarray:
        """The values to try for an outer fold, simplest first: (n,), or (n_regions, n) if regions differ."""

    def supported(self, training: Training, candidates: np.ndarray) -> np.ndarray:
        """The leading candidates that an inner training set can fit."""
        return candidates

    @abstractmethod
    def select(self, training: Training, regions: Regions) -> np.ndarray:
        """Each region's value of the parameter, under any selector but the blocked one."""

    def diagnostics(self, chosen: np.ndarray, sizes: np.ndarray) -> dict[str, np.ndarray]:
        """Columns for the scores table, from (n_folds, n_regions) chosen values and sizes of the fitted models."""
        return {"ncomp": sizes.mean(axis=0)}


def operations_by_region(table: FeatureTable, regions: Regions) -> float:
    """`Estimator.operations` of one iterative fit to each region's own Gram matrix."""
    rank = min(table.values.shape)
    side = min(rank, int(regions.sizes.max()))
    return 2 * len(regions.columns) * rank * side + 1000 * len(regions) * side**2
