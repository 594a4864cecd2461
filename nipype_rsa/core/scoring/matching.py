"""Matching predicted with observed patterns inside one test fold."""

from typing import NamedTuple

import numpy as np

from nipype_rsa.core.numeric.angles import inverse_length
from nipype_rsa.core.numeric.blas import cross_product
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.scoring.fold_rdms import centre_over_trials, write_rdm

#: Of each trial: the three matching metrics, NaN where it has none; the means over voxels of its predicted and its
#: observed pattern; their variances; and their covariance.
N_TRIAL_VALUES = 8


class Prediction(NamedTuple):
    """Predictions of held-out trials, in z units, for a batch of regions.

    Entry ``e`` of the regions' columns is predicted by ``values[rows[e]]``, so that regions which made the same
    choice can share rows. ``size`` is the size of each region's fitted model.
    """

    values: np.ndarray
    rows: np.ndarray
    size: np.ndarray


class Compared(NamedTuple):
    """One fold's two sides, for the regions that ``columns`` and ``starts`` make.

    Entry ``e`` is scored as ``predicted[predicted_rows[e]] * factor[columns[e]] + offset[columns[e]]``, and its
    observations likewise.
    """

    predicted: np.ndarray
    predicted_rows: np.ndarray
    observed: np.ndarray
    observed_rows: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    factor: np.ndarray
    offset: np.ndarray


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
    compared: Compared,
    ranked: bool,
    by_trial: np.ndarray | None = None,
    distances: np.ndarray | None = None,
    first_pair: int = 0,
    centering: str = "none",
) -> Matches:
    """Score one fold.

    Without ``ranked``, the rank percentile is left out, and time is linear in the number of trials.
    ``by_trial``, (n_regions, n_test, N_TRIAL_VALUES), receives each trial's values; without ``ranked``, none that
    needs rivals. ``distances``, (n_regions, 2, n_pairs), receives the predicted and observed correlation distances
    from ``first_pair`` on, under this ``rdm_centering``.
    """
    matches, nothing = Matches.zeros(len(compared.starts) - 1), np.empty((0, 0, 0))
    by_trial, distances = (nothing if wanted is None else wanted for wanted in (by_trial, distances))
    _match(*compared, ranked, *matches, by_trial, distances, first_pair, centering != "none", centering == "double")
    return matches


@kernel
def _match(
    predicted: np.ndarray,
    predicted_rows: np.ndarray,
    observed: np.ndarray,
    observed_rows: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    factor: np.ndarray,
    offset: np.ndarray,
    ranked: bool,
    totals: np.ndarray,
    n_trials: np.ndarray,
    by_trial: np.ndarray,
    distances: np.ndarray,
    first_pair: int,
    centre_items: bool,
    double: bool,
) -> None:
    n = observed.shape[1]
    largest = (starts[1:] - starts[:-1]).max()
    p_space, x_space = np.empty((largest, n)), np.empty((largest, n))
    p_scale, x_scale = np.empty(n), np.empty(n)
    p_sums, x_sums, of_rivals = np.empty((2, n)), np.empty((2, n)), np.full((2, n), np.nan)
    products = np.empty((n, n) if ranked or len(distances) else (0, 0))
    for region in range(len(starts) - 1):
        start, stop = starts[region], starts[region + 1]
        p, x, voxels = p_space[: stop - start], x_space[: stop - start], columns[start:stop]
        _centre_over_voxels(predicted, predicted_rows[start:stop], voxels, factor, offset, p, p_sums, p_scale)
        _centre_over_voxels(observed, observed_rows[start:stop], voxels, factor, offset, x, x_sums, x_scale)
        n_valid = _leave_out_flat(p_scale, x_scale)
        if ranked:
            cross_product(p, x, products)
            own, everyone, beaten = _compare_all(products, p_scale, x_scale, of_rivals)
        else:
            own, everyone = _compare_sums(p, x, p_scale, x_scale)
            beaten = np.nan
        if n_valid > 0:
            totals[region, 0], n_trials[region, 0] = own, n_valid
        if n_valid > 1:
            totals[region, 1], n_trials[region, 1] = own - (everyone - own) / (n_valid - 1), n_valid
            totals[region, 2], n_trials[region, 2] = beaten / (n_valid - 1), n_valid
        if len(by_trial):
            px = np.diag(products) if ranked else _own_products(p, x)
            _write_trials(px, p_sums, x_sums, p_scale * x_scale, of_rivals, n_valid, len(p), by_trial[region])
        if len(distances):
            if centre_items:
                centre_over_trials(p, p_sums[0], p_sums[1], p_scale)
                centre_over_trials(x, x_sums[0], x_sums[1], x_scale)
                _leave_out_flat(p_scale, x_scale)
            write_rdm(p, p_scale, double, products, distances[region, 0, first_pair:])
            write_rdm(x, x_scale, double, products, distances[region, 1, first_pair:])


