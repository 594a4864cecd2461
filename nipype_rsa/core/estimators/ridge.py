"""Ridge regression: minimise ‖Y − FB‖²/n + λ‖B‖², with one λ for a whole region."""

import numpy as np

from nipype_rsa.core.compiled import kernel
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.estimators._base import Estimator
from nipype_rsa.core.estimators._ridge_loo import select_by_loo
from nipype_rsa.core.estimators._spectral import SpectralPath
from nipype_rsa.core.features import FeatureTable
from nipype_rsa.core.model import FeatureModel
from nipype_rsa.core.regions import Regions
from nipype_rsa.core.selection import best_candidate
from nipype_rsa.core.training import Training

# Eigenvalues closer than this count as tied. The error of doing so grows with the square of the gap and that of
# not doing so with its inverse; here both are near 1e-11.
_TIED = 1e-5


def default_penalties(n_features: int) -> np.ndarray:
    """Six values a decade from 1e-6 to 100, or on to the number of features."""
    last = max(12, int(np.floor(6 * np.log10(n_features) + 1e-9)))
    return 10.0 ** (np.arange(-36, last + 1) / 6)


class Ridge(Estimator):
    title = "ridge regression"
    parameter = "lambda"
    options = ("lambdas", "lambda_selection", "lambda_objective", "lambda_one_se")

    def __init__(self, model: FeatureModel, table: FeatureTable) -> None:
        super().__init__(model, table)
        self.grid = (np.unique(model.lambdas) if model.lambdas else default_penalties(table.n_varying))[::-1].copy()

    def fit(self, training: Training, regions: Regions) -> "RidgePath":
        return RidgePath(training, regions)

    def candidates(self, training: Training, regions: Regions) -> np.ndarray:
        return self.grid

    def select(self, training: Training, regions: Regions) -> np.ndarray:
        if self.model.selector == "fixed":
            return np.full(len(regions), self.grid[0])
        if self.model.selector == "loo":
            return select_by_loo(training, regions, self.grid, self.model.one_se)
        return self.grid[best_candidate(self._gcv(training, regions))]

    def diagnostics(self, chosen: np.ndarray, sizes: np.ndarray) -> dict[str, np.ndarray]:
        per_fold = np.nan if self.model.selector == "fixed" else 1 / len(chosen)
        ordered, df = np.sort(chosen, axis=0), sizes.sum(axis=0) / len(sizes)
        return {
            "median_lambda": (ordered[(len(chosen) - 1) // 2] + ordered[len(chosen) // 2]) / 2,
            "mean_effective_df": df + 1,
            "mean_nonintercept_df": df,
            "lambda_min_boundary_fraction": (chosen == self.grid[-1]).sum(axis=0) * per_fold,
            "lambda_max_boundary_fraction": (chosen == self.grid[0]).sum(axis=0) * per_fold,
        }

    def _gcv(self, training: Training, regions: Regions) -> np.ndarray:
        n, squares = training.n, training.singular**2
        penalties = n * self.grid[:, None]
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


ESTIMATOR = Ridge


class RidgePath(SpectralPath):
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
