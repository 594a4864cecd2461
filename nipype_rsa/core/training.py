"""One training set of a chunk's patterns."""

from functools import cached_property

import numpy as np

from nipype_rsa.core.features import Features
from nipype_rsa.core.scaling import Scaling, project, standardize


class Training:
    """What estimators need of one training set, computed when first asked for and shared by all regions.

    ``values`` is (n_voxels, n_trials). Only the first ``max_rank`` directions of the features' basis are used.
    """

    def __init__(self, values: np.ndarray, features: Features, trials: np.ndarray, max_rank: int | None) -> None:
        self.values = values
        self.features = features
        self.trials = trials
        self.n = len(trials)
        self._max_rank = max_rank
        self._scaling: Scaling | None = None

    @cached_property
    def singular(self) -> np.ndarray:
        """D, the singular values of the standardised features."""
        return self._basis[0][: self._max_rank]

    def coordinates(self, trials: np.ndarray) -> np.ndarray:
        """These trials' features in the basis: (len(trials), rank). For the training trials, this is U."""
        return self._basis[1][:, : self._max_rank].take(self.features.rows[trials], axis=0)

    @cached_property
    def projection(self) -> np.ndarray:
        """(UᵀY)ᵀ: (n_voxels, rank)."""
        projection, self._scaling = project(self.values, self.trials, self.coordinates(self.trials))
        return projection

    def responses(self) -> np.ndarray:
        """Yᵀ, the z-scored training patterns: (n_voxels, n)."""
        z_scores, self._scaling = standardize(self.values, self.trials)
        return z_scores

    @property
    def scaling(self) -> Scaling:
        if self._scaling is None:
            self._scaling = standardize(self.values, self.trials)[1]
        return self._scaling

    def held_out(self, trials: np.ndarray) -> np.ndarray:
        """These trials' patterns in the training set's z units: (n_voxels, len(trials))."""
        return self.scaling.apply(self.values, trials)

    @cached_property
    def _basis(self) -> tuple[np.ndarray, np.ndarray]:
        return self.features.basis(self.trials)
