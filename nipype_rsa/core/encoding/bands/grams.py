"""Held-out errors from each region's Gram matrices, at a cost for each candidate that does not grow with its voxels.

With H the matrix that predicts held-out patterns T from training patterns Y, ‖T − HY‖² = ‖T‖² − 2⟨H, TYᵀ⟩ + ⟨HᵀH, YYᵀ⟩.
"""

from collections.abc import Sequence

import numpy as np

from nipype_rsa.core.encoding.bands.spectra import ZScores
from nipype_rsa.core.encoding.estimators.ridge import RidgeFit
from nipype_rsa.core.numeric.blas import cross_product, gram
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.regions.column_sets import Regions


def n_directions(n_features: int, n_trials: int) -> int:
    """The side of a Gram matrix: it is over the span of the features if that is much smaller than the trials."""
    return n_features if n_features < 0.8 * n_trials else n_trials


class RegionGrams:
    """Of one training set and the trials that it holds out.

    They serve any ridge within the span of the (n_trials, n) ``features``, or any at all if that is None.
    """

    def __init__(
        self, z_scores: ZScores, regions: Regions, tests: Sequence[np.ndarray], features: np.ndarray | None
    ) -> None:
        self._tests = tests
        self._train_axes = _axes(features, z_scores.train)
        self._test_axes = [_axes(features, test) for test in tests]
        training = _along(z_scores.training, self._train_axes)
        self._squares = _packed_grams(training, regions.starts, regions.columns)
        self._crossed, self._totals = [], []
        for test, axes in zip(tests, self._test_axes, strict=True):
            observed = z_scores.held_out(test)
            self._crossed.append(_cross_products(_along(observed, axes), training, regions.starts, regions.columns))
            self._totals.append(regions.sums(np.einsum("ij,ij->i", observed, observed)[:, None]))

    def squared_errors(self, fit: RidgeFit, lambdas: np.ndarray) -> list[np.ndarray]:
        """`Fit.squared_errors` on each of the held-out sets."""
        training, filters, errors = fit.training, fit.filters(lambdas), []
        to_basis = _along(training.coordinates(training.trials).T, self._train_axes)
        for test, axes, crossed, total in zip(self._tests, self._test_axes, self._crossed, self._totals, strict=True):
            coordinates = _along(training.coordinates(test).T, axes).T
            n_rows = len(lambdas) * len(coordinates)
            hats = (filters[:, None] * coordinates).reshape(n_rows, len(to_basis)) @ to_basis
            starts = len(coordinates) * np.arange(len(lambdas) + 1)
            squares = _packed_grams(hats, starts, np.arange(n_rows, dtype=np.uint32))
            errors.append(total - 2 * (crossed @ hats.reshape(len(lambdas), -1).T) + self._squares @ squares.T)
        return errors


def _axes(features: np.ndarray | None, trials: np.ndarray) -> np.ndarray | None:
    """An orthonormal basis of these trials' features, if it is worth having."""
    if features is None or not 0 < n_directions(features.shape[1], len(trials)) < len(trials):
        return None
    return np.linalg.qr(features[trials])[0]


def _along(values: np.ndarray, axes: np.ndarray | None) -> np.ndarray:
    return values if axes is None else values @ axes


@kernel
def _packed_grams(values: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The upper triangle of aᵀa for each group of rows, weighted so that inner products are the whole matrices'."""
    n = values.shape[1]
    packed, square = np.empty((len(starts) - 1, n * (n + 1) // 2)), np.empty((n, n))
    for group in range(len(packed)):
        gram(_gathered(values, rows[starts[group] : starts[group + 1]]), square)
        filled = 0
        for i in range(n):
            source, target = square[i, i:], packed[group, filled : filled + n - i]
            for j in range(n - i):
                target[j] = np.sqrt(2.0) * source[j]
            target[0] = source[0]
            filled += n - i
    return packed


@kernel
def _cross_products(left: np.ndarray, right: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """aᵀb for each group of rows, flattened."""
    products = np.empty((len(starts) - 1, left.shape[1], right.shape[1]))
    for group in range(len(products)):
        own = rows[starts[group] : starts[group + 1]]
        cross_product(_gathered(left, own), _gathered(right, own), products[group])
    return products.reshape(len(products), -1)


@kernel
def _gathered(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """These rows, with no copy if they are consecutive."""
    first = np.int64(rows[0])
    for offset, row in enumerate(rows):
        if row != first + offset:
            return values[rows]
    return values[first : first + len(rows)]
