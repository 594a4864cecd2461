"""Held-out errors from each region's Gram matrices, at a cost for each candidate that does not grow with its voxels.

If H predicts held-out patterns T from training patterns Y, then ‖T − HY‖² = ‖T‖² − 2⟨H, TYᵀ⟩ + ⟨HᵀH, YYᵀ⟩.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nipype_rsa.core.encoding.bands.candidates import Mixture
from nipype_rsa.core.encoding.bands.spectra import MixedTraining, TrainedSets, ZScores
from nipype_rsa.core.encoding.estimators.ridge import RidgeFit
from nipype_rsa.core.numeric.blas import cross_product
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.regions.column_sets import Regions

# A symmetric matrix is kept as its upper triangle, in bands of this many rows.
_BAND = 32


class GramForm(NamedTuple):
    """Gram matrices are over the span of some sets, or with None over all trials, which serves any sets."""

    span: tuple[int, ...] | None
    dtype: type[np.floating]


def n_directions(n_features: int, n_trials: int) -> int:
    """The side of a Gram matrix: it is over the span of the features if that is much smaller than the trials."""
    return n_features if n_features < 0.8 * n_trials else n_trials


class RegionGrams:
    """Of one training set and the sets of trials that it holds out."""

    def __init__(
        self, sets: TrainedSets, z_scores: ZScores, regions: Regions, tests: Sequence[np.ndarray], form: GramForm
    ) -> None:
        self._sets, self._z_scores, self._regions = sets, z_scores, regions
        self._tests, self._dtype = tests, form.dtype
        features = None if form.span is None else np.hstack([sets.components(index) for index in form.span])
        self._train_axes = _axes(features, z_scores.train)
        self._test_axes = [_axes(features, test) for test in tests]
        training = self._along(z_scores.training, self._train_axes)
        self._squares = _packed_grams(training, regions.starts, regions.columns)
        self._crossed, self._totals = [], []
        for test, axes in zip(tests, self._test_axes, strict=True):
            observed = z_scores.held_out(test)
            self._totals.append(regions.sums(np.einsum("ij,ij->i", observed, observed)[:, None]))
            observed = self._along(observed, axes)
            self._crossed.append(_cross_products(observed, training, regions.starts, regions.columns))

    def squared_errors(self, mixtures: Sequence[Mixture]) -> list[np.ndarray]:
        """`Fit.squared_errors` on each held-out set, with these mixtures' candidates side by side."""
        trainings = [MixedTraining(self._z_scores, self._sets.spectrum(mixture)) for mixture in mixtures]
        filters = [
            RidgeFit(training, self._regions).filters(mixture.lambdas).astype(self._dtype)
            for training, mixture in zip(trainings, mixtures, strict=True)
        ]
        to_bases = [self._along(training.coordinates(training.trials).T, self._train_axes) for training in trainings]
        n_candidates, side, errors = sum(map(len, filters)), to_bases[0].shape[1], []
        for test, axes, crossed, total in zip(self._tests, self._test_axes, self._crossed, self._totals, strict=True):
            height, filled = crossed.shape[1] // side, 0
            hats = np.empty((n_candidates * height, side), self._dtype)
            for training, own, to_basis in zip(trainings, filters, to_bases, strict=True):
                coordinates = np.ascontiguousarray(self._along(training.coordinates(test).T, axes).T)
                filtered = (own[:, None] * coordinates).reshape(len(own) * height, len(to_basis))
                np.matmul(filtered, to_basis, out=hats[filled : filled + len(filtered)])
                filled += len(filtered)
            squares = _packed_grams(hats, height * np.arange(n_candidates + 1), np.arange(filled, dtype=np.uint32))
            errors.append(total - 2 * (crossed @ hats.reshape(n_candidates, -1).T) + self._squares @ squares.T)
        return errors

    def _along(self, values: np.ndarray, axes: np.ndarray | None) -> np.ndarray:
        return (values if axes is None else values @ axes).astype(self._dtype, copy=False)


def _axes(features: np.ndarray | None, trials: np.ndarray) -> np.ndarray | None:
    """An orthonormal basis of these trials' features, if it is worth having."""
    if features is None or not 0 < n_directions(features.shape[1], len(trials)) < len(trials):
        return None
    return np.linalg.qr(features[trials])[0]


@kernel
def _packed_grams(values: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The upper triangle of aᵀa for each group of rows, weighted so that inner products are the whole matrices'."""
    n, size = values.shape[1], 0
    for first in range(0, n, _BAND):
        size += min(_BAND, n - first) * (n - first)
    packed = np.empty((len(starts) - 1, size), values.dtype)
    for group in range(len(packed)):
        columns = np.ascontiguousarray(_gathered(values, rows[starts[group] : starts[group + 1]]).T)
        filled = 0
        for first in range(0, n, _BAND):
            band, rest = columns[first : first + _BAND], columns[first:]
            products = packed[group, filled : filled + len(band) * len(rest)]
            np.dot(rest, band.T, products.reshape(len(rest), len(band)))
            off_diagonal = products[len(band) ** 2 :]
            for k in range(len(off_diagonal)):
                off_diagonal[k] *= np.sqrt(2.0)
            filled += len(products)
    return packed


@kernel
def _cross_products(left: np.ndarray, right: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """aᵀb for each group of rows, flattened."""
    products = np.empty((len(starts) - 1, left.shape[1], right.shape[1]), left.dtype)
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
