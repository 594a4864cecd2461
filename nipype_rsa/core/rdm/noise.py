"""Noise normalisation: multiplying patterns by the inverse of a noise covariance."""

import numpy as np
from scipy.linalg import solve

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.labels import Labels, as_labels, group_means

MIN_FREEDOM = 3


def freedom(conditions: Labels, trials: np.ndarray) -> int:
    """The degrees of freedom of these trials about their conditions' means."""
    return len(trials) - len(np.unique(conditions.codes[trials]))


class Noise:
    """The noise of a chunk's voxels, estimated from how some trials vary about their conditions' means."""

    def __init__(self, values: np.ndarray, conditions: Labels, trials: np.ndarray) -> None:
        own = as_labels(conditions.codes[trials], len(trials), "conditions")
        values = values.take(trials, axis=1)
        self._residuals = values - group_means(values, own).take(own.codes, axis=1)
        self._freedom = len(trials) - own.n_distinct
        variance = np.einsum("ij,ij->i", self._residuals, self._residuals) / self._freedom
        noisy = variance > 1e-24 * np.einsum("ij,ij->i", values, values)
        #: The inverse of each voxel's variance; 0 for one with no noise to estimate it from.
        self.precision = np.divide(1, variance, out=np.zeros_like(variance), where=noisy)

    def shrunk_solve(self, voxels: np.ndarray, patterns: np.ndarray) -> np.ndarray:
        """Σ⁻¹ times (len(voxels), n) patterns, with correlations shrunk towards 0 as by Schäfer and Strimmer (2005)."""
        unit = np.sqrt(self.precision[voxels])[:, None]
        residuals, patterns = self._residuals[voxels] * unit, patterns * unit
        n_voxels, n = residuals.shape
        # All of it can be done on the smaller side, so a region may have far more voxels than there are trials.
        products = residuals @ residuals.T if n_voxels <= n else residuals.T @ residuals
        squares = residuals**2
        correlations = ((products**2).sum() - (squares.sum(axis=1) ** 2).sum()) / self._freedom**2
        fourth_moments = ((squares.sum(axis=0) ** 2).sum() - (squares**2).sum()) / self._freedom
        uncertainty = n / self._freedom**2 * (fourth_moments - correlations)
        shrinkage = np.clip(uncertainty / correlations, 1e-9, 1) if correlations > 0 else 1.0
        weight = (1 - shrinkage) / self._freedom
        system = weight * products + shrinkage * np.eye(len(products))
        if n_voxels <= n:
            return solve(system, patterns, assume_a="pos", check_finite=False) * unit
        inner = solve(system, residuals.T @ patterns, assume_a="pos", check_finite=False)
        return (patterns - weight * residuals @ inner) / shrinkage * unit


def covariance_from_precision(precision: np.ndarray) -> np.ndarray:
    """A region's noise is a block of the covariance, not of the precision."""
    if precision.ndim != 2 or precision.shape[0] != precision.shape[1] or not np.isfinite(precision).all():
        raise InputError("noise must be None, 'diagonal', 'shrinkage' or a finite voxels × voxels precision matrix")
    try:
        return np.linalg.inv(precision)
    except np.linalg.LinAlgError:
        raise InputError("the noise precision matrix is singular") from None
