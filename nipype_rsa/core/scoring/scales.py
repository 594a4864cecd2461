"""The units in which predictions and observations are compared: the option ``score_on``."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nipype_rsa.core.numeric.scaling import Scaling, standardize
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.scoring.matching import Compared, Prediction

# In float64 values: what the regions that are whitened together may take.
_WHITENING_VALUES = 2**22


class Scale(NamedTuple):
    """Takes some regions' held-out patterns from one training set's z units to the units that are scored."""

    regions: Regions
    #: Of each voxel.
    factor: np.ndarray
    offset: np.ndarray
    #: For each region, its `_shared_noise`. Empty unless the patterns are whitened.
    shared_noise: Sequence[np.ndarray] = ()

    @classmethod
    def of(cls, score_on: str, regions: Regions, values: np.ndarray, train: np.ndarray, scaling: Scaling) -> "Scale":
        """From the training rows of (n_voxels, n_rows) values, and their scaling."""
        if score_on == "raw":
            return cls(regions, scaling.sd, scaling.mean)
        if score_on == "centered":
            return cls(regions, scaling.sd, np.zeros(len(values)))
        if score_on == "standardized":
            return cls.unchanged(regions, len(values))
        shared_noise = [_shared_noise(standardize(values[voxels], train)[0]) for voxels in regions]
        return cls(regions, np.full(len(values), np.sqrt(2)), np.zeros(len(values)), shared_noise)

    @classmethod
    def unchanged(cls, regions: Regions, n_voxels: int) -> "Scale":
        return cls(regions, np.ones(n_voxels), np.zeros(n_voxels))

    def compared(self, prediction: Prediction, observed: np.ndarray) -> Compared:
        """Given the observed (n_voxels, n_test) z-scores."""
        columns, starts = self.regions.columns, self.regions.starts
        if not self.shared_noise:
            sides = prediction.values, prediction.rows, observed, columns
            return Compared(*sides, columns, starts, self.factor, self.offset)
        # A voxel is whitened differently in each region that holds it, so each entry needs a row of its own.
        predicted, observed = prediction.values[prediction.rows], observed[columns]
        for noise, start, stop in zip(self.shared_noise, starts[:-1], starts[1:], strict=True):
            for side in (predicted[start:stop], observed[start:stop]):
                side -= noise @ (noise.T @ side)
        rows = np.arange(len(columns), dtype=columns.dtype)
        return Compared(predicted, rows, observed, rows, columns, starts, self.factor, self.offset)


def max_entries(score_on: str, n_rows: int, otherwise: int) -> int:
    """How many of the regions' entries to scale at once. Whitening holds up to a value for each entry and row."""
    return min(otherwise, 1 + _WHITENING_VALUES // n_rows) if score_on == "whitened" else otherwise


def _shared_noise(z_scores: np.ndarray) -> np.ndarray:
    """B, with (R/2 + I/2)^(−1/2) = √2·(I − BBᵀ) for the correlation matrix R of (n_voxels, n_rows) z-scores.

    Along an eigenvector of R with eigenvalue s, BBᵀ is 1 − 1/r = s/(r + r²), where r = √(1 + s).
    """
    n_voxels, n_rows = z_scores.shape
    unit = z_scores / np.sqrt(n_rows - 1)
    by_rows = n_voxels > n_rows
    eigenvalues, vectors = np.linalg.eigh(unit.T @ unit if by_rows else unit @ unit.T)
    eigenvalues = np.maximum(eigenvalues, 0)
    roots = np.sqrt(1 + eigenvalues)
    # Either way these are R's eigenvectors times √s, so nothing is divided by an eigenvalue that may be 0.
    loadings = unit @ vectors if by_rows else vectors * np.sqrt(eigenvalues)
    return loadings / np.sqrt(roots + roots**2)
