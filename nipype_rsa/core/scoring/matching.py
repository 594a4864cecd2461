"""Matching predicted with observed patterns inside one test fold."""

from typing import NamedTuple

import numpy as np

from nipype_rsa.core.numeric.angles import inverse_length, write_distances
from nipype_rsa.core.numeric.blas import cross_product, gram
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.numeric.scaling import Scaling
from nipype_rsa.core.regions.column_sets import Regions


class Prediction(NamedTuple):
    """Predictions of held-out trials, in z units, for a batch of regions.

    Entry ``e`` of the regions' columns is predicted by ``values[rows[e]]``, so that regions which made the same
    choice can share rows. ``size`` is the size of each region's fitted model.
    """

    values: np.ndarray
    rows: np.ndarray
    size: np.ndarray


class Matches(NamedTuple):
    """For each region, the sums over trials of the three matching metrics, and how many trials are in each sum."""

    totals: np.ndarray
    n_trials: np.ndarray

    @classmethod
    def zeros(cls, n_regions: int) -> "Matches":
        return cls(np.zeros((n_regions, 3)), np.zeros((n_regions, 3)))

    def means(self) -> np.ndarray:
        return self.totals / np.where(self.n_trials > 0, self.n_trials, np.nan)


def match(
    prediction: Prediction,
    observed: np.ndarray,
    scaling: Scaling,
    regions: Regions,
    raw: bool,
    ranked: bool,
    distances: np.ndarray | None = None,
    first_pair: int = 0,
) -> Matches:
    """Score one fold, given its observed (n_voxels, n_test) z-scores.

    Without ``ranked``, the rank percentile is left out, and time is linear in the number of trials.
    ``distances``, (n_regions, 2, n_pairs), receives the predicted and observed correlation distances from
    ``first_pair`` on.
    """
    matches = Matches.zeros(len(regions))
    offset = scaling.mean if raw else np.zeros_like(scaling.mean)
    distances = np.empty((0, 2, 0)) if distances is None else distances
    patterns = prediction.values, prediction.rows, observed, regions.columns, scaling.sd, offset
    _match(*patterns, regions.starts, ranked, *matches, distances, first_pair)
    return matches


@kernel
def _match(
    predicted: np.ndarray,
    rows: np.ndarray,
    observed: np.ndarray,
    columns: np.ndarray,
    sd: np.ndarray,
    offset: np.ndarray,
    starts: np.ndarray,
    ranked: bool,
    totals: np.ndarray,
    n_trials: np.ndarray,
    distances: np.ndarray,
    first_pair: int,
) -> None:
    n = observed.shape[1]
    largest = (starts[1:] - starts[:-1]).max()
    p_space, x_space = np.empty((largest, n)), np.empty((largest, n))
    p_scale, x_scale = np.empty(n), np.empty(n)
    products = np.empty((n, n) if ranked or len(distances) else (0, 0))
    for region in range(len(starts) - 1):
        start, stop = starts[region], starts[region + 1]
        p, x, voxels = p_space[: stop - start], x_space[: stop - start], columns[start:stop]
        _centre_over_voxels(predicted, rows[start:stop], voxels, sd, offset, p, p_scale)
        _centre_over_voxels(observed, voxels, voxels, sd, offset, x, x_scale)
        n_valid = 0
        for i in range(n):
            if p_scale[i] == 0 or x_scale[i] == 0:
                p_scale[i] = x_scale[i] = 0.0
            else:
                n_valid += 1
        if ranked:
            cross_product(p, x, products)
            own, everyone, beaten = _compare_all(products, p_scale, x_scale)
        else:
            own, everyone = _compare_sums(p, x, p_scale, x_scale)
            beaten = np.nan
        if n_valid > 0:
            totals[region, 0], n_trials[region, 0] = own, n_valid
        if n_valid > 1:
            totals[region, 1], n_trials[region, 1] = own - (everyone - own) / (n_valid - 1), n_valid
            totals[region, 2], n_trials[region, 2] = beaten / (n_valid - 1), n_valid
        if len(distances):
            gram(p, products)
            write_distances(products, p_scale, distances[region, 0, first_pair:])
            gram(x, products)
            write_distances(products, x_scale, distances[region, 1, first_pair:])


@kernel
def _centre_over_voxels(
    z_scores: np.ndarray,
    rows: np.ndarray,
    voxels: np.ndarray,
    sd: np.ndarray,
    offset: np.ndarray,
    centred: np.ndarray,
    scale: np.ndarray,
) -> None:
    """Write a region's patterns minus each trial's mean, and the inverse of each one's length (0 if it is flat)."""
    n_voxels, n = centred.shape
    mean, squares = np.zeros(n), np.zeros(n)
    for v in range(n_voxels):
        source, target, factor, shift = z_scores[rows[v]], centred[v], sd[voxels[v]], offset[voxels[v]]
        for i in range(n):
            value = source[i] * factor + shift
            target[i] = value
            mean[i] += value
    for i in range(n):
        mean[i] /= n_voxels
    for v in range(n_voxels):
        target = centred[v]
        for i in range(n):
            value = target[i] - mean[i]
            target[i] = value
            squares[i] += value * value
    for i in range(n):
        scale[i] = inverse_length(squares[i], mean[i], n_voxels)


@kernel
def _compare_all(products: np.ndarray, p_scale: np.ndarray, x_scale: np.ndarray) -> tuple[float, float, float]:
    """The sums of C(i, i) and of all C(i, j), and the number of rivals with C(i, j) ≤ C(i, i)."""
    own = everyone = 0.0
    beaten = 0
    for i in range(len(p_scale)):
        if p_scale[i] > 0:
            row = products[i]
            mine = row[i] * x_scale[i]
            # Equal patterns must tie, whichever way BLAS rounded them.
            bound = mine + 1e-14 / p_scale[i]
            total = 0.0
            for j in range(len(row)):
                theirs = row[j] * x_scale[j]
                total += theirs
                beaten += (theirs <= bound) & (x_scale[j] > 0)
            beaten -= 1
            own += mine * p_scale[i]
            everyone += total * p_scale[i]
    return own, everyone, float(beaten)


@kernel
def _compare_sums(p: np.ndarray, x: np.ndarray, p_scale: np.ndarray, x_scale: np.ndarray) -> tuple[float, float]:
    """The sums of C(i, i) and of all C(i, j), without forming C."""
    own = everyone = 0.0
    for v in range(len(p)):
        p_row, x_row = p[v], x[v]
        p_total = x_total = 0.0
        for i in range(len(p_scale)):
            p_value, x_value = p_row[i] * p_scale[i], x_row[i] * x_scale[i]
            own += p_value * x_value
            p_total += p_value
            x_total += x_value
        everyone += p_total * x_total
    return own, everyone
