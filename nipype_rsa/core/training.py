"""Training sets of a chunk's patterns."""

from functools import cached_property

import numpy as np

from nipype_rsa.core.basis import Basis
from nipype_rsa.core.cells import CellSums
from nipype_rsa.core.features import Features
from nipype_rsa.core.scaling import Scaling, project, standardize


class Sample:
    """A chunk's (n_voxels, n_trials) patterns, with one assignment of features to the trials."""

    def __init__(self, values: np.ndarray, features: Features) -> None:
        self.values = values
        self.features = features

    @cached_property
    def cell_sums(self) -> CellSums | None:
        table = self.features.table
        return table.cells and CellSums(self.values, table.by_row[self.features.rows], table.cells)


class Training:
    """What estimators need of one training set, computed when first asked for and shared by all regions."""

    def __init__(self, sample: Sample, trials: np.ndarray) -> None:
        self.sample = sample
        self.features = sample.features
        self.trials = trials
        self.n = len(trials)
        self._basis: Basis | None = None
        self._projection: np.ndarray | None = None
        self._scaling: Scaling | None = None

    @property
    def basis(self) -> Basis:
        if self._basis is None:
            self._basis = self.features.basis(self.trials)
        return self._basis

    @property
    def singular(self) -> np.ndarray:
        """D, the singular values of the standardised features."""
        return self.basis.singular

    def coordinates(self, trials: np.ndarray) -> np.ndarray:
        """These trials' features in the basis: (len(trials), rank). For the training trials, this is U."""
        basis = self.basis
        if basis.mean is None:
            return basis.matrix.take(self.features.rows[trials], axis=0)
        return self._centred_features(trials) @ basis.matrix

    @property
    def projection(self) -> np.ndarray:
        """Zᵀ = (UᵀY)ᵀ: (n_voxels, rank)."""
        if self._projection is None:
            self._projection, self._scaling = self._project()
        return self._projection

    def responses(self) -> np.ndarray:
        """Yᵀ, the z-scored training patterns: (n_voxels, n)."""
        z_scores, self._scaling = standardize(self.sample.values, self.trials)
        return z_scores

    @property
    def scaling(self) -> Scaling:
        if self._scaling is None:
            self._scaling = standardize(self.sample.values, self.trials)[1]
        return self._scaling

    def held_out(self, trials: np.ndarray) -> np.ndarray:
        """These trials' patterns in the training set's z units: (n_voxels, len(trials))."""
        return self.scaling.apply(self.sample.values, trials)

    def _project(self) -> tuple[np.ndarray, Scaling]:
        basis, values = self.basis, self.sample.values
        if basis.mean is None or len(basis.singular) < len(basis.mean) // 8:
            return project(values, self.trials, self.coordinates(self.trials))
        if sums := self.sample.cell_sums:
            products, scaling = sums.products(self.trials)
        else:
            products, scaling = project(values, self.trials, self._centred_features(self.trials))
        return products @ basis.matrix, scaling

    def _centred_features(self, trials: np.ndarray) -> np.ndarray:
        return self.features.table.by_row[self.features.rows[trials]] - self.basis.mean