@kernel
def _leave_out_flat(p_scale: np.ndarray, x_scale: np.ndarray) -> int:
    """A trial that is flat on one side counts on neither. Returns how many are left."""
    n_valid = 0
    for i in range(len(p_scale)):
        if p_scale[i] == 0 or x_scale[i] == 0:
            p_scale[i] = x_scale[i] = 0.0
        else:
            n_valid += 1
    return n_valid


@kernel
def _centre_over_voxels(
    z_scores: np.ndarray,
    rows: np.ndarray,
    voxels: np.ndarray,
    factors: np.ndarray,
    offset: np.ndarray,
    centred: np.ndarray,
    sums: np.ndarray,
    scale: np.ndarray,
) -> None:
    """Write a region's patterns minus each trial's mean, and the inverse of each one's length (0 if it is flat).

    ``sums`` receives the means, and the sums of squares about them.
    """
    n_voxels, n = centred.shape
    sums[:] = 0.0
    mean, squares = sums[0], sums[1]
    for v in range(n_voxels):
        source, target, factor, shift = z_scores[rows[v]], centred[v], factors[voxels[v]], offset[voxels[v]]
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
def _compare_all(
    products: np.ndarray, p_scale: np.ndarray, x_scale: np.ndarray, of_rivals: np.ndarray
) -> tuple[float, float, float]:
    """The sums of C(i, i) and of all C(i, j), and the number of rivals with C(i, j) ≤ C(i, i).

    ``of_rivals`` receives each trial's sum of C over its rivals, and how many of them it beat.
    """
    own = everyone = 0.0
    all_beaten = 0
    for i in range(len(p_scale)):
        if p_scale[i] > 0:
            row = products[i]
            mine = row[i] * x_scale[i]
            # Equal patterns must tie, whichever way BLAS rounded them.
            bound = mine + 1e-14 / p_scale[i]
            total, beaten = 0.0, -1
            for j in range(len(row)):
                theirs = row[j] * x_scale[j]
                total += theirs
                beaten += (theirs <= bound) & (x_scale[j] > 0)
            of_rivals[0, i], of_rivals[1, i] = (total - mine) * p_scale[i], beaten
            all_beaten += beaten
            own += mine * p_scale[i]
            everyone += total * p_scale[i]
    return own, everyone, float(all_beaten)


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


@kernel
def _own_products(p: np.ndarray, x: np.ndarray) -> np.ndarray:
    products = np.zeros(p.shape[1])
    for v in range(len(p)):
        p_row, x_row = p[v], x[v]
        for i in range(len(products)):
            products[i] += p_row[i] * x_row[i]
    return products


@kernel
def _write_trials(
    px: np.ndarray,
    p_sums: np.ndarray,
    x_sums: np.ndarray,
    scale: np.ndarray,
    of_rivals: np.ndarray,
    n_valid: int,
    n_voxels: int,
    by_trial: np.ndarray,
) -> None:
    per_rival, per_voxel = 1 / (n_valid - 1) if n_valid > 1 else np.nan, 1 / n_voxels
    for i in range(len(px)):
        out, own = by_trial[i], px[i] * scale[i] if scale[i] > 0 else np.nan
        out[0], out[1], out[2] = own, own - of_rivals[0, i] * per_rival, of_rivals[1, i] * per_rival
        out[3], out[4] = p_sums[0, i], x_sums[0, i]
        out[5], out[6], out[7] = p_sums[1, i] * per_voxel, x_sums[1, i] * per_voxel, px[i] * per_voxel
        if np.isnan(own):
            out[2] = np.nan
