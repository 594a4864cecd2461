"""Ridge's leave-one-out errors in closed form, equal to refitting with penalty (n − 1)λ."""

import numpy as np

from nipype_rsa.core.encoding.selection import best_candidate, within_one_se
from nipype_rsa.core.encoding.training import Training
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.regions.column_sets import Regions

# Past this rank, a rank × rank matrix for each penalty takes too much memory.
_MAX_GRAM_RANK = 512


def select_by_loo(training: Training, regions: Regions, grid: np.ndarray, one_se: bool) -> np.ndarray:
    """Each region's penalty, from a descending grid."""
    errors = _RowErrors(training, grid)
    by_gram = len(training.singular) <= min(regions.n_columns, _MAX_GRAM_RANK)
    totals = errors.totals_by_gram(regions) if by_gram else errors.totals(regions)
    mean = totals / (training.n * regions.sizes[:, None])
    best = best_candidate(mean)
    if one_se:
        spread = np.empty(len(regions))
        for candidate in np.unique(best):
            chose = np.flatnonzero(best == candidate)
            spread[chose] = errors.per_row(regions.take(chose), candidate).std(axis=1, ddof=1)
        best = within_one_se(mean, best, spread / regions.sizes / np.sqrt(training.n))
    return errors.grid[best]


class _RowErrors:
    """Row i's error is (y⊥(i) + Σ U(i,k)·(1 − h(k))·Z(k)) / (1 − leverage(i)), with y⊥ outside the features' span."""

    def __init__(self, training: Training, grid: np.ndarray) -> None:
        self.training = training
        self.u = training.coordinates(training.trials)
        n, u_squared = training.n, self.u**2
        penalties = (n - 1) * grid[:, None]
        shrunk = penalties / (training.singular**2 + penalties)
        spare = 1 - 1 / n - u_squared.sum(axis=1)
        interpolated = spare < 1e-9
        freedom = np.where(interpolated, 0, spare) + shrunk @ u_squared.T
        valid = freedom.min(axis=1) > 0
        if not valid.any():
            raise InputError("with lambdas=0 the fit interpolates, so loo is undefined; give a positive penalty")
        self.grid, self.shrunk, self.weights = grid[valid], shrunk[valid], 1 / freedom[valid] ** 2
        self.outside = training.responses() - training.projection @ self.u.T
        self.outside[:, interpolated] = 0

    def per_row(self, regions: Regions, candidate: int) -> np.ndarray:
        """(n_regions, n) squared errors."""
        regions, voxels = regions.compact()
        residuals = self.outside[voxels] + (self.training.projection[voxels] * self.shrunk[candidate]) @ self.u.T
        return regions.sums(residuals**2) * self.weights[candidate]

    def totals(self, regions: Regions) -> np.ndarray:
        """(n_regions, n_candidates) sums of squared errors, one candidate at a time."""
        return np.stack([self.per_row(regions, candidate).sum(axis=1) for candidate in range(len(self.grid))], axis=1)

    def totals_by_gram(self, regions: Regions) -> np.ndarray:
        """The same from each region's Gram matrix of Z, which serves every candidate."""
        training = self.training
        quadratic = training.features.remember(("ridge loo", training.trials.tobytes()), self._quadratic_forms)
        totals = regions.sums(self.outside**2) @ self.weights.T
        for region, voxels in enumerate(regions):
            z = training.projection[voxels]
            linear = self.weights @ (self.u * (self.outside[voxels].T @ z))
            totals[region] += 2 * (linear * self.shrunk).sum(axis=1) + quadratic @ (z.T @ z).ravel()
        return totals

    def _quadratic_forms(self) -> np.ndarray:
        n, rank = self.u.shape
        forms = np.zeros((len(self.grid), rank * rank))
        step = max(1, 2**22 // max(1, rank * rank))
        for start in range(0, n, step):
            u = self.u[start : start + step]
            forms += self.weights[:, start : start + step] @ np.einsum("ik,il->ikl", u, u).reshape(len(u), -1)
        return forms * np.einsum("ck,cl->ckl", self.shrunk, self.shrunk).reshape(forms.shape)
