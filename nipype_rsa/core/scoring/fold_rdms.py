"""The predicted and observed RDMs of test folds, and their rank correlation."""

from typing import NamedTuple

import numpy as np

from nipype_rsa.core.numeric.angles import write_distances
from nipype_rsa.core.numeric.blas import gram
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.numeric.pairs import n_pairs
from nipype_rsa.core.numeric.ranks import centred_ranks
from nipype_rsa.core.numeric.scaling import CONSTANT

# Equal patterns give equal distances, but BLAS rounds them differently at the edge of a tile.
_SAME_DISTANCE = 1e-14


class FoldPairs(NamedTuple):
    """The pairs of rows within test folds, fold after fold in pdist order, and how their distances are taken."""

    #: The number of rows in each fold.
    sizes: np.ndarray
    centering: str = "none"
    #: As `Design.pair_strata`.
    strata: np.ndarray | None = None

    @property
    def total(self) -> int:
        return sum(map(n_pairs, self.sizes.tolist()))


@kernel
def centre_over_trials(patterns: np.ndarray, means: np.ndarray, squares: np.ndarray, scale: np.ndarray) -> None:
    """Take the mean pattern from (n_voxels, n) patterns, and write the inverse of each one's length (0 if it is flat).

    The patterns are already centred over voxels. ``means`` is what that took, and ``squares`` what it left.
    """
    n_voxels, n = patterns.shape
    # What is left of equal patterns is rounding, whose size is set by the patterns as they were.
    rounding = CONSTANT**2 * (squares + n_voxels * means**2).mean()
    scale[:] = 0.0
    for v in range(n_voxels):
        row = patterns[v]
        mean = row.sum() / n
        for i in range(n):
            row[i] -= mean
            scale[i] += row[i] * row[i]
    for i in range(n):
        scale[i] = 1 / np.sqrt(scale[i]) if scale[i] > rounding else 0.0


@kernel
def write_rdm(patterns: np.ndarray, scale: np.ndarray, double: bool, products: np.ndarray, out: np.ndarray) -> None:
    """The correlation distances of centred (n_voxels, n) patterns. ``products`` is (n, n) space to work in."""
    gram(patterns, products)
    write_distances(products, scale, out)
    if double:
        _double_centre(out, len(scale))


@kernel
def _double_centre(distances: np.ndarray, n: int) -> None:
    """H·D·H, for the full matrix D with a zero diagonal. One NaN spoils the grand mean, and so every pair."""
    means = np.zeros(n)
    _sum_by_row(distances, means)
    means /= n
    grand, pair = means.mean(), 0
    for i in range(n):
        for j in range(i + 1, n):
            distances[pair] += grand - means[i] - means[j]
            pair += 1


@kernel
def _sum_by_row(by_pair: np.ndarray, sums: np.ndarray) -> None:
    """Add each pair's value to both of its rows."""
    first = 0
    for i in range(len(sums) - 1):
        others, values = sums[i + 1 :], by_pair[first:]
        total = 0.0
        for j in range(len(others)):
            total += values[j]
            others[j] += values[j]
        sums[i] += total
        first += len(others)


@kernel
def level_strata(distances: np.ndarray, strata: np.ndarray) -> None:
    """Give all strata of each row of distances the same mean, in place. Pairs in no stratum become NaN."""
    for row in distances:
        totals, sizes = np.zeros(strata.max() + 1), np.zeros(strata.max() + 1)
        for pair, stratum in enumerate(strata):
            if stratum >= 0 and not np.isnan(row[pair]):
                totals[stratum] += row[pair]
                sizes[stratum] += 1
        shifts = totals.sum() / sizes.sum() - totals / sizes
        for pair, stratum in enumerate(strata):
            row[pair] += shifts[stratum] if stratum >= 0 else np.nan


@kernel
def rank_correlations(
    distances: np.ndarray, sizes: np.ndarray, groups: np.ndarray, influence: np.ndarray
) -> np.ndarray:
    """Of each region's (2, n_pairs) distances, over the pairs that have them.

    Unless it is empty, ``influence`` (n_regions, n_groups) gains half of each pair's influence for the group of each of
    its rows. ``groups`` has those of the folds' rows, fold after fold.
    """
    correlations = np.full(len(distances), np.nan)
    for region in range(len(distances)):
        x, y, n_known = _ranks(distances[region, 0], distances[region, 1])
        if n_known <= 2:
            continue
        xy = xx = yy = 0.0
        for pair in range(len(x)):
            xy += x[pair] * y[pair]
            xx += x[pair] * x[pair]
            yy += y[pair] * y[pair]
        correlation = correlations[region] = xy / np.sqrt(xx * yy)
        if len(influence):
            of_xy, of_xx, of_yy = 1 / np.sqrt(xx * yy), correlation / (2 * xx), correlation / (2 * yy)
            for pair in range(len(x)):
                x[pair] = of_xy * x[pair] * y[pair] - of_xx * x[pair] * x[pair] - of_yy * y[pair] * y[pair]
            _share_among_groups(x, sizes, groups, influence[region])
    return correlations


@kernel
def _ranks(predicted: np.ndarray, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Both sides' centred ranks, and how many pairs have a distance. The others get 0, which adds to no sum."""
    n_known = len(predicted)
    for distance in predicted:
        n_known -= np.isnan(distance)
    if n_known == len(predicted):
        return centred_ranks(predicted, _SAME_DISTANCE), centred_ranks(observed, _SAME_DISTANCE), n_known
    known = np.flatnonzero(~np.isnan(predicted))
    x, y = np.zeros(len(predicted)), np.zeros(len(predicted))
    x[known], y[known] = centred_ranks(predicted[known], _SAME_DISTANCE), centred_ranks(observed[known], _SAME_DISTANCE)
    return x, y, n_known


@kernel
def _share_among_groups(by_pair: np.ndarray, sizes: np.ndarray, groups: np.ndarray, totals: np.ndarray) -> None:
    by_row = np.zeros(len(groups))
    first_row = first_pair = 0
    for n in sizes:
        _sum_by_row(by_pair[first_pair:], by_row[first_row : first_row + n])
        first_row += n
        first_pair += n * (n - 1) // 2
    for row, group in enumerate(groups):
        totals[group] += by_row[row] / 2
