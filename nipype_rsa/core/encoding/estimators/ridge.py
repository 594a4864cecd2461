"""Ridge regression: minimise ‖Y − FB‖²/n + λ‖B‖², with one λ for a whole region."""

import numpy as np

from nipype_rsa.core.encoding.estimators.base import Estimator
from nipype_rsa.core.encoding.estimators.ridge_loo import select_by_loo
from nipype_rsa.core.encoding.estimators.spectral import SpectralFit
from nipype_rsa.core.encoding.feature_table import FeatureTable
from nipype_rsa.core.encoding.selection import best_candidate
from nipype_rsa.core.encoding.training import Training
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.options.estimators import RidgeOptions
from nipype_rsa.core.regions.column_sets import Regions

# Eigenvalues closer than this count as tied. The error of doing so grows with the square of the gap and that of
# not doing so with its inverse; here both are near 1e-11.
_TIED = 1e-5
STEPS_PER_DECADE = 6


def default_penalties(n_features: int) -> np.ndarray:
    """Six values a decade from 1e-6 to 100, or on to the number of features."""
    last = int(np.floor(STEPS_PER_DECADE * np.log10(max(100, n_features)) + 1e-9))
    return 10.0 ** (np.arange(-6 * STEPS_PER_DECADE, last + 1) / STEPS_PER_DECADE)


class Ridge(Estimator):
    title = "ridge regression"
    parameter = "lambda"
    options: RidgeOptions

    def __init__(self, options: RidgeOptions, table: FeatureTable) -> None:
        super().__init__(options, table)
        ascending = np.unique(options.lambdas) if options.lambdas else default_penalties(table.n_varying)
        self.grid = ascending[::-1].copy()

    def fit(self, training: Training, regions: Regions) -> "RidgeFit":
        return RidgeFit(training, regions)

    def candidates(self, training: Training, regions: Regions) -> np.ndarray:
        return self.grid

    def select(self, training: Training, regions: Regions) -> np.ndarray:
        if self.tuning.selector == "fixed":
            return np.full(len(regions), self.grid[0])
        if self.tuning.selector == "loo":
            return select_by_loo(training, regions, self.grid, self.tuning.one_se)
        return self._gcv(training, regions)

    def diagnostics(self, chosen: np.ndarray, sizes: np.ndarray) -> dict[str, np.ndarray]:
        per_fold = np.nan if self.tuning.selector == "fixed" else 1 / len(chosen)
        ordered, df = np.sort(chosen, axis=0), sizes.sum(axis=0) / len(sizes)
        return {
            "median_lambda": (ordered[(len(chosen) - 1) // 2] + ordered[len(chosen) // 2]) / 2,
            "mean_effective_df": df + 1,
            "mean_nonintercept_df": df,
            "lambda_min_boundary_fraction": (chosen == self.grid[-1]).sum(axis=0) * per_fold,
            "lambda_max_boundary_fraction": (chosen == self.grid[0]).sum(axis=0) * per_fold,
        }

    def _gcv(self, training: Training, regions: Regions) -> np.ndarray:
        return self.grid[best_candidate(gcv_losses(training, regions, self.grid))]


def gcv_losses(training: Training, regions: Regions, grid: np.ndarray) -> np.ndarray:
    """Generalised cross-validation: (n_regions, len(grid))."""
    n, squares = training.n, training.singular**2
    penalties = n * grid[:, None]
    shrunk = penalties / (squares + penalties)
    spare = n - 1 - len(squares)
    freedom = (spare + shrunk.sum(axis=1)) / n
    if not freedom.any():
        raise InputError("with lambdas=0 the fit interpolates, so gcv is undefined; give a positive penalty")
    explained = regions.sums(np.square(training.projection))
    # The residual is summed from its parts: the total minus the fit cancels when the fit is nearly perfect.
    outside = np.maximum((n - 1) * regions.sizes - explained.sum(axis=1), 0) * (spare > 0)
    errors = (explained @ (shrunk**2).T + outside[:, None]) / (n * regions.sizes[:, None])
    return np.divide(errors, freedom**2, out=np.full_like(errors, np.inf), where=freedom > 0)


class RidgeFit(SpectralFit):
    def filters(self, values: np.ndarray) -> np.ndarray:
        squares = self.training.singular**2
        return squares / (squares + self.training.n * values[:, None])

    def split_products(self, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        crossed, tied, any_tied = _partial_fractions(products, self.training.singular**2)
        return crossed, tied if any_tied else tied.diagonal()


@kernel
def _partial_fractions(products: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """With h = s/(s + nλ), h(k)·h(j) = (s(j)·h(k) − s(k)·h(j))/(s(j) − s(k)) whatever λ is."""
    crossed, tied = np.empty_like(products), np.empty_like(products)
    n_tied = 0
    for k in range(len(squares)):
        for j in range(len(squares)):
            gap = squares[j] - squares[k]
            close = abs(gap) <= _TIED * (squares[j] + squares[k])
            crossed[k, j] = 0.0 if close else products[k, j] * squares[j] / gap
            tied[k, j] = products[k, j] if close else 0.0
            n_tied += close
    return crossed, tied, n_tied > len(squares)
