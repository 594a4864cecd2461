"""What the engine asks of an estimator."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from nipype_rsa.core.features import FeatureTable
from nipype_rsa.core.matching import Prediction
from nipype_rsa.core.model import FeatureModel
from nipype_rsa.core.regions import Regions
from nipype_rsa.core.training import Training


class Path(ABC):
    """The fits of some regions to one training set, for any value of the tuning parameter."""

    def __init__(self, training: Training, regions: Regions) -> None:
        self.training = training
        self.regions = regions

    @abstractmethod
    def predict(self, test: np.ndarray, values: np.ndarray) -> Prediction:
        """Predict these trials, with one value of the parameter for each region."""

    @abstractmethod
    def squared_errors(self, test: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """The sum of squared errors on these trials, in z units: (n_regions, n_candidates)."""


class Estimator(ABC):
    """A family of linear models with one tuning parameter. The engine does blocked tuning for it."""

    #: The name of the tuning parameter in the folds table.
    parameter: ClassVar[str]

    def __init__(self, model: FeatureModel, table: FeatureTable) -> None:
        self.model = model
        self.table = table

    @abstractmethod
    def fit(self, training: Training, regions: Regions) -> Path: ...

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
