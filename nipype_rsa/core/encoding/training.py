"""Training sets of a chunk's patterns."""

from functools import cached_property
from typing import Any

import numpy as np

from nipype_rsa.core.encoding.basis import Basis
from nipype_rsa.core.encoding.cells import CellSums
from nipype_rsa.core.encoding.feature_table import Assignment
from nipype_rsa.core.numeric.scaling import Scaling, project, standardize
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.scoring.scales import Scale


class ChunkData:
    """A chunk's (n_voxels, n_trials) patterns, with one assignment of features to the trials."""

    def __init__(self, values: np.ndarray, features: Assignment) -> None:
        self.values = values
        self.features = features
        #: The IDs of the regions in which an iterative fit gave up, on any training set.
        self.unconverged: set[Any] = set()

    @cached_property
    def cell_sums(self) -> CellSums | None:
        table = self.features.table
        return table.cells and CellSums(self.values, table.by_row[self.features.rows], table.cells)


class Training:
    """What estimators need of one training set, computed when first asked for and shared by all regions."""

    def __init__(self, data: ChunkData, trials: np.ndarray) -> None:
        self.data = data
        self.features = data.features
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
        return self.features.coordinates(self.basis, trials)

    @property
    def projection(self) -> np.ndarray:
        """Zᵀ = (UᵀY)ᵀ: (n_voxels, rank)."""
        if self._projection is None:
            self._projection, self._scaling = self._project()
        return self._projection

    def responses(self) -> np.ndarray:
        """Yᵀ, the z-scored training patterns: (n_voxels, n)."""
        z_scores, self._scaling = standardize(self.data.values, self.trials)
        return z_scores

    @property
    def scaling(self) -> Scaling:
        if self._scaling is None:
            self._scaling = standardize(self.data.values, self.trials)[1]
        return self._scaling

    def note_convergence(self, regions: Regions, converged: np.ndarray) -> None:
        """Record, for each of these regions, whether its fit converged."""
        self.data.unconverged.update(regions.ids[~converged].tolist())

    def held_out(self, trials: np.ndarray) -> np.ndarray:
        """These trials' patterns in the training set's z units: (n_voxels, len(trials))."""
        return self.scaling.apply(self.data.values, trials)

    def scale(self, score_on: str, regions: Regions) -> Scale:
        """What takes these regions' held-out patterns from z units to those that are scored."""
        return Scale.of(score_on, regions, self.data.values, self.trials, self.scaling)

    def _project(self) -> tuple[np.ndarray, Scaling]:
        basis, values = self.basis, self.data.values
        keeps_few_directions = len(basis.singular) < len(basis.table) // 8
        if basis.coordinates is not None or keeps_few_directions:
            return project(values, self.trials, self.coordinates(self.trials))
        if sums := self.data.cell_sums:
            products, scaling = sums.products(self.trials)
        else:
            products, scaling = project(values, self.trials, self.features.of(self.trials) - basis.scaling.mean)
        return products @ basis.axes(), scaling
